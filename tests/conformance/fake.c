/* The conformance suite on the fake driver's GPUs, where the switch's paths run. The library's
 * kernels and the cases have multimem. This file's own operations stand for code that is built for
 * an older GPU, and has not. */
#define WF_PLATFORM "../../../tests/fake/platform.h"
#define FAKE_WITHOUT_MULTIMEM

#include "../fake/user.h"
#include "cases.h"
#include "host_calls.h"

#include <stdlib.h>

#define GPUS FAKE_HOST_GPUS

static int prepare(int rank)
{
    user_enter(rank);
    return rank;
}

static uint64_t run_with_switch(int number, shape form, stage s)
{
    uint64_t before = fake_multimem_accesses(), failed = run_on_fake(number, form, s);
    if (number == CASE_multicast_signals_reach_every_rank)
        CHECK(fake_multimem_accesses() > before);
    return failed;
}

static void with_switch(const char *name, int processes)
{
    fake_start(NULL);
    conform(name, (setting){.processes = processes,
                            .threads = GPUS / processes,
                            .on_gpu = run_with_switch,
                            .prepare_gpu = prepare,
                            .needs_switch = true});
}

static void switch_threads(void)
{
    with_switch(__func__, 1);
}

static void switch_processes(void)
{
    with_switch(__func__, GPUS);
}

static void switch_threads_in_processes(void)
{
    with_switch(__func__, 2);
}

static void no_switch(void)
{
    fake_start(&(fake_machine){.no_switch = true});
    conform(
        __func__,
        (setting){.processes = 1, .threads = GPUS, .on_gpu = run_on_fake, .prepare_gpu = prepare});
}

/* Here the GPUs' reduces and window signals go by the ring. */
static void pinned_with_cpu_ranks(void)
{
    fake_start(NULL);
    conform(__func__, (setting){.processes = 1,
                                .threads = 3,
                                .cpu_ranks_too = true,
                                .on_gpu = run_on_fake,
                                .prepare_gpu = prepare});
}

static void on_network(const char *name, setting how)
{
    how.on_gpu = run_on_fake;
    how.prepare_gpu = how.prepare_gpu ? how.prepare_gpu : prepare;
    fake_start(&(fake_machine){.nvml = how.one_domain ? FAKE_NVML_IN_DOMAIN : FAKE_NVML_NO_DOMAIN});
    conform(name, how);
}

static void network_gpu_threads(void)
{
    on_network(__func__, (setting){.processes = 1, .threads = 2, .by_variable = true});
}

static void network_pinned_with_cpu_ranks(void)
{
    on_network(__func__,
               (setting){.processes = 2, .threads = 1, .cpu_ranks_too = true, .by_variable = true});
}

/* Of three processes, the last is on the second host. */
static int prepare_on_hosts(int rank)
{
    fake_settle((fake_place){.host = rank / 2});
    return prepare(rank % 2);
}

static void between_hosts(const char *name, weft_memory window, weft_memory channels,
                          bool one_domain)
{
    on_network(name, (setting){.processes = 3,
                               .threads = 1,
                               .memory = window,
                               .prepare_gpu = prepare_on_hosts,
                               .hosts = 2,
                               .one_domain = one_domain,
                               .channel_memory = channels});
}

static void network_gpu_between_hosts(void)
{
    between_hosts(__func__, WEFT_MEMORY_GPU, WEFT_MEMORY_GPU, false);
}

/* In an NVLink domain, what is in GPU memory stays direct. */
static void network_pinned_window_in_a_domain(void)
{
    between_hosts(__func__, WEFT_MEMORY_PINNED, WEFT_MEMORY_GPU, true);
}

static void network_pinned_channels_in_a_domain(void)
{
    between_hosts(__func__, WEFT_MEMORY_GPU, WEFT_MEMORY_PINNED, true);
}

static void network_gpu_window_on_direct_channels(void)
{
    on_network(__func__, (setting){.processes = 1, .threads = 2, .network_window = true});
}

