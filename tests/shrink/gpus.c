/* GPU and pinned memory through a shrink, on the fake driver. */
#include "../switch/bed.h"

#include "team/team.h"

#include <weft/kernel.h>

#define BYTES 10000
#define MIDDLE 5000
#define KINDS 3

typedef struct kept {
    seat s;
    weft_window *windows[KINDS];
    char *own[KINDS], *pads[KINDS];
} kept;

static uint64_t mark_of(int origin, int kind)
{
    return 1000 + 10 * (uint64_t)origin + (uint64_t)kind;
}

/* With the switch, pinned, and without the switch. */
static kept furnish(const seat *s, int kinds)
{
    kept k = {.s = *s};
    k.s.team = test_join(s->me, WEFT_GPU_CURRENT, 0);
    for (int kind = 0; kind < kinds; kind++) {
        weft_window_options options = {.memory = kind == 1 ? WEFT_MEMORY_PINNED : 0,
                                       .multicast = kind ? 0 : WEFT_NEED_PREFERRED};
        CHECK_OK(weft_window_alloc(k.s.team, BYTES, &options, &k.windows[kind]));
        k.own[kind] = peer_of(k.windows[kind], s->rank).pointer;
        k.pads[kind] = peer_of(k.windows[kind], s->rank).pad;
        poke(k.own[kind] + MIDDLE, mark_of(s->rank, kind));
        poke(k.pads[kind], mark_of(s->rank, kind));
    }
    line_up(s->me);
    return k;
}

static void check_kept(const kept *k)
{
    for (int kind = 0; kind < KINDS && k->windows[kind]; kind++) {
        CHECK(peer_of(k->windows[kind], k->s.rank).pointer == k->own[kind]);
        CHECK_EQ(peek(k->own[kind] + MIDDLE), mark_of(k->s.me->rank, kind));
        CHECK_EQ(peek(k->pads[kind]), mark_of(k->s.me->rank, kind));
    }
}

static void go_on(kept *k, weft_team *next)
{
    weft_team_leave(k->s.team);
    k->s.team = next;
    k->s.rank = weft_team_rank(next);
    k->s.size = weft_team_size(next);
    check_kept(k);
}

/* Rank 0 is put out by hand, so that nobody has to wait for it. It then stores to all it has
 * mapped, unless those are threads. */
static void outlive(const seat *s)
{
    kept k = furnish(s, KINDS);
    weft_team *next;
    weft_shrink_report report = {0};
    bool beside = wf_same_process(k.s.team->home, 0, 1);
    if (s->rank) {
        uint64_t unpinned = fake_calls("cuMemHostUnregister");
        wf_seat_of(k.s.team->home, 0)->ousted = 1;
        CHECK_OK(weft_team_shrink(k.s.team, NULL, &next, &report));
        CHECK_EQ(*report.unfenced != 0, wf_is_local(k.s.team, 0));
        /* The fake's GPUs follow a change of pages, as a real one does only when they are pinned
         * anew. */
        CHECK(fake_calls("cuMemHostUnregister") >= unpinned + 2);
    }
    line_up(s->me);
    for (int rank = 1; s->rank == 0 && !beside && rank < s->size; rank++)
        for (int kind = 0; kind < KINDS; kind++) {
            weft_window_peer peer = peer_of(k.windows[kind], rank);
            if (peer.pointer) {
                poke((char *)peer.pointer + MIDDLE, 1);
                poke(peer.pad, 1);
            }
        }
    if (s->rank == 0)
        weft_team_leave(k.s.team);
    line_up(s->me);
    if (s->rank == 0)
        return;
    go_on(&k, next);
    CHECK(paths_of(&k.s, k.windows[0]).has_switch);
    CHECK_EQ(peek((char *)weft_window_pointer(k.windows[2], 0) + MIDDLE), mark_of(1, 2));
    CHECK_OK(weft_team_suspend(next, WEFT_KEEP));
    CHECK_OK(weft_team_resume(next));
    check_kept(&k);
    prove_alone(&k.s, k.windows[0]);
    weft_team_leave(next);
}

static void run_all_ways(void (*body)(const seat *s))
{
    run_on_fake((layout){.threads = 4, .joins_itself = true}, body);
    run_on_fake((layout){.processes = 4, .joins_itself = true}, body);
    run_on_fake((layout){.processes = 2, .threads = 2, .joins_itself = true}, body);
}

static void memory_moves_and_keeps_its_addresses(void)
{
    run_all_ways(outlive);
}

static void so_it_does_between_hosts(void)
{
    test_need_network();
    run_on_fake((layout){.hosts = 2, .processes = 4, .joins_itself = true}, outlive);
}

static void listen_no_more(const seat *s)
{
    weft_team *team = test_join(s->me, WEFT_GPU_CURRENT, 0), *next;
    weft_channels *channels;
    weft_channel ch;
    CHECK_OK(weft_channels_create(team, &(weft_channels_options){.network_only = 1}, &channels));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_GPU, &ch));
    const char *inbox = (const char *)ch.table + offsetof(wf_channel_table, inbox);
    CHECK(peek(inbox));
    line_up(s->me);
    CHECK_OK(weft_team_shrink(team, NULL, &next, NULL));
    CHECK(!peek(inbox));
    weft_team_leave(team);
    weft_team_leave(next);
}

/* It goes with the network, and a kernel's quiet on an old channel would write to it. */
static void old_channels_forget_the_inbox(void)
{
    test_need_network();
    run_on_fake((layout){.processes = 2, .joins_itself = true}, listen_no_more);
}

static weft_team *shrunk;

/* As if another thread did this while the waiter napped. */
static void shrink_meanwhile(void *team, uint64_t waited)
{
    (void)waited;
    if (!shrunk)
        CHECK_OK(weft_team_shrink(team, NULL, &shrunk, NULL));
}

