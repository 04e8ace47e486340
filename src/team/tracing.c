#include "team/tracing.h"

#include "base/words.h"

#include "base/mac.h"
#include "base/settings.h"
#include "team/gpu_clock.h"
#include "team/health.h"
#include "trace/clerk.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <weft/kernel/observe.h>

/* The books of a team's ranks are this long in all, within what one can have. */
#define TEAM_EVENTS ((uint32_t)1 << 19)
#define LEAST_EVENTS 512U

typedef struct side {
    int book; /* -1 for none */
    wf_cover cover;
    uint64_t journal;
} side;

struct wf_tracer {
    struct wf_tracer *next;
    weft_team *team; /* until it leaves */
    _Atomic int references;
    bool troubled, has_failure;
    side sides[2];
    wf_gpu *gpu;
    bool pinned;
    wf_gpu_clock clock;
    wf_journal journal; /* the CPU's */
};

/* For the list, and the covers of those in it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static wf_tracer *tracers;
static pthread_key_t thread_id;
static bool has_key;

static uint32_t this_thread(void)
{
    if (!pthread_getspecific(thread_id))
        pthread_setspecific(thread_id, (void *)(intptr_t)syscall(SYS_gettid));
    return (uint32_t)(intptr_t)pthread_getspecific(thread_id);
}

static void forget(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    tracers = NULL;
    pthread_setspecific(thread_id, NULL);
}

static void prepare(void)
{
    has_key = pthread_key_create(&thread_id, NULL) == 0;
    if (has_key)
        pthread_atfork(NULL, NULL, forget);
}

/* ---- Covers ---- */

static void note_trouble(wf_tracer *tracer)
{
    wf_cover *cover = &tracer->sides[0].cover;
    char before[WF_SAID_BYTES];
    snprintf(before, sizeof before, "%s", weft_last_error());
    if (!cover->abort[0] && wf_check_aborted(tracer->team) != WEFT_OK)
        snprintf(cover->abort, sizeof cover->abort, "%s", weft_last_error());
    /* An abort stands in only until a wait has failed, which says where the rank was. */
    const bool wait_failed = wf_wait_has_failed(tracer->team);
    const weft_status status =
        tracer->has_failure ? WEFT_OK : wf_first_failure(tracer->team, false, NULL);
    if (status != WEFT_OK) {
        snprintf(cover->failure, sizeof cover->failure, "%s", weft_last_error());
        tracer->has_failure = status != WEFT_ABORTED || wait_failed;
    }
    wf_say("%s", before);
}

/* Needs the lock. */
static void publish(wf_tracer *tracer, wf_fate fate)
{
    note_trouble(tracer);
    for (side *own = tracer->sides; own < tracer->sides + 2; own++) {
        if (own->book < 0)
            continue;
        own->cover.fate = fate;
        own->cover.alive = wf_clock();
        own->cover.edition++;
        wf_cover_write((uint32_t)own->book, &own->cover);
    }
    /* A launcher may end all processes soon after. */
    if (!tracer->troubled && (tracer->troubled = tracer->sides[0].cover.failure[0]))
        wf_member_of.binder->asked++;
}

static bool tend(bool exiting)
{
    pthread_mutex_lock(&lock);
    bool any = tracers != NULL;
    for (wf_tracer *tracer = tracers; tracer; tracer = tracer->next)
        publish(tracer, exiting ? WF_HAS_EXITED : WF_RUNNING);
    if (exiting)
        tracers = NULL;
    pthread_mutex_unlock(&lock);
    return any;
}

static void reword(const weft_team *team, wf_cover *cover)
{
    wf_reword(team->glossary, "rank", cover->rank_word, sizeof cover->rank_word);
    wf_reword(team->glossary, "channel", cover->channel_word, sizeof cover->channel_word);
}

void wf_trace_reword(const weft_team *team)
{
    if (!team->trace)
        return;
    pthread_mutex_lock(&lock);
    reword(team, &team->trace->sides[0].cover);
    reword(team, &team->trace->sides[1].cover);
    publish(team->trace, WF_RUNNING);
    pthread_mutex_unlock(&lock);
}

/* Gives the side's book, or -1 if the binder is full. */
static weft_status open_book(const weft_team *team, bool on_gpu, side *made)
{
    wf_cover *cover = &made->cover;
    *cover = (wf_cover){.origin = wf_member_of.binder->id,
                        .team = wf_mac(&team->home->name, "team", 4),
                        .joined = wf_clock(),
                        .rank = team->rank,
                        .size = team->size,
                        .pid = getpid(),
                        .on_gpu = on_gpu,
                        .capacity = WF_MOST_EVENTS};
    reword(team, cover);
    gethostname(cover->host, sizeof cover->host - 1);
    snprintf(cover->program, sizeof cover->program, "%s", program_invocation_short_name);
    while (cover->capacity > LEAST_EVENTS && cover->capacity > TEAM_EVENTS / (uint32_t)team->size)
        cover->capacity /= 2;
    WF_TRY(wf_random(&cover->id, sizeof cover->id));
    cover->id |= 1;
    made->book = wf_book_open(cover->id, wf_member_of.number, &cover->capacity);
    return WEFT_OK;
}

