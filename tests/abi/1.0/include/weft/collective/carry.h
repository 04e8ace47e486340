/* Carries out a move: through the inboxes, or where the buffers are lent, without them. */
#ifndef WEFT_COLLECTIVE_CARRY_H
#define WEFT_COLLECTIVE_CARRY_H

#include "lending.h"
#include "moves.h"

/* Both ends of a piece come to the same way. */
typedef struct wf_piece_way {
    bool pulls; /* the receiver reads the sender's `from` */
    bool lands; /* the sender writes the receiver's `to` */
    bool switched;
} wf_piece_way;

/* A move and all that it needs. */
typedef struct wf_carrier {
    const weft_strand *s;
    const wf_order *o;
    wf_loan loan;
    wf_move m;
    wf_piece_way way;
    uint32_t turns;
    uint64_t call;
} wf_carrier;

WF_FN uint64_t wf_start_of(const wf_carrier *e, uint32_t buffer)
{
    return buffer == WF_IN_FROM ? e->o->from : buffer == WF_IN_TO ? e->o->to : e->s->base;
}

/* This part's stretch of an uneven share. */
WF_FN wf_stretch wf_part_of(uint64_t bytes, uint32_t part, uint32_t parts)
{
    uint64_t each = wf_round_up((bytes + parts - 1) / parts, WF_GRAIN);
    wf_stretch mine = {part * each, wf_rest(bytes, part * each, each)};
    return mine;
}

/* The words of a note. */
enum {
    WF_NOTE_BYTES,
    WF_NOTE_START,
    WF_NOTE_LONGEST,
    WF_NOTE_WORDS = 4
};

WF_FN uint64_t wf_note(const weft_strand *s, uint32_t list, uint32_t rank, uint32_t word)
{
    return wf_list(s, list, WF_NOTE_WORDS * rank + word);
}

WF_LARGE wf_stretch wf_noted(const wf_carrier *e, uint32_t list, uint32_t rank, uint64_t start_at)
{
    wf_stretch mine = wf_part_of(wf_load_own(wf_note(e->s, list, rank, WF_NOTE_BYTES)),
                                 e->o->parts > 1 ? e->s->index : 0, e->o->parts);
    wf_stretch piece = {wf_load_own(start_at) + mine.start + e->m.total,
                        wf_rest(mine.bytes, e->m.total, e->m.each)};
    return piece;
}

/* The piece for a member, and the one from it, each within its buffer. */
WF_FN wf_stretch wf_given(const wf_carrier *e, uint32_t i)
{
    if (e->m.cut == WF_BY_NOTES)
        return wf_noted(e, WF_LIST_NOTES, i, wf_note(e->s, WF_LIST_NOTES, i, WF_NOTE_START));
    wf_stretch piece = {e->m.out + i * e->m.out_stride, wf_piece_bytes(&e->m, e->m.party.me, i)};
    return piece;
}

WF_FN wf_stretch wf_taken(const wf_carrier *e, uint32_t i)
{
    if (e->m.cut == WF_BY_NOTES)
        return wf_noted(e, WF_LIST_HEARD, i, wf_list(e->s, WF_LIST_STARTS, i));
    wf_stretch piece = {e->m.in + i * e->m.in_stride, wf_piece_bytes(&e->m, i, e->m.party.me)};
    return piece;
}

/* The sender's row, for a piece between this rank and a peer. */
WF_FN weft_ref wf_inbox_row(const wf_carrier *e, uint32_t peer, uint32_t sender)
{
    const weft_strand *s = e->s;
    const uint32_t half = wf_half(s, e->turns, peer);
    return e->way.switched || wf_is_beside(s->ch, s->traits, s->scratch, peer)
               ? weft_at(s->scratch, wf_inbox_offset(s, half, sender))
               : weft_at(s->depot, wf_depot_offset(s, half, sender));
}

/* Where this rank's piece goes at a peer. */
WF_LARGE weft_ref wf_destination(const wf_carrier *e, uint32_t peer)
{
    const weft_strand *s = e->s;
    if (!e->way.lands)
        return wf_inbox_row(e, peer, wf_me(s));
    /* In a scatter, `in` is this rank's own slice, and the peer's lies as it does here. */
    uint64_t in = e->m.in + e->m.party.me * e->m.in_stride;
    if (e->m.cut == WF_BY_RECEIVER)
        in = e->m.out + (peer - e->m.party.first) / e->m.party.step * e->m.out_stride;
    return weft_at(s->to, wf_load_own(wf_list(s, WF_LIST_TO_OFFSET, peer)) + in);
}

