/* Text that is folded between its words. */
#ifndef WF_CLI_WRAP_H
#define WF_CLI_WRAP_H

#include <stddef.h>

/* Prints `?` for any byte that is not plain ASCII: a variable or a driver can put anything in a
 * message. */
void print_tame(const char *text, size_t length);
/* Ends a line that has `indent` columns so far, and wraps to that indent. The text is tamed. */
void print_wrapped(int indent, int width, const char *text);

#endif
