/* What a library that is built on Weft needs: waits for conditions, and its own words in reports.
 */
#define WEFT_SITE WEFT_HERE " (send)"

#include "base/words.h"
#include "harness.h"

#include <stdlib.h>
#include <string.h>
#include <weft/kernel.h>

typedef struct bed {
    weft_team *team;
    weft_channel ch;
    weft_view view;
    uint16_t *halves;
} bed;

static bed make_bed(const test_rank *me)
{
    bed it = {test_join(me, WEFT_GPU_NONE, 0), {0}, {0}, NULL};
    weft_window *window;
    weft_channels *channels;
    CHECK_OK(weft_window_alloc(it.team, 64, NULL, &window));
    CHECK_OK(weft_channels_create(it.team, NULL, &channels));
    CHECK_OK(weft_window_view(window, WEFT_SIDE_CPU, &it.view));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_CPU, &it.ch));
    it.halves = weft_window_pointer(window, me->rank);
    return it;
}

/* Of two halves that are in different words. */
static int sum_is_seven(void *halves, uint64_t *seen)
{
    const uint16_t *at = halves;
    *seen = (uint64_t)__atomic_load_n(at + 3, __ATOMIC_ACQUIRE) +
            __atomic_load_n(at + 4, __ATOMIC_ACQUIRE);
    return *seen == 7;
}

static weft_status await_seven(const bed *it, int from, weft_flags flags)
{
    const weft_condition seven = {
        .holds = sum_is_seven, .context = it->halves, .wanted = 7, .site = "x.c:3 (await)"};
    return weft_host_wait_until(it->ch, from, weft_at(it->view, 6), 4, &seven, flags);
}

static void wait_on_rank(const test_rank *me)
{
    bed it = make_bed(me);
    CHECK_EQ(await_seven(&it, 1, WEFT_TRY), WEFT_AGAIN);
    CHECK_OK(weft_team_meet(it.team));
    for (uint64_t half = 3; me->rank == 1 && half <= 4; half++)
        CHECK_OK(weft_put_value(weft_thread(), it.ch, 0, weft_at(it.view, 2 * half), half, 2,
                                weft_no_signal()));
    if (me->rank == 0) {
        CHECK_OK(await_seven(&it, 1, 0));
        CHECK(it.halves[3] == 3 && it.halves[4] == 4);
        CHECK_OK(await_seven(&it, WEFT_ANY, WEFT_TRY));
    }
    CHECK_OK(weft_team_meet(it.team));
    if (me->rank == 1)
        CHECK_FAILS(await_seven(&it, 0, weft_within(0.05)), WEFT_TIMEOUT,
                    "await on rank 1, at x.c:3: timeout while waiting for rank 0 (channel 0): "
                    "wanted 7, saw 0");
    CHECK_OK(weft_team_meet(it.team));
    weft_team_leave(it.team);
}

static void a_condition_ends_a_wait(void)
{
    test_ranks(2, 1, wait_on_rank, NULL);
}

static void also_under_the_checker(void)
{
    setenv("WEFT_CHECK", "4", 1);
    test_ranks(1, 2, wait_on_rank, NULL);
}

static void err_on_rank(const test_rank *me)
{
    static const weft_term terms[] = {{"rank", "node"}, {"a team", "a crew"}, {NULL, NULL}};
    bed it = make_bed(me);
    weft_condition seven = {.holds = sum_is_seven, .context = it.halves};
    CHECK_FAILS(weft_host_wait_until(it.ch, 0, weft_at(it.view, 0), 4, NULL, 0), WEFT_INVALID,
                "needs `holds`");
    CHECK_FAILS(weft_host_wait_until((weft_channel){0}, 0, weft_at(it.view, 0), 4, &seven, 0),
                WEFT_INVALID, "the channel is null");
    CHECK_FAILS(weft_host_wait_until(it.ch, 0, weft_at(it.view, 62), 4, &seven, 0),
                WEFT_OUT_OF_BOUNDS, "byte 66 of a window of 64");
    CHECK_OK(weft_team_clear(it.team));
    CHECK_FAILS(weft_team_set_glossary(it.team, (weft_term[]){{"", "x"}, {0}}), WEFT_INVALID,
                "term 0");
    CHECK_OK(weft_team_set_glossary(it.team, terms));
    CHECK_EQ(weft_fence(weft_thread(), it.ch, 3), WEFT_BAD_RANK);
    CHECK_FAILS(weft_team_status(it.team, NULL), WEFT_BAD_RANK, "send on node 0, at ");
    CHECK_FAILS(weft_team_status(it.team, NULL), WEFT_BAD_RANK, ": node 3 is outside a crew of 1");
    CHECK(!weft_team_abort_reason(it.team) && !weft_team_abort_reason(NULL));
    weft_team_abort(it.team, "first");
    weft_team_abort(it.team, "second");
    CHECK(strcmp(weft_team_abort_reason(it.team), "first") == 0);
    weft_team_leave(it.team);
}

static void reports_have_the_library_s_words(void)
{
    test_ranks(1, 1, err_on_rank, NULL);
}

static void only_whole_words_change(void)
{
    const weft_term terms[] = {{"rank", "PE"}, {"window 1", "the heap"}, {NULL, NULL}};
    char text[100];
    wf_reword(terms, "rank 0's rank.c, a/rank, crank, ranks, window 12, window 1, rank.", text,
              sizeof text);
    CHECK(strcmp(text, "PE 0's rank.c, a/rank, crank, ranks, window 12, the heap, PE.") == 0);
    wf_reword(terms, "window 1", text, 6);
    CHECK(strcmp(text, "the h") == 0);
    char site[] = "a (copy)/b.c:4";
    CHECK(strcmp(wf_cut_name(site, WEFT_OP_PUT), "put") == 0 && strlen(site) == sizeof site - 1);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(a_condition_ends_a_wait), CASE(also_under_the_checker),
                                      CASE(reports_have_the_library_s_words),
                                      CASE(only_whole_words_change)};
    return test_main(argc, argv, cases, COUNT(cases));
}
