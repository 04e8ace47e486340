/* What only the mlx5 route can get wrong. */
#include "bed.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#define WRITE 0x08
#define ADD 0x12
#define REMOTE_ACCESS_ERROR 0x13

static void meet(seat *s)
{
    CHECK_OK(weft_team_meet(s->team));
}

/* All ranks flood all others. */
static void exchange(seat *s, chore what, uint64_t floods)
{
    CHECK_OK(run_chore(s, what, WEFT_ANY, 0));
    CHECK_OK(run_chore(s, QUIET, 0, 0));
    meet(s);
    for (int from = 0; from < weft_team_size(s->team); from++)
        if (from != s->rank)
            check_flood(s, from, s->rounds, floods);
    meet(s);
}

static void flood_once(seat *s)
{
    const softnic_counts before = s->nic->counts();
    meet(s);
    exchange(s, FLOOD, 1);
    const softnic_counts after = s->nic->counts();
    CHECK_EQ(after.requests[WRITE] - before.requests[WRITE], 2 * s->how->words);
    CHECK_EQ(after.errors, 0);
    /* A warp's threads share a completion and a doorbell. */
    if (on.has_warps && s->how->depth > 32)
        CHECK(after.completions - before.completions < s->how->words / 2);
}

void floods_pass_the_index_s_wrap(void)
{
    play((layout){.ranks = 2, .depth = 256, .words = 56000}, flood_once);
}

static void flood_and_count(seat *s)
{
    flood_once(s);
    const weft_statistics values =
        test_statistics(s->channels, 0, WEFT_OP_PUT_VALUE, WEFT_ROUTE_MLX5);
    CHECK(values.calls == s->how->words && values.bytes == 8 * s->how->words);
    CHECK(test_statistics(s->channels, 0, WEFT_OP_QUEUE, WEFT_ANY).stalls > 0);
}

void a_queue_of_four_loses_nothing(void)
{
    play((layout){.ranks = 2, .depth = 4, .words = 10000}, flood_and_count);
}

/* The NIC is atomic with no processor, so the owner's atomics go through it too. */
static void add_to_own_word(seat *s)
{
    if (s->rank != 0)
        return;
    const uint64_t before = s->nic->counts().requests[ADD];
    CHECK_OK(run_chore(s, FETCH, 0, 0));
    CHECK_EQ(s->nic->counts().requests[ADD], before + 1);
    CHECK_OK(run_chore(s, FETCH, 0, WEFT_SINGLE_WRITER));
    CHECK_EQ(s->nic->counts().requests[ADD], before + 1);
}

void the_nic_is_the_owner_s_agent_too(void)
{
    play((layout){.nic = "dc", .ranks = 2}, add_to_own_word);
}

static void expect_lost(seat *s, weft_status status, int rank, const char *words)
{
    weft_report report = {0};
    CHECK_EQ(status, WEFT_PEER_LOST);
    CHECK_FAILS(weft_team_status(s->team, &report), WEFT_PEER_LOST, words);
    CHECK_EQ(report.peer, rank);
    CHECK_OK(weft_team_clear(s->team));
}

/* With DC, ranks 1 and 5 share a queue. The first request of all is for rank 1. */
static void meet_an_error(seat *s)
{
    const char *words =
        "lost rank 1: it refused an access; has it freed the window? (syndrome 0x13";
    if (s->rank == 0) {
        s->nic->inject(1, REMOTE_ACCESS_ERROR);
        CHECK_OK(weft_host_put_value(weft_now(), s->ch, 1, weft_at(s->box, 0), 1, 8,
                                     weft_no_signal(), 0));
        while (!s->nic->counts().errors)
            test_sleep(50e-6);
        CHECK_OK(run_chore(s, FLOOD, WEFT_ANY, 0));
        expect_lost(s, run_chore(s, QUIET, 0, 0), 1, words);
        expect_lost(s, run_chore(s, FETCH, 1, 0), 1, words);
        expect_lost(s, weft_host_wait(weft_now(), s->ch, 1, 0, WEFT_NE, 0, NULL, 0), 1, words);
        CHECK_OK(run_chore(s, FETCH, 5, 0));
        CHECK_OK(run_chore(s, QUIET, 0, 0));
    }
    meet(s);
    if (s->rank > 1)
        check_flood(s, 0, 1, 1);
    if (s->rank == 1)
        CHECK_OK(weft_host_wait(weft_now(), s->ch, 0, 0, WEFT_EQ, 0, NULL, WEFT_TRY));
    meet(s);
}

void an_error_names_its_peer_and_spares_the_others(void)
{
    play((layout){.ranks = 6, .depth = 16, .words = 200}, meet_an_error);
}

