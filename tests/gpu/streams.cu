/* The host and the GPU at work together: streams, graphs, and kernels that spin meanwhile. */
#include "../conformance/host_calls.h"
#include "bed.cuh"
#include "inside.h"

#include <weft/kernel.h>

/* Loading a kernel waits for all that run, so it is done before any spins. */
template <class... Kernels> static void preload(Kernels... kernels)
{
    cudaFuncAttributes attributes;
    (CHECK_CUDA(cudaFuncGetAttributes(&attributes, kernels)), ...);
}

static void finish(void *stream)
{
    CHECK_CUDA(cudaGetLastError());
    CHECK_CUDA(cudaStreamSynchronize((cudaStream_t)stream));
}

static void issue_from_host(const test_rank *me)
{
    weft_team *team = test_join_gpu(me, 0);
    uint64_t *scratch, pageable;
    CHECK_CUDA(cudaMallocHost(&scratch, 8 * (size_t)HOST_SCRATCH_WORDS));
    cudaStream_t stream = test_stream();
    try_host_calls({team, weft_now(), scratch, nullptr});
    try_host_calls({team, weft_on(stream), scratch, finish});
    bed b = make_bed(team);
    CHECK_FAILS(weft_host_wait(weft_on(stream), b.ch, 0, 0, WEFT_EQ, 0, &pageable, 0), WEFT_INVALID,
                "cannot reach the result");
    weft_team_leave(team);
}

static void host_calls_at_once_and_in_a_stream()
{
    test_ranks(1, 3, issue_from_host, nullptr);
    test_ranks(2, 1, issue_from_host, nullptr);
}

static const uint32_t WORDS = 1 << 16;

/* A replay's number is `*count`, so that no argument of the graph ever changes. */
__global__ static void produce(uint32_t *out, const uint32_t *count, int me)
{
    if (me == 1 && *count % 16 == 0)
        for (int i = 0; i < 300; i++)
            __nanosleep(1000);
    for (uint32_t i = threadIdx.x; i < WORDS; i += blockDim.x)
        out[i] = *count * 7 + i + me;
}

__global__ static void consume(weft_channel ch, const uint32_t *in, uint32_t *count, int prev)
{
    uint32_t replay = *count;
    for (uint32_t i = threadIdx.x; i < WORDS; i += blockDim.x)
        if (in[i] != replay * 7 + i + prev)
            count[1] = 1;
    weft_barrier(weft_block(), ch, 1);
    *count = replay + 1;
}

static void graph_rank(const test_rank *me)
{
    const uint64_t bytes = 4 * (uint64_t)WORDS;
    weft_team *team = test_join_gpu(me, 0);
    preload(produce, consume);
    bed b = make_bed(team);
    weft_window *window = make_window(b, 2 * bytes + 8);
    weft_view view = view_of(window);
    uint32_t *out = (uint32_t *)weft_window_pointer(window, b.me), *in = out + WORDS,
             *count = in + WORDS;
    cudaStream_t stream = test_stream();
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    CHECK_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    produce<<<1, 256, 0, stream>>>(out, count, b.me);
    CHECK_OK(weft_host_put(weft_on(stream), b.ch, b.next, weft_at(view, bytes), weft_at(view, 0),
                           bytes, weft_signal_add(0, 1), 0));
    CHECK_OK(weft_host_wait(weft_on(stream), b.ch, b.prev, 0, WEFT_MORE, 1, nullptr, 0));
    consume<<<1, 256, 0, stream>>>(b.ch, in, count, b.prev);
    CHECK_OK(weft_host_barrier(weft_on(stream), b.ch, 0, 0));
    /* Set-up in the middle of a capture does not spoil it. */
    make_window(b, 8);
    CHECK_CUDA(cudaStreamEndCapture(stream, &graph));
    CHECK_CUDA(cudaGraphInstantiate(&replay, graph, 0));
    CHECK_CUDA(cudaGraphUpload(replay, stream));
    finish(stream);
    CHECK_OK(weft_team_meet(team));
    for (int i = 0; i < 1000; i++) {
        CHECK_CUDA(cudaGraphLaunch(replay, stream));
        if (i % 8 == 7)
            finish(stream);
    }
    CHECK_OK(weft_team_status(team, nullptr));
    CHECK_EQ(peek(count), 1000);
    weft_team_leave(team);
}

static void a_graph_replays_with_new_data_and_a_slow_rank()
{
    test_ranks(1, 3, graph_rank, nullptr);
    test_ranks(2, 1, graph_rank, nullptr);
}

static void host_calls_and_graphs_cross_the_network()
{
    test_need_network();
    setenv("WEFT_ROUTE", "proxy", 1);
    test_ranks(1, 2, issue_from_host, nullptr);
    test_ranks(1, 3, graph_rank, nullptr);
}

__global__ static void await_signal(weft_channel ch)
{
    weft_wait_more(weft_block(), ch, WEFT_ANY, 0, 1);
}

