#include "team/board.h"

#include "memory/memory.h"
#include "team/mirror.h"
#include "team/roster.h"
#include "team/watch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A silence that is never reached, and overflows no clock. */
#define NO_LIMIT (1000000000 * WF_SECOND)

_Static_assert(sizeof(wf_board) % WF_LINE_BYTES == 0, "ranks' states start on a cache line");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static wf_home *homes;

static size_t state_bytes(int size)
{
    return WF_ANSWERS * sizeof(wf_answer) + sizeof(wf_record) + sizeof(wf_state) +
           wf_round_up(4 * ((size_t)size + 2), WF_LINE_BYTES);
}

static size_t gpu_bytes(const wf_home *home)
{
    return wf_round_up(sizeof(wf_board) + (size_t)home->states * state_bytes(home->size),
                       wf_page_size());
}

static size_t ledger_offset(const wf_home *home)
{
    size_t seats = (size_t)home->size * (sizeof(wf_seat) + WF_SLOTS * sizeof(uint64_t));
    return gpu_bytes(home) + wf_round_up(seats, WF_LINE_BYTES);
}

static size_t board_bytes(const wf_home *home)
{
    return ledger_offset(home) + (home->has_ledger ? WF_LEDGER_BYTES : 0);
}

wf_seat *wf_seat_of(const wf_home *home, int rank)
{
    return home->seats + rank;
}

_Atomic uint64_t *wf_stage_of(const wf_home *home, uint32_t slot, int rank)
{
    return (_Atomic uint64_t *)(home->seats + home->size) + (size_t)slot * (size_t)home->size +
           rank;
}

bool wf_same_process(const wf_home *home, int a, int b)
{
    return wf_leader_of(home, a) == wf_leader_of(home, b);
}

int wf_leader_of(const wf_home *home, int rank)
{
    return wf_seat_of(home, rank)->process;
}

wf_answer *wf_answers_of(const wf_home *home, int rank)
{
    size_t state = (size_t)wf_seat_of(home, rank)->state;
    return (wf_answer *)((char *)(home->board + 1) + state * state_bytes(home->size));
}

static wf_record *checker_s_failure(const wf_home *home, int rank)
{
    return (wf_record *)(wf_answers_of(home, rank) + WF_ANSWERS);
}

wf_state *wf_state_of(const wf_home *home, int rank)
{
    return (wf_state *)(checker_s_failure(home, rank) + 1);
}

wf_record *wf_failure_of(const wf_home *home, int rank, wf_witness witness)
{
    return witness == WF_CHECKER_FOR_GPU ? checker_s_failure(home, rank)
                                         : &wf_state_of(home, rank)->failure[witness];
}

uint64_t wf_latch_at(const wf_home *home, int rank, int peer)
{
    return (uint64_t)((uint32_t *)(wf_state_of(home, rank) + 1) + (peer + 1));
}

void wf_mark_stage(const wf_home *home, int rank, uint32_t slot, uint64_t mark)
{
    _Atomic uint64_t *word = wf_stage_of(home, slot, rank);
    uint64_t old = *word;
    while (old < mark && !atomic_compare_exchange_weak(word, &old, mark))
        ;
}

bool wf_spans_hosts(const wf_member *members, int size)
{
    for (int rank = 1; rank < size; rank++)
        if (!wf_same_name(&members[rank].host, &members[0].host))
            return true;
    return false;
}

bool wf_is_aborted(const wf_home *home)
{
    return home->board->aborted || (home->job && home->job->aborted);
}

void wf_abort_board(wf_board *board, int rank, const char *reason)
{
    uint32_t nobody = 0;
    if (atomic_compare_exchange_strong(&board->aborter, &nobody, (uint32_t)rank + 1)) {
        snprintf(board->reason, sizeof board->reason, "%s", reason);
        /* After the reason, which wf_check_aborted reads once it has seen this. */
        board->aborted = 1;
    }
    /* If another rank was first, it is about to say so; unless it died just then. */
    for (uint64_t start = wf_clock(); !board->aborted;) {
        if (wf_clock() - start > WF_SECOND)
            board->aborted = 1;
        wf_back_off(0);
    }
    wf_futex_ring(&board->bell);
}

/* Of a home that has its size and its number of states. */
static weft_status map_board(wf_home *home, int fd)
{
    void *mapped;
    WF_TRY(wf_map_shared(fd, board_bytes(home), &mapped));
    home->board = mapped;
    home->seats = (wf_seat *)((char *)mapped + gpu_bytes(home));
    home->ledger = home->has_ledger ? (char *)mapped + ledger_offset(home) : NULL;
    return WEFT_OK;
}

/* For each rank, the lowest that shares these with it; and room for a number. */
typedef struct groups {
    int *hosts, *processes, *gpus;
    int *tally;
} groups;

/* Where each process has its own board, it needs as many states as the largest has ranks. */
static int count_states(const groups *by, int size)
{
    int most = 0;
    for (int rank = 0; rank < size; rank++)
        if (++by->tally[by->processes[rank]] > most)
            most++;
    return most;
}

static void fill_seats(const wf_home *home, const wf_member *members, const groups *by)
{
    int *last = by->tally;
    for (int rank = 0; rank < home->size; rank++) {
        wf_seat *seat = wf_seat_of(home, rank);
        seat->member = members[rank];
        seat->host = by->hosts[rank];
        seat->process = by->processes[rank];
        /* Ranks without a GPU have a UUID too, and must not stand for one. */
        int *gpu = &by->gpus[by->gpus[rank]];
        if (!members[*gpu].multiprocessors)
            *gpu = rank;
        seat->gpu = members[rank].multiprocessors ? *gpu : -1;
        if (seat->gpu >= 0)
            wf_seat_of(home, seat->gpu)->sharers++;
        if (seat->process != rank) {
            wf_seat *before = wf_seat_of(home, last[seat->process]);
            before->next = rank;
            seat->state = before->state + 1;
        }
        last[seat->process] = rank;
        if (!home->spans_hosts)
            seat->state = rank;
    }
}

