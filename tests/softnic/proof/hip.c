/* The software NIC reaches an AMD GPU through the fake HIP library's bus. */
#include "../../hip/hip.h"
#include "common.h"

static void writes_stay_hidden_until_the_nic_writes_the_flush_register(void)
{
    pair two;
    hip_properties facts;
    uint64_t word, five = 5;
    fake_hip_start(NULL, "");
    start_nic((softnic_settings){0});
    open_pair(&two, true, 4);
    CHECK(hipSetDevice(0) == 0 && hipGetDeviceProperties(&facts, 0) == 0);
    CHECK_EQ(hipExtMallocWithFlags(&word, 8, HIP_FINE_GRAINED), 0);
    *(uint64_t *)word = 0;
    struct ibv_mr *memory = enroll(&two.far, (void *)word, 8, EVERY_ACCESS);
    struct ibv_mr *flush = enroll(&two.far, facts.hdp, 4, EVERY_ACCESS);
    CHECK(memory && flush);
    two.out.peer = (card){.memory = word, .rkey = memory->rkey};
    CHECK_EQ(perform(&two.out, (work){MLX5_OPCODE_RDMA_WRITE, 0, 0, 8, .inlined = &five}), 0);
    CHECK_EQ(perform(&two.out, (work){MLX5_OPCODE_ATOMIC_FA, 0, 0, 8, .value = 2}), 0);
    CHECK(two.near.words[0] == 5 && *(uint64_t *)word == 0);
    two.out.peer = (card){.memory = (uintptr_t)facts.hdp, .rkey = flush->rkey};
    CHECK_EQ(perform(&two.out, (work){MLX5_OPCODE_RDMA_WRITE, 0, 0, 4, .inlined = &(int){1}}), 0);
    CHECK_EQ(*(uint64_t *)word, 7);
    CHECK(verbs.ibv_dereg_mr(memory) == 0 && verbs.ibv_dereg_mr(flush) == 0);
    close_pair(&two);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(writes_stay_hidden_until_the_nic_writes_the_flush_register)};
    return test_main(argc, argv, cases, COUNT(cases));
}
