/* Each call that set-up makes fails in turn, on each rank. All ranks then fail or all succeed, and
 * descriptors, mappings and the heap return to where they were. */
#include "route/route.h"
#include "support.h"

#include <stdio.h>
#include <string.h>

/* For a join, where a rank may fail with no way to tell the others. */
#define FIRST_TIMEOUT 0.03

typedef struct trial {
    int victim;
    wrapped_call call;
    int nth;
} trial;

typedef struct outcomes {
    _Atomic bool open, sprung;
    weft_status statuses[4];
    char messages[4][WF_MESSAGE_BYTES];
} outcomes;

static const char *describe(trial t)
{
    return text("with %s %d failing on rank %d, ", call_name(t.call), t.nth, t.victim);
}

static void arm(const test_rank *me, trial t)
{
    trap_set(t.call, me->rank == t.victim ? t.nth : 0, false);
}

/* Gives every rank a copy of all outcomes. */
static void compare_notes(const test_rank *me, trial t, weft_status status, outcomes *copy)
{
    outcomes *all = scratch();
    bool sprung = trap_clear();
    if (me->rank == t.victim)
        all->sprung = sprung;
    all->statuses[me->rank] = status;
    snprintf(all->messages[me->rank], WF_MESSAGE_BYTES, "%s", status ? weft_last_error() : "ok");
    line_up(me);
    all->open = false;
    copy->sprung = all->sprung;
    memcpy(copy->statuses, all->statuses, sizeof all->statuses);
    memcpy(copy->messages, all->messages, sizeof all->messages);
    line_up(me);
    if ((status == WEFT_OK) != (copy->statuses[0] == WEFT_OK))
        test_fail(__FILE__, __LINE__, "%srank 0 got \"%s\" and rank %d \"%s\"", describe(t),
                  copy->messages[0], me->rank, copy->messages[me->rank]);
}

/* `attempt` returns whether the trap sprang, so the call had that many uses. */
static void try_all(const test_rank *me, bool (*attempt)(const test_rank *, trial))
{
    census before = settled_census(me);
    int sprung = 0;
    for (trial t = {0}; t.victim < me->size; t.victim++)
        for (t.call = 0; t.call < CALLS; t.call++)
            for (t.nth = 1;; t.nth++, sprung++) {
                bool more = attempt(me, t);
                check_census(__FILE__, __LINE__, before, settled_census(me), describe(t));
                if (!more)
                    break;
            }
    CHECK(sprung >= 5 * me->size);
}

/* ---- Joining ---- */

static int gather(void *context, const void *mine, void *all, size_t bytes)
{
    const test_rank *me = context;
    char *shared = (char *)scratch() + sizeof(outcomes);
    memcpy(shared + bytes * (size_t)me->rank, mine, bytes);
    line_up(me);
    memcpy(all, shared, bytes * (size_t)me->size);
    return 0;
}

/* A rank that failed with no fault, or was not told whose it was; or -1. */
static int misinformed(const test_rank *me, trial t, const outcomes *got)
{
    for (int rank = 0; rank < me->size; rank++) {
        bool ok = got->statuses[rank] == WEFT_OK;
        bool explained = names_rank(got->messages[rank], t.victim) ||
                         (rank == t.victim && got->statuses[rank] != WEFT_TIMEOUT);
        if (!ok && !(got->sprung && explained))
            return rank;
    }
    return -1;
}

static bool any_timed_out(const test_rank *me, const outcomes *got)
{
    bool any = false;
    for (int rank = 0; rank < me->size; rank++)
        any |= got->statuses[rank] == WEFT_TIMEOUT;
    return any;
}

/* Rank 0 hosts, if it can. A deadline that a busy machine misses is tried again, longer. */
static bool attempt_join(const test_rank *me, trial t)
{
    outcomes *all = scratch(), got;
    for (int tries = 0;; tries++) {
        weft_team_options options = on_cpu(FIRST_TIMEOUT * (1 << tries));
        weft_team *team;
        if (me->rank == 0)
            listening = &all->open;
        else
            await_flag(&all->open);
        arm(me, t);
        weft_status status = weft_team_join_id(&me->id, me->rank, me->size, &options, &team);
        all->open = true;
        CHECK((team != NULL) == (status == WEFT_OK));
        compare_notes(me, t, status, &got);
        weft_team_leave(team);
        int rank = misinformed(me, t, &got);
        if (rank < 0)
            return got.sprung;
        if (!any_timed_out(me, &got) || options.timeout > PATIENT / 4)
            test_fail(__FILE__, __LINE__, "%srank %d got \"%s\"", describe(t), rank,
                      got.messages[rank]);
    }
}

