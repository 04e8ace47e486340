/* The bytes that pass between ranks, against their formulas. */
#include "mixture.h"
#include "properties.h"
#include "trial.h"

/* What tells a peer about a call, without and with the place of the buffers. */
#define HEADER 16
#define WINDOW_HEADER 40

typedef struct traffic {
    uint64_t copied, in_packets;
} traffic;

static traffic team_traffic(seat *s, weft_channels *channels, int route)
{
    uint64_t copied = test_statistics(channels, WEFT_ANY, WEFT_OP_PUT, route).bytes +
                      test_statistics(channels, WEFT_ANY, WEFT_OP_GET, route).bytes;
    uint64_t packed = test_statistics(channels, WEFT_ANY, WEFT_OP_PACKET_PUT, route).bytes;
    traffic all = {team_total(s, copied), 0};
    all.in_packets = team_total(s, packed);
    CHECK_OK(weft_channels_reset_statistics(channels));
    return all;
}

static void check_bytes(const char *context, uint64_t got, uint64_t least, uint64_t most)
{
    if (got < least || got > most)
        test_fail(__FILE__, __LINE__, "%llu bytes, not %llu to %llu: %s", (unsigned long long)got,
                  (unsigned long long)least, (unsigned long long)most, context);
}

static void check_flat(seat *s, trial t, uint64_t times)
{
    const uint64_t n = (uint64_t)s->size, data = times * t.count * width(t.type);
    bool packets = t.algorithm == WEFT_PACKETS;
    weft_plan plan;
    CHECK_OK(plan_of(s, &t, &plan));
    run_trials(s, &t, 1);
    traffic got = team_traffic(s, weft_collectives_channels(s->set), WEFT_ANY);
    uint64_t headers = n * (n - 1) * plan.blocks, packed = packets ? data : 0;
    check_bytes(t.text, got.copied, data - packed, data - packed);
    check_bytes(t.text, got.in_packets, packed + headers * HEADER,
                packed + headers * (packets || t.placing == NO_WINDOWS ? HEADER : WINDOW_HEADER));
}

void bytes_match_their_formulas(seat *s)
{
    const uint64_t n = (uint64_t)s->size;
    const struct {
        weft_collective kind;
        weft_algorithm algorithm;
        uint64_t times;
    } formulas[] = {{WEFT_ALL_REDUCE, WEFT_PACKETS, n * (n - 1)},
                    {WEFT_ALL_REDUCE, WEFT_ONE_SHOT, n * (n - 1)},
                    {WEFT_ALL_REDUCE, WEFT_TWO_SHOT, 2 * (n - 1)},
                    {WEFT_REDUCE_SCATTER, WEFT_PACKETS, n * (n - 1)},
                    {WEFT_REDUCE_SCATTER, WEFT_ONE_SHOT, n * (n - 1)},
                    {WEFT_ALL_GATHER, WEFT_PACKETS, n * (n - 1)},
                    {WEFT_ALL_GATHER, WEFT_ONE_SHOT, n * (n - 1)},
                    {WEFT_ALL_TO_ALL, WEFT_PACKETS, n * (n - 1)},
                    {WEFT_ALL_TO_ALL, WEFT_ONE_SHOT, n * (n - 1)},
                    {WEFT_BROADCAST, WEFT_ONE_SHOT, n - 1},
                    {WEFT_BROADCAST, WEFT_TWO_SHOT, n - 1},
                    {WEFT_REDUCE, WEFT_ONE_SHOT, n - 1}};
    open_set(s, (weft_collectives_options){.strands = 2, .chunk_bytes = 2048, .statistics = 1});
    for (size_t i = 0; i < 3 * COUNT(formulas); i++) {
        uint64_t count = 1 + roll(&s->dice, s->how->largest / 4);
        trial t = plain_trial(s, formulas[i / 3].kind, WEFT_U32, count);
        t.algorithm = formulas[i / 3].algorithm;
        t.placing = i % 3;
        t.layout = t.placing == ANYWHERE ? t.seed : 0;
        if (t.kind == WEFT_BROADCAST || t.kind == WEFT_REDUCE)
            t.root = (int)roll(&s->dice, n);
        check_flat(s, t, formulas[i / 3].times);
    }
}

static uint64_t team_bytes(seat *s, int op)
{
    return team_total(
        s, test_statistics(weft_collectives_channels(s->set), WEFT_ANY, op, WEFT_ANY).bytes);
}

