/* The kernels of the host's collective calls. Block i has strand i. */
#include "collective/parts.h"

#include <weft/collective/grid.h>

/* A platform without a warp of them cannot share a row, nor give each thread a word. */
#define WF_HAS_LANES (WF_LANES >= WF_WARP_LANES)

WF_FN void wf_answer_with(uint64_t answer, weft_status status)
{
    if (WF_UNLIKELY(status != WEFT_OK) && answer)
        wf_store(answer, status);
}

#if WF_OVERLAPS
extern "C" __global__ void wf_overlap_mark()
{
}
#endif

/* A small kernel takes less time than its launch, so that begins during the kernel ahead. */
WF_FN void wf_take_over(bool early)
{
    wf_await_kernel_ahead();
    if (early)
        wf_admit_next_kernel();
}

/* The quick way, with the kind and the type known to the compiler if they are the usual ones. */
WF_FN wf_haste wf_hurry_small(const wf_assignment *call, const weft_strand *s, wf_stretch mine,
                              uint32_t kind, uint32_t type, bool norms)
{
    const weft_group g = weft_block();
    wf_order o = call->order;
    o.kind = kind;
    o.type = type;
    const wf_outlets outlets = wf_outlets_of(g, s, &o, mine);
    uint64_t all = outlets.inbox | outlets.header_to | outlets.header_from | outlets.senders |
                   outlets.receivers | (uint32_t)outlets.polls;
    WF_UNROLL
    for (uint32_t i = 0; i < WF_AT_A_TIME; i++)
        all |= outlets.to[i];
    wf_have_ready(all);
    wf_take_over(call->early);
    if (!norms)
        return wf_hurry_packets(g, s, &o, mine, &outlets, WF_NULL);
    const wf_trimmings more = wf_trimmings_of(g, s, &o, mine);
    uint64_t sum = 0;
    const wf_haste haste = wf_hurry_packets(g, s, &o, mine, &outlets, &sum);
    if (haste == WF_DONE)
        wf_answer_with(call->answer,
                       wf_norm_by_grid(g, s, &o, mine, more, wf_result_of(WEFT_OK, sum)));
    return haste;
}

/* Buffers in no window, on the direct route. Without all that this rules out, the code is much
 * shorter, and so faster. */
WF_FN weft_status wf_run_plain(weft_strand s, wf_order o, wf_stretch mine, bool sliced)
{
    s.traits = WF_ON_GPUS;
    s.mates = 0;
    s.ch.id &= ~(WF_ID_OBSERVED | WF_ID_CHECKED);
    s.from.id = s.to.id = 0;
    o.algorithm = sliced ? WEFT_TWO_SHOT : WEFT_ONE_SHOT;
    if (sliced)
        o.kind = o.kind == WEFT_ALL_REDUCE ? WEFT_ALL_REDUCE : WEFT_ALL_REDUCE_NORM;
    else
        o.kind = o.kind == WEFT_REDUCE_SCATTER ? WEFT_REDUCE_SCATTER
                 : o.kind == WEFT_ALL_GATHER   ? WEFT_ALL_GATHER
                                               : WEFT_ALL_TO_ALL;
    return wf_by_moves(weft_block(), &s, &o, mine, WF_NOT_BEGUN);
}

/* All but the quick way of packets. */
WF_FN weft_status wf_run_stretch(const wf_assignment *call, const weft_strand *s, wf_stretch mine,
                                 wf_haste haste)
{
    const weft_group g = weft_block();
    const wf_order *o = &call->order;
    if (WF_HAS_LANES && wf_loan_can_hurry(g.size, s, o)) {
        const wf_ties ties = wf_ties_of(g, s, o);
        wf_have_ready(ties.theirs | ties.ours | ties.consumed | ties.scratch | ties.from | ties.to |
                      ties.loan.windows | (uint32_t)ties.polls);
        wf_take_over(call->early);
        haste = wf_hurry_loan(g, s, o, mine, &ties, true);
    } else {
        wf_take_over(call->early);
        haste = WF_HAS_LANES ? haste : wf_hurry(g, s, o, mine, true);
    }
    if (haste == WF_DONE)
        return WEFT_OK;
    if (call->plain && wf_reduces_for_all(o->kind))
        return wf_run_plain(*s, *o, mine, true);
    return call->plain ? wf_run_plain(*s, *o, mine, false) : wf_run_fully(g, *s, *o, mine, haste);
}

extern "C" __global__ void __launch_bounds__(WF_COLLECTIVE_THREADS, 1)
    wf_collective_kernel(wf_assignment call)
{
    const weft_group g = weft_block();
    const weft_strand s = weft_strand_at(call.strand, weft_block_index());
    const bool quick = WF_HAS_LANES && call.quick, spread = WF_HAS_LANES && call.spread;
    if (!WF_HAS_LANES && call.spread)
        call.order.share = wf_share_of_rows(&call.order);
    const wf_order *o = &call.order;
    const wf_stretch mine = wf_stretch_of(o, s.index);
    wf_haste haste = WF_NOT_BEGUN;
    if (quick && o->kind == WEFT_ALL_REDUCE && o->type == WEFT_BF16)
        haste = wf_hurry_small(&call, &s, mine, WEFT_ALL_REDUCE, WEFT_BF16, false);
    else if (quick && o->kind == WEFT_ALL_REDUCE)
        haste = wf_hurry_small(&call, &s, mine, WEFT_ALL_REDUCE, o->type, false);
    else if (quick && spread && o->type == WEFT_BF16)
        haste = wf_hurry_small(&call, &s, mine, WEFT_ALL_REDUCE_NORM, WEFT_BF16, true);
    else if (quick && spread)
        haste = wf_hurry_small(&call, &s, mine, WEFT_ALL_REDUCE_NORM, WEFT_F16, true);
    else if (quick)
        haste = wf_hurry_small(&call, &s, mine, o->kind, o->type, false);
    if (WF_LIKELY(haste == WF_DONE))
        return;
    weft_status status = wf_run_stretch(&call, &s, mine, haste);
    if (spread)
        status = wf_norm_from_memory(g, &s, o, mine, status);
    else if (o->kind == WEFT_ALL_REDUCE_NORM && status == WEFT_OK)
        wf_normalize(g, &s, o, mine);
    wf_answer_with(call.answer, status);
}

extern "C" __global__ void __launch_bounds__(WF_COLLECTIVE_THREADS, 1)
    wf_experts_kernel(wf_routing call)
{
    /* A send waits for no peer. */
    wf_take_over(call.half == WF_DISPATCH_SEND || call.half == WF_COMBINE_SEND);
    call.router.traits |= WF_LAUNCHED;
    wf_answer_with(call.answer, wf_route_part(weft_block(), &call, weft_block_index()));
}
