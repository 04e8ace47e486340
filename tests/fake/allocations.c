/* Memory that belongs to a context: cuMemAlloc and its kin, IPC, and registered host memory. */
#include "inside.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SMALL ((size_t)1 << 20)
#define SMALL_LEAD 512

typedef struct ipc_handle {
    uint64_t machine, serial;
    size_t bytes, lead;
    int index;
} ipc_handle;

static fk_area *map_whole(fk_object *object, size_t lead, size_t bytes)
{
    uint64_t start = fk_reserve(object->bytes, lead ? FK_GPU_PAGE : FAKE_GRANULARITY, 0);
    if (!start)
        fk_die("out of addresses");
    fk_object_map(object, start, 0, object->bytes, PROT_READ | PROT_WRITE);
    FK_CENSUS.allocations++;
    return fk_area_add((fk_area){.kind = object->kind,
                                 .base = start + lead,
                                 .bytes = bytes,
                                 .lead = lead,
                                 .object = object,
                                 .context = fk_current(),
                                 .references = 1,
                                 .syncs = object->kind == FAKE_MANAGED});
}

/* The real driver packs small allocations together, so here they never start on a page. */
static int allocate(fake_kind kind, uint64_t *address, size_t bytes)
{
    FK_NEED(address && bytes, CU_INVALID_VALUE);
    FK_NEED(bytes <= fk->machine.gpu_bytes, CU_OUT_OF_MEMORY);
    size_t lead = bytes <= SMALL ? SMALL_LEAD : 0;
    fk_object *object = fk_object_make(kind, kind == FAKE_MANAGED ? -1 : fk_current()->gpu,
                                       fk_round_up(lead + bytes, FK_GPU_PAGE));
    FK_NEED(object, CU_OUT_OF_MEMORY);
    *address = map_whole(object, lead, bytes)->base;
    return 0;
}

int cuMemAlloc(uint64_t *address, size_t bytes)
{
    FK_CALL(cuMemAlloc, FK_CONTEXT);
    return allocate(FAKE_MALLOC, address, bytes);
}

int cuMemAllocManaged(uint64_t *address, size_t bytes, unsigned flags)
{
    FK_CALL(cuMemAllocManaged, FK_CONTEXT);
    FK_NEED(flags == CU_ATTACH_GLOBAL || flags == 2, CU_INVALID_VALUE);
    return allocate(FAKE_MANAGED, address, bytes);
}

static void discard(fk_area *area)
{
    if (area->object)
        munmap((void *)(area->base - area->lead), area->object->bytes);
    else if (area->ours)
        munmap((void *)area->base, area->bytes);
    fk_area_remove(area);
}

void fk_free_areas_of(const fk_context *context)
{
    for (fk_area *area = fk_me.areas, *next; area; area = next) {
        next = area->next;
        if (area->context == context)
            discard(area);
    }
}

static fk_area *allocation_at(uint64_t address, bool imported)
{
    fk_area *area = fk_area_at(address);
    return area && area->base == address && area->object && !area->handle &&
                   area->imported == imported
               ? area
               : NULL;
}

int cuMemFree(uint64_t address)
{
    FK_CALL(cuMemFree, FK_RELEASES);
    if (!address)
        return 0;
    fk_area *area = allocation_at(address, false);
    FK_NEED(area, CU_INVALID_VALUE);
    fk_drain(area->context);
    FK_NEED(area = allocation_at(address, false), CU_INVALID_VALUE);
    fk_sweep();
    for (int seat = 0; seat < FK_PROCESSES; seat++)
        if (seat != fk_me.seat && area->object->holds[seat] && !fk_nested)
            fk_violate("cuMemFree: another process still has the memory at %p open",
                       (void *)address);
    FK_CENSUS.allocations--;
    discard(area);
    return 0;
}

int cuMemGetInfo(size_t *left, size_t *total)
{
    FK_CALL(cuMemGetInfo, FK_CONTEXT);
    if (left)
        *left = fk_bytes_free(fk_current()->gpu);
    if (total)
        *total = fk->machine.gpu_bytes;
    return 0;
}

int cuIpcGetMemHandle(cu_ipc_handle *handle, uint64_t address)
{
    FK_CALL(cuIpcGetMemHandle, FK_CONTEXT);
    const fk_area *area = fk_area_at(address);
    FK_NEED(handle && area && area->kind == FAKE_MALLOC && !area->imported, CU_INVALID_VALUE);
    memset(handle, 0, sizeof *handle);
    ipc_handle ours = {fk->identity, area->object->serial, area->bytes, area->lead,
                       fk_index(area->object)};
    memcpy(handle, &ours, offsetof(ipc_handle, index) + sizeof ours.index);
    return 0;
}

