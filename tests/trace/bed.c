#include "bed.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define NO_PYTHON 127

const char *trace_built(const char *path)
{
    static char whole[2 * PATH_MAX];
    char program[PATH_MAX];
    CHECK(realpath("/proc/self/exe", program));
    *strrchr(program, '/') = 0;
    snprintf(whole, sizeof whole, "%s/../%s", program, path);
    return whole;
}

void trace_on_host(int host)
{
    char file[32];
    snprintf(file, sizeof file, "%d.json", host);
    CHECK(setenv("WEFT_TRACE", file, 1) == 0);
}

void trace_begin(void)
{
    char folder[PATH_MAX];
    const char *temporary = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/weft-trace-XXXXXX", temporary ? temporary : "/tmp");
    CHECK(mkdtemp(folder) && chdir(folder) == 0);
    trace_on_host(0);
}

traced trace_equip(weft_team *team)
{
    traced made = {.team = team};
    CHECK_OK(weft_channels_create(team, &(weft_channels_options){.channels = 2}, &made.channels));
    CHECK_OK(weft_window_alloc(team, WINDOW_BYTES, NULL, &made.window));
    CHECK_OK(weft_channels_get(made.channels, 0, WEFT_SIDE_DEFAULT, &made.ch));
    CHECK_OK(weft_window_view(made.window, WEFT_SIDE_DEFAULT, &made.view));
    return made;
}

void trace_check(const char *name)
{
    int ends[2], status;
    char why[500] = "";
    const char *script = trace_built("tests/trace/check.py");
    CHECK(pipe(ends) == 0);
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDOUT_FILENO);
        execlp("python3", "python3", script, name, (char *)NULL);
        _exit(NO_PYTHON);
    }
    close(ends[1]);
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK(read(ends[0], why, sizeof why - 1) >= 0);
    close(ends[0]);
    if (WIFEXITED(status) && WEXITSTATUS(status) == NO_PYTHON)
        test_skip("there is no python3 to read the trace");
    if (status != 0)
        test_fail(__FILE__, __LINE__, "%s", why);
}

void trace_await_wait(weft_team *team, int rank)
{
    weft_report report = {0};
    for (double start = test_now(); weft_team_waiting(team, rank, 0, &report) != WEFT_OK;) {
        CHECK(test_now() - start < 20);
        test_sleep(0.002);
    }
}
