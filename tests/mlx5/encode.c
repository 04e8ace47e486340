/* The encoder against what rdma-core writes, byte for byte. */
#include "harness.h"

#include <infiniband/mlx5dv.h>
#include <stdio.h>
#include <string.h>
#include <weft/mlx5/encode.h>

#define TRIALS 200000

typedef struct memory {
    _Alignas(64) uint8_t ring[4 * WF_BLOCK_BYTES];
    uint64_t bell;
    uint32_t record;
} memory;

static uint64_t next_bits(uint64_t *dice)
{
    *dice = *dice * 6364136223846793005U + 1442695040888963407U;
    return *dice ^ *dice >> 29;
}

static void check_hex(const void *bytes, const char *hex)
{
    char got[2 * sizeof(memory) + 1];
    for (size_t i = 0; i < strlen(hex) / 2; i++)
        sprintf(got + 2 * i, "%02x", ((const uint8_t *)bytes)[i]);
    if (strcmp(got, hex) != 0)
        test_fail(__FILE__, __LINE__, "got %s", got);
}

/* A write and a fetch-and-add, as rdma-core 44's mlx5 provider posts them. */
static void post_two(memory *m, const uint64_t *vector)
{
    const uint32_t blocks = vector ? 2 : 1;
    wf_request work = {WF_NIC_WRITE, WF_NIC_SIGNALLED, 0xaabb, 0xccdd, 0x1000, 0x2000, 0, 0, 256};
    wf_encode((uint64_t)m->ring, 0x1234, 0, vector, &work);
    work = (wf_request){WF_NIC_ADD, WF_NIC_SIGNALLED, 0xaabb, 0xccdd, 0x1008, 0x2000, 5, 0, 8};
    const uint64_t head = wf_encode((uint64_t)&m->ring[(size_t)blocks * WF_BLOCK_BYTES], 0x1234,
                                    blocks, vector, &work);
    wf_ring_bell(&(wf_nic_queue){.record = (uint64_t)&m->record, .bell = (uint64_t)&m->bell},
                 blocks, head);
}

#define ZEROS "00000000000000000000000000000000"

static void rc_matches_the_provider(void)
{
    memory m = {0};
    post_two(&m, NULL);
    check_hex(m.ring, "00000008001234030000000800000000"
                      "00000000000010000000aabb00000000"
                      "000001000000ccdd0000000000002000" ZEROS "00000112001234040000000800000000"
                      "00000000000010080000aabb00000000"
                      "00000000000000050000000000000000"
                      "000000080000ccdd0000000000002000" ZEROS);
    check_hex(&m.record, "00000002");
    check_hex(&m.bell, "0000011200123404");
}

static void dc_matches_the_provider(void)
{
    memory m = {0};
    struct mlx5_wqe_datagram_seg address = {0};
    uint64_t vector[WF_VECTOR_WORDS];
    uint8_t none[16] = {0};
    mlx5dv_set_dgram_seg(&address, 0x99, 0x55, 1, 0, 0, 0x77, none, 0, 0, 0, none);
    post_two(&m, memcpy(vector, &address, sizeof vector));
    check_hex(m.ring,
              "00000008001234060000000800000000"
              "00000000000000998000005500000077" ZEROS ZEROS "00000000000010000000aabb00000000"
              "000001000000ccdd0000000000002000" ZEROS ZEROS "00000212001234070000000800000000"
              "00000000000000998000005500000077" ZEROS ZEROS "00000000000010080000aabb00000000"
              "00000000000000050000000000000000"
              "000000080000ccdd0000000000002000" ZEROS);
    check_hex(&m.record, "00000004");
    check_hex(&m.bell, "0000021200123407");
}

/* Returns the bytes that matter. */
static size_t encode_by_helpers(uint8_t *at, uint32_t number, uint16_t index,
                                const uint64_t *vector, const wf_request *work, uint8_t opcode,
                                uint8_t modifier)
{
    uint8_t *next = at + sizeof(struct mlx5_wqe_ctrl_seg);
    if (vector)
        next = mempcpy(next, vector, sizeof(struct mlx5_wqe_av));
    next = mempcpy(
        next, &(struct mlx5_wqe_raddr_seg){htobe64(work->remote), htobe32(work->remote_key), 0},
        16);
    if (opcode != MLX5_OPCODE_RDMA_WRITE && opcode != MLX5_OPCODE_RDMA_READ)
        next = mempcpy(
            next, &(struct mlx5_wqe_atomic_seg){htobe64(work->first), htobe64(work->second)}, 16);
    uint8_t *end = next + 16;
    if (work->flags & WF_NIC_INLINE) {
        next = mempcpy(next,
                       &(struct mlx5_wqe_inl_data_seg){htobe32(work->bytes | MLX5_INLINE_SEG)}, 4);
        next = mempcpy(next, &work->first, work->bytes);
    } else {
        mlx5dv_set_data_seg((void *)next, work->bytes, work->local_key, work->local);
        next = end;
    }
    uint8_t flags = work->flags & WF_NIC_SIGNALLED ? MLX5_WQE_CTRL_CQ_UPDATE : 0;
    if (work->flags & WF_NIC_FENCED)
        flags |= MLX5_WQE_CTRL_FENCE;
    mlx5dv_set_ctrl_seg((void *)at, index, opcode, modifier, number, flags,
                        (uint8_t)((end - at) / 16), 0, 0);
    return (size_t)(next - at);
}

