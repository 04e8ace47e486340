/* ibv_modify_qp, with Linux's rules for each kind of queue pair. */
#include "inside.h"

enum {
    ACCESS = IBV_QP_ACCESS_FLAGS,
    PLACE = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
    RNR = IBV_QP_MIN_RNR_TIMER,
    PATH = IBV_QP_AV | IBV_QP_PATH_MTU,
    RECEIVING = IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC,
    SENDING = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
              IBV_QP_MAX_QP_RD_ATOMIC,
    RUNNING = IBV_QP_CUR_STATE | ACCESS | RNR
};

static const struct {
    softnic_kind kind;
    enum ibv_qp_state from, to;
    int required, optional;
} steps[] = {
    {SOFTNIC_RCS, IBV_QPS_RESET, IBV_QPS_INIT, PLACE | ACCESS, 0},
    {SOFTNIC_RCS, IBV_QPS_INIT, IBV_QPS_INIT, 0, PLACE | ACCESS},
    {SOFTNIC_RCS, IBV_QPS_INIT, IBV_QPS_RTR, PATH | RECEIVING | RNR, ACCESS | IBV_QP_PKEY_INDEX},
    {SOFTNIC_RCS, IBV_QPS_RTR, IBV_QPS_RTS, SENDING, RUNNING},
    {SOFTNIC_RCS, IBV_QPS_RTS, IBV_QPS_RTS, 0, RUNNING},
    {SOFTNIC_DCIS, IBV_QPS_RESET, IBV_QPS_INIT, PLACE, 0},
    {SOFTNIC_DCIS, IBV_QPS_INIT, IBV_QPS_INIT, 0, PLACE},
    {SOFTNIC_DCIS, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QP_PATH_MTU, IBV_QP_PKEY_INDEX | IBV_QP_AV},
    {SOFTNIC_DCIS, IBV_QPS_RTR, IBV_QPS_RTS, SENDING, RNR},
    {SOFTNIC_DCIS, IBV_QPS_RTS, IBV_QPS_RTS, 0, RNR},
    {SOFTNIC_DCTS, IBV_QPS_RESET, IBV_QPS_INIT, PLACE | ACCESS, 0},
    {SOFTNIC_DCTS, IBV_QPS_INIT, IBV_QPS_RTR, PATH | RNR, 0},
};

/* A DCT has no way out of RTR but to be destroyed. */
static bool is_step(const sn_qp *qp, enum ibv_qp_state to, int mask)
{
    if (qp->kind != SOFTNIC_RCS && !(mask & IBV_QP_STATE))
        return false;
    mask &= ~IBV_QP_STATE;
    if (to == IBV_QPS_RESET || to == IBV_QPS_ERR)
        return qp->kind != SOFTNIC_DCTS && !mask &&
               (to == IBV_QPS_RESET || qp->state != IBV_QPS_RESET);
    for (size_t i = 0; i < SN_COUNT(steps); i++)
        if (steps[i].kind == qp->kind && steps[i].from == qp->state && steps[i].to == to)
            return (mask & ~steps[i].optional) == steps[i].required;
    return false;
}

static int check_values(const sn_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
    if ((mask & IBV_QP_PORT && !sn_is_port(attr->port_num)) ||
        (mask & IBV_QP_PKEY_INDEX && attr->pkey_index) ||
        (mask & IBV_QP_AV && attr->ah_attr.port_num != qp->port) ||
        (mask & IBV_QP_PATH_MTU &&
         (attr->path_mtu < IBV_MTU_256 || attr->path_mtu > IBV_MTU_4096)) ||
        (mask & IBV_QP_MAX_QP_RD_ATOMIC && attr->max_rd_atomic > SN_MOST_READS) ||
        (mask & IBV_QP_MAX_DEST_RD_ATOMIC && attr->max_dest_rd_atomic > SN_MOST_READS) ||
        (mask & IBV_QP_DEST_QPN && attr->dest_qp_num >> 24))
        return EINVAL;
    if (mask & ACCESS && attr->qp_access_flags & IBV_ACCESS_REMOTE_ATOMIC && sn.settings.no_atomics)
        return EOPNOTSUPP;
    return 0;
}

void sn_stop_qp(sn_qp *qp, enum ibv_qp_state state)
{
    qp->state = state;
    qp->life = sn_number();
    qp->messages = qp->fetches = 0;
    qp->flying = qp->held_until = 0;
    if (state == IBV_QPS_RESET) {
        sn_ring_reset(&qp->ring);
        qp->cursor = 0;
        qp->has_sent = false;
    }
}

static void enter_state(sn_qp *qp, enum ibv_qp_state to)
{
    if (to == IBV_QPS_RTS && !qp->has_sent) {
        /* The NIC's thread may not have looked yet. */
        sn_ring_fetch(&qp->ring, false);
        if (__atomic_load_n(&qp->ring.record[MLX5_SND_DBR], __ATOMIC_RELAXED))
            sn_die("QP %#x: its record is not zero at RTS; libmlx5 does not clear an allocator's",
                   qp->ring.qpn);
        qp->has_sent = true;
    }
    if (to == IBV_QPS_RTR && qp->kind == SOFTNIC_DCTS)
        qp->qp.qp_num = sn_number();
    if (to == IBV_QPS_RESET || to == IBV_QPS_ERR)
        sn_stop_qp(qp, to);
    qp->state = qp->qp.state = to;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    sn_qp *ours = (sn_qp *)qp;
    bool moves = attr_mask & IBV_QP_STATE;
    if (!(moves && attr->qp_state == IBV_QPS_ERR) && sn_fails(__func__))
        return errno;
    SN_LOCK();
    enum ibv_qp_state to = moves ? attr->qp_state : ours->state;
    struct mlx5_wqe_av av = {0};
    int error = is_step(ours, to, attr_mask) ? check_values(ours, attr, attr_mask) : EINVAL;
    if (!error && attr_mask & IBV_QP_AV)
        error = sn_make_av(&attr->ah_attr, &av);
    if (error)
        return errno = error;
    if (attr_mask & IBV_QP_AV)
        ours->peer = sn_resolve(&av);
    if (attr_mask & IBV_QP_PORT)
        ours->port = attr->port_num;
    if (attr_mask & ACCESS)
        ours->access = attr->qp_access_flags;
    if (attr_mask & IBV_QP_PATH_MTU)
        ours->mtu = attr->path_mtu;
    if (attr_mask & IBV_QP_DEST_QPN) {
        ours->peer_qpn = attr->dest_qp_num;
        ours->receive_psn = attr->rq_psn;
        ours->reads_in = attr->max_dest_rd_atomic;
    }
    if (attr_mask & IBV_QP_SQ_PSN)
        ours->send_psn = attr->sq_psn;
    enter_state(ours, to);
    return 0;
}
