/* A call as its sequence of moves, a chunk at a time. */
#ifndef WEFT_COLLECTIVE_SEQUENCE_H
#define WEFT_COLLECTIVE_SEQUENCE_H

#include "carry.h"

/* An uneven all-to-all begins with notes: how much each rank sends to each, and the longest of a
 * rank's shares, from which all know how many moves follow. `*extent` gets the bytes of `from`. */
WF_LARGE weft_status wf_write_notes(weft_group g, const weft_strand *s, const wf_order *o,
                                    uint64_t *extent)
{
    const uint32_t size = wf_type_bytes(o->type);
    uint64_t longest = 0, next = 0, bits = 0;
    *extent = 0;
    WF_NO_UNROLL
    for (uint32_t rank = 0; rank < wf_ranks(s); rank++) {
        const uint64_t count = o->shares.counts[rank];
        const uint64_t start = o->shares.starts ? o->shares.starts[rank] : next;
        bits |= count | (count ? start : 0);
        next = start + count;
        longest = count > longest ? count : longest;
        *extent = count && next * size > *extent ? next * size : *extent;
        if (rank % weft_group_size(g) != weft_group_rank(g))
            continue;
        wf_store_own(wf_note(s, WF_LIST_NOTES, rank, WF_NOTE_BYTES), count * size);
        wf_store_own(wf_note(s, WF_LIST_NOTES, rank, WF_NOTE_START), start * size);
    }
    WF_EACH_OF(rank, g, wf_ranks(s))
        wf_store_own(wf_note(s, WF_LIST_NOTES, rank, WF_NOTE_LONGEST), longest * size);
    wf_verdict verdict = {WF_RULE_NONE, 0, 0};
    wf_require(&verdict, bits < WF_MOST_ELEMENTS, WF_RULE_COUNT, bits, WF_MOST_ELEMENTS);
    wf_require(&verdict, o->from || !*extent, WF_RULE_POINTER, 0, 0);
    wf_require(&verdict, !wf_overlap(o->to, wf_to_bytes(s, o), o->from, *extent), WF_RULE_OVERLAP,
               0, 0);
    if (verdict.rule == WF_RULE_NONE || !wf_leads(g))
        return WEFT_OK;
    return wf_give_up(s->ch, s->base, verdict.rule, verdict.wanted, verdict.limit, (int)wf_me(s),
                      o->site);
}

/* `*longest` gets the most that any rank sends to any other on this strand. */
WF_LARGE weft_status wf_read_notes(weft_group g, const weft_strand *s, const wf_order *o,
                                   uint64_t *longest)
{
    const uint32_t size = wf_type_bytes(o->type);
    uint64_t next = 0, most = 0;
    WF_NO_UNROLL
    for (uint32_t rank = 0; rank < wf_ranks(s); rank++) {
        const uint64_t theirs = wf_load_own(wf_note(s, WF_LIST_HEARD, rank, WF_NOTE_LONGEST));
        most = theirs > most ? theirs : most;
        if (rank % weft_group_size(g) == weft_group_rank(g))
            wf_store_own(wf_list(s, WF_LIST_STARTS, rank), next);
        next += wf_load_own(wf_note(s, WF_LIST_HEARD, rank, WF_NOTE_BYTES));
    }
    *longest = wf_part_of(most, 0, o->parts).bytes;
    if (next <= wf_to_bytes(s, o) || !wf_leads(g))
        return WEFT_OK;
    return wf_give_up(s->ch, s->base, WF_RULE_CAPACITY, next / size, o->shares.capacity,
                      (int)wf_me(s), o->site);
}

WF_LARGE void wf_tell_counts(weft_group g, const weft_strand *s, const wf_order *o)
{
    WF_NO_UNROLL
    for (uint32_t rank = weft_group_rank(g); o->shares.received && rank < wf_ranks(s);
         rank += weft_group_size(g))
        o->shares.received[rank] =
            wf_load_own(wf_note(s, WF_LIST_HEARD, rank, WF_NOTE_BYTES)) / wf_type_bytes(o->type);
}

/* How far a call has come. */
typedef struct wf_cursor {
    wf_stretch left;
    uint32_t number; /* of the next move of this chunk */
    bool begun;      /* a chunk has been done */
    bool owes;       /* peers may still be reading this rank's buffers, or writing them */
} wf_cursor;

