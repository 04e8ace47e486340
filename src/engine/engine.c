/* Who drives the engine, and when. */
#include "engine/inside.h"

#include <stdlib.h>

/* How long the thread polls after work. A GPU cannot wake it. */
#define SPIN (2 * WF_MILLISECOND)
#define GPU_SPIN (4 * WF_MILLISECOND)
/* Its naps while the rank's own threads drive: if one has left work behind, and at the longest.
 * Waking takes their core where cores are short. */
#define SHORT_NAP (250 * WF_MICROSECOND)
#define HELPED_NAP (2 * WF_MILLISECOND)
/* The longest is this many times what waking costs: microseconds on metal, tens in a guest. */
#define NAP_OVER_COST 256
#define LONG_NAP_LEAST HELPED_NAP
#define LONG_NAP_MOST (20 * WF_MILLISECOND)
/* Before they begin to yield: the peer may be on the same core. */
#define WAITER_SPIN (25 * WF_MICROSECOND)
#define THREAD_SPIN (200 * WF_MICROSECOND)
#define PATROL_EVERY (100 * WF_MILLISECOND)
#define MOURN_EVERY (5 * WF_MILLISECOND)
/* A CPU's posts that follow each other this closely are a stream, */
#define STREAM_GAP (2 * WF_MICROSECOND)
/* which leaves in batches this far apart; but for its first few signals. */
#define BATCH_EVERY (100 * WF_MICROSECOND)
#define PROMPT_SIGNALS 8U

#define PEEK(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define POKE(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

weft_status wf_engine_make(weft_team *team)
{
    if (team->engine)
        return WEFT_OK;
    wf_engine *engine = calloc(1, sizeof *engine);
    if (!engine || !(engine->areas = calloc(WF_SLOTS, sizeof(wf_area *)))) {
        free(engine);
        return wf_no_memory();
    }
    pthread_mutex_init(&engine->lock, NULL);
    engine->references = 1;
    engine->team = team;
    engine->rank = team->rank;
    engine->size = team->size;
    engine->long_nap = LONG_NAP_MOST;
    team->engine = engine;
    return WEFT_OK;
}

void wf_engine_release(wf_engine *engine)
{
    if (--engine->references > 0)
        return;
    while (engine->spare_tasks) {
        wf_task *task = engine->spare_tasks;
        engine->spare_tasks = task->next;
        free(task);
    }
    pthread_mutex_destroy(&engine->lock);
    free(engine->areas);
    free(engine);
}

void wf_engine_lock(wf_engine *engine)
{
    engine->wanted++;
    pthread_mutex_lock(&engine->lock);
    engine->wanted--;
}

void wf_engine_unlock(wf_engine *engine)
{
    if (engine->stage) {
        wf_stage_rest(engine->stage);
        if (!engine->broken && wf_stage_check(engine->stage) != WEFT_OK)
            wf_engine_break(engine);
    }
    pthread_mutex_unlock(&engine->lock);
}

void wf_engine_break(wf_engine *engine)
{
    if (!engine->broken)
        weft_team_abort(engine->team, weft_last_error());
    engine->broken = true;
}

void wf_engine_starve(wf_engine *engine)
{
    wf_no_memory();
    wf_engine_break(engine);
}

/* Returns whether there were any. An acknowledgement alone is not work. */
static bool take_events(wf_engine *engine, bool *worked)
{
    wf_net_event events[WF_NET_EVENTS];
    wf_show_order(engine->team);
    size_t count = wf_net_poll(engine->net, events);
    wf_show_order(engine->team);
    for (const wf_net_event *event = events; event < events + count; event++) {
        bool is_task = (uintptr_t)event->token & WF_TASK_TOKEN;
        wf_task *task = is_task ? (wf_task *)((char *)event->token - WF_TASK_TOKEN) : NULL;
        wf_letter *letter = is_task ? NULL : event->token;
        if (event->token && event->error) {
            wf_say("%s", event->error);
            wf_contact_fail(engine, task ? task->contact : letter->contact);
        }
        if (task)
            wf_transfer_ended(engine, task);
        else if (letter)
            wf_letter_free(engine, letter);
        *worked |= event->token || (!event->error && wf_receive(engine, event->data, event->bytes));
    }
    return count > 0;
}

