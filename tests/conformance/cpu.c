/* The conformance suite on CPU ranks. `conformance --job` is one rank of the job that started it.
 */
#include "cases.h"
#include "harness.h"
#include "host_calls.h"

#include <string.h>

static void threads(void)
{
    conform(__func__, (setting){.processes = 1, .threads = 3});
}

static void processes(void)
{
    conform(__func__, (setting){.processes = 2, .threads = 1});
}

static void threads_in_processes(void)
{
    conform(__func__, (setting){.processes = 3, .threads = 3});
}

static void threads_by_ring(void)
{
    conform(__func__, (setting){.processes = 1, .threads = 3, .ring = true});
}

static void processes_by_ring(void)
{
    conform(__func__, (setting){.processes = 2, .threads = 1, .ring = true});
}

static void network_threads(void)
{
    conform(__func__, (setting){.processes = 1, .threads = 3, .by_variable = true});
}

static void network_processes(void)
{
    conform(__func__, (setting){.processes = 2, .threads = 1, .by_variable = true});
}

static void network_between_hosts(void)
{
    conform(__func__, (setting){.processes = 3, .threads = 1, .hosts = 2});
}

static void network_between_hosts_of_threads(void)
{
    conform(__func__, (setting){.processes = 2, .threads = 2, .hosts = 2});
}

static void network_window_on_direct_channels(void)
{
    conform(__func__, (setting){.processes = 1, .threads = 3, .network_window = true});
}

static void network_channels_on_a_direct_window(void)
{
    conform(__func__, (setting){.processes = 3, .threads = 1, .network_channels = true});
}

static void checked_threads(void)
{
    conform(__func__, (setting){.processes = 1, .threads = 3, .seed = "1"});
}

/* With no pointers, so that each rank's clerk moves its own bytes. */
static void checked_processes(void)
{
    conform(__func__, (setting){.processes = 2, .threads = 1, .by_variable = true, .seed = "8"});
}

static void checked_mistakes(void)
{
    conform(__func__, (setting){.processes = 1, .threads = 2, .seed = "5", .mistakes = true});
}

static void issue_from_host(const test_rank *me)
{
    uint64_t scratch[HOST_SCRATCH_WORDS];
    weft_team *team = test_join(me, WEFT_GPU_NONE, 0);
    try_host_calls((issuer){team, weft_now(), scratch, NULL});

    weft_channels *channels;
    weft_channel ch;
    CHECK_OK(weft_channels_create(team, NULL, &channels));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_CPU, &ch));
    CHECK_FAILS(weft_host_quiet(weft_on(NULL), ch, 0), WEFT_INVALID, "WEFT_SIDE_GPU");
    weft_team_leave(team);
}

static void host_calls(void)
{
    test_ranks(2, 2, issue_from_host, NULL);
}

static void network_host_calls(void)
{
    test_need_network();
    test_spread(2);
    test_ranks(2, 2, issue_from_host, NULL);
}

/* Each rank's memory starts `step` bytes further into a line than that of the rank before. */
static void multicast_when_skewed(const test_rank *me)
{
    const uint64_t step = *(const uint64_t *)me->argument, count = 50;
    const weft_group g = weft_thread();
    _Alignas(16) uint32_t memory[64] = {0};
    uint32_t data[50], *mine = memory + 1 + step * (uint64_t)me->rank / 4;
    weft_team *team = test_join(me, WEFT_GPU_NONE, 0);
    weft_channels *channels;
    weft_window *window;
    weft_channel ch;
    weft_view view;
    CHECK_OK(weft_channels_create(team, NULL, &channels));
    CHECK_OK(weft_window_register(team, mine, sizeof data, NULL, &window));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_CPU, &ch));
    CHECK_OK(weft_window_view(window, WEFT_SIDE_CPU, &view));
    for (uint32_t i = 0; i < count; i++)
        data[i] = i + (uint32_t)me->rank;
    weft_ref start = weft_at(view, 0);
    CHECK_OK(
        weft_multicast_reduce(g, ch, start, data, count, WEFT_U32, WEFT_MAX, weft_no_signal()));
    CHECK_OK(weft_barrier(g, ch, 0));
    CHECK_OK(weft_multicast_load_reduce(g, ch, data, start, count, WEFT_U32, WEFT_SUM));
    for (uint32_t i = 0; i < count; i++)
        CHECK_EQ(data[i], 3 * (i + 2));
    CHECK(mine[-1] == 0 && mine[count] == 0);
    CHECK_EQ(weft_multicast_load_reduce(g, ch, memory, start, 1, WEFT_U64, WEFT_SUM),
             WEFT_MISALIGNED);
    CHECK_OK(weft_team_meet(team));
    weft_team_leave(team);
}

static void multicast_in_registered_memory(void)
{
    for (uint64_t step = 0; step <= 8; step += 4)
        test_ranks(1, 3, multicast_when_skewed, &step);
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASE(threads),
                               CASE(processes),
                               CASE(threads_in_processes),
                               CASE(threads_by_ring),
                               CASE(processes_by_ring),
                               CASE(network_threads),
                               CASE(network_processes),
                               CASE(network_between_hosts),
                               CASE(network_between_hosts_of_threads),
                               CASE(network_window_on_direct_channels),
                               CASE(network_channels_on_a_direct_window),
                               CASE(checked_threads),
                               CASE(checked_processes),
                               CASE(checked_mistakes),
                               CASE(host_calls),
                               CASE(network_host_calls),
                               CASE(multicast_in_registered_memory)};
    const test_case job = {"job", conform_in_job};
    if (argc == 2 && strcmp(argv[1], "--job") == 0)
        return test_main(1, argv, &job, 1);
    return test_main(argc, argv, cases, COUNT(cases));
}
