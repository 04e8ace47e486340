/* Work requests for one peer: writes, reads and atomics, with the flushes that its GPU needs. */
#ifndef WEFT_MLX5_REQUEST_H
#define WEFT_MLX5_REQUEST_H

#include "queue.h"

WF_FN const wf_nic_place *wf_place_on(weft_ref ref, int rank)
{
    return (const wf_nic_place *)wf_places_of(ref.view) + rank;
}

/* Adds a request, whose local side is the channel's sink until the caller says otherwise. */
WF_FN wf_request *wf_add_request(wf_batch *batch, uint32_t opcode, uint32_t flags, uint64_t remote,
                                 uint32_t key, uint32_t bytes, uint64_t first)
{
    wf_request *work = &batch->requests[batch->count++];
    work->opcode = opcode;
    work->flags = flags;
    work->remote_key = key;
    work->local_key = batch->nic->scratch_key;
    work->remote = remote;
    work->local = wf_table(batch->call->ch)->ring + WF_FIELD(wf_ring, sink);
    work->first = first;
    work->second = 0;
    work->bytes = bytes;
    return work;
}

/* What the NIC has written to the peer's GPU is visible there once these have ended. */
WF_COLD void wf_add_flush(wf_batch *batch)
{
    const wf_nic_peer *peer = wf_peer_of(batch);
    if (peer->flush == WF_BY_HDP)
        wf_add_request(batch, WF_NIC_WRITE, WF_NIC_INLINE, peer->flush_at, peer->flush_key, 4, 1);
    wf_add_request(batch, WF_NIC_READ, 0, peer->flush_at, peer->flush_key, 4, 0);
}

/* A request at an offset of the peer's place. */
WF_FN wf_request *wf_add_access(wf_batch *batch, uint32_t opcode, uint32_t flags,
                                const wf_nic_place *place, uint64_t offset, uint32_t bytes,
                                uint64_t first)
{
    wf_request *work =
        wf_add_request(batch, opcode, flags, place->address + offset, place->key, bytes, first);
    if (WF_UNLIKELY(wf_peer_of(batch)->flush >= WF_BY_READING) && place->on_gpu &&
        opcode != WF_NIC_READ)
        wf_add_flush(batch);
    return work;
}

/* A queue's writes and atomics take effect in order, which makes every signal strong. Only a GPU
 * may see them otherwise, and then the signal waits for a flush. A write also waits for earlier
 * atomics, which it could pass where those are PCIe's. */
WF_FN void wf_add_signal(wf_batch *batch, const wf_nic_place *place, uint64_t offset, bool adds,
                         uint64_t value)
{
    const uint32_t flush = wf_peer_of(batch)->flush;
    const bool may_overtake = flush == WF_IN_ORDER && !place->on_gpu;
    if (may_overtake)
        wf_add_flush(batch);
    wf_add_access(batch, adds ? WF_NIC_ADD : WF_NIC_WRITE,
                  (adds ? 0 : WF_NIC_INLINE | WF_NIC_FENCED) |
                      (may_overtake || flush >= WF_BY_READING ? WF_NIC_FENCED : 0),
                  place, offset, 8, value);
}

/* Writes or reads `bytes` of local memory. All but the last piece is posted. */
WF_FN weft_status wf_add_transfer(wf_batch *batch, uint32_t opcode, const wf_nic_place *place,
                                  uint64_t offset, uint64_t local, uint32_t key, uint64_t bytes)
{
    weft_status status = WEFT_OK;
    WF_NO_UNROLL
    for (uint64_t done = 0; done < bytes && status == WEFT_OK;) {
        const uint32_t most = batch->nic->most_bytes;
        const uint32_t piece = bytes - done < most ? (uint32_t)(bytes - done) : most;
        wf_request *work = wf_add_access(batch, opcode, 0, place, offset + done, piece, 0);
        work->local = local + done;
        work->local_key = key;
        if ((done += piece) < bytes)
            status = wf_nic_post(batch);
    }
    return status;
}

WF_FN bool wf_nic_has_atomic(const wf_nic *nic, uint32_t bytes, uint32_t op)
{
    return bytes == 4 ? nic->masked : op == WF_ADD || op == WF_COMPARE_SWAP;
}

