/* A rank that goes on whatever happens, as a program would, and checks all that it is told. */
#include "soak.h"

#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const weft_id *team_id;

/* Its search would put a victim's exit off, and the census finds the same leaks. */
__attribute__((visibility("default"))) int __lsan_is_turned_off(void)
{
    return 1;
}

/* A victim's exit may come between any thread's end and its join. No other process is checked at
 * its exit. */
__attribute__((visibility("default"))) const char *__tsan_default_options(void)
{
    return "report_thread_leaks=0";
}

static void *exit_later(void *argument)
{
    test_sleep(((const fault *)argument)->delay);
    exit(0);
}

/* The kernel's timer strikes between any two instructions, whoever has the cores. */
static void arm(const fault *f)
{
    pthread_t thread;
    timer_t timer;
    int number = f->fate == KILL ? SIGKILL : f->fate == CRASH ? SIGSEGV : SIGSTOP;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number};
    struct itimerspec when = {.it_value.tv_nsec = (long)(f->delay * 1e9)};
    /* A sanitizer would report it. */
    if (f->fate == CRASH)
        signal(SIGSEGV, SIG_DFL);
    if (f->fate == EXIT)
        INSIST(!pthread_create(&thread, NULL, exit_later, (void *)f), "no thread for the exit");
    else if (!is_cut(f->fate))
        INSIST(!timer_create(CLOCK_MONOTONIC, &event, &timer) &&
                   !timer_settime(timer, 0, &when, NULL),
               "no timer for the signal");
}

/* A shrink or a leave that has sat out the timeout does not say so. */
static void check_pace(const player *p)
{
    static _Thread_local double since;
    double took = since > 0 ? test_now() - since : 0;
    since = test_now();
    INSIST(took < PATIENT || the_plan.route == NAMESPACES || is_struck(p->me),
           "rank %d took %.0f s over %s", p->me, took, phase_names[the_ledger->ranks[p->me].phase]);
}

static void enter(const player *p, job_phase now)
{
    check_pace(p);
    the_ledger->ranks[p->me].phase = now;
    for (int i = 0; i < the_plan.fault_count; i++) {
        const fault *f = &the_plan.faults[i];
        if (f->process * the_plan.threads == p->me && f->phase == now &&
            (now != TRAFFIC || f->step == p->step) && !atomic_exchange(&the_ledger->armed[i], true))
            arm(f);
    }
}

static void note(const player *p, weft_status status, const char *words)
{
    account *mine = &the_ledger->ranks[p->me];
    snprintf(mine->diary[mine->lines++ % DIARY_LINES], sizeof *mine->diary,
             "%.3f, team %d, %s: %s: %s", test_now(), p->generation, phase_names[mine->phase],
             weft_status_name(status), words);
}

/* A failure must have a cause, and name it. `peer` is -1 if only the message does. */
static void check_blame(const player *p, weft_status status, int peer)
{
    bool joining = !p->team, named = false;
    note(p, status, weft_last_error());
    if (!joining && (status == WEFT_ABORTED || status == WEFT_VOTED_OUT))
        return;
    INSIST(status == WEFT_PEER_LOST || (status == WEFT_TIMEOUT && joining), "rank %d got %s: %s",
           p->me, weft_status_name(status), weft_last_error());
    rank_set guilty = suspects();
    for (int rank = 0; rank < p->size; rank++)
        named |= has(guilty, p->first_rank[rank]) &&
                 (peer < 0 ? names_rank(weft_last_error(), rank) : peer == rank);
    /* A guest has no number for a host that has never spoken. */
    bool blames_host = strstr(weft_last_error(), "the rank where the team meets") ||
                       strstr(weft_last_error(), "no rank at 127.0.0.1");
    named |= joining && guilty && blames_host;
    /* One who wakes finds that the others have given up, or left for their next team. */
    named |= is_struck(p->me);
    INSIST(named, "rank %d names the wrong rank: %s", p->me, weft_last_error());
}

static void adopt(player *p, weft_team *team)
{
    p->team = team;
    p->rank = weft_team_rank(team);
    p->size = weft_team_size(team);
    p->members = 0;
    for (int rank = 0; rank < p->size; rank++)
        p->members |= 1U << p->first_rank[rank];
    INSIST(p->first_rank[p->rank] == p->me, "rank %d has become another", p->me);
    INSIST(p->generation < MOST_TEAMS, "rank %d shrinks without end", p->me);
    rank_set known = 0;
    atomic_compare_exchange_strong(&the_ledger->teams[p->generation], &known, p->members);
    INSIST(!known || known == p->members, "two teams go on from shrink %d: %#x, and rank %d's %#x",
           p->generation, known, p->me, p->members);
    the_ledger->ranks[p->me].team = p->members;
}

