/* GPU and pinned windows through a shrink. */
#include "bed.cuh"

#include <string.h>
#include <unistd.h>
#include <weft/kernel.h>

#define KINDS 2
/* More than one unit of virtual memory. */
#define WORDS ((size_t)400000)
#define PATIENCE 5.0

struct kept {
    weft_team *team;
    weft_window *windows[KINDS];
    uint64_t *own[KINDS];
    cudaStream_t stream;
    int origin;
};

__global__ static void fill(uint64_t *words, uint64_t first)
{
    for (size_t i = threadIdx.x; i < WORDS; i += blockDim.x)
        words[i] = first + i;
}

/* Adds, so that the host finds out whether the GPU has the pages that it has. */
__global__ static void count_up(uint64_t *words)
{
    for (size_t i = threadIdx.x; i < WORDS; i += blockDim.x)
        words[i]++;
}

__global__ static void await_rank_0(weft_channel ch)
{
    weft_wait_more(weft_block(), ch, 0, 0, 1);
}

static uint64_t first_of(int origin)
{
    return (uint64_t)(origin + 1) << 32;
}

static kept furnish(const test_rank *me)
{
    kept k = {test_join_gpu(me, 0), {}, {}, test_stream(), me->rank};
    for (int kind = 0; kind < KINDS; kind++) {
        weft_window_options options = {};
        options.memory = kind ? WEFT_MEMORY_PINNED : WEFT_MEMORY_GPU;
        CHECK_OK(weft_window_alloc(k.team, 8 * WORDS, &options, &k.windows[kind]));
        k.own[kind] = (uint64_t *)weft_window_pointer(k.windows[kind], me->rank);
        fill<<<1, 256, 0, k.stream>>>(k.own[kind], first_of(me->rank));
    }
    /* Loads the kernels, which would wait for a running one. */
    cudaFuncAttributes unused;
    CHECK_CUDA(cudaFuncGetAttributes(&unused, count_up));
    CHECK_CUDA(cudaFuncGetAttributes(&unused, await_rank_0));
    CHECK_CUDA(cudaStreamSynchronize(k.stream));
    return k;
}

/* Rank 0 is the one that was lost. */
static void check_and_leave(const kept &k, weft_team *next)
{
    weft_team_leave(k.team);
    CHECK_EQ(weft_team_rank(next), k.origin - 1);
    CHECK_EQ(weft_team_size(next), 2);
    uint64_t *copy = (uint64_t *)malloc(8 * WORDS);
    CHECK(copy);
    for (int kind = 0; kind < KINDS; kind++) {
        CHECK(weft_window_pointer(k.windows[kind], k.origin - 1) == k.own[kind]);
        count_up<<<1, 256, 0, k.stream>>>(k.own[kind]);
        if (!kind)
            CHECK_CUDA(
                cudaMemcpyAsync(copy, k.own[kind], 8 * WORDS, cudaMemcpyDeviceToHost, k.stream));
        CHECK_CUDA(cudaStreamSynchronize(k.stream));
        const uint64_t *words = kind ? k.own[kind] : copy;
        for (size_t i = 0; i < WORDS; i++)
            CHECK_EQ(words[i], first_of(k.origin) + i + 1);
    }
    free(copy);
    CHECK_CUDA(cudaStreamDestroy(k.stream));
    bed b = make_bed(next);
    for (int kind = 0; kind < KINDS; kind++)
        prove_shared(b, k.windows[kind], (const char *)k.own[kind], 8 * WORDS);
    weft_team_leave(next);
}

/* Rank 0 does not come, and later has a kernel write over all that it has mapped. */
static void oversleep(const test_rank *me)
{
    kept k = furnish(me);
    weft_team *referee = test_join(me, WEFT_GPU_NONE, 0), *next = nullptr;
    weft_shrink_options options = {};
    weft_shrink_report report = {};
    options.patience = PATIENCE;
    if (me->rank) {
        CHECK_OK(weft_team_shrink(k.team, &options, &next, &report));
        CHECK(report.voted_out == 1 && !*report.unfenced);
    }
    CHECK_OK(weft_team_meet(referee));
    for (int kind = 0; !me->rank && kind < KINDS; kind++)
        for (int rank = 1; rank < me->size; rank++)
            fill<<<1, 256, 0, k.stream>>>((uint64_t *)weft_window_pointer(k.windows[kind], rank),
                                          0);
    CHECK_CUDA(cudaStreamSynchronize(k.stream));
    CHECK_OK(weft_team_meet(referee));
    weft_team_leave(referee);
    if (me->rank)
        return check_and_leave(k, next);
    CHECK_FAILS(weft_team_meet(k.team), WEFT_ABORTED, "was voted out");
    weft_team_leave(k.team);
}

