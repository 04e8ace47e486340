#include "host_calls.h"

#include "harness.h"

#include <string.h>

#define BYTES ((uint64_t)8 << 20)
#define HALF (BYTES / 2)

typedef struct bed {
    issuer by;
    weft_when when;
    weft_channels *channels;
    weft_window *window;
    weft_channel ch;
    weft_view view;
    int me, next, prev;
} bed;

static uint64_t result(const bed *b)
{
    if (b->when.ordered)
        b->by.finish(b->when.stream);
    return b->by.scratch[0];
}

static uint64_t read_word(const bed *b, int rank, uint64_t offset, uint32_t bytes)
{
    CHECK_OK(weft_host_get_value(b->when, b->ch, rank, weft_at(b->view, offset), bytes,
                                 b->by.scratch, 0));
    return result(b);
}

static uint64_t mark(int rank, uint64_t bytes, uint64_t place)
{
    return ((uint64_t)rank * 61 + bytes + place * 17) % 255 + 1;
}

static void check_marks(const bed *b, uint64_t at, uint64_t bytes, int sender)
{
    /* A barrier that failed in a stream would otherwise show only as wrong data. */
    CHECK_OK(weft_team_status(b->by.team, NULL));
    for (uint64_t place = 0; place <= 4; place++)
        CHECK_EQ(read_word(b, b->me, at + (bytes - 1) * place / 4, 1), mark(sender, bytes, place));
    CHECK_EQ(read_word(b, b->me, at - 1, 1), 0);
    CHECK_EQ(read_word(b, b->me, at + bytes, 1), 0);
}

/* On a GPU the larger sizes take a whole grid. Each size covers the one before. */
static void copies(const bed *b)
{
    const uint64_t sizes[] = {5, 4099, 131072, 131073, (1 << 20) + 77};
    const uint64_t put_to = HALF + 3, get_to = HALF + HALF / 2 + 16;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        uint64_t bytes = sizes[i];
        for (uint64_t place = 0; place <= 4; place++)
            CHECK_OK(weft_host_put_value(b->when, b->ch, b->me,
                                         weft_at(b->view, (bytes - 1) * place / 4),
                                         mark(b->me, bytes, place), 1, weft_no_signal(), 0));
        CHECK_OK(weft_host_barrier(b->when, b->ch, 0, 0));
        CHECK_OK(weft_host_put(b->when, b->ch, b->next, weft_at(b->view, put_to),
                               weft_at(b->view, 0), bytes, weft_signal_add(0, 1),
                               weft_counting(0)));
        CHECK_OK(weft_host_get(b->when, b->ch, b->next, weft_at(b->view, get_to),
                               weft_at(b->view, 0), bytes, 0));
        CHECK_OK(weft_host_flush(b->when, b->ch, 0));
        CHECK_OK(weft_host_wait(b->when, b->ch, b->prev, 0, WEFT_MORE, 1, b->by.scratch, 0));
        CHECK_EQ(result(b), i + 1);
        CHECK_OK(weft_host_wait_counter(b->when, b->ch, 0, WEFT_MORE, 1, b->by.scratch, 0));
        CHECK_EQ(result(b), i + 1);
        check_marks(b, put_to, bytes, b->prev);
        check_marks(b, get_to, bytes, b->next);
        CHECK_OK(weft_host_sync(b->when, b->ch, 1, 0));
    }
    weft_statistics gets = test_statistics(b->channels, 0, WEFT_OP_GET, WEFT_ANY);
    CHECK(gets.calls == COUNT(sizes) && gets.bytes == 5 + 4099 + 131072 + 131073 + (1 << 20) + 77);
}

