#include "harness.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CASE_SECONDS 120
#define WAIT_SECONDS 20

/* Shared by all processes of a case. The first to end it says why. */
static struct outcome {
    _Atomic int ended;
    bool skipped;
    char why[640];
} * outcome;

/* From leaks.txt, which a program that is run by hand is not given. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void)
{
    return "leak:libfabric.so";
}

__attribute__((visibility("default"))) const char *__lsan_default_options(void)
{
    return "print_suppressions=0";
}

static bool first_to_end(void)
{
    return !atomic_exchange(&outcome->ended, 1);
}

/* A later thread leaves the first one time to finish its sentence. */
__attribute__((noreturn)) static void end_process(bool first)
{
    if (!first)
        test_sleep(0.1);
    fflush(stdout);
    _exit(1);
}

void test_fail(const char *file, int line, const char *format, ...)
{
    bool first = first_to_end();
    if (first) {
        const char *slash = strrchr(file, '/');
        int length =
            snprintf(outcome->why, sizeof outcome->why, "%s:%d: ", slash ? slash + 1 : file, line);
        va_list args;
        va_start(args, format);
        vsnprintf(outcome->why + length, sizeof outcome->why - (size_t)length, format, args);
        va_end(args);
    }
    end_process(first);
}

void test_skip(const char *reason)
{
    bool first = first_to_end();
    if (first) {
        outcome->skipped = true;
        snprintf(outcome->why, sizeof outcome->why, "%s", reason);
    }
    end_process(first);
}

void test_expect(const char *file, int line, weft_status got, weft_status wanted, const char *text)
{
    if (got != wanted || !strstr(weft_last_error(), text))
        test_fail(file, line, "wanted %s \"%s\", got %s \"%s\"", weft_status_name(wanted), text,
                  weft_status_name(got), got == WEFT_OK ? "" : weft_last_error());
}

void test_sleep(double seconds)
{
    struct timespec time = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
    nanosleep(&time, NULL);
}

double test_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static pid_t start_child(void)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return child;
}

void test_doom(void)
{
    int status;
    pid_t child = start_child();
    if (child == 0)
        return;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    _exit(0);
}

static void check_exit(int status)
{
    if (WIFSIGNALED(status))
        test_fail(__FILE__, __LINE__, "a rank got %s", strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status) != 0)
        test_fail(__FILE__, __LINE__, "a rank exited with %d", WEXITSTATUS(status));
}

typedef struct runner {
    pthread_t thread;
    test_rank me;
    void (*body)(const test_rank *);
} runner;

static void *run_rank(void *argument)
{
    const runner *rank = argument;
    rank->body(&rank->me);
    return NULL;
}

static void run_threads(test_rank me, int threads, void (*body)(const test_rank *))
{
    runner *runners = calloc((size_t)threads, sizeof *runners);
    CHECK(runners && threads > 0);
    for (me.thread = 0; me.thread < threads; me.thread++) {
        me.rank = me.process * threads + me.thread;
        runners[me.thread] = (runner){.me = me, .body = body};
        if (me.thread > 0)
            CHECK(pthread_create(&runners[me.thread].thread, NULL, run_rank, &runners[me.thread]) ==
                  0);
    }
    run_rank(runners);
    for (int thread = 1; thread < threads; thread++)
        pthread_join(runners[thread].thread, NULL);
    free(runners);
}

static int host_count = 1;

void test_spread(int hosts)
{
    host_count = hosts;
}

void test_ranks(int processes, int threads, void (*body)(const test_rank *), const void *argument)
{
    test_rank me = {.size = processes * threads, .argument = argument};
    CHECK_OK(host_count > 1 ? weft_id_make_at("127.0.0.1", &me.id) : weft_id_make(&me.id));
    for (me.process = 0; me.process < processes; me.process++) {
        pid_t child = start_child();
        CHECK(child >= 0);
        if (child == 0) {
            me.host = me.process * host_count / processes;
            test_move_to_host(me.host);
            run_threads(me, threads, body);
            exit(0);
        }
    }
    /* All of them, so that none is killed while its kernel runs. */
    int worst = 0;
    for (int status; processes-- > 0 && wait(&status) > 0;)
        worst = worst ? worst : status;
    check_exit(worst);
}

void test_need_network(void)
{
#ifdef TEST_WITHOUT_NETWORK
    test_skip("this build has no network");
#endif
    int status = 1;
    pid_t child = start_child();
    if (child == 0)
        _exit(!dlopen("libfabric.so.1", RTLD_LAZY));
    CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    if (status != 0)
        test_skip("this host has no libfabric");
}

weft_team *test_join(const test_rank *me, int gpu, double timeout)
{
    weft_team_options options = {.gpu = gpu, .timeout = timeout > 0 ? timeout : WAIT_SECONDS};
    weft_team *team;
    CHECK_OK(weft_team_join_id(&me->id, me->rank, me->size, &options, &team));
    return team;
}

weft_statistics test_statistics(const weft_channels *channels, int index, int op, int route)
{
    weft_statistics statistics = {0};
    CHECK_OK(weft_channels_statistics(channels, index, op, route, &statistics));
    return statistics;
}

static bool run_case(const char *program, const test_case *test)
{
    memset(outcome, 0, sizeof *outcome);
    pid_t child = start_child();
    if (child == 0) {
        /* An emulated machine needs longer. */
        const char *seconds = getenv("TEST_CASE_SECONDS");
        alarm(seconds ? (unsigned)strtoul(seconds, NULL, 10) : CASE_SECONDS);
        test->run();
        exit(0);
    }
    int status = 1;
    if (child > 0)
        waitpid(child, &status, 0);
    if (outcome->skipped)
        printf("skip %s/%s: %s\n", program, test->name, outcome->why);
    else if (outcome->ended)
        printf("not ok %s/%s: %s\n", program, test->name, outcome->why);
    else if (status != 0)
        printf("not ok %s/%s: %s\n", program, test->name,
               WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "exited with an error");
    else
        printf("ok %s/%s\n", program, test->name);
    return outcome->skipped || (!outcome->ended && status == 0);
}

int test_main(int argc, char **argv, const test_case *cases, size_t count)
{
    outcome =
        mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (outcome == MAP_FAILED)
        return 1;
    const char *slash = strrchr(argv[0], '/');
    bool passed = true;
    for (size_t i = 0; i < count; i++) {
        bool chosen = argc == 1;
        for (int word = 1; word < argc; word++)
            chosen |= strstr(cases[i].name, argv[word]) != NULL;
        if (chosen)
            passed &= run_case(slash ? slash + 1 : argv[0], &cases[i]);
    }
    return !passed;
}