static void random_requests_match_the_helpers(void)
{
    static const struct {
        uint32_t ours, flags;
        uint8_t theirs, modifier;
    } kinds[] = {{WF_NIC_WRITE, 0, MLX5_OPCODE_RDMA_WRITE, 0},
                 {WF_NIC_WRITE, WF_NIC_INLINE, MLX5_OPCODE_RDMA_WRITE, 0},
                 {WF_NIC_READ, 0, MLX5_OPCODE_RDMA_READ, 0},
                 {WF_NIC_ADD, 0, MLX5_OPCODE_ATOMIC_FA, 0},
                 {WF_NIC_COMPARE_SWAP, 0, MLX5_OPCODE_ATOMIC_CS, 0},
                 {WF_NIC_ADD32, 0, MLX5_OPCODE_ATOMIC_MASKED_FA, 8},
                 {WF_NIC_COMPARE_SWAP32, 0, MLX5_OPCODE_ATOMIC_MASKED_CS, 8}};
    uint64_t dice = 1;
    for (size_t trial = 0; trial < TRIALS; trial++) {
        uint64_t r[9 + WF_VECTOR_WORDS];
        for (size_t i = 0; i < COUNT(r); i++)
            r[i] = next_bits(&dice);
        const size_t kind = trial % COUNT(kinds);
        const uint64_t *vector = r[0] & 1 ? r + 9 : NULL;
        const uint32_t number = r[1] & 0xffffff, index = (uint32_t)r[2];
        const wf_request work = {kinds[kind].ours,
                                 kinds[kind].flags | (r[0] & (WF_NIC_SIGNALLED | WF_NIC_FENCED)),
                                 (uint32_t)r[3],
                                 (uint32_t)(r[3] >> 32),
                                 r[4],
                                 r[5],
                                 r[6],
                                 r[7],
                                 1 + (uint32_t)(r[8] % (kinds[kind].flags ? 8 : 1U << 30))};
        memory ours, theirs = {0};
        /* A ring is not zeroed between laps. */
        memset(&ours, 0xa5, sizeof ours);
        const uint64_t head = wf_encode((uint64_t)ours.ring, number, index, vector, &work);
        const size_t bytes = encode_by_helpers(theirs.ring, number, (uint16_t)index, vector, &work,
                                               kinds[kind].theirs, kinds[kind].modifier);
        CHECK(memcmp(ours.ring, theirs.ring, bytes) == 0 && memcmp(&head, theirs.ring, 8) == 0);
        CHECK_EQ(ours.ring[(bytes + 15) / 16 * 16], 0xa5);
        CHECK_EQ(wf_index_of(head), index & 0xffff);
    }
}

static void completions_read_as_the_helpers_do(void)
{
    uint64_t dice = 2;
    CHECK((int)WF_NIC_COMPLETED == MLX5_CQE_REQ && (int)WF_NIC_FAILED == MLX5_CQE_REQ_ERR &&
          (int)WF_NIC_UNWRITTEN == MLX5_CQE_INVALID);
    for (size_t trial = 0; trial < TRIALS; trial++) {
        struct mlx5_cqe64 entries[2] = {{.op_own = 0}};
        const uint64_t word = next_bits(&dice);
        const wf_nic_queue queue = {.completions = (uint64_t)entries, .completion_count = 2};
        struct mlx5_cqe64 *entry = &entries[trial % 2];
        memcpy((void *)wf_completion_at(&queue, trial), &word, sizeof word);
        CHECK_EQ(wf_outcome_of(word), mlx5dv_get_cqe_opcode(entry));
        CHECK_EQ(wf_lap_of(word), mlx5dv_get_cqe_owner(entry));
        CHECK_EQ(wf_counter_in(word), be16toh(entry->wqe_counter));
    }
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASE(rc_matches_the_provider), CASE(dc_matches_the_provider),
                               CASE(random_requests_match_the_helpers),
                               CASE(completions_read_as_the_helpers_do)};
    return test_main(argc, argv, cases, COUNT(cases));
}
