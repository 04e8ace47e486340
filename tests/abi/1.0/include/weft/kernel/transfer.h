/* Put, get, single values and signals. */
#ifndef WEFT_KERNEL_TRANSFER_H
#define WEFT_KERNEL_TRANSFER_H

#include "ring.h"

WF_FN bool wf_takes_word(weft_channel ch, weft_signal signal, weft_flags flags)
{
    return wf_both(!(ch.id & WF_ID_NO_WORDS), wf_has_agent(signal.at.view, flags));
}

/* Where a signal lands, or 0 if it or the flags are wrong, or the lane is not direct. */
WF_FN uint64_t wf_signal_word(weft_channel ch, int peer, weft_signal signal, weft_flags flags)
{
    bool ok = !signal.how || wf_is_signal(signal.how);
    if (signal.how & WF_SIGNAL_WORD)
        return wf_reach_direct(ch, peer, signal.at, 8, 8, flags,
                               wf_both(ok, wf_takes_word(ch, signal, flags)));
    /* With no signal, slot 0 stands in: every channel has one. */
    uint64_t slot = signal.how ? signal.at.offset : 0;
    ok = wf_both(wf_both(ok, slot >> 32 == 0), wf_both(wf_flags_fit(ch, flags), wf_usable(ch.id)));
    return wf_inside(wf_lane_to(ch, peer).cells, slot * WF_LINE_BYTES, slot + 1,
                     WF_CHANNEL(ch, signals), ok);
}

/* Whether an operation needs wf_detour. */
WF_FN bool wf_is_unusual(weft_channel ch, uint64_t at, weft_signal signal)
{
    return wf_strays(ch, at, signal.how == WF_SIGNAL_SET ? WF_ID_PLANES : 0);
}

/* Observes a call that goes direct, and readies its signal. `begin` is as for wf_observe_call. */
WF_FN void wf_detour(weft_group g, wf_call call, uint64_t begin, uint64_t word, weft_signal *signal)
{
    wf_observe_since(g, call, WEFT_ROUTE_DIRECT, begin);
    if (signal->how == WF_SIGNAL_SET && (call.ch.id & WF_ID_PLANES)) {
        weft_group_sync(g);
        if (wf_leads(g))
            signal->value = wf_set_among_planes(wf_table(call.ch), word, signal->value);
    }
}

/* Ends a direct operation: its counter, then its signal. The group has synced. */
WF_FN weft_status wf_conclude(weft_group g, weft_channel ch, int peer, uint64_t word,
                              weft_signal signal, bool release, weft_flags flags, const char *site)
{
    if (wf_leads(g))
        wf_count_directly(ch, flags);
    if ((signal.how & WF_SIGNAL_WORD) && WF_UNLIKELY(!wf_is_agent(signal.at.view, flags))) {
        wf_call call = wf_call_of(WEFT_OP_NOTIFY, ch, peer, wf_uncounted(flags), site);
        call.signal = signal;
        return wf_send_group(g, call, false).status;
    }
    if (signal.how && wf_leads(g))
        wf_raise(word, signal, release);
    return WEFT_OK;
}

WF_FN weft_status wf_transfer(weft_op op, weft_group g, weft_channel ch, int peer, weft_ref remote,
                              weft_ref local, uint64_t bytes, weft_signal signal, weft_flags flags,
                              const char *site)
{
    uint64_t near = wf_reach(ch, weft_rank(ch), local, bytes, 1, true);
    uint64_t word = wf_signal_word(ch, peer, signal, flags);
    uint64_t far = wf_gate(wf_reach(ch, peer, remote, bytes, 1, true), wf_gate(near, word));
    uint64_t to = op == WEFT_OP_PUT ? far : near, from = op == WEFT_OP_PUT ? near : far;
    if (WF_UNLIKELY(wf_is_unusual(ch, far, signal))) {
        wf_call call = wf_call_at(op, ch, peer, remote, bytes, flags, site);
        call.local = local;
        call.signal = signal;
        if (!far)
            return wf_send_group(g, call, false).status;
        /* A copy of its own, so that timing it costs the usual one no second test. */
        uint64_t begin = wf_table(ch)->journal ? wf_now(wf_table(ch)) : 0;
        weft_group_sync(g);
        wf_copy(g, to, from, bytes);
        weft_group_sync(g);
        wf_detour(g, call, begin, word, &signal);
        return wf_conclude(g, ch, peer, word, signal, true, flags, site);
    }
    /* A thread may copy what another has just written. */
    weft_group_sync(g);
    wf_copy(g, to, from, bytes);
    if (signal.how || wf_counter_of(flags))
        weft_group_sync(g);
    return wf_conclude(g, ch, peer, word, signal, true, flags, site);
}

