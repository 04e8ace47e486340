#include "team/mirror.h"

#include "base/wire.h"
#include "team/verdict.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

/* How often it looks at the job's abort, and at processes that have not called yet. */
#define LOOK_MILLISECONDS 50
/* Places for callers that have not shown the secret yet, beyond one for each peer. */
#define STRANGERS 16

typedef enum topic {
    HELLO = 1,
    BALLOT,
    VERDICT,
    TROUBLE,
    BREAK,
    STAGE,
    LEFT,
    ABORT
} topic;

typedef struct message {
    topic about;
    int rank;
    uint32_t number; /* a round or a slot */
    weft_status status;
    uint64_t value;
    char step[sizeof(((wf_ballot *)0)->step)];
    char text[WF_MESSAGE_BYTES];
} message;

typedef struct peer {
    int rank; /* its process's lowest */
    bool lost;
    struct pollfd *watched; /* its entry in `sockets`, while it has a socket */
    wf_wire wire;
} peer;

/* Of two processes, the one with the lower ranks calls. */
typedef struct wf_mirror {
    wf_home *home;
    int rank; /* this process's lowest */
    pthread_t thread;
    pthread_mutex_t lock; /* for all below, and for writing the verdict */
    uint64_t stop_at;     /* 0 until it is told to stop */
    int bell, listener;
    int count; /* of peers; then come the callers */
    int places, next_caller;
    peer *peers;
    /* The bell, the listener and the open wires: poll refuses more than the descriptor limit. */
    struct pollfd *sockets;
    nfds_t watching;
} wf_mirror;

bool wf_is_chair(const wf_home *home)
{
    return !home->mirror || home->mirror->rank == 0;
}

/* ---- Sending. These need the lock. ---- */

static void queue(peer *to, const message *news)
{
    if (!to->lost)
        wf_wire_queue(&to->wire, news, sizeof *news);
}

/* The thread finishes what the socket has no room for, and clears up a wire that broke. */
static void flush(const wf_mirror *mirror, peer *to)
{
    wf_wire_flush(&to->wire);
    if (to->wire.broken || !wf_wire_has_sent(&to->wire))
        eventfd_write(mirror->bell, 1);
}

static void tell_locked(wf_mirror *mirror, const message *news, bool chair_only)
{
    for (int i = 0; i < mirror->count; i++)
        if (!chair_only || mirror->peers[i].rank == 0) {
            queue(&mirror->peers[i], news);
            flush(mirror, &mirror->peers[i]);
        }
}

static message ballot_message(const wf_home *home, int rank, uint32_t round)
{
    const wf_ballot *ballot = wf_ballot_of(home, rank, round);
    message news = {.about = BALLOT, .rank = rank, .number = round, .status = ballot->status};
    memcpy(news.step, ballot->step, sizeof news.step);
    memcpy(news.text, ballot->message, sizeof news.text);
    return news;
}

static void tell_abort_locked(wf_mirror *mirror)
{
    const wf_board *board = mirror->home->board;
    message news = {.about = ABORT, .rank = (int)board->aborter - 1};
    memcpy(news.text, board->reason, sizeof board->reason);
    tell_locked(mirror, &news, false);
}

static void decide_locked(wf_mirror *mirror, uint64_t seen, uint64_t verdict)
{
    const wf_home *home = mirror->home;
    if (home->board->verdict != seen)
        return;
    /* The reason comes to the others on another wire, and might come after the verdict. */
    if (mirror->rank == 0 && wf_verdict_status(verdict) == WEFT_ABORTED)
        tell_abort_locked(mirror);
    /* Before this process's ranks can go on, and write other ballots or exit. */
    for (int i = 0; mirror->rank == 0 && i < mirror->count; i++) {
        peer *to = &mirror->peers[i];
        for (int rank = 0; wf_verdict_status(verdict) == WEFT_OK && rank < home->size; rank++)
            if (!wf_same_process(home, rank, to->rank)) {
                message ballot = ballot_message(home, rank, wf_verdict_round(verdict));
                queue(to, &ballot);
            }
        queue(to, &(message){.about = VERDICT, .value = verdict});
        flush(mirror, to);
    }
    home->board->verdict = verdict;
}

/* ---- Receiving, in the thread and under the lock ---- */

