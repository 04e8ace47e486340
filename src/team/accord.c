#include "team/accord.h"

#include "base/mac.h"
#include "team/health.h"
#include "team/mirror.h"

#include <stdlib.h>

#define LOOK_EVERY (5 * WF_MILLISECOND)
/* For a rank that has been silent, and may be back, to follow a change of the view. */
#define LAST_CALL (250 * WF_MILLISECOND)
/* Teams that may break in a row, with nobody to blame. */
#define TURNS_IN_VAIN 8
#define RANKS_A_MESSAGE 2048

/* A stance is a view, then a port, then a phase. */
#define PORT_SHIFT 3
#define VIEW_SHIFT 19

static wf_phase phase_of(uint64_t stance)
{
    return (wf_phase)(stance % (1U << PORT_SHIFT));
}

static uint64_t stance_of(const wf_accord *accord, int rank)
{
    return wf_seat_of(accord->team->home, rank)->stance;
}

static void oust(const wf_home *home, int rank, int by)
{
    uint32_t nobody = 0;
    atomic_compare_exchange_strong(&wf_seat_of(home, rank)->ousted, &nobody, (uint32_t)by + 1);
}

static void raise_turn(wf_board *board, uint32_t turn)
{
    uint32_t old = board->turn;
    while (old < turn && !atomic_compare_exchange_weak(&board->turn, &old, turn))
        ;
}

bool wf_is_surely_gone(const wf_home *home, int rank)
{
    const wf_seat *seat = wf_seat_of(home, rank);
    /* First: what it said last has been heard once it is gone. */
    weft_health health = wf_health_on(home, rank);
    return (health == WEFT_LEFT || health == WEFT_DEAD) && !seat->rival &&
           phase_of(seat->stance) < WF_COMMITTED;
}

static weft_status voted_out(const weft_team *team, weft_status status)
{
    return wf_fail(status, "rank %d was voted out, and the others go on without it; leave the team",
                   team->rank);
}

weft_status wf_check_current(const weft_team *team)
{
    if (team->superseded)
        return wf_fail(WEFT_ABORTED, "the team has shrunk; use the new one, with new handles");
    return wf_seat_of(team->home, team->rank)->ousted ? voted_out(team, WEFT_ABORTED) : WEFT_OK;
}

/* ---- Between hosts ---- */

static void tell_ousted(const wf_accord *accord)
{
    const weft_team *team = accord->team;
    for (int first = 0; first < team->size; first += RANKS_A_MESSAGE) {
        wf_news news = {.about = WF_NEWS_OUSTED, .rank = team->rank, .number = (uint32_t)first};
        unsigned char *bits = (unsigned char *)news.text;
        for (int i = 0; i < RANKS_A_MESSAGE && first + i < team->size; i++)
            bits[i / 8] |= (unsigned char)(accord->out[first + i] << i % 8);
        wf_tell_all(team->home, &news);
    }
}

/* Nobody is put out by one who is out. But that one may have a team of its own, so it never counts
 * as gone. */
static void hear_ousted(const wf_home *home, const wf_news *news)
{
    const unsigned char *bits = (const unsigned char *)news->text;
    wf_seat *sender = wf_seat_of(home, news->rank);
    bool heeded = !sender->ousted;
    for (int i = 0; i < RANKS_A_MESSAGE && (int64_t)news->number + i < home->size; i++) {
        int rank = (int)news->number + i;
        if (!(bits[i / 8] >> i % 8 & 1))
            continue;
        if (wf_same_process(home, rank, home->rank) && !wf_seat_of(home, rank)->ousted && !heeded)
            sender->rival = true;
        if (heeded)
            oust(home, rank, news->rank);
    }
}

void wf_accord_hear(const wf_home *home, const wf_news *news)
{
    wf_seat *sender = wf_seat_of(home, news->rank);
    if (wf_same_process(home, news->rank, home->rank))
        return;
    if (news->about == WF_NEWS_OUSTED) {
        hear_ousted(home, news);
        return;
    }
    /* There must always be a later turn. */
    if (!sender->ousted && news->number <= INT32_MAX)
        raise_turn(home->board, news->number);
    sender->stance = news->value;
}

static void show(const weft_team *team, uint64_t stance)
{
    wf_board *board = team->home->board;
    wf_seat_of(team->home, team->rank)->stance = stance;
    wf_tell_all(team->home, &(wf_news){.about = WF_NEWS_STANCE,
                                       .rank = team->rank,
                                       .number = board->turn,
                                       .value = stance});
    wf_futex_ring(&board->bell);
}

