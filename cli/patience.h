/* The times that `weft run` and `weft check` both keep to, as they watch and end processes. */
#ifndef WF_CLI_PATIENCE_H
#define WF_CLI_PATIENCE_H

#include "base/system.h"

/* For what no descriptor announces, such as a fork that escaped a round of SIGKILL. */
#define TICK_MILLISECONDS 100
/* For a filter that the program started, to finish its input. */
#define LINGER (250 * WF_MILLISECOND)
/* A process that holds much GPU memory takes a while to die. */
#define KILL_PATIENCE (30 * WF_SECOND)
/* `timeout` and some shells deliver one signal twice. */
#define SIGNAL_ECHO (100 * WF_MILLISECOND)

#endif
