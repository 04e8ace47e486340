/* An operation written out as a struct, and the rules for its arguments. Only slow paths and the
 * host API build one; the fast paths test the same rules through reach.h. */
#ifndef WEFT_KERNEL_CALL_H
#define WEFT_KERNEL_CALL_H

#include "consult.h"
#include "element.h"

typedef struct wf_call {
    weft_channel ch;
    weft_ref remote; /* on `peer`; for a wait, the word or packets on this rank */
    weft_ref local;
    weft_signal signal;
    uint64_t bytes;
    uint64_t value;    /* also an epoch */
    uint64_t expected; /* of a compare-swap */
    weft_flags flags;
    const char *site;
    weft_op op;
    int peer;
    uint32_t detail; /* the comparison, the kind of atomic, or the reduction */
    uint32_t slot;   /* or the type of the elements, or whether an atomic fetches */
} wf_call;

WF_FN wf_call wf_call_of(weft_op op, weft_channel ch, int peer, weft_flags flags, const char *site)
{
    wf_call call = {
        ch, wf_nowhere(0), wf_nowhere(0), weft_no_signal(), 0, 0, 0, flags, site, op, peer, 0, 0};
    return call;
}

WF_FN wf_call wf_call_at(weft_op op, weft_channel ch, int peer, weft_ref remote, uint64_t bytes,
                         weft_flags flags, const char *site)
{
    wf_call call = wf_call_of(op, ch, peer, flags, site);
    call.remote = remote;
    call.bytes = bytes;
    return call;
}

/* Which rule a call broke. It stands in a record's slot, for the host to put into words. */
typedef enum wf_rule {
    WF_RULE_NONE,
    WF_RULE_FLAGS,
    WF_RULE_RANK,
    WF_RULE_VIEW,
    WF_RULE_WINDOW,
    WF_RULE_ALIGNMENT,
    WF_RULE_SIGNAL,
    WF_RULE_COUNTER,
    WF_RULE_BARRIER,
    WF_RULE_WIDTH,
    WF_RULE_ENUM,
    WF_RULE_EPOCH,
    WF_RULE_POINTER,
    WF_RULE_NO_SLOT,
    WF_RULE_REDUCTION,
    WF_RULE_ELEMENT,
    WF_RULE_DECLINED,
    WF_RULE_AGENT,
    WF_RULE_MLX5,
    WF_RULE_MLX5_LAYOUT,
    WF_RULE_CACHE,
    WF_RULE_CACHED,
    /* Of collectives. */
    WF_RULE_ARITHMETIC,
    WF_RULE_OVERLAP,
    WF_RULE_COUNT,
    WF_RULE_NORM,
    WF_RULE_PART,
    WF_RULE_ALGORITHM,
    WF_RULE_ORDER,
    WF_RULE_CAPACITY,
    WF_RULE_ROWS,
    WF_RULE_TOKENS,
    WF_RULE_CHOICE,
    WF_RULE_GAVE_UP,
    /* What a peer has another of, in the order in which that is said. */
    WF_OTHER_KIND,
    WF_OTHER_TYPE,
    WF_OTHER_REDUCTION,
    WF_OTHER_ROOT,
    WF_OTHER_HIDDEN,
    WF_OTHER_COUNT,
    WF_OTHER_ALGORITHM,
    WF_OTHER_BLOCKS
} wf_rule;

typedef struct wf_verdict {
    wf_rule rule;
    uint64_t wanted;
    uint64_t limit;
} wf_verdict;

WF_FN weft_status wf_status_of(wf_rule rule)
{
    if (rule == WF_RULE_NONE)
        return WEFT_OK;
    if (rule == WF_RULE_RANK)
        return WEFT_BAD_RANK;
    if (rule == WF_RULE_ALIGNMENT || rule == WF_RULE_ELEMENT)
        return WEFT_MISALIGNED;
    if (rule == WF_RULE_DECLINED || rule == WF_RULE_AGENT || rule == WF_RULE_MLX5)
        return WEFT_UNSUPPORTED;
    if (rule == WF_RULE_MLX5_LAYOUT)
        return WEFT_BAD_VERSION;
    return rule >= WF_RULE_WINDOW && rule <= WF_RULE_BARRIER ? WEFT_OUT_OF_BOUNDS : WEFT_INVALID;
}

