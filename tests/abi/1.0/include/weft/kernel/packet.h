/* Packets: 8-byte words, with four bytes of data below an epoch. A word arrives whole, so it needs
 * no fence and no signal. Thread i of a group takes words i, i + size, and so on. */
#ifndef WEFT_KERNEL_PACKET_H
#define WEFT_KERNEL_PACKET_H

#include "ring.h"

/* Data moves as bits, so fast-math cannot change it. */
WF_FN uint32_t wf_pack(const void *data, uint64_t left)
{
    uint32_t bits = 0;
    if (left >= 4 && (uintptr_t)data % 4 == 0) {
        WF_MEMCPY(&bits, WF_ALIGNED(data, 4), 4);
        return bits;
    }
    WF_UNROLL
    for (uint32_t i = 0; i < 4; i++)
        if (i < left)
            bits |= (uint32_t)((const uint8_t *)data)[i] << 8 * i;
    return bits;
}

WF_FN void wf_unpack(void *data, uint64_t left, uint32_t bits)
{
    if (left >= 4 && (uintptr_t)data % 4 == 0) {
        WF_MEMCPY(WF_ALIGNED(data, 4), &bits, 4);
        return;
    }
    WF_UNROLL
    for (uint32_t i = 0; i < 4; i++)
        if (i < left)
            ((uint8_t *)data)[i] = (uint8_t)(bits >> 8 * i);
}

WF_FN wf_call wf_packet_call(weft_op op, weft_channel ch, int peer, weft_ref ref, const void *data,
                             uint64_t bytes, uint32_t epoch, weft_flags flags, const char *site)
{
    wf_call call = wf_call_at(op, ch, peer, ref, bytes, flags, site);
    call.value = epoch;
    call.expected = data != WF_NULL;
    return call;
}

/* As wf_is_plain. */
WF_FN bool wf_are_plain(const wf_call *call)
{
    bool ok = wf_both(wf_reaches(call->ch.id, call->peer), wf_flags_fit(call->ch, call->flags));
    return wf_reach_from(call->ch, 1, weft_bytes(call->remote.view, call->peer), call->remote,
                         weft_packet_bytes(call->bytes), 8, ok && call->value && call->expected);
}

WF_FN weft_status wf_post_packets(weft_group g, wf_call call, const void *data)
{
    uint64_t bytes = call.bytes, stamp = call.value << 32, offset = call.remote.offset;
    weft_group_sync(g);
    /* These two take the call where it is, since each copy adds to a kernel's stack. */
    weft_status status =
        wf_agree(g, wf_leads(g) && !wf_are_plain(&call) ? wf_admit(&call).status : WEFT_OK);
    if (status == WEFT_OK && wf_leads(g))
        wf_observe_posting(&call);
    call.bytes = 8;
    WF_NO_UNROLL
    for (uint64_t i = 4 * (uint64_t)weft_group_rank(g); data && i < bytes && status == WEFT_OK;
         i += 4 * (uint64_t)weft_group_size(g)) {
        call.remote.offset = offset + 2 * i;
        call.value = stamp | wf_pack((const char *)data + i, bytes - i);
        status = wf_post_apart(&call);
    }
    if ((status = wf_agree(g, status)) != WEFT_OK)
        return status;
    const bool by_nic = wf_goes_by_nic(&call);
    if (!by_nic)
        wf_hasten(&call, WF_AT_ONCE);
    /* As in wf_send. */
    if (wf_lane_to(call.ch, call.peer).cells || wf_has_twin(&call) || call.ch.id & WF_ID_CHECKED ||
        (wf_has_nic(call.ch) && !by_nic))
        status = wf_agree(g, wf_leads(g) ? wf_drain(&call, WF_FIELD(wf_ring, done)) : WEFT_OK);
    if (status == WEFT_OK && wf_leads(g))
        wf_count_directly(call.ch, call.flags);
    return status;
}

WF_FN weft_status wf_packet_put(weft_group g, weft_channel ch, int peer, weft_ref to,
                                const void *data, uint64_t bytes, uint32_t epoch, weft_flags flags,
                                const char *site)
{
    uint64_t at = wf_reach_direct(ch, peer, to, weft_packet_bytes(bytes), 8, flags, data || !bytes);
    uint64_t first = 4 * (uint64_t)weft_group_rank(g), step = 4 * (uint64_t)weft_group_size(g);
    bool direct = wf_both(at, epoch);
    weft_group_sync(g);
    /* The stores come first, since they are what the peer waits for. */
    for (uint64_t i = first; direct && data && i < bytes; i += step)
        wf_store(at + 2 * i, (uint64_t)epoch << 32 | wf_pack((const char *)data + i, bytes - i));
    if (WF_UNLIKELY(wf_strays(ch, direct, 0))) {
        wf_call call =
            wf_packet_call(WEFT_OP_PACKET_PUT, ch, peer, to, data, bytes, epoch, flags, site);
        if (!direct)
            return wf_post_packets(g, call, data);
        wf_observe(g, call, WEFT_ROUTE_DIRECT);
    }
    /* The group's threads may reuse `data` as soon as they return. */
    weft_group_sync(g);
    if (wf_leads(g))
        wf_count_directly(ch, flags);
    return WEFT_OK;
}

WF_FN weft_status wf_packet_wait(weft_group g, weft_channel ch, int from, void *data, weft_ref ref,
                                 uint64_t bytes, uint32_t epoch, weft_flags flags, const char *site)
{
    uint64_t at = wf_reach(ch, weft_rank(ch), ref, weft_packet_bytes(bytes), 8,
                           wf_may_wait(ch, from, flags, data || !bytes));
    if (WF_UNLIKELY(wf_strays(ch, wf_both(at, epoch), 0))) {
        wf_call call =
            wf_packet_call(WEFT_OP_PACKET_WAIT, ch, from, ref, data, bytes, epoch, flags, site);
        if (at && epoch) {
            wf_observe(g, call, WEFT_ROUTE_NONE);
        } else {
            weft_status refusal = wf_refuse(g, call);
            if (refusal != WEFT_OK)
                return refusal;
            /* The checker has let the wait end, so every word is there. */
            at = (uint64_t)weft_pointer(ref.view, weft_rank(ch)) + ref.offset;
        }
    }
    uint64_t what = wf_what(WEFT_OP_PACKET_WAIT, WF_EPOCH, 0, from), waited = 0;
    uint64_t first = 4 * (uint64_t)weft_group_rank(g), step = 4 * (uint64_t)weft_group_size(g);
    weft_status status = WEFT_OK;
    /* Another thread may still be reading `data`. */
    weft_group_sync(g);
    WF_NO_UNROLL
    for (uint64_t i = first; data && i < bytes; i += step) {
        wf_result word = wf_poll(ch, at + 2 * i, what, epoch, flags);
        /* In the timeline, the first word and the last stand for all. */
        if (WF_UNLIKELY(word.status != WEFT_OK))
            word = wf_linger(ch, at + 2 * i, 0, what, epoch,
                             flags | (i && i + 4 < bytes ? WF_MINOR : 0), &waited, site);
        status = word.status;
        if (WF_UNLIKELY(status != WEFT_OK))
            break;
        wf_unpack((char *)data + i, bytes - i, (uint32_t)word.value);
    }
    return wf_agree(g, status);
}

#endif
