/* The command line of `weft bench`. */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include "sizes.h"
#include "traffic.h"

#include <weft/collective/host.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MOST_VALUES 16
#define MOST_THREADS 64
#define MOST_TOP_K 32
#define WARP_THREADS 32U
#define NORM_HIDDEN 8192
#define EXPERTS_HIDDEN 7168

typedef struct value_list {
    uint32_t values[MOST_VALUES];
    size_t count;
} value_list;

/* The families of benchmarks that an option can be for. */
enum {
    SWEEPS = 1,
    IDLE = 2,
    COLLECTIVES = 4,
    REDUCTIONS = 8,
    ROOTED = 16,
    NORM = 32,
    EXPERTS = 64,
    ANY_COLLECTIVE = COLLECTIVES | NORM | EXPERTS
};

/* Where the default depends on the benchmark, a word that was not given is UNSET, `replays` is
 * NOT_GIVEN, and anything else is 0. */
#define UNSET (-1)
#define NOT_GIVEN UINT32_MAX
enum {
    IN_HOST,
    IN_GPU
};
enum {
    ROUTE_DIRECT,
    ROUTE_PROXY,
    ROUTE_MLX5,
    ROUTE_RING
};
enum {
    STRONG,
    WEAK
};
enum {
    IN_WINDOW,
    PLAIN
};

typedef struct options {
    bool json, cpu, gpu, scatter;
    bool sweeping; /* an option of the sweeps was given */
    const char *svg;
    unsigned benchmarks, operations; /* a bit for each */
    sizes sizes;
    uint32_t blocks, channels, threads, depth;
    int by, signals, from, to, route;
    double seconds;
    /* The collectives'. */
    bool any_order, copy;
    uint64_t first, last, chunk;
    uint32_t factor, ranks, calls, warmups, replays, runs, root, strands;
    uint32_t hidden, tokens, experts, top_k;
    int type, reduction, buffers;
    value_list algorithms, caps; /* each has at least one, which is 0 by default */
} options;

/* Each list ends with null. */
extern const char *const operation_names[],
    *const group_names[], *const memory_names[], *const route_names[], *const signal_names[];
extern const char *const type_names[], *const reduction_names[], *const algorithm_names[],
                                                                     *const buffer_names[];

/* Exits on a mistake, and after printing help. */
void options_read(char **arguments, options *o);

/* What the options ask for, or else these. */
sizes collective_sizes(const options *o, uint64_t first, uint64_t last);
weft_type type_or(const options *o, weft_type otherwise);

#endif
