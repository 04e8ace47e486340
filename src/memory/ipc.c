/* GPU memory that is shared by IPC handle: the caller's, from cudaMalloc or hipMalloc, and all that
 * Weft allocates on an AMD GPU. Between threads, also any other GPU memory that is not virtual. */
#include "memory/memory.h"

#define REMEDY (wf_cu.amd ? "use weft_memory_alloc" : "use weft_memory_alloc or cudaMalloc")
/* HIP packs smaller allocations together, and a handle would open its neighbours to the peer. */
#define UNIT ((size_t)2 << 20)

static weft_status create(wf_memory *memory)
{
    WF_TRY(wf_gpu_allocate(wf_round_up(memory->offer.bytes, UNIT), &memory->base));
    memory->reserved = memory->base;
    memory->has_handle = true;
    return wf_gpu_zero(memory->gpu, memory->base, memory->offer.bytes);
}

static weft_status describe(wf_memory *memory, weft_sharing sharing)
{
    uint64_t start;
    size_t bytes;
    WF_TRY(WF_CU(MemGetAddressRange, &start, &bytes, memory->base));
    memory->offer.lead = memory->base - start;
    if (memory->offer.bytes > bytes - memory->offer.lead)
        return wf_fail(WEFT_INVALID,
                       "the range at %p has %llu bytes, but its allocation ends "
                       "after %llu",
                       (void *)memory->base, (unsigned long long)memory->offer.bytes,
                       (unsigned long long)(bytes - memory->offer.lead));
    if (sharing == WEFT_SHARING_THREADS)
        return WEFT_OK;
    if (sharing == WEFT_SHARING_FABRIC)
        return wf_fail(WEFT_UNSUPPORTED,
                       "only virtual memory has fabric handles; use weft_memory_alloc");
    if (memory->managed)
        return wf_needs_proxy("managed memory", REMEDY);
    if (!wf_gpu_pointer(memory->base).ipc)
        return wf_needs_proxy("GPU memory that CUDA IPC does not cover, such as a pool's", REMEDY);
    int result = wf_cu.IpcGetMemHandle(&memory->offer.ipc, start);
    /* HIP tells no sooner which memory has handles. */
    if (result == CU_INVALID_VALUE && wf_cu.amd)
        return wf_needs_proxy(
            "GPU memory for which hipIpcGetMemHandle gives no handle",
            "avoid pools, and see that HSA_ENABLE_IPC_MODE_LEGACY suits the kernel's driver");
    return wf_driver_status("cuIpcGetMemHandle", result);
}

static weft_status import(wf_memory *memory, const wf_piece *pieces)
{
    (void)pieces;
    uint64_t start;
    WF_TRY(WF_CU(IpcOpenMemHandle, &start, memory->offer.ipc, CU_IPC_ENABLE_PEERS));
    memory->reserved = start;
    memory->base = start + memory->offer.lead;
    return WEFT_OK;
}

static weft_status grant(wf_memory *memory, wf_gpu *gpu)
{
    if (gpu == memory->gpu || memory->managed)
        return WEFT_OK;
    /* HIP maps it for all of the GPU's peers. */
    if (memory->reserved && !wf_cu.amd)
        return wf_fail(WEFT_UNSUPPORTED, "CUDA IPC maps another process's memory for one GPU only, "
                                         "and this process has several; use weft_memory_alloc");
    /* A pool has access rights of its own, which are the caller's to set. */
    if (!wf_gpu_pointer(memory->base).ipc)
        return wf_fail(WEFT_UNSUPPORTED, "other GPUs cannot reach a pool's memory; %s", REMEDY);
    int result = wf_cu.CtxEnablePeerAccess(memory->gpu->context, 0);
    return wf_driver_status("cuCtxEnablePeerAccess",
                            result == CU_PEER_ALREADY_ENABLED ? 0 : result);
}

static void release(wf_memory *memory)
{
    if (memory->has_handle)
        wf_cu.MemFree(memory->reserved);
    else if (memory->reserved)
        wf_cu.IpcCloseMemHandle(memory->reserved);
}

const wf_memory_ops wf_ipc_ops = {create, describe, import, grant, release};
