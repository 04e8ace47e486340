/* The launchers of a job on several hosts. Each has a wire to host 0's, which passes on what it
 * hears, and settles why the job failed. On one host, every call but the first does nothing. */
#ifndef WF_CLI_HOSTS_H
#define WF_CLI_HOSTS_H

#include "base/job.h"
#include "options.h"

typedef enum host_topic {
    HOST_FAILED = 1,
    HOST_EXITED,   /* a rank's process has ended */
    HOST_DONE,     /* all of the host's have; from host 0, all of the job's */
    HOST_LEFT_OUT, /* a shrink has gone on without a rank's process */
    HOST_IDLE      /* each of the host's has ended or is left out; from host 0, each of the job's */
} host_topic;

typedef struct host_news {
    host_topic about;
    int number;      /* the host that failed, or the rank */
    int status;      /* to exit with */
    uint32_t killed; /* a rank was, which counts as earlier than other failures */
    char reason[200];
} host_news;

typedef struct host_set {
    wf_muster muster;
    int events;        /* readable when a wire is */
    host_news verdict; /* its status is 0 while the job has not failed */
    bool done[WEFT_MAX_RANKS];
    bool finishing;
    bool announced[2][WEFT_MAX_RANKS]; /* as left out, and as exited */
    bool keep_going;
    bool idle[WEFT_MAX_RANKS], told_idle;
    host_news loss; /* with `keep_going`, of the first host that was lost; else its status is 0 */
} host_set;

#define HOSTS_CLOSED ((host_set){.muster.reservation = -1, .events = -1})

/* Waits for the other hosts. Then `muster` has the ranks' numbers, and the venue. */
weft_status hosts_open(host_set *hosts, const run_options *options);
/* Tells of this host's failure. */
void hosts_fail(host_set *hosts, int status, bool killed, const char *reason);
/* Hears and sends all news, and keeps the page's `exited` and `left_out` up to date. */
void hosts_serve(host_set *hosts, wf_job *page);
/* Says that this host is idle. True once all are that can be heard from. */
bool hosts_rest(host_set *hosts);
/* Says that this host is done. Call it again, after hosts_serve, until it is true. */
bool hosts_finish(host_set *hosts);
void hosts_close(host_set *hosts);

#endif
