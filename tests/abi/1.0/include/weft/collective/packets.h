/* A call in one move, as packets. A thread takes eight bytes of every piece at a time. */
#ifndef WEFT_COLLECTIVE_PACKETS_H
#define WEFT_COLLECTIVE_PACKETS_H

#include "header.h"
#include "moves.h"

/* To the peers that are not beside this rank. Each thread sends a word, and a lone one all. */
WF_FN weft_status wf_mail_pieces(weft_group g, const weft_strand *s, const wf_order *o,
                                 const wf_move *m, uint64_t call)
{
    const uint32_t run = weft_group_size(g) == 1 ? (uint32_t)m->each : 4;
    const uint32_t runs = m->each ? ((uint32_t)m->each + run - 1) / run : 0;
    WF_EACH_OF(i, g, runs * wf_ranks(s)) {
        const uint32_t peer = i / runs, at = i % runs * run;
        if (peer == wf_me(s) || !wf_sends_to(m, wf_me(s), peer) ||
            wf_is_beside(s->ch, s->traits, s->scratch, peer))
            continue;
        weft_ref to = wf_in_depot(s, wf_packets_offset(s, call, wf_me(s)) + 2 * (uint64_t)at);
        weft_status status =
            wf_mail(s->ch, peer, to, (const void *)(o->from + m->out + peer * m->out_stride + at),
                    wf_least(run, m->each - at), call, o->site);
        if (status != WEFT_OK)
            return wf_blame(s->base, status, peer);
    }
    return WEFT_OK;
}

/* The word at `at` of this rank's piece for a member. */
WF_FN uint64_t wf_word_for(const wf_order *o, const wf_move *m, uint32_t member, uint32_t at)
{
    return wf_read_unit(o->from + m->out + member * m->out_stride + at, m->each - at, 8).low;
}

WF_LARGE weft_status wf_send_packets(weft_group g, const weft_strand *s, const wf_order *o,
                                     wf_stretch stretch, uint64_t call)
{
    const wf_move m = wf_one_shot(s, o, stretch);
    const uint32_t me = wf_me(s);
    const weft_status status = wf_send_headers(g, s, wf_header_of(o), call, o->site);
    WF_EACH_PEER(peer, g, s) {
        if (wf_sends_to(&m, me, peer) && wf_is_beside(s->ch, s->traits, s->scratch, peer))
            wf_note_move(weft_thread(), s->ch, WEFT_OP_PACKET_PUT, peer, m.each, o->site);
    }
    WF_NO_UNROLL
    for (uint32_t at = 8 * weft_group_rank(g); at < m.each; at += 8 * weft_group_size(g)) {
        WF_NO_UNROLL
        for (uint32_t first = 0; first < wf_ranks(s); first += WF_BATCH) {
            uint64_t to[WF_BATCH], words[WF_BATCH];
            WF_UNROLL
            for (uint32_t i = 0, peer = first; i < WF_BATCH; i++, peer++) {
                const bool due = peer < wf_ranks(s) && peer != me && wf_sends_to(&m, me, peer) &&
                                 wf_is_beside(s->ch, s->traits, s->scratch, peer);
                to[i] = due ? (uint64_t)weft_pointer(s->scratch, (int)peer) : 0;
                words[i] = due ? wf_word_for(o, &m, peer, at) : 0;
            }
            WF_UNROLL
            for (uint32_t i = 0; i < WF_BATCH; i++)
                if (to[i])
                    wf_store_pair(to[i] + wf_packets_offset(s, call, me) + 2 * (uint64_t)at,
                                  wf_stamp(words[i], call));
        }
    }
    return s->traits & WF_FAR && status == WEFT_OK ? wf_mail_pieces(g, s, o, &m, call) : status;
}

WF_LARGE weft_status wf_check_headers(weft_group g, const weft_strand *s, const wf_order *o,
                                      uint64_t call, weft_status status)
{
    wf_header header;
    WF_EACH_PEER(peer, g, s) {
        if (status == WEFT_OK)
            status = wf_check_header(s, o, peer, call, &header);
    }
    return status;
}

