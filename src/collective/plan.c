/* How a host's call is shared among blocks. All ranks come to the same plan. */
#include "collective/set.h"

#include <weft/collective/grid.h>

/* The least that is worth another block. By proxy, each block sends messages of its own. */
#define PACKET_BYTES_A_BLOCK KIB
#define BYTES_A_BLOCK (8 * KIB)
#define PACKET_BYTES_A_BLOCK_BY_PROXY (2 * KIB)
#define BYTES_A_BLOCK_BY_PROXY (256 * KIB)
/* Up to so much a block, starting early saves more than twice the blocks, or the threads, would. */
#define EARLY_BYTES_A_BLOCK (64 * KIB)
#define BYTES_A_NARROW_BLOCK (128 * KIB)

static uint32_t most_blocks(const weft_collectives *set, const wf_order *o)
{
    const uint32_t cap = (uint32_t)(o->flags >> WF_BLOCKS_SHIFT) & WF_BLOCKS_MASK;
    uint64_t most = wf_least(set->strand.count, cap ? cap : WF_BLOCKS_MASK);
    /* Blocks that wait for each other must all be running. */
    return (uint32_t)(set->ground.share ? wf_least(most, set->ground.share) : most);
}

static void divide(wf_order *o, uint64_t blocks, uint64_t least, uint64_t grain)
{
    const uint64_t bytes = wf_order_bytes(o), even = (bytes + blocks - 1) / blocks;
    o->share = wf_round_up(even > least ? even : least, grain);
    o->parts = bytes ? (uint32_t)((bytes + o->share - 1) / o->share) : 1;
}

static bool may_be_small(const weft_strand *s, const wf_order *o)
{
    if (!(s->traits & WF_ON_GPUS) || s->traits & WF_FAR || o->op != WEFT_SUM)
        return false;
    if (o->kind != WEFT_ALL_REDUCE_NORM)
        return !wf_reduces(o->kind) || wf_is_half(o->type) || o->type == WEFT_F32;
    return wf_is_half(o->type) && o->hidden % WF_SEGMENT == 0 &&
           wf_order_bytes(o) <= (uint64_t)WF_SHARED_SUMS * WF_WARP_BYTES;
}

/* The most blocks of a kernel that may start early. Two such at once must leave the ranks that
 * share the GPU their multiprocessors. */
static uint32_t most_early(const weft_collectives *set)
{
    return set->ground.shares_gpu ? set->ground.share / 2 : set->ground.share;
}

/* Returns false unless each thread can have one word. */
static bool plan_small(const weft_collectives *set, wf_order *o, uint32_t blocks, uint32_t *threads)
{
    const uint64_t word_each = 8 * (uint64_t)WF_COLLECTIVE_THREADS;
    const uint32_t half = most_early(set);
    if (half && wf_order_bytes(o) <= half * word_each)
        blocks = (uint32_t)wf_least(blocks, half);
    divide(o, blocks, PACKET_BYTES_A_BLOCK, WF_WARP_BYTES);
    if (o->share > set->strand.packet_row || o->share > word_each)
        return false;

    /* One more warp, for the headers. */
    const uint64_t bytes = wf_round_up(wf_least(o->share, wf_order_bytes(o)), WF_WARP_BYTES);
    *threads = (uint32_t)wf_least(bytes / 8 + WF_WARP_LANES, WF_COLLECTIVE_THREADS);
    return true;
}

static uint64_t least_for_a_block(const weft_strand *s, const wf_order *o)
{
    if (o->algorithm != WEFT_PACKETS)
        return s->traits & WF_APART ? BYTES_A_BLOCK_BY_PROXY : BYTES_A_BLOCK;
    return s->traits & WF_APART ? wf_least(s->packet_row, PACKET_BYTES_A_BLOCK_BY_PROXY)
                                : PACKET_BYTES_A_BLOCK;
}

