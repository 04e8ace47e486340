#include "support.h"

#include "team/team.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static struct commons {
    _Atomic uint32_t arrivals, bell;
    _Alignas(64) char scratch[SCRATCH_BYTES];
} * commons;

/* Only among the threads of a process, so that other processes may have exited. */
static pthread_barrier_t local;

void *scratch(void)
{
    return commons->scratch;
}

void line_up(const test_rank *me)
{
    uint32_t bell = commons->bell;
    if (++commons->arrivals % (uint32_t)me->size == 0)
        wf_futex_ring(&commons->bell);
    for (double start = test_now(); commons->bell == bell;) {
        CHECK(test_now() - start < 2 * PATIENT);
        wf_futex_wait(&commons->bell, bell, WF_SECOND);
    }
    /* For the thread sanitizer, which does not see the bell if another process rang it. */
    (void)atomic_load(&commons->arrivals);
}

void await_flag(const _Atomic bool *flag)
{
    for (double start = test_now(); !*flag; test_sleep(50e-6))
        CHECK(test_now() - start < 2 * PATIENT);
}

static bool is_stopped(int pid)
{
    char line[256] = "";
    FILE *file = fopen(text("/proc/%d/stat", pid), "re");
    CHECK(file && fgets(line, sizeof line, file));
    fclose(file);
    return strstr(line, ") T ") != NULL;
}

void need_canaries(void)
{
    wf_canary canary = {0};
    wf_canary_start(&canary, (wf_address){.family = AF_INET, .ip = {127, 0, 0, 1}});
    if (!canary.port)
        test_skip("a thread cannot have files of its own here");
    wf_canary_stop(&canary);
}

void stop_process(int pid)
{
    CHECK(kill(pid, SIGSTOP) == 0);
    for (double start = test_now(); !is_stopped(pid); test_sleep(1e-3))
        CHECK(test_now() - start < PATIENT);
}

census settled_census(const test_rank *me)
{
    static census now;
    pthread_barrier_wait(&local);
    if (me->thread == 0)
        now = take_census();
    pthread_barrier_wait(&local);
    return now;
}

void check_census(const char *file, int line, census before, census after, const char *context)
{
    if (memcmp(&before, &after, sizeof before) != 0)
        test_fail(file, line, "%sleaked %ld descriptors, %ld mapped bytes and %ld heap blocks",
                  context, after.descriptors - before.descriptors,
                  after.mapped_bytes - before.mapped_bytes, after.heap_blocks - before.heap_blocks);
}

static void run_counted(const test_rank *me)
{
    /* A thread keeps the buffer for its message. */
    weft_last_error();
    census before = settled_census(me);
    (*(rank_body *const *)me->argument)(me);
    CHECK_NO_LEAK(me, before);
}

void run_ranks(int processes, int threads, rank_body *body)
{
    commons =
        mmap(NULL, sizeof *commons, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(commons != MAP_FAILED);
    CHECK(pthread_barrier_init(&local, NULL, (unsigned)threads) == 0);
    test_ranks(processes, threads, run_counted, &body);
    pthread_barrier_destroy(&local);
    munmap(commons, sizeof *commons);
}

void run_everywhere(rank_body *body)
{
    for (int threads = 1; threads <= 4; threads *= 2)
        run_ranks(4 / threads, threads, body);
}

weft_team *join(const test_rank *me)
{
    return test_join(me, WEFT_GPU_NONE, PATIENT);
}

weft_team *join_impatient(const test_rank *me)
{
    weft_team *team = join(me);
    team->timeout = (uint64_t)(BRIEF * 1e9);
    return team;
}

weft_team_options on_cpu(double timeout)
{
    return (weft_team_options){.gpu = WEFT_GPU_NONE, .timeout = timeout};
}

weft_window *window_of(weft_team *team, size_t bytes)
{
    weft_window *window;
    CHECK_OK(weft_window_alloc(team, bytes, NULL, &window));
    return window;
}

uint64_t id_of(const weft_window *window)
{
    weft_window_info info = {0};
    CHECK_OK(weft_window_query(window, &info));
    return info.id;
}

weft_window_peer peer_of(const weft_window *window, int rank)
{
    weft_window_peer peer = {0};
    CHECK_OK(weft_window_query_peer(window, rank, &peer));
    return peer;
}

static unsigned char mark(int writer, int owner)
{
    return (unsigned char)(1 + (7 * writer + 31 * owner) % 255);
}

void check_shared(weft_team *team, const weft_window *window)
{
    int rank = weft_team_rank(team), size = weft_team_size(team);
    CHECK_OK(weft_team_meet(team));
    for (int owner = 0; owner < size; owner++) {
        weft_window_peer peer = peer_of(window, owner);
        unsigned char *bytes = peer.pointer;
        CHECK(peer.bytes >= 2 * (size_t)size);
        bytes[rank] = bytes[peer.bytes - 1 - (size_t)rank] = mark(rank, owner);
    }
    CHECK_OK(weft_team_meet(team));
    weft_window_peer own = peer_of(window, rank);
    unsigned char *bytes = own.pointer;
    for (int writer = 0; writer < size; writer++) {
        size_t far = own.bytes - 1 - (size_t)writer;
        CHECK_EQ(bytes[writer], mark(writer, rank));
        CHECK_EQ(bytes[far], mark(writer, rank));
        bytes[writer] = bytes[far] = 0;
    }
    CHECK_OK(weft_team_meet(team));
}

void check_team(weft_team *team, int rank, int size)
{
    CHECK_EQ(weft_team_rank(team), rank);
    CHECK_EQ(weft_team_size(team), size);
    weft_window *window = window_of(team, 1000);
    check_shared(team, window);
    weft_window_free(window);
}

bool names_rank(const char *message, int rank)
{
    for (const char *at = message; (at = strstr(at, "rank"));) {
        at += strspn(at, "ranks ");
        for (char *end; *at >= '0' && *at <= '9'; at = end + strspn(end, ", "))
            if (strtol(at, &end, 10) == rank)
                return true;
    }
    return false;
}

const char *text(const char *format, ...)
{
    static _Thread_local char buffer[512];
    va_list args;
    va_start(args, format);
    vsnprintf(buffer, sizeof buffer, format, args);
    va_end(args);
    return buffer;
}
