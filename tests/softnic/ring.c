/* Doorbells, the decoding of work requests, and completion entries. */
#include "ring.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define BLOCK ((size_t)MLX5_SEND_WQE_BB)
#define SEGMENT ((size_t)16)
#define LONGEST_REQUEST ((size_t)1024)
#define FOUR_BYTES 0x08 /* the opmod of a masked atomic */

void sn_die(const char *format, ...)
{
    char text[256];
    va_list rest;
    va_start(rest, format);
    vsnprintf(text, sizeof text, format, rest);
    va_end(rest);
    fprintf(stderr, "softnic: %s\n", text);
    abort();
}

void *sn_new(size_t bytes)
{
    void *made = calloc(1, bytes);
    if (!made)
        sn_die("out of memory");
    return made;
}

static size_t power_of_two(size_t least)
{
    size_t power = 1;
    while (power < least)
        power *= 2;
    return power;
}

/* A queue that does not list its operations has room for the longest, which binds a window. */
static size_t header_bytes(const struct ibv_qp_init_attr_ex *attributes, bool dc)
{
    uint64_t listed = attributes->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS
                          ? attributes->send_ops_flags
                          : IBV_QP_EX_WITH_BIND_MW;
    size_t segments = 1;
    if (listed & (IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV))
        segments = 12;
    else if (listed & (IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD))
        segments = 3;
    else if (listed & (IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
                       IBV_QP_EX_WITH_RDMA_READ))
        segments = 2;
    return segments * SEGMENT + (dc ? sizeof(struct mlx5_wqe_av) : 0);
}

uint32_t sn_ring_size(struct ibv_qp_init_attr_ex *attributes, bool dc)
{
    struct ibv_qp_cap *cap = &attributes->cap;
    size_t header = header_bytes(attributes, dc), lead = sizeof(struct mlx5_wqe_inl_data_seg);
    size_t pointers = cap->max_send_sge * SEGMENT;
    size_t inlined = cap->max_inline_data ? lead + cap->max_inline_data : 0;
    size_t each = sn_round_up(header + (pointers > inlined ? pointers : inlined), BLOCK);
    if (!cap->max_send_wr || each > LONGEST_REQUEST)
        return 0;
    size_t bytes = power_of_two(cap->max_send_wr * each);
    if (bytes > SN_MOST_BLOCKS * BLOCK)
        return 0;
    cap->max_send_wr = (uint32_t)(bytes / each);
    cap->max_inline_data = (uint32_t)(each - header - lead);
    return (uint32_t)(bytes / BLOCK);
}

void sn_ring_start(sn_ring *ring)
{
    /* The spare room continues a request that straddles the end. */
    ring->copy = sn_new(ring->blocks * BLOCK + LONGEST_REQUEST);
    ring->requests = sn_new(ring->blocks * sizeof *ring->requests);
    __atomic_store_n(ring->doorbell, 0, __ATOMIC_RELAXED);
}

void sn_ring_reset(sn_ring *ring)
{
    ring->last_doorbell = 0;
    ring->recorded = ring->fetched = ring->reported = 0;
    ring->taken = ring->retired = 0;
    __atomic_store_n(ring->doorbell, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&ring->record[MLX5_RCV_DBR], 0, __ATOMIC_RELAXED);
    __atomic_store_n(&ring->record[MLX5_SND_DBR], 0, __ATOMIC_RELAXED);
}

void sn_ring_end(sn_ring *ring)
{
    free(ring->copy);
    free(ring->requests);
}

void sn_ring_describe(const sn_ring *ring, struct mlx5dv_qp *out)
{
    *out = (struct mlx5dv_qp){.dbrec = ring->record,
                              .sq = {ring->memory, ring->blocks, MLX5_SEND_WQE_BB},
                              .rq = {ring->memory, 0, 1},
                              .bf = {ring->doorbell, 0}};
}

static size_t offset_of(const sn_ring *ring, unsigned index)
{
    return (index & (ring->blocks - 1)) * BLOCK;
}

