/* A kernel that writes past its memory, in a rank as the harness starts them. `sanitize` must see
 * it.
 */
#include "cuda.cuh"

__global__ static void overrun(int *words)
{
    words[1] = 1;
}

static void write_past_the_end(const test_rank *)
{
    int *words;
    test_gpus();
    CHECK_CUDA(cudaMalloc(&words, sizeof *words));
    overrun<<<1, 1>>>(words);
    (void)cudaDeviceSynchronize();
}

static void a_kernel_overruns()
{
    test_ranks(1, 1, write_past_the_end, nullptr);
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASE(a_kernel_overruns)};
    return test_gpu_main(argc, argv, cases, COUNT(cases));
}
