/* A rank with a window of known contents, which it takes from team to team. */
#ifndef TESTS_SHRINK_BED_H
#define TESTS_SHRINK_BED_H

#include "../host/support.h"

#include <string.h>

#define WORDS 1024
/* For ranks that are meant not to come. Those that are have lined up before. */
#define PATIENCE 1.5

typedef struct member {
    const test_rank *me;
    weft_team *team;
    weft_window *window;
    uint64_t *words, *pad;
    int origins[8]; /* each rank's first number */
    weft_shrink_report report;
} member;

/* For cases about the agreement alone: opening the network takes long. */
extern bool windowless;

/* `options` may be null. */
member enlist(const test_rank *me, const weft_window_options *options);
uint64_t word_of(int origin, int index);
/* Finds its own copy and pad, and writes its words there. */
void fill(member *m);
/* Its own copy and pad are where they were, and hold what they did. */
void check_contents(const member *m);
/* Takes the team that a shrink made, and leaves the old one. */
void go_on(member *m, weft_team *next);
/* Shrinks, and expects that to work. `patience` 0 is the team's timeout. */
void shrink(member *m, double patience);
/* Collective: new channels reach each rank's copy, and find that rank's words there. */
weft_status try_traffic(const member *m);
/* Collective: all of that, and the team has the ranks that were first numbered as in `origins`. */
void check_survivors(const member *m, const char *origins);

/* Stops the process, until another has called wake. */
void fall_asleep(void);
void await_sleeper(void);
void wake(void);
/* Eight flags in the scratch memory. */
_Atomic bool *flag(int index);

/* As run_ranks, on this many made-up hosts. */
void run_spread(int hosts, int processes, int threads, rank_body *body);

#endif
