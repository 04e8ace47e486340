#include "values.h"

#include "spelling.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

uint64_t take_number(const char **text)
{
    static const char units[] = "KMGT";
    char *end;
    if (!isdigit((unsigned char)**text))
        return UINT64_MAX;
    uint64_t number = strtoull(*text, &end, 10);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    *text = !unit ? end : strncmp(end + 1, "iB", 2) == 0 ? end + 3 : end + 1;
    return number <= UINT64_MAX >> shift ? number << shift : UINT64_MAX;
}

uint64_t count_in(const rule *option, const char *text, size_t length)
{
    const char *end = text;
    uint64_t number = take_number(&end);
    if (end != text + length || number < option->least || number > option->most)
        refuse("%s takes %s from %" PRIu64 " to %" PRIu64 ", not `%.*s`", option->name,
               option->meaning ? option->meaning : "a number", option->least, option->most,
               (int)length, text);
    return number;
}

void read_count(const rule *option, const char *text)
{
    *(uint32_t *)option->to = (uint32_t)count_in(option, text, strlen(text));
}

void read_big_count(const rule *option, const char *text)
{
    *(uint64_t *)option->to = count_in(option, text, strlen(text));
}

static double seconds_in(const rule *option, const char *text, bool may_be_zero)
{
    char *end;
    double seconds = strtod(text, &end);
    bool fits = (may_be_zero ? seconds >= 0 : seconds > 0) && seconds <= MOST_OPTION_SECONDS;
    if (end == text || *end || !fits)
        refuse("%s takes a number of seconds %s %d, not `%s`", option->name,
               may_be_zero ? "from 0 to" : "above 0, up to", MOST_OPTION_SECONDS, text);
    return seconds;
}

void read_seconds(const rule *option, const char *text)
{
    *(double *)option->to = seconds_in(option, text, false);
}

void read_seconds_or_zero(const rule *option, const char *text)
{
    *(double *)option->to = seconds_in(option, text, true);
}

choices_text choices_to_text(const char *const *choices)
{
    choices_text all = {""};
    for (size_t i = 0; choices[i]; i++) {
        const char *joint = choices[i + 1] ? ", " : " or ";
        size_t used = strlen(all.text);
        snprintf(all.text + used, sizeof all.text - used, "%s%s", i ? joint : "", choices[i]);
    }
    return all;
}

int choice_in(const rule *option, const char *text, size_t length)
{
    spelling guess = spelling_of(text, length);
    for (int i = 0; option->choices[i]; i++) {
        if (strlen(option->choices[i]) == length && strncmp(text, option->choices[i], length) == 0)
            return i;
        spelling_compare(&guess, option->choices[i]);
    }
    refuse("%s takes %s, not `%.*s`%s", option->name, choices_to_text(option->choices).text,
           (int)length, text, guess.question);
}

void read_choice(const rule *option, const char *text)
{
    *(int *)option->to = choice_in(option, text, strlen(text));
}

void read_text(const rule *option, const char *text)
{
    *(const char **)option->to = text;
}