static void network_channels_on_a_direct_gpu_window(void)
{
    on_network(__func__, (setting){.processes = 1, .threads = 2, .network_channels = true});
}

static void of_two_kinds(const char *name, weft_memory window, weft_memory channels)
{
    on_network(name, (setting){.processes = 2,
                               .threads = 1,
                               .memory = window,
                               .by_variable = true,
                               .channel_memory = channels});
}

static void network_gpu_window_on_pinned_channels(void)
{
    of_two_kinds(__func__, WEFT_MEMORY_GPU, WEFT_MEMORY_PINNED);
}

static void network_pinned_window_on_gpu_channels(void)
{
    of_two_kinds(__func__, WEFT_MEMORY_PINNED, WEFT_MEMORY_GPU);
}

static void network_host_window_on_pinned_channels(void)
{
    of_two_kinds(__func__, WEFT_MEMORY_HOST, WEFT_MEMORY_PINNED);
}

static void checked_gpu_processes(void)
{
    on_network(__func__, (setting){.processes = 2, .threads = 1, .seed = "3"});
}

typedef struct bed {
    weft_team *team;
    weft_channel ch;
    weft_view view;
    uint64_t *data; /* HOST_SCRATCH_WORDS that the GPU reaches */
} bed;

static bed make_bed(const test_rank *me, weft_need for_channel, weft_need for_window)
{
    weft_channels *channels;
    weft_window *window;
    bed b = {.team = test_join(me, WEFT_GPU(prepare(me->rank)), 0)};
    CHECK_OK(weft_channels_create(b.team, &(weft_channels_options){.multicast = for_channel},
                                  &channels));
    CHECK_OK(weft_window_alloc(b.team, 1 << 20, &(weft_window_options){.multicast = for_window},
                               &window));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_GPU, &b.ch));
    CHECK_OK(weft_window_view(window, WEFT_SIDE_GPU, &b.view));
    CHECK_CU(cuMemHostAlloc((void **)&b.data, 8 * (size_t)HOST_SCRATCH_WORDS, 0));
    return b;
}

static void finish(void *stream)
{
    CHECK_CU(cuStreamSynchronize(stream));
}

static void issue_from_host(const test_rank *me)
{
    void *stream;
    bed b = make_bed(me, WEFT_NEED_PREFERRED, WEFT_NEED_PREFERRED);
    CHECK_EQ(weft_multicast_pointer(b.view) == NULL, getenv("WEFT_ROUTE") != NULL);
    CHECK_CU(cuStreamCreate(&stream, CU_NON_BLOCKING));
    try_host_calls((issuer){b.team, weft_now(), b.data, NULL});
    try_host_calls((issuer){b.team, weft_on(stream), b.data, finish});
    weft_team_leave(b.team);
}

static void host_calls(void)
{
    fake_start(NULL);
    test_ranks(2, GPUS / 2, issue_from_host, NULL);
}

static void network_host_calls(void)
{
    test_need_network();
    fake_start(NULL);
    setenv("WEFT_ROUTE", "proxy", 1);
    test_ranks(2, 1, issue_from_host, NULL);
}

/* The call succeeds, in so many multimem instructions. */
#define TAKES(accesses, call)                                  \
    do {                                                       \
        uint64_t before = fake_multimem_accesses();            \
        CHECK_OK(call);                                        \
        CHECK_EQ(fake_multimem_accesses() - before, accesses); \
    } while (0)

