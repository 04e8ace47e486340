/* A group's part of a collective call, by whichever algorithm. */
#ifndef WEFT_COLLECTIVE_RUN_H
#define WEFT_COLLECTIVE_RUN_H

#include "norm.h"
#include "quick.h"

WF_FN wf_stretch wf_stretch_of(const wf_order *o, uint32_t part)
{
    const wf_stretch mine = {part * o->share,
                             wf_rest(wf_order_bytes(o), part * o->share, o->share)};
    return mine;
}

/* Of a call that has passed its checks, and has its algorithm, its parts and their share. */
WF_LARGE weft_status wf_run_fully(weft_group g, weft_strand strand, wf_order order, wf_stretch mine,
                                  wf_haste haste)
{
    const weft_strand *s = &strand;
    const wf_order *o = &order;
    const uint32_t kind = o->kind;
    /* The buffer that only the root has. */
    if (o->root != (int)wf_me(s) && kind == WEFT_BROADCAST) {
        order.from = order.to;
        strand.from = strand.to;
    } else if (o->root != (int)wf_me(s) && kind == WEFT_REDUCE) {
        order.to = order.from;
        strand.to = strand.from;
    }
    if (o->algorithm != WEFT_PACKETS)
        return wf_by_moves(g, s, o, mine, haste);
    /* Each row of packets is a call of its own. */
    WF_NO_UNROLL
    for (uint64_t done = 0;;) {
        const wf_stretch row = {mine.start + done, wf_rest(mine.bytes, done, s->packet_row)};
        weft_status status = wf_by_packets(g, s, o, row, haste == WF_SENT);
        if (status != WEFT_OK || (done += s->packet_row) >= mine.bytes)
            return status;
    }
}

WF_FN weft_status wf_run_part(weft_group g, weft_strand strand, wf_order order, uint32_t part)
{
    const wf_stretch mine = wf_stretch_of(&order, part);
    weft_status status = WEFT_OK;
    /* A thread may send what another has just written. */
    weft_group_sync(g);
    const wf_haste haste = WF_SIDE ? wf_hurry(g, &strand, &order, mine, false) : WF_NOT_BEGUN;
    if (haste == WF_DONE)
        weft_group_sync(g);
    else
        status = wf_run_fully(g, strand, order, mine, haste);
    if (order.kind == WEFT_ALL_REDUCE_NORM && status == WEFT_OK)
        wf_normalize(g, &strand, &order, mine);
    return status;
}

WF_LARGE weft_status wf_run_alone(weft_group g, weft_strand strand, wf_order order)
{
    if (WF_UNLIKELY(!wf_usable(wf_unchecked(strand.ch).id)))
        return wf_unusable(strand.ch);
    const wf_verdict verdict = wf_check_order(&strand, &order);
    if (WF_UNLIKELY(verdict.rule != WF_RULE_NONE))
        return wf_turn_down(g, strand.ch, verdict, order.root, order.site);
    order.share = wf_order_bytes(&order);
    order.algorithm = wf_forced_in(order.flags);
    if (!order.algorithm)
        order.algorithm = wf_choose(&strand, &order, 1);
    return wf_run_part(g, strand, order, 0);
}

WF_FN weft_status wf_rooted(weft_collective kind, weft_group g, weft_strand strand, void *to,
                            const void *from, uint64_t count, weft_type type, weft_reduction op,
                            int root, weft_flags flags, const char *site)
{
    wf_order order = wf_order_of(kind, to, from, count, type, flags, site);
    order.op = op;
    order.root = root;
    return wf_run_alone(g, strand, order);
}

WF_FN weft_status wf_reducing(weft_collective kind, weft_group g, weft_strand strand, void *to,
                              const void *from, uint64_t count, weft_type type, int root,
                              weft_reduction op, weft_flags flags, const char *site)
{
    return wf_rooted(kind, g, strand, to, from, count, type, op, root, flags, site);
}

WF_FN weft_status wf_moving(weft_collective kind, weft_group g, weft_strand strand, void *to,
                            const void *from, uint64_t count, weft_type type, weft_flags flags,
                            const char *site)
{
    return wf_rooted(kind, g, strand, to, from, count, type, WEFT_SUM, 0, flags, site);
}

WF_FN weft_status wf_all_to_all_v(weft_group g, weft_strand strand, void *to, const void *from,
                                  weft_shares shares, weft_type type, weft_flags flags,
                                  const char *site)
{
    wf_order order = wf_order_of(WEFT_ALL_TO_ALL_V, to, from, 0, type, flags, site);
    order.shares = shares;
    return wf_run_alone(g, strand, order);
}

WF_FN weft_status wf_all_reduce_norm(weft_group g, weft_strand strand, weft_norm norm,
                                     weft_flags flags, const char *site)
{
    return wf_run_alone(g, strand, wf_order_of_norm(norm, flags, site));
}

#endif
