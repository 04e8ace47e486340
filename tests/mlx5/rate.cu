/* Not a test: how many 8-byte writes a second one GPU's kernels post, with every word checked.
 *
 *     rate NIC BLOCKS THREADS DEPTH [cached]      NIC is as WEFT_NIC
 *
 * Each block has a channel. Unless TEST_NIC is set, the software NIC only sets the queues up, and a
 * kernel on the same GPU then stands in for it: it waits for each doorbell, reads and checks every
 * request that is rung, stores its value, and writes the completions that were asked for. */
#include "cuda.cuh"
#include "softnic.h"

#include <algorithm>
#include <stdio.h>
#include <string.h>
#include <vector>
#include <weft/kernel.h>

#define WORDS ((uint64_t)1 << 24)
#define ROUNDS 7
#define DRAIN_THREADS 128U
#define PATIENCE 20000000000U

static struct {
    const char *nic;
    uint32_t blocks, threads, depth;
    bool cached, stands_in;
} asked;

/* In pinned memory. */
struct board {
    uint64_t stop, faults, drains;
};

__host__ __device__ static uint64_t value_of(uint64_t word, uint64_t round)
{
    return word * 0x9e3779b97f4a7c15 + round;
}

__global__ static void __launch_bounds__(512)
    post(weft_channel first, weft_view box, uint64_t words, uint64_t round, bool cached)
{
    __shared__ uint64_t cache[64];
    const weft_channel ch = weft_channel_at(first, blockIdx.x);
    if (cached)
        weft_cache_begin(weft_block(), ch, cache, sizeof cache);
    for (uint64_t word = blockIdx.x * blockDim.x + threadIdx.x; word < words;
         word += (uint64_t)gridDim.x * blockDim.x)
        weft_put_value(weft_thread(), ch, 1, weft_at(box, 8 * word), value_of(word, round), 8,
                       weft_no_signal());
    weft_quiet(weft_block(), ch);
    if (cached)
        weft_cache_end(weft_block(), ch);
}

__device__ static uint32_t big(uint32_t value)
{
    return __byte_perm(value, 0, 0x0123);
}

__device__ static uint4 segment(const uint4 *at)
{
    const wf_wide pair = wf_load_pair((uint64_t)at);
    return {(uint32_t)pair.low, (uint32_t)(pair.low >> 32), (uint32_t)pair.high,
            (uint32_t)(pair.high >> 32)};
}

/* Carries out the request at this block, and returns whether it asks for a completion. */
__device__ static bool carry_out(const wf_nic_queue *queue, uint32_t blocks, uint32_t index,
                                 uint32_t key, board *shared)
{
    const auto *at = (const uint4 *)queue->ring + 4 * (uint64_t)(index % queue->ring_blocks);
    const uint32_t vector = blocks > 1 ? 3 : 0;
    const uint4 control = segment(at), remote = segment(at + 1 + vector),
                data = segment(at + 2 + vector);
    if (big(control.x) != ((index & 0xffff) << 8 | 8) ||
        big(control.y) != (queue->number << 8 | (3 + vector)) || big(remote.z) != key ||
        big(data.x) != 0x80000008)
        shared->faults = 1;
    else
        *(uint64_t *)((uint64_t)big(remote.x) << 32 | big(remote.y)) =
            (uint64_t)data.z << 32 | data.y;
    return big(control.z) & 8;
}

/* A block for each channel's queue to rank 1. */
__global__ static void __launch_bounds__(DRAIN_THREADS)
    drain(weft_channel first, weft_view box, board *shared)
{
    __shared__ uint32_t end, signalled[DRAIN_THREADS / 32];
    __shared__ bool stop;
    const wf_nic *nic = (const wf_nic *)wf_table(weft_channel_at(first, blockIdx.x))->nic;
    const wf_nic_queue *queue = (const wf_nic_queue *)nic->queues + 1;
    const uint32_t key = ((const wf_nic_place *)wf_places_of(box))[1].key, blocks = nic->blocks;
    const uint64_t start = wf_now(nullptr);
    if (threadIdx.x == 0 && blockIdx.x == gridDim.x - 1)
        wf_store((uint64_t)&shared->drains, 1);
    for (uint32_t done = 0, completions = 0, polls = 0;;) {
        if (threadIdx.x == 0) {
            const uint64_t bell = wf_acquire(queue->bell);
            end = bell ? done + (((big((uint32_t)bell) >> 8) + blocks - done) & 0xffff) : done;
            stop = end == done && ++polls % 256 == 0 &&
                   (wf_load((uint64_t)&shared->stop) || wf_now(nullptr) - start > PATIENCE);
        }
        __syncthreads();
        if (stop)
            return;
        for (const uint32_t last = end; done != last;
             done += min(last - done, DRAIN_THREADS * blocks)) {
            const uint32_t index = done + threadIdx.x * blocks;
            const bool asks =
                index - done < last - done && carry_out(queue, blocks, index, key, shared);
            const uint32_t askers = __ballot_sync(~0U, asks);
            signalled[threadIdx.x / 32] = __popc((int)askers);
            __threadfence();
            __syncthreads();
            uint32_t number = completions + __popc((int)(askers & ((1U << threadIdx.x % 32) - 1)));
            for (uint32_t warp = 0; warp < DRAIN_THREADS / 32; warp++) {
                number += warp < threadIdx.x / 32 ? signalled[warp] : 0;
                completions += signalled[warp];
            }
            const uint32_t lap = (number & queue->completion_count) != 0;
            if (asks)
                wf_store(queue->completions + (uint64_t)(number % queue->completion_count) * 64 +
                             56,
                         (uint64_t)big(index << 16 | lap) << 32);
            __syncthreads();
        }
        __syncthreads();
    }
}

