/* The programs that are kernels. A C compiler builds them for CPUs, and nvcc for GPUs. */
#include "arrivals.h"
#include "races.h"
#include "sources.h"
#include "stuck.h"

/* clang-format off */
#define KERNELS(X) \
    X(source_reused, 2) X(fence_for_flush, 2) X(flush_on_another_channel, 2) X(wrong_counter, 2) \
    X(source_is_the_inbox, 2) X(get_read_early, 2) X(get_forwarded_early, 3) \
    X(done_before_the_get, 2) X(get_after_put, 2) \
    X(sync_for_barrier, 3) X(flush_for_quiet, 2) X(counter_for_quiet, 2) \
    X(barrier_on_another_channel, 2) X(weak_signal_for_two, 2) X(weak_signals_counted, 2) \
    X(signal_on_another_channel, 2) X(signal_by_a_third_rank, 3) X(flag_by_put_value, 2) \
    X(flag_by_atomic, 3) X(fence_to_another_rank, 3) X(flag_in_the_last_word, 2) \
    X(packet_as_a_flag, 2) X(unlock_without_a_fence, 3) X(one_slot_for_two_senders, 3) \
    X(stale_threshold, 2) X(stale_epoch, 2) \
    X(two_puts_without_a_fence, 2) X(parts_overlap, 3) X(handed_over_early, 3) \
    X(both_write_and_quiet, 3) \
    X(atomic_after_put, 2) X(no_back_pressure, 2) X(too_few_buffers, 3) \
    X(one_buffer_of_packets, 2) X(zeroed_without_a_barrier, 2) X(set_races_add, 3) \
    X(weak_sets_race, 2) X(reset_races_a_signal, 2) \
    X(wait_cycle, 3) X(waits_for_one_too_many, 3) X(equal_is_skipped, 2) \
    X(barrier_indices_differ, 2) X(barrier_skipped, 3) X(put_past_the_end, 2) \
    X(packets_past_the_end, 2) X(no_such_rank, 2) X(misaligned_total, 2)
/* clang-format on */

#define NUMBER(name, ranks) KERNEL_##name,
#define ENTRY(name, ranks) {#name, ranks, KERNEL_##name, NULL},
#define CALL(name, ranks) \
    case KERNEL_##name:   \
        name(g, s);       \
        break;

enum {
    KERNELS(NUMBER)
};

const program kernel_programs[] = {KERNELS(ENTRY){NULL, 0, 0, NULL}};

WEFT_FN void pass_on(weft_group g, stage s)
{
    if (weft_put(g, s.ch, s.next, chunk(s, INBOX), chunk(s, 0), CHUNK, weft_no_signal()) == WEFT_OK)
        weft_barrier(g, s.ch, 0);
}

WEFT_FN void run(int kernel, stage s)
{
    weft_group g = weft_block();
    if (kernel == PASS_ON) {
        pass_on(g, s);
        return;
    }
    s.words = (uint32_t *)weft_pointer(s.box, s.rank);
    s.verdict = (verdict *)weft_pointer(s.notes, s.rank);
    switch (kernel) {
        KERNELS(CALL)
    default:
        break;
    }
}

#ifdef __CUDACC__
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define THREADS 64

__global__ static void __launch_bounds__(THREADS, 1) on_gpu(int kernel, stage s)
{
    run(kernel, s);
}

__global__ static void warm_up(void)
{
}

/* Loads the kernel and starts the stream, a thread at a time, before any kernel waits. */
bool prepare(int rank, int *gpu)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int count = 0;
    cudaFuncAttributes loaded;
    *gpu = WEFT_GPU_CURRENT;
    pthread_mutex_lock(&lock);
    bool ready = !cudaGetDeviceCount(&count) && count && !cudaSetDevice(rank % count) &&
                 !cudaFuncGetAttributes(&loaded, on_gpu);
    if (ready)
        warm_up<<<1, 1, 0, cudaStreamPerThread>>>();
    ready = ready && !cudaStreamSynchronize(cudaStreamPerThread);
    pthread_mutex_unlock(&lock);
    return ready;
}

void launch(int kernel, stage s)
{
    on_gpu<<<1, THREADS, 0, cudaStreamPerThread>>>(kernel, s);
    cudaError_t error = cudaGetLastError();
    if (error || (error = cudaStreamSynchronize(cudaStreamPerThread))) {
        fprintf(stderr, "bugs: the kernel failed: %s\n", cudaGetErrorString(error));
        exit(3);
    }
}
#else
bool prepare(int rank, int *gpu)
{
    (void)rank;
    *gpu = WEFT_GPU_NONE;
    return true;
}

void launch(int kernel, stage s)
{
    run(kernel, s);
}
#endif