static void stall(seat *s)
{
    weft_report report = {0};
    if (s->rank == 0) {
        s->nic->pause();
        const double start = test_now();
        CHECK_EQ(run_chore(s, FLOOD, 1, weft_within(0.02)), WEFT_TIMEOUT);
        CHECK_EQ(run_chore(s, QUIET, 0, weft_within(0.02)), WEFT_TIMEOUT);
        CHECK(test_now() - start < s->how->timeout);
        CHECK_FAILS(weft_team_status(s->team, &report), WEFT_TIMEOUT, "waiting for the queue");
        CHECK(report.op == WEFT_OP_QUEUE && strstr(report.site, "work.h:"));
        s->nic->resume();
        CHECK_OK(weft_team_clear(s->team));
        CHECK_OK(run_chore(s, QUIET, 0, 0));
    }
    meet(s);
    /* Those that gave up have left no hole. */
    CHECK_OK(weft_host_signal_reset(weft_now(), s->ch, 0, 0, 0));
    s->rounds = 1;
    meet(s);
    exchange(s, FLOOD, 1);
}

void a_stalled_nic_ends_waits_and_loses_nothing(void)
{
    play((layout){.ranks = 2, .depth = 8, .words = 600, .timeout = 20}, stall);
}

static void free_early(seat *s)
{
    weft_window_info info = {0};
    CHECK_OK(weft_window_query(s->window, &info));
    if (s->rank == 0) {
        s->nic->pause();
        CHECK_OK(run_chore(s, FLOOD, 1, 0));
    }
    weft_window_free(s->window);
    CHECK_FAILS(weft_team_reclaim(s->team, info.id, 0.1), WEFT_TIMEOUT, "rank 0 still holds");
    meet(s);
    if (s->rank == 0)
        s->nic->resume();
    CHECK_OK(weft_team_reclaim(s->team, info.id, 0));
    CHECK_OK(run_chore(s, QUIET, 0, 0));
    CHECK_EQ(s->nic->counts().errors, 0);
}

void a_window_outlasts_what_is_under_way(void)
{
    play((layout){.ranks = 2, .words = 4}, free_early);
}

static void *resume_soon(void *nic)
{
    test_sleep(0.2);
    ((const softnic *)nic)->resume();
    return NULL;
}

static void move_early(seat *s)
{
    weft_team *other;
    weft_window *first;
    pthread_t thread = {0};
    const bool posts = s->rank == 0;
    CHECK_OK(weft_team_split(s->team, 0, 0, &other));
    CHECK_OK(weft_window_alloc(other, 8, NULL, &first));
    if (posts) {
        s->nic->pause();
        CHECK_OK(run_chore(s, FLOOD, 1, 0));
        CHECK(pthread_create(&thread, NULL, resume_soon, (void *)s->nic) == 0);
    }
    CHECK_OK(weft_window_move(s->window, other));
    if (posts)
        pthread_join(thread, NULL);
    CHECK_OK(weft_host_barrier(weft_now(), s->ch, 0, 0));
    if (!posts)
        check_flood(s, 0, 1, 1);
    weft_team_leave(other);
}

void a_window_moves_after_what_is_under_way(void)
{
    play((layout){.nic = "rc", .ranks = 2, .words = 4}, move_early);
}

static void leave_beside_a_wait(seat *s)
{
    meet(s);
    if (s->rank == 0) {
        weft_report report = {0};
        while (weft_team_waiting(s->team, 1, 0, &report) != WEFT_OK)
            test_sleep(1e-3);
        return;
    }
    CHECK_EQ(weft_host_wait(weft_now(), s->ch, 0, 0, WEFT_NE, 0, NULL, weft_within(10)),
             WEFT_PEER_LOST);
}

void a_rank_leaves_while_a_kernel_waits_for_it(void)
{
    play((layout){.nic = "rc", .ranks = 2, .all_direct = true}, leave_beside_a_wait);
}

static pthread_barrier_t *survivors;

static void lose_rank_1(seat *s)
{
    weft_team *old = s->team;
    weft_window_peer peer = {0};
    meet(s);
    if (s->rank == 1)
        raise(SIGKILL);
    CHECK_EQ(weft_team_meet(old), WEFT_PEER_LOST);
    CHECK_OK(run_chore(s, FLOOD, WEFT_ANY, 0));
    expect_lost(s, run_chore(s, QUIET, 0, 0), 1, "rank 1 has died");
    pthread_barrier_wait(survivors);
    CHECK(s->nic->counts().errors > 0);
    for (int from = 0; from < weft_team_size(old); from++)
        if (from != 1 && from != s->rank)
            check_flood(s, from, 1, 1);
    CHECK_OK(weft_team_shrink(old, NULL, &s->team, NULL));
    CHECK_EQ(run_chore(s, FETCH, 0, 0), WEFT_OUT_OF_BOUNDS);
    weft_team_leave(old);
    equip(s);
    CHECK_OK(weft_window_query_peer(s->window, !s->rank, &peer));
    CHECK_EQ(peer.route, WEFT_ROUTE_MLX5);
    exchange(s, FLOOD, 1);
}

