/* Posting to a NIC's queue from many threads at once, and waiting for it. */
#ifndef WEFT_MLX5_QUEUE_H
#define WEFT_MLX5_QUEUE_H

#include "../kernel/post.h"
#include "encode.h"

/* Data and a signal, each with a flush. */
#define WF_MOST_REQUESTS 6U
/* Turns pass one after another, so on a GPU, the slow path would set the rate of a busy queue. */
#define WF_TURN_POLLS (WF_LANES > 1 ? 4096 : 32)
/* To miss a turn stops the queue for good, so a short timeout does not count for that. */
#define WF_TURN_MICROS ((weft_flags)60000000)

/* Requests for one peer that are posted together. It stays in memory, as a wf_vigil does. */
typedef struct wf_batch {
    const wf_call *call;
    const wf_nic *nic;
    uint64_t states;
    weft_flags deadline; /* the call's, until it has begun to take effect */
    uint64_t waited;
    uint64_t end; /* the queue's count after what was last posted */
    int peer;
    uint32_t count;
    wf_request requests[WF_MOST_REQUESTS];
} wf_batch;

WF_FN const wf_nic *wf_nic_of(weft_channel ch)
{
    return (const wf_nic *)wf_table(ch)->nic;
}

WF_FN uint32_t wf_queue_index(const wf_batch *batch)
{
    uint32_t peer = (uint32_t)batch->peer, count = batch->nic->count;
    return peer < count ? peer : peer % count;
}

WF_FN const wf_nic_queue *wf_queue_of(const wf_batch *batch)
{
    return (const wf_nic_queue *)batch->nic->queues + wf_queue_index(batch);
}

WF_FN const wf_nic_peer *wf_peer_of(const wf_batch *batch)
{
    return (const wf_nic_peer *)batch->nic->peers + batch->peer;
}

WF_FN uint64_t wf_state_word(const wf_batch *batch, uint64_t field)
{
    return batch->states + wf_queue_index(batch) * sizeof(wf_nic_state) + field;
}

#define WF_NIC_STATE(batch, field) wf_state_word(batch, WF_FIELD(wf_nic_state, field))

/* Checks that this code may use the channel's queues. */
WF_FN weft_status wf_begin_batch(wf_batch *batch, const wf_call *call)
{
    const wf_nic *nic = wf_nic_of(call->ch);
    wf_verdict verdict = {WF_RULE_NONE, 0, 0};
    uint64_t cache = 0;
    if (wf_require(&verdict, nic->version == WEFT_MLX5_LAYOUT, WF_RULE_MLX5_LAYOUT,
                   WEFT_MLX5_LAYOUT, nic->version))
        cache = wf_near_load((uint64_t)&nic->cache);
    const uint64_t block = cache ? wf_near_load((uint64_t)&nic->cache_block) : weft_block_index();
    wf_require(&verdict, block == weft_block_index(), WF_RULE_CACHED, block, 0);
    batch->states = cache ? cache : nic->states;
    batch->call = call;
    batch->nic = nic;
    batch->deadline = wf_deadline_of(call);
    batch->waited = 0;
    batch->peer = call->peer;
    batch->count = 0;
    return wf_pronounce(call, verdict);
}

/* Reads completions, unless another thread is at it, and returns the count that is done. They come
 * in order, so it skips ever more of them: a GPU takes a microsecond for each. */
WF_FN uint64_t wf_reap(const wf_batch *batch, uint64_t wanted)
{
    const uint64_t lock = WF_NIC_STATE(batch, cursor), seen = wf_near_load(lock);
    if (seen & 1 || wf_near_compare_swap(lock, seen, seen + 1) != seen)
        return wf_near_load(WF_NIC_STATE(batch, done));
    const wf_nic_queue *queue = wf_queue_of(batch);
    const uint32_t blocks = batch->nic->blocks, count = queue->completion_count;
    uint64_t done = wf_near_load(WF_NIC_STATE(batch, done));
    uint32_t read = 0;
    WF_NO_UNROLL
    for (uint32_t step = 1; done < wanted && read + step <= count; read += step, step *= 2) {
        const uint64_t number = seen / 2 + read + step - 1;
        /* Pairs with the NIC's write, which follows those of the request's data. */
        uint64_t word = wf_acquire(wf_completion_at(queue, number));
        const bool came =
            wf_outcome_of(word) == WF_NIC_COMPLETED && wf_lap_of(word) == !!(number & count);
        uint32_t next = wf_counter_in(word) + blocks;
        /* The cursor stays at the first error for good. */
        const bool relieved = wf_outcome_of(word) == WF_NIC_FAILED && step == 1 &&
                              (next = (uint32_t)wf_acquire(queue->relief)) != 0;
        if (came || relieved)
            done += ((next - (uint32_t)done * blocks) & 0xffff) >> (blocks - 1);
        if (!came)
            break;
    }
    wf_near_release(WF_NIC_STATE(batch, done), done);
    wf_near_release(lock, seen + 2 * (uint64_t)read);
    return done;
}

