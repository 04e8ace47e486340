/* A rank with a window and a channel on a GPU, for the tests on the fake HIP. */
#ifndef TESTS_HIP_BED_H
#define TESTS_HIP_BED_H

#include "harness.h"
#include "hip.h"

#include <string.h>

#define CHECK_HIP(call) CHECK_EQ(call, 0)
#define CHECK_TEXT(text, part)    \
    (strstr(text, part) ? (void)0 \
                        : test_fail(__FILE__, __LINE__, "\"%s\" lacks \"%s\"", text, part))
/* A window has two halves of this size: a source, and an inbox. */
#define BED_BYTES ((size_t)128 << 10)

typedef struct bed {
    weft_team *team;
    weft_window *window;
    weft_channels *channels;
} bed;

/* Collective. The rank's number is its GPU's. */
bed bed_open(const test_rank *me);
weft_paths bed_paths(const bed *b);
/* Collective: each rank puts its source to the next, with a signal, and checks what it gets. The
 * bytes differ for each `round`. */
void bed_pass_on(const bed *b, int round);
/* Collective: the same by a get. */
void bed_fetch(const bed *b, int round);
/* Checks that the inbox holds what that rank had in that round. */
void bed_expect(const bed *b, int rank, int round);
/* A barrier that owes nothing to the library. A program always passes the same number. */
void bed_line_up(int ranks);
/* Fails if anything of this process's lives. */
void bed_expect_nothing_alive(void);

#endif
