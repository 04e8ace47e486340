/* A sum of squares that survives a lost rank: rank 1 is killed half way, and the others shrink the
 * team and finish. For `weft run --keep-going`. */
#include "runtime.h"

#include <signal.h>
#include <stdio.h>
#include <weft/collectives.h>

#define STEPS 20
#define ITEMS 1000

/* Every rank has all of it, so nothing dies with a rank. */
typedef struct progress {
    uint64_t step, part, sums[STEPS];
} progress;

#define TRY(call)                    \
    do {                             \
        weft_status status = (call); \
        if (status != WEFT_OK)       \
            return status;           \
    } while (0)

static weft_status work(weft_team *team, progress *p, bool is_doomed)
{
    const uint64_t rank = (uint64_t)weft_team_rank(team), size = (uint64_t)weft_team_size(team);
    weft_collectives *set; /* goes with the team */
    TRY(weft_collectives_create(team, NULL, &set));
    /* A loss can leave some ranks a step ahead, so all go back to the slowest. */
    p->part = p->step;
    TRY(weft_host_all_reduce(weft_now(), set, &p->part, &p->part, 1, WEFT_U64, WEFT_MIN, 0));
    for (p->step = p->part; p->step < STEPS; p->step++) {
        if (is_doomed && p->step == STEPS / 2)
            raise(SIGKILL);
        p->part = 0;
        for (uint64_t i = p->step * ITEMS + rank; i < (p->step + 1) * ITEMS; i += size)
            p->part += i * i;
        TRY(weft_host_all_reduce(weft_now(), set, &p->sums[p->step], &p->part, 1, WEFT_U64,
                                 WEFT_SUM, 0));
    }
    /* Nobody leaves while another may still need it to repeat a step. */
    return weft_team_meet(team);
}

static weft_status survive(weft_team **team, progress **p)
{
    const weft_window_options for_both = {.memory = WEFT_MEMORY_PINNED};
    weft_window *window;
    TRY(weft_window_alloc(*team, sizeof **p, &for_both, &window));
    /* This rank's copy keeps its address and its contents through a shrink. */
    *p = (progress *)weft_window_pointer(window, weft_team_rank(*team));
    weft_status outcome = work(*team, *p, weft_team_rank(*team) == 1);
    while (outcome != WEFT_OK && weft_team_should_shrink(*team)) {
        fprintf(stderr, "%s\n", weft_last_error());
        weft_team *next;
        TRY(weft_team_shrink(*team, NULL, &next, NULL));
        weft_team_leave(*team);
        *team = next;
        outcome = work(*team, *p, false);
    }
    return outcome;
}

int main(void)
{
    const weft_team_options options = {.gpu = GPU};
    const uint64_t n = (uint64_t)STEPS * ITEMS;
    weft_team *team;
    progress *p;
    bool right = false;
    if (weft_team_join(&options, &team) || survive(&team, &p)) {
        fprintf(stderr, "%s\n", weft_last_error());
    } else {
        uint64_t total = 0;
        for (int step = 0; step < STEPS; step++)
            total += p->sums[step];
        right = total == (n - 1) * n * (2 * n - 1) / 6;
        printf("rank %d of %d: the sum is %s\n", weft_team_rank(team), weft_team_size(team),
               right ? "right" : "wrong");
    }
    weft_team_leave(team);
    return !right;
}