/* What a poster waits for. The last two are for other posters, who wait for nothing else. */
enum {
    WF_AWAITS_ROOM,
    WF_AWAITS_COMPLETION,
    WF_AWAITS_TURN,
    WF_AWAITS_BELL
};

/* Waits until the queue's `done`, `ready` or `rung` has reached `wanted`. */
WF_COLD weft_status wf_nic_await(wf_batch *batch, uint32_t what, uint64_t wanted)
{
    const wf_call *call = batch->call;
    const bool turn = what >= WF_AWAITS_TURN;
    const bool is_short = wf_table(call->ch)->timeout < 1000 * WF_TURN_MICROS;
    wf_vigil vigil;
    /* The word only tells the statistics a stall from a wait. */
    wf_vigil_begin(&vigil, call->ch,
                   wf_table(call->ch)->ring + (what == WF_AWAITS_ROOM ? WF_FIELD(wf_ring, taken)
                                                                      : WF_FIELD(wf_ring, unused)),
                   wf_what(WEFT_OP_QUEUE, WEFT_GE, 0, weft_size(call->ch)), wanted,
                   turn ? WF_MINOR | (is_short ? WF_TURN_MICROS << WF_DEADLINE_SHIFT : 0)
                        : batch->deadline,
                   call->site);
    vigil.waited = turn ? 0 : batch->waited;
    wf_observe_if(&vigil, WF_IS_OPEN);
    wf_wake_up(&vigil);
    WF_NO_UNROLL
    for (;;) {
        vigil.seen = turn ? wf_near_load(what == WF_AWAITS_TURN ? WF_NIC_STATE(batch, ready)
                                                                : WF_NIC_STATE(batch, rung))
                          : wf_reap(batch, wanted);
        if (!wf_goes_on(&vigil, vigil.seen >= wanted))
            break;
        if (turn && vigil.status != WEFT_ABORTED && vigil.waited < wf_limit_of(&vigil))
            vigil.status = WEFT_OK;
        wf_idle(vigil.table, vigil.waited);
    }
    wf_end_vigil(&vigil);
    wf_observe_if(&vigil, 0);
    batch->waited = vigil.waited;
    return vigil.status;
}

/* As wf_claim. */
WF_FN wf_result wf_reserve(wf_batch *batch, uint32_t count)
{
    WF_NO_UNROLL
    for (uint64_t since = 0;;) {
        const uint64_t claimed = WF_NIC_STATE(batch, claimed), head = WF_NIC_STATE(batch, head);
        const uint64_t last = wf_near_load(WF_NIC_STATE(batch, done)) + batch->nic->depth - count;
        if (wf_near_load(claimed) <= last) {
            if (wf_near_fetch_add(claimed, count) <= last)
                return wf_result_of(WEFT_OK, wf_near_fetch_add(head, count));
            wf_near_fetch_add(claimed, 0 - (uint64_t)count);
        }
        /* The time of lost races counts too. Once it is up, the wait is for what cannot come. */
        const wf_channel_table *table = wf_table(batch->call->ch);
        const uint64_t now = wf_now(table), micros = batch->deadline >> WF_DEADLINE_SHIFT;
        batch->waited += since && now - since < WF_LONGEST_TURN ? now - since : 0;
        const bool late = batch->waited >= (micros ? micros * 1000 : table->timeout);
        const uint64_t end = wf_near_load(head) + count, depth = batch->nic->depth;
        weft_status status = wf_nic_await(batch, WF_AWAITS_ROOM,
                                          late          ? end + depth
                                          : end > depth ? end - depth
                                                        : 0);
        if (status != WEFT_OK)
            return wf_result_of(status, 0);
        since = wf_now(table);
    }
}

/* Hands on slots `first` to `end`, after all before them, and returns once the NIC has been told of
 * them: the host knows what is under way only from the doorbell. `head` begins the last request. */
