/* A rank's network endpoints: reliable messages in any order, and remote writes and reads. No call
 * blocks, and the caller makes one at a time. */
#ifndef WF_NET_NET_H
#define WF_NET_NET_H

#include "base/address.h"
#include "gpu/gpu.h"

/* The NICs that one rank can use. Rail i talks to rail i of each peer. */
#define WF_RAILS 4
/* The largest message. */
#define WF_NET_BYTES ((size_t)64 << 10)

typedef struct wf_net wf_net;
typedef struct wf_net_range wf_net_range;

typedef struct wf_net_wish {
    const char *choice; /* "PROVIDER", "PROVIDER:NIC,NIC" or ":NIC,NIC"; "" for the best */
    const wf_gpu *gpu;  /* null for none */
    wf_address address; /* where other hosts reach this one; none in a team of one host */
    int ranks;
    int turn; /* the rank's place on its host, which picks among NICs that are as near */
} wf_net_wish;

/* What peers need to reach a rank. Plain data. */
typedef struct wf_net_card {
    char provider[24]; /* starts with its name in a `choice` */
    uint32_t rails;
    uint32_t format; /* of the addresses */
    unsigned char addresses[WF_RAILS][56];
} wf_net_card;

/* What peers need to reach a range. Plain data. */
typedef struct wf_net_key {
    uint64_t start[WF_RAILS];
    uint64_t key[WF_RAILS];
} wf_net_key;

typedef struct wf_net_traits {
    char name[96];           /* as a `choice` that would pick the same */
    char no_gpu[160];        /* why GPU memory cannot be registered; "" if it may be */
    size_t most_bytes;       /* of one write or read; a multiple of WF_NET_BYTES */
    bool pins;               /* registering memory takes all of its pages */
    bool sends_after_writes; /* a message arrives after the data of earlier writes on its rail */
} wf_net_traits;

typedef struct wf_net_offers {
    unsigned major, minor; /* libfabric's version */
    char choices[1024];    /* "PROVIDER:NIC,NIC PROVIDER:NIC", the best first */
} wf_net_offers;

/* What this host has. Fails as wf_net_open does if there is no libfabric. */
weft_status wf_net_survey(wf_net_offers *offers);

/* WEFT_UNSUPPORTED, with the reason, if there is no libfabric or nothing that fits the wish. */
weft_status wf_net_open(const wf_net_wish *wish, wf_net **net, wf_net_card *card);
/* Ends what is under way, and forgets every range. Accepts null. */
void wf_net_close(wf_net *net);
const wf_net_traits *wf_net_traits_of(const wf_net *net);
/* Once for each rank. WEFT_MISMATCH unless its card has the same provider and format. Only the
 * rails that both have lead to it. */
weft_status wf_net_meet(wf_net *net, int rank, const wf_net_card *card);
wf_address_text wf_net_where(const wf_net *net, int rank);

/* `gpu` is null for host memory. With a null `key`, peers cannot reach the range. */
weft_status wf_net_register(wf_net *net, uint64_t base, size_t bytes, const wf_gpu *gpu,
                            wf_net_range **range, wf_net_key *key);
/* Accepts null. Transfers from and to the range must have ended. */
void wf_net_forget(wf_net *net, wf_net_range *range);

typedef struct wf_net_transfer {
    uint32_t rail;
    int peer;
    const wf_net_range *range; /* that `local` lies in */
    uint64_t local;
    size_t bytes;
    void *token; /* comes back in its event */
} wf_net_transfer;

/* These return WEFT_AGAIN, with no message, until a poll has made room or a connection. */

/* Ends when the bytes may be reused. If `*ended` is set, that is now, and no event follows, even if
 * the message is then lost with its connection. An empty message is not delivered. */
weft_status wf_net_send(wf_net *net, const wf_net_transfer *transfer, bool *ended);
/* Ends when the data is in the peer's memory. */
weft_status wf_net_write(wf_net *net, const wf_net_transfer *transfer, const wf_net_key *key,
                         uint64_t offset);
weft_status wf_net_read(wf_net *net, const wf_net_transfer *transfer, const wf_net_key *key,
                        uint64_t offset);

typedef struct wf_net_event {
    void *token;       /* of a transfer that has ended; null for a message that has come */
    const char *error; /* null unless the transfer failed */
    const void *data;  /* the message, aligned to 8. Anyone may have sent it. */
    size_t bytes;
} wf_net_event;

#define WF_NET_EVENTS 16
/* Makes progress, and returns the number of events. What they point at lasts until the next poll.
 */
size_t wf_net_poll(wf_net *net, wf_net_event events[WF_NET_EVENTS]);

#endif
