/* Samples, and their median. */
#include "bench.h"

#include <stdlib.h>

void series_add(series *samples, double microseconds)
{
    double *values = realloc(samples->values, (samples->count + 1) * sizeof *values);
    if (!values) {
        say("out of memory");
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

double median_of(series *samples, double *p99)
{
    qsort(samples->values, samples->count, sizeof *samples->values, ascending);
    *p99 = samples->values[(samples->count * 99 + 99) / 100 - 1];
    return samples->values[samples->count / 2];
}
