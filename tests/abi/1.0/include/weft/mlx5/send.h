/* Checked calls on a channel that has the NIC's queues. What the NIC cannot reach, or is not the
 * agent for, goes by the ring and is waited for at once. */
#ifndef WEFT_MLX5_SEND_H
#define WEFT_MLX5_SEND_H

#include "../kernel/ring.h"
#include "request.h"

WF_FN uint64_t wf_result_of_atomic(uint32_t op, uint64_t old, uint64_t expected, uint64_t value)
{
    return op == WF_ADD      ? old + value
           : op == WF_AND    ? old & value
           : op == WF_OR     ? old | value
           : op == WF_XOR    ? old ^ value
           : op == WF_SWAP   ? value
           : old == expected ? value
                             : old;
}

WF_COLD wf_result wf_emulate_atomic(wf_batch *batch)
{
    const wf_call *call = batch->call;
    wf_swap_loop loop;
    wf_begin_swaps(&loop, batch, wf_place_on(call->remote, call->peer), call->remote.offset,
                   (uint32_t)call->bytes);
    weft_status status;
    WF_NO_UNROLL
    do
        status =
            wf_try_swap(&loop, batch,
                        wf_result_of_atomic(call->detail, wf_field_in(&loop),
                                            call->expected & loop.mask >> loop.shift, call->value));
    while (status == WEFT_AGAIN);
    return wf_result_of(status, wf_field_in(&loop));
}

WF_FN bool wf_is_emulated(const wf_batch *batch)
{
    const wf_call *call = batch->call;
    return call->op == WEFT_OP_ATOMIC &&
           !wf_nic_has_atomic(batch->nic, (uint32_t)call->bytes, call->detail);
}

/* A value, or an atomic that the NIC has. */
WF_FN void wf_add_value(wf_batch *batch)
{
    const wf_call *call = batch->call;
    const wf_nic_place *place = wf_place_on(call->remote, call->peer);
    const bool reads = call->op == WEFT_OP_GET_VALUE;
    if (call->op == WEFT_OP_ATOMIC)
        wf_add_atomic(batch, place, call->remote.offset, (uint32_t)call->bytes, call->detail,
                      call->expected, call->value);
    else
        wf_add_access(batch, reads ? WF_NIC_READ : WF_NIC_WRITE, reads ? 0 : WF_NIC_INLINE, place,
                      call->remote.offset, (uint32_t)call->bytes, call->value);
}

WF_FN const wf_nic_place *wf_own_place(const wf_call *call)
{
    return wf_place_on(call->local, weft_size(call->ch));
}

/* A put or a get. */
WF_FN weft_status wf_add_copy(wf_batch *batch)
{
    const wf_call *call = batch->call;
    return wf_add_transfer(batch, call->op == WEFT_OP_PUT ? WF_NIC_WRITE : WF_NIC_READ,
                           wf_place_on(call->remote, call->peer), call->remote.offset,
                           wf_own_place(call)->address + call->local.offset,
                           wf_own_place(call)->key, call->bytes);
}

WF_FN bool wf_gets_to_gpu(const wf_call *call)
{
    return call->op == WEFT_OP_GET && wf_goes_by_nic(call) && wf_own_place(call)->on_gpu;
}

/* A completion lands in host memory, and may overtake what a get brings to the GPU's. */
WF_COLD weft_status wf_land_gets(wf_batch *batch)
{
    batch->peer = weft_rank(batch->call->ch);
    wf_add_flush(batch);
    weft_status status = wf_nic_post(batch);
    return status != WEFT_OK ? status : wf_nic_finish(batch, batch->end);
}

WF_FN const wf_nic_place *wf_set_place_of(const wf_batch *batch)
{
    return (const wf_nic_place *)batch->nic->places + batch->peer;
}

