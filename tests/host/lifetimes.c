/* Freeing and reclaiming windows, and their payloads. */
#include "engine/engine.h"
#include "support.h"
#include "team/team.h"

#include <pthread.h>
#include <sys/mman.h>

static void count_run(void *payload)
{
    ++*(_Atomic int *)payload;
}

static _Atomic int *runs_of(int rank)
{
    return (_Atomic int *)scratch() + rank;
}

static weft_window_options counting(const test_rank *me)
{
    return (weft_window_options){.payload = (void *)runs_of(me->rank), .destroy = count_run};
}

static weft_window *counted_window(const test_rank *me, weft_team *team)
{
    weft_window_options options = counting(me);
    weft_window *window;
    CHECK_OK(weft_window_alloc(team, 64, &options, &window));
    return window;
}

EVERYWHERE(payloads_are_seen_within_a_process)
{
    weft_team *team = join(me);
    weft_window *window = counted_window(me, team);
    for (int rank = 0; rank < me->size; rank++)
        CHECK(peer_of(window, rank).payload ==
              (wf_is_local(team, rank) ? (void *)runs_of(rank) : NULL));
    weft_team_leave(team);
}

EVERYWHERE(a_window_lives_until_its_last_rank_lets_go)
{
    weft_team *team = join(me);
    weft_window *window = counted_window(me, team);
    uint64_t id = id_of(window);
    *(int *)weft_window_pointer(window, me->rank) = 50 + me->rank;
    if (me->rank != 2)
        weft_window_free(window);
    /* Making a window is when old ones go. */
    check_team(team, me->rank, me->size);
    CHECK_EQ(*runs_of(me->rank), 0);
    line_up(me);
    if (me->rank == 2) {
        for (int rank = 0; rank < me->size; rank++)
            CHECK_EQ(*(int *)weft_window_pointer(window, rank), 50 + rank);
        weft_window_free(window);
    }
    check_team(team, me->rank, me->size);
    CHECK_EQ(*runs_of(me->rank), 1);
    CHECK_OK(weft_team_reclaim(team, id, 0));
    weft_team_leave(team);
    line_up(me);
    CHECK_EQ(*runs_of(me->rank), 1);
}

RANKS(a_threads_memory_outlives_its_leaving, 1, 3)
{
    weft_team *team = join(me);
    weft_window *window = counted_window(me, team);
    *(int *)weft_window_pointer(window, me->rank) = 50 + me->rank;
    if (me->rank != 1)
        weft_team_leave(team);
    line_up(me);
    if (me->rank != 1)
        return;
    CHECK_EQ(*(int *)weft_window_pointer(window, 0), 50);
    CHECK_EQ(*runs_of(0) + *runs_of(1) + *runs_of(2), 0);
    weft_team_leave(team);
    CHECK(*runs_of(0) == 1 && *runs_of(1) == 1 && *runs_of(2) == 1);
}

EVERYWHERE(no_destructor_runs_for_a_window_never_made)
{
    /* In the first vote, in the second, and in the last. */
    weft_team *team = join(me);
    weft_window_options options = counting(me);
    weft_window *window;
    CHECK_FAILS(weft_window_alloc(team, (size_t)me->rank, &options, &window), WEFT_INVALID, "");
    trap_set(CALL_memfd_create, me->rank == 1, false);
    CHECK_FAILS(weft_window_alloc(team, 64, &options, &window), WEFT_NO_MEMORY, "rank 1");
    trap_set(CALL_aligned_alloc, me->rank == 1, false);
    CHECK_FAILS(weft_window_alloc(team, 64, &options, &window), WEFT_NO_MEMORY, "rank 1");
    weft_team_leave(team);
    line_up(me);
    CHECK_EQ(*runs_of(me->rank), 0);
}

static void free_memory(void *base)
{
    CHECK_OK(weft_memory_free(base));
}

/* The census shows that each ran: by a reclaim, by a later window, and by leaving. */
EVERYWHERE(a_destructor_may_free_the_registered_memory)
{
    weft_team *team = join(me);
    for (int round = 0; round < 3; round++) {
        weft_window_options options = {.destroy = free_memory};
        weft_window *window;
        CHECK_OK(weft_memory_alloc(WEFT_MEMORY_HOST, WEFT_GPU_NONE, 64, &options.payload));
        CHECK_OK(weft_window_register(team, options.payload, 64, &options, &window));
        uint64_t id = id_of(window);
        if (round < 2)
            weft_window_free(window);
        if (round == 0)
            CHECK_OK(weft_team_reclaim(team, id, 0));
    }
    weft_team_leave(team);
}

