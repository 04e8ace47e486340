/* Fabric handles, on one host and across an NVLink domain; and GPUs that a process cannot see. */
#include "bed.h"

#include <stdlib.h>

static const char *reason;

static void span(const seat *s)
{
    weft_channels *channels;
    weft_team_peer peer = {0};
    CHECK_OK(weft_team_query_peer(s->team, s->size - 1, &peer));
    CHECK(peer.host == s->size / 2 && peer.route == WEFT_ROUTE_DIRECT);
    CHECK_OK(weft_channels_create(
        s->team, &(weft_channels_options){.window_signals = WEFT_NEED_REQUIRED}, &channels));
    for (weft_need need = WEFT_NEED_DEFAULT; need <= WEFT_NEED_REQUIRED; need++) {
        weft_window *window = window_with(s, 3 * UNIT, need, 0);
        CHECK_EQ(paths_of(s, window).sharing, WEFT_SHARING_FABRIC);
        prove(s, channels, window);
        drop(s, window);
    }
}

static void sixteen_gpus_on_two_hosts_are_direct(void)
{
    run_on_fake((layout){.hosts = 2, .processes = 16, .hidden = true}, span);
    run_on_fake((layout){.hosts = 2, .processes = 2, .threads = 8}, span);
}

/* With WEFT_ROUTE=direct the window was refused, and otherwise it crosses hosts by proxy. */
static void check_indirect(const seat *s, weft_status status, weft_window *const *window,
                           const char *why)
{
    if (getenv("WEFT_ROUTE")) {
        CHECK_FAILS(status, WEFT_UNSUPPORTED, why);
        CHECK_OK(weft_team_meet(s->team));
        return;
    }
    CHECK_OK(status);
    CHECK_HAS(paths_of(s, *window).no_direct, why);
    CHECK_EQ(peer_of(*window, s->size - 1 - s->rank).route, WEFT_ROUTE_PROXY);
    drop(s, *window);
}

static void ask_for_the_unshareable(const seat *s)
{
    weft_window *window;
    weft_window_options options = wanting(0, WEFT_NEED_DECLINED);
    uint64_t base;
    check_indirect(s, weft_window_alloc(s->team, 64, &options, &window), &window, "is declined");
    options = (weft_window_options){.memory = WEFT_MEMORY_PINNED};
    check_indirect(s, weft_window_alloc(s->team, 64, &options, &window), &window,
                   "this is pinned memory");
    check_indirect(s, weft_window_register(s->team, &base, 8, NULL, &window), &window,
                   "only GPU memory has fabric handles");
    CHECK_CU(cuMemAlloc(&base, 64));
    check_indirect(s, weft_window_register(s->team, (void *)base, 64, NULL, &window), &window,
                   "only virtual memory has fabric handles");
    CHECK_CU(cuMemFree(base));
    user_memory memory = user_map(s->gpu, UNIT, CU_HANDLE_FD);
    check_indirect(s, weft_window_register(s->team, (void *)memory.base, 64, NULL, &window),
                   &window, "create it with CU_MEM_HANDLE_TYPE_FABRIC");
    user_unmap(memory);
}

static void memory_without_fabric_handles_goes_by_proxy(void)
{
    test_need_network();
    run_on_fake((layout){.hosts = 2, .processes = 2}, ask_for_the_unshareable);
}

static void such_memory_is_refused_if_all_must_be_direct(void)
{
    setenv("WEFT_ROUTE", "direct", 1);
    run_on_fake((layout){.hosts = 2, .processes = 2}, ask_for_the_unshareable);
}

static void be_refused(const seat *s)
{
    weft_window *window;
    check_indirect(s, weft_window_alloc(s->team, 64, NULL, &window), &window, reason);
}

static void refused(fake_machine machine, fake_place last, const char *why)
{
    reason = why;
    run_on_fake((layout){.hosts = 2, .processes = 4, .machine = machine, .last = last}, be_refused);
}