static wf_journal journal_of(const side *own)
{
    return (wf_journal){.pages = (uint64_t)wf_book_pages((uint32_t)own->book),
                        .capacity = own->cover.capacity,
                        .thread = this_thread};
}

/* ---- Joining and leaving ---- */

static weft_status begin(weft_team *team, wf_clerk_card *card)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *file = wf_variable("WEFT_TRACE");
    if (!file)
        return wf_fail(WEFT_MISMATCH, "WEFT_TRACE is set for other ranks, but not for this one; "
                                      "pass it to all, as with `mpirun -x WEFT_TRACE`");
    pthread_once(&once, prepare);
    if (!has_key)
        return wf_no_memory();
    WF_TRY(wf_clerk_start(file, team->timeout / 2, tend));
    const wf_binder *binder = wf_member_of.binder;
    *card = (wf_clerk_card){.id = binder->id, .seniority = binder->seniority};
    if (team->hosts > 1) {
        WF_TRY(
            wf_clerk_listen(wf_seat_of(team->home, team->rank)->member.address, team->timeout / 2));
        card->address = binder->address;
        card->key = binder->key;
    }
    wf_tracer *tracer = team->trace = calloc(1, sizeof *tracer);
    if (!tracer)
        return wf_no_memory();
    side *cpu = &tracer->sides[0];
    tracer->team = team;
    tracer->references = 1;
    cpu->book = tracer->sides[1].book = -1;
    WF_TRY(open_book(team, false, cpu));
    if (cpu->book >= 0) {
        tracer->journal = journal_of(cpu);
        cpu->journal = (uint64_t)&tracer->journal;
    }
    pthread_mutex_lock(&lock);
    tracer->next = tracers;
    tracers = tracer;
    publish(tracer, WF_RUNNING);
    pthread_mutex_unlock(&lock);
    return WEFT_OK;
}

/* Ballots are not encrypted. Done twice, this gives the key back. */
static void veil(const weft_team *team, int rank, wf_name *key)
{
    wf_name pad = wf_derive(&team->home->board->secret, 't', &rank, sizeof rank);
    for (size_t i = 0; i < sizeof key->bytes; i++)
        key->bytes[i] ^= pad.bytes[i];
}

static const wf_clerk_card *card_of(const weft_team *team, int rank)
{
    return wf_payload(team, rank);
}

/* Hosts that are new to the trace come after the others, in the order of their ranks. */
static void meet_hosts(const weft_team *team)
{
    wf_binder *binder = wf_member_of.binder;
    uint64_t last = 0;
    for (int rank = 0; rank < team->size; rank++)
        last = card_of(team, rank)->seniority > last ? card_of(team, rank)->seniority : last;
    for (int rank = 0; rank < team->size; rank++) {
        wf_clerk_card card = *card_of(team, rank);
        if (team->places[rank].host != rank)
            continue;
        card.seniority = card.seniority ? card.seniority : ++last;
        veil(team, rank, &card.key);
        wf_colleague *host = wf_colleague_of(card.id);
        if (card.id == binder->id) {
            atomic_compare_exchange_strong(&binder->seniority, &(uint64_t){0}, card.seniority);
        } else if (host) {
            host->joined = wf_clock();
            host->gone = false;
        } else if (binder->colleagues < WF_TRACED_HOSTS && wf_address_is_sound(&card.address)) {
            binder->colleague[binder->colleagues].card = card;
            binder->colleague[binder->colleagues].joined = wf_clock();
            binder->colleagues++;
        }
    }
}

static weft_status count_cards(const weft_team *team)
{
    for (int rank = 0; rank < team->size; rank++)
        if (card_of(team, rank)->id != card_of(team, team->places[rank].host)->id)
            return wf_fail(WEFT_MISMATCH,
                           "ranks %d and %d share a host, but their WEFT_TRACE names two files; "
                           "give all ranks one absolute path",
                           team->places[rank].host, rank);
    if (team->hosts > 1 && wf_binder_lock() == WEFT_OK) {
        meet_hosts(team);
        wf_binder_unlock();
    }
    wf_member_of.binder->ready = true;
    return WEFT_OK;
}

weft_status wf_trace_join(weft_team *team)
{
    wf_clerk_card card = {0};
    weft_status status = begin(team, &card);
    veil(team, team->rank, &card.key);
    WF_TRY(wf_vote(team, "team_join", status, &card, sizeof card));
    return count_cards(team);
}

void wf_trace_leave(weft_team *team)
{
    wf_tracer *tracer = team->trace;
    if (!tracer)
        return;
    for (int rank = 0; !team->home->spans_hosts && rank < team->size; rank++)
        if (wf_health_on(team->home, rank) == WEFT_DEAD)
            wf_clerk_note_death();
    wf_gpu_clock_stop(&tracer->clock);
    pthread_mutex_lock(&lock);
    wf_tracer **link = &tracers;
    while (*link && *link != tracer)
        link = &(*link)->next;
    if (*link) {
        *link = tracer->next;
        publish(tracer, WF_HAS_LEFT);
    }
    pthread_mutex_unlock(&lock);
    team->trace = NULL;
    wf_trace_release(tracer);
}

