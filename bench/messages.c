/* All that goes to standard error once the benchmarks run: errors, notes and progress. */
#include "bench.h"

#include "../cli/common/progress.h"

#include <stdarg.h>
#include <stdio.h>

static char running[80];

void say(const char *format, ...)
{
    /* So that no other thread draws its progress in between. */
    flockfile(stderr);
    progress_clear();
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "weft bench: %s\n", message);
    funlockfile(stderr);
}

bool fine(weft_status status)
{
    if (status != WEFT_OK)
        say("%s", weft_last_error());
    return status == WEFT_OK;
}

void announce_benchmark(const device *on, const char *name, int number, int count)
{
    snprintf(running, sizeof running, "weft bench: %d of %d: %s %s", number, count, on->name, name);
    progress_show("%s", running);
}

void announce_case(const rank *self, const char *what)
{
    if (weft_team_rank(self->team) == 0)
        progress_show("%s, %s", running, what);
}

void announce_size(const rank *self, const char *what, uint64_t bytes, size_t index, size_t count)
{
    char text[96];
    snprintf(text, sizeof text, "%s%s%s (%zu of %zu)", what, *what ? " of " : "",
             size_to_text(bytes).text, index + 1, count);
    announce_case(self, text);
}
