/* Atomics on words of a window. Each window has one agent, and other sides go through the ring. */
#ifndef WEFT_KERNEL_ATOMIC_H
#define WEFT_KERNEL_ATOMIC_H

#include "ring.h"

WF_FN uint32_t wf_atomic_code(weft_atomic op)
{
    return op == WEFT_ADD                     ? WF_ADD
           : op == WEFT_SWAP                  ? WF_SWAP
           : op >= WEFT_AND && op <= WEFT_XOR ? (uint32_t)op - WEFT_AND + WF_AND
                                              : WF_BAD_ATOMIC;
}

WF_FN wf_result wf_update_directly(weft_group g, wf_call call, uint64_t at)
{
    wf_result result = wf_result_of(WEFT_OK, 0);
    if (wf_leads(g)) {
        result.value =
            wf_update(at, (uint32_t)call.bytes, call.detail, call.expected, call.value, call.slot);
        wf_count_directly(call.ch, call.flags);
    }
    /* A fetch acquires for the whole group, so that it can take a lock. */
    if (call.slot)
        weft_group_sync(g);
    return result;
}

WF_FN weft_status wf_atomic(uint32_t bytes, weft_group g, weft_channel ch, int peer, weft_ref word,
                            uint32_t op, uint64_t expected, uint64_t value, uint64_t *old,
                            weft_flags flags, const char *site)
{
    bool ours = wf_both(wf_is_agent(word.view, flags), op <= WF_COMPARE_SWAP);
    /* The engine is not atomic with GPUs, so where they are the agent, the lane has no say. */
    uint64_t at =
        WF_SIDE ? wf_reach(ch, peer, word, bytes, bytes, wf_both(wf_flags_fit(ch, flags), ours))
                : wf_reach_direct(ch, peer, word, bytes, bytes, flags, ours);
    wf_call call = wf_call_at(WEFT_OP_ATOMIC, ch, peer, word, bytes, flags, site);
    call.detail = op;
    call.slot = old != WF_NULL;
    call.expected = expected;
    call.value = value;
    wf_result result;
    /* The update stands twice, since paths that join before it cost a convergence barrier. */
    if (WF_LIKELY(!wf_strays(ch, at, 0))) {
        result = wf_update_directly(g, call, at);
    } else if (at) {
        wf_observe(g, call, WEFT_ROUTE_DIRECT);
        result = wf_update_directly(g, call, at);
    } else {
        result = wf_send_group(g, call, call.slot);
    }
    return wf_hand_out(g, result, old);
}

WF_FN weft_status wf_atomic32(weft_group g, weft_channel ch, int peer, weft_ref word, uint32_t op,
                              uint32_t expected, uint32_t value, uint32_t *old, weft_flags flags,
                              const char *site)
{
    uint64_t wide = 0;
    weft_status status =
        wf_atomic(4, g, ch, peer, word, op, expected, value, old ? &wide : WF_NULL, flags, site);
    if (old && status == WEFT_OK)
        *old = (uint32_t)wide;
    return status;
}

#endif