/* The first 8 bytes of a request, which are also its doorbell. */
typedef struct heading {
    uint8_t opmod, opcode, blocks;
    uint16_t index;
    uint32_t qpn;
    size_t bytes;
} heading;

static heading read_heading(const void *bytes)
{
    struct mlx5_wqe_ctrl_seg control;
    memcpy(&control, bytes, 8);
    uint32_t first = be32toh(control.opmod_idx_opcode), second = be32toh(control.qpn_ds);
    size_t size = (second & 0xff) * SEGMENT;
    return (heading){.opmod = (uint8_t)(first >> 24),
                     .opcode = (uint8_t)first,
                     .blocks = (uint8_t)(sn_round_up(size, BLOCK) / BLOCK),
                     .index = (uint16_t)(first >> 8),
                     .qpn = second >> 8,
                     .bytes = size};
}

static sn_operands read_operands(uint8_t opcode, const uint8_t *segment)
{
    if (!sn_is_masked(opcode)) {
        const struct mlx5_wqe_atomic_seg *wide = (const void *)segment;
        return (sn_operands){be64toh(wide->swap_add), 0, be64toh(wide->compare), ~0ULL, ~0ULL};
    }
    const __be32 *words = (const void *)segment;
    if (opcode == MLX5_OPCODE_ATOMIC_MASKED_FA)
        return (sn_operands){.value = be32toh(words[0]), .boundaries = be32toh(words[1])};
    return (sn_operands){be32toh(words[0]), 0, be32toh(words[1]), be32toh(words[2]),
                         be32toh(words[3])};
}

/* Returns the size that the request should have, from where its data begins. */
static size_t read_data(sn_request *request, const uint8_t *bytes, size_t at)
{
    const struct mlx5_wqe_data_seg *data = (const void *)(bytes + at);
    uint32_t count = be32toh(data->byte_count);
    if (count & MLX5_INLINE_SEG) {
        if (request->opcode != MLX5_OPCODE_RDMA_WRITE)
            request->syndrome = MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
        request->bytes = count & ~(uint32_t)MLX5_INLINE_SEG;
        request->inlined = bytes + at + sizeof(struct mlx5_wqe_inl_data_seg);
        return at + sn_round_up(sizeof(struct mlx5_wqe_inl_data_seg) + request->bytes, SEGMENT);
    }
    request->bytes = count ? count : 1U << 31;
    request->lkey = be32toh(data->lkey);
    request->local = be64toh(data->addr);
    return at + sizeof *data;
}

static void decode(const sn_ring *ring, heading head, const uint8_t *bytes, sn_request *request)
{
    const struct mlx5_wqe_ctrl_seg *control = (const void *)bytes;
    *request = (sn_request){.index = head.index,
                            .blocks = head.blocks,
                            .opcode = head.opcode,
                            .signalled = control->fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE,
                            .fenced = control->fm_ce_se & MLX5_WQE_CTRL_FENCE};
    bool atomic = sn_is_atomic(head.opcode);
    if (head.opcode == MLX5_OPCODE_NOP)
        return;
    if ((!atomic && head.opcode != MLX5_OPCODE_RDMA_WRITE &&
         head.opcode != MLX5_OPCODE_RDMA_READ) ||
        head.opmod != (sn_is_masked(head.opcode) ? FOUR_BYTES : 0)) {
        request->syndrome = MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
        return;
    }
    size_t at = sizeof *control;
    if (ring->dc) {
        request->av = (const void *)(bytes + at);
        at += sizeof *request->av;
        if (!(be32toh(request->av->dqp_dct) & MLX5_EXTENDED_UD_AV))
            sn_die("QP %#x: request %u does not mark its address vector as 48 bytes long",
                   ring->qpn, head.index);
    }
    const struct mlx5_wqe_raddr_seg *remote = (const void *)(bytes + at);
    request->remote = be64toh(remote->raddr);
    request->rkey = be32toh(remote->rkey);
    at += sizeof *remote;
    if (atomic) {
        request->operands = read_operands(head.opcode, bytes + at);
        at += sizeof(struct mlx5_wqe_atomic_seg);
    }
    /* A write or read of nothing has no data segment. */
    if (atomic || at < head.bytes)
        at = read_data(request, bytes, at);
    if (at != head.bytes)
        sn_die("QP %#x: request %u gives its size as %zu bytes, and its segments take %zu",
               ring->qpn, head.index, head.bytes, at);
    if (atomic && !request->syndrome && request->bytes != (sn_is_masked(head.opcode) ? 4 : 8))
        request->syndrome = MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
}

