/* Putting descriptors into a channel's ring, and waiting for the engine that takes them out. */
#ifndef WEFT_KERNEL_POST_H
#define WEFT_KERNEL_POST_H

#include "observe.h"

#define WF_TRY_MICROS ((weft_flags)1000)

/* What the mlx5 route does in the ring's place. */
enum {
    WF_DRIVE_SEND,
    WF_DRIVE_ASK,
    WF_DRIVE_WORD,
    WF_DRIVE_TRAY,
    WF_DRIVE_DRAIN
};

#if WF_SIDE && WEFT_MLX5
WF_FN wf_result wf_drive_here(const wf_call *call, uint32_t errand);
#endif

WF_FN wf_result wf_drive(const wf_call *call, uint32_t errand)
{
#if !WF_SIDE
    wf_result result = wf_result_of(WEFT_OK, 0);
    result.status = wf_table(call->ch)->drive(call, errand, &result.value);
    return result;
#elif WEFT_MLX5
    return wf_drive_here(call, errand);
#else
    (void)call;
    (void)errand;
    return wf_result_of(WEFT_INVALID, 0);
#endif
}

/* Waits for a word of the ring. The queue has a latch of its own, after the last rank's. */
WF_FN wf_result wf_await_ring(const wf_call *call, uint64_t word, uint32_t compare, uint64_t wanted,
                              weft_flags flags)
{
    wf_vigil vigil;
    wf_vigil_begin(&vigil, call->ch, word, wf_what(WEFT_OP_QUEUE, compare, 0, weft_size(call->ch)),
                   wanted, flags, call->site);
    wf_keep_vigil(&vigil);
    return wf_result_of(vigil.status, vigil.seen);
}

WF_FN weft_flags wf_deadline_of(const wf_call *call)
{
    return call->flags >> WF_DEADLINE_SHIFT << WF_DEADLINE_SHIFT;
}

/* The same, for one who may then lose a race and wait again. `*since` starts at 0. */
WF_FN wf_result wf_await_turn(const wf_call *call, uint64_t word, uint32_t compare, uint64_t wanted,
                              uint64_t *since)
{
    wf_vigil vigil;
    wf_vigil_begin(&vigil, call->ch, word, wf_what(WEFT_OP_QUEUE, compare, 0, weft_size(call->ch)),
                   wanted, wf_deadline_of(call), call->site);
    uint64_t now = wf_now(vigil.table);
    vigil.waited = *since ? now - *since : 0;
    *since = now - vigil.waited;
    /* Time is up, so it waits for a word that is always 0. */
    if (vigil.waited >= wf_limit_of(&vigil)) {
        vigil.word = vigil.table->ring + WF_FIELD(wf_ring, unused);
        vigil.wanted = 1;
    }
    wf_keep_vigil(&vigil);
    return wf_result_of(vigil.status, vigil.seen);
}

/* The two rings of a channel have no order between them. So where both are in use, the CPU's calls
 * are done on return, and the engine starts each after all that the GPU had posted. */
WF_FN bool wf_has_twin(const wf_call *call)
{
    return !WF_SIDE && wf_table(call->ch)->twin;
}

WF_FN uint64_t wf_local_word(const wf_call *call, uint64_t field)
{
    return wf_table(call->ch)->local + field;
}

/* Takes `count` tickets, and returns the first. Room is claimed first, and given back if there was
 * none, so a poster that gives up leaves no hole. */
WF_FN wf_result wf_claim(const wf_call *call, uint32_t count)
{
    WF_NO_UNROLL
    for (uint64_t since = 0;;) {
        uint64_t claimed = wf_local_word(call, WF_FIELD(wf_local, claimed));
        uint64_t head = wf_local_word(call, WF_FIELD(wf_local, head));
        uint64_t last = wf_load(wf_local_word(call, WF_FIELD(wf_local, room))) - count;
        /* Without this look, claims that are being given back could crowd out all others. */
        if (wf_satisfies(wf_load(claimed), WEFT_LE, last)) {
            if (wf_satisfies(wf_fetch_add(claimed, count), WEFT_LE, last))
                return wf_result_of(WEFT_OK, wf_fetch_add(head, count));
            wf_add(claimed, 0 - (uint64_t)count);
        }
        /* Pairs with the engine's release of `taken`: it has read the slots. */
        wf_result taken = wf_await_turn(call, wf_table(call->ch)->ring, WEFT_GE,
                                        wf_load(head) + count - wf_table(call->ch)->depth, &since);
        if (taken.status != WEFT_OK)
            return taken;
        wf_store(wf_local_word(call, WF_FIELD(wf_local, room)),
                 taken.value + wf_table(call->ch)->depth);
    }
}