bool wf_engine_pass(wf_engine *engine, bool listen)
{
    bool taken[2] = {false, false};
    engine->backlog = false;
    for (wf_area *set = engine->sets; set; set = set->next_set) {
        uint32_t next = set->turn = set->turn + 1 < set->queue_count ? set->turn + 1 : 0;
        for (uint32_t left = set->retired ? 0 : set->queue_count; left > 0; left--) {
            taken[set->queues[next].on_gpu] |= wf_queue_serve(engine, &set->queues[next]);
            next = next + 1 < set->queue_count ? next + 1 : 0;
        }
    }
    bool worked = wf_contacts_tend(engine) || taken[0] || taken[1];
    wf_queues_publish(engine);
    /* The clock is read now, and what comes below is put down to the next pass: it may end a wait.
     */
    if (worked || engine->has_worked) {
        uint64_t now = wf_clock();
        POKE(engine->worked_at, now);
        if (taken[0])
            POKE(engine->drained_at, now);
        if (taken[1])
            POKE(engine->gpu_worked_at, now);
    }
    engine->has_worked = false;
    if (listen && engine->net && take_events(engine, &engine->has_worked)) {
        /* What a kernel waits for goes first. */
        if (engine->stage)
            wf_stage_rest(engine->stage);
        engine->has_worked |= engine->active && wf_contacts_tend(engine);
        if (engine->dirty)
            wf_queues_publish(engine);
    }
    if (engine->retiring)
        wf_areas_finish_retiring(engine, false);
    POKE(engine->unfinished, engine->active || engine->flying || engine->backlog);
    return worked || engine->has_worked;
}

/* One pass, unless another thread is at it. That one then makes another if `again` is set. */
static bool serve(wf_engine *engine, bool listen)
{
    bool worked = false;
    do {
        if (PEEK(engine->wanted) || pthread_mutex_trylock(&engine->lock) != 0)
            break;
        if (PEEK(engine->again))
            engine->again = false;
        worked |= !engine->broken && wf_engine_pass(engine, listen);
        wf_engine_unlock(engine);
    } while (engine->again);
    return worked;
}

/* Tells the thread that it can stay out of the way, but for no longer than this. */
static void help(wf_engine *engine, uint64_t longest)
{
    if (!PEEK(engine->helped))
        POKE(engine->helped, true);
    if (PEEK(engine->left_work) != (longest == SHORT_NAP))
        engine->left_work = longest == SHORT_NAP;
    /* Pairs with the thread, which shows its nap and then looks at `left_work`. */
    if (engine->nap > longest && atomic_exchange(&engine->nap, 0))
        wf_futex_ring(&engine->bell);
}

void wf_engine_idle(void *team, uint64_t waited)
{
    weft_team *waiter = team;
    wf_engine *engine = waiter->engine;
    if (PEEK(waiter->tidings) != PEEK(waiter->home->board->tidings))
        wf_take_tidings(waiter);
    if (engine && PEEK(engine->awake)) {
        bool worked = serve(engine, true);
        help(engine, worked ? HELPED_NAP : UINT64_MAX);
        if (worked || (waited < WAITER_SPIN && !waiter->crowded))
            return;
        uint64_t worked_at = PEEK(engine->worked_at), quiet = wf_clock() - worked_at;
        waited = quiet < waited ? quiet : waited;
        if (waited < WAITER_SPIN && !waiter->crowded)
            return;
    }
    wf_back_off(waited);
}

void wf_engine_posted(void *team, uint32_t haste)
{
    wf_engine *engine = ((const weft_team *)team)->engine;
    uint64_t posted_at = PEEK(engine->posted_at), drained_at = PEEK(engine->drained_at);
    uint64_t now = wf_clock();
    bool lone =
        haste == WF_AT_ONCE || now - (posted_at > drained_at ? posted_at : drained_at) > STREAM_GAP;
    uint32_t streak = lone ? 0 : PEEK(engine->streak);
    bool prompt = haste == WF_SIGNALLED && streak < PROMPT_SIGNALS + (uint32_t)engine->size;
    POKE(engine->streak, streak + prompt);
    POKE(engine->posted_at, now);
    bool sends = lone || prompt || now - drained_at > BATCH_EVERY;
    if (sends) {
        engine->again = true;
        serve(engine, false);
    }
    help(engine, !sends || engine->again || PEEK(engine->unfinished) ? SHORT_NAP : HELPED_NAP);
}

static void patrol(wf_engine *engine, uint64_t now)
{
    if (now - engine->patrolled_at < PATROL_EVERY)
        return;
    uint64_t spent = wf_thread_clock();
    if (engine->naps && PEEK(engine->worked_at) + GPU_SPIN < engine->patrolled_at) {
        uint64_t nap = (spent - engine->spent) / engine->naps * NAP_OVER_COST;
        engine->long_nap = nap < LONG_NAP_LEAST  ? LONG_NAP_LEAST
                           : nap < LONG_NAP_MOST ? nap
                                                 : LONG_NAP_MOST;
    }
    engine->spent = spent;
    engine->naps = 0;
    bool overslept = now - engine->patrolled_at > engine->team->home->silence / 2;
    engine->patrolled_at = now;
    wf_engine_lock(engine);
    if (engine->net && !engine->broken)
        wf_contacts_patrol(engine, now, overslept);
    wf_engine_unlock(engine);
}

