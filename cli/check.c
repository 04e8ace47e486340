/* `weft check`: runs a command with one seed of the checker after another. */
#include "attempt.h"
#include "base/finding.h"
#include "base/settings.h"
#include "commands.h"
#include "common/installed.h"
#include "common/progress.h"
#include "common/status.h"
#include "common/values.h"
#include "signals.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define MOST_SEED 999999999999999999ULL
#define RUN_WORDS 5

static const char *const examples[] = {"weft check ./heat 64 20",
                                       "ranks that are threads",
                                       "weft check -n 4 --seeds 100 ./solver",
                                       "four processes",
                                       "weft check weft run -n 4 --mps ./solver",
                                       "any launcher, on this host",
                                       NULL};

typedef struct check_plan {
    uint64_t ranks, seeds, first;
    double limit;
    char **program;
    char **command; /* the program, behind `weft run` if there are ranks to start */
    char self[PATH_MAX], ranks_text[24];
} check_plan;

static void read_plan(char **arguments, check_plan *plan)
{
    *plan = (check_plan){.seeds = 20, .first = UINT64_MAX, .limit = 300};
    rule options[] = {{"-n", "N", "start N ranks of PROG, as `weft run -n N` does", read_big_count,
                       &plan->ranks, .least = 1, .most = WEFT_MAX_RANKS},
                      {"--seeds", "COUNT", "how many seeds to try (default: 20)", read_big_count,
                       &plan->seeds, .least = 1, .most = MOST_SEED},
                      {"--first", "SEED", "the first of them (default: WEFT_CHECK, or 1)",
                       read_big_count, &plan->first, .most = MOST_SEED},
                      {"--limit", "SECONDS", "a run that takes longer fails (default: 300)",
                       read_seconds, .to = &plan->limit},
                      {0}};
    plan->program = syntax_read(
        &(syntax){"weft check", "[OPTIONS] [--] PROG [ARGS...]",
                  "Runs PROG under the checker with one seed after another, until one fails. Then "
                  "shows that run's output, and the command that repeats it.",
                  examples, .options = options, .takes = THEN_PROGRAM},
        arguments);
    uint64_t seed;
    if (wf_read_seed(&seed) != WEFT_OK)
        refuse("%s", weft_last_error());
    if (plan->first == UINT64_MAX)
        plan->first = seed ? seed - 1 : 1;
    if (!*plan->program)
        refuse("give a program to run");
    if (plan->first + plan->seeds - 1 > MOST_SEED)
        refuse("the last seed would have more than 18 digits");
}

static weft_status make_command(check_plan *plan)
{
    size_t words = 1;
    while (plan->program[words - 1])
        words++;
    if (!(plan->command = calloc(RUN_WORDS + words, sizeof(char *))))
        return wf_no_memory();
    memcpy(plan->command + (plan->ranks ? RUN_WORDS : 0), plan->program, words * sizeof(char *));
    if (!plan->ranks)
        return WEFT_OK;
    snprintf(plan->ranks_text, sizeof plan->ranks_text, "%" PRIu64, plan->ranks);
    char *const run[RUN_WORDS] = {plan->self, "run", "-n", plan->ranks_text, "--"};
    memcpy(plan->command, run, sizeof run);
    return WEFT_OK;
}

/* `=` is quoted in a command's name, which would otherwise pass for a variable. */
static void print_word(const char *word, bool is_name)
{
    static const char plain[] =
        "=abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@%";
    if (*word && *word != '=' && !word[strspn(word, plain + is_name)]) {
        fputs(word, stderr);
        return;
    }
    fputc('\'', stderr);
    for (; *word; word++)
        if (*word == '\'')
            fputs("'\\''", stderr);
        else
            fputc(*word, stderr);
    fputc('\'', stderr);
}