void a_rank_dies_and_the_others_shrink(void)
{
    pthread_barrierattr_t shared;
    survivors =
        mmap(NULL, sizeof *survivors, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(survivors != MAP_FAILED && pthread_barrierattr_init(&shared) == 0 &&
          pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED) == 0 &&
          pthread_barrier_init(survivors, &shared, 5) == 0);
    play((layout){.ranks = 6, .processes = true, .doomed = 1, .depth = 16, .words = 201},
         lose_rank_1);
}

static void use_a_cache(seat *s)
{
    exchange(s, FLOOD_FROM_A_CACHE, 1);
    exchange(s, FLOOD, 2);
    exchange(s, FLOOD_FROM_A_CACHE, 3);
    CHECK_EQ(run_chore(s, CACHE_TOO_SMALL, 0, 0), WEFT_INVALID);
    CHECK_FAILS(weft_team_status(s->team, NULL), WEFT_INVALID, "the channel's cache needs");
    CHECK_OK(weft_team_clear(s->team));
    if (!on.has_warps)
        return;
    for (s->rounds = 0; s->rounds < 2; s->rounds++)
        CHECK_EQ(run_chore(s, USE_ANOTHER_S_CACHE, 0, 0), s->rounds ? WEFT_INVALID : WEFT_OK);
    CHECK_FAILS(weft_team_status(s->team, NULL), WEFT_INVALID,
                "block 0 has the channel in its cache");
}

void a_block_caches_its_channel(void)
{
    play((layout){.ranks = 3, .depth = 64, .words = 1000}, use_a_cache);
}

static void lack_the_code(seat *s)
{
    for (chore what = QUIET; what <= FETCH; what++) {
        CHECK_EQ(on.run_without_code((job){.what = what, .ch = s->ch, .box = s->box}, 1),
                 WEFT_UNSUPPORTED);
        CHECK_FAILS(weft_team_status(s->team, NULL), WEFT_UNSUPPORTED, "-DWEFT_MLX5=1");
        CHECK_OK(weft_team_clear(s->team));
    }
}

void a_kernel_without_the_code_is_told_so(void)
{
    play((layout){.nic = "rc", .ranks = 2}, lack_the_code);
}

static void flood_managed(seat *s)
{
    CHECK_EQ(s->nic->counts().odp_regions, 2);
    exchange(s, FLOOD, 1);
}

static void refuse_managed(seat *s)
{
    weft_window *window;
    CHECK_FAILS(weft_window_register(s->team, on.managed(64), 64, NULL, &window), WEFT_UNSUPPORTED,
                "add host-queues to WEFT_NIC");
}

void managed_memory_is_paged_on_demand(void)
{
    play((layout){.nic = "rc", .ranks = 2}, refuse_managed);
    play((layout){.nic = "rc,host-queues", .ranks = 2, .words = 100, .managed = true},
         flood_managed);
}

static void follow(seat *s)
{
    weft_channel on_cpu;
    const weft_signal signal = weft_signal_add(7, 1);
    CHECK_OK(weft_channels_get(s->channels, 0, WEFT_SIDE_CPU, &on_cpu));
    if (s->rank == 0) {
        s->nic->pause();
        CHECK_OK(run_chore(s, FLOOD, 1, 0));
        CHECK_EQ(weft_host_notify(weft_now(), on_cpu, 1, signal, weft_within(0.02)), WEFT_TIMEOUT);
        s->nic->resume();
        CHECK_OK(weft_team_clear(s->team));
        CHECK_OK(weft_host_notify(weft_now(), on_cpu, 1, signal, 0));
    }
    meet(s);
    /* The first was never posted. */
    if (s->rank == 1) {
        CHECK_OK(weft_host_wait(weft_now(), on_cpu, 0, 7, WEFT_EQ, 1, NULL, WEFT_TRY));
        check_flood(s, 0, 1, 1);
    }
}

void the_cpu_follows_its_gpu(void)
{
    play((layout){.ranks = 2, .words = 8, .channels = WEFT_MEMORY_PINNED}, follow);
}

static void signal_the_host(seat *s)
{
    for (uint64_t round = 1; round <= 20; round++) {
        if (s->rank == 0)
            CHECK_OK(run_chore(s, FLOOD, 1, 0));
        else
            check_flood(s, 0, round, round);
        meet(s);
    }
}

void a_signal_to_the_host_waits_for_the_gpu_s_data(void)
{
    play((layout){.stand_in = "weak_gpu", .ranks = 2, .channels = WEFT_MEMORY_PINNED},
         signal_the_host);
}
