/* A group's waits for signals, window words and counters. */
#ifndef WEFT_KERNEL_WAIT_H
#define WEFT_KERNEL_WAIT_H

#include "observe.h"

/* `consumed` is the word in which WEFT_MORE keeps its count, so that a replayed graph needs no new
 * arguments. It moves only when the wait succeeds, and a failed wait can be made again. */
WF_FN weft_status wf_watch(weft_group g, weft_channel ch, weft_ref at, uint64_t word,
                           uint64_t consumed, uint64_t what, uint64_t value, uint64_t *seen,
                           weft_flags flags, const char *site)
{
    wf_result result = wf_result_of(WEFT_OK, 0);
    if (wf_leads(g)) {
        bool more = wf_what_compare(what) == WEFT_MORE;
        if (more)
            value += wf_load_own(consumed);
        uint64_t waited = 0;
        result = wf_poll(ch, word, what, value, flags);
        if (WF_UNLIKELY(result.status != WEFT_OK))
            result = wf_linger(ch, word, wf_place_of(at), what, value, flags, &waited, site);
        if (more && result.status == WEFT_OK)
            wf_store_own(consumed, value);
    }
    /* The sync in here hands the leader's acquire to the others. */
    weft_status status = wf_agree(g, result.status);
    if (seen)
        *seen = wf_share(g, result.value);
    return status;
}

WF_FN weft_status wf_refuse_wait(weft_group g, wf_call call, uint32_t slot, weft_compare compare,
                                 uint64_t value, uint64_t *seen)
{
    call.slot = slot;
    call.detail = (uint32_t)compare;
    call.value = value;
    wf_result result = wf_admit_group(g, call);
    result.status = wf_refusal(call.ch, result.status);
    if (seen && result.status < WEFT_INVALID)
        *seen = wf_share(g, result.value);
    return result.status;
}

WF_FN uint64_t wf_cell_index(weft_channel ch, bool counter, uint32_t slot)
{
    return counter ? WF_CHANNEL(ch, signals) + slot : slot;
}

/* This rank's signal or counter, in the first plane. */
WF_FN uint64_t wf_own_cell(weft_channel ch, bool counter, uint32_t slot, bool ok)
{
    return wf_inside(WF_CHANNEL(ch, cells), wf_cell_index(ch, counter, slot) * WF_LINE_BYTES,
                     (uint64_t)slot + 1,
                     counter ? WF_CHANNEL(ch, counters) : WF_CHANNEL(ch, signals), ok);
}

WF_FN weft_status wf_wait_cell(weft_op op, weft_group g, weft_channel ch, int from, uint32_t slot,
                               weft_compare compare, uint64_t value, uint64_t *seen,
                               weft_flags flags, const char *site)
{
    bool counter = op == WEFT_OP_WAIT_COUNTER;
    uint64_t word = wf_own_cell(ch, counter, slot,
                                wf_may_wait(ch, from, flags, (uint32_t)compare <= WEFT_MORE));
    uint64_t consumed = WF_CHANNEL(ch, consumed) + wf_cell_index(ch, counter, slot) * 8;
    if (WF_UNLIKELY(!word))
        return wf_refuse_wait(g, wf_call_of(op, ch, from, flags, site), slot, compare, value, seen);
    return wf_watch(g, ch, wf_nowhere(0), word, consumed, wf_what(op, compare, slot, from), value,
                    seen, flags, site);
}

WF_FN weft_status wf_wait(weft_group g, weft_channel ch, int from, uint32_t slot,
                          weft_compare compare, uint64_t value, uint64_t *seen, weft_flags flags,
                          const char *site)
{
    return wf_wait_cell(WEFT_OP_WAIT, g, ch, from, slot, compare, value, seen, flags, site);
}

WF_FN weft_status wf_wait_more(weft_group g, weft_channel ch, int from, uint32_t slot,
                               uint64_t count, weft_flags flags, const char *site)
{
    return wf_wait(g, ch, from, slot, WEFT_MORE, count, WF_NULL, flags, site);
}

WF_FN weft_status wf_wait_counter(weft_group g, weft_channel ch, uint32_t counter,
                                  weft_compare compare, uint64_t value, uint64_t *seen,
                                  weft_flags flags, const char *site)
{
    return wf_wait_cell(WEFT_OP_WAIT_COUNTER, g, ch, weft_rank(ch), counter, compare, value, seen,
                        flags, site);
}

WF_FN weft_status wf_wait_word(weft_group g, weft_channel ch, int from, weft_ref ref,
                               weft_compare compare, uint64_t value, uint64_t *seen,
                               weft_flags flags, const char *site)
{
    uint64_t word = wf_reach(ch, weft_rank(ch), ref, compare == WEFT_MORE ? 16 : 8, 8,
                             wf_may_wait(ch, from, flags, (uint32_t)compare <= WEFT_MORE));
    if (WF_UNLIKELY(!word))
        return wf_refuse_wait(g, wf_call_at(WEFT_OP_WAIT_WORD, ch, from, ref, 0, flags, site), 0,
                              compare, value, seen);
    return wf_watch(g, ch, ref, word, word + 8, wf_what(WEFT_OP_WAIT_WORD, compare, 0, from), value,
                    seen, flags, site);
}

WF_FN weft_status wf_reset(weft_op op, weft_group g, weft_channel ch, uint32_t slot, uint64_t value,
                           weft_flags flags, const char *site)
{
    bool counter = op == WEFT_OP_COUNTER_RESET;
    uint64_t word = wf_own_cell(ch, counter, slot, wf_flags_fit(ch, flags));
    if (WF_UNLIKELY(!word))
        return wf_refuse_wait(g, wf_call_of(op, ch, weft_rank(ch), flags, site), slot, WEFT_EQ,
                              value, WF_NULL);
    wf_call call = wf_call_of(op, ch, weft_rank(ch), flags, site);
    call.slot = slot;
    call.value = value;
    wf_observe(g, call, WEFT_ROUTE_NONE);
    if (wf_leads(g)) {
        const wf_channel_table *table = wf_table(ch);
        /* Other agents may keep a copy of their own cell, so this one makes up the difference. */
        uint64_t cell = word + table->plane * wf_plane_bytes(table);
        wf_store(cell, wf_set_among_planes(table, cell, value));
        wf_store(table->consumed + wf_cell_index(ch, counter, slot) * 8, value);
    }
    weft_group_sync(g);
    return WEFT_OK;
}

#endif
