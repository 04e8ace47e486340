/* One run of a command under `weft check`: bounded, with its output kept, and nothing left over. */
#ifndef WF_CLI_ATTEMPT_H
#define WF_CLI_ATTEMPT_H

#include "base/system.h"

#include <stdio.h>

/* The first and the last bytes of a stream. */
typedef struct transcript {
    int fd;
    char *text;
    size_t length;
    uint64_t left_out;
} transcript;

typedef struct attempt {
    int signals, witnesses; /* these two last from one run to the next */
    transcript streams[2];
    int ending;   /* as from waitpid */
    int received; /* the signal that told `weft check` to end, or 0 */
    bool ran;     /* a process started the checker */
    bool reported, too_long;
} attempt;

weft_status attempt_open(attempt *run);
void attempt_close(attempt *run);
/* Returns an errno if the command could not start. `limit` is in nanoseconds. */
int attempt_run(attempt *run, char *const *command, uint64_t limit);
/* Writes the latest run's stdout and stderr to this process's. */
void attempt_show(const attempt *run);

#endif
