/* A collective call written out: the rules for its arguments, and the choice of its algorithm. */
#ifndef WEFT_COLLECTIVE_ORDER_H
#define WEFT_COLLECTIVE_ORDER_H

#include "arithmetic.h"
#include "strand.h"

typedef struct wf_order {
    uint64_t to, from;
    uint64_t count;
    weft_flags flags;
    const char *site;
    uint32_t kind, type, op;
    uint32_t algorithm;
    uint32_t parts; /* groups that share the call, each on a strand of its own */
    int root;
    uint64_t share; /* the bytes of `count` that each of them takes */
    weft_shares shares;
    /* Of a norm. */
    uint64_t residual, new_residual, weight;
    uint32_t hidden;
    uint32_t per_element, epsilon; /* the bits of floats: 1 / hidden, and epsilon */
} wf_order;

WF_FN wf_order wf_order_of(uint32_t kind, void *to, const void *from, uint64_t count, uint32_t type,
                           weft_flags flags, const char *site)
{
    wf_order order = {(uint64_t)to,
                      (uint64_t)from,
                      count,
                      flags,
                      site,
                      kind,
                      type,
                      WEFT_SUM,
                      WEFT_AUTOMATIC,
                      1,
                      0,
                      0,
                      {0, WF_NULL, WF_NULL, WF_NULL, 0},
                      0,
                      0,
                      0,
                      0,
                      0,
                      0};
    return order;
}

WF_FN wf_order wf_order_of_norm(weft_norm norm, weft_flags flags, const char *site)
{
    wf_order order = wf_order_of(WEFT_ALL_REDUCE_NORM, norm.to, norm.from,
                                 norm.rows >> 32 ? ~(uint64_t)0 : norm.rows * norm.hidden,
                                 norm.type, flags, site);
    order.residual = (uint64_t)norm.residual;
    order.new_residual = (uint64_t)norm.new_residual;
    order.weight = (uint64_t)norm.weight;
    order.hidden = norm.hidden;
    order.per_element =
        wf_quotient_f32(wf_bits_of(1), wf_bits_of((float)(norm.hidden ? norm.hidden : 1)));
    order.epsilon = wf_bits_of(norm.epsilon);
    return order;
}

WF_FN bool wf_reduces(uint32_t kind)
{
    return kind <= WEFT_ALL_REDUCE_NORM;
}

WF_FN bool wf_reduces_for_all(uint32_t kind)
{
    return kind == WEFT_ALL_REDUCE || kind == WEFT_ALL_REDUCE_NORM;
}

/* Whether it can be done slice by slice. */
WF_FN bool wf_has_slices(uint32_t kind)
{
    return wf_reduces_for_all(kind) || kind == WEFT_REDUCE || kind == WEFT_BROADCAST;
}

WF_FN uint64_t wf_order_bytes(const wf_order *o)
{
    return o->count * wf_type_bytes(o->type);
}

WF_FN weft_flags wf_deadline_in(weft_flags flags)
{
    return flags >> WF_DEADLINE_SHIFT << WF_DEADLINE_SHIFT;
}

/* The bytes of this rank's buffers. Those that an uneven all-to-all sends are not known yet. */
WF_FN uint64_t wf_to_bytes(const weft_strand *s, const wf_order *o)
{
    if (o->kind == WEFT_ALL_TO_ALL_V)
        return o->shares.capacity * wf_type_bytes(o->type);
    if (o->kind == WEFT_REDUCE && o->root != (int)wf_me(s))
        return 0;
    bool each = o->kind == WEFT_ALL_GATHER || o->kind == WEFT_ALL_TO_ALL;
    return wf_order_bytes(o) * (each ? wf_ranks(s) : 1);
}

WF_FN uint64_t wf_from_bytes(const weft_strand *s, const wf_order *o)
{
    if (o->kind == WEFT_BROADCAST && o->root != (int)wf_me(s))
        return 0;
    bool each = o->kind == WEFT_REDUCE_SCATTER || o->kind == WEFT_ALL_TO_ALL;
    return wf_order_bytes(o) * (each ? wf_ranks(s) : 1);
}

WF_FN bool wf_overlap(uint64_t a, uint64_t a_bytes, uint64_t b, uint64_t b_bytes)
{
    return a && b && a_bytes && b_bytes && (a - b < b_bytes || b - a < a_bytes);
}

