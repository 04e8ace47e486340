/* A set of collectives. */
#ifndef WF_COLLECTIVE_SET_H
#define WF_COLLECTIVE_SET_H

#include "collective/ground.h"

#define KIB ((uint64_t)1024)

struct weft_collectives {
    wf_ground ground;
    weft_strand strand;
};

/* Gives an order whose terms are right its algorithm, its parts and their share, and says how a
 * kernel runs it. All ranks come to the same. */
wf_grid wf_plan_call(const weft_collectives *set, wf_assignment *call);

#endif