static weft_status lay_out(const wf_member *members, int size, const groups *by, wf_home *draft,
                           int *fd)
{
    if (!by->hosts || !by->processes || !by->gpus || !by->tally)
        return wf_no_memory();
    *draft = (wf_home){.size = size, .spans_hosts = wf_spans_hosts(members, size)};
    draft->has_ledger = members[0].seed != 0;
    draft->states = draft->spans_hosts ? count_states(by, size) : size;
    WF_TRY(wf_memfd("weft-board", board_bytes(draft), fd));
    weft_status status = map_board(draft, *fd);
    if (status == WEFT_OK)
        fill_seats(draft, members, by);
    else
        wf_close(fd);
    return status;
}

weft_status wf_board_create(const wf_member *members, int size, const wf_name *name,
                            const wf_name *secret, int *fd)
{
    wf_name random;
    if (!secret)
        WF_TRY(wf_random(&random, sizeof random));
    /* GPUs by UUID: every process may call its own GPU device 0. */
    groups by = {.hosts = wf_roster_group(members, size, offsetof(wf_member, host)),
                 .processes = wf_roster_group(members, size, offsetof(wf_member, process)),
                 .gpus = wf_roster_group(members, size, offsetof(wf_member, gpu_uuid)),
                 .tally = calloc((size_t)size, sizeof *by.tally)};
    wf_home draft;
    weft_status status = lay_out(members, size, &by, &draft, fd);
    free(by.hosts);
    free(by.processes);
    free(by.gpus);
    free(by.tally);
    WF_TRY(status);
    draft.board->name = *name;
    draft.board->secret = secret ? *secret : random;
    draft.board->states = draft.states;
    draft.board->has_ledger = draft.has_ledger;
    munmap(draft.board, board_bytes(&draft));
    return WEFT_OK;
}

static weft_status make_home(const wf_name *name, int fd, int rank, int size, wf_job **job,
                             wf_home **made)
{
    wf_board head;
    if (pread(fd, &head, sizeof head, 0) != sizeof head)
        return wf_fail_errno("reading the board");
    wf_home *home = calloc(1, sizeof *home);
    if (!home)
        return wf_no_memory();
    *home = (wf_home){.next = homes,
                      .name = *name,
                      .size = size,
                      .states = head.states,
                      .has_ledger = head.has_ledger,
                      .rank = rank};
    weft_status status = map_board(home, fd);
    if (status != WEFT_OK) {
        free(home);
        return status;
    }
    home->job = *job;
    *job = NULL;
    for (int other = 0; other < size; other++) {
        const wf_seat *seat = wf_seat_of(home, other);
        home->spans_hosts |= seat->host != 0;
        home->silence = seat->member.silence > home->silence ? seat->member.silence : home->silence;
    }
    if (!home->silence || home->silence > NO_LIMIT)
        home->silence = NO_LIMIT;
    /* Engines hold the read lock nearly all the time. */
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&home->lock, &attributes);
    pthread_rwlockattr_destroy(&attributes);
    *made = homes = home;
    return WEFT_OK;
}

weft_status wf_home_open(const wf_name *name, int fd, int rank, int size, wf_job **job,
                         wf_home **home)
{
    pthread_mutex_lock(&lock);
    wf_home *found = homes;
    while (found && !wf_same_name(&found->name, name))
        found = found->next;
    weft_status status = found ? WEFT_OK : make_home(name, fd, rank, size, job, &found);
    if (status == WEFT_OK) {
        found->references++;
        *home = found;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

static weft_status pin_locked(wf_home *home, wf_gpu *gpu)
{
    if (!home->board_pinned)
        WF_TRY(wf_pin(gpu, (uint64_t)home->board, gpu_bytes(home), &home->board_pinned));
    if (home->job && !home->job_pinned)
        WF_TRY(wf_pin(gpu, (uint64_t)home->job, sizeof *home->job, &home->job_pinned));
    return WEFT_OK;
}

weft_status wf_home_pin(wf_home *home, wf_gpu *gpu)
{
    pthread_rwlock_wrlock(&home->lock);
    weft_status status = pin_locked(home, gpu);
    pthread_rwlock_unlock(&home->lock);
    return status;
}

bool wf_home_release(wf_home *home)
{
    pthread_mutex_lock(&lock);
    bool last = --home->references == 0;
    if (last) {
        wf_home **link = &homes;
        while (*link != home)
            link = &(*link)->next;
        *link = home->next;
    }
    pthread_mutex_unlock(&lock);
    return last;
}

void wf_home_destroy(wf_home *home, void (*last)(wf_home *home))
{
    /* First, since it waits for kernels, which after an abort may still be on their way out. */
    if (home->board_pinned)
        wf_unpin((uint64_t)home->board, gpu_bytes(home));
    if (home->job_pinned)
        wf_unpin((uint64_t)home->job, sizeof *home->job);
    if (last)
        last(home);
    wf_mirror_stop(home);
    wf_watch_stop(home);
    munmap(home->board, board_bytes(home));
    wf_job_close(home->job);
    pthread_rwlock_destroy(&home->lock);
    free(home);
}

bool wf_homes_any(bool (*visit)(wf_home *home, void *context), void *context)
{
    pthread_mutex_lock(&lock);
    wf_home *home = homes;
    while (home && !visit(home, context))
        home = home->next;
    pthread_mutex_unlock(&lock);
    return home != NULL;
}