int cuIpcOpenMemHandle(uint64_t *address, cu_ipc_handle handle, unsigned flags)
{
    FK_CALL(cuIpcOpenMemHandle, FK_CONTEXT);
    ipc_handle ours;
    memcpy(&ours, &handle, sizeof ours);
    FK_NEED(address && flags <= CU_IPC_ENABLE_PEERS && ours.machine == fk->identity &&
                (unsigned)ours.index < FK_OBJECTS,
            CU_INVALID_VALUE);
    fk_sweep();
    fk_object *object = &fk->objects[ours.index];
    FK_NEED(object->serial == ours.serial, CU_INVALID_VALUE);
    FK_NEED(object->gpu / FAKE_HOST_GPUS == fk_place.host, CU_INVALID_HANDLE);
    FK_NEED(object->maker != fk_me.serial, CU_INVALID_CONTEXT);
    FK_NEED(fk_can_reach(fk_current()->gpu, object->gpu), CU_NO_PEER_ACCESS);
    FK_NEED(flags || object->gpu == fk_current()->gpu, CU_INVALID_VALUE);
    fk_area *area = fk_me.areas;
    while (area && (area->object != object || area->context != fk_current()))
        area = area->next;
    if (area) {
        area->references++;
        FK_CENSUS.allocations++;
    } else {
        fk_hold(object);
        area = map_whole(object, ours.lead, ours.bytes);
        area->imported = true;
    }
    *address = area->base;
    return 0;
}

int cuIpcCloseMemHandle(uint64_t address)
{
    FK_CALL(cuIpcCloseMemHandle, FK_CONTEXT | FK_RELEASES);
    fk_drain(fk_current());
    fk_area *area = allocation_at(address, true);
    FK_NEED(area, CU_INVALID_VALUE);
    FK_CENSUS.allocations--;
    if (--area->references == 0)
        discard(area);
    return 0;
}

static void add_host(void *base, size_t bytes, bool ours)
{
    fk_area_add((fk_area){.kind = FAKE_HOST,
                          .base = (uint64_t)base,
                          .bytes = bytes,
                          .context = fk_current(),
                          .ours = ours});
}

int cuMemHostRegister(void *base, size_t bytes, unsigned flags)
{
    FK_CALL(cuMemHostRegister, FK_CONTEXT);
    uint64_t start = (uint64_t)base, lead = start % (size_t)getpagesize();
    FK_NEED(base && bytes && flags < 16, CU_INVALID_VALUE);
    FK_NEED(!(flags & CU_REGISTER_IO && fk->machine.no_io_memory), CU_NOT_PERMITTED);
    for (const fk_area *area = fk_me.areas; area; area = area->next)
        if (area->base < start + bytes && start < area->base + area->bytes)
            return area->kind == FAKE_HOST && !area->ours ? CU_ALREADY_REGISTERED
                                                          : CU_INVALID_VALUE;
    FK_NEED(msync((void *)(start - lead), lead + bytes, MS_ASYNC) == 0, CU_INVALID_VALUE);
    add_host(base, bytes, false);
    FK_CENSUS.registrations++;
    return 0;
}

static int remove_host(void *base, bool ours)
{
    fk_area *area = NULL;
    /* Another thread may remove it during the wait. */
    for (int pass = 0; pass < 2; pass++) {
        if (pass)
            fk_drain(NULL);
        area = fk_area_at((uint64_t)base);
        FK_NEED(area && area->kind == FAKE_HOST, ours ? CU_INVALID_VALUE : CU_NOT_REGISTERED);
        FK_NEED(area->base == (uint64_t)base && area->ours == ours, CU_INVALID_VALUE);
    }
    if (!ours && msync((char *)base - area->base % (size_t)getpagesize(), 1, MS_ASYNC) != 0)
        fk_violate("the host memory at %p was unmapped while it was registered", base);
    discard(area);
    --*(ours ? &FK_CENSUS.allocations : &FK_CENSUS.registrations);
    return 0;
}

int cuMemHostUnregister(void *base)
{
    FK_CALL(cuMemHostUnregister, FK_RELEASES);
    return remove_host(base, false);
}

int cuMemHostAlloc(void **base, size_t bytes, unsigned flags)
{
    FK_CALL(cuMemHostAlloc, FK_CONTEXT);
    FK_NEED(base && bytes && flags < 8, CU_INVALID_VALUE);
    void *made = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    FK_NEED(made != MAP_FAILED, CU_OUT_OF_MEMORY);
    add_host(*base = made, bytes, true);
    FK_CENSUS.allocations++;
    return 0;
}

int cuMemFreeHost(void *base)
{
    FK_CALL(cuMemFreeHost, FK_RELEASES);
    return remove_host(base, true);
}

int cuMemHostGetDevicePointer(uint64_t *address, void *base, unsigned flags)
{
    FK_CALL(cuMemHostGetDevicePointer, FK_CONTEXT);
    const fk_area *area = fk_area_at((uint64_t)base);
    FK_NEED(address && !flags && area && area->kind == FAKE_HOST, CU_INVALID_VALUE);
    *address = (uint64_t)base;
    return 0;
}
