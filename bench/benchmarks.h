/* The list of benchmarks. */
#ifndef BENCH_BENCHMARKS_H
#define BENCH_BENCHMARKS_H

#include "bench.h"

enum {
    SPINS = 1,    /* its peer never yields */
    ANY_SIZE = 2, /* it takes all the ranks of a job */
    BY_NAME = 4   /* it runs only when named */
};

typedef struct benchmark {
    const char *name, *help;
    int ranks; /* 0 if it starts its own */
    unsigned traits, families;
    bool (*measure)(const rank *self);
} benchmark;

#define BENCHMARKS 20
/* In the order in which they run. */
extern const benchmark benchmarks[BENCHMARKS];

#endif
