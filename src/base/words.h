/* Reports in the words of a library that is built on Weft. */
#ifndef WF_BASE_WORDS_H
#define WF_BASE_WORDS_H

#include "base/error.h"

/* Cuts " (NAME)" off the end of a site, and returns that name; or else the operation's. */
const char *wf_cut_name(char *site, weft_op op);
/* Copies `text`, with the glossary's terms replaced. The glossary may be null. */
void wf_reword(const weft_term *glossary, const char *text, char *to, size_t room);

#endif
