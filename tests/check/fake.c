/* Kernels under the checker, on the fake driver. This file's own operations are a GPU's. */
#include "../fake/user.h"
#include "bed.h"
#include "check/inside.h"
#include "crowd.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft/collectives.h>

#define NOW weft_now()
#define CROWD 7

static bed on_gpu(const test_rank *me)
{
    user_enter(me->rank);
    return make_bed(me, WEFT_GPU(me->rank), 0, NULL);
}

static uint64_t word_of(const bed *b, int rank, uint64_t offset)
{
    uint64_t value = 0;
    CHECK_OK(weft_host_quiet(NOW, b->ch, 0));
    CHECK_OK(weft_host_get_value(NOW, b->ch, rank, weft_at(b->view, offset), 8, &value, 0));
    return value;
}

static void *be_in_crowd(void *argument)
{
    const bed *b = argument;
    join_crowd(b->ch, b->view, CROWD);
    return NULL;
}

static void crowd_in(const test_rank *me)
{
    pthread_t threads[CROWD];
    bed b = on_gpu(me);
    for (uint32_t i = 0; i < CROWD; i++)
        CHECK(pthread_create(&threads[i], NULL, be_in_crowd, &b) == 0);
    for (uint32_t i = 0; i < CROWD; i++)
        pthread_join(threads[i], NULL);
    CHECK_EQ(word_of(&b, 0, 8), CROWD);
    leave_bed(&b);
}

static void more_threads_wait_than_there_are_desks(void)
{
    fake_start(NULL);
    wf_desk_count = 4;
    under_seeds(2, 1, 1, crowd_in);
}

static _Atomic int passed;

static void *wait_for_rank_1(void *argument)
{
    const bed *b = argument;
    CHECK_OK(weft_wait(weft_thread(), b->ch, 1, 0, WEFT_GE, 1, NULL));
    passed++;
    return NULL;
}

