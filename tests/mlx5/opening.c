/* Opening the mlx5 route: what it chooses, what it says when it cannot, and that nothing is left.
 */
#include "../fake/user.h"
#include "../host/support.h"
#include "softnic.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct outcome {
    const char *nic, *stand_in;
    const char *words; /* of `nic` in weft_paths, or of the reason */
    bool on_gpus;
    int ranks;
} outcome;

static const softnic *nic;

static weft_team *join_as(const test_rank *me, bool on_gpus, weft_need need)
{
    weft_team *team;
    if (on_gpus)
        user_enter(me->rank);
    const weft_team_options options = {
        .gpu = on_gpus ? WEFT_GPU(me->rank) : WEFT_GPU_NONE, .timeout = PATIENT, .mlx5 = need};
    CHECK_OK(weft_team_join_id(&me->id, me->rank, me->size, &options, &team));
    return team;
}

static void expect_words(const char *message, const char *words)
{
    if (!strstr(message, words))
        test_fail(__FILE__, __LINE__, "\"%s\" lacks \"%s\"", message, words);
}

typedef struct kit {
    weft_channels *channels;
    weft_window *window;
    weft_paths of_channels, of_window;
} kit;

static weft_status make_kit(weft_team *team, uint32_t sparse, kit *made)
{
    const weft_channels_options needs = {
        .channels = 2, .network_only = 1, .memory = sparse ? WEFT_MEMORY_HOST : 0};
    *made = (kit){0};
    weft_status status = weft_channels_create(team, &needs, &made->channels);
    if (status == WEFT_OK)
        status = weft_window_alloc(
            team, 64, &(weft_window_options){.network_only = 1, .sparse = sparse}, &made->window);
    if (status == WEFT_OK) {
        CHECK_OK(weft_channels_paths(made->channels, &made->of_channels));
        CHECK_OK(weft_window_paths(made->window, &made->of_window));
    }
    return status;
}

static void use_kit(weft_team *team, const kit *made, weft_route route)
{
    const int rank = weft_team_rank(team), next = (rank + 1) % weft_team_size(team);
    weft_channel ch;
    weft_view box;
    uint64_t value;
    CHECK_OK(weft_channels_get(made->channels, 1, WEFT_SIDE_DEFAULT, &ch));
    CHECK_OK(weft_window_view(made->window, WEFT_SIDE_DEFAULT, &box));
    CHECK_EQ(peer_of(made->window, next).route, route);
    CHECK_OK(weft_host_put_value(weft_now(), ch, next, weft_at(box, 0), 100U + (uint32_t)next, 8,
                                 weft_signal_add(0, 1), 0));
    CHECK_OK(weft_host_wait(weft_now(), ch, WEFT_ANY, 0, WEFT_EQ, 1, NULL, 0));
    CHECK_OK(weft_host_get_value(weft_now(), ch, rank, weft_at(box, 0), 8, &value, 0));
    CHECK_EQ(value, 100 + rank);
    CHECK_OK(weft_host_quiet(weft_now(), ch, 0));
}

static void leave(const test_rank *me, weft_team *team, bool on_gpus)
{
    weft_team_leave(team);
    if (on_gpus)
        user_leave(me->rank);
    line_up(me);
    CHECK_EQ(nic->counts().alive, 0);
    const char *alive = on_gpus ? fake_alive(fake_process_census()) : NULL;
    if (alive)
        test_fail(__FILE__, __LINE__, "these live: %s", alive);
    line_up(me);
}

static const outcome *expected;

static void try_each(const outcome *outcomes, size_t count, rank_body *body)
{
    for (expected = outcomes; expected < outcomes + count; expected++) {
        test_use_nic(expected->nic, expected->stand_in);
        nic = softnic_load();
        fake_start(NULL);
        run_ranks(1, expected->ranks ? expected->ranks : 2, body);
    }
}