static void check(const uint64_t *on_gpu, uint64_t words, uint64_t round, cudaStream_t stream)
{
    std::vector<uint64_t> copy(words);
    CHECK_CUDA(cudaMemcpyAsync(copy.data(), on_gpu, 8 * words, cudaMemcpyDeviceToHost, stream));
    CHECK_CUDA(cudaStreamSynchronize(stream));
    for (uint64_t word = 0; word < words; word++)
        CHECK_EQ(copy[word], value_of(word, round));
}

static void report(const weft_channels *channels, double *rates)
{
    weft_paths paths = {};
    CHECK_OK(weft_channels_paths(channels, &paths));
    std::sort(rates, rates + ROUNDS);
    printf("%7.1f M/s (%.1f to %.1f)  %u x %u, depth %u%s; %s\n", rates[ROUNDS / 2], rates[0],
           rates[ROUNDS - 1], asked.blocks, asked.threads, asked.depth,
           asked.cached ? ", cached" : "", paths.nic);
    fflush(stdout);
}

static void run_rank(const test_rank *me)
{
    cudaFuncAttributes attributes;
    board *shared;
    CHECK_CUDA(cudaSetDevice(me->rank % (asked.stands_in ? 1 : test_gpus())));
    CHECK_CUDA(cudaDeviceSetLimit(cudaLimitStackSize, 2048));
    CHECK_CUDA(cudaFuncGetAttributes(&attributes, post));
    CHECK_CUDA(cudaFuncGetAttributes(&attributes, drain));
    CHECK_CUDA(cudaMallocHost(&shared, sizeof *shared));
    *shared = {};
    cudaStream_t stream = test_stream(), other = test_stream();
    weft_team *team = test_join(me, WEFT_GPU_CURRENT, 0);
    weft_channels_options needs = {};
    needs.channels = asked.blocks;
    needs.queue_depth = asked.depth;
    weft_channels *channels;
    weft_window *window;
    weft_channel ch;
    weft_view box;
    CHECK_OK(weft_channels_create(team, &needs, &channels));
    CHECK_OK(weft_window_alloc(team, 8 * WORDS, nullptr, &window));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_GPU, &ch));
    CHECK_OK(weft_window_view(window, WEFT_SIDE_GPU, &box));
    CHECK_OK(weft_team_meet(team));
    if (me->rank == 0 && asked.stands_in) {
        softnic_load()->pause();
        drain<<<asked.blocks, DRAIN_THREADS, 0, other>>>(ch, box, shared);
        for (double start = test_now(); !wf_load((uint64_t)&shared->drains);)
            CHECK(test_now() - start < 10);
    }
    double rates[ROUNDS + 1];
    const uint64_t words = std::min(WORDS, (uint64_t)asked.blocks << 19);
    for (uint64_t round = 0; round <= ROUNDS; round++) {
        CHECK_OK(weft_team_meet(team));
        const double start = test_now();
        if (me->rank == 0)
            post<<<asked.blocks, asked.threads, 0, stream>>>(ch, box, words, round, asked.cached);
        CHECK_CUDA(cudaStreamSynchronize(stream));
        rates[round] = (double)words / (test_now() - start) / 1e6;
        CHECK_OK(weft_team_status(team, nullptr));
        CHECK_OK(weft_team_meet(team));
        if (me->rank == 1)
            check((uint64_t *)weft_window_pointer(window, 1), words, round, stream);
    }
    wf_store((uint64_t)&shared->stop, 1);
    CHECK_CUDA(cudaStreamSynchronize(other));
    CHECK_EQ(shared->faults, 0);
    if (me->rank == 0)
        report(channels, rates + 1);
    weft_team_leave(team);
}

static void rate()
{
    setenv("WEFT_ROUTE", "mlx5", 1);
    test_use_nic(asked.nic, asked.stands_in ? "pinned_doorbells" : nullptr);
    test_ranks(1, 2, run_rank, nullptr);
}

static uint32_t number(const char *text, uint32_t most)
{
    char *end;
    const unsigned long value = strtoul(text, &end, 10);
    return *end || value > most ? 0 : (uint32_t)value;
}

int main(int argc, char **argv)
{
    const test_case only = CASE(rate);
    if (argc == 5 || (argc == 6 && strcmp(argv[5], "cached") == 0))
        asked = {argv[1], number(argv[2], 4096), number(argv[3], 512), number(argv[4], 1 << 20),
                 argc == 6};
    if (!asked.blocks || !asked.threads || !asked.depth) {
        fprintf(stderr, "usage: rate NIC BLOCKS THREADS DEPTH [cached], with up to 512 threads\n");
        return 2;
    }
    asked.stands_in = !getenv("TEST_NIC");
    return test_gpu_main(1, argv, &only, 1);
}
