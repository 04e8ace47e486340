/* `weft doctor`: what works on this host, what does not, and how to fix it. */
#include "../common/progress.h"
#include "../common/status.h"
#include "../common/values.h"
#include "host.h"
#include "paths.h"
#include "report.h"
#include "trial.h"

#include <stdio.h>

static const char *const examples[] = {"weft doctor", "see what this host can do",
                                       "weft doctor --test >report.txt",
                                       "make a report to send with a bug", NULL};

/* False if a test has failed. */
static bool examine(const report_format *report, bool test)
{
    int done = 0, total = CHECKS - 1 + (test ? path_count : 0);
    bool passed = true;
    report->begin(test);
    for (check_id id = CHECK_NOTHING + 1; id < CHECKS; id++) {
        progress_show("weft doctor: %d of %d: %s", ++done, total, check_name(id));
        const finding *found = check_run(id);
        progress_clear();
        report->check(found);
    }
    if (test)
        report->begin_tests();
    for (int index = 0; test && index <= path_count; index++) {
        if (index < path_count)
            progress_show("weft doctor: %d of %d: %s", ++done, total, path_name(index));
        finding found = index < path_count ? path_test(index) : check_none_broken();
        progress_clear();
        report->test(&found);
        passed &= found.verdict != VERDICT_NO;
    }
    report->end();
    return passed;
}

int main(int argc, char **argv)
{
    bool json = false, test = false;
    double seconds = 60;
    rule options[] = {{"--json", .help = "print JSON", .to = &json},
                      {"--test",
                       .help = "also exchange data on every path, and add what a bug report needs",
                       .to = &test},
                      {"--timeout", "SECONDS", "when a trial counts as hung (default: 60)",
                       read_seconds, .to = &seconds},
                      {0}};
    syntax_read(&(syntax){"weft doctor", "[OPTIONS]",
                          "Tries what Weft can use on this host. For each thing that does not "
                          "work, it gives the reason, what Weft does instead, and the fix.",
                          examples, .options = options},
                argv + (argc > 0));
    if (host_open() != WEFT_OK || trial_open(seconds) != WEFT_OK) {
        fprintf(stderr, "weft doctor: %s\n", weft_last_error());
        return STATUS_FAILED;
    }
    progress_open(json);
    if (!examine(json ? &report_json : &report_text, test))
        return STATUS_FAILED;
    exit_after_output();
}
