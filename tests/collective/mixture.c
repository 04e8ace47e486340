#include "mixture.h"

#include <stdio.h>

mixture plain_mixture(seat *s)
{
    mixture m = {.routing = FULL, .by = HOST_ON_STREAM, .combines = true, .plainly = true};
    m.options = (weft_experts_options){.experts = 2 * (uint32_t)s->size,
                                       .top_k = 3,
                                       .tokens = 6,
                                       .hidden = 40,
                                       .type = WEFT_BF16,
                                       .combine_type = WEFT_BF16,
                                       .choice_type = WEFT_I32,
                                       .parts = 2};
    m.seed = roll(&s->dice, UINT32_MAX);
    return m;
}

static uint32_t experts_each(const seat *s, const mixture *m)
{
    return (m->options.experts + (uint32_t)s->size - 1) / (uint32_t)s->size;
}

static uint32_t experts_of(const seat *s, const mixture *m, int rank)
{
    uint32_t each = experts_each(s, m), first = each * (uint32_t)rank, all = m->options.experts;
    return first >= all ? 0 : all - first < each ? all - first : each;
}

int owner_of(const seat *s, const mixture *m, int64_t choice)
{
    return choice < 0 ? -1 : (int)(choice / experts_each(s, m));
}

uint32_t tokens_of(const mixture *m, int rank)
{
    uint64_t dice = mix(m->seed, (uint64_t)rank);
    if (m->routing == FULL || m->routing == TO_ONE_EXPERT)
        return m->options.tokens;
    return roll(&dice, 5) ? roll(&dice, (uint64_t)m->options.tokens + 1) : 0;
}

static uint64_t seed_of(const mixture *m, int rank, uint32_t token)
{
    return mix(mix(m->seed, (uint64_t)rank), token);
}

int64_t choice_of(const seat *s, const mixture *m, int rank, uint32_t token, uint32_t k)
{
    uint64_t dice = mix(seed_of(m, rank, token), k);
    uint32_t favourite = (uint32_t)(m->seed % m->options.experts);
    int owner = owner_of(s, m, favourite);
    if (m->routing == TO_ONE_EXPERT)
        return favourite;
    if (m->routing == TO_ONE_RANK)
        return (uint32_t)owner * experts_each(s, m) + roll(&dice, experts_of(s, m, owner));
    if (m->routing == ALL_DROPPED || seed_of(m, rank, token) % 11 == 0 || !roll(&dice, 6))
        return roll(&dice, 2) ? -1 : m->options.choice_type == WEFT_I64 ? INT64_MIN : INT32_MIN;
    return roll(&dice, m->options.experts);
}

static uint32_t rows_for(const seat *s, const mixture *m, uint32_t expert)
{
    uint32_t rows = 0;
    for (int rank = 0; rank < s->size; rank++)
        for (uint32_t i = 0; i < tokens_of(m, rank) * m->options.top_k; i++)
            rows += choice_of(s, m, rank, i / m->options.top_k, i % m->options.top_k) == expert;
    return rows;
}

void count_arrivals(const seat *s, const mixture *m, uint32_t *rows, uint32_t *expert_rows)
{
    *rows = *expert_rows = 0;
    for (uint32_t e = 0; e < experts_of(s, m, s->rank); e++) {
        uint32_t count = rows_for(s, m, (uint32_t)s->rank * experts_each(s, m) + e);
        *rows += count;
        *expert_rows = count > *expert_rows ? count : *expert_rows;
    }
}

/* A dispatch only moves its rows and scales, so they are any bits at all. */
static void fill_row(uint8_t *rows, uint64_t row, size_t bytes, uint64_t seed)
{
    for (size_t i = 0; i < bytes; i++)
        rows[row * bytes + i] = (uint8_t)(mix(seed, i / 8) >> i % 8 * 8);
}

static uint64_t output_of(const mixture *m, int rank, uint32_t token, int64_t expert, uint32_t i)
{
    uint64_t seed = mix(seed_of(m, rank, token), (uint64_t)expert);
    return element(ORDINARY, m->options.combine_type, WEFT_SUM, seed, 0, i);
}

static bool is_left_out(const seat *s, const mixture *m, uint64_t what)
{
    return !m->plainly && mix(mix(m->seed, what), (uint64_t)s->rank) % 4 == 0;
}