static void open_and_use(const test_rank *me)
{
    kit made;
    weft_team *team = join_as(me, expected->on_gpus, WEFT_NEED_DEFAULT);
    CHECK_OK(make_kit(team, 0, &made));
    CHECK(!*made.of_window.no_mlx5 && !*made.of_window.network);
    expect_words(made.of_window.nic, expected->words);
    use_kit(team, &made, WEFT_ROUTE_MLX5);
    leave(me, team, expected->on_gpus);
}

static void it_takes_the_best_that_there_is(void)
{
    static const outcome outcomes[] = {
        {"auto", "", "mlx5_0:1:0, InfiniBand, RC", false, 16},
        {"auto", "", "InfiniBand, DC", false, 17},
        {"auto", "no_dc", "InfiniBand, RC", false, 17},
        {"dc", "roce", "mlx5_0:1:3, RoCE, DC", false, 0},
        {"mlx5_0:1:1", "roce", "mlx5_0:1:1, RoCE, RC", false, 0},
        {"auto", "devices=3,not_mlx5=1,down=2", "mlx5_2:1:0", false, 0},
        {"auto", "ports=2,down=1", "mlx5_0:2:0", false, 0},
        {"rc,mlx5_1:2", "devices=2,ports=2", "mlx5_1:2:0", false, 0},
        {"auto", "no_masked_atomics", "RC, no 4-byte atomics", false, 0},
        {"dc", "no_masked_atomics", "DC, no 4-byte atomics", false, 0},
        {"auto", "pinned_doorbells", "queues in GPU memory, the GPU rings", true, 0},
        {"dc", "no_dmabuf", "queues in GPU memory", true, 0},
        {"auto", "no_gpu_rings", "queues in host memory", true, 0},
        {"auto", "devices=2,odd_mtu", "InfiniBand, RC", false, 17},
        {"auto", "no_peer_memory", "queues in host memory", true, 0},
        {"host-queues,cpu-doorbell", "", "queues in host memory, a CPU thread rings", true, 0}};
    try_each(outcomes, COUNT(outcomes), open_and_use);
}

static void share_the_nics(const test_rank *me)
{
    kit made;
    weft_team *team = join_as(me, false, WEFT_NEED_DEFAULT);
    CHECK_OK(make_kit(team, 0, &made));
    expect_words(made.of_window.nic, me->rank % 2 ? "mlx5_1" : "mlx5_0");
    use_kit(team, &made, WEFT_ROUTE_MLX5);
    leave(me, team, false);
}

static void ranks_share_out_nics_that_are_as_near(void)
{
    try_each(&(outcome){"auto", "devices=2", "", false, 3}, 1, share_the_nics);
}

static const outcome obstacles[] = {
    {"auto", "no_devices", "this host has no RDMA device", false, 0},
    {"auto", "not_mlx5", "is not an mlx5 NIC", false, 0},
    {"auto", "down", "no port of mlx5_0 is active", false, 0},
    {"mlx5_7", "devices=2", "there is no NIC mlx5_7; this host has mlx5_0, mlx5_1", false, 0},
    {"mlx5_0:2", "", "mlx5_0 has no active port 2", false, 0},
    {"mlx5_0:1:200", "roce", "mlx5_0:1 has no GID 200", false, 0},
    {"auto", "no_atomics", "mlx5_0 has no atomics", false, 0},
    {"dc", "no_dc", "mlx5_0:1 has no DC", false, 0},
    {"dc", "devices=2,odd_mtu", "DC needs one MTU", false, 0},
    {"rc", "corrupt", "what was read differs from what was written", false, 0},
    {"dc", "inject=3:21", "failed: it does not answer", false, 0},
    {"auto", "no_dmabuf,no_peer_memory", "or load nvidia-peermem", true, 0}};

