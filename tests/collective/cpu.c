/* The collectives on CPU ranks. */
#include "collective/ground.h"
#include "properties.h"

#define RANDOM random_calls, random_mixtures

static void one_rank(void)
{
    PLAY((setting){0}, RANDOM, every_type_and_reduction, every_16_bit_pattern,
         plans_keep_their_promises, a_row_s_norm_is_the_same_in_any_batch, counts_wrap,
         bad_arguments_are_refused, shares_keep_to_their_capacity, experts_keep_to_their_capacity);
}

static void threads(void)
{
    const int sizes[] = {2, 3, 5, 8, 11};
    for (size_t i = 0; i < COUNT(sizes); i++)
        PLAY(((setting){.threads = sizes[i], .trials = 600 / sizes[i]}), RANDOM);
}

static void processes(void)
{
    PLAY((setting){.processes = 3}, RANDOM, a_rank_stalls_between_calls);
    PLAY(((setting){.processes = 2, .threads = 2}), RANDOM);
}

static void numbers_with_each_instruction_set(void)
{
    for (; wf_widest_vectors >= 0; wf_widest_vectors--)
        PLAY(((setting){.threads = 3, .seed = wf_widest_vectors}), RANDOM, every_type_and_reduction,
             every_16_bit_pattern, any_order_gives_all_the_same_bits,
             a_row_s_norm_is_the_same_in_any_batch);
}

static void large_sizes(void)
{
    PLAY(((setting){.threads = 3, .room = 6 << 20}), large_calls, a_model_s_mixture);
}

static void plans_and_bytes(void)
{
    PLAY((setting){.threads = 2}, bytes_match_their_formulas);
    PLAY((setting){.threads = 5}, plans_keep_their_promises, bytes_match_their_formulas,
         tokens_cross_once);
}

static void stalls_and_strands(void)
{
    PLAY((setting){.threads = 2}, a_rank_stalls_between_calls, strands_run_at_once);
    PLAY((setting){.threads = 4}, a_rank_stalls_between_calls, strands_run_at_once);
}

static void wraps(void)
{
    PLAY((setting){.threads = 3}, counts_wrap, stale_packets_are_not_taken);
}

static void failures(void)
{
    PLAY((setting){.processes = 2}, FAILURES);
    PLAY((setting){.threads = 4}, FAILURES);
}

static void teams(void)
{
    PLAY(((setting){.processes = 2, .threads = 2}), sets_outlast_a_suspension,
         two_teams_are_independent);
}

static void lose_ranks(setting how, int seeds)
{
    PLAY(how, a_rank_dies_between_calls);
    PLAY(how, a_rank_dies_among_experts);
    for (how.seed = 0; how.seed < seeds; how.seed++)
        PLAY(how, a_rank_dies_in_a_call);
}

static void deaths(void)
{
    lose_ranks((setting){.processes = 4}, 10);
    lose_ranks((setting){.processes = 2, .threads = 2}, 2);
}

static void proxy(void)
{
    PLAY(((setting){.threads = 2, .by_proxy = true}), RANDOM, strands_run_at_once);
    PLAY(((setting){.processes = 3, .by_proxy = true, .trials = 60}), RANDOM,
         a_rank_stalls_between_calls, bytes_match_their_formulas, tokens_cross_once, counts_wrap,
         stale_packets_are_not_taken);
}

static void proxy_failures(void)
{
    PLAY(((setting){.threads = 3, .by_proxy = true}), FAILURES);
    lose_ranks((setting){.processes = 3, .by_proxy = true}, 2);
}

static void mlx5_rc(void)
{
    PLAY(((setting){.processes = 3, .by_proxy = true, .nic = "rc", .trials = 60}), RANDOM,
         a_rank_stalls_between_calls, strands_run_at_once, counts_wrap);
}

static void mlx5_dc(void)
{
    PLAY(((setting){.threads = 5, .by_proxy = true, .nic = "dc", .trials = 30}), RANDOM,
         bytes_match_their_formulas, tokens_cross_once, stale_packets_are_not_taken);
}

static void mlx5_between_hosts(void)
{
    PLAY(((setting){.hosts = 2, .threads = 2, .nic = "auto", .trials = 30}), RANDOM,
         two_levels_spare_the_network);
}

static void mlx5_failures(void)
{
    PLAY(((setting){.threads = 3, .by_proxy = true, .nic = "rc"}), FAILURES);
    lose_ranks((setting){.processes = 3, .by_proxy = true, .nic = "rc"}, 2);
    lose_ranks((setting){.processes = 3, .by_proxy = true, .nic = "dc"}, 2);
}

static void hosts_in_runs(void)
{
    PLAY(((setting){.hosts = 2, .threads = 3, .trials = 90}), RANDOM, plans_keep_their_promises,
         large_calls_take_two_levels, two_levels_spare_the_network,
         any_order_gives_all_the_same_bits);
}

static void hosts_round_robin(void)
{
    PLAY(((setting){.hosts = 3, .threads = 2, .round_robin = true, .trials = 60}), RANDOM,
         two_levels_spare_the_network, a_rank_stalls_between_calls);
}

static void hosts_and_numbers(void)
{
    PLAY(((setting){.hosts = 2, .threads = 2}), every_type_and_reduction, large_calls,
         a_row_s_norm_is_the_same_in_any_batch, counts_wrap);
}

static void unequal_hosts(void)
{
    PLAY(((setting){.hosts = 2, .processes = 3, .trials = 60}), RANDOM, plans_keep_their_promises);
}

static void hosts_failures(void)
{
    PLAY(((setting){.hosts = 2, .threads = 2}), disagreements_name_both_values);
    lose_ranks((setting){.hosts = 2, .threads = 2}, 2);
}

/* Ten seeds in a row have each of the checker's tempers. */
static void checked(bool by_proxy)
{
    for (int seed = 1; seed <= 10; seed++) {
        setting how = {.processes = seed % 5 ? 1 : 2, .by_proxy = by_proxy, .check = seed};
        how.threads = (2 + seed % 3) / how.processes;
        how.trials = 36;
        how.largest = 6000;
        PLAY(how, RANDOM, seed % 2 ? stale_packets_are_not_taken : counts_wrap);
    }
}

static void checked_direct(void)
{
    checked(false);
}

static void checked_proxy(void)
{
    checked(true);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(one_rank),
                                      CASE(threads),
                                      CASE(processes),
                                      CASE(numbers_with_each_instruction_set),
                                      CASE(large_sizes),
                                      CASE(plans_and_bytes),
                                      CASE(stalls_and_strands),
                                      CASE(wraps),
                                      CASE(failures),
                                      CASE(teams),
                                      CASE(deaths),
                                      CASE(proxy),
                                      CASE(proxy_failures),
                                      CASE(mlx5_rc),
                                      CASE(mlx5_dc),
                                      CASE(mlx5_between_hosts),
                                      CASE(mlx5_failures),
                                      CASE(hosts_in_runs),
                                      CASE(hosts_round_robin),
                                      CASE(hosts_and_numbers),
                                      CASE(unequal_hosts),
                                      CASE(hosts_failures),
                                      CASE(checked_direct),
                                      CASE(checked_proxy)};
    return test_main(argc, argv, cases, COUNT(cases));
}
