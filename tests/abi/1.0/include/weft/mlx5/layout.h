/* The mlx5 route's tables. */
#ifndef WEFT_MLX5_LAYOUT_H
#define WEFT_MLX5_LAYOUT_H

#include "../kernel/layout.h"

/* The version of the mlx5 route's tables, as WEFT_LAYOUT is of all others. */
#define WEFT_MLX5_LAYOUT 1

#define WF_BLOCK_BYTES 64U /* of a send ring, and of a completion */
#define WF_VECTOR_WORDS 6U

/* Where a NIC finds one rank's copy of some memory. A table has one for each rank, and then this
 * rank's again, with its local key. */
typedef struct wf_nic_place {
    uint64_t address;
    uint32_t key;
    uint32_t on_gpu;
} wf_nic_place;

/* What makes a NIC's writes visible to a GPU. */
enum {
    WF_NO_GPU,
    WF_IN_ORDER,   /* they arrive in order, but may be overtaken by one to the host */
    WF_BY_READING, /* a read of its memory */
    WF_BY_HDP      /* a write of 1 to a register, and a read of that */
};

typedef struct wf_nic_peer {
    uint64_t vector[WF_VECTOR_WORDS]; /* its DC address, as a work request has it */
    uint64_t flush_at;
    uint32_t flush_key;
    uint32_t flush;
} wf_nic_peer;

/* One queue pair. Its ring has slots of one block for RC, and of two for DC. */
typedef struct wf_nic_queue {
    uint64_t ring;
    uint64_t completions;
    uint64_t record; /* the doorbell record, or 0 if a CPU thread rings */
    uint64_t bell;   /* the doorbell register, or the word that this thread watches */
    /* After an error, the host carries the queue on. This is WF_RELIEVED plus the 16-bit index of
     * the first block that is not done. */
    uint64_t relief;
    uint32_t number;
    uint32_t ring_blocks, completion_count; /* powers of two */
    uint32_t unused;
} wf_nic_queue;

#define WF_RELIEVED 0x10000U

/* What a side knows of a queue, in counts of slots. It may be in shared memory. */
typedef struct wf_nic_state {
    uint64_t claimed; /* as `head`, but with the slots that are about to be taken */
    uint64_t head;
    uint64_t ready; /* written */
    uint64_t rung;
    uint64_t done;
    uint64_t cursor; /* twice the completions that were read, plus 1 while a thread reads more */
    uint64_t unused[2];
} wf_nic_state;

/* One side of one channel. */
typedef struct wf_nic {
    uint32_t version;
    uint32_t count;  /* of queues; a peer's is its rank modulo this */
    uint32_t depth;  /* slots that may be under way in each: a power of two, at least 4 */
    uint32_t blocks; /* of a slot */
    uint32_t masked; /* the NICs have 4-byte atomics */
    uint32_t most_bytes;
    uint32_t scratch_key; /* of the channel's ring, trays and sheets */
    uint32_t sheet_bytes;
    uint64_t queues, states, peers;
    uint64_t places;          /* of the set's memory */
    uint64_t cells, arrivals; /* offsets in that; the cells are those of the NIC's plane */
    uint64_t sheets;          /* one for each tray, in which all ranks' copies land */
    uint64_t twin;            /* for the CPU: the host's record of the GPU's queues, or 0 */

    /* These change. */
    uint64_t cache;       /* where the states are instead, or 0 */
    uint64_t cache_block; /* whose that is */
    uint64_t gets;        /* into GPU memory */
    uint64_t gets_landed;
} wf_nic;

#endif
