/* Multicast store, reduce, load-reduce and signals: their checks, their fences, and their way. */
#ifndef WEFT_KERNEL_MULTICAST_H
#define WEFT_KERNEL_MULTICAST_H

#include "order.h"
#include "sweep.h"
#include "transfer.h"

#define WF_VIEW(view, field) \
    wf_fixed((uint64_t)(view).table + WF_FIELD(wf_view_table, field), wf_usable((view).id))

/* The window's address on the switch, for `multimem` instructions alone; null without a switch. */
WF_FN void *weft_multicast_pointer(weft_view view)
{
    return (void *)WF_VIEW(view, multicast);
}

/* Orders accesses through the switch with those through the ranks' own addresses. The multicast
 * operations do so themselves, unless they have WEFT_UNFENCED. */
WF_FN void weft_multicast_fence(void)
{
    wf_fence_alias();
}

/* `base` plus the offset, if every rank has `bytes` at `ref` and all else is `ok` too. */
WF_FN uint64_t wf_reach_all(weft_channel ch, uint64_t base, weft_ref ref, uint64_t bytes,
                            uint32_t align, bool ok)
{
    return wf_reach_from(ch, base, WF_VIEW(ref.view, least), ref, bytes, align, ok);
}

/* Whether the channel and the flags are right, and every rank can take the signal. */
WF_FN bool wf_all_take(weft_channel ch, weft_signal signal, weft_flags flags)
{
    bool ok = wf_both(wf_flags_fit(ch, flags), wf_usable(ch.id));
    if (!signal.how)
        return ok;
    ok = wf_both(ok, wf_is_signal(signal.how));
    if (signal.how & WF_SIGNAL_WORD)
        return wf_reach_all(ch, (uint64_t)weft_pointer(signal.at.view, weft_rank(ch)), signal.at, 8,
                            8, wf_both(ok, wf_takes_word(ch, signal, flags)));
    return wf_both(ok, signal.at.offset < WF_CHANNEL(ch, signals));
}

WF_FN bool wf_signals_by_ring(weft_channel ch, weft_signal signal, weft_flags flags)
{
    if (signal.how & WF_SIGNAL_WORD)
        return (ch.id & WF_ID_POSTS) || !wf_is_agent(signal.at.view, flags) ||
               !WF_VIEW(signal.at.view, whole);
    return signal.how && (ch.id & WF_ID_POSTS);
}

/* Whether the signal needs the ring, or a value for each rank. */
WF_FN bool wf_signals_singly(weft_channel ch, weft_signal signal, weft_flags flags)
{
    return wf_signals_by_ring(ch, signal, flags) ||
           (signal.how == WF_SIGNAL_SET && (ch.id & WF_ID_PLANES));
}

/* Sends such a signal to one rank after another, from `peer` on. */
WF_COLD weft_status wf_notify_each(wf_call *call)
{
    weft_status status = WEFT_OK;
    /* The multicast has been counted, as itself. */
    call->ch.id &= ~WF_ID_OBSERVED;
    WF_NO_UNROLL
    for (; call->peer < weft_size(call->ch) && status == WEFT_OK; call->peer++) {
        if (call->peer > 0)
            call->flags = wf_undated(call->flags);
        uint64_t word = wf_signal_word(call->ch, call->peer, call->signal, call->flags);
        weft_signal signal = call->signal;
        if (!word || ((signal.how & WF_SIGNAL_WORD) && !wf_is_agent(signal.at.view, call->flags))) {
            status = wf_deliver(call);
            continue;
        }
        if (signal.how == WF_SIGNAL_SET)
            signal.value = wf_set_among_planes(wf_table(call->ch), word, signal.value);
        wf_raise(word, signal, true);
    }
    return status;
}

