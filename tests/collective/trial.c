/* First, or its parameters would shadow the tests' names. */
#include <weft/collective/strand.h>

#include "trial.h"

#include <stdio.h>
#include <string.h>

bool reduces(weft_collective kind)
{
    return kind <= WEFT_ALL_REDUCE_NORM;
}

weft_flags flags_of(const trial *t)
{
    return weft_using(t->algorithm) | weft_blocks(t->blocks) | (t->any_order ? WEFT_ANY_ORDER : 0);
}

weft_status plan_of(const seat *s, const trial *t, weft_plan *plan)
{
    uint64_t count = t->kind == WEFT_ALL_REDUCE_NORM ? t->count * t->hidden : t->count;
    *plan = (weft_plan){0};
    return weft_collectives_plan(s->set, t->kind, count, t->hidden, t->type, t->op, flags_of(t),
                                 plan);
}

uint32_t option(const seat *s, const trial *t, const char *name, bool own, uint32_t limit)
{
    uint64_t dice = mix(t->layout, own ? (uint64_t)s->rank + 1 : 0);
    while (*name)
        dice = mix(dice, (uint64_t)*name++);
    return t->layout ? roll(&dice, limit) : 0;
}

buffer take_for(seat *s, trial *t, const char *name, uint64_t count)
{
    const size_t size = width(t->type), steps[] = {0, 0, 16, size, 1};
    bool own = option(s, t, "differ", false, 2);
    size_t skew = steps[option(s, t, "step", own, COUNT(steps))] * option(s, t, name, own, 17);
    place in = t->placing == NO_WINDOWS   ? PLAIN
               : t->placing == IN_WINDOWS ? FIRST_WINDOW + option(s, t, name, own, 5) / 4
                                          : option(s, t, name, true, PLACES);
    return take(&s->memory, in, count * size, skew, name, t->text);
}

static uint64_t input(const trial *t, int rank, uint64_t index)
{
    return element(t->values, t->type, t->op, t->seed, rank, index);
}

static void fill_from(const trial *t, int rank, uint8_t *array, uint64_t first, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++)
        store(array, t->type, i, input(t, rank, first + i));
}

void fill_input(const seat *s, const trial *t, uint8_t *array, uint64_t first, uint64_t count)
{
    fill_from(t, s->rank, array, first, count);
}

uint64_t reduced_at(const seat *s, const trial *t, uint64_t index)
{
    uint64_t codes[MOST_RANKS];
    for (int rank = 0; rank < s->size; rank++)
        codes[rank] = input(t, rank, index);
    return reduced(t->type, t->op, codes, s->size);
}

static buffer part_of(buffer b, size_t start, size_t bytes)
{
    b.at += start;
    b.held += start;
    b.wanted += start;
    b.bytes = bytes;
    return b;
}

static void take_both(seat *s, trial *t)
{
    const uint64_t all = (uint64_t)s->size * t->count;
    const size_t share = t->count * width(t->type), mine = (size_t)s->rank * share;
    bool scatters = t->kind == WEFT_REDUCE_SCATTER, gathers = t->kind == WEFT_ALL_GATHER;
    uint64_t sent = scatters || t->kind == WEFT_ALL_TO_ALL ? all : t->count;
    uint64_t received = gathers || t->kind == WEFT_ALL_TO_ALL ? all : t->count;
    if (option(s, t, "in place", option(s, t, "some in place", false, 2), 3) < 2) {
        t->from = take_for(s, t, "from", sent);
        t->to = take_for(s, t, "to", received);
    } else {
        buffer both = take_for(s, t, "to and from", gathers ? received : sent);
        t->from = gathers ? part_of(both, mine, share) : both;
        t->to = scatters ? part_of(both, mine, share) : both;
    }
    fill_input(s, t, t->from.held, 0, sent);
    keep(t->from);
}

static void stage_even(seat *s, trial *t)
{
    const uint64_t mine = (uint64_t)s->rank * t->count;
    bool idle = s->rank != t->root, omits = idle && option(s, t, "null", true, 2);
    request *r = t->call.requests;
    take_both(s, t);
    r->to = omits && t->kind == WEFT_REDUCE ? NULL : t->to.at;
    r->from = omits && t->kind == WEFT_BROADCAST ? NULL : t->from.at;
    if (t->kind == WEFT_BROADCAST)
        fill_from(t, t->root, t->to.wanted, 0, t->count);
    else if (!reduces(t->kind))
        for (int rank = 0; rank < s->size; rank++)
            fill_from(t, rank, t->to.wanted + (size_t)rank * t->count * width(t->type),
                      t->kind == WEFT_ALL_TO_ALL ? mine : 0, t->count);
    else if (t->kind != WEFT_REDUCE || !idle)
        for (uint64_t i = 0; i < t->count; i++)
            store(t->to.wanted, t->type, i,
                  reduced_at(s, t, t->kind == WEFT_REDUCE_SCATTER ? mine + i : i));
}

/* From the seed, so that a graph's replays have other counts in the same buffers. */
static uint64_t share_of(const trial *t, int from, int to)
{
    uint64_t dice = mix(mix(t->seed, (uint64_t)from), (uint64_t)to);
    return t->layout && !roll(&dice, 4) ? 0 : t->count / 2 + roll(&dice, t->count + 1);
}

