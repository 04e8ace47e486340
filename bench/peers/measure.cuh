/* The one method by which weft.cu and nvshmem.cu are both timed. Each defines the same four kernels
 * behind these functions, and runs as one process a rank. */
#ifndef PEERS_MEASURE_CUH
#define PEERS_MEASURE_CUH

#include "timing.cuh"

static const size_t HALF = 256 << 20, TURN_BYTES = 68 << 10;
/* Enough rounds that the ranks' uneven start does not count. */
static const int ROUNDS = 20000;

/* This rank's symmetric memory: sources in the first HALF, and targets in the second. */
static char *memory;

/* `turn` picks a signal that has not been used. */
static void launch_rally(bool as_block, int turn, size_t offset);
static void launch_put(int blocks, int threads);
static void launch_barriers();
/* Sums two floats over the ranks, from the start of one half to the start of the other. */
static void launch_sums();

static bool holds(size_t offset, size_t bytes, int value)
{
    static char copy[HALF];
    bool same = !cudaMemcpy(copy, memory + offset, bytes, cudaMemcpyDeviceToHost);
    for (size_t i = 0; i < bytes; i++)
        same &= copy[i] == value;
    return same;
}

static void measure_put(const char *name, int blocks, int threads)
{
    cudaMemset(memory + HALF, 0, HALF);
    const int repeats = 20;
    report(name, 8, [=](int) {
        return microseconds([=] {
                   for (int i = 0; me == 0 && i < repeats; i++)
                       launch_put(blocks, threads);
               }) /
               repeats;
    });
    need(me == 0 || holds(HALF, HALF, 1), "a put's data is wrong");
}

static void measure_rally(const char *name, bool as_block)
{
    cudaMemset(memory + HALF, 0, HALF);
    report(name, TURNS, [=](int turn) {
        double time = microseconds(
            [=] { launch_rally(as_block, as_block * TURNS + turn, turn * TURN_BYTES); });
        need(holds(HALF + turn * TURN_BYTES, 8, 2 - me), "a signalled put's data is wrong");
        return time / (2 * ROUNDS);
    });
}

static void measure()
{
    if (ranks == 2) {
        cudaMemset(memory, me + 1, HALF);
        measure_rally("put_signal_thread", false);
        measure_rally("put_signal_block", true);
        measure_put("put_16x256", 16, 256);
        return;
    }
    report("barrier", 8, [](int) { return microseconds(launch_barriers) / ROUNDS; });
    float values[2] = {1, (float)me};
    cudaMemcpy(memory, values, sizeof values, cudaMemcpyHostToDevice);
    report("sum", 4, [](int) { return microseconds(launch_sums) / ROUNDS; });
    cudaMemcpy(values, memory + HALF, sizeof values, cudaMemcpyDeviceToHost);
    need((int)values[0] == ranks && (int)values[1] * 2 == ranks * (ranks - 1), "a sum is wrong");
}

#endif
