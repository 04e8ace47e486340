/* What can be forced, and what is chosen. */
#include "properties.h"
#include "trial.h"

static void check_plan(seat *s, const trial *t, const weft_plan *plan)
{
    bool reorders = plan->algorithm >= WEFT_SWITCH && reduces(t->kind) && is_float(t->type);
    trial forced = *t;
    forced.algorithm = plan->algorithm;
    CHECK(plan->algorithm != WEFT_AUTOMATIC && promised(s, &forced) == WEFT_OK);
    CHECK(t->algorithm == WEFT_AUTOMATIC || plan->algorithm == t->algorithm);
    CHECK(plan->blocks >= 1 && plan->blocks <= s->strands);
    CHECK(!t->blocks || plan->blocks <= t->blocks);
    CHECK(plan->reproducible || reorders);
    CHECK(!(reorders && t->op == WEFT_SUM && plan->reproducible && s->size > 2));
    s->digest = mix(s->digest, plan->algorithm + ALGORITHMS * plan->blocks);
}

void plans_keep_their_promises(seat *s)
{
    open_set(s, (weft_collectives_options){.strands = 3});
    for (uint32_t i = 0; i < KINDS * ALGORITHMS * ALL_TYPES * ALL_REDUCTIONS * 2; i++) {
        trial t = {.kind = i % KINDS, .algorithm = i / KINDS % ALGORITHMS, .hidden = 64};
        uint32_t rest = i / KINDS / ALGORITHMS;
        weft_plan plan;
        t.type = rest % ALL_TYPES;
        t.op = t.kind < WEFT_ALL_REDUCE_NORM ? rest / ALL_TYPES % ALL_REDUCTIONS : WEFT_SUM;
        t.any_order = rest / ALL_TYPES / ALL_REDUCTIONS;
        t.blocks = roll(&s->dice, 3);
        t.count = (uint64_t)1 << roll(&s->dice, 28);
        weft_status status = plan_of(s, &t, &plan), wanted = promised(s, &t);
        if (status == WEFT_OK && wanted == WEFT_OK) {
            check_plan(s, &t, &plan);
            continue;
        }
        /* A sample of the refusals is put to the call itself. */
        if (status == wanted && roll(&s->dice, 150))
            continue;
        t.count = 3;
        t.by = random_caller(s);
        stage(s, &t);
        check_status(s, t.text, status, wanted);
        expect_failure(s, &t, wanted);
        CHECK_OK(weft_team_clear(s->team));
    }
    run_random_trials(s, 4);
}

static void large_calls_take(seat *s, weft_algorithm algorithm)
{
    open_set(s, (weft_collectives_options){0});
    for (uint32_t i = 0; i < 4; i++) {
        trial t = plain_trial(s, i < 3 ? WEFT_ALL_REDUCE : WEFT_BROADCAST, i ? WEFT_BF16 : WEFT_I32,
                              1 << 24);
        weft_plan plan;
        t.any_order = i == 2;
        CHECK_OK(plan_of(s, &t, &plan));
        CHECK_EQ(plan.algorithm == algorithm, i != 1);
        CHECK_EQ(plan.reproducible, i != 2);
    }
}

void large_calls_take_the_switch(seat *s)
{
    large_calls_take(s, WEFT_SWITCH);
}

void large_calls_take_two_levels(seat *s)
{
    large_calls_take(s, WEFT_TWO_LEVEL);
}
