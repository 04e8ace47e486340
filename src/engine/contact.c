/* Messages that go out: their letters, acknowledgements, and the loss of a peer. */
#include "base/mac.h"
#include "engine/inside.h"

#include <stdio.h>
#include <stdlib.h>

/* So that peers that do not read cannot hold up the others, each gets only so many letters, and a
 * second only while half are spare. The last few are for acknowledgements. */
#define LETTERS_A_CONTACT 8
#define LETTERS_KEPT 4
/* Less room than this is not worth splitting data for. */
#define WORTH_FILLING 4096

wf_contact *wf_contact_of(wf_engine *engine, int rank)
{
    if (engine->contacts[rank])
        return engine->contacts[rank];
    wf_contact *contact = malloc(sizeof *contact);
    if (!contact) {
        wf_engine_starve(engine);
        return NULL;
    }
    const uint32_t none = WF_FIRST_SEQUENCE - 1;
    *contact = (wf_contact){.rank = rank,
                            .next = engine->all_contacts,
                            .sent = none,
                            .acked = none,
                            .asked = none,
                            .received = none,
                            .visible = none,
                            .told = none,
                            .wanted = none};
    engine->all_contacts = engine->contacts[rank] = contact;
    wf_contact_check(engine, contact);
    return contact;
}

void wf_contact_activate(wf_engine *engine, wf_contact *contact)
{
    if (contact->active)
        return;
    contact->active = true;
    contact->next_active = engine->active;
    engine->active = contact;
}

void wf_contact_ask(wf_engine *engine, wf_contact *contact)
{
    if (contact->sent != contact->awaited) {
        contact->lone_asks = contact->sent - contact->awaited == 1 ? contact->lone_asks + 1 : 0;
        contact->awaited = contact->sent;
    }
    if (contact->sent == contact->acked || (contact->sent == contact->asked && !contact->open))
        return;
    contact->asks = true;
    wf_contact_activate(engine, contact);
}

uint64_t wf_header_tag(const wf_engine *engine, const wf_message_header *header)
{
    return wf_mac(&engine->key, &header->from, sizeof *header - sizeof header->tag);
}

void wf_letter_free(wf_engine *engine, wf_letter *letter)
{
    letter->contact->letters--;
    engine->spare_count++;
    letter->next = engine->spare_letters;
    engine->spare_letters = letter;
}

static wf_letter *new_letter(wf_engine *engine, wf_contact *contact, uint32_t rail, uint32_t flags)
{
    wf_letter *letter = engine->spare_letters;
    engine->spare_letters = letter->next;
    *letter = (wf_letter){
        .contact = contact, .header = letter->header, .range = letter->range, .rail = rail};
    *letter->header = (wf_message_header){.from = (uint32_t)engine->rank,
                                          .to = (uint32_t)contact->rank,
                                          .sequence = contact->sent,
                                          .flags = flags,
                                          .bytes = sizeof(wf_message_header)};
    contact->letters++;
    engine->spare_count--;
    return letter;
}

/* Finds how many of the peer's messages have taken effect. Asking the GPU costs a write. */
static void ripen(wf_engine *engine, wf_contact *contact)
{
    if (contact->gate && wf_stage_passed(engine->stage, contact->gate - 1)) {
        contact->visible = contact->gated;
        contact->gate = 0;
    }
    if (contact->gate || contact->visible == contact->received)
        return;
    if (!contact->staged) {
        contact->visible = contact->received;
    } else if (wf_contact_wants_ack(contact, contact->received)) {
        contact->staged = false;
        contact->gated = contact->received;
        contact->gate = wf_stage_mark(engine->stage) + 1;
    }
}

/* The sources of the puts in a letter are free once the GPU has read them. */
static void flush_staged(wf_engine *engine, const wf_contact *contact, uint32_t sequence)
{
    for (wf_task *task = contact->unacked.first; task && !wf_is_after(task->sequence, sequence);
         task = task->next)
        wf_task_flush(engine, task);
}

