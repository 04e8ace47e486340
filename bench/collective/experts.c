/* A mixture of experts' dispatch and combine, beside copies of the same bytes. */
#include "routing.h"
#include "stage.h"

#include <stdio.h>

#define HALVES 4
#define ELEMENTS_A_SCALE 128

typedef struct mixture {
    stage *s;
    weft_experts_options shape;
    weft_experts *experts;
    routing host;
    void *choices, *weights, *origins, *owners; /* the device's copy of that */
    void *rows, *scales, *arrived, *arrived_scales, *counts, *starts, *outputs, *combined;
    void *copies; /* a source and a destination for each direction */
    void *stamps;
} mixture;

static uint64_t sent_row_bytes(const mixture *m)
{
    return m->shape.hidden * weft_type_size(m->shape.type);
}

static uint64_t returned_row_bytes(const mixture *m)
{
    return m->shape.hidden * weft_type_size(m->shape.combine_type);
}

static uint64_t picks(const mixture *m)
{
    return (uint64_t)m->shape.tokens * m->shape.top_k;
}

static uint64_t dispatched_bytes(const mixture *m)
{
    return picks(m) * (sent_row_bytes(m) + m->shape.scales * sizeof(float));
}

static uint64_t all_bytes(const mixture *m)
{
    return dispatched_bytes(m) + picks(m) * returned_row_bytes(m);
}

static bool issue_half(const mixture *m, int half)
{
    weft_when when = m->s->when;
    bool scaled = m->shape.scales > 0;
    weft_arrivals arrivals = {sizeof arrivals, m->arrived, scaled ? m->arrived_scales : NULL,
                              m->counts,       m->starts,  NULL};
    switch (half) {
    case 0:
        return fine(weft_host_dispatch_send(when, m->experts, m->rows, scaled ? m->scales : NULL,
                                            m->choices, m->shape.tokens, 0));
    case 1:
        return fine(weft_host_dispatch_receive(when, m->experts, &arrivals, 0));
    case 2:
        return fine(weft_host_combine_send(when, m->experts, m->outputs, 0));
    default:
        return fine(weft_host_combine_receive(when, m->experts, m->combined, m->weights, 0));
    }
}

static bool issue(const void *context)
{
    for (int half = 0; half < HALVES; half++)
        if (!issue_half(context, half))
            return false;
    return true;
}

typedef struct stamp {
    uint64_t nanoseconds, times; /* sums */
} stamp;

/* A half cannot be repeated alone, so the device reads its clock between them. */
static bool issue_with_stamps(const void *context)
{
    const mixture *m = context;
    for (int half = 0; half <= HALVES; half++)
        if (!stage_perform(m->s, (chore){STAMP, .at = (stamp *)m->stamps + half}) ||
            (half < HALVES && !issue_half(m, half)))
            return false;
    return true;
}

/* Each copy starts on a boundary that suits the widest loads. */
static uint64_t copy_stride(const mixture *m)
{
    uint64_t out = dispatched_bytes(m), back = all_bytes(m) - out;
    return ((out > back ? out : back) + 255) / 256 * 256;
}

static bool copy(const void *context)
{
    const mixture *m = context;
    const stage *s = m->s;
    char *at = m->copies;
    uint64_t stride = copy_stride(m), out = dispatched_bytes(m);
    return s->run->copy(s->when, at + stride, at, out) &&
           s->run->copy(s->when, at + 3 * stride, at + 2 * stride, all_bytes(m) - out);
}

static bool move_now(const stage *s, void *to, const void *from, uint64_t bytes)
{
    return s->run->copy(s->when, to, from, bytes) && s->run->finish(s->when);
}

static bool prepare(mixture *m)
{
    stage *s = m->s;
    if (!routing_make(s->chosen, s->me, s->ranks, &m->host))
        return false;
    double most = m->host.rows;
    if (!take_highest(s->self->team, &most))
        return false;
    uint64_t rows = m->shape.rows = (uint32_t)most, tokens = m->shape.tokens, word = 4;
    const buffer buffers[] = {{&m->choices, picks(m) * word},
                              {&m->weights, picks(m) * word},
                              {&m->origins, rows * word},
                              {&m->owners, rows * word},
                              {&m->rows, tokens * sent_row_bytes(m)},
                              {&m->scales, tokens * m->shape.scales * word},
                              {&m->arrived, rows * sent_row_bytes(m)},
                              {&m->arrived_scales, rows * m->shape.scales * word},
                              {&m->counts, m->shape.experts * word},
                              {&m->starts, m->shape.experts * word},
                              {&m->outputs, rows * returned_row_bytes(m)},
                              {&m->combined, tokens * returned_row_bytes(m)},
                              {&m->copies, 4 * copy_stride(m)},
                              {&m->stamps, (HALVES + 1) * sizeof(stamp)}};
    return stage_allocate(s, buffers, COUNT(buffers)) &&
           move_now(s, m->choices, m->host.choices, picks(m) * word) &&
           move_now(s, m->weights, m->host.weights, picks(m) * word) &&
           move_now(s, m->origins, m->host.origins, m->host.rows * word) &&
           move_now(s, m->owners, m->host.experts, m->host.rows * word) &&
           stage_spoil(s, m->copies, 4 * copy_stride(m) / sizeof(uint64_t), WEFT_U64);
}

static bool perform_on_rows(const mixture *m, chore_kind kind, pattern inputs, void *at,
                            uint64_t rows, uint32_t width)
{
    return stage_perform(m->s, (chore){kind, inputs, at, rows * width, .source = m->s->me,
                                       .width = width, .origins = m->origins,
                                       .experts = kind == CHECK_COMBINED ? m->choices : m->owners,
                                       .weights = m->weights, .tokens = m->shape.tokens,
                                       .top_k = m->shape.top_k});
}