/* What the NIC's cell must hold for the peer's planes to sum to the value of a set. */
WF_COLD wf_result wf_set_among_far_planes(wf_batch *batch)
{
    const wf_call *call = batch->call;
    const wf_channel_table *table = wf_table(call->ch);
    const weft_flags deadline = batch->deadline;
    wf_result rest = wf_result_of(WEFT_OK, call->signal.value);
    WF_NO_UNROLL
    for (uint32_t back = 1; back < table->planes && rest.status == WEFT_OK; back++) {
        wf_add_access(batch, WF_NIC_READ, 0, wf_set_place_of(batch),
                      batch->nic->cells + call->signal.at.offset * WF_LINE_BYTES -
                          back * wf_plane_bytes(table),
                      8, 0);
        wf_result cell = wf_nic_fetch(batch);
        rest = wf_result_of(cell.status, rest.value - cell.value);
        batch->deadline = deadline;
    }
    return rest;
}

/* Its data, or its signal, for which the call's own deadline comes too late. */
WF_COLD weft_status wf_send_by_ring(const wf_call *call, bool signals)
{
    wf_call part = *call;
    if (signals && call->op != WEFT_OP_NOTIFY)
        part.flags = wf_undated(part.flags);
    const uint32_t control =
        signals ? WEFT_OP_NOTIFY | (uint32_t)call->signal.how << 12 : wf_control_of(call);
    wf_result posted = wf_post(&part, control | WF_AWAITED);
    return posted.status != WEFT_OK ? posted.status : wf_await_done(call, posted.value);
}

WF_FN bool wf_nic_signals(const wf_call *call)
{
    return call->signal.how & WF_SIGNAL_WORD
               ? wf_nic_is_agent(call->signal.at.view) && !wf_own_signal(call)
               : call->signal.how && !wf_own_signal(call);
}

/* Waits for all that has been posted to the peer. */
WF_COLD weft_status wf_nic_settle(wf_batch *batch)
{
    const wf_call *call = batch->call;
    weft_status status = wf_nic_finish(batch, wf_near_load(WF_NIC_STATE(batch, ready)));
    if (status == WEFT_OK && wf_gets_to_gpu(call))
        status = wf_land_gets(batch);
    return status != WEFT_OK ? status : wf_check_loss(call, false);
}

/* As wf_deliver. */
WF_COLD weft_status wf_nic_send(const wf_call *call)
{
    wf_batch batch;
    wf_result result = wf_result_of(wf_begin_batch(&batch, call), call->signal.value);
    if (result.status != WEFT_OK)
        return result.status;
    const uint64_t how = call->signal.how;
    const bool signals = wf_nic_signals(call);
    if (WF_UNLIKELY(signals && how == WF_SIGNAL_SET))
        result = wf_set_among_far_planes(&batch);
    if (result.status == WEFT_OK && call->op != WEFT_OP_NOTIFY) {
        if (WF_UNLIKELY(!wf_goes_by_nic(call))) {
            result.status = wf_send_by_ring(call, false);
            batch.deadline = 0;
        } else if (WF_UNLIKELY(wf_is_emulated(&batch))) {
            result.status = wf_emulate_atomic(&batch).status;
        } else if (wf_uses_window(call->op)) {
            result.status = wf_add_copy(&batch);
        } else {
            wf_add_value(&batch);
        }
    }
    if (result.status != WEFT_OK)
        return result.status;
    if (signals)
        wf_add_signal(&batch,
                      how & WF_SIGNAL_WORD ? wf_place_on(call->signal.at, call->peer)
                                           : wf_set_place_of(&batch),
                      how & WF_SIGNAL_WORD
                          ? call->signal.at.offset
                          : batch.nic->cells + call->signal.at.offset * WF_LINE_BYTES,
                      how & WF_SIGNAL_ADD, result.value);
    /* Another route will follow it, and a completion may come just before its write has landed. */
    const bool followed = wf_lane_to(call->ch, call->peer).cells || (how && !signals);
    if (WF_UNLIKELY(followed) && batch.count && wf_peer_of(&batch)->flush == WF_IN_ORDER)
        wf_add_flush(&batch);
    if (batch.count && (result.status = wf_nic_post(&batch)) != WEFT_OK)
        return result.status;
    /* Unless it is to be waited for: the caller adds to the counter. */
    if (WF_LIKELY(!followed && !wf_has_twin(call) &&
                  !(wf_uses_window(call->op) && wf_counter_of(call->flags)))) {
        if (wf_gets_to_gpu(call)) {
            /* Pairs with the fence in wf_nic_drain, which then finds the get in its queue. */
            wf_near_fence();
            wf_near_fetch_add((uint64_t)&batch.nic->gets, 1);
        }
        return WEFT_OK;
    }
    if ((result.status = wf_nic_settle(&batch)) != WEFT_OK || signals || !how)
        return result.status;
    return wf_raise_own(call) ? WEFT_OK : wf_send_by_ring(call, true);
}

