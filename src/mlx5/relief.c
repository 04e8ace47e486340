/* After an error, a queue pair carries out nothing more. The host then goes through its requests in
 * its place: it drops those for lost ranks, and sends a DC queue's others through a spare. */
#include "mlx5/inside.h"
#include "team/verdict.h"

#include <string.h>

#define SPARE_DEPTH 32U
#define SLOT_WORDS (2 * WF_BLOCK_BYTES / 8)

typedef uint64_t slot[SLOT_WORDS];

weft_status wf_spare_make(wf_mlx5 *nic)
{
    wf_qp_destroy(&nic->spare);
    WF_TRY(wf_qp_make(nic, nic->domain, -1, SPARE_DEPTH, &nic->spare));
    return wf_qp_connect(nic, &nic->spare, 0);
}

/* Ends the peer's RC pairs too, so that nothing waits for retries, and nothing more of it lands. */
static void cut_off(wf_mlx5 *nic, int peer)
{
    nic->gone[peer] = true;
    for (const wf_wiring *wiring = nic->wirings; wiring && !nic->dc; wiring = wiring->next)
        for (size_t i = (size_t)peer; wiring->tended && i < wf_qp_count(wiring); i += wiring->count)
            if (wiring->pairs[i].qp)
                wf_verbs.modify_qp(wiring->pairs[i].qp,
                                   &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
}

/* For the reason in this thread's message. */
static void lose(wf_mlx5 *nic, int peer)
{
    if (nic->gone[peer])
        return;
    wf_say("%s lost rank %d: %s", nic->name, peer, weft_last_error());
    wf_note_loss(nic->team, peer, weft_last_error());
    cut_off(nic, peer);
}

void wf_mlx5_mourn(wf_mlx5 *nic)
{
    const wf_home *home = nic->team->home;
    const uint32_t tidings = home->board->tidings;
    for (int rank = 0; tidings != nic->tidings && rank < nic->size; rank++)
        /* A process that wakes up can hear itself. */
        if (!nic->gone[rank] && !wf_same_process(home, rank, nic->rank) &&
            wf_is_gone(home, rank, false)) {
            wf_latch_loss(nic->team, rank);
            cut_off(nic, rank);
        }
    nic->tidings = tidings;
}

/* The NIC still answers each request of a failed queue, and until then its slot is not free. */
static uint32_t flushed(const wf_qp *qp)
{
    return (wf_counter_in(wf_qp_latest(qp)) + qp->blocks) & WF_INDEX_MASK;
}

static void advance(const wf_qp *qp, uint32_t index)
{
    /* Pairs with the acquire in wf_reap. */
    wf_release(qp->seen.relief, WF_RELIEVED | (index & WF_INDEX_MASK));
}

static void drop(const wf_qp *qp, int peer, uint32_t end)
{
    /* Pairs with the acquire in wf_check_loss. */
    wf_release(qp->lost, (uint64_t)peer + 1);
    advance(qp, end);
}

/* Copies slots of a DC queue from `index` on, and returns how many. */
static uint32_t read_slots(const wf_mlx5 *nic, const wf_qp *qp, uint32_t index, slot *slots)
{
    const uint32_t start = index & (qp->real.ring_blocks - 1);
    uint32_t count = ((flushed(qp) - index) & WF_INDEX_MASK) / 2;
    count = count < SPARE_DEPTH ? count : SPARE_DEPTH;
    count = count < (qp->real.ring_blocks - start) / 2 ? count : (qp->real.ring_blocks - start) / 2;
    const uint64_t from = qp->real.ring + (uint64_t)start * WF_BLOCK_BYTES;
    if (!qp->ring_on_gpu || !count) {
        memcpy(slots, (const void *)from, count * sizeof(slot));
        return count;
    }
    wf_scope scope;
    weft_status status = wf_gpu_enter(nic->gpu, &scope);
    if (status == WEFT_OK)
        status = wf_gpu_read(nic->gpu, slots, from, count * sizeof(slot));
    wf_gpu_leave(&scope);
    if (status != WEFT_OK)
        weft_team_abort(nic->team, weft_last_error());
    return status == WEFT_OK ? count : 0;
}

static bool is_for(const wf_mlx5 *nic, const slot request, int peer)
{
    return memcmp(&request[2], nic->peers[peer].vector, sizeof nic->peers->vector) == 0;
}

/* A request that names no rank has been overwritten, and counts against this one. */
static int peer_of(const wf_mlx5 *nic, const slot request)
{
    for (int peer = 0; peer < nic->size; peer++)
        if (is_for(nic, request, peer))
            return peer;
    return nic->rank;
}

static void relay(wf_mlx5 *nic, slot *requests, uint32_t count)
{
    const wf_nic_queue *spare = &nic->spare.real;
    uint32_t index = wf_qp_published(&nic->spare);
    for (uint32_t i = 0; i < count; i++, index += 2) {
        uint64_t *words = requests[i];
        const uint32_t opcode = wf_big32((uint32_t)words[0]) & 0xff0000ff;
        words[0] = wf_fields(opcode | (index & WF_INDEX_MASK) << 8,
                             spare->number << 8 | (uint32_t)(words[0] >> 56));
        words[1] |= wf_fields(WF_NIC_SIGNALLED, 0);
        memcpy((char *)spare->ring + (size_t)(index & (spare->ring_blocks - 1)) * WF_BLOCK_BYTES,
               words, sizeof(slot));
    }
    wf_fence_device();
    wf_ring_bell(spare, 2, requests[count - 1][0]);
}

/* Returns whether the spare is free. What failed on it is dropped at the next turn. */
static bool end_relay(wf_mlx5 *nic)
{
    if (!nic->spare.qp)
        return false;
    if (wf_outcome_of(wf_qp_latest(&nic->spare)) == WF_NIC_FAILED) {
        wf_qp_explain(&nic->spare);
        lose(nic, nic->relayed_peer);
        if (wf_spare_make(nic) != WEFT_OK) {
            wf_qp_destroy(&nic->spare);
            weft_team_abort(nic->team, weft_last_error());
        }
    } else if (!wf_qp_is_idle(&nic->spare)) {
        return false;
    } else if (nic->relayed) {
        advance(nic->relayed, nic->relayed_end);
    }
    nic->relayed = NULL;
    return nic->spare.qp;
}

/* One run of requests for one peer. */
static void relieve_dc(wf_mlx5 *nic, wf_qp *qp)
{
    slot requests[SPARE_DEPTH];
    const bool is_free = end_relay(nic);
    const uint32_t index = (uint32_t)wf_load(qp->seen.relief);
    const uint32_t count = nic->relayed == qp ? 0 : read_slots(nic, qp, index, requests);
    if (!count)
        return;
    const int peer = peer_of(nic, requests[0]);
    uint32_t run = 1;
    while (run < count && is_for(nic, requests[run], peer))
        run++;
    if (nic->gone[peer]) {
        drop(qp, peer, index + 2 * run);
    } else if (is_free) {
        relay(nic, requests, run);
        nic->relayed = qp;
        nic->relayed_end = index + 2 * run;
        nic->relayed_peer = peer;
    }
}

bool wf_qp_relieve(wf_mlx5 *nic, wf_qp *qp)
{
    if (!wf_load(qp->seen.relief)) {
        if (wf_outcome_of(wf_qp_latest(qp)) != WF_NIC_FAILED)
            return false;
        slot requests[SPARE_DEPTH];
        const uint32_t index = wf_qp_explain(qp);
        if (nic->dc && !read_slots(nic, qp, index, requests))
            return false;
        lose(nic, nic->dc ? peer_of(nic, requests[0]) : qp->peer);
        advance(qp, index);
    }
    if (nic->dc)
        relieve_dc(nic, qp);
    else if (flushed(qp) != (wf_load(qp->seen.relief) & WF_INDEX_MASK))
        drop(qp, qp->peer, flushed(qp));
    return true;
}
