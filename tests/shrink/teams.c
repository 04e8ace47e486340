/* Who is in the team that a shrink makes, and what becomes of those who are not. */
#include "bed.h"

#include <weft/kernel.h>

/* Set before the ranks start. */
static int victim;
static weft_window_options options;

static const char *all_but_the_victim(const test_rank *me)
{
    static _Thread_local char origins[8];
    for (int rank = 0, count = 0; rank < me->size; rank++)
        if (rank / (me->size / 4) != victim)
            origins[count++] = (char)('0' + rank);
    return origins;
}

static void lose_one(const test_rank *me)
{
    member m = enlist(me, &options);
    if (me->process == victim)
        vanish();
    CHECK(weft_team_meet(m.team) != WEFT_OK);
    CHECK(weft_team_should_shrink(m.team));
    shrink(&m, 0);
    CHECK(!m.report.voted_out && m.report.has_quorum && !*m.report.unfenced);
    check_survivors(&m, all_but_the_victim(me));
    weft_team_leave(m.team);
}

static void survivors_go_on_without_a_dead_process(void)
{
    for (victim = 0; victim < 4; victim++)
        run_ranks(4, 1 + victim % 2, lose_one);
}

/* With rank 0 goes the chair; with two hosts, the survivors may be on one. */
static void so_they_do_across_hosts(void)
{
    for (victim = 0; victim < 4; victim += 3)
        run_spread(victim ? 3 : 4, 4, victim ? 2 : 1, lose_one);
}

static void so_they_do_by_proxy(void)
{
    test_need_network();
    options.network_only = 1;
    run_ranks(4, 1, lose_one);
}

static void tell_shrinks_from_aborts(const test_rank *me)
{
    member m = enlist(me, NULL);
    CHECK(!weft_team_should_shrink(NULL) && !weft_team_should_shrink(m.team));
    CHECK_OK(weft_team_meet(m.team));
    if (me->rank) {
        CHECK_EQ(weft_team_meet(m.team), WEFT_ABORTED);
        CHECK(weft_team_should_shrink(m.team));
    }
    shrink(&m, 0);
    if (me->rank == 0)
        CHECK_OK(weft_team_abort(m.team, WEFT_SHRINKING));
    CHECK_EQ(weft_team_meet(m.team), WEFT_ABORTED);
    CHECK(weft_team_should_shrink(m.team));
    shrink(&m, 0);
    if (me->rank == 0)
        CHECK_OK(weft_team_abort(m.team, "it gives up"));
    CHECK_EQ(weft_team_meet(m.team), WEFT_ABORTED);
    CHECK(!weft_team_should_shrink(m.team));
    weft_team_leave(m.team);
}

/* Between hosts, the chair's verdict can come before a rank has noticed the loss itself. */
static void hear_of_a_loss(const test_rank *me)
{
    weft_team *team = test_join(me, WEFT_GPU_NONE, 0);
    CHECK_OK(weft_team_meet(team));
    if (me->rank == 2) {
        test_sleep(0.02);
        vanish();
    }
    CHECK_EQ(weft_team_meet(team), WEFT_PEER_LOST);
    CHECK(weft_team_should_shrink(team));
    test_sleep(0.05);
    weft_team_leave(team);
}

static void a_loss_calls_for_a_shrink_at_once(void)
{
    for (int round = 0; round < 8; round++)
        run_spread(6, 6, 1, hear_of_a_loss);
}

static void a_peers_shrink_calls_for_one_and_an_abort_does_not(void)
{
    run_ranks(2, 1, tell_shrinks_from_aborts);
    run_spread(2, 2, 1, tell_shrinks_from_aborts);
}

static void dwindle(const test_rank *me)
{
    member m = enlist(me, NULL);
    for (int gone = 0; gone < 3; gone++) {
        if (me->rank == gone)
            break;
        shrink(&m, 0);
        CHECK(!m.report.voted_out && !*m.report.unfenced);
        check_survivors(&m, &"123"[gone]);
        /* The next shrink aborts whatever the others are still in. */
        *flag(me->rank + 4 * (gone % 2)) = true;
        for (int rank = gone + 1; rank < 4; rank++)
            await_flag(flag(rank + 4 * (gone % 2)));
    }
    weft_team_leave(m.team);
}

static void ranks_that_leave_count_against_no_quorum(void)
{
    run_everywhere(dwindle);
    windowless = true;
    run_spread(4, 4, 1, dwindle);
}

