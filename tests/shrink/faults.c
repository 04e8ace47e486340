/* Deaths and failed calls at every step of a shrink. */
#include "bed.h"

#include "team/accord.h"

#include <stdlib.h>
#include <sys/mman.h>

/* What goes wrong, and where. Set before the ranks start, or by each for itself. */
typedef struct trial {
    int victim;
    wrapped_call call;
    int nth;
} trial;

/* Until a team has worked. Ranks that live come in time, so none is voted out. */
static void persevere(member *m)
{
    do
        shrink(m, 0);
    while (try_traffic(m) != WEFT_OK);
    CHECK_EQ(m->report.voted_out, 0);
}

/* ---- Each call fails in turn ---- */

static bool attempt(member *m, trial t)
{
    weft_team *next;
    bool is_victim = m->me->rank == t.victim;
    line_up(m->me);
    trap_set(t.call, is_victim ? t.nth : 0, false);
    weft_status status = weft_team_shrink(m->team, NULL, &next, &m->report);
    bool sprung = trap_clear();
    if (is_victim)
        *flag(0) = sprung;
    if (status != WEFT_OK) {
        CHECK(status == WEFT_NO_MEMORY || status == WEFT_SYSTEM_ERROR);
        CHECK(!next && (is_victim ? sprung : names_rank(weft_last_error(), t.victim)));
        check_contents(m);
        if (weft_window_view(m->window, 0, &(weft_view){0}) != WEFT_OK)
            *flag(1) = strstr(weft_last_error(), "try again") != NULL;
        CHECK_OK(weft_team_shrink(m->team, NULL, &next, &m->report));
    }
    go_on(m, next);
    CHECK_EQ(weft_team_size(m->team), m->me->size);
    CHECK_OK(weft_team_meet(m->team));
    line_up(m->me);
    return *flag(0);
}

static void fail_each_call(const test_rank *me)
{
    member m = enlist(me, NULL);
    int sprung = 0;
    for (trial t = {0}; t.victim < me->size; t.victim += me->size - 1)
        for (t.call = 0; t.call < CALLS; t.call++)
            for (t.nth = 1; attempt(&m, t); t.nth++)
                sprung++;
    CHECK(sprung >= 30 && *flag(1));
    CHECK_OK(try_traffic(&m));
    weft_team_leave(m.team);
}

static void each_call_fails_in_turn(void)
{
    run_ranks(3, 1, fail_each_call);
    run_ranks(1, 2, fail_each_call);
}

/* With no window, since opening the network takes long. */
static void fail_between_hosts(const test_rank *me)
{
    weft_team *team = join(me), *next;
    for (trial t = {0}; t.victim < me->size; t.victim++)
        for (t.call = 0; t.call < CALLS; t.call++)
            for (t.nth = 1; t.nth; t.nth = *flag(0) ? t.nth + 1 : 0) {
                line_up(me);
                trap_set(t.call, me->rank == t.victim ? t.nth : 0, false);
                weft_status status = weft_team_shrink(team, NULL, &next, NULL);
                if (me->rank == t.victim)
                    *flag(0) = trap_clear();
                if (status != WEFT_OK)
                    CHECK_OK(weft_team_shrink(team, NULL, &next, NULL));
                weft_team_leave(team);
                CHECK_EQ(weft_team_size(team = next), me->size);
                line_up(me);
            }
    weft_team_leave(team);
}

static void so_it_does_between_hosts(void)
{
    test_spread(2);
    run_ranks(2, 1, fail_between_hosts);
}

/* ---- A rank dies in each call ---- */

static trial fatal;
static _Atomic bool *survived;

/* Rank 3 is dead from the start. */
static void die_in_a_call(const test_rank *me)
{
    member m = enlist(me, NULL);
    weft_team *next;
    if (me->rank == 3)
        vanish();
    if (me->rank == fatal.victim) {
        trap_set(fatal.call, fatal.nth, true);
        CHECK_OK(weft_team_shrink(m.team, NULL, &next, NULL));
        *survived = true;
        vanish();
    }
    persevere(&m);
    check_survivors(&m, fatal.victim ? "02" : "12");
    weft_team_leave(m.team);
}

