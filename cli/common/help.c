/* What --help prints. */
#include "values.h"
#include "wrap.h"

#include <stdio.h>
#include <string.h>

#define WIDTH 80
#define HELP_COLUMN 23

static void print_rule(const rule *each)
{
    char text[400];
    if (each->heading)
        printf("\n%s:\n", each->heading);
    int column = printf("  %s%s%s%s%s", each->letter ? each->letter : "", each->letter ? ", " : "",
                        each->name, each->value ? " " : "", each->value ? each->value : "");
    column += printf("  %*s", column + 2 < HELP_COLUMN ? HELP_COLUMN - column - 2 : 0, "");
    snprintf(text, sizeof text, "%s%s%s", each->help, each->choices ? ": " : "",
             each->choices ? choices_to_text(each->choices).text : "");
    print_wrapped(column, WIDTH, text);
}

void syntax_help(const syntax *command)
{
    printf("Usage: %s %s\n\n", command->name, command->synopsis);
    print_wrapped(0, WIDTH, command->about);
    puts("\nExamples:");
    for (const char *const *example = command->examples; *example; example += 2)
        printf("  # %s\n  %s\n", example[1], example[0]);
    const rule *each, *before = NULL;
    for (size_t i = 0; (each = syntax_rule(command, i)); i++, before = each) {
        if (*each->name == '-' && !each->heading && (!before || *before->name != '-'))
            puts("\nOptions:");
        else if (strcmp(each->name, "--help") == 0 && command->words)
            putchar('\n');
        print_rule(each);
    }
    puts("\n`man weft` has more.");
    exit_after_output();
}