uint64_t arriving(const seat *s, const trial *t)
{
    uint64_t count = 0;
    for (int rank = 0; rank < s->size; rank++)
        count += share_of(t, rank, s->rank);
    return count;
}

static void stage_uneven(seat *s, trial *t)
{
    const size_t size = width(t->type), table = 8 * (size_t)s->size;
    const uint64_t most = t->count / 2 + t->count + 1;
    buffer counts = take(&s->memory, PLAIN, table, 0, "counts", t->text),
           starts = take(&s->memory, PLAIN, table, 8, "starts", t->text),
           received = take(&s->memory, PLAIN, table, 0, "received", t->text);
    bool packed = option(s, t, "packed", true, 2), told = !option(s, t, "untold", true, 2);
    uint64_t sent = 0, got = 0;
    t->from = take_for(s, t, "from", most * (uint64_t)s->size);
    t->to = take_for(s, t, "to", most * (uint64_t)s->size);
    for (int rank = 0; rank < s->size; rank++) {
        uint64_t out = share_of(t, s->rank, rank), in = share_of(t, rank, s->rank);
        uint64_t start = packed ? sent : most * (uint64_t)(s->size - 1 - rank);
        store(counts.held, WEFT_U64, (uint64_t)rank, out);
        store(starts.held, WEFT_U64, (uint64_t)rank, start);
        fill_input(s, t, t->from.held + start * size, most * (uint64_t)rank, out);
        fill_from(t, rank, t->to.wanted + got * size, most * (uint64_t)s->rank, in);
        if (told)
            store(received.wanted, WEFT_U64, (uint64_t)rank, in);
        sent += out;
        got += in;
    }
    keep(counts);
    keep(starts);
    keep(t->from);
    request *r = t->call.requests;
    r->to = t->to.at;
    r->from = t->from.at;
    r->shares = (weft_shares){0, (uint64_t *)counts.at, packed ? NULL : (uint64_t *)starts.at,
                              told ? (uint64_t *)received.at : NULL,
                              option(s, t, "tight", true, 2) ? got : most * (uint64_t)s->size};
}

static void describe(const seat *s, trial *t, const weft_strand *strand)
{
    snprintf(
        t->text, sizeof t->text,
        "%s of %llu %s, %s, root %d, hidden %u, %s%s, blocks %u, caller %d, placing %d, layout "
        "%#llx; %d ranks, %u strands, rows of %u",
        weft_collective_name(t->kind), (unsigned long long)t->count, weft_type_name(t->type),
        weft_reduction_name(t->op), t->root, t->hidden, weft_algorithm_name(t->algorithm),
        t->any_order ? " in any order" : "", t->blocks, t->by, t->placing,
        (unsigned long long)t->layout, s->size, s->strands, strand->row);
}

void stage(seat *s, trial *t)
{
    weft_strand strand;
    CHECK_OK(weft_collectives_get(s->set, &strand));
    describe(s, t, &strand);
    t->call = (crew){.by = t->by, .count = 1};
    request *r = t->call.requests;
    *r = (request){t->kind, t->type, t->op, t->root, .count = t->count, .flags = flags_of(t)};
    if (t->kind == WEFT_ALL_REDUCE_NORM)
        stage_norm(s, t);
    else if (t->kind == WEFT_ALL_TO_ALL_V)
        stage_uneven(s, t);
    else
        stage_even(s, t);
    r->strand = weft_strand_at(strand, t->strand);
    /* A buffer need not be in the window that is named for it. */
    const arena *arenas = s->memory.arenas;
    if (t->placing != NO_WINDOWS)
        r->strand = weft_strand_with(r->strand, arenas[t->to.in ? t->to.in : FIRST_WINDOW].view,
                                     arenas[t->from.in].view);
}

void judge(seat *s, const trial *t)
{
    if (t->kind == WEFT_ALL_REDUCE_NORM)
        judge_norm(s, t);
}

void run_trials(seat *s, trial *trials, size_t count)
{
    for (trial *t = trials; t < trials + count; t++)
        stage(s, t);
    upload(&s->memory);
    for (trial *t = trials; t < trials + count; t++) {
        if (t->delay > 0)
            test_sleep(t->delay);
        check_status(s, t->text, issue(s, &t->call), WEFT_OK);
        /* Here a kernel has ended already, and its failure can be put down to it. */
        if (!s->stream)
            check_status(s, t->text, settle(s), WEFT_OK);
    }
    check_status(s, trials->text, settle(s), WEFT_OK);
    download(&s->memory);
    for (trial *t = trials; t < trials + count; t++)
        judge(s, t);
    compare(&s->memory, s->rank);
}

void run_trial(seat *s, trial t)
{
    run_trials(s, &t, 1);
}

void expect_failure(seat *s, trial *t, weft_status status)
{
    keep_all(&s->memory);
    upload(&s->memory);
    check_status(s, t->text, call(s, &t->call), status);
    download(&s->memory);
    compare(&s->memory, s->rank);
}
