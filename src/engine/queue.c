/* Taking descriptors out of a ring. */
#include "engine/inside.h"

#include <stdlib.h>

/* So that other rings get their turn, and posters hear of free slots. */
#define MOST_AT_ONCE 4096U
#define SMALL_BYTES 1024U
#define SOON (2 * WF_MILLISECOND)

static uint64_t word_of(uint64_t descriptor, uint32_t which)
{
    return wf_load(descriptor + which * WF_WORD_STEP);
}

/* The poster has checked the range, but the window may have gone since. */
static bool resolve(const wf_engine *engine, uint64_t target, uint32_t field, int rank,
                    uint64_t offset, uint64_t bytes, wf_spot *spot)
{
    uint32_t number =
        target >> (WF_ID_RANK_BITS + field * WF_WINDOW_BITS) & (WF_SLOTS * WF_PARTS - 1);
    wf_area *area = engine->areas[number / WF_PARTS];
    *spot = (wf_spot){area, number % WF_PARTS, offset};
    return area && area->layout.parts == WF_PARTS && !area->suspended && !area->retired &&
           wf_fits(wf_extent_of(area, spot->part, rank), offset, bytes);
}

static bool decode(const wf_engine *engine, const wf_queue *queue, uint64_t descriptor,
                   uint32_t control, wf_engine_order *order)
{
    uint64_t target = word_of(descriptor, WF_TARGET), remote = word_of(descriptor, WF_REMOTE);
    weft_op op = (weft_op)(control & (WF_AWAITED - 1));
    *order = (wf_engine_order){.op = op,
                               .peer = wf_id_rank(target),
                               .detail = control >> 8 & 15,
                               .how = control >> 12 & 7,
                               .weak = control >> 15 & 1,
                               .remote = {.offset = remote},
                               .signal = {.offset = word_of(descriptor, WF_SIGNAL_AT)},
                               .bytes = word_of(descriptor, WF_BYTES),
                               .value = word_of(descriptor, WF_LOCAL),
                               .operand = word_of(descriptor, WF_OPERAND)};
    *(wf_uses_window(op) ? &order->counter : &order->reply) = control >> 16;
    if (order->peer >= engine->size || order->reply > WF_REPLIES ||
        (order->how & WF_SIGNAL_WORD &&
         !resolve(engine, target, 2, order->peer, order->signal.offset, 8, &order->signal)))
        return false;
    if (op == WEFT_OP_NOTIFY || wf_meets(op))
        return true;
    if (wf_is_multicast(op))
        order->local.offset = wf_trays_of(&queue->area->layout.rings, queue->on_gpu) +
                              order->value % WF_TRAYS * WF_TRAY_BYTES;
    return resolve(engine, target, 0, order->peer, remote, order->bytes, &order->remote) &&
           (!wf_uses_window(op) ||
            resolve(engine, target, 1, engine->rank, order->value, order->bytes, &order->local));
}

/* A multicast is a put, a reduce or a get for each rank. */
static void fan_out(wf_engine *engine, wf_queue *queue, const wf_engine_order *order)
{
    size_t ranks = (size_t)engine->size, each = wf_round_up(order->bytes, 16);
    wf_task *whole = wf_task_new(engine, queue, NULL, order);
    if (!whole)
        return;
    wf_engine_order part = *order;
    part.reply = 0;
    if (order->op == WEFT_OP_MULTICAST_LOAD_REDUCE) {
        part.op = WEFT_OP_GET;
        if (!(whole->copies = malloc(ranks * (sizeof(wf_extent) + each)))) {
            wf_engine_starve(engine);
        }
    } else if (order->op == WEFT_OP_MULTICAST_STORE) {
        part.op = WEFT_OP_PUT;
    }
    wf_extent *extents = whole->copies;
    whole->flying = 1;
    for (size_t step = 1; step <= ranks && !engine->broken; step++) {
        part.peer = (int)(((size_t)engine->rank + step) % ranks);
        if (extents)
            extents[part.peer].base = part.local.offset =
                (uint64_t)(extents + ranks) + (size_t)part.peer * each;
        wf_order_start(engine, queue, &part, whole);
    }
    whole->flying--;
    wf_task_settle(engine, whole);
}

static bool note_asker(wf_engine *engine, wf_queue *queue, uint32_t reply)
{
    if (!queue->askers && !(queue->askers = calloc(WF_REPLIES, sizeof *queue->askers))) {
        wf_engine_starve(engine);
        return false;
    }
    queue->askers[reply - 1] = queue->taken;
    return true;
}

static void take(wf_engine *engine, wf_queue *queue, uint64_t descriptor, uint32_t control)
{
    wf_engine_order order;
    if (!decode(engine, queue, descriptor, control, &order)) {
        wf_say("an operation in a queue names a window that is gone");
        wf_engine_break(engine);
    } else if (!order.reply || note_asker(engine, queue, order.reply)) {
        if (wf_is_multicast(order.op))
            fan_out(engine, queue, &order);
        else
            wf_order_start(engine, queue, &order, NULL);
    }
}

/* A tile has as many lines as descriptors. Two ahead, since a GPU's writes may be far from any
 * cache. */
static uint64_t find(uint64_t ring, uint64_t depth, uint64_t ticket)
{
    uint64_t place = ticket % WF_TILE;
    if (place < (WF_BYTES + 1) * WF_WORD_STEP / WF_LINE_BYTES)
        __builtin_prefetch(
            (char *)wf_descriptor_at(ring, depth, ticket - place + 2 * (uint64_t)WF_TILE) +
                place * WF_LINE_BYTES,
            0, 2);
    return wf_descriptor_at(ring, depth, ticket);
}

