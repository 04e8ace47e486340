/* How far a queue has got, as the host can tell from its doorbell and its completions. */
#include "mlx5/inside.h"

uint32_t wf_qp_published(const wf_qp *qp)
{
    if (qp->seen.record)
        return wf_big32((uint32_t)wf_acquire_small(qp->real.record, 4)) & WF_INDEX_MASK;
    const uint64_t head = wf_acquire(qp->seen.bell);
    return head ? (wf_index_of(head) + qp->blocks) & WF_INDEX_MASK : 0;
}

bool wf_qp_pass_on(wf_qp *qp)
{
    const uint64_t head = qp->seen.record ? qp->heard : wf_acquire(qp->seen.bell);
    if (head == qp->heard)
        return false;
    qp->heard = head;
    wf_ring_bell(&qp->real, qp->blocks, head);
    return true;
}

/* The latest is the last one of the first entry's lap. */
uint64_t wf_qp_latest(const wf_qp *qp)
{
    for (;;) {
        const uint64_t first = wf_acquire(wf_completion_at(&qp->real, 0));
        uint64_t latest = first;
        for (uint32_t at = 0, step = qp->real.completion_count / 2; step; step /= 2) {
            const uint64_t word = wf_acquire(wf_completion_at(&qp->real, at + step));
            if (wf_outcome_of(word) != WF_NIC_UNWRITTEN && wf_lap_of(word) == wf_lap_of(first)) {
                at += step;
                latest = word;
            }
        }
        if (wf_acquire(wf_completion_at(&qp->real, 0)) == first)
            return latest;
    }
}

bool wf_qp_has_passed(const wf_qp *qp, uint32_t index)
{
    uint32_t done = qp->seen.relief ? (uint32_t)wf_acquire(qp->seen.relief) : 0;
    if (!done) {
        const uint64_t latest = wf_qp_latest(qp);
        if (wf_outcome_of(latest) == WF_NIC_COMPLETED)
            done = wf_counter_in(latest) + qp->blocks;
        else if (wf_outcome_of(latest) != WF_NIC_UNWRITTEN)
            return false;
    }
    const uint32_t published = wf_qp_published(qp);
    return ((published - done) & WF_INDEX_MASK) <= ((published - index) & WF_INDEX_MASK);
}

bool wf_qp_is_idle(const wf_qp *qp)
{
    return !qp->qp || wf_qp_has_passed(qp, wf_qp_published(qp));
}

static const char *words_for(uint8_t syndrome)
{
    switch (syndrome) {
    case MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR:
        return "it does not answer; it has died, or the link is down";
    case MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR:
        return "it refused an access; has it freed the window?";
    case MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR:
        return "it refused a request as invalid";
    case MLX5_CQE_SYNDROME_REMOTE_OP_ERR:
        return "it could not reach its memory";
    case MLX5_CQE_SYNDROME_LOCAL_PROT_ERR:
        return "this rank's NIC could not reach the local memory";
    case MLX5_CQE_SYNDROME_WR_FLUSH_ERR:
        return "its queue was shut down";
    default:
        return "a request to it failed";
    }
}

/* No completion is overwritten before the host has let the queue go on. */
uint32_t wf_qp_explain(const wf_qp *qp)
{
    uint64_t first = wf_completion_at(&qp->real, 0);
    bool found = false;
    for (uint32_t i = 0; i < qp->real.completion_count; i++) {
        const uint64_t at = wf_completion_at(&qp->real, i), word = wf_acquire(at);
        if (wf_outcome_of(word) == WF_NIC_FAILED &&
            (!found || (int16_t)(wf_counter_in(word) - wf_counter_in(wf_load(first))) < 0)) {
            first = at;
            found = true;
        }
    }
    const struct mlx5_err_cqe *error = (const void *)(first + 8 - WF_BLOCK_BYTES);
    wf_say("%s (syndrome 0x%02x, vendor 0x%02x)", words_for(error->syndrome), error->syndrome,
           error->vendor_err_synd);
    return wf_counter_in(wf_load(first));
}