/* False if it has to be tried again. */
static bool post(wf_engine *engine, wf_contact *contact, wf_letter *letter)
{
    wf_message_header *header = letter->header;
    ripen(engine, contact);
    header->acked = contact->visible;
    header->tag = wf_header_tag(engine, header);
    bool ended = true;
    if (contact->rank == engine->rank) {
        wf_receive(engine, header, header->bytes);
    } else {
        wf_net_transfer transfer = {letter->rail,     contact->rank, letter->range,
                                    (uint64_t)header, header->bytes, letter};
        weft_status status = wf_net_send(engine->net, &transfer, &ended);
        if (status != WEFT_OK && status != WEFT_AGAIN)
            wf_contact_fail(engine, contact);
        if (status != WEFT_OK)
            return false;
    }
    contact->told = header->acked;
    contact->asked_again = false;
    /* An old request would seem new after the wrap. */
    if (wf_is_after(contact->told, contact->wanted))
        contact->wanted = contact->told;
    if (ended)
        wf_letter_free(engine, letter);
    return true;
}

static bool post_sealed(wf_engine *engine, wf_contact *contact)
{
    bool posted = false;
    while (contact->sealed && !contact->failing) {
        wf_letter *letter = contact->sealed, *next = letter->next;
        if (letter->staged && !wf_stage_passed(engine->stage, letter->gate))
            break;
        if (letter->staged)
            flush_staged(engine, contact, letter->header->sequence);
        if (!post(engine, contact, letter))
            break;
        contact->sealed = next;
        posted = true;
    }
    return posted;
}

static void seal(wf_engine *engine, wf_contact *contact)
{
    wf_letter *letter = contact->open;
    contact->open = NULL;
    /* A lone put leaves before its quiet is posted. If that keeps happening, it asks ahead. */
    if (contact->asks || (contact->lone_asks >= 2 && contact->sent - contact->awaited == 1)) {
        letter->header->flags |= WF_ASKS;
        contact->asked = contact->sent;
        contact->asks = false;
    }
    if (letter->staged)
        letter->gate = wf_stage_mark(engine->stage);
    *(contact->sealed ? &contact->last_sealed->next : &contact->sealed) = letter;
    contact->last_sealed = letter;
}

/* A rank's letters to itself wait for wf_contacts_tend, where no list is being walked. */
static void send_open(wf_engine *engine, wf_contact *contact)
{
    seal(engine, contact);
    if (contact->rank != engine->rank)
        post_sealed(engine, contact);
}

int64_t wf_contact_room(wf_engine *engine, wf_contact *contact, uint32_t rail, uint64_t bytes,
                        bool whole)
{
    size_t least = sizeof(wf_entry) + (whole || bytes < WORTH_FILLING ? bytes : WORTH_FILLING);
    if (contact->open && WF_NET_BYTES - contact->open->header->bytes < least)
        send_open(engine, contact);
    if (!contact->open) {
        wf_contact_activate(engine, contact);
        if (engine->spare_count <= (contact->letters ? WF_LETTERS / 2 : LETTERS_KEPT) ||
            contact->letters >= LETTERS_A_CONTACT || contact->failing ||
            contact->sent - contact->acked >= WF_UNACKED) {
            contact->full_at = contact->full ? contact->full_at : wf_clock();
            contact->full = true;
            return -1;
        }
        contact->full = false;
        contact->sent++;
        contact->open = new_letter(engine, contact, rail, WF_NUMBERED);
    }
    size_t room = WF_NET_BYTES - contact->open->header->bytes - sizeof(wf_entry);
    return (int64_t)(bytes < room ? bytes : room);
}

void *wf_contact_write(wf_contact *contact, wf_entry entry)
{
    wf_letter *letter = contact->open;
    letter->last = (wf_entry *)((char *)letter->header + letter->header->bytes);
    *letter->last = entry;
    letter->header->bytes += (uint32_t)(sizeof entry + wf_round_up(entry.bytes, 8));
    return letter->last + 1;
}

