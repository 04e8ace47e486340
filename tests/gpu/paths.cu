/* Windows take the best that this host has, or say why not; and survive a suspension. */
#include "bed.cuh"

extern "C" {
#include "gpu/driver.h"
}

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/kernel.h>

static const size_t MIB = 1 << 20;
static const size_t WORDS = 4096;

/* One for each GPU, and two at least. A child asks, since CUDA does not survive a fork. */
static int ranks()
{
    int status = 0;
    pid_t child = fork();
    if (child == 0)
        _exit(cudaGetDeviceCount(&status) == cudaSuccess ? status : 0);
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return WEXITSTATUS(status) > 2 ? WEXITSTATUS(status) : 2;
}

/* The window holds the inputs, their sums, the number of rounds so far, and of wrong sums. */
__global__ static void sum_round(weft_channel ch, weft_view view, uint32_t *own)
{
    weft_group g = weft_block();
    uint32_t round = own[2 * WORDS], size = weft_size(ch);
    for (uint32_t i = threadIdx.x; i < WORDS; i += blockDim.x)
        own[i] = round * i + weft_rank(ch);
    weft_barrier(g, ch, 0);
    weft_multicast_load_reduce(g, ch, own + WORDS, weft_at(view, 0), WORDS, WEFT_U32, WEFT_SUM);
    weft_multicast_notify(g, ch, weft_signal_add(1, 1));
    weft_wait_more(g, ch, WEFT_ANY, 1, size);
    for (uint32_t i = threadIdx.x; i < WORDS; i += blockDim.x)
        if (own[WORDS + i] != round * i * size + size * (size - 1) / 2)
            own[2 * WORDS + 1] = 1;
    own[2 * WORDS] = round + 1;
}

struct summer {
    bed b;
    uint32_t *own;
    cudaStream_t stream;
    cudaGraphExec_t graph;
};

static summer capture(const bed &b, const weft_window *window)
{
    summer sums = {b, (uint32_t *)weft_window_pointer(window, b.me), test_stream(), nullptr};
    cudaGraph_t graph;
    cudaFuncAttributes attributes;
    CHECK_CUDA(cudaFuncGetAttributes(&attributes, sum_round));
    CHECK_OK(weft_team_meet(b.team));
    CHECK_CUDA(cudaStreamBeginCapture(sums.stream, cudaStreamCaptureModeThreadLocal));
    sum_round<<<1, 256, 0, sums.stream>>>(b.ch, view_of(window), sums.own);
    CHECK_CUDA(cudaStreamEndCapture(sums.stream, &graph));
    CHECK_CUDA(cudaGraphInstantiate(&sums.graph, graph, 0));
    CHECK_CUDA(cudaGraphUpload(sums.graph, sums.stream));
    CHECK_CUDA(cudaStreamSynchronize(sums.stream));
    CHECK_OK(weft_team_meet(b.team));
    return sums;
}

/* Runs three more rounds, and expects that many in all. */
static void replay(const summer &sums, uint64_t rounds)
{
    for (int i = 0; i < 3; i++) {
        CHECK_CUDA(cudaGraphLaunch(sums.graph, sums.stream));
        CHECK_CUDA(cudaStreamSynchronize(sums.stream));
    }
    CHECK_OK(weft_team_status(sums.b.team, nullptr));
    CHECK_OK(weft_team_meet(sums.b.team));
    CHECK_EQ(peek(sums.own + 2 * WORDS), rounds);
    CHECK_OK(weft_team_meet(sums.b.team));
}

static bool advertised(int attribute)
{
    int device, value = 0;
    CHECK_CUDA(cudaGetDevice(&device));
    return wf_cu.DeviceGetAttribute(&value, attribute, device) == 0 && value;
}

/* What the driver itself says to a fabric handle. */
static int make_fabric_memory()
{
    cu_allocation allocation = {};
    allocation.type = CU_ALLOCATION_PINNED;
    allocation.handle_types = CU_HANDLE_FABRIC;
    allocation.location.type = CU_ON_DEVICE;
    CHECK_CUDA(cudaGetDevice(&allocation.location.id));
    uint64_t handle;
    int result = wf_cu.MemCreate(&handle, 2 * MIB, &allocation, 0);
    return result ? result : wf_cu.MemRelease(handle);
}

static weft_window_options asking(weft_need need)
{
    weft_window_options options = {};
    options.multicast = options.fabric = need;
    return options;
}

