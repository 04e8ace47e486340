/* Arithmetic on sizes, for the operations and the library alike. */
#ifndef WEFT_KERNEL_SIZES_H
#define WEFT_KERNEL_SIZES_H

#include "compiler.h"

WF_FN uint64_t wf_round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

WF_FN uint64_t wf_least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* What `total` has from `start` on, up to `most`. */
WF_FN uint64_t wf_rest(uint64_t total, uint64_t start, uint64_t most)
{
    return start < total ? wf_least(total - start, most) : 0;
}

#endif
