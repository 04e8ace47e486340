/* Wrong requests: each gets its error CQE, or aborts if hardware would do anything at all. */
#include "common.h"

#define WRITE MLX5_OPCODE_RDMA_WRITE
#define READ MLX5_OPCODE_RDMA_READ
#define ADD MLX5_OPCODE_ATOMIC_FA

static const work good = {WRITE, 0, 0, 8};

static void for_rc_and_dc(softnic_settings settings, void (*body)(pair *))
{
    start_nic(settings);
    for (int dc = 0; dc < 2; dc++) {
        pair two;
        open_pair(&two, dc, 4);
        body(&two);
        close_pair(&two);
    }
}

static void try_keys_and_bounds(pair *two)
{
    uint32_t near = two->near.mr->lkey, far = two->far.mr->rkey;
    check_refused(two, (work){WRITE, 0, 0, 8, .lkey = near + 1}, SYNDROME(LOCAL_PROT));
    check_refused(two, (work){WRITE, 0, 0, 8, .rkey = far + 1}, SYNDROME(REMOTE_ACCESS));
    check_refused(two, (work){READ, HOST_BYTES - 7, 0, 8}, SYNDROME(LOCAL_PROT));
    check_refused(two, (work){WRITE, 0, HOST_BYTES - 7, 8}, SYNDROME(REMOTE_ACCESS));
    check_refused(two, (work){READ, 0, (uint64_t)-1, 8}, SYNDROME(REMOTE_ACCESS));
    CHECK_EQ(perform(&two->out, (work){WRITE, HOST_BYTES - 8, HOST_BYTES - 8, 8}), 0);
    /* The right memory, in the wrong protection domain. */
    struct ibv_mr *theirs = enroll(&two->far, two->near.words, 8, EVERY_ACCESS);
    struct ibv_mr *ours = enroll(&two->near, two->far.words, 8, EVERY_ACCESS);
    check_refused(two, (work){WRITE, 0, 0, 8, .lkey = theirs->lkey}, SYNDROME(LOCAL_PROT));
    check_refused(two, (work){WRITE, 0, 0, 8, .rkey = ours->rkey}, SYNDROME(REMOTE_ACCESS));
    CHECK(verbs.ibv_dereg_mr(theirs) == 0 && verbs.ibv_dereg_mr(ours) == 0);
}

static void keys_bounds_and_domains_are_checked(void)
{
    for_rc_and_dc((softnic_settings){0}, try_keys_and_bounds);
}

static void try_rights(pair *two)
{
    struct ibv_mr *source = enroll(&two->near, two->near.words, 8, 0);
    struct ibv_mr *shown = enroll(&two->far, two->far.words, 8, IBV_ACCESS_REMOTE_READ);
    uint32_t rkey = shown->rkey;
    CHECK_EQ(perform(&two->out, (work){WRITE, 0, 0, 8, .lkey = source->lkey}), 0);
    CHECK_EQ(perform(&two->out, (work){READ, 0, 0, 8, .rkey = rkey}), 0);
    check_refused(two, (work){READ, 0, 0, 8, .lkey = source->lkey}, SYNDROME(LOCAL_PROT));
    check_refused(two, (work){WRITE, 0, 0, 8, .rkey = rkey}, SYNDROME(REMOTE_ACCESS));
    check_refused(two, (work){ADD, 0, 0, 8, .rkey = rkey}, SYNDROME(REMOTE_ACCESS));
    CHECK(verbs.ibv_dereg_mr(source) == 0 && verbs.ibv_dereg_mr(shown) == 0);
    check_refused(two, (work){READ, 0, 0, 8, .rkey = rkey}, SYNDROME(REMOTE_ACCESS));
    if (two->out.dc)
        return;
    struct ibv_qp_attr fewer = {.qp_access_flags = IBV_ACCESS_REMOTE_WRITE};
    CHECK_EQ(verbs.ibv_modify_qp(two->back.qp, &fewer, IBV_QP_ACCESS_FLAGS), 0);
    check_refused(two, (work){READ, 0, 0, 8}, SYNDROME(REMOTE_INVAL_REQ));
}

