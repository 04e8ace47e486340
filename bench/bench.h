/* The parts of `weft bench`. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include "cells.h"
#include "options.h"

#include <weft/weft.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Where a rank runs its loops. Each call is made by the rank's own thread. */
typedef struct device {
    const char *name;
    /* Gives memory that the loops can write and the host can read, or null if there is no device.
     */
    outcome *(*open)(int rank);
    void (*close)(outcome *out);
    /* Returns the seconds that a put or a copy took, or less than 0 after printing why not. */
    double (*run)(loop which, job work, int blocks, int threads, void *to, const void *from);
    /* Runs a part of a sweep, with blocks of `threads`. Returns false after printing why. */
    bool (*drive)(task which, traffic t, uint32_t threads);
    const struct runner *runner; /* for the collectives */
} device;

extern const device cpu_device, gpu_device;
extern const struct runner cpu_runner, gpu_runner;

typedef struct series {
    double *values; /* microseconds */
    size_t count;
} series;

void series_add(series *samples, double microseconds);
/* Sorts the samples, of which there must be some. */
double median_of(series *samples, double *p99);
void report_begin(bool json);
/* With `bytes`, also gives a rate. With a `peer`, which was reported before, also the ratio of the
 * medians. Returns the median, and empties the series. */
double report_row(const char *where, const char *name, const char *what, series *samples,
                  uint64_t bytes, const char *peer, double peer_median);
void report_end(void);

typedef enum measure {
    MICROSECONDS,
    GIGABYTES,
    MILLIONS,
    CORES
} measure;

/* What the points of one sweep have in common. */
typedef struct setup {
    const char *on, *name, *route;
    char network[96];
    measure shows;
    grouping by;
    uint32_t threads;
    int from, to;
    const options *chosen;
} setup;

typedef struct sentence {
    char text[256];
} sentence;

sentence describe(const setup *s);
/* A sample is the time of one operation. Prints nothing if there is none. */
void report_point(const setup *s, operation op, uint64_t bytes, series *samples);
void report_idle(const setup *s, double seconds, double cores);
/* The `setting` is for JSON; a table has it in its title. */
void report_cells(sentence title, const table_cell *setting, size_t settings,
                  const table_cell *cells, size_t count);

/* The first and the last return false after printing why. Without the first, the others do nothing.
 */
bool svg_begin(const char *name);
void svg_add(const setup *s, operation op, uint64_t bytes, double figure);
bool svg_end(void);

typedef struct rank {
    const device *on;
    weft_team *team;
    outcome *out;
    const options *chosen;
    int ranks_here; /* in this process */
    const char *benchmark;
} rank;

/* An error or a note, on standard error. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Progress, on a terminal. Call these only where no rank is being timed: after a meeting that ends
 * one measurement, and before the meeting that begins the next. */
void announce_benchmark(const device *on, const char *name, int number, int count);
void announce_case(const rank *self, const char *what);
void announce_size(const rank *self, const char *what, uint64_t bytes, size_t index, size_t count);
/* Prints the library's error, if there was one. */
bool fine(weft_status status);
/* Collective. Gives every rank the highest of their values. */
bool take_highest(weft_team *team, double *value);

/* Each is collective, and returns false after printing why. */
bool measure_signal(const rank *self);
bool measure_packet(const rank *self);
bool measure_put(const rank *self);
bool measure_barrier(const rank *self);
bool measure_multicast(const rank *self);
bool measure_buffer(const rank *self);
bool measure_latency(const rank *self);
bool measure_bandwidth(const rank *self);
bool measure_rate(const rank *self);
bool measure_idle(const rank *self);
bool measure_collective(const rank *self);
bool measure_norm(const rank *self);
bool measure_experts(const rank *self);

/* Times `weft run -n 2` of this program with this argument. */
#define JOIN_AND_LEAVE "--join-and-leave"
bool measure_start(void);

double seconds_now(void);

#ifdef __cplusplus
}
#endif

#endif
