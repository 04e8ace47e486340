/* The conformance suite in kernels, on every GPU of the host. */
#include "cases.h"
#include "cuda.cuh"
#include "failing.h"
#include "moving.h"
#include "ordering.h"
#include "reducing.h"

#include <stdio.h>
#include <unistd.h>

__device__ static stage enter(stage s, shape form)
{
    __shared__ __align__(16) uint8_t near[GROUPS][NEAR_BYTES];
    uint32_t warp = threadIdx.x / WF_LANES;
    if (form == TWO_THREADS)
        return enter_stage(s, weft_thread(), threadIdx.x + blockIdx.x, near);
    if (form == TWO_WARPS)
        return enter_stage(s, weft_warp(), warp, near);
#if WEFT_HAS_WARPS
    if (form == TWO_RUNS_OF_WARPS)
        return enter_stage(s, warp < 2 ? weft_warps(0, 2, 1) : weft_warps(2, 3, 15), warp >= 2,
                           near);
#endif
    return enter_stage(s, weft_block(), weft_block_index(), near);
}

#define KERNEL(name, file)                                                                \
    __global__ static void __launch_bounds__(256) name##_kernel(stage s, shape form, int) \
    {                                                                                     \
        stage mine = enter(s, form);                                                      \
        name(&mine);                                                                      \
    }
OTHER_CASES(KERNEL)

