/* Allocations, their grain, IPC, and host memory. */
#include "inside.h"

#include <string.h>

#define MOST_COARSE 32
/* The machine's handle leaves its last bytes free. */
#define IS_COARSE(handle) ((handle).bytes[sizeof(handle).bytes - 1])
#define TYPE_MANAGED 3

/* Kernels read these without a lock. An entry is free while its base is 0. */
static struct {
    _Atomic uint64_t base, bytes;
} coarse[MOST_COARSE];
static _Atomic int coarse_used, early_frees;

static bool is_coarse(uint64_t at)
{
    for (int i = 0; i < coarse_used; i++) {
        uint64_t base = coarse[i].base;
        if (base && at - base < coarse[i].bytes)
            return true;
    }
    return false;
}

static void mark_coarse(uint64_t base)
{
    FK_LOCK();
    int i = 0;
    while (coarse[i].base)
        if (++i == MOST_COARSE)
            fk_die("more than %d coarse-grained allocations", MOST_COARSE);
    coarse[i].bytes = fk_area_at(base)->bytes;
    coarse[i].base = base;
    coarse_used += i == coarse_used;
}

/* Before memory is freed or closed. */
static void forget(uint64_t base)
{
    fake_range range = fake_describe(base);
    fh_forget(range.base, range.bytes);
    FK_LOCK();
    int i = 0;
    while (i < coarse_used && coarse[i].base != base)
        i++;
    if (i < coarse_used)
        coarse[i].base = 0;
}

void fk_hip_saw(uint64_t at, bool acquired)
{
    fh_settle();
    if (acquired && is_coarse(at))
        fake_violate("a kernel waits on %p, in coarse-grained memory", (void *)at);
}

int fake_hip_early_frees(void)
{
    return early_frees;
}

static int allocate(uint64_t *address, size_t bytes, unsigned flags)
{
    FK_NEED(flags <= HIP_FINE_GRAINED, CU_INVALID_VALUE);
    *address = 0;
    if (flags && fh.no_fine_grain)
        return 0;
    FK_TRY(cuMemAlloc(address, bytes));
    if (!flags)
        mark_coarse(*address);
    return 0;
}

FH_PASS(hipExtMallocWithFlags, 0, (uint64_t * address, size_t bytes, unsigned flags),
        allocate(address, bytes, flags))
FH_PASS(hipMalloc, 0, (uint64_t * address, size_t bytes), allocate(address, bytes, 0))
FH_PASS(hipMallocManaged, 0, (uint64_t * address, size_t bytes, unsigned flags),
        cuMemAllocManaged(address, bytes, flags))
FH_PASS(hipMemGetInfo, 0, (size_t * left, size_t *total), cuMemGetInfo(left, total))
FH_PASS(hipMemGetAddressRange, 0, (uint64_t * base, size_t *bytes, uint64_t address),
        cuMemGetAddressRange(base, bytes, address))

static bool is_open_elsewhere(uint64_t address)
{
    FK_LOCK();
    const fk_area *area = fk_area_at(address);
    fk_sweep();
    for (int seat = 0; area && area->object && seat < FK_PROCESSES; seat++)
        if (seat != fk_me.seat && area->object->holds[seat])
            return true;
    return false;
}

int hipFree(uint64_t address)
{
    FH_CALL(hipFree, FK_RELEASES);
    early_frees += is_open_elsewhere(address);
    forget(address);
    return fh_note(cuMemFree(address));
}

int hipIpcGetMemHandle(cu_ipc_handle *handle, uint64_t address)
{
    FH_CALL(hipIpcGetMemHandle, 0);
    FK_TRY(fh_note(cuIpcGetMemHandle(handle, address)));
    IS_COARSE(*handle) = (char)is_coarse(address);
    return 0;
}

static int gpu_of(uint64_t address)
{
    FK_LOCK();
    return fk_area_at(address)->object->gpu;
}

int hipIpcOpenMemHandle(uint64_t *address, cu_ipc_handle handle, unsigned flags)
{
    FH_CALL(hipIpcOpenMemHandle, 0);
    FK_NEED(flags == (fh.major >= 6), fh_note(CU_INVALID_VALUE));
    FK_TRY(fh_note(cuIpcOpenMemHandle(address, handle, CU_IPC_ENABLE_PEERS)));
    fh_check_peer(gpu_of(*address));
    if (IS_COARSE(handle))
        mark_coarse(*address);
    return 0;
}

int hipIpcCloseMemHandle(uint64_t address)
{
    FH_CALL(hipIpcCloseMemHandle, FK_RELEASES);
    forget(address);
    return fh_note(cuIpcCloseMemHandle(address));
}

/* HIP 5 counts its types from the host's, calls managed memory the host's, and refuses addresses
 * that it does not know. */
int hipPointerGetAttributes(hip_pointer *found, uint64_t address)
{
    FH_CALL(hipPointerGetAttributes, 0);
    FK_LOCK();
    const fk_area *area = fk_area_at(address);
    const bool old = fh.major < 6;
    *found = (hip_pointer){.device = -2};
    if (!area)
        return old ? fh_note(CU_INVALID_VALUE) : 0;
    found->managed = area->kind == FAKE_MANAGED;
    found->type = found->managed && !old ? TYPE_MANAGED : !old + (area->kind == FAKE_MALLOC);
    found->device = fk_ordinal(area->context);
    found->on_gpu = (void *)address;
    return 0;
}

FH_PASS(hipHostRegister, 0, (void *base, size_t bytes, unsigned flags),
        cuMemHostRegister(base, bytes, flags))
FH_PASS(hipHostUnregister, FK_RELEASES, (void *base), cuMemHostUnregister(base))
FH_PASS(hipHostMalloc, 0, (void **base, size_t bytes, unsigned flags),
        cuMemHostAlloc(base, bytes, flags))
FH_PASS(hipHostFree, FK_RELEASES, (void *base), cuMemFreeHost(base))

int hipHostGetDevicePointer(uint64_t *address, void *base, unsigned flags)
{
    FH_CALL(hipHostGetDevicePointer, 0);
    FK_TRY(fh_note(cuMemHostGetDevicePointer(address, base, flags)));
    *address ^= (uint64_t)fh.other_address << 46;
    return 0;
}

#define REFUSE(name, suffix, parameters)                              \
    int hip##name(void)                                               \
    {                                                                 \
        fake_violate("hip" #name " may succeed, and yet do nothing"); \
        return 0;                                                     \
    }
FAKE_HIP_VIRTUAL(REFUSE)
