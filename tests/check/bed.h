/* A team under the checker, with a channel and a window. */
#ifndef TESTS_CHECK_BED_H
#define TESTS_CHECK_BED_H

#include "harness.h"

#ifdef __cplusplus
extern "C" {
#endif

#define BED_BYTES ((size_t)1 << 20)

typedef struct bed {
    weft_team *team;
    weft_channels *channels;
    weft_window *window;
    weft_channel ch;
    weft_view view;
    uint64_t *words; /* the rank's own copy */
    int rank, other;
} bed;

/* Runs the ranks under each seed up to `seeds`. */
void under_seeds(int seeds, int processes, int threads, void (*body)(const test_rank *));
/* With `memory`, the window is that. */
bed make_bed(const test_rank *me, int gpu, double timeout, void *memory);
/* Checks that nothing was reported. */
void leave_bed(const bed *b);

/* From here on, the process's reports go to a file. */
void catch_reports(void);
/* Checks that they contain each of the words, up to a null, and ends the process with 0. */
void exit_if_reported(const char *words, ...);

#ifdef __cplusplus
}
#endif

#endif
