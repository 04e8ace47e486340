/* What must hold in every setting. Each is collective, and makes the sets that it needs. */
#ifndef TESTS_COLLECTIVE_PROPERTIES_H
#define TESTS_COLLECTIVE_PROPERTIES_H

#include "bed.h"

/* results.c */
property random_calls, every_type_and_reduction, every_16_bit_pattern, large_calls;
property large_norms, any_order_gives_all_the_same_bits, a_row_s_norm_is_the_same_in_any_batch;
/* usual.c */
property usual_calls, buffers_in_shared_memory;
/* plans.c */
property plans_keep_their_promises, large_calls_take_the_switch, large_calls_take_two_levels;
/* timing.c */
property a_rank_stalls_between_calls, strands_run_at_once, a_graph_replays;
property first_launches_pass_a_spinning_kernel;
/* wraps.c */
property counts_wrap, stale_packets_are_not_taken;
/* traffic.c */
property bytes_match_their_formulas, two_levels_spare_the_network, tokens_cross_once;
property the_switch_carries_each_byte_once;
/* experts.c */
property random_mixtures, a_model_s_mixture, experts_refuse_mistakes,
    experts_keep_to_their_capacity;
/* mistakes.c */
property bad_arguments_are_refused, shares_keep_to_their_capacity;
/* disagreements.c */
property disagreements_name_both_values, options_must_agree;

/* aftermath.c */
property failed_lenders_get_their_buffers_back, a_failure_ends_a_wider_call,
    a_failure_outlasts_a_suspension;
/* lifetimes.c */
property a_late_rank_times_out, sets_outlast_a_suspension, two_teams_are_independent;
/* These lose the last process, and so come last. */
property a_rank_dies_between_calls, a_rank_dies_in_a_call, a_rank_dies_among_experts;

#define FAILURES                                                                              \
    bad_arguments_are_refused, shares_keep_to_their_capacity, disagreements_name_both_values, \
        options_must_agree, experts_refuse_mistakes, experts_keep_to_their_capacity,          \
        a_late_rank_times_out, failed_lenders_get_their_buffers_back, a_failure_ends_a_wider_call

#endif
