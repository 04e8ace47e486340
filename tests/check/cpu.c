/* Right programs that the checker must let through, and how it ends. */
#include "bed.h"

#include "check/inside.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/kernel.h>

#define G weft_thread()
#define NONE weft_no_signal()
#define ADD weft_signal_add(0, 1)
#define AT(word) weft_at(b.view, 8 * (uint64_t)(word))

static bed on_cpu(const test_rank *me)
{
    return make_bed(me, WEFT_GPU_NONE, 0, NULL);
}

static void *shared_memory(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static void poll_until(const uint64_t *word, uint64_t value)
{
    for (double start = test_now(); __atomic_load_n(word, __ATOMIC_ACQUIRE) != value;
         test_sleep(1e-4))
        CHECK(test_now() - start < 60);
}

static void poll_plainly(const test_rank *me)
{
    bed b = on_cpu(me);
    for (uint64_t round = 1; round <= 2; round++) {
        if (b.rank == 1)
            poll_until(b.words, round);
        CHECK_OK(weft_put_value(G, b.ch, b.other, AT(0), round, 8, NONE));
        if (b.rank == 0)
            poll_until(b.words, round);
    }
    leave_bed(&b);
}

static void what_nobody_waits_for_arrives(void)
{
    under_seeds(1, 2, 1, poll_plainly);
}

static pthread_barrier_t foreign;

/* Each rank writes the same word in its turn. */
static void take_turns(const test_rank *me)
{
    bed b = on_cpu(me);
    for (uint64_t turn = 0; turn < 3; turn++) {
        if (turn == (uint64_t)b.rank) {
            CHECK_OK(weft_put_value(G, b.ch, 0, AT(0), turn + 1, 8, weft_signal_set(0, turn)));
            CHECK_OK(weft_quiet(G, b.ch));
        }
        pthread_barrier_wait(&foreign);
    }
    CHECK(b.rank != 0 || b.words[0] == 3);
    leave_bed(&b);
}

static void order_that_it_cannot_see_is_no_race(void)
{
    CHECK(pthread_barrier_init(&foreign, NULL, 3) == 0);
    under_seeds(2, 1, 3, take_turns);
}

static void *signal_later(void *channels)
{
    test_sleep(0.8);
    CHECK_OK(weft_channels_write_signal(channels, 0, 1, 7));
    return NULL;
}

static void wait_for_a_sleeper(const test_rank *me)
{
    bed b = on_cpu(me);
    pthread_t sleeper;
    uint64_t value = 0;
    if (b.rank == 0) {
        CHECK(pthread_create(&sleeper, NULL, signal_later, b.channels) == 0);
        CHECK_OK(weft_wait(G, b.ch, b.other, 1, WEFT_EQ, 7, NULL));
        pthread_join(sleeper, NULL);
        CHECK_OK(weft_notify(G, b.ch, b.other, weft_signal_add(0, 5)));
    } else {
        CHECK_OK(weft_wait_more(G, b.ch, b.other, 0, 1));
        CHECK_OK(weft_channels_read_signal(b.channels, 0, 0, &value));
        CHECK_EQ(value, 5);
    }
    leave_bed(&b);
}

static void a_thread_that_sleeps_is_no_deadlock(void)
{
    under_seeds(1, 2, 1, wait_for_a_sleeper);
}

static void wait_under_a_name_like_a_helper_s(const test_rank *me)
{
    /* The first is the main thread's, and new threads inherit the second. */
    FILE *name = fopen("/proc/self/comm", "w");
    CHECK(name && fputs("weft-user", name) >= 0 && fclose(name) == 0);
    CHECK(pthread_setname_np(pthread_self(), "weft-user") == 0);
    wait_for_a_sleeper(me);
}

static void a_program_s_name_may_begin_with_weft(void)
{
    under_seeds(1, 2, 1, wait_under_a_name_like_a_helper_s);
}

static void wait_beside_a_sleeper(const test_rank *me)
{
    bed b = make_bed(me, WEFT_GPU_NONE, 0.3, NULL);
    pthread_t sleeper;
    catch_reports();
    CHECK(pthread_create(&sleeper, NULL, signal_later, b.channels) == 0);
    CHECK(weft_wait_more(G, b.ch, WEFT_ANY, 3, 1) != WEFT_OK);
    pthread_join(sleeper, NULL);
    exit_if_reported("deadlock", "rank 0's wait at", "cpu.c:", "signal 3 of channel 0", NULL);
}

static void it_is_one_at_the_timeout(void)
{
    under_seeds(1, 1, 1, wait_beside_a_sleeper);
}

static void wait_for_any_in_vain(const test_rank *me)
{
    bed b = make_bed(me, WEFT_GPU_NONE, 0.3, NULL);
    uint32_t slot = 0;
    catch_reports();
    /* What is on its way counts, however short the deadline. */
    for (uint32_t turn = 0; turn < 30; turn++) {
        CHECK_OK(weft_notify(G, b.ch, 0, weft_signal_add(1 + turn % 3, 1)));
        CHECK_OK(weft_wait_any(G, b.ch, 1, 3, WEFT_MORE, 1, &slot, weft_within(1e-6)));
        CHECK_EQ(slot, 1 + turn % 3);
    }
    CHECK(weft_wait_any(G, b.ch, 1, 3, WEFT_MORE, 1, &slot) != WEFT_OK);
    exit_if_reported("deadlock", "rank 0's wait at", "signals 1 to 3 of channel 0", NULL);
}

static void so_is_a_wait_for_any_signal(void)
{
    under_seeds(2, 1, 1, wait_for_any_in_vain);
}

/* The thread sanitizer has a thread that might end a wait, and so has qemu, which runs the Arm
 * build. There a deadlock may show only at the timeout. */
static bool has_a_foreign_thread(void)
{
#ifdef __aarch64__
    return true;
#else
    return dlsym(RTLD_DEFAULT, "__tsan_init") != NULL;
#endif
}

/* The first word comes, and is overwritten before the second comes. */
static void overwrite_a_packet(const test_rank *me)
{
    bool late = has_a_foreign_thread();
    bed b = make_bed(me, WEFT_GPU_NONE, late ? 2 : 0, NULL);
    uint32_t data[2] = {0};
    if (b.rank == 0) {
        catch_reports();
        weft_status status = weft_packet_wait(G, b.ch, 1, data, weft_at(b.view, 0), 8, 1);
        CHECK(status == WEFT_ABORTED || (late && status == WEFT_TIMEOUT));
        exit_if_reported("deadlock", "rank 0's packet_wait at", NULL);
    }
    test_sleep(0.05);
    for (uint32_t turn = 0; turn < 3; turn++) {
        weft_packet_put(G, b.ch, 0, weft_at(b.view, turn == 2 ? 8 : 0), data, 4, 1 + turn % 2);
        weft_quiet(G, b.ch);
    }
    weft_wait_more(G, b.ch, 0, 0, 1);
    test_sleep(30);
}

static void a_packet_that_came_and_went_is_missing(void)
{
    under_seeds(1, 1, 2, overwrite_a_packet);
}

static uint64_t *orders;

/* Notes which rank draws each ticket. */
static void draw_tickets(const test_rank *me)
{
    bed b = on_cpu(me);
    for (int i = 0; i < 8; i++) {
        uint64_t ticket = 0;
        CHECK_OK(weft_atomic64(G, b.ch, 0, AT(0), WEFT_ADD, 1, &ticket));
        __atomic_fetch_add(&orders[*(const int *)me->argument], (uint64_t)b.rank << 2 * ticket,
                           __ATOMIC_RELAXED);
    }
    CHECK_OK(weft_barrier(G, b.ch, 0));
    leave_bed(&b);
}

/* A rank that the host holds up for long is left behind, so one try in a few may differ. */
static void a_seed_fixes_the_order(void)
{
    enum {
        SEEDS = 4,
        TRIES = 6
    };
    uint64_t(*tries)[1 + SEEDS] = shared_memory(TRIES * sizeof *tries);
    for (int attempt = 0; attempt < TRIES; attempt++) {
        orders = tries[attempt];
        under_seeds(SEEDS, 3, 1, draw_tickets);
        if (attempt > 0 && memcmp(orders, tries[attempt - 1], sizeof *tries) == 0) {
            CHECK(orders[1] != orders[3] && orders[2] != orders[4] && orders[1] != orders[2]);
            return;
        }
    }
    test_fail(__FILE__, __LINE__, "no two tries were alike");
}

static void use_private_memory(const test_rank *me)
{
    enum {
        WORDS = 10000
    };
    uint64_t *memory = calloc(1, BED_BYTES), old = 0;
    bed b = make_bed(me, WEFT_GPU_NONE, 0, memory);
    CHECK(!weft_pointer(b.view, b.other));
    for (uint64_t i = 0; i < WORDS; i++)
        b.words[i] = i + (uint64_t)b.rank;
    CHECK_OK(weft_put(G, b.ch, b.other, AT(WORDS), AT(0), 8 * (uint64_t)WORDS, NONE));
    CHECK_OK(weft_fence(G, b.ch, b.other));
    CHECK_OK(weft_get(G, b.ch, b.other, AT(2 * WORDS), AT(WORDS), 8 * (uint64_t)WORDS));
    CHECK_OK(weft_fence(G, b.ch, b.other));
    CHECK_OK(weft_atomic64(G, b.ch, b.other, AT(WORDS + 5), WEFT_ADD, 100, &old));
    CHECK_OK(weft_barrier(G, b.ch, 0));
    CHECK_EQ(old, 5 + b.rank);
    CHECK_EQ(b.words[WORDS + 5], 105 + b.other);
    CHECK(memcmp(b.words, b.words + 2 * (size_t)WORDS, 8 * (size_t)WORDS) == 0);
    /* Rank 1 serves this while it is leaving. */
    if (b.rank == 0) {
        test_sleep(0.02);
        CHECK_OK(weft_get_value(G, b.ch, 1, AT(7), 8, &old));
        CHECK_EQ(old, 8);
    }
    leave_bed(&b);
    free(memory);
}

static void memory_that_cannot_be_shared_needs_no_network(void)
{
    setenv("WEFT_NETWORK", "none_such", 1);
    under_seeds(5, 2, 1, use_private_memory);
}

/* The put is fenced, but a third rank is told. */
static void fence_and_tell(const test_rank *me)
{
    if (me->rank == 0)
        catch_reports();
    bed b = on_cpu(me);
    if (b.rank == 0) {
        b.words[0] = 1;
        CHECK_OK(weft_put(G, b.ch, 1, AT(0), AT(0), 64, NONE));
        CHECK_OK(weft_fence(G, b.ch, 1));
        CHECK_OK(weft_notify(G, b.ch, 2, ADD));
    } else if (b.rank == 2) {
        CHECK_OK(weft_wait_more(G, b.ch, 0, 0, 1));
        CHECK_OK(weft_get(G, b.ch, 1, AT(0), AT(0), 64));
    }
    CHECK_OK(weft_barrier(G, b.ch, 0));
    if (b.rank == 0)
        exit_if_reported("data overtaken", "rank 2's get",
                         "64 bytes at offset 0 of window 2 on rank 1", "weft_quiet", NULL);
    pause();
}

static void without_pointers_a_fence_completes_nothing(void)
{
    setenv("WEFT_ROUTE", "proxy", 1);
    under_seeds(1, 1, 3, fence_and_tell);
}

static void send_and_exit(const test_rank *me)
{
    uint64_t *memory = calloc(1, BED_BYTES);
    bed b = make_bed(me, WEFT_GPU_NONE, 0, memory);
    if (b.rank == 0) {
        b.words[3] = 42;
        CHECK_OK(weft_put(G, b.ch, 1, AT(0), AT(0), 64, ADD));
        exit(0);
    }
    CHECK_OK(weft_wait_more(G, b.ch, 0, 0, 1));
    CHECK_EQ(b.words[3], 42);
    leave_bed(&b);
    free(memory);
}

static void what_was_sent_before_an_exit_arrives(void)
{
    under_seeds(2, 2, 1, send_and_exit);
}

/* Its memory goes with it. */
static void die_in_a_put(const test_rank *me)
{
    uint64_t *memory = calloc(1, BED_BYTES);
    bed b = make_bed(me, WEFT_GPU_NONE, 0, memory);
    if (b.rank == 0) {
        CHECK_OK(weft_put(G, b.ch, 1, AT(0), AT(0), 64, ADD));
        /* So that it does not die with the lock. */
        b.team->checker->stop = true;
        pthread_join(b.team->checker->clerk, NULL);
        _exit(0);
    }
    for (double start = test_now(); wf_health_of(b.team, 0) == WEFT_ALIVE; test_sleep(0.001))
        CHECK(test_now() - start < 60);
    CHECK_EQ(weft_wait(G, b.ch, 0, 0, WEFT_GE, 2, NULL), WEFT_PEER_LOST);
    CHECK_OK(weft_get(G, b.ch, 0, AT(16), AT(0), 64, weft_counting(0)));
    CHECK_EQ(weft_flush(G, b.ch), WEFT_PEER_LOST);
    CHECK_EQ(weft_wait_counter(G, b.ch, 0, WEFT_GE, 1, NULL, WEFT_TRY), WEFT_AGAIN);
    leave_bed(&b);
    free(memory);
}

static void a_death_ends_waits_and_is_no_finding(void)
{
    under_seeds(1, 2, 1, die_in_a_put);
}

static long kilobytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* A flush has the checker keep a copy, and nothing ever waits for these puts. */
static void stream(const test_rank *me)
{
    bed b = on_cpu(me);
    long before = kilobytes();
    for (int i = 0; i < 200; i++) {
        CHECK_OK(weft_put(G, b.ch, 0, weft_at(b.view, BED_BYTES / 2), AT(0), BED_BYTES / 2, NONE));
        CHECK_OK(weft_flush(G, b.ch));
        CHECK_OK(weft_fence(G, b.ch, 0));
    }
    for (int i = 0; i < 20000; i++)
        CHECK_OK(weft_notify(G, b.ch, 0, ADD, WEFT_WEAK));
    CHECK_OK(weft_wait(G, b.ch, 0, 0, WEFT_EQ, 20000, NULL));
    /* The thread sanitizer takes several times as much for its shadow. */
    CHECK(kilobytes() - before < 50000);
    leave_bed(&b);
}

static void its_memory_is_bounded(void)
{
    under_seeds(1, 1, 1, stream);
}

static void use_long_after_freeing(const test_rank *me)
{
    bed b = on_cpu(me);
    weft_window_free(b.window);
    for (int i = 0; i < 20; i++) {
        CHECK_OK(weft_window_alloc(b.team, 8, NULL, &b.window));
        weft_window_free(b.window);
    }
    catch_reports();
    CHECK_EQ(weft_put_value(G, b.ch, 0, AT(2), 1, 8, NONE), WEFT_INVALID);
    weft_channels_free(b.channels);
    CHECK_OK(weft_window_alloc(b.team, 8, NULL, &b.window));
    CHECK_EQ(weft_barrier(G, b.ch, 0), WEFT_INVALID);
    exit_if_reported("uses offset 16 of window 2", "uses a set of channels", NULL);
}

static void freed_handles_are_refused_after_their_memory_has_gone(void)
{
    under_seeds(1, 1, 1, use_long_after_freeing);
}

static void shrink_and_go_on(const test_rank *me)
{
    bed b = on_cpu(me);
    b.words[1] = 10 + (uint64_t)b.rank;
    CHECK_OK(weft_barrier(G, b.ch, 0));
    CHECK_OK(weft_team_meet(b.team));
    if (b.rank == 2) {
        leave_bed(&b);
        return;
    }
    weft_team *old = b.team;
    CHECK_OK(weft_team_shrink(old, NULL, &b.team, NULL));
    CHECK(weft_put_value(G, b.ch, 0, AT(1), 1, 8, NONE) != WEFT_OK);
    weft_team_leave(old);
    uint64_t value = 0;
    CHECK_OK(weft_channels_create(b.team, NULL, &b.channels));
    CHECK_OK(weft_channels_get(b.channels, 0, WEFT_SIDE_DEFAULT, &b.ch));
    CHECK_OK(weft_window_view(b.window, WEFT_SIDE_DEFAULT, &b.view));
    CHECK(b.ch.id & WF_ID_CHECKED);
    CHECK_OK(weft_get_value(G, b.ch, !b.rank, AT(1), 8, &value));
    CHECK_EQ(value, 10 + !b.rank);
    leave_bed(&b);
}

static void a_shrunk_team_is_checked_too(void)
{
    under_seeds(2, 3, 1, shrink_and_go_on);
}

/* A long wait for a tray shows its site. */
static void a_host_call_s_site_is_no_string(void)
{
    uint64_t shown[WF_SITE_BYTES / 8] = {1};
    wf_store_site((uint64_t)shown, (const char *)(uint64_t)(WF_SITE_NUMBERS - 1));
    CHECK_EQ(shown[0], 0);
}

static void join_and_fail(const test_rank *me)
{
    weft_team *team;
    bool apart = me->argument == NULL;
    if (!apart && me->rank == 1)
        setenv("WEFT_CHECK", me->argument, 1);
    catch_reports();
    CHECK_FAILS(weft_team_join_id(&me->id, me->rank, me->size,
                                  &(weft_team_options){.gpu = WEFT_GPU_NONE}, &team),
                apart ? WEFT_UNSUPPORTED : WEFT_MISMATCH,
                apart ? "runs on one host" : "ranks 0 and 1 differ in WEFT_CHECK");
    exit_if_reported(NULL);
}

static void all_ranks_need_one_seed_and_one_host(void)
{
    test_ranks(2, 1, join_and_fail, "1");
    setenv("WEFT_CHECK", "0", 1);
    test_ranks(2, 1, join_and_fail, "1");
    test_ranks(2, 1, join_and_fail, "");
    test_spread(2);
    test_ranks(2, 1, join_and_fail, NULL);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(what_nobody_waits_for_arrives),
                                      CASE(order_that_it_cannot_see_is_no_race),
                                      CASE(a_thread_that_sleeps_is_no_deadlock),
                                      CASE(a_program_s_name_may_begin_with_weft),
                                      CASE(it_is_one_at_the_timeout),
                                      CASE(so_is_a_wait_for_any_signal),
                                      CASE(a_packet_that_came_and_went_is_missing),
                                      CASE(a_seed_fixes_the_order),
                                      CASE(memory_that_cannot_be_shared_needs_no_network),
                                      CASE(without_pointers_a_fence_completes_nothing),
                                      CASE(what_was_sent_before_an_exit_arrives),
                                      CASE(a_death_ends_waits_and_is_no_finding),
                                      CASE(its_memory_is_bounded),
                                      CASE(freed_handles_are_refused_after_their_memory_has_gone),
                                      CASE(a_shrunk_team_is_checked_too),
                                      CASE(a_host_call_s_site_is_no_string),
                                      CASE(all_ranks_need_one_seed_and_one_host)};
    return test_main(argc, argv, cases, COUNT(cases));
}
