/* Mistakes in calls on a team that has formed. */
#include "support.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define NULL_IS_REFUSED(call) CHECK_FAILS(call, WEFT_INVALID, "is null")

RANKS(null_teams_and_ids, 1, 1)
{
    weft_team *team;
    weft_window *window;
    weft_channels *channels;
    weft_team_peer peer = {0};
    weft_report report = {0};
    weft_location location = {0};
    int64_t word = 0;
    NULL_IS_REFUSED(weft_id_make(NULL));
    NULL_IS_REFUSED(weft_team_join(NULL, NULL));
    NULL_IS_REFUSED(weft_team_join_id(NULL, 0, 1, NULL, &team));
    NULL_IS_REFUSED(weft_team_join_id(&me->id, 0, 1, NULL, NULL));
    NULL_IS_REFUSED(weft_team_join_all_gather(NULL, NULL, 0, 1, NULL, &team));
    NULL_IS_REFUSED(weft_team_join_key(NULL, 0, 1, NULL, &team));
    NULL_IS_REFUSED(weft_team_join_key("", 0, 1, NULL, NULL));
    NULL_IS_REFUSED(weft_team_join_device(NULL, &word, 1, 0, NULL, &team));
    NULL_IS_REFUSED(weft_team_join_device("", NULL, 1, 0, NULL, &team));
    NULL_IS_REFUSED(weft_team_join_device("", &word, 1, 0, NULL, NULL));
    team = (weft_team *)&word;
    NULL_IS_REFUSED(weft_team_split(NULL, 0, 0, &team));
    CHECK(!team);
    NULL_IS_REFUSED(weft_team_query_peer(NULL, 0, &peer));
    NULL_IS_REFUSED(weft_team_meet(NULL));
    NULL_IS_REFUSED(weft_team_all_gather(NULL, &word, &word, 8));
    NULL_IS_REFUSED(weft_team_abort(NULL, ""));
    NULL_IS_REFUSED(weft_team_status(NULL, &report));
    NULL_IS_REFUSED(weft_team_clear(NULL));
    NULL_IS_REFUSED(weft_team_waiting(NULL, 0, 0, &report));
    NULL_IS_REFUSED(weft_team_reclaim(NULL, 1, 0));
    NULL_IS_REFUSED(weft_team_locate(NULL, &word, &location));
    NULL_IS_REFUSED(weft_window_alloc(NULL, 8, NULL, &window));
    NULL_IS_REFUSED(weft_window_register(NULL, &word, 8, NULL, &window));
    NULL_IS_REFUSED(weft_channels_create(NULL, NULL, &channels));
    CHECK(weft_team_rank(NULL) == -1 && weft_team_size(NULL) == -1);
    weft_team_leave(NULL);
}

RANKS(null_windows_and_channels, 1, 1)
{
    (void)me;
    weft_window_info info = {0};
    weft_window_peer peer = {0};
    weft_view view;
    weft_channel channel;
    NULL_IS_REFUSED(weft_window_query(NULL, &info));
    NULL_IS_REFUSED(weft_window_query_peer(NULL, 0, &peer));
    NULL_IS_REFUSED(weft_window_view(NULL, WEFT_SIDE_CPU, &view));
    NULL_IS_REFUSED(weft_window_pad_view(NULL, WEFT_SIDE_CPU, &view));
    NULL_IS_REFUSED(weft_channels_get(NULL, 0, WEFT_SIDE_CPU, &channel));
    NULL_IS_REFUSED(weft_channels_statistics(NULL, 0, 0, 0, &(weft_statistics){0}));
    NULL_IS_REFUSED(weft_channels_reset_statistics(NULL));
    NULL_IS_REFUSED(weft_channels_print_statistics(NULL, NULL));
    CHECK(!weft_window_pointer(NULL, 0));
    CHECK(strcmp(weft_last_error(), "window_pointer: the window is null") == 0);
    weft_window_free(NULL);
    weft_channels_free(NULL);
    CHECK_OK(weft_memory_free(NULL));
}

