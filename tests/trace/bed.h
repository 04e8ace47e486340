/* What the timeline's cases share: a folder for the traces, a rank's handles, and check.py. */
#ifndef TESTS_TRACE_BED_H
#define TESTS_TRACE_BED_H

#include "harness.h"

#ifdef __cplusplus
extern "C" {
#endif

#define WINDOW_BYTES 8192U

typedef struct traced {
    weft_team *team;
    weft_channels *channels;
    weft_window *window;
    weft_channel ch;
    weft_view view;
} traced;

/* Enters a new folder, and sets WEFT_TRACE to host 0's file there. */
void trace_begin(void);
/* Gives this process the file of that host, which no other host has. */
void trace_on_host(int host);
/* Two channels and a window. */
traced trace_equip(weft_team *team);
/* Runs that function of check.py in the folder, and removes that. */
void trace_check(const char *name);
/* A path in the build folder. */
const char *trace_built(const char *path);

/* Returns once a wait of that rank has lasted long enough to be shown. */
void trace_await_wait(weft_team *team, int rank);

#ifdef __cplusplus
}
#endif

#endif
