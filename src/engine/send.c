/* Carrying out orders: here, as entries in letters, or as writes and reads of the NIC. */
#include "engine/inside.h"

#include <string.h>

/* From this size on, host memory goes straight to the NIC. */
#define WORTH_A_TRANSFER ((uint64_t)32 << 10)
#define TRANSFER_BYTES ((uint64_t)4 << 20)
#define MOST_FLYING 64U
/* A peer's engine sees nothing of writes and reads, and on TCP they stop while it naps. */
#define PROD_EVERY_BYTES ((uint64_t)4 << 20)
#define PROD_EVERY WF_MILLISECOND

/* An entry with its bytes. */
typedef struct note {
    wf_entry entry;
    uint64_t words[2];
} note;

static wf_entry entry_at(wf_kind kind, wf_spot spot, uint32_t detail, uint64_t bytes)
{
    const wf_layout *layout = &spot.area->layout;
    return (wf_entry){
        (uint8_t)kind,        (uint8_t)detail, (uint16_t)(layout->slot * WF_PARTS + spot.part),
        (uint16_t)layout->id, (uint16_t)bytes, spot.offset};
}

static wf_spot slot_of(const wf_queue *queue, uint64_t slot)
{
    return (wf_spot){queue->area, 0, (uint64_t)queue->index << 32 | (uint32_t)slot};
}

static bool reads(const wf_engine_order *order)
{
    return order->op == WEFT_OP_GET || order->op == WEFT_OP_GET_VALUE;
}

static bool carries_bytes(const wf_engine_order *order)
{
    return order->op == WEFT_OP_PUT || order->op == WEFT_OP_MULTICAST_REDUCE;
}

/* Of an order that carries bytes. */
static wf_entry bytes_entry(const wf_engine_order *order, uint64_t done, uint64_t bytes)
{
    wf_spot to = order->remote;
    to.offset += done;
    return order->op == WEFT_OP_PUT
               ? entry_at(WF_DATA, to, 0, bytes)
               : entry_at(WF_REDUCE, to, order->detail | (uint32_t)order->operand << 4, bytes);
}

/* Of any other but a signal alone. */
static note note_of(const wf_queue *queue, const wf_engine_order *order)
{
    if (wf_meets(order->op))
        return (note){entry_at(WF_ARRIVAL, slot_of(queue, order->remote.offset), 0, 8),
                      {order->value}};
    if (reads(order))
        return (note){entry_at(WF_READ, order->remote, 0, 8), {order->bytes}};
    if (order->op != WEFT_OP_ATOMIC)
        return (note){entry_at(WF_VALUES, order->remote, 0, order->bytes), {order->value}};
    return (note){entry_at(order->reply ? WF_FETCH : WF_ATOMIC, order->remote,
                           order->detail | (uint32_t)order->bytes << 4, 16),
                  {order->value, order->operand}};
}

static note signal_of(const wf_queue *queue, const wf_engine_order *order)
{
    uint32_t how = order->how & ~(uint32_t)WF_SIGNAL_WORD;
    return (note){order->signal.area
                      ? entry_at(WF_WORD, order->signal, how, 8)
                      : entry_at(WF_CELL, slot_of(queue, order->signal.offset), how, 8),
                  {order->operand}};
}

/* ---- Here ---- */

/* Whether nothing that was sent to the peer could be overtaken. */
static bool is_quiet(const wf_engine *engine, int peer)
{
    const wf_contact *contact = engine->contacts ? engine->contacts[peer] : NULL;
    return !contact || (contact->sent == contact->acked && !contact->parked.first &&
                        !contact->flying && !contact->failing);
}

/* Data is unordered, but a signal must not overtake what was sent. */
static bool can_do_here(const wf_engine *engine, const wf_queue *queue,
                        const wf_engine_order *order)
{
    bool uses_set = wf_meets(order->op) || (order->how && !order->signal.area);
    return wf_is_at_hand(order->remote, order->peer) && wf_is_at_hand(order->signal, order->peer) &&
           !wf_is_on_gpu(order->local) &&
           (!uses_set || wf_is_at_hand((wf_spot){queue->area, 0, 0}, order->peer)) &&
           (!(order->how || wf_meets(order->op)) || is_quiet(engine, order->peer));
}

