/* Each call that set-up makes, of the driver or of libc, fails in turn on each rank. All ranks come
 * to the same end, and nothing is left behind. And a process exits in each call of the driver. */
#include "bed.h"
#include "team/team.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct trial {
    int victim;
    wrapped_call call; /* CALLS for any of the driver's */
    int nth;
} trial;

typedef struct notes {
    _Atomic bool sprung;
    weft_status statuses[4];
    char messages[4][2 * 384];
} notes;

/* What a rank has so far. */
typedef struct stock {
    const seat *s;
    void *memory;
    weft_window *kept, *window;
    weft_channels *channels;
} stock;

/* Set before the ranks start. */
static weft_need fabric;

static weft_status allocate(stock *has)
{
    weft_window_options options = wanting(WEFT_NEED_PREFERRED, fabric);
    return weft_window_alloc(has->s->team, 64, &options, &has->window);
}

static weft_status enlist(stock *has)
{
    weft_window_options options = wanting(WEFT_NEED_REQUIRED, 0);
    return weft_window_register(has->s->team, has->memory, 64, &options, &has->window);
}

static weft_status make_channels(stock *has)
{
    return weft_channels_create(
        has->s->team, &(weft_channels_options){.multicast = WEFT_NEED_REQUIRED}, &has->channels);
}

static weft_status suspend(stock *has)
{
    return weft_team_suspend(has->s->team, WEFT_KEEP);
}

static weft_status resume(stock *has)
{
    return weft_team_resume(has->s->team);
}

typedef weft_status step(stock *has);
static step *const steps[] = {allocate, enlist, make_channels, suspend, resume};

/* Back to the one window, which has lost nothing. */
static void undo(stock *has)
{
    CHECK_OK(resume(has));
    CHECK_EQ(peek(weft_window_pointer(has->kept, has->s->size - 1)), 7);
    weft_channels_free(has->channels);
    if (has->channels)
        has->window = window_of(has->s->team, 8);
    if (has->window)
        drop(has->s, has->window);
    has->window = NULL;
    has->channels = NULL;
}

static const char *describe(trial t, const char *driver_call)
{
    const char *name = t.call < CALLS ? call_name(t.call) : driver_call;
    return text("with call %d, %s, failing on rank %d, ", t.nth, name ? name : "of the driver",
                t.victim);
}

static void check_nothing_changed(const seat *s, census before, fake_census driver,
                                  const char *context)
{
    fake_census after = machine_census(s);
    if (memcmp(&driver, &after, sizeof after) != 0)
        test_fail(__FILE__, __LINE__, "%sthese live: %s", context, fake_alive(after));
    check_census(__FILE__, __LINE__, before, settled_census(s->me), context);
}

/* Returns whether the fault sprang. `*noticed` counts the faults that left an error or a reason. */
static bool attempt(stock *has, step *act, trial t, int *noticed)
{
    const seat *s = has->s;
    notes *all = scratch();
    char *mine = all->messages[s->rank];
    census before = settled_census(s->me);
    fake_census driver = machine_census(s);
    if (act == resume)
        CHECK_OK(suspend(has));
    census ready = settled_census(s->me);
    fake_census driver_ready = machine_census(s);
    /* So that each attempt has the trial in it. */
    s->team->switch_proved &= act != allocate;
    if (s->rank == t.victim && t.call < CALLS)
        trap_set(t.call, t.nth, false);
    else if (s->rank == t.victim)
        fake_arm((fake_fault){.nth = t.nth});
    weft_status status = all->statuses[s->rank] = act(has);
    const char *call = fake_disarm();
    if (s->rank == t.victim)
        all->sprung = trap_clear() || call;
    weft_paths paths = {.no_switch = "", .no_fabric = ""};
    snprintf(mine, sizeof *all->messages, "%s", status ? weft_last_error() : "");
    if (status == WEFT_OK && act == allocate) {
        CHECK_OK(weft_window_paths(has->window, &paths));
        snprintf(mine, sizeof *all->messages, "%s%s", paths.no_switch,
                 fabric ? paths.no_fabric : "");
    }
    line_up(s->me);
    bool sprung = all->sprung;
    if (status != all->statuses[0] || strcmp(mine, all->messages[0]) != 0 ||
        (*mine && !(sprung && names_rank(mine, t.victim))))
        test_fail(__FILE__, __LINE__, "%srank %d got \"%s\", and rank 0 \"%s\"", describe(t, call),
                  s->rank, mine, all->messages[0]);
    *noticed += *mine != 0;
    if (status != WEFT_OK)
        check_nothing_changed(s, ready, driver_ready, describe(t, call));
    s->team->switch_proved = true;
    undo(has);
    check_nothing_changed(s, before, driver, describe(t, call));
    return sprung;
}

