/* What a program needs of its GPU, if it has no other way to the driver. */
#include "base/sized.h"
#include "gpu/gpu.h"

static weft_status query(int choice, weft_gpu_info *out)
{
    weft_gpu_info info = {0};
    WF_TRY(wf_gpu_choose(choice, &info.ordinal));
    info.amd = info.ordinal >= 0 && wf_cu.amd;
    return wf_struct_out("weft_gpu_info", out, &info, sizeof info);
}

weft_status(weft_gpu_query)(int gpu, weft_gpu_info *info)
{
    return wf_finish("gpu_query", query(gpu, info));
}

static weft_status synchronize(const wf_gpu *gpu, weft_when when)
{
    wf_scope scope;
    WF_TRY(wf_gpu_enter(gpu, &scope));
    weft_status status = when.ordered
                             ? WF_CU(StreamSynchronize, when.stream)
                             : wf_driver_status("cuCtxSynchronize", wf_cu.CtxSynchronize());
    wf_gpu_leave(&scope);
    return status;
}

weft_status weft_gpu_synchronize(int gpu, weft_when when)
{
    wf_gpu *opened;
    weft_status status = wf_gpu_open(gpu, &opened);
    if (opened)
        status = synchronize(opened, when);
    wf_gpu_release(opened);
    return wf_finish("gpu_synchronize", status);
}
