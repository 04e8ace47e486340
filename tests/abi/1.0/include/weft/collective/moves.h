/* The algorithms, each as a sequence of moves. In a move, the members of a party send each other a
 * piece, and each keeps the pieces that it gets, or combines them. */
#ifndef WEFT_COLLECTIVE_MOVES_H
#define WEFT_COLLECTIVE_MOVES_H

#include "blend.h"
#include "order.h"

/* A peer is on this host, in the same place on another, or neither. */
enum {
    WF_MATES = 1,
    WF_TWINS = 2,
    WF_EVERYONE = 7
};

typedef struct wf_party {
    uint32_t first, step, count;
    uint32_t me; /* as a member */
    uint32_t classes;
} wf_party;

typedef struct wf_levels {
    uint32_t ranks, mates, step;
} wf_levels;

WF_FN wf_levels wf_levels_of(const weft_strand *s)
{
    const wf_levels levels = {wf_ranks(s), s->mates, s->mate_step};
    return levels;
}

WF_COLD wf_party wf_party_on_level(wf_levels levels, uint32_t classes, uint32_t rank)
{
    wf_party party;
    party.classes = classes;
    party.count = classes == WF_MATES ? levels.mates : levels.ranks / levels.mates;
    party.step = classes == WF_MATES ? levels.step : levels.step == 1 ? levels.mates : 1;
    party.me = rank / party.step % party.count;
    party.first = rank - party.me * party.step;
    return party;
}

WF_FN wf_party wf_party_of(const weft_strand *s, uint32_t classes, uint32_t rank)
{
    const wf_party all = {0, 1, wf_ranks(s), rank, WF_EVERYONE};
    return classes == WF_EVERYONE ? all : wf_party_on_level(wf_levels_of(s), classes, rank);
}

WF_FN uint32_t wf_party_rank(const wf_party *party, uint32_t index)
{
    return party->first + index * party->step;
}

/* The number of a peer's bit in a party's classes. */
WF_COLD uint32_t wf_class_of(wf_levels levels, uint32_t me, uint32_t peer)
{
    uint32_t bit = 0;
    while (bit < 2 && wf_party_on_level(levels, 1U << bit, peer).first !=
                          wf_party_on_level(levels, 1U << bit, me).first)
        bit++;
    return bit;
}

/* The half of the inbox that is next between this rank and that one. Both have taken part in the
 * move before, so each has finished with the one before that. */
WF_FN uint32_t wf_half(const weft_strand *s, uint32_t turns, uint32_t peer)
{
    return turns >> (WF_LIKELY(!s->mates) ? 0 : wf_class_of(wf_levels_of(s), wf_me(s), peer)) & 1;
}

enum {
    WF_IN_FROM,
    WF_IN_TO,
    WF_IN_SCRATCH
};

/* How long the pieces are. */
enum {
    WF_WHOLE,       /* `each` */
    WF_BY_RECEIVER, /* the receiver's slice of `total` */
    WF_BY_SENDER,
    WF_BY_NOTES /* as the notes of an uneven all-to-all say; `total` of each share has gone */
};

#define WF_NOBODY (~0U)

typedef struct wf_move {
    wf_party party;
    /* Member i's piece, going out and coming in, is at this offset plus i strides. */
    uint64_t out, out_stride, in, in_stride;
    uint64_t each, total;
    uint32_t out_of, into, cut;
    /* The only one that sends, the only one that receives, and one that does not. */
    uint32_t sender, receiver, deaf;
    bool combines;
} wf_move;

WF_FN bool wf_sends_to(const wf_move *m, uint32_t sender, uint32_t receiver)
{
    return (m->sender == WF_NOBODY || m->sender == sender) &&
           (m->receiver == WF_NOBODY || m->receiver == receiver) && m->deaf != receiver;
}

WF_FN uint64_t wf_piece_bytes(const wf_move *m, uint32_t sender, uint32_t receiver)
{
    if (!wf_sends_to(m, sender, receiver))
        return 0;
    return m->cut == WF_WHOLE
               ? m->each
               : wf_rest(m->total, (m->cut == WF_BY_SENDER ? sender : receiver) * m->each, m->each);
}

