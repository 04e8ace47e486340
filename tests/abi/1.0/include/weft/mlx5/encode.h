/* The NIC's formats: work requests and completions. Their fields are big-endian. */
#ifndef WEFT_MLX5_ENCODE_H
#define WEFT_MLX5_ENCODE_H

#include "../kernel/element.h"
#include "layout.h"

/* Opcodes, with their modifier on top. */
#define WF_NIC_WRITE 0x08U
#define WF_NIC_READ 0x10U
#define WF_NIC_COMPARE_SWAP 0x11U
#define WF_NIC_ADD 0x12U
#define WF_NIC_COMPARE_SWAP32 0x08000014U
#define WF_NIC_ADD32 0x08000015U

/* A request's flags. The NIC knows the first two. */
#define WF_NIC_SIGNALLED 0x08U
#define WF_NIC_FENCED 0x80U  /* it begins once earlier reads and atomics have ended */
#define WF_NIC_INLINE 0x100U /* it writes the low bytes of `first`, 8 at most */

typedef struct wf_request {
    uint32_t opcode, flags;
    uint32_t remote_key, local_key;
    uint64_t remote, local;
    /* An atomic's operands: what it adds or swaps in, then what it compares. The 4-byte ones have
     * two halves each: the addend and the bits without carry; or those two, and then their masks.
     */
    uint64_t first, second;
    uint32_t bytes; /* never 0, which the NIC takes for 2 GiB */
} wf_request;

WF_FN uint32_t wf_big32(uint32_t value)
{
    return value << 24 | (value & 0xff00) << 8 | (value >> 8 & 0xff00) | value >> 24;
}

/* Two 32-bit fields in a row. */
WF_FN uint64_t wf_fields(uint32_t first, uint32_t second)
{
    return wf_big32(first) | (uint64_t)wf_big32(second) << 32;
}

WF_FN uint64_t wf_big64(uint64_t value)
{
    return wf_fields((uint32_t)(value >> 32), (uint32_t)value);
}

WF_FN uint64_t wf_put_segment(uint64_t at, uint64_t low, uint64_t high)
{
    wf_wide segment = {low, high};
    wf_store_pair(at, segment);
    return at + 16;
}

WF_FN bool wf_is_nic_atomic(uint32_t opcode)
{
    return opcode != WF_NIC_WRITE && opcode != WF_NIC_READ;
}

/* The operands of a 4-byte atomic. And, or and swap are swaps under a mask that compare nothing,
 * and xor is an add without carries. */
WF_FN void wf_mask_atomic(wf_request *work, uint32_t op, uint32_t expected, uint32_t value)
{
    const bool adds = op == WF_ADD || op == WF_XOR, compares = op == WF_COMPARE_SWAP;
    const uint32_t mask = op == WF_AND ? ~value : op == WF_OR ? value : ~0U;
    work->opcode = adds ? WF_NIC_ADD32 : WF_NIC_COMPARE_SWAP32;
    work->first = wf_pair(op == WF_XOR ? ~0U : compares ? expected : 0, value);
    work->second = adds ? 0 : wf_pair(compares ? ~0U : 0, mask);
}

/* Writes a request for block `index` of queue `number`. `vector` is null for RC. Returns its first
 * word, which is what rings its doorbell. */
WF_FN uint64_t wf_encode(uint64_t at, uint32_t number, uint32_t index, const uint64_t *vector,
                         const wf_request *work)
{
    const bool atomic = wf_is_nic_atomic(work->opcode);
    const uint32_t segments = 3U + atomic + (vector ? WF_VECTOR_WORDS / 2 : 0);
    const uint64_t head = wf_fields(work->opcode | (index & 0xffff) << 8, number << 8 | segments);
    at = wf_put_segment(at, head, wf_fields(work->flags & 0xff, 0));
    WF_NO_UNROLL
    for (uint32_t i = 0; vector && i < WF_VECTOR_WORDS; i += 2)
        at = wf_put_segment(at, vector[i], vector[i + 1]);
    at = wf_put_segment(at, wf_big64(work->remote), wf_fields(work->remote_key, 0));
    if (atomic)
        at = wf_put_segment(at, wf_big64(work->first), wf_big64(work->second));
    if (work->flags & WF_NIC_INLINE)
        wf_put_segment(at, wf_big32(work->bytes | 0x80000000U) | work->first << 32,
                       work->first >> 32);
    else
        wf_put_segment(at, wf_fields(work->bytes, work->local_key), wf_big64(work->local));
    return head;
}

/* The block index in a request's first word. */
WF_FN uint32_t wf_index_of(uint64_t head)
{
    return wf_big32((uint32_t)head) >> 8 & 0xffff;
}

/* All that a kernel needs of a completion is in its last word. */
WF_FN uint64_t wf_completion_at(const wf_nic_queue *queue, uint64_t number)
{
    return queue->completions + (number & (queue->completion_count - 1)) * WF_BLOCK_BYTES + 56;
}

enum {
    WF_NIC_COMPLETED = 0,
    WF_NIC_FAILED = 13,
    WF_NIC_UNWRITTEN = 15
};

WF_FN uint32_t wf_outcome_of(uint64_t completion)
{
    return (uint32_t)(completion >> 60);
}

/* Flips each time that the NIC comes round. */
WF_FN uint32_t wf_lap_of(uint64_t completion)
{
    return completion >> 56 & 1;
}

/* The first block of the request that it is for. */
WF_FN uint32_t wf_counter_in(uint64_t completion)
{
    return wf_big32((uint32_t)(completion >> 32)) >> 16;
}

/* Tells the NIC of all requests up to the one that begins with `head`. Those must be visible. */
WF_FN void wf_ring_bell(const wf_nic_queue *queue, uint32_t blocks, uint64_t head)
{
    if (queue->record) {
        wf_store_small(queue->record, 4, wf_big32((wf_index_of(head) + blocks) & 0xffff));
        /* The NIC reads the record when it hears the bell. */
        wf_fence_device();
    }
    /* Queues may share a register, and a warp's stores to one address would merge. */
    const uint32_t crowd = wf_crowd(queue->bell, 0, WF_LANES);
    WF_NO_UNROLL
    for (uint32_t lane = 0; lane < wf_crowd_size(crowd); lane++) {
        if (lane == wf_crowd_place(crowd))
            wf_store_to_device(queue->bell, head);
        wf_crowd_share(crowd, 0);
    }
    wf_push_to_device();
}

/* Copies requests to the start of the ring, and rings. */
WF_FN void wf_post_encoded(const wf_nic_queue *queue, uint64_t from, uint64_t bytes,
                           uint32_t blocks, uint64_t head)
{
    for (uint64_t at = 0; at < bytes; at += 16)
        wf_store_pair(queue->ring + at, wf_load_pair(from + at));
    wf_fence_device();
    wf_ring_bell(queue, blocks, head);
}

#endif
