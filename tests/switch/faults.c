/* Each call that set-up makes, of the driver or of libc, fails in turn on each rank. All ranks come
 * to the same end, and nothing is left behind. And a process exits in each call of the driver. */
#include "bed.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

typedef struct trial {
    int victim;
    wrapped_call call; /* CALLS for any of the driver's */
    int nth;
} trial;

typedef struct outcome {
    int step; /* that failed, or 0 */
    char what[2 * 384];
} outcome;

typedef struct notes {
    _Atomic bool sprung;
    outcome outcomes[4];
} notes;

/* Set before the ranks start. */
static weft_need fabric;

static int fail(outcome *got, int step)
{
    snprintf(got->what, sizeof got->what, "%s", weft_last_error());
    return got->step = step;
}

/* Everything that a team does on its way up, and through a suspension. */
static void set_up(const seat *s, weft_team *team, void *memory, outcome *got)
{
    weft_window_options preferred = wanting(WEFT_NEED_PREFERRED, fabric);
    weft_window_options required = wanting(WEFT_NEED_REQUIRED, 0);
    weft_window *window, *brought;
    weft_channels *channels;
    weft_paths paths = {0};
    if (weft_window_alloc(team, 64, &preferred, &window) && fail(got, 1))
        return;
    CHECK_OK(weft_window_paths(window, &paths));
    snprintf(got->what, sizeof got->what, "%s%s", paths.no_switch, fabric ? paths.no_fabric : "");
    char *word = weft_window_pointer(window, s->rank);
    *word = 7;
    if ((weft_window_register(team, memory, 64, &required, &brought) && fail(got, 2)) ||
        (weft_channels_create(team, &(weft_requirements){.multicast = WEFT_NEED_REQUIRED},
                              &channels) &&
         fail(got, 3)))
        return;
    if (weft_team_suspend(team, WEFT_KEEP))
        fail(got, 4);
    else if (weft_team_resume(team) && fail(got, 5))
        weft_team_resume(team);
    /* Unless a rank has died, the contents are there whatever failed. */
    if (weft_team_meet(team) == WEFT_OK)
        CHECK_EQ(*word, 7);
}

static const char *describe(trial t, const char *driver_call)
{
    return text("with call %d, %s, failing on rank %d, ", t.nth,
                t.call < CALLS ? call_name(t.call)
                : driver_call  ? driver_call
                               : "of the driver",
                t.victim);
}

/* Returns whether the fault sprang. `*steps` gets a bit for the step that failed. */
static bool attempt(const seat *s, void *memory, trial t, int *steps)
{
    notes *all = scratch();
    outcome *got = &all->outcomes[s->rank];
    census before = settled_census(s->me);
    fake_census driver = machine_census(s);
    weft_team *team = test_join(s->me, WEFT_GPU_CURRENT, 0);
    *got = (outcome){0};
    if (s->rank == t.victim && t.call < CALLS)
        trap_set(t.call, t.nth, false);
    else if (s->rank == t.victim)
        fake_arm((fake_fault){.nth = t.nth});
    set_up(s, team, memory, got);
    const char *call = fake_disarm();
    if (s->rank == t.victim)
        all->sprung = trap_clear() || call;
    weft_team_leave(team);
    fake_census after = machine_census(s);
    const outcome *first = &all->outcomes[0];
    bool sprung = all->sprung;
    if (got->step != first->step || strcmp(got->what, first->what) != 0 ||
        (*got->what && !(sprung && names_rank(got->what, t.victim))))
        test_fail(__FILE__, __LINE__, "%srank %d got %d \"%s\", rank 0 %d \"%s\"",
                  describe(t, call), s->rank, got->step, got->what, first->step, first->what);
    if (memcmp(&driver, &after, sizeof after) != 0)
        test_fail(__FILE__, __LINE__, "%sthese live: %s", describe(t, call), fake_alive(after));
    check_census(__FILE__, __LINE__, before, settled_census(s->me), describe(t, call));
    *steps |= 1 << got->step;
    line_up(s->me);
    return sprung;
}

static void sweep(const seat *s)
{
    static const wrapped_call calls[] = {CALLS, CALL_calloc, CALL_malloc, CALL_realloc,
                                         CALL_sendmsg};
    void *memory;
    int steps = 0;
    CHECK_OK(weft_memory_alloc(WEFT_MEMORY_GPU, WEFT_GPU_CURRENT, 64, &memory));
    /* The GPU stays open, and keeps the blocks of this first round's tables. */
    weft_team *team = test_join(s->me, WEFT_GPU_CURRENT, 0);
    set_up(s, team, memory, &(outcome){0});
    weft_team_leave(team);
    line_up(s->me);
    for (trial t = {0}; t.victim < s->size; t.victim++)
        for (size_t i = 0; i < COUNT(calls); i++)
            for (t.call = calls[i], t.nth = 1; attempt(s, memory, t, &steps); t.nth++)
                ;
    CHECK_EQ(steps, 63);
    CHECK_OK(weft_memory_free(memory));
}

static void among_threads(void)
{
    run_on_fake((layout){.threads = 2, .joins_itself = true}, sweep);
}

static void among_processes(void)
{
    run_on_fake((layout){.processes = 2, .joins_itself = true}, sweep);
}

static void with_fabric_handles_preferred(void)
{
    fabric = WEFT_NEED_PREFERRED;
    run_on_fake((layout){.processes = 2, .threads = 2, .joins_itself = true}, sweep);
}

static void across_hosts(void)
{
    run_on_fake((layout){.hosts = 2, .processes = 2, .joins_itself = true}, sweep);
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
    outcome got = {0};
    void *memory;
    fake_settle((fake_place){.host = me->host});
    user_enter(me->rank);
    CHECK_OK(weft_memory_alloc(WEFT_MEMORY_GPU, WEFT_GPU_CURRENT, 64, &memory));
    weft_team *team = test_join(me, WEFT_GPU_CURRENT, 0);
    if (me->rank == doomed.victim)
        fake_arm((fake_fault){.nth = doomed.nth, .action = FAKE_EXIT});
    set_up(&s, team, memory, &got);
    fake_disarm();
    weft_status status = weft_team_meet(team);
    if (status != WEFT_OK) {
        CHECK_FAILS(status, WEFT_PEER_LOST, text("rank %d has left or died", doomed.victim));
        *exited = true;
    }
    weft_team_leave(team);
    CHECK_OK(weft_memory_free(memory));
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