static weft_status make_window(player *p, int kind, void *memory)
{
    enter(p, WINDOWS);
    weft_window *window;
    weft_status status =
        kind == REGISTERED
            ? weft_window_register(p->team, memory, window_bytes[kind], NULL, &window)
            : weft_window_alloc(p->team, window_bytes[kind], NULL, &window);
    if (status == WEFT_OK) {
        p->windows[kind] = window;
        mark_window(p, kind);
    }
    return status;
}

static weft_status set_up(player *p, void *memory)
{
    weft_status status = WEFT_OK;
    weft_channels *channels;
    for (int kind = KEPT; kind <= (memory ? REGISTERED : KEPT) && !status; kind++)
        if (!p->windows[kind])
            status = make_window(p, kind, memory);
    if (status)
        return status;
    fence_off_the_lost(p);
    reset_count(p);
    enter(p, CHANNELS);
    status = weft_channels_create(p->team, &(weft_channels_options){.queue_depth = 8}, &channels);
    return status ? status : weft_channels_get(channels, 0, WEFT_SIDE_CPU, &p->ch);
}

/* Returns whether the job is done. Otherwise the team is to shrink. */
static bool work(player *p, void *memory)
{
    p->step = 0;
    p->last_step = false;
    weft_status status = set_up(p, memory);
    while (!status && !p->last_step) {
        if (the_plan.shrinks_once && p->generation == 0 && p->step == 2)
            return false;
        enter(p, TRAFFIC);
        if ((status = take_step(p))) {
            weft_report report = {0};
            INSIST(weft_team_status(p->team, &report), "rank %d has no record of its %s", p->me,
                   weft_status_name(status));
            check_blame(p, report.status, report.peer);
            return false;
        }
        the_ledger->ranks[p->me].steps++;
        if (++p->step % 4 == 0) {
            weft_window_free(p->windows[PASSING]);
            p->windows[PASSING] = NULL;
            status = make_window(p, PASSING, NULL);
        }
    }
    if (status)
        check_blame(p, status, -1);
    return !status;
}

/* A window may stay behind only if some rank may not have made it yet, or has freed it. */
static void follow_windows(player *p, const weft_team *next, void *const addresses[WINDOW_KINDS])
{
    for (int kind = 0; kind < WINDOW_KINDS; kind++) {
        weft_window_info info = {0};
        if (!p->windows[kind])
            continue;
        INSIST(!weft_window_query(p->windows[kind], &info), "%s", weft_last_error());
        if (info.team == next) {
            INSIST(weft_window_pointer(p->windows[kind], weft_team_rank(next)) == addresses[kind],
                   "window %d of rank %d has another address", kind, p->me);
            continue;
        }
        INSIST(kind == PASSING || the_ledger->ranks[p->me].steps == 0, "rank %d lost window %d",
               p->me, kind);
        p->windows[kind] = NULL;
    }
}

/* A rank without a quorum tries again, also once the network has healed. */
static weft_status ask_for_a_team(const player *p, weft_team **next, weft_shrink_report *report)
{
    account *mine = &the_ledger->ranks[p->me];
    weft_shrink_options options = {.patience = 3 * the_plan.silence};
    for (;;) {
        enter(p, SHRINKING);
        bool healed = the_ledger->calm;
        weft_status status = weft_team_shrink(p->team, &options, next, report);
        if (status != WEFT_NO_QUORUM || healed)
            return status;
        if (mine->refusals++ == 0)
            note(p, status, weft_last_error());
        test_sleep(0.05);
    }
}

