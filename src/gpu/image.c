/* Embeds the library's kernels. The build names their folder for each compiler that it has. */
#include "gpu/image.h"

/* The images go into a subsection, which the assembler puts after the contents. */
#define EMBED(file, alignment)  \
    ".long 1f - wf_images\n"    \
    ".subsection 1\n"           \
    ".balign " #alignment "\n"  \
    "1: .incbin \"" file "\"\n" \
    ".subsection 0\n"

#define IMAGES(folder, suffix, alignment)         \
    EMBED(folder "/route" suffix, alignment)      \
    EMBED(folder "/collective" suffix, alignment) \
    EMBED(folder "/route-mlx5" suffix, alignment) \
    EMBED(folder "/collective-mlx5" suffix, alignment)
#define NO_IMAGES ".long 0, 0, 0, 0\n"

#ifdef WF_IMAGE_FOLDER
#define FOR_NVIDIA IMAGES(WF_IMAGE_FOLDER, ".fatbin", 16)
#else
#define FOR_NVIDIA NO_IMAGES
#endif

/* HIP wants its code objects on pages of their own. */
#ifdef WF_HIP_IMAGE_FOLDER
#define FOR_AMD IMAGES(WF_HIP_IMAGE_FOLDER, ".hipfb", 4096)
#else
#define FOR_AMD NO_IMAGES
#endif

__asm__(".pushsection " WF_IMAGE_SECTION ", \"a\"\n"
        ".balign 16\n"
        ".globl wf_images\n"
        ".hidden wf_images\n"
        "wf_images:\n" FOR_NVIDIA FOR_AMD ".popsection\n");
extern const wf_image_contents wf_images;

const void *wf_kernel_image(int index, bool mlx5)
{
    return wf_image_find(&wf_images, index, mlx5);
}
