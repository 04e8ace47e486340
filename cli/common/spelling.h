/* What a mistyped word was meant to be. */
#ifndef WF_CLI_SPELLING_H
#define WF_CLI_SPELLING_H

#include <stddef.h>

#define SPELLING_BYTES 32

typedef struct spelling {
    char typed[SPELLING_BYTES];
    size_t to_beat;
    char question[2 * SPELLING_BYTES]; /* "; did you mean `run`?", or "" if nothing is near */
} spelling;

spelling spelling_of(const char *typed, size_t length);
/* Of equally near names, the first counts. */
void spelling_compare(spelling *guess, const char *name);

#endif
