/* How twin programs time their kernels. Each runs as one process a rank, and defines `meet`. */
#ifndef PEERS_TIMING_CUH
#define PEERS_TIMING_CUH

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static const int TURNS = 16;

static int me, ranks;

static void meet();

static void need(bool ok, const char *what)
{
    if (!ok) {
        fprintf(stderr, "rank %d: %s\n", me, what);
        exit(1);
    }
}

static void finish()
{
    cudaError_t error = cudaGetLastError();
    error = error ? error : cudaDeviceSynchronize();
    need(!error, cudaGetErrorString(error));
}

static double host_clock()
{
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

/* By the host's clock: an event that waits behind a kernel can slow its system-scope fences. */
template <class Launch> static double microseconds(Launch launch)
{
    finish();
    meet();
    double start = host_clock();
    launch();
    finish();
    double elapsed = host_clock() - start;
    meet();
    return elapsed;
}

/* Prints the median of `turns` runs, after one to warm up. */
template <class Turn> static void report(const char *name, int turns, Turn turn)
{
    double sorted[TURNS];
    turn(0);
    for (int count = 0; count < turns - 1; count++) {
        double time = turn(count + 1);
        int place = count;
        for (; place > 0 && sorted[place - 1] > time; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = time;
    }
    if (me == 0)
        printf("%s %.4f\n", name, sorted[(turns - 1) / 2]);
}

#endif
