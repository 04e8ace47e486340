/* Who goes next. Every call that could wait does, until all ranks are at rest; then the seed lets
 * one go on. So a program that synchronises only through Weft runs the same way each time. */
#include "check/inside.h"

#include "team/verdict.h"

/* How long the others wait for a rank that computes, or waits elsewhere. The time that this has
 * cost is a debt, which shortens it, and is paid off at half the rate of the clock. */
#define PATIENCE (100 * WF_MILLISECOND)
#define LONG_PATIENCE WF_SECOND
#define LEAST_PATIENCE (200 * WF_MICROSECOND)
#define CREDIT (1500 * WF_MILLISECOND)
#define LONG_CREDIT (4 * WF_SECOND)
/* The same for a thread or a block of a rank in which others wait. It has often just ended. */
#define PATIENCE_WITHIN_A_RANK WF_MILLISECOND
/* Nothing stays in flight, or outlasts its deadline, for longer while others keep busy. */
#define MOST_DELAY (2 * LONG_PATIENCE)
/* So far may a rank run ahead of another that could go on. */
#define MOST_PASSED_OVER 32U
/* So many waiting threads of a rank's kernels are a crowd. They pass a line one at a time for some
 * rounds, and from then on together. */
#define CROWD 8U
#define SINGLE_ROUNDS 8U
#define LAG_STEPS 16U

wf_channel_table wf_watch_of(const wf_checker *checker, int rank, wf_lookout *unused)
{
    const wf_home *home = checker->home;
    return (wf_channel_table){
        .state = (uint64_t)wf_state_of(home, rank),
        .team_aborted = (uint64_t)&home->board->aborted,
        .job_aborted = (uint64_t)(home->job ? &home->job->aborted : &home->board->aborted),
        .lookout = (uint64_t)unused};
}

weft_status wf_trouble_of(const wf_checker *checker, int rank, int peer)
{
    wf_channel_table watch = wf_watch_of(checker, rank, NULL);
    return wf_trouble(&watch, peer);
}

bool wf_has_failed(const wf_checker *checker)
{
    return wf_is_aborted(checker->home) || checker->ledger->failed;
}

bool wf_is_voting(const wf_checker *checker, int rank)
{
    uint64_t verdict = checker->home->board->verdict;
    uint32_t open = wf_verdict_round(verdict) + 1;
    return wf_verdict_status(verdict) == WEFT_OK &&
           wf_ballot_of(checker->home, rank, open)->round == open;
}

bool wf_is_out(const wf_checker *checker, int rank)
{
    return wf_player_of(checker, rank)->closed || wf_seat_of(checker->home, rank)->left;
}

static bool is_at_rest(const wf_checker *checker, int rank)
{
    const wf_player *player = wf_player_of(checker, rank);
    return (player->waiters && !player->running) || player->absent || player->elsewhere ||
           wf_is_out(checker, rank) || wf_is_voting(checker, rank);
}

static bool all_are_at_rest(const wf_checker *checker)
{
    for (int rank = 0; rank < checker->size; rank++)
        if (!is_at_rest(checker, rank))
            return wf_is_aborted(checker->home);
    return true;
}

void wf_waiter_release(wf_checker *checker, wf_waiter *waiter, weft_status status)
{
    wf_player *player = wf_player_of(checker, waiter->deed.rank);
    wf_entity *link = &player->waiters;
    while (*link != wf_entity_of(checker, waiter))
        link = &((wf_waiter *)wf_at(checker, *link))->next;
    *link = waiter->next;
    checker->ledger->waiters--;
    checker->ledger->events++;
    if ((uint32_t)status != WF_COME_AGAIN)
        checker->ledger->moved_at = wf_clock();
    player->running++;
    player->absent = false;
    waiter->status = status;
    waiter->released = true;
    if (!waiter->thread)
        wf_futex_ring(&player->bell);
    else if (waiter->sleeps)
        wf_futex_wake(&waiter->released);
}

/* Which waiters may go on, from the fewest to the most. */
typedef enum choice {
    FREE,     /* those for which nothing has to land */
    NO_ORDER, /* any but a flush, a quiet, a fence or a meeting */
    FLUSHES,  /* and flushes, which leave puts in flight */
    ABLE,     /* any; and those that have outlasted their deadline by far */
    OVERDUE,  /* or at all: the checker's own delays must not be what makes a wait time out */
} choice;

