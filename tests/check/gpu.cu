/* Kernels under the checker. The conformance suite and ../bugs run under it too. */
#include "bed.h"
#include "crowd.h"
#include "cuda.cuh"

/* The checker has 1,024 desks. */
#define CROWD 1088

static bed on_gpu(const test_rank *me)
{
    CHECK_CUDA(cudaSetDevice(me->rank % test_gpus()));
    return make_bed(me, WEFT_GPU_CURRENT, 0, nullptr);
}

__global__ static void crowd(weft_channel ch, weft_view view)
{
    join_crowd(ch, view, CROWD);
}

static void crowd_in(const test_rank *me)
{
    bed b = on_gpu(me);
    uint64_t passed = 0;
    crowd<<<CROWD / 64, 64>>>(b.ch, b.view);
    CHECK_CUDA(cudaDeviceSynchronize());
    CHECK_OK(weft_host_quiet(weft_now(), b.ch, 0));
    CHECK_CUDA(cudaMemcpy(&passed, b.words + 1, sizeof passed, cudaMemcpyDeviceToHost));
    CHECK_EQ(passed, CROWD);
    leave_bed(&b);
}

static void more_threads_wait_than_there_are_desks()
{
    under_seeds(2, 1, 1, crowd_in);
}

__global__ static void reuse(weft_channel ch, weft_view view)
{
    weft_group g = weft_block();
    weft_put(g, ch, 0, weft_at(view, 1024), weft_at(view, 0), 256, weft_no_signal());
    ((uint32_t *)weft_pointer(view, 0))[weft_group_rank(g)] = 1;
    weft_quiet(g, ch);
}

static void reuse_the_source(const test_rank *me)
{
    bed b = on_gpu(me);
    catch_reports();
    reuse<<<1, 64>>>(b.ch, b.view);
    CHECK_CUDA(cudaDeviceSynchronize());
    exit_if_reported("source changed", "put in block 0 at", "gpu.cu:", nullptr);
}

static void a_report_names_the_kernel_s_line()
{
    under_seeds(1, 1, 1, reuse_the_source);
}

__global__ static void march_kernel(weft_channel ch, weft_view view, uint64_t *right)
{
    atomicAdd((unsigned *)right, march(weft_thread(), ch, view, weft_block_index(), 0));
}

static void march_on(const test_rank *me)
{
    cudaFuncAttributes loaded;
    CHECK_CUDA(cudaSetDevice(me->rank % test_gpus()));
    CHECK_CUDA(cudaFuncGetAttributes(&loaded, march_kernel));
    cudaStream_t stream = test_stream();
    bed b = on_gpu(me);
    uint64_t right = 0, *count = b.words + BED_BYTES / 8 - 1;
    march_kernel<<<MARCHERS, 1, 0, stream>>>(b.ch, b.view, count);
    CHECK_CUDA(cudaStreamSynchronize(stream));
    CHECK_OK(weft_team_meet(b.team));
    CHECK_CUDA(cudaMemcpy(&right, count, sizeof right, cudaMemcpyDeviceToHost));
    CHECK_EQ(right, MARCHERS);
    leave_bed(&b);
}

static void a_crowd_gets_the_right_data()
{
    under_seeds(3, 1, 2, march_on);
    under_seeds(1, 2, 1, march_on);
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASE(more_threads_wait_than_there_are_desks),
                               CASE(a_report_names_the_kernel_s_line),
                               CASE(a_crowd_gets_the_right_data)};
    return test_gpu_main(argc, argv, cases, COUNT(cases));
}