static void rights_are_checked(void)
{
    for_rc_and_dc((softnic_settings){0}, try_rights);
}

static void try_shapes(pair *two)
{
    check_refused(two, (work){ADD, 0, 4, 8}, SYNDROME(REMOTE_INVAL_REQ));
    check_refused(two, (work){ADD, 0, 0, 4}, SYNDROME(LOCAL_LENGTH));
    check_refused(two, (work){WRITE, 0, 0, 0}, SYNDROME(LOCAL_LENGTH));
    check_refused(two, (work){WRITE, 0, 0, 257}, SYNDROME(LOCAL_LENGTH));
    CHECK_EQ(perform(&two->out, (work){WRITE, 0, 0, 256}), 0);
    check_refused(two, (work){MLX5_OPCODE_SEND, 0, 0, 8}, SYNDROME(LOCAL_QP_OP));
    check_refused(two, (work){READ, 0, 0, 4, .inlined = "four"}, SYNDROME(LOCAL_QP_OP));
    check_refused(two, (work){MLX5_OPCODE_ATOMIC_MASKED_FA, 0, 0, 4}, SYNDROME(REMOTE_INVAL_REQ));
}

static void lengths_alignment_and_opcodes_are_checked(void)
{
    for_rc_and_dc((softnic_settings){.max_msg_sz = 256, .no_masked_atomics = true}, try_shapes);
}

static void try_faults(pair *two)
{
    uint64_t errors = nic->counts().errors;
    nic->inject(2, SYNDROME(REMOTE_OP));
    check_refused(two, good, SYNDROME(REMOTE_OP));
    CHECK_EQ(nic->counts().errors, errors + 3);
    softnic_settings settings = {.corrupt = true};
    nic->configure(&settings);
    CHECK_EQ(perform(&two->out, good), 0);
    CHECK(two->far.words[0] != two->near.words[0]);
    nic->configure(NULL);
}

static void errors_and_corruption_can_be_injected(void)
{
    for_rc_and_dc((softnic_settings){0}, try_faults);
}

static void check_unreachable(lane *out)
{
    CHECK_EQ(perform(out, good), SYNDROME(TRANSPORT_RETRY_EXC));
    reset_lane(out);
}

static void a_dci_needs_the_address_number_and_key(void)
{
    for (int roce = 0; roce < 2; roce++) {
        pair two;
        start_nic((softnic_settings){.roce = roce});
        open_pair(&two, true, 4);
        struct mlx5_wqe_av *av = &two.out.av;
        av->key.dc_key++;
        CHECK_EQ(perform(&two.out, good), SYNDROME(REMOTE_ACCESS));
        reset_lane(&two.out);
        av->dqp_dct ^= htobe32(0x800000);
        check_unreachable(&two.out);
        av->rlid = roce ? 0 : av->rlid ^ htobe16(2);
        check_unreachable(&two.out);
        av->rgid[0] ^= 1;
        CHECK_EQ(perform(&two.out, good), roce ? SYNDROME(TRANSPORT_RETRY_EXC) : 0);
        reset_lane(&two.out);
        CHECK_EQ(perform(&two.out, good), 0);
        nic->configure(&(softnic_settings){.roce = roce, .down = 1});
        check_unreachable(&two.out);
        close_pair(&two);
    }
}

static void a_connection_needs_both_ends(void)
{
    pair two;
    start_nic((softnic_settings){0});
    open_pair(&two, false, 4);
    /* After one end's reset, the packet numbers disagree. */
    CHECK_EQ(perform(&two.out, good), 0);
    reset_lane(&two.out);
    check_unreachable(&two.out);
    CHECK_EQ(move_to(two.back.qp, IBV_QPS_RESET), 0);
    check_unreachable(&two.out);
    connect_lane(&two.back, card_of(&two.back));
    check_unreachable(&two.out);
    two.back.peer = card_of(&two.out);
    reset_lane(&two.back);
    CHECK_EQ(perform(&two.out, (work){WRITE, 0, HOST_BYTES, 8}), SYNDROME(REMOTE_ACCESS));
    CHECK_EQ(perform(&two.back, good), SYNDROME(WR_FLUSH));
    reset_lane(&two.out);
    reset_lane(&two.back);
    CHECK_EQ(move_to(two.back.qp, IBV_QPS_ERR), 0);
    check_unreachable(&two.out);
    CHECK_EQ(perform(&two.back, good), SYNDROME(WR_FLUSH));
    end_lane(&two.back);
    check_unreachable(&two.out);
    make_lane(&two.back, &two.far, false, 4, NULL);
    close_pair(&two);
}