static void a_rank_dies_in_each_call(void)
{
    static const wrapped_call calls[] = {CALL_bind, CALL_calloc, CALL_memfd_create, CALL_mmap,
                                         CALL_sendmsg};
    survived = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(survived != MAP_FAILED);
    int deaths = 0;
    for (size_t i = 0; i < COUNT(calls); i++) {
        *survived = false;
        for (fatal = (trial){calls[i] == CALL_calloc, calls[i], 1}; !*survived;
             fatal.nth++, deaths++)
            run_ranks(4, 1, die_in_a_call);
    }
    CHECK(deaths >= 20);
}

/* ---- Ranks die when they show a stance ---- */

/* The victim's last words reach only some. */
static wf_phase last_phase;
static int hearers;
static _Atomic bool doomed;

void __real_wf_wire_queue(wf_wire *wire, const void *message, size_t bytes);
void __wrap_wf_wire_queue(wf_wire *wire, const void *message, size_t bytes);

void __wrap_wf_wire_queue(wf_wire *wire, const void *message, size_t bytes)
{
    const wf_news *news = message;
    if (doomed && bytes == sizeof *news && news->about == WF_NEWS_STANCE &&
        news->value % 8 == last_phase && hearers-- == 0)
        vanish();
    __real_wf_wire_queue(wire, message, bytes);
}

/* All must be given the same teams, in the same order. */
static void die_in_mid_word(const test_rank *me)
{
    weft_team *team = join(me), *next;
    uint64_t history = 0, all[4];
    line_up(me);
    doomed = me->rank == fatal.victim;
    do {
        CHECK_OK(weft_team_shrink(team, NULL, &next, NULL));
        /* The others may have hung up before it could tell enough of them. */
        if (doomed)
            vanish();
        weft_team_leave(team);
        history = 10 * history + (uint64_t)weft_team_size(team = next);
    } while (weft_team_all_gather(team, &history, all, sizeof history) != WEFT_OK);
    CHECK(all[0] == history && all[1] == history && all[2] == history);
    if (history != 3 && (history != 43 || last_phase == WF_HERE))
        test_fail(__FILE__, __LINE__, "teams of %d, when rank %d died in phase %d", (int)history,
                  fatal.victim, (int)last_phase);
    weft_team_leave(team);
}

static void a_rank_dies_while_it_tells_the_other_hosts(void)
{
    test_spread(4);
    for (last_phase = WF_HERE; last_phase <= WF_COMMITTED; last_phase++)
        for (hearers = 0; hearers < 3; hearers++) {
            fatal.victim = hearers;
            run_ranks(4, 1, die_in_mid_word);
        }
}

/* ---- A rank stops before the new team has heard of it ---- */

weft_status __real_wf_team_enter(weft_team *team, const wf_name *board, int fd, wf_job **job);
weft_status __wrap_wf_team_enter(weft_team *team, const wf_name *board, int fd, wf_job **job);

static bool drowsy;

weft_status __wrap_wf_team_enter(weft_team *team, const wf_name *board, int fd, wf_job **job)
{
    if (drowsy)
        fall_asleep();
    return __real_wf_team_enter(team, board, fd, job);
}

static void stop_at_the_door(const test_rank *me)
{
    weft_team *team = join(me), *next;
    line_up(me);
    drowsy = me->rank == fatal.victim;
    double start = test_now();
    CHECK_EQ(weft_team_shrink(team, NULL, &next, NULL), drowsy ? WEFT_VOTED_OUT : WEFT_OK);
    if (!drowsy) {
        CHECK(test_now() - start < PATIENT && weft_team_size(next) == 2);
        CHECK_OK(weft_team_meet(next));
    }
    if (me->rank == 2)
        wake();
    weft_team_leave(next);
    weft_team_leave(team);
}

static void a_rank_that_stops_costs_the_silence_and_not_the_timeout(void)
{
    setenv("WEFT_SILENCE", "1", 1);
    for (int hosts = 1; hosts <= 3; hosts += 2) {
        test_spread(hosts);
        fatal.victim = hosts == 1;
        run_ranks(3, 1, stop_at_the_door);
    }
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(each_call_fails_in_turn), CASE(so_it_does_between_hosts),
                                      CASE(a_rank_dies_in_each_call),
                                      CASE(a_rank_that_stops_costs_the_silence_and_not_the_timeout),
                                      CASE(a_rank_dies_while_it_tells_the_other_hosts)};
    return test_main(argc, argv, cases, COUNT(cases));
}