/* Where a put can take a piece from without a copy. The view is null if there is no such place. */
WF_LARGE weft_ref wf_in_window(const wf_carrier *e, wf_stretch piece)
{
    if (e->s->traits & WF_BOUNCES)
        return wf_nowhere(0);
    if (e->m.out_of == WF_IN_SCRATCH)
        return weft_at(e->s->scratch, piece.start);
    weft_view view = e->m.out_of == WF_IN_FROM ? e->s->from : e->s->to;
    uint64_t offset =
        wf_offset_in(e->s, view, wf_start_of(e, e->m.out_of) + piece.start, piece.bytes);
    return offset == WF_NO_OFFSET ? wf_nowhere(0) : weft_at(view, offset);
}

/* The threads that share a piece. Whole warps work on several pieces at once, so that a small move
 * takes one round trip, and a large one uses every link. */
typedef struct wf_gang {
    weft_group g;
    uint32_t first, step;
} wf_gang;

WF_FN wf_gang wf_gang_for(weft_group g, uint32_t pieces)
{
    const uint32_t warps = weft_group_size(g) / WF_LANES;
    wf_gang gang = {g, 0, 1};
    if (warps > 1 && pieces > 1) {
        const uint32_t each = warps > pieces ? warps / pieces : 1;
        gang.g.size = each * WF_LANES;
        gang.g.rank = g.rank % gang.g.size;
        gang.step = warps / each;
        gang.first = g.rank / gang.g.size < gang.step ? g.rank / gang.g.size : pieces;
    }
    return gang;
}

/* Before the signals: copies each piece to its peer, or to the outbox. */
WF_LARGE void wf_give_pieces(weft_group g, const wf_carrier *e)
{
    const weft_strand *s = e->s;
    const wf_move *m = &e->m;
    /* With a switch, each rank lays out its own pieces for the others to read. */
    const uint32_t count = m->receiver != WF_NOBODY ? 1 : m->party.count - !e->way.switched;
    const wf_gang gang = wf_gang_for(g, count);
    WF_NO_UNROLL
    for (uint32_t k = gang.first; k < count; k += gang.step) {
        const uint32_t i =
            m->receiver != WF_NOBODY ? m->receiver : (m->party.me + 1 + k) % m->party.count;
        const uint32_t peer = wf_party_rank(&m->party, i);
        const wf_stretch piece = wf_given(e, i);
        if (!piece.bytes || (i == m->party.me && !e->way.switched))
            continue;
        const weft_ref there = wf_destination(e, peer);
        uint64_t to = (uint64_t)weft_pointer(there.view, (int)peer) + there.offset;
        if (e->way.switched)
            to = s->base + wf_inbox_offset(s, e->turns & 1, i);
        else if (wf_is_beside(s->ch, s->traits, there.view, peer))
            wf_note_move(gang.g, s->ch, WEFT_OP_PUT, peer, piece.bytes, e->o->site);
        else if (wf_in_window(e, piece).view.id)
            continue;
        else
            to = s->depot_base + wf_depot_offset(s, WF_OUTBOX, i);
        wf_copy_buffer(gang.g, to, wf_start_of(e, m->out_of) + piece.start, piece.bytes);
    }
}

/* A multicast store, or with `spare` a load-reduce, which wants whole elements, and so goes by way
 * of that if `data` is not aligned. Each warp makes the call for a share, since a function that is
 * given the group would take all of a block's named barriers. */
WF_COLD weft_status wf_switch_by_warps(uint32_t rank, uint32_t size, weft_channel ch, weft_ref ref,
                                       uint64_t data, uint64_t bytes, uint64_t spare, uint32_t type,
                                       uint32_t op, const char *site)
{
    const uint32_t first = rank / WF_LANES * WF_LANES;
    const wf_stretch mine = wf_part_of(bytes, rank / WF_LANES, (size + WF_LANES - 1) / WF_LANES);
    const weft_group g = {size > 1 ? (uint32_t)WF_WARP : (uint32_t)WF_THREAD, rank - first,
                          (uint32_t)wf_least(size - first, WF_LANES), 0};
    const uint64_t at = spare && data % wf_type_bytes(type) ? spare : data;
    if (!mine.bytes)
        return WEFT_OK;
    ref.offset += mine.start;
    weft_status status =
        wf_with_all(spare ? WEFT_OP_MULTICAST_LOAD_REDUCE : WEFT_OP_MULTICAST_STORE, false, g, ch,
                    ref, (void *)(at + mine.start), mine.bytes, spare ? type : WF_RAW,
                    spare ? op : (uint32_t)WEFT_SUM, weft_no_signal(), 0, site);
    if (at != data && status == WEFT_OK)
        wf_copy_buffer(g, data + mine.start, at + mine.start, mine.bytes);
    return status;
}

