/* The event loop: it watches a job, and ends it in stages. */
#ifndef WF_CLI_SUPERVISE_H
#define WF_CLI_SUPERVISE_H

#include "hosts.h"
#include "ranks.h"
#include "service.h"

typedef enum job_stage {
    STAGE_RUNNING = 0,
    STAGE_ABORTED,   /* the team is aborted, so that kernels return */
    STAGE_SIGNALLED, /* the processes have had `signal` */
    STAGE_KILLED,
    STAGE_OVER
} job_stage;

typedef struct supervisor {
    job_service service;
    rank_set ranks;
    host_set hosts;
    int signals; /* from signals_take */
    uint64_t grace;

    job_stage stage;
    uint64_t deadline; /* of the stage */
    int signal;
    int status;           /* to exit with; the first failure sets it */
    int received;         /* the first signal that told the launcher to end, or 0 */
    uint64_t last_signal; /* when the latest such signal came */
    bool drop_output;     /* rather than wait for a slow reader */
    bool told_of_slicing, told_of_output;
    host_news told; /* the failure that the user has heard of */
    /* With --keep-going. */
    int failures_told;
    bool told_of_loss;
    bool judged; /* no rank that counts is left, and the status is set */
} supervisor;

/* Says why the job fails, unless it has failed already, and begins to end it. */
void supervise_fail(supervisor *job, int status, const char *format, ...) WF_PRINTF(3);
/* For a failure to set up, which may be that a signal cut it short. */
void supervise_give_up(supervisor *job);
/* Returns when none of the job's processes is left. */
void supervise_processes(supervisor *job);
/* The same, for processes that have become part of the job since. */
void supervise_leftovers(supervisor *job);
/* Returns when the other hosts' processes have ended too, or should have after a failure. */
void supervise_hosts(supervisor *job);
/* Returns when the output is written, or the user has had enough. */
void supervise_output(supervisor *job);

#endif