static void the_domain_the_clique_and_imex_are_checked(void)
{
    const fake_machine healthy = {0};
    const fake_place alike = {0};
    setenv("WEFT_ROUTE", "direct", 1);
    refused(healthy, (fake_place){.clique = 1}, "rank 3's GPU is in clique");
    refused(healthy, (fake_place){.cluster = 1}, "ranks 0 and 3 are in different NVLink domains");
    refused(healthy, (fake_place){.channel = FAKE_NO_CHANNEL},
            "rank 3: fabric handles are advertised but refused");
    refused(healthy, (fake_place){.channel = 1}, "all ranks need the same IMEX channel");
    refused((fake_machine){.fabric = FAKE_FABRIC_ABSENT}, alike, "has no fabric handles");
    refused((fake_machine){.nvml = FAKE_NVML_NO_DOMAIN}, alike, "in no NVLink domain");
    refused((fake_machine){.nvml = FAKE_NVML_NO_CLUSTER}, alike, "in no NVLink domain");
    refused((fake_machine){.nvml = FAKE_NVML_TRAINING}, alike, "has not joined its NVLink fabric");
    refused((fake_machine){.nvml = FAKE_NVML_FAILED}, alike, "has not joined its NVLink fabric");
    refused((fake_machine){.nvml = FAKE_NVML_UNAVAILABLE}, alike, "nvmlInit failed");
}

static void outside_a_domain_gpu_memory_goes_by_proxy(void)
{
    test_need_network();
    refused((fake_machine){.nvml = FAKE_NVML_NO_DOMAIN}, (fake_place){0}, "in no NVLink domain");
    refused((fake_machine){0}, (fake_place){.channel = 1}, "the same IMEX channel");
}

static void lack_peer_access(const seat *s)
{
    weft_window *window;
    weft_window_options options = {.memory = WEFT_MEMORY_GPU};
    check_indirect(s, weft_window_alloc(s->team, 64, &options, &window), &window,
                   "have no peer access");
}

static void gpus_without_peer_access_go_by_proxy(void)
{
    test_need_network();
    run_on_fake((layout){.threads = 2, .machine.no_peer_access = true}, lack_peer_access);
}

static void choose(const seat *s)
{
    static const weft_sharing wanted[] = {[WEFT_NEED_DEFAULT] = WEFT_SHARING_DESCRIPTORS,
                                          [WEFT_NEED_REQUIRED] = WEFT_SHARING_FABRIC,
                                          [WEFT_NEED_DECLINED] = WEFT_SHARING_DESCRIPTORS,
                                          [WEFT_NEED_PREFERRED] = WEFT_SHARING_FABRIC};
    for (size_t need = 0; need < COUNT(wanted); need++) {
        weft_window *window = window_with(s, 64, WEFT_NEED_REQUIRED, (weft_need)need);
        CHECK_EQ(paths_of(s, window).sharing, wanted[need]);
        prove_alone(s, window);
    }
    /* It has no descriptor, so by default it goes by its fabric handle. */
    weft_window *window;
    user_memory memory = user_map(s->gpu, UNIT, CU_HANDLE_FABRIC);
    CHECK_OK(weft_window_register(s->team, (void *)memory.base, 64, NULL, &window));
    CHECK_EQ(paths_of(s, window).sharing, WEFT_SHARING_FABRIC);
    prove_alone(s, window);
    drop(s, window);
    user_unmap(memory);
    memory = user_map(s->gpu, UNIT, 0);
    CHECK_FAILS(weft_window_register(s->team, (void *)memory.base, 64, NULL, &window),
                WEFT_UNSUPPORTED, "not exportable");
    user_unmap(memory);
}

static void one_host_can_have_them_too(void)
{
    setenv("WEFT_ROUTE", "direct", 1);
    run_on_fake((layout){.processes = 2, .threads = 2}, choose);
}