static void do_here(wf_engine *engine, wf_queue *queue, const wf_engine_order *order)
{
    const int self = engine->rank, peer = order->peer;
    uint64_t far = wf_address_of(order->remote, peer), near = wf_address_of(order->local, self);
    uint64_t value = 0;
    if (wf_uses_window(order->op)) {
        wf_copy(weft_thread(), reads(order) ? near : far, reads(order) ? far : near, order->bytes);
    } else if (reads(order)) {
        value = wf_load_value(far, (uint32_t)order->bytes);
    } else if (carries_bytes(order)) {
        wf_entry entry = bytes_entry(order, 0, order->bytes);
        wf_apply(engine, self, peer, &entry, (const void *)near, &value);
    } else if (order->op != WEFT_OP_NOTIFY) {
        note only = note_of(queue, order);
        wf_apply(engine, self, peer, &only.entry, only.words, &value);
    }
    wf_queue_count(engine, queue, order->counter);
    wf_queue_reply(queue, order->reply, queue->taken, value, WEFT_OK);
    if (order->how) {
        note signal = signal_of(queue, order);
        wf_apply(engine, self, peer, &signal.entry, signal.words, &value);
    }
}

/* ---- In letters ---- */

static uint32_t rail_of(const wf_engine *engine, const wf_queue *queue)
{
    return queue && engine->rails > 1 ? queue->index % engine->rails : 0;
}

static bool write_note(wf_engine *engine, wf_contact *contact, const wf_queue *queue, note what)
{
    if (wf_contact_room(engine, contact, rail_of(engine, queue), sizeof what.words, true) < 0)
        return false;
    memcpy(wf_contact_write(contact, what.entry), what.words, sizeof what.words);
    return true;
}

static void await_ack(wf_engine *engine, wf_task *task)
{
    wf_queue *queue = task->queue;
    task->sequence = task->contact->sent;
    wf_tasks_push(&task->contact->unacked, task);
    queue->awaited &= wf_satisfies(queue->awaited_ticket, WEFT_GE, queue->first->ticket);
    if (queue->burden >= WF_MOST_BURDEN / 2 ||
        (queue->awaited && wf_satisfies(queue->awaited_ticket, WEFT_GE, task->ticket)))
        wf_contact_ask(engine, task->contact);
}

/* What the queue has just written to the open letter is not done until that is acknowledged. */
static void owe(wf_engine *engine, wf_queue *queue, wf_contact *contact)
{
    wf_task *debt =
        contact->open->debtor == queue ? NULL : wf_task_new(engine, queue, contact, NULL);
    contact->open->debtor = queue;
    if (debt)
        await_ack(engine, debt);
}

bool wf_append_word(wf_engine *engine, const wf_queue *queue, int peer, const wf_spot *window,
                    uint64_t offset, uint64_t value)
{
    wf_spot to = {window->area, window->part, offset};
    wf_contact *contact = engine->contacts ? engine->contacts[peer] : NULL;
    wf_letter *letter = contact ? contact->open : NULL;
    if (!letter || letter->debtor != queue || contact->parked.first ||
        letter->header->bytes + sizeof(note) > WF_NET_BYTES)
        return false;
    wf_entry entry = entry_at(WF_VALUES, to, 0, 8), *last = letter->last;
    /* Words in a row share an entry. */
    if (last && last->kind == WF_VALUES && last->number == entry.number &&
        last->generation == entry.generation && last->offset + last->bytes == to.offset &&
        (last->bytes | (to.offset + wf_memory_of(to, peer)->offer.address)) % 8 == 0) {
        memcpy((char *)letter->header + letter->header->bytes, &value, sizeof value);
        letter->header->bytes += sizeof value;
        last->bytes += sizeof value;
    } else {
        memcpy(wf_contact_write(contact, entry), &value, sizeof value);
    }
    return true;
}

/* Writes a small order whole, with no task of its own, if it can. */
static bool write_at_once(wf_engine *engine, wf_queue *queue, wf_contact *contact,
                          const wf_engine_order *order)
{
    uint64_t bytes = order->op == WEFT_OP_PUT ? order->bytes : 0;
    if (contact->parked.first || reads(order) || order->reply || wf_is_on_gpu(order->local) ||
        bytes >= WORTH_A_TRANSFER ||
        wf_contact_room(engine, contact, rail_of(engine, queue), bytes + 3 * sizeof(note), true) <
            0)
        return false;
    if (order->op == WEFT_OP_PUT)
        memcpy(wf_contact_write(contact, bytes_entry(order, 0, bytes)),
               (const void *)wf_address_of(order->local, engine->rank), bytes);
    else if (order->op != WEFT_OP_NOTIFY)
        write_note(engine, contact, queue, note_of(queue, order));
    if (order->how)
        write_note(engine, contact, queue, signal_of(queue, order));
    wf_queue_count(engine, queue, order->counter);
    /* Nobody waits for an arrival to be done. */
    if (!wf_meets(order->op))
        owe(engine, queue, contact);
    return true;
}