WF_FN wf_result wf_await_word(const weft_strand *s, const wf_order *o, uint32_t sender,
                              uint64_t offset, uint32_t bytes, uint64_t call)
{
    const wf_mail_slot slot = wf_slot_for(s, sender, offset);
    WF_NO_UNROLL
    for (int32_t polls = slot.polls; polls > 0; polls--) {
        const wf_wide pair = wf_load_pair(slot.at);
        if (wf_is_stamped(pair, call, bytes))
            return wf_result_of(WEFT_OK, wf_unstamp(pair));
        wf_relax();
    }
    return wf_await_mail(s->ch, sender, slot.ref, bytes, call, o->flags, o->site);
}

/* Combines or keeps every sender's words. */
WF_LARGE weft_status wf_take_packets(weft_group g, const weft_strand *s, const wf_order *o,
                                     wf_stretch stretch, uint64_t call)
{
    const wf_move m = wf_one_shot(s, o, stretch);
    const uint32_t me = wf_me(s), first = m.sender == WF_NOBODY ? 0 : m.sender;
    const uint32_t end = m.sender == WF_NOBODY ? wf_ranks(s) : first + 1;
    wf_wide word = {0, 0};
    WF_NO_UNROLL
    for (uint32_t at = 8 * weft_group_rank(g); at < wf_piece_bytes(&m, first, me);
         at += 8 * weft_group_size(g)) {
        const uint32_t left = (uint32_t)wf_least(m.each - at, 8);
        const uint64_t offset = wf_packets_offset(s, call, 0) + 2 * (uint64_t)at;
        const uint64_t step = 2 * (uint64_t)s->packet_row;
        wf_elements total = {{0}};
        wf_wide pairs[WF_BATCH] = {{0, 0}};
        WF_NO_UNROLL
        for (uint32_t sender = first; sender < end; sender++) {
            WF_UNROLL
            for (uint32_t i = 0; i < WF_BATCH; i++)
                if ((sender - first) % WF_BATCH == 0 && sender + i < end && sender + i != me)
                    pairs[i] =
                        wf_load_pair(wf_slot_for(s, sender + i, offset + (sender + i) * step).at);
            wf_result got = wf_result_of(WEFT_OK, wf_unstamp(pairs[0]));
            if (sender == me)
                got.value = wf_word_for(o, &m, me, at);
            else if (!wf_is_stamped(pairs[0], call, left))
                got = wf_await_word(s, o, sender, offset + sender * step, left, call);
            if (wf_blame(s->base, got.status, sender) != WEFT_OK)
                return got.status;
            word.low = got.value;
            if (m.combines) {
                wf_elements next = wf_total_of(word.low, o->type);
                total = sender ? wf_total_with(total, next, o->type, o->op) : next;
            } else {
                wf_write_unit(o->to + m.in + sender * m.in_stride + at, left, 8, word);
            }
            /* The pairs move up, so that there is one copy of all this. */
            WF_UNROLL
            for (uint32_t i = 1; i < WF_BATCH; i++)
                pairs[i - 1] = pairs[i];
        }
        if (m.combines) {
            word.low = wf_total_word(total, o->type, o->op, wf_ranks(s));
            wf_write_unit(o->to + m.in + at, left, 8, word);
        }
    }
    return WEFT_OK;
}

/* At most a row of packets, which the quick way may have `sent`. Until the headers agree, nothing
 * is written, and no data is waited for. */
WF_FN weft_status wf_by_packets(weft_group g, const weft_strand *s, const wf_order *o,
                                wf_stretch stretch, bool sent)
{
    wf_turn turn = wf_begin(s);
    if (WF_UNLIKELY(!sent && !wf_all_ok(g, turn.status)))
        return wf_end(g, s, o, turn, false);
    turn.status = sent ? WEFT_OK : wf_send_packets(g, s, o, stretch, turn.call);
    turn.status = wf_agree(g, wf_check_headers(g, s, o, turn.call, turn.status));
    if (turn.status == WEFT_OK)
        turn.status = wf_take_packets(g, s, o, stretch, turn.call);
    return wf_end(g, s, o, turn, true);
}

#endif