EVERYWHERE(a_shrink_mends_an_aborted_team_and_ends_its_waits)
{
    member m = enlist(me, NULL);
    weft_channels *channels;
    weft_channel ch;
    CHECK_OK(weft_channels_create(m.team, NULL, &channels));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_CPU, &ch));
    line_up(me);
    if (me->rank)
        CHECK_FAILS(weft_host_wait(weft_now(), ch, 0, 0, WEFT_GE, 1, NULL, 0), WEFT_ABORTED,
                    "it is shrinking");
    shrink(&m, 0);
    check_survivors(&m, "0123");
    weft_team_leave(m.team);
}

static void check_cut_off(member *m, weft_channel ch)
{
    weft_team *next;
    weft_window *window;
    CHECK_FAILS(weft_team_shrink(m->team, NULL, &next, NULL), WEFT_VOTED_OUT, "was voted out");
    CHECK(!next);
    CHECK_FAILS(weft_host_notify(weft_now(), ch, 0, weft_signal_add(0, 1), 0), WEFT_ABORTED,
                "was voted out");
    CHECK_FAILS(weft_team_meet(m->team), WEFT_ABORTED, "was voted out");
    CHECK_FAILS(weft_window_alloc(m->team, 8, NULL, &window), WEFT_ABORTED, "was voted out");
    CHECK_FAILS(weft_team_status(m->team, NULL), WEFT_ABORTED, "was voted out");
    check_contents(m);
}

/* The sleeper's stores and posts come before it has looked at anything. */
static void oversleep(const test_rank *me)
{
    member m = enlist(me, &options);
    weft_channels *channels;
    weft_channel ch;
    weft_view view;
    CHECK_OK(weft_channels_create(m.team, NULL, &channels));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_CPU, &ch));
    CHECK_OK(weft_window_view(m.window, WEFT_SIDE_CPU, &view));
    line_up(me);
    if (me->rank == victim) {
        fall_asleep();
        for (int rank = 0; rank < me->size; rank++) {
            weft_window_peer peer = peer_of(m.window, rank);
            if (rank != victim && peer.pointer) {
                memset(peer.pointer, 0xff, peer.bytes);
                memset(peer.pad, 0xff, 8);
            }
            if (rank != victim)
                weft_put(weft_thread(), ch, rank, weft_at(view, 0), weft_at(view, 0), peer.bytes,
                         weft_no_signal(), weft_within(BRIEF));
        }
        weft_quiet(weft_thread(), ch, weft_within(BRIEF));
        CHECK_FAILS(weft_team_shrink(m.team, NULL, &(weft_team *){0}, NULL), WEFT_VOTED_OUT, "");
        weft_team_clear(m.team);
        check_cut_off(&m, ch);
        *flag(0) = true;
    } else {
        weft_team *next;
        await_sleeper();
        CHECK_OK(weft_team_shrink(m.team, &(weft_shrink_options){.patience = PATIENCE}, &next,
                                  &m.report));
        CHECK(m.report.voted_out == 1 && m.report.has_quorum && !*m.report.unfenced);
        CHECK_OK(weft_team_meet(next));
        if (weft_team_rank(next) == 0)
            wake();
        await_flag(flag(0));
        go_on(&m, next);
        check_survivors(&m, all_but_the_victim(me));
    }
    weft_team_leave(m.team);
}

static void a_rank_that_wakes_up_is_cut_off(void)
{
    run_ranks(4, 1, oversleep);
}

/* It has a neighbour on its host, and reaches the others by the network. */
static void so_it_is_across_hosts(void)
{
    run_spread(2, 4, 1, oversleep);
}

RANKS(a_thread_that_was_voted_out_is_reported, 1, 2)
{
    member m = enlist(me, NULL);
    if (me->rank == 1) {
        await_flag(flag(0));
        CHECK_FAILS(weft_team_meet(m.team), WEFT_ABORTED, "rank 1 was voted out");
        check_contents(&m);
    } else {
        shrink(&m, BRIEF);
        CHECK(m.report.voted_out == 1 && strstr(m.report.unfenced, "rank 1 is a thread"));
        *flag(0) = true;
        check_survivors(&m, "0");
    }
    weft_team_leave(m.team);
}

/* Ranks 0 and 1 do not come in time, which the other two cannot tell from a cut link. */
static void be_outnumbered(const test_rank *me)
{
    member m = enlist(me, NULL);
    weft_team *next;
    if (me->rank < 2) {
        await_flag(flag(2));
        await_flag(flag(3));
    } else {
        CHECK_FAILS(
            weft_team_shrink(m.team, &(weft_shrink_options){.patience = BRIEF}, &next, NULL),
            WEFT_NO_QUORUM, "ranks 0, 1");
        check_contents(&m);
        *flag(me->rank) = true;
    }
    line_up(me);
    shrink(&m, 0);
    check_survivors(&m, "0123");
    weft_team_leave(m.team);
}

