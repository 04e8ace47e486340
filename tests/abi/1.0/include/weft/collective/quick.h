/* The usual calls on a GPU's direct route, where each instruction costs about 3 ns and each load
 * 300. They send what the full algorithms send, so ranks need not agree on taking this way. It
 * reads its tables at once, calls nothing that waits, and leaves whatever is late or odd to the
 * full one. */
#ifndef WEFT_COLLECTIVE_QUICK_H
#define WEFT_COLLECTIVE_QUICK_H

#include "packets.h"
#include "sequence.h"

WF_FN bool wf_can_hurry(uint32_t threads, const weft_strand *s)
{
    return !(s->traits & WF_FAR) && !(s->ch.id & (WF_ID_OBSERVED | WF_ID_PLANES)) &&
           wf_ranks(s) - 1 <= threads;
}

/* The peer that a thread deals with, if there is such a rank. */
WF_FN uint32_t wf_quick_peer(weft_group g, const weft_strand *s)
{
    const uint32_t index = weft_group_size(g) - 1 - weft_group_rank(g);
    return index + (index >= wf_me(s));
}

WF_FN bool wf_is_usual(uint64_t call, uint64_t failure)
{
    return wf_both(!failure, !wf_is_time_to_clean(call));
}

WF_FN bool wf_all_hold(weft_group g, bool holds)
{
    return wf_all_ok(g, holds ? WEFT_OK : WEFT_AGAIN);
}

WF_FN uint64_t wf_differ(wf_wide a, wf_wide b)
{
    return (a.low ^ b.low) | (a.high ^ b.high);
}

/* ---- Packets ---- */

/* A word for each thread, from each rank. */
WF_FN bool wf_packets_can_hurry(uint32_t threads, const weft_strand *s, const wf_order *o,
                                wf_stretch stretch)
{
    const uint64_t strides = wf_has_slices(o->kind) ? 0 : wf_order_bytes(o);
    const uint64_t skew = (o->to + stretch.start) | (o->from + stretch.start) | strides;
    const bool sums = o->op == WEFT_SUM && (wf_is_half(o->type) || o->type == WEFT_F32);
    return o->algorithm == WEFT_PACKETS && wf_can_hurry(threads, s) &&
           wf_ranks(s) <= WF_AT_A_TIME && (sums || !wf_reduces(o->kind)) &&
           stretch.bytes <= wf_least(8 * (uint64_t)threads, s->packet_row) &&
           stretch.bytes % 4 == 0 && skew % (stretch.bytes > 4 ? 8 : 4) == 0;
}

/* All that a thread can know before the kernel ahead of it has ended. */
typedef struct wf_outlets {
    uint64_t to[WF_AT_A_TIME];       /* where its word goes at each rank in an even call */
    uint64_t inbox;                  /* where rank 0's comes */
    uint32_t receivers, senders;     /* a bit for each peer that gets its word, or sends one */
    uint32_t unit;                   /* 8, 4, or 0 if it has no word */
    uint64_t header_to, header_from; /* of its peer in the first call, or 0 */
    int32_t polls;
} wf_outlets;

WF_FN wf_outlets wf_outlets_of(weft_group g, const weft_strand *s, const wf_order *o,
                               wf_stretch stretch)
{
    const wf_move m = wf_one_shot(s, o, stretch);
    const uint32_t me = wf_me(s), peer = wf_quick_peer(g, s), at = 8 * weft_group_rank(g);
    const uint64_t offset = wf_packets_offset(s, 0, me) + (uint32_t)(2 * at);
    const uint32_t peers = ((1U << wf_ranks(s)) - 1) ^ 1U << me;
    wf_outlets out;
    out.unit = at + 8 <= (uint32_t)stretch.bytes ? 8 : at < (uint32_t)stretch.bytes ? 4 : 0;
    const uint32_t senders = m.sender == WF_NOBODY ? ~0U : 1U << m.sender;
    const uint32_t receivers = m.receiver == WF_NOBODY ? ~0U : 1U << m.receiver;
    out.receivers = out.unit && senders >> me & 1 ? receivers & peers : 0;
    out.senders = out.unit && receivers >> me & 1 ? senders & peers : 0;
    WF_UNROLL
    for (uint32_t i = 0; i < WF_AT_A_TIME; i++)
        out.to[i] = wf_fixed(wf_extent_at(s->scratch, (int)i), i < wf_ranks(s)) + offset;
    out.inbox = s->base + wf_packets_offset(s, 0, 0) + (uint32_t)(2 * at);
    out.header_to = wf_fixed(wf_extent_at(s->scratch, (int)peer), peer < wf_ranks(s));
    out.header_to += peer < wf_ranks(s) ? wf_header_offset(s, 0, me) : 0;
    out.header_from = s->base + wf_header_offset(s, 0, peer);
    out.polls = (int32_t)WF_CHANNEL(s->ch, spin);
    return out;
}

