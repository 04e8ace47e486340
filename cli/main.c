/* The `weft` command. */
#include "commands.h"

#include <stdio.h>
#include <string.h>
#include <weft/weft.h>

static const char usage[] =
    "Usage: weft COMMAND [ARGS...]\n"
    "\n"
    "  run -n N PROG [ARGS...]  start N ranks of a program on this host, or on each of several\n"
    "  check PROG [ARGS...]     run a program under the checker, with many seeds\n"
    "  doctor [--test]          say what works here, and how to fix the rest\n"
    "  bench [NAME...]          run the benchmarks\n"
    "  --version                print the version\n"
    "  -h, --help               print this text\n"
    "\n"
    "`weft COMMAND --help` lists a command's options.\n";

int main(int argc, char **argv)
{
    if (argc < 2) {
        fputs(usage, stderr);
        return STATUS_USAGE;
    }
    const char *command = argv[1];
    if (strcmp(command, "run") == 0)
        return command_run(argc - 1, argv + 1);
    if (strcmp(command, "check") == 0)
        return command_check(argc - 1, argv + 1);
    if (strcmp(command, "doctor") == 0 || strcmp(command, "bench") == 0)
        return command_helper(argv + 1);
    if (strcmp(command, "--help") == 0 || strcmp(command, "-h") == 0) {
        fputs(usage, stdout);
        return 0;
    }
    if (strcmp(command, "--version") == 0) {
        printf("weft %d.%d.%d\n", WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR, WEFT_VERSION_PATCH);
        return 0;
    }
    fprintf(stderr, "weft: unknown %s '%s'; see `weft --help`\n",
            command[0] == '-' ? "option" : "command", command);
    return STATUS_USAGE;
}