/* Returns the threads of a block. */
static uint32_t plan_large(const weft_collectives *set, wf_order *o, uint32_t blocks)
{
    const weft_strand *s = &set->strand;
    const bool norms = o->kind == WEFT_ALL_REDUCE_NORM;
    const uint64_t grain = norms ? (uint64_t)o->hidden * wf_type_bytes(o->type) : WF_GRAIN;
    if (o->kind == WEFT_ALL_TO_ALL_V) {
        /* Only the GPU knows how much this one moves. */
        o->parts = blocks;
        return WF_COLLECTIVE_THREADS;
    }
    if (norms) {
        blocks = (uint32_t)wf_least(blocks, o->count ? o->count / o->hidden : 1);
        o->algorithm = wf_forced_in(o->flags) ? o->algorithm : wf_choose(s, o, blocks);
    }
    /* A norm has about twice the work. */
    if (most_early(set) && o->algorithm != WEFT_PACKETS &&
        wf_order_bytes(o) << norms <= most_early(set) * EARLY_BYTES_A_BLOCK)
        blocks = (uint32_t)wf_least(blocks, most_early(set));
    divide(o, blocks, least_for_a_block(s, o), grain);
    /* A narrow block leaves room for the next kernel's to start. */
    const bool narrow = !norms && o->parts > most_early(set) && o->share <= BYTES_A_NARROW_BLOCK;
    return WF_COLLECTIVE_THREADS >> narrow;
}

wf_grid wf_plan_call(const weft_collectives *set, wf_assignment *call)
{
    wf_order *o = &call->order;
    const uint32_t blocks = most_blocks(set, o);
    wf_grid grid = {.kernel = WF_KERNEL_COLLECTIVE};
    o->algorithm =
        wf_forced_in(o->flags) ? wf_forced_in(o->flags) : wf_choose(&set->strand, o, blocks);
    if (o->algorithm == WEFT_PACKETS && may_be_small(&set->strand, o) &&
        plan_small(set, o, blocks, &grid.threads))
        call->spread = o->kind == WEFT_ALL_REDUCE_NORM;
    else
        grid.threads = plan_large(set, o, blocks);
    grid.blocks = o->parts;
    call->early = grid.early = o->parts <= most_early(set);
    grid.large = !grid.early && set->ground.shares_gpu;
    return grid;
}

static weft_status foretell(const weft_collectives *set, wf_order order, weft_plan *out)
{
    WF_TRY(wf_need(set, "the set"));
    if (order.kind > WEFT_ALL_TO_ALL_V)
        return wf_fail(WEFT_INVALID, "%u is not a weft_collective", order.kind);
    wf_verdict verdict = {WF_RULE_NONE, 0, 0};
    wf_check_terms(&verdict, &set->strand, &order);
    WF_TRY(wf_ground_refuse(verdict, 0));
    if (order.hidden && order.count % order.hidden)
        return wf_fail(WEFT_INVALID, "the count is not whole rows of %u", order.hidden);
    wf_assignment call = {.order = order};
    wf_plan_call(set, &call);
    order = call.order;
    weft_plan ours = {.algorithm = (weft_algorithm)order.algorithm,
                      .blocks = order.parts,
                      .reproducible = wf_keeps_order(&order, order.algorithm)};
    return wf_struct_out("weft_plan", out, &ours, sizeof ours);
}

weft_status(weft_collectives_plan)(const weft_collectives *set, weft_collective kind,
                                   uint64_t count, uint32_t hidden, weft_type type,
                                   weft_reduction op, weft_flags flags, weft_plan *plan)
{
    wf_order order =
        wf_order_of(kind, NULL, NULL, kind == WEFT_ALL_TO_ALL_V ? 0 : count, type, flags, NULL);
    order.hidden = kind == WEFT_ALL_REDUCE_NORM ? hidden : 0;
    order.op = kind < WEFT_ALL_REDUCE_NORM ? op : WEFT_SUM;
    return wf_finish("collectives_plan", foretell(set, order, plan));
}