/* For each type, the instructions for 64 aligned bytes: of a sum, and of a minimum. */
static void count_reductions(const bed *b, bool switched)
{
    const uint8_t sizes[] = {4, 4, 8, 8, 2, 2, 4, 8, 1, 1};
    const uint8_t loads[][2] = {{16, 16}, {16, 16}, {8, 8}, {8, 8}, {4, 4},
                                {4, 4},   {4, 0},   {8, 0}, {4, 4}, {4, 4}};
    const uint8_t reduces[][2] = {{16, 16}, {16, 16}, {8, 8}, {8, 8}, {4, 0},
                                  {4, 0},   {4, 0},   {8, 0}, {0, 0}, {0, 0}};
    const weft_ref start = weft_at(b->view, 0);
    for (weft_type type = WEFT_U32; type <= WEFT_F8_E5M2; type++)
        for (weft_reduction op = WEFT_SUM; op <= WEFT_MIN; op++) {
            TAKES(switched * loads[type][op],
                  weft_host_multicast_load_reduce(weft_now(), b->ch, b->data, start,
                                                  64 / sizes[type], type, op, 0));
            TAKES(switched * reduces[type][op],
                  weft_host_multicast_reduce(weft_now(), b->ch, start, b->data, 64 / sizes[type],
                                             type, op, weft_no_signal(), 0));
        }
}

/* The argument says which of the channel and the window have a switch. */
static void count_instructions(const test_rank *me)
{
    const bool channel = *(const int *)me->argument & 1, window = *(const int *)me->argument & 2;
    const weft_when now = weft_now();
    bed b = make_bed(me, channel ? WEFT_NEED_REQUIRED : WEFT_NEED_DECLINED,
                     window ? WEFT_NEED_REQUIRED : WEFT_NEED_DECLINED);
    CHECK_EQ(weft_multicast_pointer(b.view) != NULL, window);
    CHECK_OK(weft_team_meet(b.team));
    if (me->rank == 0) {
        weft_ref word = weft_at(weft_pad(b.view), 0);
        count_reductions(&b, window);
        /* 1 and 2 bytes in software, then 4 and 8, a grid's 4095 of 16, and 4. */
        TAKES(window * 4098,
              weft_host_multicast_store(now, b.ch, weft_at(b.view, 1), (char *)b.data + 1, 65539,
                                        weft_no_signal(), 0));
        TAKES(window + channel, weft_host_multicast_store(now, b.ch, weft_at(b.view, 0), b.data, 16,
                                                          weft_signal_add(0, 1), 0));
        TAKES(channel, weft_host_multicast_notify(now, b.ch, weft_signal_set(1, 5), 0));
        TAKES(window, weft_host_multicast_notify(now, b.ch, weft_signal_add_at(word, 1), 0));
        uint64_t before = fake_multimem_accesses();
        CHECK_EQ(weft_host_barrier(now, b.ch, 0, WEFT_TRY), WEFT_AGAIN);
        CHECK_EQ(fake_multimem_accesses() - before, channel);
    }
    CHECK_OK(weft_team_meet(b.team));
    CHECK_OK(weft_host_wait(now, b.ch, 0, 0, WEFT_EQ, 1, NULL, WEFT_TRY));
    CHECK_OK(weft_host_wait(now, b.ch, 0, 1, WEFT_EQ, 5, NULL, WEFT_TRY));
    CHECK_OK(weft_host_barrier(now, b.ch, 0, 0));
    weft_team_leave(b.team);
}

static void the_switch_does_all_that_it_can(void)
{
    for (int which = 1; which <= 3; which++) {
        fake_start(NULL);
        test_ranks(1, 3, count_instructions, &which);
    }
}

/* Each rank uses the switch in every other round. */
static void mix_builds(const test_rank *me)
{
    const weft_group g = weft_thread();
    const weft_signal add = weft_signal_add(0, 1);
    bed b = make_bed(me, WEFT_NEED_REQUIRED, WEFT_NEED_REQUIRED);
    weft_ref sum = weft_at(b.view, 0);
    for (uint64_t round = 1; round <= 20; round++) {
        bool old = (round + (uint64_t)me->rank) % 2;
        uint64_t total = 0;
        *b.data = 1;
        CHECK_OK(old ? weft_multicast_reduce(g, b.ch, sum, b.data, 1, WEFT_U64, WEFT_SUM, add)
                     : weft_host_multicast_reduce(weft_now(), b.ch, sum, b.data, 1, WEFT_U64,
                                                  WEFT_SUM, add, 0));
        CHECK_OK(weft_wait_more(g, b.ch, WEFT_ANY, 0, GPUS));
        CHECK_OK(weft_multicast_load_reduce(g, b.ch, &total, sum, 1, WEFT_U64, WEFT_SUM));
        CHECK_EQ(total, round * GPUS * GPUS);
        CHECK_OK(old ? weft_barrier(g, b.ch, 0) : weft_host_barrier(weft_now(), b.ch, 0, 0));
    }
    weft_team_leave(b.team);
}

