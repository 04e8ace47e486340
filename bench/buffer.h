/* The GPU's side of `weft bench buffer`. Each returns false or null after printing why. */
#ifndef BENCH_BUFFER_H
#define BENCH_BUFFER_H

#include "bench.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Pinned memory, from the CUDA runtime alone. */
uint64_t *bare_alloc(size_t bytes);
void bare_free(uint64_t *memory);

/* Starts a kernel that answers each new word at `in` with its complement at `out`. It ends after
 * `rounds`, or when it has long heard nothing. Both words start at 0. */
bool echo_start(const uint64_t *in, uint64_t *out, uint32_t rounds);
bool echo_finish(void);

#ifdef __cplusplus
}
#endif

#endif
