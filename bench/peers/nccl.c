/* Microseconds for NCCL's all-reduce of 8 bytes, queued back to back, with the data checked. Two
 * processes share GPU 0, pass for two hosts, and so talk over loopback TCP. Run it under MPS. */
#include "pair.h"

#include <cuda_runtime.h>
#include <nccl.h>

#define ROUNDS 500
#define RUNS 7
#define MOST_MICROSECONDS 20e6

static ncclComm_t communicator;
static cudaStream_t stream;

static void cuda(cudaError_t error)
{
    need(!error, cudaGetErrorString(error));
}

static void nccl(ncclResult_t result)
{
    need(!result, ncclGetErrorString(result));
}

/* Aborting ends NCCL's kernels: a process that exits under them would fault the MPS server. */
static void finish(double start)
{
    cudaError_t error;
    while ((error = cudaStreamQuery(stream)) == cudaErrorNotReady)
        if (microseconds_now() - start > MOST_MICROSECONDS) {
            ncclCommAbort(communicator);
            need(false, "the all-reduces do not finish");
        }
    cuda(error);
}

static double time_run(uint64_t run, uint64_t *terms, uint64_t *sums)
{
    uint64_t words[ROUNDS];
    for (uint64_t i = 0; i < ROUNDS; i++)
        words[i] = pattern(2 * run + (uint64_t)me, i);
    cuda(cudaMemcpy(terms, words, sizeof words, cudaMemcpyHostToDevice));
    cuda(cudaDeviceSynchronize());
    pair_meet();
    double start = microseconds_now();
    for (int i = 0; i < ROUNDS; i++)
        nccl(ncclAllReduce(terms + i, sums + i, 1, ncclUint64, ncclSum, communicator, stream));
    finish(start);
    double each = (microseconds_now() - start) / ROUNDS;
    cuda(cudaMemcpy(words, sums, sizeof words, cudaMemcpyDeviceToHost));
    for (uint64_t i = 0; i < ROUNDS; i++)
        need(words[i] == pattern(2 * run, i) + pattern(2 * run + 1, i), "a sum is wrong");
    return each;
}

int main(void)
{
    pair_start();
    setenv("NCCL_HOSTID", me ? "second" : "first", 1);
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    setenv("NCCL_NET", "Socket", 1);
    setenv("NCCL_NET_PLUGIN", "none", 1);
    setenv("NCCL_IB_DISABLE", "1", 1);
    setenv("NCCL_RAS_ENABLE", "0", 1);
    ncclUniqueId ids[2] = {0};
    uint64_t *words;
    int version;
    cuda(cudaSetDevice(0));
    cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    cuda(cudaMalloc((void **)&words, sizeof *words * 2 * ROUNDS));
    nccl(ncclGetVersion(&version));
    if (me == 0)
        nccl(ncclGetUniqueId(&ids[0]));
    pair_swap(&ids[me], &ids[!me], sizeof *ids);
    nccl(ncclCommInitRank(&communicator, 2, ids[0], me));
    double samples[RUNS];
    /* The first run makes the connections. */
    time_run(RUNS, words, words + ROUNDS);
    for (uint64_t run = 0; run < RUNS; run++)
        samples[run] = time_run(run, words, words + ROUNDS);
    pair_meet();
    nccl(ncclCommDestroy(communicator));
    if (me == 0)
        printf("figure %.4f\nwith NCCL %d.%d.%d\n", median(samples, RUNS), version / 10000,
               version / 100 % 100, version % 100);
    return pair_end();
}
