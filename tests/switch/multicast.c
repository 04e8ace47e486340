/* Windows and channels get the switch, or all go on without it and can ask why. */
#include "bed.h"
#include "team/team.h"

#include <stdlib.h>

static void check_located(const seat *s, weft_window *window, const char *address, uint64_t offset,
                          bool in_pad)
{
    weft_location at = {0};
    CHECK_OK(weft_team_locate(s->team, address + offset, &at));
    CHECK(at.window == window && at.rank == WEFT_ANY && at.offset == offset && at.in_pad == in_pad);
}

static void allocate(const seat *s)
{
    weft_channels *channels;
    weft_paths paths = {0};
    weft_location at = {0};
    weft_window *window = window_with(s, UNIT + 4096, WEFT_NEED_REQUIRED, 0);
    weft_window_peer own = peer_of(window, s->rank);
    /* The trial has used this word. */
    CHECK_EQ(peek(own.pad), 0);
    CHECK(paths_of(s, window).has_switch);
    weft_window_info info = info_of(window);
    check_located(s, window, info.multicast, UNIT + 4095, false);
    check_located(s, window, info.multicast_pad, 8, true);
    CHECK_FAILS(weft_team_locate(s->team, (char *)info.multicast + UNIT + 4096, &at),
                WEFT_OUT_OF_BOUNDS, "none");
    prove_alone(s, window);
    CHECK_OK(weft_channels_create(s->team, NULL, &channels));
    CHECK_OK(weft_channels_paths(channels, &paths));
    CHECK(paths.has_switch);
    prove(s, channels, window);
    drop(s, window);
    /* Barriers and signals alone use it now. */
    window = window_with(s, 64, 0, 0);
    CHECK_HAS(paths_of(s, window).no_switch, "was not asked for");
    prove(s, channels, window);
}

static void allocated_memory_gets_the_switch(void)
{
    run_each_way((fake_machine){0}, allocate);
    run_on_fake((layout){.threads = 8}, allocate);
    run_on_fake((layout){.processes = 2, .machine.multicast_unit = 4 * UNIT}, allocate);
}

static void every_process_calls_its_gpu_device_0(void)
{
    run_on_fake((layout){.processes = 8, .hidden = true}, allocate);
}

static weft_window *enlist(const seat *s, uint64_t base, size_t bytes)
{
    weft_window_options options = wanting(WEFT_NEED_PREFERRED, 0);
    weft_window *window;
    CHECK_OK(weft_window_register(s->team, (void *)base, bytes, &options, &window));
    return window;
}

/* `reason` is "" for the switch. */
static void expect(const seat *s, weft_window *window, const char *reason)
{
    weft_paths paths = paths_of(s, window);
    CHECK_HAS(paths.no_switch, reason);
    CHECK_EQ(paths.has_switch, !*reason);
    prove_alone(s, window);
    drop(s, window);
}

/* Five allocations end to end, as a growing allocator makes them; on odd ranks, one. */
static void bring(const seat *s)
{
    cu_allocation properties = {.type = CU_ALLOCATION_PINNED,
                                .handle_types = CU_HANDLE_FD | CU_HANDLE_FABRIC,
                                .location = {CU_ON_DEVICE, s->gpu}};
    uint64_t base, handle;
    size_t piece = s->rank % 2 ? 5 * UNIT : UNIT;
    CHECK_CU(cuMemAddressReserve(&base, 5 * UNIT, 0, 0, 0));
    for (size_t at = 0; at < 5 * UNIT; at += piece) {
        CHECK_CU(cuMemCreate(&handle, piece, &properties, 0));
        CHECK_CU(cuMemMap(base + at, piece, 0, handle, 0));
        CHECK_CU(cuMemRelease(handle));
    }
    CHECK_CU(cuMemSetAccess(base, 5 * UNIT, &(cu_access){properties.location, CU_READ_WRITE}, 1));
    weft_window *whole = enlist(s, base, 5 * UNIT);
    expect(s, enlist(s, base + 2 * UNIT - 64, 2 * UNIT + 128), "");
    expect(s, enlist(s, base + (size_t)s->rank * UNIT + 4096, 64), "");
    expect(s, enlist(s, base + (size_t)s->rank * 64, 64), "rank 1's memory starts 64 bytes into");
    expect(s, whole, "");
    CHECK_CU(cuMemUnmap(base, 5 * UNIT));
    CHECK_CU(cuMemAddressFree(base, 5 * UNIT));

    void *ours;
    CHECK_OK(weft_memory_alloc(WEFT_MEMORY_GPU, WEFT_GPU_CURRENT, 4096, &ours));
    expect(s, enlist(s, (uint64_t)ours, 4096), "");
    CHECK_OK(weft_memory_free(ours));
}