/* The commonest descriptors, which must cost only nanoseconds: a run of 8-byte values for one rank
 * and window. Takes the first, which is there, and up to `end`. Returns whether it took any. */
static bool take_words(wf_engine *engine, wf_queue *queue, uint32_t control, uint64_t end)
{
    const uint64_t ring = (uint64_t)queue->ring, depth = queue->area->layout.rings.depth;
    uint64_t ticket = queue->taken, descriptor = wf_descriptor_at(ring, depth, ticket);
    const uint64_t target = word_of(descriptor, WF_TARGET);
    const int peer = wf_id_rank(target);
    wf_spot to;
    if ((control != WEFT_OP_PUT_VALUE && control != WEFT_OP_PACKET_PUT) || peer >= engine->size ||
        !resolve(engine, target, 0, peer, 0, 8, &to))
        return false;
    const uint64_t last = wf_extent_of(to.area, to.part, peer)->bytes - 8;
    const uint64_t here = wf_is_at_hand(to, peer) ? wf_address_of(to, peer) : 0;
    do {
        uint64_t offset = word_of(descriptor, WF_REMOTE), value = word_of(descriptor, WF_LOCAL);
        if (word_of(descriptor, WF_TARGET) != target || word_of(descriptor, WF_BYTES) != 8 ||
            offset > last)
            break;
        if (here)
            wf_store_value(here + offset, 8, value);
        else if (!wf_append_word(engine, queue, peer, &to, offset, value))
            break;
        descriptor = find(ring, depth, ++ticket);
        /* Pairs with the release in wf_post. */
    } while (ticket != end && wf_acquire(descriptor) == ((ticket + 1) << 32 | control));
    bool took = ticket != queue->taken;
    queue->taken = ticket;
    return took;
}

static void hurry(wf_engine *engine, wf_queue *queue)
{
    for (const wf_task *task = queue->first; task; task = task->later)
        if (task->contact && (task->is_debt || task->announced))
            wf_contact_ask(engine, task->contact);
}

/* Whether all that the GPU had posted, when the CPU's next descriptor was first seen, is done. */
static bool has_followed(wf_engine *engine, wf_queue *queue)
{
    wf_queue *twin = queue + 1;
    const uint64_t ring = (uint64_t)twin->ring, depth = queue->area->layout.rings.depth;
    if (!queue->follows) {
        uint64_t taken = wf_acquire(ring);
        queue->follows = true;
        queue->twin_count = taken;
        /* Past any that are still being written. */
        for (uint64_t next = taken; next - taken < depth; next++)
            if (wf_acquire(wf_descriptor_at(ring, depth, next)) >> 32 == (uint32_t)(next + 1))
                queue->twin_count = next + 1;
    }
    queue->follows =
        !wf_satisfies(wf_acquire((uint64_t)&twin->ring->done), WEFT_GE, queue->twin_count);
    if (queue->follows)
        hurry(engine, twin);
    return !queue->follows;
}

/* A stream of small orders that has outrun its letters is cheaper to leave in the ring than to
 * park. But not for long, since other peers' orders may be behind it. */
static bool is_soon_free(const wf_engine *engine, const wf_queue *queue, uint64_t descriptor)
{
    int peer = wf_id_rank(word_of(descriptor, WF_TARGET));
    const wf_contact *contact =
        queue->burden && engine->contacts && peer < engine->size ? engine->contacts[peer] : NULL;
    return contact && contact->full && contact->parked.first &&
           contact->parked.first->order.bytes <= SMALL_BYTES &&
           wf_clock() - contact->full_at < SOON;
}

bool wf_queue_serve(wf_engine *engine, wf_queue *queue)
{
    const uint64_t ring = (uint64_t)queue->ring, depth = queue->area->layout.rings.depth;
    const uint64_t first = queue->taken = wf_acquire(ring);
    bool awaited = false;
    while (!engine->broken) {
        uint64_t descriptor = wf_descriptor_at(ring, depth, queue->taken);
        /* Pairs with the release in wf_post. */
        uint64_t control = wf_acquire(descriptor);
        if (control >> 32 != (uint32_t)(queue->taken + 1))
            break;
        bool twinned = queue->area->layout.twins && !queue->on_gpu;
        if (queue->burden >= WF_MOST_BURDEN || queue->taken - first == MOST_AT_ONCE ||
            is_soon_free(engine, queue, descriptor) || (twinned && !has_followed(engine, queue))) {
            engine->backlog = true;

            break;
        }
        if (take_words(engine, queue, (uint32_t)control,
                       twinned ? queue->taken + 1 : first + MOST_AT_ONCE))
            continue;
        if (control & WF_AWAITED) {
            awaited = queue->awaited = true;
            queue->awaited_ticket = queue->taken;
        }
        if ((control & (WF_AWAITED - 1)) != WEFT_OP_QUIET)
            take(engine, queue, descriptor, (uint32_t)control);
        find(ring, depth, ++queue->taken);
    }
    if (queue->taken == first)
        return false;
    /* Pairs with the acquire in wf_claim. */
    wf_release(ring, queue->taken);
    if (awaited)
        hurry(engine, queue);
    wf_queue_touch(engine, queue);
    return true;
}
