/* A process's lifeline is a robust futex on the board. When the thread that holds it ends, Linux
 * marks it and wakes a sleeper. That takes no descriptor, a forked child does not inherit it, and
 * it comes before the process's memory and GPU are torn down, which can take seconds. */
#include "team/watch.h"

#include "team/health.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* For what wakes nobody: a neighbour that has no lifeline, or is late with its beat. */
#define POLL_EVERY (20 * WF_MILLISECOND)
#define LONGEST_BEAT WF_SECOND
/* The lifeline where there are no robust futexes, as under qemu. */
#define NO_LIFELINE FUTEX_WAITERS

typedef struct wf_watcher {
    const wf_home *home;
    int leader;
    int probe; /* a socket, for looking at mailboxes */
    pthread_t thread;
    struct robust_list_head held;
    struct robust_list entry;
    wf_ear ear;
    uint64_t beat;
    _Atomic uint32_t running;
    _Atomic bool stop;
    _Atomic uint32_t *_Atomic pillow; /* the word that it sleeps on */
} wf_watcher;

/* In place of libc's list for this thread, which locks no robust mutex. */
static void hold_lifeline(wf_watcher *watch, wf_seat *own)
{
    watch->entry.next = &watch->held.list;
    watch->held.list.next = &watch->entry;
    watch->held.futex_offset = (long)((uintptr_t)&own->lifeline - (uintptr_t)&watch->entry);
    bool robust = syscall(SYS_set_robust_list, &watch->held, sizeof watch->held) == 0;
    own->beat_at = wf_clock();
    own->lifeline = robust ? (uint32_t)syscall(SYS_gettid) | FUTEX_WAITERS : NO_LIFELINE;
}

static bool has_closed_mailboxes(const wf_watcher *watch, int leader)
{
    int rank = leader;
    do
        if (!wf_socket_is_refused(watch->probe, &wf_seat_of(watch->home, rank)->member.mailbox))
            return false;
    while ((rank = wf_seat_of(watch->home, rank)->next));
    return true;
}

/* Looks at the next processes, up to the first that is sure to look further itself. Then sleeps. */
static void look_and_sleep(wf_watcher *watch)
{
    const wf_home *home = watch->home;
    _Atomic uint32_t *pillow = &watch->running;
    uint32_t seen = 1;
    bool polls = false;
    for (int step = 1; step < home->size; step++) {
        int rank = (watch->leader + step) % home->size;
        wf_seat *seat = wf_seat_of(home, rank);
        if (seat->process != rank)
            continue;
        uint32_t lifeline = seat->lifeline;
        bool late = seat->beat_at + 2 * watch->beat <= watch->ear.now;
        /* Linux cannot mark a lifeline whose list a crash has overwritten. */
        if ((lifeline == NO_LIFELINE || (late && lifeline & FUTEX_TID_MASK)) &&
            has_closed_mailboxes(watch, rank))
            seat->lifeline = lifeline = FUTEX_OWNER_DIED;
        if (lifeline & FUTEX_OWNER_DIED) {
            wf_declare_process(home, rank, WF_ENDED);
            continue;
        }
        /* One that has yet to enter is the business of the join's vote. */
        if ((!lifeline && !home->at_hand) || !late) {
            polls |= !(lifeline & FUTEX_TID_MASK);
            pillow = &seat->lifeline;
            seen = lifeline;
            break;
        }
        if (wf_ear_misses(&watch->ear, home, seat->beat_at))
            wf_declare_process(home, rank, WF_UNHEARD);
        polls = true;
    }
    watch->pillow = pillow;
    if (!watch->stop)
        wf_futex_wait(pillow, seen, polls ? POLL_EVERY : watch->beat);
}

static void *run(void *argument)
{
    wf_watcher *watch = argument;
    wf_seat *own = wf_seat_of(watch->home, watch->leader);
    hold_lifeline(watch, own);
    wf_futex_ring(&watch->running);
    while (!watch->stop) {
        wf_ear_wake(&watch->ear, watch->home);
        own->beat_at = watch->ear.now;
        look_and_sleep(watch);
    }
    watch->pillow = NULL;
    return NULL;
}

static void destroy(wf_watcher *watch)
{
    wf_close(&watch->probe);
    free(watch);
}

static weft_status start_locked(wf_home *home, int rank)
{
    wf_watcher *watch = calloc(1, sizeof *watch);
    if (!watch)
        return wf_no_memory();
    watch->home = home;
    watch->leader = wf_leader_of(home, rank);
    watch->beat = wf_beat_of(home) < LONGEST_BEAT ? wf_beat_of(home) : LONGEST_BEAT;
    watch->pillow = &watch->running;
    weft_status status =
        wf_socket_connect(&wf_seat_of(home, rank)->member.mailbox, SOCK_DGRAM, &watch->probe);
    if (status == WEFT_OK)
        status = wf_start_thread(&watch->thread, "weft-watch", run, watch);
    if (status != WEFT_OK) {
        destroy(watch);
        return status;
    }
    /* No join may end before every process holds its lifeline. */
    while (!watch->running)
        wf_futex_wait(&watch->running, 0, WF_SECOND);
    home->watcher = watch;
    return WEFT_OK;
}

weft_status wf_watch_start(wf_home *home, int rank)
{
    bool alone = true;
    for (int other = 0; alone && other < home->size; other++)
        alone = wf_same_process(home, other, rank);
    pthread_rwlock_wrlock(&home->lock);
    weft_status status = alone || home->watcher ? WEFT_OK : start_locked(home, rank);
    pthread_rwlock_unlock(&home->lock);
    return status;
}

void wf_watch_stop(wf_home *home)
{
    wf_watcher *watch = home->watcher;
    if (!watch)
        return;
    watch->stop = true;
    /* Another's lifeline must not change, so the thread may miss a call as it falls asleep. */
    uint64_t start = wf_clock();
    for (_Atomic uint32_t *pillow; (pillow = watch->pillow); wf_back_off(wf_clock() - start))
        wf_futex_wake(pillow);
    pthread_join(watch->thread, NULL);
    destroy(watch);
}
