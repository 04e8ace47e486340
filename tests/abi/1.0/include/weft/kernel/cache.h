/* Keeping a channel's queue state in a block's shared memory. Only the mlx5 route has any. */
#ifndef WEFT_KERNEL_CACHE_H
#define WEFT_KERNEL_CACHE_H

#include "../mlx5/layout.h"
#include "post.h"

/* The shared memory that weft_cache_begin wants for this channel; 0 if it has no use for any. */
WF_FN uint32_t weft_cache_bytes(weft_channel ch)
{
    if (!WF_SIDE || !wf_usable(ch.id) || !wf_has_nic(ch))
        return 0;
    return ((const wf_nic *)wf_table(ch)->nic)->count * (uint32_t)sizeof(wf_nic_state);
}

/* The leader's part: checks, moves the states to `memory`, or back if that is 0. */
WF_COLD weft_status wf_move_states(const wf_call *call, bool begins, uint64_t memory)
{
    const wf_nic *nic = (const wf_nic *)wf_table(call->ch)->nic;
    const uint64_t lock = (uint64_t)&nic->cache, owner = (uint64_t)&nic->cache_block;
    const uint64_t bytes = weft_cache_bytes(call->ch), cache = wf_near_load(lock);
    wf_verdict verdict = {WF_RULE_NONE, 0, 0};
    wf_require(&verdict, nic->version == WEFT_MLX5_LAYOUT, WF_RULE_MLX5_LAYOUT, WEFT_MLX5_LAYOUT,
               nic->version);
    wf_require(&verdict, !begins || (memory && memory % 8 == 0 && call->bytes >= bytes),
               WF_RULE_CACHE, bytes, call->bytes);
    if (verdict.rule == WF_RULE_NONE && (begins || cache))
        wf_require(&verdict,
                   begins ? !wf_near_compare_swap(lock, 0, memory)
                          : wf_near_load(owner) == weft_block_index(),
                   WF_RULE_CACHED, wf_near_load(owner), 0);
    if (verdict.rule != WF_RULE_NONE || (!begins && !cache))
        return wf_pronounce(call, verdict);
    const uint64_t to = begins ? memory : nic->states, from = begins ? nic->states : cache;
    WF_NO_UNROLL
    for (uint64_t at = 0; at < bytes; at += 8)
        *(uint64_t *)(to + at) = wf_near_load(from + at);
    wf_near_release(owner, begins ? weft_block_index() : ~(uint64_t)0);
    if (!begins)
        wf_near_release(lock, 0);
    return WEFT_OK;
}

WF_FN weft_status wf_cache(weft_group g, weft_channel ch, bool begins, void *memory, uint64_t bytes,
                           const char *site)
{
    if (!WEFT_MLX5 || !weft_cache_bytes(ch))
        return wf_usable(wf_plain(ch).id) ? WEFT_OK : WEFT_INVALID;
    wf_call call = wf_call_at(WEFT_OP_QUEUE, ch, weft_rank(ch), wf_nowhere(0), bytes, 0, site);
    weft_group_sync(g);
    return wf_agree(g, wf_leads(g) ? wf_move_states(&call, begins, (uint64_t)memory) : WEFT_OK);
}

#endif
