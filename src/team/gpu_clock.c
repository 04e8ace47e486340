#include "team/gpu_clock.h"

#include <time.h>
#include <weft/kernel/platform.h>

#define QUESTIONS 16
#define FIRST_PATIENCE (200 * WF_MILLISECOND)
#define PATIENCE (20 * WF_MILLISECOND)
#define SPIN (50 * WF_MICROSECOND)
#define COMPARE_EVERY (2 * WF_SECOND)
#define TRY_EVERY (100 * WF_MILLISECOND)
/* A GPU's timer is set from the date when its driver starts, and then drifts. */
#define DATE_ERROR (10 * WF_SECOND)

/* The kernel answers each new question with its time. Gives up once that has ended. */
static wf_sample ask(wf_gpu_clock *clock, uint64_t deadline)
{
    wf_store(clock->words + 8, 0);
    uint64_t start = wf_clock(), answer;
    wf_release(clock->words, ++clock->question);
    while (!(answer = wf_acquire(clock->words + 8))) {
        uint64_t now = wf_clock();
        if (now - start < SPIN)
            continue;
        if (now >= deadline || wf_cu.StreamQuery(clock->stream) != CU_NOT_READY)
            return (wf_sample){.error = UINT64_MAX};
        wf_back_off(now - start);
    }
    uint64_t half = (wf_clock() - start) / 2;
    return (wf_sample){answer, start + half - answer, half};
}

/* Other kernels may fill the GPU. Then this one runs later, finds no question, and ends. */
static void compare(wf_gpu_clock *clock, uint64_t patience)
{
    wf_scope scope;
    wf_sample best = {.error = UINT64_MAX}, next = {0};
    if (wf_gpu_enter(clock->gpu, &scope) == WEFT_OK && wf_cu.StreamQuery(clock->stream) == 0) {
        wf_store(clock->words, ++clock->question);
        bool launched = wf_cu.LaunchKernel(clock->gpu->kernels[0][WF_KERNEL_CLOCK], 1, 1, 1, 1, 1,
                                           1, 0, clock->stream,
                                           (void *[]){&clock->words, &clock->question}, NULL) == 0;
        uint64_t deadline = wf_clock() + patience;
        for (int i = 0; launched && i < QUESTIONS && next.error != UINT64_MAX; i++)
            if ((next = ask(clock, deadline)).error < best.error)
                best = next;
        wf_store(clock->words, 0);
    }
    wf_gpu_leave(&scope);
    if (best.error == UINT64_MAX)
        return;
    pthread_mutex_lock(clock->lock);
    if (!clock->compared)
        clock->drift->count = 0;
    wf_drift_add(clock->drift, best);
    pthread_mutex_unlock(clock->lock);
    clock->compared = true;
}

static void *run(void *argument)
{
    wf_gpu_clock *clock = argument;
    do {
        wf_futex_wait(&clock->stopping, 0, clock->compared ? COMPARE_EVERY : TRY_EVERY);
        compare(clock, PATIENCE);
    } while (!clock->stopping);
    return NULL;
}

weft_status wf_gpu_clock_start(wf_gpu_clock *clock)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t date = (uint64_t)now.tv_sec * WF_SECOND + (uint64_t)now.tv_nsec;
    pthread_mutex_lock(clock->lock);
    *clock->drift = (wf_drift){1, {{date, wf_clock() - date, DATE_ERROR}}};
    pthread_mutex_unlock(clock->lock);
    if (clock->gpu->no_kernels[0])
        return WEFT_OK;
    wf_scope scope;
    WF_TRY(wf_gpu_enter(clock->gpu, &scope));
    weft_status status = WF_CU(StreamCreate, &clock->stream, CU_NON_BLOCKING);
    wf_gpu_leave(&scope);
    WF_TRY(status);
    compare(clock, FIRST_PATIENCE);
    WF_TRY(wf_start_thread(&clock->thread, "weft-clock", run, clock));
    clock->running = true;
    return WEFT_OK;
}

void wf_gpu_clock_stop(wf_gpu_clock *clock)
{
    wf_scope scope;
    if (clock->running) {
        wf_futex_ring(&clock->stopping);
        pthread_join(clock->thread, NULL);
    }
    if (clock->stream && wf_gpu_enter(clock->gpu, &scope) == WEFT_OK) {
        wf_cu.StreamDestroy(clock->stream);
        wf_gpu_leave(&scope);
    }
    clock->running = false;
    clock->stream = NULL;
}