static void choosing_rank(const test_rank *me)
{
    bed b = make_bed(test_join_gpu(me, 0));
    weft_window_options options = asking(WEFT_NEED_PREFERRED);
    weft_window *window;
    weft_paths paths = {}, lanes = {};
    CHECK_OK(weft_window_alloc(b.team, MIB, &options, &window));
    CHECK_OK(weft_window_paths(window, &paths));
    CHECK_OK(weft_channels_paths(b.channels, &lanes));
    const char *no_switch = !advertised(CU_HAS_MULTICAST) ? "has no multicast"
                            : test_gpus() == 1            ? "share a GPU"
                                                          : "";
    int refusal = make_fabric_memory();
    const char *no_fabric = !advertised(CU_HAS_FABRIC) ? "has no fabric handles"
                            : refusal                  ? "IMEX"
                                                       : "";
    if (paths.has_switch != !*no_switch || !strstr(paths.no_switch, no_switch) ||
        lanes.has_switch != paths.has_switch ||
        (paths.sharing == WEFT_SHARING_FABRIC) != !*no_fabric ||
        !strstr(paths.no_fabric, no_fabric))
        test_fail(__FILE__, __LINE__, "got \"%s\" and \"%s\"", paths.no_switch, paths.no_fabric);
    replay(capture(b, window), 3);

    options = asking(WEFT_NEED_REQUIRED);
    if (*no_fabric || *no_switch)
        CHECK_FAILS(weft_window_alloc(b.team, MIB, &options, &window), WEFT_UNSUPPORTED,
                    *no_fabric ? no_fabric : no_switch);
    else
        CHECK_OK(weft_window_alloc(b.team, MIB, &options, &window));
    weft_team_leave(b.team);
}

static void the_switch_and_fabric_handles_are_used_if_the_host_has_them()
{
    test_ranks(1, ranks(), choosing_rank, nullptr);
    test_ranks(ranks(), 1, choosing_rank, nullptr);
}

static void far_rank(const test_rank *me)
{
    weft_team *team = test_join_gpu(me, 0);
    weft_window *window;
    if (weft_window_alloc(team, MIB, nullptr, &window) == WEFT_OK)
        replay(capture(make_bed(team), window), 3);
    else
        CHECK(strstr(weft_last_error(), "NVLink") || strstr(weft_last_error(), "IMEX"));
    weft_team_leave(team);
}

static void made_up_hosts_share_memory_or_say_why_not()
{
    test_spread(2);
    test_ranks(ranks(), 1, far_rank, nullptr);
}

static size_t free_bytes(const bed &b)
{
    size_t available, total;
    CHECK_OK(weft_team_meet(b.team));
    CHECK_CUDA(cudaMemGetInfo(&available, &total));
    CHECK_OK(weft_team_meet(b.team));
    return available;
}

static void suspending_rank(const test_rank *me)
{
    const size_t bytes = 512 * MIB;
    bed b = make_bed(test_join_gpu(me, 0));
    weft_window_options options = asking(WEFT_NEED_PREFERRED);
    weft_window *window, *brought;
    char *memory;
    CHECK_OK(weft_window_alloc(b.team, bytes, &options, &window));
    CHECK_OK(weft_memory_alloc(WEFT_MEMORY_GPU, WEFT_GPU_CURRENT, MIB, (void **)&memory));
    CHECK_OK(weft_window_register(b.team, memory, MIB, &options, &brought));
    summer ours = capture(b, window), theirs = capture(b, brought);
    char *far_end = (char *)ours.own + bytes - 8;
    prove_shared(b, window, (char *)ours.own, bytes);
    replay(ours, 3);
    replay(theirs, 3);
    uint64_t last = peek(far_end);
    for (weft_contents contents : {WEFT_KEEP, WEFT_DISCARD}) {
        size_t awake = free_bytes(b);
        CHECK_OK(weft_team_suspend(b.team, contents));
        CHECK(free_bytes(b) >= awake + bytes);
        CHECK_OK(weft_team_resume(b.team));
        CHECK_EQ(peek(far_end), contents == WEFT_KEEP ? last : 0);
        CHECK_OK(weft_team_meet(b.team));
        replay(ours, contents == WEFT_KEEP ? 6 : 3);
        replay(theirs, contents == WEFT_KEEP ? 6 : 9);
    }
    weft_team_leave(b.team);
}

static void a_graph_outlives_a_suspension()
{
    test_ranks(1, ranks(), suspending_rank, nullptr);
    test_ranks(ranks(), 1, suspending_rank, nullptr);
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASE(the_switch_and_fabric_handles_are_used_if_the_host_has_them),
                               CASE(made_up_hosts_share_memory_or_say_why_not),
                               CASE(a_graph_outlives_a_suspension)};
    return test_gpu_main(argc, argv, cases, COUNT(cases));
}
