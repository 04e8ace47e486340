/* What the host tests share. */
#ifndef TESTS_HOST_SUPPORT_H
#define TESTS_HOST_SUPPORT_H

#include "harness.h"
#include "wraps.h"

/* Seconds: one that no healthy call reaches, and one for calls that are meant to time out. */
#define PATIENT 20.0
#define BRIEF 0.1

typedef void rank_body(const test_rank *me);

/* As test_ranks, and each process must end with the descriptors, mappings and heap it began with.
 */
void run_ranks(int processes, int threads, rank_body *body);
/* Four ranks: as processes, as threads, and as two of each. */
void run_everywhere(rank_body *body);

/* Defines a case, and begins the body of its ranks. */
#define RANKS(name, processes, threads)                \
    static rank_body name##_on_rank;                   \
    static void name(void)                             \
    {                                                  \
        run_ranks(processes, threads, name##_on_rank); \
    }                                                  \
    static void name##_on_rank(const test_rank *me)

#define EVERYWHERE(name)                \
    static rank_body name##_on_rank;    \
    static void name(void)              \
    {                                   \
        run_everywhere(name##_on_rank); \
    }                                   \
    static void name##_on_rank(const test_rank *me)

/* A barrier that owes nothing to the library. */
void line_up(const test_rank *me);
/* Zeroed memory that all ranks of the run share. */
#define SCRATCH_BYTES 8192
void *scratch(void);
void await_flag(const _Atomic bool *flag);
/* Sends SIGSTOP, and waits until the process has stopped. */
void stop_process(int pid);

/* Skips the case where a thread cannot have files of its own, as before Linux 5.9. */
void need_canaries(void);

/* All ranks call these. */
census settled_census(const test_rank *me);
#define CHECK_NO_LEAK(me, before) check_census(__FILE__, __LINE__, before, settled_census(me), "")
void check_census(const char *file, int line, census before, census after, const char *context);

weft_team *join(const test_rank *me);
/* Joins with patience, and then makes the team's timeout BRIEF. */
weft_team *join_impatient(const test_rank *me);
weft_team_options on_cpu(double timeout);
weft_window *window_of(weft_team *team, size_t bytes);
uint64_t id_of(const weft_window *window);
weft_window_peer peer_of(const weft_window *window, int rank);
/* Collective: every rank writes to every copy of the window, and finds the others' writes. */
void check_shared(weft_team *team, const weft_window *window);
/* Collective: the team has this rank and size, and its windows work. */
void check_team(weft_team *team, int rank, int size);

/* Whether the message has the number in a list that begins "rank" or "ranks". */
bool names_rank(const char *message, int rank);

/* Formats into a buffer of this thread's, which the next call reuses. */
__attribute__((format(printf, 1, 2))) const char *text(const char *format, ...);

#endif
