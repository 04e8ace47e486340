/* Moving memory to fresh pages at the same addresses, so that whoever has mapped the old ones can
 * no longer reach it; and passing it from one region to another. */
#include "memory/memory.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Reading a hole would fill it. */
static weft_status copy_host(const wf_memory *to, const wf_memory *from)
{
    const off_t span = (off_t)from->offer.span;
    int sparse = from->traits & WF_SPARSE ? from->pieces[0].fd : -1;
    for (off_t start = 0, end = span; start < span; start = end) {
        if (sparse >= 0 && ((start = lseek(sparse, start, SEEK_DATA)) < 0 ||
                            (end = lseek(sparse, start, SEEK_HOLE)) < 0))
            return errno == ENXIO ? WEFT_OK : wf_fail_errno("lseek");
        memcpy((char *)to->base + start, (const char *)from->base + start, (size_t)(end - start));
    }
    return WEFT_OK;
}

static weft_status swap_file(wf_memory *memory, wf_memory *fresh)
{
    size_t span = memory->offer.span;
    WF_TRY(copy_host(fresh, memory));
    /* A GPU would go on with the pages that were pinned. */
    weft_status status = wf_pins_lift(memory->base, span);
    if (status == WEFT_OK && mmap((void *)memory->reserved, span, PROT_READ | PROT_WRITE,
                                  MAP_SHARED | MAP_FIXED, fresh->pieces[0].fd, 0) == MAP_FAILED)
        status = wf_fail_errno("mmap");
    if (status == WEFT_OK) {
        wf_piece *old = memory->pieces;
        memory->pieces = fresh->pieces;
        memory->offer.pieces = 1; /* a borrower may have had none */
        fresh->pieces = old;
    }
    /* Twice, since without its pins the rank's own kernels could not reach the memory. */
    if (wf_pins_restore(memory->base, span) != WEFT_OK)
        WF_TRY(wf_pins_restore(memory->base, span));
    return status;
}

static weft_status map_whole(wf_memory *memory, uint64_t handle)
{
    if (memory->mapped)
        WF_TRY(WF_CU(MemUnmap, memory->reserved, memory->mapped));
    memory->mapped = 0;
    WF_TRY(wf_vmm_map_next(memory, handle, memory->room));
    return wf_vmm_allow(memory, memory->gpu);
}

static weft_status swap_virtual(wf_memory *memory, wf_memory *fresh)
{
    /* An earlier try may have failed to put it back. */
    if (!memory->mapped)
        WF_TRY(map_whole(memory, memory->handle));
    WF_TRY(wf_gpu_copy(memory->gpu, fresh->base, memory->base, memory->offer.bytes));
    weft_status status = map_whole(memory, fresh->handle);
    if (status != WEFT_OK) {
        map_whole(memory, memory->handle);
        return status;
    }
    uint64_t old = memory->handle;
    memory->handle = fresh->handle;
    fresh->handle = old;
    return WEFT_OK;
}

static weft_status replace(wf_memory *memory, unsigned traits)
{
    bool on_gpu = memory->offer.backing == WF_BACKING_VMM;
    wf_memory fresh = {0};
    wf_scope scope;
    WF_TRY(wf_gpu_enter(memory->gpu, &scope));
    weft_status status = wf_memory_create(&fresh, memory->offer.kind, memory->gpu,
                                          on_gpu ? memory->room : memory->offer.bytes, traits);
    if (status == WEFT_OK)
        status = (on_gpu ? swap_virtual : swap_file)(memory, &fresh);
    wf_gpu_leave(&scope);
    wf_memory_release(&fresh);
    return status;
}

weft_status wf_memory_renew(wf_memory *memory, unsigned traits)
{
    wf_memory_close_aperture(memory);
    bool vacant = memory->offer.backing == WF_BACKING_VMM && !memory->has_handle;
    memory->traits |= traits;
    WF_TRY(vacant ? wf_memory_refill(memory) : replace(memory, memory->traits));
    wf_memory_forget(memory);
    return WEFT_OK;
}

weft_status wf_memory_borrow(wf_memory *memory, const wf_memory *owner, weft_memory kind,
                             wf_gpu *gpu)
{
    memory->offer =
        (wf_offer){.backing = owner->offer.backing, .kind = kind, .bytes = owner->offer.bytes};
    memory->base = owner->base;
    memory->traits = owner->traits;
    memory->gpu = kind == WEFT_MEMORY_HOST ? NULL : wf_gpu_retain(gpu);
    if (!owner->pieces)
        return WEFT_OK;
    wf_piece piece = owner->pieces[0];
    if ((piece.fd = fcntl(piece.fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return wf_fail_errno("fcntl");
    return wf_memory_add_piece(memory, piece);
}

void wf_memory_bequeath(wf_memory *owner, wf_memory *heir)
{
    if (!owner->reserved)
        return;
    heir->offer.span = owner->offer.span;
    heir->reserved = owner->reserved;
    heir->room = owner->room;
    heir->mapped = owner->mapped;
    heir->handle = owner->handle;
    heir->has_handle = owner->has_handle;
    owner->reserved = owner->mapped = 0;
    owner->has_handle = false;
}
