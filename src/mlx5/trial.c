/* Before the route is used, each rank writes to, updates and reads the next one's memory, and
 * checks what comes back: from the CPU, and then from its GPU. */
#include "mlx5/inside.h"

#include <string.h>

#define DEPTH 16U
#define LONGEST_TRIAL (10 * WF_SECOND)
#define WORDS 8U
/* The mat's first line is for flushes. */
#define TARGET WF_LINE_BYTES

typedef struct scratch {
    uint64_t requests[DEPTH][2 * WF_BLOCK_BYTES / 8];
    uint64_t pattern[WORDS + 1];
    uint64_t back[WORDS + 1];
    uint64_t fetched[2];
} scratch;

typedef struct trial {
    wf_mlx5 *nic;
    struct ibv_mr *region;
    wf_wiring *wiring;
    int next;
    /* What is being posted. */
    wf_qp *qp;
    uint32_t first, count;
    uint64_t head;
} trial;

static scratch *scratch_of(const trial *t)
{
    return (scratch *)t->nic->scratch.base;
}

static void add_to(trial *t, uint64_t remote, uint32_t key, wf_request request)
{
    request.remote = remote;
    request.remote_key = key;
    request.local_key = t->region->lkey;
    request.flags |= WF_NIC_SIGNALLED;
    t->head = wf_encode((uint64_t)scratch_of(t)->requests +
                            (uint64_t)t->count * t->qp->blocks * WF_BLOCK_BYTES,
                        t->qp->real.number, t->first + t->count * t->qp->blocks,
                        t->nic->dc ? t->nic->peers[t->next].vector : NULL, &request);
    t->count++;
}

static void add(trial *t, uint32_t word, wf_request request)
{
    const wf_card *card = &t->nic->cards[t->next];
    add_to(t, card->mat + TARGET + 8 * (uint64_t)word, card->mat_key, request);
    if (card->flush == WF_BY_HDP && request.opcode != WF_NIC_READ)
        add_to(
            t, card->flush_at, card->flush_key,
            (wf_request){.opcode = WF_NIC_WRITE, .flags = WF_NIC_INLINE, .first = 1, .bytes = 4});
}

static weft_status begin(trial *t, bool on_gpu)
{
    t->qp = &wf_qps_of(t->wiring, on_gpu, 0)[(uint32_t)t->next % t->wiring->count];
    t->first = wf_qp_published(t->qp);
    t->count = 0;
    memset(scratch_of(t), 0, sizeof(scratch));
    return wf_random(scratch_of(t)->pattern, sizeof scratch_of(t)->pattern);
}

static weft_status post(trial *t, bool on_gpu)
{
    const wf_gpu *gpu = t->nic->gpu;
    wf_nic_queue queue = t->qp->seen;
    uint64_t from = t->nic->scratch.base,
             bytes = (uint64_t)t->count * t->qp->blocks * WF_BLOCK_BYTES;
    uint64_t blocks = t->qp->blocks;
    queue.ring += (uint64_t)t->first * WF_BLOCK_BYTES;
    if (!on_gpu) {
        wf_post_encoded(&queue, from, bytes, t->qp->blocks, t->head);
        return WEFT_OK;
    }
    wf_scope scope;
    WF_TRY(wf_gpu_enter(gpu, &scope));
    weft_status status =
        WF_CU(LaunchKernel, gpu->kernels[1][WF_KERNEL_BELL], 1, 1, 1, 1, 1, 1, 0, gpu->stream,
              (void *[]){&queue, &from, &bytes, &blocks, &t->head}, NULL);
    if (status == WEFT_OK)
        status = WF_CU(StreamSynchronize, gpu->stream);
    wf_gpu_leave(&scope);
    return status;
}

/* Within a third of the timeout, so that the others are still there for the vote. */
static weft_status run(trial *t, bool on_gpu)
{
    const weft_team *team = t->nic->team;
    const uint64_t limit = team->timeout / 3 < LONGEST_TRIAL ? team->timeout / 3 : LONGEST_TRIAL;
    add(t, 0,
        (wf_request){.opcode = WF_NIC_READ,
                     .flags = WF_NIC_FENCED,
                     .local = (uint64_t)scratch_of(t)->back,
                     .bytes = sizeof scratch_of(t)->back});
    WF_TRY(post(t, on_gpu));
    wf_qp_pass_on(t->qp);
    for (wf_stopwatch watch = {0}; !wf_qp_is_idle(t->qp); wf_back_off(watch.waited)) {
        WF_TRY(wf_check_aborted(team));
        if (wf_outcome_of(wf_qp_latest(t->qp)) == WF_NIC_FAILED) {
            wf_qp_explain(t->qp);
            return WEFT_SYSTEM_ERROR;
        }
        if (wf_lap(&watch) >= limit)
            return wf_fail(WEFT_SYSTEM_ERROR,
                           "nothing completed in %.1f s; are the NICs on one "
                           "network, and is the GID right?",
                           (double)limit / WF_SECOND);
    }
    return WEFT_OK;
}

