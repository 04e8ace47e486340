/* The muster: how the parties of a job on several hosts first find each other. A party is a
 * process, or one host's `weft run`. Party 0, the head, listens at each of its addresses, and the
 * others call them all. So it learns of one that every party reaches, and the job's teams then meet
 * there. */
#ifndef WF_BASE_MUSTER_H
#define WF_BASE_MUSTER_H

#include "base/address.h"
#include "base/host.h"
#include "base/wire.h"

/* Changes with a call, an answer, or what `weft run` sends on the wires afterwards. */
#define WF_MUSTER_FORMAT 1U
#define WF_ANY_NUMBER (-1)

/* Where a job's teams meet. */
typedef struct wf_venue {
    wf_name name;
    wf_name secret;
    wf_address address; /* none if all ranks are on one host */
} wf_venue;

typedef struct wf_muster_call {
    uint32_t format;
    int number, parties, ranks;
    wf_name token; /* the same on each of a party's wires */
    wf_host host;
} wf_muster_call;

/* WEFT_AGAIN greets a party, on the one wire of its that the head keeps. */
typedef struct wf_muster_answer {
    weft_status status;
    int number, first, total;
    wf_name salt;
    wf_address address;
    char message[WF_MESSAGE_BYTES];
} wf_muster_answer;

/* The head's listeners. */
typedef struct wf_doors {
    wf_addresses addresses;
    int listeners[WF_ADDRESSES];
} wf_doors;

typedef struct wf_muster {
    const char *noun; /* what messages call a party */
    wf_name secret;
    int number; /* WEFT_OK replaces WF_ANY_NUMBER, by the order of arrival */
    int parties, ranks;
    uint64_t deadline;
    bool (*interrupted)(void); /* may be null */

    /* These come with WEFT_OK. */
    int first, total; /* this party's first rank, and the job's ranks */
    wf_venue venue;
    int reservation; /* the head's, of the venue's port; otherwise -1 */
    wf_wire *wires;  /* the head's by party, with none at 0; another's one, to the head */
    int wire_count;
} wf_muster;

/* Fills in ports of 0. WEFT_AGAIN, with a message: a port is taken. Leaves none open if it fails.
 */
weft_status wf_doors_open(const wf_addresses *own, wf_doors *doors);
void wf_doors_close(wf_doors *doors);

/* All parties that came get the same result. */
weft_status wf_muster_lead(wf_muster *muster, const wf_doors *doors);
weft_status wf_muster_attend(wf_muster *muster, const wf_addresses *head);
/* Closes the wires. The reservation is the caller's. */
void wf_muster_hang_up(wf_muster *muster);

/* For the two sides: takes what the head answers, or would answer itself. */
weft_status wf_muster_accept(wf_muster *muster, const wf_muster_answer *answer);
/* WEFT_ABORTED if the caller wants to stop. */
weft_status wf_muster_check(const wf_muster *muster);

#endif
