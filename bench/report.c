/* A table, or JSON. */
#include "bench.h"

#include "../cli/common/progress.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool as_json;
static int rows;
static sentence heading;

void report_begin(bool json)
{
    as_json = json;
    if (json)
        printf("[");
}

/* True if the table needs a new heading, whose first line this has printed. */
static bool begins_part(sentence title)
{
    progress_clear();
    if (rows && strcmp(title.text, heading.text) == 0)
        return false;
    printf("%s%s%s", rows ? "\n" : "", title.text, *title.text ? "\n" : "");
    heading = title;
    return true;
}

static void open_row(const char *where, const char *name, const char *what)
{
    progress_clear();
    printf("%s\n  {\"on\": \"%s\", \"name\": \"%s\", \"what\": \"%s\"", rows ? "," : "", where,
           name, what);
}

static void close_row(void)
{
    printf(as_json ? "}" : "\n");
    fflush(stdout);
    rows++;
}

double report_row(const char *where, const char *name, const char *what, series *samples,
                  uint64_t bytes, const char *peer, double peer_median)
{
    size_t count = samples->count;
    if (count == 0)
        return 0;
    double tail, median = median_of(samples, &tail);
    double rate = (double)bytes / median / 1e3;
    if (as_json) {
        open_row(where, name, what);
        printf(", \"samples\": %zu, \"median_us\": %.4f, \"p99_us\": %.4f", count, median, tail);
        if (bytes)
            printf(", \"gb_per_s\": %.2f", rate);
        if (peer)
            printf(", \"peer\": \"%s\", \"time_over_peer\": %.4f", peer, median / peer_median);
    } else {
        char speed[16] = "";
        if (begins_part((sentence){""}))
            printf("%-4s %-9s %-36s %10s %10s %8s  %s\n", "on", "name", "what", "median us",
                   "p99 us", "GB/s", "time / peer's");
        if (bytes)
            snprintf(speed, sizeof speed, "%.1f", rate);
        printf("%-4s %-9s %-36s %10.3f %10.3f %8s", where, name, what, median, tail, speed);
        if (peer)
            printf("  %.3f", median / peer_median);
    }
    close_row();
    free(samples->values);
    *samples = (series){0};
    return median;
}

sentence describe(const setup *s)
{
    const options *o = s->chosen;
    sentence line;
    char depth[32] = "";
    if (o->depth)
        snprintf(depth, sizeof depth, " of depth %u", o->depth);
    snprintf(line.text, sizeof line.text,
             "%s%s%s, %s to %s%s, %u x %u threads, by %s, %u channel%s%s, %s signals", s->route,
             *s->network ? " over " : "", s->network, memory_names[s->from], memory_names[s->to],
             o->scatter ? " scattered" : "", o->blocks, s->threads, group_names[s->by], o->channels,
             o->channels > 1 ? "s" : "", depth, signal_names[o->signals]);
    return line;
}

