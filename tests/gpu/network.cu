/* The proxy route between kernels, over loopback: the cases of ../proxy, and those that need SMs.
 */
#include "../proxy/bed.h"
#include "../proxy/work.h"
#include "cuda.cuh"

#include <string.h>

#define CROWD 1024

__device__ static void nap()
{
    __nanosleep(1000);
}

__global__ static void __launch_bounds__(256) work_kernel(work w)
{
    do_work(w, nap);
}

__device__ static unsigned resident;

/* Once all ranks' blocks are running, the first of each moves data to and from the other rank. The
 * rest hold their SMs until that is over: half in a wait, and half in a loop of their own. */
__global__ static void __launch_bounds__(CROWD, 2)
    crowd_kernel(weft_channel ch, weft_view view, uint64_t bytes, unsigned blocks,
                 uint64_t *fetched)
{
    const weft_group g = weft_block();
    const int other = !weft_rank(ch);
    const volatile unsigned *count = &resident;
    const uint64_t step = bytes + MARGIN;
    if (threadIdx.x == 0) {
        atomicAdd(&resident, 1);
        for (uint32_t polls = 0; polls < MOST_POLLS && *count < blocks; polls++)
            nap();
    }
    __syncthreads();
    if (blockIdx.x == 0) {
        const weft_ref source = weft_at(view, 0), word = weft_at(weft_pad(view), 0);
        uint64_t old = 0;
        weft_put(g, ch, other, weft_at(view, step), source, bytes, weft_signal_add_at(word, 5));
        weft_get(g, ch, other, weft_at(view, 2 * step), source, bytes);
        weft_quiet(g, ch);
        weft_atomic64(g, ch, other, word, WEFT_ADD, 1, &old);
        weft_notify(g, ch, other, weft_signal_add(0, 1));
        weft_quiet(g, ch);
        if (threadIdx.x == 0) {
            *fetched = *count < blocks ? 0 : old;
            atomicAdd(&resident, 1);
        }
    }
    if (blockIdx.x % 2)
        weft_wait(g, ch, other, 0, WEFT_GE, 1, nullptr);
    for (uint32_t polls = 0; threadIdx.x == 0 && polls < MOST_POLLS && *count < blocks + 2; polls++)
        nap();
    __syncthreads();
}

/* A rank's own. Freeing these could wait for other ranks' kernels, so they stay. */
static thread_local cudaStream_t stream, copier;
static thread_local uint64_t *word;

void machine_run(int processes, int threads, void (*body)(const test_rank *))
{
    /* MPS has no room for more clients with 32 queues each. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", processes > 2 ? "16" : "32", 1);
    test_ranks(processes, threads, body, nullptr);
}

/* Loading a kernel, or growing the stack, waits for all that run. */
int machine_enter(const test_rank *)
{
    cudaFuncAttributes attributes;
    test_gpus();
    CHECK_CUDA(cudaSetDevice(0));
    CHECK_CUDA(cudaDeviceSetLimit(cudaLimitStackSize, 2048));
    CHECK_CUDA(cudaFuncGetAttributes(&attributes, work_kernel));
    CHECK_CUDA(cudaFuncGetAttributes(&attributes, crowd_kernel));
    stream = test_stream();
    copier = test_stream();
    CHECK_CUDA(cudaMallocHost(&word, sizeof *word));
    return WEFT_GPU_CURRENT;
}

void machine_leave(const test_rank *)
{
}

void machine_copy(void *to, const void *from, size_t bytes)
{
    CHECK_CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, copier));
    CHECK_CUDA(cudaStreamSynchronize(copier));
}

uint64_t *machine_word()
{
    return word;
}

void *machine_private(size_t bytes)
{
    void *memory;
    CHECK_CUDA(cudaMallocManaged(&memory, bytes));
    return memory;
}

void machine_free_private(void *memory)
{
    CHECK_CUDA(cudaFree(memory));
}

void machine_launch(work w)
{
    work_kernel<<<1, 256, 0, stream>>>(w);
    CHECK_CUDA(cudaGetLastError());
}

void machine_finish()
{
    CHECK_CUDA(cudaStreamSynchronize(stream));
}

/* The two ranks' blocks take every thread of the GPU, so no other kernel can start. */
static void fill_the_gpu(seat *s)
{
    const size_t bytes = (5 << 20) + 3, step = bytes + MARGIN;
    int multiprocessors, threads;
    CHECK_CUDA(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
    CHECK_CUDA(cudaDeviceGetAttribute(&threads, cudaDevAttrMaxThreadsPerMultiProcessor, 0));
    if (threads != 2 * CROWD)
        test_skip("two blocks do not fill an SM of this GPU");
    box b = make_box(s, 3 * step, WEFT_MEMORY_GPU, false);
    fill(b.base, bytes, s->rank);
    CHECK_OK(weft_team_meet(s->team));
    crowd_kernel<<<multiprocessors, CROWD, 0, stream>>>(s->ch, b.view, bytes, 2 * multiprocessors,
                                                        word);
    CHECK_CUDA(cudaGetLastError());
    machine_finish();
    CHECK_OK(weft_team_status(s->team, nullptr));
    CHECK_EQ(*word, 5);
    check_landed(b.base + step, bytes, s->next);
    check_landed(b.base + 2 * step, bytes, s->next);
}

static void staging_advances_while_kernels_fill_every_sm()
{
    layout how = {};
    how.threads = 2;
    run(how, fill_the_gpu);
}

int main(int argc, char **argv)
{
    const test_case cases[] = {PROXY_CASES(LIST_CASE)
                                   CASE(staging_advances_while_kernels_fill_every_sm)};
    /* Only kill.sh asks for these, since an MPS client must never be killed in mid-kernel. */
    const test_case kills[] = {KILL_CASES(LIST_CASE)};
    if (argc > 1 && strcmp(argv[1], "--without-mps") == 0)
        return test_gpu_main(argc - 1, argv + 1, kills, COUNT(kills));
    return test_gpu_main(argc, argv, cases, COUNT(cases));
}
