/* Sending a call by the ring: the path of whatever this side cannot do by itself. */
#ifndef WEFT_KERNEL_RING_H
#define WEFT_KERNEL_RING_H

#include "copy.h"
#include "post.h"

WF_FN void wf_count_directly(weft_channel ch, weft_flags flags)
{
    uint32_t counter = wf_counter_of(flags);
    if (!counter || ch.id & WF_ID_CHECKED)
        return;
    uint64_t signals = WF_CHANNEL(ch, signals), cells = signals + WF_CHANNEL(ch, counters);
    uint64_t cell = WF_CHANNEL(ch, plane) * cells + signals + counter - 1;
    /* Pairs with the acquire in weft_wait_counter. */
    wf_add_release(WF_CHANNEL(ch, cells) + cell * WF_LINE_BYTES, 1);
}

/* One thread's direct update. A release pairs with the acquire in wf_spin, and carries whatever
 * this thread has synchronised with. */
WF_FN void wf_raise(uint64_t word, weft_signal signal, bool release)
{
    if (signal.how & WF_SIGNAL_ADD) {
        if (release)
            wf_add_release(word, signal.value);
        else
            wf_add(word, signal.value);
    } else if (release) {
        wf_release(word, signal.value);
    } else {
        wf_store(word, signal.value);
    }
}

/* Where a checked call's signal lands, if the engine must not raise it: on a direct lane, or in a
 * word that a GPU may update by itself. Otherwise 0. */
WF_FN uint64_t wf_own_signal(const wf_call *call)
{
    weft_ref at = call->signal.at;
    if (call->signal.how & WF_SIGNAL_WORD) {
        uint64_t base = WF_SIDE ? (uint64_t)weft_pointer(at.view, call->peer) : 0;
        return base && wf_is_agent(at.view, call->flags) ? base + at.offset : 0;
    }
    uint64_t cells = wf_lane_to(call->ch, call->peer).cells;
    return call->signal.how && cells ? cells + at.offset * WF_LINE_BYTES : 0;
}

/* Whether the call must be done on return, so that direct operations cannot overtake it, and flush
 * need not look at the ring. */
WF_FN bool wf_is_awaited(const wf_call *call)
{
    return wf_lane_to(call->ch, call->peer).cells || wf_own_signal(call) || wf_has_twin(call);
}

/* Whether the engine adds to the call's counter. */
WF_FN bool wf_is_counted_there(const wf_call *call)
{
    return wf_uses_window(call->op) && !wf_is_awaited(call) && !wf_has_nic(call->ch);
}

/* Raises the call's signal, if that is this side's to do. */
WF_FN bool wf_raise_own(const wf_call *call)
{
    uint64_t word = wf_own_signal(call);
    weft_signal signal = call->signal;
    if (word && signal.how == WF_SIGNAL_SET)
        signal.value = wf_set_among_planes(wf_table(call->ch), word, signal.value);
    if (word)
        wf_raise(word, signal, true);
    return word;
}

/* Sends a checked call that needs no reply. */
WF_FN weft_status wf_deliver(wf_call *call)
{
    if (wf_has_nic(call->ch))
        return wf_drive(call, WF_DRIVE_SEND).status;
    wf_result result =
        wf_post(call, wf_control_of(call) | (wf_is_awaited(call) ? WF_AWAITED : 0) |
                          (wf_own_signal(call) ? 0 : (uint32_t)call->signal.how << 12) |
                          (wf_is_counted_there(call) ? wf_counter_of(call->flags) << 16 : 0));
    if (result.status != WEFT_OK || !wf_is_awaited(call)) {
        wf_hasten(call, call->signal.how ? WF_SIGNALLED : WF_WITH_OTHERS);
        return result.status;
    }
    if ((result.status = wf_await_done(call, result.value)) == WEFT_OK)
        wf_raise_own(call);
    return result.status;
}

/* Whether it is one of the commonest calls, and right. It takes a fraction of wf_check's time. */
WF_FN bool wf_is_plain(const wf_call *call)
{
    weft_channel ch = call->ch;
    uint64_t how = call->signal.how;
    bool ok = wf_both(wf_reaches(ch.id, call->peer), wf_flags_fit(ch, call->flags));
    ok = wf_both(ok, how <= WF_SIGNAL_SET &&
                         (!how || call->signal.at.offset < WF_CHANNEL(ch, signals)));
    if (call->op == WEFT_OP_NOTIFY)
        return ok;
    ok = wf_reach_from(ch, 1, weft_bytes(call->remote.view, call->peer), call->remote, call->bytes,
                       1, ok);
    return call->op == WEFT_OP_PUT
               ? wf_reach(ch, weft_rank(ch), call->local, call->bytes, 1, ok) != 0
               : ok && call->op == WEFT_OP_PUT_VALUE && call->bytes - 1 < 8;
}

/* Checks a call and sends it by the ring. */
WF_COLD wf_result wf_send(wf_call *call, bool fetch)
{
    wf_result result = WF_LIKELY(wf_is_plain(call)) ? wf_result_of(WEFT_OK, 0) : wf_admit(call);
    if (result.status != WEFT_OK || call->ch.id & WF_ID_CHECKED)
        return result;
    wf_observe_posting(call);
    /* A small value travels inside the descriptor. */
    if (call->op == WEFT_OP_PUT && call->bytes - 1 < 8) {
        call->op = WEFT_OP_PUT_VALUE;
        uint64_t from =
            (uint64_t)weft_pointer(call->local.view, weft_rank(call->ch)) + call->local.offset;
        call->value = call->bytes == 8 && from % 8 == 0
                          ? wf_read(from, 8).low
                          : wf_load_value(from, (uint32_t)call->bytes);
        call->local.view.table = WF_NULL;
    }
    result = !fetch                 ? wf_result_of(wf_deliver(call), 0)
             : wf_goes_by_nic(call) ? wf_drive(call, WF_DRIVE_ASK)
                                    : wf_ask(call);
    if (result.status == WEFT_OK && wf_counter_of(call->flags) && !wf_is_counted_there(call))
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

#endif
