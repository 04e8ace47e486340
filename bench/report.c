/* A table, or JSON. */
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>

static bool as_json;
static int rows;

void series_add(series *samples, double microseconds)
{
    double *values = realloc(samples->values, (samples->count + 1) * sizeof *values);
    if (!values) {
        perror("weft bench");
        exit(1);
    }
    values[samples->count++] = microseconds;
    samples->values = values;
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

void report_begin(bool json)
{
    as_json = json;
    if (json)
        printf("[");
    else
        printf("%-4s %-9s %-36s %10s %10s %8s  %s\n", "on", "name", "what", "median us", "p99 us",
               "GB/s", "time / peer's");
}

double report_row(const char *where, const char *name, const char *what, series *samples,
                  uint64_t bytes, const char *peer, double peer_median)
{
    size_t count = samples->count;
    if (count == 0)
        return 0;
    qsort(samples->values, count, sizeof *samples->values, ascending);
    double median = samples->values[count / 2], tail = samples->values[(count * 99 + 99) / 100 - 1];
    double rate = (double)bytes / median / 1e3;
    if (as_json) {
        printf("%s\n  {\"on\": \"%s\", \"name\": \"%s\", \"what\": \"%s\", \"samples\": %zu, "
               "\"median_us\": %.4f, \"p99_us\": %.4f",
               rows ? "," : "", where, name, what, count, median, tail);
        if (bytes)
            printf(", \"gb_per_s\": %.2f", rate);
        if (peer)
            printf(", \"peer\": \"%s\", \"time_over_peer\": %.4f", peer, median / peer_median);
        printf("}");
    } else {
        char speed[16] = "";
        if (bytes)
            snprintf(speed, sizeof speed, "%.1f", rate);
        printf("%-4s %-9s %-36s %10.3f %10.3f %8s", where, name, what, median, tail, speed);
        if (peer)
            printf("  %.3f", median / peer_median);
        printf("\n");
    }
    fflush(stdout);
    rows++;
    free(samples->values);
    *samples = (series){0};
    return median;
}

void report_end(void)
{
    if (as_json)
        printf("\n]\n");
}
