/* <shmemx.h>. A C compiler builds this for a CPU thread, and nvcc for blocks on a GPU.
 * kernels [MISTAKE] */
#include <shmemx.h>

#include "pe.h"

#define BLOCKS 2
#define ROUNDS 20
#define BYTES 5003
#define SHORT 37

/* Each block has one, and a context. */
typedef struct board {
    unsigned char sent[BYTES], box[BYTES], fetched[BYTES], short_box[SHORT];
    uint64_t signal, acks;
    int counter, narrow[2];
    unsigned long long bits, extreme;
    long long owner;
    double real;
    char letter;
    int wrong_line;
} board;

#define HOLDS(condition) ((condition) ? (void)0 : (void)(mine->wrong_line = __LINE__))

WEFT_FN unsigned char pattern(int pe, int round, uint32_t index)
{
    return (unsigned char)((uint32_t)(pe * 37 + round * 11) + index * 7);
}

WEFT_FN void pass_round(weft_group g, shmemx_ctx_t ctx, board *mine, int round, int to, int from)
{
    const int self = shmemx_my_pe(ctx);
    for (uint32_t i = weft_group_rank(g); i < BYTES; i += weft_group_size(g))
        mine->sent[i] = pattern(self, round, i);
    if (round % 3 == 0) {
        shmemx_putmem_signal(g, ctx, mine->box, mine->sent, BYTES, &mine->signal, 1,
                             SHMEM_SIGNAL_ADD, to);
    } else if (round % 3 == 1) {
        shmemx_putmem_signal_nbi(g, ctx, mine->box, mine->sent, BYTES, &mine->signal,
                                 (uint64_t)round, SHMEM_SIGNAL_SET, to);
    } else {
        shmemx_putmem(g, ctx, mine->box, mine->sent, 100, to);
        shmemx_putmem_nbi(g, ctx, mine->box + 100, mine->sent + 100, BYTES - 100, to);
        shmemx_fence(g, ctx);
        if (weft_group_rank(g) == 0)
            shmemx_signal_op(ctx, &mine->signal, 1, SHMEM_SIGNAL_ADD, to);
    }
    HOLDS(shmemx_signal_wait_until(g, ctx, &mine->signal, SHMEM_CMP_GE, (uint64_t)round) ==
          (uint64_t)round);
    if (round % 2)
        shmemx_getmem(g, ctx, mine->fetched, mine->sent, BYTES, from);
    else
        shmemx_getmem_nbi(g, ctx, mine->fetched, mine->sent, BYTES, from);
    shmemx_quiet(g, ctx);
    for (uint32_t i = weft_group_rank(g); i < BYTES; i += weft_group_size(g))
        HOLDS(mine->box[i] == pattern(from, round, i) && mine->fetched[i] == mine->box[i]);
    HOLDS(shmemx_sync_all(g, ctx) == 0);
}

WEFT_FN void update(shmemx_ctx_t ctx, board *mine, int to)
{
    const int self = shmemx_my_pe(ctx);
    HOLDS(shmemx_atomic_fetch_or(ctx, &mine->bits, 12, to) == 0);
    HOLDS(shmemx_atomic_fetch_xor(ctx, &mine->bits, 10, to) == 12);
    HOLDS(shmemx_atomic_fetch_and(ctx, &mine->bits, 3, to) == 6);
    shmemx_atomic_or(ctx, &mine->bits, 7, to);
    shmemx_fence(weft_thread(), ctx);
    shmemx_atomic_xor(ctx, &mine->bits, 9, to);
    shmemx_fence(weft_thread(), ctx);
    shmemx_atomic_and(ctx, &mine->bits, 11, to);
    HOLDS(shmemx_atomic_swap(ctx, &mine->owner, -5, to) == 0);
    HOLDS(shmemx_atomic_compare_swap(ctx, &mine->owner, 0, 1, to) == -5);
    HOLDS(shmemx_atomic_compare_swap(ctx, &mine->owner, -5, self, to) == -5);
    HOLDS(shmemx_atomic_fetch(ctx, &mine->owner, to) == self);
    HOLDS(shmemx_atomic_fetch_add(ctx, &mine->acks, 4, to) == 0 &&
          shmemx_atomic_fetch_inc(ctx, &mine->acks, to) == 4);
    shmemx_p(ctx, &mine->real, self + 0.5, to);
    shmemx_p(ctx, &mine->letter, 'w', to);
    shmemx_atomic_set(ctx, &mine->narrow[1], -3, to);
    shmemx_atomic_set(ctx, &mine->extreme, ~0ULL, to);
}

