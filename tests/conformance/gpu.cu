/* The conformance suite in kernels, on every GPU of the host. */
#include "gpu.cuh"

static void gpu_threads()
{
    conform(__func__, on_gpus(1, ranks(3), WEFT_MEMORY_GPU, true));
}

static void gpu_processes()
{
    conform(__func__, on_gpus(ranks(2), 1, WEFT_MEMORY_GPU, true));
}

static void gpu_threads_in_processes()
{
    conform(__func__, on_gpus(2, 4, WEFT_MEMORY_DEFAULT, false));
}

static void skip_without_switch(const test_rank *me)
{
    weft_team *team = test_join_gpu(me, 0);
    weft_window_options options = {};
    options.multicast = WEFT_NEED_REQUIRED;
    weft_window *window;
    weft_status status = weft_window_alloc(team, 8, &options, &window);
    if (status == WEFT_UNSUPPORTED)
        test_skip(weft_last_error());
    CHECK_OK(status);
    weft_team_leave(team);
}

/* The others use a switch if there is one. This one says whether there was, or why not. */
static void gpu_processes_on_a_switch()
{
    setting how = on_gpus(ranks(2), 1, WEFT_MEMORY_GPU, false);
    how.needs_switch = true;
    test_ranks(how.processes, 1, skip_without_switch, nullptr);
    conform(__func__, how);
}

static void pinned_threads()
{
    conform(__func__, on_gpus(1, ranks(2), WEFT_MEMORY_PINNED, true));
}

static void pinned_with_cpu_ranks()
{
    setting how = on_gpus(2, 2, WEFT_MEMORY_DEFAULT, false);
    how.cpu_ranks_too = true;
    conform(__func__, how);
}

static void pinned_by_ring()
{
    setting how = on_gpus(1, 3, WEFT_MEMORY_PINNED, true);
    how.ring = how.cpu_ranks_too = true;
    conform(__func__, how);
}

static void by_variable(const char *name, setting how, weft_memory channels = WEFT_MEMORY_DEFAULT)
{
    how.by_variable = true;
    how.channel_memory = channels;
    conform(name, how);
}

static void network_gpu_threads()
{
    by_variable(__func__, on_gpus(1, 3, WEFT_MEMORY_GPU, true));
}

static void network_gpu_processes()
{
    by_variable(__func__, on_gpus(2, 1, WEFT_MEMORY_GPU, false));
}

static void network_pinned_threads()
{
    by_variable(__func__, on_gpus(1, 2, WEFT_MEMORY_PINNED, false));
}

static void network_gpu_window_on_pinned_channels()
{
    by_variable(__func__, on_gpus(1, 2, WEFT_MEMORY_GPU, false), WEFT_MEMORY_PINNED);
}

static void network_pinned_window_on_gpu_channels()
{
    by_variable(__func__, on_gpus(1, 2, WEFT_MEMORY_PINNED, false), WEFT_MEMORY_GPU);
}

static void between_hosts(const char *name, setting how)
{
    how.hosts = 2;
    /* Or GPU memory would be direct between them, on a host that has fabric handles. */
    setenv("WEFT_DISABLE", "fabric", 1);
    conform(name, how);
}

static void network_gpu_between_hosts()
{
    between_hosts(__func__, on_gpus(2, 2, WEFT_MEMORY_GPU, false));
}

static void network_pinned_between_hosts_with_cpu_ranks()
{
    setting how = on_gpus(2, 2, WEFT_MEMORY_PINNED, false);
    how.cpu_ranks_too = true;
    between_hosts(__func__, how);
}

static void network_gpu_window_on_direct_channels()
{
    setting how = on_gpus(1, 2, WEFT_MEMORY_GPU, false);
    how.network_window = true;
    conform(__func__, how);
}

static void network_channels_on_a_direct_gpu_window()
{
    setting how = on_gpus(1, 2, WEFT_MEMORY_GPU, false);
    how.network_channels = true;
    conform(__func__, how);
}

static void checked(const char *name, setting how, const char *seed)
{
    how.seed = seed;
    conform(name, how);
}

static void checked_gpu_threads()
{
    checked(__func__, on_gpus(1, 2, WEFT_MEMORY_GPU, false), "1");
}

static void checked_gpu_processes()
{
    checked(__func__, on_gpus(2, 1, WEFT_MEMORY_GPU, false), "3");
}

static void checked_pinned_with_cpu_ranks()
{
    setting how = on_gpus(1, 3, WEFT_MEMORY_PINNED, true);
    how.cpu_ranks_too = true;
    checked(__func__, how, "2");
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASE(gpu_threads),
                               CASE(gpu_processes),
                               CASE(gpu_threads_in_processes),
                               CASE(gpu_processes_on_a_switch),
                               CASE(pinned_threads),
                               CASE(pinned_with_cpu_ranks),
                               CASE(pinned_by_ring),
                               CASE(network_gpu_threads),
                               CASE(network_gpu_processes),
                               CASE(network_pinned_threads),
                               CASE(network_gpu_window_on_pinned_channels),
                               CASE(network_pinned_window_on_gpu_channels),
                               CASE(network_gpu_between_hosts),
                               CASE(network_pinned_between_hosts_with_cpu_ranks),
                               CASE(network_gpu_window_on_direct_channels),
                               CASE(network_channels_on_a_direct_gpu_window),
                               CASE(checked_gpu_threads),
                               CASE(checked_gpu_processes),
                               CASE(checked_pinned_with_cpu_ranks)};
    return test_gpu_main(argc, argv, cases, COUNT(cases));
}
