/* GPU memory that the caller got from cudaMalloc, shared by CUDA IPC; and, between threads, any
 * other GPU memory that is not virtual. Weft never allocates this kind. */
#include "memory/memory.h"

#define REMEDY "use weft_memory_alloc or cudaMalloc"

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
    return WF_CU(IpcGetMemHandle, &memory->offer.ipc, start);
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
    if (memory->reserved)
        return wf_fail(WEFT_UNSUPPORTED, "CUDA IPC maps another process's memory for one GPU only, "
                                         "and this process has several; use weft_memory_alloc");
    /* A pool has access rights of its own, which are the caller's to set. */
    if (!wf_gpu_pointer(memory->base).ipc)
        return wf_fail(WEFT_UNSUPPORTED, "other GPUs cannot reach a pool's memory; " REMEDY);
    int result = wf_cu.CtxEnablePeerAccess(memory->gpu->context, 0);
    return wf_driver_status("cuCtxEnablePeerAccess",
                            result == CU_PEER_ALREADY_ENABLED ? 0 : result);
}

static void release(wf_memory *memory)
{
    if (memory->reserved)
        wf_cu.IpcCloseMemHandle(memory->reserved);
}

const wf_memory_ops wf_ipc_ops = {NULL, describe, import, grant, release};