static void take_ballot(const wf_home *home, const message *news)
{
    wf_ballot *ballot = wf_ballot_of(home, news->rank, news->number);
    ballot->status = news->status;
    memcpy(ballot->step, news->step, sizeof ballot->step - 1);
    memcpy(ballot->message, news->text, sizeof ballot->message - 1);
    ballot->round = news->number;
}

static void take(wf_mirror *mirror, message *news)
{
    const wf_home *home = mirror->home;
    uint64_t seen = home->board->verdict, verdict;
    /* After a broken round, a slow rank may still be reading the ballots before it. */
    bool open = wf_verdict_status(seen) == WEFT_OK;
    if (news->rank < 0 || news->rank >= home->size)
        return;
    news->text[sizeof news->text - 1] = 0;
    if (news->about == BALLOT && open)
        take_ballot(home, news);
    else if (news->about == VERDICT && open)
        decide_locked(mirror, seen, news->value);
    else if (news->about == TROUBLE && open && news->number == wf_verdict_round(seen) + 1 &&
             (verdict = wf_judge(home, news->number, true, news->value != 0)))
        decide_locked(mirror, seen, verdict);
    else if (news->about == BREAK && open)
        decide_locked(mirror, seen,
                      wf_verdict_of(wf_verdict_round(seen) + 1, news->status, news->rank));
    else if (news->about == STAGE && news->number < WF_SLOTS)
        wf_mark_stage(home, news->rank, news->number, news->value);
    else if (news->about == LEFT)
        wf_seat_of(home, news->rank)->left = true;
    else if (news->about == ABORT)
        wf_abort_board(home->board, news->rank, news->text);
}

static void lose(wf_mirror *mirror, peer *from)
{
    int unannounced = -1;
    wf_wire_close(&from->wire);
    from->lost = true;
    for (int rank = mirror->home->size - 1; rank >= from->rank; rank--) {
        wf_seat *seat = wf_seat_of(mirror->home, rank);
        if (!wf_same_process(mirror->home, rank, from->rank))
            continue;
        seat->cut = true;
        unannounced = seat->left ? unannounced : rank;
    }
    /* Perhaps only this link has failed. The team must not go on as if all could hear each other.
     */
    if (unannounced >= 0 && !mirror->stop_at)
        tell_locked(mirror,
                    &(message){.about = BREAK, .rank = unannounced, .status = WEFT_PEER_LOST},
                    true);
}

static void hear_peer(wf_mirror *mirror, peer *from)
{
    message news;
    weft_status status;
    while ((status = wf_wire_receive(&from->wire, &news, sizeof news)) == WEFT_OK)
        take(mirror, &news);
    if (status != WEFT_AGAIN)
        lose(mirror, from);
}

static bool is_awaited(const wf_mirror *mirror, const peer *other)
{
    return other->rank < mirror->rank && !other->lost && other->wire.fd < 0;
}

static void hear_caller(wf_mirror *mirror, wf_wire *caller)
{
    message hello;
    weft_status status = wf_wire_receive(caller, &hello, sizeof hello);
    for (int i = 0; status == WEFT_OK && hello.about == HELLO && i < mirror->count; i++)
        if (mirror->peers[i].rank == hello.rank && is_awaited(mirror, &mirror->peers[i]))
            wf_wire_adopt(&mirror->peers[i].wire, caller);
    if (status != WEFT_AGAIN)
        wf_wire_close(caller);
}

/* Takes the places in turn, so silent strangers are pushed out. False if it cannot accept now. */
static bool let_in(wf_mirror *mirror)
{
    int fd;
    weft_status status = wf_tcp_accept(mirror->listener, &fd);
    if (status != WEFT_OK)
        return status == WEFT_AGAIN;
    int places = mirror->places - mirror->count;
    wf_wire *caller = NULL;
    for (int tries = 0; tries <= places && (!caller || caller->fd >= 0); tries++)
        caller = &mirror->peers[mirror->count + mirror->next_caller++ % places].wire;
    mirror->next_caller %= places;
    wf_wire_close(caller);
    wf_wire_open(caller, fd, false, &mirror->home->board->secret);
    return true;
}

/* A process that dies before it calls shows only by its listener. */
static void look_around(wf_mirror *mirror)
{
    const wf_home *home = mirror->home;
    if (home->job && home->job->aborted && !home->board->aborted) {
        wf_abort_board(home->board, mirror->rank, home->job->reason);
        tell_abort_locked(mirror);
    }
    for (int i = 0; i < mirror->count; i++) {
        peer *other = &mirror->peers[i];
        if (!is_awaited(mirror, other))
            continue;
        pthread_mutex_unlock(&mirror->lock);
        bool refused = wf_tcp_is_refused(&wf_seat_of(home, other->rank)->member.address);
        pthread_mutex_lock(&mirror->lock);
        if (refused)
            lose(mirror, other);
    }
}