/* As a garbage collector would: on one rank only, and from any thread. */
static void *free_window(void *window)
{
    weft_window_free(window);
    return NULL;
}

EVERYWHERE(freeing_on_one_rank_holds_up_nobody)
{
    weft_team *team = join(me);
    for (int dropper = 0; dropper < me->size; dropper++) {
        weft_window *window = window_of(team, 64);
        pthread_t collector;
        bool drops = me->rank == dropper;
        if (drops)
            CHECK(pthread_create(&collector, NULL, free_window, window) == 0);
        check_team(team, me->rank, me->size);
        if (drops)
            pthread_join(collector, NULL);
        else
            ((char *)weft_window_pointer(window, dropper))[me->rank] = 1;
    }
    weft_team_leave(team);
}

EVERYWHERE(reclaim_waits_for_the_last_rank)
{
    weft_team *team = join(me);
    /* The rank keeps its engine, which its first window makes. */
    CHECK_OK(wf_engine_start(team));
    census before = settled_census(me);
    weft_window *window = counted_window(me, team);
    uint64_t id = id_of(window);
    if (me->rank != 3)
        weft_window_free(window);
    line_up(me);
    if (me->rank == 3)
        CHECK_FAILS(weft_team_reclaim(team, id, 0), WEFT_INVALID, "this rank has not freed window");
    else
        CHECK_FAILS(weft_team_reclaim(team, id, 0.01), WEFT_TIMEOUT, "rank 3 still holds window 1");
    line_up(me);
    if (me->rank == 3) {
        test_sleep(0.02);
        *runs_of(4) = 1;
        weft_window_free(window);
    }
    CHECK_OK(weft_team_reclaim(team, id, 0));
    CHECK(*runs_of(4) == 1 && *runs_of(me->rank) == 1);
    CHECK_NO_LEAK(me, before);
    CHECK_OK(weft_team_meet(team));
    weft_team_leave(team);
}

RANKS(reclaim_does_not_wait_for_the_dead_or_gone, 3, 2)
{
    weft_team *team = join(me);
    weft_window *window = counted_window(me, team);
    uint64_t id = id_of(window);
    line_up(me);
    if (me->process == 1)
        vanish();
    if (me->thread == 0) {
        weft_window_free(window);
        CHECK_OK(weft_team_reclaim(team, id, 0));
        CHECK_EQ(*runs_of(me->rank), 1);
    }
    weft_team_leave(team);
}

RANKS(abort_ends_a_reclaim, 2, 1)
{
    weft_team *team = join(me);
    weft_window *window = window_of(team, 64);
    uint64_t id = id_of(window);
    if (me->rank == 0) {
        weft_window_free(window);
        CHECK_FAILS(weft_team_reclaim(team, id, 0), WEFT_ABORTED, "enough");
    } else {
        CHECK_OK(weft_team_abort(team, "enough"));
    }
    line_up(me);
    weft_team_leave(team);
}

EVERYWHERE(held_memory_cannot_be_freed)
{
    weft_team *team = join(me);
    weft_window *window;
    void *base;
    CHECK_OK(weft_memory_alloc(WEFT_MEMORY_HOST, WEFT_GPU_NONE, 9000, &base));
    CHECK_OK(weft_window_register(team, (char *)base + 8999, 1, NULL, &window));
    uint64_t id = id_of(window);
    CHECK_FAILS(weft_memory_free(base), WEFT_INVALID, "a window still holds");
    if (me->rank != 0)
        weft_window_free(window);
    CHECK_FAILS(weft_memory_free(base), WEFT_INVALID, "free and reclaim it first");
    line_up(me);
    if (me->rank == 0)
        weft_window_free(window);
    CHECK_OK(weft_team_reclaim(team, id, 0));
    CHECK_FAILS(weft_memory_free((char *)base + 1), WEFT_INVALID, "did not come from");
    CHECK_OK(weft_memory_free(base));
    weft_team_leave(team);
}

