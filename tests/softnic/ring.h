/* The NIC's side of a send queue and a completion queue. The bridge uses it too. */
#ifndef TESTS_SOFTNIC_RING_H
#define TESTS_SOFTNIC_RING_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* So that the functions which the stand-ins define are exported. */
#pragma GCC visibility push(default)
#include <infiniband/mlx5dv.h>
#pragma GCC visibility pop

#define SN_MOST_BLOCKS 32768

/* Both widths of atomic, in host order. A plain one has every bit of both masks set. */
typedef struct sn_operands {
    uint64_t value;      /* to add, or to swap in */
    uint64_t boundaries; /* the bits that an addition carries nothing out of */
    uint64_t compare, swap_mask, compare_mask;
} sn_operands;

typedef struct sn_request {
    uint16_t index;
    uint8_t blocks, opcode;
    bool signalled, fenced;
    uint8_t syndrome; /* 0 unless it has failed */
    uint32_t bytes, lkey, rkey;
    uint64_t local, remote;
    const uint8_t *inlined;       /* null if the data is at `local` */
    const struct mlx5_wqe_av *av; /* of DC */
    sn_operands operands;
    /* Pieces, for whoever carries it out. */
    uint32_t pieces, piece_bytes, first, stride, sent, answered;
} sn_request;

typedef struct sn_completions {
    struct mlx5_cqe64 *entries;
    __be32 *record;
    uint32_t count, produced;
    bool may_overrun;
} sn_completions;

typedef struct sn_ring {
    uint32_t qpn, blocks;
    bool dc;
    uint8_t *memory;
    __be32 *record;
    uint64_t *doorbell;
    /* Null if the CPU can read the ring itself. */
    void (*read)(struct sn_ring *ring, void *to, const void *from, size_t bytes);
    uint64_t last_doorbell;
    uint16_t recorded, fetched, reported; /* blocks; a CQE has freed those before the last */
    uint32_t taken, retired;              /* requests */
    uint8_t *copy;
    sn_request *requests;
} sn_ring;

/* For what would be undefined on hardware. */
__attribute__((noreturn, format(printf, 1, 2))) void sn_die(const char *format, ...);
/* Zeroed, and never null. */
void *sn_new(size_t bytes);

/* The blocks of the ring that libmlx5 would make, or 0 if it would refuse. Updates `cap`. */
uint32_t sn_ring_size(struct ibv_qp_init_attr_ex *attributes, bool dc);
/* Once the fields up to `read` are set. */
void sn_ring_start(sn_ring *ring);
void sn_ring_reset(sn_ring *ring);
void sn_ring_end(sn_ring *ring);
/* Takes the requests of a new doorbell, and returns how many. Only a `ready` ring may have one. */
uint32_t sn_ring_fetch(sn_ring *ring, bool ready);
/* Ends the oldest request, with success for a syndrome of 0. Returns whether it wrote a CQE. */
bool sn_ring_retire(sn_ring *ring, sn_completions *queue, uint8_t syndrome);
void sn_ring_describe(const sn_ring *ring, struct mlx5dv_qp *out);

/* The entries that libmlx5 would make, or 0 if it would refuse. */
uint32_t sn_completions_size(const struct ibv_cq_init_attr_ex *attributes,
                             const struct mlx5dv_cq_init_attr *direct);
/* Once the entries, the record and the count are set. */
void sn_completions_start(sn_completions *queue, const struct ibv_cq_init_attr_ex *attributes);
void sn_completions_describe(const sn_completions *queue, struct mlx5dv_cq *out);

static inline sn_request *sn_request_at(const sn_ring *ring, uint32_t number)
{
    return &ring->requests[number & (ring->blocks - 1)];
}

static inline bool sn_is_masked(uint8_t opcode)
{
    return opcode == MLX5_OPCODE_ATOMIC_MASKED_FA || opcode == MLX5_OPCODE_ATOMIC_MASKED_CS;
}

static inline bool sn_is_atomic(uint8_t opcode)
{
    return opcode == MLX5_OPCODE_ATOMIC_FA || opcode == MLX5_OPCODE_ATOMIC_CS ||
           sn_is_masked(opcode);
}

static inline size_t sn_round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

#endif