WF_FN bool wf_is_in_place(const weft_strand *s, const wf_order *o)
{
    uint64_t own = wf_me(s) * wf_order_bytes(o);
    return o->to + (o->kind == WEFT_ALL_GATHER ? own : 0) ==
           o->from + (o->kind == WEFT_REDUCE_SCATTER ? own : 0);
}

/* ---- Algorithms ---- */

WF_FN bool wf_keeps_order(const wf_order *o, uint32_t algorithm)
{
    return algorithm < WEFT_SWITCH || !wf_reduces(o->kind) || !wf_is_float(o->type);
}

WF_FN bool wf_has_algorithm(const weft_strand *s, const wf_order *o, uint32_t algorithm)
{
    if (algorithm == WEFT_PACKETS || algorithm == WEFT_ONE_SHOT)
        return algorithm == WEFT_ONE_SHOT || o->kind != WEFT_ALL_TO_ALL_V;
    if (algorithm == WEFT_TWO_SHOT)
        return wf_has_slices(o->kind);
    if (o->kind >= WEFT_ALL_TO_ALL)
        return false;
    /* Two levels leave the peers' inboxes at different turns, and a switch needs one for all. */
    if (algorithm == WEFT_SWITCH)
        return !s->mates && (!wf_reduces(o->kind) || wf_is_reduction(o->type, o->op));
    return algorithm == WEFT_TWO_LEVEL && s->mates && o->op != WEFT_AVERAGE &&
           wf_ranks(s) / s->mates <= s->row / 16;
}

WF_FN bool wf_may_use(const weft_strand *s, const wf_order *o, uint32_t algorithm)
{
    return wf_has_algorithm(s, o, algorithm) &&
           (wf_keeps_order(o, algorithm) || o->flags & WEFT_ANY_ORDER);
}

/* Packets save two fences and a hop, and are chosen while their extra bytes cost less than that: to
 * all peers together, on a link of about 400 GB/s, or by one block. By proxy each word is a
 * descriptor, and between CPUs a fence is free. */
#define WF_PACKETS_ON_A_LINK (512U << 10)
#define WF_PACKETS_BY_A_BLOCK (32U << 10)
#define WF_WORDS_OF_A_BLOCK (4U << 10) /* a word for each thread, which is the quick way */
#define WF_PACKETS_TO_PINNED 1024U
#define WF_PACKETS_BY_PROXY 32U
#define WF_PACKETS_OTHERWISE 128U
/* What a network sends in the time of a hop. */
#define WF_BYTES_OF_A_HOP (64U << 10)

/* It depends only on what ranks agree on. `blocks` is the most that the call can have. */
WF_FN uint32_t wf_choose(const weft_strand *s, const wf_order *o, uint32_t blocks)
{
    const uint64_t bytes = wf_order_bytes(o), peers = wf_ranks(s) - 1;
    const bool apart = s->traits & WF_APART;
    if (o->kind == WEFT_ALL_TO_ALL_V)
        return WEFT_ONE_SHOT;
    uint64_t packets =
        apart || !(s->traits & WF_ON_GPUS)
            ? (s->traits & WF_BOUNCES ? WF_PACKETS_TO_PINNED
               : apart                ? WF_PACKETS_BY_PROXY
                                      : WF_PACKETS_OTHERWISE)
            : wf_least(WF_PACKETS_ON_A_LINK, (uint64_t)WF_PACKETS_BY_A_BLOCK * blocks);
    if ((bytes <= 16 || bytes * (peers ? peers : 1) <= packets) &&
        bytes <= wf_least(s->packet_row, WF_WORDS_OF_A_BLOCK) * blocks)
        return WEFT_PACKETS;
    /* Between two ranks, one shot sends no more than two. */
    if (apart && (peers < 2 || bytes * peers <= WF_BYTES_OF_A_HOP))
        return WEFT_ONE_SHOT;
    if (wf_may_use(s, o, WEFT_TWO_LEVEL))
        return WEFT_TWO_LEVEL;
    /* A switch spares each link half of an all-reduce, and a broadcast its second hop. */
    if (s->traits & WF_SWITCHED && peers > 1 && wf_has_slices(o->kind) &&
        wf_may_use(s, o, WEFT_SWITCH))
        return WEFT_SWITCH;
    return wf_has_slices(o->kind) && (peers > 1 || wf_reduces_for_all(o->kind)) ? WEFT_TWO_SHOT
                                                                                : WEFT_ONE_SHOT;
}

