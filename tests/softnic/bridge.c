/* A libmlx5.so.1 for any RDMA device, such as Soft-RoCE. Every ibv_* call reaches the real
 * libibverbs. A thread decodes what is rung on an RC ring, posts it on the real queue pair, and
 * turns the real completions into CQEs. */
#include "ring.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define DEPTH 128 /* of the real queues, on which every request is signalled */
#define MOST_INLINE 512
#define NAP 100000

typedef struct bridged_cq {
    struct bridged_cq *next;
    struct ibv_cq *real;
    sn_completions queue;
    __be32 record[2];
} bridged_cq;

typedef struct bridged_qp {
    struct bridged_qp *next;
    struct ibv_qp *real;
    bridged_cq *cq;
    sn_ring ring;
    __be32 record[2];
    uint32_t posted;
    uint64_t life; /* the wr_id of the requests whose completions still count */
    bool ready, failed;
} bridged_qp;

static struct {
    __typeof__(ibv_modify_qp) *modify_qp;
    __typeof__(ibv_destroy_qp) *destroy_qp;
    __typeof__(ibv_destroy_cq) *destroy_cq;
    __typeof__(ibv_dealloc_pd) *dealloc_pd;
    __typeof__(ibv_close_device) *close_device;
} real;

/* The first is held while the thread starts or ends. It runs while there is a queue pair. */
static pthread_mutex_t running = PTHREAD_MUTEX_INITIALIZER, lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t thread;
static bridged_cq *cqs;
static bridged_qp *qps;

#define FIND(name) (*(void **)&real.name = dlsym(library, "ibv_" #name))

__attribute__((constructor)) static void find_real(void)
{
    void *library = dlopen("libibverbs.so.1", RTLD_NOW);
    if (!library || !FIND(modify_qp) || !FIND(destroy_qp) || !FIND(destroy_cq) ||
        !FIND(dealloc_pd) || !FIND(close_device))
        sn_die("%s", dlerror());
}

static uint8_t syndrome_of(enum ibv_wc_status status)
{
    switch (status) {
    case IBV_WC_SUCCESS:
        return 0;
    case IBV_WC_LOC_LEN_ERR:
        return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
    case IBV_WC_LOC_PROT_ERR:
        return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
    case IBV_WC_WR_FLUSH_ERR:
        return MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
    case IBV_WC_REM_INV_REQ_ERR:
        return MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR;
    case IBV_WC_REM_ACCESS_ERR:
        return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
    case IBV_WC_REM_OP_ERR:
        return MLX5_CQE_SYNDROME_REMOTE_OP_ERR;
    case IBV_WC_RETRY_EXC_ERR:
        return MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
    default:
        return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
    }
}

static void retire(bridged_qp *qp, uint8_t syndrome)
{
    if (syndrome && !qp->failed) {
        real.modify_qp(qp->real, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
        qp->failed = true;
        qp->life++;
    }
    sn_ring_retire(&qp->ring, &qp->cq->queue, syndrome);
}

static bool post(const bridged_qp *qp, const sn_request *request)
{
    struct ibv_sge data = {request->inlined ? (uintptr_t)request->inlined : request->local,
                           request->bytes, request->lkey};
    struct ibv_send_wr *refused;
    struct ibv_send_wr work = {.wr_id = qp->life,
                               .sg_list = &data,
                               .num_sge = request->bytes != 0,
                               .send_flags = IBV_SEND_SIGNALED};
    work.send_flags |= request->fenced ? IBV_SEND_FENCE : 0;
    work.send_flags |= request->inlined ? IBV_SEND_INLINE : 0;
    if (sn_is_atomic(request->opcode)) {
        bool adds = request->opcode == MLX5_OPCODE_ATOMIC_FA;
        work.opcode = adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP;
        work.wr.atomic.remote_addr = request->remote;
        work.wr.atomic.rkey = request->rkey;
        work.wr.atomic.compare_add = adds ? request->operands.value : request->operands.compare;
        work.wr.atomic.swap = request->operands.value;
    } else {
        bool reads = request->opcode == MLX5_OPCODE_RDMA_READ;
        work.opcode = reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;
        work.wr.rdma.remote_addr = request->remote;
        work.wr.rdma.rkey = request->rkey;
    }
    return ibv_post_send(qp->real, &work, &refused) == 0;
}

/* Returns whether it did anything. */
static bool serve(bridged_qp *qp)
{
    sn_ring *ring = &qp->ring;
    uint32_t before = ring->retired + qp->posted;
    struct ibv_wc done;
    sn_ring_fetch(ring, qp->ready);
    while (ibv_poll_cq(qp->cq->real, 1, &done) > 0)
        if (done.wr_id == qp->life)
            retire(qp, syndrome_of(done.status));
    for (; !qp->failed && qp->posted != ring->taken && qp->posted - ring->retired < DEPTH;
         qp->posted++) {
        sn_request *request = sn_request_at(ring, qp->posted);
        bool is_nop = request->opcode == MLX5_OPCODE_NOP;
        if (!request->syndrome && !is_nop && (sn_is_masked(request->opcode) || !post(qp, request)))
            request->syndrome = MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
        if (!request->syndrome && !is_nop)
            continue;
        /* It has no real completion, so it ends here, in its turn. */
        if (qp->posted != ring->retired)
            break;
        retire(qp, request->syndrome);
    }
    while (qp->failed && ring->retired != ring->taken)
        retire(qp, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
    return ring->retired + qp->posted != before;
}

static void *run(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&lock);
        bool ended = !qps, worked = false;
        for (bridged_qp *qp = qps; qp; qp = qp->next)
            worked |= serve(qp);
        pthread_mutex_unlock(&lock);
        if (ended)
            return unused;
        if (!worked)
            nanosleep(&(struct timespec){0, NAP}, NULL);
    }
}

