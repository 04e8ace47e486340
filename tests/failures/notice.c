/* notice [TRIALS [MEGABYTES]]: measures the time from a SIGKILL until the last survivor's wait has
 * returned. The victim has touched that much memory of its own. */
#include "bed.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <weft/kernel.h>

#define RANKS_IN_ALL 4
#define MOST_TRIALS 1000

static int trials = 20, victim;
static size_t ballast;
static struct {
    double killed, returned[RANKS_IN_ALL];
} * times;

static void wait_for_the_victim(seat *s)
{
    if (s->rank == victim) {
        CHECK(!ballast || mmap(NULL, ballast, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) != MAP_FAILED);
        /* Until every thread of the survivors takes its longest naps. */
        test_sleep(0.7);
        times->killed = test_now();
        kill(getpid(), SIGKILL);
    }
    /* A virtual machine can take many seconds to give the victim its memory. */
    weft_status status =
        weft_wait(weft_thread(), s->ch, victim, 0, WEFT_GE, 1, NULL, weft_within(600));
    times->returned[s->rank] = test_now();
    CHECK_EQ(status, WEFT_PEER_LOST);
    leave(s);
}

static int by_size(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure(const char *name, layout how)
{
    static double took[MOST_TRIALS];
    times = mmap(NULL, sizeof *times, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(times != MAP_FAILED);
    how.processes = RANKS_IN_ALL;
    for (int trial = 0; trial < trials; trial++) {
        victim = trial % RANKS_IN_ALL;
        how.doomed = 1U << victim;
        memset(times, 0, sizeof *times);
        run(how, wait_for_the_victim);
        qsort(times->returned, RANKS_IN_ALL, sizeof(double), by_size);
        took[trial] = 1e3 * (times->returned[RANKS_IN_ALL - 1] - times->killed);
    }
    qsort(took, (size_t)trials, sizeof *took, by_size);
    printf("%s: median %.1f ms, longest %.1f ms\n", name, took[trials / 2], took[trials - 1]);
}

static void direct(void)
{
    measure("one host, direct", (layout){.offline = true});
}

static void proxy(void)
{
    measure("one host, by proxy", (layout){0});
}

static void hosts(void)
{
    measure("two hosts, over loopback", (layout){.hosts = 2});
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(direct), CASE(proxy), CASE(hosts)};
    trials = argc > 1 ? (int)strtol(argv[1], NULL, 10) : trials;
    ballast = argc > 2 ? (size_t)strtoul(argv[2], NULL, 10) << 20 : 0;
    if (trials < 1 || trials > MOST_TRIALS)
        return fprintf(stderr, "usage: notice [TRIALS, up to %d [MEGABYTES]]\n", MOST_TRIALS), 2;
    setenv("TEST_CASE_SECONDS", "3600", 0);
    return failures_main(1, argv, cases, COUNT(cases));
}
