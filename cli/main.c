/* The `weft` command: chooses a subcommand. */
#include "commands.h"
#include "common/syntax.h"

#include <string.h>

static int command_help(char **argv);

static const struct {
    const char *name, *help;
    int (*start)(char **argv);
} commands[] = {
    {"run", "start the ranks of a program", command_run},
    {"check", "run a program under the checker, with many seeds", command_check},
    {"doctor", "say what works here, and how to fix the rest", command_external},
    {"bench", "run the benchmarks", command_external},
    {"completion", "print a completion script for bash, zsh or fish", command_completion},
    {"help", "print a command's options and examples", command_help},
};

#define COMMANDS (sizeof commands / sizeof *commands)

static const char *const examples[] = {
    "weft doctor",      "see what this host can do",     "weft run -n 4 ./solver",
    "start four ranks", "weft check -n 4 ./solver",      "look for their ordering bugs",
    "weft help run",    "list the options of a command", NULL};

static rule names[COMMANDS + 1];

static const syntax weft = {
    "weft",
    "COMMAND [ARGS...]",
    "Starts, checks and measures programs that use Weft: symmetric GPU memory, and communication "
    "that kernels start themselves.",
    examples,
    .words = names,
    .noun = "command",
    .takes = THEN_COMMAND};

/* COMMANDS if there is none. */
static size_t command_named(const char *name)
{
    size_t i = 0;
    while (i < COMMANDS && strcmp(name, commands[i].name) != 0)
        i++;
    return i;
}

static int command_help(char **argv)
{
    static const char *const own_examples[] = {"weft help bench", "the same as `weft bench --help`",
                                               NULL};
    names[command_named("help")].given = false;
    syntax_read(&(syntax){"weft help", "[COMMAND]", "Prints a command's options and examples.",
                          own_examples, .words = names, .noun = "command", .takes = ONE_WORD},
                argv + 1);
    for (size_t i = 0; i < COMMANDS; i++)
        if (names[i].given)
            return commands[i].start((char *[]){(char *)commands[i].name, "--help", NULL});
    syntax_help(&weft);
}

int main(int argc, char **argv)
{
    for (size_t i = 0; i < COMMANDS; i++)
        names[i] = (rule){commands[i].name, .help = commands[i].help};
    names[0].heading = "Commands";
    if (argc < 2)
        syntax_help(&weft);
    /* Each command completes its own arguments. */
    if (argc > 3 && strcmp(argv[1], COMPLETE) == 0 && command_named(argv[2]) < COMMANDS) {
        argv[1] = argv[2];
        argv[2] = COMPLETE;
    }
    if (strcmp(argv[1], "version") == 0)
        argv[1] = "--version";
    char **rest = syntax_read(&weft, argv + 1);
    return commands[command_named(*rest)].start(rest);
}