static void fall_back(const seat *s)
{
    weft_window_options options = wanting(0, WEFT_NEED_REQUIRED);
    weft_window *window;
    CHECK(weft_window_alloc(s->team, 64, &options, &window) != WEFT_OK);
    CHECK_HAS(weft_last_error(), reason);
    window = window_with(s, 64, WEFT_NEED_REQUIRED, WEFT_NEED_PREFERRED);
    weft_paths paths = paths_of(s, window);
    CHECK_EQ(paths.sharing, WEFT_SHARING_DESCRIPTORS);
    CHECK_HAS(paths.no_fabric, reason);
    prove_alone(s, window);
    void *alone;
    CHECK_OK(weft_memory_alloc(WEFT_MEMORY_GPU, WEFT_GPU_CURRENT, 64, &alone));
    CHECK_OK(weft_memory_free(alone));
}

static void advertised_and_refused_means_descriptors(void)
{
    reason = "IMEX";
    run_on_fake((layout){.processes = 2, .machine.fabric = FAKE_FABRIC_REFUSED}, fall_back);
    run_on_fake((layout){.processes = 2, .threads = 2, .last.channel = FAKE_NO_CHANNEL}, fall_back);
    run_on_fake((layout){.processes = 3, .last.channel = 1}, fall_back);
    reason = "WEFT_DISABLE names fabric";
    setenv("WEFT_DISABLE", "fabric", 1);
    run_on_fake((layout){.processes = 2}, fall_back);
}

/* Rank 0 decides votes, but the others retire windows without it. */
static void outlive_rank_0(const seat *s)
{
    weft_team *team = test_join(s->me, WEFT_GPU_CURRENT, 0);
    weft_window *window = window_of(team, 64);
    uint64_t id = id_of(window);
    if (s->rank == 0)
        weft_team_leave(team);
    if (s->rank == 1) {
        weft_window_free(window);
        CHECK_FAILS(weft_team_reclaim(team, id, BRIEF), WEFT_TIMEOUT, "still holds");
    }
    line_up(s->me);
    if (s->rank == 0)
        return;
    if (s->rank != 1)
        weft_window_free(window);
    CHECK_OK(weft_team_reclaim(team, id, 0));
    weft_team_leave(team);
}

static void windows_are_reclaimed_across_hosts(void)
{
    run_on_fake((layout){.hosts = 2, .processes = 4, .joins_itself = true}, outlive_rank_0);
}

static weft_memory kind;
static weft_status atomics;

static void look(const seat *s)
{
    weft_channels *channels;
    CHECK_EQ(info_of(window_of(s->team, 64)).memory, kind);
    CHECK_EQ(weft_channels_create(s->team,
                                  &(weft_channels_options){.window_signals = WEFT_NEED_REQUIRED},
                                  &channels),
             atomics);
}

static void hidden(fake_machine machine, weft_memory usual, weft_status with_atomics)
{
    kind = usual;
    atomics = with_atomics;
    run_on_fake((layout){.processes = 2, .hidden = true, .machine = machine}, look);
}

static void nvml_knows_the_gpus_that_cuda_hides(void)
{
    hidden((fake_machine){0}, WEFT_MEMORY_GPU, WEFT_OK);
    hidden((fake_machine){.no_peer_atomics = true}, WEFT_MEMORY_GPU, WEFT_UNSUPPORTED);
    hidden((fake_machine){.no_peer_access = true}, WEFT_MEMORY_PINNED, WEFT_UNSUPPORTED);
    hidden((fake_machine){.nvml = FAKE_NVML_UNAVAILABLE}, WEFT_MEMORY_GPU, WEFT_UNSUPPORTED);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(sixteen_gpus_on_two_hosts_are_direct),
        CASE(memory_without_fabric_handles_goes_by_proxy),
        CASE(such_memory_is_refused_if_all_must_be_direct),
        CASE(outside_a_domain_gpu_memory_goes_by_proxy),
        CASE(gpus_without_peer_access_go_by_proxy),
        CASE(the_domain_the_clique_and_imex_are_checked),
        CASE(one_host_can_have_them_too),
        CASE(advertised_and_refused_means_descriptors),
        CASE(windows_are_reclaimed_across_hosts),
        CASE(nvml_knows_the_gpus_that_cuda_hides),
    };
    return test_main(argc, argv, cases, COUNT(cases));
}
