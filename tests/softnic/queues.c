/* Makes and destroys completion queues, queue pairs, shared receive queues and address handles. */
#include "inside.h"

typedef struct shared_queue {
    struct ibv_srq srq;
    int users;
} shared_queue;

static void free_cq(sn_cq *cq)
{
    sn_buffer_free(&cq->record);
    sn_buffer_free(&cq->entries);
    free(cq);
}

struct ibv_cq_ex *mlx5dv_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *cq_attr,
                                   struct mlx5dv_cq_init_attr *mlx5_cq_attr)
{
    if (sn_fails(__func__))
        return NULL;
    if (!mlx5dv_is_supported(context->device))
        return sn_refuse(EOPNOTSUPP);
    uint32_t count = sn_completions_size(cq_attr, mlx5_cq_attr);
    bool has_parent = cq_attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD;
    struct ibv_pd *parent = has_parent ? cq_attr->parent_domain : NULL;
    if (!count || (has_parent && (!parent || &((sn_domain *)parent)->protection->pd == parent)))
        return sn_refuse(EINVAL);
    sn_cq *cq = sn_new(sizeof *cq);
    int error =
        sn_buffer_make(&cq->entries, parent, count * sizeof(struct mlx5_cqe64), MLX5DV_RES_TYPE_CQ);
    if (!error)
        error = sn_buffer_make(&cq->record, parent, 2 * sizeof(__be32), MLX5DV_RES_TYPE_DBR);
    if (error) {
        free_cq(cq);
        return sn_refuse(error);
    }
    cq->cq.context = context;
    cq->cq.cq_context = cq_attr->cq_context;
    cq->cq.cqe = (int)count - 1;
    cq->parent = parent;
    cq->queue = (sn_completions){cq->entries.memory, cq->record.memory, .count = count};
    sn_completions_start(&cq->queue, cq_attr);
    sn_count(context, SOFTNIC_CQS, 1);
    SN_LOCK();
    if (parent)
        ((sn_domain *)parent)->users++;
    return &cq->cq;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    sn_cq *ours = (sn_cq *)cq;
    {
        SN_LOCK();
        if (ours->users)
            return errno = EBUSY;
        if (ours->parent)
            ((sn_domain *)ours->parent)->users--;
    }
    sn_count(ours->cq.context, SOFTNIC_CQS, -1);
    free_cq(ours);
    return 0;
}

/* SOFTNIC_KINDS for one that libmlx5 would refuse. */
static softnic_kind kind_of(const struct ibv_qp_init_attr_ex *attributes,
                            const struct mlx5dv_qp_init_attr *direct)
{
    uint32_t listed = attributes->comp_mask & ~(uint32_t)IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    if (listed != IBV_QP_INIT_ATTR_PD || !attributes->pd || !attributes->recv_cq)
        return SOFTNIC_KINDS;
    uint32_t flags = direct && direct->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS
                         ? direct->create_flags
                         : 0;
    bool dc = direct && direct->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_DC;
    if (attributes->qp_type != (dc ? IBV_QPT_DRIVER : IBV_QPT_RC))
        return SOFTNIC_KINDS;
    if (dc && direct->dc_init_attr.dc_type == MLX5DV_DCTYPE_DCT)
        return attributes->srq && listed == attributes->comp_mask ? SOFTNIC_DCTS : SOFTNIC_KINDS;
    if (flags != MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE && (flags || attributes->sq_sig_all))
        sn_die("mlx5dv_create_qp: these flags, and replies that land in a CQE, are not modelled");
    if (!attributes->send_cq)
        return SOFTNIC_KINDS;
    if (!dc)
        return SOFTNIC_RCS;
    return direct->dc_init_attr.dc_type == MLX5DV_DCTYPE_DCI && !attributes->cap.max_recv_wr &&
                   !attributes->cap.max_recv_sge
               ? SOFTNIC_DCIS
               : SOFTNIC_KINDS;
}

static void read_gpu_ring(sn_ring *ring, void *to, const void *from, size_t bytes)
{
    const sn_qp *qp = (sn_qp *)((char *)ring - offsetof(sn_qp, ring));
    if (!sn_peek(qp->memory.place, to, (uintptr_t)from, bytes))
        sn_die("QP %#x: its ring, in GPU memory at %p, cannot be read", ring->qpn, from);
}

/* A receive ring would come first in the same buffer. */
static size_t receive_bytes(const struct ibv_qp_init_attr_ex *attributes)
{
    if (attributes->srq || !attributes->cap.max_recv_wr)
        return 0;
    size_t bytes = MLX5_SEND_WQE_BB, pointers = attributes->cap.max_recv_sge;
    while (bytes <
           sizeof(struct mlx5_wqe_data_seg) * (pointers + !pointers) * attributes->cap.max_recv_wr)
        bytes *= 2;
    return bytes;
}

static int make_ring(sn_qp *qp, struct ibv_qp_init_attr_ex *attributes)
{
    sn_ring *ring = &qp->ring;
    size_t lead = receive_bytes(attributes);
    ring->dc = qp->kind == SOFTNIC_DCIS;
    ring->blocks = sn_ring_size(attributes, ring->dc);
    if (!ring->blocks)
        return EINVAL;
    int error = sn_buffer_make(&qp->memory, qp->qp.pd,
                               lead + (size_t)ring->blocks * MLX5_SEND_WQE_BB, MLX5DV_RES_TYPE_QP);
    if (!error)
        error = sn_buffer_make(&qp->record, qp->qp.pd, 2 * sizeof(__be32), MLX5DV_RES_TYPE_DBR);
    if (error)
        return error;
    ring->memory = (uint8_t *)qp->memory.memory + lead;
    ring->record = qp->record.memory;
    ring->read = qp->memory.on_gpu ? read_gpu_ring : NULL;
    ring->doorbell = sn_take_doorbell(qp->qp.context, qp->memory.place.gpu);
    if (!ring->doorbell)
        return ENOMEM;
    sn_ring_start(ring);
    return 0;
}

