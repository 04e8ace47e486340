/* Agreeing on a venue through somebody else's all-gather: the program's, MPI's or PMIx's. */
#ifndef WF_TEAM_EXCHANGE_H
#define WF_TEAM_EXCHANGE_H

#include "base/muster.h"

#define WF_EXCHANGE_BYTES 1088

typedef struct wf_exchange {
    /* Is called once, and a second time if the hosts differ. `bytes` is up to WF_EXCHANGE_BYTES. */
    weft_status (*gather)(void *context, const void *mine, void *all, size_t bytes);
    void *context;
    int size;
    const char *address; /* where the first listens; null for all of its host's */
    uint64_t patience;
} wf_exchange;

/* `*reservation` holds the venue's port, or is -1. */
weft_status wf_exchange_run(const wf_exchange *exchange, wf_venue *venue, int *reservation);

#endif
