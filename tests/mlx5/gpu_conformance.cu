/* The conformance suite on the mlx5 route, in kernels. */
#include "../conformance/gpu.cuh"

static void forced(const char *name, setting how, const char *nic, const char *stand_in)
{
    how.by_variable = true;
    how.nic = nic;
    how.stand_in = stand_in;
    conform(name, how);
}

/* A real NIC's doorbell is mapped as I/O memory, which the software NIC's cannot be. */
static const char *with_gpu_doorbell()
{
    return getenv("TEST_NIC") ? nullptr : "pinned_doorbells";
}

static void mlx5_rc_gpu_threads()
{
    forced(__func__, on_gpus(1, ranks(2), WEFT_MEMORY_GPU, true), "rc", with_gpu_doorbell());
}

static void mlx5_dc_gpu_threads()
{
    forced(__func__, on_gpus(1, ranks(3), WEFT_MEMORY_GPU, false), "dc", with_gpu_doorbell());
}

static void mlx5_gpu_processes_whose_cpus_ring()
{
    forced(__func__, on_gpus(ranks(2), 1, WEFT_MEMORY_GPU, false), "dc,cpu-doorbell", nullptr);
}

static void mlx5_pinned_with_cpu_ranks()
{
    setting how = on_gpus(1, 3, WEFT_MEMORY_PINNED, true);
    how.cpu_ranks_too = true;
    forced(__func__, how, "rc,host-queues", with_gpu_doorbell());
}

static void mlx5_gpu_between_hosts()
{
    setting how = on_gpus(2, 2, WEFT_MEMORY_GPU, false);
    how.hosts = 2;
    how.nic = "rc";
    /* Or GPU memory would be direct between them, on a host that has fabric handles. */
    setenv("WEFT_DISABLE", "fabric", 1);
    conform(__func__, how);
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASE(mlx5_rc_gpu_threads), CASE(mlx5_dc_gpu_threads),
                               CASE(mlx5_gpu_processes_whose_cpus_ring),
                               CASE(mlx5_pinned_with_cpu_ranks), CASE(mlx5_gpu_between_hosts)};
    return test_gpu_main(argc, argv, cases, COUNT(cases));
}