static void older_code_works_beside_the_switch(void)
{
    fake_start(NULL);
    test_ranks(1, GPUS, mix_builds, NULL);
}

static void signal_among_planes(const test_rank *me)
{
    const weft_when now = weft_now();
    const weft_signal none = weft_no_signal();
    bed b = make_bed(me, WEFT_NEED_REQUIRED, WEFT_NEED_REQUIRED);
    weft_ref word = weft_at(b.view, 0);
    *b.data = 7;
    CHECK_FAILS(weft_host_multicast_reduce(now, b.ch, word, b.data, 1, WEFT_U64, WEFT_SUM, none, 0),
                WEFT_UNSUPPORTED, "not known to be atomic");
    CHECK_EQ(weft_multicast_notify(weft_thread(), b.ch, weft_signal_add_at(word, 1)),
             WEFT_UNSUPPORTED);
    CHECK_EQ(weft_multicast_reduce(weft_thread(), b.ch, word, b.data, 1, WEFT_U64, WEFT_SUM, none),
             WEFT_UNSUPPORTED);
    CHECK_OK(weft_host_multicast_notify(now, b.ch, weft_signal_add(0, 1), 0));
    CHECK_OK(weft_host_wait(now, b.ch, WEFT_ANY, 0, WEFT_EQ, GPUS, NULL, 0));
    CHECK_OK(weft_host_notify(now, b.ch, 0, weft_signal_add(1, 1), 0));
    CHECK_OK(weft_host_barrier(now, b.ch, 0, 0));
    if (me->rank == 1)
        CHECK_OK(weft_host_multicast_reduce(now, b.ch, word, b.data, 1, WEFT_U64, WEFT_SUM,
                                            weft_signal_set(1, 100), WEFT_SINGLE_WRITER));
    CHECK_OK(weft_host_wait(now, b.ch, 1, 1, WEFT_EQ, 100, NULL, 0));
    CHECK_EQ(*(uint64_t *)weft_pointer(b.view, me->rank), 7);
    weft_team_leave(b.team);
}

static void gpus_that_are_not_atomic_with_each_other(void)
{
    fake_start(&(fake_machine){.no_peer_atomics = true});
    test_ranks(1, GPUS, signal_among_planes, NULL);
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASE(switch_threads),
                               CASE(switch_processes),
                               CASE(switch_threads_in_processes),
                               CASE(no_switch),
                               CASE(pinned_with_cpu_ranks),
                               CASE(network_gpu_threads),

                               CASE(network_pinned_with_cpu_ranks),
                               CASE(network_gpu_between_hosts),

                               CASE(network_pinned_window_in_a_domain),
                               CASE(network_pinned_channels_in_a_domain),
                               CASE(network_gpu_window_on_direct_channels),
                               CASE(network_channels_on_a_direct_gpu_window),
                               CASE(network_gpu_window_on_pinned_channels),
                               CASE(network_pinned_window_on_gpu_channels),
                               CASE(network_host_window_on_pinned_channels),
                               CASE(checked_gpu_processes),
                               CASE(host_calls),
                               CASE(network_host_calls),
                               CASE(the_switch_does_all_that_it_can),
                               CASE(older_code_works_beside_the_switch),
                               CASE(gpus_that_are_not_atomic_with_each_other)};
    return test_main(argc, argv, cases, COUNT(cases));
}
