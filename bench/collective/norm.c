/* All-reduce, residual and RMSNorm in one call, beside the all-reduce alone and the two apart. */
#include "stage.h"

#include <stdio.h>

typedef struct layer {
    stage *s;
    weft_type type;
    uint32_t hidden;
    uint64_t rows;
    void *to, *from, *residual, *new_residual, *weight;
    weft_flags flags;
} layer;

static weft_norm norm_of(const layer *l, const void *from)
{
    return (weft_norm){sizeof(weft_norm), l->type,   l->to,   from,      l->residual,
                       l->new_residual,   l->weight, l->rows, l->hidden, NORM_EPSILON};
}

static uint64_t row_bytes(const layer *l)
{
    return l->hidden * weft_type_size(l->type);
}

static uint64_t rows_for(const layer *l, uint64_t size)
{
    return size > row_bytes(l) ? size / row_bytes(l) : 1;
}

static bool fused(const void *context)
{
    const layer *l = context;
    weft_norm norm = norm_of(l, l->from);
    return fine(weft_host_all_reduce_norm(l->s->when, l->s->set, &norm, l->flags));
}

/* The peers keep the automatic choice, which is what they would be run with. */
static bool alone(const void *context)
{
    const layer *l = context;
    return fine(weft_host_all_reduce(l->s->when, l->s->set, l->to, l->from, l->rows * l->hidden,
                                     l->type, WEFT_SUM, l->flags & WEFT_ANY_ORDER));
}

static bool apart(const void *context)
{
    const layer *l = context;
    weft_norm norm = norm_of(l, l->to);
    return alone(l) && l->s->run->normalize(l->s->when, &norm);
}

static bool measure_way(const layer *l, bool (*way)(const void *), double *microseconds,
                        uint64_t *wrong)
{
    stage *s = l->s;
    uint64_t count = l->rows * l->hidden;
    pattern inputs = stage_new_inputs(s, l->type, WEFT_SUM);
    const chore fills[] = {{FILL, inputs, l->from, count, .source = s->me},
                           {FILL, inputs, l->residual, count, .source = s->ranks},
                           {FILL, inputs, l->weight, l->hidden, .source = s->ranks + 1}};
    chore check = {
        CHECK_NORM, inputs, l->to, l->rows, .width = l->hidden, .new_residual = l->new_residual};
    if (way == alone)
        check = (chore){CHECK, inputs, l->to, .count = count};
    for (size_t i = 0; i < COUNT(fills); i++)
        if (!stage_perform(s, fills[i]))
            return false;
    return stage_time(s, (workload){way, l, l->rows * row_bytes(l)}, microseconds) &&
           stage_perform(s, check) && stage_count_wrong(s, wrong);
}

static bool report(const layer *l, weft_plan plan, double fused_time, double alone_time,
                   double apart_time, uint64_t wrong)
{
    char details[32];
    snprintf(details, sizeof details, ", hidden %u", l->hidden);
    const table_cell cells[] = {count_cell("hidden", NULL, l->hidden),
                                count_cell("bytes", "size (B)", l->rows * row_bytes(l)),
                                whole_cell("tokens", "tokens", (double)l->rows),
                                shown(word_cell("type", type_names[l->type])),
                                real_cell("fused_us", "fused (us)", fused_time),
                                real_cell("alone_us", "alone (us)", alone_time),
                                real_cell("apart_us", "apart (us)", apart_time),
                                real_cell("over_alone", "fused /alone", fused_time / alone_time),
                                real_cell("over_apart", "fused /apart", fused_time / apart_time),
                                whole_cell("wrong", "#wrong", (double)wrong),
                                shown(word_cell("algorithm", algorithm_names[plan.algorithm])),
                                whole_cell("blocks", "blocks", plan.blocks)};
    return stage_report(l->s, details, weft_collectives_channels(l->s->set), cells, COUNT(cells));
}

static bool measure_rows(layer l)
{
    double fused_time, alone_time, apart_time;
    uint64_t wrong_in_peers = 0;
    l.flags = l.s->chosen->any_order ? WEFT_ANY_ORDER : 0;
    if (!measure_way(&l, alone, &alone_time, &wrong_in_peers) ||
        !measure_way(&l, apart, &apart_time, &wrong_in_peers))
        return false;
    for (size_t variant = 0; variant < stage_variants(l.s); variant++) {
        weft_plan plan;
        uint64_t wrong = wrong_in_peers;
        if (stage_plan(l.s, variant, WEFT_ALL_REDUCE_NORM, l.rows * l.hidden, l.type, &l.flags,
                       &plan) &&
            !(measure_way(&l, fused, &fused_time, &wrong) &&
              report(&l, plan, fused_time, alone_time, apart_time, wrong)))
            return false;
    }
    return true;
}

bool measure_norm(const rank *self)
{
    const options *o = self->chosen;
    stage s;
    layer l = {&s, type_or(o, WEFT_BF16), .hidden = o->hidden ? o->hidden : NORM_HIDDEN};
    sizes list = collective_sizes(o, row_bytes(&l), row_bytes(&l) * 512);
    uint64_t most = rows_for(&l, list.bytes[list.count - 1]) * row_bytes(&l);
    const buffer buffers[] = {{&l.from, most},
                              {&l.to, most},
                              {&l.residual, most},
                              {&l.new_residual, most},
                              {&l.weight, row_bytes(&l)}};
    bool passed = stage_open(&s, self, USUAL_REPLAYS) &&
                  stage_allocate(&s, buffers, COUNT(buffers)) && stage_create_set(&s);
    for (size_t i = 0; passed && i < list.count; i++)
        if (rows_for(&l, list.bytes[i]) > l.rows) {
            l.rows = rows_for(&l, list.bytes[i]);
            announce_size(self, "", l.rows * row_bytes(&l), i, list.count);
            passed = measure_rows(l);
        }
    return stage_close(&s, passed);
}
