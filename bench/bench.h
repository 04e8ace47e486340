/* The parts of `weft bench`. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include "loops.h"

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
} device;

extern const device cpu_device, gpu_device;

typedef struct series {
    double *values; /* microseconds */
    size_t count;
} series;

void series_add(series *samples, double microseconds);
void report_begin(bool json);
/* With `bytes`, also gives a rate. With a `peer`, which was reported before, also the ratio of the
 * medians. Returns the median, and empties the series. */
double report_row(const char *where, const char *name, const char *what, series *samples,
                  uint64_t bytes, const char *peer, double peer_median);
void report_end(void);

typedef struct rank {
    const device *on;
    weft_team *team;
    outcome *out;
} rank;

/* Each is collective, and returns false after printing why. */
bool measure_signal(const rank *self);
bool measure_packet(const rank *self);
bool measure_put(const rank *self);
bool measure_barrier(const rank *self);
bool measure_multicast(const rank *self);
bool measure_buffer(const rank *self);

/* Times `weft run -n 2` of this program with this argument. */
#define JOIN_AND_LEAVE "--join-and-leave"
bool measure_start(void);

double seconds_now(void);

#ifdef __cplusplus
}
#endif

#endif