static void copy_blocks(sn_ring *ring, size_t count)
{
    size_t at = offset_of(ring, ring->fetched), size = ring->blocks * BLOCK;
    for (size_t left = count * BLOCK; left; at = 0) {
        size_t bytes = left < size - at ? left : size - at;
        if (ring->read)
            ring->read(ring, ring->copy + at, ring->memory + at, bytes);
        else
            memcpy(ring->copy + at, ring->memory + at, bytes);
        left -= bytes;
    }
}

/* Returns the request's bytes. */
static const uint8_t *take(sn_ring *ring, uint16_t end)
{
    size_t at = offset_of(ring, ring->fetched), size = ring->blocks * BLOCK;
    heading head = read_heading(ring->copy + at);
    if (head.index != ring->fetched || head.qpn != ring->qpn)
        sn_die("QP %#x: request %u gives its index as %u and its QP as %#x", ring->qpn,
               ring->fetched, head.index, head.qpn);
    if (!head.bytes || head.bytes >= LONGEST_REQUEST || head.blocks > (uint16_t)(end - head.index))
        sn_die("QP %#x: request %u gives its size as %zu bytes, and the doorbell covers up to %u",
               ring->qpn, head.index, head.bytes, end);
    if (at + head.blocks * BLOCK > size)
        memcpy(ring->copy + size, ring->copy, at + head.blocks * BLOCK - size);
    decode(ring, head, ring->copy + at, sn_request_at(ring, ring->taken++));
    ring->fetched = (uint16_t)(ring->fetched + head.blocks);
    return ring->copy + at;
}

static void read_record(sn_ring *ring)
{
    uint16_t now =
        (uint16_t)be32toh(__atomic_load_n(&ring->record[MLX5_SND_DBR], __ATOMIC_ACQUIRE));
    if ((uint16_t)(now - ring->recorded) > SN_MOST_BLOCKS)
        sn_die("QP %#x: the record went backwards, from %u to %u", ring->qpn, ring->recorded, now);
    if ((uint16_t)(now - ring->reported) > ring->blocks)
        sn_die("QP %#x: the record, %u, overruns a ring of %u blocks that is free up to %u",
               ring->qpn, now, ring->blocks, ring->reported);
    ring->recorded = now;
}

uint32_t sn_ring_fetch(sn_ring *ring, bool ready)
{
    /* Never cleared here, since that could lose a GPU's write. */
    uint64_t doorbell = __atomic_load_n(ring->doorbell, __ATOMIC_ACQUIRE);
    if (doorbell == ring->last_doorbell)
        return 0;
    ring->last_doorbell = doorbell;
    if (!ready)
        sn_die("QP %#x: a doorbell before RTS", ring->qpn);
    heading head = read_heading(&doorbell);
    if (head.qpn != ring->qpn || !head.blocks)
        sn_die("QP %#x: the doorbell %016llx is not the start of a request of this QP", ring->qpn,
               (unsigned long long)be64toh(doorbell));
    read_record(ring);
    uint16_t end = (uint16_t)(head.index + head.blocks), count = (uint16_t)(end - ring->fetched);
    if ((uint16_t)(head.index - ring->fetched) >= SN_MOST_BLOCKS)
        sn_die("QP %#x: a doorbell out of order, for request %u after one that reached %u",
               ring->qpn, head.index, ring->fetched);
    if (count > (uint16_t)(ring->recorded - ring->fetched))
        sn_die("QP %#x: the record, %u, is behind the doorbell of request %u", ring->qpn,
               ring->recorded, head.index);
    copy_blocks(ring, count);
    uint32_t before = ring->taken;
    const uint8_t *last;
    do
        last = take(ring, end);
    while (ring->fetched != end);
    if (memcmp(last, &doorbell, sizeof doorbell) != 0)
        sn_die("QP %#x: the doorbell %016llx is not the start of request %u", ring->qpn,
               (unsigned long long)be64toh(doorbell), head.index);
    return ring->taken - before;
}

