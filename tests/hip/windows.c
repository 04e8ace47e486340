/* Memory on the fake HIP: how it is shared, what falls back, and how it ends. */
#include "bed.h"

static weft_window_info info_of(const weft_window *window)
{
    weft_window_info info = {0};
    CHECK_OK(weft_window_query(window, &info));
    return info;
}

static bool is_mapped(const bed *b)
{
    return weft_window_pointer(b->window, (weft_team_rank(b->team) + 1) % weft_team_size(b->team));
}

static void reclaim(weft_team *team, weft_window *window)
{
    uint64_t id = info_of(window).id;
    weft_window_free(window);
    CHECK_OK(weft_team_reclaim(team, id, 0));
}

static void share(const test_rank *me)
{
    bed b = bed_open(me);
    CHECK(info_of(b.window).memory == WEFT_MEMORY_GPU && is_mapped(&b));
    bed_pass_on(&b, 0);
    bed_fetch(&b, 1);
    reclaim(b.team, b.window);
    CHECK_EQ(fake_hip_early_frees(), 0);
    CHECK_EQ(hipGetLastError(), 0);
    CHECK_OK(weft_team_meet(b.team));
    weft_team_leave(b.team);
    if (*(const int *)me->argument == me->size)
        bed_expect_nothing_alive();
}

static void windows_are_shared_in_each_version(void)
{
    static const char *const machines[] = {"version=5", "version=6 no_uuid", "version=7 gfx=942"};
    for (size_t i = 0; i < COUNT(machines); i++)
        for (int processes = 1; processes <= 4; processes *= 2) {
            fake_hip_start(NULL, machines[i]);
            test_ranks(processes, 4 / processes, share, &processes);
        }
}

static void tell_apart(const test_rank *me)
{
    weft_team *team = test_join(me, WEFT_GPU(me->rank / 2), 0);
    for (int rank = 0; rank < me->size; rank++) {
        weft_team_peer peer = {0};
        CHECK_OK(weft_team_query_peer(team, rank, &peer));
        CHECK(peer.gpu == rank / 2 * 2 && peer.multiprocessors == 60);
    }
    weft_team_leave(team);
}

static void gpus_without_serial_numbers_are_told_apart(void)
{
    fake_hip_start(NULL, "no_uuid");
    test_ranks(2, 3, tell_apart, NULL);
}

static void keep_device(const test_rank *me)
{
    int device = -1;
    CHECK_HIP(hipSetDevice(5));
    bed b = bed_open(me);
    bed_pass_on(&b, 0);
    weft_team_leave(b.team);
    CHECK_HIP(hipGetDevice(&device));
    CHECK_EQ(device, 5);
}

static void the_caller_keeps_its_device(void)
{
    fake_hip_start(NULL, "");
    test_ranks(1, 2, keep_device, NULL);
}

static void register_each_kind(const test_rank *me)
{
    uint64_t coarse, managed;
    void *fine, *pinned;
    CHECK_HIP(hipSetDevice(me->rank));
    CHECK_HIP(hipMalloc(&coarse, 3 * BED_BYTES));
    CHECK_HIP(hipMallocManaged(&managed, 2 * BED_BYTES, 1));
    CHECK_OK(weft_memory_alloc(WEFT_MEMORY_GPU, WEFT_GPU_CURRENT, 2 * BED_BYTES, &fine));
    CHECK_OK(weft_memory_alloc(WEFT_MEMORY_PINNED, WEFT_GPU_CURRENT, 2 * BED_BYTES, &pinned));
    void *const bases[] = {(void *)(coarse + 4096), fine, pinned, (void *)managed};
    bed b = bed_open(me);
    for (int i = 0; i < (int)COUNT(bases); i++) {
        reclaim(b.team, b.window);
        CHECK_OK(weft_window_register(b.team, bases[i], 2 * BED_BYTES, NULL, &b.window));
        CHECK_EQ(info_of(b.window).memory,
                 bases[i] == pinned ? WEFT_MEMORY_PINNED : WEFT_MEMORY_GPU);
        CHECK_EQ(is_mapped(&b), bases[i] != (void *)managed);
        bed_pass_on(&b, i);
    }
    CHECK_TEXT(bed_paths(&b).no_direct, "cannot map managed memory; use weft_memory_alloc");
    reclaim(b.team, b.window);
    CHECK_OK(weft_memory_free(fine));
    CHECK_OK(weft_memory_free(pinned));
    CHECK_HIP(hipFree(coarse));
    CHECK_HIP(hipFree(managed));
    CHECK_EQ(fake_hip_early_frees(), 0);
    CHECK_EQ(hipGetLastError(), 0);
    weft_team_leave(b.team);
    bed_expect_nothing_alive();
}

