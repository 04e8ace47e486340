/* In a team of several processes on one host, each has a thread that watches the next one, and
 * shows that its own is alive. Between hosts, the mirror does both. */
#ifndef WF_TEAM_WATCH_H
#define WF_TEAM_WATCH_H

#include "team/board.h"

/* Each of the process's ranks calls it. */
weft_status wf_watch_start(wf_home *home, int rank);
void wf_watch_stop(wf_home *home);

#endif
