/* Runs code that may hang or crash: in new processes, under a deadline. The doctor's own process
 * never loads the driver, so it can always fork. */
#ifndef WF_DOCTOR_TRIAL_H
#define WF_DOCTOR_TRIAL_H

#include "base/system.h"

typedef struct trial_rank {
    int rank, size;
    weft_id id;
    double patience; /* seconds that a wait may take, and still fail before the trial's deadline */
    const void *argument;
} trial_rank;

typedef weft_status trial_body(const trial_rank *me);

/* Zeroed memory that later trials share with the doctor. */
weft_status trial_share(size_t bytes, void **base);
weft_status trial_open(double seconds);

/* Runs `body` on `threads` threads, at most TRIAL_THREADS, in each of `processes` processes. Gives
 * the first failure, with its message. A crash is WEFT_ABORTED, and a hang WEFT_TIMEOUT. */
#define TRIAL_THREADS 64
weft_status trial_run(int processes, int threads, trial_body *body, const void *argument);

/* Names the step for the message of a crash or a hang. `step` is a string literal. */
void trial_doing(const char *step);
/* Records a failure at once, before the rank's cleaning up makes the others fail too. */
void trial_fail(weft_status status);

/* What a trial that passed has to say. It stays until the next call, in any process. */
void trial_note(const char *format, ...) WF_PRINTF(1);
const char *trial_noted(void);

#endif