/* The switch's address for the signal, or 0. */
WF_FN uint64_t wf_signal_through(weft_channel ch, weft_signal signal)
{
    if (!WF_MULTIMEM || !signal.how)
        return 0;
    bool word = signal.how & WF_SIGNAL_WORD;
    uint64_t base = word ? WF_VIEW(signal.at.view, multicast) : WF_CHANNEL(ch, multicast_cells);
    return wf_gate(base + signal.at.offset * (word ? 1 : WF_LINE_BYTES), base);
}

WF_FN void wf_raise_all(weft_channel ch, weft_signal signal)
{
    bool word = signal.how & WF_SIGNAL_WORD;
    uint64_t entries =
        word ? wf_extent_at(signal.at.view, 0) : (uint64_t)ch.table + wf_channel_stride(0);
    uint32_t ranks = (uint32_t)weft_size(ch);
    WF_NO_UNROLL
    for (uint32_t first = 0; first < ranks; first += WF_BATCH) {
        wf_bases bases = wf_bases_from(entries, first, ranks);
        WF_UNROLL
        for (uint32_t i = 0; i < WF_BATCH; i++)
            if (first + i < ranks)
                wf_raise(bases.of[i] + signal.at.offset * (word ? 1 : WF_LINE_BYTES), signal,
                         false);
    }
}

/* Ends an operation, whose data was `switched` or not. An alias fence is slow, and the group's
 * syncs extend it to every thread, so only the leader makes one. */
WF_FN weft_status wf_conclude_all(weft_group g, weft_channel ch, bool switched, weft_signal signal,
                                  weft_flags flags, const char *site)
{
    bool singly = wf_signals_singly(ch, signal, flags);
    uint64_t through = singly ? 0 : wf_signal_through(ch, signal);
    bool fenced = (switched || through) && !(flags & WEFT_UNFENCED);
    weft_group_sync(g);
    if (wf_leads(g)) {
        /* Between the data and whatever follows it, and between the signal and what came before. */
        if (fenced)
            wf_fence_alias();
        wf_count_directly(ch, flags);
        if (signal.how && !singly) {
            /* Pairs with each rank's acquire in wf_spin. */
            if (!(flags & WEFT_WEAK))
                wf_fence_release();
            if (through)
                wf_multimem_raise(through, signal.how & WF_SIGNAL_ADD, signal.value);
            else
                wf_raise_all(ch, signal);
            /* A later signal or reset may reach that word through a rank's own address. */
            if (through && fenced)
                wf_fence_alias();
        }
    }
    if (WF_UNLIKELY(singly)) {
        wf_call call = wf_call_of(WEFT_OP_NOTIFY, ch, 0, wf_uncounted(flags), site);
        call.signal = signal;
        return wf_agree(g, wf_leads(g) ? wf_notify_each(&call) : WEFT_OK);
    }
    if (fenced)
        weft_group_sync(g);
    return WEFT_OK;
}

/* An operation that this side cannot do by itself, on its way through the ring a tray at a time.
 * It stays in memory, as a wf_vigil does. The call's `value` is the tray. */
typedef struct wf_errand {
    wf_call call;
    char *data;
    uint64_t left;
} wf_errand;

WF_FN uint64_t wf_holder_of(const wf_call *call, uint64_t field)
{
    return wf_table(call->ch)->trays_held + call->value * sizeof(wf_holder) + field;
}

/* The leader checks the call, and holds a tray. */
WF_COLD weft_status wf_begin_errand(wf_errand *errand)
{
    wf_call *call = &errand->call;
    weft_status status = wf_admit_multicast(call);
    if (status != WEFT_OK)
        return status;
    wf_observe_posting(call);
    wf_result held = wf_hold_one(call, wf_table(call->ch)->trays_held, WF_TRAYS, sizeof(wf_holder));
    call->value = held.value;
    call->expected = call->slot;
    uint64_t count =
        held.status == WEFT_OK ? wf_load(wf_holder_of(call, WF_FIELD(wf_holder, count))) : 0;
    if (!count)
        return held.status;
    status = wf_await_ring(call, count, WEFT_GE,
                           wf_load(wf_holder_of(call, WF_FIELD(wf_holder, reaches))),
                           wf_deadline_of(call))
                 .status;
    if (status == WEFT_OK)
        wf_store(wf_holder_of(call, WF_FIELD(wf_holder, count)), 0);
    else
        wf_release(wf_holder_of(call, 0), 0);
    return status;
}

