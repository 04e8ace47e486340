/* Who may be lost in a round, and who must reach its end. */
#include "soak.h"

#include <stdarg.h>
#include <stdio.h>

static const char *const ending_names[] = {"running", "finished", "never joined", "voted out",
                                           "no quorum"};

void complain(const char *format, ...)
{
    if (atomic_exchange(&the_ledger->failed, true))
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(the_ledger->why, sizeof the_ledger->why, format, args);
    va_end(args);
}

/* The ranks of the processes whose fate is from `first` to `last`, once it is armed. */
static rank_set struck(fate first, fate last)
{
    rank_set ranks = 0;
    for (int i = 0; i < the_plan.fault_count; i++) {
        const fault *f = &the_plan.faults[i];
        if (the_ledger->armed[i] && f->fate >= first && f->fate <= last)
            ranks |= ranks_of(f->process);
    }
    return ranks;
}

bool is_struck(int rank)
{
    return has(struck(KILL, DOZE), rank);
}

static rank_set that_ended(ending how)
{
    rank_set ranks = 0;
    for (int rank = 0; rank < the_plan.size; rank++)
        ranks |= (rank_set)(the_ledger->ranks[rank].ending == how) << rank;
    return ranks;
}

static rank_set everyone(void)
{
    return (1U << the_plan.size) - 1;
}

rank_set suspects(void)
{
    if (struck(SPLIT, FLICKER))
        return everyone();
    return struck(KILL, DOZE) | (everyone() & ~that_ended(RUNNING));
}

static int count(rank_set ranks)
{
    return __builtin_popcount(ranks);
}

/* The larger side goes on, whole; of equal sides, rank 0's. */
static void judge_split(const fault *cut)
{
    rank_set side = 0;
    for (int process = 0; process < the_plan.processes; process++)
        side |= has(cut->from, host_of(process)) ? ranks_of(process) : 0;
    int margin = 2 * count(side) - the_plan.size;
    rank_set winners = margin > 0 || (margin == 0 && has(side, 0)) ? side : everyone() & ~side;
    if (that_ended(FINISHED) != winners)
        complain("the ranks %#x finished, and not %#x", that_ended(FINISHED), winners);
}

static void judge_kills(bool overslept)
{
    rank_set silent = struck(overslept ? PAUSE : STOP, DOZE);
    rank_set well = everyone() & ~struck(KILL, CRASH) & ~silent;
    if (well & that_ended(VOTED_OUT))
        complain("the ranks %#x were voted out, and are well", well & that_ended(VOTED_OUT));
    /* Between hosts, a stopped rank may be on the other side of a cut. */
    rank_set refused = well & that_ended(NO_QUORUM);
    if (refused && (the_plan.hosts == 1 || count(refused) > count(silent)))
        complain("the ranks %#x found no quorum", refused);
}

void judge_endings(bool overslept)
{
    rank_set missing = that_ended(RUNNING) & ~struck(KILL, CRASH);
    if (missing)
        complain("the ranks %#x came to no end", missing);
    if (the_plan.route != NAMESPACES)
        judge_kills(overslept);
    else if (the_plan.fault_count == 1 && the_plan.faults[0].fate == SPLIT)
        judge_split(&the_plan.faults[0]);
}

void print_ledger(void)
{
    for (int rank = 0; rank < the_plan.size; rank++) {
        const account *a = &the_ledger->ranks[rank];
        printf("  rank %d: %s, at %s, %d steps, in team %#x\n", rank, ending_names[a->ending],
               phase_names[a->phase], (int)a->steps, a->team);
        for (uint32_t i = a->lines > DIARY_LINES ? a->lines - DIARY_LINES : 0; i < a->lines; i++)
            printf("    %s\n", a->diary[i % DIARY_LINES]);
    }
}
