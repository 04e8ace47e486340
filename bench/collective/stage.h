/* What the collectives' benchmarks share: a rank's stream and buffers, and how calls are timed. */
#ifndef BENCH_COLLECTIVE_STAGE_H
#define BENCH_COLLECTIVE_STAGE_H

#include "../bench.h"
#include "runner.h"

/* For the benchmarks that use graphs unless -G says otherwise. */
#define USUAL_REPLAYS 10

typedef struct stage {
    const rank *self;
    const options *chosen;
    const runner *run;
    weft_when when;
    uint32_t me, ranks;
    uint32_t replays; /* 0 without graphs */
    uint32_t seed;
    weft_window *window;
    void *plain;
    weft_collectives *set;
    uint32_t rows;       /* that have been reported */
    unsigned left_out;   /* a bit for each algorithm that was refused */
    uint64_t ever_wrong; /* elements, on all ranks */
} stage;

typedef struct buffer {
    void **at;
    uint64_t bytes;
} buffer;

/* Those that return bool give false after printing why. These five are collective. */
bool stage_open(stage *s, const rank *self, uint32_t default_replays);
/* Once. Every rank asks for the same. */
bool stage_allocate(stage *s, const buffer *buffers, size_t count);
bool stage_create_set(stage *s);
/* Waits for the checks so far, and adds what they found on all ranks. */
bool stage_count_wrong(stage *s, uint64_t *wrong);
/* Returns whether all went well, and no element was wrong. */
bool stage_close(stage *s, bool passed);

/* Inputs that no earlier call has had. */
pattern stage_new_inputs(stage *s, weft_type type, int op);
bool stage_perform(const stage *s, chore work);
/* Fills elements with bits that are no call's result. */
bool stage_spoil(stage *s, void *at, uint64_t count, weft_type type);

/* One for each pair of --algorithm and --blocks. */
size_t stage_variants(const stage *s);
/* The flags of a variant, and what they lead to. False, with a note, if the library refuses them.
 */
bool stage_plan(stage *s, size_t variant, weft_collective kind, uint64_t count, weft_type type,
                weft_flags *flags, weft_plan *plan);

/* Something to time. `bytes` decides how often, unless -n does. */
typedef struct workload {
    bool (*issue)(const void *context);
    const void *context;
    uint64_t bytes;
} workload;

/* Collective. The microseconds of a call: the median over runs of the slowest rank's mean. */
bool stage_time(const stage *s, workload work, double *microseconds);
/* The same for copies, which take the better of a graph and a stream. */
bool stage_time_copies(const stage *s, workload work, double *microseconds);

/* Adds a row, on rank 0. `details` go in the title, and `channels` tell the route. */
bool stage_report(stage *s, const char *details, const weft_channels *channels,
                  const table_cell *cells, size_t count);

#endif
