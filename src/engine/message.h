/* What engines send each other. All hosts of a team have one byte order. */
#ifndef WF_ENGINE_MESSAGE_H
#define WF_ENGINE_MESSAGE_H

#include "net/net.h"

/* A sender stays within this many messages of the last that was acknowledged, */
#define WF_UNACKED 64U
/* and has at most this many requests unanswered. */
#define WF_UNANSWERED 1024U
/* Just below the wrap, so that every job passes it. */
#define WF_FIRST_SEQUENCE 0xfffffff0U

enum {
    WF_NUMBERED = 1, /* entries follow, and take effect in the order of `sequence` */
    WF_ASKS = 2,     /* acknowledge `sequence` as soon as it has taken effect */
    WF_WAKES = 4     /* writes or reads are under way */
};

typedef struct wf_message_header {
    uint64_t tag; /* of the rest of the header, under the team's key */
    uint32_t from, to;
    uint32_t sequence; /* without WF_NUMBERED, that of the sender's last */
    uint32_t acked;    /* the receiver's messages up to this one are visible at the sender */
    uint32_t flags;
    uint32_t bytes; /* of the whole message, at most WF_NET_BYTES */
} wf_message_header;

/* What follows each, and what its `offset` is. */
typedef enum wf_kind {
    WF_DATA,    /* bytes, for that place in the window */
    WF_VALUES,  /* up to 8 bytes, or aligned words; each is stored whole */
    WF_REDUCE,  /* elements; `detail` is the reduction, and the type << 4 */
    WF_ATOMIC,  /* the value, and what is expected; `detail` is the op, and the width << 4 */
    WF_FETCH,   /* the same, and it is answered */
    WF_WORD,    /* a signal's value; `detail` is WF_SIGNAL_ADD or WF_SIGNAL_SET */
    WF_CELL,    /* the same; `offset` is the channel << 32, and the slot */
    WF_ARRIVAL, /* an epoch; `offset` is the channel << 32, and the barrier */
    WF_READ,    /* how many bytes to answer with */
    WF_ANSWER,  /* the next bytes of the oldest request that is not yet answered in full */
    WF_WRITTEN, /* nothing: a NIC has written to GPU memory */
    WF_KINDS
} wf_kind;

/* Its bytes follow, and are padded to a multiple of 8. */
typedef struct wf_entry {
    uint8_t kind;
    uint8_t detail;
    uint16_t number;     /* of the window's part, or of the set of channels */
    uint16_t generation; /* the low bits of its id */
    uint16_t bytes;
    uint64_t offset;
} wf_entry;

_Static_assert(WF_NET_BYTES - sizeof(wf_message_header) - sizeof(wf_entry) <= UINT16_MAX,
               "an entry can fill a message");

/* Orders sequence numbers across the wrap. */
static inline bool wf_is_after(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) > 0;
}

#endif
