/* Orders that only the engine keeps. */
#include "bed.h"

#include <dlfcn.h>

#define BYTES ((size_t)8 << 20)

static void hand_over(seat *s)
{
    const weft_when now = weft_now();
    weft_channels *channels;
    weft_channel own, cpu;
    CHECK_OK(
        weft_channels_create(s->team, &(weft_channels_options){.memory = kind(s, 1)}, &channels));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_DEFAULT, &own));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_CPU, &cpu));
    box b = make_box(s, room_for(BYTES), kind(s, 0), false);
    const weft_ref to = weft_at(b.view, BYTES + MARGIN), from = weft_at(b.view, 0);
    for (uint64_t round = 0; round < 8; round++) {
        if (s->rank == 0) {
            fill(b.base, BYTES, round);
            CHECK_OK(weft_host_put(now, own, 1, to, from, BYTES, weft_no_signal(), 0));
        }
        if (round % 2 && s->rank == 0) {
            CHECK_OK(weft_host_quiet(now, cpu, 0));
            announce((int)round);
        } else if (round % 2) {
            await_step((int)round);
        } else if (s->rank == 0) {
            CHECK_OK(weft_host_notify(now, cpu, 1, weft_signal_add(0, 1), 0));
        } else {
            CHECK_OK(weft_host_wait(now, cpu, 0, 0, WEFT_MORE, 1, NULL, 0));
        }
        if (s->rank == 1)
            check_landed(b.base + BYTES + MARGIN, BYTES, round);
        CHECK_OK(weft_host_sync(now, own, 0, 0));
    }
    drop_box(s, b);
}

void a_cpu_follows_its_kernels_on_one_channel(void)
{
    /* The thread sanitizer sees no order that passes through another process. */
    bool as_threads = dlsym(RTLD_DEFAULT, "__tsan_init") != NULL;
    run(as_threads ? (layout){.threads = 2} : (layout){.processes = 2}, hand_over);
}

/* The store is direct, so a late write of the atomic's would undo it. */
static void fetch_and_store(seat *s)
{
    const weft_when now = weft_now();
    box b = make_box(s, 8, kind(s, 0), false);
    const weft_ref word = weft_at(b.view, 0);
    for (int round = 0; round < 200; round++) {
        uint64_t old = 1;
        CHECK_OK(weft_host_atomic(now, s->ch, s->rank, word, 8, WEFT_ADD, 5, &old, 0));
        CHECK_EQ(old, 0);
        CHECK_EQ(peek(b.base), 5);
        CHECK_OK(weft_host_put_value(now, s->ch, s->rank, word, 0, 8, weft_no_signal(), 0));
    }
    drop_box(s, b);
}

void a_fetch_has_landed_when_it_returns(void)
{
    run((layout){.processes = 2}, fetch_and_store);
}

static void mix_empty_signals(seat *s)
{
    const weft_when now = weft_now();
    const uint64_t words = s->has_gpu ? 50 : 5000;
    box b = make_box(s, 8 * words, kind(s, 0), false);
    for (uint64_t i = 0; i < words; i++) {
        /* So that a batch may begin with either. */
        for (uint64_t left = 1 + i % 2; left > 0; left--)
            CHECK_OK(weft_host_notify(now, s->ch, s->next, weft_no_signal(), 0));
        CHECK_OK(weft_host_put_value(now, s->ch, s->next, weft_at(b.view, 8 * i), i + 1, 8,
                                     weft_no_signal(), 0));
    }
    CHECK_OK(weft_host_barrier(now, s->ch, 0, 0));
    for (uint64_t i = 0; i < words; i++)
        CHECK_EQ(peek(b.base + 8 * i), i + 1);
    drop_box(s, b);
}

void values_follow_signals_that_are_none(void)
{
    run((layout){.processes = 2}, mix_empty_signals);
}
