/* An all-gather that overlaps with compute: each rank works on every shard as soon as it has come,
 * in whatever order. For `weft run`. */
#include "runtime.h"

#include <stdio.h>
#include <weft/kernel.h>
#include <weft/weft.h>

#define ROUNDS 10U
#define WORDS 1024U
#define BYTES (WORDS * sizeof(uint32_t))

/* Rounds use two rows of shards by turns, and each shard has a signal of the same number. They need
 * no credit and no flush: a peer's shard of one round shows that it has finished with the round
 * before. */
KERNEL static void gather(weft_channel ch, weft_view view, uint32_t *sums)
{
    const weft_group g = weft_block();
    const uint32_t me = (uint32_t)weft_rank(ch), n = (uint32_t)weft_size(ch);
    uint32_t(*shards)[WORDS] = (uint32_t(*)[WORDS])weft_local(view);
    for (uint32_t round = 0; round < ROUNDS; round++) {
        const uint32_t row = round % 2 * n;
        uint32_t shard = row + me;
        for (uint32_t i = weft_group_rank(g); i < WORDS; i += weft_group_size(g))
            shards[shard][i] = round * n + me + i;
        const weft_ref mine = weft_at(view, shard * BYTES);
        for (uint32_t k = 1; k < n; k++)
            weft_put(g, ch, (int)((me + k) % n), mine, mine, BYTES, weft_signal_add(shard, 1));

        for (uint32_t done = 0; done < n; done++) {
            /* Its own shard comes first, while the others are on their way. */
            if (done > 0 && weft_wait_any(g, ch, row, n, WEFT_MORE, 1, &shard))
                return;
            for (uint32_t i = weft_group_rank(g); i < WORDS; i += weft_group_size(g))
                sums[i] += (round + 1) * shards[shard][i];
        }
    }
}

static weft_status run(weft_team *team, uint32_t **sums)
{
    const uint32_t shards = 2 * (uint32_t)weft_team_size(team);
    const weft_channels_options signals = {.signals = shards};
    const weft_window_options for_both = {.memory = WEFT_MEMORY_PINNED};
    weft_window *window, *result;
    weft_channels *channels;
    weft_view view;
    weft_channel ch;
    weft_status status;
    if ((status = weft_window_alloc(team, shards * BYTES, NULL, &window)) ||
        (status = weft_window_alloc(team, BYTES, &for_both, &result)) ||
        (status = weft_channels_create(team, &signals, &channels)) ||
        (status = weft_window_view(window, WEFT_SIDE_DEFAULT, &view)) ||
        (status = weft_channels_get(channels, 0, WEFT_SIDE_DEFAULT, &ch)))
        return status;
    *sums = (uint32_t *)weft_window_pointer(result, weft_team_rank(team));
    RUN(gather, ch, view, *sums);
    return weft_team_status(team, NULL);
}

static bool are_right(const uint32_t *sums, uint32_t n)
{
    for (uint32_t i = 0; i < WORDS; i++) {
        uint32_t sum = 0;
        for (uint32_t shard = 0; shard < ROUNDS * n; shard++)
            sum += (shard / n + 1) * (shard + i);
        if (sums[i] != sum)
            return false;
    }
    return true;
}

int main(void)
{
    const weft_team_options options = {.gpu = GPU};
    weft_team *team;
    uint32_t *sums;
    bool right = false;
    if (weft_team_join(&options, &team) || run(team, &sums)) {
        fprintf(stderr, "%s\n", weft_last_error());
    } else {
        right = are_right(sums, (uint32_t)weft_team_size(team));
        printf("rank %d: the sums are %s\n", weft_team_rank(team), right ? "right" : "wrong");
    }
    weft_team_leave(team);
    return !right;
}