WF_FN weft_status wf_put(weft_group g, weft_channel ch, int peer, weft_ref to, weft_ref from,
                         uint64_t bytes, weft_signal signal, weft_flags flags, const char *site)
{
    return wf_transfer(WEFT_OP_PUT, g, ch, peer, to, from, bytes, signal, flags, site);
}

WF_FN weft_status wf_get(weft_group g, weft_channel ch, int peer, weft_ref to, weft_ref from,
                         uint64_t bytes, weft_flags flags, const char *site)
{
    return wf_transfer(WEFT_OP_GET, g, ch, peer, from, to, bytes, weft_no_signal(), flags, site);
}

WF_FN weft_status wf_put_value(weft_group g, weft_channel ch, int peer, weft_ref to, uint64_t value,
                               uint32_t bytes, weft_signal signal, weft_flags flags,
                               const char *site)
{
    uint64_t word = wf_signal_word(ch, peer, signal, flags);
    uint64_t at = wf_gate(wf_reach(ch, peer, to, bytes, 1, bytes - 1 < 8), word);
    if (WF_UNLIKELY(wf_is_unusual(ch, at, signal))) {
        wf_call call = wf_call_at(WEFT_OP_PUT_VALUE, ch, peer, to, bytes, flags, site);
        call.value = value;
        call.signal = signal;
        if (!at)
            return wf_send_group(g, call, false).status;
        wf_detour(g, call, 0, word, &signal);
    }
    /* A strong signal shows every thread's earlier writes. */
    if (signal.how)
        weft_group_sync(g);
    if (wf_leads(g))
        wf_store_value(at, bytes, value);
    return wf_conclude(g, ch, peer, word, signal, true, flags, site);
}

WF_FN weft_status wf_get_value(weft_group g, weft_channel ch, int peer, weft_ref from,
                               uint32_t bytes, uint64_t *value, weft_flags flags, const char *site)
{
    uint64_t at = wf_reach_direct(ch, peer, from, bytes, 1, flags, bytes - 1 < 8);
    if (WF_UNLIKELY(wf_strays(ch, at, 0))) {
        wf_call call = wf_call_at(WEFT_OP_GET_VALUE, ch, peer, from, bytes, flags, site);
        if (!at)
            return wf_hand_out(g, wf_send_group(g, call, true), value);
        wf_observe(g, call, WEFT_ROUTE_DIRECT);
    }
    wf_result result = wf_result_of(WEFT_OK, 0);
    weft_group_sync(g);
    if (wf_leads(g)) {
        result.value = wf_load_value(at, bytes);
        wf_count_directly(ch, flags);
    }
    weft_group_sync(g);
    return wf_hand_out(g, result, value);
}

WF_FN weft_status wf_notify(weft_group g, weft_channel ch, int peer, weft_signal signal,
                            weft_flags flags, const char *site)
{
    uint64_t word = wf_signal_word(ch, peer, signal, flags);
    if (WF_UNLIKELY(wf_is_unusual(ch, word, signal))) {
        wf_call call = wf_call_of(WEFT_OP_NOTIFY, ch, peer, flags, site);
        call.signal = signal;
        if (!word)
            return wf_send_group(g, call, false).status;
        /* What wf_conclude sends by the ring is observed there. */
        if (!(signal.how & WF_SIGNAL_WORD) || wf_is_agent(signal.at.view, flags))
            wf_detour(g, call, 0, word, &signal);
    }
    bool strong = !(flags & WEFT_WEAK);
    if (strong)
        weft_group_sync(g);
    return wf_conclude(g, ch, peer, word, signal, strong, flags, site);
}

#endif
