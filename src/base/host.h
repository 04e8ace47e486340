/* Which host this is. Ranks meet at abstract sockets, which one kernel and one network namespace
 * share, so that is what counts as a host. */
#ifndef WF_BASE_HOST_H
#define WF_BASE_HOST_H

#include "base/system.h"

typedef struct wf_host {
    char boot[40];
    uint64_t network;
} wf_host;

wf_host wf_this_host(void);
/* What either could not find out counts as equal. */
bool wf_same_host(const wf_host *a, const wf_host *b);

#endif
