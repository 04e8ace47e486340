/* Not getopt_long, which takes any prefix of a name: a new option would then break old scripts. */
#include "syntax.h"

#include "spelling.h"
#include "status.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>

enum {
    HELP,
    VERSION
};

static rule everywhere[] = {[HELP] = {"--help", .help = "print this text", .letter = "-h"},
                            [VERSION] = {"--version", .help = "print the version", .letter = "-V"},
                            {0}};
static const char *speaker = "weft";

void refuse(const char *format, ...)
{
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    bool asks = length > 0 && message[strlen(message) - 1] == '?';
    fprintf(stderr, "%s: %s%s `%s --help`\n", speaker, message, asks ? " See" : "; see", speaker);
    exit(STATUS_USAGE);
}

void exit_after_output(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        exit(0);
    fprintf(stderr, "%s: cannot write to standard output\n", speaker);
    exit(STATUS_FAILED);
}

rule *syntax_rule(const syntax *command, size_t index)
{
    rule *const lists[] = {command->words, command->options, everywhere};
    for (size_t list = 0; list < sizeof lists / sizeof(rule *); list++)
        for (rule *each = lists[list]; each && each->name; each++)
            if (index-- == 0)
                return each;
    return NULL;
}

static bool is_named(const rule *each, const char *name, const char *argument,
                     const char **attached)
{
    if (!name || strncmp(argument, name, strlen(name)) != 0)
        return false;
    const char *rest = argument + strlen(name);
    bool is_long = strncmp(name, "--", 2) == 0;
    if (*rest && (is_long ? *rest != '=' : !each->value))
        return false;
    *attached = *rest ? rest + is_long : NULL;
    return true;
}

rule *syntax_find(const syntax *command, const char *argument, const char **attached)
{
    rule *each;
    for (size_t i = 0; (each = syntax_rule(command, i)); i++)
        if (is_named(each, each->name, argument, attached) ||
            is_named(each, each->letter, argument, attached))
            break;
    return each;
}

static _Noreturn void refuse_unknown(const syntax *command, const char *argument)
{
    spelling guess = spelling_of(argument, strcspn(argument, "="));
    const rule *each;
    for (size_t i = 0; (each = syntax_rule(command, i)); i++)
        spelling_compare(&guess, each->name);
    bool is_word = command->words && *argument != '-';
    refuse("there is no %s%soption `%.60s`%s", is_word ? command->noun : "", is_word ? " or " : "",
           argument, guess.question);
}

static void apply(const syntax *command, rule *found, const char *value)
{
    if (!found->value != !value)
        refuse(value ? "%s takes no value" : "%s needs a value", found->name);
    if (found == &everywhere[HELP])
        syntax_help(command);
    if (found == &everywhere[VERSION]) {
        printf("weft %d.%d.%d\n", WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR, WEFT_VERSION_PATCH);
        exit_after_output();
    }
    if (found->read)
        found->read(found, value);
    else if (found->to)
        *(bool *)found->to = true;
    found->given = true;
}

char **syntax_read(const syntax *command, char **arguments)
{
    speaker = command->name;
    if (*arguments && strcmp(*arguments, COMPLETE) == 0)
        syntax_complete(command, arguments + 1);
    for (int words = 0; *arguments; arguments++) {
        bool is_option = **arguments == '-';
        if (command->takes == THEN_PROGRAM && (!is_option || strcmp(*arguments, "--") == 0))
            return arguments + is_option;
        const char *value;
        rule *found = syntax_find(command, *arguments, &value);
        if (!found)
            refuse_unknown(command, *arguments);
        if (found->value && !value)
            value = *++arguments;
        apply(command, found, value);
        if (!is_option && command->takes == THEN_COMMAND)
            break;
        if (!is_option && command->takes == ONE_WORD && words++)
            refuse("name just one %s", command->noun);
    }
    return arguments;
}
