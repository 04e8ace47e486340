/* The thread that ends a PE when the job has ended, whatever the program is doing; and that finds
 * deadlocks, since OpenSHMEM's waits have no deadline. */
#include "inside.h"

#include <stdlib.h>
#include <time.h>

#define TICK_NANOSECONDS 50000000L
#define TICKS_A_SECOND 20
/* A PE that is about to end by itself may have something to say. */
#define TICKS_OF_GRACE 6
#define DEADLOCK_SECONDS 60
#define DESERTION_SECONDS 4

static const sh_call outside = {"(OpenSHMEM)", NULL};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t bell = PTHREAD_COND_INITIALIZER;
static pthread_t thread;
static bool stop;
static _Atomic bool closely;

/* Returns whether to go on. */
static bool tick(void)
{
    struct timespec then;
    clock_gettime(CLOCK_MONOTONIC, &then);
    then.tv_nsec += TICK_NANOSECONDS;
    then.tv_sec += then.tv_nsec / 1000000000L;
    then.tv_nsec %= 1000000000L;
    pthread_mutex_lock(&lock);
    while (!stop && pthread_cond_clockwait(&bell, &lock, CLOCK_MONOTONIC, &then) == 0)
        continue;
    bool goes_on = !stop;
    pthread_mutex_unlock(&lock);
    return goes_on && !sh_is_ending();
}

/* Each PE minds the next, and aborts the team for all. */
static weft_health next_health(void)
{
    weft_team_peer next = {0};
    weft_team_query_peer(sh.team, (sh.me + 1) % sh.pes, &next);
    return next.health;
}

/* Whether a thread is awake that is in no wait, and may make calls. */
static bool has_busy_thread(int awake)
{
    int waits = 0;
    for (weft_report wait = {0}; weft_team_waiting(sh.team, sh.me, waits, &wait) == WEFT_OK;)
        waits++;
    return sh.threaded && awake > waits;
}

static bool is_any_restless(void)
{
    const sh_call call = outside;
    uint64_t restless = 0;
    for (int pe = 0; pe < sh.pes && !restless; pe++)
        if (weft_get_value(weft_thread(), SH_OWN_LANE->channel, pe,
                           weft_at(sh.work.view, SH_RESTLESS), sizeof restless,
                           &restless) != WEFT_OK)
            return true;
    return restless;
}

/* Stands for the waits of all PEs, or is 0 if one is in none. That one is asked first next time. */
static uint64_t survey(void)
{
    static int first;
    uint64_t sum = 0;
    for (int step = -1; step < sh.pes; step++) {
        int pe = step < 0 ? sh.me : (first + step) % sh.pes;
        weft_report wait = {0};
        if (weft_team_waiting(sh.team, pe, 0, &wait) != WEFT_OK || wait.op == WEFT_OP_QUEUE) {
            first = step < 0 ? first : pe;
            return 0;
        }
        sum = (sum * 31 + wait.wanted) * 0x9e3779b97f4a7c15U + wait.seen * 65537 +
              (uint64_t)wait.peer;
    }
    return sh.threaded && is_any_restless() ? 0 : sum | 1;
}

static void look_for_deadlock(void)
{
    static uint64_t before;
    static int seconds;
    uint64_t now = survey();
    seconds = now && now == before ? seconds + 1 : 0;
    before = now;
    if (seconds < (closely ? DESERTION_SECONDS : DEADLOCK_SECONDS))
        return;
    char waits[4096];
    weft_team_describe(sh.team, waits, sizeof waits);
    sh_die(outside, "%severy PE has been in the same wait for %d s:\n%s",
           closely ? "it exits without shmem_finalize, and " : "deadlock: ", seconds, waits);
}

static void *watch(void *unused)
{
    int troubled = 0;
    for (unsigned ticks = 1; tick(); ticks++) {
        bool has_kernels = sh_device_check();
        weft_health health = next_health();
        if (health > WEFT_LEFT || weft_team_status(sh.team, NULL) == WEFT_ABORTED) {
            if (++troubled < TICKS_OF_GRACE)
                continue;
            sh_follow();
            if (health > WEFT_LEFT)
                sh_die(outside, "PE %d has %s", (sh.me + 1) % sh.pes,
                       health == WEFT_DEAD ? "died" : "fallen silent (see WEFT_SILENCE)");
            sh_fail(outside, sh.team);
        }
        if (ticks % TICKS_A_SECOND)
            continue;
        const sh_census threads = sh_count_threads();
        /* After pthread_exit, the library's threads must not keep the process alive. */
        if (!threads.alive)
            exit(0);
        __atomic_store_n((uint64_t *)(sh.work.base + SH_RESTLESS), has_busy_thread(threads.awake),
                         __ATOMIC_RELAXED);
        /* A kernel could still end a wait. */
        if (sh.patience && !has_kernels)
            look_for_deadlock();
    }
    return unused;
}

bool sh_watch_start(void)
{
    stop = false;
    closely = false;
    return sh_start_thread(&thread, watch);
}

void sh_watch_stop(void)
{
    pthread_mutex_lock(&lock);
    const bool runs = !stop;
    stop = true;
    pthread_cond_signal(&bell);
    pthread_mutex_unlock(&lock);
    if (runs && !pthread_equal(thread, pthread_self()))
        pthread_join(thread, NULL);
}

void sh_watch_closely(void)
{
    closely = true;
}