static void print_setup(const setup *s)
{
    const options *o = s->chosen;
    printf(", \"route\": \"%s\", \"network\": \"", s->route);
    for (const char *c = s->network; *c; c++)
        printf(*c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
    printf(
        "\", \"from\": \"%s\", \"to\": \"%s\", \"scatter\": %s, \"blocks\": %u, \"threads\": %u, "
        "\"group\": \"%s\", \"channels\": %u, \"signals\": \"%s\"",
        memory_names[s->from], memory_names[s->to], o->scatter ? "true" : "false", o->blocks,
        s->threads, group_names[s->by], o->channels, signal_names[o->signals]);
    if (o->depth)
        printf(", \"depth\": %u", o->depth);
}

static bool begins_sweep(const setup *s)
{
    sentence title;
    snprintf(title.text, sizeof title.text, "%s %s: %.220s", s->on, s->name, describe(s).text);
    return begins_part(title);
}

/* With four digits that count, and no exponent. */
static void print_figure(double figure)
{
    int decimals = figure > 0 ? 3 - (int)floor(log10(figure)) : 0;
    printf(" %12.*f", decimals < 0 ? 0 : decimals, figure);
}

void report_point(const setup *s, operation op, uint64_t bytes, series *samples)
{
    if (samples->count == 0)
        return;
    double tail, median = median_of(samples, &tail);
    /* A clock that is too coarse for a batch must not make a rate infinite. */
    double millions = median > 0 ? 1 / median : 0, gigabytes = (double)bytes * millions / 1e3;
    if (as_json) {
        open_row(s->on, s->name, operation_names[op]);
        printf(", \"bytes\": %llu, \"samples\": %zu, \"median_us\": %.6g, \"p99_us\": %.6g, "
               "\"gb_per_s\": %.6g, \"million_per_s\": %.6g",
               (unsigned long long)bytes, samples->count, median, tail, gigabytes, millions);
        print_setup(s);
    } else {
        if (begins_sweep(s))
            printf("%-7s %10s %12s %12s %12s %12s\n", "what", "size", "median us", "p99 us", "GB/s",
                   "M/s");
        printf("%-7s %10s", operation_names[op], size_to_text(bytes).text);
        print_figure(median);
        print_figure(tail);
        print_figure(gigabytes);
        print_figure(millions);
    }
    close_row();
    svg_add(s, op, bytes,
            s->shows == MICROSECONDS ? median
            : s->shows == GIGABYTES  ? gigabytes
                                     : millions);
}

void report_idle(const setup *s, double seconds, double cores)
{
    if (as_json) {
        open_row(s->on, s->name, "asleep after traffic");
        printf(", \"seconds\": %g, \"percent_of_core\": %.4f", seconds, cores * 100);
        print_setup(s);
    } else {
        begins_sweep(s);
        printf("%.3f%% of a core a rank, over %g s", cores * 100, seconds);
    }
    close_row();
}

static void print_headings(const table_cell *cells, size_t count)
{
    int column = printf("#"), wanted = 1;
    for (size_t i = 0; i < count; i++) {
        if (cells[i].group)
            column += printf("%*s%s", wanted + 2 - column, "", cells[i].group);
        wanted += cells[i].heading ? cells[i].width + 1 : 0;
    }
    for (int line = 0; line < 2; line++) {
        printf("\n#");
        int owed = 0;
        for (size_t i = 0; i < count; i++) {
            const char *text = cells[i].heading;
            if (!text)
                continue;
            size_t length = strcspn(text, " ");
            owed += cells[i].width + 1;
            if (line == 1 && !text[length])
                continue;
            printf("%*.*s", owed, line ? -1 : (int)length, line ? text + length + 1 : text);
            owed = 0;
        }
    }
    printf("\n");
}

static void print_member(table_cell c, const char *before)
{
    printf("%s\"%s\": ", before, c.key);
    if (c.word)
        printf("\"%s\"", c.word);
    else if (!isfinite(c.number))
        printf("null");
    else
        printf("%.*g", c.decimals ? 6 : 17, c.number);
}

static void print_column(table_cell c)
{
    if (c.word || !isfinite(c.number))
        printf(" %*s", c.width, c.word ? c.word : "N/A");
    else
        printf(" %*.*f", c.width, c.decimals, c.number);
}

void report_cells(sentence title, const table_cell *setting, size_t settings,
                  const table_cell *cells, size_t count)
{
    if (as_json) {
        progress_clear();
        printf("%s\n  ", rows ? "," : "");
        for (size_t i = 0; i < settings + count; i++)
            print_member(i < settings ? setting[i] : cells[i - settings], i ? ", " : "{");
    } else {
        if (begins_part(title))
            print_headings(cells, count);
        printf(" ");
        for (size_t i = 0; i < count; i++)
            if (cells[i].heading)
                print_column(cells[i]);
    }
    close_row();
}

void report_end(void)
{
    progress_clear();
    if (as_json)
        printf("\n]\n");
}
