/* What the sweeps run, on a CPU thread or in a kernel. The includer defines nanoseconds(). */
#ifndef BENCH_TRAFFIC_LOOPS_H
#define BENCH_TRAFFIC_LOOPS_H

#include "traffic.h"

/* So that the operation and the group are constants in each copy of a loop. */
#define SPECIALIZED WEFT_FN __attribute__((always_inline))

/* Both multiplications and the shift are one to one, so no two indices share a place. */
SPECIALIZED uint64_t offset_of(traffic t, uint64_t index)
{
    if (t.scatter) {
        index = (index + t.seed) * 0x9e3779b97f4a7c15U & (t.places - 1);
        index = (index ^ index >> t.scatter) * 0xd1342543de82ef95U & (t.places - 1);
    }
    return index * t.bytes;
}

SPECIALIZED uint64_t pattern(traffic t, int sender, uint64_t offset)
{
    return (offset + t.seed + (sender != 0)) * 0x9e3779b97f4a7c15U;
}

WEFT_FN bool is_atomic(operation op)
{
    return op >= OP_atomic;
}

WEFT_FN void fault(traffic t, bool wrong)
{
    if (wrong)
        t.out->wrong = 1;
}

/* Visits the words that a run reaches: to set them up, or to `check` them. */
WEFT_FN void visit(traffic t, bool check)
{
    int me = weft_rank(t.ch);
    char *from = (char *)weft_pointer(t.from, me), *to = (char *)weft_pointer(t.to, me);
    uint64_t groups = (uint64_t)t.blocks * t.groups, words = t.bytes / 8;
    EACH_I(t.op == OP_notify ? 0 : (t.rounds < t.turns ? t.rounds : t.turns) * groups * words) {
        uint64_t offset = t.scatter ? offset_of(t, i / words) + i % words * 8 : i * 8;
        uint64_t times = is_atomic(t.op) ? (t.rounds - 1 - i / groups) / t.turns + 1 : 1;
        if (check && t.receives)
            fault(t, *(uint64_t *)(to + offset) != times * pattern(t, t.partner, offset));
        if (!check && t.receives && is_atomic(t.op))
            *(uint64_t *)(to + offset) = 0;
        if (!check && t.sends)
            *(uint64_t *)(from + offset) = pattern(t, me, offset);
    }
}

WEFT_FN void prepare(traffic t)
{
    uint32_t slots = SLOT_FIRST + (t.blocks + t.channels - 1) / t.channels;
    visit(t, false);
    EACH_I((uint64_t)t.channels *slots)
        fault(t, weft_signal_reset(weft_thread(), weft_channel_at(t.ch, (uint32_t)i / slots),
                                   (uint32_t)i % slots, 0));
}

WEFT_FN void verify(traffic t)
{
    visit(t, true);
}

/* The target's side: it waits until every block has finished, and counts their signals. */
WEFT_FN void await(traffic t)
{
    bool signals = t.op == OP_signal || t.op == OP_notify;
    for (uint32_t block = 0; block < t.blocks; block++) {
        weft_channel ch = weft_channel_at(t.ch, block % t.channels);
        uint32_t sharers = (t.blocks - 1 - block % t.channels) / t.channels + 1;
        uint64_t seen = 0;
        fault(t, weft_wait(weft_block(), ch, t.partner, SLOT_DONE, WEFT_GE, sharers, NULL) ||
                     weft_wait(weft_block(), ch, t.partner, SLOT_FIRST + block / t.channels,
                               WEFT_GE, 0, &seen) ||
                     seen != (signals ? t.rounds * t.groups : 0));
    }
}

/* Where a group is in its run. */
typedef struct lane {
    weft_channel ch;
    uint32_t block, slot;
    uint64_t first, turn, lap;
} lane;

SPECIALIZED lane lane_of(traffic t, weft_group g)
{
    uint32_t block = t.block + weft_block_index();
    uint32_t group = weft_group_rank(weft_block()) / weft_group_size(g);
    lane l = {weft_channel_at(t.ch, block % t.channels), block, SLOT_FIRST + block / t.channels,
              (uint64_t)block * t.groups + group,        0,     0};
    return l;
}

