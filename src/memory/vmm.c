/* GPU memory from CUDA's virtual memory calls, shared as descriptors or fabric handles. */
#include "memory/multicast.h"

#include <fcntl.h>

weft_status wf_vmm_export(wf_memory *memory, uint64_t handle, uint64_t bytes, weft_sharing sharing)
{
    wf_piece piece = {.fd = -1, .bytes = bytes};
    if (sharing == WEFT_SHARING_THREADS) {
        memory->offer.span += bytes;
        return WEFT_OK;
    }
    if (sharing == WEFT_SHARING_FABRIC) {
        WF_TRY(WF_CU(MemExportToShareableHandle, &piece.fabric, handle, CU_HANDLE_FABRIC, 0));
    } else {
        WF_TRY(WF_CU(MemExportToShareableHandle, &piece.fd, handle, CU_HANDLE_FD, 0));
        fcntl(piece.fd, F_SETFD, FD_CLOEXEC);
    }
    return wf_memory_add_piece(memory, piece);
}

weft_status wf_vmm_open(const wf_piece *piece, uint64_t *handle)
{
    if (piece->fd >= 0)
        return WF_CU(MemImportFromShareableHandle, handle, (void *)(intptr_t)piece->fd,
                     CU_HANDLE_FD);
    weft_status status =
        WF_CU(MemImportFromShareableHandle, handle, (void *)&piece->fabric, CU_HANDLE_FABRIC);
    if (status == WEFT_DRIVER_ERROR)
        wf_say("%s; all ranks need the same IMEX channel, and each host a running nvidia-imex",
               weft_last_error());
    return status;
}

weft_status wf_vmm_reserve(wf_memory *memory, size_t alignment)
{
    if (memory->reserved)
        return WEFT_OK;
    uint64_t reserved;
    WF_TRY(WF_CU(MemAddressReserve, &reserved, memory->offer.span, alignment, 0, 0));
    memory->reserved = reserved;
    memory->room = memory->offer.span;
    memory->base = reserved + memory->offer.lead;
    return WEFT_OK;
}

weft_status wf_vmm_map_next(wf_memory *memory, uint64_t handle, uint64_t bytes)
{
    WF_TRY(WF_CU(MemMap, memory->reserved + memory->mapped, bytes, 0, handle, 0));
    memory->mapped += bytes;
    return WEFT_OK;
}

weft_status wf_vmm_allow(const wf_memory *memory, const wf_gpu *gpu)
{
    cu_access access = {{CU_ON_DEVICE, gpu->device}, CU_READ_WRITE};
    return WF_CU(MemSetAccess, memory->base - memory->offer.lead, memory->offer.span, &access, 1);
}

static weft_status measure(wf_memory *memory, const cu_allocation *allocation)
{
    size_t unit, switch_unit;
    WF_TRY(WF_CU(MemGetAllocationGranularity, &unit, allocation, CU_GRANULARITY_RECOMMENDED));
    if (memory->traits & WF_FOR_SWITCH &&
        wf_multicast_unit(memory->gpu, 2, WEFT_SHARING_DESCRIPTORS, &switch_unit) == WEFT_OK)
        unit = wf_round_up(switch_unit, unit);
    memory->offer.span = wf_round_up(memory->offer.bytes, unit);
    return WEFT_OK;
}

static weft_status create(wf_memory *memory)
{
    cu_allocation allocation = {
        .type = CU_ALLOCATION_PINNED,
        .handle_types = CU_HANDLE_FD | (memory->traits & WF_FOR_FABRIC ? CU_HANDLE_FABRIC : 0),
        .location = {CU_ON_DEVICE, memory->gpu->device},
        .rdma_capable = memory->gpu->rdma};
    if (memory->reserved)
        memory->offer.span = memory->room;
    else
        WF_TRY(measure(memory, &allocation));
    WF_TRY(WF_CU(MemCreate, &memory->handle, memory->offer.span, &allocation, 0));
    memory->has_handle = true;
    WF_TRY(wf_vmm_reserve(memory, 0));
    WF_TRY(wf_vmm_map_next(memory, memory->handle, memory->room));
    WF_TRY(wf_vmm_allow(memory, memory->gpu));
    return memory->kept ? wf_gpu_write(memory->gpu, memory->base, memory->kept, memory->offer.bytes)
                        : wf_gpu_zero(memory->gpu, memory->base, memory->offer.bytes);
}