/* Rank 1 stays outside Weft until all have passed. */
static void crowd_before_an_idler(const test_rank *me)
{
    pthread_t threads[4];
    bed b = on_gpu(me);
    if (b.rank == 1) {
        test_sleep(0.05);
        CHECK_OK(weft_notify(weft_thread(), b.ch, 0, weft_signal_add(0, 1)));
        for (double start = test_now(); passed < (int)COUNT(threads); test_sleep(0.01))
            CHECK(test_now() - start < 30);
    }
    for (size_t i = 0; b.rank == 0 && i < COUNT(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, wait_for_rank_1, &b) == 0);
    for (size_t i = 0; b.rank == 0 && i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    leave_bed(&b);
}

static void a_crowd_does_not_hold_up_the_clock(void)
{
    fake_start(NULL);
    wf_desk_count = 4;
    under_seeds(1, 1, 2, crowd_before_an_idler);
}

static _Atomic bool enough;

static void *poll_a_word(void *argument)
{
    const bed *b = argument;
    uint64_t value;
    while (!enough)
        CHECK_OK(weft_get_value(weft_thread(), b->ch, 0, weft_at(b->view, 0), 8, &value));
    return NULL;
}

static void quiet_among_pollers(const test_rank *me)
{
    pthread_t threads[CROWD];
    bed b = on_gpu(me);
    for (uint32_t i = 0; i < CROWD; i++)
        CHECK(pthread_create(&threads[i], NULL, poll_a_word, &b) == 0);
    test_sleep(0.2);
    for (int i = 0; i < 10; i++)
        CHECK_OK(weft_quiet(weft_thread(), b.ch));
    enough = true;
    for (uint32_t i = 0; i < CROWD; i++)
        pthread_join(threads[i], NULL);
    leave_bed(&b);
}

static void a_waiter_has_its_turn_while_pollers_fill_the_desks(void)
{
    fake_start(NULL);
    wf_desk_count = CROWD + 1;
    under_seeds(1, 1, 1, quiet_among_pollers);
}

/* The flag and the data are at the two ends of one snapshot. */
static void get_flag_and_data(const test_rank *me)
{
    const weft_group g = weft_thread();
    const uint64_t flag = 64000;
    bed b = on_gpu(me);
    for (uint64_t count = 1; b.rank == 1 && !enough; count++) {
        wf_release((uint64_t)b.words, count);
        wf_release((uint64_t)b.words + flag, count);
    }
    for (int round = 0; b.rank == 0 && round < 100; round++) {
        weft_get(g, b.ch, 1, weft_at(b.view, 8), weft_at(b.view, flag), 8);
        weft_fence(g, b.ch, 1);
        weft_get(g, b.ch, 1, weft_at(b.view, 16), weft_at(b.view, 0), 8);
        CHECK_OK(weft_flush(g, b.ch));
        CHECK(b.words[2] >= b.words[1]);
    }
    enough = true;
    leave_bed(&b);
}

static void a_get_after_a_fence_reads_anew(void)
{
    setenv("WEFT_ROUTE", "proxy", 1);
    fake_start(NULL);
    under_seeds(3, 1, 2, get_flag_and_data);
}

static void read_signal_of_failed_put(const test_rank *me)
{
    bed b = on_gpu(me);
    uint64_t value = 0;
    weft_status status = WEFT_OK;
    fake_arm((fake_fault){.call = "cuStreamWriteValue64", .action = FAKE_FAIL});
    /* The clerk may land it first, and has no fault. */
    for (uint64_t round = 1; status == WEFT_OK; round++) {
        weft_put_value(weft_thread(), b.ch, 0, weft_at(b.view, 0), round, 8, weft_signal_add(0, 1));
        while (status == WEFT_OK && value < round)
            status = weft_channels_read_signal(b.channels, 0, 0, &value);
        CHECK(status != WEFT_OK || b.words[0] == round);
    }
    CHECK(fake_disarm());
    CHECK_FAILS(status, WEFT_ABORTED, "cuStreamWriteValue64");
    leave_bed(&b);
}

static void a_signal_does_not_vouch_for_a_failed_write(void)
{
    fake_start(NULL);
    under_seeds(1, 1, 1, read_signal_of_failed_put);
}

static void leave_a_broken_ledger(const test_rank *me)
{
    static _Atomic bool broken, left;
    bed b = on_gpu(me);
    CHECK_OK(weft_team_meet(b.team));
    if (b.rank == 0) {
        CHECK_OK(wf_ledger_lock(b.team->checker));
        wf_ledger_break(b.team->checker);
        broken = true;
        test_sleep(0.3);
        CHECK(!left);
        wf_ledger_unlock(b.team->checker);
    }
    while (!broken)
        test_sleep(0.001);
    leave_bed(&b);
    left = true;
}

static void nobody_leaves_before_a_failing_holder_lets_go(void)
{
    fake_start(NULL);
    under_seeds(1, 1, 2, leave_a_broken_ledger);
}

static void die_with_the_lock(const test_rank *me)
{
    bed b = on_gpu(me);
    if (b.rank == 1) {
        CHECK_OK(weft_wait_more(weft_thread(), b.ch, 0, 0, 1));
        CHECK_OK(wf_ledger_lock(b.team->checker));
        _exit(0);
    }
    weft_notify(weft_thread(), b.ch, 1, weft_signal_add(0, 1));
    CHECK_EQ(weft_wait_more(weft_thread(), b.ch, WEFT_ANY, 0, 1), WEFT_ABORTED);
    CHECK_FAILS(weft_team_status(b.team, NULL), WEFT_ABORTED,
                "rank 1 has died or stopped inside the checker");
    leave_bed(&b);
}

static void a_kernel_outlives_the_lock_s_holder(void)
{
    fake_start(NULL);
    under_seeds(1, 2, 1, die_with_the_lock);
}

static void race(const test_rank *me)
{
    bed b = on_gpu(me);
    catch_reports();
    CHECK_OK(weft_put_value(weft_block(), b.ch, 0, weft_at(b.view, 24), 1, 8, weft_no_signal()));
    CHECK_OK(weft_host_put_value(NOW, b.ch, 0, weft_at(b.view, 24), 2, 8, weft_no_signal(), 0));
    exit_if_reported("unordered writes", "put_value in block 0 at",
                     "fake.c:", "8 bytes at offset 24 of window 2", NULL);
}

static void a_report_names_the_kernel_s_line(void)
{
    fake_start(NULL);
    under_seeds(1, 1, 1, race);
}

static void fail_twice(const test_rank *me)
{
    bed b = on_gpu(me);
    const wf_record *kernel_s = wf_failure_of(b.team->home, 0, WF_GPU);
    for (int round = 0; round < 4; round++) {
        const bool checker_first = round % 2;
        weft_report report = {.struct_size = sizeof report};
        if (!checker_first)
            wf_keep_failure(b.ch, WEFT_ABORTED, WF_RULE_GAVE_UP, 0, 0, 0, NULL);
        const uint64_t version = kernel_s->version;
        CHECK_EQ(weft_wait_more(weft_thread(), b.ch, 0, 0, 1, weft_within(0.001)), WEFT_TIMEOUT);
        CHECK_EQ(kernel_s->version, version);
        wf_keep_failure(b.ch, WEFT_ABORTED, WF_RULE_GAVE_UP, 0, 0, 0, NULL);
        CHECK_EQ(weft_team_status(b.team, &report), checker_first ? WEFT_TIMEOUT : WEFT_ABORTED);
        CHECK_EQ(report.op, checker_first ? WEFT_OP_WAIT : WEFT_OP_COLLECTIVE);
        CHECK(report.on_gpu);
        CHECK_OK(weft_team_clear(b.team));
        CHECK_OK(weft_team_status(b.team, NULL));
    }
    leave_bed(&b);
}

static void the_checker_leaves_a_kernel_s_record_to_it(void)
{
    fake_start(NULL);
    under_seeds(1, 1, 1, fail_twice);
}

static void suspend_in_flight(const test_rank *me)
{
    bed b = on_gpu(me);
    CHECK_OK(weft_put_value(weft_block(), b.ch, b.other, weft_at(b.view, 0), 5, 8,
                            weft_signal_add(0, 1)));
    CHECK_OK(weft_team_suspend(b.team, WEFT_KEEP));
    CHECK_EQ(b.team->checker->ledger->flights, 0);
    CHECK_OK(weft_team_resume(b.team));
    CHECK_OK(weft_wait_more(weft_block(), b.ch, b.other, 0, 1, WEFT_TRY));
    CHECK_EQ(word_of(&b, b.other, 0), 5);
    leave_bed(&b);
}

static void suspending_lands_what_is_in_flight(void)
{
    fake_start(NULL);
    under_seeds(1, 2, 1, suspend_in_flight);
}

static void call_while_stalled(const test_rank *me)
{
    bed b = on_gpu(me);
    fake_stall(true);
    CHECK_OK(weft_notify(weft_thread(), b.ch, 0, weft_signal_add(0, 1)));
    CHECK_OK(weft_wait_more(weft_thread(), b.ch, 0, 0, 1));
    CHECK_OK(weft_team_abort(b.team, "enough"));
    /* This takes a copy. */
    CHECK_EQ(weft_wait_word(weft_thread(), b.ch, 0, weft_at(b.view, 0), WEFT_NE, 0, NULL),
             WEFT_ABORTED);
    fake_stall(false);
    leave_bed(&b);
}

static void signals_and_aborts_need_no_driver(void)
{
    fake_start(NULL);
    under_seeds(1, 1, 1, call_while_stalled);
}

static void poll_for_pinned_flag(const test_rank *me)
{
    const weft_group g = weft_thread();
    const size_t words = BED_BYTES / 16;
    static _Atomic uint64_t polling;
    bed b = on_gpu(me);
    weft_window *flags;
    weft_view view;
    CHECK_OK(weft_window_alloc(b.team, 24, &(weft_window_options){.memory = WEFT_MEMORY_PINNED},
                               &flags));
    CHECK_OK(weft_window_view(flags, WEFT_SIDE_GPU, &view));
    fake_lag(2);
    for (uint64_t round = 1; round <= 4; round++) {
        if (b.rank == 0) {
            for (double start = test_now(); polling != round; test_sleep(0.001))
                CHECK(test_now() - start < 30);
            b.words[0] = ((uint64_t *)weft_pointer(view, 0))[2] = round;
            weft_put(g, b.ch, 1, weft_at(b.view, 8 * words), weft_at(b.view, 0), 8 * words,
                     round % 2 ? weft_signal_set_at(weft_at(view, 0), round) : weft_no_signal());
            weft_fence(g, b.ch, 1);
            weft_put(g, b.ch, 1, weft_at(view, 8), weft_at(view, 16), 8, weft_no_signal());
            CHECK_OK(weft_quiet(g, b.ch));
        } else {
            uint64_t flag = (uint64_t)weft_pointer(view, 1) + (round % 2 ? 0 : 8);
            polling = round;
            for (double start = test_now(); wf_acquire(flag) != round;)
                CHECK(test_now() - start < 30);
            CHECK_EQ(b.words[words], round);
        }
        CHECK_OK(weft_barrier(g, b.ch, 0));
    }
    leave_bed(&b);
}

static void a_flag_in_host_memory_follows_data_in_gpu_memory(void)
{
    /* So that the fence delivers nothing. */
    setenv("WEFT_ROUTE", "proxy", 1);
    fake_start(NULL);
    under_seeds(3, 1, 2, poll_for_pinned_flag);
}

static void put_half(const test_rank *me)
{
    const size_t half = BED_BYTES / 2 - 8;
    bed b = on_gpu(me);
    for (size_t i = 0; i < half / 8; i++)
        b.words[i] = i + 1;
    uint64_t before = fake_calls("cuMemcpyDtoHAsync");
    weft_put(weft_thread(), b.ch, 0, weft_at(b.view, half), weft_at(b.view, 0), half,
             weft_no_signal());
    CHECK_OK(weft_quiet(weft_thread(), b.ch));
    /* It is read five times over, in 16 chunks each. */
    CHECK(fake_calls("cuMemcpyDtoHAsync") - before < 16);
    CHECK(memcmp(b.words, b.words + half / 8, half) == 0);
    leave_bed(&b);
}

static void a_large_put_takes_few_reads(void)
{
    fake_start(NULL);
    under_seeds(1, 1, 1, put_half);
}

typedef struct marcher {
    pthread_t thread;
    const bed *b;
    uint32_t place;
} marcher;

static uint32_t careless_round;

static void *be_in_march(void *argument)
{
    const marcher *it = argument;
    const bed *b = it->b;
    CHECK(march(weft_thread(), b->ch, b->view, it->place, careless_round) || careless_round);
    return NULL;
}

static void march_on(const test_rank *me)
{
    marcher all[MARCHERS];
    bed b = on_gpu(me);
    if (careless_round && b.rank == 0)
        catch_reports();
    for (uint32_t i = 0; i < MARCHERS; i++) {
        all[i] = (marcher){.b = &b, .place = i};
        CHECK(pthread_create(&all[i].thread, NULL, be_in_march, &all[i]) == 0);
    }
    for (uint32_t i = 0; i < MARCHERS; i++)
        pthread_join(all[i].thread, NULL);
    CHECK_OK(weft_team_meet(b.team));
    if (careless_round && b.rank == 0)
        exit_if_reported("source changed", "crowd.h:", NULL);
    /* One at a time, each wait and each flush of both ranks would be a step. */
    CHECK_OK(wf_ledger_lock(b.team->checker));
    CHECK(careless_round || b.team->checker->ledger->steps < (uint64_t)4 * MARCHERS * MARCH_ROUNDS);
    wf_ledger_unlock(b.team->checker);
    leave_bed(&b);
}

static void a_crowd_passes_familiar_lines_together(void)
{
    fake_start(NULL);
    under_seeds(3, 1, 2, march_on);
}

static void a_crowd_s_late_mistake_is_reported(void)
{
    fake_start(NULL);
    careless_round = MARCH_ROUNDS - 2;
    under_seeds(1, 1, 2, march_on);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(more_threads_wait_than_there_are_desks),
                                      CASE(a_crowd_does_not_hold_up_the_clock),
                                      CASE(a_waiter_has_its_turn_while_pollers_fill_the_desks),
                                      CASE(a_get_after_a_fence_reads_anew),
                                      CASE(a_signal_does_not_vouch_for_a_failed_write),
                                      CASE(nobody_leaves_before_a_failing_holder_lets_go),
                                      CASE(a_kernel_outlives_the_lock_s_holder),
                                      CASE(a_report_names_the_kernel_s_line),
                                      CASE(the_checker_leaves_a_kernel_s_record_to_it),
                                      CASE(suspending_lands_what_is_in_flight),
                                      CASE(signals_and_aborts_need_no_driver),
                                      CASE(a_flag_in_host_memory_follows_data_in_gpu_memory),
                                      CASE(a_large_put_takes_few_reads),
                                      CASE(a_crowd_passes_familiar_lines_together),
                                      CASE(a_crowd_s_late_mistake_is_reported)};
    return test_main(argc, argv, cases, COUNT(cases));
}
