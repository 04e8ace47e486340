#include "team/mirror.h"

#include "team/accord.h"
#include "team/account.h"
#include "team/verdict.h"

#include <stdlib.h>
#include <string.h>

#define CHAIR 0
#define CHILDREN 2
/* How long a parent may be silent, for each level of the tree. So the children of one that has
 * stalled turn to the chair, and serve their own before those do too. */
#define LEVEL_PATIENCE (200 * WF_MILLISECOND)

typedef struct wf_mirror {
    wf_mesh mesh; /* first, for its callbacks; its lock is also for writing the verdict */
    pthread_t thread;
    uint64_t stop_at; /* 0 until it is told to stop */
    bool stirred;     /* the process's ranks have something new to look at */
    int remote;       /* ranks in other processes */
    int heard;        /* of their ballots, in the open round */
    /* What the chair has said, which may be ahead of the ballots. */
    uint32_t passed;
    uint64_t last_verdict; /* 0 while the team is whole */
    uint64_t ask_at;       /* when to ask the chair for the ballots; 0 once asked */
} wf_mirror;

bool wf_is_chair(const wf_home *home)
{
    return !home->mirror || home->mirror->mesh.own == CHAIR;
}

static int parent_of(int process)
{
    return (process - 1) / CHILDREN;
}

static int leader(const wf_mesh *mesh)
{
    return mesh->peers[mesh->own].rank;
}

/* ---- Sending. These need the lock. ---- */

/* Queues `news`; or, for null, sends what is queued. */
static void pass_down(wf_mesh *mesh, const wf_news *news)
{
    int first = CHILDREN * mesh->own + 1;
    for (int child = first; child < first + CHILDREN && child < mesh->count; child++)
        if (news)
            wf_mesh_queue(mesh, child, news);
        else
            wf_mesh_flush(mesh, child);
}

static wf_news ballot_news(const wf_home *home, int rank, uint32_t round)
{
    const wf_ballot *ballot = wf_ballot_of(home, rank, round);
    wf_news news = {
        .about = WF_NEWS_BALLOT, .rank = rank, .number = round, .status = ballot->status};
    memcpy(news.step, ballot->step, sizeof news.step);
    memcpy(news.text, ballot->message, sizeof news.text);
    return news;
}

static void tell_abort_locked(wf_mesh *mesh)
{
    const wf_board *board = mesh->home->board;
    wf_news news = {.about = WF_NEWS_ABORT, .rank = (int)board->aborter - 1};
    memcpy(news.text, board->reason, sizeof board->reason);
    wf_mesh_tell_all(mesh, &news);
}

/* From the chair: all of a round that has passed. */
static void send_round(wf_mesh *mesh, int process, uint32_t round)
{
    for (int rank = 0; rank < mesh->home->size; rank++) {
        wf_news ballot = ballot_news(mesh->home, rank, round);
        wf_mesh_queue(mesh, process, &ballot);
    }
    wf_mesh_tell(mesh, process,
                 &(wf_news){.about = WF_NEWS_VERDICT, .value = wf_verdict_pass(round)});
}

static void announce(wf_mesh *mesh, uint64_t verdict)
{
    uint32_t round = wf_verdict_round(verdict);
    /* The reason comes to the others on another wire, and might come after the verdict. */
    if (wf_verdict_status(verdict) == WEFT_ABORTED)
        tell_abort_locked(mesh);
    bool passed = wf_verdict_status(verdict) == WEFT_OK;
    wf_news news = {
        .about = passed ? WF_NEWS_PASSED : WF_NEWS_VERDICT, .number = round, .value = verdict};
    for (int process = 1; process < mesh->count; process++) {
        wf_mesh_queue(mesh, process, &news);
        if (passed && parent_of(process) == CHAIR)
            send_round(mesh, process, round);
        wf_mesh_flush(mesh, process);
    }
}

/* The chair has passed the open round, and its ballots have not all come. */
static bool is_behind(const wf_mirror *mirror)
{
    uint64_t verdict = mirror->mesh.home->board->verdict;
    return wf_verdict_status(verdict) == WEFT_OK && mirror->passed == wf_verdict_round(verdict) + 1;
}

/* The ballots of other processes went down as they came. A round that broke here is the
 * children's business only if they cannot get it from the chair either. */
static void relay(wf_mirror *mirror, uint64_t verdict)
{
    wf_mesh *mesh = &mirror->mesh;
    bool passed = wf_verdict_status(verdict) == WEFT_OK;
    if (!passed && !(is_behind(mirror) && (mesh->peers[CHAIR].lost || mesh->peers[CHAIR].silent)))
        return;
    for (int rank = leader(mesh); passed && rank; rank = wf_seat_of(mesh->home, rank)->next) {
        wf_news ballot = ballot_news(mesh->home, rank, wf_verdict_round(verdict));
        pass_down(mesh, &ballot);
    }
    pass_down(mesh, &(wf_news){.about = WF_NEWS_VERDICT, .value = verdict});
    pass_down(mesh, NULL);
}

