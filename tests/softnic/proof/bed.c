#include "bed.h"

#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define PSN 0xfffff0 /* so that it wraps */
#define PATIENCE 20

struct verbs verbs;
const softnic *nic;

void load_verbs(const char *path)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    CHECK(library);
#define FIND(name) CHECK((*(void **)&verbs.name = dlsym(library, #name)));
    VERBS(FIND)
}

void start_nic(softnic_settings settings)
{
    nic = softnic_load();
    nic->configure(&settings);
    load_verbs("libmlx5.so.1");
}

struct ibv_mr *enroll(const host *owner, const void *memory, size_t bytes, unsigned access)
{
    return verbs.ibv_reg_mr_iova2(owner->pd, (void *)memory, bytes, (uintptr_t)memory, access);
}

void open_host(host *made, int device, uint8_t gid_index)
{
    struct ibv_port_attr port = {0};
    struct ibv_gid_entry entry;
    struct ibv_device **list = verbs.ibv_get_device_list(NULL);
    CHECK(list && list[device] && verbs.mlx5dv_is_supported(list[device]));
    *made = (host){.context = verbs.ibv_open_device(list[device]), .gid_index = gid_index};
    verbs.ibv_free_device_list(list);
    CHECK(made->context && (made->pd = verbs.ibv_alloc_pd(made->context)));
    CHECK_EQ(verbs.ibv_query_port(made->context, 1, (void *)&port), 0);
    CHECK_EQ(verbs._ibv_query_gid_ex(made->context, 1, gid_index, &entry, 0, sizeof entry), 0);
    CHECK((made->words = calloc(1, HOST_BYTES)));
    CHECK((made->mr = enroll(made, made->words, HOST_BYTES, EVERY_ACCESS)));
    made->card = (card){port.lid, entry.gid, 0, made->mr->rkey, (uintptr_t)made->words};
}

void close_host(host *gone)
{
    if (gone->dct) {
        CHECK_EQ(verbs.ibv_destroy_qp(gone->dct), 0);
        CHECK_EQ(verbs.ibv_destroy_srq(gone->srq), 0);
        CHECK_EQ(verbs.ibv_destroy_cq(gone->cq), 0);
    }
    CHECK_EQ(verbs.ibv_dereg_mr(gone->mr), 0);
    CHECK_EQ(verbs.ibv_dealloc_pd(gone->pd), 0);
    CHECK_EQ(verbs.ibv_close_device(gone->context), 0);
    free(gone->words);
}

struct ibv_ah_attr path_to(const host *from, card to)
{
    return (struct ibv_ah_attr){
        .grh = {.dgid = to.gid, .sgid_index = from->gid_index, .hop_limit = 64},
        .dlid = to.lid,
        .is_global = !from->card.lid,
        .port_num = 1};
}

static struct ibv_cq *make_cq(const host *owner, uint32_t entries, struct ibv_pd *parent)
{
    struct ibv_cq_init_attr_ex attributes = {.cqe = entries,
                                             .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS |
                                                          (parent ? IBV_CQ_INIT_ATTR_MASK_PD : 0),
                                             .flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN,
                                             .parent_domain = parent};
    struct mlx5dv_cq_init_attr direct = {MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE, .cqe_size = 64};
    struct ibv_cq_ex *made = verbs.mlx5dv_create_cq(owner->context, &attributes, &direct);
    CHECK(made);
    return ibv_cq_ex_to_cq(made);
}

static struct ibv_qp_attr attributes_for(const host *from, card to)
{
    return (struct ibv_qp_attr){.path_mtu = IBV_MTU_1024,
                                .rq_psn = PSN,
                                .sq_psn = PSN,
                                .dest_qp_num = to.qpn,
                                .qp_access_flags = EVERY_ACCESS,
                                .ah_attr = path_to(from, to),
                                .max_rd_atomic = 16,
                                .max_dest_rd_atomic = 16,
                                .min_rnr_timer = 12,
                                .port_num = 1,
                                .timeout = 14,
                                .retry_cnt = 6, /* Soft-RoCE takes 7 for endless */
                                .rnr_retry = 7};
}

static void step(struct ibv_qp *qp, struct ibv_qp_attr attributes, enum ibv_qp_state to, int mask)
{
    attributes.qp_state = to;
    CHECK_EQ(verbs.ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask), 0);
}

