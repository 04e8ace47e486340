/* The timeline of real kernels, on a real GPU's clock. */
#include "../trace/work.h"
#include "cuda.cuh"

#include <string.h>
#include <time.h>

#define BLOCKS 8

/* In pinned memory. */
struct notes {
    volatile uint64_t now; /* the host keeps it up to date */
    weft_status status[BLOCKS];
    uint64_t begun[BLOCKS];
};

__global__ static void rounds(traced my, notes *shared)
{
    weft_status status = pass_rounds(weft_block(), my.ch, my.view);
    if (threadIdx.x != 0)
        return;
    shared->status[0] = status;
    for (uint32_t i = 0; i < STAMPS; i++)
        stamp(weft_thread(), my.ch, shared->now);
}

__global__ static void waits(traced my, notes *shared, weft_flags flags)
{
    if (threadIdx.x == 0)
        wf_release((uint64_t)&shared->begun[blockIdx.x], 1);
    shared->status[blockIdx.x] = wait_in_vain(weft_block(), my.ch, 0, flags);
}

static uint64_t host_time()
{
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

struct rig {
    traced my;
    cudaStream_t stream;
    notes *shared;
};

/* Loading a kernel waits for those that run, so it comes before the collective calls. */
static rig set_up(const test_rank *me)
{
    rig made = {};
    cudaFuncAttributes attributes;
    weft_team *team = test_join_gpu(me, 0);
    made.stream = test_stream();
    CHECK_CUDA(cudaFuncGetAttributes(&attributes, rounds));
    CHECK_CUDA(cudaFuncGetAttributes(&attributes, waits));
    CHECK_CUDA(cudaMallocHost(&made.shared, sizeof(notes)));
    memset((void *)made.shared, 0, sizeof(notes));
    made.my = trace_equip(team);
    CHECK_OK(weft_team_meet(team));
    return made;
}

static void take_down(const rig &on)
{
    CHECK_OK(weft_team_meet(on.my.team));
    weft_team_leave(on.my.team);
    CHECK_CUDA(cudaStreamDestroy(on.stream));
    CHECK_CUDA(cudaFreeHost(on.shared));
}

static void pass_in_kernel(const test_rank *me)
{
    rig on = set_up(me);
    on.shared->now = host_time();
    rounds<<<1, 96, 0, on.stream>>>(on.my, on.shared);
    CHECK_CUDA(cudaGetLastError());
    while (cudaStreamQuery(on.stream) == cudaErrorNotReady)
        for (int i = 0; i < 1000; i++)
            on.shared->now = host_time();
    CHECK_CUDA(cudaStreamSynchronize(on.stream));
    CHECK_OK(on.shared->status[0]);
    CHECK_OK(weft_host_quiet(weft_now(), on.my.ch, 0));
    for (uint32_t i = 0; i < STAMPS; i++)
        CHECK_OK(weft_channels_write_signal(on.my.channels, 1, 1, host_time()));
    take_down(on);
}

static void kernels_of_threads_are_traced()
{
    trace_begin();
    test_ranks(1, 2, pass_in_kernel, nullptr);
    trace_check("kernels");
}

static void kernels_of_processes_are_traced()
{
    trace_begin();
    test_ranks(2, 1, pass_in_kernel, nullptr);
    trace_check("kernels");
}

static void wait_in_blocks(const test_rank *me)
{
    rig on = set_up(me);
    waits<<<BLOCKS, 64, 0, on.stream>>>(on.my, on.shared, 0);
    CHECK_CUDA(cudaGetLastError());
    double start = test_now();
    for (uint64_t &begun : on.shared->begun)
        while (!__atomic_load_n(&begun, __ATOMIC_ACQUIRE))
            CHECK(test_now() - start < 10);
    test_sleep(0.05);
    CHECK_OK(weft_channels_write_signal(on.my.channels, 0, NEVER_SLOT, 7));
    CHECK_CUDA(cudaStreamSynchronize(on.stream));
    for (weft_status status : on.shared->status)
        CHECK_OK(status);
    CHECK_OK(weft_channels_write_signal(on.my.channels, 0, NEVER_SLOT, 0));
    waits<<<1, 64, 0, on.stream>>>(on.my, on.shared, weft_within(0.02));
    CHECK_CUDA(cudaStreamSynchronize(on.stream));
    CHECK_EQ(on.shared->status[0], WEFT_TIMEOUT);
    take_down(on);
}

static void blocks_that_wait_at_once_have_a_lane_each()
{
    trace_begin();
    test_ranks(1, 1, wait_in_blocks, nullptr);
    trace_check("blocks");
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(kernels_of_threads_are_traced),
                                      CASE(kernels_of_processes_are_traced),
                                      CASE(blocks_that_wait_at_once_have_a_lane_each)};
    return test_gpu_main(argc, argv, cases, COUNT(cases));
}
