/* The report for people. */
#include "../common/wrap.h"
#include "host.h"
#include "report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define WIDTH 100
#define LEAST_WIDTH 60

static int tally[VERDICT_UNTRIED + 1];
static bool testing;

static int width(void)
{
    struct winsize terminal;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal) != 0 || terminal.ws_col < LEAST_WIDTH)
        return WIDTH;
    return terminal.ws_col;
}

static void begin(bool for_a_bug)
{
    host_system system = host_describe();
    printf("Weft %d.%d.%d on %s\n", WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR, WEFT_VERSION_PATCH,
           system.kernel);
    if (for_a_bug)
        printf("%s; %d core%s of %s\n", system.libc, system.cores, system.cores == 1 ? "" : "s",
               system.cpu);
    for (const char *const *name = host_variables; for_a_bug && *name; name++) {
        const char *value = getenv(*name);
        if (!value)
            continue;
        printf("%s=", *name);
        print_tame(value, strlen(value));
        putchar('\n');
    }
    putchar('\n');
}

static void check(const finding *found)
{
    static const char *const words[] = {"yes", "no", "-"};
    int indent = printf("%-15s %-4s", found->name, words[found->verdict]);
    print_wrapped(indent, width(), found->text);
    if (found->verdict != VERDICT_NO)
        return;
    print_wrapped(printf("%*s", indent, "instead: "), width(), found->instead);
    print_wrapped(printf("%*s", indent, "fix: "), width(), found->fix);
}

static void begin_tests(void)
{
    testing = true;
    putchar('\n');
}

static void test(const finding *found)
{
    static const char *const words[] = {"ok", "FAILED", "-"};
    tally[found->verdict]++;
    print_wrapped(printf("%-19s %-7s", found->name, words[found->verdict]), width(), found->text);
}

static void end(void)
{
    if (testing)
        printf("\n%d passed, %d failed, %d not tried\n", tally[VERDICT_YES], tally[VERDICT_NO],
               tally[VERDICT_UNTRIED]);
}

const report_format report_text = {begin, check, begin_tests, test, end};
