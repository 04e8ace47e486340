/* A thread that compares a GPU's clock with the host's, again and again. */
#ifndef WF_TEAM_GPU_CLOCK_H
#define WF_TEAM_GPU_CLOCK_H

#include "gpu/gpu.h"
#include "trace/clock.h"

typedef struct wf_gpu_clock {
    wf_gpu *gpu;
    uint64_t words;        /* two, pinned */
    pthread_mutex_t *lock; /* for `drift` */
    wf_drift *drift;

    void *stream;
    uint64_t question;
    bool compared, running;
    pthread_t thread;
    _Atomic uint32_t stopping;
} wf_gpu_clock;

/* The first four fields are the caller's to fill. Stop it also if this fails. */
weft_status wf_gpu_clock_start(wf_gpu_clock *clock);
void wf_gpu_clock_stop(wf_gpu_clock *clock);

#endif