/* More than the team has slots for, while one old window stays. */
RANKS(ids_are_never_reused, 2, 1)
{
    weft_team *team = join(me);
    weft_window *old = window_of(team, 64);
    uint64_t last = id_of(old), all[2];
    for (uint32_t i = 0; i < WF_SLOTS + 10; i++) {
        weft_window *window = window_of(team, 64);
        CHECK(id_of(window) > last);
        last = id_of(window);
        weft_window_free(window);
    }
    CHECK_OK(weft_team_all_gather(team, &last, all, sizeof last));
    CHECK_EQ(all[0], all[1]);
    /* An old id does not name the window that has its slot now. */
    weft_window *young = window_of(team, 64);
    CHECK_OK(weft_team_reclaim(team, last, 0));
    check_shared(team, young);
    check_shared(team, old);
    weft_team_leave(team);
}

RANKS(live_windows_have_a_limit, 1, 2)
{
    weft_team *team = join(me);
    weft_window *some = NULL, *window;
    weft_channels *channels;
    for (uint32_t i = 0; i < WF_SLOTS; i++) {
        window = window_of(team, 8);
        some = i == 1000 ? window : some;
    }
    CHECK_FAILS(weft_channels_create(team, NULL, &channels), WEFT_NO_MEMORY, "has 4096 windows");
    if (me->rank == 0)
        weft_window_free(some);
    CHECK_FAILS(weft_window_alloc(team, 8, NULL, &window), WEFT_NO_MEMORY,
                "free some on every rank");
    if (me->rank == 1)
        weft_window_free(some);
    check_team(team, me->rank, me->size);
    weft_team_leave(team);
}

static bool is_mapped(void *page)
{
    unsigned char resident;
    return mincore(page, 1, &resident) == 0;
}

EVERYWHERE(a_retained_pointer_outlives_its_team)
{
    weft_team *team = join(me);
    weft_window *window;
    CHECK_OK(weft_window_alloc(team, 64, NULL, &window));
    int next = (me->rank + 1) % me->size, *theirs = weft_window_pointer(window, next);
    *(int *)weft_window_pointer(window, me->rank) = 7 + me->rank;
    CHECK_OK(weft_pointer_retain(theirs));
    CHECK_OK(weft_pointer_retain(theirs));
    CHECK_OK(weft_team_meet(team));
    weft_team_leave(team);
    CHECK_OK(weft_pointer_release(theirs));
    CHECK_EQ(*theirs, 7 + next);
    CHECK_OK(weft_pointer_release(theirs));
}

static void the_last_release_unmaps_what_no_window_has(void)
{
    weft_team *team;
    weft_window *window;
    CHECK_OK(weft_team_join_key("alone", 0, 1, NULL, &team));
    CHECK_OK(weft_window_alloc(team, 64, NULL, &window));
    void *own = weft_window_pointer(window, 0);
    CHECK_OK(weft_pointer_retain(own));
    CHECK_OK(weft_pointer_release(own));
    CHECK(is_mapped(own));
    CHECK_OK(weft_pointer_retain(own));
    weft_team_leave(team);
    CHECK(is_mapped(own));
    CHECK_OK(weft_pointer_release(own));
    CHECK(!is_mapped(own));
    CHECK_FAILS(weft_pointer_release(own), WEFT_INVALID, "is not retained");
    CHECK_FAILS(weft_pointer_retain(NULL), WEFT_INVALID, "the pointer");
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(payloads_are_seen_within_a_process),
        CASE(a_window_lives_until_its_last_rank_lets_go),
        CASE(a_threads_memory_outlives_its_leaving),
        CASE(no_destructor_runs_for_a_window_never_made),
        CASE(a_destructor_may_free_the_registered_memory),
        CASE(freeing_on_one_rank_holds_up_nobody),
        CASE(reclaim_waits_for_the_last_rank),
        CASE(reclaim_does_not_wait_for_the_dead_or_gone),
        CASE(abort_ends_a_reclaim),
        CASE(held_memory_cannot_be_freed),
        CASE(a_retained_pointer_outlives_its_team),
        CASE(the_last_release_unmaps_what_no_window_has),
        CASE(ids_are_never_reused),
        CASE(live_windows_have_a_limit),
    };
    return test_main(argc, argv, cases, COUNT(cases));
}