void wf_contact_prod(wf_engine *engine, wf_contact *contact, uint32_t flags)
{
    /* Letters to a peer that does not read pile up, but two ranks with no more must still ack. */
    if (!engine->spare_letters || contact->letters > LETTERS_A_CONTACT || contact->failing)
        return;
    bool asks = contact->asks && !contact->open;
    uint32_t sent = contact->sent;
    wf_letter *letter = new_letter(engine, contact, 0, flags | (asks ? WF_ASKS : 0));
    if (!post(engine, contact, letter)) {
        wf_letter_free(engine, letter);
    } else if (asks) {
        contact->asked = sent;
        contact->asks = false;
    }
}

void wf_contact_fail(wf_engine *engine, wf_contact *contact)
{
    if (contact->failing)
        return;
    contact->failing = true;
    wf_contact_activate(engine, contact);
    snprintf(engine->failure, sizeof engine->failure, "the network lost rank %d at %s: %.240s",
             contact->rank, wf_net_where(engine->net, contact->rank).text, weft_last_error());
    /* After a failed trial, the team may go on with another provider. */
    if (engine->team->networked)
        wf_note_loss(engine->team, contact->rank, engine->failure);
}

void wf_contact_drop_all(wf_engine *engine, wf_contact *contact)
{
    contact->failing = contact->failed = true;
    if (contact->open)
        seal(engine, contact);
    /* The GPU may be writing to them. */
    wf_stage_wait(engine->stage);
    for (wf_letter *letter; (letter = contact->sealed); wf_letter_free(engine, letter))
        contact->sealed = letter->next;
    wf_forget_early(contact);
    while (contact->owed.first)
        wf_task_settle(engine, wf_tasks_pull(&contact->owed, NULL));
    wf_tasks *lists[] = {&contact->parked, &contact->unanswered, &contact->unacked};
    for (size_t i = 0; i < sizeof lists / sizeof(wf_tasks *); i++)
        while (lists[i]->first)
            wf_tasks_pull(lists[i], NULL);
    for (wf_area *set = engine->sets; set; set = set->next_set)
        for (uint32_t i = 0; i < set->queue_count; i++)
            /* A multicast comes before its parts, so its end never takes `later` away. */
            for (wf_task *task = set->queues[i].first, *later; task; task = later) {
                later = task->later;
                if (task->contact == contact)
                    wf_task_drop(engine, task);
            }
}

/* Returns whether the contact needs more attention. */
static bool tend(wf_engine *engine, wf_contact *contact, bool *sent)
{
    *sent |= post_sealed(engine, contact);
    wf_contact_advance(engine, contact);
    /* While one has to wait, the next may as well fill. */
    if (contact->open && !contact->sealed)
        seal(engine, contact);
    *sent |= post_sealed(engine, contact);
    ripen(engine, contact);
    if ((contact->asks && !contact->open) || contact->asked_again ||
        wf_contact_wants_ack(contact, contact->visible))
        wf_contact_prod(engine, contact, 0);
    if (contact->failing && !contact->failed)
        wf_contact_drop_all(engine, contact);
    return !contact->failed &&
           (contact->open || contact->sealed || contact->parked.first || contact->owed.first ||
            contact->asks || wf_contact_wants_ack(contact, contact->received));
}

bool wf_contacts_tend(wf_engine *engine)
{
    bool sent = false;
    wf_contact *contact = engine->active, *staying = NULL, **end = &staying;
    engine->active = NULL;
    for (wf_contact *next; contact; contact = next) {
        next = contact->next_active;
        if ((contact->active = tend(engine, contact, &sent))) {
            *end = contact;
            end = &contact->next_active;
        }
    }
    *end = engine->active;
    engine->active = staying;
    /* The first goes last, so that all get their turn at the letters. */
    if (end != &staying && end != &staying->next_active) {
        engine->active = staying->next_active;
        staying->next_active = *end;
        *end = staying;
    }
    return sent;
}

bool wf_contact_has_landed(wf_engine *engine, wf_contact *contact)
{
    contact->wanted = contact->received;
    ripen(engine, contact);
    return contact->visible == contact->received;
}
