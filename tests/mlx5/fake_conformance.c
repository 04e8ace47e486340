/* The conformance suite on the mlx5 route, from the fake driver's GPUs. */
#include "../conformance/cases.h"
#include "../fake/user.h"

static int prepare(int rank)
{
    user_enter(rank);
    return rank;
}

static void on_fake(const char *name, fake_machine machine, setting how)
{
    machine.nvml = FAKE_NVML_NO_DOMAIN;
    fake_start(&machine);
    how.on_gpu = run_on_fake;
    how.prepare_gpu = prepare;
    how.processes += !how.processes;
    how.threads += !how.threads;
    conform(name, how);
}

#define SETTING(name, ...)                                                             \
    static void name(void)                                                             \
    {                                                                                  \
        on_fake(#name, (fake_machine){.orders_writes = true}, (setting){__VA_ARGS__}); \
    }

SETTING(mlx5_rc_gpus, .threads = 2, .nic = "rc", .stand_in = "", .by_variable = true)
SETTING(mlx5_dc_gpus_whose_cpus_ring, .processes = 2, .nic = "dc,cpu-doorbell,host-queues",
        .stand_in = "", .by_variable = true)
SETTING(mlx5_pinned_with_cpu_ranks, .threads = 3, .cpu_ranks_too = true, .nic = "rc",
        .stand_in = "", .by_variable = true)
SETTING(mlx5_gpu_window_on_direct_channels, .threads = 2, .nic = "rc", .stand_in = "",
        .network_window = true)
SETTING(mlx5_gpu_window_on_pinned_channels, .threads = 2, .nic = "dc", .stand_in = "",
        .memory = WEFT_MEMORY_GPU, .channel_memory = WEFT_MEMORY_PINNED, .by_variable = true)

static void mlx5_gpus_that_reorder_writes(void)
{
    on_fake(__func__, (fake_machine){0},
            (setting){.threads = 2, .nic = "rc", .stand_in = "weak_gpu", .by_variable = true});
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASE(mlx5_rc_gpus),
                               CASE(mlx5_dc_gpus_whose_cpus_ring),
                               CASE(mlx5_pinned_with_cpu_ranks),
                               CASE(mlx5_gpu_window_on_direct_channels),
                               CASE(mlx5_gpu_window_on_pinned_channels),
                               CASE(mlx5_gpus_that_reorder_writes)};
    return test_main(argc, argv, cases, COUNT(cases));
}
