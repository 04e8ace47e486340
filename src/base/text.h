/* Texts in buffers of a fixed size. Each ends with a null, and what does not fit is cut off. */
#ifndef WF_BASE_TEXT_H
#define WF_BASE_TEXT_H

#include "base/error.h"

void wf_append(char *text, size_t room, const char *format, ...) WF_PRINTF(3);
/* Fills `text` from the file of /proc or /sys that `format` names, or leaves it empty. Returns it.
 */
char *wf_read_text(char *text, size_t room, const char *format, ...) WF_PRINTF(3);

#endif
