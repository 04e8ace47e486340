/* Times two ranks' sum of floats by the method of `weft bench all_reduce --runs 15`. */
#ifndef PEERS_SUMS_H
#define PEERS_SUMS_H

#include "pair.h"

#define SUM_RUNS 15

/* The floats in a size from the command line. */
static inline size_t count_of(const char *text)
{
    char *end;
    unsigned long long bytes = strtoull(text, &end, 10);
    need(!*end && bytes && bytes % sizeof(float) == 0 && bytes <= 1 << 30,
         "a size is a multiple of 4 bytes, up to 1 GiB");
    return bytes / sizeof(float);
}

static inline float term(int rank, size_t index)
{
    return (float)(pattern((uint64_t)rank, index) >> 56) + 1;
}

static inline void fill_terms(float *terms, size_t count)
{
    for (size_t i = 0; i < count; i++)
        terms[i] = term(me, i);
}

static inline void check_sums(const float *sums, size_t count)
{
    for (size_t i = 0; i < count; i++)
        need(sums[i] == term(0, i) + term(1, i), "a sum is wrong");
}

/* Prints the size and a call's microseconds. `sum` makes its calls and waits for them, and `slower`
 * gives both ranks the greater of their values. */
static inline void time_sums(float *to, const float *from, size_t count,
                             void (*sum)(float *to, const float *from, size_t count, int calls),
                             double (*slower)(double mine))
{
    size_t bytes = count * sizeof *to, fitting = ((size_t)64 << 20) / bytes;
    int calls = fitting < 4 ? 4 : fitting > 100 ? 100 : (int)fitting;
    double samples[SUM_RUNS];
    sum(to, from, count, 5);
    for (int run = 0; run < SUM_RUNS; run++) {
        sum(to, from, count, 1);
        double start = microseconds_now();
        sum(to, from, count, calls);
        samples[run] = slower((microseconds_now() - start) / calls);
    }
    if (me == 0)
        printf("%zu %.4f\n", bytes, median(samples, SUM_RUNS));
    fflush(stdout);
}

#endif