/* A warp's threads that post at the same moment get their tickets together. */
WF_FN uint32_t wf_crowd_of(const wf_call *call)
{
    return wf_crowd((uint64_t)call->ch.table, call->flags >> WF_DEADLINE_SHIFT,
                    wf_table(call->ch)->depth);
}

WF_FN uint64_t wf_crowd_share64(uint32_t crowd, uint64_t value)
{
    return wf_pair(wf_crowd_share(crowd, (uint32_t)value),
                   wf_crowd_share(crowd, (uint32_t)(value >> 32)));
}

WF_FN wf_result wf_take_ticket(const wf_call *call)
{
    uint32_t crowd = wf_crowd_of(call);
    wf_result first = wf_result_of(WEFT_OK, 0);
    if (!wf_crowd_place(crowd))
        first = wf_claim(call, wf_crowd_size(crowd));
    return wf_result_of((weft_status)wf_crowd_share(crowd, first.status),
                        wf_crowd_share64(crowd, first.value) + wf_crowd_place(crowd));
}

WF_FN uint64_t wf_window_number(weft_ref ref, uint32_t field)
{
    const wf_view_table *table = (const wf_view_table *)ref.view.table;
    return (table ? table->number : 0) << (WF_ID_RANK_BITS + field * WF_WINDOW_BITS);
}

/* The low half of the control word, but for the signal and the tag. */
WF_FN uint32_t wf_control_of(const wf_call *call)
{
    return (uint32_t)call->op | call->detail << 8 | (uint32_t)(call->flags & WEFT_WEAK) << 15;
}

/* Posts a checked call, and returns the count at which it is done. */
WF_FN wf_result wf_post(const wf_call *call, uint32_t control)
{
    wf_result ticket = wf_take_ticket(call);
    if (ticket.status != WEFT_OK)
        return ticket;
    const wf_channel_table *table = wf_table(call->ch);
    uint64_t at = wf_descriptor_at(table->ring, table->depth, ticket.value);
    uint32_t how = control >> 12 & 7;
    wf_store(at + WF_TARGET * WF_WORD_STEP,
             (uint64_t)call->peer | wf_window_number(call->remote, 0) |
                 wf_window_number(call->local, 1) |
                 (how & WF_SIGNAL_WORD ? wf_window_number(call->signal.at, 2) : 0));
    wf_store(at + WF_REMOTE * WF_WORD_STEP, call->remote.offset);
    wf_store(at + WF_LOCAL * WF_WORD_STEP,
             call->local.view.table ? call->local.offset : call->value);
    wf_store(at + WF_BYTES * WF_WORD_STEP, call->bytes);
    wf_store(at + WF_SIGNAL_AT * WF_WORD_STEP, call->signal.at.offset);
    wf_store(at + WF_OPERAND * WF_WORD_STEP, how ? call->signal.value : call->expected);
    wf_store(at + WF_CALLER * WF_WORD_STEP, (uint64_t)call->site);
    /* Pairs with the engine's acquire: it finds the descriptor, and all that came earlier. */
    wf_release(at + WF_CONTROL * WF_WORD_STEP, control | (ticket.value + 1) << 32);
    return wf_result_of(WEFT_OK, ticket.value + 1);
}
#define wf_post(call, control) WF_CROWD_BY_CROWD(wf_crowd_of(call), wf_post(call, control))

/* The same, for callers that are inline themselves. */
WF_COLD weft_status wf_post_apart(const wf_call *call)
{
    if (call->ch.id & WF_ID_CHECKED)
        return wf_ask_checker(call, WF_STAGE_PART).status;
    if (wf_goes_by_nic(call))
        return wf_drive(call, WF_DRIVE_WORD).status;
    return wf_post(call, wf_control_of(call)).status;
}

/* A CPU thread may send what it has posted by itself. A GPU's descriptors are found by polling. */
WF_FN void wf_hasten(const wf_call *call, uint32_t haste)
{
#if WF_SIDE
    (void)call;
    (void)haste;
#else
    wf_table(call->ch)->posted(wf_table(call->ch)->context, haste);
#endif
}

/* Holds one of `count` words that lie `step` apart, and returns its number. */
WF_FN wf_result wf_hold_one(const wf_call *call, uint64_t held, uint32_t count, uint64_t step)
{
    uint64_t one = (wf_thread_index() + weft_block_index() + (uint64_t)call / 4096) % count;
    WF_NO_UNROLL
    for (uint64_t since = 0; wf_update(held + step * one, 8, WF_COMPARE_SWAP, 0, 1, true);) {
        weft_status status = wf_await_turn(call, held + step * one, WEFT_EQ, 0, &since).status;
        if (status != WEFT_OK)
            return wf_result_of(status, 0);
    }
    return wf_result_of(WEFT_OK, one);
}

/* Fails if the channel has dropped something for that rank, which may be WEFT_ANY; until its latch
 * is cleared. */