/* As wf_ask. */
WF_COLD wf_result wf_nic_ask(const wf_call *call)
{
    wf_batch batch;
    weft_status status = wf_begin_batch(&batch, call);
    if (status != WEFT_OK)
        return wf_result_of(status, 0);
    if (wf_is_emulated(&batch))
        return wf_emulate_atomic(&batch);
    wf_add_value(&batch);
    return wf_nic_fetch(&batch);
}

/* One word of a packet, or an arrival at a barrier. */
WF_COLD weft_status wf_nic_send_word(const wf_call *call)
{
    wf_batch batch;
    weft_status status = wf_begin_batch(&batch, call);
    if (status != WEFT_OK)
        return status;
    const uint64_t row = wf_row_bytes((uint64_t)weft_size(call->ch));
    if (wf_meets(call->op))
        wf_add_signal(&batch, wf_set_place_of(&batch),
                      batch.nic->arrivals + call->slot * row + 8 * (uint64_t)weft_rank(call->ch),
                      false, call->value);
    else
        wf_add_access(&batch, WF_NIC_WRITE, WF_NIC_INLINE, wf_place_on(call->remote, call->peer),
                      call->remote.offset, 8, call->value);
    status = wf_nic_post(&batch);
    /* A kernel's next arrival must not overtake it. */
    return status == WEFT_OK && wf_has_twin(call) && wf_meets(call->op)
               ? wf_nic_finish(&batch, batch.end)
               : status;
}

/* Waits for all that has been posted to the call's peer, or with `all`, to any. */
WF_COLD weft_status wf_drain_queues(wf_batch *batch, bool all)
{
    weft_status status = WEFT_OK;
    const uint64_t gets = wf_near_load((uint64_t)&batch->nic->gets);
    wf_near_fence();
    const int end = all ? (int)batch->nic->count : batch->peer + 1;
    WF_NO_UNROLL
    for (batch->peer = all ? 0 : batch->peer; batch->peer < end && status == WEFT_OK;
         batch->peer++) {
        const uint64_t ready = wf_near_load(WF_NIC_STATE(batch, ready));
        if (wf_near_load(WF_NIC_STATE(batch, done)) < ready)
            status = wf_nic_await(batch, WF_AWAITS_COMPLETION, ready);
    }
    if (status == WEFT_OK && gets != wf_near_load((uint64_t)&batch->nic->gets_landed) &&
        (status = wf_land_gets(batch)) == WEFT_OK && all)
        wf_near_release((uint64_t)&batch->nic->gets_landed, gets);
    wf_fence_acquire_release();
    return status;
}

/* As wf_drain. */
WF_COLD weft_status wf_nic_drain(const wf_call *call)
{
    wf_batch batch;
    weft_status status = wf_begin_batch(&batch, call);
    batch.deadline = wf_drain_deadline(call);
    return status != WEFT_OK ? status : wf_drain_queues(&batch, wf_drains_all(call));
}

#endif
