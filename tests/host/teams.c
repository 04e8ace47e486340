/* Forming, splitting and aborting teams, and their collective calls. */
#include "support.h"
#include "team/team.h"
#include "team/verdict.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

RANKS(join_alone, 1, 3)
{
    /* Three teams of one, formed at the same time. */
    weft_team *team;
    line_up(me);
    CHECK_OK(weft_team_join(NULL, &team));
    check_team(team, 0, 1);
    weft_team_leave(team);
}

RANKS(join_with_threads, 2, 3)
{
    weft_team_options options = on_cpu(PATIENT);
    options.threads = 3;
    options.thread = 2 - me->thread;
    weft_team *team;
    CHECK_OK(weft_team_join(&options, &team));
    check_team(team, options.thread, 3);
    weft_team_leave(team);
}

EVERYWHERE(an_id_serves_again)
{
    weft_team_options options = on_cpu(PATIENT);
    for (int round = 0; round < 20; round++) {
        int rank = (me->rank + round) % me->size;
        weft_team *team;
        CHECK_OK(weft_team_join_id(&me->id, rank, me->size, &options, &team));
        if (round % 5 == 0)
            check_team(team, rank, me->size);
        weft_team_leave(team);
    }
}

static int gather_in_scratch(void *context, const void *mine, void *all, size_t bytes)
{
    const test_rank *me = context;
    CHECK(bytes * (size_t)me->size <= SCRATCH_BYTES);
    memcpy((char *)scratch() + bytes * (size_t)me->rank, mine, bytes);
    line_up(me);
    memcpy(all, scratch(), bytes * (size_t)me->size);
    line_up(me);
    return 0;
}

static int gather_in_team(void *team, const void *mine, void *all, size_t bytes)
{
    return (int)weft_team_all_gather(team, mine, all, bytes);
}

EVERYWHERE(join_by_callback)
{
    weft_team_options options = on_cpu(PATIENT);
    weft_team *first, *second;
    CHECK_OK(weft_team_join_all_gather(gather_in_scratch, (void *)me, me->rank, me->size, &options,
                                       &first));
    CHECK_OK(
        weft_team_join_all_gather(gather_in_team, first, me->rank, me->size, &options, &second));
    check_team(first, me->rank, me->size);
    weft_team_leave(first);
    check_team(second, me->rank, me->size);
    weft_team_leave(second);
}

/* Both processes use both keys at once, and no two of the four teams may mix. */
RANKS(a_key_serves_again, 2, 4)
{
    weft_team_options options = on_cpu(PATIENT);
    int mine = me->rank / 2, all[2];
    for (int round = 0; round < 20; round++) {
        weft_team *team;
        CHECK_OK(weft_team_join_key(me->thread < 2 ? "" : "key", me->rank % 2, 2, &options, &team));
        CHECK_OK(weft_team_all_gather(team, &mine, all, sizeof mine));
        CHECK(all[0] == mine && all[1] == mine);
        weft_team_leave(team);
    }
}

RANKS(devices_give_ranks_and_are_part_of_the_key, 1, 5)
{
    static const int64_t devices[] = {(int64_t)1 << 40, -3, 0, 17, 4};
    int first = me->rank < 3 ? 0 : 3, size = me->rank < 3 ? 3 : 2;
    weft_team_options options = on_cpu(PATIENT);
    weft_team *team;
    CHECK_OK(
        weft_team_join_device("run", devices + first, size, devices[me->rank], &options, &team));
    check_team(team, me->rank - first, size);
    weft_team_leave(team);
}

static weft_team *part_of(weft_team *team, int color, int order)
{
    weft_team *part = team;
    CHECK_OK(weft_team_split(team, color, order, &part));
    CHECK((part != NULL) == (color >= 0));
    return part;
}

/* `members` are the part's ranks, by their numbers in the run. Leaves the part. */
static void check_part(const test_rank *me, weft_team *part, int size, const int *members)
{
    int all[8], rank = weft_team_rank(part);
    CHECK_EQ(weft_team_size(part), size);
    CHECK_OK(weft_team_all_gather(part, &me->rank, all, sizeof *all));
    CHECK(memcmp(all, members, (size_t)size * sizeof *all) == 0);
    CHECK_EQ(all[rank], me->rank);
    check_team(part, rank, size);
    weft_team_leave(part);
}

