/* The conformance suite: one source, which CPU threads and GPU kernels both run. */
#ifndef CONFORMANCE_CASES_H
#define CONFORMANCE_CASES_H

#include "stage.h"

#include <weft/weft.h>

/* The case, and the file that its line numbers refer to. The abort comes last, as it is final. */
#define CASES(X) MULTICAST_CASES(X) OTHER_CASES(X)

#define MULTICAST_CASES(X)                                              \
    X(multicast_stores_of_any_size_and_alignment, "multicast.h")        \
    X(multicast_signals_reach_every_rank, "multicast.h")                \
    X(multicast_and_ordinary_operations_show_each_other, "multicast.h") \
    X(multicast_stays_within_the_smallest_copy, "multicast.h")          \
    X(multicast_mistakes_get_a_status_and_write_nothing, "multicast.h") \
    X(multicast_statistics_count_calls_and_bytes, "multicast.h")        \
    X(load_reduces_of_every_type_and_reduction, "reducing.h")           \
    X(reduces_of_every_type_and_reduction, "reducing.h")                \
    X(narrow_floats_of_every_pattern, "reducing.h")                     \
    X(reduces_are_atomic_among_all_ranks, "reducing.h")                 \
    X(threads_reduce_in_their_registers, "reducing.h")

#define OTHER_CASES(X)                                                 \
    X(handles_answer_questions, "failing.h")                           \
    X(puts_of_any_size_and_alignment, "moving.h")                      \
    X(gets_of_any_size_and_alignment, "moving.h")                      \
    X(single_values, "moving.h")                                       \
    X(counters_free_the_source, "moving.h")                            \
    X(ten_thousand_puts_arrive_once_each, "moving.h")                  \
    X(packets_of_any_size_and_alignment, "moving.h")                   \
    X(packets_reserve_no_value, "moving.h")                            \
    X(a_stalled_rank_loses_no_round, "moving.h")                       \
    X(comparisons_hold_across_each_wrap, "ordering.h")                 \
    X(a_wait_for_any_signal_names_the_one_that_came, "ordering.h")     \
    X(signals_from_all_add_up, "ordering.h")                           \
    X(strong_signals_and_fences_show_all_earlier_writes, "ordering.h") \
    X(quiet_makes_puts_visible_to_all, "ordering.h")                   \
    X(a_fence_orders_a_put_before_a_get, "ordering.h")                 \
    X(atomics_do_what_they_say, "ordering.h")                          \
    X(atomics_are_atomic_among_all_agents, "ordering.h")               \
    X(a_fetch_and_a_fence_make_a_lock, "ordering.h")                   \
    X(barriers_and_queues_pass_each_wrap, "ordering.h")                \
    X(barrier_indices_are_independent, "ordering.h")                   \
    X(mistakes_get_a_status_and_write_nothing, "failing.h")            \
    X(a_deadline_ends_a_wait_and_is_latched, "failing.h")              \
    X(a_barrier_can_be_tried_again, "failing.h")                       \
    X(statistics_count_calls_and_bytes, "failing.h")                   \
    X(abort_ends_every_wait, "failing.h")

#define CASE_NUMBER(name, file) CASE_##name,
enum {
    CASES(CASE_NUMBER) CASE_COUNT
};

/* How a GPU rank's two groups are made. */
typedef enum shape {
    TWO_BLOCKS,
    TWO_THREADS,
    TWO_WARPS,         /* the second is not whole */
    TWO_RUNS_OF_WARPS, /* with named barriers; the second ends in a part of a warp */
    TWO_ODD_BLOCKS,    /* in three dimensions, and not of whole warps */
    SHAPE_COUNT
} shape;

/* Runs a case to its end, and returns what its `failed` word holds. */
typedef uint64_t run_case(int number, shape form, stage s);

typedef struct setting {
    int processes, threads;
    weft_memory memory;
    bool ring;          /* every operation goes by the ring */
    bool cpu_ranks_too; /* odd ranks run on the CPU */
    bool all_shapes;
    run_case *on_gpu;
    int (*prepare_gpu)(int rank); /* returns the rank's GPU */
    bool needs_switch;            /* otherwise it is preferred */

    /* Ways to the proxy route. WEFT_NETWORK chooses the provider. */
    bool by_variable; /* WEFT_ROUTE=proxy */
    bool network_window, network_channels;
    int hosts;                  /* made-up ones, if more than one */
    bool one_domain;            /* their GPUs share an NVLink domain */
    weft_memory channel_memory; /* if it is not the window's kind */
    /* As for test_use_nic: those ways lead to the mlx5 route instead. */
    const char *nic, *stand_in;
    bool sparse; /* the window, which this NIC then cannot reach */

    const char *seed; /* of the checker, if it is to run */
    bool mistakes;    /* only the cases that it has to report */
} setting;

#ifdef __cplusplus
extern "C" {
#endif
run_case run_on_cpu, run_on_fake;
/* Both run only the cases whose names contain $CONFORMANCE_ONLY, if that is set. */
void conform(const char *name, setting how);
/* As one CPU rank of the job that started this process. */
void conform_in_job(void);
#ifdef __cplusplus
}
#endif

#endif
