/* The trial of fabric handles. A GPU may advertise them, and then refuse them. */
#include "base/settings.h"
#include "memory/memory.h"

static weft_status export_and_import(uint64_t handle)
{
    wf_piece piece = {.fd = -1};
    uint64_t again;
    WF_TRY(WF_CU(MemExportToShareableHandle, &piece.fabric, handle, CU_HANDLE_FABRIC, 0));
    WF_TRY(WF_CU(MemImportFromShareableHandle, &again, &piece.fabric, CU_HANDLE_FABRIC));
    wf_cu.MemRelease(again);
    return WEFT_OK;
}

static weft_status try_one(const wf_gpu *gpu)
{
    cu_allocation allocation = {.type = CU_ALLOCATION_PINNED,
                                .handle_types = CU_HANDLE_FD | CU_HANDLE_FABRIC,
                                .location = {CU_ON_DEVICE, gpu->device}};
    size_t unit;
    uint64_t handle;
    WF_TRY(WF_CU(MemGetAllocationGranularity, &unit, &allocation, CU_GRANULARITY_RECOMMENDED));
    WF_TRY(WF_CU(MemCreate, &handle, unit, &allocation, 0));
    weft_status status = export_and_import(handle);
    wf_cu.MemRelease(handle);
    return status;
}

weft_status wf_try_fabric(wf_gpu *gpu)
{
    WF_TRY(wf_check_enabled(WF_FABRIC));
    if (wf_cu.amd)
        return wf_fail(WEFT_UNSUPPORTED, "AMD GPUs have no fabric handles");
    if (!wf_gpu_has(gpu, CU_HAS_FABRIC))
        return wf_fail(WEFT_UNSUPPORTED, "the GPU or its driver has no fabric handles; they need "
                                         "Hopper or later, and driver 550");
    wf_scope scope;
    WF_TRY(wf_gpu_enter(gpu, &scope));
    weft_status status = try_one(gpu);
    wf_gpu_leave(&scope);
    if (status == WEFT_DRIVER_ERROR)
        return wf_fail(WEFT_UNSUPPORTED,
                       "fabric handles are advertised but refused (%s); give this user an IMEX "
                       "channel, in /dev/nvidia-caps-imex-channels",
                       weft_last_error());
    return status;
}