/* These two need the lock. They return the end of the list for what is not the bridge's. */
static bridged_cq **find_cq(const struct ibv_cq *cq)
{
    bridged_cq **link = &cqs;
    while (*link && (*link)->real != cq)
        link = &(*link)->next;
    return link;
}

static bridged_qp **find_qp(const struct ibv_qp *qp)
{
    bridged_qp **link = &qps;
    while (*link && (*link)->real != qp)
        link = &(*link)->next;
    return link;
}

static void *new_pages(size_t bytes)
{
    size_t page = (size_t)getpagesize();
    void *made = aligned_alloc(page, sn_round_up(bytes, page));
    if (!made)
        sn_die("out of memory");
    return memset(made, 0, bytes);
}

bool mlx5dv_is_supported(struct ibv_device *device)
{
    return device != NULL;
}

int mlx5dv_query_device(struct ibv_context *ctx_in, struct mlx5dv_context *attrs_out)
{
    (void)ctx_in;
    (void)attrs_out;
    return EOPNOTSUPP;
}

struct ibv_cq_ex *mlx5dv_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *cq_attr,
                                   struct mlx5dv_cq_init_attr *mlx5_cq_attr)
{
    uint32_t count = sn_completions_size(cq_attr, mlx5_cq_attr);
    if (!count || cq_attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) {
        errno = count ? EOPNOTSUPP : EINVAL;
        return NULL;
    }
    struct ibv_cq *made = ibv_create_cq(context, 2 * DEPTH, cq_attr->cq_context, NULL, 0);
    if (!made)
        return NULL;
    bridged_cq *cq = sn_new(sizeof *cq);
    cq->real = made;
    cq->queue.entries = new_pages(count * sizeof(struct mlx5_cqe64));
    cq->queue.record = cq->record;
    cq->queue.count = count;
    sn_completions_start(&cq->queue, cq_attr);
    pthread_mutex_lock(&lock);
    cq->next = cqs;
    cqs = cq;
    pthread_mutex_unlock(&lock);
    /* The two begin alike, and the caller needs nothing beyond that. */
    return (struct ibv_cq_ex *)made;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    pthread_mutex_lock(&lock);
    bridged_cq **link = find_cq(cq), *gone = *link;
    int error = real.destroy_cq(cq);
    if (!error && gone) {
        *link = gone->next;
        free(gone->queue.entries);
        free(gone);
    }
    pthread_mutex_unlock(&lock);
    return error;
}

static void add_qp(bridged_qp *qp)
{
    sigset_t all, before;
    pthread_mutex_lock(&running);
    pthread_mutex_lock(&lock);
    qp->cq = *find_cq(qp->real->send_cq);
    for (const bridged_qp *other = qps; other; other = other->next)
        if (other->cq == qp->cq)
            qp->cq = NULL;
    if (!qp->cq)
        sn_die("the bridge needs a CQ of mlx5dv_create_cq for each QP");
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (!qps && pthread_create(&thread, NULL, run, NULL) != 0)
        sn_die("cannot start the bridge's thread");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    qp->next = qps;
    qps = qp;
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&running);
}

struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *qp_attr,
                                struct mlx5dv_qp_init_attr *mlx5_qp_attr)
{
    if (qp_attr->qp_type != IBV_QPT_RC ||
        (mlx5_qp_attr && mlx5_qp_attr->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_DC)) {
        errno = EOPNOTSUPP;
        return NULL;
    }
    uint32_t blocks = sn_ring_size(qp_attr, false);
    if (!blocks || !(qp_attr->comp_mask & IBV_QP_INIT_ATTR_PD) || qp_attr->pd->context != context) {
        errno = EINVAL;
        return NULL;
    }
    struct ibv_qp_init_attr plain = {.qp_context = qp_attr->qp_context,
                                     .send_cq = qp_attr->send_cq,
                                     .recv_cq = qp_attr->recv_cq,
                                     .srq = qp_attr->srq,
                                     .cap = {DEPTH, qp_attr->cap.max_recv_wr, 1, 1, MOST_INLINE},
                                     .qp_type = IBV_QPT_RC};
    struct ibv_qp *made = ibv_create_qp(qp_attr->pd, &plain);
    if (!made)
        return NULL;
    bridged_qp *qp = sn_new(sizeof *qp);
    qp->real = made;
    qp->ring = (sn_ring){.qpn = made->qp_num,
                         .blocks = blocks,
                         .memory = new_pages((size_t)blocks * MLX5_SEND_WQE_BB),
                         .record = qp->record,
                         .doorbell = new_pages(sizeof(uint64_t))};
    sn_ring_start(&qp->ring);
    add_qp(qp);
    return made;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    pthread_mutex_lock(&lock);
    bridged_qp *ours = *find_qp(qp);
    int error = real.modify_qp(qp, attr, attr_mask);
    if (!error && ours && attr_mask & IBV_QP_STATE) {
        ours->ready |= attr->qp_state == IBV_QPS_RTS;
        ours->failed = attr->qp_state == IBV_QPS_ERR;
        ours->life += attr->qp_state == IBV_QPS_ERR || attr->qp_state == IBV_QPS_RESET;
        if (attr->qp_state == IBV_QPS_RESET) {
            sn_ring_reset(&ours->ring);
            ours->posted = 0;
            ours->ready = false;
        }
    }
    pthread_mutex_unlock(&lock);
    return error;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    pthread_mutex_lock(&running);
    pthread_mutex_lock(&lock);
    bridged_qp **link = find_qp(qp), *gone = *link;
    int error = real.destroy_qp(qp);
    if (!error && gone) {
        *link = gone->next;
        sn_ring_end(&gone->ring);
        free(gone->ring.memory);
        free(gone->ring.doorbell);
        free(gone);
    }
    bool was_last = gone && !qps;
    pthread_mutex_unlock(&lock);
    if (was_last)
        pthread_join(thread, NULL);
    pthread_mutex_unlock(&running);
    return error;
}

int mlx5dv_init_obj(struct mlx5dv_obj *obj, uint64_t obj_type)
{
    pthread_mutex_lock(&lock);
    const bridged_qp *qp = obj_type & MLX5DV_OBJ_QP ? *find_qp(obj->qp.in) : NULL;
    const bridged_cq *cq = obj_type & MLX5DV_OBJ_CQ ? *find_cq(obj->cq.in) : NULL;
    if (qp)
        sn_ring_describe(&qp->ring, obj->qp.out);
    if (cq)
        sn_completions_describe(&cq->queue, obj->cq.out);
    pthread_mutex_unlock(&lock);
    return obj_type == ((qp ? MLX5DV_OBJ_QP : 0U) | (cq ? MLX5DV_OBJ_CQ : 0U)) ? 0 : EOPNOTSUPP;
}

/* The kernel cleans up after a context, so a teardown that leaves something shows only here. */
int ibv_dealloc_pd(struct ibv_pd *pd)
{
    int error = real.dealloc_pd(pd);
    if (error)
        sn_die("ibv_dealloc_pd: %s", strerror(error));
    return 0;
}

int ibv_close_device(struct ibv_context *context)
{
    pthread_mutex_lock(&lock);
    for (const bridged_cq *cq = cqs; cq; cq = cq->next)
        if (cq->real->context == context)
            sn_die("ibv_close_device: one of the context's CQs is still alive");
    pthread_mutex_unlock(&lock);
    return real.close_device(context);
}
