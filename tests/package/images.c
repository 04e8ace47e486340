/* images AMD MLX5 INDEX BYTES: prints the start of an image of the library's kernels. */
#include "gpu/gpu.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    wf_cu.amd = *argv[1] == '1';
    const void *image = wf_kernel_image(*argv[3] - '0', *argv[2] == '1');
    return !image || fwrite(image, strtoul(argv[4], NULL, 10), 1, stdout) != 1;
}