/* Fills `sockets`. Returns whether any peer still has, or is to get, something of ours. */
static bool prepare(wf_mirror *mirror, bool accepts)
{
    bool busy = false;
    mirror->sockets[0] = (struct pollfd){.fd = mirror->bell, .events = POLLIN};
    mirror->sockets[1] = (struct pollfd){.fd = accepts ? mirror->listener : -1, .events = POLLIN};
    mirror->watching = 2;
    for (int i = 0; i < mirror->places; i++) {
        peer *other = &mirror->peers[i];
        short events = wf_wire_flush(&other->wire);
        if (i < mirror->count && other->wire.broken)
            hear_peer(mirror, other);
        /* Closing at once could reset the wire, and lose the end of what was sent. */
        if (mirror->stop_at && other->wire.keyed && wf_wire_has_sent(&other->wire))
            shutdown(other->wire.fd, SHUT_WR);
        busy |= i < mirror->count && !other->lost;
        other->watched = other->wire.fd < 0 ? NULL : &mirror->sockets[mirror->watching++];
        if (other->watched)
            *other->watched = (struct pollfd){.fd = other->wire.fd, .events = events};
    }
    return busy;
}

static void *run(void *argument)
{
    wf_mirror *mirror = argument;
    uint64_t look_at = wf_clock() + LOOK_MILLISECONDS * WF_MILLISECOND;
    bool accepts = true;
    pthread_mutex_lock(&mirror->lock);
    while ((prepare(mirror, accepts) && wf_clock() < mirror->stop_at) || !mirror->stop_at) {
        pthread_mutex_unlock(&mirror->lock);
        if (poll(mirror->sockets, mirror->watching, LOOK_MILLISECONDS) < 0)
            wf_nap(WF_MILLISECOND);
        pthread_mutex_lock(&mirror->lock);
        for (int i = 0; i < mirror->places; i++) {
            peer *other = &mirror->peers[i];
            if (!other->watched || !other->watched->revents)
                continue;
            if (i < mirror->count)
                hear_peer(mirror, other);
            else
                hear_caller(mirror, &other->wire);
        }
        eventfd_t rung;
        if (mirror->sockets[0].revents)
            eventfd_read(mirror->bell, &rung);
        accepts = !mirror->sockets[1].revents || let_in(mirror);
        if (wf_clock() >= look_at) {
            look_around(mirror);
            look_at = wf_clock() + LOOK_MILLISECONDS * WF_MILLISECOND;
        }
        wf_futex_ring(&mirror->home->board->bell);
    }
    pthread_mutex_unlock(&mirror->lock);
    return NULL;
}

/* ---- What the process's ranks call ---- */

static void tell(const wf_home *home, message news, bool chair_only)
{
    wf_mirror *mirror = home->mirror;
    if (!mirror)
        return;
    pthread_mutex_lock(&mirror->lock);
    tell_locked(mirror, &news, chair_only);
    pthread_mutex_unlock(&mirror->lock);
}

void wf_tell_ballot(const wf_home *home, int rank, uint32_t round)
{
    if (!wf_is_chair(home))
        tell(home, ballot_message(home, rank, round), true);
}

void wf_tell_stage(const wf_home *home, int rank, uint32_t slot, uint64_t mark)
{
    tell(home, (message){.about = STAGE, .rank = rank, .number = slot, .value = mark}, false);
}

void wf_tell_left(const wf_home *home, int rank)
{
    tell(home, (message){.about = LEFT, .rank = rank}, false);
}

void wf_tell_abort(const wf_home *home)
{
    wf_mirror *mirror = home->mirror;
    if (!mirror)
        return;
    pthread_mutex_lock(&mirror->lock);
    tell_abort_locked(mirror);
    pthread_mutex_unlock(&mirror->lock);
}

void wf_tell_break(const wf_home *home, weft_status status, int culprit)
{
    tell(home, (message){.about = BREAK, .rank = culprit, .status = status}, true);
}

void wf_tell_trouble(const wf_home *home, uint32_t round, bool late)
{
    tell(home, (message){.about = TROUBLE, .number = round, .value = late}, true);
}

