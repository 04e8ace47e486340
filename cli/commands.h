/* The subcommands. Each takes the arguments from its own name on, and returns the exit status. */
#ifndef WF_CLI_COMMANDS_H
#define WF_CLI_COMMANDS_H

int command_run(char **argv);
int command_check(char **argv);
int command_completion(char **argv);
/* `bench` and `doctor`. */
int command_external(char **argv);

#endif
