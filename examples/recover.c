/* weft run -n 4 --keep-going recover [GRID [STEPS [VICTIM]]]
 *
 * The heat example, which loses a rank half way. The solver runs in legs, and at the end of each a
 * rank leaves copies of its rows with itself and its two neighbours. When a leg fails, the
 * survivors shrink the team, cut the plate anew, and go back to the last whole leg. A rank's new
 * share lies within its old one and its neighbours', so it has those rows already.
 */
#include "heat_host.h"

#include <signal.h>
#include <string.h>

#define LEG 20 /* steps */

typedef struct solver {
    weft_team *team;
    plate p;
    uint32_t blocks;
    weft_window *strips;
    weft_window *pictures[2]; /* by turns, so that a leg that fails spoils only its own */
    uint32_t legs;            /* that are whole */
    int losses;               /* since the last of them */
    bool is_victim;
} solver;

static uint32_t grid = 256, steps = 200, victim = 1;

static const char *set_up(solver *s)
{
    weft_window_options on_host = {.memory = WEFT_MEMORY_PINNED};
    for (int i = 0; i < 2; i++)
        TRY(weft_window_alloc(s->team, sizeof(float) * grid * grid, &on_host, &s->pictures[i]));
    s->p.grid = grid;
    return cut_plate(s->team, &s->p, &s->blocks, &s->strips);
}

static const char *run_leg(solver *s, uint32_t length, bool is_last)
{
    int rank = weft_team_rank(s->team), last = weft_team_size(s->team) - 1;
    s->p.steps = length;
    s->p.resumes = s->legs > 0;
    s->p.first_keeper = is_last || rank == 0 ? 0 : rank - 1;
    s->p.last_keeper = is_last || rank == last ? last : rank + 1;
    TRY(weft_window_view(s->pictures[s->legs % 2], WEFT_SIDE_DEFAULT, &s->p.start));
    TRY(weft_window_view(s->pictures[(s->legs + 1) % 2], WEFT_SIDE_DEFAULT, &s->p.picture));
    /* Nobody overwrites the older picture until all know that the newer is whole. */
    TRY(weft_team_meet(s->team));
    if (s->is_victim && s->legs == steps / LEG / 2)
        raise(SIGKILL);
    const char *error = launch(s->p, s->blocks, s->team);
    if (error)
        return error;
    TRY(weft_team_status(s->team, NULL));
    s->legs++;
    s->losses = 0;
    return NULL;
}

/* The windows come along into the new team, with their contents. */
static const char *recover(solver *s)
{
    weft_team *old = s->team, *next;
    weft_shrink_report report;
    TRY(weft_team_shrink(old, NULL, &next, &report));
    s->team = next;
    weft_team_leave(old);
    s->losses += report.lost;
    if (report.lost == 0)
        return "a leg failed, and no rank was lost";
    if (s->losses > 1)
        return "the copies make up for only one rank in each leg";

    /* A leg ends in a barrier, so it is whole if any rank saw it end. */
    static uint32_t legs[WEFT_MAX_RANKS];
    int size = weft_team_size(next);
    TRY(weft_team_all_gather(next, &s->legs, legs, sizeof *legs));
    for (int rank = 0; rank < size; rank++)
        s->legs = legs[rank] > s->legs ? legs[rank] : s->legs;
    if (weft_team_rank(next) == 0)
        printf("%d of %d ranks go on from step %u\n", size, size + 1, s->legs * LEG);

    weft_window_free(s->strips);
    return cut_plate(next, &s->p, &s->blocks, &s->strips);
}

static const char *simulate(solver *s)
{
    uint32_t ranks = (uint32_t)weft_team_size(s->team);
    s->is_victim = weft_team_rank(s->team) == (int)victim;
    if (grid < ranks * (ranks - 1))
        return "with so small a grid, a new share's halo may lie beyond the neighbours' rows";
    const char *error = set_up(s);
    while (!error && s->legs * LEG < steps) {
        uint32_t left = steps - s->legs * LEG;
        if ((error = run_leg(s, left < LEG ? left : LEG, left <= LEG))) {
            printf("rank %d: %s\n", weft_team_rank(s->team), error);
            error = recover(s);
        }
    }
    return error;
}

/* With one rank's result, in one leg. */
static const char *compare(const solver *s, solver *alone, const weft_team_options *options)
{
    TRY(weft_team_join_key("alone", 0, 1, options, &alone->team));
    const char *error = set_up(alone);
    if (error || (error = run_leg(alone, steps, true)))
        return error;
    if (memcmp(weft_window_pointer(s->pictures[s->legs % 2], 0),
               weft_window_pointer(alone->pictures[1], 0), sizeof(float) * grid * grid) != 0)
        return "the result differs from one rank's";
    printf("after %u steps, the result is one rank's, bit for bit\n", steps);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc > 4 || (argc > 1 && !read_number("GRID", argv[1], 3, 32768, &grid)) ||
        (argc > 2 && !read_number("STEPS", argv[2], 1, 1000000000, &steps)) ||
        (argc > 3 && !read_number("VICTIM", argv[3], -1, WEFT_MAX_RANKS, &victim))) {
        fprintf(stderr, "usage: weft run -n 4 --keep-going recover [GRID [STEPS [VICTIM]]]\n"
                        "The rank VICTIM kills itself. With -1, that is left to you.\n");
        return 2;
    }
    weft_team_options options = {0};
    if (!choose_gpu(0, &options.gpu)) {
        fprintf(stderr, "recover: found no GPU\n");
        return NO_GPU;
    }
    solver s = {0}, alone = {0};
    const char *error = weft_team_join(&options, &s.team) ? weft_last_error() : simulate(&s);
    if (!error && weft_team_rank(s.team) == 0)
        error = compare(&s, &alone, &options);
    if (error)
        fprintf(stderr, "recover: %s\n", error);
    weft_team_leave(alone.team);
    weft_team_leave(s.team);
    return error != NULL;
}