static void start_spinning(const bed &b, cudaStream_t stream)
{
    weft_report report = {};
    await_signal<<<1, 64, 0, stream>>>(b.ch);
    for (int tries = 0; weft_team_waiting(b.team, b.me, 0, &report) != WEFT_OK; tries++) {
        CHECK(tries < 10000);
        test_sleep(0.001);
    }
    CHECK(report.on_gpu && report.peer == WEFT_ANY && report.wanted == 1);
}

/* If any of these calls waited for the kernel, its wait would time out. */
static void meanwhile_rank(const test_rank *me)
{
    bed b = make_bed(test_join_gpu(me, 5));
    weft_window *window = make_window(b, 2 << 20), *dropped = make_window(b, 8);
    weft_view view = view_of(window);
    cudaStream_t stream = test_stream();
    start_spinning(b, stream);
    if (b.me == 0)
        weft_window_free(dropped);
    weft_window_free(make_window(b, 8, WEFT_MEMORY_PINNED));
    weft_channels_free(make_bed(b.team).channels);
    weft_window_free(make_window(b, 8));
    make_window(b, 8);
    CHECK_OK(weft_host_put(weft_now(), b.ch, b.next, weft_at(view, 1 << 20), weft_at(view, 0),
                           1 << 20, weft_signal_add(0, 1), 0));
    finish(stream);
    CHECK_OK(weft_team_status(b.team, nullptr));
    CHECK_OK(weft_team_meet(b.team));
    weft_team_leave(b.team);
}

static void library_kernels_and_set_up_run_while_a_kernel_spins()
{
    test_ranks(1, 1, meanwhile_rank, nullptr);
    test_ranks(2, 1, meanwhile_rank, nullptr);
}

static const uint64_t THREADS = 256, EACH = 40;

__global__ static void add_from_every_thread(weft_channel ch, weft_view view)
{
    for (uint64_t i = 0; i < EACH; i++) {
        uint64_t old;
        weft_atomic64(weft_thread(), ch, 0, weft_at(view, 0), WEFT_ADD, 1, i % 2 ? &old : nullptr);
        weft_notify(weft_thread(), ch, 0, weft_signal_add(0, 1), WEFT_WEAK);
    }
}

static void both_sides_rank(const test_rank *me)
{
    bed b = make_bed(test_join_gpu(me, 0), WEFT_MEMORY_PINNED);
    weft_window *window = make_window(b, 8, WEFT_MEMORY_PINNED);
    weft_view view = view_of(window, WEFT_SIDE_CPU);
    weft_channel ch;
    CHECK_OK(weft_channels_get(b.channels, 0, WEFT_SIDE_CPU, &ch));
    cudaStream_t stream = test_stream();
    add_from_every_thread<<<4, THREADS / 4, 0, stream>>>(b.ch, view_of(window));
    uint64_t added = 0;
    while (cudaStreamQuery(stream) == cudaErrorNotReady)
        for (int i = 0; i < 100; i++, added++) {
            CHECK_OK(weft_atomic64(weft_thread(), ch, 0, weft_at(view, 0), WEFT_ADD, 1, nullptr));
            CHECK_OK(weft_notify(weft_thread(), ch, 0, weft_signal_add(0, 1)));
        }
    CHECK_OK(weft_team_status(b.team, nullptr));
    CHECK(added > 0);
    CHECK_EQ(*(uint64_t *)weft_window_pointer(window, 0), THREADS * EACH + added);
    CHECK_OK(
        weft_wait(weft_thread(), ch, 0, 0, WEFT_EQ, THREADS * EACH + added, nullptr, WEFT_TRY));
    weft_team_leave(b.team);
}

static void atomics_hold_between_a_rank_s_cpu_and_its_gpu()
{
    test_ranks(1, 1, both_sides_rank, nullptr);
}

__global__ static void put_from_every_thread(weft_channel ch, weft_view view)
{
    uint64_t thread = blockIdx.x * blockDim.x + threadIdx.x;
    for (uint64_t i = thread * EACH; i < (thread + 1) * EACH; i++)
        weft_put_value(weft_thread(), ch, 0, weft_at(view, 8 * i), i + 1, 8, weft_signal_add(0, 1));
    weft_quiet(weft_block(), ch);
}

static void crowd_rank(const test_rank *me)
{
    inside_force_ring();
    weft_team *team = test_join_gpu(me, 0);
    weft_channels_options needs = {};
    needs.queue_depth = 4;
    needs.memory = WEFT_MEMORY_PINNED;
    bed b = {team};
    CHECK_OK(weft_channels_create(team, &needs, &b.channels));
    CHECK_OK(weft_channels_get(b.channels, 0, WEFT_SIDE_GPU, &b.ch));
    weft_window *window = make_window(b, 8 * THREADS * EACH, WEFT_MEMORY_PINNED);
    put_from_every_thread<<<4, THREADS / 4, 0, cudaStreamPerThread>>>(b.ch, view_of(window));
    finish(cudaStreamPerThread);
    CHECK_OK(weft_team_status(team, nullptr));
    for (uint64_t i = 0; i < THREADS * EACH; i++)
        CHECK_EQ(((uint64_t *)weft_window_pointer(window, 0))[i], i + 1);
    CHECK_OK(weft_host_wait(weft_now(), b.ch, 0, 0, WEFT_EQ, THREADS * EACH, nullptr, WEFT_TRY));
    weft_team_leave(team);
}