static void require(const test_rank *me)
{
    kit made;
    weft_team *team = join_as(me, expected->on_gpus, WEFT_NEED_REQUIRED);
    CHECK(make_kit(team, 0, &made) != WEFT_OK);
    expect_words(weft_last_error(), "the mlx5 route is required, but");
    expect_words(weft_last_error(), expected->words);
    leave(me, team, expected->on_gpus);
}

static void what_is_required_says_what_is_missing(void)
{
    try_each(obstacles, COUNT(obstacles), require);
}

static void prefer(const test_rank *me)
{
    kit made;
    weft_team *team = join_as(me, expected->on_gpus, WEFT_NEED_PREFERRED);
    CHECK_OK(make_kit(team, 0, &made));
    expect_words(made.of_channels.no_mlx5, expected->words);
    CHECK(!*made.of_channels.nic && *made.of_channels.network && !made.of_channels.queue_pairs);
    use_kit(team, &made, WEFT_ROUTE_PROXY);
    leave(me, team, expected->on_gpus);
}

static void what_is_preferred_falls_back_and_says_why(void)
{
    test_need_network();
    try_each(obstacles, 1, prefer);
    try_each(obstacles + COUNT(obstacles) - 3, 3, prefer);
}

static void make_sparse(const test_rank *me)
{
    kit made;
    const bool pages = !*expected->words;
    weft_team *team = join_as(me, false, WEFT_NEED_PREFERRED);
    CHECK_OK(make_kit(team, 1, &made));
    expect_words(made.of_window.no_mlx5, expected->words);
    use_kit(team, &made, pages ? WEFT_ROUTE_MLX5 : WEFT_ROUTE_PROXY);
    leave(me, team, false);
}

static void a_window_out_of_reach_goes_by_proxy(void)
{
    static const outcome outcomes[] = {
        {"dc", "", "", false, 0},
        {"rc", "no_dc_odp", "", false, 0},
        {"dc", "no_dc_odp", "on-demand paging for DC", false, 0},
        {"auto", "no_odp", "needs a NIC with on-demand paging", false, 0}};
    test_need_network();
    try_each(outcomes, COUNT(outcomes), make_sparse);
}

static void fail_the_gpu_s_trial(const test_rank *me)
{
    kit made;
    weft_team *team = join_as(me, true, WEFT_NEED_REQUIRED);
    if (me->rank == 1)
        fake_arm((fake_fault){.call = "cuLaunchKernel", .nth = 1});
    CHECK_OK(make_kit(team, 0, &made));
    CHECK_EQ(fake_disarm() != NULL, me->rank == 1);
    expect_words(made.of_window.nic, "queues in host memory, a CPU thread rings");
    use_kit(team, &made, WEFT_ROUTE_MLX5);
    leave(me, team, true);
}

static void gpus_that_fail_their_trial_get_a_plainer_way(void)
{
    try_each(&(outcome){"auto", "pinned_doorbells", "", true, 0}, 1, fail_the_gpu_s_trial);
}

static void ask_for_nothing(const test_rank *me)
{
    weft_paths paths = {0};
    weft_team *team = join_as(me, false, WEFT_NEED_DEFAULT);
    CHECK_OK(weft_window_paths(window_of(team, 8), &paths));
    expect_words(paths.no_mlx5, "was not asked for");
    CHECK_EQ(nic->counts().calls, 0);
    weft_team_leave(team);
}

static void it_is_used_only_on_request(void)
{
    test_use_nic("auto", "");
    nic = softnic_load();
    unsetenv("WEFT_NIC");
    run_ranks(1, 2, ask_for_nothing);
}

static void disagree(const test_rank *me)
{
    weft_team *team;
    weft_window *window;
    weft_team_options options = on_cpu(PATIENT);
    options.nic = me->rank ? "rc" : "dc";
    CHECK_OK(weft_team_join_id(&me->id, me->rank, me->size, &options, &team));
    weft_paths paths = {0};
    CHECK_OK(weft_window_alloc(team, 8, NULL, &window));
    CHECK_OK(weft_window_paths(window, &paths));
    expect_words(paths.no_mlx5, "ranks 0 and 1 differ on rc and dc");
    weft_team_leave(team);
    options.mlx5 = me->rank ? WEFT_NEED_DECLINED : WEFT_NEED_REQUIRED;
    CHECK_OK(weft_team_join_key("again", me->rank, me->size, &options, &team));
    CHECK_FAILS(weft_window_alloc(team, 8, NULL, &window), WEFT_MISMATCH, "the team's `mlx5`");
    weft_team_leave(team);
}

