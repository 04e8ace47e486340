/* `weft doctor`: what works on this host, what does not, and how to fix it. */
#include "../commands.h"
#include "host.h"
#include "paths.h"
#include "report.h"
#include "trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_SECONDS 86400

static const char usage[] =
    "Usage: weft doctor [--json] [--test] [--timeout SECONDS]\n"
    "\n"
    "Tries what Weft can use on this host. For each thing that does not work, it gives the\n"
    "reason, what Weft does instead, and the fix.\n"
    "\n"
    "  --json             print JSON\n"
    "  --test             also exchange data on every path, and print a report for a bug\n"
    "  --timeout SECONDS  when to take a trial for hung (default: 60)\n"
    "  -h, --help         print this text\n";

typedef struct options {
    const report_format *format;
    bool test, help;
    double seconds;
} options;

static weft_status parse_seconds(const char *text, double *seconds)
{
    if (!text)
        return wf_fail(WEFT_INVALID, "--timeout needs a value");
    char *end;
    *seconds = strtod(text, &end);
    if (*end || !(*seconds > 0 && *seconds <= MOST_SECONDS))
        return wf_fail(WEFT_INVALID,
                       "--timeout '%.40s' is not a number of seconds above 0, up to %d", text,
                       MOST_SECONDS);
    return WEFT_OK;
}

static weft_status parse(char **words, options *chosen)
{
    static const char timeout_is[] = "--timeout=";
    for (; *words; words++) {
        if (strcmp(*words, "--json") == 0)
            chosen->format = &report_json;
        else if (strcmp(*words, "--test") == 0)
            chosen->test = true;
        else if (strcmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0)
            chosen->help = true;
        else if (strcmp(*words, "--timeout") == 0)
            WF_TRY(parse_seconds(*++words, &chosen->seconds));
        else if (strncmp(*words, timeout_is, strlen(timeout_is)) == 0)
            WF_TRY(parse_seconds(*words + strlen(timeout_is), &chosen->seconds));
        else
            return wf_fail(WEFT_INVALID, "unknown option '%.40s'", *words);
    }
    return WEFT_OK;
}

/* False if a test has failed. */
static bool examine(const options *chosen)
{
    const report_format *report = chosen->format;
    bool passed = true;
    report->begin(chosen->test);
    for (int id = CHECK_NOTHING + 1; id < CHECKS; id++)
        report->check(check_run((check_id)id));
    if (chosen->test)
        report->begin_tests();
    for (int index = 0; chosen->test && index <= path_count; index++) {
        finding found = index < path_count ? path_test(index) : check_none_broken();
        report->test(&found);
        passed &= found.verdict != VERDICT_NO;
    }
    report->end();
    return passed;
}

int main(int argc, char **argv)
{
    options chosen = {.format = &report_text, .seconds = 60};
    if (argc > 0 && parse(argv + 1, &chosen) != WEFT_OK) {
        fprintf(stderr, "weft doctor: %s; see `weft doctor --help`\n", weft_last_error());
        return STATUS_USAGE;
    }
    if (host_open() != WEFT_OK || trial_open(chosen.seconds) != WEFT_OK) {
        fprintf(stderr, "weft doctor: %s\n", weft_last_error());
        return STATUS_FAILED;
    }
    bool passed = chosen.help ? fputs(usage, stdout) >= 0 : examine(&chosen);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fputs("weft doctor: cannot write to standard output\n", stderr);
        return STATUS_FAILED;
    }
    return passed ? 0 : STATUS_FAILED;
}