RANKS(null_handles_in_operations, 1, 1)
{
    (void)me;
    weft_when now = weft_now();
    weft_channel ch = {0};
    weft_ref at = {{0}, 0};
    weft_signal none = weft_no_signal();
    uint64_t word = 0;
    NULL_IS_REFUSED(weft_host_put(now, ch, 0, at, at, 8, none, 0));
    NULL_IS_REFUSED(weft_host_get(now, ch, 0, at, at, 8, 0));
    NULL_IS_REFUSED(weft_host_put_value(now, ch, 0, at, 1, 8, none, 0));
    NULL_IS_REFUSED(weft_host_get_value(now, ch, 0, at, 8, &word, 0));
    NULL_IS_REFUSED(weft_host_notify(now, ch, 0, none, 0));
    NULL_IS_REFUSED(weft_host_atomic(now, ch, 0, at, 8, WEFT_ADD, 1, NULL, 0));
    NULL_IS_REFUSED(weft_host_compare_swap(now, ch, 0, at, 8, 0, 1, NULL, 0));
    NULL_IS_REFUSED(weft_host_packet_put(now, ch, 0, at, &word, 8, 1, 0));
    NULL_IS_REFUSED(weft_host_packet_wait(now, ch, 0, &word, at, 8, 1, 0));
    NULL_IS_REFUSED(weft_host_wait(now, ch, 0, 0, WEFT_EQ, 0, NULL, 0));
    NULL_IS_REFUSED(weft_host_wait_word(now, ch, 0, at, WEFT_EQ, 0, NULL, 0));
    NULL_IS_REFUSED(weft_host_wait_counter(now, ch, 0, WEFT_EQ, 0, NULL, 0));
    NULL_IS_REFUSED(weft_host_signal_reset(now, ch, 0, 0, 0));
    NULL_IS_REFUSED(weft_host_counter_reset(now, ch, 0, 0, 0));
    NULL_IS_REFUSED(weft_host_flush(now, ch, 0));
    NULL_IS_REFUSED(weft_host_quiet(now, ch, 0));
    NULL_IS_REFUSED(weft_host_fence(now, ch, 0, 0));
    NULL_IS_REFUSED(weft_host_sync(now, ch, 0, 0));
    NULL_IS_REFUSED(weft_host_barrier(now, ch, 0, 0));
}

EVERYWHERE(null_places_for_results)
{
    const char *message = "rank 2: the place for the";
    bool good = me->rank != 2;
    weft_team *team = join(me), *part;
    weft_window *window;
    weft_channels *channels;
    int all[4];
    CHECK_FAILS(weft_team_split(team, 0, 0, good ? &part : NULL), WEFT_INVALID, message);
    CHECK_FAILS(weft_window_alloc(team, 8, NULL, good ? &window : NULL), WEFT_INVALID, message);
    CHECK_FAILS(weft_window_register(team, all, 8, NULL, good ? &window : NULL), WEFT_INVALID,
                message);
    CHECK_FAILS(weft_channels_create(team, NULL, good ? &channels : NULL), WEFT_INVALID, message);
    NULL_IS_REFUSED(weft_team_all_gather(team, &me->rank, good ? all : NULL, sizeof *all));
    NULL_IS_REFUSED(weft_team_all_gather(team, good ? &me->rank : NULL, all, sizeof *all));

    window = window_of(team, 8);
    CHECK_OK(weft_channels_create(team, NULL, &channels));
    NULL_IS_REFUSED(weft_team_query_peer(team, 0, NULL));
    NULL_IS_REFUSED(weft_team_locate(team, weft_window_pointer(window, 0), NULL));
    NULL_IS_REFUSED(weft_window_query(window, NULL));
    NULL_IS_REFUSED(weft_window_query_peer(window, 0, NULL));
    NULL_IS_REFUSED(weft_window_view(window, WEFT_SIDE_CPU, NULL));
    NULL_IS_REFUSED(weft_window_pad_view(window, WEFT_SIDE_CPU, NULL));
    NULL_IS_REFUSED(weft_channels_get(channels, 0, WEFT_SIDE_CPU, NULL));
    NULL_IS_REFUSED(weft_memory_alloc(WEFT_MEMORY_HOST, WEFT_GPU_NONE, 8, NULL));
    weft_team_leave(team);
}