WF_FN uint32_t wf_forced_in(weft_flags flags)
{
    return (uint32_t)flags >> WF_ALGORITHM_SHIFT & 7;
}

/* ---- Rules ---- */

/* Far more than any memory holds, and little enough that no size overflows. */
#define WF_MOST_ELEMENTS ((uint64_t)1 << 44)
#define WF_FLAGS_OF_OTHERS ((weft_flags)0xf0f)

/* All that does not involve the buffers. */
WF_FN void wf_check_terms(wf_verdict *verdict, const weft_strand *s, const wf_order *o)
{
    const uint32_t forced = wf_forced_in(o->flags);
    wf_require(verdict, !(o->flags & WF_FLAGS_OF_OTHERS) && forced <= WEFT_TWO_LEVEL, WF_RULE_FLAGS,
               o->flags, 0);
    wf_require(verdict, wf_reduces(o->kind) ? wf_can_combine(o->type, o->op) : o->type <= WEFT_I16,
               WF_RULE_ARITHMETIC, o->type, o->op);
    wf_require(verdict, wf_is_rank(s->ch.id, o->root), WF_RULE_RANK, 0, wf_ranks(s));
    if (o->kind == WEFT_ALL_REDUCE_NORM)
        wf_require(verdict,
                   (wf_is_half(o->type) || o->type == WEFT_F32) &&
                       o->hidden - 1 < WEFT_MAX_HIDDEN && o->epsilon < 0x7f800000,
                   WF_RULE_NORM, o->hidden, o->type);
    wf_require(verdict, (o->count | o->shares.capacity) < WF_MOST_ELEMENTS, WF_RULE_COUNT,
               o->count | o->shares.capacity, WF_MOST_ELEMENTS);
    if (forced) {
        wf_require(verdict, wf_has_algorithm(s, o, forced), WF_RULE_ALGORITHM, forced, o->kind);
        wf_require(verdict, wf_may_use(s, o, forced), WF_RULE_ORDER, forced, 0);
    }
}

WF_FN wf_verdict wf_check_order(const weft_strand *s, const wf_order *o)
{
    wf_verdict verdict = {WF_RULE_NONE, 0, 0};
    const uint64_t to = wf_to_bytes(s, o), from = wf_from_bytes(s, o),
                   list = 8 * (uint64_t)wf_ranks(s);
    wf_check_terms(&verdict, s, o);
    wf_require(&verdict,
               (o->to || !to) && (o->from || !from) &&
                   (o->kind != WEFT_ALL_TO_ALL_V || o->shares.counts),
               WF_RULE_POINTER, 0, 0);
    bool clear = wf_is_in_place(s, o) || !wf_overlap(o->to, to, o->from, from);
    if (o->kind == WEFT_ALL_TO_ALL_V)
        clear = !wf_overlap(o->to, to, o->from, 1) &&
                !wf_overlap((uint64_t)o->shares.received, list, (uint64_t)o->shares.counts, list) &&
                !wf_overlap((uint64_t)o->shares.received, list, (uint64_t)o->shares.starts, list);
    if (o->kind == WEFT_ALL_REDUCE_NORM)
        clear =
            clear && !wf_overlap(o->to, to, o->residual, to) &&
            !wf_overlap(o->to, to, o->new_residual, to) &&
            (o->from == o->new_residual || !wf_overlap(o->from, to, o->new_residual, to)) &&
            (o->residual == o->new_residual || !wf_overlap(o->residual, to, o->new_residual, to));
    wf_require(&verdict, clear, WF_RULE_OVERLAP, 0, 0);
    return verdict;
}

WF_FN weft_status wf_status_of_broken(wf_rule rule)
{
    if (rule >= WF_OTHER_KIND)
        return WEFT_MISMATCH;
    if (rule == WF_RULE_ALGORITHM || rule == WF_RULE_ORDER)
        return WEFT_UNSUPPORTED;
    return rule >= WF_RULE_CAPACITY ? WEFT_OUT_OF_BOUNDS : wf_status_of(rule);
}

#endif
