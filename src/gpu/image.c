/* Embeds the library's kernels. The build names their files, if it has nvcc. */
#include "gpu/gpu.h"

#ifdef WF_KERNEL_FILE

#define EMBED(name, file)                         \
    __asm__(".pushsection .weft_kernels, \"a\"\n" \
            ".balign 16\n"                        \
            ".globl " #name "\n"                  \
            ".hidden " #name "\n" #name ":\n"     \
            ".incbin \"" file "\"\n"              \
            ".popsection\n")

EMBED(wf_kernel_bytes, WF_KERNEL_FILE);
EMBED(wf_collective_bytes, WF_COLLECTIVE_FILE);

extern const char wf_kernel_bytes[], wf_collective_bytes[];

const void *wf_kernel_image(int index)
{
    return index ? wf_collective_bytes : wf_kernel_bytes;
}

#else

const void *wf_kernel_image(int index)
{
    (void)index;
    return NULL;
}

#endif