/* Each look follows a pass of its own, so that time alone loses no message. */
static void mourn(wf_engine *engine, uint64_t now)
{
    uint32_t tidings = engine->team->home->board->tidings;
    if (engine->mourned_at ? now - engine->mourned_at < MOURN_EVERY : tidings == engine->tidings)
        return;
    wf_engine_lock(engine);
    engine->tidings = tidings;
    engine->mourned_at = 0;
    if (engine->net && !engine->broken) {
        wf_engine_pass(engine, true);
        engine->mourned_at = wf_contacts_mourn(engine) ? now : 0;
        wf_engine_pass(engine, false);
    }
    wf_engine_unlock(engine);
}

static void *run(void *argument)
{
    wf_engine *engine = argument;
    const weft_team *team = engine->team;
    const uint64_t spin = team->gpu && !team->crowded ? GPU_SPIN : SPIN;
    for (uint64_t busy_at = 0, alone_at = wf_clock();;) {
        uint32_t bell = engine->bell;
        if (engine->stop)
            return NULL;
        if (!engine->awake) {
            wf_futex_wait(&engine->bell, bell, 3600 * WF_SECOND);
            continue;
        }
        bool worked = serve(engine, true);
        uint64_t worked_at = PEEK(engine->worked_at), gpu_worked_at = PEEK(engine->gpu_worked_at);
        uint64_t now = wf_clock();
        patrol(engine, now);
        mourn(engine, now);
        busy_at = worked ? now : busy_at;
        bool helped = PEEK(engine->helped) && atomic_exchange(&engine->helped, false) &&
                      now - gpu_worked_at >= spin;
        alone_at = helped ? alone_at : now;
        if (!helped && now - busy_at < spin) {
            if (!worked && (team->crowded || !team->gpu || now - busy_at >= THREAD_SPIN))
                sched_yield();
            continue;
        }
        /* A nap adds at most about 3% to the pause so far. */
        uint64_t nap = (now - worked_at) / 32 + 1;
        uint64_t aside = SHORT_NAP + (now - alone_at) / 16;
        if (helped && nap < aside)
            nap = aside < HELPED_NAP ? aside : HELPED_NAP;
        engine->nap = nap = nap < engine->long_nap ? nap : engine->long_nap;
        if (engine->mourned_at && nap > MOURN_EVERY)
            engine->nap = nap = MOURN_EVERY;
        if (helped && engine->left_work)
            engine->nap = nap = SHORT_NAP;
        engine->naps++;
        wf_futex_wait(&engine->bell, bell, nap);
        POKE(engine->nap, 0);
    }
}

weft_status wf_engine_start(weft_team *team)
{
    WF_TRY(wf_engine_make(team));
    wf_engine *engine = team->engine;
    if (engine->running)
        return WEFT_OK;
    WF_TRY(wf_start_thread(&engine->thread, "weft-engine", run, engine));
    engine->running = true;
    return WEFT_OK;
}

void wf_engine_wake(weft_team *team)
{
    wf_engine *engine = team->engine;
    POKE(engine->worked_at, wf_clock());
    engine->awake = true;
    wf_futex_ring(&engine->bell);
}

/* A rank that has yet to acknowledge or answer, or -1. */
static int find_debtor(wf_engine *engine)
{
    int debtor =
        wf_engine_pass(engine, true) || engine->backlog || engine->dirty ? engine->rank : -1;
    for (wf_contact *contact = engine->all_contacts; contact; contact = contact->next)
        if (!contact->failed && wf_contact_is_awaited(contact)) {
            wf_contact_ask(engine, contact);
            debtor = contact->rank;
        }
    return debtor;
}

int wf_engine_debtor(weft_team *team)
{
    wf_engine *engine = team->engine;
    wf_engine_lock(engine);
    int debtor = engine->broken ? engine->rank : find_debtor(engine);
    wf_engine_unlock(engine);
    return debtor;
}

weft_status wf_engine_settle(weft_team *team)
{
    const wf_engine *engine = team->engine;
    for (wf_stopwatch watch = {0}; engine && engine->awake;) {
        WF_TRY(wf_check_aborted(team));
        int debtor = wf_engine_debtor(team);
        uint64_t waited = wf_lap(&watch);
        if (debtor < 0)
            break;
        if (waited >= team->timeout / 2)
            return wf_fail(WEFT_TIMEOUT, "operations to rank %d are still under way", debtor);
        wf_back_off(waited);
    }
    return WEFT_OK;
}

void wf_engine_halt(weft_team *team)
{
    wf_engine *engine = team->engine;
    if (!engine || !engine->team)
        return;
    engine->stop = true;
    wf_futex_ring(&engine->bell);
    if (engine->running)
        pthread_join(engine->thread, NULL);
    wf_engine_lock(engine);
    while (engine->awake && !engine->broken && wf_engine_pass(engine, false) && engine->backlog)
        ;
    wf_network_close(engine);
    wf_areas_finish_retiring(engine, true);
    engine->team = NULL;
    engine->broken = true;
    wf_engine_unlock(engine);
    team->networked = false;
}

void wf_engine_stop(weft_team *team)
{
    wf_engine *engine = team->engine;
    if (!engine)
        return;
    wf_engine_halt(team);
    team->engine = NULL;
    wf_engine_release(engine);
}
