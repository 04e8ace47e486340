/* Opening a team's network: the same provider on every rank, and a trial. */
#include "base/mac.h"
#include "base/settings.h"
#include "engine/inside.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_TRIAL (20 * WF_SECOND)

_Static_assert(sizeof(wf_net_card) <= WF_BALLOT_BYTES, "a ballot has room for a card");

/* What the engine gets once all ranks have theirs. */
typedef struct kit {
    wf_net *net;
    wf_net_card card;
    wf_ream *reams;
    wf_stage_state *stage;
    wf_contact **contacts;
    uint8_t *grief;
    uint32_t rails;
} kit;

static void discard(kit *parts)
{
    wf_net_close(parts->net);
    wf_stage_close(parts->stage);
    for (wf_ream *ream; (ream = parts->reams); free(ream)) {
        parts->reams = ream->next;
        wf_memory_release(&ream->paper);
    }
    free(parts->contacts);
    free(parts->grief);
}

/* It is put on the list also if this fails, since freeing pinned memory waits for kernels. */
static weft_status make_ream(const weft_team *team, wf_net *net, wf_ream **list)
{
    wf_ream *ream = calloc(1, sizeof *ream);
    if (!ream)
        return wf_no_memory();
    ream->next = *list;
    *list = ream;
    wf_net_range *range;
    WF_TRY(wf_memory_scratch(&ream->paper, team->gpu, WF_LETTERS * WF_NET_BYTES));
    WF_TRY(wf_net_register(net, ream->paper.base, WF_LETTERS * WF_NET_BYTES, NULL, &range, NULL));
    for (size_t i = 0; i < WF_LETTERS; i++)
        ream->letters[i] = (wf_letter){
            .header = (wf_message_header *)(ream->paper.base + i * WF_NET_BYTES), .range = range};
    return WEFT_OK;
}

static void open_ream(wf_engine *engine)
{
    for (size_t i = WF_LETTERS; i-- > 0; engine->spare_letters = &engine->reams->letters[i])
        engine->reams->letters[i].next = engine->spare_letters;
    engine->spare_count += WF_LETTERS;
}

void wf_letters_add(wf_engine *engine)
{
    /* Not after a failure. */
    if (engine->reams->letters->header &&
        make_ream(engine->team, engine->net, &engine->reams) == WEFT_OK)
        open_ream(engine);
}

static weft_status gather(weft_team *team, const char *choice, kit *parts)
{
    WF_TRY(wf_engine_start(team));
    wf_net_wish wish = {.choice = choice, .gpu = team->gpu, .ranks = team->size};
    if (team->hosts > 1)
        wish.address = wf_seat_of(team->home, team->rank)->member.address;
    for (int rank = 0; rank < team->rank; rank++)
        wish.turn += wf_in_circle(team, WF_HOST, rank);
    WF_TRY(wf_net_open(&wish, &parts->net, &parts->card));
    if (!(parts->contacts = calloc((size_t)team->size, sizeof(wf_contact *))) ||
        !(parts->grief = calloc((size_t)team->size, 1)))
        return wf_no_memory();
    WF_TRY(make_ream(team, parts->net, &parts->reams));
    return team->gpu ? wf_stage_open(team, &parts->stage) : WEFT_OK;
}

static weft_status compare_cards(const weft_team *team, kit *parts)
{
    const wf_net_card *first = wf_payload(team, 0);
    parts->rails = WF_RAILS;
    for (int rank = 0; rank < team->size; rank++) {
        const wf_net_card *theirs = wf_payload(team, rank);
        const int most = sizeof first->provider;
        if (strncmp(theirs->provider, first->provider, (size_t)most) != 0 ||
            theirs->format != first->format || !theirs->rails)
            return wf_fail(WEFT_MISMATCH,
                           "rank %d has the provider %.*s, with addresses of format %u, rank 0 has "
                           "%.*s and %u; give all the same WEFT_NETWORK",
                           rank, most, theirs->provider, theirs->format, most, first->provider,
                           first->format);
        parts->rails = theirs->rails < parts->rails ? theirs->rails : parts->rails;
    }
    return WEFT_OK;
}

static void install(wf_engine *engine, const kit *parts)
{
    const wf_board *board = engine->team->home->board;
    wf_engine_lock(engine);
    engine->net = parts->net;
    engine->reams = parts->reams;
    engine->stage = parts->stage;
    engine->contacts = parts->contacts;
    engine->grief = parts->grief;
    engine->tidings = 0;
    engine->rails = parts->rails;
    engine->ordered = parts->rails == 1 && wf_net_traits_of(parts->net)->sends_after_writes;
    engine->key = wf_derive(&board->secret, 'N', &board->name, sizeof board->name);
    engine->spare_letters = NULL;
    engine->spare_count = 0;
    open_ream(engine);
    wf_engine_unlock(engine);
    wf_engine_wake(engine->team);
}

void wf_network_close(wf_engine *engine)
{
    for (uint32_t slot = 0; engine->net && slot < WF_SLOTS; slot++)
        if (engine->areas[slot])
            engine->areas[slot]->range = NULL;
    kit parts = {.net = engine->net,
                 .reams = engine->reams,
                 .stage = engine->stage,
                 .contacts = engine->contacts,
                 .grief = engine->grief};
    for (wf_contact *contact = engine->all_contacts; contact; contact = contact->next)
        wf_contact_drop_all(engine, contact);
    discard(&parts);
    engine->net = NULL;
    engine->stage = NULL;
    engine->contacts = NULL;
    engine->grief = NULL;
    engine->reams = NULL;
    engine->active = NULL;
    while (engine->all_contacts) {
        wf_contact *contact = engine->all_contacts;
        engine->all_contacts = contact->next;
        while (contact->orphans.first) {
            contact->orphans.first->flying = 0;
            wf_task_settle(engine, wf_tasks_pull(&contact->orphans, NULL));
        }
        free(contact);
    }
}