RANKS(ranks_and_ids_out_of_range, 2, 1)
{
    static const int ranks[] = {-1, 2, INT32_MAX, INT32_MIN};
    weft_team *team = join(me);
    weft_window *window = window_of(team, 8);
    weft_team_peer peer = {0};
    weft_window_peer copy = {0};
    weft_report report = {0};
    for (size_t i = 0; i < COUNT(ranks); i++) {
        const char *message = text("rank %d is outside a team of 2", ranks[i]);
        CHECK_FAILS(weft_team_query_peer(team, ranks[i], &peer), WEFT_BAD_RANK, message);
        CHECK_FAILS(weft_team_waiting(team, ranks[i], 0, &report), WEFT_BAD_RANK, message);
        CHECK_FAILS(weft_window_query_peer(window, ranks[i], &copy), WEFT_BAD_RANK, message);
        CHECK(!weft_window_pointer(window, ranks[i]));
    }
    CHECK_FAILS(weft_team_reclaim(team, 0, 0), WEFT_INVALID, "no window 0");
    CHECK_FAILS(weft_team_reclaim(team, 2, 0), WEFT_INVALID, "no window 2");
    CHECK_FAILS(weft_team_reclaim(team, 1, -1), WEFT_INVALID, "the deadline is -1");
    weft_team_leave(team);
}

static void every_value_has_a_name(void)
{
    for (int status = WEFT_OK; status <= WEFT_NO_QUORUM; status++)
        CHECK(!strstr(weft_status_name((weft_status)status), "unknown"));
    for (int op = WEFT_OP_PUT; op <= WEFT_OP_QUEUE; op++)
        CHECK(!strstr(weft_op_name((weft_op)op), "unknown"));
    CHECK(strcmp(weft_route_name(WEFT_ROUTE_DIRECT), "direct") == 0);
    CHECK(strstr(weft_status_name((weft_status)-1), "unknown"));
    CHECK(strstr(weft_op_name((weft_op)99), "unknown"));
    CHECK(strstr(weft_route_name((weft_route)99), "unknown"));
}

/* Rank 1 asks for this, and the others for 4096 bytes with no options but `uneven`. */
static void check_refused(const test_rank *me, weft_team *team, size_t bytes,
                          weft_window_options options, weft_status status, const char *message)
{
    weft_window_options plain = {.uneven = options.uneven == 1};
    weft_window *window = (weft_window *)team;
    census before = settled_census(me);
    CHECK_FAILS(me->rank == 1 ? weft_window_alloc(team, bytes, &options, &window)
                              : weft_window_alloc(team, 4096, &plain, &window),
                status, message);
    CHECK(!window);
    CHECK_NO_LEAK(me, before);
}

EVERYWHERE(zero_and_overflowing_sizes)
{
    static const size_t sizes[] = {0, ((size_t)1 << 56) + 1, SIZE_MAX - 4095, SIZE_MAX};
    weft_team *team = join(me);
    weft_window *window;
    void *base;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        const char *message = text("has 1 to 2^56 bytes, not %zu", sizes[i]);
        check_refused(me, team, sizes[i], (weft_window_options){.uneven = 1}, WEFT_INVALID,
                      message);
        CHECK_FAILS(weft_window_register(team, &base, sizes[i], NULL, &window), WEFT_INVALID,
                    message);
        CHECK_FAILS(weft_memory_alloc(WEFT_MEMORY_HOST, WEFT_GPU_NONE, sizes[i], &base),
                    WEFT_INVALID, message);
    }
    check_refused(me, team, 4096, (weft_window_options){.pad_bytes = SIZE_MAX}, WEFT_INVALID,
                  "rank 1: a pad has 1 to");
    CHECK_FAILS(weft_team_all_gather(team, &base, &base, SIZE_MAX / 2), WEFT_INVALID, "overflow");
    check_team(team, me->rank, me->size);
    weft_team_leave(team);
}