/* ---- One rank's steps ---- */

weft_status wf_accord_open(wf_accord *accord)
{
    accord->out = calloc(2 * (size_t)accord->team->size, sizeof *accord->out);
    return accord->out ? WEFT_OK : wf_no_memory();
}

void wf_accord_close(wf_accord *accord)
{
    /* A view has one team at most, also if this rank comes again. */
    if (accord->phase == WF_READY)
        wf_accord_move_on(accord);
    if (accord->phase != WF_AWAY && accord->phase != WF_COMMITTED)
        show(accord->team, WF_AWAY);
    free(accord->out);
}

void wf_accord_show(wf_accord *accord, wf_phase phase, uint16_t port)
{
    if (!accord->told)
        tell_ousted(accord);
    accord->told = true;
    accord->phase = phase;
    accord->ready_for = phase == WF_READY ? accord->view : accord->ready_for;
    accord->watch = (wf_stopwatch){0};
    show(accord->team, accord->view << VIEW_SHIFT | (uint64_t)port << PORT_SHIFT | phase);
}

uint16_t wf_accord_port(const wf_accord *accord, int rank)
{
    return (uint16_t)(stance_of(accord, rank) >> PORT_SHIFT);
}

void wf_accord_move_on(wf_accord *accord)
{
    raise_turn(accord->team->home->board, accord->turn + 1);
}

/* On one host a commitment cannot be missed. Otherwise, whoever puts this rank out of `built` looks
 * for deserters afterwards, so one of the two sees the other. */
weft_status wf_accord_desert(const wf_accord *accord, weft_team *built)
{
    const weft_team *team = accord->team;
    if (!team->home->spans_hosts)
        return WEFT_OK;
    show(built, WF_DESERTED);
    if (!wf_seat_of(built->home, built->rank)->ousted)
        return WEFT_OK;
    oust(team->home, team->rank, team->rank);
    return voted_out(team, WEFT_VOTED_OUT);
}

static bool has_gone(const wf_accord *accord, int rank)
{
    const wf_home *home = accord->team->home;
    return rank != accord->team->rank &&
           (phase_of(stance_of(accord, rank)) == WF_DESERTED || wf_is_surely_gone(home, rank));
}

bool wf_accord_stands(const wf_accord *accord)
{
    const wf_home *home = accord->team->home;
    for (int rank = 0; rank < home->size; rank++)
        if (!accord->out[rank] && (wf_seat_of(home, rank)->ousted || has_gone(accord, rank)))
            return false;
    return home->board->turn == accord->turn;
}

/* Reads the board's view into `out`, and returns its digest. */
static uint64_t read_view(const wf_accord *accord, uint32_t turn, bool *out)
{
    const weft_team *team = accord->team;
    uint64_t chain[2] = {turn, UINT64_MAX};
    for (int rank = 0; rank < team->size; rank++) {
        if (!wf_seat_of(team->home, rank)->ousted && has_gone(accord, rank))
            oust(team->home, rank, team->rank);
        if (!(out[rank] = wf_seat_of(team->home, rank)->ousted != 0))
            continue;
        chain[0] = wf_mac(&team->home->board->secret, chain, sizeof chain);
        chain[1] = (uint64_t)rank;
    }
    return wf_mac(&team->home->board->secret, chain, sizeof chain) >> VIEW_SHIFT | 1;
}

static weft_status adopt(wf_accord *accord, uint64_t view, uint32_t turn, const bool *out)
{
    int members = 0;
    for (int rank = 0; rank < accord->team->size; rank++)
        members += !(accord->out[rank] = out[rank]);
    accord->told = members == accord->members;
    accord->turns_in_vain = accord->told ? accord->turns_in_vain + 1 : 0;
    accord->members = members;
    accord->view = view;
    accord->turn = turn;
    if (accord->turns_in_vain < TURNS_IN_VAIN)
        return WEFT_OK;
    return wf_fail(WEFT_PEER_LOST,
                   "%d ranks answer, but %d teams of them in a row broke; check the links between "
                   "their hosts",
                   members, TURNS_IN_VAIN);
}

/* The view that a rank of the last one has committed to, or 0. */
static uint64_t find_commitment(const wf_accord *accord)
{
    for (int rank = 0; rank < accord->team->size; rank++) {
        uint64_t stance = stance_of(accord, rank);
        if (!accord->out[rank] && phase_of(stance) == WF_COMMITTED)
            return stance >> VIEW_SHIFT;
    }
    return 0;
}