/* Thread `rank` of `size` does its part in filling the tray, or in emptying it. */
WF_COLD void wf_copy_tray(const wf_errand *errand, uint32_t rank, uint32_t size)
{
    const wf_call *call = &errand->call;
    uint64_t tray = wf_table(call->ch)->trays + call->value * WF_TRAY_BYTES;
    uint32_t bytes = (uint32_t)call->bytes;
    WF_NO_UNROLL
    for (uint32_t i = 4 * rank; errand->data && i < bytes; i += 4 * size) {
        if (call->op == WEFT_OP_MULTICAST_LOAD_REDUCE)
            wf_unpack(errand->data + i, bytes - i, (uint32_t)wf_acquire_small(tray + i, 4));
        else
            wf_store_small(tray + i, 4, wf_pack(errand->data + i, bytes - i));
    }
}

/* Gives the tray back, and says whether all is to be waited for: direct operations must not
 * overtake it. */
WF_FN bool wf_end_errand(wf_errand *errand, weft_status status)
{
    wf_call *call = &errand->call;
    /* The engine may still use it. */
    if (status != WEFT_OK) {
        wf_store(wf_holder_of(call, WF_FIELD(wf_holder, count)),
                 wf_table(call->ch)->ring + WF_FIELD(wf_ring, flushed));
        wf_store(wf_holder_of(call, WF_FIELD(wf_holder, reaches)),
                 wf_load(wf_local_word(call, WF_FIELD(wf_local, head))));
    }
    /* Pairs with the next holder's compare-swap. */
    wf_release(wf_holder_of(call, 0), 0);
    return status == WEFT_OK &&
           (call->op != WEFT_OP_MULTICAST_LOAD_REDUCE || call->ch.id & WF_ID_CHECKED);
}

/* Inline, since a group that is read from memory would take all of a block's named barriers. */
WF_FN weft_status wf_run_errand(weft_group g, wf_errand *errand, bool loads)
{
    wf_call *call = &errand->call;
    weft_status status = wf_agree(g, wf_leads(g) ? wf_begin_errand(errand) : WEFT_OK);
    if (status != WEFT_OK)
        return status;
    call->value = wf_share(g, call->value);
    WF_NO_UNROLL
    while (errand->left && status == WEFT_OK) {
        call->bytes = errand->left < WF_TRAY_BYTES ? errand->left : WF_TRAY_BYTES;
        if (!loads)
            wf_copy_tray(errand, weft_group_rank(g), weft_group_size(g));
        weft_group_sync(g);
        if (wf_leads(g))
            status = (wf_goes_by_nic(call) ? wf_drive(call, WF_DRIVE_TRAY) : wf_ask(call)).status;
        status = wf_agree(g, status);
        if (loads && status == WEFT_OK)
            wf_copy_tray(errand, weft_group_rank(g), weft_group_size(g));
        errand->left -= call->bytes;
        errand->data += call->bytes;
        call->remote.offset += call->bytes;
        call->flags = wf_undated(call->flags);
    }
    weft_group_sync(g);
    if (wf_leads(g) && wf_end_errand(errand, status))
        status = wf_drain(call, WF_FIELD(wf_ring, done));
    if (wf_leads(g) && status == WEFT_OK)
        wf_count_directly(call->ch, call->flags);
    return wf_agree(g, status);
}
#if defined(WF_LOCKSTEP)
#define wf_run_errand(g, ...)                                                 \
    (wf_alone(g) ? WF_LANE_BY_LANE(wf_run_errand(weft_thread(), __VA_ARGS__)) \
                 : wf_run_errand(g, __VA_ARGS__))