EVERYWHERE(split_by_colour_and_order)
{
    weft_team *team = join(me);
    int odd = me->rank % 2;
    check_part(me, part_of(team, odd * INT32_MAX, 0), 2, (int[]){odd, odd + 2});
    check_part(me, part_of(team, 5, -me->rank), 4, (int[]){3, 2, 1, 0});
    check_part(me, part_of(team, 0, odd ? INT32_MIN : INT32_MAX), 4, (int[]){1, 3, 0, 2});
    check_part(me, part_of(team, me->rank, 0), 1, &me->rank);
    check_team(team, me->rank, me->size);
    weft_team_leave(team);
}

EVERYWHERE(a_negative_colour_joins_none)
{
    weft_team *team = join(me), *part = part_of(team, me->rank ? 0 : -1, 0);
    if (part)
        check_part(me, part, 3, (int[]){1, 2, 3});
    part_of(team, -1 - me->rank, 0);
    weft_team_leave(team);
}

RANKS(splits_nest_and_outlive_their_parents, 4, 2)
{
    weft_team *team = join(me), *half = part_of(team, me->rank % 2, -me->rank);
    weft_team_leave(team);
    weft_team *quarter = part_of(half, weft_team_rank(half) / 2, 0);
    weft_team_leave(half);
    check_part(me, quarter, 2, (int[]){me->rank | 2, me->rank & ~2});
}

static unsigned char pattern(int rank, size_t at)
{
    return (unsigned char)((size_t)rank * 37 + at % 251);
}

EVERYWHERE(allgather_of_odd_sizes)
{
    static const size_t sizes[] = {0, 1, 3, 255, 256, 257, 513, 10007};
    weft_team *team = join(me);
    for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
        size_t bytes = sizes[i / 2], total = bytes * (size_t)me->size;
        unsigned char *all = calloc(total + 1, 1), *apart = malloc(bytes + 1);
        CHECK(all && apart);
        unsigned char *mine = i % 2 ? all + bytes * (size_t)me->rank : apart;
        for (size_t at = 0; at < bytes; at++)
            mine[at] = pattern(me->rank, at);
        CHECK_OK(weft_team_all_gather(team, mine, all, bytes));
        for (size_t at = 0; at < total; at++)
            CHECK_EQ(all[at], pattern((int)(at / bytes), at % bytes));
        CHECK_EQ(all[total], 0);
        free(all);
        free(apart);
    }
    CHECK_OK(weft_team_all_gather(team, NULL, NULL, 0));
    weft_team_leave(team);
}

EVERYWHERE(meet_holds_every_rank)
{
    _Atomic int *arrivals = scratch();
    weft_team *team = join(me);
    for (int round = 1; round <= 300; round++) {
        ++*arrivals;
        CHECK_OK(weft_team_meet(team));
        CHECK(*arrivals >= round * me->size);
    }
    weft_team_leave(team);
}

EVERYWHERE(one_of_two_teams_is_remade_smaller)
{
    weft_team *kept = join(me), *remade = join(me);
    weft_window *window = window_of(kept, 64);
    int *mine = weft_window_pointer(window, me->rank);
    mine[8] = 100 + me->rank;
    window_of(remade, 64);
    CHECK_OK(weft_team_abort(remade, "too large"));
    weft_team_leave(remade);
    if (me->rank > 0) {
        weft_team_options options = on_cpu(PATIENT);
        CHECK_OK(weft_team_join_id(&me->id, me->rank - 1, 3, &options, &remade));
        check_team(remade, me->rank - 1, 3);
    }
    check_shared(kept, window);
    CHECK_EQ(*((int *)weft_window_pointer(window, 3) + 8), 103);
    CHECK_OK(weft_team_status(kept, NULL));
    weft_team_leave(kept);
    if (me->rank > 0) {
        check_team(remade, me->rank - 1, 3);
        weft_team_leave(remade);
    }
}

static void crowd(const test_rank *me)
{
    weft_team *team = join(me);
    check_team(team, me->rank, 64);
    weft_team *column = part_of(team, me->rank % 8, 0);
    check_team(column, me->rank / 8, 8);
    weft_team_leave(column);
    weft_team_leave(team);
}

static void sixty_four_ranks(void)
{
    run_ranks(64, 1, crowd);
    run_ranks(8, 8, crowd);
    run_ranks(1, 64, crowd);
}

static void *abort_soon(void *team)
{
    test_sleep(0.02);
    CHECK_OK(weft_team_abort(team, "the disk is full"));
    return NULL;
}

