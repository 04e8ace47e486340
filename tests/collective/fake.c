/* The collectives on the fake driver's GPUs, where the switch's paths run. */
#include "../fake/user.h"
#include "collective/ground.h"
#include "mixture.h"
#include "properties.h"
#include "trial.h"

#include <pthread.h>
#include <string.h>

#define RANDOM random_calls, random_mixtures

static int enter(const test_rank *me, bool with_kernels)
{
    static pthread_mutex_t alone = PTHREAD_MUTEX_INITIALIZER;
    static bool settled;
    (void)with_kernels;
    pthread_mutex_lock(&alone);
    if (!settled)
        fake_settle((fake_place){.host = me->host});
    settled = true;
    pthread_mutex_unlock(&alone);
    user_enter(me->rank % FAKE_HOST_GPUS);
    return me->rank % FAKE_HOST_GPUS;
}

static void *alloc(size_t bytes, bool pinned)
{
    void *memory = NULL;
    uint64_t address = 0;
    CHECK_CU(pinned ? cuMemHostAlloc(&memory, bytes, 0) : cuMemAlloc(&address, bytes));
    return pinned ? memory : (void *)address;
}

static void release(void *memory, bool pinned)
{
    CHECK_CU(pinned ? cuMemFreeHost(memory) : cuMemFree((uint64_t)memory));
}

static void *open_stream(void)
{
    void *stream;
    CHECK_CU(cuStreamCreate(&stream, CU_NON_BLOCKING));
    return stream;
}

static void finish(void *stream)
{
    CHECK_CU(cuStreamSynchronize(stream));
}

static void copy(void *stream, void *to, const void *from, size_t bytes)
{
    finish(stream);
    memcpy(to, from, bytes);
}

static void launch(void *stream, const crew *calls, uint32_t *statuses)
{
    finish(stream);
    launch_on_fake(stream, calls, statuses);
}

static const device fake_gpu = {enter, alloc, release, open_stream, finish, copy, .launch = launch};

static setting on(fake_machine machine, setting how)
{
    machine.nvml = how.hosts > 1 ? FAKE_NVML_NO_DOMAIN : FAKE_NVML_IN_DOMAIN;
    fake_start(&machine);
    how.gpu = &fake_gpu;
    return how;
}

#define WITH_SWITCH(...) on((fake_machine){0}, (setting){__VA_ARGS__})
#define WITHOUT_SWITCH(...) on((fake_machine){.no_switch = true}, (setting){__VA_ARGS__})

static void the_switch_is_used_when_asked_for(seat *s)
{
    for (int declined = 0; declined < 2; declined++) {
        open_set(s, (weft_collectives_options){.strands = 2,
                                               .multicast = declined ? WEFT_NEED_DECLINED : 0});
        trial t = plain_trial(s, WEFT_ALL_REDUCE, WEFT_U32, 1000);
        t.algorithm = WEFT_SWITCH;
        uint64_t before = fake_multimem_accesses();
        CHECK_OK(weft_team_meet(s->team));
        run_trial(s, t);
        CHECK_OK(weft_team_meet(s->team));
        CHECK_EQ(fake_multimem_accesses() > before, !declined);
    }
}

static void with_a_switch(void)
{
    PLAY(WITH_SWITCH(.threads = 8, .trials = 60), RANDOM, large_calls_take_the_switch);
    PLAY(WITH_SWITCH(.processes = 3), RANDOM, the_switch_is_used_when_asked_for,
         the_switch_carries_each_byte_once, plans_keep_their_promises, a_rank_stalls_between_calls,
         strands_run_at_once);
}

static void without_a_switch(void)
{
    PLAY(WITHOUT_SWITCH(.threads = 1, .trials = 60), RANDOM);
    PLAY(WITHOUT_SWITCH(.threads = 2), first_launches_pass_a_spinning_kernel, RANDOM);
    PLAY(WITHOUT_SWITCH(.threads = 5, .trials = 60), RANDOM, bytes_match_their_formulas,
         tokens_cross_once);
}

static void without_peer_atomics(void)
{
    PLAY(on((fake_machine){.no_switch = true, .no_peer_atomics = true},
            (setting){.threads = 3, .trials = 60}),
         RANDOM);
}

static void numbers(void)
{
    PLAY(WITH_SWITCH(.threads = 3), every_type_and_reduction, every_16_bit_pattern,
         any_order_gives_all_the_same_bits, a_row_s_norm_is_the_same_in_any_batch);
}

/* A block of one thread has the quick paths only with one peer. */
static void quick_paths(void)
{
    PLAY(WITH_SWITCH(.threads = 2, .trials = 400), usual_calls, counts_wrap,
         stale_packets_are_not_taken, disagreements_name_both_values);
    PLAY(WITH_SWITCH(.processes = 2), usual_calls, a_rank_dies_in_a_call);
    PLAY(WITH_SWITCH(.threads = 4), usual_calls);
}

static void large_sizes(void)
{
    PLAY(WITH_SWITCH(.threads = 4, .room = 4 << 20), large_calls, large_norms, a_model_s_mixture);
}