static void print_repeat(const check_plan *plan)
{
    /* Those that change what a run does, and hold no secret. */
    static const char *const variables[] = {"WEFT_CHECK", "WEFT_TIMEOUT", "WEFT_ROUTE",
                                            "WEFT_DISABLE"};
    fputs("To repeat it:\n    ", stderr);
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *value = wf_variable(variables[i]);
        if (!value)
            continue;
        fprintf(stderr, "%s=", variables[i]);
        print_word(value, false);
        fputc(' ', stderr);
    }
    print_word(plan->ranks && !strchr(program_invocation_name, '/') ? program_invocation_name
                                                                    : plan->command[0],
               true);
    for (char *const *word = plan->command + 1; *word; word++) {
        fputc(' ', stderr);
        print_word(*word, false);
    }
    fputc('\n', stderr);
}

/* Returns the status to exit with, and unless that is 0, leaves the reason in weft_last_error(). */
static int judge(const check_plan *plan, const attempt *run)
{
    int signal = WIFSIGNALED(run->ending) ? WTERMSIG(run->ending) : 0;
    int status = signal ? STATUS_SIGNAL + signal : WEXITSTATUS(run->ending);
    if (run->received) {
        wf_say("was ended by %s", signals_name(run->received));
        return STATUS_SIGNAL + run->received;
    }
    if (run->reported) {
        wf_say("failed: the checker has reported a bug");
        return WF_FINDING_EXIT;
    }
    if (run->too_long) {
        wf_say("failed: it ran for over %g s; if it needs longer, raise --limit", plan->limit);
        return STATUS_TOO_LONG;
    }
    if (signal)
        wf_say("failed: the program was killed by %s", signals_name(signal));
    else if (status)
        wf_say("failed: the program exited with status %d", status);
    else
        wf_say("checked nothing");
    return status || run->ran ? status : STATUS_FAILED;
}

static int try_seed(const check_plan *plan, attempt *run, uint64_t seed)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, seed);
    progress_show("weft check: %" PRIu64 " of %" PRIu64 ": seed %s", seed - plan->first + 1,
                  plan->seeds, text);
    int error = setenv("WEFT_CHECK", text, 1) != 0
                    ? errno
                    : attempt_run(run, plan->command, (uint64_t)(plan->limit * 1e9));
    progress_clear();
    if (error) {
        fprintf(stderr, "weft check: cannot run '%s': %s\n", plan->command[0], strerror(error));
        return error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    }
    int status = judge(plan, run);
    if (status == 0)
        return 0;
    attempt_show(run);
    fprintf(stderr, "weft check: seed %s %s\n", text, weft_last_error());
    if (!run->ran && !run->reported && !run->received)
        fputs("The program never ran under the checker. It has to join a team, with WEFT_CHECK "
              "still set,\nin a process that descends from `weft check`.\n",
              stderr);
    print_repeat(plan);
    return status;
}

static int try_seeds(const check_plan *plan, attempt *run)
{
    uint64_t last = plan->first + plan->seeds - 1;
    for (uint64_t seed = plan->first; seed <= last; seed++) {
        int status = try_seed(plan, run, seed);
        if (status != 0)
            return status;
    }
    if (plan->seeds == 1)
        printf("weft check: seed %" PRIu64 " passed\n", last);
    else
        printf("weft check: seeds %" PRIu64 " to %" PRIu64 " passed\n", plan->first, last);
    return 0;
}

/* What the checker cannot prove to be a deadlock should not take a minute to end. */
static weft_status shorten_timeout(void)
{
    return wf_variable("WEFT_TIMEOUT") || setenv("WEFT_TIMEOUT", "10", 1) == 0 ? WEFT_OK
                                                                               : wf_no_memory();
}

int command_check(char **argv)
{
    check_plan plan;
    read_plan(argv + 1, &plan);
    if (plan.ranks && !installed_path("weft", plan.self))
        return STATUS_FAILED;
    progress_open(false);

    attempt run;
    int status = STATUS_FAILED;
    if (attempt_open(&run) == WEFT_OK && make_command(&plan) == WEFT_OK &&
        shorten_timeout() == WEFT_OK)
        status = try_seeds(&plan, &run);
    else
        fprintf(stderr, "weft check: %s\n", weft_last_error());
    attempt_close(&run);
    free(plan.command);
    if (run.received == SIGINT)
        signals_suffer(SIGINT);
    return status;
}
