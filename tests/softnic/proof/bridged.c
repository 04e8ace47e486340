/* The bridge, on Soft-RoCE. LD_LIBRARY_PATH has to name its folder. */
#include "common.h"

static void open_bridged(pair *two, uint32_t requests)
{
    load_verbs("libmlx5.so.1");
    open_pair(two, false, requests);
}

static void operations_cross_real_queue_pairs(void)
{
    pair two;
    open_bridged(&two, 4);
    check_operations(&two.out);
    CHECK_EQ(two.far.words[0], 9);
    close_pair(&two);
}

static void a_ring_may_be_longer_than_the_real_queue(void)
{
    pair two;
    open_bridged(&two, 128);
    check_many(&two.out, 10000);
    close_pair(&two);
}

static void real_errors_become_error_entries(void)
{
    pair two;
    open_bridged(&two, 4);
    check_refused(&two, (work){MLX5_OPCODE_RDMA_WRITE, 0, HOST_BYTES, 8}, SYNDROME(REMOTE_ACCESS));
    check_refused(&two, (work){MLX5_OPCODE_RDMA_WRITE, HOST_BYTES, 0, 8}, SYNDROME(LOCAL_PROT));
    CHECK_EQ(move_to(two.back.qp, IBV_QPS_ERR), 0);
    CHECK_EQ(perform(&two.back, (work){MLX5_OPCODE_RDMA_WRITE, 0, 0, 8}), SYNDROME(WR_FLUSH));
    CHECK_EQ(perform(&two.out, (work){MLX5_OPCODE_RDMA_WRITE, 0, 0, 8}),
             SYNDROME(TRANSPORT_RETRY_EXC));
    close_pair(&two);
}

static void masked_atomics_and_dc_are_refused(void)
{
    pair two;
    open_bridged(&two, 4);
    check_refused(&two, (work){MLX5_OPCODE_ATOMIC_MASKED_FA, 0, 0, 4}, SYNDROME(LOCAL_QP_OP));
    CHECK_EQ(perform(&two.out, (work){MLX5_OPCODE_ATOMIC_FA, 0, 0, 8}), 0);
    struct ibv_qp_init_attr_ex dci = {.qp_type = IBV_QPT_DRIVER};
    REFUSES(verbs.mlx5dv_create_qp(two.near.context, &dci, NULL), EOPNOTSUPP);
    close_pair(&two);
}

static void leave_something(int is_domain)
{
    static pair two;
    open_bridged(&two, 4);
    if (is_domain)
        verbs.ibv_dealloc_pd(two.near.pd);
    else
        verbs.ibv_close_device(two.near.context);
}

static void a_teardown_out_of_order_aborts(void)
{
    check_aborts(leave_something, true, "ibv_dealloc_pd: Device or resource busy");
    check_aborts(leave_something, false, "still alive");
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(operations_cross_real_queue_pairs), CASE(a_ring_may_be_longer_than_the_real_queue),
        CASE(real_errors_become_error_entries), CASE(masked_atomics_and_dc_are_refused),
        CASE(a_teardown_out_of_order_aborts)};
    return test_main(argc, argv, cases, COUNT(cases));
}
