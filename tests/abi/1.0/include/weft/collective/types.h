/* What the collectives' host API and kernel API share. */
#ifndef WEFT_COLLECTIVE_TYPES_H
#define WEFT_COLLECTIVE_TYPES_H

#include "../types.h"

/* The collectives, for weft_collectives_plan. */
typedef enum weft_collective {
    WEFT_ALL_REDUCE = 0,
    WEFT_REDUCE_SCATTER,
    WEFT_REDUCE,
    WEFT_ALL_REDUCE_NORM,
    WEFT_ALL_GATHER,
    WEFT_BROADCAST,
    WEFT_ALL_TO_ALL,
    WEFT_ALL_TO_ALL_V
} weft_collective;

/* The ways to carry out a collective. */
typedef enum weft_algorithm {
    WEFT_AUTOMATIC = 0, /* chosen by the size, the ranks and their routes */
    WEFT_PACKETS,       /* one hop and no fence, for twice the bytes */
    WEFT_ONE_SHOT,      /* each rank gets all that it needs straight from its source */
    WEFT_TWO_SHOT,      /* each rank looks after a slice, and passes it on */
    WEFT_SWITCH,        /* by the multicast operations */
    WEFT_TWO_LEVEL      /* within each host, and between the ranks of the same place on each */
} weft_algorithm;

/* ---- Flags ---- */

/* A collective takes these, and weft_within. Ranks must pass the same, but for the deadline. */

#define WF_ALGORITHM_SHIFT 4
#define WF_BLOCKS_SHIFT 12
#define WF_BLOCKS_MASK 0xfffU
/* Flag: a switch or two levels may combine floats, in an order of their own. Without it, the bits
 * are always those of combining rank 0, 1, and so on. */
#define WEFT_ANY_ORDER ((weft_flags)0x80)

/* Flag: use this algorithm. One that the collective lacks is WEFT_UNSUPPORTED. */
WF_FN weft_flags weft_using(weft_algorithm algorithm)
{
    return (weft_flags)((uint32_t)algorithm < 7 ? (uint32_t)algorithm : 7) << WF_ALGORITHM_SHIFT;
}

/* Flag: the host's call launches at most this many blocks. 0 is no limit. */
WF_FN weft_flags weft_blocks(uint32_t most)
{
    return (weft_flags)(most < WF_BLOCKS_MASK ? most : WF_BLOCKS_MASK) << WF_BLOCKS_SHIFT;
}

/* ---- Arguments and handles ---- */

/* The arguments of the fused norm. With `z` the sum of all ranks' `from`, plus `residual`, each row
 * of `to` is `z / sqrt(mean(z * z) + epsilon) * weight`. The sum and `z` are each rounded to the
 * type. */
typedef struct weft_norm {
    uint32_t struct_size;
    weft_type type;       /* WEFT_BF16, WEFT_F16 or WEFT_F32 */
    void *to;             /* gets the result; may be `from` */
    const void *from;     /* this rank's term of the sum */
    const void *residual; /* added to the sum; null for none */
    void *new_residual;   /* gets `z`; may be `residual`, or null */
    const void *weight;   /* one row; null for ones */
    uint64_t rows;        /* in each buffer but `weight` */
    uint32_t hidden;      /* elements in a row, at most WEFT_MAX_HIDDEN */
    float epsilon;        /* added under the root */
} weft_norm;

/* The most elements in a row of weft_norm. */
#define WEFT_MAX_HIDDEN 65536U

/* Who gets how many elements in an all-to-all. The arrays have an entry for each rank, and are read
 * and written by the side that makes the call, when it runs. */
typedef struct weft_shares {
    uint32_t struct_size;
    const uint64_t *counts; /* the elements to send to each rank */
    const uint64_t *starts; /* where those are in `from`; null if they follow one another */
    uint64_t *received;     /* gets the count from each rank, or is null */
    uint64_t capacity;      /* the elements that `to` holds; more is WEFT_OUT_OF_BOUNDS */
} weft_shares;

/* Where a dispatch leaves the rows for this rank's experts. An expert's rows follow one another, by
 * rank and then by token. All but `rows` may be null. */
typedef struct weft_arrivals {
    uint32_t struct_size;
    void *rows;        /* gets the rows; has room for the options' capacity */
    float *scales;     /* for each row, as many as the options say */
    uint32_t *counts;  /* for each of this rank's experts, its rows */
    uint32_t *starts;  /* for each of them, its first row */
    uint32_t *origins; /* for each row, `rank * tokens + token`, with the options' `tokens` */
} weft_arrivals;

/* What all ranks of a set of collectives agree on. */
enum {
    WF_APART = 1,    /* some ranks reach others by proxy */
    WF_FAR = 2,      /* that, or the checker is on: some data goes by operations, not pointers */
    WF_SWITCHED = 4, /* the scratch window has a switch */
    WF_ON_GPUS = 8,  /* every rank calls from its GPU */
    WF_BOUNCES = 16, /* a NIC cannot reach the windows, so the depot is in pinned memory */
    WF_LAUNCHED = 32 /* of a router: this is the library's own kernel */
};

/* The library's vector loops, for a CPU's handles. */
struct wf_typed_blend;
struct wf_rows;
struct wf_weighing;
typedef struct wf_loops {
    void (*blend)(const struct wf_typed_blend *job);
    void (*normalize)(const struct wf_rows *rows);
    void (*weigh)(const struct wf_weighing *job);
} wf_loops;

/* A handle to one sequence of collective calls, for one group at a time, from weft_collectives_get.
 * It is passed by value, and all zero is the null handle. Its fields are the library's. */
typedef struct weft_strand {
    weft_channel ch;
    weft_view scratch;
    weft_view depot;           /* with WF_FAR: the boxes for what goes by operations */
    weft_view from, to;        /* the windows that the caller's buffers may be in */
    uint64_t base, depot_base; /* this rank's copies */
    const wf_loops *loops;
    uint64_t offset, stride;          /* of its share of that */
    uint32_t headers, packets, inbox; /* offsets in the share */
    uint32_t index, count;
    uint32_t row, packet_row; /* the bytes of data that a peer can send at once */
    /* A host's ranks: how many, and how far apart. Both are 0 unless there are two levels. */
    uint16_t mates, mate_step;
    uint32_t traits;
} weft_strand;

/* A handle to a mixture of experts, from weft_experts_get. Its fields are the library's. */
typedef struct weft_router {
    weft_channel ch;
    weft_view scratch;
    uint64_t base, pad; /* this rank's copies */
    const wf_loops *loops;
    /* Where the window's areas start, and the sizes of the first two's items. */
    uint64_t letters, desks, scale_shelves, token_shelves, answers, parcels;
    uint64_t letter_bytes, desk_bytes;
    uint32_t parts, part_tokens, tokens;
    uint32_t experts, local_experts, top_k;
    uint32_t hidden, row_bytes, scales;
    uint32_t rows, expert_rows;
    uint16_t combine_type, choice_type;
    uint32_t traits;
} weft_router;

#endif
