/* The mlx5 route's own cases on CPU ranks. */
#include "bed.h"

#include <weft/mlx5/layout.h>

static void change_the_version(seat *s)
{
    ((wf_nic *)wf_table(s->ch)->nic)->version++;
    CHECK_EQ(run_chore(s, FETCH, 0, 0), WEFT_BAD_VERSION);
    CHECK_FAILS(weft_team_status(s->team, NULL), WEFT_BAD_VERSION,
                "version 1 of the mlx5 route's code, and the library 2");
}

static void another_version_is_refused(void)
{
    play((layout){.nic = "rc", .ranks = 2}, change_the_version);
}

/* The NIC may yet write to the slot of a fetch that gave up. */
static void time_out(seat *s)
{
    if (s->rank == 0) {
        s->nic->pause();
        CHECK_EQ(run_chore(s, FETCH, 1, 0), WEFT_TIMEOUT);
        CHECK_FAILS(weft_team_clear(s->team), WEFT_TIMEOUT, "mlx5_0:1 has not finished");
        s->nic->resume();
        CHECK_EQ(run_chore(s, FETCH, 1, 0), WEFT_TIMEOUT);
        CHECK_OK(weft_team_clear(s->team));
        CHECK_OK(run_chore(s, FETCH, 1, 0));
        CHECK_OK(weft_host_notify(weft_now(), s->ch, 1, weft_signal_add(0, 1), 0));
    } else {
        CHECK_OK(weft_host_wait(weft_now(), s->ch, 0, 0, WEFT_GE, 1, NULL, weft_within(20)));
        CHECK_EQ(*(uint64_t *)weft_window_pointer(s->window, 1), 2);
    }
}

static void a_failure_stands_while_the_nic_is_busy(void)
{
    play((layout){.nic = "rc", .ranks = 2, .timeout = 3}, time_out);
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASES_EVERYWHERE, CASE(a_rank_dies_and_the_others_shrink),
                               CASE(another_version_is_refused),
                               CASE(a_failure_stands_while_the_nic_is_busy)};
    on = (machine){.run = run_on_cpu, .threads = 4};
    return test_main(argc, argv, cases, COUNT(cases));
}
