/* One range of one rank's memory, as this process sees it: its own, or mapped from a peer. */
#ifndef WF_MEMORY_MEMORY_H
#define WF_MEMORY_MEMORY_H

#include "base/system.h"
#include "gpu/gpu.h"

/* Larger than any address space, and small enough that sums and rounding cannot overflow. */
#define WF_MOST_BYTES ((size_t)1 << 56)

/* How another process gets at the memory. */
typedef enum wf_sharing {
    WF_SHARE_FILE,
    WF_SHARE_VMM,
    WF_SHARE_IPC
} wf_sharing;

/* Memory behind a descriptor. A range is one piece or several, end to end. */
typedef struct wf_piece {
    int fd;
    uint64_t offset;
    uint64_t bytes;
} wf_piece;

/* With the pieces, all that a peer needs to map the range. Plain data. */
typedef struct wf_offer {
    wf_sharing sharing;
    weft_memory kind;
    uint64_t bytes;
    uint64_t lead; /* from the start of the first piece to the range */
    uint64_t span; /* of all pieces */
    uint32_t pieces;
    cu_ipc_handle ipc;
} wf_offer;

/* All zero is empty. Each function leaves a state that wf_memory_release can undo. */
typedef struct wf_memory {
    wf_offer offer;
    uint64_t base;
    wf_gpu *gpu;
    wf_piece *pieces; /* open until wf_memory_close_pieces */
    /* Addresses are ours apart from what is mapped at them. Both are 0 for the caller's memory. */
    uint64_t reserved;
    uint64_t mapped;
    uint64_t handle;
    bool has_handle;
    bool managed;
    bool pinned;
    struct wf_aperture *_Atomic aperture; /* how the CPU reaches GPU memory; made on first use */
} wf_memory;

typedef struct wf_memory_ops {
    /* Makes `offer.span` and the one piece behind it, from `offer.bytes`. */
    weft_status (*create)(wf_memory *memory, bool sparse);
    /* Finds the pieces of the caller's memory. */
    weft_status (*describe)(wf_memory *memory, bool for_others);
    weft_status (*import)(wf_memory *memory, const wf_piece *pieces);
    /* Lets a GPU of this process, which is current, reach the memory. */
    weft_status (*grant)(wf_memory *memory, wf_gpu *gpu);
    void (*release)(wf_memory *memory);
} wf_memory_ops;

extern const wf_memory_ops wf_file_ops, wf_vmm_ops, wf_ipc_ops;

/* Zeroed. `gpu` may be null for host memory. */
weft_status wf_memory_create(wf_memory *memory, weft_memory kind, wf_gpu *gpu, size_t bytes,
                             bool sparse);
/* Takes in the caller's memory. `kind` is for host memory: GPU memory says so itself.
 * `for_others`: another process must be able to map it. */
weft_status wf_memory_adopt(wf_memory *memory, weft_memory kind, wf_gpu *gpu, void *base,
                            size_t bytes, bool for_others);
weft_status wf_memory_import(wf_memory *memory, const wf_offer *offer, const wf_piece *pieces,
                             wf_gpu *gpu);
weft_status wf_memory_grant(wf_memory *memory, wf_gpu *gpu);
/* Takes over `fd`, also when it fails. */
weft_status wf_memory_add_piece(wf_memory *memory, int fd, uint64_t offset, uint64_t bytes);
void wf_memory_close_pieces(wf_memory *memory);
void wf_memory_release(wf_memory *memory);
/* Must come before the memory is unmapped. The next use opens it again. */
void wf_memory_close_aperture(wf_memory *memory);

weft_status wf_check_size(const char *name, size_t bytes);
weft_status wf_check_kind(weft_memory kind);
const char *wf_memory_name(weft_memory kind);
/* The refusal of memory that no other process can map. */
weft_status wf_needs_proxy(const char *what, const char *remedy);

/* Page-locks host memory for every GPU. Ranges may overlap, also between teams. */
weft_status wf_pin(wf_gpu *gpu, uint64_t base, size_t bytes, bool *pinned);
/* Undoes a wf_pin of the same range that set `*pinned`. */
void wf_unpin(uint64_t base, size_t bytes);

/* Checks that the range is writable host memory, and finds its files if `for_others`. */
weft_status wf_find_files(wf_memory *memory, bool for_others);

#endif