static void with_cpu_ranks(void)
{
    /* A GPU's norm has the same bits as that of each instruction set. */
    for (; wf_widest_vectors >= 0; wf_widest_vectors--)
        PLAY(WITH_SWITCH(.threads = 3, .cpu_ranks_too = true, .trials = 60,
                         .seed = wf_widest_vectors),
             RANDOM, a_row_s_norm_is_the_same_in_any_batch);
}

static void wraps(void)
{
    PLAY(WITH_SWITCH(.threads = 3), counts_wrap, stale_packets_are_not_taken);
}

static void failures(void)
{
    PLAY(WITH_SWITCH(.threads = 3), FAILURES, a_failure_outlasts_a_suspension);
}

static void teams(void)
{
    PLAY(WITH_SWITCH(.processes = 3), sets_outlast_a_suspension, two_teams_are_independent);
}

static void deaths(void)
{
    PLAY(WITH_SWITCH(.processes = 3), a_rank_dies_between_calls);
    PLAY(WITH_SWITCH(.processes = 3), a_rank_dies_among_experts);
    for (int seed = 0; seed < 4; seed++)
        PLAY(WITH_SWITCH(.processes = 3, .seed = seed), a_rank_dies_in_a_call);
}

static void proxy(void)
{
    PLAY(WITH_SWITCH(.threads = 2, .by_proxy = true, .trials = 60), RANDOM);
    PLAY(WITH_SWITCH(.threads = 3, .by_proxy = true, .cpu_ranks_too = true, .trials = 30), RANDOM);
}

static void mlx5(void)
{
    PLAY(WITH_SWITCH(.threads = 2, .by_proxy = true, .nic = "dc", .stand_in = "", .trials = 30),
         RANDOM, sets_outlast_a_suspension);
}

static void hosts(void)
{
    PLAY(WITH_SWITCH(.hosts = 2, .threads = 2, .trials = 60), RANDOM, large_calls_take_two_levels,
         two_levels_spare_the_network);
}

static void checked(void)
{
    for (int seed = 1; seed <= 2; seed++)
        PLAY(WITH_SWITCH(.threads = 2, .by_proxy = seed == 2, .check = seed, .trials = 18,
                         .largest = 3000),
             RANDOM);
}

/* After all that has been retired has gone. */
static fake_census settled_census(seat *s)
{
    weft_window *window;
    weft_window_info info = {0};
    close_all(s);
    CHECK_OK(weft_team_meet(s->team));
    CHECK_OK(weft_window_alloc(s->team, 8, NULL, &window));
    CHECK_OK(weft_window_query(window, &info));
    weft_window_free(window);
    CHECK_OK(weft_team_reclaim(s->team, info.id, 0));
    line_up(s->size);
    fake_census census = fake_machine_census();
    line_up(s->size);
    return census;
}

/* Returns the call in which this rank's fault sprang. */
static const char *try_set_up(seat *s, bool for_experts, int nth)
{
    mixture m = plain_mixture(s);
    s->strands = 2;
    if (nth)
        fake_arm((fake_fault){.nth = nth});
    weft_status status =
        for_experts
            ? weft_experts_create(s->team, &m.options, &s->experts)
            : weft_collectives_create(s->team, &(weft_collectives_options){.strands = 2}, &s->set);
    const char *sprung = fake_disarm();
    CHECK_EQ(team_total(s, status), (uint64_t)s->size * status);
    CHECK_EQ(s->set || s->experts, status == WEFT_OK);
    if (s->set)
        run_trial(s, plain_trial(s, WEFT_ALL_REDUCE, WEFT_U32, 100));
    else if (s->experts)
        run_mixture(s, &m);
    return sprung;
}

static void each_call_of_a_set_up_fails(seat *s)
{
    for (int i = 0; i < 2 * s->size; i++) {
        /* The GPU keeps the blocks of the first tables. */
        close_all(s);
        try_set_up(s, i % 2, 0);
        fake_census before = settled_census(s);
        int nth = 1;
        for (bool more = true; more; nth++) {
            const char *sprung = try_set_up(s, i % 2, s->rank == i / 2 ? nth : 0);
            more = team_total(s, sprung != NULL);
            fake_census after = settled_census(s);
            if (memcmp(&before, &after, sizeof after) != 0 && s->rank == i / 2)
                test_fail(__FILE__, __LINE__, "after call %d, %s, failed, these live: %s", nth,
                          sprung ? sprung : "none", fake_alive(after));
        }
        CHECK(nth > 4);
    }
}

static void set_up_faults(void)
{
    PLAY(WITH_SWITCH(.processes = 2), each_call_of_a_set_up_fails);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(with_a_switch),
                                      CASE(without_a_switch),
                                      CASE(without_peer_atomics),
                                      CASE(numbers),
                                      CASE(quick_paths),
                                      CASE(large_sizes),
                                      CASE(with_cpu_ranks),
                                      CASE(wraps),
                                      CASE(failures),
                                      CASE(teams),
                                      CASE(deaths),
                                      CASE(proxy),
                                      CASE(mlx5),
                                      CASE(hosts),
                                      CASE(checked),
                                      CASE(set_up_faults)};
    return test_main(argc, argv, cases, COUNT(cases));
}