/* Keeps the first rule that is broken, and says whether all hold so far. */
WF_FN bool wf_require(wf_verdict *verdict, bool holds, wf_rule rule, uint64_t wanted,
                      uint64_t limit)
{
    if (!holds && verdict->rule == WF_RULE_NONE) {
        verdict->rule = rule;
        verdict->wanted = wanted;
        verdict->limit = limit;
    }
    return verdict->rule == WF_RULE_NONE;
}

WF_FN void wf_require_below(wf_verdict *verdict, wf_rule rule, uint64_t index, uint64_t count)
{
    wf_require(verdict, index < count, rule, index, count);
}

WF_FN bool wf_is_signal(uint64_t how)
{
    uint64_t op = how & ~(uint64_t)WF_SIGNAL_WORD;
    return op == WF_SIGNAL_ADD || op == WF_SIGNAL_SET;
}

/* Whether the operation copies between two windows. */
WF_FN bool wf_uses_window(weft_op op)
{
    return op == WEFT_OP_PUT || op == WEFT_OP_GET;
}

WF_FN bool wf_takes_any(weft_op op)
{
    return op == WEFT_OP_WAIT || op == WEFT_OP_WAIT_WORD || op == WEFT_OP_PACKET_WAIT;
}

WF_FN bool wf_is_packet(weft_op op)
{
    return op == WEFT_OP_PACKET_PUT || op == WEFT_OP_PACKET_WAIT;
}

WF_FN bool wf_is_multicast(weft_op op)
{
    return op >= WEFT_OP_MULTICAST_STORE && op <= WEFT_OP_MULTICAST_NOTIFY;
}

WF_FN bool wf_multicasts_data(weft_op op)
{
    return wf_is_multicast(op) && op != WEFT_OP_MULTICAST_NOTIFY;
}

/* The rules that involve no window. For packets, `expected` says whether the data is not null; for
 * a wait for any of several slots, it is 1 more than their count. */
WF_FN void wf_check_plain(wf_verdict *verdict, const wf_call *call)
{
    const wf_channel_table *table = wf_table(call->ch);
    weft_op op = call->op;
    uint64_t how = call->signal.how;
    wf_require(verdict, WF_DRIVES || !(call->ch.id & WF_ID_NIC), WF_RULE_MLX5, 0, 0);
    wf_require(verdict, !(call->flags & WF_FLAGS_UNKNOWN), WF_RULE_FLAGS, call->flags, 0);
    wf_require(verdict,
               wf_is_rank(call->ch.id, call->peer) || (call->peer == WEFT_ANY && wf_takes_any(op)),
               WF_RULE_RANK, 0, (uint64_t)weft_size(call->ch));
    if (wf_counter_of(call->flags))
        wf_require_below(verdict, WF_RULE_COUNTER, wf_counter_of(call->flags) - 1, table->counters);
    wf_require(verdict,
               call->detail <= (op == WEFT_OP_ATOMIC ? WF_COMPARE_SWAP : (uint32_t)WEFT_MORE) &&
                   (!how || wf_is_signal(how)),
               WF_RULE_ENUM, 0, 0);
    if (how & WF_SIGNAL_WORD)
        wf_require(verdict, !(call->ch.id & WF_ID_NO_WORDS), WF_RULE_DECLINED, 0, 0);
    else if (how)
        wf_require_below(verdict, WF_RULE_SIGNAL, call->signal.at.offset, table->signals);

    if (op == WEFT_OP_PUT_VALUE || op == WEFT_OP_GET_VALUE || op == WEFT_OP_ATOMIC) {
        bool whole = op != WEFT_OP_ATOMIC || call->bytes % 4 == 0;
        wf_require(verdict, call->bytes - 1 < 8 && whole, WF_RULE_WIDTH, call->bytes, 0);
    } else if (wf_is_packet(op)) {
        wf_require(verdict, call->value != 0, WF_RULE_EPOCH, 0, 0);
        wf_require(verdict, call->expected || !call->bytes, WF_RULE_POINTER, 0, 0);
    } else if (op == WEFT_OP_WAIT || op == WEFT_OP_SIGNAL_RESET) {
        wf_require(verdict, call->expected != 1, WF_RULE_NO_SLOT, 0, 0);
        wf_require_below(verdict, WF_RULE_SIGNAL,
                         call->slot + (call->expected ? call->expected - 2 : 0), table->signals);
    } else if (op == WEFT_OP_WAIT_COUNTER || op == WEFT_OP_COUNTER_RESET) {
        wf_require_below(verdict, WF_RULE_COUNTER, call->slot, table->counters);
    } else if (wf_meets(op)) {
        wf_require_below(verdict, WF_RULE_BARRIER, call->slot, table->barriers);
    }
}

