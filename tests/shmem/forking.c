/* A PE is an ordinary process: its children, its memory, and how it ends. */
#include "pe.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static long variable = 1, never_set;

static int status_of(pid_t child)
{
    int status = -1;
    EXPECT(waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void a_child_has_its_own_memory(void)
{
    long *block = shmem_malloc(sizeof *block);
    int ends[2];
    char byte = 0;
    *block = variable = 2;
    EXPECT(pipe(ends) == 0);
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        bool kept = read(ends[0], &byte, 1) == 1 && variable == 2 && *block == 2;
        *block = variable = 4;
        exit(kept ? 0 : 5);
    }
    *block = variable = 3;
    EXPECT(write(ends[1], &byte, 1) == 1 && status_of(child) == 0);
    shmem_barrier_all();
    EXPECT(shmem_long_g(&variable, next) == 3 && shmem_long_g(block, next) == 3);
    if ((child = fork()) == 0)
        shmem_long_p(&variable, 6, next);
    EXPECT(status_of(child) == 1);
    shmem_barrier_all();
    EXPECT(variable == 3);
}

static volatile sig_atomic_t signalled;

static void note_signal(int number)
{
    signalled = number;
}

/* The signal mostly comes before the child's first instruction. */
static void a_signal_to_a_new_child(void)
{
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    EXPECT(signal(SIGUSR1, note_signal) != SIG_ERR && !pthread_sigmask(SIG_BLOCK, &mask, NULL));
    for (int round = 0; round < 20; round++) {
        pid_t child = fork();
        EXPECT(child >= 0 && pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0);
        EXPECT(sigismember(&mask, SIGUSR2) && !sigismember(&mask, SIGUSR1));
        if (child == 0) {
            for (int tries = 0; !signalled && tries < 10000; tries++)
                doze(1);
            _exit(!signalled);
        }
        EXPECT(kill(child, SIGUSR1) == 0 && status_of(child) == 0 && !signalled);
    }
}

static long resident_megabytes(void)
{
    char line[200];
    long kilobytes = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "RssShmem:", 9) == 0)
            kilobytes = strtol(line + 9, NULL, 10);
    fclose(status);
    EXPECT(kilobytes >= 0);
    return kilobytes >> 10;
}

static void memory_is_used_as_it_is_touched(void)
{
    const size_t huge = (size_t)100 << 30, touched = (size_t)64 << 20;
    char *block = shmem_calloc(huge, 1);
    EXPECT(block);
    shmem_char_p(block + huge - 1, 1, next);
    shmem_barrier_all();
    EXPECT(block[huge - 1] == 1 && resident_megabytes() < 16);
    memset(block, 1, touched);
    EXPECT(resident_megabytes() >= 64);
    shmem_free(block);
    EXPECT(resident_megabytes() < 16);
}

static void the_heap_has_its_size(void)
{
    const char *text = getenv("FITS");
    EXPECT(text);
    const size_t fits = strtoull(text, NULL, 10);
    void *block = shmem_malloc(fits);
    EXPECT(block && !shmem_malloc(fits / 4 + 70000));
    shmem_free(block);
}

static void say_goodbye(void)
{
    printf("goodbye from %d\n", me);
    shmem_finalize();
}

/* PE 1 waits, PE 2 computes, and PE 3 sleeps. */
static void global_exit(void)
{
    const char *status = getenv("STATUS");
    EXPECT(status && atexit(say_goodbye) == 0);
    printf("buffered by %d\n", me);
    shmem_barrier_all();
    if (me == 0)
        shmem_global_exit((int)strtol(status, NULL, 10));
    if (me == 1)
        shmem_long_wait_until(&never_set, SHMEM_CMP_NE, 0);
    while (!__atomic_load_n(&never_set, __ATOMIC_RELAXED))
        if (me == 3)
            doze(100000);
}

static void all_leave_without_finalizing(void)
{
    if (me == 0)
        doze(100);
    EXPECT(shmem_long_g(&variable, next) == 1);
    exit(0);
}

/* The last PE goes as GOING says, while the others do as STAYING says. */
static void one_goes(void)
{
    const char *going = getenv("GOING"), *staying = getenv("STAYING");
    EXPECT(going && staying);
    shmem_barrier_all();
    if (me == pes - 1 && strcmp(going, "killed") == 0)
        raise(SIGKILL);
    if (me == pes - 1 && strcmp(going, "vanishes") == 0)
        _exit(0);
    if (me == pes - 1)
        exit(strcmp(going, "fails") == 0 ? 7 : 0);
    if (strcmp(staying, "wait") == 0)
        shmem_long_wait_until(&never_set, SHMEM_CMP_NE, 0);
    while (strcmp(staying, "poll") == 0 && !__atomic_load_n(&never_set, __ATOMIC_RELAXED))
        doze(1);
    if (strcmp(staying, "finalize") == 0)
        shmem_finalize();
}

static void *set_late(void *unused)
{
    doze(7000);
    shmem_long_atomic_set(&variable, 2, me);
    return unused;
}

static void a_thread_ends_the_wait(void)
{
    pthread_t thread;
    if (me == 0) {
        EXPECT(pthread_create(&thread, NULL, set_late, NULL) == 0);
        shmem_long_wait_until(&variable, SHMEM_CMP_EQ, 2);
        pthread_join(thread, NULL);
    }
    exit(0);
}

static void the_last_thread_exits(void)
{
    pthread_exit(NULL);
}

/* The library counts the program's threads once a second. */
static void outlasts_a_count(void)
{
    doze(2000);
}

static void deadlock(void)
{
    if (me == 0)
        shmem_long_wait_until(&never_set, SHMEM_CMP_GE, 12);
}

/* For longer than Weft's own deadline, and the search for deadlocks. */
static void one_is_slow(void)
{
    if (me == 0)
        doze(64000);
}

const program forking[] = {PROGRAM(a_child_has_its_own_memory),
                           PROGRAM(a_signal_to_a_new_child),
                           PROGRAM(memory_is_used_as_it_is_touched),
                           PROGRAM(the_heap_has_its_size),
                           PROGRAM(global_exit),
                           PROGRAM(all_leave_without_finalizing),
                           PROGRAM(one_goes),
                           PROGRAM(a_thread_ends_the_wait),
                           PROGRAM(the_last_thread_exits),
                           PROGRAM(outlasts_a_count),
                           PROGRAM(deadlock),
                           PROGRAM(one_is_slow),
                           {0}};
