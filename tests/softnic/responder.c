/* The receiving side: checks each piece of a request, carries it out, and answers. */
#include "inside.h"

#include <string.h>

/* A request that a NIC would drop is answered at once with what its retries would end in. */
#define DROPPED MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR

/* Reads that have passed their checks, and let later requests go first. */
static struct {
    sn_link *link;
    sn_header request;
    sn_place place;
} late[SN_MOST_READS];
static size_t late_count;

/* The latest senders with a refused request. Nothing that follows it may take effect. */
static struct {
    uint32_t qpn, life;
    uint16_t from;
} refused[256];
static size_t refusals;

static bool was_refused(const sn_header *request)
{
    for (size_t i = 0; i < refusals && i < SN_COUNT(refused); i++)
        if (refused[i].life == request->life && refused[i].qpn == request->from_qpn &&
            refused[i].from == request->from)
            return true;
    return false;
}

static bool accepts(sn_qp *qp, const sn_header *request)
{
    if (!qp || qp->kind != (request->dc ? SOFTNIC_DCTS : SOFTNIC_RCS) ||
        (qp->state != IBV_QPS_RTR && qp->state != IBV_QPS_RTS) ||
        request->roce != sn.settings.roce || request->to != sn_address(qp->qp.context, qp->port) ||
        !sn_is_up(request->to))
        return false;
    if (request->dc)
        return true;
    if (qp->peer != request->from || qp->peer_qpn != request->from_qpn ||
        (qp->receive_psn ^ request->psn) & 0xffffff)
        return false;
    qp->receive_psn++;
    return true;
}

/* Returns a syndrome. */
static uint8_t check(const sn_qp *qp, const sn_header *request, sn_place *place)
{
    bool atomic = sn_is_atomic(request->opcode), write = request->opcode == MLX5_OPCODE_RDMA_WRITE;
    unsigned access = write    ? IBV_ACCESS_REMOTE_WRITE
                      : atomic ? IBV_ACCESS_REMOTE_ATOMIC
                               : IBV_ACCESS_REMOTE_READ;
    unsigned least_mtu = request->mtu < qp->mtu ? request->mtu : qp->mtu;
    if (request->dc && request->dc_key != qp->dc_key)
        return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
    if (!(qp->access & access) || (!request->dc && !write && !qp->reads_in) ||
        (request->mtu != qp->mtu && request->whole > 128U << least_mtu) ||
        (atomic && request->remote % request->whole) ||
        (sn_is_masked(request->opcode) && sn.settings.no_masked_atomics))
        return MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR;
    if (!request->whole)
        return 0;
    const sn_region *region =
        sn_region_for(qp->qp.pd, request->rkey, request->remote, request->whole, access);
    if (!region)
        return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
    *place = region->place;
    return 0;
}

static sn_message *answer_to(const sn_header *request, uint8_t syndrome, uint32_t carried)
{
    sn_message *answer = sn_message_make(request, carried);
    answer->header.answer = true;
    answer->header.syndrome = syndrome;
    return answer;
}

static void read_now(sn_link *link, const sn_header *request, sn_place place)
{
    sn_message *answer = answer_to(request, 0, request->bytes);
    if (!sn_read(place, answer->data, request->remote + request->offset, request->bytes)) {
        answer->header.syndrome = MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
        answer->header.carried = 0;
    }
    sn_send(link, answer);
}

void sn_finish_reads(void)
{
    for (size_t i = 0; i < late_count; i++)
        read_now(late[i].link, &late[i].request, late[i].place);
    late_count = 0;
}

/* Once one read is late, the next waits behind it. */
static void read_sometime(sn_link *link, const sn_header *request, sn_place place)
{
    if (late_count == SN_COUNT(late))
        sn_finish_reads();
    if (!late_count && !sn_chance(2)) {
        read_now(link, request, place);
        return;
    }
    late[late_count].link = link;
    late[late_count].request = *request;
    late[late_count++].place = place;
}

static uint64_t combine(uint8_t opcode, uint64_t old, sn_operands given)
{
    if (opcode == MLX5_OPCODE_ATOMIC_FA || opcode == MLX5_OPCODE_ATOMIC_MASKED_FA)
        return ((old & ~given.boundaries) + (given.value & ~given.boundaries)) ^
               ((old ^ given.value) & given.boundaries);
    if ((old ^ given.compare) & given.compare_mask)
        return old;
    return (old & ~given.swap_mask) | (given.value & given.swap_mask);
}

/* Writes also when nothing changes, which shows a CPU's update of the same word. */
static bool update(sn_link *link, const sn_header *request, sn_place place)
{
    bool narrow = request->bytes == 4;
    union {
        uint64_t wide;
        uint32_t narrow;
    } old, now;
    if (!sn_peek(place, &old, request->remote, request->bytes))
        return false;
    if (narrow) {
        now.narrow = (uint32_t)combine(request->opcode, old.narrow, request->operands);
        old.narrow = htobe32(old.narrow);
    } else {
        now.wide = combine(request->opcode, old.wide, request->operands);
    }
    if (!sn_write(place, request->remote, &now, request->bytes))
        return false;
    sn_message *answer = answer_to(request, 0, request->bytes);
    memcpy(answer->data, &old, request->bytes);
    sn_send(link, answer);
    return true;
}

/* Answers, unless the memory cannot be reached. */
static bool carry_out(sn_link *link, const sn_header *request, sn_place place, const uint8_t *data)
{
    if (sn_is_atomic(request->opcode))
        return update(link, request, place);
    if (request->bytes && request->opcode == MLX5_OPCODE_RDMA_READ) {
        read_sometime(link, request, place);
        return true;
    }
    if (request->bytes && !sn_write(place, request->remote + request->offset, data, request->bytes))
        return false;
    sn_send(link, answer_to(request, 0, 0));
    return true;
}

void sn_respond(sn_link *link, const sn_header *request, const uint8_t *data)
{
    if (was_refused(request))
        return;
    sn_qp *qp = sn_find_qp(request->to_qpn);
    sn_place place = {0};
    uint8_t syndrome = accepts(qp, request) ? check(qp, request, &place) : DROPPED;
    if (!syndrome && carry_out(link, request, place, data))
        return;
    sn_send(link, answer_to(request, syndrome ? syndrome : MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR, 0));
    size_t slot = refusals++ % SN_COUNT(refused);
    refused[slot].qpn = request->from_qpn;
    refused[slot].life = request->life;
    refused[slot].from = request->from;
    /* Both ends of an RC connection stop. A QP that sent to itself does when it has the answer. */
    bool itself = request->from == request->to && request->from_qpn == request->to_qpn;
    if (syndrome != DROPPED && !request->dc && !itself)
        sn_stop_qp(qp, IBV_QPS_ERR);
}
