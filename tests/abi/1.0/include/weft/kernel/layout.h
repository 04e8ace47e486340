/* The tables that the library builds and the operations read. WEFT_LAYOUT versions all of this.
 * Addresses are integers, and mean something only on the side that the table was built for. */
#ifndef WEFT_KERNEL_LAYOUT_H
#define WEFT_KERNEL_LAYOUT_H

#include "../types.h"
#include "sizes.h"

/* Flags in a channel's id. They cost no load. */
#define WF_ID_SWITCH ((uint64_t)1 << 59)   /* its cells and arrivals have multicast addresses */
#define WF_ID_OBSERVED ((uint64_t)1 << 60) /* statistics or tracing are on */
#define WF_ID_PLANES ((uint64_t)1 << 61)   /* a signal is the sum of a cell per agent */
#define WF_ID_NO_WORDS ((uint64_t)1 << 62) /* window signals were declined */
#define WF_ID_POSTS ((uint64_t)1 << 63)    /* some lane goes by the ring */
/* In a view's id: another agent does this window's atomics, or none can. */
#define WF_ID_FOREIGN ((uint64_t)1 << 59)
#define WF_ID_NO_AGENT ((uint64_t)1 << 60)
/* And above these, the low three bits of every rank's base, or-ed together. */
#define WF_ID_SKEW_SHIFT 61

#define WF_LINE_BYTES 64U
/* Nanoseconds. A CPU's wait that takes longer for one turn was stopped, and counts only this. */
#define WF_LONGEST_TURN 500000000U
#define WF_OPS ((unsigned)WEFT_OP_QUEUE + 1)
#define WF_ROUTES ((unsigned)WEFT_ROUTE_MLX5 + 1)

/* A window's table: this, then a wf_extent per rank. */
typedef struct wf_view_table {
    uint64_t pad;       /* the pad's table; 0 in that table itself */
    uint64_t number;    /* names the window in a descriptor */
    uint64_t multicast; /* the switch's address for offset 0, or 0 */
    uint64_t least;     /* the smallest rank's bytes */
    uint64_t skew;      /* the bits in which the ranks' bases differ */
    uint64_t whole;     /* this rank's base if every copy is mapped, or else 0 */
    uint64_t name;      /* the same on every rank, and never 0 */
    uint64_t places;    /* for the mlx5 route, or 0 if it does not reach the window */
} wf_view_table;

typedef struct wf_extent {
    uint64_t base; /* 0 if not mapped */
    uint64_t bytes;
} wf_extent;

/* A channel's table: this, then a wf_lane per rank. The next channel's follows. */
typedef struct wf_channel_table {
    /* This rank's own words. A cell has a cache line to itself; counters follow signals. */
    uint64_t cells;
    uint64_t consumed; /* a word per cell, for WEFT_MORE */
    uint64_t arrivals; /* a row per barrier: the epoch that each rank has reached */
    uint64_t epochs;   /* a row per barrier: the epoch that this rank has passed with each */
    uint64_t signals;
    uint64_t counters;
    uint64_t barriers;
    uint64_t spin; /* polls before a wait takes its slow path */
    uint64_t planes;
    uint64_t plane; /* this side's */
    uint64_t index;
    uint64_t count;
    /* With WF_ID_SWITCH, the switch's addresses for this side's plane of cells, and the arrivals.
     */
    uint64_t multicast_cells;
    uint64_t multicast_arrivals;

    uint64_t timeout; /* nanoseconds */
    uint64_t state;   /* wf_state */
    uint64_t team_aborted;
    uint64_t job_aborted;
    uint64_t lookout; /* wf_lookout, in this side's own memory */

    uint64_t ring; /* wf_ring, in host memory */
    uint64_t depth;
    uint64_t local;      /* wf_local, in this side's own memory */
    uint64_t trays;      /* in host memory; the set's channels share them */
    uint64_t trays_held; /* a wf_holder for each, in this side's own memory */
    uint64_t inbox;      /* a wf_inbox, or 0 */
    uint64_t hatch;
    uint64_t tallies; /* wf_tallies, in this side's own memory; 0 without statistics */
    uint64_t journal; /* wf_journal, in this side's own memory; 0 without a timeline */
    uint64_t set;     /* names the set of channels there */
    uint64_t nic;     /* wf_nic, in this side's own memory; 0 without the mlx5 route */

    /* GPU only, under the checker. */
    uint64_t office; /* wf_office */
    uint64_t desks;  /* a power of two */
    uint64_t turns;

    /* CPU only. */
    uint64_t twin; /* the rank's GPU posts on this channel too */
    uint64_t (*clock)(void);
    void (*idle)(void *context, uint64_t waited);
    void (*posted)(void *context, uint32_t haste);
    weft_status (*consult)(void *context, const void *call, uint32_t stage, uint64_t *value);
    weft_status (*drive)(const void *call, uint32_t errand, uint64_t *value);
    void *context;
} wf_channel_table;

