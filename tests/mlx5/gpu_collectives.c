/* The collectives on the mlx5 route, on real GPUs. */
#include "../collective/properties.h"

#include <stdlib.h>

#define RANDOM random_calls, usual_calls, random_mixtures
#define ON_GPU(...)                                                        \
    ((setting){.gpu = &real_gpu,                                           \
               .stand_in = getenv("TEST_NIC") ? NULL : "pinned_doorbells", \
               __VA_ARGS__})

static void rc(void)
{
    PLAY(ON_GPU(.threads = 3, .by_proxy = true, .nic = "rc", .trials = 45), RANDOM, a_graph_replays,
         sets_outlast_a_suspension);
}

static void dc(void)
{
    PLAY(ON_GPU(.threads = 3, .by_proxy = true, .nic = "dc", .trials = 45), RANDOM,
         disagreements_name_both_values);
}

static void first_launches(void)
{
    PLAY(ON_GPU(.threads = 2, .by_proxy = true, .nic = "auto", .host_calls_only = true),
         first_launches_pass_a_spinning_kernel);
}

static void hosts(void)
{
    /* Or GPU memory would be direct between them, on a host that has fabric handles. */
    setenv("WEFT_DISABLE", "fabric", 1);
    PLAY(ON_GPU(.hosts = 2, .threads = 2, .nic = "dc", .trials = 30), RANDOM,
         two_levels_spare_the_network);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(rc), CASE(dc), CASE(first_launches), CASE(hosts)};
    /* Otherwise streams share hardware queues, and one rank's kernel waits behind another's. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    return test_main(argc, argv, cases, COUNT(cases));
}
