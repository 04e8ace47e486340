/* What the host API and the kernel API share: statuses, handles, signals and flags. */
#ifndef WEFT_TYPES_H
#define WEFT_TYPES_H

#include "kernel/compiler.h"

#define WEFT_VERSION_MAJOR 1
#define WEFT_VERSION_MINOR 0
#define WEFT_VERSION_PATCH 0
#define WEFT_VERSION (WEFT_VERSION_MAJOR * 10000 + WEFT_VERSION_MINOR * 100 + WEFT_VERSION_PATCH)
/* The layout of the tables that handles point at. */
#define WEFT_LAYOUT 1

typedef enum weft_status {
    WEFT_OK = 0,
    WEFT_AGAIN,         /* WEFT_TRY: not there yet */
    WEFT_TIMEOUT,       /* a deadline passed */
    WEFT_PEER_LOST,     /* a rank that was needed has left or died */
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

/* What a wait waits for. Order is by signed distance, so it holds across wrap-around. */
typedef enum weft_compare {
    WEFT_EQ = 0,
    WEFT_NE,
    WEFT_GE,
    WEFT_GT,
    WEFT_LE,
    WEFT_LT,
    WEFT_MORE /* `value` more than earlier WEFT_MORE waits have consumed */
} weft_compare;

/* An atomic and a reduction have the same value only if they do the same, so one in the place of
 * the other is either right or refused. */
typedef enum weft_atomic {
    WEFT_ADD = 0,
    WEFT_AND = 3,
    WEFT_OR,
    WEFT_XOR,
    WEFT_SWAP = 64
} weft_atomic;

/* The elements of a reduction. */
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
    WEFT_U8, /* these four are for collectives alone */
    WEFT_I8,
    WEFT_U16,
    WEFT_I16
} weft_type;

typedef enum weft_reduction {
    WEFT_SUM = 0,
    WEFT_MIN,
    WEFT_MAX,
    WEFT_BIT_AND,
    WEFT_BIT_OR,
    WEFT_BIT_XOR,
    WEFT_PRODUCT, /* these two are for collectives alone */
    WEFT_AVERAGE
} weft_reduction;

/* In place of a rank: the wait depends on no rank in particular. */
#define WEFT_ANY (-1)

/* Handles are passed by value. All zero is the null handle, which every operation refuses. */
typedef struct weft_channel {
    const void *table;
    uint64_t id;
} weft_channel;

typedef struct weft_view {
    const void *table;
    uint64_t id;
} weft_view;

/* An offset in a window. The operation says on which rank. */
typedef struct weft_ref {
    weft_view view;
    uint64_t offset;
} weft_ref;

enum {
    WF_SIGNAL_ADD = 1,
    WF_SIGNAL_SET = 2,
    WF_SIGNAL_WORD = 4 /* `at` is a word of a window; otherwise `at.offset` is a slot */
};

/* Made by weft_signal_add and its kin. */
typedef struct weft_signal {
    weft_ref at;
    uint64_t value;
    uint64_t how;
} weft_signal;

/* Flags combine with `|`. Zero is the default. */
typedef uint64_t weft_flags;
#define WEFT_WEAK ((weft_flags)1)          /* the signal shows only its own put */
#define WEFT_SINGLE_WRITER ((weft_flags)2) /* no other rank or side updates this word */
#define WEFT_TRY ((weft_flags)4)           /* do not wait for a peer: return WEFT_AGAIN */
#define WEFT_UNFENCED ((weft_flags)8)      /* the caller places weft_multicast_fence */
#define WF_FLAGS_UNKNOWN ((weft_flags)0xf0)
#define WF_COUNTER_SHIFT 8
#define WF_COUNTER_MASK 0xffffU
#define WF_DEADLINE_SHIFT 24

/* Flag: add one to this counter once the operation's local memory may be reused. */
WF_FN weft_flags weft_counting(uint32_t counter)
{
    return (weft_flags)(counter < WF_COUNTER_MASK ? counter + 1 : WF_COUNTER_MASK)
           << WF_COUNTER_SHIFT;
}

/* Flag: this call's own deadline, from a microsecond to 11 days. */
WF_FN weft_flags weft_within(double seconds)
{
    double micros = seconds * 1e6;
    micros = micros >= 1 ? micros : 1;
    return (weft_flags)(micros < 1e12 ? micros : 1e12) << WF_DEADLINE_SHIFT;
}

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

WF_FN weft_signal weft_no_signal(void)
{
    return wf_signal(0, wf_nowhere(0), 0);
}

/* Signals on a slot of the channel. */
WF_FN weft_signal weft_signal_add(uint32_t slot, uint64_t value)
{
    return wf_signal(WF_SIGNAL_ADD, wf_nowhere(slot), value);
}

WF_FN weft_signal weft_signal_set(uint32_t slot, uint64_t value)
{
    return wf_signal(WF_SIGNAL_SET, wf_nowhere(slot), value);
}

/* Signals on an aligned 64-bit word of a window or its pad. */
WF_FN weft_signal weft_signal_add_at(weft_ref word, uint64_t value)
{
    return wf_signal(WF_SIGNAL_ADD | WF_SIGNAL_WORD, word, value);
}

WF_FN weft_signal weft_signal_set_at(weft_ref word, uint64_t value)
{
    return wf_signal(WF_SIGNAL_SET | WF_SIGNAL_WORD, word, value);
}

/* The window memory that `bytes` of data take as packets. */
WF_FN uint64_t weft_packet_bytes(uint64_t bytes)
{
    return bytes >> 62 ? ~(uint64_t)0 : (bytes + 3) / 4 * 8;
}

/* Skips 0, which fresh memory holds, and keeps odd and even alternating for double buffers. */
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

WF_FN int weft_rank(weft_channel ch)
{
    return wf_id_rank(ch.id);
}

WF_FN int weft_size(weft_channel ch)
{
    return wf_id_size(ch.id);
}

#endif