WF_FN weft_status wf_check_loss_of(const wf_call *call, int peer)
{
    const wf_channel_table *table = wf_table(call->ch);
    int lost = (int)wf_acquire(table->ring + WF_FIELD(wf_ring, lost)) - 1;
    lost = peer == WEFT_ANY || lost < 0 ? lost : peer;
    if (lost < 0 || wf_acquire_small(wf_latch_of(table, lost), 4) != WEFT_PEER_LOST)
        return WEFT_OK;
    wf_vigil failure;
    wf_vigil_begin(&failure, call->ch, 0, wf_what(call->op, 0, 0, lost), 0, 0, call->site);
    failure.seen = 0;
    failure.status = WEFT_PEER_LOST;
    wf_show_failure(&failure);
    return failure.status;
}

WF_FN weft_status wf_check_loss(const wf_call *call, bool any)
{
    return wf_check_loss_of(call, any ? WEFT_ANY : call->peer);
}

/* Waits until what was posted, up to this count, is done. */
WF_FN weft_status wf_await_done(const wf_call *call, uint64_t count)
{
    weft_status status =
        wf_await_ring(call, wf_table(call->ch)->ring + WF_FIELD(wf_ring, done), WEFT_GE, count, 0)
            .status;
    return status != WEFT_OK ? status : wf_check_loss(call, false);
}

/* Posts a checked call, and waits for its reply. Once it is posted it will be carried out, so a
 * short deadline of the call's no longer counts. */
WF_COLD wf_result wf_ask(const wf_call *call)
{
    if (call->ch.id & WF_ID_CHECKED)
        return wf_ask_checker(call, WF_STAGE_PART);
    wf_result reply =
        wf_hold_one(call, wf_local_word(call, WF_FIELD(wf_local, reply_held)), WF_REPLIES, 8);
    if (reply.status != WEFT_OK)
        return reply;
    uint32_t slot = (uint32_t)reply.value;
    reply = wf_post(call, wf_control_of(call) | (slot + 1) << 16);
    uint64_t at = wf_table(call->ch)->ring + WF_FIELD(wf_ring, replies) + slot * sizeof(wf_reply);
    if (reply.status == WEFT_OK)
        reply = wf_await_ring(call, at + 8, WEFT_GE, reply.value * WF_STAMP_STEP, 0);
    if (reply.status == WEFT_OK)
        reply = wf_result_of((weft_status)(reply.value % WF_STAMP_STEP), wf_load(at));
    /* Safe after a failure too: the engine answers only a slot's latest descriptor. */
    wf_release(wf_local_word(call, WF_FIELD(wf_local, reply_held)) + 8 * (uint64_t)slot, 0);
    if (reply.status == WEFT_PEER_LOST)
        wf_check_loss(call, true);
    return reply;
}
#define wf_ask(call) WF_LANE_BY_LANE(wf_ask(call))

/* A try gives peers time to answer, or other groups' traffic could fail every one. */
WF_FN weft_flags wf_drain_deadline(const wf_call *call)
{
    return call->op == WEFT_OP_BARRIER && call->flags & WEFT_TRY
               ? WEFT_TRY | WF_TRY_MICROS << WF_DEADLINE_SHIFT
               : wf_deadline_of(call);
}

WF_FN bool wf_drains_all(const wf_call *call)
{
    return call->op != WEFT_OP_FENCE && call->op != WEFT_OP_PACKET_PUT;
}

/* Waits until a count of the ring has passed everything posted so far, and so have the NIC's. */
WF_COLD weft_status wf_drain(const wf_call *call, uint64_t count)
{
    if (call->ch.id & WF_ID_CHECKED)
        return wf_ask_checker(call, WF_STAGE_END).status;
    wf_result posted =
        wf_result_of(WEFT_OK, wf_load(wf_local_word(call, WF_FIELD(wf_local, head))));
    if (wf_has_nic(call->ch))
        posted.status = wf_drive(call, WF_DRIVE_DRAIN).status;
    const bool follows = wf_has_twin(call) && !wf_has_nic(call->ch);
    const bool unused = wf_has_nic(call->ch) && !posted.value;
    if (posted.status == WEFT_OK && !unused &&
        (follows ||
         !wf_satisfies(wf_acquire(wf_table(call->ch)->ring + count), WEFT_GE, posted.value))) {
        /* Peers say what has arrived only now and then, unless they are asked. */
        if (count == WF_FIELD(wf_ring, done) || follows)
            posted = wf_post(call, (uint32_t)WEFT_OP_QUIET | WF_AWAITED);
        if (posted.status == WEFT_OK)
            posted = wf_await_ring(call, wf_table(call->ch)->ring + count, WEFT_GE, posted.value,
                                   wf_drain_deadline(call));
    }
    return posted.status != WEFT_OK ? posted.status : wf_check_loss(call, wf_drains_all(call));
}

#endif
