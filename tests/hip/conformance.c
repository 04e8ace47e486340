/* The conformance suite on the fake HIP's GPUs, and every operation from the host. */
#include "../conformance/cases.h"
#include "../conformance/host_calls.h"
#include "bed.h"

#include <stdlib.h>

static int prepare(int rank)
{
    CHECK_HIP(hipSetDevice(rank));
    return rank;
}

static void on(const char *words, const char *name, setting how)
{
    how.on_gpu = run_on_fake;
    how.prepare_gpu = prepare;
    fake_hip_start(NULL, words);
    conform(name, how);
}

static void hip_threads_in_processes(void)
{
    on("", __func__, (setting){.processes = 2, .threads = 2});
}

static void hip_5_pinned_with_cpu_ranks(void)
{
    on("version=5 pcie", __func__, (setting){.processes = 1, .threads = 3, .cpu_ranks_too = true});
}

static void hip_network(void)
{
    on("", __func__, (setting){.processes = 2, .threads = 1, .by_variable = true});
}

/* These GPUs see nothing of the NIC's until it has written their flush register. */
static void hip_mlx5_rc(void)
{
    on("", __func__,
       (setting){.processes = 1, .threads = 2, .nic = "rc", .stand_in = "", .by_variable = true});
}

static void hip_mlx5_dc(void)
{
    on("version=5", __func__,
       (setting){.processes = 2, .threads = 1, .nic = "dc", .stand_in = "", .by_variable = true});
}

static void refuse_the_nic(const test_rank *me)
{
    weft_window *window;
    weft_team *team = test_join(me, WEFT_GPU(prepare(me->rank)), 0);
    CHECK_FAILS(weft_window_alloc(team, 8, NULL, &window), WEFT_UNSUPPORTED,
                "HIP gives no register");
    weft_team_leave(team);
}

static void mlx5_needs_the_flush_register(void)
{
    test_use_nic("auto", "");
    fake_hip_start(NULL, "no_register");
    setenv("WEFT_ROUTE", "mlx5", 1);
    test_ranks(1, 2, refuse_the_nic, NULL);
}

static void finish(void *stream)
{
    CHECK_HIP(hipStreamSynchronize(stream));
}

static void issue_from_host(const test_rank *me)
{
    void *stream, *scratch;
    prepare(me->rank);
    weft_team *team = test_join(me, WEFT_GPU_CURRENT, 0);
    CHECK_HIP(hipHostMalloc(&scratch, 8 * (size_t)HOST_SCRATCH_WORDS, 0));
    CHECK_HIP(hipStreamCreateWithFlags(&stream, CU_NON_BLOCKING));
    try_host_calls((issuer){team, weft_now(), scratch, NULL});
    try_host_calls((issuer){team, weft_on(stream), scratch, finish});
    CHECK(fake_calls("hipModuleLaunchKernel") > 0);
    weft_team_leave(team);
}

static void host_calls(void)
{
    fake_hip_start(NULL, "");
    test_ranks(2, 2, issue_from_host, NULL);
}

static void network_host_calls(void)
{
    test_need_network();
    fake_hip_start(NULL, "version=5");
    setenv("WEFT_ROUTE", "proxy", 1);
    test_ranks(2, 1, issue_from_host, NULL);
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASE(hip_threads_in_processes),
                               CASE(hip_5_pinned_with_cpu_ranks),
                               CASE(hip_network),
                               CASE(hip_mlx5_rc),
                               CASE(hip_mlx5_dc),
                               CASE(mlx5_needs_the_flush_register),
                               CASE(host_calls),
                               CASE(network_host_calls)};
    return test_main(argc, argv, cases, COUNT(cases));
}
