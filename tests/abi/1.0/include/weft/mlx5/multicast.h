/* One tray of a multicast, by the NIC. The group's leader does it all. */
#ifndef WEFT_MLX5_MULTICAST_H
#define WEFT_MLX5_MULTICAST_H

#include "../kernel/sweep.h"
#include "send.h"

WF_FN uint64_t wf_tray_of(const wf_call *call)
{
    return wf_table(call->ch)->trays + call->value * WF_TRAY_BYTES;
}

/* Writes `bytes` of the tray, from `done` on, to each rank; or reads each one's into the sheet,
 * `step` apart. Waits for all. */
WF_COLD weft_status wf_visit_all(wf_batch *batch, uint32_t opcode, uint64_t local, uint32_t step,
                                 uint32_t done, uint32_t bytes)
{
    const wf_call *call = batch->call;
    weft_status status = WEFT_OK;
    WF_NO_UNROLL
    for (batch->peer = 0; batch->peer < weft_size(call->ch) && status == WEFT_OK; batch->peer++) {
        status = wf_add_transfer(batch, opcode, wf_place_on(call->remote, batch->peer),
                                 call->remote.offset + done, local + (uint64_t)batch->peer * step,
                                 batch->nic->scratch_key, bytes);
        if (status == WEFT_OK)
            status = wf_nic_post(batch);
    }
    if (status == WEFT_OK)
        status = wf_drain_queues(batch, true);
    return status != WEFT_OK ? status : wf_check_loss(call, true);
}

WF_FN wf_elements wf_widen_word(uint64_t word, uint32_t type)
{
    wf_wide wide = {word, 0};
    return wf_widen(wide, type);
}

/* Combines the ranks' copies of one word, in their order. */
WF_COLD uint64_t wf_gather_word(const wf_call *call, uint64_t at, uint32_t step)
{
    wf_elements result = wf_widen_word(wf_load(at), call->slot);
    WF_NO_UNROLL
    for (int rank = 1; rank < weft_size(call->ch); rank++)
        result = wf_combine(result, wf_widen_word(wf_load(at += step), call->slot), call->slot,
                            call->detail);
    return wf_narrow(result, call->slot).low;
}

WF_FN weft_status wf_nic_load_reduce(wf_batch *batch)
{
    const wf_call *call = batch->call;
    const uint32_t step = batch->nic->sheet_bytes / (uint32_t)weft_size(call->ch) / 8 * 8;
    const uint64_t sheet = batch->nic->sheets + call->value * batch->nic->sheet_bytes;
    weft_status status = WEFT_OK;
    WF_NO_UNROLL
    for (uint32_t done = 0; done < call->bytes && status == WEFT_OK; done += step) {
        const uint32_t left = (uint32_t)call->bytes - done, bytes = left < step ? left : step;
        status = wf_visit_all(batch, WF_NIC_READ, sheet, step, done, bytes);
        WF_NO_UNROLL
        for (uint32_t at = 0; at < bytes && status == WEFT_OK; at += 8)
            wf_store(wf_tray_of(call) + done + at, wf_gather_word(call, sheet + at, step));
    }
    return status;
}

WF_COLD uint64_t wf_combine_words(const wf_call *call, uint64_t old, uint64_t value)
{
    return wf_narrow(wf_combine(wf_widen_word(old, call->slot), wf_widen_word(value, call->slot),
                                call->slot, call->detail),
                     call->slot)
        .low;
}

/* Combines the next elements into the peer's copy, and returns how many bytes they had. */
WF_COLD wf_result wf_nic_reduce_some(wf_batch *batch, uint32_t done)
{
    const wf_call *call = batch->call;
    const wf_nic_place *place = wf_place_on(call->remote, batch->peer);
    const uint64_t offset = call->remote.offset + done;
    const uint32_t size = wf_type_bytes(call->slot);
    const uint32_t op =
        call->detail == WEFT_SUM ? (uint32_t)WF_ADD : call->detail - WEFT_BIT_AND + WF_AND;
    const bool native =
        wf_is_native(call->slot, call->detail) && wf_nic_has_atomic(batch->nic, size, op);
    const uint32_t bytes =
        native ? size : wf_unit_at((uint32_t)(place->address + offset), 8, call->bytes - done);
    const uint64_t value = wf_load_value(wf_tray_of(call) + done, bytes);
    if (native) {
        wf_add_atomic(batch, place, offset, bytes, op, 0, value);
        return wf_result_of(wf_nic_post(batch), bytes);
    }
    wf_swap_loop loop;
    wf_begin_swaps(&loop, batch, place, offset, bytes);
    weft_status status;
    WF_NO_UNROLL
    do
        status = wf_try_swap(&loop, batch, wf_combine_words(call, wf_field_in(&loop), value));
    while (status == WEFT_AGAIN);
    return wf_result_of(status, bytes);
}

/* As wf_ask, for a multicast. */
WF_COLD weft_status wf_nic_multicast(const wf_call *call)
{
    wf_batch batch;
    wf_result result = wf_result_of(wf_begin_batch(&batch, call), 0);
    if (result.status != WEFT_OK || (result.status = wf_check_queue(call)) != WEFT_OK)
        return result.status;
    if (call->op == WEFT_OP_MULTICAST_STORE)
        return wf_visit_all(&batch, WF_NIC_WRITE, wf_tray_of(call), 0, 0, (uint32_t)call->bytes);
    if (call->op == WEFT_OP_MULTICAST_LOAD_REDUCE)
        return wf_nic_load_reduce(&batch);
    WF_NO_UNROLL
    for (batch.peer = 0; batch.peer < weft_size(call->ch); batch.peer++) {
        WF_NO_UNROLL
        for (uint32_t done = 0; done < call->bytes; done += (uint32_t)result.value)
            if ((result = wf_nic_reduce_some(&batch, done)).status != WEFT_OK)
                return result.status;
    }
    return WEFT_OK;
}

#endif