EVERYWHERE(sizes_and_options_that_differ)
{
    weft_team *team = join(me);
    char all[16];
    check_refused(me, team, 8192, (weft_window_options){0}, WEFT_MISMATCH,
                  "window_alloc: rank 1 asked for 8192 bytes, rank 0 for 4096; all ranks must");
    check_refused(me, team, 4096, (weft_window_options){.pad_bytes = 5000}, WEFT_MISMATCH,
                  "rank 1 asked for 5000 bytes of pad");
    check_refused(me, team, 4096, (weft_window_options){.uneven = 2}, WEFT_MISMATCH, "`uneven`");
    CHECK_FAILS(weft_team_all_gather(team, "abc", all, me->rank == 3 ? 0 : 4), WEFT_MISMATCH,
                "rank 3 gave 0 bytes, rank 0 gave 4");
    check_team(team, me->rank, me->size);
    weft_team_leave(team);
}

EVERYWHERE(memory_that_the_team_cannot_have)
{
    weft_team *team = join(me);
    void *base;
    check_refused(me, team, 4096, (weft_window_options){.memory = WEFT_MEMORY_GPU},
                  WEFT_UNSUPPORTED, "rank 1: GPU memory needs a GPU");
    check_refused(me, team, 4096, (weft_window_options){.memory = (weft_memory)4}, WEFT_INVALID,
                  "rank 1: memory kind 4");
    CHECK_FAILS(weft_memory_alloc(WEFT_MEMORY_GPU, WEFT_GPU_NONE, 8, &base), WEFT_UNSUPPORTED,
                "needs a GPU");
    CHECK_FAILS(weft_memory_alloc((weft_memory)4, WEFT_GPU_NONE, 8, &base), WEFT_INVALID, "kind 4");
    CHECK_FAILS(weft_memory_alloc(WEFT_MEMORY_GPU, 1, 8, &base), WEFT_INVALID,
                "the bare number 1; pass WEFT_GPU(1)");

    /* Pinned memory is for CPUs and whichever GPUs there are. */
    weft_window *window;
    weft_window_info info;
    CHECK_OK(
        weft_window_alloc(team, 8, &(weft_window_options){.memory = WEFT_MEMORY_PINNED}, &window));
    CHECK_OK(weft_window_query(window, &info));
    CHECK_EQ(info.memory, WEFT_MEMORY_HOST);
    CHECK_OK(weft_memory_alloc(WEFT_MEMORY_PINNED, WEFT_GPU_NONE, 8, &base));
    CHECK_OK(weft_memory_free(base));
    weft_team_leave(team);
}

EVERYWHERE(no_memory_left_on_one_rank)
{
    weft_team *team = join(me);
    void *base;
    check_refused(me, team, (size_t)1 << 50, (weft_window_options){.uneven = 1}, WEFT_NO_MEMORY,
                  "rank 1: cannot allocate 1125899906842624 bytes of plain host memory");
    check_refused(me, team, (size_t)1 << 56, (weft_window_options){.uneven = 1, .sparse = 1},
                  WEFT_NO_MEMORY, "rank 1: cannot allocate");
    CHECK_FAILS(weft_memory_alloc(WEFT_MEMORY_HOST, WEFT_GPU_NONE, (size_t)1 << 50, &base),
                WEFT_NO_MEMORY, "available");
    check_team(team, me->rank, me->size);
    weft_team_leave(team);
}