static void the_callers_virtual_memory_gets_it_too(void)
{
    run_each_way((fake_machine){0}, bring);
}

static void bring_unshareable(const seat *s)
{
    user_memory memory = user_map(s->gpu, UNIT, 0);
    expect(s, enlist(s, memory.base, UNIT), "");
    user_unmap(memory);
}

static void bring_too_fine(const seat *s)
{
    user_memory memory = user_map(s->gpu, UNIT, CU_HANDLE_FD);
    expect(s, enlist(s, memory.base, UNIT), "must be multiples of 4194304 bytes");
    user_unmap(memory);
}

static void bring_plain(const seat *s)
{
    uint64_t base;
    CHECK_CU(cuMemAlloc(&base, 4096));
    expect(s, enlist(s, base, 4096), "not cudaMalloc");
    CHECK_CU(cuMemFree(base));
}

static void other_memory_gets_it_or_a_reason(void)
{
    run_on_fake((layout){.threads = 3}, bring_unshareable);
    run_on_fake((layout){.processes = 2, .machine.multicast_unit = 2 * UNIT}, bring_too_fine);
    run_on_fake((layout){.processes = 2}, bring_plain);
}

static const char *reason;
static weft_status refusal;

static void go_without(const seat *s)
{
    weft_window_options options = wanting(WEFT_NEED_REQUIRED, 0);
    weft_window *window;
    weft_channels *channels;
    weft_paths paths = {0};
    fake_census before = machine_census(s);
    CHECK_FAILS(weft_window_alloc(s->team, 64, &options, &window), refusal, reason);
    CHECK_FAILS(weft_channels_create(
                    s->team, &(weft_channels_options){.multicast = WEFT_NEED_REQUIRED}, &channels),
                refusal, reason);
    CHECK_EQ(machine_census(s).gpu_bytes, before.gpu_bytes);
    CHECK_OK(weft_channels_create(s->team, NULL, &channels));
    CHECK_OK(weft_channels_paths(channels, &paths));
    CHECK_HAS(paths.no_switch, reason);
    window = window_with(s, 64, WEFT_NEED_PREFERRED, 0);
    CHECK_EQ(machine_census(s).multicasts, 0);
    CHECK_EQ(peek(peer_of(window, s->rank).pad), 0);
    prove(s, channels, window);
    expect(s, window, reason);
}

static void without(layout how, weft_status status, const char *why)
{
    refusal = status;
    reason = why;
    run_on_fake(how, go_without);
}

static void each_lack_has_its_reason(void)
{
    without((layout){.processes = 2, .machine.no_switch = true}, WEFT_UNSUPPORTED,
            "rank 0: the GPU has no multicast");
    without((layout){.processes = 2, .threads = 2, .machine.switch_slots = -1}, WEFT_NO_MEMORY,
            "slots may be used up");
    without((layout){.threads = 2, .one_gpu = true}, WEFT_UNSUPPORTED, "ranks 0 and 1 share a GPU");
    without((layout){0}, WEFT_UNSUPPORTED, "a team of one GPU");
    without((layout){.processes = 2, .last.clique = 1}, WEFT_DRIVER_ERROR, "nvidia-fabricmanager");
    setenv("WEFT_DISABLE", "gdrcopy,multicast", 1);
    without((layout){.threads = 2}, WEFT_UNSUPPORTED, "WEFT_DISABLE names multicast");
}

