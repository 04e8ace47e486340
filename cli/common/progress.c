#include "progress.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define ERASE_TO_END "\033[K"
#define USUAL_WIDTH 80

static bool is_open;
/* These are under the lock of stderr. */
static bool is_drawn;
static char text[160];
static struct timespec since;
static long seconds_drawn;

void progress_open(bool beside_json)
{
    const char *terminal = getenv("TERM");
    is_open = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0) &&
              !(beside_json && isatty(STDOUT_FILENO));
}

static bool is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

/* A line that wrapped could not be erased. The cursor goes back to its start, so that output from
 * elsewhere, such as a driver's, overwrites it. */
static void draw(long seconds)
{
    char line[sizeof text + 32];
    struct winsize size;
    bool measured = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
    seconds_drawn = seconds;
    is_drawn = !is_in_background();
    if (!is_drawn)
        return;
    snprintf(line, sizeof line, "%s", text);
    if (seconds)
        snprintf(line, sizeof line, "%s, for %ld s", text, seconds);
    fprintf(stderr, ERASE_TO_END "%.*s\r", (measured ? size.ws_col : USUAL_WIDTH) - 1, line);
}

void progress_show(const char *format, ...)
{
    if (!is_open)
        return;
    flockfile(stderr);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    clock_gettime(CLOCK_MONOTONIC, &since);
    draw(0);
    funlockfile(stderr);
}

void progress_tick(void)
{
    if (!is_open)
        return;
    flockfile(stderr);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    long seconds = now.tv_sec - since.tv_sec - (now.tv_nsec < since.tv_nsec);
    if (*text && seconds != seconds_drawn)
        draw(seconds);
    funlockfile(stderr);
}

void progress_clear(void)
{
    if (!is_open)
        return;
    flockfile(stderr);
    if (is_drawn && !is_in_background())
        fputs(ERASE_TO_END, stderr);
    is_drawn = false;
    *text = 0;
    funlockfile(stderr);
}
