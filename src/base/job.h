/* What `weft run` shares with the ranks that it starts.
 *
 * A rank finds WEFT_JOB (a wf_name as text) and WEFT_RANK in its environment. Whenever it joins a
 * team it connects to that SOCK_SEQPACKET socket, and receives one uint32_t, WF_JOB_FORMAT, with a
 * memfd that holds a wf_job. WEFT_SIZE is set too, for scripts.
 */
#ifndef WF_BASE_JOB_H
#define WF_BASE_JOB_H

#include "base/muster.h"

#define WF_JOB_FORMAT 3U

typedef struct wf_job {
    /* The launcher writes `reason`, then makes this 1. Every wait of every team then ends. */
    _Atomic uint64_t aborted;
    char reason[248];
    wf_venue venue;
    uint32_t size; /* on all hosts */
    /* A rank makes this 1 when processes of its team share a GPU without MPS. */
    _Atomic uint32_t time_sliced;
    /* A rank makes this 1 when the checker reports, so that the job fails however the rank ends. */
    _Atomic uint32_t reported;
    /* 0, or 1 + the process whose going made others' waits fail. They may well exit before it. */
    _Atomic uint32_t mourned;
    /* The launcher makes an entry 1 when that process has ended, with any status. */
    _Atomic uint8_t exited[WEFT_MAX_RANKS];
    /* A rank makes an entry 1 when a shrink has gone on without that process. */
    _Atomic uint8_t left_out[WEFT_MAX_RANKS];
} wf_job;

#endif
