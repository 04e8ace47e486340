/* Embeds the library's kernels. The build names their folder, if it has nvcc. */
#include "gpu/gpu.h"

#ifdef WF_IMAGE_FOLDER

#define EMBED(name, file)                         \
    __asm__(".pushsection .weft_kernels, \"a\"\n" \
            ".balign 16\n"                        \
            ".globl " #name "\n"                  \
            ".hidden " #name "\n" #name ":\n"     \
            ".incbin \"" file "\"\n"              \
            ".popsection\n")

EMBED(wf_kernel_bytes, WF_IMAGE_FOLDER "/route.fatbin");
EMBED(wf_collective_bytes, WF_IMAGE_FOLDER "/collective.fatbin");
EMBED(wf_kernel_mlx5_bytes, WF_IMAGE_FOLDER "/route-mlx5.fatbin");
EMBED(wf_collective_mlx5_bytes, WF_IMAGE_FOLDER "/collective-mlx5.fatbin");

extern const char wf_kernel_bytes[], wf_collective_bytes[];
extern const char wf_kernel_mlx5_bytes[], wf_collective_mlx5_bytes[];

const void *wf_kernel_image(int index, bool mlx5)
{
    if (mlx5)
        return index ? wf_collective_mlx5_bytes : wf_kernel_mlx5_bytes;
    return index ? wf_collective_bytes : wf_kernel_bytes;
}

#else

const void *wf_kernel_image(int index, bool mlx5)
{
    (void)index;
    (void)mlx5;
    return NULL;
}

#endif