/* A part of a window that a call touches. */
typedef struct wf_range {
    const weft_ref *ref; /* null for none */
    uint64_t bytes;
    uint32_t align;
    bool own;    /* on the calling rank */
    bool atomic; /* the window's agent must be able to update it */
} wf_range;

/* Its remote part, its local part, or its signal's word. */
WF_FN wf_range wf_range_of(const wf_call *call, uint32_t which)
{
    weft_op op = call->op;
    wf_range range = {WF_NULL, call->bytes, 1, wf_takes_any(op), op == WEFT_OP_ATOMIC};
    if (which == 2) {
        wf_range word = {call->signal.how & WF_SIGNAL_WORD ? &call->signal.at : WF_NULL, 8, 8,
                         false, true};
        return word;
    }
    if (which == 1) {
        range.ref = wf_uses_window(op) ? &call->local : WF_NULL;
        range.own = true;
    } else if (!WF_SIDE && op == WEFT_OP_WAIT_WORD && call->bytes) {
        /* weft_host_wait_until */
        range.ref = &call->remote;
    } else if (wf_is_packet(op) || op == WEFT_OP_WAIT_WORD) {
        range.ref = &call->remote;
        range.bytes = wf_is_packet(op)            ? weft_packet_bytes(call->bytes)
                      : call->detail == WEFT_MORE ? 16
                                                  : 8;
        range.align = 8;
    } else if (op <= WEFT_OP_GET_VALUE || range.atomic) {
        range.ref = &call->remote;
        range.align = range.atomic ? (uint32_t)call->bytes : 1;
    }
    return range;
}

/* With `all`, every rank must have the range. */
WF_FN void wf_check_range(wf_verdict *verdict, const wf_call *call, wf_range range, bool all)
{
    if (!range.ref ||
        !wf_require(verdict, wf_belongs(call->ch, range.ref->view), WF_RULE_VIEW, 0, 0))
        return;
    weft_ref ref = *range.ref;
    int rank = range.own ? weft_rank(call->ch) : call->peer;
    uint64_t limit = all ? ((const wf_view_table *)ref.view.table)->least
                         : ((const wf_extent *)wf_extent_at(ref.view, rank))->bytes;
    uint64_t end = ref.offset + range.bytes < range.bytes ? ~(uint64_t)0 : ref.offset + range.bytes;
    wf_require(verdict, end <= limit, WF_RULE_WINDOW, end, limit);
    wf_require(verdict, wf_is_aligned(ref, range.align), WF_RULE_ALIGNMENT, ref.offset,
               range.align);
    wf_require(verdict, !range.atomic || wf_has_agent(ref.view, call->flags), WF_RULE_AGENT, 0, 0);
}

/* Reads the call's tables, but no window. */
WF_FN wf_verdict wf_check(const wf_call *call)
{
    wf_verdict verdict = {WF_RULE_NONE, 0, 0};
    wf_check_plain(&verdict, call);
    WF_NO_UNROLL
    for (uint32_t which = 0; which < 3; which++)
        wf_check_range(&verdict, call, wf_range_of(call, which), false);
    return verdict;
}

/* The same for multicast; apart, so that other kernels do not pay its registers. `expected` says
 * whether the data is not null, and `value` how far it is from being aligned. */
WF_FN wf_verdict wf_check_multicast(const wf_call *call)
{
    wf_verdict verdict = {WF_RULE_NONE, 0, 0};
    uint32_t size = wf_type_bytes(call->slot);
    wf_require(&verdict, wf_is_reduction(call->slot, call->detail), WF_RULE_REDUCTION, call->slot,
               call->detail);
    wf_require(&verdict, call->expected || !call->bytes, WF_RULE_POINTER, 0, 0);
    wf_require(&verdict, !call->value, WF_RULE_ELEMENT, 0, size);
    wf_check_plain(&verdict, call);
    wf_range data = {wf_multicasts_data(call->op) ? &call->remote : WF_NULL, call->bytes, size,
                     true, call->op == WEFT_OP_MULTICAST_REDUCE};
    wf_check_range(&verdict, call, data, true);
    wf_check_range(&verdict, call, wf_range_of(call, 2), true);
    return verdict;
}