void add_dct(host *owner)
{
    owner->cq = make_cq(owner, 1, NULL);
    owner->srq = verbs.ibv_create_srq(owner->pd, &(struct ibv_srq_init_attr){.attr = {1, 1}});
    struct ibv_qp_init_attr_ex made = {.send_cq = owner->cq,
                                       .recv_cq = owner->cq,
                                       .srq = owner->srq,
                                       .qp_type = IBV_QPT_DRIVER,
                                       .comp_mask = IBV_QP_INIT_ATTR_PD,
                                       .pd = owner->pd};
    struct mlx5dv_qp_init_attr direct = {MLX5DV_QP_INIT_ATTR_MASK_DC,
                                         .dc_init_attr = {MLX5DV_DCTYPE_DCT, {DC_KEY}}};
    CHECK((owner->dct = verbs.mlx5dv_create_qp(owner->context, &made, &direct)));
    struct ibv_qp_attr attributes = attributes_for(owner, owner->card);
    step(owner->dct, attributes, IBV_QPS_INIT,
         IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    CHECK_EQ(owner->dct->qp_num, 0);
    step(owner->dct, attributes, IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER);
    owner->card.qpn = owner->dct->qp_num;
}

void make_lane(lane *made, host *owner, bool dc, uint32_t requests, struct ibv_pd *parent)
{
    struct ibv_cq *cq = make_cq(owner, 4 * requests - 1, parent);
    struct ibv_qp_init_attr_ex attributes = {.send_cq = cq,
                                             .recv_cq = cq,
                                             .cap = {.max_send_wr = requests, .max_send_sge = 1},
                                             .qp_type = dc ? IBV_QPT_DRIVER : IBV_QPT_RC,
                                             .comp_mask = IBV_QP_INIT_ATTR_PD,
                                             .pd = parent ? parent : owner->pd};
    struct mlx5dv_qp_init_attr direct = {
        MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS | (dc ? MLX5DV_QP_INIT_ATTR_MASK_DC : 0),
        MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE, .dc_init_attr.dc_type = MLX5DV_DCTYPE_DCI};
    *made = (lane){owner, verbs.mlx5dv_create_qp(owner->context, &attributes, &direct), .dc = dc};
    CHECK(made->qp);
    struct mlx5dv_obj objects = {.qp = {made->qp, &made->sq}, .cq = {cq, &made->cq}};
    CHECK_EQ(verbs.mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ), 0);
}

card card_of(const lane *one)
{
    card made = one->host->card;
    made.qpn = one->qp->qp_num;
    return made;
}

void aim(lane *one, card peer)
{
    struct ibv_ah_attr path = path_to(one->host, peer);
    struct mlx5dv_ah out;
    struct mlx5dv_obj objects = {.ah = {verbs.ibv_create_ah(one->host->pd, &path), &out}};
    CHECK(objects.ah.in && verbs.mlx5dv_init_obj(&objects, MLX5DV_OBJ_AH) == 0);
    one->av = *out.av;
    one->av.key.dc_key = htobe64(DC_KEY);
    one->av.dqp_dct = htobe32(MLX5_EXTENDED_UD_AV | peer.qpn);
    one->peer = peer;
    CHECK_EQ(verbs.ibv_destroy_ah(objects.ah.in), 0);
}

void connect_lane(lane *one, card peer)
{
    struct ibv_qp_attr attributes = attributes_for(one->host, peer);
    int receiving =
        IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    step(one->qp, attributes, IBV_QPS_INIT,
         IBV_QP_PKEY_INDEX | IBV_QP_PORT | (one->dc ? 0 : IBV_QP_ACCESS_FLAGS));
    step(one->qp, attributes, IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | (one->dc ? 0 : receiving));
    step(one->qp, attributes, IBV_QPS_RTS,
         IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
             IBV_QP_MAX_QP_RD_ATOMIC);
    one->peer = peer;
    if (one->dc)
        aim(one, peer);
}

int move_to(struct ibv_qp *qp, enum ibv_qp_state state)
{
    return verbs.ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = state}, IBV_QP_STATE);
}

void reset_lane(lane *one)
{
    CHECK_EQ(move_to(one->qp, IBV_QPS_RESET), 0);
    one->index = 0;
    connect_lane(one, one->peer);
}

void end_lane(lane *gone)
{
    struct ibv_cq *cq = gone->qp->send_cq;
    CHECK_EQ(verbs.ibv_destroy_qp(gone->qp), 0);
    CHECK_EQ(verbs.ibv_destroy_cq(cq), 0);
}

/* Returns the end of the request. */
static char *encode(const lane *one, work given, char *at)
{
    bool wide = given.opcode == MLX5_OPCODE_ATOMIC_FA || given.opcode == MLX5_OPCODE_ATOMIC_CS;
    if (one->dc)
        at = mempcpy(at, &one->av, sizeof one->av);
    *(struct mlx5_wqe_raddr_seg *)at =
        (struct mlx5_wqe_raddr_seg){htobe64(one->peer.memory + given.remote),
                                    htobe32(given.rkey ? given.rkey : one->peer.rkey), 0};
    at += sizeof(struct mlx5_wqe_raddr_seg);
    if (wide) {
        *(struct mlx5_wqe_atomic_seg *)at =
            (struct mlx5_wqe_atomic_seg){htobe64(given.value), htobe64(given.compare)};
        at += sizeof(struct mlx5_wqe_atomic_seg);
    } else if (given.opcode > MLX5_OPCODE_ATOMIC_FA) {
        for (int i = 0; i < 4; i++)
            at = mempcpy(at, &(__be32){htobe32(given.masked[i])}, 4);
    }
    if (given.inlined) {
        at = mempcpy(at, &(__be32){htobe32(MLX5_INLINE_SEG | given.bytes)}, 4);
        return mempcpy(at, given.inlined, given.bytes);
    }
    mlx5dv_set_data_seg((void *)at, given.bytes, given.lkey ? given.lkey : one->host->mr->lkey,
                        (uintptr_t)one->host->words + given.local);
    return at + sizeof(struct mlx5_wqe_data_seg);
}