WF_FN weft_status wf_use_switch(weft_group g, const wf_carrier *e, weft_ref ref, uint64_t data,
                                uint64_t bytes)
{
    const weft_strand *s = e->s;
    const uint64_t spare = e->m.combines ? s->base + wf_spare_offset(s) : 0;
    return wf_blame_any(s->ch, s->base,
                        wf_switch_by_warps(weft_group_rank(g), weft_group_size(g), s->ch, ref, data,
                                           bytes, spare, e->o->type, e->o->op, e->o->site));
}

WF_FN weft_status wf_hand_over(weft_group g, const wf_carrier *e)
{
    if (WF_LIKELY(!e->way.switched || e->m.combines)) {
        wf_give_pieces(g, e);
        return WEFT_OK;
    }
    return wf_use_switch(g, e, wf_destination(e, wf_me(e->s)),
                         wf_start_of(e, e->m.out_of) + e->m.out,
                         wf_piece_bytes(&e->m, e->m.party.me, 0));
}

WF_FN weft_status wf_nudge(const weft_strand *s, uint32_t peer, const char *site)
{
    return wf_add_one(s->ch, s->base, peer, wf_me(s), site);
}

/* weft_wait_more, with only its fast path inline. */
WF_FN weft_status wf_await_nudge(const wf_carrier *e, uint32_t peer)
{
    const weft_strand *s = e->s;
    if (WF_LIKELY(!(s->traits & WF_FAR))) {
        const uint64_t consumed = WF_CHANNEL(s->ch, consumed) + 8 * (uint64_t)peer;
        const uint64_t next = wf_load_own(consumed) + 1;
        const wf_result seen = wf_poll(s->ch, wf_own_cell(s->ch, false, peer, true),
                                       wf_what(WEFT_OP_WAIT, WEFT_MORE, peer, (int)peer), next, 0);
        if (WF_LIKELY(seen.status == WEFT_OK && seen.value < WF_FAREWELL)) {
            wf_store_own(consumed, next);
            return WEFT_OK;
        }
    }
    return wf_hear(s->ch, s->base, wf_list(s, WF_LIST_FAREWELLS, peer), peer, peer, WEFT_MORE,
                   wf_epoch_of(e->call), e->o->flags, e->o->site);
}

/* Every member is signalled, also one that gets nothing: that is what frees the inboxes. */
WF_LARGE weft_status wf_signal_members(weft_group g, const wf_carrier *e)
{
    const weft_strand *s = e->s;
    weft_status status = WEFT_OK;
    WF_EACH_FROM_LAST(i, g, e->m.party.count) {
        const uint32_t peer = wf_party_rank(&e->m.party, i);
        if (i == e->m.party.me || status != WEFT_OK)
            continue;
        if (WF_UNLIKELY(s->traits & WF_FAR) && !e->way.switched) {
            const wf_stretch piece = wf_given(e, i);
            const weft_ref to = wf_destination(e, peer);
            weft_ref from = wf_in_window(e, piece);
            from = from.view.id ? from : weft_at(s->depot, wf_depot_offset(s, WF_OUTBOX, i));
            if (piece.bytes && !wf_is_beside(s->ch, s->traits, to.view, peer)) {
                status = wf_ship(s->ch, peer, to, from, piece.bytes, wf_me(s), 1, e->o->site);
                wf_blame(s->base, status, peer);
                continue;
            }
        }
        status = wf_nudge(s, peer, e->o->site);
    }
    return status;
}

/* Where a member's piece is, for this rank to read. */
WF_FN uint64_t wf_piece_at(const wf_carrier *e, uint32_t i)
{
    const weft_strand *s = e->s;
    const uint32_t peer = wf_party_rank(&e->m.party, i);
    if (i == e->m.party.me)
        return wf_start_of(e, e->m.out_of) + wf_given(e, i).start;
    if (!e->way.pulls) {
        const weft_ref row = wf_inbox_row(e, peer, peer);
        return (row.view.table == s->scratch.table ? s->base : s->depot_base) + row.offset;
    }
    return wf_load_own(wf_list(s, WF_LIST_FROM, peer)) +
           (e->m.cut == WF_BY_NOTES
                ? wf_noted(e, WF_LIST_HEARD, i, wf_note(s, WF_LIST_HEARD, i, WF_NOTE_START)).start
                : e->m.out + e->m.party.me * e->m.out_stride);
}

WF_LARGE weft_status wf_hear_members(weft_group g, const wf_carrier *e, weft_status status)
{
    const weft_strand *s = e->s;
    WF_EACH_FROM_LAST(i, g, e->m.party.count) {
        if (e->m.combines)
            wf_store_own(wf_list(s, WF_LIST_PIECES, i), wf_piece_at(e, i));
        if (i != e->m.party.me && status == WEFT_OK)
            status = wf_await_nudge(e, wf_party_rank(&e->m.party, i));
    }
    return status;
}

