#include "team/mesh.h"

#include "team/inquest.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#define TURN_MILLISECONDS 50
#define SUSPECT_MILLISECONDS 5
/* It looks at a few of the processes that have not called yet, less often the longer they live. */
#define FIRST_PAUSE (50 * WF_MILLISECOND)
#define LONGEST_PAUSE (16 * FIRST_PAUSE)
#define PROBES 4
/* Places for callers that have not shown the secret yet, beyond one for each rank. */
#define STRANGERS 32
/* How long a caller keeps its place. A process that is pushed out does not call again. */
#define TENURE (250 * WF_MILLISECOND)
/* Of events, and of one wire's messages, in a turn; so what is relayed flows on meanwhile. */
#define BATCH 64

static bool set_events(const wf_mesh *mesh, int change, int fd, uint32_t events, void *owner)
{
    struct epoll_event event = {.events = events, .data.ptr = owner};
    return epoll_ctl(mesh->poller, change, fd, &event) == 0;
}

/* Closing alone would leave it in the poller while a child that is starting has a copy. */
static void unwatch(const wf_mesh *mesh, wf_mesh_party *other)
{
    if (other->events)
        set_events(mesh, EPOLL_CTL_DEL, other->wire.fd, 0, NULL);
    other->events = 0;
}

/* Sends what it can, and leaves the rest, or the clearing up of a broken wire, to a turn. */
static void tend(const wf_mesh *mesh, wf_mesh_party *other)
{
    wf_wire *wire = &other->wire;
    if (wire->fd < 0)
        return;
    bool more = (wf_wire_flush(wire) & POLLOUT) || other->owed;
    uint32_t events = EPOLLIN | (more ? EPOLLOUT : 0);
    if (events != other->events) {
        if (set_events(mesh, other->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, wire->fd, events,
                       other))
            other->events = events;
        else
            wire->broken = true;
    }
    /* For the event that this raises. */
    if (wire->broken)
        shutdown(wire->fd, SHUT_RDWR);
    /* Closing at once could reset the wire, and lose the end of what was sent. */
    else if (mesh->closing && wire->keyed && !more)
        shutdown(wire->fd, SHUT_WR);
}

void wf_mesh_queue(wf_mesh *mesh, int process, const wf_news *news)
{
    if (!mesh->peers[process].lost)
        wf_wire_queue(&mesh->peers[process].wire, news, sizeof *news);
}

void wf_mesh_flush(wf_mesh *mesh, int process)
{
    tend(mesh, &mesh->peers[process]);
}

void wf_mesh_tell(wf_mesh *mesh, int process, const wf_news *news)
{
    wf_mesh_queue(mesh, process, news);
    wf_mesh_flush(mesh, process);
}

void wf_mesh_tell_all(wf_mesh *mesh, const wf_news *news)
{
    for (int process = 0; process < mesh->count; process++)
        wf_mesh_tell(mesh, process, news);
}

void wf_mesh_lose(wf_mesh *mesh, wf_mesh_party *peer)
{
    unwatch(mesh, peer);
    wf_wire_close(&peer->wire);
    peer->lost = true;
    mesh->live--;
    mesh->lose(mesh, (int)(peer - mesh->peers));
}

int wf_mesh_remaining_rank(const wf_mesh *mesh, int process)
{
    int rank = mesh->peers[process].rank;
    while (wf_seat_of(mesh->home, rank)->left)
        if (!(rank = wf_seat_of(mesh->home, rank)->next))
            return -1;
    return rank;
}

/* ---- Peers ---- */

void wf_mesh_hear(wf_mesh *mesh, wf_mesh_party *peer)
{
    wf_news news;
    weft_status status = WEFT_OK;
    for (int heard = 0; status == WEFT_OK && heard < BATCH; heard++)
        if ((status = wf_wire_receive(&peer->wire, &news, sizeof news)) == WEFT_OK) {
            peer->since = mesh->ear.now;
            if (news.about == WF_NEWS_CANARIES)
                wf_inquest_hear_canaries(mesh, peer, &news);
            else if (news.about == WF_NEWS_DYING)
                wf_inquest_note_dying(mesh, news.number);
            else
                mesh->take(mesh, (int)(peer - mesh->peers), &news);
        }
    if (status == WEFT_OK || status == WEFT_AGAIN)
        tend(mesh, peer);
    else
        wf_mesh_lose(mesh, peer);
}