EVERYWHERE(joining)
{
    try_all(me, attempt_join);
}

static void joining_across_hosts(void)
{
    test_spread(2);
    run_ranks(2, 1, joining_on_rank);
    run_ranks(2, 2, joining_on_rank);
}

/* Rank 2 would have listened for its process, so rank 3 never hears from rank 0. */
RANKS(lose_a_leader, 2, 2)
{
    outcomes *all = scratch();
    weft_team_options options = on_cpu(PATIENT);
    weft_team *team;
    if (me->rank == 2)
        trap_set(CALL_memfd_create, 1, false);
    if (me->rank == 0)
        listening = &all->open;
    else
        await_flag(&all->open);
    weft_status status = weft_team_join_id(&me->id, me->rank, me->size, &options, &team);
    CHECK(status != WEFT_OK && (trap_clear() || names_rank(weft_last_error(), 2)));
    /* Now and then rank 2 hosts the meeting, and so can tell all the cause itself. */
    if (me->rank == 3 && status != WEFT_NO_MEMORY)
        CHECK_FAILS(status, WEFT_PEER_LOST, "rank 2 has left or died");
}

static void a_thread_blames_its_own_leader_across_hosts(void)
{
    test_spread(2);
    lose_a_leader();
}

/* These are a rank's own to tell, whether it would have hosted the meeting or not. */
RANKS(a_rank_that_fails_to_reach_the_meeting_still_tells_it, 2, 1)
{
    static const trial trials[] = {{0, CALL_socket, 2}, {0, CALL_bind, 2},    {0, CALL_listen, 1},
                                   {0, CALL_calloc, 2}, {1, CALL_connect, 1}, {1, CALL_sendmsg, 1}};
    outcomes *all = scratch(), got;
    for (size_t i = 0; i < COUNT(trials); i++) {
        weft_team_options options = on_cpu(PATIENT);
        weft_team *team;
        if (me->rank == 0)
            listening = &all->open;
        else
            await_flag(&all->open);
        arm(me, trials[i]);
        weft_status status = weft_team_join_id(&me->id, me->rank, me->size, &options, &team);
        compare_notes(me, trials[i], status, &got);
        CHECK(status == WEFT_NO_MEMORY || status == WEFT_SYSTEM_ERROR);
        CHECK(strcmp(got.messages[0], got.messages[1]) == 0);
    }
}

RANKS(making_an_id_for_a_callback, 3, 1)
{
    weft_team_options options = on_cpu(PATIENT);
    weft_team *team;
    /* The first names the process. */
    trap_set(CALL_getrandom, me->rank == 1 ? 2 : 0, false);
    CHECK_FAILS(weft_team_join_all_gather(gather, (void *)me, me->rank, me->size, &options, &team),
                WEFT_SYSTEM_ERROR,
                me->rank == 1 ? "getrandom failed" : "rank 1: it could not make an id");
}

/* ---- Calls on a team, which must go on working ---- */

typedef weft_status team_call(weft_team *team, void *memory);

static weft_status allocate(weft_team *team, void *memory)
{
    (void)memory;
    weft_window *window;
    return weft_window_alloc(team, 5000, NULL, &window);
}

static weft_status enlist(weft_team *team, void *memory)
{
    weft_window *window;
    return weft_window_register(team, memory, 5000, NULL, &window);
}

static weft_status make_channels(weft_team *team, void *memory)
{
    (void)memory;
    weft_channels *channels;
    return weft_channels_create(team, NULL, &channels);
}

static weft_status open_network(weft_team *team, void *memory)
{
    (void)memory;
    weft_window *window;
    return weft_window_alloc(team, 5000, &(weft_window_options){.network_only = 1}, &window);
}

