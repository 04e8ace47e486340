/* `weft check`: runs a command with one seed of the checker after another. */
#include "attempt.h"
#include "base/finding.h"
#include "base/settings.h"
#include "commands.h"
#include "signals.h"

#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOST_SEED 999999999999999999ULL
#define MOST_SECONDS 1000000
#define STATUS_TOO_LONG 124 /* as from `timeout` */
#define RUN_WORDS 5

static const char usage[] =
    "Usage: weft check [OPTIONS] [--] PROG [ARGS...]\n"
    "\n"
    "Runs PROG under the checker with one seed after another, until one fails. Then shows that\n"
    "run's output, and the command that repeats it. PROG may be `weft run` or another launcher.\n"
    "\n"
    "  -n N             start N ranks of PROG, as `weft run -n N` does\n"
    "  --seeds COUNT    how many seeds to try (default: 20)\n"
    "  --first SEED     the first of them (default: WEFT_CHECK, or 1)\n"
    "  --limit SECONDS  a run that takes longer fails (default: 300)\n"
    "  -h, --help       print this text\n";

typedef struct check_plan {
    uint64_t ranks, seeds, first, limit;
    bool help;
    char **program;
    char **command; /* the program, behind `weft run` if there are ranks to start */
    char self[PATH_MAX + sizeof "/weft"], ranks_text[24];
} check_plan;

static weft_status parse_count(const char *option, uint64_t least, uint64_t most, uint64_t *number)
{
    *number = strtoull(optarg, NULL, 10);
    if (!*optarg || optarg[strspn(optarg, "0123456789")] || *number < least || *number > most)
        return wf_fail(WEFT_INVALID,
                       "%s '%.40s' is not a whole number from %" PRIu64 " to %" PRIu64, option,
                       optarg, least, most);
    return WEFT_OK;
}

static weft_status apply(int option, const char *word, check_plan *plan)
{
    switch (option) {
    case 'n':
        return parse_count("-n", 1, WEFT_MAX_RANKS, &plan->ranks);
    case 's':
        return parse_count("--seeds", 1, MOST_SEED, &plan->seeds);
    case 'f':
        return parse_count("--first", 0, MOST_SEED, &plan->first);
    case 'l':
        return parse_count("--limit", 1, MOST_SECONDS, &plan->limit);
    case 'h':
        plan->help = true;
        return WEFT_OK;
    default:
        return wf_fail(WEFT_INVALID,
                       option == ':' ? "%.40s needs a value" : "unknown option '%.40s'", word);
    }
}

static weft_status parse(int argc, char **argv, check_plan *plan)
{
    static const struct option known[] = {
        {"seeds", required_argument, NULL, 's'},
        {"first", required_argument, NULL, 'f'},
        {"limit", required_argument, NULL, 'l'},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    uint64_t seed;
    WF_TRY(wf_read_seed(&seed));
    *plan = (check_plan){.seeds = 20, .first = seed ? seed - 1 : 1, .limit = 300};
    const char *word = argv[optind];
    for (int option; !plan->help && (option = getopt_long(argc, argv, "+:n:h", known, NULL)) != -1;
         word = argv[optind])
        WF_TRY(apply(option, word, plan));
    plan->program = argv + optind;
    if (!plan->help && !*plan->program)
        return wf_fail(WEFT_INVALID, "give a program to run");
    if (plan->first + plan->seeds - 1 > MOST_SEED)
        return wf_fail(WEFT_INVALID, "the last seed would have more than 18 digits");
    return WEFT_OK;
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
    char *slash =
        readlink("/proc/self/exe", plan->self, PATH_MAX) > 0 ? strrchr(plan->self, '/') : NULL;
    if (!slash)
        return wf_fail(WEFT_SYSTEM_ERROR, "cannot find where weft is installed; is /proc mounted?");
    memcpy(slash, "/weft", sizeof "/weft");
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
        wf_say("failed: it ran for over %" PRIu64 " s; if it needs longer, raise --limit",
               plan->limit);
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
    bool is_watched = isatty(STDERR_FILENO);
    if (is_watched)
        fprintf(stderr, "seed %s\r", text);
    int error = setenv("WEFT_CHECK", text, 1) != 0
                    ? errno
                    : attempt_run(run, plan->command, plan->limit * WF_SECOND);
    if (is_watched)
        fputs("\033[K", stderr);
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

int command_check(int argc, char **argv)
{
    check_plan plan;
    if (parse(argc, argv, &plan) != WEFT_OK) {
        fprintf(stderr, "weft check: %s; see `weft check --help`\n", weft_last_error());
        return STATUS_USAGE;
    }
    if (plan.help)
        return fputs(usage, stdout) < 0;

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