WF_FN wf_wide wf_read_part_word(uint64_t at, uint32_t unit)
{
    const wf_wide none = {0, 0};
    return unit == 8 ? wf_read_any(at, 8) : unit ? wf_read_any(at, 4) : none;
}

WF_FN void wf_write_part_word(uint64_t at, uint32_t unit, uint64_t word)
{
    const wf_wide value = {word, 0};
    if (unit == 8)
        wf_write_any(at, 8, value);
    else if (unit)
        wf_write_any(at, 4, value);
}

WF_FN uint64_t wf_sum_pairs(const wf_wide *pairs, uint32_t count, uint32_t type)
{
    wf_elements total = wf_total_of(wf_unstamp(pairs[0]), type);
    WF_UNROLL
    for (uint32_t i = 1; i < WF_AT_A_TIME; i++) {
        if (i >= count)
            break;
        total = wf_total_with(total, wf_total_of(wf_unstamp(pairs[i]), type), type, WEFT_SUM);
    }
    return wf_total_word(total, type, WEFT_SUM, count);
}

/* A thread's sum goes to `held`, or if that is null to `to`. The caller syncs the group afterwards.
 */
WF_FN wf_haste wf_hurry_packets(weft_group g, const weft_strand *s, const wf_order *o,
                                wf_stretch stretch, const wf_outlets *out, uint64_t *held)
{
    const wf_move m = wf_one_shot(s, o, stretch);
    const uint32_t me = wf_me(s), ranks = wf_ranks(s), at = 8 * weft_group_rank(g),
                   unit = out->unit;
    const bool sends = m.sender == WF_NOBODY || m.sender == me;
    const uint64_t call = wf_load_own(WF_STATE(s, calls)), failure = wf_load(s->base);
    wf_wide pairs[WF_AT_A_TIME];
    pairs[0] = wf_read_part_word(o->from + m.out + at, sends ? unit : 0);
    WF_UNROLL
    for (uint32_t i = 1; i < WF_AT_A_TIME; i++)
        pairs[i] = m.out_stride ? wf_read_part_word(o->from + m.out + i * m.out_stride + at,
                                                    i < ranks ? unit : 0)
                                : pairs[0];
    if (WF_UNLIKELY(!wf_all_hold(g, wf_is_usual(call, failure))))
        return WF_NOT_BEGUN;

    const uint32_t row = 2 * s->packet_row, half = (uint32_t)call % 2 * ranks * row;
    WF_UNROLL
    for (uint32_t i = 0; i < WF_AT_A_TIME; i++) {
        pairs[i] = wf_stamp(pairs[i].low, call);
        wf_store_pair_if(out->to[i] + half, pairs[i], out->receivers >> i & 1);
    }
    bool come = true;
    if (out->header_to) {
        const uint32_t slot = (uint32_t)call % WF_HEADERS * ranks * WF_HEADER_BYTES;
        wf_store_pair(out->header_to + slot, wf_stamp(o->count, call));
        wf_store_pair(out->header_to + slot + 16, wf_stamp(wf_terms_of(o), call));
    }
    uint64_t sum = 0;
    if (unit) {
        const uint32_t both = unit == 8 ? ~0U : 0;
        int32_t polls = out->polls;
        WF_NO_UNROLL
        do {
            uint32_t wrong = 0;
            WF_UNROLL
            for (uint32_t i = 0; i < WF_AT_A_TIME; i++)
                pairs[i] =
                    wf_load_pair_if(out->inbox + (half + i * row), pairs[i], out->senders >> i & 1);
            WF_UNROLL
            for (uint32_t i = 0; i < WF_AT_A_TIME; i++)
                wrong |= ((uint32_t)(pairs[i].low >> 32) ^ wf_epoch_of(call)) |
                         (((uint32_t)(pairs[i].high >> 32) ^ wf_epoch_of(call)) & both);
            come = !wrong;
        } while (!come && --polls > 0);
        if (m.combines)
            sum = WF_BY_FLOAT(o->type, wf_sum_pairs, pairs, ranks);
    }
    if (out->header_to && come) {
        const uint64_t header =
            out->header_from + (uint32_t)((uint32_t)call % WF_HEADERS * ranks * WF_HEADER_BYTES);
        int32_t polls = out->polls;
        WF_NO_UNROLL
        do {
            const wf_wide count = wf_load_pair(header), terms = wf_load_pair(header + 16);
            come = !(wf_differ(count, wf_stamp(o->count, call)) |
                     wf_differ(terms, wf_stamp(wf_terms_of(o), call)));
        } while (!come && --polls > 0);
    }
    if (WF_UNLIKELY(!wf_all_hold(g, come)))
        return WF_SENT;

    if (held)
        *held = sum;
    else if (m.combines)
        wf_write_part_word(o->to + m.in + at, wf_sends_to(&m, me, me) ? unit : 0, sum);
    WF_UNROLL
    for (uint32_t i = 0; i < WF_AT_A_TIME; i++)
        if (!m.combines && i < ranks && wf_sends_to(&m, i, me))
            wf_write_part_word(o->to + m.in + i * m.in_stride + at, unit, wf_unstamp(pairs[i]));
    if (wf_leads(g))
        wf_store_own(WF_STATE(s, calls), call + 1);
    return WF_DONE;
}

