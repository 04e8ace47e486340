/* One queue pair with its completions, from making it to ready to send; and the rank's DC target.
 */
#include "mlx5/inside.h"

#define REMOTE_RIGHTS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define RETRIES 7
#define RNR_TIMER 12 /* 0.64 ms; nothing is ever received */

/* Nobody tells the NIC which completions have been read: there is one for each slot at most. */
static weft_status make_cq(const wf_mlx5 *nic, struct ibv_pd *domain, uint32_t count,
                           struct ibv_cq **cq)
{
    struct ibv_cq_init_attr_ex attributes = {.cqe = count - 1,
                                             .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
                                             .flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN};
    struct mlx5dv_cq_init_attr size = {.comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
                                       .cqe_size = WF_BLOCK_BYTES};
    if (domain != nic->domain) {
        attributes.comp_mask |= IBV_CQ_INIT_ATTR_MASK_PD;
        attributes.parent_domain = domain;
    }
    *cq = (struct ibv_cq *)wf_verbs.make_cq(nic->context, &attributes, &size);
    return wf_verbs_made("mlx5dv_create_cq", *cq);
}

static weft_status move(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask)
{
    static const char *const calls[] = {[IBV_QPS_INIT] = "ibv_modify_qp to INIT",
                                        [IBV_QPS_RTR] = "ibv_modify_qp to RTR",
                                        [IBV_QPS_RTS] = "ibv_modify_qp to RTS"};
    return wf_verbs_status(calls[attributes->qp_state],
                           wf_verbs.modify_qp(qp, attributes, IBV_QP_STATE | mask));
}

static weft_status initialise(const wf_mlx5 *nic, struct ibv_qp *qp, bool responds)
{
    struct ibv_qp_attr attributes = {
        .qp_state = IBV_QPS_INIT, .port_num = nic->port, .qp_access_flags = REMOTE_RIGHTS};
    return move(qp, &attributes,
                IBV_QP_PKEY_INDEX | IBV_QP_PORT | (responds ? IBV_QP_ACCESS_FLAGS : 0));
}

static weft_status look_inside(wf_qp *qp, uint32_t depth)
{
    struct mlx5dv_qp ring = {0};
    struct mlx5dv_cq completions = {0};
    struct mlx5dv_obj objects = {.qp = {qp->qp, &ring}, .cq = {qp->cq, &completions}};
    WF_TRY(wf_verbs_status("mlx5dv_init_obj",
                           wf_verbs.look_inside(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ)));
    if (ring.sq.stride != WF_BLOCK_BYTES || ring.sq.wqe_cnt < depth * qp->blocks ||
        completions.cqe_size != WF_BLOCK_BYTES || completions.cqe_cnt < depth)
        return wf_fail(WEFT_UNSUPPORTED,
                       "for a depth of %u, libmlx5 gave %u blocks of %u bytes, and %u completions "
                       "of %u",
                       depth, ring.sq.wqe_cnt, ring.sq.stride, completions.cqe_cnt,
                       completions.cqe_size);
    qp->seen = qp->real = (wf_nic_queue){.ring = (uint64_t)ring.sq.buf,
                                         .completions = (uint64_t)completions.buf,
                                         .record = (uint64_t)&ring.dbrec[MLX5_SND_DBR],
                                         .bell = (uint64_t)ring.bf.reg,
                                         .number = qp->qp->qp_num,
                                         .ring_blocks = ring.sq.wqe_cnt,
                                         .completion_count = completions.cqe_cnt};
    return WEFT_OK;
}

