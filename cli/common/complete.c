/* Tells the scripts of cli/completion what could stand for a command's last argument. The answer's
 * first line is one of:
 *
 *   words      each further line is a candidate, and perhaps a tab and what it means
 *   files      the shell is to complete a file's name
 *   program N  the last N arguments are another command line */
#include "syntax.h"

#include <stdio.h>
#include <string.h>

static bool begins_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool takes_a(const rule *option, const char *value)
{
    return strcmp(option->value, value) == 0;
}

/* `value` is the end of `argument`, or all of it. */
static void offer_values(const rule *option, const char *argument, const char *value)
{
    const char *comma = takes_a(option, "LIST") ? strrchr(value, ',') : NULL;
    const char *part = comma ? comma + 1 : value;
    puts(takes_a(option, "FILE") ? "files" : "words");
    for (const char *const *choice = option->choices; choice && *choice; choice++)
        if (begins_with(*choice, part))
            printf("%.*s%s\n", (int)(part - argument), argument, *choice);
}

/* Options come unasked only where no word can. */
static void offer_names(const syntax *command, const char *start, bool has_word)
{
    bool wants_word = command->words && (command->takes == ANY_WORDS || !has_word);
    bool options = *start == '-' || !wants_word;
    const rule *each;
    puts("words");
    for (size_t i = 0; (each = syntax_rule(command, i)); i++) {
        if ((*each->name == '-') != options || each->given)
            continue;
        if (begins_with(each->name, start))
            printf("%s\t%s\n", each->name, each->help);
        if (each->letter && begins_with(each->letter, start))
            printf("%s\t%s\n", each->letter, each->help);
    }
}

static void offer(const syntax *command, char **at, char **last)
{
    bool has_word = false;
    for (;; at++) {
        bool is_option = **at == '-';
        if (command->takes == THEN_PROGRAM &&
            (!is_option || (at < last && strcmp(*at, "--") == 0))) {
            printf("program %d\n", (int)(last - at) + !is_option);
            return;
        }
        const char *value = NULL;
        rule *found = syntax_find(command, *at, &value);
        if (at == last && found && found->value && value) {
            offer_values(found, *at, value);
            return;
        }
        if (at == last) {
            offer_names(command, *at, has_word);
            return;
        }
        has_word |= !is_option;
        if (!found)
            continue;
        found->given = true;
        if (found->value && !value && ++at == last) {
            offer_values(found, *at, *at);
            return;
        }
    }
}

void syntax_complete(const syntax *command, char **arguments)
{
    if (!*arguments)
        refuse(COMPLETE " needs the words to complete");
    char **last = arguments;
    while (last[1])
        last++;
    offer(command, arguments, last);
    exit_after_output();
}