static void ranks_must_agree(void)
{
    try_each(&(outcome){"auto", "", "", false, 0}, 1, disagree);
}

static void bad_wishes_are_refused(void)
{
    static const char *const bad[] = {"rc,dc", ",",    "rc,",     "a,b",          "a:",
                                      "a:0",   "a:1:", "a:1:256", "a:1:2:3",      ":1",
                                      "a:x",   "a:-1", "a b",     "a:99999999999"};
    weft_team *team;
    for (size_t i = 0; i < COUNT(bad); i++) {
        weft_team_options options = {.nic = bad[i]};
        CHECK_FAILS(weft_team_join(&options, &team), WEFT_INVALID,
                    text("the option `nic`: %s is not", bad[i]));
        setenv("WEFT_NIC", bad[i], 1);
        CHECK_FAILS(weft_team_join(NULL, &team), WEFT_INVALID, text("WEFT_NIC=%s is not", bad[i]));
        unsetenv("WEFT_NIC");
    }
    CHECK_FAILS(weft_team_join(&(weft_team_options){.mlx5 = 9}, &team), WEFT_INVALID,
                "`mlx5` is 9");
    setenv("WEFT_ROUTE", "proxy", 1);
    CHECK_FAILS(weft_team_join(&(weft_team_options){.mlx5 = WEFT_NEED_REQUIRED}, &team),
                WEFT_UNSUPPORTED, "`mlx5` is required, but WEFT_ROUTE is proxy");
    setenv("WEFT_ROUTE", "mlx5", 1);
    CHECK_FAILS(weft_team_join(&(weft_team_options){.mlx5 = WEFT_NEED_DECLINED}, &team),
                WEFT_UNSUPPORTED, "`mlx5` is declined, but WEFT_ROUTE is mlx5");
}

static void measure(const test_rank *me)
{
    kit made;
    weft_team *team = join_as(me, expected->on_gpus, WEFT_NEED_REQUIRED);
    CHECK_OK(make_kit(team, 0, &made));
    line_up(me);
    const softnic_counts counts = nic->counts();
    const bool dc = strcmp(expected->nic, "dc") == 0;
    /* A rank has a spare initiator too. */
    CHECK_EQ(counts.live[dc ? SOFTNIC_DCIS : SOFTNIC_RCS],
             (made.of_channels.queue_pairs + dc) * (uint32_t)me->size);
    CHECK_EQ(made.of_channels.queue_pairs, 2 * (dc ? 4 : me->size));
    /* Each has 256 slots and completions, and a little state. */
    const uint64_t least = (uint64_t)made.of_channels.queue_pairs * 256 * (dc ? 192 : 128);
    CHECK(made.of_channels.queue_bytes > least);
    CHECK(!dc || made.of_channels.queue_bytes == least + 2 * (uint64_t)640);
    leave(me, team, expected->on_gpus);
}

static void dc_s_queues_do_not_grow_with_the_team(void)
{
    static const outcome outcomes[] = {
        {"dc", "", "", false, 2}, {"dc", "", "", false, 40}, {"rc", "", "", false, 9}};
    try_each(outcomes, COUNT(outcomes), measure);
}