static weft_status split(weft_team *team, void *memory)
{
    (void)memory;
    weft_team *part;
    int rank = weft_team_rank(team);
    weft_status status = weft_team_split(team, rank == 1, -rank, &part);
    CHECK((part != NULL) == (status == WEFT_OK));
    weft_team_leave(part);
    return status;
}

/* Set before the ranks start. */
static team_call *subject;

static bool attempt_on_team(const test_rank *me, trial t)
{
    outcomes got;
    void *memory;
    CHECK_OK(weft_memory_alloc(WEFT_MEMORY_HOST, WEFT_GPU_NONE, 5000, &memory));
    weft_team *team = join(me);
    census before = settled_census(me);
    arm(me, t);
    weft_status status = subject(team, memory);
    compare_notes(me, t, status, &got);
    if (subject == open_network && strstr(got.messages[!t.victim], "aborted")) {
        /* An engine that runs out of memory ends its team, also in the network's trial. */
        CHECK(got.sprung && names_rank(got.messages[!t.victim], t.victim));
    } else if (status != WEFT_OK) {
        const char *message = got.messages[me->rank];
        if (!got.sprung || (status != WEFT_NO_MEMORY && status != WEFT_SYSTEM_ERROR) ||
            strcmp(message, got.messages[0]) != 0 ||
            !strstr(message, text(": rank %d: ", t.victim)))
            test_fail(__FILE__, __LINE__, "%srank %d got \"%s\"", describe(t), me->rank, message);
        /* An engine would stay until its rank leaves. */
        wf_engine_stop(team);
        team->networked = false;
        check_census(__FILE__, __LINE__, before, settled_census(me), describe(t));
        CHECK_OK(subject(team, memory));
    }
    weft_team_leave(team);
    line_up(me);
    CHECK_OK(weft_memory_free(memory));
    return got.sprung;
}

static void try_subject(const test_rank *me)
{
    try_all(me, attempt_on_team);
}

/* Two threads in two processes play every part: one that maps for its process, and one that not. */
static void sweep(team_call *call)
{
    subject = call;
    run_ranks(2, 2, try_subject);
}

static void allocating(void)
{
    sweep(allocate);
    run_ranks(3, 1, try_subject);
}

static void registering(void)
{
    sweep(enlist);
    run_ranks(1, 2, try_subject);
}

static void making_channels(void)
{
    sweep(make_channels);
}

static void making_channels_with_an_engine(void)
{
    wf_force_ring = true;
    subject = make_channels;
    run_ranks(2, 1, try_subject);
}

static void opening_the_network(void)
{
    test_need_network();
    subject = open_network;
    run_ranks(2, 1, try_subject);
}

static void splitting(void)
{
    sweep(split);
}

RANKS(an_old_failure_to_read_mail_is_forgotten, 2, 1)
{
    weft_team *team = join(me);
    trap_set(CALL_recvmsg, 1, false);
    wf_mail_collect(team);
    CHECK(trap_clear());
    check_team(team, me->rank, me->size);
    weft_team_leave(team);
}

static bool attempt_alone(const test_rank *me, trial t)
{
    void *base;
    arm(me, t);
    weft_status status = weft_memory_alloc(WEFT_MEMORY_HOST, WEFT_GPU_NONE, 2 << 20, &base);
    bool sprung = trap_clear();
    CHECK(status == WEFT_OK ? base != NULL : status == WEFT_NO_MEMORY && sprung && !base);
    CHECK_OK(weft_memory_free(base));
    return sprung;
}

RANKS(allocating_alone, 1, 1)
{
    try_all(me, attempt_alone);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(joining),
        CASE(joining_across_hosts),
        CASE(a_thread_blames_its_own_leader_across_hosts),
        CASE(a_rank_that_fails_to_reach_the_meeting_still_tells_it),
        CASE(making_an_id_for_a_callback),
        CASE(allocating),
        CASE(registering),
        CASE(making_channels),
        CASE(making_channels_with_an_engine),
        CASE(opening_the_network),
        CASE(splitting),
        CASE(an_old_failure_to_read_mail_is_forgotten),
        CASE(allocating_alone),
    };
    return test_main(argc, argv, cases, COUNT(cases));
}