static void decide_locked(wf_mirror *mirror, uint64_t seen, uint64_t verdict)
{
    wf_board *board = mirror->mesh.home->board;
    if (board->verdict != seen)
        return;
    /* Before this process's ranks can go on, and write other ballots or exit. */
    if (mirror->mesh.own == CHAIR)
        announce(&mirror->mesh, verdict);
    else
        relay(mirror, verdict);
    mirror->heard = 0;
    bool overtaken = mirror->last_verdict && wf_verdict_status(verdict) == WEFT_OK;
    board->verdict = overtaken ? mirror->last_verdict : verdict;
}

/* ---- Receiving, in the thread and under the lock ---- */

static void be_patient(wf_mirror *mirror)
{
    mirror->ask_at = wf_clock();
    for (int process = mirror->mesh.own; process != CHAIR; process = parent_of(process))
        mirror->ask_at += LEVEL_PATIENCE;
}

/* A ballot may come twice, from the parent and from the chair; and this process's own come back. */
static void take_ballot(wf_mirror *mirror, const wf_news *news)
{
    wf_mesh *mesh = &mirror->mesh;
    wf_ballot *ballot = wf_ballot_of(mesh->home, news->rank, news->number);
    if (ballot->round == news->number || wf_same_process(mesh->home, news->rank, leader(mesh)))
        return;
    ballot->status = news->status;
    memcpy(ballot->step, news->step, sizeof ballot->step - 1);
    memcpy(ballot->message, news->text, sizeof ballot->message - 1);
    ballot->round = news->number;
    if (mesh->own == CHAIR) {
        /* Waking the ranks for each would have them look at all seats each time. */
        mirror->stirred |= ++mirror->heard == mirror->remote;
        return;
    }
    pass_down(mesh, news);
    if (mirror->ask_at)
        be_patient(mirror);
}

/* Once the team is broken a slow rank may still be reading ballots, so none of this runs. */
static void take_for_round(wf_mirror *mirror, const wf_news *news, uint64_t seen)
{
    uint32_t open = wf_verdict_round(seen) + 1;
    uint64_t verdict = 0;
    if (news->about == WF_NEWS_BALLOT && news->number == open) {
        take_ballot(mirror, news);
    } else if (news->about == WF_NEWS_PASSED && news->number == open) {
        mirror->passed = open;
        be_patient(mirror);
    } else if (news->about == WF_NEWS_VERDICT && wf_verdict_round(news->value) == open) {
        verdict = news->value;
    } else if (news->about == WF_NEWS_VERDICT && wf_verdict_round(news->value) == open + 1) {
        mirror->last_verdict = news->value;
    } else if (news->about == WF_NEWS_TROUBLE && news->number == open) {
        verdict = wf_judge(mirror->mesh.home, open, true, news->value != 0);
    } else if (news->about == WF_NEWS_BREAK) {
        verdict = wf_verdict_of(open, news->status, news->rank);
    }
    if (verdict)
        decide_locked(mirror, seen, verdict);
    mirror->stirred |= verdict != 0;
}

static bool is_outcome(weft_status status)
{
    return status == WEFT_OK || status == wf_status_heard(status);
}

static bool is_sound(const wf_mesh *mesh, const wf_news *news)
{
    int size = mesh->home->size;
    if (news->about == WF_NEWS_VERDICT &&
        (mesh->own == CHAIR || !is_outcome(wf_verdict_status(news->value)) ||
         (news->value & 0xffffff) >= (uint64_t)size))
        return false;
    return news->rank >= 0 && news->rank < size && is_outcome(news->status) &&
           (news->about != WF_NEWS_BREAK || news->status != WEFT_OK);
}

static void answer(wf_mesh *mesh, int process, const wf_news *question)
{
    int rank = leader(mesh);
    do {
        wf_news account;
        wf_account_news(mesh->home, rank, question, &account);
        wf_mesh_queue(mesh, process, &account);
    } while ((rank = wf_seat_of(mesh->home, rank)->next));
}

