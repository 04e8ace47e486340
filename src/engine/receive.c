/* Messages that come in: who sent them, their order, and their entries. */
#include "engine/inside.h"

#include <stdlib.h>
#include <string.h>

/* A message that has overtaken another. */
typedef struct wf_early {
    struct wf_early *next;
    wf_message_header header;
} wf_early;

static wf_outcome owe(wf_engine *engine, wf_contact *contact, const wf_engine_order *answer)
{
    if (contact->owed.count >= WF_UNANSWERED)
        return WF_MALFORMED;
    wf_task *task = wf_task_new(engine, NULL, contact, answer);
    if (task)
        wf_tasks_push(&contact->owed, task);
    return WF_APPLIED;
}

static wf_outcome take_read(wf_engine *engine, wf_contact *contact, const wf_entry *entry)
{
    wf_engine_order answer = {.op = WEFT_OP_GET};
    if (entry->bytes != sizeof answer.bytes)
        return WF_MALFORMED;
    memcpy(&answer.bytes, entry + 1, sizeof answer.bytes);
    /* Whoever asks still has the window. */
    if (!answer.bytes ||
        wf_locate(engine, entry, engine->rank, answer.bytes, &answer.local) != WF_APPLIED)
        return WF_MALFORMED;
    return owe(engine, contact, &answer);
}

static wf_outcome take_answer(wf_engine *engine, wf_contact *contact, const wf_entry *entry)
{
    wf_task *task = contact->unanswered.first;
    if (!task || entry->bytes > task->order.bytes - task->moved)
        return WF_MALFORMED;
    wf_engine_order *order = &task->order;
    if (order->op == WEFT_OP_GET) {
        wf_spot to = order->local;
        to.offset += task->moved;
        wf_land(engine, to, engine->rank, entry + 1, entry->bytes);
        task->queue->staged |= wf_is_on_gpu(to);
    } else {
        order->value = task->moved ? order->value : 0;
        memcpy((char *)&order->value + task->moved, entry + 1, entry->bytes);
    }
    task->moved += entry->bytes;
    contact->moved = true;
    if (task->moved == order->bytes)
        wf_task_settle(engine, wf_tasks_pull(&contact->unanswered, NULL));
    return WF_APPLIED;
}

static wf_outcome take_entry(wf_engine *engine, wf_contact *contact, const wf_entry *entry)
{
    if (entry->kind == WF_READ)
        return take_read(engine, contact, entry);
    if (entry->kind == WF_ANSWER)
        return take_answer(engine, contact, entry);
    if (entry->kind == WF_WRITTEN) {
        if (engine->stage)
            wf_stage_admit(engine->stage);
        return WF_APPLIED;
    }
    uint64_t old = 0;
    wf_outcome outcome = wf_apply(engine, contact->rank, engine->rank, entry, entry + 1, &old);
    if (entry->kind != WF_FETCH)
        return outcome;
    wf_engine_order answer = {.op = WEFT_OP_ATOMIC, .bytes = entry->detail >> 4, .value = old};
    return outcome == WF_APPLIED ? owe(engine, contact, &answer) : WF_MALFORMED;
}

static void take_entries(wf_engine *engine, wf_contact *contact, const wf_message_header *header)
{
    engine->last_atomic.at = 0;
    contact->staged = engine->stage != NULL;
    for (size_t at = sizeof *header; at < header->bytes && !engine->broken;) {
        const wf_entry *entry = (const wf_entry *)((const char *)header + at);
        size_t left = header->bytes - at;
        if (left < sizeof *entry || entry->bytes > left - sizeof *entry ||
            take_entry(engine, contact, entry) == WF_MALFORMED) {
            wf_say("it sent an operation that is malformed, or outside its window");
            wf_contact_fail(engine, contact);
            return;
        }
        at += sizeof *entry + wf_round_up(entry->bytes, 8);
    }
    contact->received++;
}

static void keep_early(wf_engine *engine, wf_contact *contact, const wf_message_header *header)
{
    wf_early **link = &contact->early;
    while (*link && wf_is_after(header->sequence, (*link)->header.sequence))
        link = &(*link)->next;
    if (*link && (*link)->header.sequence == header->sequence)
        return;
    wf_early *early = malloc(offsetof(wf_early, header) + header->bytes);
    if (!early) {
        wf_engine_starve(engine);
        return;
    }
    memcpy((char *)early + offsetof(wf_early, header), header, header->bytes);
    early->next = *link;
    *link = early;
}

static void drop_early(wf_contact *contact)
{
    wf_early *early = contact->early;
    contact->early = early->next;
    free(early);
}

void wf_forget_early(wf_contact *contact)
{
    while (contact->early)
        drop_early(contact);
}

static void take_ack(wf_engine *engine, wf_contact *contact, uint32_t acked)
{
    if (!wf_is_after(acked, contact->acked) || wf_is_after(acked, contact->sent))
        return;
    contact->acked = acked;
    contact->moved = true;
    while (contact->unacked.first && !wf_is_after(contact->unacked.first->sequence, acked))
        wf_task_settle(engine, wf_tasks_pull(&contact->unacked, NULL));
}

bool wf_receive(wf_engine *engine, const void *data, size_t bytes)
{
    const wf_message_header *header = data;
    if (bytes < sizeof *header || bytes > WF_NET_BYTES || bytes % 8 || header->bytes != bytes ||
        header->to != (uint32_t)engine->rank || header->from >= (uint32_t)engine->size ||
        header->tag != wf_header_tag(engine, header))
        return false;
    wf_contact *contact = wf_contact_of(engine, (int)header->from);
    if (!contact || contact->failing)
        return false;
    uint32_t ahead = header->sequence - contact->received;
    if (header->flags & WF_NUMBERED && ahead == 1) {
        take_entries(engine, contact, header);
        for (; contact->early && contact->early->header.sequence == contact->received + 1 &&
               !contact->failing;
             drop_early(contact))
            take_entries(engine, contact, &contact->early->header);
    } else if (header->flags & WF_NUMBERED && ahead && ahead <= WF_UNACKED) {
        keep_early(engine, contact, header);
    }
    if (header->flags & WF_ASKS && wf_is_after(header->sequence, contact->wanted))
        contact->wanted = header->sequence;
    /* The acknowledgement may have been lost. */
    contact->asked_again |= (header->flags & (WF_ASKS | WF_NUMBERED)) == WF_ASKS &&
                            !wf_is_after(header->sequence, contact->told);
    take_ack(engine, contact, header->acked);
    if (contact->owed.first || contact->asked_again ||
        wf_contact_wants_ack(contact, contact->received))
        wf_contact_activate(engine, contact);
    return header->flags & (WF_NUMBERED | WF_WAKES);
}