static void words(const bed *b)
{
    weft_view pad;
    CHECK_OK(weft_window_pad_view(b->window, WEFT_SIDE_DEFAULT, &pad));
    weft_ref wide = weft_at(pad, 0), narrow = weft_at(pad, 12), flag = weft_at(pad, 64);
    CHECK_OK(
        weft_host_atomic(b->when, b->ch, b->next, wide, 8, WEFT_ADD, (uint64_t)5 << 40, NULL, 0));
    CHECK_OK(weft_host_fence(b->when, b->ch, b->next, 0));
    CHECK_OK(weft_host_atomic(b->when, b->ch, b->next, wide, 8, WEFT_XOR, 3, b->by.scratch, 0));
    CHECK_EQ(result(b), (uint64_t)5 << 40);
    CHECK_OK(weft_host_compare_swap(b->when, b->ch, b->next, narrow, 4, 0, 9, NULL, 0));
    CHECK_OK(weft_host_quiet(b->when, b->ch, 0));
    CHECK_OK(weft_host_compare_swap(b->when, b->ch, b->next, narrow, 4, 0, 10, b->by.scratch, 0));
    CHECK_EQ(result(b), 9);
    CHECK_OK(weft_host_notify(b->when, b->ch, b->next, weft_signal_set_at(flag, 7), 0));
    CHECK_OK(weft_host_wait_word(b->when, b->ch, b->prev, flag, WEFT_NE, 0, b->by.scratch, 0));
    CHECK_EQ(result(b), 7);
    CHECK_OK(weft_host_wait_word(b->when, b->ch, b->prev, wide, WEFT_EQ, ((uint64_t)5 << 40) + 3,
                                 NULL, 0));

    CHECK_OK(weft_host_signal_reset(b->when, b->ch, 3, 30, 0));
    CHECK_OK(weft_host_counter_reset(b->when, b->ch, 3, 40, 0));
    CHECK_OK(weft_host_wait(b->when, b->ch, WEFT_ANY, 3, WEFT_MORE, 0, b->by.scratch, 0));
    CHECK_EQ(result(b), 30);
    CHECK_OK(weft_host_wait_counter(b->when, b->ch, 3, WEFT_MORE, 0, b->by.scratch, 0));
    CHECK_EQ(result(b), 40);
}

static void packets(const bed *b)
{
    const uint64_t bytes = 1001;
    uint8_t *out = (uint8_t *)(b->by.scratch + 8), *in = out + 1024;
    memset(out, b->me + 1, 2048);
    weft_ref at = weft_at(b->view, BYTES - 4096);
    CHECK_OK(weft_host_packet_put(b->when, b->ch, b->next, at, out, bytes, 3, 0));
    CHECK_OK(weft_host_packet_wait(b->when, b->ch, b->prev, in, at, bytes, 3, 0));
    result(b);
    for (uint64_t i = 0; i <= bytes; i++)
        CHECK_EQ(in[i], (i < bytes ? b->prev : b->me) + 1);
}