/* ---- Callers ---- */

static bool is_awaited(const wf_mesh *mesh, uint32_t process)
{
    return process < (uint32_t)mesh->own && !mesh->peers[process].lost &&
           mesh->peers[process].wire.fd < 0;
}

static void dismiss(wf_mesh *mesh, wf_mesh_party *caller)
{
    unwatch(mesh, caller);
    wf_wire_close(&caller->wire);
    caller->next_free = mesh->free_callers;
    mesh->free_callers = caller;
}

static void adopt(wf_mesh *mesh, wf_mesh_party *peer, wf_mesh_party *caller)
{
    unwatch(mesh, caller);
    wf_wire_adopt(&peer->wire, &caller->wire);
    peer->since = mesh->ear.now;
    /* So that the caller has heard from this end too. */
    wf_wire_queue(&peer->wire, &(wf_news){.about = WF_NEWS_BEAT}, sizeof(wf_news));
    tend(mesh, peer);
    if (!peer->events)
        wf_mesh_lose(mesh, peer);
}

/* A few at a time, so that no queue holds the whole list. */
static void list_members(const wf_mesh *mesh, wf_mesh_party *caller)
{
    if (!wf_wire_has_sent(&caller->wire))
        return;
    for (int listed = 0; caller->owed && listed < BATCH; listed++)
        wf_wire_queue(&caller->wire,
                      &wf_seat_of(mesh->home, mesh->home->size - caller->owed--)->member,
                      sizeof(wf_member));
}

static void hear_caller(wf_mesh *mesh, wf_mesh_party *caller)
{
    wf_news news;
    weft_status status = wf_wire_receive(&caller->wire, &news, sizeof news);
    if (status == WEFT_OK && news.about == WF_NEWS_ROSTER) {
        caller->owed = mesh->home->size;
    } else if (status != WEFT_AGAIN) {
        /* One that asked for the members has things queued, and cannot become a peer. */
        if (status == WEFT_OK && news.about == WF_NEWS_HELLO && !caller->wire.out &&
            is_awaited(mesh, news.number))
            adopt(mesh, &mesh->peers[news.number], caller);
        dismiss(mesh, caller);
        return;
    }
    list_members(mesh, caller);
    tend(mesh, caller);
}

/* Once all places are taken, silent strangers are pushed out in turn. False if none is due yet. */
static bool make_room(wf_mesh *mesh)
{
    if (mesh->free_callers || mesh->callers_used < mesh->home->size + STRANGERS)
        return true;
    for (int tries = 0; tries < mesh->callers_used; tries++) {
        mesh->next_pushed_out = (mesh->next_pushed_out + 1) % mesh->callers_used;
        wf_mesh_party *caller = &mesh->callers[mesh->next_pushed_out];
        if (!caller->wire.heard_count && wf_clock() - caller->since >= TENURE) {
            dismiss(mesh, caller);
            return true;
        }
    }
    return false;
}

static wf_mesh_party *place_for_caller(wf_mesh *mesh)
{
    wf_mesh_party *caller = mesh->free_callers;
    if (!caller)
        return &mesh->callers[mesh->callers_used++];
    mesh->free_callers = caller->next_free;
    return caller;
}

static void look_after(wf_mesh *mesh, uint64_t pause)
{
    mesh->pause = pause < LONGEST_PAUSE ? pause : LONGEST_PAUSE;
    mesh->look_at = wf_clock() + mesh->pause;
}

static void start_accepting(wf_mesh *mesh)
{
    if (mesh->listener >= 0 && !mesh->accepts)
        mesh->accepts = set_events(mesh, EPOLL_CTL_ADD, mesh->listener, EPOLLIN, &mesh->listener);
}