/* ---- Buffers that all ranks lend: signals, one move that pulls, and signals ---- */

WF_FN bool wf_is_usual_shot(const wf_order *o)
{
    if (wf_reduces_for_all(o->kind))
        return o->algorithm == WEFT_TWO_SHOT;
    return !wf_has_slices(o->kind) && o->kind != WEFT_ALL_TO_ALL_V && o->algorithm == WEFT_ONE_SHOT;
}

WF_FN bool wf_loan_can_hurry(uint32_t threads, const weft_strand *s, const wf_order *o)
{
    return wf_can_hurry(threads, s) && wf_is_usual_shot(o) && s->from.id &&
           (s->to.id || !wf_reduces_for_all(o->kind));
}

#define WF_MOST_POLLS 2048U

/* Whether a peer's signal has soon reached `wanted`, with no farewell. */
WF_FN bool wf_comes_soon(uint64_t word, uint64_t wanted, int32_t polls)
{
    uint64_t seen;
    WF_NO_UNROLL
    do
        seen = wf_acquire(word);
    while (seen < wanted && --polls > 0);
    return wf_both(seen >= wanted, seen < WF_FAREWELL);
}

/* As wf_outlets, with the addresses for a thread's peer. */
typedef struct wf_ties {
    uint64_t theirs, ours, consumed; /* signals */
    uint64_t scratch, from, to;      /* its copies of the windows */
    wf_loan loan;
    int32_t polls;
} wf_ties;

WF_FN wf_ties wf_ties_of(weft_group g, const weft_strand *s, const wf_order *o)
{
    const uint32_t peer = wf_quick_peer(g, s);
    const wf_ties ties = {wf_lane_to(s->ch, (int)peer).cells + (uint32_t)(wf_me(s) * WF_LINE_BYTES),
                          wf_own_cell(s->ch, false, peer, true),
                          WF_CHANNEL(s->ch, consumed) + (uint32_t)(8 * peer),
                          (uint64_t)weft_pointer(s->scratch, (int)peer),
                          (uint64_t)weft_pointer(s->from, (int)peer),
                          (uint64_t)weft_pointer(s->to, (int)peer),
                          wf_loan_of(s, o, wf_from_bytes(s, o)),
                          (int32_t)WF_CHANNEL(s->ch, spin)};
    return ties;
}

