/* What the host API and the kernel API share: statuses, handles, signals and flags. */
#ifndef WEFT_TYPES_H
#define WEFT_TYPES_H

#include "kernel/compiler.h"

/* ---- Versions ---- */

/* These are the parts of the headers' version. */
#define WEFT_VERSION_MAJOR 1
#define WEFT_VERSION_MINOR 0
#define WEFT_VERSION_PATCH 0
/* The headers' version as one number, such as 10000 for 1.0.0. weft_version gives the library's. */
#define WEFT_VERSION (WEFT_VERSION_MAJOR * 10000 + WEFT_VERSION_MINOR * 100 + WEFT_VERSION_PATCH)
/* The version of the tables that handles point at. Kernels inline their layout, so the library
 * checks this when it makes channels. */
#define WEFT_LAYOUT 1

/* ---- Statuses and other enumerations ---- */

/* What a call returns. */
typedef enum weft_status {
    WEFT_OK = 0,        /* success */
    WEFT_AGAIN,         /* not there yet, as with WEFT_TRY; this is no failure */
    WEFT_TIMEOUT,       /* a deadline passed */
    WEFT_PEER_LOST,     /* a rank that was needed has left, died or fallen silent */
    WEFT_ABORTED,       /* the team was aborted */
    WEFT_INVALID,       /* a bad argument or handle */
    WEFT_BAD_RANK,      /* no such rank in the team */
    WEFT_OUT_OF_BOUNDS, /* outside a window, or no such signal, counter or barrier */
    WEFT_MISALIGNED,    /* a word, a packet or an element off its natural alignment */
    WEFT_MISMATCH,      /* ranks disagree about a collective call */
    WEFT_UNSUPPORTED,   /* valid, but not possible on this host or with this memory */
    WEFT_NO_MEMORY,     /* memory, address space or descriptors ran out */
    WEFT_NO_DRIVER,     /* a GPU was asked for, and its driver is missing */
    WEFT_BAD_VERSION,   /* built against headers that this library does not match */
    WEFT_SYSTEM_ERROR,  /* the operating system refused a call */
    WEFT_DRIVER_ERROR,  /* the GPU driver refused a call */
    WEFT_VOTED_OUT,     /* weft_team_shrink: the others go on without this rank */
    WEFT_NO_QUORUM      /* weft_team_shrink: the ranks out of reach may be going on instead */
} weft_status;

/* How one rank reaches another's window. It never changes what a program means. */
typedef enum weft_route {
    WEFT_ROUTE_NONE = 0, /* a bad handle or rank */
    WEFT_ROUTE_DIRECT,   /* loads, stores and atomics on mapped memory */
    WEFT_ROUTE_PROXY,    /* descriptors, carried out by a CPU thread */
    WEFT_ROUTE_MLX5      /* work requests, which the caller gives to the NIC itself */
} weft_route;

/* The operations, as reports and statistics name them. */
typedef enum weft_op {
    WEFT_OP_PUT = 0,
    WEFT_OP_GET,
    WEFT_OP_PUT_VALUE,
    WEFT_OP_GET_VALUE,
    WEFT_OP_NOTIFY,
    WEFT_OP_ATOMIC,
    WEFT_OP_PACKET_PUT,
    WEFT_OP_PACKET_WAIT,
    WEFT_OP_WAIT,
    WEFT_OP_WAIT_WORD,
    WEFT_OP_WAIT_COUNTER,
    WEFT_OP_SIGNAL_RESET,
    WEFT_OP_COUNTER_RESET,
    WEFT_OP_FLUSH,
    WEFT_OP_QUIET,
    WEFT_OP_FENCE,
    WEFT_OP_SYNC,
    WEFT_OP_BARRIER,
    WEFT_OP_MULTICAST_STORE,
    WEFT_OP_MULTICAST_REDUCE,
    WEFT_OP_MULTICAST_LOAD_REDUCE,
    WEFT_OP_MULTICAST_NOTIFY,
    WEFT_OP_COLLECTIVE, /* in a report: a collective, a dispatch or a combine as a whole */
    WEFT_OP_QUEUE       /* a wait for a channel's own queue */
} weft_op;

/* What a wait waits for: how the word must compare with the wait's `value`. Order is by signed
 * distance, so it holds across wrap-around. */
typedef enum weft_compare {
    WEFT_EQ = 0, /* equal */
    WEFT_NE,     /* not equal */
    WEFT_GE,     /* the word is at least `value` */
    WEFT_GT,     /* it is greater */
    WEFT_LE,     /* it is at most `value` */
    WEFT_LT,     /* it is less */
    WEFT_MORE    /* it has `value` more than earlier WEFT_MORE waits have consumed */
} weft_compare;