static void let_in(wf_mesh *mesh)
{
    int fd;
    weft_status status = WEFT_OK;
    for (int taken = 0; taken < STRANGERS; taken++) {
        status = make_room(mesh) ? wf_tcp_accept(mesh->listener, &fd) : WEFT_NO_MEMORY;
        if (status != WEFT_OK)
            break;
        wf_mesh_party *caller = place_for_caller(mesh);
        *caller = (wf_mesh_party){.rank = -1, .since = wf_clock(), .wire = wf_no_wire()};
        wf_wire_open(&caller->wire, fd, false, &mesh->home->board->secret);
        tend(mesh, caller);
        if (!caller->events)
            dismiss(mesh, caller);
    }
    /* After a shortage, the callers wait until the next look. */
    if (status != WEFT_OK && status != WEFT_AGAIN) {
        mesh->accepts = !set_events(mesh, EPOLL_CTL_DEL, mesh->listener, 0, NULL);
        look_after(mesh, FIRST_PAUSE);
    }
}

/* A process that dies before it calls shows only by its listener. Lower ones have called it, and
 * know; so the lowest that are awaited come first. */
static void look_around(wf_mesh *mesh)
{
    int live = mesh->live;
    start_accepting(mesh);
    while (mesh->first_awaited < mesh->own && !is_awaited(mesh, (uint32_t)mesh->first_awaited))
        mesh->first_awaited++;
    for (int process = mesh->first_awaited, probes = 0; process < mesh->own && probes < PROBES;
         process++) {
        wf_mesh_party *peer = &mesh->peers[process];
        if (!is_awaited(mesh, (uint32_t)process))
            continue;
        probes++;
        if (wf_inquest_is_refused(mesh, wf_mesh_address(mesh, peer)) || peer->wire.broken)
            wf_mesh_lose(mesh, peer);
    }
    look_after(mesh, mesh->live < live ? FIRST_PAUSE : 2 * mesh->pause);
}

/* A process that has never spoken has yet to enter, which is the business of the join's vote. */
static void beat(wf_mesh *mesh)
{
    mesh->beat_at = mesh->ear.now + wf_beat_of(mesh->home);
    for (int process = 0; process < mesh->count && !mesh->closing; process++) {
        wf_mesh_party *peer = &mesh->peers[process];
        if (peer->lost)
            continue;
        if (wf_wire_has_sent(&peer->wire)) {
            wf_mesh_queue(mesh, process, &(wf_news){.about = WF_NEWS_BEAT});
            tend(mesh, peer);
        }
        if (!peer->silent && (peer->since || mesh->home->at_hand) &&
            wf_ear_misses(&mesh->ear, mesh->home, peer->since)) {
            peer->silent = true;
            mesh->lose(mesh, process);
        }
    }
}

void wf_mesh_turn(wf_mesh *mesh)
{
    struct epoll_event events[BATCH];
    int milliseconds = mesh->suspects ? SUSPECT_MILLISECONDS : TURN_MILLISECONDS;
    pthread_mutex_unlock(&mesh->lock);
    int count = epoll_wait(mesh->poller, events, BATCH, milliseconds);
    if (count < 0)
        wf_nap(WF_MILLISECOND);
    pthread_mutex_lock(&mesh->lock);
    wf_ear_wake(&mesh->ear, mesh->home);
    for (int i = 0; i < count; i++) {
        wf_mesh_party *other = events[i].data.ptr;
        eventfd_t rung;
        if (events[i].data.ptr == &mesh->bell)
            eventfd_read(mesh->bell, &rung);
        else if (events[i].data.ptr == &mesh->listener)
            let_in(mesh);
        else if ((uintptr_t)other - (uintptr_t)mesh->tripwires <
                 (size_t)mesh->count * WF_CANARIES * sizeof *mesh->tripwires)
            wf_inquest_hear_tripwire(mesh, events[i].data.ptr, events[i].events);
        /* An earlier event may have ended it. */
        else if (other->wire.fd >= 0)
            (other->rank < 0 ? hear_caller : wf_mesh_hear)(mesh, other);
    }
    wf_inquest_turn(mesh);
    if (mesh->ear.now >= mesh->beat_at)
        beat(mesh);
    if (mesh->ear.now >= mesh->look_at)
        look_around(mesh);
}

/* ---- Beginning and end ---- */

