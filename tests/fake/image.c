/* Takes the place of src/gpu/image.c, so that a build without nvcc has kernels on the fake too. */
#include "gpu/gpu.h"

const void *wf_kernel_image(int index, bool mlx5)
{
    (void)mlx5;
    (void)index;
    return "the library's kernels";
}
