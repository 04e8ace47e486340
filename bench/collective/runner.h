/* What the collectives' benchmarks need of a device. */
#ifndef BENCH_COLLECTIVE_RUNNER_H
#define BENCH_COLLECTIVE_RUNNER_H

#include "chores.h"

#include <weft/collective/host.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A GPU queues the work on a stream, and a CPU does it at once. Each call returns false or null
 * after printing why. */
typedef struct runner {
    bool (*open)(weft_when *when);
    void (*close)(weft_when when);
    void *(*allocate)(size_t bytes);
    void (*release)(void *memory);
    bool (*copy)(weft_when when, void *to, const void *from, size_t bytes);
    bool (*perform)(weft_when when, chore work);
    /* The residual and the norm without the sum. Rows are aligned multiples of 16 bytes. */
    bool (*normalize)(weft_when when, const weft_norm *norm);
    bool (*finish)(weft_when when);
    /* Graphs, which a CPU lacks. */
    bool (*begin_graph)(weft_when when);
    void *(*end_graph)(weft_when when);
    bool (*replay)(weft_when when, void *graph);
    void (*free_graph)(void *graph);
} runner;

#ifdef __cplusplus
}
#endif

#endif