/* `outside` is SHORT bytes that are not in the heap. */
WEFT_FN void play(weft_group g, shmemx_ctx_t ctx, board *mine, unsigned char *outside)
{
    const int self = shmemx_my_pe(ctx), size = shmemx_n_pes(ctx),
              to = self + 1 < size ? self + 1 : 0, from = (self ? self : size) - 1;
    for (int round = 1; round <= ROUNDS; round++)
        pass_round(g, ctx, mine, round, to, from);
    HOLDS(shmemx_signal_fetch(ctx, &mine->signal) == ROUNDS);
    shmemx_getmem(g, ctx, outside, mine->sent, SHORT, self);
    shmemx_putmem(g, ctx, mine->short_box, outside, SHORT, to);
    shmemx_atomic_inc(ctx, &mine->counter, 0);
    shmemx_atomic_add(ctx, &mine->counter, 2, 0);
    if (weft_group_rank(g) == 0)
        update(ctx, mine, to);
    HOLDS(shmemx_wait_until(g, ctx, &mine->narrow[1], SHMEM_CMP_LT, 0) == 0 &&
          mine->narrow[1] == -3);
    HOLDS(shmemx_wait_until(g, ctx, &mine->extreme, SHMEM_CMP_GT, 1) == 0);
    HOLDS(shmemx_test(g, ctx, &mine->narrow[0], SHMEM_CMP_EQ, 0) &&
          !shmemx_test(g, ctx, &mine->narrow[1], SHMEM_CMP_GE, 0));
    HOLDS(shmemx_barrier_all(g, ctx) == 0);
    for (uint32_t i = weft_group_rank(g); i < SHORT; i += weft_group_size(g))
        HOLDS(mine->short_box[i] == pattern(from, ROUNDS, i));
    HOLDS(shmemx_g(ctx, &mine->counter, 0) == 3 * size * (int)weft_group_size(g));
    HOLDS(mine->bits == 10 && mine->owner == from && mine->real == from + 0.5 &&
          mine->letter == 'w');
    HOLDS(shmemx_g(ctx, &mine->real, to) == self + 0.5);
    HOLDS(shmemx_ptr(ctx, mine, self) == mine && !shmemx_ptr(ctx, outside, self));
    HOLDS(shmemx_barrier_all(g, ctx) == 0);
}

WEFT_FN void err(weft_group g, shmemx_ctx_t ctx, board *mine, unsigned char *outside, int mistake)
{
    if (shmemx_my_pe(ctx) == 0 && mistake == 'a')
        shmemx_putmem_signal(g, ctx, outside, outside, SHORT, &mine->signal, 1, SHMEM_SIGNAL_SET,
                             1);
    else if (shmemx_my_pe(ctx) == 0)
        shmemx_p(ctx, &mine->letter, 'x', 5);
    /* Only the end of the job ends this. */
    HOLDS(shmemx_wait_until(g, ctx, &mine->signal, SHMEM_CMP_NE, 0) != 0);
}

#ifdef __CUDACC__
#define DEVICE 0

__global__ void __launch_bounds__(64, 1) kernel(shmemx_ctx_t first, board *boards, int mistake)
{
    __shared__ unsigned char outside[SHORT];
    shmemx_ctx_t ctx = shmemx_ctx_at(first, blockIdx.x);
    if (mistake)
        err(weft_block(), ctx, boards + blockIdx.x, outside, mistake);
    else
        play(weft_block(), ctx, boards + blockIdx.x, outside);
}

static void launch(board *boards, int mistake, board *results)
{
    cudaStream_t stream;
    EXPECT(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
    kernel<<<BLOCKS, 64, 0, stream>>>(shmemx_ctx_get(), boards, mistake);
    /* A copy that is queued behind the kernel would hold up the proxy's. */
    EXPECT(cudaGetLastError() == cudaSuccess && cudaStreamSynchronize(stream) == cudaSuccess);
    EXPECT(cudaMemcpy(results, boards, BLOCKS * sizeof *boards, cudaMemcpyDeviceToHost) ==
           cudaSuccess);
}
#else
#define DEVICE SHMEMX_CPU

static void launch(board *boards, int mistake, board *results)
{
    unsigned char outside[SHORT] = {0};
    for (uint32_t block = 0; block < BLOCKS; block++) {
        shmemx_ctx_t ctx = shmemx_ctx_at(shmemx_ctx_get(), block);
        if (mistake)
            err(weft_block(), ctx, boards + block, outside, mistake);
        else
            play(weft_block(), ctx, boards + block, outside);
        results[block] = boards[block];
    }
}
#endif

int main(int argc, char **argv)
{
    static board results[BLOCKS];
    shmem_init();
    EXPECT(shmemx_heap_create(4000, 1 << 20, BLOCKS) != 0 && *weft_last_error());
    EXPECT(shmemx_heap_create(DEVICE, 1 << 20, BLOCKS) == 0);
    EXPECT(weft_team_rank(shmemx_heap_team()) == shmem_my_pe());
    void *first = shmemx_malloc(1);
    board *boards = (board *)shmemx_malloc(sizeof results);
    EXPECT(boards && (uintptr_t)boards % 256 == 0 && !shmemx_malloc(1 << 20));
    launch(boards, argc > 1 ? (unsigned char)*argv[1] : 0, results);
    shmemx_free(first);
    for (int block = 0; block < BLOCKS; block++) {
        if (results[block].wrong_line)
            refute(__FILE__, results[block].wrong_line, "in the kernel");
        EXPECT(results[block].signal == ROUNDS);
    }
    shmemx_heap_destroy();
    EXPECT(shmemx_heap_create(DEVICE, 1, 1) == 0 && shmemx_malloc(1));
    if (shmem_my_pe() == 0)
        puts("passed");
    shmem_finalize();
    return 0;
}