void the_switch_carries_each_byte_once(seat *s)
{
    const uint64_t n = (uint64_t)s->size;
    const struct {
        weft_collective kind;
        uint64_t loads, stores;
    } formulas[] = {{WEFT_ALL_REDUCE, 1, 1},
                    {WEFT_REDUCE_SCATTER, n, 0},
                    {WEFT_ALL_GATHER, 0, n},
                    {WEFT_BROADCAST, 0, 1}};
    open_set(s, (weft_collectives_options){.strands = 2, .chunk_bytes = 2048, .statistics = 1});
    for (size_t i = 0; i < 2 * COUNT(formulas); i++) {
        trial t = plain_trial(s, formulas[i / 2].kind, WEFT_U32, 1 + roll(&s->dice, 6000));
        t.algorithm = WEFT_SWITCH;
        t.placing = i % 2 ? IN_WINDOWS : NO_WINDOWS;
        run_trials(s, &t, 1);
        const uint64_t loaded = formulas[i / 2].loads * t.count * 4,
                       stored = formulas[i / 2].stores * t.count * 4;
        check_bytes(t.text, team_bytes(s, WEFT_OP_MULTICAST_LOAD_REDUCE), loaded, loaded);
        check_bytes(t.text, team_bytes(s, WEFT_OP_MULTICAST_STORE), stored, stored);
        check_bytes(t.text, team_traffic(s, weft_collectives_channels(s->set), WEFT_ANY).copied, 0,
                    0);
    }
}

void two_levels_spare_the_network(seat *s)
{
    const uint64_t n = (uint64_t)s->size, others = (uint64_t)s->how->hosts - 1;
    const struct {
        weft_collective kind;
        uint64_t times;
    } formulas[] = {{WEFT_ALL_REDUCE, 2 * others},
                    {WEFT_ALL_GATHER, n * others},
                    {WEFT_REDUCE_SCATTER, n * others},
                    {WEFT_BROADCAST, others},
                    {WEFT_REDUCE, others}};
    open_set(s, (weft_collectives_options){.strands = 2, .chunk_bytes = 2048, .statistics = 1});
    for (size_t i = 0; i < 2 * COUNT(formulas); i++) {
        trial t = plain_trial(s, formulas[i / 2].kind, WEFT_U32, 1 + roll(&s->dice, 6000));
        bool rooted = t.kind == WEFT_BROADCAST || t.kind == WEFT_REDUCE;
        t.algorithm = WEFT_TWO_LEVEL;
        t.placing = i % 2 ? IN_WINDOWS : NO_WINDOWS;
        t.root = rooted ? (int)roll(&s->dice, n) : 0;
        run_trials(s, &t, 1);
        uint64_t bytes = formulas[i / 2].times * t.count * 4;
        traffic got = team_traffic(s, weft_collectives_channels(s->set),
                                   s->how->nic ? WEFT_ROUTE_MLX5 : WEFT_ROUTE_PROXY);
        check_bytes(t.text, got.copied, rooted ? 1 : bytes, bytes);
    }
}

void tokens_cross_once(seat *s)
{
    mixture m = plain_mixture(s);
    m.options.hidden = 4096;
    m.options.statistics = 1;
    open_experts(s, m.options);
    const uint64_t row = 2 * (uint64_t)m.options.hidden;
    uint64_t rows = 0, choices = 0;
    for (uint32_t token = 0; token < tokens_of(&m, s->rank); token++) {
        uint32_t reached = 0;
        for (uint32_t k = 0; k < m.options.top_k; k++) {
            int owner = owner_of(s, &m, choice_of(s, &m, s->rank, token, k));
            reached |= owner >= 0 && owner != s->rank ? 1U << owner : 0;
            choices += owner >= 0 && owner != s->rank;
        }
        rows += (uint64_t)__builtin_popcount(reached);
    }
    stage_mixture(s, &m);
    upload(&s->memory);
    for (uint32_t step = DISPATCH_SEND; step <= COMBINE_RECEIVE; step += 2) {
        check_status(s, m.text, take_step(s, &m, step), WEFT_OK);
        check_status(s, m.text, take_step(s, &m, step + 1), WEFT_OK);
        traffic got = team_traffic(s, weft_experts_channels(s->experts), WEFT_ANY);
        uint64_t bytes = team_total(s, step == DISPATCH_SEND ? rows : choices) * row;
        /* All the routing tables together are smaller than one more row. */
        check_bytes(m.text, got.copied + got.in_packets, bytes, bytes + row - 1);
    }
    download(&s->memory);
    compare(&s->memory, s->rank);
}