/* What an atomic does to its word. One of these and a weft_reduction have the same value only if
 * they do the same, so one in the place of the other is either right or refused. */
typedef enum weft_atomic {
    WEFT_ADD = 0,  /* adds `value`, and wraps */
    WEFT_AND = 3,  /* bitwise and */
    WEFT_OR,       /* bitwise or */
    WEFT_XOR,      /* bitwise exclusive or */
    WEFT_SWAP = 64 /* replaces the word with `value` */
} weft_atomic;

/* The type of an element: an unsigned or signed integer, or a float, of so many bits. Integers of 8
 * and 16 bits are for collectives alone. Collectives move 8-bit floats, and do not reduce them. */
typedef enum weft_type {
    WEFT_U32 = 0,
    WEFT_I32,
    WEFT_U64,
    WEFT_I64,
    WEFT_F16,
    WEFT_BF16,
    WEFT_F32,
    WEFT_F64,
    WEFT_F8_E4M3,
    WEFT_F8_E5M2,
    WEFT_U8,
    WEFT_I8,
    WEFT_U16,
    WEFT_I16
} weft_type;

/* How elements are combined. The bitwise reductions are for integers. */
typedef enum weft_reduction {
    WEFT_SUM = 0,
    WEFT_MIN,
    WEFT_MAX,
    WEFT_BIT_AND,
    WEFT_BIT_OR,
    WEFT_BIT_XOR,
    WEFT_PRODUCT, /* for collectives alone */
    WEFT_AVERAGE  /* for collectives alone; of integers, it is rounded towards zero */
} weft_reduction;

/* In place of a wait's `peer`: it depends on no rank in particular, so no rank's loss ends it. */
#define WEFT_ANY (-1)

/* ---- Handles, signals and flags ---- */

/* A handle to a channel, for one rank and one side, from weft_channels_get. Like all handles it is
 * passed by value, and all zero is the null handle, which every operation refuses. Its fields are
 * the library's. */
typedef struct weft_channel {
    const void *table;
    uint64_t id;
} weft_channel;

/* A handle to a window, for one rank and one side, from weft_window_view. Its fields are the
 * library's. */
typedef struct weft_view {
    const void *table;
    uint64_t id;
} weft_view;

/* A place in a window, from weft_at. The operation says on which rank. */
typedef struct weft_ref {
    weft_view view;  /* the window */
    uint64_t offset; /* in bytes */
} weft_ref;

enum {
    WF_SIGNAL_ADD = 1,
    WF_SIGNAL_SET = 2,
    WF_SIGNAL_WORD = 4 /* `at` is a word of a window; otherwise `at.offset` is a slot */
};

/* Describes an update of a 64-bit word at an operation's target, which happens once the operation's
 * data is visible there. Making one sends nothing: pass it to weft_put, weft_notify or the like. A
 * signal is strong unless the call has WEFT_WEAK: it also shows all that this rank did earlier to
 * that rank, on the channel or by plain stores. Its fields are the library's. */
typedef struct weft_signal {
    weft_ref at;
    uint64_t value;
    uint64_t how;
} weft_signal;

/* An operation's options, combined with `|`. Zero is the default. */
typedef uint64_t weft_flags;
/* Flag: the signal shows only its own put, and nothing earlier. */
#define WEFT_WEAK ((weft_flags)1)
/* Flag: no other rank or side updates this word, so an atomic, a reduce or a window signal need not
 * go through the window's agent. */
#define WEFT_SINGLE_WRITER ((weft_flags)2)
/* Flag: a wait, sync or barrier returns WEFT_AGAIN in place of waiting for a peer. This is the way
 * to poll. A short weft_within is not, since a timeout is a failure, and is latched. */
#define WEFT_TRY ((weft_flags)4)
/* Flag: a multicast operation leaves weft_multicast_fence to the caller. */
#define WEFT_UNFENCED ((weft_flags)8)

#define WF_FLAGS_UNKNOWN ((weft_flags)0xf0)
#define WF_COUNTER_SHIFT 8
#define WF_COUNTER_MASK 0xffffU
#define WF_DEADLINE_SHIFT 24

/* Flag: adds one to this counter of the channel once a put's source may be reused, or a get has
 * landed. weft_wait_counter waits for it. */