/* Both are 0 unless this rank reaches that one directly. */
typedef struct wf_lane {
    uint64_t cells; /* of this side's plane */
    uint64_t arrivals;
} wf_lane;

WF_FN uint64_t wf_channel_stride(uint64_t ranks)
{
    return sizeof(wf_channel_table) + ranks * sizeof(wf_lane);
}

WF_FN uint64_t wf_row_bytes(uint64_t ranks)
{
    return (ranks * 8 + WF_LINE_BYTES - 1) / WF_LINE_BYTES * WF_LINE_BYTES;
}

/* A failure, or a wait in progress. `version` counts up through free, written and shown. */
#define WF_SITE_BYTES 80U
/* A site below this is no string: it is null, or the checker's number for a call of the host's. */
#define WF_SITE_NUMBERS 4096U
enum {
    WF_RECORD_FREE = 0,
    WF_RECORD_WRITTEN = 1,
    WF_RECORD_SHOWN = 2,
    WF_RECORD_STEP = 4
};

typedef struct wf_record {
    uint64_t version;
    uint64_t what;  /* see wf_what */
    uint64_t where; /* status, channel << 8, block << 32 */
    uint64_t wanted;
    uint64_t seen;
    uint64_t unused;
    char site[WF_SITE_BYTES];
} wf_record;

/* Packs what a call is, so that a slow path takes few registers. */
WF_FN uint64_t wf_what(weft_op op, uint32_t compare, uint32_t slot, int peer)
{
    return (uint64_t)op | (compare & 7) << 5 | (uint64_t)(slot < 0xffffff ? slot : 0xffffff) << 8 |
           (uint64_t)(uint32_t)peer << 32;
}

WF_FN weft_op wf_what_op(uint64_t what)
{
    return (weft_op)(what & 31);
}

WF_FN uint32_t wf_what_compare(uint64_t what)
{
    return what >> 5 & 7;
}

WF_FN uint32_t wf_what_slot(uint64_t what)
{
    return (uint32_t)what >> 8;
}

WF_FN int wf_what_peer(uint64_t what)
{
    return (int)(uint32_t)(what >> 32);
}

WF_FN bool wf_meets(weft_op op)
{
    return op == WEFT_OP_SYNC || op == WEFT_OP_BARRIER;
}

/* A rank's state, in host memory that the whole team maps. Each side has its own records, since
 * CPU and GPU atomics are not atomic with each other. Then come 32-bit latches, for WEFT_ANY, each
 * rank and the queues: the status that waits on that rank now return. */
#define WF_WAIT_RECORDS 8
typedef struct wf_state {
    wf_record failure[2];
    wf_record waits[2][WF_WAIT_RECORDS];
    uint64_t troubled; /* some latch is set */
    uint64_t unused[7];
} wf_state;

/* What the waits on a set of channels last saw of those words. */
typedef struct wf_lookout {
    uint64_t looked_at;
    uint64_t troubled; /* each wait must look for itself */
    uint64_t closed;   /* by failed collectives: what waits for peers on these channels return */
} wf_lookout;

/* The words of a descriptor: one operation, for a CPU thread to carry out. */
enum {
    /* Written last. Op, WF_AWAITED, detail << 8, signal's `how` << 12, weak << 15, (counter + 1) or
     * (reply + 1) << 16, and (ticket + 1) << 32. */
    WF_CONTROL,
    WF_TARGET, /* peer, then the remote, the local and the signal's window */
    WF_REMOTE,
    WF_LOCAL, /* an offset, a value, or a tray */
    WF_BYTES,
    WF_SIGNAL_AT,
    WF_OPERAND, /* the signal's value, what a compare-swap expects, or the elements' type */
    WF_CALLER,  /* the site */
    WF_DESCRIPTOR_WORDS
};

#define WF_AWAITED 0x80U /* someone waits until this and all before it are done */
#define WF_WINDOW_BITS 14
#define WF_REPLIES 32U
#define WF_TRAYS 32U
#define WF_TRAY_BYTES 8192U

/* A tile holds the first words of this many descriptors, then their second words, and so on. A
 * warp's stores then cross PCIe as whole lines. */
