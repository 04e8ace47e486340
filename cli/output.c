#include "output.h"

#include "forward.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

/* A host has few pseudo-terminals, for all its users. */
#define MOST_TERMINALS 64

static struct {
    /* `err` is null if both are one file. One stream then carries both, and keeps their order. */
    forwarder *out, *err;
    int news;
    int messages;
    bool terminals;
    bool started;
    bool error_known; /* output_error has returned that of `out` */
} output = {.news = -1, .messages = -1};

static bool same_file(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static weft_status add_pipe(forwarder *to, int rank, int *end)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return wf_fail_errno("pipe");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    forwarder_add(to, rank, ends[0]);
    *end = ends[1];
    return WEFT_OK;
}

/* Into a pipe, stdio would keep a rank's lines from the user until a block is full. */
static bool add_terminal(forwarder *to, int rank, int *end)
{
    char name[64];
    struct termios mode;
    struct winsize size;
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (master >= 0 && unlockpt(master) == 0 && ptsname_r(master, name, sizeof name) == 0)
        *end = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (*end < 0 || tcgetattr(*end, &mode) != 0) {
        wf_close(end);
        wf_close(&master);
        return false;
    }
    /* The real terminal translates newlines. */
    mode.c_oflag &= ~(tcflag_t)OPOST;
    tcsetattr(*end, TCSANOW, &mode);
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
        ioctl(*end, TIOCSWINSZ, &size);
    forwarder_add(to, rank, master);
    return true;
}

weft_status output_open(int ranks, int tag)
{
    output.terminals = ranks <= MOST_TERMINALS && isatty(STDOUT_FILENO);
    output.news = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (output.news < 0)
        return wf_fail_errno("eventfd");
    WF_TRY(forwarder_create(STDOUT_FILENO, ranks, tag, output.news, &output.out));
    if (!same_file(STDOUT_FILENO, STDERR_FILENO))
        WF_TRY(forwarder_create(STDERR_FILENO, ranks, tag, output.news, &output.err));
    WF_TRY(add_pipe(output.err ? output.err : output.out, ranks, &output.messages));
    fcntl(output.messages, F_SETFL, O_NONBLOCK);
    return WEFT_OK;
}

weft_status output_connect(int rank, int *out, int *err)
{
    *out = *err = -1;
    if (!output.terminals || !add_terminal(output.out, rank, out))
        WF_TRY(add_pipe(output.out, rank, out));
    if (output.err)
        return add_pipe(output.err, rank, err);
    *err = fcntl(*out, F_DUPFD_CLOEXEC, 0);
    return *err < 0 ? wf_fail_errno("dup") : WEFT_OK;
}

weft_status output_start(void)
{
    WF_TRY(forwarder_start(output.out));
    if (output.err)
        WF_TRY(forwarder_start(output.err));
    output.started = true;
    return WEFT_OK;
}

void output_say(const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    dprintf(output.started ? output.messages : STDERR_FILENO, "weft: %s\n", text);
}

int output_news(void)
{
    return output.news;
}

int output_error(const char **name)
{
    eventfd_t count;
    eventfd_read(output.news, &count);
    int error = forwarder_error(output.out);
    output.error_known = error != 0;
    *name = error ? "standard output" : "standard error";
    return error || !output.err ? error : forwarder_error(output.err);
}

bool output_finish(void)
{
    /* Standard error goes last, since it carries the report if standard output fails. */
    if (!forwarder_finish(output.out) || (forwarder_error(output.out) && !output.error_known))
        return false;
    return !output.err || forwarder_finish(output.err);
}

void output_close(void)
{
    forwarder_destroy(output.out);
    forwarder_destroy(output.err);
    wf_close(&output.messages);
}