static void a_side_without_quorum_can_try_again(void)
{
    windowless = true;
    run_spread(2, 4, 1, be_outnumbered);
}

/* The victim is alone, and the other rank never calls. */
static void go_alone(const test_rank *me)
{
    member m = enlist(me, NULL);
    weft_team *next;
    if (me->rank == victim) {
        weft_shrink_options how = {.patience = BRIEF, .without_quorum = victim != 0};
        CHECK_OK(weft_team_shrink(m.team, &how, &next, &m.report));
        CHECK_EQ(m.report.has_quorum, !victim);
        CHECK_EQ(m.report.voted_out, 1);
        go_on(&m, next);
        check_survivors(&m, victim ? "1" : "0");
        *flag(0) = true;
    } else {
        /* The other has left the old team by now, which must not pass for its end. */
        await_flag(flag(0));
        CHECK_FAILS(weft_team_shrink(m.team, NULL, &next, NULL), WEFT_VOTED_OUT, "voted out");
    }
    weft_team_leave(m.team);
}

static void the_lowest_rank_breaks_a_tie_and_a_waiver_is_reported(void)
{
    windowless = true;
    for (victim = 0; victim < 2; victim++)
        run_spread(2, 2, 1, go_alone);
}

RANKS(two_teams_live_at_once_and_one_is_remade_smaller, 4, 1)
{
    member both[] = {enlist(me, NULL), enlist(me, NULL)};
    weft_channels *channels;
    weft_channel ch;
    CHECK_OK(weft_channels_create(both[1].team, NULL, &channels));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_CPU, &ch));
    if (me->rank != 2) {
        shrink(&both[0], 0);
        check_survivors(&both[0], "013");
    }
    weft_team_leave(both[0].team);
    CHECK_OK(weft_host_barrier(weft_now(), ch, 0, 0));
    CHECK_OK(weft_team_status(both[1].team, NULL));
    check_survivors(&both[1], "0123");
    weft_team_leave(both[1].team);
}

RANKS(bad_arguments_leave_the_team_whole, 1, 1)
{
    weft_team *team = join(me), *next;
    CHECK_FAILS(weft_team_shrink(NULL, NULL, &next, NULL), WEFT_INVALID, "the team is null");
    CHECK_FAILS(weft_team_shrink(team, NULL, NULL, NULL), WEFT_INVALID, "the place for the team");
    CHECK_FAILS(weft_team_shrink(team, &(weft_shrink_options){.patience = -1}, &next, NULL),
                WEFT_INVALID, "the patience");
    CHECK((weft_team_shrink)(team, NULL, &next, &(weft_shrink_report){.struct_size = 5}) !=
          WEFT_OK);
    CHECK_OK(weft_team_meet(team));
    CHECK(weft_team_old_rank(team, 0) == -1 && weft_team_new_rank(NULL, 0) == -1);
    CHECK_OK(weft_team_shrink(team, NULL, &next, NULL));
    CHECK(weft_team_old_rank(next, 1) == -1 && weft_team_new_rank(next, -1) == -1);
    CHECK_FAILS(weft_team_shrink(team, NULL, &(weft_team *){0}, NULL), WEFT_INVALID, "already");
    weft_team_leave(next);
    weft_team_leave(team);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(survivors_go_on_without_a_dead_process),
                                      CASE(so_they_do_across_hosts),
                                      CASE(so_they_do_by_proxy),
                                      CASE(a_loss_calls_for_a_shrink_at_once),
                                      CASE(a_peers_shrink_calls_for_one_and_an_abort_does_not),
                                      CASE(ranks_that_leave_count_against_no_quorum),
                                      CASE(a_shrink_mends_an_aborted_team_and_ends_its_waits),
                                      CASE(a_rank_that_wakes_up_is_cut_off),
                                      CASE(so_it_is_across_hosts),
                                      CASE(a_thread_that_was_voted_out_is_reported),
                                      CASE(a_side_without_quorum_can_try_again),
                                      CASE(the_lowest_rank_breaks_a_tie_and_a_waiver_is_reported),
                                      CASE(two_teams_live_at_once_and_one_is_remade_smaller),
                                      CASE(bad_arguments_leave_the_team_whole)};
    return test_main(argc, argv, cases, COUNT(cases));
}
