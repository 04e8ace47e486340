/* A dead process's sockets close only once its last thread has freed its memory, which can take
 * seconds. A canary is a thread with a table of files of its own, which holds just a listener. Of
 * two, one is not the last to end, so its listener closes at once. That resets the connections
 * which wait there unaccepted: another process's tripwires. */
#ifndef WF_TEAM_CANARY_H
#define WF_TEAM_CANARY_H

#include "base/address.h"

#define WF_CANARIES 2

typedef struct wf_canary {
    pthread_t thread;
    int listener;
    uint16_t port; /* 0 if it does not run */
    _Atomic uint32_t started, stop;
    int error;
} wf_canary;

/* Of a canary that is all zero. Without one a death still shows, so a failure is only logged. */
void wf_canary_start(wf_canary *canary, wf_address address);
void wf_canary_stop(wf_canary *canary);

typedef struct wf_tripwire {
    int fd;
    bool taut; /* it has connected */
} wf_tripwire;

/* The poller's events for it point at it. */
void wf_tripwire_lay(wf_tripwire *wire, const wf_address *address, int poller);
/* Returns whether it has been reset. Only a refusal at its address then tells a death from a fault
 * of the link. */
bool wf_tripwire_hear(wf_tripwire *wire, int poller, uint32_t events);

#endif
