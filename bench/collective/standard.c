/* The seven standard collectives, out of place and in place. A size is that of the larger buffer.
 */
#include "stage.h"

#include <string.h>

typedef struct shape {
    const char *name;
    weft_collective kind;
    bool reduces, rooted;
    bool from_all, to_all; /* the buffer has a share for each rank */
} shape;

static const shape shapes[] = {
    {"all_reduce", WEFT_ALL_REDUCE, .reduces = true},
    {"reduce_scatter", WEFT_REDUCE_SCATTER, .reduces = true, .from_all = true},
    {"reduce", WEFT_REDUCE, .reduces = true, .rooted = true},
    {"all_gather", WEFT_ALL_GATHER, .to_all = true},
    {"broadcast", WEFT_BROADCAST, .rooted = true},
    {"all_to_all", WEFT_ALL_TO_ALL, .from_all = true, .to_all = true},
    {"all_to_all_v", WEFT_ALL_TO_ALL_V, .from_all = true, .to_all = true}};

typedef struct call {
    stage *s;
    const shape *is;
    weft_type type;
    void *to, *from;
    void *counts; /* of all_to_all_v */
    uint64_t count;
    weft_flags flags;
} call;

typedef struct figures {
    double microseconds; /* 0 if it was not run */
    uint64_t wrong;
} figures;

static uint64_t shares_of(const call *c)
{
    return c->is->from_all || c->is->to_all ? c->s->ranks : 1;
}

static uint64_t bytes_of(const call *c, uint64_t count)
{
    return count * weft_type_size(c->type);
}

static uint64_t size_for(const call *c, uint64_t count)
{
    return bytes_of(c, count * shares_of(c));
}

static uint64_t size_of(const call *c)
{
    return size_for(c, c->count);
}

static uint64_t count_for(const call *c, uint64_t size)
{
    uint64_t count = size / size_for(c, 1);
    return count ? count : 1;
}

/* In all_to_all_v the shares grow with the distance round the ring, so that they differ, and yet
 * every rank sends and gets the same total. */
static uint64_t share(const call *c, uint32_t from, uint32_t to)
{
    uint64_t ranks = c->s->ranks, distance = (to + ranks - from) % ranks;
    if (c->is->kind != WEFT_ALL_TO_ALL_V)
        return c->count;
    return c->count * (distance + 1) * (distance + 1) / ranks -
           c->count * distance * distance / ranks;
}

/* What the busiest link must carry, over the size. */
static double bus_factor(const call *c)
{
    double ranks = c->s->ranks;
    if (c->is->kind == WEFT_ALL_TO_ALL_V)
        return 1 - (double)share(c, 0, 0) / (double)c->count / ranks;
    return c->is->rooted ? 1 : (c->is->kind == WEFT_ALL_REDUCE ? 2 : 1) * (ranks - 1) / ranks;
}

static bool issue(const void *context)
{
    const call *c = context;
    weft_when when = c->s->when;
    weft_collectives *set = c->s->set;
    weft_reduction op = (weft_reduction)c->s->chosen->reduction;
    int root = (int)c->s->chosen->root;
    weft_shares shares = {.counts = c->counts, .capacity = c->count * c->s->ranks};
    switch (c->is->kind) {
    case WEFT_ALL_REDUCE:
        return fine(
            weft_host_all_reduce(when, set, c->to, c->from, c->count, c->type, op, c->flags));
    case WEFT_REDUCE_SCATTER:
        return fine(
            weft_host_reduce_scatter(when, set, c->to, c->from, c->count, c->type, op, c->flags));
    case WEFT_REDUCE:
        return fine(
            weft_host_reduce(when, set, c->to, c->from, c->count, c->type, op, root, c->flags));
    case WEFT_ALL_GATHER:
        return fine(weft_host_all_gather(when, set, c->to, c->from, c->count, c->type, c->flags));
    case WEFT_BROADCAST:
        return fine(
            weft_host_broadcast(when, set, c->to, c->from, c->count, c->type, root, c->flags));
    case WEFT_ALL_TO_ALL:
        return fine(weft_host_all_to_all(when, set, c->to, c->from, c->count, c->type, c->flags));
    default:
        return fine(weft_host_all_to_all_v(when, set, c->to, c->from, &shares, c->type, c->flags));
    }
}

static bool copy(const void *context)
{
    const call *c = context;
    return c->s->run->copy(c->s->when, c->to, c->from, size_of(c));
}

static bool upload_counts(const call *c)
{
    const stage *s = c->s;
    uint64_t counts[WEFT_MAX_RANKS];
    for (uint32_t to = 0; to < s->ranks; to++)
        counts[to] = share(c, s->me, to);
    return s->run->copy(s->when, c->counts, counts, s->ranks * sizeof *counts) &&
           s->run->finish(s->when);
}

static bool spoil(const call *c)
{
    return stage_spoil(c->s, c->to, c->count * (c->is->to_all ? c->s->ranks : 1), c->type);
}