static void take(wf_mesh *mesh, int process, wf_news *news)
{
    wf_mirror *mirror = (wf_mirror *)mesh;
    const wf_home *home = mesh->home;
    uint64_t seen = home->board->verdict;
    bool whole = wf_verdict_status(seen) == WEFT_OK;
    if (!is_sound(mesh, news))
        return;
    news->text[sizeof news->text - 1] = 0;
    if (news->about == WF_NEWS_STAGE && news->number < WF_SLOTS) {
        wf_mark_stage(home, news->rank, news->number, news->value);
    } else if (news->about == WF_NEWS_LEFT) {
        wf_seat_of(home, news->rank)->left = mirror->stirred = true;
    } else if (news->about == WF_NEWS_FATE && news->value & (WF_FINISHED | WF_ENDED)) {
        wf_declare(home, news->rank, news->value & (WF_FINISHED | WF_ENDED));
    } else if (news->about == WF_NEWS_QUESTION) {
        answer(mesh, process, news);
    } else if (news->about == WF_NEWS_ACCOUNT) {
        wf_account_hear(home, news);
    } else if (news->about == WF_NEWS_ABORT) {
        wf_abort_board(home->board, news->rank, news->text);
    } else if (news->about == WF_NEWS_OUSTED || news->about == WF_NEWS_STANCE) {
        wf_accord_hear(home, news);
        mirror->stirred = true;
    } else if (news->about == WF_NEWS_RESEND) {
        /* The last round that passed keeps its ballots until another does. */
        if (news->number == wf_verdict_round(seen) - !whole)
            send_round(mesh, process, news->number);
    } else if (whole) {
        take_for_round(mirror, news, seen);
    }
}

static void lose(wf_mesh *mesh, int process)
{
    const wf_mesh_party *peer = &mesh->peers[process];
    int unannounced = wf_mesh_remaining_rank(mesh, process), rank = peer->rank;
    if (unannounced >= 0 && !peer->silent && !mesh->closing)
        wf_mesh_suspect(mesh, process);
    do
        wf_seat_of(mesh->home, rank)->cut = peer->lost;
    while ((rank = wf_seat_of(mesh->home, rank)->next));
    wf_declare_process(mesh->home, peer->rank, WF_UNHEARD);
    ((wf_mirror *)mesh)->stirred = true;
    /* Perhaps only this link has failed. The team must not go on as if all could hear each other.
     */
    if (unannounced >= 0 && !mesh->closing)
        wf_mesh_tell(
            mesh, CHAIR,
            &(wf_news){.about = WF_NEWS_BREAK, .rank = unannounced, .status = WEFT_PEER_LOST});
}

static void chase_ballots(wf_mirror *mirror)
{
    wf_mesh *mesh = &mirror->mesh;
    int parent = parent_of(mesh->own);
    if (parent == CHAIR || !mirror->ask_at || !is_behind(mirror) ||
        (!mesh->peers[parent].lost && wf_clock() < mirror->ask_at))
        return;
    mirror->ask_at = 0;
    wf_mesh_tell(mesh, CHAIR, &(wf_news){.about = WF_NEWS_RESEND, .number = mirror->passed});
}

static void *run(void *argument)
{
    wf_mirror *mirror = argument;
    wf_mesh *mesh = &mirror->mesh;
    const wf_home *home = mesh->home;
    pthread_mutex_lock(&mesh->lock);
    while (!mirror->stop_at || (mesh->live && wf_clock() < mirror->stop_at)) {
        wf_mesh_turn(mesh);
        pass_down(mesh, NULL);
        chase_ballots(mirror);
        if (home->job && home->job->aborted && !home->board->aborted) {
            wf_abort_board(home->board, leader(mesh), home->job->reason);
            tell_abort_locked(mesh);
        }
        if (mirror->stirred)
            wf_futex_ring(&home->board->bell);
        mirror->stirred = false;
    }
    pthread_mutex_unlock(&mesh->lock);
    return NULL;
}

/* ---- What the process's ranks call ---- */

static void tell(const wf_home *home, wf_news news, bool chair_only)
{
    wf_mirror *mirror = home->mirror;
    if (!mirror)
        return;
    pthread_mutex_lock(&mirror->mesh.lock);
    if (chair_only)
        wf_mesh_tell(&mirror->mesh, CHAIR, &news);
    else
        wf_mesh_tell_all(&mirror->mesh, &news);
    pthread_mutex_unlock(&mirror->mesh.lock);
}

void wf_tell_all(const wf_home *home, const wf_news *news)
{
    tell(home, *news, false);
}

void wf_tell_ballot(const wf_home *home, int rank, uint32_t round)
{
    if (!wf_is_chair(home))
        tell(home, ballot_news(home, rank, round), true);
}

void wf_tell_stage(const wf_home *home, int rank, uint32_t slot, uint64_t mark)
{
    tell(home, (wf_news){.about = WF_NEWS_STAGE, .rank = rank, .number = slot, .value = mark},
         false);
}

/* Why it leaves goes first: the others may hear of an abort later, or ask too late. */
void wf_tell_left(const wf_home *home, int rank)
{
    if (!home->mirror)
        return;
    if (home->board->aborted)
        wf_tell_abort(home);
    wf_news last_words;
    if (wf_account_news(home, rank, NULL, &last_words))
        tell(home, last_words, false);
    tell(home, (wf_news){.about = WF_NEWS_LEFT, .rank = rank}, false);
}

