/* A trial of all-reduce, residual and RMSNorm. */
#include "trial.h"

#include <math.h>

#define EPSILON 1e-5F

static bool has(const seat *s, const trial *t, const char *name)
{
    return option(s, t, name, false, 4) < 3;
}

static uint64_t first_of(const trial *t)
{
    return (uint64_t)t->first_row * t->hidden;
}

/* The residual and the weights are the same on all ranks. */
static uint64_t residual_at(const trial *t, uint64_t index)
{
    return element(ORDINARY, t->type, WEFT_SUM, t->seed + 1, 0, first_of(t) + index);
}

static uint64_t weight_at(const trial *t, uint64_t column)
{
    return element(ORDINARY, t->type, WEFT_SUM, t->seed + 2, 0, column);
}

static uint64_t z_at(const seat *s, const trial *t, uint64_t index)
{
    const uint64_t terms[] = {reduced_at(s, t, first_of(t) + index), residual_at(t, index)};
    return reduced(t->type, WEFT_SUM, terms, t->residual.at ? 2 : 1);
}

void stage_norm(seat *s, trial *t)
{
    const uint64_t count = t->count * t->hidden;
    buffer weight = {0};
    t->residual = t->new_residual = weight;
    t->from = take_for(s, t, "from", count);
    t->to = option(s, t, "in place", true, 3) < 2 ? take_for(s, t, "to", count) : t->from;
    if (has(s, t, "no residual"))
        t->residual = take_for(s, t, "residual", count);
    if (has(s, t, "no new residual"))
        t->new_residual = t->residual.at && option(s, t, "updated", true, 2)
                              ? t->residual
                              : take_for(s, t, "new_residual", count);
    if (has(s, t, "no weight"))
        weight = take_for(s, t, "weight", t->hidden);
    fill_input(s, t, t->from.held, first_of(t), count);
    for (uint64_t i = 0; t->residual.at && i < count; i++)
        store(t->residual.held, t->type, i, residual_at(t, i));
    for (uint64_t i = 0; weight.at && i < t->hidden; i++)
        store(weight.held, t->type, i, weight_at(t, i));
    keep(t->from);
    keep(t->residual);
    keep(weight);
    /* `to` holds z until it is judged. */
    for (uint64_t i = 0; i < count; i++) {
        uint64_t z = z_at(s, t, i);
        store(t->to.wanted, t->type, i, z);
        if (t->new_residual.at)
            store(t->new_residual.wanted, t->type, i, z);
    }
    t->call.requests->norm = (weft_norm){.type = t->type,
                                         .to = t->to.at,
                                         .from = t->from.at,
                                         .residual = t->residual.at,
                                         .new_residual = t->new_residual.at,
                                         .weight = weight.at,
                                         .rows = t->count,
                                         .hidden = t->hidden,
                                         .epsilon = EPSILON};
}

static void judge_row(seat *s, const trial *t, uint64_t row)
{
    const uint64_t first = row * t->hidden;
    double squares = 0;
    for (uint64_t i = first; i < first + t->hidden; i++) {
        double z = value_of(t->type, load(t->to.wanted, t->type, i));
        squares += z * z;
    }
    double scale = 1 / sqrt(squares / t->hidden + EPSILON);
    for (uint64_t i = first; i < first + t->hidden; i++) {
        uint64_t code = load(t->to.held, t->type, i);
        double weight =
            t->call.requests->norm.weight ? value_of(t->type, weight_at(t, i - first)) : 1;
        double wanted = value_of(t->type, load(t->to.wanted, t->type, i)) * scale * weight;
        double got = value_of(t->type, code);
        /* One rounding to the type, and those of the work in f32. */
        if (!(fabs(got - wanted) <= spacing(t->type, wanted) / 2 + 16 * spacing(WEFT_F32, wanted)))
            test_fail(__FILE__, __LINE__, "rank %d: element %llu is %.9g, not %.9g: %s", s->rank,
                      (unsigned long long)i, got, wanted, t->text);
        s->digest = mix(s->digest, code);
    }
}

void judge_norm(seat *s, const trial *t)
{
    for (uint64_t row = 0; row < t->count; row++)
        judge_row(s, t, row);
    keep(t->to);
}