WF_FN weft_status wf_publish(wf_batch *batch, uint64_t first, uint64_t end, uint64_t head)
{
    const uint64_t state = WF_NIC_STATE(batch, claimed);
    /* For the NIC: the requests, and the data that they name. */
    wf_fence_device();
    int32_t polls = WF_TURN_POLLS;
    bool rings;
    /* On a GPU, whoever is last in line rings for all. A CPU thread there may not be running. */
    WF_NO_UNROLL
    do
        rings = !WF_SIDE || wf_near_load(state + WF_FIELD(wf_nic_state, head)) == end;
    while (wf_near_load(state + WF_FIELD(wf_nic_state, ready)) != first && --polls > 0);
    if (WF_UNLIKELY(!polls)) {
        weft_status status = wf_nic_await(batch, WF_AWAITS_TURN, first);
        if (status != WEFT_OK)
            return status;
    }
    if (rings) {
        const wf_nic_queue queue = *wf_queue_of(batch);
        const uint32_t blocks = batch->nic->blocks;
        /* Pairs with the release of `ready`: the last bell comes before this one. */
        wf_near_fence();
        wf_ring_bell(&queue, blocks, head);
        wf_near_release(state + WF_FIELD(wf_nic_state, rung), end);
    }
    wf_near_release(state + WF_FIELD(wf_nic_state, ready), end);
    WF_NO_UNROLL
    for (int32_t left = WF_TURN_POLLS;
         !rings && wf_near_load(state + WF_FIELD(wf_nic_state, rung)) < end;)
        if (WF_UNLIKELY(--left == 0))
            return wf_nic_await(batch, WF_AWAITS_BELL, end);
    return WEFT_OK;
}

WF_FN uint32_t wf_nic_crowd(const wf_batch *batch)
{
    const uint32_t count = batch->count;
    return wf_crowd(WF_NIC_STATE(batch, head), batch->deadline | count << 8,
                    batch->nic->depth >> ((count > 1) + (count > 2) + (count > 4)));
}

/* Posts the batch's requests, and empties it. A warp's threads that post to one queue at the same
 * moment share one reservation, one doorbell and one completion. */
WF_COLD weft_status wf_nic_post(wf_batch *batch)
{
    const uint32_t count = batch->count;
    const uint32_t crowd = wf_nic_crowd(batch);
    const uint32_t lanes = wf_crowd_size(crowd), place = wf_crowd_place(crowd);
    wf_result first = wf_result_of(WEFT_OK, 0);
    if (!place)
        first = wf_reserve(batch, lanes * count);
    if ((first.status = (weft_status)wf_crowd_share(crowd, first.status)) != WEFT_OK)
        return first.status;
    first.value = wf_crowd_share64(crowd, first.value);
    batch->end = first.value + (uint64_t)lanes * count;
    /* The first lane rings, so it has the last slots. The others' order means nothing. */
    const uint32_t mine = (uint32_t)first.value + (place ? place - 1 : lanes - 1) * count;
    if (!place)
        batch->requests[count - 1].flags |= WF_NIC_SIGNALLED;
    const wf_nic_queue *queue = wf_queue_of(batch);
    uint64_t head = 0;
    WF_NO_UNROLL
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t index = (mine + i) * batch->nic->blocks;
        head = wf_encode(
            queue->ring + (uint64_t)(index & (queue->ring_blocks - 1)) * WF_BLOCK_BYTES,
            queue->number, index, batch->nic->blocks > 1 ? wf_peer_of(batch)->vector : WF_NULL,
            &batch->requests[i]);
    }
    batch->count = 0;
    batch->deadline = 0;
    /* The first lane inherits the others' writes. */
    wf_crowd_share(crowd, 0);
    if (!place)
        first.status = wf_publish(batch, first.value, batch->end, head);
    return (weft_status)wf_crowd_share(crowd, first.status);
}
#define wf_nic_post(batch) WF_CROWD_BY_CROWD(wf_nic_crowd(batch), wf_nic_post(batch))

/* Waits until the peer's queue is done up to `end`, and acquires what it has brought. */
WF_FN weft_status wf_nic_finish(wf_batch *batch, uint64_t end)
{
    weft_status status = wf_near_load(WF_NIC_STATE(batch, done)) >= end
                             ? WEFT_OK
                             : wf_nic_await(batch, WF_AWAITS_COMPLETION, end);
    wf_fence_acquire_release();
    return status;
}

#endif
