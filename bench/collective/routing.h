/* Random choices of experts for every rank's tokens, and where they lead on one rank. */
#ifndef BENCH_COLLECTIVE_ROUTING_H
#define BENCH_COLLECTIVE_ROUTING_H

#include "../options.h"

typedef struct routing {
    int32_t *choices; /* of this rank's tokens */
    float *weights;   /* quarters, so that the combined sums are exact in f32 */
    /* The rows that arrive, in their order. */
    uint32_t rows, *origins;
    int32_t *experts;
} routing;

/* Returns false after printing why. */
bool routing_make(const options *o, uint32_t me, uint32_t ranks, routing *made);
void routing_free(routing *made);

#endif
