/* How ranks first meet. The first to arrive hosts the meeting; no thread or process stays on. */
#ifndef WF_TEAM_RENDEZVOUS_H
#define WF_TEAM_RENDEZVOUS_H

#include "team/roster.h"

typedef struct wf_hello {
    uint32_t format;
    int rank;
    int size;           /* 0 if the rank has failed, and does not know it */
    weft_status status; /* a rank that failed by itself still comes, to tell the others */
    uint64_t patience;  /* nanoseconds */
    wf_name secret;
    wf_member member;
    char message[WF_MESSAGE_BYTES];
} wf_hello;

/* WEFT_AGAIN greets a guest, and says who hosts. */
typedef struct wf_welcome {
    weft_status status;
    int host;
    wf_name board;
    uint32_t spans_hosts;
    wf_source source; /* of the members, if it does; they follow if its rank is -1 */
    char message[WF_MESSAGE_BYTES];
} wf_welcome;

typedef struct wf_meeting {
    wf_name name;
    wf_address address; /* none for a meeting on one host */
    bool at_first;      /* the address is known to be that of rank 0's host */
    wf_hello hello;
    const wf_job *job;
    int threads; /* ranks in each of the job's processes; 0 if the team is not the job's */
} wf_meeting;

/* Keeps the rank's first failure, with this thread's message. */
void wf_hello_note(wf_hello *hello, weft_status status);
/* The failure that was noted, as this thread's. */
weft_status wf_hello_failure(const wf_hello *hello);

/* Gives the team's board, or the error that all who came get. */
weft_status wf_rendezvous(wf_meeting *meeting, wf_name *board, int *fd);

#endif