#endif

/* Of `data`, it keeps only what the rules need, so that a local variable can stay in registers. */
WF_FN wf_call wf_multicast_call(weft_op kind, weft_channel ch, weft_ref ref, const void *data,
                                uint64_t bytes, uint32_t type, uint32_t op, weft_signal signal,
                                weft_flags flags, const char *site)
{
    wf_call call = wf_call_at(kind, ch, weft_rank(ch), ref, bytes, flags, site);
    call.signal = signal;
    call.slot = type;
    call.detail = op;
    call.expected = data != WF_NULL;
    call.value = (uintptr_t)data % wf_type_bytes(type);
    return call;
}

WF_FN weft_status wf_refuse_multicast(weft_group g, wf_call call)
{
    weft_group_sync(g);
    return wf_refusal(call.ch, wf_agree(g, wf_leads(g) ? wf_admit_multicast(&call) : WEFT_OK));
}

WF_FN wf_span wf_span_of(weft_op kind, weft_ref ref, uint64_t at, uint64_t through, uint32_t type,
                         uint32_t op)
{
    uint32_t unit = (uint32_t)WF_VIEW(ref.view, skew) | wf_widest(kind, through, type, op);
    wf_span span = {wf_extent_at(ref.view, 0),
                    ref.offset,
                    through,
                    (uint32_t)wf_id_size(ref.view.id),
                    type,
                    op,
                    (uint32_t)at,
                    wf_lowest_bit(unit)};
    return span;
}

/* Only a load-reduce writes to `data`. Without `may_hold`, that is no local variable. */
WF_FN weft_status wf_with_all(weft_op kind, bool may_hold, weft_group g, weft_channel ch,
                              weft_ref ref, void *data, uint64_t bytes, uint32_t type, uint32_t op,
                              weft_signal signal, weft_flags flags, const char *site)
{
    const bool loads = kind == WEFT_OP_MULTICAST_LOAD_REDUCE;
    const bool reduces = kind == WEFT_OP_MULTICAST_REDUCE;
    /* A lone thread holds this much in registers. */
    const bool held = may_hold && wf_alone(g) && data && bytes - 1 < 16 && !(bytes & (bytes - 1));
    bool ok = wf_both(wf_is_reduction(type, op), !reduces || wf_is_agent(ref.view, flags));
    ok = wf_both(ok, data ? (uintptr_t)data % wf_type_bytes(type) == 0 : !bytes);
    ok = wf_both(ok, wf_all_take(ch, signal, flags));
    uint64_t through = wf_switch_has(kind, type, op) ? WF_VIEW(ref.view, multicast) : 0;
    /* Either address tells how the place is aligned. */
    uint64_t at = wf_reach_all(ch, wf_either(through, WF_VIEW(ref.view, whole)), ref, bytes,
                               wf_type_bytes(type), ok);
    weft_status status = WEFT_OK;
    if (WF_UNLIKELY(wf_strays(ch, at, WF_ID_POSTS))) {
        if (!at) {
            /* The copy, and not the caller's variable, is what this forces into memory. */
            wf_wide copy = {0, 0};
            if (held && !loads)
                copy = wf_take_words((const char *)data, (uint32_t)bytes);
            wf_errand errand = {
                wf_multicast_call(kind, ch, ref, data, bytes, type, op, signal, flags, site),
                held ? (char *)&copy : (char *)data, bytes};
            status = wf_run_errand(g, &errand, loads);
            if (held && loads && status == WEFT_OK)
                wf_give_words((char *)data, (uint32_t)bytes, copy);
            if (!signal.how || status != WEFT_OK || ch.id & WF_ID_CHECKED)
                return status;
            errand.call.op = WEFT_OP_NOTIFY;
            errand.call.peer = 0;
            errand.call.flags = wf_uncounted(wf_undated(flags)) & ~WEFT_WEAK;
            return wf_agree(g, wf_leads(g) ? wf_notify_each(&errand.call) : WEFT_OK);
        }
        wf_observe(g,
                   wf_multicast_call(kind, ch, ref, WF_NULL, bytes, type, op, signal, flags, site),
                   WEFT_ROUTE_DIRECT);
        /* The data does not go by the ring, and must not overtake what did. A caller that places
         * the fences has seen to that, and would need another after this wait. */
        if (!(flags & WEFT_UNFENCED) &&
            (status = wf_settle(kind, g, ch, weft_rank(ch), flags, site)) != WEFT_OK)
            return status;
    }
    /* A thread may send what another has just written, or overwrite what another has just read. */
    weft_group_sync(g);
    if (through && !(flags & WEFT_UNFENCED)) {
        /* Between the data and all that this rank has done to, or learnt of, those bytes. */
        if (wf_leads(g))
            wf_fence_alias();
        weft_group_sync(g);
    }

    wf_wide value = {0, 0};
    if (held && !loads)
        value = wf_take_words((const char *)data, (uint32_t)bytes);
    if (held && wf_both(through, !(at & (bytes - 1))) && bytes >= 4 &&
        bytes <= wf_widest(kind, true, type, op)) {
        value = wf_switch_access(kind, at, (uint32_t)bytes, type, op, value);
    } else if (held) {
        value = wf_sweep_held(kind, wf_span_of(kind, ref, at, through, type, op), (uint32_t)bytes,
                              value);
    } else {
        wf_sweep_group(kind, g, wf_span_of(kind, ref, at, through, type, op), (char *)data, bytes);
    }
    if (held && loads)
        wf_give_words((char *)data, (uint32_t)bytes, value);
    /* Even a weak signal shows this data. */
    return wf_conclude_all(g, ch, through, signal, wf_undated(flags) & ~WEFT_WEAK, site);
}