/* With every buffer lent, no inbox limits a chunk. */
WF_FN bool wf_needs_inbox(const wf_carrier *e)
{
    const wf_order *o = e->o;
    const bool from = e->loan.all & WF_FROM_IS_LENT, to = e->loan.all & WF_TO_IS_LENT;
    if (o->algorithm == WEFT_SWITCH)
        return !from || !to || o->kind == WEFT_REDUCE;
    return !from || (wf_is_sliced(o) && !to);
}

WF_FN wf_piece_way wf_way_of(const wf_carrier *e)
{
    const wf_move *m = &e->m;
    wf_piece_way way;
    way.switched = e->o->algorithm == WEFT_SWITCH && m->receiver == WF_NOBODY && m->each;
    way.pulls =
        e->loan.all & WF_FROM_IS_LENT && m->out_of == WF_IN_FROM && (m->combines || !way.switched);
    way.lands = e->loan.all & WF_TO_IS_LENT && m->into == WF_IN_TO && !m->combines;
    return way;
}

/* Sets the next move and its way, or returns false. */
WF_LARGE bool wf_advance(wf_carrier *e, wf_cursor *c)
{
    const weft_strand *s = e->s;
    const wf_party all = wf_party_of(s, WF_EVERYONE, wf_me(s));
    const bool uneven = e->o->kind == WEFT_ALL_TO_ALL_V;
    const wf_stretch chunk = {c->left.start, wf_needs_inbox(e)
                                                 ? wf_least(c->left.bytes, wf_chunk_bytes(s, e->o))
                                                 : c->left.bytes};
    if (c->begun && !c->left.bytes) {
        if (!c->owes)
            return false;
        /* A move of nothing, for its signals. */
        e->m = wf_move_of(all, WF_IN_SCRATCH, 0, WF_IN_SCRATCH, 0, 0);
    } else if (uneven && !c->begun) {
        e->m = wf_move_of(all, WF_IN_SCRATCH, wf_list(s, WF_LIST_NOTES, 0) - s->base, WF_IN_SCRATCH,
                          wf_list(s, WF_LIST_HEARD, 0) - s->base, 8 * (uint64_t)WF_NOTE_WORDS);
        e->m.out_stride = e->m.in_stride = e->m.each;
    } else if (uneven) {
        e->m = wf_move_of(all, WF_IN_FROM, 0, WF_IN_TO, 0, chunk.bytes);
        e->m.cut = WF_BY_NOTES;
        e->m.total = chunk.start;
    } else {
        e->m = wf_nth_move(s, e->o, chunk, c->number);
    }
    e->way = wf_way_of(e);
    c->owes = e->way.pulls;
    if (++c->number == wf_move_count(s, e->o) || wf_serves_all(e)) {
        c->left.start += chunk.bytes;
        c->left.bytes -= chunk.bytes;
        c->number = 0;
        c->begun = true;
    }
    return true;
}

/* Waits for all headers. The value is what holds of this thread's ranks. */
WF_LARGE wf_result wf_read_headers(weft_group g, const wf_carrier *e, weft_status status)
{
    const weft_strand *s = e->s;
    const wf_party all = wf_party_of(s, WF_EVERYONE, wf_me(s));
    uint32_t holds = ~0U;
    WF_EACH_FROM_LAST(rank, g, all.count) {
        wf_header header = wf_header_with(e->o, &e->loan);
        if (rank != all.me && status == WEFT_OK) {
            header.words[WF_HEADER_WINDOWS] = 0;
            status = wf_check_header(s, e->o, rank, e->call, &header);
            if (status == WEFT_OK && header.words[WF_HEADER_TERMS] & WF_TERMS_LEND)
                status = wf_read_header(s, e->o, rank, e->call, WF_HEADER_WINDOWS, WF_HEADER_WORDS,
                                        &header);
        }
        if (e->loan.windows)
            holds &= wf_borrow(s, e->o, &e->loan, rank, &header);
    }
    return wf_result_of(status, holds);
}

/* A peer that lends has signalled too, once its buffers were ready. */
WF_LARGE weft_status wf_await_lenders(weft_group g, const wf_carrier *e)
{
    const weft_strand *s = e->s;
    weft_status status = WEFT_OK;
    WF_EACH_PEER(peer, g, s) {
        const uint64_t terms = wf_slot_for(s, peer, wf_header_offset(s, e->call, peer)).at +
                               16 * (uint64_t)WF_HEADER_TERMS;
        if (status == WEFT_OK && !(s->traits & WF_BOUNCES) &&
            (e->loan.all & WF_IS_LENT || wf_unstamp(wf_load_pair(terms)) & WF_TERMS_LEND))
            status = wf_await_nudge(e, peer);
    }
    return status;
}