/* Rank 0's nth call of the NIC, and then of the GPU's driver. */
static void fail_each_call(const test_rank *me)
{
    weft_team *whole = join_as(me, expected->on_gpus, WEFT_NEED_REQUIRED);
    for (int driver = 0; driver <= expected->on_gpus; driver++) {
        int nth = 0, failures = 0;
        for (bool sprang[2] = {true}; sprang[0];) {
            weft_team *team;
            kit made;
            weft_status statuses[2];
            CHECK_OK(weft_team_split(whole, 0, 0, &team));
            if (me->rank == 0 && driver)
                fake_arm((fake_fault){.nth = nth + 1});
            else if (me->rank == 0)
                nic->fail(nth + 1);
            nth++;
            const weft_status status = make_kit(team, 0, &made);
            const bool mine = driver ? fake_disarm() : nic->failed();
            nic->fail(0);
            CHECK_OK(weft_team_all_gather(whole, &mine, sprang, sizeof mine));
            CHECK_OK(weft_team_all_gather(whole, &status, statuses, sizeof status));
            CHECK(statuses[0] == statuses[1] && (sprang[0] || status == WEFT_OK));
            failures += status != WEFT_OK;
            /* What has failed can be tried again. */
            if (status != WEFT_OK && nth % 8 == 0)
                CHECK_OK(make_kit(team, 0, &made));
            if (made.window)
                use_kit(team, &made, WEFT_ROUTE_MLX5);
            weft_team_leave(team);
            CHECK_EQ(nic->counts().alive, 0);
        }
        CHECK(failures > 20);
    }
    leave(me, whole, expected->on_gpus);
}

static void each_call_fails_in_turn(void)
{
    static const outcome outcomes[] = {{"rc", "", "", true, 0}, {"dc", "", "", false, 0}};
    for (expected = outcomes; expected < outcomes + COUNT(outcomes); expected++) {
        test_use_nic(expected->nic, "");
        nic = softnic_load();
        fake_start(NULL);
        run_ranks(2, 1, fail_each_call);
    }
}

/* Rank 1 exits in that call of the GPU's driver, unless it gets through. */
static void exit_on_the_way(const test_rank *me)
{
    kit made;
    int *nth = (int *)me->argument;
    weft_team *team = join_as(me, true, WEFT_NEED_PREFERRED);
    const double start = test_now();
    if (me->rank == 1)
        fake_arm((fake_fault){.nth = *nth, .action = FAKE_EXIT});
    const weft_status status = make_kit(team, 0, &made);
    if (me->rank == 1) {
        fake_disarm();
        *nth = 0;
    }
    CHECK(test_now() - start < PATIENT / 2);
    if (status != WEFT_OK) {
        CHECK_FAILS(status, WEFT_PEER_LOST, "");
        CHECK(names_rank(weft_last_error(), 1));
    }
    weft_team_leave(team);
    CHECK_EQ(nic->counts().alive, 0);
}

static void a_rank_exits_at_each_stage(void)
{
    int *nth = mmap(NULL, sizeof *nth, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int rounds = 0;
    CHECK(nth != MAP_FAILED);
    for (*nth = 1; *nth; *nth += *nth ? 5 : 0) {
        test_use_nic(rounds++ % 2 ? "rc" : "dc", "");
        nic = softnic_load();
        fake_start(NULL);
        test_ranks(2, 1, exit_on_the_way, nth);
    }
    CHECK(rounds > 10);
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASE(it_takes_the_best_that_there_is),
                               CASE(ranks_share_out_nics_that_are_as_near),
                               CASE(what_is_required_says_what_is_missing),
                               CASE(what_is_preferred_falls_back_and_says_why),
                               CASE(a_window_out_of_reach_goes_by_proxy),
                               CASE(gpus_that_fail_their_trial_get_a_plainer_way),
                               CASE(it_is_used_only_on_request),
                               CASE(ranks_must_agree),
                               CASE(bad_wishes_are_refused),
                               CASE(dc_s_queues_do_not_grow_with_the_team),
                               CASE(each_call_fails_in_turn),
                               CASE(a_rank_exits_at_each_stage)};
    return test_main(argc, argv, cases, COUNT(cases));
}