static bool time_together(const mixture *m, double *microseconds, uint64_t *wrong)
{
    stage *s = m->s;
    pattern rows = stage_new_inputs(s, m->shape.type, MOVED);
    pattern scales = stage_new_inputs(s, WEFT_F32, MOVED);
    pattern outputs = stage_new_inputs(s, m->shape.combine_type, WEFT_SUM);
    uint32_t tokens = m->shape.tokens, arrivals = m->host.rows, hidden = m->shape.hidden;
    return perform_on_rows(m, FILL, rows, m->rows, tokens, hidden) &&
           perform_on_rows(m, FILL, scales, m->scales, tokens, m->shape.scales) &&
           perform_on_rows(m, FILL_OUTPUTS, outputs, m->outputs, arrivals, hidden) &&
           stage_time(s, (workload){issue, m, all_bytes(m)}, microseconds) &&
           perform_on_rows(m, CHECK_ARRIVALS, rows, m->arrived, arrivals, hidden) &&
           perform_on_rows(m, CHECK_ARRIVALS, scales, m->arrived_scales, arrivals,
                           m->shape.scales) &&
           perform_on_rows(m, CHECK_COMBINED, outputs, m->combined, tokens, hidden) &&
           stage_count_wrong(s, wrong);
}

/* Each is the mean on the rank where it is longest. */
static bool time_halves(const mixture *m, double *microseconds)
{
    const stage *s = m->s;
    stamp stamps[HALVES + 1] = {0};
    double whole;
    if (!move_now(s, m->stamps, stamps, sizeof stamps) || !fine(weft_team_meet(s->self->team)) ||
        !stage_time(s, (workload){issue_with_stamps, m, all_bytes(m)}, &whole) ||
        !move_now(s, stamps, m->stamps, sizeof stamps))
        return false;
    for (int half = 0; half < HALVES; half++) {
        microseconds[half] = (double)(stamps[half + 1].nanoseconds - stamps[half].nanoseconds) /
                             (double)stamps[half].times / 1e3;
        if (!take_highest(s->self->team, &microseconds[half]))
            return false;
    }
    return true;
}

static bool measure_parts(const mixture *m, double copy_time)
{
    const weft_experts_options *shape = &m->shape;
    double together, halves[HALVES];
    uint64_t wrong = 0;
    weft_router router;
    if (!fine(weft_experts_get(m->experts, &router)) || !time_together(m, &together, &wrong) ||
        !time_halves(m, halves))
        return false;
    char details[64];
    snprintf(details, sizeof details, ", hidden %u, top %u of %u", shape->hidden, shape->top_k,
             shape->experts);
    const table_cell cells[] = {
        count_cell("hidden", NULL, shape->hidden),
        count_cell("top_k", NULL, shape->top_k),
        count_cell("experts", NULL, shape->experts),
        count_cell("bytes", "size (B)", all_bytes(m)),
        whole_cell("tokens", "tokens", shape->tokens),
        shown(word_cell("type", type_names[shape->type])),
        under("dispatch", real_cell("dispatch_send_us", "send (us)", halves[0])),
        real_cell("dispatch_receive_us", "receive (us)", halves[1]),
        under("combine", real_cell("combine_send_us", "send (us)", halves[2])),
        real_cell("combine_receive_us", "receive (us)", halves[3]),
        under("together", real_cell("together_us", "time (us)", together)),
        real_cell("copy_us", "copy (us)", copy_time),
        real_cell("over_copy", "time /copy", together / copy_time),
        whole_cell("wrong", "#wrong", (double)wrong),
        whole_cell("blocks", "blocks", router.parts)};
    return stage_report(m->s, details, weft_experts_channels(m->experts), cells, COUNT(cells));
}

static weft_experts_options shape_of(const options *o)
{
    weft_type type = type_or(o, WEFT_BF16);
    uint32_t hidden = o->hidden ? o->hidden : EXPERTS_HIDDEN;
    bool fp8 = weft_type_size(type) == 1;
    return (weft_experts_options){.struct_size = sizeof(weft_experts_options),
                                  .experts = o->experts,
                                  .top_k = o->top_k,
                                  .tokens = o->tokens,
                                  .hidden = hidden,
                                  .type = type,
                                  .scales =
                                      fp8 ? (hidden + ELEMENTS_A_SCALE - 1) / ELEMENTS_A_SCALE : 0,
                                  .combine_type = fp8 ? WEFT_BF16 : type,
                                  .choice_type = WEFT_I32};
}

bool measure_experts(const rank *self)
{
    const options *o = self->chosen;
    stage s;
    mixture m = {&s, .shape = shape_of(o)};
    double copy_time = 0;
    bool passed = stage_open(&s, self, USUAL_REPLAYS) && prepare(&m) &&
                  stage_time_copies(&s, (workload){copy, &m, all_bytes(&m)}, &copy_time);
    /* After a failure its kernels may still run, so it is left for the team to free. */
    for (size_t i = 0; passed && i < o->caps.count; i++) {
        m.shape.parts = o->caps.values[i];
        announce_size(self, "", all_bytes(&m), i, o->caps.count);
        passed = fine(weft_experts_create(self->team, &m.shape, &m.experts)) &&
                 measure_parts(&m, copy_time);
        if (passed)
            weft_experts_free(m.experts);
    }
    routing_free(&m.host);
    return stage_close(&s, passed);
}