static void a_rank_that_was_voted_out_stores_to_the_old_pages()
{
    test_ranks(3, 1, oversleep, nullptr);
}

static void walk_out(const test_rank *me)
{
    kept k = furnish(me);
    weft_team *next;
    /* No shrink aborts a call that another rank is still in. */
    weft_team_leave(test_join(me, WEFT_GPU_NONE, 0));
    if (!me->rank)
        return weft_team_leave(k.team);
    CHECK_OK(weft_team_shrink(k.team, nullptr, &next, nullptr));
    check_and_leave(k, next);
}

static void threads_go_on_without_one_that_has_left()
{
    test_ranks(1, 3, walk_out, nullptr);
}

static void die(const test_rank *me)
{
    kept k = furnish(me);
    bed b = make_bed(k.team);
    weft_team *next;
    weft_report wait = {};
    for (int rank = 1; !me->rank && rank < me->size; rank++)
        for (double start = test_now(); weft_team_waiting(k.team, rank, 0, &wait); test_sleep(1e-3))
            CHECK(test_now() - start < 30);
    if (!me->rank)
        _exit(0);
    await_rank_0<<<1, 64, 0, k.stream>>>(b.ch);
    CHECK_CUDA(cudaStreamSynchronize(k.stream));
    CHECK(weft_team_status(k.team, nullptr) != WEFT_OK);
    CHECK_OK(weft_team_shrink(k.team, nullptr, &next, nullptr));
    check_and_leave(k, next);
}

static void a_process_dies_while_kernels_wait_for_it()
{
    test_ranks(3, 1, die, nullptr);
}

__global__ static void keep_storing(volatile uint64_t *word)
{
    for (uint64_t count = 1; count < 20000000; count++) {
        *word = count;
        __nanosleep(1000);
    }
}

/* Registered memory cannot move, so only the end of rank 0's kernel protects it. */
static void die_storing(const test_rank *me)
{
    weft_team *team = test_join_gpu(me, 0), *next;
    weft_window *window;
    uint64_t *word;
    CHECK_CUDA(cudaMalloc(&word, sizeof *word));
    CHECK_CUDA(cudaMemset(word, 0, sizeof *word));
    CHECK_OK(weft_window_register(team, word, sizeof *word, nullptr, &window));
    if (!me->rank) {
        CHECK(weft_window_pointer(window, 1));
        keep_storing<<<1, 1, 0, test_stream()>>>((uint64_t *)weft_window_pointer(window, 1));
        CHECK_OK(weft_team_meet(team));
        _exit(0);
    }
    for (double start = test_now(); peek(word) < 1000;)
        CHECK(test_now() - start < 30);
    CHECK_OK(weft_team_meet(team));
    CHECK_FAILS(weft_team_meet(team), WEFT_PEER_LOST, "rank 0");
    weft_shrink_report report = {};
    CHECK_OK(weft_team_shrink(team, nullptr, &next, &report));
    uint64_t last = peek(word);
    CHECK(!*report.unfenced);
    test_sleep(0.5);
    CHECK_EQ(peek(word), last);
    weft_team_leave(team);
    weft_team_leave(next);
}

static void a_dead_process_s_kernel_stores_nothing_after_a_shrink()
{
    test_ranks(2, 1, die_storing, nullptr);
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASE(a_rank_that_was_voted_out_stores_to_the_old_pages),
                               CASE(threads_go_on_without_one_that_has_left)};
    /* Only kill.sh asks for this: under MPS, a client's death may fault the others. */
    const test_case kills[] = {CASE(a_process_dies_while_kernels_wait_for_it),
                               CASE(a_dead_process_s_kernel_stores_nothing_after_a_shrink)};
    bool kill = argc > 1 && strcmp(argv[1], "--without-mps") == 0;
    return kill ? test_gpu_main(argc - 1, argv + 1, kills, COUNT(kills))
                : test_gpu_main(argc, argv, cases, COUNT(cases));
}