static bool serve(wf_checker *checker, wf_waiter *waiter, uint64_t now, choice which)
{
    const uint64_t grace = which == OVERDUE ? 0 : MOST_DELAY;
    bool lands =
        waiter->kind >= WF_FOR_ORDER && (which < FLUSHES || waiter->deed.op != WEFT_OP_FLUSH);
    /* Another thread of its rank may be polling for what it will do. */
    bool starves = checker->ledger->steps - waiter->came_in >= MOST_PASSED_OVER;
    if (!starves &&
        ((which < ABLE && lands) || (which == FREE && !wf_gate_is_open(checker, waiter))))
        return false;
    /* Before the look: what was sent before a failure still counts. */
    if (waiter->kind == WF_FOR_MEETING)
        wf_gate_is_open(checker, waiter);
    weft_status status = wf_trouble_of(checker, waiter->deed.rank, waiter->peer);
    bool lazy = waiter->tries && status == WEFT_OK && wf_roll_dice(checker, 2);
    if (lazy ? wf_gate_is_open(checker, waiter) : wf_open_gate(checker, waiter)) {
        status = wf_pass_gate(checker, waiter);
    } else if (status == WEFT_OK && waiter->tries) {
        status = WEFT_AGAIN;
    } else if (status == WEFT_OK) {
        if (now < waiter->since + grace || now - waiter->since - grace < waiter->limit)
            return false;
        if (!waiter->own_limit)
            wf_look_for_deadlock(checker, true);
        status = WEFT_TIMEOUT;
    }
    wf_waiter_release(checker, waiter, status);
    return true;
}

static bool serve_rank(wf_checker *checker, int rank, uint64_t now, choice which)
{
    uint64_t count = 0, index = 0;
    WF_EACH_WAITER(waiter, checker, rank)
        count++;
    uint64_t first = count > 1 ? wf_roll_dice(checker, count) : 0;
    for (int lap = 0; lap < 2; lap++, index = 0)
        WF_EACH_WAITER(waiter, checker, rank)
            if ((index++ < first) == lap && serve(checker, waiter, now, which))
                return true;
    return false;
}

/* An order starts at a rank, and goes up or down from there. */
static bool serve_any(wf_checker *checker, choice which)
{
    const uint64_t seed = checker->seed, size = (uint64_t)checker->size, now = wf_clock();
    uint64_t order = checker->temper.order ? checker->temper.order - 1U + seed / 10 * 5
                                           : wf_mix(seed, checker->ledger->steps);
    int served = -1;
    for (int rank = 0; served < 0 && rank < checker->size; rank++) {
        wf_player *player = wf_player_of(checker, rank);
        if (player->passed_over < MOST_PASSED_OVER)
            continue;
        player->passed_over = 0;
        served = serve_rank(checker, rank, now, which < ABLE ? ABLE : which) ? rank : -1;
    }
    for (uint64_t place = 0; served < 0 && place < size; place++) {
        int rank = (int)((order / 2 % size + (order % 2 ? size - 1 - place : place)) % size);
        served = serve_rank(checker, rank, now, which) ? rank : -1;
    }
    if (served < 0)
        return false;
    checker->ledger->steps++;
    for (int rank = 0; rank < checker->size; rank++) {
        wf_player *player = wf_player_of(checker, rank);
        player->passed_over = rank != served && player->waiters ? player->passed_over + 1 : 0;
    }
    return true;
}

/* Now and then a rank is left behind. */
static void serve_crowds(wf_checker *checker)
{
    const wf_ledger *ledger = checker->ledger;
    const uint64_t now = wf_clock(), size = (uint64_t)checker->size;
    const uint64_t laggard = wf_mix(checker->seed, ledger->steps / LAG_STEPS) % (4 * size);
    const uint32_t familiar = SINGLE_ROUNDS * ledger->waiters;
    for (int rank = 0; rank < checker->size; rank++) {
        uint32_t count = 0;
        WF_EACH_WAITER(waiter, checker, rank)
            count += !waiter->thread;
        if (count < CROWD || (size > 1 && (uint64_t)rank == laggard))
            continue;
        WF_EACH_WAITER(waiter, checker, rank)
            if (!waiter->thread && ledger->calls[waiter->deed.site] >= familiar)
                serve(checker, waiter, now, ABLE);
    }
}

static bool step(wf_checker *checker)
{
    for (int rank = 0; checker->ledger->waiters && rank < checker->size; rank++)
        WF_EACH_FLIGHT(flight, checker, rank) {
            if (!flight->early || flight->ghost)
                continue;
            if (wf_roll_dice(checker, 2))
                wf_land_flight(checker, flight);
            else
                wf_land_some(checker, flight);
        }
    for (int which = checker->temper.hoards ? FREE : ABLE;
         checker->ledger->waiters && which <= OVERDUE; which++)
        if (serve_any(checker, (choice)which)) {
            serve_crowds(checker);
            return true;
        }
    return false;
}