static weft_status try_requests(trial *t, bool on_gpu)
{
    scratch *s = scratch_of(t);
    WF_TRY(begin(t, on_gpu));
    const uint64_t value = s->pattern[WORDS];
    add(t, 0,
        (wf_request){.opcode = WF_NIC_WRITE, .local = (uint64_t)s->pattern, .bytes = 8 * WORDS});
    add(t, WORDS,
        (wf_request){.opcode = WF_NIC_WRITE, .flags = WF_NIC_INLINE, .first = ~value, .bytes = 8});
    add(t, WORDS,
        (wf_request){
            .opcode = WF_NIC_ADD, .local = (uint64_t)&s->fetched[0], .first = 0x1ff, .bytes = 8});
    add(t, WORDS,
        (wf_request){.opcode = WF_NIC_COMPARE_SWAP,
                     .local = (uint64_t)&s->fetched[1],
                     .first = value,
                     .second = ~value + 0x1ff,
                     .bytes = 8});
    weft_status status = run(t, on_gpu);
    if (status == WEFT_OK && memcmp(s->back, s->pattern, 8 * (size_t)WORDS) != 0)
        status = wf_fail(WEFT_SYSTEM_ERROR, "what was read differs from what was written");
    else if (status == WEFT_OK && (s->back[WORDS] != value || s->fetched[0] != ~value ||
                                   s->fetched[1] != ~value + 0x1ff))
        status = wf_fail(WEFT_SYSTEM_ERROR, "its atomics gave wrong results");
    if (status != WEFT_OK && status != WEFT_ABORTED)
        wf_say("the trial of %s from the %s to rank %d failed: %s", t->nic->name,
               on_gpu ? "GPU" : "CPU", t->next, weft_last_error());
    return status;
}

/* An xor and an or in the low half of a word. Their results come back big-endian. */
static bool has_masked_atomics(trial *t)
{
    scratch *s = scratch_of(t);
    if (begin(t, false) != WEFT_OK)
        return false;
    const uint64_t value = s->pattern[0];
    const uint32_t low = (uint32_t)value, bits = 0x0180ff01;
    add(t, 0,
        (wf_request){.opcode = WF_NIC_WRITE, .flags = WF_NIC_INLINE, .first = value, .bytes = 8});
    for (uint32_t i = 0; i < 2; i++) {
        wf_request request = {.local = (uint64_t)&s->fetched[i], .bytes = 4};
        wf_mask_atomic(&request, i ? WF_OR : WF_XOR, 0, bits << i);
        add(t, 0, request);
    }
    return run(t, false) == WEFT_OK && s->fetched[0] == wf_big32(low) &&
           s->fetched[1] == wf_big32(low ^ bits) && s->back[0] == ((value ^ bits) | bits << 1);
}

/* Collective. `*again` becomes whether a plainer way for the GPUs might do better. */
static weft_status attempt(trial *t, const char *step, wf_wiring **wiring, bool *again)
{
    wf_mlx5 *nic = t->nic;
    weft_team *team = nic->team;
    weft_status status = wf_wiring_connect(
        nic, step, WEFT_OK, 1, DEPTH, team->gpus ? WEFT_MEMORY_PINNED : WEFT_MEMORY_HOST, wiring);
    t->wiring = *wiring;
    *again = status != WEFT_OK && team->gpus && wf_check_broken(team) == WEFT_OK;
    WF_TRY(status);
    WF_TRY(wf_vote(team, step, try_requests(t, false), NULL, 0));
    status = wf_vote(team, step, nic->gpu ? try_requests(t, true) : WEFT_OK, NULL, 0);
    *again = status != WEFT_OK && wf_check_broken(team) == WEFT_OK;
    WF_TRY(status);
    /* Last, since a NIC without them fails the pair at both ends. */
    bool masked = has_masked_atomics(t);
    WF_TRY(wf_vote(team, step, WEFT_OK, &masked, sizeof masked));
    nic->masked = true;
    for (int rank = 0; rank < nic->size; rank++)
        nic->masked &= *(const char *)wf_payload(team, rank) != 0;
    return WEFT_OK;
}

weft_status wf_mlx5_try(wf_mlx5 *nic, const char *step)
{
    trial t = {.nic = nic, .next = (nic->rank + 1) % nic->size};
    bool again = false;
    weft_status status = wf_memory_scratch(&nic->scratch, nic->gpu, sizeof(scratch));
    if (status == WEFT_OK)
        status = wf_register_range(nic, nic->scratch.base, sizeof(scratch), &t.region);
    if ((status = wf_vote(nic->team, step, status, NULL, 0)) == WEFT_OK && t.region)
        status = attempt(&t, step, &nic->trials[0], &again);
    if (again) {
        wf_log(WF_LOG_INFO, "%s: trying queues in host memory, which a CPU thread rings: %s", step,
               weft_last_error());
        nic->gpu_rings = nic->gpu_queues = false;
        if (nic->trials[0])
            wf_wiring_cut(nic->trials[0]);
        status = attempt(&t, step, &nic->trials[1], &again);
    }
    for (int i = 0; i < 2; i++)
        if (nic->trials[i])
            wf_wiring_cut(nic->trials[i]);
    wf_deregister(&t.region);
    return status;
}
