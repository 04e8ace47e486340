/* Embeds the library's kernels. The build names their folder for each compiler that it has. */
#include "gpu/gpu.h"

/* HIP wants its code objects on pages of their own. */
#define EMBED(name, file, alignment)              \
    __asm__(".pushsection .weft_kernels, \"a\"\n" \
            ".balign " #alignment "\n"            \
            ".globl " #name "\n"                  \
            ".hidden " #name "\n" #name ":\n"     \
            ".incbin \"" file "\"\n"              \
            ".popsection\n");                     \
    extern const char name[] /* NOLINT(bugprone-macro-parentheses): it is a declarator. */

#define IMAGES(images, folder, suffix, alignment)                                      \
    EMBED(wf_##images##_route, folder "/route" suffix, alignment);                     \
    EMBED(wf_##images##_collective, folder "/collective" suffix, alignment);           \
    EMBED(wf_##images##_route_mlx5, folder "/route-mlx5" suffix, alignment);           \
    EMBED(wf_##images##_collective_mlx5, folder "/collective-mlx5" suffix, alignment); \
    static const void *const images[2][WF_IMAGES] = {                                  \
        {wf_##images##_route, wf_##images##_collective},                               \
        {wf_##images##_route_mlx5, wf_##images##_collective_mlx5}}

#ifdef WF_IMAGE_FOLDER
IMAGES(for_nvidia, WF_IMAGE_FOLDER, ".fatbin", 16);
#else
static const void *const for_nvidia[2][WF_IMAGES];
#endif

#ifdef WF_HIP_IMAGE_FOLDER
IMAGES(for_amd, WF_HIP_IMAGE_FOLDER, ".hipfb", 4096);
#else
static const void *const for_amd[2][WF_IMAGES];
#endif

const void *wf_kernel_image(int index, bool mlx5)
{
    return (wf_cu.amd ? for_amd : for_nvidia)[mlx5][index];
}
