/* `weft completion`: prints a script of cli/completion, which the build has embedded. */
#include "commands.h"
#include "common/syntax.h"

#include <stdio.h>

extern const char completion_bash[], completion_zsh[], completion_fish[];

int command_completion(char **argv)
{
    static const char *const examples[] = {"source <(weft completion bash)",
                                           "in ~/.bashrc",
                                           "source <(weft completion zsh)",
                                           "in ~/.zshrc, after compinit",
                                           "weft completion fish | source",
                                           "in ~/.config/fish/config.fish",
                                           NULL};
    const char *const scripts[] = {completion_bash, completion_zsh, completion_fish};
    rule shells[] = {{"bash", .help = "the script for bash", .heading = "Shells"},
                     {"zsh", .help = "the script for zsh"},
                     {"fish", .help = "the script for fish"},
                     {0}};
    syntax_read(&(syntax){"weft completion", "SHELL",
                          "Prints a script that completes weft's commands, options and values.",
                          examples, .words = shells, .noun = "shell", .takes = ONE_WORD},
                argv + 1);
    for (size_t i = 0; i < sizeof scripts / sizeof *scripts; i++)
        if (shells[i].given) {
            fputs(scripts[i], stdout);
            exit_after_output();
        }
    refuse("name a shell: bash, zsh or fish");
}