static bool check_result(const call *c, pattern inputs)
{
    const stage *s = c->s;
    chore work = {CHECK, inputs, c->to, .count = c->count, .source = s->chosen->root};
    if (c->is->kind == WEFT_REDUCE && s->me != s->chosen->root)
        return true;
    if (!c->is->to_all) {
        work.first = c->is->from_all ? s->me * c->count : 0;
        return stage_perform(s, work);
    }
    for (work.source = 0; work.source < s->ranks; work.source++) {
        work.count = share(c, work.source, s->me);
        work.first = 0;
        for (uint32_t before = 0; c->is->from_all && before < s->me; before++)
            work.first += share(c, work.source, before);
        if (!stage_perform(s, work))
            return false;
        work.at = (char *)work.at + bytes_of(c, work.count);
    }
    return true;
}

/* In place, a call changes the next one's input, so only the first is checked. */
static bool measure_call(const call *c, bool in_place, figures *found)
{
    stage *s = c->s;
    pattern inputs = stage_new_inputs(s, c->type, c->is->reduces ? s->chosen->reduction : MOVED);
    chore fill = {FILL, inputs, c->from, .count = c->count * (c->is->from_all ? s->ranks : 1),
                  .source = s->me};
    return spoil(c) && stage_perform(s, fill) && issue(c) && check_result(c, inputs) &&
           (in_place || spoil(c)) &&
           stage_time(s, (workload){issue, c, size_of(c)}, &found->microseconds) &&
           (in_place || check_result(c, inputs)) && stage_count_wrong(s, &found->wrong);
}

static call made_in_place(call c)
{
    uint64_t own = bytes_of(&c, c.s->me * c.count);
    if (c.is->kind == WEFT_ALL_GATHER)
        c.from = (char *)c.to + own;
    else
        c.to = (char *)c.from + (c.is->kind == WEFT_REDUCE_SCATTER ? own : 0);
    return c;
}

static bool report(const call *c, weft_plan plan, figures out, figures in, double copy_time)
{
    const options *o = c->s->chosen;
    double kilobytes = (double)size_of(c) / 1e3, bus = bus_factor(c);
    double out_rate = kilobytes / out.microseconds;
    double in_time = in.microseconds > 0 ? in.microseconds : NAN, in_rate = kilobytes / in_time;
    const table_cell cells[] = {
        count_cell("bytes", "size (B)", size_of(c)),
        count_cell("count", "count", c->count),
        shown(word_cell("type", type_names[c->type])),
        shown(word_cell("redop", c->is->reduces ? reduction_names[o->reduction] : "none")),
        whole_cell("root", "root", c->is->rooted ? (double)o->root : -1),
        under("out-of-place", real_cell("out_of_place_us", "time (us)", out.microseconds)),
        real_cell("out_of_place_algbw", "algbw (GB/s)", out_rate),
        real_cell("out_of_place_busbw", "busbw (GB/s)", out_rate * bus),
        whole_cell("out_of_place_wrong", "#wrong", (double)out.wrong),
        under("in-place", real_cell("in_place_us", "time (us)", in_time)),
        real_cell("in_place_algbw", "algbw (GB/s)", in_rate),
        real_cell("in_place_busbw", "busbw (GB/s)", in_rate * bus),
        whole_cell("in_place_wrong", "#wrong", isnan(in_time) ? NAN : (double)in.wrong),
        shown(word_cell("algorithm", algorithm_names[plan.algorithm])),
        whole_cell("blocks", "blocks", plan.blocks),
        real_cell("copy_us", "copy (us)", copy_time)};
    return stage_report(c->s, "", weft_collectives_channels(c->s->set), cells,
                        COUNT(cells) - !o->copy);
}

static bool measure_size(call c)
{
    stage *s = c.s;
    bool uneven = c.is->kind == WEFT_ALL_TO_ALL_V;
    double copy_time = 0;
    if (uneven && !upload_counts(&c))
        return false;
    if (s->chosen->copy && !(stage_spoil(s, c.from, c.count * shares_of(&c), c.type) &&
                             stage_time_copies(s, (workload){copy, &c, size_of(&c)}, &copy_time)))
        return false;
    for (size_t variant = 0; variant < stage_variants(s); variant++) {
        weft_plan plan;
        figures out = {0}, in = {0};
        if (!stage_plan(s, variant, c.is->kind, c.count, c.type, &c.flags, &plan))
            continue;
        call same = made_in_place(c);
        if (!measure_call(&c, false, &out) || (!uneven && !measure_call(&same, true, &in)) ||
            !report(&c, plan, out, in, copy_time))
            return false;
    }
    return true;
}

bool measure_collective(const rank *self)
{
    stage s;
    sizes list = collective_sizes(self->chosen, 8, 16 << 20);
    call c = {&s, shapes, .type = type_or(self->chosen, WEFT_F32)};
    while (strcmp(c.is->name, self->benchmark) != 0)
        c.is++;
    if (!stage_open(&s, self, 0))
        return stage_close(&s, false);
    uint64_t most = size_for(&c, count_for(&c, list.bytes[list.count - 1]));
    const buffer buffers[] = {
        {&c.from, most}, {&c.to, most}, {&c.counts, s.ranks * sizeof(uint64_t)}};
    bool passed = stage_allocate(&s, buffers, COUNT(buffers)) && stage_create_set(&s);
    for (size_t i = 0; passed && i < list.count; i++)
        if (count_for(&c, list.bytes[i]) > c.count) {
            c.count = count_for(&c, list.bytes[i]);
            announce_size(self, "", size_of(&c), i, list.count);
            passed = measure_size(c);
        }
    return stage_close(&s, passed);
}
