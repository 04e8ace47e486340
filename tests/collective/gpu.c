/* The collectives on real GPUs. Starting CUDA is slow, so a team checks several properties. */
#include "properties.h"

#include <stdlib.h>

#define RANDOM random_calls, usual_calls, random_mixtures
#define ON_GPU(...) ((setting){.gpu = &real_gpu, __VA_ARGS__})

static void one_rank(void)
{
    PLAY(ON_GPU(.trials = 60), RANDOM, every_16_bit_pattern);
}

static void two_threads(void)
{
    PLAY(ON_GPU(.threads = 2, .trials = 600, .largest = 100000, .room = 8 << 20), RANDOM,
         strands_run_at_once, large_calls, large_norms, buffers_in_shared_memory);
}

static void five_threads(void)
{
    PLAY(ON_GPU(.threads = 5, .trials = 240), RANDOM, a_rank_stalls_between_calls,
         bytes_match_their_formulas, tokens_cross_once);
}

static void eight_threads(void)
{
    PLAY(ON_GPU(.threads = 8, .trials = 240, .room = 8 << 20), RANDOM, large_calls,
         a_model_s_mixture, a_row_s_norm_is_the_same_in_any_batch);
}

static void processes(void)
{
#ifdef WITHOUT_SUSPENSION
    PLAY(ON_GPU(.processes = 2, .trials = 60), RANDOM);
#else
    PLAY(ON_GPU(.processes = 2, .trials = 60), RANDOM, sets_outlast_a_suspension,
         a_failure_outlasts_a_suspension);
#endif
}

static void numbers(void)
{
    PLAY(ON_GPU(.threads = 3), every_type_and_reduction, every_16_bit_pattern,
         any_order_gives_all_the_same_bits, a_row_s_norm_is_the_same_in_any_batch);
}

static void graphs_and_wraps(void)
{
    PLAY(ON_GPU(.threads = 3), a_graph_replays, counts_wrap, stale_packets_are_not_taken,
         two_teams_are_independent);
}

static void first_launches(void)
{
    PLAY(ON_GPU(.threads = 2, .host_calls_only = true), first_launches_pass_a_spinning_kernel);
}

static void failures(void)
{
    PLAY(ON_GPU(.threads = 3), plans_keep_their_promises, FAILURES);
}

/* The process dies with no kernel running. */
static void a_death(void)
{
    PLAY(ON_GPU(.processes = 2), a_rank_dies_between_calls);
}

static void with_cpu_ranks(void)
{
    PLAY(ON_GPU(.threads = 3, .cpu_ranks_too = true), RANDOM,
         a_row_s_norm_is_the_same_in_any_batch);
}

static void proxy(void)
{
    PLAY(ON_GPU(.threads = 3, .by_proxy = true, .trials = 90), RANDOM, a_graph_replays);
}

static void hosts(void)
{
    /* Or GPU memory would be direct between them, on a host that has fabric handles. */
    setenv("WEFT_DISABLE", "fabric", 1);
    PLAY(ON_GPU(.hosts = 2, .threads = 2, .trials = 60), RANDOM, two_levels_spare_the_network);
}

static void checked(void)
{
    PLAY(ON_GPU(.threads = 2, .check = 1, .trials = 18, .largest = 3000), random_calls,
         random_mixtures);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(one_rank),  CASE(two_threads), CASE(five_threads),     CASE(eight_threads),
        CASE(processes), CASE(numbers),     CASE(graphs_and_wraps), CASE(first_launches),
        CASE(failures),  CASE(a_death),     CASE(with_cpu_ranks),   CASE(proxy),
        CASE(hosts),     CASE(checked)};
    /* Otherwise streams share hardware queues, and one rank's kernel waits behind another's. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    return test_main(argc, argv, cases, COUNT(cases));
}