static void the_caller_s_memory_is_registered(void)
{
    test_need_network();
    fake_hip_start(NULL, "version=5");
    test_ranks(2, 1, register_each_kind, NULL);
    fake_hip_start(NULL, "version=6");
    test_ranks(2, 1, register_each_kind, NULL);
}

static void go_without_handles(const test_rank *me)
{
    fake_arm((fake_fault){.call = "hipIpcGetMemHandle", .value = CU_INVALID_VALUE});
    bed b = bed_open(me);
    CHECK_TEXT(bed_paths(&b).no_direct, "HSA_ENABLE_IPC_MODE_LEGACY");
    bed_pass_on(&b, 0);
    weft_team_leave(b.team);
}

static void memory_without_handles_goes_by_proxy(void)
{
    test_need_network();
    fake_hip_start(NULL, "");
    test_ranks(2, 1, go_without_handles, NULL);
}

static void fall_back(const test_rank *me)
{
    weft_window *window;
    weft_buffer *buffer;
    weft_buffer_info info = {0};
    bed b = bed_open(me);
    weft_window_options options = {.multicast = WEFT_NEED_PREFERRED, .fabric = WEFT_NEED_PREFERRED};
    CHECK_OK(weft_window_alloc(b.team, 2 * BED_BYTES, &options, &b.window));
    CHECK_TEXT(bed_paths(&b).no_switch, "AMD GPUs have no multicast");
    CHECK_TEXT(bed_paths(&b).no_fabric, "AMD GPUs have no fabric handles");
    bed_pass_on(&b, 0);
    options.multicast = WEFT_NEED_REQUIRED;
    CHECK_FAILS(weft_window_alloc(b.team, 8, &options, &window), WEFT_UNSUPPORTED, "no multicast");
    CHECK_OK(weft_buffer_alloc(64, NULL, &buffer));
    CHECK_OK(weft_buffer_query(buffer, &info));
    CHECK_EQ(info.mapping, WEFT_MAPPING_PINNED);
    CHECK_TEXT(info.no_gdrcopy, "only NVIDIA");
    weft_buffer_free(buffer);

    uint64_t value = 0;
    CHECK_OK(weft_window_write_signal(b.window, 8, 77));
    CHECK_OK(weft_window_read_signal(b.window, 8, &value));
    CHECK_EQ(value, 77);
    weft_team_leave(b.team);
    bed_expect_nothing_alive();
}

static void what_amd_lacks_falls_back_and_says_why(void)
{
    fake_hip_start(NULL, "");
    test_ranks(2, 1, fall_back, NULL);
}

static void keep_apart(const test_rank *me)
{
    bed b = bed_open(me);
    CHECK(info_of(b.window).memory == WEFT_MEMORY_PINNED && is_mapped(&b));
    bed_pass_on(&b, 0);
    weft_window_options options = {.memory = WEFT_MEMORY_GPU};
    CHECK_OK(weft_window_alloc(b.team, 2 * BED_BYTES, &options, &b.window));
    CHECK(!is_mapped(&b));
    CHECK_TEXT(bed_paths(&b).no_direct, "host data path (HDP)");
    bed_pass_on(&b, 1);
    weft_team_leave(b.team);
}

static void pcie_peers_that_need_a_flush_are_not_direct(void)
{
    test_need_network();
    fake_hip_start(NULL, "pcie");
    test_ranks(2, 1, keep_apart, NULL);
    test_ranks(1, 2, keep_apart, NULL);
}

static void share_without_atomics(const test_rank *me)
{
    weft_channel ch;
    weft_view view;
    bed b = bed_open(me);
    CHECK(info_of(b.window).memory == WEFT_MEMORY_GPU && is_mapped(&b));
    bed_pass_on(&b, 0);
    CHECK_OK(weft_channels_get(b.channels, 0, WEFT_SIDE_GPU, &ch));
    CHECK_OK(weft_window_view(b.window, WEFT_SIDE_GPU, &view));
    CHECK_FAILS(
        weft_host_notify(weft_now(), ch, !me->rank, weft_signal_add_at(weft_at(view, 0), 1), 0),
        WEFT_UNSUPPORTED, "not known to be atomic");
    weft_team_leave(b.team);
}

static void other_pcie_peers_are_direct_but_not_atomic(void)
{
    fake_hip_start(NULL, "pcie gfx=90a");
    test_ranks(2, 1, share_without_atomics, NULL);
}