/* Writes the rest of a task's local bytes: a put's, a reduce's or an answer's. */
static bool write_bytes(wf_engine *engine, wf_task *task)
{
    const wf_engine_order *order = &task->order;
    wf_contact *contact = task->contact;
    while (task->moved < order->bytes) {
        int64_t room = wf_contact_room(engine, contact, rail_of(engine, task->queue),
                                       order->bytes - task->moved, false);
        if (room < 0)
            return false;
        size_t bytes = (size_t)room;
        wf_entry answer = {.kind = WF_ANSWER, .bytes = (uint16_t)bytes};
        void *to = wf_contact_write(contact,
                                    task->queue ? bytes_entry(order, task->moved, bytes) : answer);
        uint64_t from = wf_address_of(order->local, engine->rank) + task->moved;
        task->moved += bytes;
        if (wf_is_on_gpu(order->local)) {
            wf_stage_read(engine->stage, to, from, bytes);
            task->staged = contact->open->staged = true;
        } else if (order->op == WEFT_OP_ATOMIC) {
            memcpy(to, &order->value, bytes);
            /* The answer also says that the update is done. */
            contact->open->staged |= engine->stage != NULL;
        } else if (bytes <= 8) {
            uint64_t whole = wf_load_value(from, (uint32_t)bytes);
            memcpy(to, &whole, sizeof whole);
        } else {
            memcpy(to, (const void *)from, bytes);
        }
    }
    return true;
}

/* ---- By the NIC ---- */

static bool suits_the_nic(const wf_engine *engine, const wf_engine_order *order)
{
    const wf_area *far = order->remote.area, *near = order->local.area;
    return wf_uses_window(order->op) && order->peer != engine->rank && near && near->range &&
           far->exposures && far->exposures[order->peer].exposed && !order->remote.part &&
           !order->local.part &&
           order->bytes >= (near->on_gpu || far->on_gpu ? 1 : WORTH_A_TRANSFER);
}

static void keep_awake(wf_engine *engine, wf_contact *contact, uint64_t bytes)
{
    uint64_t now = wf_clock();
    if (contact->unprodded >= PROD_EVERY_BYTES || now - contact->prodded_at >= PROD_EVERY) {
        contact->unprodded = 0;
        contact->prodded_at = now;
        wf_contact_prod(engine, contact, WF_WAKES);
    }
    contact->unprodded += bytes;
}

static bool transfer(wf_engine *engine, wf_task *task)
{
    const wf_engine_order *order = &task->order;
    wf_contact *contact = task->contact;
    uint64_t most = wf_net_traits_of(engine->net)->most_bytes;
    most = most < TRANSFER_BYTES ? most : TRANSFER_BYTES;
    while (task->moved < order->bytes && contact->flying < MOST_FLYING && !contact->failing) {
        uint64_t left = order->bytes - task->moved;
        wf_net_transfer piece = {
            rail_of(engine, task->queue), contact->rank,
            order->local.area->range,     wf_address_of(order->local, engine->rank) + task->moved,
            left < most ? left : most,    (char *)task + WF_TASK_TOKEN};
        weft_status status = (reads(order) ? wf_net_read : wf_net_write)(
            engine->net, &piece, &order->remote.area->exposures[contact->rank].key,
            order->remote.offset + task->moved);
        if (status != WEFT_OK && status != WEFT_AGAIN)
            wf_contact_fail(engine, contact);
        if (status != WEFT_OK)
            break;
        task->moved += piece.bytes;
        task->flying++;
        contact->flying++;
        engine->flying++;
        keep_awake(engine, contact, piece.bytes);
    }
    return task->moved == order->bytes;
}

void wf_transfer_ended(wf_engine *engine, wf_task *task)
{
    wf_contact *contact = task->contact;
    contact->flying--;
    engine->flying--;
    contact->moved = true;
    if (--task->flying)
        return;
    if (task->lost) {
        wf_task *before = NULL;
        while ((before ? before->next : contact->orphans.first) != task)
            before = before ? before->next : contact->orphans.first;
        wf_task_settle(engine, wf_tasks_pull(&contact->orphans, before));
    } else if (task->moved == task->order.bytes && !contact->failing) {
        if (reads(&task->order) && task->order.local.area->on_gpu)
            wf_stage_admit(engine->stage);
        wf_task_flush(engine, task);
        wf_task_settle(engine, task);
    }
}

/* ---- Tasks ---- */

/* Sends the task's data, or its request. Only the NIC's transfers may pass earlier tasks. */
static bool send_body(wf_engine *engine, wf_task *task, bool blocked)
{
    const wf_engine_order *order = &task->order;
    wf_contact *contact = task->contact;
    if (task->by_nic)
        return transfer(engine, task) && (!task->flying || engine->ordered || reads(order));
    if (blocked)
        return false;
    if (carries_bytes(order))
        return write_bytes(engine, task);
    if (order->op == WEFT_OP_NOTIFY || (reads(order) && !order->bytes))
        return true;
    return contact->unanswered.count < WF_UNANSWERED &&
           write_note(engine, contact, task->queue, note_of(task->queue, order));
}

