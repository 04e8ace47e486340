/* How long `weft run` takes over a program that only joins and leaves. */
#include "bench.h"

#include "../cli/common/installed.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

bool measure_start(void)
{
    char self[PATH_MAX], weft[PATH_MAX];
    if (!installed_path("weft-bench", self) || !installed_path("../../bin/weft", weft))
        return false;
    char *arguments[] = {weft, "run", "-n", "2", "--gpus", "none", self, JOIN_AND_LEAVE, NULL};
    series samples = {0};
    bool passed = true;
    for (int i = 0; i < 100 && passed; i++) {
        pid_t child;
        int status;
        double start = seconds_now();
        passed = posix_spawn(&child, weft, NULL, NULL, arguments, environ) == 0 &&
                 waitpid(child, &status, 0) == child && status == 0;
        if (passed)
            series_add(&samples, (seconds_now() - start) * 1e6);
    }
    report_row("cpu", "start", "weft run -n 2, join and leave", &samples, 0, NULL, 0);
    if (!passed)
        say("`%s run` failed", weft);
    return passed;
}
