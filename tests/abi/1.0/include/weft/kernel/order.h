/* Flush, quiet, fence, sync and barrier. */
#ifndef WEFT_KERNEL_ORDER_H
#define WEFT_KERNEL_ORDER_H

#include "ring.h"

/* Syncs, and waits for the ring if any lane uses it. */
WF_FN weft_status wf_settle(weft_op op, weft_group g, weft_channel ch, int peer, weft_flags flags,
                            const char *site)
{
    weft_group_sync(g);
    if (WF_LIKELY(!(ch.id & WF_ID_POSTS)))
        return WEFT_OK;
    weft_status status = WEFT_OK;
    if (wf_leads(g)) {
        wf_call call = wf_call_of(op, ch, peer, flags, site);
        status = wf_drain(&call, op == WEFT_OP_FLUSH ? WF_FIELD(wf_ring, flushed)
                                                     : WF_FIELD(wf_ring, done));
    }
    return wf_agree(g, status);
}

/* In every thread, since any may make the later access, and full, since that may be a get. */
WF_FN void wf_fence_for(weft_op op)
{
    if (op != WEFT_OP_FLUSH)
        wf_fence_full();
}

/* A direct copy is flushed once every thread of the group has done its part. A fence drains the
 * ring, since later stores through window pointers could overtake it. */
WF_FN weft_status wf_put_in_order(weft_op op, weft_group g, weft_channel ch, int peer, bool ok,
                                  weft_flags flags, const char *site)
{
    ok = wf_both(ok, wf_flags_fit(ch, flags));
    if (WF_LIKELY(!wf_strays(ch, ok, WF_ID_POSTS))) {
        weft_group_sync(g);
        wf_fence_for(op);
        return WEFT_OK;
    }
    wf_call call = wf_call_of(op, ch, peer, flags, site);
    if (!ok)
        return wf_refuse(g, call);
    wf_observe(g, call, WEFT_ROUTE_NONE);
    weft_status status = wf_settle(op, g, ch, peer, flags, site);
    wf_fence_for(op);
    return status;
}

WF_FN weft_status wf_complete(weft_op op, weft_group g, weft_channel ch, weft_flags flags,
                              const char *site)
{
    return wf_put_in_order(op, g, ch, weft_rank(ch), wf_usable(ch.id), flags, site);
}

WF_FN weft_status wf_fence(weft_group g, weft_channel ch, int peer, weft_flags flags,
                           const char *site)
{
    return wf_put_in_order(WEFT_OP_FENCE, g, ch, peer, wf_reaches(ch.id, peer), flags, site);
}

/* Whether one store through the switch brings a rank's epoch to all. */
WF_FN bool wf_meets_by_switch(weft_channel ch)
{
    return WF_MULTIMEM && (ch.id & (WF_ID_SWITCH | WF_ID_POSTS)) == WF_ID_SWITCH;
}

/* A thread's part of a meeting beyond its first peer, and what goes by the switch.
 * `peer` is that first peer, `bytes` the step to the next, `slot` the index, `value` the epoch and
 * `expected` the time waited. */
WF_COLD weft_status wf_meet_others(wf_call *call)
{
    const wf_channel_table *table = wf_table(call->ch);
    int first = call->peer, step = (int)call->bytes, ranks = weft_size(call->ch);
    uint64_t row = call->slot * wf_row_bytes((uint64_t)ranks);
    if (wf_meets_by_switch(call->ch) && first == 0) {
        /* The peers read this word, and older GPUs' code writes it, at its own addresses. */
        wf_fence_alias();
        wf_multimem_raise(table->multicast_arrivals + row + 8 * (uint64_t)weft_rank(call->ch),
                          false, call->value);
    }
    WF_NO_UNROLL
    for (int peer = first + step; peer < ranks && !wf_meets_by_switch(call->ch); peer += step) {
        uint64_t theirs = wf_lane_to(call->ch, peer).arrivals;
        if (theirs)
            wf_store(theirs + row + 8 * (uint64_t)weft_rank(call->ch), call->value);
    }
    weft_status status = WEFT_OK;
    WF_NO_UNROLL
    for (int peer = first + step; peer < ranks && status == WEFT_OK; peer += step) {
        wf_store_own(table->epochs + row + 8 * (uint64_t)peer, call->value);
        status = wf_spin(call->ch, table->arrivals + row + 8 * (uint64_t)peer,
                         wf_what(call->op, WEFT_GE, call->slot, peer), call->value, call->flags,
                         &call->expected, call->site)
                     .status;
    }
    return status;
}

