#include "routing.h"
#include "../bench.h"
#include "chores.h"

#include <stdlib.h>

static void choose(const options *o, uint32_t origin, int32_t *choices)
{
    uint64_t draws = 0;
    for (uint32_t k = 0; k < o->top_k;) {
        uint32_t earlier = 0;
        choices[k] = (int32_t)(scramble(0, origin, draws++) % o->experts);
        while (choices[earlier] != choices[k])
            earlier++;
        k += earlier == k;
    }
}

/* Moves on the place of each row's expert, and once there are tables puts the row there. */
static void deal(const options *o, uint32_t me, uint32_t ranks, uint32_t *places, routing *made)
{
    uint32_t each = (o->experts + ranks - 1) / ranks;
    for (uint32_t origin = 0; origin < ranks * o->tokens; origin++) {
        int32_t choices[MOST_TOP_K];
        choose(o, origin, choices);
        for (uint32_t k = 0; k < o->top_k; k++) {
            if ((uint32_t)choices[k] / each != me)
                continue;
            uint32_t row = places[choices[k]]++;
            if (made) {
                made->origins[row] = origin;
                made->experts[row] = choices[k];
            }
        }
    }
}

bool routing_make(const options *o, uint32_t me, uint32_t ranks, routing *made)
{
    size_t picks = (size_t)o->tokens * o->top_k;
    uint32_t *places = calloc(o->experts, sizeof *places);
    *made = (routing){.choices = calloc(picks, sizeof(int32_t)),
                      .weights = calloc(picks, sizeof(float))};
    if (places) {
        deal(o, me, ranks, places, NULL);
        for (uint32_t expert = 0; expert < o->experts; expert++) {
            made->rows += places[expert];
            places[expert] = made->rows - places[expert];
        }
        made->origins = calloc(made->rows + 1, sizeof(uint32_t));
        made->experts = calloc(made->rows + 1, sizeof(int32_t));
    }
    bool enough = places && made->choices && made->weights && made->origins && made->experts;
    if (enough) {
        deal(o, me, ranks, places, made);
        for (uint32_t token = 0; token < o->tokens; token++)
            choose(o, me * o->tokens + token, made->choices + (size_t)token * o->top_k);
        for (size_t i = 0; i < picks; i++)
            made->weights[i] = (float)(scramble(1, me, i) % 4 + 1) / 4;
    } else {
        say("out of memory");
    }
    free(places);
    return enough;
}

void routing_free(routing *made)
{
    free(made->choices);
    free(made->weights);
    free(made->origins);
    free(made->experts);
}
