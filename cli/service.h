/* The launcher's side of base/job.h: the shared page, and the socket that hands it out. */
#ifndef WF_CLI_SERVICE_H
#define WF_CLI_SERVICE_H

#include "base/job.h"

typedef struct job_service {
    wf_job *page;
    int memory;
    int listener;
    bool joined; /* some process has the page, and so may have a kernel that waits */
} job_service;

#define SERVICE_CLOSED ((job_service){.memory = -1, .listener = -1})

/* Also sets WEFT_JOB and WEFT_SIZE, for children to inherit. */
weft_status service_open(job_service *service, int size, const wf_venue *venue);
/* Answers a caller, if there is one. */
weft_status service_answer(job_service *service);
/* Call it once. */
void service_abort(job_service *service, const char *reason);
void service_close(job_service *service);

#endif