static ending shrink(player *p)
{
    weft_team *next;
    weft_shrink_report report = {0};
    void *addresses[WINDOW_KINDS];
    for (int kind = 0; kind < WINDOW_KINDS; kind++)
        addresses[kind] = p->windows[kind] ? weft_window_pointer(p->windows[kind], p->rank) : NULL;
    store_late(p);
    weft_status status = ask_for_a_team(p, &next, &report);
    note(p, status, status ? weft_last_error() : text("%d lost", report.lost));
    if (status == WEFT_VOTED_OUT || status == WEFT_NO_QUORUM) {
        store_late(p);
        return status == WEFT_VOTED_OUT ? VOTED_OUT : NO_QUORUM;
    }
    INSIST(!status, "rank %d cannot shrink: %s", p->me, weft_last_error());
    INSIST(report.has_quorum && report.lost == p->size - weft_team_size(next),
           "rank %d has a wrong report", p->me);
    INSIST(the_plan.registers || !*report.unfenced, "rank %d: %s", p->me, report.unfenced);
    follow_windows(p, next, addresses);
    for (int rank = 0; rank < weft_team_size(next); rank++) {
        int old = weft_team_old_rank(next, rank);
        INSIST(old >= rank && weft_team_new_rank(next, old) == rank, "the order has changed");
        p->first_rank[rank] = p->first_rank[old];
    }
    weft_team *old = p->team;
    rank_set before = p->members;
    p->generation++;
    adopt(p, next);
    rank_set wronged = before & ~p->members & ~suspects();
    INSIST(!wronged, "rank %d goes on without the ranks %#x, which are well", p->me, wronged);
    weft_team_leave(old);
    check_windows(p);
    return RUNNING;
}

static void *run_rank(void *number)
{
    player p = {.me = (int)(intptr_t)number, .size = the_plan.size};
    weft_team_options options = on_cpu(the_plan.timeout);
    weft_team *team;
    void *memory = NULL;
    ending end = RUNNING;
    options.silence = the_plan.silence;
    for (int rank = 0; rank < p.size; rank++)
        p.first_rank[rank] = rank;
    INSIST(!the_plan.registers || !weft_memory_alloc(WEFT_MEMORY_HOST, WEFT_GPU_NONE,
                                                     window_bytes[REGISTERED], &memory),
           "%s", weft_last_error());
    enter(&p, JOINING);
    weft_status status = weft_team_join_id(team_id, p.me, p.size, &options, &team);
    if (status) {
        check_blame(&p, status, -1);
        end = NEVER_JOINED;
    } else {
        adopt(&p, team);
    }
    while (end == RUNNING)
        end = work(&p, memory) ? FINISHED : shrink(&p);
    the_ledger->ranks[p.me].ending = end;
    enter(&p, LEAVING);
    weft_team_leave(p.team);
    enter(&p, DONE);
    return memory;
}

/* What the census does not see: threads, and memory that was mapped over other memory. */
static long count_the_rest(void)
{
    char line[512];
    long count = 0;
    DIR *threads = opendir("/proc/self/task");
    FILE *maps = fopen("/proc/self/maps", "re");
    INSIST(threads && maps, "cannot read /proc");
    while (readdir(threads))
        count += 1000;
    while (fgets(line, sizeof line, maps))
        count += strstr(line, "/memfd:") != NULL;
    closedir(threads);
    fclose(maps);
    return count;
}

static void check_for_leaks(int process, census before, long rest)
{
    /* A thread that has been joined may still be in /proc. */
    for (int tries = 0; count_the_rest() > rest && tries < 500; tries++)
        test_sleep(0.01);
    census after = take_census();
    long more = count_the_rest() - rest;
    INSIST(more <= 0 && memcmp(&before, &after, sizeof after) == 0,
           "process %d leaks %ld descriptors, %ld mapped bytes, %ld heap blocks, %ld threads and "
           "%ld shared mappings",
           process, after.descriptors - before.descriptors,
           after.mapped_bytes - before.mapped_bytes, after.heap_blocks - before.heap_blocks,
           more / 1000, more % 1000);
}

static void *nothing(void *argument)
{
    return argument;
}

void run_process(int process, const weft_id *id)
{
    pthread_t threads[MOST_RANKS];
    void *memories[MOST_RANKS];
    team_id = id;
    /* A sanitizer starts a thread of its own with the first. */
    INSIST(!pthread_create(threads, NULL, nothing, NULL) && !pthread_join(threads[0], NULL),
           "no thread");
    weft_last_error();
    long rest = count_the_rest();
    census before = take_census();
    for (int i = 0; i < the_plan.threads; i++)
        INSIST(!pthread_create(&threads[i], NULL, run_rank,
                               (void *)(intptr_t)(process * the_plan.threads + i)),
               "no thread");
    for (int i = 0; i < the_plan.threads; i++)
        pthread_join(threads[i], &memories[i]);
    for (int i = 0; i < the_plan.fault_count; i++)
        while (the_plan.faults[i].process == process && is_death(the_plan.faults[i].fate) &&
               the_ledger->armed[i])
            pause();
    for (int i = 0; i < the_plan.threads; i++)
        INSIST(!weft_memory_free(memories[i]), "%s", weft_last_error());
    check_for_leaks(process, before, rest);
    vanish();
}
