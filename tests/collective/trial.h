/* One collective call: its buffers, its inputs, and what must come of it. */
#ifndef TESTS_COLLECTIVE_TRIAL_H
#define TESTS_COLLECTIVE_TRIAL_H

#include "bed.h"

#define ALGORITHMS ((uint32_t)WEFT_TWO_LEVEL + 1)

typedef enum placing {
    NO_WINDOWS,
    IN_WINDOWS,
    ANYWHERE /* each buffer of each rank by itself */
} placing;

typedef struct trial {
    weft_collective kind;
    weft_type type;
    weft_reduction op;
    int root;
    uint64_t count; /* of a norm, its rows; of an all_to_all_v, the mean */
    weft_algorithm algorithm;
    bool any_order;
    uint32_t blocks;
    caller by;
    uint32_t strand;
    uint32_t hidden, first_row; /* of a norm */
    double delay;               /* of this rank, before the call */

    uint64_t seed; /* of the inputs */
    values values;
    placing placing;
    /* Decides alignment, what is in place, and which options are given. With 0, the buffers are
     * aligned and apart, and all are given. */
    uint64_t layout;

    /* stage() fills these. */
    crew call;
    buffer to, from, residual, new_residual;
    char text[240];
} trial;

bool reduces(weft_collective kind);
weft_flags flags_of(const trial *t);
/* What the documentation says that the call returns, on a healthy team. */
weft_status promised(const seat *s, const trial *t);
weft_status plan_of(const seat *s, const trial *t, weft_plan *plan);

/* A valid one, for the seat's set. */
trial random_trial(seat *s);
/* One that may take a quick path. */
trial usual_trial(seat *s);
/* An out-of-place sum, where the kind has one. */
trial plain_trial(seat *s, weft_collective kind, weft_type type, uint64_t count);

/* The elements that an all_to_all_v brings to this rank. */
uint64_t arriving(const seat *s, const trial *t);

void stage(seat *s, trial *t);
/* After the download: checks the results that have no one right answer. */
void judge(seat *s, const trial *t);

/* Makes the calls back to back, and checks all that they leave. */
void run_trials(seat *s, trial *trials, size_t count);
void run_trial(seat *s, trial t);
/* A staged call returns `status`, and writes nothing. Leaves the sentence in weft_last_error(). */
void expect_failure(seat *s, trial *t, weft_status status);
/* Whichever calls come next return `status`, and write nothing. */
void expect_broken(seat *s, weft_status status);
/* A random set, and `count` random trials on it. */
void open_random_set(seat *s);
void run_random_trials(seat *s, int count);

/* For trial.c. */
buffer take_for(seat *s, trial *t, const char *name, uint64_t count);
uint64_t reduced_at(const seat *s, const trial *t, uint64_t index);
void fill_input(const seat *s, const trial *t, uint8_t *array, uint64_t first, uint64_t count);
/* A choice among `limit` that all ranks make alike, or with `own`, each by itself. */
uint32_t option(const seat *s, const trial *t, const char *name, bool own, uint32_t limit);
void stage_norm(seat *s, trial *t);
void judge_norm(seat *s, const trial *t);

#endif
