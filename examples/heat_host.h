/* What the host does for heat_kernel.h: on GPUs if nvcc or hipcc builds it, and otherwise on CPUs.
 * A function that returns a string returns what went wrong, or null. */
#ifndef HEAT_HOST_H
#define HEAT_HOST_H

#include "heat_kernel.h"
#include "runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <weft/weft.h>

#define NO_GPU 77

#if defined(__CUDACC__) || defined(__HIP__)
#define THREADS 512

__global__ static void __launch_bounds__(THREADS, 1) kernel(plate p)
{
    solve(p);
}

/* A block that fails returns, and leaves the blocks beside it waiting until their deadline. If
 * there is a team to watch, an abort ends their waits at once. */
static const char *launch(plate p, uint32_t blocks, weft_team *watched)
{
    kernel<<<blocks, THREADS, 0, cudaStreamPerThread>>>(p);
    cudaError_t error = cudaGetLastError();
    while (!error && watched && cudaStreamQuery(cudaStreamPerThread) == cudaErrorNotReady)
        if (weft_team_status(watched, NULL) != WEFT_OK) {
            weft_team_abort(watched, WEFT_SHRINKING);
            break;
        }
    error = error ? error : cudaStreamSynchronize(cudaStreamPerThread);
    return error ? cudaGetErrorString(error) : NULL;
}

/* Also loads the kernel and makes the stream, before any rank's kernel waits for this one. */
static bool choose_gpu(int thread, int *gpu)
{
    int count = 0;
    cudaFuncAttributes loaded;
    *gpu = WEFT_GPU_CURRENT;
    return !cudaGetDeviceCount(&count) && count && !cudaSetDevice(thread % count) &&
           !cudaFuncGetAttributes(&loaded, kernel) && !cudaStreamSynchronize(cudaStreamPerThread);
}
#else
static const char *launch(plate p, uint32_t blocks, weft_team *watched)
{
    (void)blocks;
    (void)watched;
    solve(p);
    return NULL;
}

static bool choose_gpu(int thread, int *gpu)
{
    (void)thread;
    *gpu = WEFT_GPU_NONE;
    return true;
}
#endif

#define TRY(call)                     \
    do {                              \
        if ((call) != WEFT_OK)        \
            return weft_last_error(); \
    } while (0)

/* Blocks wait for each other, so all must run at once: no more than any rank's share. */
static const char *count_blocks(weft_team *team, uint32_t grid, uint32_t *blocks)
{
    *blocks = grid / (uint32_t)weft_team_size(team);
    if (*blocks == 0)
        return "the grid has fewer rows than there are ranks";
    for (int rank = 0; rank < weft_team_size(team); rank++) {
        weft_team_peer peer;
        TRY(weft_team_query_peer(team, rank, &peer));
        uint32_t share = peer.gpu < 0 ? 1 : (uint32_t)peer.multiprocessors;
        *blocks = share < *blocks ? share : *blocks;
    }
    return NULL;
}

/* Cuts the plate into strips for this team, and makes their channel and their window. */
static const char *cut_plate(weft_team *team, plate *p, uint32_t *blocks, weft_window **strips)
{
    const char *error = count_blocks(team, p->grid, blocks);
    if (error)
        return error;
    p->most_rows = (p->grid - 1) / ((uint32_t)weft_team_size(team) * *blocks) + 1;
    weft_channels_options needs = {.signals = *blocks * SIGNALS_A_BLOCK, .barriers = *blocks};
    size_t bytes = sizeof(float) * p->grid * (p->most_rows + 2) * 2 * *blocks;
    weft_channels *channels;
    TRY(weft_channels_create(team, &needs, &channels));
    TRY(weft_window_alloc(team, bytes, NULL, strips));
    TRY(weft_channels_get(channels, 0, WEFT_SIDE_DEFAULT, &p->ch));
    TRY(weft_window_view(*strips, WEFT_SIDE_DEFAULT, &p->strips));
    return NULL;
}

static bool read_number(const char *name, const char *text, long least, long most, uint32_t *number)
{
    char *end;
    long value = strtol(text, &end, 10);
    *number = (uint32_t)value;
    if (!*end && value >= least && value <= most)
        return true;
    fprintf(stderr, "heat: %s is from %ld to %ld, not `%s`\n", name, least, most, text);
    return false;
}

#endif
