/* Microseconds for NCCL's all-reduce of 8 bytes, queued back to back, with the data checked. Two
 * processes share GPU 0, pass for two hosts, and so talk over loopback TCP. Run it under MPS.
 * Given sizes, it times a sum of floats of each, as sums.h does. */
#include "sums.h"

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

static void time_words(void)
{
    uint64_t *words;
    double samples[RUNS];
    cuda(cudaMalloc((void **)&words, sizeof *words * 2 * ROUNDS));
    /* The first run makes the connections. */
    time_run(RUNS, words, words + ROUNDS);
    for (uint64_t run = 0; run < RUNS; run++)
        samples[run] = time_run(run, words, words + ROUNDS);
    if (me == 0)
        printf("figure %.4f\n", median(samples, RUNS));
}

static void sum(float *to, const float *from, size_t count, int calls)
{
    double start = microseconds_now();
    for (int i = 0; i < calls; i++)
        nccl(ncclAllReduce(from, to, count, ncclFloat, ncclSum, communicator, stream));
    finish(start);
}

static double slower(double mine)
{
    double theirs;
    pair_swap(&mine, &theirs, sizeof mine);
    return mine > theirs ? mine : theirs;
}

static void time_floats(size_t count)
{
    size_t bytes = count * sizeof(float);
    float *host = malloc(bytes), *from, *to;
    need(host, "no memory");
    cuda(cudaMalloc((void **)&from, bytes));
    cuda(cudaMalloc((void **)&to, bytes));
    fill_terms(host, count);
    cuda(cudaMemcpy(from, host, bytes, cudaMemcpyHostToDevice));
    cuda(cudaMemset(to, 0, bytes));
    cuda(cudaDeviceSynchronize());
    pair_meet();
    time_sums(to, from, count, sum, slower);
    cuda(cudaMemcpy(host, to, bytes, cudaMemcpyDeviceToHost));
    check_sums(host, count);
    cuda(cudaFree(from));
    cuda(cudaFree(to));
    free(host);
}

int main(int argc, char **argv)
{
    pair_start();
    setenv("NCCL_HOSTID", me ? "second" : "first", 1);
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    setenv("NCCL_NET", "Socket", 1);
    setenv("NCCL_NET_PLUGIN", "none", 1);
    setenv("NCCL_IB_DISABLE", "1", 1);
    setenv("NCCL_RAS_ENABLE", "0", 1);
    ncclUniqueId ids[2] = {0};
    int version;
    cuda(cudaSetDevice(0));
    cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    nccl(ncclGetVersion(&version));
    if (me == 0)
        nccl(ncclGetUniqueId(&ids[0]));
    pair_swap(&ids[me], &ids[!me], sizeof *ids);
    nccl(ncclCommInitRank(&communicator, 2, ids[0], me));
    if (argc == 1)
        time_words();
    for (int i = 1; i < argc; i++)
        time_floats(count_of(argv[i]));
    pair_meet();
    nccl(ncclCommDestroy(communicator));
    if (me == 0)
        printf("with NCCL %d.%d.%d\n", version / 10000, version / 100 % 100, version % 100);
    return pair_end();
}