static void a_switch_that_does_not_deliver_fails_its_trial(void)
{
    without((layout){.processes = 2, .threads = 2, .machine.deaf_switch = true}, WEFT_UNSUPPORTED,
            "failed its trial");
}

static void ask_oddly(const seat *s)
{
    weft_window_options options = wanting(s->rank ? WEFT_NEED_PREFERRED : WEFT_NEED_REQUIRED, 0);
    weft_window *window;
    CHECK_FAILS(weft_window_alloc(s->team, 64, &options, &window), WEFT_MISMATCH, "`multicast`");
    options = wanting(s->rank ? (weft_need)9 : WEFT_NEED_PREFERRED, 0);
    CHECK_FAILS(weft_window_alloc(s->team, 64, &options, &window), WEFT_INVALID,
                "rank 1: `multicast` is 9");
    expect(s, window_with(s, 64, WEFT_NEED_DECLINED, 0), "is declined");
    options = (weft_window_options){.multicast = WEFT_NEED_PREFERRED, .uneven = 1};
    CHECK_OK(weft_window_alloc(s->team, 64 + 64 * (size_t)s->rank, &options, &window));
    expect(s, window, "a switch needs equal sizes");
    options.memory = WEFT_MEMORY_PINNED;
    CHECK_OK(weft_window_alloc(s->team, 64, &options, &window));
    CHECK_HAS(paths_of(s, window).no_switch, "this is pinned memory");
}

static void options_are_checked(void)
{
    run_on_fake((layout){.processes = 2}, ask_oddly);
    weft_team *team;
    static const char *const bad[] = {"switch", "multicast,", ",fabric", "multicast fabric"};
    for (size_t i = 0; i < COUNT(bad); i++) {
        setenv("WEFT_DISABLE", bad[i], 1);
        CHECK_FAILS(weft_team_join(NULL, &team), WEFT_INVALID, text("WEFT_DISABLE=%s is", bad[i]));
    }
}

static void use_up_slots(const seat *s)
{
    weft_window *first = window_with(s, 64, WEFT_NEED_REQUIRED, 0);
    expect(s, window_with(s, 64, WEFT_NEED_PREFERRED, 0), "slots may be used up");
    expect(s, first, "");
    expect(s, window_with(s, 64, WEFT_NEED_PREFERRED, 0), "");
    /* Channels linger after they are freed, but not on the switch. */
    for (int round = 0; round < 3; round++) {
        weft_channels *channels;
        CHECK_OK(weft_channels_create(
            s->team, &(weft_channels_options){.multicast = WEFT_NEED_PREFERRED}, &channels));
        weft_channels_free(channels);
    }
    /* Between hosts, a retirement may take a moment to be heard of. */
    weft_window *last = window_with(s, 64, WEFT_NEED_PREFERRED, 0);
    for (int tries = 0; !info_of(last).multicast && tries < 10; tries++) {
        weft_window_free(last);
        last = window_with(s, 64, WEFT_NEED_PREFERRED, 0);
    }
    CHECK(paths_of(s, last).has_switch);
}

static void what_is_freed_gives_its_slot_back(void)
{
    run_each_way((fake_machine){.switch_slots = 1}, use_up_slots);
}

static void fail_one_bind(const seat *s)
{
    for (int nth = 1; nth <= 2; nth++) {
        if (s->rank == 2)
            fake_arm((fake_fault){"cuMulticastBindMem", nth, FAKE_FAIL, CU_OUT_OF_MEMORY});
        weft_window *window = window_with(s, 64, WEFT_NEED_PREFERRED, 0);
        CHECK(s->rank != 2 || fake_disarm());
        CHECK_EQ(machine_census(s).bindings, 0);
        expect(s, window, "rank 2: cuMulticastBindMem failed: CUDA_ERROR_OUT_OF_MEMORY");
    }
}

