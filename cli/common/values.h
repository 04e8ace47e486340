/* Readers of options' values, for a rule's `read`. Each refuses what it cannot take. */
#ifndef WF_CLI_VALUES_H
#define WF_CLI_VALUES_H

#include "syntax.h"

#define MOST_OPTION_SECONDS 86400

/* From the rule's `least` to its `most`: into an int or a uint32_t; into a uint64_t. */
void read_count(const rule *option, const char *text);
void read_big_count(const rule *option, const char *text);
/* Into a double: above 0, up to a day. */
void read_seconds(const rule *option, const char *text);
/* The same, or 0. */
void read_seconds_or_zero(const rule *option, const char *text);
/* Into an int: its place among the rule's `choices`. */
void read_choice(const rule *option, const char *text);
/* Into a `const char *`. */
void read_text(const rule *option, const char *text);

/* For readers of lists: these take the first `length` bytes of `text`. */
uint64_t count_in(const rule *option, const char *text, size_t length);
int choice_in(const rule *option, const char *text, size_t length);
/* Moves past a number and its unit, such as 4K or 4KiB. Gives UINT64_MAX if there is no number, or
 * it is too large. */
uint64_t take_number(const char **text);

typedef struct choices_text {
    char text[160];
} choices_text;

/* Such as "thread, warp or block". */
choices_text choices_to_text(const char *const *choices);

#endif
