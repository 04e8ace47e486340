/* What a rank runs on: a CPU, the fake driver's GPU, or a real one. */
#ifndef TESTS_COLLECTIVE_DEVICE_H
#define TESTS_COLLECTIVE_DEVICE_H

#include "harness.h"

#include <weft/collective/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* These follow the weft_collectives. */
enum {
    KINDS = WEFT_ALL_TO_ALL_V + 1,
    DISPATCH_SEND = KINDS,
    DISPATCH_RECEIVE,
    COMBINE_SEND,
    COMBINE_RECEIVE
};

/* The arguments of any call. */
typedef struct request {
    uint32_t kind;
    weft_type type;
    weft_reduction op;
    int root;
    void *to;
    const void *from;
    uint64_t count;
    weft_flags flags;
    weft_shares shares;
    weft_norm norm;
    const float *floats; /* scales or weights */
    const void *choices;
    weft_arrivals arrivals;
    weft_strand strand; /* these three are for kernels */
    weft_router router;
    uint32_t part;
    uint32_t shared_to, shared_from; /* a real GPU's kernel passes so many bytes of shared memory */
} request;

#define MOST_SHARED 16384

/* Who makes a call. Where there are no warps, all groups are one thread. */
typedef enum caller {
    HOST_NOW,
    HOST_ON_STREAM,
    BY_BLOCK,
    BY_ODD_BLOCK,
    BY_WARP,
    BY_WARPS,
    BY_THREAD,
    CALLERS
} caller;

#define MOST_GROUPS 4

/* Calls that run at once, a group for each. */
typedef struct crew {
    caller by;
    uint32_t count;
    request requests[MOST_GROUPS];
} crew;

typedef struct device {
    /* Returns the rank's GPU. Null for a CPU, as are `open_stream` and `finish`. */
    int (*enter)(const test_rank *me, bool with_kernels);
    void *(*alloc)(size_t bytes, bool pinned);
    void (*release)(void *memory, bool pinned);
    void *(*open_stream)(void);
    void (*finish)(void *stream);
    /* These two come after the stream's work, and need not wait for their own. Each thread of a
     * group sets the bit of its status in `*statuses`. */
    void (*copy)(void *stream, void *to, const void *from, size_t bytes);
    void (*launch)(void *stream, const crew *calls, uint32_t *statuses);
    /* Null without graphs. */
    void (*begin_graph)(void *stream);
    void *(*end_graph)(void *stream);
    void (*replay)(void *stream, void *graph);
} device;

extern const device cpu_device, real_gpu;

/* threads.c, built for each of the two platforms. */
void launch_on_cpu(void *stream, const crew *calls, uint32_t *statuses);
void launch_on_fake(void *stream, const crew *calls, uint32_t *statuses);

#ifdef __cplusplus
}
#endif

#endif
