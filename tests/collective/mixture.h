/* One dispatch and its combine: the buffers, the routing, and what must come of them. */
#ifndef TESTS_COLLECTIVE_MIXTURE_H
#define TESTS_COLLECTIVE_MIXTURE_H

#include "bed.h"

typedef enum routing {
    SCATTERED, /* some choices are dropped, and some repeated */
    FULL,      /* the same from all the tokens that a rank may send */
    TO_ONE_RANK,
    TO_ONE_EXPERT, /* with every choice of all those tokens */
    ALL_DROPPED,
    ROUTINGS
} routing;

typedef struct mixture {
    weft_experts_options options; /* with the types and the parts filled in */
    routing routing;
    uint64_t seed;
    caller by;
    bool combines, plainly; /* with aligned plain buffers, and all that are optional */

    /* stage_mixture() fills these. */
    request steps[4];
    buffer choices;
    char text[240];
} mixture;

mixture plain_mixture(seat *s);
uint32_t tokens_of(const mixture *m, int rank);
int64_t choice_of(const seat *s, const mixture *m, int rank, uint32_t token, uint32_t k);
/* -1 for a choice that is dropped. */
int owner_of(const seat *s, const mixture *m, int64_t choice);
/* The rows that come to this rank: in all, and to its busiest expert. */
void count_arrivals(const seat *s, const mixture *m, uint32_t *rows, uint32_t *expert_rows);

/* Over capacity, it expects nothing of the two receives. */
void stage_mixture(seat *s, mixture *m);
/* `step` is DISPATCH_SEND or one of those after it. */
crew crew_for(const seat *s, const mixture *m, uint32_t step);
weft_status take_step(seat *s, const mixture *m, uint32_t step);
/* All steps, with no wait between them. */
void run_mixture(seat *s, mixture *m);

#endif
