/* Posting descriptors: the path of whatever this side cannot do by itself. */
#ifndef WEFT_KERNEL_RING_H
#define WEFT_KERNEL_RING_H

#include "call.h"

/* Waits for a word of the ring. The queue has a latch of its own, after the last rank's. Of
 * `flags`, only the deadline counts. */
WF_FN wf_result wf_await_ring(const wf_call *call, uint64_t word, uint32_t compare, uint64_t wanted,
                              weft_flags flags)
{
    wf_vigil vigil;
    wf_vigil_begin(&vigil, call->ch, word, wf_what(WEFT_OP_QUEUE, compare, 0, weft_size(call->ch)),
                   wanted, flags >> WF_DEADLINE_SHIFT << WF_DEADLINE_SHIFT, call->site);
    wf_keep_vigil(&vigil);
    return wf_result_of(vigil.status, vigil.seen);
}

WF_FN uint64_t wf_window_number(weft_ref ref, uint32_t field)
{
    const wf_view_table *table = (const wf_view_table *)ref.view.table;
    return (table ? table->number : 0) << (WF_ID_RANK_BITS + field * WF_WINDOW_BITS);
}

/* Posts a checked call, and returns the count at which it is done. A ticket is taken only when its
 * slot is free, so a poster that gives up leaves no hole. */
WF_FN wf_result wf_post(const wf_call *call, uint32_t tag)
{
    const wf_channel_table *table = wf_table(call->ch);
    uint64_t head = table->local + WF_FIELD(wf_local, head), ticket = wf_load(head);
    uint64_t room = ticket; /* the first ticket whose slot is not known to be free */
    WF_NO_UNROLL
    for (;;) {
        if (wf_satisfies(ticket, WEFT_GE, room)) {
            /* Pairs with the engine's release of `taken`: it has read the slot. */
            wf_result taken =
                wf_await_ring(call, table->ring, WEFT_GT, ticket - table->depth, call->flags);
            if (taken.status != WEFT_OK)
                return taken;
            room = taken.value + table->depth;
        }
        uint64_t found = wf_update(head, 8, WF_COMPARE_SWAP, ticket, ticket + 1, true);
        if (found == ticket)
            break;
        ticket = found;
    }
    uint64_t at =
        table->ring + sizeof(wf_ring) + (ticket & (table->depth - 1)) * sizeof(wf_descriptor);
    bool word = call->signal.how & WF_SIGNAL_WORD;
    wf_store(at + WF_FIELD(wf_descriptor, target),
             (uint64_t)call->peer | wf_window_number(call->remote, 0) |
                 wf_window_number(call->local, 1) |
                 (word ? wf_window_number(call->signal.at, 2) : 0));
    wf_store(at + WF_FIELD(wf_descriptor, remote), call->remote.offset);
    wf_store(at + WF_FIELD(wf_descriptor, local),
             call->local.view.table ? call->local.offset : call->value);
    wf_store(at + WF_FIELD(wf_descriptor, bytes), call->bytes);
    wf_store(at + WF_FIELD(wf_descriptor, signal_at), call->signal.at.offset);
    wf_store(at + WF_FIELD(wf_descriptor, signal_value),
             call->signal.how ? call->signal.value : call->expected);
    wf_store(at + WF_FIELD(wf_descriptor, site), (uint64_t)call->site);
    /* Pairs with the engine's acquire: it finds the descriptor, and all that came earlier. */
    wf_release(at, (uint64_t)call->op | call->detail << 8 | call->signal.how << 12 |
                       (call->flags & WEFT_WEAK) << 15 | (uint64_t)tag << 16 | (ticket + 1) << 32);
    return wf_result_of(WEFT_OK, ticket + 1);
}

/* One word of a checked call's packets or elements. */
WF_COLD weft_status wf_post_word(const wf_call *call)
{
    return wf_post(call, 0).status;
}

/* Holds a reply slot, and returns its number. */
WF_FN wf_result wf_hold_reply(const wf_call *call, uint64_t held)
{
    uint64_t reply = (wf_thread_index() + weft_block_index() + (uint64_t)call / 4096) % WF_REPLIES;
    WF_NO_UNROLL
    for (;;) {
        wf_result free = wf_await_ring(call, held + 8 * reply, WEFT_EQ, 0, call->flags);
        if (free.status != WEFT_OK || !wf_update(held + 8 * reply, 8, WF_COMPARE_SWAP, 0, 1, true))
            return wf_result_of(free.status, reply);
    }
}

WF_FN void wf_count_directly(weft_channel ch, weft_flags flags)
{
    uint32_t counter = wf_counter_of(flags);
    if (!counter)
        return;
    uint64_t signals = WF_CHANNEL(ch, signals), cells = signals + WF_CHANNEL(ch, counters);
    uint64_t cell = WF_CHANNEL(ch, plane) * cells + signals + counter - 1;
    /* Pairs with the acquire in weft_wait_counter. */
    wf_add_release(WF_CHANNEL(ch, cells) + cell * WF_LINE_BYTES, 1);
}

/* Checks a call and sends it by the ring. Where the lane is direct, it also waits for the call to
 * be done: later direct operations could overtake it, and flush need not look at the ring. */
WF_COLD wf_result wf_send(const wf_call *call, bool fetch)
{
    wf_result reply = wf_result_of(wf_admit(call), 0);
    if (reply.status != WEFT_OK)
        return reply;
    const wf_channel_table *table = wf_table(call->ch);
    uint64_t held = table->local + WF_FIELD(wf_local, reply_held);
    if (fetch && (reply = wf_hold_reply(call, held)).status != WEFT_OK)
        return reply;
    uint32_t tag = fetch ? (uint32_t)reply.value + 1 : 0;
    wf_result result = wf_post(call, wf_uses_window(call->op) ? wf_counter_of(call->flags) : tag);
    /* It is posted and will be carried out, so a short deadline of the call's no longer counts. */
    if (result.status == WEFT_OK && (fetch || wf_lane_to(call->ch, call->peer).cells))
        result =
            wf_await_ring(call, table->ring + WF_FIELD(wf_ring, done), WEFT_GE, result.value, 0);
    if (fetch) {
        result.value = wf_load(table->ring + WF_FIELD(wf_ring, replies) + 8 * reply.value);
        /* Safe after a failure too: replies are written in the order of their descriptors. */
        wf_release(held + 8 * reply.value, 0);
    }
    if (result.status == WEFT_OK && !wf_uses_window(call->op))
        wf_count_directly(call->ch, call->flags);
    return result;
}

/* The leader sends for the group, once every thread's earlier writes are in. */
WF_FN wf_result wf_send_group(weft_group g, wf_call call, bool fetch)
{
    weft_group_sync(g);
    wf_result result = wf_leads(g) ? wf_send(&call, fetch) : wf_result_of(WEFT_OK, 0);
    return wf_result_of(wf_agree(g, result.status), result.value);
}

/* Waits until a count of the ring has passed everything posted so far. */
WF_COLD weft_status wf_drain(const wf_call *call, uint64_t count)
{
    const wf_channel_table *table = wf_table(call->ch);
    uint64_t posted = wf_load(table->local + WF_FIELD(wf_local, head));
    return wf_await_ring(call, table->ring + count, WEFT_GE, posted, call->flags).status;
}

#endif
