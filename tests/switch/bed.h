/* Ranks on fake GPUs, one each, which must leave nothing behind in the driver or the process. */
#ifndef TESTS_SWITCH_BED_H
#define TESTS_SWITCH_BED_H

#include "../fake/user.h"
#include "../host/support.h"

#define UNIT FAKE_GRANULARITY

typedef struct layout {
    int hosts, processes, threads; /* 0 is 1 */
    fake_machine machine;
    bool hidden;       /* each process sees its own GPU alone, as device 0 */
    bool one_gpu;      /* all ranks share it */
    fake_place last;   /* where the last process runs, but for its host */
    bool joins_itself; /* the body gets no team */
} layout;

typedef struct seat {
    const test_rank *me;
    weft_team *team;
    int rank, size, gpu;
} seat;

void run_on_fake(layout how, void (*body)(const seat *s));
/* Four ranks: as threads, as processes, as both, and on two hosts. */
void run_each_way(fake_machine machine, void (*body)(const seat *s));

weft_window_options wanting(weft_need multicast, weft_need fabric);
weft_window *window_with(const seat *s, size_t bytes, weft_need multicast, weft_need fabric);
weft_window_info info_of(const weft_window *window);
/* Collective: checks that all ranks have the same answer. */
weft_paths paths_of(const seat *s, const weft_window *window);
/* Collective: frees and reclaims it. */
void drop(const seat *s, weft_window *window);

uint64_t peek(const void *address);
void poke(void *address, uint64_t value);
/* Collective: puts, multicast operations and a barrier work at both ends of the window, and use the
 * switch if it has one. Leaves zeros there. */
void prove(const seat *s, weft_channels *channels, const weft_window *window);
/* The same, with channels of its own. */
void prove_alone(const seat *s, const weft_window *window);

#define CHECK_HAS(message, part) check_has(__FILE__, __LINE__, message, part)
void check_has(const char *file, int line, const char *message, const char *part);
/* Collective: what the driver holds for the whole machine, while no rank is in a call. */
fake_census machine_census(const seat *s);

#endif