WF_FN wf_move wf_move_of(wf_party party, uint32_t out_of, uint64_t out, uint32_t into, uint64_t in,
                         uint64_t each)
{
    wf_move m = {party,  out,  0,        in,        0,         each,      0,
                 out_of, into, WF_WHOLE, WF_NOBODY, WF_NOBODY, WF_NOBODY, false};
    return m;
}

/* A part of the bytes of `count`. */
typedef struct wf_stretch {
    uint64_t start, bytes;
} wf_stretch;

/* The whole of a call in one move. */
WF_FN wf_move wf_one_shot(const weft_strand *s, const wf_order *o, wf_stretch at)
{
    const uint32_t kind = o->kind;
    wf_move m = wf_move_of(wf_party_of(s, WF_EVERYONE, wf_me(s)), WF_IN_FROM, at.start, WF_IN_TO,
                           at.start, at.bytes);
    m.out_stride = kind == WEFT_REDUCE_SCATTER || kind == WEFT_ALL_TO_ALL ? wf_order_bytes(o) : 0;
    m.in_stride = kind == WEFT_ALL_GATHER || kind == WEFT_ALL_TO_ALL ? wf_order_bytes(o) : 0;
    m.sender = kind == WEFT_BROADCAST ? (uint32_t)o->root : WF_NOBODY;
    m.receiver = kind == WEFT_REDUCE ? (uint32_t)o->root : WF_NOBODY;
    m.combines = wf_reduces(kind);
    return m;
}

WF_FN uint64_t wf_slice_of(uint64_t bytes, uint32_t members)
{
    uint64_t even = (bytes + members - 1) / members;
    return wf_round_up(even, even > 2048 ? 128 : 16);
}

/* Each member gets its slice of what is at `out`. */
WF_FN wf_move wf_scatter_move(wf_party party, uint32_t out_of, uint32_t into, wf_stretch at)
{
    const uint64_t slice = wf_slice_of(at.bytes, party.count);
    wf_move m = wf_move_of(party, out_of, at.start, into, at.start + party.me * slice, slice);
    m.out_stride = slice;
    m.total = at.bytes;
    m.cut = WF_BY_RECEIVER;
    return m;
}

/* The reverse: from that move's `in`, the slices come together in `to`. */
WF_FN wf_move wf_gather_move(wf_move m, uint64_t start)
{
    m.out_of = m.into;
    m.out = m.in;
    m.out_stride = 0;
    m.into = WF_IN_TO;
    m.in = start;
    m.in_stride = m.each;
    m.cut = WF_BY_SENDER;
    m.sender = WF_NOBODY;
    m.combines = false;
    return m;
}

/* Move 0 scatters within a host, 1 and 2 take each slice between the hosts, and 3 gathers. On one
 * level, the whole team is the host. A party of none is no move. */
WF_FN wf_move wf_sliced(const weft_strand *s, const wf_order *o, wf_stretch at, uint32_t number)
{
    const bool levels = o->algorithm == WEFT_TWO_LEVEL;
    const uint32_t near = levels ? WF_MATES : WF_EVERYONE, root = (uint32_t)o->root;
    const wf_party host = wf_party_of(s, near, wf_me(s)), roots = wf_party_of(s, near, root);
    const bool at_root = host.first == roots.first;
    wf_move m = wf_scatter_move(host, WF_IN_FROM, WF_IN_TO, at);
    m.combines = wf_reduces(o->kind);
    if (o->kind == WEFT_REDUCE) {
        m.into = WF_IN_SCRATCH;
        m.in = wf_spare_offset(s);
    }
    if (number == 0 && o->kind == WEFT_BROADCAST) {
        m.sender = roots.me;
        m.party.count = at_root ? m.party.count : 0;
    }
    if (number == 3) {
        m = wf_gather_move(m, at.start);
        m.deaf = o->kind == WEFT_BROADCAST && at_root ? roots.me : WF_NOBODY;
        m.receiver = o->kind == WEFT_REDUCE ? roots.me : WF_NOBODY;
        m.party.count = o->kind == WEFT_REDUCE && !at_root ? 0 : m.party.count;
    }
    if (number == 0 || number == 3)
        return m;

    const wf_party twins = wf_party_of(s, WF_TWINS, wf_me(s));
    const wf_stretch slice = {m.in, wf_rest(at.bytes, host.me * m.each, m.each)};
    if (wf_reduces_for_all(o->kind)) {
        m = wf_scatter_move(twins, WF_IN_TO, WF_IN_TO, slice);
        m.combines = true;
        return number == 1 ? m : wf_gather_move(m, slice.start);
    }
    m = wf_move_of(twins, m.into, slice.start, m.into, slice.start, slice.bytes);
    m.combines = o->kind == WEFT_REDUCE;
    m.receiver = m.combines ? wf_party_of(s, WF_TWINS, root).me : WF_NOBODY;
    m.sender = m.combines ? WF_NOBODY : wf_party_of(s, WF_TWINS, root).me;
    m.party.count = number == 1 ? m.party.count : 0;
    return m;
}

