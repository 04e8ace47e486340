/* When to give up on a peer. libfabric reports neither one that died while idle, nor every message
 * that was lost. */
#include "engine/inside.h"
#include "team/health.h"
#include "team/verdict.h"

/* A rank that has gone is lost once nothing has come from it for this many looks. */
#define LOOKS 4
#define LOST (LOOKS + 1)
/* After this, the letters that a peer has not taken are replaced. */
#define STALLED WF_SECOND

void wf_contact_check(wf_engine *engine, wf_contact *contact)
{
    if (engine->grief[contact->rank] != LOST)
        return;
    wf_say("its process has ended, or its host no longer answers");
    wf_contact_fail(engine, contact);
}

/* Returns whether the rank needs another look. */
static bool mourn(wf_engine *engine, int rank)
{
    wf_contact *contact = engine->contacts[rank];
    uint8_t *grief = &engine->grief[rank];
    if (contact && contact->mourned != contact->received) {
        contact->mourned = contact->received;
        *grief = 0;
    }
    if (*grief < LOOKS)
        ++*grief;
    if (*grief < LOOKS || (contact && !contact->failing && !wf_contact_has_landed(engine, contact)))
        return true;
    *grief = LOST;
    if (contact)
        wf_contact_check(engine, contact);
    wf_latch_loss(engine->team, rank);
    return false;
}

bool wf_contacts_mourn(wf_engine *engine)
{
    const wf_home *home = engine->team->home;
    bool more = false;
    for (int rank = 0; rank < engine->size; rank++) {
        /* A process that wakes up can hear itself. */
        bool gone = wf_same_process(home, rank, engine->rank)
                        ? wf_seat_of(home, rank)->fate & WF_ENDED
                        : wf_is_gone(home, rank, false);
        if (gone && engine->grief[rank] != LOST)
            more |= mourn(engine, rank);
    }
    return more;
}

/* Heartbeats may take another way than the data. Where both have stopped, they say so first. */
static void patrol(wf_engine *engine, wf_contact *contact, uint64_t now)
{
    const wf_home *home = engine->team->home;
    if (contact->moved || !wf_contact_is_awaited(contact) || !contact->moved_at)
        contact->moved_at = now;
    contact->moved = false;
    contact->asked = contact->acked;
    wf_contact_ask(engine, contact);
    if (now - contact->moved_at >= home->silence + wf_beat_of(home)) {
        wf_say("it has taken nothing for %.1f s; it is stopped, or the link is down",
               (double)(now - contact->moved_at) / WF_SECOND);
        wf_contact_fail(engine, contact);
    }
}

void wf_contacts_patrol(wf_engine *engine, uint64_t now, bool overslept)
{
    uint32_t stuck = 0, usable = engine->spare_count;
    for (wf_contact *contact = engine->all_contacts; contact; contact = contact->next) {
        /* It is this process that was stopped. */
        contact->moved |= overslept;
        if (!contact->failing)
            patrol(engine, contact, now);
        *(now - contact->moved_at >= STALLED ? &stuck : &usable) += contact->letters;
    }
    if (stuck && usable < WF_LETTERS / 4)
        wf_letters_add(engine);
}

void wf_engine_forgive(weft_team *team)
{
    wf_engine *engine = team->engine;
    if (!team->networked)
        return;
    wf_engine_lock(engine);
    /* What is being dropped now belongs to the past too. */
    if (!engine->broken)
        wf_engine_pass(engine, false);
    for (const wf_area *set = engine->sets; set; set = set->next_set)
        for (uint32_t i = 0; i < set->queue_count; i++)
            wf_store((uint64_t)&set->queues[i].ring->lost, 0);
    for (int rank = 0; rank < engine->size; rank++)
        if (engine->grief[rank] == LOST ||
            (engine->contacts[rank] && engine->contacts[rank]->failing))
            wf_latch_loss(team, rank);
    wf_engine_unlock(engine);
}
