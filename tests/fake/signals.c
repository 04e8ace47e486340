/* The host's reads and writes of its rank's signals, in each kind of memory and by each way. */
#include "buffer_bed.h"
#include "route/route.h"

/* clang-format off */
#define BY_COPIES {.minor = 6, .gdr.no_device = true, .machine.no_stream_writes = true}
#define NO_RDMA {.minor = 6, .machine.no_vmm_rdma = true}
/* clang-format on */

typedef struct bed {
    weft_team *team;
    weft_channels *channels;
    weft_window *window;
    weft_channel ch; /* the second of two */
} bed;

static bed make_bed(int rank, int size, weft_memory memory)
{
    bed b;
    weft_team_options options = {.gpu = WEFT_GPU(rank), .timeout = PATIENT};
    weft_channels_options needs = {.channels = 2, .memory = memory};
    CHECK_OK(weft_team_join_key("signals", rank, size, &options, &b.team));
    CHECK_OK(weft_channels_create(b.team, &needs, &b.channels));
    CHECK_OK(weft_window_alloc(b.team, 8, &(weft_window_options){.memory = memory}, &b.window));
    CHECK_OK(weft_channels_get(b.channels, 1, WEFT_SIDE_DEFAULT, &b.ch));
    return b;
}

static uint64_t slot_of(const bed *b, uint32_t index, uint32_t slot)
{
    uint64_t value;
    CHECK_OK(weft_channels_read_signal(b->channels, index, slot, &value));
    return value;
}

static uint64_t word_of(const bed *b, uint64_t offset)
{
    uint64_t value;
    CHECK_OK(weft_window_read_signal(b->window, offset, &value));
    return value;
}

/* Each rank adds to every rank's slot and to the next one's pad, from its own GPU. */
static void agree_with_operations(int rank)
{
    for (int memory = WEFT_MEMORY_GPU; memory <= WEFT_MEMORY_HOST; memory++) {
        bed b = make_bed(rank, 3, (weft_memory)memory);
        weft_view pad;
        const uint64_t last = WEFT_PAD_BYTES - 8, big = UINT64_MAX - 1 - (uint64_t)rank;
        CHECK_OK(weft_window_pad_view(b.window, WEFT_SIDE_DEFAULT, &pad));
        for (int peer = 0; peer < 3; peer++)
            CHECK_OK(weft_host_notify(weft_now(), b.ch, peer,
                                      weft_signal_add(15, 10 * (uint64_t)rank + (uint64_t)peer),
                                      0));
        CHECK_OK(weft_host_put_value(weft_now(), b.ch, (rank + 1) % 3, weft_at(pad, last),
                                     (uint64_t)rank + 1, 8, weft_no_signal(), 0));
        CHECK_OK(weft_host_barrier(weft_now(), b.ch, 0, 0));
        CHECK_EQ(slot_of(&b, 1, 15), 30 + 3 * rank);
        CHECK_EQ(slot_of(&b, 0, 15) + slot_of(&b, 1, 14), 0);
        CHECK_EQ(word_of(&b, last), (rank + 2) % 3 + 1);
        CHECK_OK(weft_channels_write_signal(b.channels, 1, 15, 2));
        CHECK_OK(weft_window_write_signal(b.window, last, big));
        CHECK_OK(weft_host_wait(weft_now(), b.ch, rank, 15, WEFT_EQ, 2, NULL, 0));
        CHECK_OK(
            weft_host_wait_word(weft_now(), b.ch, rank, weft_at(pad, last), WEFT_EQ, big, NULL, 0));
        CHECK_OK(weft_team_meet(b.team));
        weft_team_leave(b.team);
    }
}

IN(the_host_and_operations_see_the_same_signals, MAPPED, NO_DEVICE,
   {.minor = 6, .machine.no_peer_atomics = true},
   {.minor = 6, .gdr.no_device = true, .machine.no_peer_atomics = true})
{
    run_threads(3, agree_with_operations);
}

static void round_trip(const bed *b, uint32_t slot, uint64_t value)
{
    CHECK_OK(weft_channels_write_signal(b->channels, 1, slot, value));
    CHECK_OK(weft_window_write_signal(b->window, 8 * (uint64_t)slot, ~value));
    CHECK_EQ(slot_of(b, 1, slot), value);
    CHECK_EQ(word_of(b, 8 * (uint64_t)slot), ~value);
}

IN(the_fastest_way_is_taken_and_waits_for_no_kernel, MAPPED, DMA_BUF, NO_DEVICE, BY_COPIES, NO_RDMA)
{
    bed b = make_bed(0, 1, WEFT_MEMORY_GPU);
    bool mapped = !current.gdr.no_device && !current.machine.no_vmm_rdma;
    start_waiting_kernel();
    round_trip(&b, 0, 1);
    CHECK_EQ(gdr->mappings, mapped ? 2 : 0);
    uint64_t calls = fake_calls(NULL), writes = fake_calls("cuStreamWriteValue64");
    int opens = gdr->opens;
    round_trip(&b, 1, 2);
    CHECK_EQ(fake_calls(NULL) == calls, mapped);
    CHECK_EQ(fake_calls("cuStreamWriteValue64") - writes,
             mapped || current.machine.no_stream_writes ? 0 : 2);
    CHECK(gdr->opens == opens && fake_calls("cuLaunchKernel") == 1);
    /* A window of GPU memory goes without waiting, and its mapping with it. */
    uint64_t id = id_of(b.window);
    weft_window_free(b.window);
    CHECK_OK(weft_team_reclaim(b.team, id, 0));
    CHECK_EQ(gdr->mappings, mapped);
    end_waiting_kernel();
    weft_team_leave(b.team);
}

