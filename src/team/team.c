/* A rank's life in a team, once it knows where to meet. */
#include "team/team.h"

#include "base/settings.h"
#include "team/health.h"
#include "team/mirror.h"
#include "team/tracing.h"
#include "team/watch.h"
#include "trace/clerk.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define SPARE_DESCRIPTORS 16

/* Handles name their team by a serial, so that host calls need no other argument. */
static _Atomic(weft_team *) teams[WF_ID_SERIAL_MASK + 1];
static _Atomic uint32_t last_serial;

/* A rank counts as alive while its sockets are open, so a forked child must not hold them. */
static void close_sockets(void)
{
    for (uint32_t serial = 0; serial <= WF_ID_SERIAL_MASK; serial++) {
        weft_team *team = teams[serial];
        if (!team)
            continue;
        team->inherited = true;
        wf_close(&team->mailbox);
        wf_close(&team->listener);
        wf_mirror_disown(team->home);
    }
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, close_sockets);
}

static weft_status enrol(weft_team *team)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    for (uint32_t tries = 0; tries <= WF_ID_SERIAL_MASK; tries++) {
        uint32_t serial = ++last_serial & WF_ID_SERIAL_MASK;
        weft_team *none = NULL;
        if (serial && atomic_compare_exchange_strong(&teams[serial], &none, team)) {
            team->serial = serial;
            return WEFT_OK;
        }
    }
    return wf_fail(WEFT_NO_MEMORY, "this process already has %u ranks", WF_ID_SERIAL_MASK);
}

weft_team *wf_team_of(uint64_t id)
{
    return teams[id >> WF_ID_SERIAL_SHIFT & WF_ID_SERIAL_MASK];
}

uint64_t wf_team_id(const weft_team *team, bool on_gpu)
{
    return (uint64_t)team->rank | (uint64_t)team->size << WF_ID_RANK_BITS |
           (uint64_t)team->serial << WF_ID_SERIAL_SHIFT |
           (uint64_t)WEFT_LAYOUT << WF_ID_LAYOUT_SHIFT | (uint64_t)on_gpu << WF_ID_SIDE_SHIFT;
}

weft_status wf_team_new(int gpu, uint64_t timeout, wf_member *member, weft_team **made)
{
    weft_team *team = *made = calloc(1, sizeof *team);
    if (!team)
        return wf_no_memory();
    team->timeout = timeout;
    team->mailbox = team->listener = -1;
    pthread_mutex_init(&team->calling, NULL);
    WF_TRY(enrol(team));
    WF_TRY(wf_read_seed(&team->seed));
    member->seed = team->seed;
    member->pid = getpid();
    WF_TRY(wf_gpu_open(gpu, &team->gpu));
    if (team->gpu) {
        member->multiprocessors = (uint32_t)team->gpu->multiprocessors;
        member->mps = team->gpu->mps;
        memcpy(member->gpu_uuid, team->gpu->uuid, sizeof member->gpu_uuid);
    }
    if (sched_getaffinity(0, sizeof member->cores, &member->cores) != 0)
        memset(&member->cores, 0xff, sizeof member->cores);
    if (wf_same_name(&member->mailbox, &(wf_name){0}))
        WF_TRY(wf_random(&member->mailbox, sizeof member->mailbox));
    weft_status status = wf_socket_bind(&member->mailbox, SOCK_DGRAM, &team->mailbox);
    return status == WEFT_AGAIN ? wf_fail_with("bind", EADDRINUSE) : status;
}

weft_status wf_team_listen(weft_team *team, wf_member *member)
{
    member->address.port = 0;
    weft_status status = wf_tcp_listen(&member->address, &team->listener);
    return status == WEFT_AGAIN ? wf_fail_with("listening for other hosts", errno) : status;
}

weft_status wf_team_beget(const weft_team *parent, wf_member *member, weft_team **made)
{
    WF_TRY(wf_team_new(parent->gpu ? WEFT_GPU(parent->gpu->device) : WEFT_GPU_NONE, parent->timeout,
                       member, made));
    member->silence = parent->home->silence;
    (*made)->crowded = parent->crowded;
    memcpy((*made)->network, parent->network, sizeof parent->network);
    (*made)->nic = parent->nic;
    (*made)->mlx5_need = parent->mlx5_need;
    return parent->hosts > 1 ? wf_team_listen(*made, member) : WEFT_OK;
}

/* The meeting's port may still be free, and so the one that the system picks. */
static weft_status listen_beside(weft_team *team, wf_member *member, uint16_t port)
{
    WF_TRY(wf_team_listen(team, member));
    if (member->address.port != port)
        return WEFT_OK;
    int in_the_way = team->listener;
    weft_status status = wf_team_listen(team, member);
    wf_close(&in_the_way);
    return status;
}