static void sweep(const seat *s)
{
    static const wrapped_call calls[] = {CALLS, CALL_calloc, CALL_malloc, CALL_realloc,
                                         CALL_sendmsg};
    stock has = {.s = s, .kept = window_with(s, 64, WEFT_NEED_REQUIRED, fabric)};
    CHECK_OK(weft_memory_alloc(WEFT_MEMORY_GPU, WEFT_GPU_CURRENT, 64, &has.memory));
    poke(weft_window_pointer(has.kept, s->rank), 7);
    /* The rank keeps its engine, and the GPU the blocks of these first tables. */
    for (size_t i = 0; i < COUNT(steps); i++) {
        CHECK_OK(steps[i](&has));
        undo(&has);
    }
    /* Only `allocate` is told to prefer fabric handles. */
    for (size_t i = 0; i < (fabric ? 1 : COUNT(steps)); i++) {
        int noticed = 0;
        for (trial t = {0}; t.victim < s->size; t.victim++)
            for (size_t call = 0; call < COUNT(calls); call++)
                for (t.call = calls[call], t.nth = 1; attempt(&has, steps[i], t, &noticed);)
                    t.nth++;
        CHECK(noticed >= 4 * s->size);
    }
    CHECK_OK(weft_memory_free(has.memory));
}

static void among_threads(void)
{
    run_on_fake((layout){.threads = 2}, sweep);
}

static void among_processes(void)
{
    run_on_fake((layout){.processes = 2}, sweep);
}

static void with_fabric_handles_preferred(void)
{
    fabric = WEFT_NEED_PREFERRED;
    run_on_fake((layout){.processes = 2, .threads = 2}, sweep);
}

static void across_hosts(void)
{
    /* Or a failure with fabric handles would open the network. */
    setenv("WEFT_ROUTE", "direct", 1);
    run_on_fake((layout){.hosts = 2, .processes = 2}, sweep);
}

static void fail_joining(const seat *s)
{
    _Atomic bool *sprung = scratch();
    _Atomic weft_status *statuses = (_Atomic weft_status *)scratch() + 1;
    int failures = 0;
    for (int victim = 0; victim < s->size; victim++)
        for (int nth = 1, more = 1; more; nth++) {
            weft_team *team;
            fake_census before = machine_census(s);
            if (s->rank == victim)
                fake_arm((fake_fault){.nth = nth});
            weft_team_options options = {.gpu = WEFT_GPU(s->gpu), .timeout = PATIENT};
            statuses[s->rank] = weft_team_join_id(&s->me->id, s->rank, s->size, &options, &team);
            if (s->rank == victim)
                *sprung = fake_disarm() != NULL;
            CHECK(team || names_rank(weft_last_error(), victim));
            failures += !team;
            weft_team_leave(team);
            fake_census after = machine_census(s);
            CHECK(memcmp(&before, &after, sizeof after) == 0 && statuses[0] == statuses[s->rank]);
            more = *sprung;
        }
    CHECK(failures >= 10);
}

static void while_joining(void)
{
    run_on_fake((layout){.processes = 2, .hidden = true, .joins_itself = true}, fail_joining);
    run_on_fake((layout){.hosts = 2, .processes = 2, .joins_itself = true}, fail_joining);
}

static trial doomed;
static _Atomic bool *exited;

static void outlive(const test_rank *me)
{
    seat s = {.me = me, .rank = me->rank};
    stock has = {.s = &s};
    fake_settle((fake_place){.host = me->host});
    user_enter(me->rank);
    weft_team *team = s.team = test_join(me, WEFT_GPU_CURRENT, 0);
    if (me->rank == doomed.victim)
        fake_arm((fake_fault){.nth = doomed.nth, .action = FAKE_EXIT});
    bool made = allocate(&has) == WEFT_OK;
    if (made)
        *(char *)weft_window_pointer(has.window, me->rank) = 7;
    if (made && suspend(&has) == WEFT_OK)
        resume(&has);
    fake_disarm();
    /* The survivor has its own copy, wherever the other died. */
    CHECK(!made || *(char *)weft_window_pointer(has.window, me->rank) == 7);
    weft_status status = weft_team_meet(team);
    if (status != WEFT_OK) {
        CHECK_FAILS(status, WEFT_PEER_LOST, text("rank %d has left or died", doomed.victim));
        *exited = true;
    }
    weft_team_leave(team);
    user_leave(me->rank);
    fake_census left = fake_process_census();
    left.gpu_bytes = left.multicasts = 0;
    CHECK(!fake_alive(left) && !fake_blocked());
    vanish();
}

static void a_process_exits_in_each_call(void)
{
    exited = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(exited != MAP_FAILED);
    for (int hosts = 1; hosts <= 2; hosts++) {
        test_spread(hosts);
        doomed.victim = hosts - 1;
        fake_start(NULL);
        for (doomed.nth = 1, *exited = true; atomic_exchange(exited, false); doomed.nth++)
            test_ranks(2, 1, outlive, NULL);
        CHECK(doomed.nth > 100);
    }
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(among_threads), CASE(among_processes), CASE(with_fabric_handles_preferred),
        CASE(across_hosts),  CASE(while_joining),   CASE(a_process_exits_in_each_call)};
    return test_main(argc, argv, cases, COUNT(cases));
}
