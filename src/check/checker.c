/* A rank's checker, from its start to its end, and its thread, the clerk. */
#include "check/inside.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TICK_EVERY (500 * WF_MICROSECOND)
#define IDLE_NAP (5 * WF_MILLISECOND)

static const wf_temper tempers[] = {
    {.eagerness = 8, .yields = true},
    {.order = 1},
    {.yields = true, .hoards = true, .keeps_oldest = true},
    {.eagerness = 4, .order = 2, .yields = true, .keeps_oldest = true},
    {.hoards = true, .patient = true},
    {.eagerness = 8, .order = 3, .yields = true},
    {.order = 2, .yields = true, .hoards = true, .keeps_oldest = true},
    {.order = 4, .yields = true, .keeps_oldest = true},
    {.eagerness = 4, .yields = true, .hoards = true},
    {.order = 5, .yields = true, .patient = true},
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static wf_checker *checkers;

static void tick(wf_checker *checker, uint64_t now)
{
    wf_schedule_tick(checker);
    WF_EACH_WAITER(waiter, checker, checker->rank)
        if (!waiter->shown && now > waiter->since + WF_SHOW_AFTER)
            wf_show_waiter(checker, waiter);
}

/* It never waits for the lock, since the holder may be waiting for an errand. */
static void *run_clerk(void *argument)
{
    wf_checker *checker = argument;
    wf_ledger *ledger = checker->ledger;
    wf_player *player = wf_player_of(checker, checker->rank);
    for (uint64_t worked_at = 0, ticked_at = 0;;) {
        uint32_t bell = player->bell;
        if (checker->stop || ledger->broken)
            break;
        bool worked = wf_run_errand_here(checker),
             busy = checker->exits ? checker->sleepers > 0 : ledger->waiters || ledger->flights;
        bool called = checker->desks && wf_desks_have_work(checker);
        uint64_t now = wf_clock();
        bool due = busy && now - ticked_at >= TICK_EVERY;
        if ((called || due) && wf_ledger_try(checker)) {
            if (called)
                wf_desks_serve(checker);
            if (due)
                tick(checker, now);
            wf_ledger_unlock(checker);
            ticked_at = due ? wf_clock() : ticked_at;
        } else if (called || due) {
            wf_ledger_doubt(checker, false);
        }
        worked_at = worked || called ? now : worked_at;
        /* A kernel cannot wake it. */
        if (checker->desks && now - worked_at < IDLE_NAP)
            sched_yield();
        else
            wf_futex_wait(&player->bell, bell, busy || checker->desks ? TICK_EVERY : IDLE_NAP);
    }
    wf_desks_shut(checker);
    return NULL;
}

static void land_own(wf_checker *checker)
{
    WF_EACH_FLIGHT(flight, checker, checker->rank)
        wf_finish_flight(checker, flight);
}

void wf_checker_settle(weft_team *team)
{
    if (!team->checker || wf_ledger_lock(team->checker) != WEFT_OK)
        return;
    land_own(team->checker);
    wf_ledger_unlock(team->checker);
}

static void take_leave(wf_checker *checker)
{
    wf_note_suspects(checker, true);
    land_own(checker);
    wf_report_desertion(checker);
}

/* Nobody asks the rank for anything after this, so its clerk can go. */
static void close_down(wf_checker *checker)
{
    if (wf_ledger_lock(checker) == WEFT_OK) {
        take_leave(checker);
        WF_EACH_WAITER(waiter, checker, checker->rank)
            wf_waiter_release(checker, waiter, WEFT_ABORTED);
        wf_player_of(checker, checker->rank)->closed = true;
        checker->home->premises->checkers[checker->rank] = NULL;
        wf_ledger_unlock(checker);
    }
    checker->stop = true;
    wf_futex_ring(&wf_player_of(checker, checker->rank)->bell);
    pthread_join(checker->clerk, NULL);
}

/* A program need not leave its teams. What it has sent arrives, as on the direct route; but its
 * other exit handlers may still use them. */
static void at_exit(void)
{
    pthread_mutex_lock(&lock);
    for (wf_checker *checker = checkers; checker; checker = checker->next)
        if (checker->process == getpid() && wf_ledger_lock(checker) == WEFT_OK) {
            take_leave(checker);
            /* The process must not end while its clerk has the lock. */
            checker->exits = true;
            wf_ledger_unlock(checker);
        }
    pthread_mutex_unlock(&lock);
}

void wf_be_elsewhere(const wf_checker *here, bool elsewhere)
{
    const pid_t thread = gettid();
    pthread_mutex_lock(&lock);
    for (wf_checker *checker = checkers; checker; checker = checker->next) {
        if (checker == here || checker->thread != thread || wf_ledger_lock(checker) != WEFT_OK)
            continue;
        wf_player_of(checker, checker->rank)->elsewhere = elsewhere;
        if (elsewhere)
            wf_schedule(checker);
        wf_ledger_unlock(checker);
    }
    pthread_mutex_unlock(&lock);
}

static weft_status enter_premises(wf_checker *checker)
{
    wf_home *home = checker->home;
    WF_TRY(wf_ledger_lock(checker));
    if (!home->premises)
        home->premises = calloc(1, sizeof(wf_premises) + (size_t)home->size * sizeof(wf_checker *));
    weft_status status = home->premises
                             ? wf_start_thread(&checker->clerk, "weft-clerk", run_clerk, checker)
                             : wf_no_memory();
    if (status == WEFT_OK)
        home->premises->checkers[checker->rank] = checker;
    wf_ledger_unlock(checker);
    return status;
}

static weft_status make(weft_team *team)
{
    wf_checker *checker = calloc(1, sizeof *checker);
    if (!checker)
        return wf_no_memory();
    checker->team = team;
    checker->home = team->home;
    checker->ledger = team->home->ledger;
    checker->rank = team->rank;
    checker->size = team->size;
    checker->seed = team->seed - 1;
    checker->temper = tempers[checker->seed % (sizeof tempers / sizeof *tempers)];
    checker->process = getpid();
    weft_status status = team->gpu ? wf_snapshots_open(checker) : WEFT_OK;
    if (status == WEFT_OK)
        status = enter_premises(checker);
    if (status != WEFT_OK) {
        wf_snapshots_close(checker);
        free(checker);
        return status;
    }
    wf_findings_watch(at_exit);
    pthread_mutex_lock(&lock);
    checker->next = checkers;
    checkers = checker;
    pthread_mutex_unlock(&lock);
    team->checker = checker;
    team->pause = wf_checker_pause;
    return WEFT_OK;
}

weft_status wf_checker_start(weft_team *team, bool for_kernels)
{
    if (!team->checker)
        WF_TRY(make(team));
    return for_kernels && !team->checker->desks ? wf_desks_open(team->checker) : WEFT_OK;
}

void wf_checker_stop(weft_team *team)
{
    wf_checker *checker = team->checker;
    if (!checker)
        return;
    pthread_mutex_lock(&lock);
    wf_checker **link = &checkers;
    while (*link != checker)
        link = &(*link)->next;
    *link = checker->next;
    pthread_mutex_unlock(&lock);
    close_down(checker);
    wf_desks_close(checker);
    wf_snapshots_close(checker);
    for (wf_handles *next; checker->handles; checker->handles = next) {
        next = checker->handles->next;
        free(checker->handles);
    }
    team->checker = NULL;
    team->pause = NULL;
    free(checker);
}
