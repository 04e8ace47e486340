/* What launchers other than `weft run` say of a job: torchrun, and those that speak PMIx. */
#ifndef WF_TEAM_LAUNCH_H
#define WF_TEAM_LAUNCH_H

#include "base/muster.h"

typedef struct wf_launch {
    int process, processes;
    wf_venue venue; /* if there are several */
} wf_launch;

/* Without a launcher, gives process 0 of 1. The first success for a job of several is kept for all
 * later joins. `address` is the user's choice, or null. */
weft_status wf_launch_find(const char *address, uint64_t patience, wf_launch *launch);

#endif
