/* Leaves the inlining of a suite's WEFT_FN functions to nvcc, which would otherwise take minutes
 * over their many calls. None of them may take over 128 bytes by value. */
#ifndef TESTS_INLINING_H
#define TESTS_INLINING_H

#include <weft/kernel.h>

#ifdef __NVCC__
#undef WEFT_FN
#define WEFT_FN static __host__ __device__ inline
#endif

#endif