weft_status wf_qp_make(const wf_mlx5 *nic, struct ibv_pd *domain, int peer, uint32_t depth,
                       wf_qp *qp)
{
    const bool dc = peer < 0;
    *qp = (wf_qp){.peer = peer, .blocks = dc ? 2 : 1};
    WF_TRY(make_cq(nic, domain, depth, &qp->cq));
    /* Naming the operations keeps libmlx5 from sizing the slots for larger ones. */
    struct ibv_qp_init_attr_ex attributes = {
        .send_cq = qp->cq,
        .recv_cq = qp->cq,
        .cap = {.max_send_wr = depth, .max_send_sge = 1, .max_inline_data = 8},
        .qp_type = dc ? IBV_QPT_DRIVER : IBV_QPT_RC,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = domain,
        .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ |
                          IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD};
    /* Or small results would land in their completions. */
    struct mlx5dv_qp_init_attr more = {.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS |
                                                    (dc ? MLX5DV_QP_INIT_ATTR_MASK_DC : 0),
                                       .create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE,
                                       .dc_init_attr = {.dc_type = dc ? MLX5DV_DCTYPE_DCI : 0}};
    qp->qp = wf_verbs.make_qp(nic->context, &attributes, &more);
    WF_TRY(wf_verbs_made("mlx5dv_create_qp", qp->qp));
    WF_TRY(look_inside(qp, depth));
    return initialise(nic, qp->qp, !dc);
}

weft_status wf_qp_connect(const wf_mlx5 *nic, const wf_qp *qp, uint32_t number)
{
    const bool dc = qp->peer < 0;
    const wf_card *card = dc ? &nic->own : &nic->cards[qp->peer];
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_RTR,
                                     .path_mtu = (enum ibv_mtu)nic->mtu,
                                     .ah_attr = wf_path_to(nic, card),
                                     .dest_qp_num = number,
                                     .rq_psn = card->first_packet,
                                     .sq_psn = nic->own.first_packet,
                                     .max_dest_rd_atomic = nic->reads,
                                     .max_rd_atomic = nic->reads,
                                     .min_rnr_timer = RNR_TIMER,
                                     .timeout = nic->timeout,
                                     .retry_cnt = RETRIES,
                                     .rnr_retry = RETRIES};
    WF_TRY(move(qp->qp, &attributes,
                IBV_QP_AV | IBV_QP_PATH_MTU |
                    (dc ? 0
                        : IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                              IBV_QP_MIN_RNR_TIMER)));
    attributes.qp_state = IBV_QPS_RTS;
    return move(qp->qp, &attributes,
                IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                    IBV_QP_MAX_QP_RD_ATOMIC);
}

void wf_qp_destroy(wf_qp *qp)
{
    if (qp->qp)
        wf_verbs.free_qp(qp->qp);
    if (qp->cq)
        wf_verbs.free_cq(qp->cq);
    qp->qp = NULL;
    qp->cq = NULL;
}

weft_status wf_target_make(wf_mlx5 *nic)
{
    WF_TRY(make_cq(nic, nic->domain, 2, &nic->target_cq));
    nic->target_srq =
        wf_verbs.make_srq(nic->domain, &(struct ibv_srq_init_attr){.attr = {1, 1, 0}});
    WF_TRY(wf_verbs_made("ibv_create_srq", nic->target_srq));
    struct ibv_qp_init_attr_ex kind = {.send_cq = nic->target_cq,
                                       .recv_cq = nic->target_cq,
                                       .srq = nic->target_srq,
                                       .qp_type = IBV_QPT_DRIVER,
                                       .comp_mask = IBV_QP_INIT_ATTR_PD,
                                       .pd = nic->domain};
    struct mlx5dv_qp_init_attr more = {
        .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
        .dc_init_attr = {.dc_type = MLX5DV_DCTYPE_DCT, .dct_access_key = nic->own.dc_key}};
    nic->target = wf_verbs.make_qp(nic->context, &kind, &more);
    WF_TRY(wf_verbs_made("mlx5dv_create_qp for a DC target", nic->target));
    WF_TRY(initialise(nic, nic->target, true));
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_RTR,
                                     .path_mtu = (enum ibv_mtu)nic->own.mtu,
                                     .ah_attr = wf_path_to(nic, &nic->own),
                                     .min_rnr_timer = RNR_TIMER};
    WF_TRY(move(nic->target, &attributes, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER));
    /* It has a number only now. */
    nic->own.target = nic->target->qp_num;
    return WEFT_OK;
}

void wf_target_destroy(wf_mlx5 *nic)
{
    if (nic->target)
        wf_verbs.free_qp(nic->target);
    if (nic->target_srq)
        wf_verbs.free_srq(nic->target_srq);
    if (nic->target_cq)
        wf_verbs.free_cq(nic->target_cq);
    nic->target = NULL;
    nic->target_srq = NULL;
    nic->target_cq = NULL;
}
