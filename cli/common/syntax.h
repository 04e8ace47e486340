/* A command line as a table, from which come its parser, its help and its completion.
 * tests/cli/help.sh holds the man page to the same tables. */
#ifndef WF_CLI_SYNTAX_H
#define WF_CLI_SYNTAX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An option, or a word such as a benchmark's name. */
typedef struct rule {
    const char *name;
    const char *value; /* null if it takes none. A FILE is completed as one, and a LIST by parts. */
    const char *help;
    /* Stores the value at `to`, or refuses it. Without this, `to` is null or a bool to set. */
    void (*read)(const struct rule *option, const char *text);
    void *to;
    uint64_t least, most;       /* of a count */
    const char *const *choices; /* ends with null */
    const char *meaning;        /* of a count, for its error; null for just "a number" */
    const char *letter;         /* a second name, such as "-h" */
    const char *heading;        /* begins a part of the help */
    unsigned marks;             /* the command's own */
    bool given;
} rule;

typedef enum operands {
    ANY_WORDS,
    ONE_WORD,
    THEN_COMMAND, /* one of the words, with arguments of its own */
    THEN_PROGRAM
} operands;

typedef struct syntax {
    const char *name; /* such as "weft run" */
    const char *synopsis, *about;
    const char *const *examples; /* pairs of a command and what it does, and then null */
    rule *words, *options;       /* each is null, or ends with a rule that has no name */
    const char *noun;            /* what a word is */
    operands takes;
} syntax;

/* As a command's first argument, it asks what could stand for its last. */
#define COMPLETE "--complete"

/* Returns the command or program that follows, with its arguments; it may be empty. Exits after
 * answering --help, --version or COMPLETE, and on a mistake. */
char **syntax_read(const syntax *command, char **arguments);
/* Exits with the status for bad usage. It speaks for the command that was read last. */
_Noreturn void refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void syntax_help(const syntax *command);
/* Exits with 0, unless standard output could not be written. */
_Noreturn void exit_after_output(void);

/* For the files of this folder. */
/* Goes through the words, the options, and --help and --version. Null after the last. */
rule *syntax_rule(const syntax *command, size_t index);
/* The rule that an argument names, or null. `*attached` is the 4 of -n4 or --runs=4, or null. */
rule *syntax_find(const syntax *command, const char *argument, const char **attached);
_Noreturn void syntax_complete(const syntax *command, char **arguments);

#endif