static void all_fall_back_when_one_bind_fails(void)
{
    run_on_fake((layout){.processes = 4}, fail_one_bind);
}

/* The bed checks that no bind or map had to wait. */
static void add_slowly(const seat *s)
{
    if (s->rank == 1)
        fake_arm((fake_fault){"cuMulticastAddDevice", 1, FAKE_DELAY, 300});
    expect(s, window_with(s, 64, WEFT_NEED_REQUIRED, 0), "");
    CHECK(s->rank != 1 || fake_disarm());
}

static void nobody_binds_before_a_slow_rank_has_added_its_device(void)
{
    run_on_fake((layout){.processes = 3}, add_slowly);
}

static bool stubborn; /* rank 0 holds on until rank 1 has left */

/* Rank 1 leaves first. */
static void leave_early(const seat *s)
{
    weft_team *team = test_join(s->me, WEFT_GPU_CURRENT, 0);
    _Atomic bool *leaving = scratch(), *left = leaving + 1;
    weft_channels *channels;
    weft_channel ch;
    CHECK_OK(weft_channels_create(team, NULL, &channels));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_GPU, &ch));
    if (s->rank == 1) {
        if (stubborn)
            team->home->timeout = (uint64_t)(BRIEF * 1e9);
        *leaving = true;
        weft_team_leave(team);
        *left = true;
        return;
    }
    await_flag(stubborn ? left : leaving);
    if (!stubborn) {
        CHECK_FAILS(weft_host_barrier(weft_now(), ch, 0, 0), WEFT_PEER_LOST, "rank 1 has left");
        test_sleep(BRIEF);
        CHECK_OK(weft_host_multicast_notify(weft_now(), ch, weft_signal_add(0, 1), 0));
        CHECK(!*left);
        weft_channels_free(channels);
        await_flag(left);
    }
    weft_team_leave(team);
}

static void a_process_stays_on_the_switch_while_others_use_it(void)
{
    run_on_fake((layout){.processes = 2, .joins_itself = true}, leave_early);
    run_on_fake((layout){.hosts = 2, .processes = 2, .joins_itself = true}, leave_early);
    stubborn = true;
    run_on_fake((layout){.processes = 2, .joins_itself = true}, leave_early);
}

static void split_up(const seat *s)
{
    seat part = *s;
    weft_window *window = window_with(s, 64, WEFT_NEED_REQUIRED, 0);
    CHECK_OK(weft_team_split(s->team, s->rank % 2, 0, &part.team));
    part.rank = s->rank / 2;
    part.size = s->size / 2;
    expect(&part, enlist(&part, (uint64_t)peer_of(window, s->rank).pointer, 64), "");
    line_up(s->me);
    weft_team_leave(part.team);
    line_up(s->me);
    expect(s, window, "");
}

static void two_teams_bind_the_same_memory(void)
{
    run_on_fake((layout){.processes = 4}, split_up);
    run_on_fake((layout){.hosts = 2, .processes = 4}, split_up);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(allocated_memory_gets_the_switch),
        CASE(every_process_calls_its_gpu_device_0),
        CASE(the_callers_virtual_memory_gets_it_too),
        CASE(other_memory_gets_it_or_a_reason),
        CASE(each_lack_has_its_reason),
        CASE(a_switch_that_does_not_deliver_fails_its_trial),
        CASE(options_are_checked),
        CASE(what_is_freed_gives_its_slot_back),
        CASE(all_fall_back_when_one_bind_fails),
        CASE(nobody_binds_before_a_slow_rank_has_added_its_device),
        CASE(a_process_stays_on_the_switch_while_others_use_it),
        CASE(two_teams_bind_the_same_memory),
    };
    return test_main(argc, argv, cases, COUNT(cases));
}