/* For the host, which has registers to spare. */
WF_FN wf_verdict wf_check_any(const wf_call *call)
{
    return wf_is_multicast(call->op) ? wf_check_multicast(call) : wf_check(call);
}

WF_FN bool wf_has_nic(weft_channel ch)
{
    return WF_DRIVES && ch.id & WF_ID_NIC && wf_table(ch)->nic;
}

/* Each copy's agent is its owner's NIC if that reaches the window, and not all ranks map it. */
WF_FN bool wf_nic_is_agent(weft_view view)
{
    return wf_places_of(view) && !((const wf_view_table *)view.table)->whole;
}

/* Whether the mlx5 route takes a checked call's data. */
WF_FN bool wf_goes_by_nic(const wf_call *call)
{
    if (!wf_has_nic(call->ch))
        return false;
    if (call->op == WEFT_OP_ATOMIC || call->op == WEFT_OP_MULTICAST_REDUCE)
        return wf_nic_is_agent(call->remote.view);
    return (!call->remote.view.table || wf_places_of(call->remote.view)) &&
           (!wf_uses_window(call->op) || wf_places_of(call->local.view));
}

/* Records what is wrong with a call. */
WF_FN weft_status wf_pronounce(const wf_call *call, wf_verdict verdict)
{
    weft_status status = wf_status_of(verdict.rule);
    if (status != WEFT_OK) {
        wf_vigil failure;
        wf_vigil_begin(&failure, call->ch, 0, wf_what(call->op, 0, verdict.rule, call->peer),
                       verdict.wanted, 0, call->site);
        failure.seen = verdict.limit;
        failure.status = status;
        wf_show_failure(&failure);
    }
    return status;
}

WF_FN wf_result wf_ask_checker(const wf_call *call, uint32_t stage)
{
    return WF_LANE_BY_LANE(wf_consult(wf_table(call->ch), call, call->site, stage));
}

/* Under the checker, these two also carry the call out. */
WF_COLD wf_result wf_admit(const wf_call *call)
{
    if (wf_is_checked(call->ch.id))
        return wf_ask_checker(call, WF_STAGE_CALL);
    return wf_result_of(
        wf_usable(call->ch.id & ~WF_ID_NIC) ? wf_pronounce(call, wf_check(call)) : WEFT_INVALID, 0);
}

WF_COLD weft_status wf_admit_multicast(const wf_call *call)
{
    if (wf_is_checked(call->ch.id))
        return wf_ask_checker(call, WF_STAGE_CALL).status;
    return wf_usable(call->ch.id & ~WF_ID_NIC) ? wf_pronounce(call, wf_check_multicast(call))
                                               : WEFT_INVALID;
}

/* The value is the leader's. */
WF_FN wf_result wf_admit_group(weft_group g, wf_call call)
{
    weft_group_sync(g);
    wf_result result = wf_leads(g) ? wf_admit(&call) : wf_result_of(WEFT_OK, 0);
    return wf_result_of(wf_agree(g, result.status), result.value);
}

/* Gives every thread the leader's value, if it is wanted and the call has succeeded. */
WF_FN weft_status wf_hand_out(weft_group g, wf_result result, uint64_t *value)
{
    if (value && result.status == WEFT_OK)
        *value = wf_share(g, result.value);
    return result.status;
}

/* Of a call that cannot use its channel at all. */
WF_FN weft_status wf_unusable(weft_channel ch)
{
    return wf_usable(wf_plain(ch).id) ? WEFT_UNSUPPORTED : WEFT_INVALID;
}

WF_FN weft_status wf_refusal(weft_channel ch, weft_status admitted)
{
    return admitted != WEFT_OK || ch.id & WF_ID_CHECKED ? admitted : WEFT_INVALID;
}

/* For a call that the fast path cannot take, and that has no other: it is wrong, or checked. */
WF_FN weft_status wf_refuse(weft_group g, wf_call call)
{
    return wf_refusal(call.ch, wf_admit_group(g, call).status);
}

#endif