/* On a GPU the larger counts take a whole grid. Each covers the one before. */
static void multicasts(const bed *b)
{
    const uint64_t counts[] = {3, 1027, 40001}, ranks = (uint64_t)weft_team_size(b->by.team);
    const weft_ref place = weft_at(b->view, 4 + (2 << 20));
    uint32_t *data = (uint32_t *)(b->by.scratch + 8) + 1;
    for (size_t round = 0; round < COUNT(counts); round++) {
        uint64_t count = counts[round];
        result(b);
        for (uint32_t i = 0; i <= count; i++)
            data[i] = i + 1;
        if (round % ranks == (uint64_t)b->me)
            CHECK_OK(weft_host_multicast_store(b->when, b->ch, place, data, 4 * count,
                                               weft_signal_add(4, 1), 0));
        CHECK_OK(weft_host_wait(b->when, b->ch, WEFT_ANY, 4, WEFT_MORE, 1, NULL, 0));
        CHECK_OK(weft_host_multicast_reduce(b->when, b->ch, place, data, count, WEFT_I32, WEFT_SUM,
                                            weft_signal_add(5, 1), weft_counting(1)));
        CHECK_OK(weft_host_wait(b->when, b->ch, WEFT_ANY, 5, WEFT_MORE, ranks, NULL, 0));
        CHECK_OK(weft_host_multicast_load_reduce(b->when, b->ch, data, place, count, WEFT_U32,
                                                 WEFT_SUM, 0));
        CHECK_OK(weft_host_multicast_notify(b->when, b->ch, weft_signal_add(6, 1), 0));
        CHECK_OK(weft_host_wait(b->when, b->ch, WEFT_ANY, 6, WEFT_MORE, ranks, NULL, 0));
        CHECK_OK(weft_host_wait_counter(b->when, b->ch, 1, WEFT_MORE, 1, b->by.scratch, 0));
        CHECK_EQ(result(b), round + 1);
        for (uint32_t i = 0; i <= count; i++)
            CHECK_EQ(data[i], (i + 1) * (i < count ? ranks * (ranks + 1) : 1));
        CHECK_EQ(read_word(b, b->me, place.offset + 4 * count, 4), 0);
        CHECK_OK(weft_host_sync(b->when, b->ch, 1, 0));
    }
    weft_statistics all = test_statistics(b->channels, 0, WEFT_OP_MULTICAST_REDUCE, WEFT_ANY);
    CHECK(all.calls == COUNT(counts) && all.bytes == 4 * (counts[0] + counts[1] + counts[2]));
}

/* These are refused before anything runs, in a stream too. */
static void mistakes(const bed *b)
{
    weft_ref start = weft_at(b->view, 0);
    weft_signal none = weft_no_signal();
    CHECK_FAILS(weft_host_put(b->when, b->ch, b->next, weft_at(b->view, 1), start, BYTES, none, 0),
                WEFT_OUT_OF_BOUNDS,
                "host_put: the access ends at byte 8388609 of a window of 8388608");
    CHECK_FAILS(weft_host_get(b->when, b->ch, 99, start, start, 1, 0), WEFT_BAD_RANK,
                "rank 99 is outside");
    CHECK_FAILS(weft_host_quiet(b->when, (weft_channel){0}, 0), WEFT_INVALID,
                "the channel is null");
    CHECK_FAILS(weft_host_quiet(b->when, b->ch, 0x80), WEFT_INVALID, "flags 0x80");
    CHECK_FAILS(weft_host_notify(b->when, b->ch, 0, weft_signal_add(16, 1), 0), WEFT_OUT_OF_BOUNDS,
                "no signal 16");
    CHECK_FAILS(weft_host_barrier(b->when, b->ch, 16, 0), WEFT_OUT_OF_BOUNDS, "no barrier 16");
    CHECK_FAILS(weft_host_atomic(b->when, b->ch, 0, start, 2, WEFT_ADD, 1, NULL, 0), WEFT_INVALID,
                "not 2");
    CHECK_FAILS(weft_host_atomic(b->when, b->ch, 0, weft_at(b->view, 4), 8, WEFT_ADD, 1, NULL, 0),
                WEFT_MISALIGNED, "multiples of 8");
    CHECK_FAILS(weft_host_packet_put(b->when, b->ch, 0, start, b->by.scratch, 4, 0, 0),
                WEFT_INVALID, "epoch");
    CHECK_FAILS(weft_host_multicast_store(b->when, b->ch, start, NULL, 1, none, 0), WEFT_INVALID,
                "host_multicast_store: the data is null");
    CHECK_FAILS(weft_host_multicast_reduce(b->when, b->ch, start, b->by.scratch, 1, WEFT_F16,
                                           WEFT_BIT_OR, none, 0),
                WEFT_INVALID, "floats have sum, min and max");
    CHECK_FAILS(weft_host_multicast_load_reduce(b->when, b->ch, (char *)b->by.scratch + 4, start, 1,
                                                WEFT_F64, WEFT_SUM, 0),
                WEFT_MISALIGNED, "aligned to its elements, of 8 bytes");
    CHECK_FAILS(weft_host_multicast_notify(b->when, b->ch, weft_signal_set(16, 1), 0),
                WEFT_OUT_OF_BOUNDS, "no signal 16");

    weft_channels *frugal;
    weft_channel ch;
    CHECK_OK(weft_channels_create(
        b->by.team, &(weft_channels_options){.window_signals = WEFT_NEED_DECLINED}, &frugal));
    CHECK_OK(weft_channels_get(frugal, 0, WEFT_SIDE_DEFAULT, &ch));
    CHECK_FAILS(weft_host_notify(b->when, ch, 0, weft_signal_add_at(start, 1), 0), WEFT_UNSUPPORTED,
                "declined");
    weft_channels_free(frugal);
    CHECK_FAILS(weft_host_flush(b->when, ch, 0), WEFT_INVALID, "has been freed");
    CHECK_OK(weft_team_status(b->by.team, NULL));
}

