/* The figures of a row, each with what a table and JSON need to show it. */
#ifndef BENCH_CELLS_H
#define BENCH_CELLS_H

#include <stdint.h>
#include <string.h>

typedef struct table_cell {
    const char *key;
    /* What follows a space goes on a second line. Null leaves the cell out of tables. */
    const char *heading;
    const char *group; /* over this column, and those that follow */
    int width, decimals;
    const char *word; /* null for a number */
    double number;    /* NaN for none */
} table_cell;

static inline table_cell count_cell(const char *key, const char *heading, uint64_t count)
{
    table_cell made = {key, heading, 0, 11, 0, 0, (double)count};
    return made;
}

static inline table_cell whole_cell(const char *key, const char *heading, double number)
{
    table_cell made = {key, heading, 0, 6, 0, 0, number};
    return made;
}

static inline table_cell real_cell(const char *key, const char *heading, double number)
{
    table_cell made = {key, heading, 0, 9, 2, 0, number};
    return made;
}

static inline table_cell word_cell(const char *key, const char *word)
{
    table_cell made = {key, 0, 0, 0, 0, word, 0};
    return made;
}

/* In tables too, under its key. */
static inline table_cell shown(table_cell word)
{
    word.heading = word.key;
    word.width = (int)strlen(word.key) + 1;
    return word;
}

static inline table_cell under(const char *group, table_cell first)
{
    first.group = group;
    return first;
}

#endif