WF_FN weft_flags weft_counting(uint32_t counter)
{
    return (weft_flags)(counter < WF_COUNTER_MASK ? counter + 1 : WF_COUNTER_MASK)
           << WF_COUNTER_SHIFT;
}

/* Flag: this call's own deadline, from a microsecond to 11 days, in place of the team's timeout. */
WF_FN weft_flags weft_within(double seconds)
{
    double micros = seconds * 1e6;
    micros = micros >= 1 ? micros : 1;
    return (weft_flags)(micros < 1e12 ? micros : 1e12) << WF_DEADLINE_SHIFT;
}

/* The place `offset` bytes into a window. The operation that takes it checks the bounds. */
WF_FN weft_ref weft_at(weft_view view, uint64_t offset)
{
    weft_ref ref = {view, offset};
    return ref;
}

WF_FN weft_signal wf_signal(uint64_t how, weft_ref at, uint64_t value)
{
    weft_signal signal = {at, value, how};
    return signal;
}

WF_FN weft_ref wf_nowhere(uint64_t offset)
{
    weft_view none = {WF_NULL, 0};
    return weft_at(none, offset);
}

/* For an operation that is to send no signal. */
WF_FN weft_signal weft_no_signal(void)
{
    return wf_signal(0, wf_nowhere(0), 0);
}

/* Describes a signal that adds `value` to a slot of the channel; it sends nothing. A slot is one
 * word on each rank, which all senders share: to tell them apart, give each a slot. */
WF_FN weft_signal weft_signal_add(uint32_t slot, uint64_t value)
{
    return wf_signal(WF_SIGNAL_ADD, wf_nowhere(slot), value);
}

/* Describes a signal that sets a slot to `value`. It must not race another update of that slot. */
WF_FN weft_signal weft_signal_set(uint32_t slot, uint64_t value)
{
    return wf_signal(WF_SIGNAL_SET, wf_nowhere(slot), value);
}

/* Describes a signal that adds `value` to an aligned 64-bit word of a window or its pad. */
WF_FN weft_signal weft_signal_add_at(weft_ref word, uint64_t value)
{
    return wf_signal(WF_SIGNAL_ADD | WF_SIGNAL_WORD, word, value);
}

/* Describes a signal that sets such a word to `value`. It must not race another update of it. */
WF_FN weft_signal weft_signal_set_at(weft_ref word, uint64_t value)
{
    return wf_signal(WF_SIGNAL_SET | WF_SIGNAL_WORD, word, value);
}

/* The window memory that `bytes` of data take as packets: 8 bytes for every 4, rounded up. */
WF_FN uint64_t weft_packet_bytes(uint64_t bytes)
{
    return bytes >> 62 ? ~(uint64_t)0 : (bytes + 3) / 4 * 8;
}

/* The packets' epoch after this one; begin with 0. It skips 0, which fresh memory holds, and keeps
 * odd and even alternating for double buffers. */
WF_FN uint32_t weft_epoch_next(uint32_t epoch)
{
    return epoch == 0xffffffffU ? 2 : epoch + 1;
}

/* A handle's `id`. WF_ID_OWNER_MASK is the same in all handles of one rank, team and side. */
#define WF_ID_RANK_BITS 16
#define WF_ID_SERIAL_SHIFT 32
#define WF_ID_SERIAL_MASK 0xfffU
/* Just below the layout, so that a kernel without the mlx5 route's code refuses such a channel. */
#define WF_ID_NIC ((uint64_t)1 << 45)
#define WF_ID_LAYOUT_SHIFT 46
/* Above the three bits of the layout: the checker carries out all operations on this channel. */
#define WF_ID_CHECKED ((uint64_t)1 << 49)
#define WF_ID_SIDE_SHIFT 50
#define WF_ID_OWNER_MASK (((uint64_t)1 << 51) - 1 - WF_ID_NIC)
/* Tells a handle from a freed one whose table was at the same address. */
#define WF_ID_GENERATION_SHIFT 51
#define WF_ID_GENERATION_MASK 0xffU

WF_FN int wf_id_rank(uint64_t id)
{
    return (int)(id & ((1U << WF_ID_RANK_BITS) - 1));
}

WF_FN int wf_id_size(uint64_t id)
{
    return wf_id_rank(id >> WF_ID_RANK_BITS);
}

/* The caller's rank in the channel's team, from 0. */
WF_FN int weft_rank(weft_channel ch)
{
    return wf_id_rank(ch.id);
}

/* The number of ranks in the channel's team. */
WF_FN int weft_size(weft_channel ch)
{
    return wf_id_size(ch.id);
}

#endif
