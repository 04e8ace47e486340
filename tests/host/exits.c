/* A rank exits at each call that start-up makes. The others fail in time, and name it. */
#include "net/net.h"
#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define SIZE 3
/* Only a rank that exits before anyone has heard from it costs the others their deadline. */
#define FIRST_TIMEOUT 0.03

/* Set before the ranks start. */
static struct {
    int victim;
    wrapped_call call;
    int nth;
    bool joining;
    bool across_hosts; /* where WEFT_ROUTE refuses every window */
    bool by_network;   /* it makes one window, and no more */
    double timeout;
} trial;

static struct outcomes {
    _Atomic bool open, survived;
    weft_status statuses[SIZE];
    char messages[SIZE][384];
} * outcomes;

static weft_status set_up(weft_team *team, void *memory)
{
    weft_window *window;
    weft_channels *channels;
    weft_team *part = NULL;
    weft_status status = weft_window_alloc(
        team, 64, &(weft_window_options){.network_only = trial.by_network}, &window);
    if (trial.by_network)
        return status;
    if (trial.across_hosts && status == WEFT_UNSUPPORTED)
        status = WEFT_OK;
    else if (status == WEFT_OK)
        status = weft_window_register(team, memory, 64, NULL, &window);
    if (status == WEFT_OK && !trial.across_hosts)
        status = weft_channels_create(team, NULL, &channels);
    if (status == WEFT_OK)
        status = weft_team_split(team, weft_team_rank(team) == 1, -weft_team_rank(team), &part);
    weft_team_leave(part);
    return status;
}

static weft_status start_up(const test_rank *me, void *memory, weft_team **team)
{
    weft_team_options options = on_cpu(trial.timeout);
    bool victim = me->rank == trial.victim;
    /* Rank 0 hosts the meeting, unless it exits first. */
    if (me->rank == 0)
        listening = &outcomes->open;
    for (int naps = 0; me->rank != 0 && !outcomes->open && naps < 100; naps++)
        test_sleep(100e-6);
    trap_set(trial.call, victim && trial.joining ? trial.nth : 0, true);
    weft_status status = weft_team_join_id(&me->id, me->rank, SIZE, &options, team);
    trap_set(trial.call, victim && !trial.joining ? trial.nth : 0, true);
    if (status == WEFT_OK && !trial.joining)
        status = set_up(*team, memory);
    trap_clear();
    if (victim)
        outcomes->survived = true;
    /* It may have exited after its last vote. */
    return status == WEFT_OK ? weft_team_meet(*team) : status;
}

static void play(const test_rank *me)
{
    void *memory;
    weft_team *team;
    census before = take_census();
    CHECK_OK(weft_memory_alloc(WEFT_MEMORY_HOST, WEFT_GPU_NONE, 64, &memory));
    line_up(me);
    outcomes->statuses[me->rank] = start_up(me, memory, &team);
    snprintf(outcomes->messages[me->rank], sizeof *outcomes->messages, "%s", weft_last_error());
    weft_team_leave(team);
    CHECK_OK(weft_memory_free(memory));
    check_census(__FILE__, __LINE__, before, take_census(), call_name(trial.call));
    /* A sanitizer's checks at exit would take longer than the trial. */
    vanish();
}

static bool is_fair(int rank)
{
    weft_status status = outcomes->statuses[rank];
    if (outcomes->survived)
        return status == WEFT_OK;
    return rank == trial.victim ||
           ((status == WEFT_PEER_LOST || (status == WEFT_TIMEOUT && trial.joining)) &&
            names_rank(outcomes->messages[rank], trial.victim));
}

/* Returns whether the victim exited. A join is tried again with more time, since a busy machine
 * may miss its deadline, or be slow to close the victim's sockets. */
static bool attempt(void)
{
    for (int tries = 0;; tries++) {
        trial.timeout = trial.joining ? FIRST_TIMEOUT * (1 << tries) : PATIENT;
        memset(outcomes, 0, sizeof *outcomes);
        run_ranks(SIZE, 1, play);
        int wronged = -1;
        for (int rank = 0; rank < SIZE; rank++)
            wronged = is_fair(rank) ? wronged : rank;
        if (wronged < 0)
            return !outcomes->survived;
        if (!trial.joining || trial.timeout > 2)
            test_fail(__FILE__, __LINE__, "with rank %d exiting at %s %d, rank %d got %s \"%s\"",
                      trial.victim, call_name(trial.call), trial.nth, wronged,
                      weft_status_name(outcomes->statuses[wronged]), outcomes->messages[wronged]);
    }
}

static void sweep(int victim, bool joining)
{
    outcomes =
        mmap(NULL, sizeof *outcomes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(outcomes != MAP_FAILED);
    trial.victim = victim;
    trial.joining = joining;
    int exits = 0;
    for (trial.call = 0; trial.call < CALLS; trial.call++)
        /* Each line of the memory map is a call, and they are all one phase. */
        for (trial.nth = 1; attempt() && trial.call != CALL_getline; trial.nth++)
            exits++;
    CHECK(exits >= 10);
}

static void the_host_exits_while_joining(void)
{
    sweep(0, true);
}

static void a_guest_exits_while_joining(void)
{
    sweep(1, true);
}

static void the_first_rank_exits_while_setting_up(void)
{
    sweep(0, false);
}

static void the_last_rank_exits_while_setting_up(void)
{
    sweep(2, false);
}

static void each_rank_exits_across_hosts(void)
{
    test_spread(2);
    trial.across_hosts = true;
    setenv("WEFT_ROUTE", "direct", 1);
    for (int victim = 0; victim < SIZE; victim += 2) {
        sweep(victim, true);
        sweep(victim, false);
    }
}

static void a_rank_exits_while_the_network_opens(void)
{
    wf_net_offers offers;
    test_need_network();
    /* Once, and not in each of the ranks. */
    CHECK_OK(wf_net_survey(&offers));
    trial.by_network = true;
    sweep(1, false);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(the_host_exits_while_joining),          CASE(a_guest_exits_while_joining),
        CASE(the_first_rank_exits_while_setting_up), CASE(the_last_rank_exits_while_setting_up),
        CASE(each_rank_exits_across_hosts),          CASE(a_rank_exits_while_the_network_opens),
    };
    return test_main(argc, argv, cases, COUNT(cases));
}
