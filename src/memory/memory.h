/* One range of one rank's memory, as this process sees it: its own, or mapped from a peer. */
#ifndef WF_MEMORY_MEMORY_H
#define WF_MEMORY_MEMORY_H

#include "base/system.h"
#include "gpu/gpu.h"

/* Larger than any address space, and small enough that sums and rounding cannot overflow. */
#define WF_MOST_BYTES ((size_t)1 << 56)

/* What the memory is, which decides how another process gets at it. */
typedef enum wf_backing {
    WF_BACKING_FILE,
    WF_BACKING_VMM,
    WF_BACKING_IPC
} wf_backing;

/* What new memory must allow. */
enum {
    WF_SPARSE = 1,     /* host pages are taken as they are touched */
    WF_FOR_FABRIC = 2, /* fabric handles */
    WF_FOR_SWITCH = 4  /* binding all of it to a multicast object */
};

/* Memory behind a descriptor, or a fabric handle if that is -1. A range is one piece or several,
 * end to end. */
typedef struct wf_piece {
    int fd;
    uint64_t offset;
    uint64_t bytes;
    cu_fabric_handle fabric;
} wf_piece;

/* With the pieces, all that a peer needs to map the range. Plain data. */
typedef struct wf_offer {
    wf_backing backing;
    weft_memory kind;
    uint64_t bytes;
    uint64_t address; /* in its owner's process */
    uint64_t lead;    /* from the start of the first piece to the range */
    uint64_t span;    /* of all pieces */
    uint32_t pieces;
    cu_ipc_handle ipc;
} wf_offer;

/* All zero is empty. Each function leaves a state that wf_memory_release can undo. */
typedef struct wf_memory {
    wf_offer offer;
    uint64_t base;
    wf_gpu *gpu;
    wf_piece *pieces; /* open until wf_memory_close_pieces */
    unsigned traits;
    /* Addresses are ours apart from what is mapped at them. All are 0 for the caller's memory. */
    uint64_t reserved, room;
    uint64_t mapped;
    uint64_t handle;
    void *kept; /* its contents, while it is vacant */
    bool has_handle;
    bool managed;
    bool pinned;
    struct wf_aperture *_Atomic aperture; /* how the CPU reaches GPU memory; made on first use */
} wf_memory;

typedef struct wf_memory_ops {
    /* Makes `offer.bytes` of memory: at the old addresses, if it was vacated. */
    weft_status (*create)(wf_memory *memory);
    /* Checks the range, and gives it pieces unless only threads share it. */
    weft_status (*describe)(wf_memory *memory, weft_sharing sharing);
    weft_status (*import)(wf_memory *memory, const wf_piece *pieces);
    /* Lets a GPU of this process, which is current, reach the memory. */
    weft_status (*grant)(wf_memory *memory, wf_gpu *gpu);
    void (*release)(wf_memory *memory);
} wf_memory_ops;

extern const wf_memory_ops wf_file_ops, wf_vmm_ops, wf_ipc_ops;

/* Zeroed. `gpu` may be null for host memory. */
weft_status wf_memory_create(wf_memory *memory, weft_memory kind, wf_gpu *gpu, size_t bytes,
                             unsigned traits);
/* Host memory that only this process uses: pinned for `gpu`, or sparse if that is null. */
weft_status wf_memory_scratch(wf_memory *memory, wf_gpu *gpu, size_t bytes);
/* Takes in the caller's memory. `kind` is for host memory: GPU memory says so itself. */
weft_status wf_memory_adopt(wf_memory *memory, weft_memory kind, wf_gpu *gpu, void *base,
                            size_t bytes);
/* Completes the offer of memory that was created or adopted. */
weft_status wf_memory_describe(wf_memory *memory, weft_sharing sharing);
/* Vacated memory comes back at its old addresses. */
weft_status wf_memory_import(wf_memory *memory, const wf_offer *offer, const wf_piece *pieces,
                             wf_gpu *gpu);
weft_status wf_memory_grant(wf_memory *memory, wf_gpu *gpu);
/* Takes over its descriptor, also when it fails. */
weft_status wf_memory_add_piece(wf_memory *memory, wf_piece piece);
void wf_memory_close_pieces(wf_memory *memory);
void wf_memory_release(wf_memory *memory);
/* True if weft_pointer_retain has the address, and so takes over the mapping and its GPU. */
bool wf_memory_orphan(const wf_memory *memory);
/* Must come before the memory is unmapped. The next use opens it again. */
void wf_memory_close_aperture(wf_memory *memory);

/* Whether it was created here, and other pages can take its place at the same addresses. */
bool wf_memory_can_move(const wf_memory *memory);

/* Suspension. These do nothing to memory that is not virtual GPU memory, or is the caller's. */

/* Copies the contents to host memory, where they stay until wf_memory_forget. It refuses
 * the memory that Weft allocates on an AMD GPU. */
weft_status wf_memory_keep(wf_memory *memory);
void wf_memory_forget(wf_memory *memory);
/* Lets go of the memory, and keeps its addresses. */
void wf_memory_vacate(wf_memory *memory);
/* Gives memory that was created here new pages, with the kept contents or zeros. */
weft_status wf_memory_refill(wf_memory *memory);

/* Moves memory that was created here to fresh pages, with its addresses and contents, and these
 * traits too. Host memory's piece stays open. A failure leaves the contents in place. */
weft_status wf_memory_renew(wf_memory *memory, unsigned traits);
/* As wf_memory_adopt, for memory that was created here. */
weft_status wf_memory_borrow(wf_memory *memory, const wf_memory *owner, weft_memory kind,
                             wf_gpu *gpu);
/* Makes the borrower the owner. Does nothing to the caller's memory. */
void wf_memory_bequeath(wf_memory *owner, wf_memory *heir);

/* The parts of virtual memory that a multicast object needs too. The GPU must be current. */
weft_status wf_vmm_export(wf_memory *memory, uint64_t handle, uint64_t bytes, weft_sharing sharing);
weft_status wf_vmm_open(const wf_piece *piece, uint64_t *handle);
/* Reserves `offer.span` addresses, unless the memory has them. */
weft_status wf_vmm_reserve(wf_memory *memory, size_t alignment);
weft_status wf_vmm_map_next(wf_memory *memory, uint64_t handle, uint64_t bytes);
weft_status wf_vmm_allow(const wf_memory *memory, const wf_gpu *gpu);
void wf_vmm_vacate(wf_memory *memory);

/* WEFT_UNSUPPORTED, with the reason, unless the GPU can make, export and import a fabric handle. */
weft_status wf_try_fabric(wf_gpu *gpu);

/* Refuses more host memory than there is: Linux would say yes, and then kill a process. */
weft_status wf_check_available(size_t bytes);
weft_status wf_check_size(const char *name, size_t bytes);
weft_status wf_check_kind(weft_memory kind);
const char *wf_memory_name(weft_memory kind);
/* Why no other process can map the memory. */
weft_status wf_needs_proxy(const char *what, const char *remedy);

/* Page-locks host memory for every GPU. Ranges may overlap, also between teams. */
weft_status wf_pin(wf_gpu *gpu, uint64_t base, size_t bytes, bool *pinned);
/* Undoes a wf_pin of the same range that set `*pinned`. */
void wf_unpin(uint64_t base, size_t bytes);
/* Around a change of the pages in a range. The pins keep their counts. */
weft_status wf_pins_lift(uint64_t base, size_t bytes);
weft_status wf_pins_restore(uint64_t base, size_t bytes);

/* Checks that the range is writable host memory, and finds its files if `for_others`. */
weft_status wf_find_files(wf_memory *memory, bool for_others);

#endif