/* Of three processes, the last is on the second host. */
static void span_hosts(const test_rank *me)
{
    bed b = bed_open(me);
    CHECK_EQ(is_mapped(&b), me->rank == 0);
    CHECK_TEXT(bed_paths(&b).no_direct, "AMD GPUs have no fabric handles");
    bed_pass_on(&b, 0);
    bed_fetch(&b, 1);
    weft_team_leave(b.team);
    bed_expect_nothing_alive();
}

static void hosts_mix_routes(void)
{
    test_need_network();
    fake_hip_start(NULL, "");
    test_spread(2);
    test_ranks(3, 1, span_hosts, NULL);
}

static void try_suspending(const test_rank *me)
{
    bed b = bed_open(me);
    bed_pass_on(&b, 0);
    CHECK_FAILS(weft_team_suspend(b.team, WEFT_KEEP), WEFT_UNSUPPORTED,
                "HIP cannot give GPU memory back");
    CHECK_FAILS(weft_team_suspend(b.team, WEFT_DISCARD), WEFT_UNSUPPORTED, "HIP cannot give");
    bed_expect(&b, !me->rank, 0);
    CHECK_OK(weft_team_resume(b.team));
    bed_pass_on(&b, 1);
    weft_team_leave(b.team);
    bed_expect_nothing_alive();
}

static void suspension_is_refused_and_loses_nothing(void)
{
    fake_hip_start(NULL, "");
    test_ranks(2, 1, try_suspending, NULL);
}

/* The last rank takes no part, and so is voted out while it has the others' memory open. */
static void shrink(const test_rank *me)
{
    bed b = bed_open(me);
    bed_pass_on(&b, 0);
    CHECK_OK(weft_team_meet(b.team));
    if (me->rank == 2) {
        bed_line_up(3);
        weft_team_leave(b.team);
        bed_expect_nothing_alive();
        return;
    }
    weft_team *old = b.team;
    weft_shrink_report report = {0};
    void *before = weft_window_pointer(b.window, me->rank);
    CHECK_OK(weft_team_shrink(old, &(weft_shrink_options){.patience = 1}, &b.team, &report));
    CHECK(report.lost == 1 && weft_window_pointer(b.window, me->rank) == before);
    CHECK_TEXT(report.unfenced, "HIP cannot put other pages in its place");
    bed_line_up(3);
    weft_team_leave(old);
    bed_expect(&b, (me->rank + 2) % 3, 0);
    CHECK_OK(weft_channels_create(b.team, NULL, &b.channels));
    CHECK(is_mapped(&b));
    bed_pass_on(&b, 1);
    weft_team_leave(b.team);
    bed_expect_nothing_alive();
}

static void a_shrink_keeps_windows_in_place_and_says_so(void)
{
    fake_hip_start(NULL, "");
    test_ranks(3, 1, shrink, NULL);
}

/* hipFree would wait for the kernel, which waits for what the caller does next. */
static void free_beside_a_kernel(const test_rank *me)
{
    void *stream;
    weft_channel ch;
    weft_window *next;
    bed b = bed_open(me);
    CHECK_OK(weft_channels_get(b.channels, 0, WEFT_SIDE_GPU, &ch));
    CHECK_HIP(hipStreamCreateWithFlags(&stream, CU_NON_BLOCKING));
    CHECK_OK(weft_host_wait(weft_on(stream), ch, 0, 3, WEFT_EQ, 1, NULL, weft_within(5)));
    weft_window_free(b.window);
    CHECK_OK(weft_window_alloc(b.team, 8, NULL, &next));
    CHECK_EQ(hipStreamQuery(stream), CU_NOT_READY);
    CHECK_OK(weft_channels_write_signal(b.channels, 0, 3, 1));
    CHECK_HIP(hipStreamSynchronize(stream));
    CHECK_OK(weft_team_status(b.team, NULL));
    weft_team_leave(b.team);
}

static void freeing_waits_for_no_kernel(void)
{
    fake_hip_start(NULL, "");
    test_ranks(1, 1, free_beside_a_kernel, NULL);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(windows_are_shared_in_each_version),
                                      CASE(gpus_without_serial_numbers_are_told_apart),
                                      CASE(the_caller_keeps_its_device),
                                      CASE(the_caller_s_memory_is_registered),
                                      CASE(memory_without_handles_goes_by_proxy),
                                      CASE(what_amd_lacks_falls_back_and_says_why),
                                      CASE(pcie_peers_that_need_a_flush_are_not_direct),
                                      CASE(other_pcie_peers_are_direct_but_not_atomic),
                                      CASE(hosts_mix_routes),
                                      CASE(suspension_is_refused_and_loses_nothing),
                                      CASE(a_shrink_keeps_windows_in_place_and_says_so),
                                      CASE(freeing_waits_for_no_kernel)};
    return test_main(argc, argv, cases, COUNT(cases));
}