/* WEFT_AGAIN until the next rank has acknowledged an empty letter on every rail. */
static weft_status greet(wf_engine *engine, int next, uint32_t *greeted)
{
    wf_contact *contact = wf_contact_of(engine, next);
    if (!contact)
        return WEFT_NO_MEMORY;
    if (contact->failing)
        return wf_fail(WEFT_SYSTEM_ERROR, "%s", engine->failure);
    if (contact->sent != contact->acked)
        return WEFT_AGAIN;
    if (*greeted == engine->rails)
        return WEFT_OK;
    if (wf_contact_room(engine, contact, *greeted, 0, true) == 0) {
        ++*greeted;
        wf_contact_ask(engine, contact);
    }
    return WEFT_AGAIN;
}

/* Within half of the timeout, so that the others are still there for the vote. */
static weft_status try_next(weft_team *team)
{
    wf_engine *engine = team->engine;
    int next = (team->rank + 1) % team->size;
    uint64_t limit = team->timeout / 2 < LONGEST_TRIAL ? team->timeout / 2 : LONGEST_TRIAL;
    uint32_t greeted = 0;
    for (uint64_t start = wf_clock();;) {
        wf_engine_lock(engine);
        weft_status status = greet(engine, next, &greeted);
        uint64_t waited = wf_clock() - start;
        if (status == WEFT_AGAIN && waited >= limit)
            status = wf_fail(WEFT_TIMEOUT,
                             "rank %d does not answer at %s, over %s; open the hosts' firewalls to "
                             "each other, or name other NICs in WEFT_NETWORK",
                             next, wf_net_where(engine->net, next).text,
                             wf_net_traits_of(engine->net)->name);
        wf_engine_unlock(engine);
        if (status != WEFT_AGAIN)
            return status;
        WF_TRY(wf_check_aborted(team));
        wf_engine_idle(team, waited);
    }
}

/* `*plain` becomes false if the rank has opened something else than TCP. */
static weft_status attempt(weft_team *team, const char *step, weft_status status,
                           const char *choice, bool *plain)
{
    kit parts = {0};
    if (status == WEFT_OK)
        status = gather(team, choice, &parts);
    *plain = !parts.net || strncmp(parts.card.provider, "tcp", 3) == 0;
    status = wf_vote(team, step, status, &parts.card, sizeof parts.card);
    if (status == WEFT_OK && (status = compare_cards(team, &parts)) == WEFT_OK) {
        for (int rank = 0; status == WEFT_OK && rank < team->size; rank++)
            status = wf_net_meet(parts.net, rank, wf_payload(team, rank));
        status = wf_vote(team, step, status, NULL, 0);
    }
    char message[WF_MESSAGE_BYTES];
    bool installed = status == WEFT_OK;
    if (installed) {
        install(team->engine, &parts);
        if ((status = wf_vote(team, step, try_next(team), NULL, 0)) == WEFT_OK)
            return WEFT_OK;
    }
    snprintf(message, sizeof message, "%s", weft_last_error());
    if (installed) {
        wf_engine_lock(team->engine);
        wf_network_close(team->engine);
        wf_engine_unlock(team->engine);
    } else {
        discard(&parts);
    }
    return wf_fail(status, "%s", message);
}

weft_status wf_engine_connect(weft_team *team, const char *step, weft_status status)
{
    if (team->networked)
        return wf_vote(team, step, status, NULL, 0);
    const char *choice = wf_network_choice(team->network);
    /* A rank insists if it names a network, or has failed for a reason that TCP would not cure. */
    struct {
        bool insists, plain;
    } mine = {.insists = choice[0] || status != WEFT_OK}, all = {false, true};
    status = attempt(team, step, status, choice, &mine.plain);
    if (status != WEFT_OK) {
        char reason[WF_MESSAGE_BYTES];
        snprintf(reason, sizeof reason, "%s", weft_last_error());
        WF_TRY(wf_vote(team, step, WEFT_OK, &mine, sizeof mine));
        for (int rank = 0; rank < team->size; rank++) {
            memcpy(&mine, wf_payload(team, rank), sizeof mine);
            all.insists |= mine.insists;
            all.plain &= mine.plain;
        }
        if (all.insists || all.plain)
            return wf_fail(status, "%s", reason);
        wf_log(WF_LOG_INFO, "%s: falling back to TCP: %s", step, reason);
        WF_TRY(attempt(team, step, WEFT_OK, "tcp", &mine.plain));
    }
    team->networked = true;
    wf_seat_of(team->home, team->rank)->networked = 1;
    wf_log(WF_LOG_INFO, "rank %d opened the network: %s", team->rank, wf_engine_network(team));
    return WEFT_OK;
}

const char *wf_engine_network(const weft_team *team)
{
    return team->networked ? wf_net_traits_of(team->engine->net)->name : "";
}

void wf_engine_fill(const weft_team *team, wf_channel_table *table)
{
    if (team->networked)
        wf_stage_fill(team->engine->stage, table);
}