/* All headers come first: a signal may bring a failure, of which they would say more. */
WF_FN weft_status wf_meet_peers(weft_group g, wf_carrier *e, weft_status status)
{
    const wf_result mine = wf_read_headers(g, e, status);
    WF_UNROLL
    for (uint32_t bit = 1; bit <= WF_ALL_ALIGNED; bit *= 2)
        if (e->loan.windows && wf_all_ok(g, mine.value & bit ? WEFT_OK : WEFT_AGAIN))
            e->loan.all |= bit;
    status = wf_agree(g, mine.status);
    return status == WEFT_OK ? wf_agree(g, wf_await_lenders(g, e)) : status;
}

WF_LARGE weft_status wf_greet_peers(weft_group g, const wf_carrier *e)
{
    const weft_strand *s = e->s;
    weft_status status = wf_send_headers(g, s, wf_header_with(e->o, &e->loan), e->call, e->o->site);
    WF_EACH_PEER(peer, g, s) {
        if (status == WEFT_OK && e->loan.windows)
            status = wf_nudge(s, peer, e->o->site);
    }
    return status;
}

WF_FN weft_status wf_by_moves(weft_group g, const weft_strand *s, const wf_order *o,
                              wf_stretch stretch, wf_haste haste)
{
    const bool greeted = haste != WF_NOT_BEGUN, owing = haste == WF_OWING;
    const bool uneven = o->kind == WEFT_ALL_TO_ALL_V;
    wf_turn turn = wf_begin(s);
    uint64_t from_bytes = wf_from_bytes(s, o);
    if (uneven && turn.status == WEFT_OK)
        turn.status = wf_write_notes(g, s, o, &from_bytes);
    wf_carrier e = {s,
                    o,
                    wf_loan_of(s, o, from_bytes),
                    wf_one_shot(s, o, stretch),
                    {false, false, false},
                    turn.turns,
                    turn.call};
    if (WF_UNLIKELY(!greeted && !wf_all_ok(g, turn.status)))
        return wf_end(g, s, o, turn, false);
    weft_status status = greeted ? WEFT_OK : wf_greet_peers(g, &e);

    /* A rank that may need no copy waits for the headers first. Others send their first pieces. */
    bool moves = !e.loan.windows || s->traits & WF_APART || owing, met = owing;
    wf_cursor cursor = {{stretch.start, owing ? 0 : stretch.bytes}, 0, owing, owing};
    WF_NO_UNROLL
    for (; !moves || wf_advance(&e, &cursor); moves = met = true) {
        const bool works = moves && e.m.party.count, signals = works && !e.way.pulls;
        if (signals && !owing) {
            weft_status given = wf_hand_over(g, &e);
            status = status == WEFT_OK ? given : status;
            weft_group_sync(g);
            status = status == WEFT_OK ? wf_signal_members(g, &e) : status;
        }
        if (!met && (status = wf_meet_peers(g, &e, status)) != WEFT_OK)
            break;
        if (signals && (status = wf_await_members(g, &e, status)) != WEFT_OK)
            break;
        if (works && (status = wf_agree(g, wf_take_pieces(g, &e))) != WEFT_OK)
            break;
        e.turns ^= signals ? e.m.party.classes : 0;
        if (uneven && works && e.m.into == WF_IN_SCRATCH && e.m.each &&
            (status = wf_agree(g, wf_read_notes(g, s, o, &cursor.left.bytes))) != WEFT_OK)
            break;
    }
    /* The root is left out when the slices come together. */
    if (status == WEFT_OK && o->kind == WEFT_BROADCAST && wf_is_sliced(o) && o->to != o->from)
        wf_copy_buffer(g, o->to + stretch.start, o->from + stretch.start, stretch.bytes);
    if (status == WEFT_OK && uneven && (o->parts == 1 || !s->index))
        wf_tell_counts(g, s, o);
    turn.status = status;
    turn.turns = e.turns;
    return wf_end(g, s, o, turn, true);
}

#endif
