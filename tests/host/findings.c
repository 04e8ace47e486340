/* What a finding prints, and how it ends the process. */
#include "harness.h"

#include "base/finding.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define REPORT "weft check: deadlock: what\n  fix: how\n  seed: WEFT_CHECK=7\n"
#define SUSPECT(what) \
    "weft check: possible cause: data overtaken: " what "\n  fix: how\n  seed: WEFT_CHECK=7\n"

static char output[16384];

/* Gives the status as a shell does, and leaves stderr in `output`. */
static int run(void (*body)(void), int status)
{
    int file = memfd_create("stderr", 0), ending;
    CHECK(file >= 0);
    setenv("WEFT_CHECK", "7", 1);
    pid_t pid = fork();
    if (pid == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(SIGABRT, SIG_DFL);
        dup2(file, STDERR_FILENO);
        body();
        exit(status);
    }
    CHECK(waitpid(pid, &ending, 0) == pid);
    memset(output, 0, sizeof output);
    CHECK(pread(file, output, sizeof output - 1, 0) >= 0);
    close(file);
    return WIFSIGNALED(ending) ? 128 + WTERMSIG(ending) : WEXITSTATUS(ending);
}

static void report(void)
{
    wf_report_finding(WF_DEADLOCK, "what", "how");
}

static void suspect(void)
{
    wf_note_suspect(WF_DATA_OVERTAKEN, "what", "how");
}

static void say_goodbye(void)
{
    fputs("goodbye\n", stderr);
}

static void report_with_a_handler(void)
{
    atexit(say_goodbye);
    report();
}

static void a_report_fails_the_process(void)
{
    CHECK_EQ(run(report_with_a_handler, 0), WF_FINDING_EXIT);
    CHECK(strcmp(output, REPORT "goodbye\n") == 0);
    CHECK_EQ(run(report, 256), WF_FINDING_EXIT);
    CHECK_EQ(run(report, 3), 3);
}

static void report_last(void)
{
    wf_findings_watch(report);
}

static void report_later_still(void)
{
    atexit(report);
    wf_findings_watch(say_goodbye);
}

static void a_report_at_exit_counts(void)
{
    CHECK_EQ(run(report_last, 0), WF_FINDING_EXIT);
    CHECK_EQ(run(report_later_still, 0), WF_FINDING_EXIT);
    CHECK(strcmp(output, "goodbye\n" REPORT) == 0);
}

static void suspect_many(void)
{
    for (const char *what = "abcdeee"; *what; what++)
        wf_note_suspect(WF_DATA_OVERTAKEN, (char[]){*what, 0}, "how");
}

static void suspects_show_only_on_failure(void)
{
    CHECK_EQ(run(suspect, 0), 0);
    CHECK(!*output);
    CHECK_EQ(run(suspect_many, 1), 1);
    CHECK(strcmp(output, SUSPECT("b") SUSPECT("c") SUSPECT("d") SUSPECT("e")) == 0);
}

static void suspect_and_abort(void)
{
    suspect();
    raise(SIGABRT);
}

static void ignore_the_abort(void)
{
    signal(SIGABRT, SIG_IGN);
    suspect_and_abort();
}

static void an_abort_shows_suspects_and_kills(void)
{
    CHECK_EQ(run(suspect_and_abort, 0), 128 + SIGABRT);
    CHECK(strstr(output, SUSPECT("what")) == output);
    CHECK_EQ(run(ignore_the_abort, 0), 0);
    CHECK(!*output);
}

static void do_nothing(void)
{
}

static void fork_after_findings(void)
{
    wf_findings_watch(say_goodbye);
    suspect();
    report();
    bool clean = run(do_nothing, 0) == 0 && !*output && run(do_nothing, 1) == 1 && !*output;
    _exit(clean && wf_finding_count() == 1 ? 0 : 1);
}

static void a_child_inherits_nothing(void)
{
    CHECK_EQ(run(fork_after_findings, 0), 0);
}

static __attribute__((noinline)) int name_my_call(char place[WF_PLACE_BYTES], int line)
{
    wf_name_code(__builtin_return_address(0), place);
    return line;
}

static void code_becomes_a_line(void)
{
    char name[WF_PLACE_BYTES], place[WF_PLACE_BYTES], wanted[32];
    snprintf(wanted, sizeof wanted, "findings.c:%d", name_my_call(name, __LINE__));
    CHECK(*name == '/' && strstr(name, "+0x"));
    if (access("/usr/bin/addr2line", X_OK) != 0)
        test_skip("there is no addr2line");
    for (int again = 0; again < 2; again++) {
        wf_look_up_code(memcpy(place, name, sizeof place));
        CHECK(strcmp(place, wanted) == 0);
    }
}

static void other_text_is_left_alone(void)
{
    static const char *const texts[] = {"", "solver.cu:12", "/no/such/file+0x10", "/bin/sh+0x1z",
                                        "-x+0x10"};
    char name[WF_PLACE_BYTES], place[WF_PLACE_BYTES];
    for (size_t i = 0; i < COUNT(texts); i++) {
        snprintf(place, sizeof place, "%s", texts[i]);
        wf_look_up_code(place);
        CHECK(strcmp(place, texts[i]) == 0);
    }
    setenv("PATH", "/no/such/folder", 1);
    name_my_call(name, 0);
    wf_look_up_code(memcpy(place, name, sizeof place));
    CHECK(strcmp(place, name) == 0);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(a_report_fails_the_process),    CASE(a_report_at_exit_counts),
        CASE(suspects_show_only_on_failure), CASE(an_abort_shows_suspects_and_kills),
        CASE(a_child_inherits_nothing),      CASE(code_becomes_a_line),
        CASE(other_text_is_left_alone),
    };
    return test_main(argc, argv, cases, COUNT(cases));
}
