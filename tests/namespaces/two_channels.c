/* two-channels ROUNDS WHICH
 *
 * One rank of a job. In each round it makes a large put to the next rank on the channel WHICH, 0 or
 * 1, amid small ones on the other, and checks what it gets as soon as the signal is there. Prints
 * the network that its window has.
 */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <weft/kernel.h>

/* In words. The window has the large put's source, its target, and the small ones' targets. */
#define LARGE ((uint64_t)1 << 18)
#define SMALL ((uint64_t)400)

static uint64_t rounds;
static uint32_t which;

#define DO(call) ((call) == WEFT_OK ? (void)0 : CHECK_OK(weft_team_status(team, NULL)))

static uint64_t word_of(uint64_t round, int rank, uint64_t place)
{
    return (round + 1) << 48 | (uint64_t)rank << 32 | place;
}

/* From the end, which arrives last. */
static void check(const uint64_t *words, uint64_t count, uint64_t round, int rank)
{
    while (count--)
        CHECK_EQ(words[count], word_of(round, rank, count));
}

static void play_round(weft_team *team, const weft_channel ch[2], weft_view view, uint64_t *words,
                       uint64_t round)
{
    const weft_group g = weft_thread();
    const weft_channel large = ch[which], small = ch[!which];
    const int rank = weft_team_rank(team), size = weft_team_size(team);
    const int next = (rank + 1) % size, last = (rank + size - 1) % size;
    for (uint64_t i = 0; i < LARGE; i++)
        words[i] = word_of(round, rank, i);
    /* In a stream, so that the large put's signal finds a message open for the other rail. */
    for (uint64_t i = 0; i < SMALL; i++) {
        DO(weft_put_value(g, small, next, weft_at(view, 8 * (2 * LARGE + i)),
                          word_of(round, rank, i), 8, weft_signal_add(0, 1)));
        if (i == SMALL / 2)
            DO(weft_put(g, large, next, weft_at(view, 8 * LARGE), weft_at(view, 0), 8 * LARGE,
                        weft_signal_add(0, 1)));
    }
    DO(weft_wait_more(g, large, last, 0, 1));
    check(words + LARGE, LARGE, round, last);
    DO(weft_wait_more(g, small, last, 0, SMALL));
    check(words + 2 * LARGE, SMALL, round, last);
    DO(weft_barrier(g, large, 0));
}

static void play(void)
{
    weft_team *team;
    weft_channels *channels;
    weft_window *window;
    weft_channel ch[2];
    weft_view view;
    weft_paths paths = {0};
    CHECK_OK(weft_team_join(&(weft_team_options){.gpu = WEFT_GPU_NONE}, &team));
    CHECK_OK(weft_channels_create(team, &(weft_channels_options){.channels = 2}, &channels));
    CHECK_OK(weft_window_alloc(team, 8 * (2 * LARGE + SMALL), NULL, &window));
    CHECK_OK(weft_window_view(window, WEFT_SIDE_CPU, &view));
    CHECK_OK(weft_window_paths(window, &paths));
    printf("network %s\n", paths.network);
    fflush(stdout);
    for (uint32_t i = 0; i < 2; i++)
        CHECK_OK(weft_channels_get(channels, i, WEFT_SIDE_CPU, &ch[i]));
    for (uint64_t round = 0; round < rounds; round++)
        play_round(team, ch, view, weft_window_pointer(window, weft_team_rank(team)), round);
    weft_team_leave(team);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    rounds = strtoull(argv[1], NULL, 10);
    which = argv[2][0] == '1';
    test_case job = {"job", play};
    return test_main(1, argv, &job, 1);
}