static void *block_at(const lane *one, unsigned index)
{
    return (char *)one->sq.sq.buf + (size_t)(index % one->sq.sq.wqe_cnt) * MLX5_SEND_WQE_BB;
}

struct mlx5_wqe_ctrl_seg *post(lane *one, work given)
{
    _Alignas(16) char bytes[512] = {0}, *end = bytes + sizeof(struct mlx5_wqe_ctrl_seg);
    if (given.opcode != MLX5_OPCODE_NOP)
        end = encode(one, given, end);
    mlx5dv_set_ctrl_seg((void *)bytes, one->index, given.opcode,
                        given.opcode > MLX5_OPCODE_ATOMIC_FA ? 8 : 0, one->qp->qp_num,
                        (given.silent ? 0 : MLX5_WQE_CTRL_CQ_UPDATE) |
                            (given.fenced ? MLX5_WQE_CTRL_FENCE : 0),
                        (uint8_t)((end - bytes + 15) / 16), 0, 0);
    memcpy(&one->doorbell, bytes, sizeof one->doorbell);
    void *first = block_at(one, one->index);
    for (const char *at = bytes; at < end; at += MLX5_SEND_WQE_BB)
        memcpy(block_at(one, one->index++), at, MLX5_SEND_WQE_BB);
    return first;
}

void set_record(const lane *one, uint16_t index)
{
    __atomic_store_n(&one->sq.dbrec[MLX5_SND_DBR], htobe32(index), __ATOMIC_RELEASE);
}

void ring_only(const lane *one, uint64_t doorbell)
{
    __atomic_store_n((uint64_t *)one->sq.bf.reg, doorbell, __ATOMIC_RELEASE);
}

void ring(lane *one)
{
    set_record(one, one->index);
    ring_only(one, one->doorbell);
}

const struct mlx5_cqe64 *peek_cqe(const lane *one)
{
    struct mlx5_cqe64 *entry = (struct mlx5_cqe64 *)one->cq.buf + one->consumed % one->cq.cqe_cnt;
    uint8_t last = (uint8_t)be64toh(__atomic_load_n((uint64_t *)entry + 7, __ATOMIC_ACQUIRE));
    bool is_new = (last & MLX5_CQE_OWNER_MASK) == one->consumed / one->cq.cqe_cnt % 2;
    return is_new && last >> 4 != MLX5_CQE_INVALID ? entry : NULL;
}

int await_cqe(lane *one, uint16_t index)
{
    const struct mlx5_cqe64 *entry;
    for (double start = test_now(); !(entry = peek_cqe(one)); test_sleep(20e-6))
        CHECK(test_now() - start < PATIENCE);
    one->consumed++;
    CHECK_EQ(be16toh(entry->wqe_counter), index);
    CHECK_EQ(be32toh(entry->sop_drop_qpn) & 0xffffff, one->qp->qp_num);
    CHECK_EQ(be32toh(entry->sop_drop_qpn) >> 24, ((uint8_t *)block_at(one, index))[3]);
    if (entry->op_own >> 4 == MLX5_CQE_REQ)
        return 0;
    CHECK_EQ(entry->op_own >> 4, MLX5_CQE_REQ_ERR);
    return ((const struct mlx5_err_cqe *)entry)->syndrome;
}

int perform(lane *one, work given)
{
    uint16_t index = one->index;
    post(one, given);
    ring(one);
    return await_cqe(one, index);
}

void open_pair(pair *made, bool dc, uint32_t requests)
{
    uint8_t gid_index = !nic || nic->settings().roce;
    open_host(&made->near, 0, gid_index);
    open_host(&made->far, 0, gid_index);
    make_lane(&made->out, &made->near, dc, requests, NULL);
    if (dc) {
        add_dct(&made->far);
    } else {
        make_lane(&made->back, &made->far, false, requests, NULL);
        connect_lane(&made->back, card_of(&made->out));
    }
    connect_lane(&made->out, dc ? made->far.card : card_of(&made->back));
}

void close_pair(pair *gone)
{
    if (!gone->out.dc)
        end_lane(&gone->back);
    end_lane(&gone->out);
    close_host(&gone->near);
    close_host(&gone->far);
}

void check_aborts(void (*body)(int), int argument, const char *text)
{
    int ends[2], status;
    char said[512] = "";
    CHECK(pipe(ends) == 0);
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        dup2(ends[1], STDERR_FILENO);
        body(argument);
        test_sleep(PATIENCE);
        _exit(0);
    }
    close(ends[1]);
    CHECK(waitpid(child, &status, 0) == child && read(ends[0], said, sizeof said - 1) >= 0);
    close(ends[0]);
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGABRT || !strstr(said, text))
        test_fail(__FILE__, __LINE__, "wanted an abort with \"%s\", got \"%s\"", text, said);
}
