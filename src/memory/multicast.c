#include "memory/multicast.h"

#include "base/settings.h"

#include <stdlib.h>

/* Unbinding has to repeat these exactly. */
typedef struct wf_binding {
    struct wf_binding *next;
    const wf_gpu *gpu;
    size_t offset, bytes;
} wf_binding;

/* Runs `call`, an expression, with the GPU current. */
#define ON_GPU(gpu, call)                  \
    do {                                   \
        wf_scope scope;                    \
        WF_TRY(wf_gpu_enter(gpu, &scope)); \
        weft_status status = (call);       \
        wf_gpu_leave(&scope);              \
        WF_TRY(status);                    \
    } while (0)

static weft_status explain(const char *call, int result)
{
    weft_status status = wf_driver_status(call, result);
    if (result == CU_OUT_OF_MEMORY)
        wf_say("%s; the switch's multicast slots may be used up, by this job or others",
               weft_last_error());
    else if (result)
        wf_say("%s; check that nvidia-fabricmanager runs, and the fabric's state in nvidia-smi -q",
               weft_last_error());
    return status;
}

#define SWITCH_CALL(name, ...) explain("cu" #name, wf_cu.name(__VA_ARGS__))

static cu_multicast properties(int devices, size_t bytes, weft_sharing sharing)
{
    /* An object that is not shareable can bind memory that is not either. */
    static const uint64_t types[] = {[WEFT_SHARING_THREADS] = 0,
                                     [WEFT_SHARING_DESCRIPTORS] = CU_HANDLE_FD,
                                     [WEFT_SHARING_FABRIC] = CU_HANDLE_FABRIC};
    return (cu_multicast){
        .devices = (unsigned)devices, .bytes = bytes, .handle_types = types[sharing]};
}

weft_status wf_multicast_unit(const wf_gpu *gpu, int devices, weft_sharing sharing, size_t *unit)
{
    WF_TRY(wf_check_enabled(WF_MULTICAST));
    if (wf_cu.amd)
        return wf_fail(WEFT_UNSUPPORTED, "AMD GPUs have no multicast");
    if (!wf_cu.recent)
        return wf_fail(WEFT_UNSUPPORTED, "the driver has no multicast; update it to 530 or later");
    if (!wf_gpu_has(gpu, CU_HAS_MULTICAST))
        return wf_fail(WEFT_UNSUPPORTED,
                       "the GPU has no multicast; that needs Hopper or later, on an NVSwitch");
    cu_multicast wanted = properties(devices, (size_t)2 << 20, sharing);
    ON_GPU(gpu, SWITCH_CALL(MulticastGetGranularity, unit, &wanted, CU_MULTICAST_MINIMUM));
    return WEFT_OK;
}

static wf_memory *begin(wf_multicast *object, wf_gpu *gpu)
{
    wf_memory *memory = &object->memory;
    memory->offer = (wf_offer){.backing = WF_BACKING_VMM, .kind = WEFT_MEMORY_GPU};
    if (!memory->gpu)
        memory->gpu = wf_gpu_retain(gpu);
    return memory;
}

weft_status wf_multicast_create(wf_multicast *object, wf_gpu *gpu, int devices, size_t bytes,
                                weft_sharing sharing)
{
    wf_memory *memory = begin(object, gpu);
    cu_multicast wanted = properties(devices, bytes, sharing);
    ON_GPU(gpu, SWITCH_CALL(MulticastCreate, &memory->handle, &wanted));
    memory->has_handle = true;
    ON_GPU(gpu, wf_vmm_export(memory, memory->handle, bytes, sharing));
    return WEFT_OK;
}

weft_status wf_multicast_import(wf_multicast *object, wf_gpu *gpu, const wf_piece *piece)
{
    wf_memory *memory = begin(object, gpu);
    ON_GPU(gpu, wf_vmm_open(piece, &memory->handle));
    memory->has_handle = true;
    memory->offer.span = piece->bytes;
    return WEFT_OK;
}

weft_status wf_multicast_add(wf_multicast *object, const wf_gpu *gpu)
{
    ON_GPU(gpu, SWITCH_CALL(MulticastAddDevice, object->memory.handle, gpu->device));
    return WEFT_OK;
}

/* Binds `bytes` of the mapping at `start`, from `skip` on. */
static weft_status bind_mapping(wf_multicast *object, wf_binding wanted, uint64_t start,
                                size_t skip)
{
    uint64_t handle;
    WF_TRY(WF_CU(MemRetainAllocationHandle, &handle, (void *)start));
    wf_binding *binding = malloc(sizeof *binding);
    weft_status status = binding ? SWITCH_CALL(MulticastBindMem, object->memory.handle,
                                               wanted.offset, handle, skip, wanted.bytes, 0)
                                 : wf_no_memory();
    wf_cu.MemRelease(handle);
    if (status != WEFT_OK) {
        free(binding);
        return status;
    }
    *binding = wanted;
    binding->next = object->bindings;
    object->bindings = binding;
    return WEFT_OK;
}

static weft_status bind_range(wf_multicast *object, size_t offset, const wf_memory *memory)
{
    const size_t unit = object->unit;
    for (uint64_t next = memory->base, end = next + memory->offer.bytes; next < end;) {
        uint64_t start;
        size_t mapped;
        WF_TRY(WF_CU(MemGetAddressRange, &start, &mapped, next));
        size_t skip = (next - start) / unit * unit;
        size_t stop = wf_round_up(end - start < mapped ? end - start : mapped, unit);
        if (stop > mapped)
            return wf_fail(WEFT_UNSUPPORTED,
                           "the memory's allocations must be multiples of %zu bytes; use "
                           "weft_memory_alloc",
                           unit);
        wf_binding wanted = {.gpu = memory->gpu, .offset = offset, .bytes = stop - skip};
        WF_TRY(bind_mapping(object, wanted, start, skip));
        offset += wanted.bytes;
        next = start + mapped;
    }
    return WEFT_OK;
}

weft_status wf_multicast_bind(wf_multicast *object, size_t offset, const wf_memory *memory)
{
    ON_GPU(memory->gpu, bind_range(object, offset, memory));
    return WEFT_OK;
}

weft_status wf_multicast_map(wf_multicast *object)
{
    wf_memory *memory = &object->memory;
    ON_GPU(memory->gpu, wf_vmm_reserve(memory, object->unit));
    ON_GPU(memory->gpu, wf_vmm_map_next(memory, memory->handle, memory->offer.span));
    return WEFT_OK;
}

weft_status wf_multicast_grant(wf_multicast *object, const wf_gpu *gpu)
{
    ON_GPU(gpu, wf_vmm_allow(&object->memory, gpu));
    return WEFT_OK;
}

void wf_multicast_vacate(wf_multicast *object)
{
    wf_memory *memory = &object->memory;
    wf_scope scope;
    while (object->bindings) {
        wf_binding *binding = object->bindings;
        object->bindings = binding->next;
        wf_gpu_enter(binding->gpu, &scope);
        wf_cu.MulticastUnbind(memory->handle, binding->gpu->device, binding->offset,
                              binding->bytes);
        wf_gpu_leave(&scope);
        free(binding);
    }
    wf_memory_close_pieces(memory);
    wf_gpu_enter(memory->gpu, &scope);
    wf_vmm_vacate(memory);
    wf_gpu_leave(&scope);
}

void wf_multicast_release(wf_multicast *object)
{
    wf_multicast_vacate(object);
    wf_memory_release(&object->memory);
}
