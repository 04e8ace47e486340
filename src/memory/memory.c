#include "memory/memory.h"

#include <stdlib.h>
#include <string.h>

static const wf_memory_ops *ops_of(const wf_memory *memory)
{
    static const wf_memory_ops *const table[] = {[WF_BACKING_FILE] = &wf_file_ops,
                                                 [WF_BACKING_VMM] = &wf_vmm_ops,
                                                 [WF_BACKING_IPC] = &wf_ipc_ops};
    return table[memory->offer.backing];
}

const char *wf_memory_name(weft_memory kind)
{
    static const char *const names[] = {"default", "GPU", "pinned", "plain host"};
    return (unsigned)kind <= WEFT_MEMORY_HOST ? names[kind] : "unknown";
}

weft_status wf_check_size(const char *name, size_t bytes)
{
    if (bytes == 0 || bytes > WF_MOST_BYTES)
        return wf_fail(WEFT_INVALID, "%s has 1 to 2^56 bytes, not %zu", name, bytes);
    return WEFT_OK;
}

weft_status wf_check_kind(weft_memory kind)
{
    if ((unsigned)kind > WEFT_MEMORY_HOST)
        return wf_fail(WEFT_INVALID, "memory kind %d is not a weft_memory", (int)kind);
    return WEFT_OK;
}

weft_status wf_needs_proxy(const char *what, const char *remedy)
{
    return wf_fail(WEFT_UNSUPPORTED, "other processes cannot map %s; %s", what, remedy);
}

static weft_status create(wf_memory *memory)
{
    wf_scope scope;
    WF_TRY(wf_gpu_enter(memory->gpu, &scope));
    weft_status status = ops_of(memory)->create(memory);
    wf_gpu_leave(&scope);
    if (status != WEFT_OK)
        wf_say("cannot allocate %llu bytes of %s memory: %s",
               (unsigned long long)memory->offer.bytes, wf_memory_name(memory->offer.kind),
               weft_last_error());
    return status;
}

weft_status wf_memory_create(wf_memory *memory, weft_memory kind, wf_gpu *gpu, size_t bytes,
                             unsigned traits)
{
    memory->offer.backing = kind != WEFT_MEMORY_GPU ? WF_BACKING_FILE
                            : wf_cu.amd             ? WF_BACKING_IPC
                                                    : WF_BACKING_VMM;
    memory->offer.kind = kind;
    memory->offer.bytes = bytes;
    memory->traits = traits;
    memory->gpu = kind == WEFT_MEMORY_HOST ? NULL : wf_gpu_retain(gpu);
    return create(memory);
}

weft_status wf_memory_scratch(wf_memory *memory, wf_gpu *gpu, size_t bytes)
{
    WF_TRY(wf_memory_create(memory, gpu ? WEFT_MEMORY_PINNED : WEFT_MEMORY_HOST, gpu, bytes,
                            gpu ? 0 : WF_SPARSE));
    wf_memory_close_pieces(memory);
    return wf_memory_grant(memory, gpu);
}

static weft_status classify(wf_memory *memory)
{
    wf_pointer pointer = memory->gpu ? wf_gpu_pointer(memory->base) : (wf_pointer){0};
    if (!memory->gpu || (pointer.type != CU_TYPE_DEVICE && !pointer.managed))
        return WEFT_OK;
    if (!pointer.managed && pointer.device != memory->gpu->device)
        return wf_fail(WEFT_INVALID, "the memory is on GPU %d, and the rank on GPU %d",
                       pointer.device, memory->gpu->device);
    uint64_t handle;
    bool is_virtual = wf_cu.MemRetainAllocationHandle(&handle, (void *)memory->base) == 0;
    if (is_virtual)
        wf_cu.MemRelease(handle);
    memory->offer.kind = WEFT_MEMORY_GPU;
    memory->offer.backing = is_virtual ? WF_BACKING_VMM : WF_BACKING_IPC;
    memory->managed = pointer.managed;
    return WEFT_OK;
}

weft_status wf_memory_adopt(wf_memory *memory, weft_memory kind, wf_gpu *gpu, void *base,
                            size_t bytes)
{
    memory->offer.kind = kind;
    memory->offer.bytes = bytes;
    memory->base = (uint64_t)base;
    memory->gpu = wf_gpu_retain(gpu);
    wf_scope scope;
    WF_TRY(wf_gpu_enter(gpu, &scope));
    weft_status status = classify(memory);
    wf_gpu_leave(&scope);
    return status;
}

weft_status wf_memory_describe(wf_memory *memory, weft_sharing sharing)
{
    wf_scope scope;
    WF_TRY(wf_gpu_enter(memory->gpu, &scope));
    memory->offer.address = memory->base;
    weft_status status = ops_of(memory)->describe(memory, sharing);
    wf_gpu_leave(&scope);
    return status;
}