static void many_threads_share_a_queue_of_four()
{
    test_ranks(1, 1, crowd_rank, nullptr);
}

static void pcie_rank(const test_rank *me)
{
    weft_team *team = test_join_gpu(me, 0);
    inside_pretend_pcie(team);
    bed b = make_bed(team);
    weft_channels_options needs = {};
    weft_channels *refused;
    needs.window_signals = WEFT_NEED_REQUIRED;
    CHECK_FAILS(weft_channels_create(team, &needs, &refused), WEFT_UNSUPPORTED,
                "the option `window_signals`");
    weft_ref word = weft_at(view_of(make_window(b, 8)), 0);
    CHECK_FAILS(weft_host_atomic(weft_now(), b.ch, 0, word, 8, WEFT_ADD, 1, nullptr, 0),
                WEFT_UNSUPPORTED, "not known to be atomic");
    CHECK_OK(weft_host_notify(weft_now(), b.ch, b.next, weft_signal_add_at(word, 4),
                              WEFT_SINGLE_WRITER));
    CHECK_OK(weft_host_wait_word(weft_now(), b.ch, b.prev, word, WEFT_EQ, 4, nullptr, 0));
    for (int rank = 0; rank < me->size; rank++)
        CHECK_OK(weft_host_notify(weft_now(), b.ch, rank, weft_signal_add(0, 1 << b.me),
                                  weft_counting(0)));
    CHECK_OK(
        weft_host_wait(weft_now(), b.ch, WEFT_ANY, 0, WEFT_EQ, (1 << me->size) - 1, nullptr, 0));
    CHECK_OK(weft_host_wait_counter(weft_now(), b.ch, 0, WEFT_EQ, me->size, nullptr, 0));
    CHECK_OK(weft_team_meet(team));
    weft_team_leave(team);
}

static void signals_add_up_between_gpus_without_atomics()
{
    test_ranks(1, 3, pcie_rank, nullptr);
}

__global__ static void write_until_aborted(weft_channel ch, weft_view view)
{
    while (weft_wait_more(weft_thread(), ch, WEFT_ANY, 0, 1, WEFT_TRY) == WEFT_AGAIN)
        ;
    for (int i = 0; i < 100000; i++)
        weft_put_value(weft_thread(), ch, 0, weft_at(view, 0), i, 8, weft_signal_add(1, 1));
}

static void hasty_rank(const test_rank *me)
{
    bed b = make_bed(test_join_gpu(me, 0));
    cudaStream_t stream = test_stream();
    write_until_aborted<<<1, 1, 0, stream>>>(b.ch, view_of(make_window(b, 8)));
    CHECK_OK(weft_team_abort(b.team, "enough"));
    weft_team_leave(b.team);
    finish(stream);
}

static void leaving_after_an_abort_lets_the_kernel_finish()
{
    test_ranks(1, 1, hasty_rank, nullptr);
}

__global__ static void await_in_every_thread(weft_channel ch, uint32_t *aborted)
{
    if (weft_wait(weft_thread(), ch, WEFT_ANY, 0, WEFT_NE, 0, nullptr) == WEFT_ABORTED)
        atomicAdd(aborted, 1);
}

static void throng_rank(const test_rank *me)
{
    bed b = make_bed(test_join_gpu(me, 0));
    uint32_t *aborted = (uint32_t *)weft_window_pointer(make_window(b, 8), 0);
    cudaStream_t stream = test_stream();
    weft_report report = {};
    await_in_every_thread<<<64, 256, 0, stream>>>(b.ch, aborted);
    for (int tries = 0; weft_team_waiting(b.team, 0, 3, &report) != WEFT_OK; tries++) {
        CHECK(tries < 10000);
        test_sleep(0.001);
    }
    CHECK_OK(weft_team_abort(b.team, "enough"));
    finish(stream);
    CHECK_EQ(peek(aborted), 64 * 256);
    weft_team_leave(b.team);
}

static void thousands_of_waits_are_shown_and_aborted()
{
    test_ranks(1, 1, throng_rank, nullptr);
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASE(host_calls_at_once_and_in_a_stream),
                               CASE(a_graph_replays_with_new_data_and_a_slow_rank),
                               CASE(host_calls_and_graphs_cross_the_network),
                               CASE(library_kernels_and_set_up_run_while_a_kernel_spins),
                               CASE(atomics_hold_between_a_rank_s_cpu_and_its_gpu),
                               CASE(many_threads_share_a_queue_of_four),
                               CASE(thousands_of_waits_are_shown_and_aborted),
                               CASE(leaving_after_an_abort_lets_the_kernel_finish),
                               CASE(signals_add_up_between_gpus_without_atomics)};
    return test_gpu_main(argc, argv, cases, COUNT(cases));
}
