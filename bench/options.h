/* The command line of `weft bench`. */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include "traffic.h"

#define MOST_SIZES 128

typedef struct sizes {
    uint64_t bytes[MOST_SIZES];
    size_t count;
} sizes;

/* A word that was not given is UNSET, and anything else is 0. */
#define UNSET (-1)
enum {
    IN_HOST,
    IN_GPU
};
enum {
    ROUTE_DIRECT,
    ROUTE_PROXY,
    ROUTE_RING
};
enum {
    STRONG,
    WEAK
};

typedef struct options {
    bool help, json, cpu, gpu, scatter;
    const char *sweeping; /* one of the options given that only sweeps take */
    const char *svg;
    unsigned benchmarks, operations; /* a bit for each */
    sizes sizes;
    uint32_t blocks, channels, threads, depth;
    int by, signals, from, to, route;
    double seconds;
} options;

extern const char usage[];
/* Each list ends with null. */
extern const char *const operation_names[],
    *const group_names[], *const memory_names[], *const route_names[], *const signal_names[];

/* `bit_of` gives a benchmark's bit, or 0. These return false after printing why. */
bool options_read(char **argv, unsigned (*bit_of)(const char *name), options *chosen);
bool sizes_read(const char *text, sizes *list);

typedef struct size_text {
    char text[32];
} size_text;

/* Such as "8 B" or "40 GiB". */
size_text size_to_text(uint64_t bytes);

#endif