/* An all-gather goes between the hosts, and then within each, with a move for each host's piece. A
 * reduce-scatter is the reverse. */
WF_FN wf_move wf_by_hosts(const weft_strand *s, const wf_order *o, wf_stretch at, uint32_t number)
{
    const wf_party host = wf_party_of(s, WF_MATES, wf_me(s));
    const wf_party twins = wf_party_of(s, WF_TWINS, wf_me(s));
    const uint64_t bytes = wf_order_bytes(o), spare = wf_spare_offset(s);
    const bool gathers = o->kind == WEFT_ALL_GATHER;
    const uint64_t theirs = at.start + (uint64_t)((number - gathers) * twins.step) * bytes;
    wf_move m;
    if (gathers && number == 0) {
        m = wf_move_of(twins, WF_IN_FROM, at.start, WF_IN_TO, at.start + twins.first * bytes,
                       at.bytes);
        m.in_stride = twins.step * bytes;
    } else if (gathers) {
        m = wf_move_of(host, WF_IN_TO, theirs + twins.first * bytes, WF_IN_TO, theirs, at.bytes);
        m.in_stride = host.step * bytes;
    } else if (number < twins.count) {
        m = wf_move_of(host, WF_IN_FROM, theirs, WF_IN_SCRATCH,
                       spare + number * wf_round_up(at.bytes, 16), at.bytes);
        m.out_stride = host.step * bytes;
    } else {
        m = wf_move_of(twins, WF_IN_SCRATCH, spare, WF_IN_TO, at.start, at.bytes);
        m.out_stride = wf_round_up(at.bytes, 16);
    }
    m.combines = !gathers;
    return m;
}

WF_FN bool wf_is_sliced(const wf_order *o)
{
    return o->algorithm > WEFT_ONE_SHOT && wf_has_slices(o->kind) &&
           (o->algorithm != WEFT_SWITCH || o->kind != WEFT_BROADCAST);
}

/* The most that one sequence of moves can take through the inboxes. */
WF_FN uint64_t wf_chunk_bytes(const weft_strand *s, const wf_order *o)
{
    if (o->algorithm != WEFT_TWO_LEVEL)
        return (uint64_t)s->row * (wf_is_sliced(o) ? wf_ranks(s) : 1);
    if (o->kind == WEFT_REDUCE_SCATTER)
        return (uint64_t)(s->row / (wf_ranks(s) / s->mates) / 16) * 16;
    return (uint64_t)s->row * (wf_is_sliced(o) ? s->mates : 1);
}

WF_FN uint32_t wf_move_count(const weft_strand *s, const wf_order *o)
{
    if (wf_is_sliced(o))
        return o->algorithm == WEFT_TWO_LEVEL ? 4 : 2;
    return o->algorithm == WEFT_TWO_LEVEL ? wf_ranks(s) / s->mates + 1 : 1;
}

WF_FN wf_move wf_nth_move(const weft_strand *s, const wf_order *o, wf_stretch at, uint32_t number)
{
    if (wf_is_sliced(o))
        return wf_sliced(s, o, at, o->algorithm == WEFT_TWO_LEVEL ? number : 3 * number);
    return o->algorithm == WEFT_TWO_LEVEL ? wf_by_hosts(s, o, at, number) : wf_one_shot(s, o, at);
}

#endif