/* One that the NIC has. */
WF_FN void wf_add_atomic(wf_batch *batch, const wf_nic_place *place, uint64_t offset,
                         uint32_t bytes, uint32_t op, uint64_t expected, uint64_t value)
{
    wf_request *work = wf_add_access(batch, op == WF_ADD ? WF_NIC_ADD : WF_NIC_COMPARE_SWAP, 0,
                                     place, offset, bytes, value);
    if (bytes == 4)
        wf_mask_atomic(work, op, (uint32_t)expected, (uint32_t)value);
    else if (op != WF_ADD)
        work->second = expected;
}

/* After a wait for the queue has failed, the NIC may yet use what that call had lent it. */
WF_FN weft_status wf_check_queue(const wf_call *call)
{
    const wf_channel_table *table = wf_table(call->ch);
    return wf_load(table->lookout + WF_FIELD(wf_lookout, troubled))
               ? wf_trouble(table, weft_size(call->ch))
               : WEFT_OK;
}

/* Posts the batch, whose first request is a small read or an atomic, and waits for its result. */
WF_COLD wf_result wf_nic_fetch(wf_batch *batch)
{
    const wf_call *call = batch->call;
    const uint64_t held = wf_local_word(call, WF_FIELD(wf_local, reply_held));
    wf_result result = wf_hold_one(call, held, WF_REPLIES, 8);
    if (result.status != WEFT_OK)
        return result;
    const uint64_t slot = result.value;
    wf_request *work = batch->requests;
    work->local = wf_table(call->ch)->ring + WF_FIELD(wf_ring, replies) + slot * sizeof(wf_reply);
    if ((result.status = wf_check_queue(call)) == WEFT_OK &&
        (result.status = wf_nic_post(batch)) == WEFT_OK &&
        (result.status = wf_nic_finish(batch, batch->end)) == WEFT_OK)
        result.status = wf_check_loss_of(call, batch->peer);
    if (result.status == WEFT_OK)
        result.value = wf_load(work->local) & ~(uint64_t)0 >> (64 - 8 * work->bytes);
    if (work->bytes == 4 && wf_is_nic_atomic(work->opcode))
        result.value = wf_big32((uint32_t)result.value);
    wf_release(held + 8 * slot, 0);
    return result;
}
#define wf_nic_fetch(batch) WF_LANE_BY_LANE(wf_nic_fetch(batch))

/* An update that the NIC lacks, as compare-swaps of the word that holds it. */
typedef struct wf_swap_loop {
    const wf_nic_place *place;
    uint64_t offset, mask; /* of the word; of the field in it */
    uint64_t word;         /* as it was last seen */
    uint64_t start;
    uint32_t width, shift;
} wf_swap_loop;

WF_FN void wf_begin_swaps(wf_swap_loop *loop, const wf_batch *batch, const wf_nic_place *place,
                          uint64_t offset, uint32_t bytes)
{
    loop->width = bytes < 8 && batch->nic->masked ? 4 : 8;
    loop->shift = 8 * ((uint32_t)(place->address + offset) & (loop->width - 1));
    loop->place = place;
    loop->offset = offset - loop->shift / 8;
    loop->mask = ~(uint64_t)0 >> (64 - 8 * bytes) << loop->shift;
    loop->word = 0;
    loop->start = wf_now(wf_table(batch->call->ch));
}

WF_FN uint64_t wf_field_in(const wf_swap_loop *loop)
{
    return (loop->word & loop->mask) >> loop->shift;
}

/* Makes the field `next`. WEFT_AGAIN if the word was not as it was last seen. */
WF_COLD weft_status wf_try_swap(wf_swap_loop *loop, wf_batch *batch, uint64_t next)
{
    wf_add_atomic(batch, loop->place, loop->offset, loop->width, WF_COMPARE_SWAP, loop->word,
                  (loop->word & ~loop->mask) | (next << loop->shift & loop->mask));
    wf_result found = wf_nic_fetch(batch);
    if (found.status != WEFT_OK || found.value == loop->word)
        return found.status;
    loop->word = found.value;
    const wf_channel_table *table = wf_table(batch->call->ch);
    if (wf_now(table) - loop->start < table->timeout)
        return WEFT_AGAIN;
    /* Others have won every time. This wait fails at once, and says where. */
    batch->waited = table->timeout;
    return wf_nic_await(batch, WF_AWAITS_COMPLETION, ~(uint64_t)0 >> 1);
}

#endif
