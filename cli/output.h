/* The job's standard output and standard error. Only the main thread calls these. */
#ifndef WF_CLI_OUTPUT_H
#define WF_CLI_OUTPUT_H

#include "base/system.h"

/* `tag` is the number that the first rank's lines begin with, or negative for none. */
weft_status output_open(int ranks, int tag);
/* Makes a rank's descriptors 1 and 2. The caller closes both, even after a failure. */
weft_status output_connect(int rank, int *out, int *err);
/* Call it when the ranks are connected. */
weft_status output_start(void);
/* A line from the launcher, on standard error. Once output has started, it never blocks. */
void output_say(const char *format, ...) WF_PRINTF(1);

/* Becomes readable when one of the next two calls has something new to tell. */
int output_news(void);
/* The errno of a write that failed, and the file's name; or 0. Clears the news. */
int output_error(const char **name);
/* Has what remains written out. Call it again, after each piece of news, until it is true. */
bool output_finish(void);
void output_close(void);

#endif
