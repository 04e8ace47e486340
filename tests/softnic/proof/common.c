#include "common.h"

#include <string.h>

void check_operations(lane *out)
{
    static const uint32_t sizes[] = {1, 7, 8, 100, 4096, 65536, 200003};
    size_t landing = HOST_BYTES / 4;
    uint8_t *bytes = (uint8_t *)out->host->words;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        for (size_t at = 0; at < sizes[i]; at++)
            bytes[1 + at] = (uint8_t)(1 + (at + i) % 251);
        post(out, (work){MLX5_OPCODE_RDMA_WRITE, 1, 3, sizes[i], .silent = true});
        CHECK_EQ(perform(out, (work){MLX5_OPCODE_RDMA_READ, landing, 2, sizes[i] + 2}), 0);
        CHECK(memcmp(bytes + landing + 1, bytes + 1, sizes[i]) == 0);
        CHECK(!bytes[landing] && !bytes[landing + 1 + sizes[i]]);
    }
    uint64_t *words = out->host->words, given[5] = {40, 2, 3, 4, 5};
    CHECK_EQ(perform(out, (work){MLX5_OPCODE_RDMA_WRITE, 0, 0, sizeof given, .inlined = given}), 0);
    CHECK_EQ(perform(out, (work){MLX5_OPCODE_ATOMIC_FA, 0, 0, 8, .value = 2}), 0);
    CHECK_EQ(perform(out, (work){MLX5_OPCODE_ATOMIC_CS, 8, 0, 8, .value = 1, .compare = 40}), 0);
    CHECK_EQ(perform(out, (work){MLX5_OPCODE_ATOMIC_CS, 16, 0, 8, .value = 9, .compare = 42}), 0);
    CHECK_EQ(perform(out, (work){.opcode = MLX5_OPCODE_NOP}), 0);
    CHECK_EQ(perform(out, (work){MLX5_OPCODE_RDMA_READ, 24, 0, sizeof given, .fenced = true}), 0);
    CHECK(words[0] == 40 && words[1] == 42 && words[2] == 42 && words[3] == 9 && words[7] == 5);
}

void check_many(lane *out, uint32_t count)
{
    uint64_t total = 0;
    CHECK_EQ(perform(out, (work){MLX5_OPCODE_RDMA_WRITE, 0, 0, 8, .inlined = &total}), 0);
    for (uint32_t batch = 1; total < count; batch = batch % (out->sq.sq.wqe_cnt / 2 - 1) + 1) {
        /* One block, so that a DCI's requests also straddle the end. */
        post(out, (work){.opcode = MLX5_OPCODE_NOP, .silent = true});
        for (uint32_t i = 1; i < batch; i++)
            post(out, (work){MLX5_OPCODE_ATOMIC_FA, 8, 0, 8, .value = 1, .silent = true});
        CHECK_EQ(perform(out, (work){MLX5_OPCODE_ATOMIC_FA, 0, 0, 8, .value = 1}), 0);
        total += batch;
        CHECK_EQ(out->host->words[0], total - 1);
        CHECK(!peek_cqe(out));
    }
}

void check_refused(pair *two, work bad, int syndrome)
{
    lane *out = &two->out;
    uint64_t one = 1;
    work before = {MLX5_OPCODE_RDMA_WRITE, 0, 800, 8, .inlined = &one}, after = before;
    after.remote += 8;
    bad.silent = after.silent = true;
    CHECK_EQ(perform(out, before), 0);
    uint16_t first = out->index;
    post(out, bad);
    uint16_t second = out->index;
    post(out, after);
    ring(out);
    CHECK_EQ(await_cqe(out, first), syndrome);
    CHECK_EQ(await_cqe(out, second), SYNDROME(WR_FLUSH));
    CHECK_EQ(perform(out, after), SYNDROME(WR_FLUSH));
    CHECK(two->far.words[100] == 1 && two->far.words[101] == 0);
    two->far.words[100] = 0;
    reset_lane(out);
    if (!out->dc)
        reset_lane(&two->back);
}
