/* A kernel that hands its strand on by value. */
#include <weft/collectives.h>

WEFT_FN weft_status sum(weft_strand strand, float *x)
{
    return weft_all_reduce(weft_block(), strand, x, x + 1000, 1000, WEFT_F32, WEFT_SUM);
}

__global__ void kernel(weft_strand strand, float *x, weft_status *status)
{
    *status = sum(strand, x);
}