static rlim_t set_limit(unsigned which, rlim_t value)
{
    struct rlimit limit;
    CHECK(getrlimit(which, &limit) == 0);
    rlim_t old = limit.rlim_cur;
    limit.rlim_cur = value;
    CHECK(setrlimit(which, &limit) == 0);
    return old;
}

static weft_status limited(weft_team *team, unsigned which, rlim_t value)
{
    weft_window *window;
    bool mine = weft_team_rank(team) == 1;
    rlim_t old = mine ? set_limit(which, value) : 0;
    weft_status status = weft_window_alloc(team, 1 << 20, NULL, &window);
    if (mine)
        set_limit(which, old);
    return status;
}

/* With a few descriptors, the rank makes its own memory but cannot receive its peers'. */
RANKS(limits_on_one_rank, 4, 1)
{
    weft_team *team = join(me);
    CHECK_FAILS(limited(team, RLIMIT_FSIZE, 1 << 16), WEFT_NO_MEMORY, "exceed `ulimit -f`");
    rlim_t most = 0;
    for (weft_status status; (status = limited(team, RLIMIT_NOFILE, most)) != WEFT_OK; most++) {
        CHECK_FAILS(status, WEFT_NO_MEMORY, "window_alloc: rank 1: ");
        CHECK_FAILS(status, WEFT_NO_MEMORY, "raise `ulimit -n`");
    }
    CHECK(most > 6);
    check_team(team, me->rank, me->size);
    weft_team_leave(team);
}

static weft_status collective(weft_team *team, size_t which)
{
    weft_team *part;
    weft_window *window;
    weft_channels *channels;
    switch (which) {
    case 0:
        return weft_team_meet(team);
    case 1:
        return weft_team_all_gather(team, NULL, NULL, 0);
    case 2:
        return weft_team_split(team, 0, 0, &part);
    case 3:
        return weft_window_alloc(team, 8, NULL, &window);
    case 4:
        return weft_window_register(team, scratch(), 8, NULL, &window);
    default:
        return weft_channels_create(team, NULL, &channels);
    }
}

static const char *const collectives[] = {"team_meet",    "team_all_gather", "team_split",
                                          "window_alloc", "window_register", "channels_create"};

EVERYWHERE(different_collective_calls)
{
    weft_team *team = join(me);
    for (size_t usual = 0; usual < COUNT(collectives); usual++)
        for (size_t odd = 0; odd < COUNT(collectives); odd++)
            if (odd != usual)
                CHECK_FAILS(collective(team, me->rank == 3 ? odd : usual), WEFT_MISMATCH,
                            text("rank 3 called %s while rank 0 called %s", collectives[odd],
                                 collectives[usual]));
    check_team(team, me->rank, me->size);
    weft_team_leave(team);
}

RANKS(a_rank_that_misses_a_call, 2, 1)
{
    const char *message = "rank 1 did not make a collective call in time";
    for (size_t which = 0; which < COUNT(collectives); which++) {
        weft_team *team = join_impatient(me);
        if (me->rank == 0)
            CHECK_FAILS(collective(team, which), WEFT_TIMEOUT, message);
        line_up(me);
        /* The late rank hears of it too, and the team stays broken. */
        CHECK_FAILS(collective(team, which), WEFT_TIMEOUT, message);
        weft_team_leave(team);
    }
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(null_teams_and_ids),
        CASE(null_windows_and_channels),
        CASE(null_handles_in_operations),
        CASE(null_places_for_results),
        CASE(ranks_and_ids_out_of_range),
        CASE(every_value_has_a_name),
        CASE(zero_and_overflowing_sizes),
        CASE(sizes_and_options_that_differ),
        CASE(memory_that_the_team_cannot_have),
        CASE(no_memory_left_on_one_rank),
        CASE(limits_on_one_rank),
        CASE(different_collective_calls),
        CASE(a_rank_that_misses_a_call),
    };
    return test_main(argc, argv, cases, COUNT(cases));
}
