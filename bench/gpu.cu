#include "bench.h"
#include "cuda_error.cuh"

#include <nv/target>

/* The loops are built for the host too, where they never run. */
WEFT_FN uint64_t nanoseconds()
{
    uint64_t time = 0;
    NV_IF_TARGET(NV_IS_DEVICE, (asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time)::"memory");))
    return time;
}

#include "traffic_loops.h"

#define KERNEL(name)                               \
    __global__ static void name##_kernel(job work) \
    {                                              \
        name(work);                                \
    }
LOOPS(KERNEL)

#define ENTRY(name) name##_kernel,
static void (*const kernels[])(job) = {LOOPS(ENTRY)};

#define TASK(name, call)                                                       \
    __global__ static void __launch_bounds__(1024, 1) name##_kernel(traffic t) \
    {                                                                          \
        call;                                                                  \
    }
#define GROUP_TASKS(group)                                    \
    TASK(stream_##group, originate(t, weft_##group(), false)) \
    TASK(singly_##group, originate(t, weft_##group(), true))
TASK(prepare, prepare(t))
TASK(verify, verify(t))
TASK(await, await(t))
GROUPS(GROUP_TASKS)

/* The last two tasks come once for each group. */
#define GROUP_ENTRIES(group) stream_##group##_kernel, singly_##group##_kernel,
static void (*const tasks[])(traffic) = {prepare_kernel, verify_kernel, await_kernel,
                                         GROUPS(GROUP_ENTRIES)};

static thread_local cudaStream_t stream;
static thread_local cudaEvent_t started, ended;

static outcome *open_gpu(int number)
{
    int count = 0;
    if (cudaGetDeviceCount(&count) || !count || cudaSetDevice(number % count))
        return nullptr;
    /* Loading a kernel later would wait for another rank's, which waits for it. */
    cudaFuncAttributes attributes;
    for (auto kernel : kernels)
        if (cudaFuncGetAttributes(&attributes, kernel))
            return nullptr;
    for (auto kernel : tasks)
        if (cudaFuncGetAttributes(&attributes, kernel))
            return nullptr;
    outcome *out = nullptr;
    if (cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) || cudaEventCreate(&started) ||
        cudaEventCreate(&ended) || cudaMallocHost(&out, sizeof *out))
        return nullptr;
    return out;
}

static void close_gpu(outcome *out)
{
    cudaEventDestroy(started);
    cudaEventDestroy(ended);
    cudaStreamDestroy(stream);
    cudaFreeHost(out);
}

static double run(loop which, job work, int blocks, int threads, void *to, const void *from)
{
    /* An event queued behind a spinning kernel can hold up other ranks' streams. */
    bool timed = which >= LOOP_put;
    float milliseconds = 0;
    if (timed)
        cudaEventRecord(started, stream);
    if (which == LOOP_COPY)
        cudaMemcpyAsync(to, from, work.bytes, cudaMemcpyDefault, stream);
    else
        kernels[which]<<<blocks, threads, 0, stream>>>(work);
    if (timed)
        cudaEventRecord(ended, stream);
    cudaStreamSynchronize(stream);
    if (timed)
        cudaEventElapsedTime(&milliseconds, started, ended);
    return cuda_fine(cudaGetLastError()) ? milliseconds * 1e-3 : -1;
}

static bool drive(task which, traffic t, uint32_t threads)
{
    if (which >= TASK_STREAM)
        tasks[which + 2 * t.by]<<<t.blocks, threads, 0, stream>>>(t);
    else if (which == TASK_AWAIT)
        await_kernel<<<1, threads, 0, stream>>>(t);
    else
        tasks[which]<<<256, 256, 0, stream>>>(t);
    cudaStreamSynchronize(stream);
    return cuda_fine(cudaGetLastError());
}

const device gpu_device = {"gpu", open_gpu, close_gpu, run, drive, &gpu_runner};