/* Each kernel gets its own copy of the slow paths, and these cases need those for every type. */
#define BRANCH(name, file)     \
    if (number == CASE_##name) \
        name(&mine);
__global__ static void __launch_bounds__(256) multicast_kernel(stage s, shape form, int number)
{
    stage mine = enter(s, form);
    MULTICAST_CASES(BRANCH)
}

#define SHARED(name, file) multicast_kernel,
#define OWN(name, file) name##_kernel,
static void (*const kernels[])(stage, shape, int) = {MULTICAST_CASES(SHARED) OTHER_CASES(OWN)};

/* A rank's own. Freeing these could wait for other ranks' kernels, so they stay. */
static thread_local cudaStream_t stream;
static thread_local uint64_t *failed;

static uint64_t run_on_gpu(int number, shape form, stage s)
{
    /* HIP has no runs of warps, and a wavefront's lanes cannot wait for each other. */
    const unsigned apart = WEFT_HAS_WARPS ? 1 : 2;
    const dim3 grids[SHAPE_COUNT] = {2, apart, 1, apart, dim3(1, 2, 1)};
    const dim3 blocks[SHAPE_COUNT] = {256, 2 / apart, test_lanes() + 7, 64 + 80, dim3(7, 5, 2)};
    *failed = 0;
    s.failed = failed;
    kernels[number]<<<grids[form], blocks[form], 0, stream>>>(s, form, number);
    CHECK_CUDA(cudaGetLastError());
    CHECK_CUDA(cudaStreamSynchronize(stream));
    return *failed;
}

/* Before any kernel spins: loading one, or growing the stack, waits for all that run. */
static int prepare(int rank)
{
    int gpu = rank % test_gpus();
    CHECK_CUDA(cudaSetDevice(gpu));
    CHECK_CUDA(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
    for (auto kernel : kernels) {
        cudaFuncAttributes attributes;
        CHECK_CUDA(cudaFuncGetAttributes(&attributes, kernel));
    }
    stream = test_stream();
    CHECK_CUDA(cudaMallocHost(&failed, sizeof *failed));
    return gpu;
}

static setting on_gpus(int processes, int threads, weft_memory memory, bool all_shapes)
{
    setting how = {};
    how.processes = processes;
    how.threads = threads;
    how.memory = memory;
    how.all_shapes = all_shapes;
    how.on_gpu = run_on_gpu;
    how.prepare_gpu = prepare;
    return how;
}

/* A rank for each GPU, which is what a switch needs; `least` if there is only one. */
static int ranks(int least)
{
    int count = 0;
    char path[32];
    while (count < 16 && snprintf(path, sizeof path, "/dev/nvidia%d", count) &&
           access(path, F_OK) == 0)
        count++;
    return count > 1 ? count : least;
}

static void gpu_threads()
{
    conform(__func__, on_gpus(1, ranks(3), WEFT_MEMORY_GPU, true));
}

static void gpu_processes()
{
    conform(__func__, on_gpus(ranks(2), 1, WEFT_MEMORY_GPU, true));
}

static void gpu_threads_in_processes()
{
    conform(__func__, on_gpus(2, 4, WEFT_MEMORY_DEFAULT, false));
}

static void skip_without_switch(const test_rank *me)
{
    weft_team *team = test_join_gpu(me, 0);
    weft_window_options options = {};
    options.multicast = WEFT_NEED_REQUIRED;
    weft_window *window;
    weft_status status = weft_window_alloc(team, 8, &options, &window);
    if (status == WEFT_UNSUPPORTED)
        test_skip(weft_last_error());
    CHECK_OK(status);
    weft_team_leave(team);
}

/* The others use a switch if there is one. This one says whether there was, or why not. */
static void gpu_processes_on_a_switch()
{
    setting how = on_gpus(ranks(2), 1, WEFT_MEMORY_GPU, false);
    how.needs_switch = true;
    test_ranks(how.processes, 1, skip_without_switch, nullptr);
    conform(__func__, how);
}

static void pinned_threads()
{
    conform(__func__, on_gpus(1, ranks(2), WEFT_MEMORY_PINNED, true));
}

static void pinned_with_cpu_ranks()
{
    setting how = on_gpus(2, 2, WEFT_MEMORY_DEFAULT, false);
    how.cpu_ranks_too = true;
    conform(__func__, how);
}

static void pinned_by_ring()
{
    setting how = on_gpus(1, 3, WEFT_MEMORY_PINNED, true);
    how.ring = how.cpu_ranks_too = true;
    conform(__func__, how);
}

static void by_variable(const char *name, setting how, weft_memory channels = WEFT_MEMORY_DEFAULT)
{
    how.by_variable = true;
    how.channel_memory = channels;
    conform(name, how);
}

static void network_gpu_threads()
{
    by_variable(__func__, on_gpus(1, 3, WEFT_MEMORY_GPU, true));
}

static void network_gpu_processes()
{
    by_variable(__func__, on_gpus(2, 1, WEFT_MEMORY_GPU, false));
}

static void network_pinned_threads()
{
    by_variable(__func__, on_gpus(1, 2, WEFT_MEMORY_PINNED, false));
}

static void network_gpu_window_on_pinned_channels()
{
    by_variable(__func__, on_gpus(1, 2, WEFT_MEMORY_GPU, false), WEFT_MEMORY_PINNED);
}

static void network_pinned_window_on_gpu_channels()
{
    by_variable(__func__, on_gpus(1, 2, WEFT_MEMORY_PINNED, false), WEFT_MEMORY_GPU);
}

static void between_hosts(const char *name, setting how)
{
    how.hosts = 2;
    /* Or GPU memory would be direct between them, on a host that has fabric handles. */
    setenv("WEFT_DISABLE", "fabric", 1);
    conform(name, how);
}

static void network_gpu_between_hosts()
{
    between_hosts(__func__, on_gpus(2, 2, WEFT_MEMORY_GPU, false));
}

static void network_pinned_between_hosts_with_cpu_ranks()
{
    setting how = on_gpus(2, 2, WEFT_MEMORY_PINNED, false);
    how.cpu_ranks_too = true;
    between_hosts(__func__, how);
}

static void network_gpu_window_on_direct_channels()
{
    setting how = on_gpus(1, 2, WEFT_MEMORY_GPU, false);
    how.network_window = true;
    conform(__func__, how);
}

static void network_channels_on_a_direct_gpu_window()
{
    setting how = on_gpus(1, 2, WEFT_MEMORY_GPU, false);
    how.network_channels = true;
    conform(__func__, how);
}

static void checked(const char *name, setting how, const char *seed)
{
    how.seed = seed;
    conform(name, how);
}

static void checked_gpu_threads()
{
    checked(__func__, on_gpus(1, 2, WEFT_MEMORY_GPU, false), "1");
}

static void checked_gpu_processes()
{
    checked(__func__, on_gpus(2, 1, WEFT_MEMORY_GPU, false), "3");
}

static void checked_pinned_with_cpu_ranks()
{
    setting how = on_gpus(1, 3, WEFT_MEMORY_PINNED, true);
    how.cpu_ranks_too = true;
    checked(__func__, how, "2");
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASE(gpu_threads),
                               CASE(gpu_processes),
                               CASE(gpu_threads_in_processes),
                               CASE(gpu_processes_on_a_switch),
                               CASE(pinned_threads),
                               CASE(pinned_with_cpu_ranks),
                               CASE(pinned_by_ring),
                               CASE(network_gpu_threads),
                               CASE(network_gpu_processes),
                               CASE(network_pinned_threads),
                               CASE(network_gpu_window_on_pinned_channels),
                               CASE(network_pinned_window_on_gpu_channels),
                               CASE(network_gpu_between_hosts),
                               CASE(network_pinned_between_hosts_with_cpu_ranks),
                               CASE(network_gpu_window_on_direct_channels),
                               CASE(network_channels_on_a_direct_gpu_window),
                               CASE(checked_gpu_threads),
                               CASE(checked_gpu_processes),
                               CASE(checked_pinned_with_cpu_ranks)};
    return test_gpu_main(argc, argv, cases, COUNT(cases));
}
