/* The sending side of a queue pair: cuts requests into pieces, and completes them in order. */
#include "inside.h"

#include <string.h>

#define MOST_FLYING ((uint64_t)8 * SN_PIECE)
#define MOST_MESSAGES 512

static bool brings_data(uint8_t opcode)
{
    return opcode == MLX5_OPCODE_RDMA_READ || sn_is_atomic(opcode);
}

static const sn_region *local_region(const sn_qp *qp, const sn_request *request)
{
    return sn_region_for(qp->qp.pd, request->lkey, request->local, request->bytes,
                         brings_data(request->opcode) ? IBV_ACCESS_LOCAL_WRITE : 0);
}

static uint32_t common_divisor(uint32_t a, uint32_t b)
{
    while (b) {
        uint32_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* The cuts are at multiples of 8 of the remote address. Piece n is number first + n * stride. */
static void plan(sn_request *request)
{
    uint64_t span = request->remote % 8 + request->bytes;
    request->piece_bytes = SN_PIECE;
    if (span > 8 && span < 2 * (uint64_t)SN_PIECE && sn_chance(4))
        request->piece_bytes = (uint32_t)sn_round_up(span / (2 + sn_random(3)), 8);
    request->pieces = (uint32_t)((span + request->piece_bytes - 1) / request->piece_bytes);
    request->pieces += !request->pieces;
    request->stride = 1;
    if (request->pieces == 1 || sn.settings.in_order)
        return;
    request->first = sn_random(request->pieces);
    request->stride += sn_random(request->pieces - 1);
    while (common_divisor(request->pieces, request->stride) != 1)
        request->stride++;
}

static void admit(sn_request *request)
{
    sn.counts.requests[request->opcode]++;
    if (sn.inject_in && --sn.inject_in == 0)
        request->syndrome = sn.injected;
    if (!request->syndrome && request->bytes > sn.settings.max_msg_sz)
        request->syndrome = MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
    if (request->syndrome || request->opcode == MLX5_OPCODE_NOP)
        return;
    if (sn_is_atomic(request->opcode)) {
        request->pieces = request->stride = 1;
        request->piece_bytes = SN_PIECE;
    } else {
        plan(request);
    }
}

static sn_header next_piece(const sn_qp *qp, const sn_request *request)
{
    uint64_t piece = (request->first + (uint64_t)request->sent * request->stride) % request->pieces;
    uint64_t lead = request->remote % 8, start = piece ? piece * request->piece_bytes - lead : 0;
    uint64_t end = (piece + 1) * request->piece_bytes - lead;
    return (sn_header){.remote = request->remote,
                       .dc_key = request->av ? be64toh(request->av->key.dc_key) : 0,
                       .operands = request->operands,
                       .whole = request->bytes,
                       .offset = (uint32_t)start,
                       .bytes = (uint32_t)((end < request->bytes ? end : request->bytes) - start),
                       .from_qpn = qp->ring.qpn,
                       .to_qpn = qp->peer_qpn,
                       .life = qp->life,
                       .number = qp->cursor,
                       .psn = qp->send_psn,
                       .rkey = request->rkey,
                       .from = sn_address(qp->qp.context, qp->port),
                       .to = qp->peer,
                       .opcode = request->opcode,
                       .mtu = (uint8_t)qp->mtu,
                       .dc = qp->ring.dc,
                       .roce = sn.settings.roce};
}

/* Returns a syndrome. */
static uint8_t send_piece(sn_qp *qp, sn_request *request)
{
    bool pointed = !request->inlined && request->bytes;
    const sn_region *region = pointed ? local_region(qp, request) : NULL;
    if (pointed && !region)
        return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
    sn_header header = next_piece(qp, request);
    sn_link *link = sn_is_up(header.from) ? sn_link_to(SN_NODE_OF(header.to)) : NULL;
    if (!link)
        return MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
    uint32_t carried = brings_data(request->opcode) ? 0 : header.bytes;
    sn_message *message = sn_message_make(&header, carried);
    if (request->inlined) {
        memcpy(message->data, request->inlined + header.offset, carried);
    } else if (region && carried &&
               !sn_read(region->place, message->data, request->local + header.offset, carried)) {
        free(message);
        return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
    }
    if (sn.settings.corrupt && carried && !header.offset) {
        sn_settle();
        message->data[0] ^= 0x10;
    }
    sn_send(link, message);
    request->sent++;
    qp->send_psn++;
    qp->messages++;
    qp->fetches += brings_data(request->opcode);
    qp->flying += header.bytes;
    return 0;
}

/* A fence waits for the earlier reads and atomics, and a DCI's new target for everything. */
static bool may_begin(sn_qp *qp, const sn_request *request)
{
    if (request->fenced && qp->fetches)
        return false;
    if (!request->av)
        return true;
    uint16_t peer = sn_resolve(request->av);
    uint32_t peer_qpn = be32toh(request->av->dqp_dct) & 0xffffff;
    if (qp->messages && (peer != qp->peer || peer_qpn != qp->peer_qpn))
        return false;
    qp->peer = peer;
    qp->peer_qpn = peer_qpn;
    return true;
}

bool sn_issue(sn_qp *qp, uint64_t now)
{
    sn_ring *ring = &qp->ring;
    uint32_t fresh = sn_ring_fetch(ring, qp->has_sent);
    bool any = fresh;
    sn.counts.doorbells += any;
    for (uint32_t number = ring->taken - fresh; number != ring->taken; number++)
        admit(sn_request_at(ring, number));
    while (qp->state == IBV_QPS_RTS && qp->cursor != ring->taken && qp->held_until <= now &&
           qp->flying < MOST_FLYING && qp->messages < MOST_MESSAGES) {
        sn_request *request = sn_request_at(ring, qp->cursor);
        if (request->syndrome || (!request->sent && !may_begin(qp, request)))
            break;
        any = true;
        /* Other QPs overtake this one: by a turn, or by some hundred microseconds. */
        if (sn_chance(16)) {
            qp->held_until = sn_chance(6) ? now + 50 + sn_random(300) : 0;
            break;
        }
        if (request->pieces)
            request->syndrome = send_piece(qp, request);
        qp->cursor += !request->syndrome && request->sent == request->pieces;
    }
    return any;
}

void sn_take_answer(const sn_header *answer, const uint8_t *data)
{
    sn_qp *qp = sn_find_qp(answer->from_qpn);
    if (!qp || qp->life != answer->life)
        return;
    sn_request *request = sn_request_at(&qp->ring, answer->number);
    qp->messages--;
    qp->fetches -= brings_data(request->opcode);
    qp->flying -= answer->bytes;
    request->answered++;
    if (!request->syndrome)
        request->syndrome = answer->syndrome;
    if (request->syndrome || !answer->carried)
        return;
    const sn_region *region = local_region(qp, request);
    if (!region || !sn_write(region->place, request->local + answer->offset, data, answer->carried))
        request->syndrome = MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
}

void sn_lose_node(uint16_t node)
{
    for (sn_qp *qp = sn.qps; qp; qp = qp->next) {
        if (!qp->messages || SN_NODE_OF(qp->peer) != node)
            continue;
        for (uint32_t number = qp->ring.retired; number != qp->ring.taken; number++) {
            sn_request *request = sn_request_at(&qp->ring, number);
            if (!request->syndrome && request->answered != request->sent)
                request->syndrome = MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
        }
        /* Nothing may follow the gap, also if another process takes the node. */
        qp->held_until = UINT64_MAX;
    }
}

bool sn_retire(sn_qp *qp)
{
    sn_ring *ring = &qp->ring;
    uint32_t before = ring->retired;
    while (ring->retired != ring->taken) {
        const sn_request *request = sn_request_at(ring, ring->retired);
        uint8_t syndrome = request->syndrome;
        if (qp->state == IBV_QPS_ERR)
            syndrome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
        else if (syndrome)
            sn_stop_qp(qp, IBV_QPS_ERR);
        else if (ring->retired == qp->cursor || request->answered != request->pieces)
            break;
        sn.counts.completions += sn_ring_retire(ring, &((sn_cq *)qp->qp.send_cq)->queue, syndrome);
        sn.counts.errors += syndrome != 0;
    }
    return ring->retired != before;
}