/* ---- Sets of channels ---- */

static size_t pinned_bytes(const side *own)
{
    return wf_round_up(sizeof(wf_pages) + own->cover.capacity * sizeof(wf_event), wf_page_size());
}

static void close_book(const side *own)
{
    if (own->book >= 0 && wf_member_of.binder)
        wf_member_of.binder->shelf[own->book].holder = 0;
}

static void drop_gpu(wf_tracer *tracer)
{
    side *own = &tracer->sides[1];
    wf_gpu_clock_stop(&tracer->clock);
    if (tracer->pinned)
        wf_unpin((uint64_t)wf_book_pages((uint32_t)own->book), pinned_bytes(own));
    if (own->journal)
        wf_gpu_give(tracer->gpu, own->journal);
    wf_gpu_release(tracer->gpu);
    tracer->gpu = NULL;
    tracer->pinned = false;
    own->journal = 0;
}

static weft_status equip_gpu(wf_tracer *tracer)
{
    side *own = &tracer->sides[1];
    const wf_journal journal = journal_of(own);
    wf_scope scope;
    tracer->gpu = wf_gpu_retain(tracer->team->gpu);
    WF_TRY(wf_pin(tracer->gpu, journal.pages, pinned_bytes(own), &tracer->pinned));
    WF_TRY(wf_gpu_enter(tracer->gpu, &scope));
    weft_status status = wf_gpu_take(tracer->gpu, sizeof journal, &own->journal);
    if (status == WEFT_OK)
        status = wf_gpu_write(tracer->gpu, own->journal, &journal, sizeof journal);
    wf_gpu_leave(&scope);
    WF_TRY(status);
    tracer->clock = (wf_gpu_clock){.gpu = tracer->gpu,
                                   .words = journal.pages + offsetof(wf_pages, clock),
                                   .lock = &lock,
                                   .drift = &own->cover.drift};
    return wf_gpu_clock_start(&tracer->clock);
}

weft_status wf_trace_hold(weft_team *team, bool on_gpu, wf_tracer **held)
{
    wf_tracer *tracer = *held = team->trace;
    if (!tracer)
        return WEFT_OK;
    tracer->references++;
    if (!on_gpu || tracer->gpu)
        return WEFT_OK;
    if (tracer->sides[1].book < 0) {
        side made = {0};
        WF_TRY(open_book(team, true, &made));
        pthread_mutex_lock(&lock);
        tracer->sides[1] = made;
        pthread_mutex_unlock(&lock);
    }
    weft_status status = tracer->sides[1].book < 0 ? WEFT_OK : equip_gpu(tracer);
    if (status != WEFT_OK)
        drop_gpu(tracer);
    /* The process may die before the clerk's next tick. */
    tend(false);
    return status;
}

void wf_trace_release(wf_tracer *held)
{
    if (!held || --held->references > 0)
        return;
    drop_gpu(held);
    close_book(&held->sides[0]);
    close_book(&held->sides[1]);
    free(held);
}

uint64_t wf_trace_journal(const wf_tracer *held, bool on_gpu)
{
    return held ? held->sides[on_gpu].journal : 0;
}

/* ---- Calls that the host carries out ---- */

static void record(wf_journal *journal, const wf_traced *done, uint32_t open)
{
    const wf_call *call = done->call;
    bool waits = wf_takes_any(call->op) || wf_compares(call->op);
    uint64_t key = WF_CHECK_SEED;
    for (const char *at = done->site; at && *at; at++)
        key = wf_stir(key, (uint8_t)*at);
    wf_event event;
    wf_describe_call(&event, call, WEFT_ROUTE_NONE);
    event.words[WF_EVENT_BEGIN] = done->begin;
    event.words[WF_EVENT_END] = open ? done->begin : done->end;
    event.words[WF_EVENT_WHO] =
        done->on_gpu ? (uint64_t)done->block << 32 | WF_WHOLE_BLOCK : this_thread();
    event.words[WF_EVENT_HOW] |= (open ? open : done->status) | (waits ? WF_IS_WAIT : 0) |
                                 wf_number_site(journal, key | 1, done->site) << 16;
    event.words[WF_EVENT_CHANNEL] = wf_table(call->ch)->index | wf_table(call->ch)->set << 32;
    event.words[WF_EVENT_SEEN] = done->seen;
    wf_store_wait(journal, &event, done->open);
}

void wf_trace_open(const weft_team *team, wf_traced *waiting)
{
    const wf_channel_table table = {.journal = wf_trace_journal(team->trace, false)};
    if (table.journal)
        wf_hold_open_place(&table, waiting->begin, &waiting->open);
    if (waiting->open)
        record(&team->trace->journal, waiting, WF_IS_OPEN);
}

void wf_trace_call(const weft_team *team, const wf_traced *done)
{
    if (wf_trace_journal(team->trace, false) && (done->open || done->status != WEFT_AGAIN))
        record(&team->trace->journal, done, 0);
}
