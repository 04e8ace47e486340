/* Which bytes go through the switch does not depend on who asks, or racing reduces would mix paths.
 */
#define WF_PLATFORM "../../../tests/fake/platform.h"

#include "bed.h"

#include <string.h>
#include <weft/kernel.h>

#define F16_ONE 0x3c00

/* The window starts 2 bytes into a word. */
static void add_halves(const seat *s)
{
    const size_t bytes = 64 << 10;
    weft_window_options options = wanting(WEFT_NEED_REQUIRED, 0);
    weft_window *window;
    weft_channels *channels;
    weft_channel ch;
    weft_view view;
    uint16_t *ones;
    user_memory memory = user_map(s->gpu, UNIT, 0);
    uint16_t *own = (uint16_t *)memory.base + 1;
    memset(own, 0, bytes);
    CHECK_CU(cuMemHostAlloc((void **)&ones, bytes + 2, 0));
    for (size_t i = 0; i <= bytes / 2; i++)
        ones[i] = F16_ONE;
    CHECK_OK(weft_window_register(s->team, own, bytes, &options, &window));
    CHECK_OK(weft_channels_create(s->team, NULL, &channels));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_GPU, &ch));
    CHECK_OK(weft_window_view(window, WEFT_SIDE_GPU, &view));
    line_up(s->me);
    if (s->rank == 0) {
        /* A lone thread: 2 bytes in software, then 4 and 8, and 2 in software. */
        uint64_t before = fake_multimem_accesses();
        CHECK_OK(weft_multicast_reduce(weft_thread(), ch, weft_at(view, 0), ones + 1, 8, WEFT_F16,
                                       WEFT_SUM, weft_no_signal()));
        CHECK_EQ(fake_multimem_accesses() - before, 2);
        /* A grid, from an address that is aligned to 16: no slice ends inside a vector. */
        before = fake_multimem_accesses();
        CHECK_OK(weft_host_multicast_reduce(weft_now(), ch, weft_at(view, 14), ones,
                                            (bytes - 16) / 2, WEFT_F16, WEFT_SUM, weft_no_signal(),
                                            0));
        CHECK_EQ(fake_multimem_accesses() - before, (bytes - 16) / 16);
    }
    line_up(s->me);
    for (size_t i = 0; i < bytes / 2; i++)
        CHECK_EQ(own[i], i == 7 ? 0x4000 : i < bytes / 2 - 1 ? F16_ONE : 0);
    drop(s, window);
    user_unmap(memory);
    CHECK_CU(cuMemFreeHost(ones));
}

static void whole_words_use_the_switch_at_any_alignment(void)
{
    run_on_fake((layout){.threads = 2}, add_halves);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(whole_words_use_the_switch_at_any_alignment)};
    return test_main(argc, argv, cases, COUNT(cases));
}
