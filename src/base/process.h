/* What /proc says of a process. */
#ifndef WF_BASE_PROCESS_H
#define WF_BASE_PROCESS_H

#include "base/system.h"

#include <sys/types.h>

typedef struct wf_process {
    pid_t parent, group;
    uint64_t start; /* tells it from a later process with the same id */
    int status;     /* its wait status if it is exiting, else 0 */
    bool ending;    /* it has begun to exit, and may still have memory and files */
} wf_process;

/* All zero, and false, if /proc does not show it. */
bool wf_process_read(pid_t pid, wf_process *process);

#endif