void wf_schedule(wf_checker *checker)
{
    if (all_are_at_rest(checker))
        step(checker);
}

wf_waiter *wf_waiter_add(wf_checker *checker, const wf_waiter *draft)
{
    wf_ledger *ledger = checker->ledger;
    wf_player *player = wf_player_of(checker, checker->rank);
    wf_waiter *waiter = wf_ledger_take(checker, sizeof *waiter, false);
    if (!waiter)
        return NULL;
    *waiter = *draft;
    waiter->came_in = ledger->steps;
    waiter->next = player->waiters;
    player->waiters = wf_entity_of(checker, waiter);
    player->running -= player->running > 0;
    player->absent = false;
    ledger->events++;
    if (!ledger->waiters++ && !ledger->flights)
        ledger->moved_at = wf_clock();
    if (waiter->thread)
        wf_schedule(checker);
    return waiter;
}

static uint64_t patience(const wf_checker *checker, uint64_t now)
{
    wf_ledger *ledger = checker->ledger;
    const uint64_t most = checker->temper.patient ? LONG_PATIENCE : PATIENCE;
    const uint64_t credit = checker->temper.patient ? LONG_CREDIT : CREDIT;
    uint64_t paid = (now - ledger->debt_at) / 2;
    ledger->debt -= paid < ledger->debt ? paid : ledger->debt;
    ledger->debt_at = now;
    uint64_t share = ledger->debt < credit ? (credit - ledger->debt) / 2 : 0;
    return share > most ? most : share < LEAST_PATIENCE ? LEAST_PATIENCE : share;
}

/* A rank may be polling its memory for them. The newest goes first, since it is likeliest to be the
 * flag, and the others get time to be missed. Returns whether there were any. */
static bool land_old(wf_checker *checker, int rank, uint64_t for_absent, uint64_t for_others)
{
    const uint64_t now = wf_clock();
    wf_flight *newest = NULL;
    bool any = false;
    WF_EACH_FLIGHT(flight, checker, rank) {
        bool absent = wf_player_of(checker, flight->peer)->absent;
        if (flight->ghost || now < flight->issued_at + (absent ? for_absent : for_others))
            continue;
        any = true;
        if (flight->overdue) {
            /* That may have taken an earlier one along. */
            newest = NULL;
            wf_land_flight(checker, flight);
        } else {
            flight->overdue = true;
            flight->issued_at = now;
            newest = flight;
        }
    }
    if (newest)
        wf_land_some(checker, newest);
    return any;
}

/* Returns whether any was running. */
static bool go_on_without_the_running(wf_checker *checker)
{
    bool any = false;
    for (int rank = 0; rank < checker->size; rank++) {
        wf_player *player = wf_player_of(checker, rank);
        if (!player->closed && !player->absent && wf_is_gone(checker->home, rank, true)) {
            player->closed = true;
            checker->ledger->failed = true;
            WF_EACH_WAITER(waiter, checker, rank)
                wf_waiter_release(checker, waiter, WEFT_PEER_LOST);
        }
        if (is_at_rest(checker, rank))
            continue;
        player->absent = !player->waiters;
        any |= player->absent;
    }
    return any;
}

void wf_schedule_tick(wf_checker *checker)
{
    wf_ledger *ledger = checker->ledger;
    uint64_t now = wf_clock(), most = patience(checker, now);
    bool expired = now - ledger->moved_at >= most;
    bool still = now - ledger->moved_at >= PATIENCE_WITHIN_A_RANK &&
                 (expired || now - ledger->served_at >= PATIENCE_WITHIN_A_RANK);
    for (int rank = 0; still && rank < checker->size; rank++)
        if (wf_player_of(checker, rank)->waiters)
            wf_player_of(checker, rank)->running = 0;
    bool polled = false, waited = expired && go_on_without_the_running(checker);
    bool stuck = all_are_at_rest(checker) && !step(checker);
    for (int rank = 0; rank < checker->size; rank++)
        if (stuck && expired)
            waited |= land_old(checker, rank, 0, 0);
        else
            polled |= land_old(checker, rank, most, MOST_DELAY);
    if (wf_player_of(checker, checker->rank)->absent)
        wf_note_suspects(checker, false);
    if (polled && !waited)
        ledger->debt += most;
    if (waited) {
        ledger->debt += most;
        ledger->moved_at = wf_clock();
    } else if (stuck && expired && ledger->waiters) {
        wf_look_for_deadlock(checker, false);
    }
}
