/* Ranks with a channel, on whichever machine the program supplies. */
#ifndef TESTS_PROXY_BED_H
#define TESTS_PROXY_BED_H

#include "machine.h"

typedef struct layout {
    int processes, threads; /* 0 is 1 */
    int hosts;              /* with none, WEFT_ROUTE=proxy is set, unless `direct` is */
    bool direct;
    bool offline; /* the same as `direct`, and it needs no network */
    uint32_t queue_depth;
    uint32_t doomed; /* a bit for each process that must end by SIGKILL */
} layout;

typedef struct seat {
    const test_rank *me;
    weft_team *team; /* a body that leaves it sets this to null */
    int rank, size, next, prev;
    bool has_gpu;
    weft_channels *channels;
    weft_channel ch;
} seat;

/* A window, and this rank's copy. */
typedef struct box {
    weft_window *window;
    weft_view view;
    char *base;
} box;

/* The cases for every machine, those that end a process, those that kill one in mid-kernel, and
 * those for the CPU alone. */
#define PROXY_CASES(X)                             \
    X(large_puts_and_gets_between_all_kinds)       \
    X(large_puts_and_gets_with_a_direct_window)    \
    X(a_strong_signal_follows_large_puts)          \
    X(scattered_puts_reach_a_waiting_kernel)       \
    X(scattered_puts_need_no_kernel)               \
    X(scattered_puts_pass_a_short_queue_once_each) \
    X(a_busy_target_serves_gets_and_atomics)       \
    X(atomics_stay_atomic_across_routes)           \
    X(a_lone_operation_needs_no_further_call)      \
    X(a_cpu_follows_its_kernels_on_one_channel)    \
    X(a_fetch_has_landed_when_it_returns)          \
    X(values_follow_signals_that_are_none)         \
    X(network_only_windows_map_nothing)            \
    X(private_memory_goes_by_proxy_and_says_why)   \
    X(split_teams_have_routes_of_their_own)        \
    X(a_freed_window_still_serves_a_slower_peer)   \
    X(a_leaving_rank_delivers_and_serves)          \
    X(windows_come_and_go_under_traffic)           \
    X(suspended_windows_come_back)                 \
    X(statistics_tell_kinds_and_routes_apart)      \
    X(statistics_count_waits_and_stalls)           \
    X(statistics_print_for_the_whole_team)
#define LOSS_CASES(X)                     \
    X(a_sender_dies_and_the_others_go_on) \
    X(operations_towards_a_dead_rank_name_it)
#define KILL_CASES(X) \
    X(kernels_outlive_a_killed_process) X(kernels_outlive_a_killed_process_by_proxy)
#define CPU_CASES(X)                                \
    X(a_direct_job_never_loads_libfabric)           \
    X(stopped_ranks_hold_up_no_others)              \
    X(a_silent_rank_is_named)                       \
    X(a_missing_libfabric_is_an_error_on_all_ranks) \
    X(a_bad_network_is_an_error_on_all_ranks)       \
    X(one_host_listens_on_loopback_alone)           \
    X(a_stranger_with_a_socket_disturbs_nothing)    \
    X(a_stranger_with_libfabric_disturbs_nothing)

#define DECLARE_CASE(name) void name(void);
#define LIST_CASE(name) CASE(name),

#ifdef __cplusplus
extern "C" {
#endif

PROXY_CASES(DECLARE_CASE)
LOSS_CASES(DECLARE_CASE)
KILL_CASES(DECLARE_CASE)
CPU_CASES(DECLARE_CASE)

void run(layout how, void (*body)(seat *s));
/* Collective: a seat in another team of the same rank, with channels of its own. */
seat seat_in(const seat *s, weft_team *team);

/* The kinds of memory that the rank's side reaches, by turns. */
int kinds(const seat *s);
weft_memory kind(const seat *s, int turn);
box box_of(const seat *s, weft_window *window);
/* These two are collective. */
box make_box(const seat *s, size_t bytes, weft_memory memory, bool network_only);
void drop_box(const seat *s, box b);
weft_paths paths_of(box b);

/* Bytes that depend on `seed` and their place, and are never 0. */
void fill(char *at, size_t bytes, uint64_t seed);
/* They are there, with MARGIN zeros on either side. Leaves them zero. */
#define MARGIN ((size_t)64)
void check_landed(char *at, size_t bytes, uint64_t seed);
uint64_t peek(const void *word);
/* A put goes to `next`, and one comes from `prev`, in a box that has room for them. */
void pass_on(const seat *s, box b, size_t bytes);
size_t room_for(size_t bytes);

/* Steps that ranks wait for without any call of the library. The number only grows. */
void announce(int step);
void await_step(int step);

#ifdef __cplusplus
}
#endif

#endif
