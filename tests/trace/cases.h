/* The cases for CPU ranks, and what they share. */
#ifndef TESTS_TRACE_CASES_H
#define TESTS_TRACE_CASES_H

#include "work.h"

#define TRACE_CASES(X)                                  \
    X(arrows_join_signals_to_their_waits)               \
    X(arrows_hold_on_the_proxy_route)                   \
    X(the_checkers_calls_are_traced)                    \
    X(waits_at_once_have_a_lane_each)                   \
    X(all_teams_share_the_file)                         \
    X(the_latest_events_and_stuck_waits_are_kept)       \
    X(the_oldest_teams_make_room)                       \
    X(a_bad_file_is_an_error_at_join)                   \
    X(an_abort_is_written_with_its_names_escaped)       \
    X(a_wait_that_fails_after_an_abort_is_the_failure)  \
    X(an_exit_without_leaving_is_written)               \
    X(threads_that_exit_at_once_are_written)            \
    X(a_process_ends_with_the_programs_last_thread)     \
    X(a_survivor_writes_for_a_killed_rank_0)            \
    X(a_job_that_is_killed_whole_leaves_its_last_trace) \
    X(weft_run_writes_for_ranks_that_are_all_killed)    \
    X(skewed_hosts_are_aligned_in_one_file)             \
    X(the_next_host_writes_when_the_first_is_killed)    \
    X(a_packet_leaves_after_its_senders_last_call)      \
    X(drift_is_followed)

#define DECLARE_CASE(name) void name(void);
TRACE_CASES(DECLARE_CASE)

/* A rank of the case with `weft run`. */
void die_under_weft_run(void);

#endif