IN(host_memory_needs_neither_library, MAPPED)
{
    for (int memory = WEFT_MEMORY_PINNED; memory <= WEFT_MEMORY_HOST; memory++) {
        bed b = make_bed(0, 1, (weft_memory)memory);
        uint64_t calls = fake_calls(NULL);
        round_trip(&b, 3, 99);
        CHECK(fake_calls(NULL) == calls && gdr->opens == 0);
        weft_team_leave(b.team);
    }
}

static bed common;

static void use_own_slot(int number)
{
    for (uint64_t round = 0; round < 20; round++)
        round_trip(&common, (uint32_t)number, 1000 * round + (uint64_t)number);
}

IN(many_threads_begin_at_once, MAPPED, NO_DEVICE, BY_COPIES)
{
    common = make_bed(0, 1, WEFT_MEMORY_GPU);
    run_threads(8, use_own_slot);
    CHECK_EQ(gdr->mappings, current.gdr.no_device ? 0 : 2);
    weft_team_leave(common.team);
}

IN(a_stream_that_does_not_move_times_out, NO_DEVICE)
{
    bed b = make_bed(0, 1, WEFT_MEMORY_GPU);
    uint64_t timeout = b.team->timeout, value;
    round_trip(&b, 0, 5);
    b.team->timeout = (uint64_t)(BRIEF * 1e9);
    fake_arm((fake_fault){.call = "cuStreamQuery", .value = CU_NOT_READY});
    CHECK_FAILS(weft_window_write_signal(b.window, 0, 1), WEFT_TIMEOUT, "has not reached");
    CHECK_FAILS(weft_window_read_signal(b.window, 0, &value), WEFT_TIMEOUT, "has not reached");
    fake_disarm();
    b.team->timeout = timeout;
    round_trip(&b, 0, WF_UNREAD);
    weft_team_leave(b.team);
}

IN(signals_outlast_suspension, MAPPED, NO_DEVICE)
{
    bed b = make_bed(0, 1, WEFT_MEMORY_GPU);
    uint64_t value;
    round_trip(&b, 2, 7);
    CHECK_OK(weft_team_suspend(b.team, WEFT_KEEP));
    CHECK_EQ(gdr->pins, 0);
    CHECK_FAILS(weft_window_read_signal(b.window, 0, &value), WEFT_INVALID, "is suspended");
    CHECK_FAILS(weft_channels_write_signal(b.channels, 0, 0, 1), WEFT_INVALID, "is suspended");
    CHECK_OK(weft_team_resume(b.team));
    CHECK_EQ(slot_of(&b, 1, 2), 7);
    CHECK_OK(weft_channels_write_signal(b.channels, 1, 2, 8));
    CHECK_OK(weft_host_wait(weft_now(), b.ch, 0, 2, WEFT_EQ, 8, NULL, 0));
    weft_team_leave(b.team);
}

IN(bad_calls_are_named, MAPPED)
{
    bed b = make_bed(0, 1, WEFT_MEMORY_GPU);
    uint64_t value;
    CHECK_FAILS(weft_channels_read_signal(NULL, 0, 0, &value), WEFT_INVALID, "is null");
    CHECK_FAILS(weft_window_write_signal(NULL, 0, 0), WEFT_INVALID, "the window is null");
    CHECK_FAILS(weft_channels_read_signal(b.channels, 0, 0, NULL), WEFT_INVALID, "the value");
    CHECK_FAILS(weft_channels_write_signal(b.channels, 2, 0, 1), WEFT_OUT_OF_BOUNDS,
                "channels_write_signal: there is no signal 0 of channel 2");
    CHECK_FAILS(weft_channels_read_signal(b.channels, 0, 16, &value), WEFT_OUT_OF_BOUNDS,
                "asked for 16 signals");
    CHECK_FAILS(weft_window_read_signal(b.window, WEFT_PAD_BYTES, &value), WEFT_OUT_OF_BOUNDS,
                "leaves the pad");
    CHECK_FAILS(weft_window_write_signal(b.window, UINT64_MAX - 7, 1), WEFT_OUT_OF_BOUNDS,
                "leaves the pad");
    CHECK_FAILS(weft_window_write_signal(b.window, 4, 1), WEFT_MISALIGNED, "a multiple of 8");
    weft_window_free(b.window);
    CHECK_FAILS(weft_window_read_signal(b.window, 0, &value), WEFT_INVALID, "has been freed");
    weft_team_leave(b.team);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(the_host_and_operations_see_the_same_signals),
                                      CASE(the_fastest_way_is_taken_and_waits_for_no_kernel),
                                      CASE(host_memory_needs_neither_library),
                                      CASE(many_threads_begin_at_once),
                                      CASE(a_stream_that_does_not_move_times_out),
                                      CASE(signals_outlast_suspension),
                                      CASE(bad_calls_are_named)};
    return test_main(argc, argv, cases, COUNT(cases));
}