void wf_tell_fate(const wf_home *home, int rank, uint32_t fate)
{
    tell(home, (wf_news){.about = WF_NEWS_FATE, .rank = rank, .value = fate}, false);
}

void wf_tell_question(const wf_home *home, int rank, uint32_t question, int index)
{
    wf_mesh *mesh = &home->mirror->mesh;
    wf_news news = {.about = WF_NEWS_QUESTION, .number = question, .value = (uint32_t)index};
    pthread_mutex_lock(&mesh->lock);
    for (int process = 0; process < mesh->count; process++)
        if (!mesh->peers[process].silent &&
            (rank == WEFT_ANY || mesh->peers[process].rank == wf_leader_of(home, rank)))
            wf_mesh_tell(mesh, process, &news);
    pthread_mutex_unlock(&mesh->lock);
}

void wf_tell_abort(const wf_home *home)
{
    wf_mirror *mirror = home->mirror;
    if (!mirror)
        return;
    pthread_mutex_lock(&mirror->mesh.lock);
    tell_abort_locked(&mirror->mesh);
    pthread_mutex_unlock(&mirror->mesh.lock);
}

void wf_tell_break(const wf_home *home, weft_status status, int culprit)
{
    tell(home, (wf_news){.about = WF_NEWS_BREAK, .rank = culprit, .status = status}, true);
}

void wf_tell_trouble(const wf_home *home, uint32_t round, bool late)
{
    tell(home, (wf_news){.about = WF_NEWS_TROUBLE, .number = round, .value = late}, true);
}

int wf_awaited_rank(const wf_home *home)
{
    wf_mirror *mirror = home->mirror;
    wf_mesh *mesh = &mirror->mesh;
    pthread_mutex_lock(&mesh->lock);
    int rank = mesh->peers[is_behind(mirror) ? parent_of(mesh->own) : CHAIR].rank;
    pthread_mutex_unlock(&mesh->lock);
    return rank;
}

void wf_decide(const wf_home *home, uint64_t seen, uint64_t verdict)
{
    wf_mirror *mirror = home->mirror;
    if (mirror) {
        pthread_mutex_lock(&mirror->mesh.lock);
        decide_locked(mirror, seen, verdict);
        pthread_mutex_unlock(&mirror->mesh.lock);
    } else {
        atomic_compare_exchange_strong(&home->board->verdict, &seen, verdict);
    }
    wf_futex_ring(&home->board->bell);
}

static void destroy(wf_home *home, wf_mirror *mirror)
{
    wf_hearsay_free(home->hearsay);
    home->hearsay = NULL;
    wf_mesh_close(&mirror->mesh);
    free(mirror);
}

static weft_status start_locked(wf_home *home, int rank)
{
    wf_mirror *mirror = calloc(1, sizeof *mirror);
    if (!mirror)
        return wf_no_memory();
    mirror->mesh = (wf_mesh){.home = home, .take = take, .lose = lose};
    for (int other = 0; other < home->size; other++)
        mirror->remote += !wf_same_process(home, other, rank);
    weft_status status = wf_mesh_open(&mirror->mesh, rank);
    if (status == WEFT_OK && !(home->hearsay = wf_hearsay_new(home->size)))
        status = wf_no_memory();
    if (status == WEFT_OK)
        status = wf_start_thread(&mirror->thread, "weft-mirror", run, mirror);
    if (status == WEFT_OK)
        home->mirror = mirror;
    else
        destroy(home, mirror);
    return status;
}

weft_status wf_mirror_start(wf_home *home, int rank, int *listener)
{
    pthread_rwlock_wrlock(&home->lock);
    weft_status status = home->mirror ? WEFT_OK : start_locked(home, rank);
    /* Before its sockets close, so that the process's other ranks know whom to blame. */
    if (status != WEFT_OK)
        wf_seat_of(home, rank)->left = true;
    pthread_rwlock_unlock(&home->lock);
    wf_mirror *mirror = home->mirror;
    if (mirror && wf_leader_of(home, rank) == rank) {
        pthread_mutex_lock(&mirror->mesh.lock);
        wf_mesh_listen(&mirror->mesh, listener);
        pthread_mutex_unlock(&mirror->mesh.lock);
    }
    wf_close(listener);
    return status;
}

void wf_mirror_stop(wf_home *home)
{
    wf_mirror *mirror = home->mirror;
    if (!mirror)
        return;
    pthread_mutex_lock(&mirror->mesh.lock);
    mirror->stop_at = wf_clock() + WF_SECOND;
    wf_mesh_hang_up(&mirror->mesh);
    pthread_mutex_unlock(&mirror->mesh.lock);
    pthread_join(mirror->thread, NULL);
    destroy(home, mirror);
}

void wf_mirror_disown(wf_home *home)
{
    if (home && home->mirror)
        wf_mesh_disown(&home->mirror->mesh);
}
