#include "bed.h"

#include <stdlib.h>
#include <sys/mman.h>

bed bed_open(const test_rank *me)
{
    bed b = {.team = test_join(me, WEFT_GPU(me->rank), 0)};
    CHECK_OK(weft_channels_create(b.team, NULL, &b.channels));
    CHECK_OK(weft_window_alloc(b.team, 2 * BED_BYTES, NULL, &b.window));
    return b;
}

weft_paths bed_paths(const bed *b)
{
    weft_paths paths = {0};
    CHECK_OK(weft_window_paths(b->window, &paths));
    return paths;
}

static uint64_t own_base(const bed *b)
{
    return (uint64_t)weft_window_pointer(b->window, weft_team_rank(b->team));
}

static char *make_bytes(int rank, int round)
{
    char *bytes = malloc(BED_BYTES);
    CHECK(bytes);
    return memset(bytes, 1 + 8 * round + rank, BED_BYTES);
}

void bed_expect(const bed *b, int rank, int round)
{
    char *wanted = make_bytes(rank, round), *got = make_bytes(-1, 0);
    CHECK_HIP(hipMemcpyDtoH(got, own_base(b) + BED_BYTES, BED_BYTES));
    CHECK(memcmp(got, wanted, BED_BYTES) == 0);
    free(wanted);
    free(got);
}

static void exchange(const bed *b, int round, bool gets)
{
    const weft_when now = weft_now();
    const int me = weft_team_rank(b->team), size = weft_team_size(b->team);
    const int before = (me + size - 1) % size;
    weft_channel ch;
    weft_view view;
    CHECK_OK(weft_channels_get(b->channels, 0, WEFT_SIDE_GPU, &ch));
    CHECK_OK(weft_window_view(b->window, WEFT_SIDE_GPU, &view));
    const weft_ref source = weft_at(view, 0), inbox = weft_at(view, BED_BYTES);
    char *bytes = make_bytes(me, round);
    CHECK_HIP(hipMemcpyHtoD(own_base(b), bytes, BED_BYTES));
    free(bytes);
    CHECK_OK(weft_host_barrier(now, ch, 0, 0));
    if (gets) {
        CHECK_OK(weft_host_get(now, ch, before, inbox, source, BED_BYTES, 0));
        CHECK_OK(weft_host_flush(now, ch, 0));
    } else {
        CHECK_OK(weft_host_put(now, ch, (me + 1) % size, inbox, source, BED_BYTES,
                               weft_signal_add(0, 1), 0));
        CHECK_OK(weft_host_wait(now, ch, before, 0, WEFT_MORE, 1, NULL, 0));
    }
    bed_expect(b, before, round);
    CHECK_OK(weft_host_barrier(now, ch, 0, 0));
}

void bed_pass_on(const bed *b, int round)
{
    exchange(b, round, false);
}

void bed_fetch(const bed *b, int round)
{
    exchange(b, round, true);
}

static _Atomic int *arrivals;

/* Before any process is forked. */
__attribute__((constructor)) static void share_arrivals(void)
{
    arrivals =
        mmap(NULL, sizeof *arrivals, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

void bed_line_up(int ranks)
{
    CHECK(arrivals != MAP_FAILED);
    for (int all = (++*arrivals + ranks - 1) / ranks * ranks; *arrivals < all;)
        test_sleep(0.001);
}

void bed_expect_nothing_alive(void)
{
    fake_census census = fake_process_census();
    /* Until another process closes its handle, the bytes live on. */
    census.gpu_bytes = 0;
    if (fake_alive(census))
        test_fail(__FILE__, __LINE__, "these live: %s", fake_alive(census));
}
