#include "bed.h"

#include "base/finding.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void under_seeds(int seeds, int processes, int threads, void (*body)(const test_rank *))
{
    for (int seed = 1; seed <= seeds; seed++) {
        char text[16];
        snprintf(text, sizeof text, "%d", seed);
        setenv("WEFT_CHECK", text, 1);
        test_ranks(processes, threads, body, &seed);
    }
}

bed make_bed(const test_rank *me, int gpu, double timeout, void *memory)
{
    bed b = {
        .team = test_join(me, gpu, timeout), .rank = me->rank, .other = (me->rank + 1) % me->size};
    CHECK_OK(weft_channels_create(b.team, NULL, &b.channels));
    CHECK_OK(memory ? weft_window_register(b.team, memory, BED_BYTES, NULL, &b.window)
                    : weft_window_alloc(b.team, BED_BYTES, NULL, &b.window));
    CHECK_OK(weft_channels_get(b.channels, 0, WEFT_SIDE_DEFAULT, &b.ch));
    CHECK_OK(weft_window_view(b.window, WEFT_SIDE_DEFAULT, &b.view));
    b.words = weft_window_pointer(b.window, b.rank);
    return b;
}

void leave_bed(const bed *b)
{
    weft_team_leave(b->team);
    CHECK_EQ(wf_finding_count(), 0);
}

static int caught, terminal;

void catch_reports(void)
{
    caught = memfd_create("reports", 0);
    terminal = dup(STDERR_FILENO);
    CHECK(caught >= 0 && terminal >= 0 && dup2(caught, STDERR_FILENO) >= 0);
}

void exit_if_reported(const char *words, ...)
{
    char text[2 * WF_FINDING_BYTES] = "";
    CHECK(pread(caught, text, sizeof text - 1, 0) >= 0 && dup2(terminal, STDERR_FILENO) >= 0);
    va_list more;
    va_start(more, words);
    for (; words; words = va_arg(more, const char *))
        if (!strstr(text, words))
            test_fail(__FILE__, __LINE__, "no \"%s\" in \"%s\"", words, text);
    va_end(more);
    _exit(0);
}