/* Shows it first: whoever puts this rank out looks for commitments afterwards, so one of the two
 * sees the other. */
static weft_status commit(wf_accord *accord, uint64_t view)
{
    const weft_team *team = accord->team;
    if (view == accord->ready_for) {
        show(team, view << VIEW_SHIFT | WF_COMMITTED);
        if (!wf_seat_of(team->home, team->rank)->ousted) {
            accord->phase = WF_COMMITTED;
            return WEFT_OK;
        }
    }
    oust(team->home, team->rank, team->rank);
    return voted_out(team, WEFT_VOTED_OUT);
}

static bool is_level(const wf_accord *accord, int rank)
{
    uint64_t stance = stance_of(accord, rank);
    return !accord->out[rank] && stance >> VIEW_SHIFT == accord->view &&
           phase_of(stance) == accord->phase;
}

/* Whether the ranks that are level outnumber all others who may live. The lowest breaks a tie. */
static bool has_quorum(const wf_accord *accord)
{
    const wf_home *home = accord->team->home;
    bool needed = home->spans_hosts;
    for (int rank = 0; rank < home->size; rank++)
        needed |= phase_of(stance_of(accord, rank)) == WF_DESERTED;
    int lead = 0, lowest = 0;
    for (int rank = 0; needed && rank < home->size; rank++) {
        int side = is_level(accord, rank) ? 1 : wf_is_surely_gone(home, rank) ? 0 : -1;
        lead += side;
        lowest = lowest ? lowest : side;
    }
    return lead > 0 || (lead == 0 && lowest >= 0);
}

static weft_status no_quorum(const wf_accord *accord)
{
    wf_roll missing = {0};
    for (int rank = 0; rank < accord->team->size; rank++)
        if (!is_level(accord, rank) && !wf_is_surely_gone(accord->team->home, rank))
            wf_roll_add(&missing, rank);
    return wf_fail(WEFT_NO_QUORUM,
                   "rank%s did not come, may live, and may be going on as the team; try again "
                   "once they can be reached, or set `without_quorum` if they cannot go on",
                   missing.text);
}

static bool is_overdue(const wf_accord *accord, int rank)
{
    uint64_t waited = accord->watch.waited;
    return !accord->out[rank] && !is_level(accord, rank) &&
           (waited >= accord->patience ||
            (waited >= LAST_CALL && wf_health_on(accord->team->home, rank) == WEFT_SILENT));
}

/* Only a side that could go on puts anybody out, so one that cannot may try again. */
static weft_status weigh(wf_accord *accord, wf_accord_move *move)
{
    const weft_team *team = accord->team;
    bool all = true, overdue = false;
    for (int rank = 0; rank < team->size; rank++) {
        all &= accord->out[rank] || is_level(accord, rank);
        overdue |= is_overdue(accord, rank);
    }
    if (all && accord->phase == WF_READY) {
        *move = WF_COMMIT;
        return commit(accord, accord->view);
    }
    if (!all && !overdue)
        return WEFT_OK;
    bool quorum = has_quorum(accord);
    if (!quorum && !accord->without_quorum)
        return accord->watch.waited >= accord->patience ? no_quorum(accord) : WEFT_OK;
    if (all) {
        accord->has_quorum = quorum;
        accord->ready_for = 0;
        *move = WF_BUILD;
    }
    for (int rank = 0; !all && rank < team->size; rank++)
        if (is_overdue(accord, rank))
            oust(team->home, rank, team->rank);
    return WEFT_OK;
}

static weft_status look(wf_accord *accord, wf_accord_move *move)
{
    const weft_team *team = accord->team;
    bool *out = accord->out + team->size;
    uint32_t turn = team->home->board->turn;
    uint64_t view = read_view(accord, turn, out), committed = find_commitment(accord);
    if (committed || out[team->rank]) {
        *move = WF_COMMIT;
        return commit(accord, committed ? committed : UINT64_MAX);
    }
    WF_TRY(wf_job_check(team->home->job));
    if (view == accord->view)
        return weigh(accord, move);
    *move = WF_FOLLOW;
    return adopt(accord, view, turn, out);
}

weft_status wf_accord_await(wf_accord *accord, wf_accord_move *move)
{
    wf_board *board = accord->team->home->board;
    *move = WF_STAY;
    for (;;) {
        uint32_t bell = board->bell;
        wf_lap(&accord->watch);
        WF_TRY(look(accord, move));
        if (*move != WF_STAY)
            return WEFT_OK;
        wf_futex_wait(&board->bell, bell, LOOK_EVERY);
    }
}