static buffer take_array(seat *s, mixture *m, const char *name, uint64_t count, size_t size)
{
    uint64_t dice = mix(seed_of(m, s->rank, 0), s->memory.count);
    place in = m->plainly ? PLAIN : roll(&dice, PLACES);
    size_t skew = m->plainly || roll(&dice, 2) ? 0 : size * roll(&dice, 9);
    return take(&s->memory, in, count * size, skew, name, m->text);
}

static void stage_sources(seat *s, mixture *m)
{
    const weft_experts_options *o = &m->options;
    const uint64_t count = tokens_of(m, s->rank);
    buffer rows = take_array(s, m, "rows", count * o->hidden, width(o->type)),
           scales = take_array(s, m, "scales", count * o->scales, 4);
    m->choices = take_array(s, m, "choices", count * o->top_k, width(o->choice_type));
    for (uint32_t token = 0; token < count; token++) {
        fill_row(rows.held, token, o->hidden * width(o->type), seed_of(m, s->rank, token));
        fill_row(scales.held, token, 4 * (size_t)o->scales, ~seed_of(m, s->rank, token));
        for (uint32_t k = 0; k < o->top_k; k++)
            store(m->choices.held, o->choice_type, token * o->top_k + k,
                  (uint64_t)choice_of(s, m, s->rank, token, k));
    }
    keep(rows);
    keep(scales);
    keep(m->choices);
    m->steps[0] = (request){.from = rows.at,
                            .floats = o->scales ? (float *)scales.at : NULL,
                            .choices = m->choices.at,
                            .count = count};
}

typedef struct landing {
    buffer rows, scales, counts, starts, origins, outputs;
} landing;

/* Returns the row after the expert's last. */
static uint32_t expect_expert(const seat *s, const mixture *m, const landing *l, uint32_t expert,
                              uint32_t row)
{
    const weft_experts_options *o = &m->options;
    for (int rank = 0; rank < s->size; rank++)
        for (uint32_t i = 0; i < tokens_of(m, rank) * o->top_k; i++) {
            uint32_t token = i / o->top_k;
            if (choice_of(s, m, rank, token, i % o->top_k) != expert)
                continue;
            fill_row(l->rows.wanted, row, o->hidden * width(o->type), seed_of(m, rank, token));
            if (l->scales.at)
                fill_row(l->scales.wanted, row, 4 * (size_t)o->scales, ~seed_of(m, rank, token));
            if (l->origins.at)
                store(l->origins.wanted, WEFT_U32, row, (uint32_t)rank * o->tokens + token);
            for (uint32_t at = 0; at < o->hidden; at++)
                store(l->outputs.held, o->combine_type, (uint64_t)row * o->hidden + at,
                      output_of(m, rank, token, expert, at));
            row++;
        }
    return row;
}

static landing take_landing(seat *s, mixture *m, uint64_t room)
{
    const weft_experts_options *o = &m->options;
    landing l = {.rows = take_array(s, m, "arrivals", room * o->hidden, width(o->type))};
    l.outputs = take_array(s, m, "outputs", room * o->hidden, width(o->combine_type));
    if (!is_left_out(s, m, 1))
        l.scales = take_array(s, m, "arrived scales", room * o->scales, 4);
    if (!is_left_out(s, m, 2))
        l.counts = take_array(s, m, "counts", experts_of(s, m, s->rank), 4);
    if (!is_left_out(s, m, 3))
        l.starts = take_array(s, m, "starts", experts_of(s, m, s->rank), 4);
    if (!is_left_out(s, m, 4))
        l.origins = take_array(s, m, "origins", room, 4);
    return l;
}

/* Returns whether the rows fit. */
static bool stage_arrivals(seat *s, mixture *m)
{
    const weft_experts_options *o = &m->options;
    uint32_t local = experts_of(s, m, s->rank), rows, busiest;
    count_arrivals(s, m, &rows, &busiest);
    uint32_t room = o->expert_rows ? local * o->expert_rows : o->rows ? o->rows : rows;
    bool fits = o->expert_rows ? busiest <= o->expert_rows : rows <= room;
    landing l = take_landing(s, m, room);
    for (uint32_t e = 0, end = 0; fits && e < local; e++) {
        uint32_t start = o->expert_rows ? e * o->expert_rows : end;
        end = expect_expert(s, m, &l, (uint32_t)s->rank * experts_each(s, m) + e, start);
        if (l.counts.at)
            store(l.counts.wanted, WEFT_U32, e, end - start);
        if (l.starts.at)
            store(l.starts.wanted, WEFT_U32, e, start);
    }
    keep(l.outputs);
    m->steps[1] = (request){.arrivals = {.rows = l.rows.at,
                                         .scales = (float *)l.scales.at,
                                         .counts = (uint32_t *)l.counts.at,
                                         .starts = (uint32_t *)l.starts.at,
                                         .origins = (uint32_t *)l.origins.at}};
    m->steps[2] = (request){.from = l.outputs.at};
    return fits;
}