#define WF_TILE 32U
#define WF_WORD_STEP (8 * (uint64_t)WF_TILE)

/* `stamp` is written last: the descriptor's ticket + 1, times WF_STAMP_STEP, plus its status. */
#define WF_STAMP_STEP 32U
typedef struct wf_reply {
    uint64_t value;
    uint64_t stamp;
} wf_reply;

/* The counts are of descriptors, and only the CPU thread writes them. Tiles follow. */
typedef struct wf_ring {
    uint64_t taken;   /* their slots are free */
    uint64_t flushed; /* their sources are free, and their gets have landed */
    uint64_t done;    /* they are visible at their targets */
    uint64_t lost;    /* 0, or 1 + a rank that some could not reach */
    uint64_t unused[27];
    uint64_t sink; /* for what a NIC fetches and nobody wants */
    wf_reply replies[WF_REPLIES];
} wf_ring;

/* The first word of the descriptor with this ticket. */
WF_FN uint64_t wf_descriptor_at(uint64_t ring, uint64_t depth, uint64_t ticket)
{
    uint64_t slot = ticket & (depth - 1);
    return ring + sizeof(wf_ring) + slot / WF_TILE * WF_DESCRIPTOR_WORDS * WF_WORD_STEP +
           slot % WF_TILE * 8;
}

/* How soon a CPU's descriptor should leave. */
enum {
    WF_WITH_OTHERS,
    WF_SIGNALLED,
    WF_AT_ONCE
};

/* The engine offers words for GPU memory to the listener: one waiting thread of a kernel, which
 * stores them far sooner than the driver does. A word is an address, plus 1 for a release, and a
 * value. An offer is for one session, from a listener's coming to its going, so once that has ended
 * the engine knows whether it has to store the words itself. */
#define WF_HATCH_WORDS 3U
#define WF_HATCH_STEP 128U /* reads of host memory overlap only if they are of different lines */
#define WF_HATCH_TAG 6U    /* the bits of an address in the hatch that repeat the offer's serial */
#define WF_INBOX_STEP 4U

/* In host memory. */
typedef struct wf_hatch {
    uint64_t status; /* the session << 32, odd while it lasts; the last serial that was taken up */
    uint64_t unused[WF_HATCH_STEP / 8 - 1];
    /* The first is the offer: the session << 32, the serial << 16, and the count of words. The
     * others are those words, if they are few enough. */
    uint64_t lines[1 + WF_HATCH_WORDS][WF_HATCH_STEP / 8];
} wf_hatch;

/* In GPU memory. The words of a larger offer follow, in whole steps. */
typedef struct wf_inbox {
    uint64_t status; /* as in the hatch; and the listeners' lock */
    uint64_t spare;  /* where words that only fill a step go */
    uint64_t unused[6];
} wf_inbox;

/* Who has a tray. One who gives up leaves the count that frees it. */
typedef struct wf_holder {
    uint64_t held;
    uint64_t count; /* its address, or 0 */
    uint64_t reaches;
} wf_holder;

/* What only one side of one rank writes. */
typedef struct wf_local {
    uint64_t head;    /* the next ticket */
    uint64_t claimed; /* as `head`, but with the tickets that are about to be taken */
    uint64_t room;    /* the first ticket whose slot is not known to be free */
    uint64_t reply_held[WF_REPLIES];
} wf_local;

typedef struct wf_sum {
    uint64_t count;
    uint64_t amount; /* bytes, or nanoseconds */
} wf_sum;

/* The statistics of one side of one channel. They only grow. */
typedef struct wf_tallies {
    wf_sum issued[WF_OPS][WF_ROUTES];
    wf_sum waits[WF_OPS];
    wf_sum stalls; /* waits for room in the ring */
} wf_tallies;

/* What an atomic does, in three bits. */
#define WF_ADD 0U
#define WF_AND 1U
#define WF_OR 2U
#define WF_XOR 3U
#define WF_SWAP 4U
#define WF_COMPARE_SWAP 5U
#define WF_BAD_ATOMIC 6U
/* Beyond weft_compare. */
#define WF_EPOCH 7U

/* The threads that make a call together. */
enum {
    WF_THREAD,
    WF_WARP,
    WF_BLOCK,
    WF_WARPS
};

/* The threads that make a call together. Each thread makes its own, with weft_thread, weft_warp,
 * weft_warps or weft_block. Its fields are the library's. */
typedef struct weft_group {
    uint32_t kind;
    uint32_t rank;
    uint32_t size;
    uint32_t barrier;
} weft_group;

#endif