static void deadlines(const bed *b)
{
    weft_status status =
        weft_host_wait(b->when, b->ch, b->prev, 3, WEFT_GT, 30, b->by.scratch, weft_within(0.002));
    if (b->when.ordered)
        CHECK_OK(status);
    else
        CHECK_FAILS(status, WEFT_TIMEOUT, "wanted 30, saw 30");
    CHECK_EQ(result(b), 30);
    CHECK_FAILS(weft_team_status(b->by.team, NULL), WEFT_TIMEOUT, "signal 3");
    CHECK_EQ(weft_host_wait(weft_now(), b->ch, b->prev, 3, WEFT_GT, 30, NULL, WEFT_TRY),
             WEFT_TIMEOUT);
    CHECK_OK(weft_team_clear(b->by.team));
    CHECK_OK(weft_team_status(b->by.team, NULL));
    CHECK_EQ(weft_host_wait(weft_now(), b->ch, b->prev, 3, WEFT_GT, 30, NULL, WEFT_TRY),
             WEFT_AGAIN);
}

void try_host_calls(issuer by)
{
    int me = weft_team_rank(by.team), size = weft_team_size(by.team);
    bed b = {.by = by,
             .when = by.when,
             .me = me,
             .next = (me + 1) % size,
             .prev = (me + size - 1) % size};
    CHECK_OK(weft_channels_create(by.team, &(weft_channels_options){.statistics = 1}, &b.channels));
    CHECK_OK(weft_window_alloc(
        by.team, BYTES, &(weft_window_options){.multicast = WEFT_NEED_PREFERRED}, &b.window));
    CHECK_OK(weft_channels_get(b.channels, 0, WEFT_SIDE_DEFAULT, &b.ch));
    CHECK_OK(weft_window_view(b.window, WEFT_SIDE_DEFAULT, &b.view));
    copies(&b);
    words(&b);
    packets(&b);
    multicasts(&b);
    mistakes(&b);
    deadlines(&b);
    CHECK_OK(weft_host_quiet(weft_now(), b.ch, 0));
    CHECK_OK(weft_team_meet(by.team));
    weft_window_free(b.window);
    CHECK_FAILS(weft_host_get_value(b.when, b.ch, 0, weft_at(b.view, 0), 8, by.scratch, 0),
                WEFT_INVALID, "freed");
    /* Also once a later window has the old one's table. */
    for (int i = 0; i < 20; i++) {
        CHECK_OK(weft_window_alloc(by.team, 8, NULL, &b.window));
        CHECK_EQ(
            weft_host_put_value(b.when, b.ch, 0, weft_at(b.view, 0), 1, 8, weft_no_signal(), 0),
            WEFT_INVALID);
        CHECK_OK(weft_window_view(b.window, WEFT_SIDE_DEFAULT, &b.view));
        weft_window_free(b.window);
    }
    weft_channels_free(b.channels);
}