static weft_status call(wf_mesh *mesh, wf_mesh_party *peer)
{
    const wf_home *home = mesh->home;
    int fd;
    weft_status status = wf_tcp_connect(wf_mesh_address(mesh, peer), &fd);
    if (status == WEFT_PEER_LOST) {
        wf_mesh_lose(mesh, peer);
        return WEFT_OK;
    }
    WF_TRY(status);
    wf_news hello = {.about = WF_NEWS_HELLO, .number = (uint32_t)mesh->own};
    wf_wire_queue(&peer->wire, &hello, sizeof hello);
    WF_TRY(wf_wire_open(&peer->wire, fd, true, &home->board->secret));
    if (!set_events(mesh, EPOLL_CTL_ADD, fd, EPOLLIN, peer))
        return wf_fail_errno("epoll_ctl");
    peer->events = EPOLLIN;
    tend(mesh, peer);
    return WEFT_OK;
}

weft_status wf_mesh_open(wf_mesh *mesh, int rank)
{
    const wf_home *home = mesh->home;
    pthread_mutex_init(&mesh->lock, NULL);
    mesh->poller = mesh->bell = mesh->listener = -1;
    /* Only the entries that come into use are ever touched. */
    mesh->peers = calloc((size_t)home->size, sizeof *mesh->peers);
    mesh->callers = calloc((size_t)home->size + STRANGERS, sizeof *mesh->callers);
    mesh->tripwires = calloc((size_t)home->size * WF_CANARIES, sizeof *mesh->tripwires);
    if (!mesh->peers || !mesh->callers || !mesh->tripwires)
        return wf_no_memory();
    for (int other = 0; other < home->size; other++) {
        if (wf_leader_of(home, other) != other)
            continue;
        bool own = wf_same_process(home, other, rank);
        mesh->own = own ? mesh->count : mesh->own;
        mesh->peers[mesh->count++] =
            (wf_mesh_party){.rank = other, .lost = own, .wire = wf_no_wire()};
    }
    for (int i = 0; i < mesh->count * WF_CANARIES; i++)
        mesh->tripwires[i].fd = -1;
    mesh->live = mesh->count - 1;
    mesh->beat_at = wf_clock() + wf_beat_of(home);
    if ((mesh->poller = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return wf_fail_errno("epoll_create1");
    if ((mesh->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return wf_fail_errno("eventfd");
    if (!set_events(mesh, EPOLL_CTL_ADD, mesh->bell, EPOLLIN, &mesh->bell))
        return wf_fail_errno("epoll_ctl");
    for (int process = 0; process < mesh->count; process++) {
        if (process != mesh->own)
            WF_TRY(wf_wire_reserve(&mesh->peers[process].wire));
        if (process > mesh->own)
            WF_TRY(call(mesh, &mesh->peers[process]));
    }
    wf_inquest_begin(mesh);
    look_after(mesh, FIRST_PAUSE);
    return WEFT_OK;
}

void wf_mesh_listen(wf_mesh *mesh, int *listener)
{
    mesh->listener = *listener;
    *listener = -1;
    start_accepting(mesh);
}

void wf_mesh_hang_up(wf_mesh *mesh)
{
    mesh->closing = true;
    look_after(mesh, FIRST_PAUSE);
    for (int process = 0; process < mesh->count; process++) {
        wf_mesh_party *peer = &mesh->peers[process];
        wf_mesh_flush(mesh, process);
        /* It would not answer. */
        if (peer->silent && !peer->lost)
            wf_mesh_lose(mesh, peer);
    }
    eventfd_write(mesh->bell, 1);
}

void wf_mesh_disown(wf_mesh *mesh)
{
    for (int i = 0; i < mesh->count; i++)
        wf_close(&mesh->peers[i].wire.fd);
    for (int i = 0; i < mesh->callers_used; i++)
        wf_close(&mesh->callers[i].wire.fd);
    for (int i = 0; i < mesh->count * WF_CANARIES; i++)
        wf_close(&mesh->tripwires[i].fd);
    wf_close(&mesh->listener);
    wf_close(&mesh->bell);
    wf_close(&mesh->poller);
}

void wf_mesh_close(wf_mesh *mesh)
{
    wf_mesh_disown(mesh);
    for (int i = 0; i < mesh->count; i++)
        wf_wire_close(&mesh->peers[i].wire);
    for (int i = 0; i < mesh->callers_used; i++)
        wf_wire_close(&mesh->callers[i].wire);
    for (int i = 0; i < WF_CANARIES; i++)
        wf_canary_stop(&mesh->canaries[i]);
    pthread_mutex_destroy(&mesh->lock);
    free(mesh->peers);
    free(mesh->callers);
    free(mesh->tripwires);
}