/* A process has a wire to each other one, and may have a socket of libfabric's too. */
static weft_status make_room_for_wires(int size)
{
    struct rlimit limit;
    rlim_t least = (rlim_t)size + SPARE_DESCRIPTORS, ample = 4 * least;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= ample)
        return WEFT_OK;
    if (limit.rlim_max < least)
        return wf_fail(
            WEFT_NO_MEMORY,
            "a team of %d across hosts needs %llu descriptors, and `ulimit -Hn` is %llu; "
            "raise it",
            size, (unsigned long long)least, (unsigned long long)limit.rlim_max);
    limit.rlim_cur =
        limit.rlim_max - limit.rlim_cur > ample ? limit.rlim_cur + ample : limit.rlim_max;
    wf_log(WF_LOG_INFO, "raising `ulimit -n` to %llu", (unsigned long long)limit.rlim_cur);
    return setrlimit(RLIMIT_NOFILE, &limit) == 0 ? WEFT_OK : wf_fail_errno("setrlimit");
}

weft_status wf_team_enter(weft_team *team, const wf_name *board, int fd, wf_job **job)
{
    WF_TRY(wf_home_open(board, fd, team->rank, team->size, job, &team->home));
    team->home->timeout = team->timeout;
    if (team->home->spans_hosts)
        WF_TRY(wf_mirror_start(team->home, team->rank, &team->listener));
    else
        WF_TRY(wf_watch_start(team->home, team->rank));
    wf_close(&team->listener);
    team->places = calloc((size_t)team->size, sizeof *team->places);
    if (!team->places)
        return wf_no_memory();
    return team->gpu ? wf_home_pin(team->home, team->gpu) : WEFT_OK;
}

/* A rank with no board cannot vote; nor one that has left because its mirror failed, even if
 * another thread has started one since. The others find its sockets closed. */
weft_status wf_team_settle(weft_team *team, weft_status status)
{
    bool can_vote = team->home && !wf_seat_of(team->home, team->rank)->left;
    return can_vote ? wf_topology_settle(team, status) : status;
}

weft_status wf_team_form(wf_meeting *meeting, int gpu, wf_job **job, weft_team **formed)
{
    wf_hello *hello = &meeting->hello;
    weft_team *team = NULL;
    if (hello->status == WEFT_OK)
        wf_hello_note(hello, wf_team_new(gpu, hello->patience, &hello->member, &team));
    if (hello->status == WEFT_OK && meeting->address.family) {
        weft_status routed = wf_address_towards(&meeting->address, &hello->member.address);
        /* With no way there, it cannot tell the others. */
        if (routed != WEFT_OK) {
            wf_team_destroy(team, NULL);
            return routed;
        }
        wf_hello_note(hello, make_room_for_wires(hello->size));
        wf_hello_note(hello, listen_beside(team, &hello->member, meeting->address.port));
    }
    hello->format = WF_TEAM_FORMAT;
    meeting->job = *job;
    wf_name board;
    int fd;
    weft_status status = wf_rendezvous(meeting, &board, &fd);
    /* Its own failure tells a rank more than that nobody came to hear of it. */
    if (hello->status != WEFT_OK && status != hello->status)
        status = wf_hello_failure(hello);
    if (!team) {
        wf_close(&fd);
        return status;
    }
    team->rank = hello->rank;
    team->size = hello->size;
    if (status == WEFT_OK)
        status = wf_team_enter(team, &board, fd, job);
    wf_close(&fd);
    status = wf_team_settle(team, status);
    if (status != WEFT_OK) {
        wf_team_destroy(team, NULL);
        return status;
    }
    wf_log(WF_LOG_INFO, "rank %d of %d joined: %d processes, %d GPUs", team->rank, team->size,
           team->processes, team->gpus);
    *formed = team;
    return WEFT_OK;
}

void wf_team_withdraw(weft_team *team)
{
    if (!team->home || atomic_exchange(&wf_seat_of(team->home, team->rank)->left, true))
        return;
    wf_tell_left(team->home, team->rank);
    wf_futex_ring(&team->home->board->bell);
}

void wf_team_finish(const weft_team *team, uint32_t fate)
{
    wf_declare(team->home, team->rank, fate);
    wf_tell_fate(team->home, team->rank, fate);
}

void wf_team_end(weft_team *team)
{
    wf_team_withdraw(team);
    if (team->home)
        wf_team_finish(team, WF_ENDED);
}

void wf_team_destroy(weft_team *team, void (*last)(wf_home *home))
{
    if (!team)
        return;
    if (team->serial)
        teams[team->serial] = NULL;
    wf_team_end(team);
    /* A thread whose abort has made the rank leave may not have returned yet. */
    while (team->aborters)
        wf_nap(WF_MILLISECOND);
    bool traced = team->trace != NULL;
    wf_trace_leave(team);
    wf_mail_discard(team);
    wf_close(&team->mailbox);
    wf_close(&team->listener);
    if (team->home && wf_home_release(team->home))
        wf_home_destroy(team->home, last);
    wf_gpu_release(team->gpu);
    pthread_mutex_destroy(&team->calling);
    free(team->places);
    free(team->descent);
    free(team);
    if (traced)
        wf_clerk_note_leaving();
}

weft_status wf_check_rank(const weft_team *team, int rank)
{
    if (rank < 0 || rank >= team->size)
        return wf_fail(WEFT_BAD_RANK, "rank %d is outside a team of %d", rank, team->size);
    return WEFT_OK;
}

int weft_team_rank(const weft_team *team)
{
    return team ? team->rank : -1;
}

int weft_team_size(const weft_team *team)
{
    return team ? team->size : -1;
}
