/* The mlx5 route's own cases in kernels. */
#define WEFT_MLX5 1
#define RUNNER run_with_code
#include "kernel.cuh"

extern "C" job_runner run_without_code;

static int enter(int rank)
{
    const int gpu = rank % test_gpus();
    CHECK_CUDA(cudaSetDevice(gpu));
    CHECK_CUDA(cudaDeviceSetLimit(cudaLimitStackSize, 2048));
    run_with_code({}, 0);
    run_without_code({}, 0);
    return gpu;
}

static void *managed(size_t bytes)
{
    void *memory;
    CHECK_CUDA(cudaMallocManaged(&memory, bytes));
    return memory;
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASES_EVERYWHERE, CASES_ON_GPUS};
    on = {nullptr, enter, managed, run_with_code, run_without_code, 250, true};
    return test_gpu_main(argc, argv, cases, COUNT(cases));
}
