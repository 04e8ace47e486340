#include "spelling.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* Dashes, underscores and case do not count. */
static size_t strip(const char *text, size_t length, char plain[SPELLING_BYTES])
{
    size_t kept = 0;
    for (size_t i = 0; i < length && kept < SPELLING_BYTES - 1; i++)
        if (text[i] != '-' && text[i] != '_')
            plain[kept++] = (char)tolower((unsigned char)text[i]);
    plain[kept] = 0;
    return kept;
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* The letters to add, drop, change or swap with a neighbour. */
static size_t edits_between(const char *a, const char *b)
{
    size_t edits[SPELLING_BYTES][SPELLING_BYTES] = {{0}}, rows = strlen(a), columns = strlen(b);
    for (size_t i = 0; i <= rows; i++)
        for (size_t j = 0; j <= columns; j++) {
            size_t *here = &edits[i][j];
            *here = i + j;
            if (i && j)
                *here = least(least(edits[i - 1][j], edits[i][j - 1]) + 1,
                              edits[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                *here = least(*here, edits[i - 2][j - 2] + 1);
        }
    return edits[rows][columns];
}

spelling spelling_of(const char *typed, size_t length)
{
    spelling guess = {0};
    guess.to_beat = least(strip(typed, length, guess.typed) / 3, 2) + 1;
    return guess;
}

void spelling_compare(spelling *guess, const char *name)
{
    char plain[SPELLING_BYTES];
    size_t shared = least(strip(name, strlen(name), plain), strlen(guess->typed));
    size_t edits = edits_between(guess->typed, plain);
    /* As `doc` for `doctor`, or `benchmark` for `bench`. */
    if (shared >= 3 && strncmp(guess->typed, plain, shared) == 0)
        edits = least(edits, 1);
    if (edits >= guess->to_beat)
        return;
    guess->to_beat = edits;
    snprintf(guess->question, sizeof guess->question, "; did you mean `%s`?", name);
}
