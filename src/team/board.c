#include "team/board.h"

#include "memory/memory.h"
#include "team/mirror.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

_Static_assert(sizeof(wf_board) % WF_LINE_BYTES == 0, "ranks' states start on a cache line");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static wf_home *homes;

static size_t state_bytes(int size)
{
    return WF_ANSWERS * sizeof(wf_answer) + sizeof(wf_state) +
           wf_round_up(4 * ((size_t)size + 2), WF_LINE_BYTES);
}

static size_t gpu_bytes(int size)
{
    return wf_round_up(sizeof(wf_board) + (size_t)size * state_bytes(size), wf_page_size());
}

static size_t board_bytes(int size)
{
    return gpu_bytes(size) + (size_t)size * sizeof(wf_seat);
}

static wf_seat *seats(wf_board *board, int size)
{
    return (wf_seat *)((char *)board + gpu_bytes(size));
}

wf_seat *wf_seat_of(const wf_home *home, int rank)
{
    return seats(home->board, home->size) + rank;
}

bool wf_same_process(const wf_home *home, int a, int b)
{
    return wf_same_name(&wf_seat_of(home, a)->member.process, &wf_seat_of(home, b)->member.process);
}

int wf_leader_of(const wf_home *home, int rank)
{
    int leader = 0;
    while (!wf_same_process(home, leader, rank))
        leader++;
    return leader;
}

wf_answer *wf_answers_of(const wf_home *home, int rank)
{
    return (wf_answer *)((char *)(home->board + 1) + (size_t)rank * state_bytes(home->size));
}

wf_state *wf_state_of(const wf_home *home, int rank)
{
    return (wf_state *)(wf_answers_of(home, rank) + WF_ANSWERS);
}

void wf_mark_stage(const wf_home *home, int rank, uint32_t slot, uint64_t mark)
{
    _Atomic uint64_t *word = &wf_seat_of(home, rank)->stages[slot];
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

weft_status wf_board_create(const wf_member *members, int size, const wf_name *name,
                            const wf_name *secret, int *fd)
{
    wf_name random;
    if (!secret)
        WF_TRY(wf_random(&random, sizeof random));
    WF_TRY(wf_memfd("weft-board", board_bytes(size), fd));
    void *mapped;
    weft_status status = wf_map_shared(*fd, board_bytes(size), &mapped);
    if (status != WEFT_OK) {
        wf_close(fd);
        return status;
    }
    wf_board *board = mapped;
    board->name = *name;
    board->secret = secret ? *secret : random;
    for (int rank = 0; rank < size; rank++)
        seats(board, size)[rank].member = members[rank];
    munmap(mapped, board_bytes(size));
    return WEFT_OK;
}

static weft_status make_home(const wf_name *name, int fd, int rank, int size, wf_job **job,
                             wf_home **made)
{
    wf_home *home = calloc(1, sizeof *home);
    if (!home)
        return wf_no_memory();
    void *board;
    weft_status status = wf_map_shared(fd, board_bytes(size), &board);
    if (status != WEFT_OK) {
        free(home);
        return status;
    }
    *home = (wf_home){.next = homes, .name = *name, .size = size, .board = board, .job = *job};
    *job = NULL;
    const wf_member *own = &wf_seat_of(home, rank)->member;
    home->rank = rank;
    for (int other = 0; other < size; other++)
        home->spans_hosts |= !wf_same_name(&wf_seat_of(home, other)->member.host, &own->host);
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
        WF_TRY(wf_pin(gpu, (uint64_t)home->board, gpu_bytes(home->size), &home->board_pinned));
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
        wf_unpin((uint64_t)home->board, gpu_bytes(home->size));
    if (home->job_pinned)
        wf_unpin((uint64_t)home->job, sizeof *home->job);
    if (last)
        last(home);
    wf_mirror_stop(home);
    munmap(home->board, board_bytes(home->size));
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