/* Returns whether the task has no more to send. */
static bool step(wf_engine *engine, wf_task *task, bool blocked)
{
    const wf_engine_order *order = &task->order;
    wf_contact *contact = task->contact;
    if (!task->sent && !(task->sent = send_body(engine, task, blocked)))
        return false;
    bool written = task->by_nic && !reads(order) && order->remote.area->on_gpu;
    task->announced = !task->by_nic || written || order->how;
    if (!written && !order->how)
        return true;
    if ((blocked && order->how && !order->weak) ||
        wf_contact_room(engine, contact, rail_of(engine, task->queue), 2 * sizeof(note), true) < 0)
        return false;
    if (written)
        wf_contact_write(contact, (wf_entry){.kind = WF_WRITTEN});
    if (order->how)
        write_note(engine, contact, task->queue, signal_of(task->queue, order));
    return true;
}

/* Puts a task that has been sent where it will hear of its end. */
static void file(wf_engine *engine, wf_task *task)
{
    const wf_engine_order *order = &task->order;
    wf_contact *contact = task->contact;
    if (!task->by_nic && order->bytes && (reads(order) || order->reply)) {
        task->announced = false;
        wf_tasks_push(&contact->unanswered, task);
        return;
    }
    if (task->announced && contact->sent != contact->acked)
        await_ack(engine, task);
    if (task->staged)
        contact->open->staged = true;
    else
        wf_task_flush(engine, task);
    wf_task_settle(engine, task);
}

static void advance_answers(wf_engine *engine, wf_contact *contact)
{
    while (contact->owed.first && write_bytes(engine, contact->owed.first))
        wf_task_settle(engine, wf_tasks_pull(&contact->owed, NULL));
}

static void advance_parked(wf_engine *engine, wf_contact *contact)
{
    uint64_t walk = ++engine->walks;
    for (wf_task *task = contact->parked.first, *before = NULL, *next; task && !contact->failing;
         task = next) {
        next = task->next;
        if (step(engine, task, task->queue->blocked_in == walk)) {
            file(engine, wf_tasks_pull(&contact->parked, before));
        } else if (task->by_nic ? task->moved < task->order.bytes
                                : task->queue->blocked_in != walk) {
            /* Out of room, so no later one would do better. */
            return;
        } else {
            task->queue->blocked_in = walk;
            before = task;
        }
    }
}

/* Each list in turn has the first call on the letters. */
void wf_contact_advance(wf_engine *engine, wf_contact *contact)
{
    uint32_t sent = contact->sent;
    if (contact->answers_first)
        advance_answers(engine, contact);
    advance_parked(engine, contact);
    advance_answers(engine, contact);
    contact->answers_first ^= contact->sent != sent;
}

/* A barrier that is tried over and over must not fill the way to a peer that has stalled. */
static bool repeats_arrival(wf_contact *contact, const wf_queue *queue,
                            const wf_engine_order *order)
{
    uint64_t arrival[3] = {queue->area->layout.id, slot_of(queue, order->remote.offset).offset,
                           order->value};
    bool same = memcmp(arrival, contact->arrival, sizeof arrival) == 0;
    memcpy(contact->arrival, arrival, sizeof arrival);
    return same;
}

void wf_order_start(wf_engine *engine, wf_queue *queue, const wf_engine_order *order,
                    wf_task *whole)
{
    if (can_do_here(engine, queue, order)) {
        do_here(engine, queue, order);
        return;
    }
    if (!engine->net) {
        wf_say("an operation in a queue names memory that only a network reaches");
        wf_engine_break(engine);
        return;
    }
    wf_contact *contact = wf_contact_of(engine, order->peer);
    if (!contact || (wf_meets(order->op) && repeats_arrival(contact, queue, order)))
        return;
    bool by_nic = suits_the_nic(engine, order);
    if (!whole && !by_nic && !contact->failing && write_at_once(engine, queue, contact, order))
        return;
    wf_task *task = wf_task_new(engine, queue, contact, order);
    if (!task)
        return;
    task->by_nic = by_nic;
    if ((task->whole = whole))
        whole->flying++;
    if (contact->failed) {
        wf_task_drop(engine, task);
        return;
    }
    wf_tasks_push(&contact->parked, task);
    wf_contact_activate(engine, contact);
    if (contact->parked.count == 1)
        wf_contact_advance(engine, contact);
}