/* clang-format off */
#define MISTAKES(X) \
    X(RECORD_BEHIND, "is behind the doorbell") \
    X(RECORD_BACKWARDS, "went backwards") \
    X(RECORD_OVERRUNS, "overruns") \
    X(FOREIGN_DOORBELL, "of a request of this QP") \
    X(ALTERED_DOORBELL, "is not the start of request 2") \
    X(OLD_DOORBELL, "out of order") \
    X(EARLY_DOORBELL, "before RTS") \
    X(WRONG_INDEX, "gives its index as 3") \
    X(WRONG_NUMBER, "and its QP as") \
    X(WRONG_SIZE, "as 64 bytes, and its segments take 48") \
    X(CHANGED, "changed between")
/* clang-format on */
#define NAME(name, text) name,
#define TEXT(name, text) text,
enum {
    MISTAKES(NAME)
};

static void blunder(int mistake)
{
    static pair two;
    lane *out = &two.out;
    start_nic((softnic_settings){0});
    open_pair(&two, false, 4);
    CHECK_EQ(perform(out, good), 0);
    uint64_t old = out->doorbell;
    CHECK_EQ(perform(out, good), 0);
    struct mlx5_wqe_ctrl_seg *request = post(out, good);
    uint16_t record = 3;
    switch (mistake) {
    case RECORD_BEHIND:
        record = 2;
        break;
    case RECORD_BACKWARDS:
        record = 1;
        break;
    case RECORD_OVERRUNS:
        record = (uint16_t)(3 + out->sq.sq.wqe_cnt);
        break;
    case FOREIGN_DOORBELL:
        out->doorbell ^= htobe64(0x100);
        break;
    case ALTERED_DOORBELL:
        out->doorbell ^= htobe64(1ULL << 32);
        break;
    case OLD_DOORBELL:
        out->doorbell = old;
        break;
    case EARLY_DOORBELL:
        move_to(out->qp, IBV_QPS_RESET);
        break;
    case CHANGED:
        /* A read that lands on its own remote key. */
        out->index = 2;
        post(out, (work){READ, (uintptr_t)request + 24 - (uintptr_t)two.near.words, 0, 8,
                         .lkey = enroll(&two.near, request, 64, IBV_ACCESS_LOCAL_WRITE)->lkey});
        break;
    default:
        request->opmod_idx_opcode ^= mistake == WRONG_INDEX ? htobe32(0x100) : 0;
        request->qpn_ds ^= htobe32(mistake == WRONG_NUMBER ? 0x100 : mistake == WRONG_SIZE ? 7 : 0);
        post(out, good);
        record = 4;
    }
    set_record(out, record);
    ring_only(out, out->doorbell);
}

static void what_hardware_leaves_undefined_aborts(void)
{
    static const char *const texts[] = {MISTAKES(TEXT)};
    for (int mistake = 0; mistake < (int)COUNT(texts); mistake++)
        check_aborts(blunder, mistake, texts[mistake]);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(keys_bounds_and_domains_are_checked),
                                      CASE(rights_are_checked),
                                      CASE(lengths_alignment_and_opcodes_are_checked),
                                      CASE(errors_and_corruption_can_be_injected),
                                      CASE(a_dci_needs_the_address_number_and_key),
                                      CASE(a_connection_needs_both_ends),
                                      CASE(what_hardware_leaves_undefined_aborts)};
    return test_main(argc, argv, cases, COUNT(cases));
}