/* Issues the lane's next operation. False if it failed, or fetched the wrong value. */
SPECIALIZED bool issue(traffic t, weft_group g, operation op, lane *l)
{
    uint64_t offset = offset_of(t, l->turn * t.blocks * t.groups + l->first);
    uint64_t value = pattern(t, weft_rank(t.ch), offset), before = l->lap * value, old = 0;
    weft_ref to = weft_at(t.to, offset), from = weft_at(t.from, offset);
    if (++l->turn == t.turns) {
        l->turn = 0;
        l->lap++;
    }
    switch (op) {
    case OP_put:
        return !weft_put(g, l->ch, t.partner, to, from, t.bytes, weft_no_signal());
    case OP_get:
        return !weft_get(g, l->ch, t.partner, to, from, t.bytes);
    case OP_signal:
        return !weft_put(g, l->ch, t.partner, to, from, t.bytes, weft_signal_add(l->slot, 1),
                         t.flags);
    case OP_value:
        return !weft_put_value(g, l->ch, t.partner, to, value, 8, weft_no_signal());
    case OP_notify:
        return !weft_notify(g, l->ch, t.partner, weft_signal_add(l->slot, 1), t.flags);
    case OP_atomic:
        return !weft_atomic64(g, l->ch, t.partner, to, WEFT_ADD, value, NULL);
    case OP_fetch:
        return !weft_atomic64(g, l->ch, t.partner, to, WEFT_ADD, value, &old) && old == before;
    default:
        return !weft_compare_swap64(g, l->ch, t.partner, to, before, before + value, &old) &&
               old == before;
    }
}

SPECIALIZED bool stream_of(traffic t, weft_group g, operation op, lane l)
{
    for (uint64_t round = 0; round < t.rounds; round++)
        if (!issue(t, g, op, &l))
            return false;
    return true;
}

/* One operation and its completion; or for signals, one each way, of which rank 0's is first. */
SPECIALIZED bool complete(traffic t, weft_group g, operation op, lane *l, uint64_t round)
{
    if (op == OP_signal || op == OP_notify) {
        bool serves = weft_rank(t.ch) == 0;
        return (serves || !weft_wait(g, l->ch, t.partner, l->slot, WEFT_GE, round, NULL)) &&
               issue(t, g, op, l) &&
               (!serves || !weft_wait(g, l->ch, t.partner, l->slot, WEFT_GE, round, NULL));
    }
    if (!issue(t, g, op, l))
        return false;
    return op >= OP_fetch || !(op == OP_get ? weft_flush(g, l->ch) : weft_quiet(g, l->ch));
}

/* Block 0 keeps its stamps in the pad: writing to the host would slow a GPU's fences. */
SPECIALIZED bool one_by_one_of(traffic t, weft_group g, operation op, lane l)
{
    uint64_t *stamps = (uint64_t *)weft_pointer(weft_pad(t.from), weft_rank(t.ch)), count = 0;
    bool stamping = l.block == 0 && weft_group_rank(g) == 0;
    for (uint64_t round = 1, left = t.batch; round <= t.rounds; round++) {
        if (!complete(t, g, op, &l, round))
            return false;
        if (--left)
            continue;
        left = t.batch;
        if (stamping)
            stamps[count++] = nanoseconds();
    }
    while (count-- > 0)
        t.out->stamps[count] = stamps[count];
    return true;
}

#define CASE_OF(name)                                                                      \
    case OP_##name:                                                                        \
        fine = singly ? one_by_one_of(t, g, OP_##name, l) : stream_of(t, g, OP_##name, l); \
        break;

/* The origin's side, and the target's too in a rally. */
SPECIALIZED void originate(traffic t, weft_group g, bool singly)
{
    lane l = lane_of(t, g);
    bool fine = false;
    uint64_t start = nanoseconds();
    weft_group_sync(weft_block());
    switch (t.op) {
        OPERATIONS(CASE_OF)
    default:
        break;
    }
    weft_group_sync(weft_block());
    fault(t, weft_quiet(weft_block(), l.ch) || !fine);
    if (weft_group_rank(weft_block()) == 0) {
        t.out->ends[l.block] = nanoseconds();
        t.out->starts[l.block] = start;
    }
    if (!t.rallies)
        fault(t, weft_notify(weft_block(), l.ch, t.partner, weft_signal_add(SLOT_DONE, 1)));
}

#endif