static uint64_t combined(const seat *s, const mixture *m, const uint8_t *weights, uint32_t token,
                         uint32_t at)
{
    const weft_experts_options *o = &m->options;
    float sum = 0;
    for (uint32_t k = 0; k < o->top_k; k++) {
        int64_t expert = choice_of(s, m, s->rank, token, k);
        if (expert < 0)
            continue;
        double weight =
            weights ? value_of(WEFT_F32, load(weights, WEFT_F32, token * o->top_k + k)) : 1;
        sum +=
            (float)(weight * value_of(o->combine_type, output_of(m, s->rank, token, expert, at)));
    }
    return code_of(o->combine_type, sum);
}

static void stage_results(seat *s, mixture *m, bool expected)
{
    const weft_experts_options *o = &m->options;
    const uint64_t count = tokens_of(m, s->rank);
    buffer to = take_array(s, m, "to", count * o->hidden, width(o->combine_type)), weights = {0};
    if (!is_left_out(s, m, 5))
        weights = take_array(s, m, "weights", count * o->top_k, 4);
    for (uint32_t i = 0; weights.at && i < count * o->top_k; i++) {
        /* A dropped choice's weight must not count, whatever it is. */
        bool dropped = choice_of(s, m, s->rank, i / o->top_k, i % o->top_k) < 0;
        store(weights.held, WEFT_F32, i,
              dropped ? UINT32_MAX : element(ORDINARY, WEFT_F32, WEFT_SUM, m->seed, s->rank, i));
    }
    keep(weights);
    for (uint32_t i = 0; expected && i < count * o->hidden; i++)
        store(to.wanted, o->combine_type, i,
              combined(s, m, weights.held, i / o->hidden, i % o->hidden));
    m->steps[3] = (request){.to = to.at, .floats = (float *)weights.at};
}

void stage_mixture(seat *s, mixture *m)
{
    const weft_experts_options *o = &m->options;
    snprintf(m->text, sizeof m->text,
             "%u tokens of %u %s and %u scales to %u of %u experts, back in %s, capacity %u or %u, "
             "%u parts, routing %d, seed %#llx, caller %d; %d ranks",
             o->tokens, o->hidden, weft_type_name(o->type), o->scales, o->top_k, o->experts,
             weft_type_name(o->combine_type), o->rows, o->expert_rows, o->parts, m->routing,
             (unsigned long long)m->seed, m->by, s->size);
    stage_sources(s, m);
    bool fits = stage_arrivals(s, m);
    stage_results(s, m, fits && m->combines);
}

crew crew_for(const seat *s, const mixture *m, uint32_t step)
{
    crew calls = {.by = m->by, .count = m->by >= BY_BLOCK ? m->options.parts : 1};
    for (uint32_t part = 0; part < calls.count; part++) {
        request *r = &calls.requests[part];
        *r = m->steps[step - DISPATCH_SEND];
        r->kind = step;
        r->part = part;
        CHECK_OK(weft_experts_get(s->experts, &r->router));
    }
    return calls;
}

weft_status take_step(seat *s, const mixture *m, uint32_t step)
{
    crew calls = crew_for(s, m, step);
    return call(s, &calls);
}

void run_mixture(seat *s, mixture *m)
{
    const uint32_t last = m->combines ? COMBINE_RECEIVE : DISPATCH_RECEIVE;
    stage_mixture(s, m);
    upload(&s->memory);
    for (uint32_t step = DISPATCH_SEND; step <= last; step++) {
        crew calls = crew_for(s, m, step);
        if (!m->plainly && mix(seed_of(m, s->rank, 0), step) % 16 == 0)
            test_sleep(1e-3);
        check_status(s, m->text, issue(s, &calls), WEFT_OK);
    }
    check_status(s, m->text, settle(s), WEFT_OK);
    download(&s->memory);
    compare(&s->memory, s->rank);
}
