/* Producers and consumers with flow control. Each rank streams messages into the next one's ring of
 * buffers, and gets a credit for each buffer that is free again. For `weft run`. */
#include "runtime.h"

#include <stdio.h>
#include <weft/kernel.h>
#include <weft/weft.h>

#define MESSAGES 40
#define BUFFERS 4
#define WORDS 256
#define BYTES (WORDS * sizeof(int))

/* The signals count messages, and credits. */
#define FILLED 0
#define FREED 1

KERNEL static void stream(weft_channel ch, weft_view ring, int *wrong)
{
    const weft_group g = weft_block();
    const int me = weft_rank(ch), last = weft_size(ch) - 1;
    for (int m = 0; m < MESSAGES; m++) {
        const uint64_t buffer = (uint64_t)m % BUFFERS;
        int *words = (int *)weft_local(ring) + buffer * WORDS;
        if (me > 0 && weft_wait_more(g, ch, me - 1, FILLED, 1))
            return;
        /* Rank 0 makes the message. Each later rank checks it, and adds one. */
        for (int i = (int)weft_group_rank(g); i < WORDS; i += (int)weft_group_size(g)) {
            if (me > 0 && words[i] != m * WORDS + i + me - 1)
                *wrong = 1;
            words[i] = me > 0 ? words[i] + 1 : m * WORDS + i;
        }
        /* The first lap needs no credit. After the flush, this rank's buffer is free. */
        const weft_ref at = weft_at(ring, buffer * BYTES);
        if (me < last && ((m >= BUFFERS && weft_wait_more(g, ch, me + 1, FREED, 1)) ||
                          weft_put(g, ch, me + 1, at, at, BYTES, weft_signal_add(FILLED, 1)) ||
                          weft_flush(g, ch)))
            return;
        /* Nobody waits for the credits of the last lap. */
        if (me > 0 && m + BUFFERS < MESSAGES)
            weft_notify(g, ch, me - 1, weft_signal_add(FREED, 1));
    }
}

static weft_status run(weft_team *team, int **wrong)
{
    const weft_window_options for_both = {.memory = WEFT_MEMORY_PINNED};
    weft_window *ring, *verdict;
    weft_channels *channels;
    weft_view view;
    weft_channel ch;
    weft_status status;
    if ((status = weft_window_alloc(team, BUFFERS * BYTES, NULL, &ring)) ||
        (status = weft_window_alloc(team, sizeof **wrong, &for_both, &verdict)) ||
        (status = weft_channels_create(team, NULL, &channels)) ||
        (status = weft_window_view(ring, WEFT_SIDE_DEFAULT, &view)) ||
        (status = weft_channels_get(channels, 0, WEFT_SIDE_DEFAULT, &ch)))
        return status;
    *wrong = (int *)weft_window_pointer(verdict, weft_team_rank(team));
    RUN(stream, ch, view, *wrong);
    return weft_team_status(team, NULL);
}

int main(void)
{
    const weft_team_options options = {.gpu = GPU};
    weft_team *team;
    int *wrong, failed = weft_team_join(&options, &team) || run(team, &wrong);
    if (failed)
        fprintf(stderr, "%s\n", weft_last_error());
    else
        printf("rank %d: the messages are %s\n", weft_team_rank(team), *wrong ? "wrong" : "right");
    failed = failed || *wrong;
    weft_team_leave(team);
    return failed;
}
