/* Messages over TCP, between those who know a secret. It is never sent: each end sends a random
 * challenge, and every message has a tag that depends on both. Nothing is encrypted.
 * No call blocks. */
#ifndef WF_BASE_WIRE_H
#define WF_BASE_WIRE_H

#include "base/mac.h"

#define WF_WIRE_BYTES 1024

typedef struct wf_frame {
    uint64_t tag;
    uint64_t bytes;
    unsigned char body[WF_WIRE_BYTES];
} wf_frame;

typedef struct wf_wire {
    int fd;
    bool calls; /* this end connected */
    bool keyed; /* the other end's challenge has come */
    bool broken;
    bool forged; /* a frame had the wrong tag, so none after it counts */
    int error;   /* the errno that broke it, if one did */
    wf_name key; /* the secret, until it is keyed */
    wf_name challenge;
    uint64_t tagged_count, heard_count;
    size_t challenge_sent;
    wf_frame in;
    size_t in_bytes;
    /* Frames to send. Each of these is an offset in `out`. */
    char *out;
    size_t sent, tagged, queued, room;
} wf_wire;

/* A wire with no socket. Messages can be queued on it already. */
static inline wf_wire wf_no_wire(void)
{
    return (wf_wire){.fd = -1};
}

/* Gives a new wire room for the usual traffic, so that a shortage is an error now. */
weft_status wf_wire_reserve(wf_wire *wire);
/* Takes over a connected or connecting socket, also when it fails. */
weft_status wf_wire_open(wf_wire *wire, int fd, bool calls, const wf_name *secret);
/* Gives `wire`, which has no socket, that of `caller`, on which nothing was queued. */
void wf_wire_adopt(wf_wire *wire, wf_wire *caller);
/* Leaves a wire with no socket. */
void wf_wire_close(wf_wire *wire);

/* These three leave this thread's message alone. Any failure breaks the wire. */

void wf_wire_queue(wf_wire *wire, const void *message, size_t bytes);
/* Sends what it can, and returns the events to poll for. */
short wf_wire_flush(wf_wire *wire);
/* Zeroes what the message lacks of `bytes`. WEFT_AGAIN if none has come, WEFT_INVALID if it was
 * longer, and WEFT_PEER_LOST once the wire has ended or the other end lacks the secret. */
weft_status wf_wire_receive(wf_wire *wire, void *message, size_t bytes);

static inline bool wf_wire_has_sent(const wf_wire *wire)
{
    return wire->sent == wire->queued;
}

#endif