static void free_qp(sn_qp *qp)
{
    sn_return_doorbell(qp->qp.context, qp->ring.doorbell);
    sn_ring_end(&qp->ring);
    sn_buffer_free(&qp->record);
    sn_buffer_free(&qp->memory);
    free(qp);
}

static void count_uses(const struct ibv_qp *qp, int change)
{
    ((sn_domain *)qp->pd)->users += change;
    ((sn_cq *)qp->recv_cq)->users += change;
    if (qp->send_cq)
        ((sn_cq *)qp->send_cq)->users += change;
    if (qp->srq)
        ((shared_queue *)qp->srq)->users += change;
}

struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *qp_attr,
                                struct mlx5dv_qp_init_attr *mlx5_qp_attr)
{
    if (sn_fails(__func__))
        return NULL;
    softnic_kind kind = kind_of(qp_attr, mlx5_qp_attr);
    if (kind == SOFTNIC_KINDS || qp_attr->pd->context != context)
        return sn_refuse(EINVAL);
    if (!mlx5dv_is_supported(context->device) || (kind != SOFTNIC_RCS && sn_settings().no_dc))
        return sn_refuse(EOPNOTSUPP);
    sn_qp *qp = sn_new(sizeof *qp);
    qp->kind = kind;
    qp->qp = (struct ibv_qp){.context = context,
                             .qp_context = qp_attr->qp_context,
                             .pd = qp_attr->pd,
                             .send_cq = qp_attr->send_cq,
                             .recv_cq = qp_attr->recv_cq,
                             .srq = qp_attr->srq,
                             .qp_type = qp_attr->qp_type};
    int error = kind == SOFTNIC_DCTS ? 0 : make_ring(qp, qp_attr);
    if (error) {
        free_qp(qp);
        return sn_refuse(error);
    }
    sn_count(context, kind, 1);
    SN_LOCK();
    if (kind == SOFTNIC_DCTS)
        qp->dc_key = mlx5_qp_attr->dc_init_attr.dct_access_key;
    else
        qp->qp.qp_num = qp->ring.qpn = sn_number();
    qp->life = sn_number();
    count_uses(&qp->qp, 1);
    qp->next = sn.qps;
    sn.qps = qp;
    return &qp->qp;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    sn_qp *ours = (sn_qp *)qp, **link = &sn.qps;
    {
        SN_LOCK();
        while (*link != ours)
            link = &(*link)->next;
        *link = ours->next;
        count_uses(qp, -1);
    }
    sn_count(qp->context, ours->kind, -1);
    free_qp(ours);
    return 0;
}

sn_qp *sn_find_qp(uint32_t qpn)
{
    sn_qp *qp = sn.qps;
    while (qp && qp->qp.qp_num != qpn)
        qp = qp->next;
    return qp;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    if (sn_fails(__func__))
        return NULL;
    if (srq_init_attr->attr.max_wr >= SN_MOST_BLOCKS)
        return sn_refuse(EINVAL);
    shared_queue *made = sn_new(sizeof *made);
    made->srq.context = pd->context;
    made->srq.pd = pd;
    sn_count(pd->context, SOFTNIC_SRQS, 1);
    SN_LOCK();
    ((sn_domain *)pd)->protection->users++;
    return &made->srq;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    {
        SN_LOCK();
        if (((shared_queue *)srq)->users)
            return errno = EBUSY;
        ((sn_domain *)srq->pd)->protection->users--;
    }
    sn_count(srq->context, SOFTNIC_SRQS, -1);
    free(srq);
    return 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    struct mlx5_wqe_av av;
    if (sn_fails(__func__))
        return NULL;
    {
        SN_LOCK();
        int error = sn_make_av(attr, &av);
        if (error)
            return sn_refuse(error);
        ((sn_domain *)pd)->protection->users++;
    }
    sn_ah *made = sn_new(sizeof *made);
    *made = (sn_ah){{.context = pd->context, .pd = pd}, av};
    sn_count(pd->context, SOFTNIC_AHS, 1);
    return &made->ah;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
    sn_count(ah->context, SOFTNIC_AHS, -1);
    SN_LOCK();
    ((sn_domain *)ah->pd)->protection->users--;
    free(ah);
    return 0;
}

int mlx5dv_init_obj(struct mlx5dv_obj *obj, uint64_t obj_type)
{
    if (sn_fails(__func__))
        return errno;
    if (obj_type & ~(uint64_t)(MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ | MLX5DV_OBJ_AH))
        sn_die("mlx5dv_init_obj: only QPs, CQs and address handles are modelled");
    if (obj_type & MLX5DV_OBJ_QP) {
        const sn_qp *qp = (sn_qp *)obj->qp.in;
        if (qp->kind == SOFTNIC_DCTS)
            sn_die("mlx5dv_init_obj: a DCT has no doorbell, and libmlx5 would crash");
        sn_ring_describe(&qp->ring, obj->qp.out);
    }
    if (obj_type & MLX5DV_OBJ_CQ)
        sn_completions_describe(&((sn_cq *)obj->cq.in)->queue, obj->cq.out);
    if (obj_type & MLX5DV_OBJ_AH)
        *obj->ah.out = (struct mlx5dv_ah){.av = &((sn_ah *)obj->ah.in)->av};
    return 0;
}