WF_FN weft_status wf_await_members(weft_group g, const wf_carrier *e, weft_status status)
{
    const weft_strand *s = e->s;
    status = wf_agree(g, wf_hear_members(g, e, status));
    /* The sources of puts may now be overwritten. No signal covers a multicast to this rank. */
    if (WF_UNLIKELY(s->traits & WF_FAR) && status == WEFT_OK)
        status = wf_settle_group(e->way.switched ? WEFT_OP_QUIET : WEFT_OP_FLUSH, g, s->ch, s->base,
                                 e->o->flags, e->o->site);
    return status;
}

WF_LARGE void wf_keep_pieces(weft_group g, const wf_carrier *e)
{
    const wf_move *m = &e->m;
    const bool only_own = e->way.lands && !e->way.pulls;
    const uint32_t only = only_own ? m->party.me : m->sender;
    const uint32_t count = only != WF_NOBODY ? !(only_own && e->way.switched) : m->party.count;
    const wf_gang gang = wf_gang_for(g, count);
    WF_NO_UNROLL
    for (uint32_t k = gang.first; k < count; k += gang.step) {
        const uint32_t i = only != WF_NOBODY ? only : (m->party.me + k) % m->party.count;
        const wf_stretch piece = wf_taken(e, i);
        const uint64_t to = wf_start_of(e, m->into) + piece.start, from = wf_piece_at(e, i);
        if (e->way.pulls)
            wf_note_move(gang.g, e->s->ch, WEFT_OP_GET, i, piece.bytes, e->o->site);
        if (piece.bytes && to != from)
            wf_copy_buffer(gang.g, to, from, piece.bytes);
    }
}

/* Whether the result goes straight to all who want it, so that no gather follows. */
WF_FN bool wf_serves_all(const wf_carrier *e)
{
    return e->way.pulls && e->m.combines && e->o->algorithm == WEFT_TWO_SHOT &&
           e->loan.all & WF_TO_IS_LENT;
}

WF_LARGE void wf_blend_pieces(weft_group g, const wf_carrier *e, uint64_t bytes)
{
    const weft_strand *s = e->s;
    const wf_move *m = &e->m;
    const uint64_t own = m->out + m->party.me * m->out_stride;
    wf_blend job = {wf_list(s, WF_LIST_PIECES, 0),
                    0,
                    WF_STATE(s, target),
                    wf_start_of(e, m->into) + m->in,
                    bytes,
                    m->party.count,
                    1};
    uint64_t skew = wf_start_of(e, m->out_of) + own;
    if (e->way.pulls) {
        job.sources = wf_list(s, WF_LIST_FROM, 0);
        job.source_offset = own;
        skew = own | !(e->loan.all & WF_ALL_ALIGNED);
    }
    if (wf_serves_all(e)) {
        job.targets = wf_list(s, WF_LIST_TO, (uint32_t)e->o->root);
        job.target_offset = own;
        job.target_count = e->o->kind == WEFT_REDUCE ? 1 : m->party.count;
    }
    WF_NO_UNROLL
    for (uint32_t i = 0; WF_UNLIKELY(s->ch.id & WF_ID_OBSERVED) && e->way.pulls && i < wf_ranks(s);
         i++) {
        wf_note_move(g, s->ch, WEFT_OP_GET, i, bytes, e->o->site);
        if (wf_serves_all(e) && i - (uint32_t)e->o->root < job.target_count)
            wf_note_move(g, s->ch, WEFT_OP_PUT, i, bytes, e->o->site);
    }
    wf_blend_group(g, s, job, (skew | job.target_offset) % 16 == 0, e->o->type, e->o->op);
}

WF_FN weft_status wf_take_pieces(weft_group g, const wf_carrier *e)
{
    const weft_strand *s = e->s;
    const uint64_t bytes = wf_piece_bytes(&e->m, e->m.party.me, e->m.party.me);
    if (!e->m.combines) {
        wf_keep_pieces(g, e);
    } else if (WF_UNLIKELY(e->way.switched)) {
        weft_ref from = weft_at(s->scratch, wf_inbox_offset(s, e->turns & 1, wf_me(s)));
        if (e->way.pulls)
            from = weft_at(s->from, e->loan.from + e->m.out + wf_me(s) * e->m.out_stride);
        return wf_use_switch(g, e, from, wf_start_of(e, e->m.into) + e->m.in, bytes);
    } else if (bytes) {
        wf_blend_pieces(g, e, bytes);
    }
    return WEFT_OK;
}

#endif