/* In pinned memory a signal is a sum of words, of which none may count twice. */
static void wait_through_it(const seat *s)
{
    weft_team *team = test_join(s->me, WEFT_GPU_CURRENT, 0);
    weft_channels *channels;
    weft_channel ch;
    CHECK_OK(weft_channels_create(team, &(weft_channels_options){.memory = WEFT_MEMORY_PINNED},
                                  &channels));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_CPU, &ch));
    CHECK_OK(weft_channels_write_signal(channels, 0, 0, 1));
    ((wf_channel_table *)ch.table)->idle = shrink_meanwhile;
    CHECK_EQ(weft_wait(weft_thread(), ch, WEFT_ANY, 0, WEFT_GE, 2, NULL, 0), WEFT_ABORTED);
    weft_team_leave(team);
    weft_team_leave(shrunk);
}

static void a_wait_that_naps_through_a_shrink_fails(void)
{
    run_on_fake((layout){.joins_itself = true}, wait_through_it);
}

/* The old pages go at once, and not when the old team is left. */
static void measure(const seat *s)
{
    kept k = furnish(s, 1);
    weft_team *next;
    int64_t before = machine_census(s).gpu_bytes;
    CHECK_OK(weft_team_shrink(k.s.team, NULL, &next, NULL));
    CHECK(machine_census(s).gpu_bytes - before < (int64_t)UNIT);
    go_on(&k, next);
    CHECK_OK(weft_team_suspend(next, WEFT_KEEP));
    line_up(s->me);
    CHECK_OK(weft_team_shrink(k.s.team, NULL, &next, NULL));
    go_on(&k, next);
    prove_alone(&k.s, k.windows[0]);
    weft_team_leave(next);
}

static void no_memory_is_held_twice_and_a_suspended_team_wakes(void)
{
    run_all_ways(measure);
}

static void move_house(const seat *s)
{
    kept k = furnish(s, KINDS);
    weft_team *to = test_join(s->me, WEFT_GPU_CURRENT, 0);
    for (int kind = 0; kind < KINDS; kind++)
        CHECK_OK(weft_window_move(k.windows[kind], to));
    go_on(&k, to);
    CHECK(paths_of(&k.s, k.windows[0]).has_switch);
    prove_alone(&k.s, k.windows[0]);
    weft_team_leave(to);
}

static void windows_move_to_another_team(void)
{
    run_all_ways(move_house);
}

static void lend(const seat *s)
{
    weft_team *team = test_join(s->me, WEFT_GPU_CURRENT, 0), *next;
    weft_window *window;
    uint64_t base;
    CHECK_CU(cuMemAlloc(&base, 64));
    CHECK_OK(weft_window_register(team, (void *)base, 64, NULL, &window));
    poke((void *)base, mark_of(s->rank, 0));
    line_up(s->me);
    CHECK_OK(weft_team_shrink(team, NULL, &next, NULL));
    weft_team_leave(team);
    CHECK_EQ(peek(weft_window_pointer(window, !s->rank)), mark_of(!s->rank, 0));
    line_up(s->me);
    weft_team_leave(next);
    line_up(s->me);
    CHECK_CU(cuMemFree(base));
}

static void registered_memory_is_shared_anew(void)
{
    run_on_fake((layout){.processes = 2, .joins_itself = true}, lend);
}

/* Returns whether the fault sprang. */
static bool attempt(kept *k, fake_fault fault)
{
    _Atomic bool *sprung = scratch();
    weft_team *next;
    line_up(k->s.me);
    if (k->s.rank == 1)
        fake_arm(fault);
    weft_status status = weft_team_shrink(k->s.team, NULL, &next, NULL);
    if (k->s.rank == 1)
        *sprung = fake_disarm() != NULL;
    if (status != WEFT_OK) {
        CHECK_HAS(weft_last_error(), fault.call);
        check_kept(k);
        CHECK_OK(weft_team_shrink(k->s.team, NULL, &next, NULL));
    }
    go_on(k, next);
    line_up(k->s.me);
    return *sprung;
}

static void fail_each_call(const seat *s)
{
    static const char *const calls[] = {"cuMemCreate",
                                        "cuMemAddressReserve",
                                        "cuMemMap",
                                        "cuMemSetAccess",
                                        "cuMemcpyDtoDAsync",
                                        "cuMemcpyDtoHAsync",
                                        "cuMemcpyHtoDAsync",
                                        "cuMemHostRegister",
                                        "cuMemExportToShareableHandle",
                                        "cuMemImportFromShareableHandle",
                                        "cuMulticastAddDevice",
                                        "cuLaunchKernel"};
    kept k = furnish(s, 2);
    for (size_t i = 0; i < COUNT(calls); i++) {
        fake_fault fault = {.call = calls[i], .nth = 1};
        while (attempt(&k, fault))
            fault.nth++;
        CHECK(fault.nth > 1);
    }
    prove_alone(&k.s, k.windows[0]);
    weft_team_leave(k.s.team);
}

static void each_driver_call_fails_in_turn(void)
{
    run_on_fake((layout){.processes = 2, .joins_itself = true}, fail_each_call);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(memory_moves_and_keeps_its_addresses),
                                      CASE(so_it_does_between_hosts),
                                      CASE(old_channels_forget_the_inbox),
                                      CASE(a_wait_that_naps_through_a_shrink_fails),
                                      CASE(no_memory_is_held_twice_and_a_suspended_team_wakes),
                                      CASE(windows_move_to_another_team),
                                      CASE(registered_memory_is_shared_anew),
                                      CASE(each_driver_call_fails_in_turn)};
    return test_main(argc, argv, cases, COUNT(cases));
}