/* Before that, the same thread's arrivals that go by the ring. */
WF_COLD weft_status wf_post_arrivals(wf_call *call)
{
    weft_status status = WEFT_OK;
    call->remote.offset = call->slot;
    WF_NO_UNROLL
    for (; call->peer < weft_size(call->ch) && status == WEFT_OK; call->peer += (int)call->bytes)
        if (!wf_lane_to(call->ch, call->peer).arrivals)
            status = wf_has_nic(call->ch) ? wf_drive(call, WF_DRIVE_WORD).status
                                          : wf_post(call, (uint32_t)call->op).status;
    if (!wf_has_nic(call->ch))
        wf_hasten(call, WF_AT_ONCE);
    return status;
}

/* Each rank writes its epoch to every other, and waits for theirs: one hop, and no atomics, so it
 * holds between any agents. Thread i of the group deals with ranks i, i + size, and so on. */
WF_FN weft_status wf_meet(weft_op op, weft_group g, weft_channel ch, uint32_t index,
                          weft_flags flags, const char *site)
{
    uint32_t ranks = (uint32_t)weft_size(ch), first = weft_group_rank(g), step = weft_group_size(g);
    uint64_t row = index * wf_row_bytes(ranks), count = WF_CHANNEL(ch, barriers),
             need = (uint64_t)index + 1;
    bool ok = wf_both(wf_flags_fit(ch, flags), wf_usable(ch.id));
    uint64_t epochs = wf_inside(WF_CHANNEL(ch, epochs), row + 8 * (uint64_t)first, need, count, ok);
    uint64_t arrival =
        wf_inside(WF_CHANNEL(ch, arrivals), row + 8 * (uint64_t)first, need, count, ok);
    uint64_t theirs =
        wf_inside(wf_lane_to(ch, (int)first).arrivals, row + 8 * (uint64_t)weft_rank(ch), need,
                  count, wf_both(ok, !wf_meets_by_switch(ch)));
    weft_status status = WEFT_OK;
    if (WF_UNLIKELY(wf_strays(ch, epochs, WF_ID_POSTS))) {
        wf_call call = wf_call_of(op, ch, weft_rank(ch), flags, site);
        call.slot = index;
        if (!epochs)
            return wf_refuse(g, call);
        wf_observe(g, call, ch.id & WF_ID_POSTS ? wf_far_route(&call) : WEFT_ROUTE_DIRECT);
        if (op == WEFT_OP_BARRIER &&
            (status = wf_settle(op, g, ch, weft_rank(ch), flags, site)) != WEFT_OK)
            return status;
    }
    weft_group_sync(g);

    uint64_t epoch = 0;
    if (first < ranks) {
        uint64_t waited = 0;
        epoch = wf_load_own(epochs) + 1;
        /* Pairs with each peer's acquire of its word below. */
        if (op == WEFT_OP_BARRIER)
            wf_fence_release();
        if (theirs)
            wf_store(theirs, epoch);
        if (WF_UNLIKELY(!wf_both(ranks <= step, theirs))) {
            wf_call call = wf_call_at(op, ch, (int)first, wf_nowhere(0), step, flags, site);
            call.slot = index;
            call.value = epoch;
            if (ch.id & WF_ID_POSTS)
                status = wf_post_arrivals(&call);
            call.peer = (int)first;
            if (status == WEFT_OK)
                status = wf_meet_others(&call);
            waited = call.expected;
        }
        if (status == WEFT_OK)
            status = wf_spin(ch, arrival, wf_what(op, WEFT_GE, index, (int)first), epoch, flags,
                             &waited, site)
                         .status;
        wf_store_own(epochs, epoch);
    }
    if (WF_LIKELY(wf_all_ok(g, status)))
        return WEFT_OK;
    status = wf_highest(g, status);
    /* Steps back, so that the call can be made again, by any thread of the group. */
    WF_NO_UNROLL
    for (uint32_t peer = first; peer < ranks; peer += step)
        wf_store_own(epochs + 8 * (uint64_t)(peer - first), epoch - 1);
    weft_group_sync(g);
    return status;
}

#endif
