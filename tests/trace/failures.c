/* Traces of jobs that fail. */
#include "cases.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Quotes, controls, whole characters of each length, and bytes that are none: a stray one, a long
 * form, a surrogate, one beyond the last, and a character that is cut short. */
#define NASTY                                                                                    \
    "\"\\\n\x01\x7f\xc3\xa9\xe2\x82\xac\xf0\x9f\xa7\xb5\xff\xc0\xaf\xed\xa0\x80\xf4\x90\x80\x80" \
    "\xe2\x82"

int __wrap_gethostname(char *name, size_t room);

int __wrap_gethostname(char *name, size_t room)
{
    snprintf(name, room, "host%s", NASTY);
    return 0;
}

static traced pass_first(weft_team *team)
{
    traced my = trace_equip(team);
    CHECK_OK(pass_rounds(weft_thread(), my.ch, my.view));
    return my;
}

static void abort_the_wait(const test_rank *me)
{
    static char program[] = "program" NASTY;
    program_invocation_short_name = program;
    traced my = trace_equip(test_join(me, WEFT_GPU_NONE, 0));
    const bool *is_late = me->argument;
    if (*is_late)
        CHECK_OK(weft_team_meet(my.team));
    if (me->rank == 0) {
        if (*is_late)
            test_sleep(0.1);
        else
            trace_await_wait(my.team, 1);
        CHECK_OK(weft_team_abort(my.team, "reason" NASTY));
    } else {
        /* Until the clerk has seen the abort alone. */
        if (*is_late)
            test_sleep(1);
        CHECK_EQ(wf_wait(weft_thread(), my.ch, WEFT_ANY, 0, WEFT_GE, 1, NULL, 0, "file" NASTY),
                 WEFT_ABORTED);
    }
    weft_team_leave(my.team);
}

void an_abort_is_written_with_its_names_escaped(void)
{
    trace_begin();
    test_ranks(2, 1, abort_the_wait, &(bool){false});
    trace_check("escaped");
}

void a_wait_that_fails_after_an_abort_is_the_failure(void)
{
    trace_begin();
    test_ranks(2, 1, abort_the_wait, &(bool){true});
    trace_check("escaped");
}

static void time_out_and_exit(const test_rank *me)
{
    traced my = pass_first(test_join(me, WEFT_GPU_NONE, 0));
    CHECK_EQ(wait_in_vain(weft_thread(), my.ch, me->rank, weft_within(0.02)), WEFT_TIMEOUT);
}

void an_exit_without_leaving_is_written(void)
{
    trace_begin();
    test_ranks(2, 1, time_out_and_exit, NULL);
    trace_check("exited");
}

static void time_out_and_exit_together(const test_rank *me)
{
    static _Atomic int failed;
    time_out_and_exit(me);
    for (failed++; failed < me->size;)
        sched_yield();
    exit(0);
}

void threads_that_exit_at_once_are_written(void)
{
    trace_begin();
    test_ranks(1, 2, time_out_and_exit_together, NULL);
    trace_check("exited");
}

static void *do_nothing(void *unused)
{
    return unused;
}

static void time_out_and_end_the_thread(const test_rank *me)
{
    /* For the leak sanitizer, since the harness does not get to free it. */
    static const test_rank *volatile kept[2];
    kept[me->thread] = me;
    time_out_and_exit(kept[me->thread]);
    pthread_exit(NULL);
}

void a_process_ends_with_the_programs_last_thread(void)
{
    struct stat threads;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, do_nothing, NULL) == 0 && pthread_join(thread, NULL) == 0);
    test_sleep(0.05);
    if (stat("/proc/self/task", &threads) != 0 || threads.st_nlink != 3)
        test_skip("a sanitizer or an emulator has threads that never end");
    trace_begin();
    test_ranks(1, 2, time_out_and_end_the_thread, NULL);
    trace_check("exited");
}

/* Rank 1 kills rank 0 in its wait. */
static void kill_rank_0(const test_rank *me)
{
    pid_t own, all[3];
    if (me->rank == 0)
        test_doom();
    /* Its files close only once this is freed, long after its death shows. */
    if (me->rank == 0 && !me->argument)
        CHECK(mmap(NULL, 256 << 20, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) != MAP_FAILED);
    if (me->argument)
        trace_on_host(me->host);
    traced my = pass_first(test_join(me, WEFT_GPU_NONE, 0));
    own = getpid();
    CHECK_OK(weft_team_all_gather(my.team, &own, all, sizeof own));
    if (me->rank == 0)
        wait_in_vain(weft_thread(), my.ch, 1, 0);
    if (me->rank == 1) {
        trace_await_wait(my.team, 0);
        /* Another host has only what was sent to it, every 2 s at the most. */
        test_sleep(me->argument ? 3 : 0);
        kill(all[0], SIGKILL);
    }
    CHECK_EQ(wait_in_vain(weft_thread(), my.ch, 0, 0), WEFT_PEER_LOST);
    weft_team_leave(my.team);
}

void a_survivor_writes_for_a_killed_rank_0(void)
{
    trace_begin();
    test_ranks(3, 1, kill_rank_0, NULL);
    trace_check("killed");
}

void the_next_host_writes_when_the_first_is_killed(void)
{
    test_need_network();
    trace_begin();
    test_spread(3);
    test_ranks(3, 1, kill_rank_0, "on hosts");
    trace_check("head_killed");
}

static bool file_has(const char *text)
{
    static char content[1 << 20];
    int fd = open("0.json", O_RDONLY);
    ssize_t got = fd < 0 ? 0 : read(fd, content, sizeof content);
    close(fd);
    return got > 0 && memmem(content, (size_t)got, text, strlen(text));
}

static void *kill_once_written(void *unused)
{
    while (!file_has("still waiting"))
        test_sleep(0.02);
    raise(SIGKILL);
    return unused;
}

static void hang(const test_rank *me)
{
    pthread_t killer;
    test_doom();
    traced my = pass_first(test_join(me, WEFT_GPU_NONE, 0));
    CHECK(pthread_create(&killer, NULL, kill_once_written, NULL) == 0);
    CHECK_OK(wait_in_vain(weft_thread(), my.ch, 0, 0));
}

void a_job_that_is_killed_whole_leaves_its_last_trace(void)
{
    trace_begin();
    test_ranks(1, 1, hang, NULL);
    trace_check("hung");
}

void die_under_weft_run(void)
{
    weft_team *team;
    if (chdir("/") != 0 || weft_team_join(&(weft_team_options){.gpu = WEFT_GPU_NONE}, &team))
        _exit(1);
    pass_first(team);
    weft_team_meet(team);
    raise(SIGKILL);
}

void weft_run_writes_for_ranks_that_are_all_killed(void)
{
    int status;
    trace_begin();
    pid_t child = fork();
    if (child == 0) {
        const char *rank = strdup(trace_built("cases/trace"));
        dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
        execl(trace_built("bin/weft"), "weft", "run", "-n", "2", rank, "--rank", (char *)NULL);
        _exit(1);
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    CHECK_EQ(WEXITSTATUS(status), 128 + SIGKILL);
    trace_check("all_killed");
}
