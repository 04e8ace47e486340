/* The subcommands. Each takes the arguments from its own name on, and returns the exit status. */
#ifndef WF_CLI_COMMANDS_H
#define WF_CLI_COMMANDS_H

/* As in the shell. */
enum {
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL = 128 /* plus its number */
};

int command_run(int argc, char **argv);
int command_check(int argc, char **argv);
/* `bench` and `doctor`. */
int command_helper(char **argv);

#endif