void wf_decide(const wf_home *home, uint64_t seen, uint64_t verdict)
{
    wf_mirror *mirror = home->mirror;
    if (mirror) {
        pthread_mutex_lock(&mirror->lock);
        decide_locked(mirror, seen, verdict);
        pthread_mutex_unlock(&mirror->lock);
    } else {
        atomic_compare_exchange_strong(&home->board->verdict, &seen, verdict);
    }
    wf_futex_ring(&home->board->bell);
}

static void close_sockets(wf_mirror *mirror)
{
    for (int i = 0; i < mirror->places; i++)
        wf_close(&mirror->peers[i].wire.fd);
    wf_close(&mirror->listener);
    wf_close(&mirror->bell);
}

static void destroy(wf_mirror *mirror)
{
    close_sockets(mirror);
    for (int i = 0; i < mirror->places; i++)
        wf_wire_close(&mirror->peers[i].wire);
    pthread_mutex_destroy(&mirror->lock);
    free(mirror->peers);
    free(mirror->sockets);
    free(mirror);
}

static weft_status call(wf_mirror *mirror, peer *to)
{
    const wf_home *home = mirror->home;
    int fd;
    weft_status status = wf_tcp_connect(&wf_seat_of(home, to->rank)->member.address, &fd);
    if (status == WEFT_PEER_LOST) {
        lose(mirror, to);
        return WEFT_OK;
    }
    WF_TRY(status);
    queue(to, &(message){.about = HELLO, .rank = mirror->rank});
    return wf_wire_open(&to->wire, fd, true, &home->board->secret);
}

static weft_status equip(wf_mirror *mirror)
{
    const wf_home *home = mirror->home;
    size_t most = 2 * (size_t)home->size + STRANGERS;
    mirror->peers = calloc(most, sizeof *mirror->peers);
    mirror->sockets = calloc(most + 2, sizeof *mirror->sockets);
    if (!mirror->peers || !mirror->sockets)
        return wf_no_memory();
    for (int rank = 0; rank < home->size; rank++)
        if (rank != mirror->rank && wf_leader_of(home, rank) == rank)
            mirror->peers[mirror->count++].rank = rank;
    for (; mirror->places < 2 * mirror->count + STRANGERS; mirror->places++)
        mirror->peers[mirror->places].wire = wf_no_wire();
    if ((mirror->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return wf_fail_errno("eventfd");
    for (int i = 0; i < mirror->count; i++) {
        WF_TRY(wf_wire_reserve(&mirror->peers[i].wire));
        if (mirror->peers[i].rank > mirror->rank)
            WF_TRY(call(mirror, &mirror->peers[i]));
    }
    return wf_start_thread(&mirror->thread, "weft-mirror", run, mirror);
}

static weft_status start_locked(wf_home *home, int rank)
{
    wf_mirror *mirror = calloc(1, sizeof *mirror);
    if (!mirror)
        return wf_no_memory();
    *mirror =
        (wf_mirror){.home = home, .rank = wf_leader_of(home, rank), .bell = -1, .listener = -1};
    pthread_mutex_init(&mirror->lock, NULL);
    weft_status status = equip(mirror);
    if (status == WEFT_OK)
        home->mirror = mirror;
    else
        destroy(mirror);
    return status;
}

weft_status wf_mirror_start(wf_home *home, int rank, int *listener)
{
    pthread_rwlock_wrlock(&home->lock);
    weft_status status = home->mirror ? WEFT_OK : start_locked(home, rank);
    pthread_rwlock_unlock(&home->lock);
    wf_mirror *mirror = home->mirror;
    if (mirror && mirror->rank == rank) {
        pthread_mutex_lock(&mirror->lock);
        mirror->listener = *listener;
        *listener = -1;
        eventfd_write(mirror->bell, 1);
        pthread_mutex_unlock(&mirror->lock);
    }
    wf_close(listener);
    return status;
}

void wf_mirror_stop(wf_home *home)
{
    wf_mirror *mirror = home->mirror;
    if (!mirror)
        return;
    pthread_mutex_lock(&mirror->lock);
    mirror->stop_at = wf_clock() + WF_SECOND;
    eventfd_write(mirror->bell, 1);
    pthread_mutex_unlock(&mirror->lock);
    pthread_join(mirror->thread, NULL);
    destroy(mirror);
}

void wf_mirror_disown(wf_home *home)
{
    if (home && home->mirror)
        close_sockets(home->mirror);
}