static void complete(sn_completions *queue, uint32_t qpn, const sn_request *request,
                     uint8_t syndrome)
{
    if (!queue->may_overrun) {
        uint32_t consumed = be32toh(__atomic_load_n(queue->record, __ATOMIC_ACQUIRE));
        if (((queue->produced - consumed) & 0xffffff) >= queue->count)
            sn_die("QP %#x: its completion queue has overrun", qpn);
    }
    union {
        struct mlx5_cqe64 good;
        struct mlx5_err_cqe bad;
        uint64_t words[8];
    } entry = {.words = {0}};
    if (syndrome)
        entry.bad.syndrome = syndrome;
    else if (request->opcode != MLX5_OPCODE_RDMA_WRITE)
        entry.good.byte_cnt = htobe32(request->bytes);
    entry.good.sop_drop_qpn = htobe32((uint32_t)request->opcode << 24 | qpn);
    entry.good.wqe_counter = htobe16(request->index);
    entry.good.op_own = (uint8_t)((syndrome ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ) << 4 |
                                  (queue->produced & queue->count ? MLX5_CQE_OWNER_MASK : 0));
    uint64_t *words = (void *)&queue->entries[queue->produced++ & (queue->count - 1)];
    for (int i = 0; i < 7; i++)
        __atomic_store_n(&words[i], entry.words[i], __ATOMIC_RELAXED);
    __atomic_store_n(&words[7], entry.words[7], __ATOMIC_RELEASE);
}

bool sn_ring_retire(sn_ring *ring, sn_completions *queue, uint8_t syndrome)
{
    const sn_request *request = sn_request_at(ring, ring->retired++);
    for (unsigned i = 0; !ring->read && i < request->blocks; i++) {
        size_t at = offset_of(ring, request->index + i);
        if (memcmp(ring->copy + at, ring->memory + at, BLOCK) != 0)
            sn_die("QP %#x: request %u changed between its doorbell and its completion", ring->qpn,
                   request->index);
    }
    if (!syndrome && !request->signalled)
        return false;
    ring->reported = (uint16_t)(request->index + request->blocks);
    complete(queue, ring->qpn, request, syndrome);
    return true;
}

static uint32_t flags_of(const struct ibv_cq_init_attr_ex *attributes)
{
    return attributes->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attributes->flags : 0;
}

uint32_t sn_completions_size(const struct ibv_cq_init_attr_ex *attributes,
                             const struct mlx5dv_cq_init_attr *direct)
{
    uint32_t masks = IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD;
    uint32_t flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
    if (!attributes->cqe || attributes->cqe >= 1 << 22 || attributes->comp_mask & ~masks ||
        flags_of(attributes) & ~flags)
        return 0;
    if (direct && direct->comp_mask &&
        (direct->comp_mask != MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE ||
         direct->cqe_size != sizeof(struct mlx5_cqe64)))
        return 0;
    return (uint32_t)power_of_two(attributes->cqe + 1);
}

void sn_completions_start(sn_completions *queue, const struct ibv_cq_init_attr_ex *attributes)
{
    queue->may_overrun = flags_of(attributes) & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
    queue->record[0] = queue->record[1] = 0;
    for (uint32_t i = 0; i < queue->count; i++)
        queue->entries[i].op_own = MLX5_CQE_INVALID << 4;
}

void sn_completions_describe(const sn_completions *queue, struct mlx5dv_cq *out)
{
    *out = (struct mlx5dv_cq){.buf = queue->entries,
                              .dbrec = queue->record,
                              .cqe_cnt = queue->count,
                              .cqe_size = sizeof *queue->entries};
}
