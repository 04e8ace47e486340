/* Which trials are valid, and random ones among those. */
#include "trial.h"

static int host_of(const seat *s, int rank)
{
    weft_team_peer peer = {0};
    CHECK_OK(weft_team_query_peer(s->team, rank, &peer));
    return peer.host;
}

/* Equal hosts of two ranks or more, dealt in runs or round-robin. */
static bool has_two_levels(const seat *s)
{
    int hosts = 0;
    for (int rank = 0; rank < s->size; rank++)
        hosts += host_of(s, rank) == rank;
    if (hosts < 2 || hosts == s->size || s->size % hosts)
        return false;
    bool in_runs = true, round_robin = true;
    for (int rank = 0; rank < s->size; rank++) {
        in_runs &= host_of(s, rank) == rank - rank % (s->size / hosts);
        round_robin &= host_of(s, rank) == rank % hosts;
    }
    return in_runs || round_robin;
}

static bool is_offered(const seat *s, const trial *t)
{
    bool combines = reduces(t->kind);
    bool may_reorder = !combines || !is_float(t->type) || t->any_order;
    bool to_all = t->kind >= WEFT_ALL_TO_ALL;
    switch (t->algorithm) {
    case WEFT_PACKETS:
        return t->kind != WEFT_ALL_TO_ALL_V;
    case WEFT_TWO_SHOT:
        return !to_all && t->kind != WEFT_REDUCE_SCATTER && t->kind != WEFT_ALL_GATHER;
    case WEFT_SWITCH:
        return !to_all && may_reorder && !has_two_levels(s) &&
               (!combines || (t->type <= WEFT_F64 && t->op < WEFT_PRODUCT));
    case WEFT_TWO_LEVEL:
        return !to_all && may_reorder && !(combines && t->op == WEFT_AVERAGE) && has_two_levels(s);
    default:
        return true;
    }
}

weft_status promised(const seat *s, const trial *t)
{
    if (t->kind == WEFT_ALL_REDUCE_NORM && (t->type < WEFT_F16 || t->type > WEFT_F32))
        return WEFT_INVALID;
    if (reduces(t->kind) && !can_reduce(t->type, t->op))
        return WEFT_INVALID;
    return is_offered(s, t) ? WEFT_OK : WEFT_UNSUPPORTED;
}

/* Small, or next to a multiple of a chunk, or anything. */
static uint64_t random_count(seat *s, uint64_t most, size_t size)
{
    uint64_t count = roll(&s->dice, most + 1);
    switch (roll(&s->dice, 5)) {
    case 0:
        return count % 20;
    case 1:
        return count % 400;
    case 2:
        count -= count % (512 / size);
        return count ? count - 1 + roll(&s->dice, 3) : 0;
    default:
        return count;
    }
}

static void draw_size(seat *s, trial *t)
{
    bool for_each =
        t->kind == WEFT_REDUCE_SCATTER || t->kind == WEFT_ALL_GATHER || t->kind >= WEFT_ALL_TO_ALL;
    uint64_t most = s->how->largest / width(t->type) / (for_each ? (size_t)s->size : 1);
    /* One thread of a GPU is slow. */
    most /= t->by == BY_THREAD ? 8 : 1;
    t->count = random_count(s, most, width(t->type));
    if (t->kind == WEFT_ALL_REDUCE_NORM) {
        t->hidden = (uint32_t)(t->count / 2 ? t->count / 2 : 1);
        t->count = roll(&s->dice, (most / t->hidden < 20 ? most / t->hidden : 20) + 1);
    }
}

trial plain_trial(seat *s, weft_collective kind, weft_type type, uint64_t count)
{
    return (trial){.kind = kind,
                   .type = type,
                   .count = count,
                   .by = HOST_ON_STREAM,
                   .values = kind == WEFT_ALL_REDUCE_NORM ? ORDINARY : WILD,
                   .seed = roll(&s->dice, UINT32_MAX)};
}

trial random_trial(seat *s)
{
    uint64_t *dice = &s->dice;
    trial t = plain_trial(s, roll(dice, 5) ? roll(dice, KINDS) : WEFT_ALL_REDUCE, WEFT_U32, 0);
    /* The algorithm goes first, or those with few types would seldom come up. */
    for (int tries = 0; !tries || promised(s, &t) != WEFT_OK; tries++) {
        if (tries % 32 == 0)
            t.algorithm = roll(dice, ALGORITHMS);
        t.type = roll(dice, 2) ? roll(dice, ALL_TYPES) : WEFT_F16 + roll(dice, 3);
        t.op = t.kind < WEFT_ALL_REDUCE_NORM && roll(dice, 3) ? roll(dice, ALL_REDUCTIONS) : 0;
        t.any_order = !roll(dice, 4);
    }
    t.values = t.any_order ? EXACT : t.values;
    t.root =
        t.kind == WEFT_REDUCE || t.kind == WEFT_BROADCAST ? (int)roll(dice, (uint64_t)s->size) : 0;
    t.by = random_caller(s);
    if (t.by >= BY_BLOCK)
        t.strand = roll(dice, s->strands);
    else
        t.blocks = roll(dice, 2) ? 0 : roll(dice, 4);
    t.placing = roll(dice, ANYWHERE + 1);
    t.layout = roll(dice, UINT32_MAX);
    draw_size(s, &t);
    return t;
}

void open_random_set(seat *s)
{
    const size_t chunks[] = {512, 512, 1536, 4096, 0};
    weft_collectives_options options = {.chunk_bytes = chunks[roll(&s->dice, COUNT(chunks))]};
    options.strands = 1 + roll(&s->dice, MOST_GROUPS);
    options.statistics = !roll(&s->dice, 4) && s->rank % 2;
    open_set(s, options);
}

void run_random_trials(seat *s, int count)
{
    trial trials[4];
    for (int batch = 0; count > 0; count -= batch) {
        batch = 1 + (int)roll(&s->dice, COUNT(trials));
        for (int i = 0; i < batch; i++)
            trials[i] = random_trial(s);
        run_trials(s, trials, (size_t)batch);
    }
}

void expect_broken(seat *s, weft_status status)
{
    for (int i = 0; i < 3; i++) {
        trial t = random_trial(s);
        stage(s, &t);
        CHECK_OK(weft_team_clear(s->team));
        expect_failure(s, &t, status);
    }
}
