/* The conformance suite on the mlx5 route, from CPU threads. */
#include "../conformance/cases.h"
#include "../conformance/host_calls.h"
#include "harness.h"

#include <stdlib.h>

#define SETTING(name, ...)                      \
    static void name(void)                      \
    {                                           \
        conform(#name, (setting){__VA_ARGS__}); \
    }

SETTING(mlx5_rc_threads, .processes = 1, .threads = 3, .nic = "rc", .by_variable = true)
SETTING(mlx5_dc_threads, .processes = 1, .threads = 5, .nic = "dc", .by_variable = true)
SETTING(mlx5_rc_processes, .processes = 2, .threads = 1, .nic = "rc", .by_variable = true)
SETTING(mlx5_dc_processes, .processes = 2, .threads = 1, .nic = "dc", .by_variable = true)
SETTING(mlx5_between_hosts, .processes = 2, .threads = 2, .hosts = 2, .nic = "rc")
SETTING(mlx5_small_messages_on_roce, .processes = 1, .threads = 2, .nic = "dc",
        .stand_in = "roce,max_msg_sz=1000", .by_variable = true)
SETTING(mlx5_without_4_byte_atomics, .processes = 1, .threads = 2, .nic = "rc",
        .stand_in = "no_masked_atomics", .by_variable = true)
SETTING(mlx5_window_on_direct_channels, .processes = 1, .threads = 3, .nic = "dc",
        .network_window = true)
SETTING(mlx5_channels_on_a_direct_window, .processes = 1, .threads = 3, .nic = "rc",
        .network_channels = true)
SETTING(mlx5_channels_on_a_window_by_proxy, .processes = 1, .threads = 2, .nic = "rc",
        .stand_in = "no_odp", .network_window = true, .network_channels = true, .sparse = true)

static void issue_from_host(const test_rank *me)
{
    uint64_t scratch[HOST_SCRATCH_WORDS];
    weft_team *team = test_join(me, WEFT_GPU_NONE, 0);
    try_host_calls((issuer){team, weft_now(), scratch, NULL});
    weft_team_leave(team);
}

static void mlx5_host_calls(void)
{
    test_use_nic("auto", NULL);
    setenv("WEFT_ROUTE", "mlx5", 1);
    test_ranks(1, 3, issue_from_host, NULL);
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASE(mlx5_rc_threads),
                               CASE(mlx5_dc_threads),
                               CASE(mlx5_rc_processes),
                               CASE(mlx5_dc_processes),
                               CASE(mlx5_between_hosts),
                               CASE(mlx5_small_messages_on_roce),
                               CASE(mlx5_without_4_byte_atomics),
                               CASE(mlx5_window_on_direct_channels),
                               CASE(mlx5_channels_on_a_direct_window),
                               CASE(mlx5_channels_on_a_window_by_proxy),
                               CASE(mlx5_host_calls)};
    return test_main(argc, argv, cases, COUNT(cases));
}