WF_FN weft_status wf_multicast_store(weft_group g, weft_channel ch, weft_ref to, const void *data,
                                     uint64_t bytes, weft_signal signal, weft_flags flags,
                                     const char *site)
{
    return wf_with_all(WEFT_OP_MULTICAST_STORE, true, g, ch, to, (void *)data, bytes, WF_RAW,
                       WEFT_SUM, signal, flags, site);
}

WF_FN weft_status wf_multicast_reduce(weft_group g, weft_channel ch, weft_ref to, const void *data,
                                      uint64_t count, weft_type type, weft_reduction op,
                                      weft_signal signal, weft_flags flags, const char *site)
{
    return wf_with_all(WEFT_OP_MULTICAST_REDUCE, true, g, ch, to, (void *)data,
                       wf_bytes_of(count, type), type, op, signal, flags, site);
}

WF_FN weft_status wf_multicast_load_reduce(weft_group g, weft_channel ch, void *data, weft_ref from,
                                           uint64_t count, weft_type type, weft_reduction op,
                                           weft_flags flags, const char *site)
{
    return wf_with_all(WEFT_OP_MULTICAST_LOAD_REDUCE, true, g, ch, from, data,
                       wf_bytes_of(count, type), type, op, weft_no_signal(), flags, site);
}

WF_FN weft_status wf_multicast_notify(weft_group g, weft_channel ch, weft_signal signal,
                                      weft_flags flags, const char *site)
{
    wf_call call = wf_multicast_call(WEFT_OP_MULTICAST_NOTIFY, ch, wf_nowhere(0), WF_NULL, 0,
                                     WF_RAW, WEFT_SUM, signal, flags, site);
    if (WF_UNLIKELY(!wf_usable(ch.id) || !wf_all_take(ch, signal, flags)))
        return wf_refuse_multicast(g, call);
    wf_observe(g, call,
               wf_signals_by_ring(ch, signal, flags) ? wf_far_route(&call) : WEFT_ROUTE_DIRECT);
    return wf_conclude_all(g, ch, false, signal, flags, site);
}

#endif