/* What the kernels before a `fresh` one have written needs no release. */
WF_FN wf_haste wf_hurry_loan(weft_group g, const weft_strand *s, const wf_order *o,
                             wf_stretch stretch, const wf_ties *ties, bool fresh)
{
    const uint32_t me = wf_me(s), peer = wf_quick_peer(g, s);
    const bool deals = peer < wf_ranks(s), serves = wf_reduces_for_all(o->kind);
    const wf_loan loan = ties->loan;
    const wf_turn turn = wf_begin(s);
    const uint64_t heard = deals ? wf_load_own(ties->consumed) : 0;
    const bool lends = (uint32_t)loan.windows && (!serves || loan.windows >> 32);
    if (WF_UNLIKELY(!wf_all_hold(g, lends && wf_is_usual(turn.call, turn.status))))
        return WF_NOT_BEGUN;

    const wf_header header = wf_header_with(o, &loan);
    uint64_t skew = o->from | (serves ? o->to : 0);
    bool come = true;
    if (deals) {
        wf_wide pairs[WF_HEADER_WORDS];
        /* First, or its fence would wait for the header. */
        wf_raise(ties->theirs, weft_signal_add(me, 1), !fresh);
        WF_UNROLL
        for (uint32_t i = 0; i < WF_HEADER_WORDS; i++)
            wf_store_pair(ties->scratch + wf_header_offset(s, turn.call, me) + (uint32_t)(16 * i),
                          wf_stamp(header.words[i], turn.call));
        int32_t left = ties->polls;
        WF_NO_UNROLL
        do {
            WF_UNROLL
            for (uint32_t i = 0; i < WF_HEADER_WORDS; i++)
                pairs[i] = wf_load_pair(s->base + wf_header_offset(s, turn.call, peer) +
                                        (uint32_t)(16 * i));
            const uint64_t seen = wf_acquire(ties->ours);
            uint64_t wrong = seen <= heard || seen >= WF_FAREWELL;
            WF_UNROLL
            for (uint32_t i = 0; i < WF_HEADER_WORDS; i++)
                wrong |= wf_differ(
                    pairs[i], wf_stamp(i < WF_HEADER_FROM ? header.words[i] : wf_unstamp(pairs[i]),
                                       turn.call));
            come = !wrong;
        } while (!come && --left > 0);
        const uint64_t from_at = ties->from + wf_unstamp(pairs[WF_HEADER_FROM]),
                       to_at = ties->to + wf_unstamp(pairs[WF_HEADER_TO]);
        wf_store_own(wf_list(s, WF_LIST_FROM, peer), from_at);
        wf_store_own(wf_list(s, WF_LIST_TO, peer), to_at);
        skew |= from_at | (serves ? to_at : 0);
    }
    if (wf_leads(g)) {
        wf_store_own(wf_list(s, WF_LIST_FROM, me), o->from);
        wf_store_own(wf_list(s, WF_LIST_TO, me), o->to);
    }
    wf_carrier e = {s, o, loan, wf_one_shot(s, o, stretch), {true, false, false}, 0, turn.call};
    const uint64_t slice = wf_slice_of(stretch.bytes, wf_ranks(s));
    const uint64_t own = stretch.start + me * (serves ? slice : e.m.out_stride);
    const wf_blend job = {wf_list(s, WF_LIST_FROM, 0),
                          own,
                          serves ? wf_list(s, WF_LIST_TO, 0) : WF_STATE(s, target),
                          serves ? own : o->to + stretch.start,
                          serves ? wf_rest(stretch.bytes, me * slice, slice) : stretch.bytes,
                          wf_ranks(s),
                          serves ? wf_ranks(s) : 1};
    if (WF_UNLIKELY(!wf_all_hold(g, come && skew % 16 == 0)))
        return WF_SENT;

    /* Every peer's block is running, so the next kernel can take no room that one needs. */
    if (fresh)
        wf_admit_next_kernel();
    if (WF_LIKELY(e.m.combines))
        wf_blend_group(g, s, job, (own | job.target_offset) % 16 == 0, o->type, o->op);
    else
        wf_keep_pieces(g, &e);
    weft_group_sync(g);
    if (deals) {
        wf_raise(ties->theirs, weft_signal_add(me, 1), true);
        /* Peers end further apart the more there is to move. */
        come = wf_comes_soon(ties->ours, heard + 2,
                             ties->polls + (int32_t)wf_least(stretch.bytes >> 10, WF_MOST_POLLS));
    }
    const bool done = wf_all_hold(g, come);
    if (deals)
        wf_store_own(ties->consumed, heard + 1 + done);
    if (done && wf_leads(g)) {
        wf_store_own(WF_STATE(s, calls), turn.call + 1);
        wf_store_own(WF_STATE(s, turns), turn.turns ^ WF_EVERYONE);
    }
    /* The full way reads the counts in other threads. */
    if (!done)
        weft_group_sync(g);
    return done ? WF_DONE : WF_OWING;
}

WF_FN wf_haste wf_hurry(weft_group g, const weft_strand *s, const wf_order *o, wf_stretch stretch,
                        bool fresh)
{
    if (wf_loan_can_hurry(weft_group_size(g), s, o)) {
        const wf_ties ties = wf_ties_of(g, s, o);
        return wf_hurry_loan(g, s, o, stretch, &ties, fresh);
    }
    if (!wf_packets_can_hurry(weft_group_size(g), s, o, stretch))
        return WF_NOT_BEGUN;
    const wf_outlets outlets = wf_outlets_of(g, s, o, stretch);
    return wf_hurry_packets(g, s, o, stretch, &outlets, WF_NULL);
}

#endif