static weft_status check_exportable(uint64_t handle, weft_sharing sharing)
{
    cu_allocation allocation = {0};
    WF_TRY(WF_CU(MemGetAllocationPropertiesFromHandle, &allocation, handle));
    if (sharing == WEFT_SHARING_FABRIC && !(allocation.handle_types & CU_HANDLE_FABRIC))
        return wf_fail(WEFT_UNSUPPORTED, "the memory has no fabric handle; create it with "
                                         "CU_MEM_HANDLE_TYPE_FABRIC, or use weft_memory_alloc");
    if (sharing == WEFT_SHARING_DESCRIPTORS && !(allocation.handle_types & CU_HANDLE_FD))
        return wf_needs_proxy("virtual memory that is not exportable",
                              "create it with CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR");
    return WEFT_OK;
}

static weft_status export_mapping(wf_memory *memory, uint64_t start, uint64_t bytes,
                                  weft_sharing sharing)
{
    uint64_t handle;
    WF_TRY(WF_CU(MemRetainAllocationHandle, &handle, (void *)start));
    weft_status status = check_exportable(handle, sharing);
    if (status == WEFT_OK)
        status = wf_vmm_export(memory, handle, bytes, sharing);
    wf_cu.MemRelease(handle);
    return status;
}

/* The caller's range may cross several mappings, as a growing allocator's do. */
static weft_status describe(wf_memory *memory, weft_sharing sharing)
{
    memory->offer.pieces = 0;
    memory->offer.span = 0;
    if (memory->has_handle)
        return wf_vmm_export(memory, memory->handle, memory->room, sharing);
    for (uint64_t next = memory->base; next < memory->base + memory->offer.bytes;) {
        uint64_t start;
        size_t bytes;
        if (wf_cu.MemGetAddressRange(&start, &bytes, next) != 0 ||
            (next != memory->base && start != next))
            return wf_fail(WEFT_INVALID, "byte %llu of the range at %p is not mapped on the GPU",
                           (unsigned long long)(next - memory->base), (void *)memory->base);
        if (next == memory->base)
            memory->offer.lead = next - start;
        WF_TRY(export_mapping(memory, start, bytes, sharing));
        next = start + bytes;
    }
    return WEFT_OK;
}

static weft_status import(wf_memory *memory, const wf_piece *pieces)
{
    WF_TRY(wf_vmm_reserve(memory, 0));
    for (uint32_t i = 0; i < memory->offer.pieces; i++) {
        uint64_t handle;
        WF_TRY(wf_vmm_open(&pieces[i], &handle));
        weft_status status = wf_vmm_map_next(memory, handle, pieces[i].bytes);
        /* The mapping keeps the memory. */
        wf_cu.MemRelease(handle);
        WF_TRY(status);
    }
    return wf_vmm_allow(memory, memory->gpu);
}

static weft_status grant(wf_memory *memory, wf_gpu *gpu)
{
    return gpu == memory->gpu ? WEFT_OK : wf_vmm_allow(memory, gpu);
}

void wf_vmm_vacate(wf_memory *memory)
{
    if (memory->mapped)
        wf_cu.MemUnmap(memory->reserved, memory->mapped);
    if (memory->has_handle)
        wf_cu.MemRelease(memory->handle);
    memory->mapped = 0;
    memory->has_handle = false;
}

static void release(wf_memory *memory)
{
    wf_vmm_vacate(memory);
    if (memory->reserved)
        wf_cu.MemAddressFree(memory->reserved, memory->room);
}

const wf_memory_ops wf_vmm_ops = {create, describe, import, grant, release};