/* Rank 3 makes no call, so that only the abort can end the others'. */
EVERYWHERE(abort_ends_every_vote)
{
    const char *reason = "rank 1 aborted the team: the disk is full";
    weft_team *team = join(me), *part;
    weft_window *window;
    pthread_t other;
    line_up(me);
    if (me->rank == 0) {
        CHECK_FAILS(weft_window_alloc(team, 8, NULL, &window), WEFT_ABORTED, reason);
    } else if (me->rank == 1) {
        CHECK(pthread_create(&other, NULL, abort_soon, team) == 0);
        CHECK_FAILS(weft_team_meet(team), WEFT_ABORTED, reason);
        pthread_join(other, NULL);
    } else if (me->rank == 2) {
        CHECK_FAILS(weft_team_split(team, 0, 0, &part), WEFT_ABORTED, reason);
    }
    line_up(me);
    CHECK_OK(weft_team_abort(team, "a later reason"));
    CHECK_FAILS(weft_team_meet(team), WEFT_ABORTED, reason);
    CHECK_FAILS(weft_team_status(team, NULL), WEFT_ABORTED, reason);
    CHECK_FAILS(weft_team_clear(team), WEFT_ABORTED, reason);
    weft_team_leave(team);
}

EVERYWHERE(racing_aborts_agree_on_one_reason)
{
    char *reasons = scratch(), *mine = reasons + 512 * (size_t)me->rank, longer[1000];
    memset(longer, 'a' + me->rank, sizeof longer);
    longer[sizeof longer - 1] = 0;
    weft_team *team = join(me);
    line_up(me);
    CHECK_OK(weft_team_abort(team, me->rank ? longer : NULL));
    CHECK_FAILS(weft_team_meet(team), WEFT_ABORTED, "aborted the team: ");
    strncpy(mine, weft_last_error(), 511);
    line_up(me);
    CHECK(strcmp(mine, reasons) == 0);
    weft_team_leave(team);
}

/* Wherever in a call the abort lands, all ranks count the same number of successes. */
EVERYWHERE(abort_never_divides_a_call)
{
    int *successes = scratch();
    weft_team *team = join(me);
    pthread_t other;
    line_up(me);
    bool aborts = me->rank == 2;
    if (aborts)
        CHECK(pthread_create(&other, NULL, abort_soon, team) == 0);
    for (weft_status status = WEFT_OK; status == WEFT_OK; successes[me->rank]++) {
        weft_window *window = NULL;
        weft_team *part = NULL;
        status = successes[me->rank] % 2 ? weft_window_alloc(team, 64, NULL, &window)
                                         : weft_team_split(team, me->rank % 2, 0, &part);
        CHECK(status == WEFT_OK || (status == WEFT_ABORTED && !window && !part));
        weft_window_free(window);
        weft_team_leave(part);
    }
    if (aborts)
        pthread_join(other, NULL);
    line_up(me);
    CHECK_EQ(successes[me->rank], successes[0]);
    weft_team_leave(team);
}

EVERYWHERE(a_rank_that_left_is_named)
{
    weft_team *team = join(me);
    if (me->rank != 2)
        CHECK_FAILS(weft_team_meet(team), WEFT_PEER_LOST, "team_meet: rank 2 has left or died");
    weft_team_leave(team);
}

RANKS(a_death_is_named_beside_those_who_left_for_it, 3, 1)
{
    weft_team *team = join(me);
    line_up(me);
    if (me->rank == 1)
        vanish();
    if (me->rank == 2) {
        /* Rank 2 learns of the death in some way of its own. */
        while (!wf_seat_is_empty(team->home, 1))
            test_sleep(0.001);
        weft_team_leave(team);
        *(_Atomic bool *)scratch() = true;
        return;
    }
    await_flag(scratch());
    CHECK_FAILS(weft_team_meet(team), WEFT_PEER_LOST, "rank 1");
    weft_team_leave(team);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(join_alone),
        CASE(join_with_threads),
        CASE(an_id_serves_again),
        CASE(join_by_callback),
        CASE(a_key_serves_again),
        CASE(devices_give_ranks_and_are_part_of_the_key),
        CASE(split_by_colour_and_order),
        CASE(a_negative_colour_joins_none),
        CASE(splits_nest_and_outlive_their_parents),
        CASE(allgather_of_odd_sizes),
        CASE(meet_holds_every_rank),
        CASE(one_of_two_teams_is_remade_smaller),
        CASE(sixty_four_ranks),
        CASE(abort_ends_every_vote),
        CASE(racing_aborts_agree_on_one_reason),
        CASE(abort_never_divides_a_call),
        CASE(a_rank_that_left_is_named),
        CASE(a_death_is_named_beside_those_who_left_for_it),
    };
    return test_main(argc, argv, cases, COUNT(cases));
}