weft_status wf_memory_import(wf_memory *memory, const wf_offer *offer, const wf_piece *pieces,
                             wf_gpu *gpu)
{
    if (memory->reserved && memory->offer.backing != WF_BACKING_VMM)
        return WEFT_OK;
    if (memory->reserved && (offer->lead != memory->offer.lead || offer->span > memory->room))
        return wf_fail(WEFT_INVALID, "it is mapped otherwise than when it was registered");
    if (!memory->reserved)
        memory->offer = *offer;
    memory->offer.pieces = offer->pieces;
    memory->offer.span = offer->span;
    if (offer->kind == WEFT_MEMORY_GPU && !memory->gpu)
        memory->gpu = wf_gpu_retain(gpu);
    wf_scope scope;
    WF_TRY(wf_gpu_enter(memory->gpu, &scope));
    weft_status status = ops_of(memory)->import(memory, pieces);
    wf_gpu_leave(&scope);
    return status;
}

weft_status wf_memory_grant(wf_memory *memory, wf_gpu *gpu)
{
    if (memory->offer.kind == WEFT_MEMORY_HOST)
        return WEFT_OK;
    wf_scope scope;
    WF_TRY(wf_gpu_enter(gpu, &scope));
    weft_status status = ops_of(memory)->grant(memory, gpu);
    wf_gpu_leave(&scope);
    return status;
}

weft_status wf_memory_add_piece(wf_memory *memory, wf_piece piece)
{
    wf_piece *pieces = realloc(memory->pieces, (memory->offer.pieces + 1) * sizeof *pieces);
    if (!pieces) {
        wf_close(&piece.fd);
        return wf_no_memory();
    }
    pieces[memory->offer.pieces++] = piece;
    memory->pieces = pieces;
    memory->offer.span += piece.bytes;
    return WEFT_OK;
}

void wf_memory_close_pieces(wf_memory *memory)
{
    for (uint32_t i = 0; memory->pieces && i < memory->offer.pieces; i++)
        wf_close(&memory->pieces[i].fd);
    free(memory->pieces);
    memory->pieces = NULL;
}

void wf_memory_release(wf_memory *memory)
{
    wf_memory_close_aperture(memory);
    wf_memory_close_pieces(memory);
    wf_memory_forget(memory);
    if (!wf_memory_orphan(memory)) {
        /* Files and virtual memory can go even if the GPU's context has. */
        wf_scope scope;
        wf_gpu_enter(memory->gpu, &scope);
        ops_of(memory)->release(memory);
        wf_gpu_leave(&scope);
        wf_gpu_release(memory->gpu);
    }
    memset(memory, 0, sizeof *memory);
}

static bool can_vacate(const wf_memory *memory)
{
    return memory->offer.backing == WF_BACKING_VMM && memory->reserved;
}

/* In steps, since other ranks take host memory meanwhile. */
static weft_status copy_out(wf_memory *memory)
{
    const size_t bytes = memory->offer.bytes, most = (size_t)64 << 20;
    for (size_t done = 0; done < bytes; done += most) {
        WF_TRY(wf_check_available(bytes - done));
        if (!memory->kept && !(memory->kept = malloc(bytes)))
            return wf_no_memory();
        WF_TRY(wf_gpu_read(memory->gpu, (char *)memory->kept + done, memory->base + done,
                           bytes - done < most ? bytes - done : most));
    }
    return WEFT_OK;
}

bool wf_memory_can_move(const wf_memory *memory)
{
    return memory->reserved && memory->offer.backing != WF_BACKING_IPC;
}

weft_status wf_memory_keep(wf_memory *memory)
{
    if (memory->has_handle && !wf_memory_can_move(memory))
        return wf_fail(WEFT_UNSUPPORTED, "HIP cannot give GPU memory back and keep its addresses; "
                                         "free the windows and channels instead");
    if (!can_vacate(memory))
        return WEFT_OK;
    wf_scope scope;
    WF_TRY(wf_gpu_enter(memory->gpu, &scope));
    weft_status status = copy_out(memory);
    wf_gpu_leave(&scope);
    if (status != WEFT_OK)
        wf_say("cannot keep %llu bytes in host memory: %s", (unsigned long long)memory->offer.bytes,
               weft_last_error());
    return status;
}

void wf_memory_forget(wf_memory *memory)
{
    free(memory->kept);
    memory->kept = NULL;
}

void wf_memory_vacate(wf_memory *memory)
{
    wf_memory_close_aperture(memory);
    if (!can_vacate(memory))
        return;
    wf_scope scope;
    wf_gpu_enter(memory->gpu, &scope);
    wf_vmm_vacate(memory);
    wf_gpu_leave(&scope);
}

weft_status wf_memory_refill(wf_memory *memory)
{
    weft_status status = can_vacate(memory) ? create(memory) : WEFT_OK;
    if (status != WEFT_OK)
        wf_memory_vacate(memory);
    return status;
}
