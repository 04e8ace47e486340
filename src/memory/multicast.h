/* One process's share of a multicast object. Only wf_multicast_unit is safe on any GPU.
 *
 * The driver's bind and map wait, with no deadline, until every device has been added. So the
 * steps are separate calls, for the ranks to agree between them.
 */
#ifndef WF_MEMORY_MULTICAST_H
#define WF_MEMORY_MULTICAST_H

#include "memory/memory.h"

/* All zero is empty. Each function leaves a state that wf_multicast_vacate can undo. */
typedef struct wf_multicast {
    wf_memory memory; /* its handle, its addresses, and its piece on the way to other processes */
    size_t unit;
    struct wf_binding *bindings;
} wf_multicast;

/* What sizes and offsets are multiples of. WEFT_UNSUPPORTED, with the reason, if the GPU has no
 * multicast. */
weft_status wf_multicast_unit(const wf_gpu *gpu, int devices, weft_sharing sharing, size_t *unit);

weft_status wf_multicast_create(wf_multicast *object, wf_gpu *gpu, int devices, size_t bytes,
                                weft_sharing sharing);
weft_status wf_multicast_import(wf_multicast *object, wf_gpu *gpu, const wf_piece *piece);
weft_status wf_multicast_add(wf_multicast *object, const wf_gpu *gpu);
/* Binds the whole units that virtual memory lies in, from `offset` on. */
weft_status wf_multicast_bind(wf_multicast *object, size_t offset, const wf_memory *memory);
/* At its old addresses, if it was vacated. wf_multicast_grant lets each GPU use them. */
weft_status wf_multicast_map(wf_multicast *object);
weft_status wf_multicast_grant(wf_multicast *object, const wf_gpu *gpu);
/* Lets go of the object and keeps its addresses. Must come before its memory is unmapped. */
void wf_multicast_vacate(wf_multicast *object);
void wf_multicast_release(wf_multicast *object);

#endif
