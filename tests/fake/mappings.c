/* Virtual memory's addresses: reserving, mapping, and granting access. */
#include "inside.h"

#include <sys/mman.h>

int cuMemAddressReserve(uint64_t *address, size_t bytes, size_t alignment, uint64_t hint,
                        uint64_t flags)
{
    FK_CALL(cuMemAddressReserve, 0);
    FK_NEED(address && bytes && (bytes | hint) % FAKE_GRANULARITY == 0 &&
                !(alignment & (alignment - 1)) && !flags,
            CU_INVALID_VALUE);
    uint64_t base =
        fk_reserve(bytes, alignment > FAKE_GRANULARITY ? alignment : FAKE_GRANULARITY, hint);
    FK_NEED(base, CU_OUT_OF_MEMORY);
    fk_area_add((fk_area){.base = base, .bytes = bytes});
    FK_CENSUS.reservations++;
    *address = base;
    return 0;
}

static bool any_mapped(uint64_t address, size_t bytes)
{
    for (const fk_area *area = fk_me.areas; area; area = area->next)
        if (area->handle && area->base < address + bytes && address < area->base + area->bytes)
            return true;
    return false;
}

static bool contains(const fk_area *area, uint64_t address, size_t bytes)
{
    return area && bytes <= area->base + area->bytes - address;
}

int cuMemAddressFree(uint64_t address, size_t bytes)
{
    FK_CALL(cuMemAddressFree, FK_RELEASES);
    fk_area *area = fk_reservation_at(address);
    FK_NEED(area && area->base == address && area->bytes == bytes && !any_mapped(address, bytes),
            CU_INVALID_VALUE);
    munmap((void *)address, bytes);
    fk_area_remove(area);
    FK_CENSUS.reservations--;
    return 0;
}

int cuMemMap(uint64_t address, size_t bytes, size_t offset, uint64_t value, uint64_t flags)
{
    FK_CALL(cuMemMap, 0);
    fk_handle *handle = fk_handle_of(value);
    FK_NEED(handle && bytes && address % FAKE_GRANULARITY == 0 && !flags, CU_INVALID_VALUE);
    fk_object *object = handle->object;
    FK_NEED(offset == 0 && bytes == object->bytes, CU_NOT_SUPPORTED);
    if (object->kind == FAKE_MULTICAST)
        FK_TRY(fk_multicast_before_map(object, address, bytes));
    const fk_area *reservation = fk_reservation_at(address);
    FK_NEED(reservation && !any_mapped(address, bytes) && fk_handle_of(value), CU_INVALID_VALUE);
    /* The real driver may take this, if it happens to own the addresses that follow. */
    if (!contains(reservation, address, bytes))
        return fk_violate("cuMemMap: the mapping runs past the end of its reservation");
    if (object->kind == FAKE_VMM)
        fk_object_map(object, address, 0, bytes, PROT_NONE);
    fk_hold(object);
    handle->mappings++;
    fk_area_add((fk_area){.kind = object->kind,
                          .base = address,
                          .bytes = bytes,
                          .object = object,
                          .handle = handle,
                          .imported = handle->imported});
    FK_CENSUS.mappings++;
    return 0;
}

/* One mapping or several, whole and end to end. */
static bool is_whole(uint64_t address, size_t bytes)
{
    uint64_t next = address;
    for (const fk_area *area; next - address < bytes; next += area->bytes)
        if (!(area = fk_area_at(next)) || !area->handle || area->base != next)
            return false;
    return bytes && next - address == bytes;
}

static bool cuts_a_mapping(uint64_t address)
{
    const fk_area *area = fk_area_at(address);
    return area && area->base != address;
}

/* Gaps in the range are no error. */
int cuMemUnmap(uint64_t address, size_t bytes)
{
    FK_CALL(cuMemUnmap, FK_RELEASES);
    FK_NEED(bytes && (address | bytes) % FAKE_GRANULARITY == 0 &&
                contains(fk_reservation_at(address), address, bytes) && !cuts_a_mapping(address) &&
                !cuts_a_mapping(address + bytes),
            CU_INVALID_VALUE);
    if (mmap((void *)address, bytes, PROT_NONE,
             MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED)
        fk_die("cannot unmap GPU memory");
    for (fk_area *area = fk_me.areas, *next; area; area = next) {
        fk_handle *handle = area->handle;
        next = area->next;
        if (!handle || area->base - address >= bytes)
            continue;
        if (--handle->mappings == 0 && area->kind == FAKE_MULTICAST &&
            fk_bindings_of(area->object, handle->value))
            fk_violate("cuMemUnmap: the multicast object is still bound; unbind first");
        fk_area_remove(area);
        fk_handle_settle(handle);
        FK_CENSUS.mappings--;
    }
    return 0;
}

static int check_access(const fk_area *area, const cu_access *access)
{
    FK_NEED(access->location.type == CU_ON_DEVICE &&
                (access->flags == 0 || access->flags == CU_READ_ONLY ||
                 access->flags == CU_READ_WRITE) &&
                fk_is_device(access->location.id),
            CU_INVALID_VALUE);
    int gpu = fk_me.contexts[access->location.id].gpu;
    FK_NEED(area->kind == FAKE_MULTICAST ? area->object->members >> gpu & 1
                                         : fk_can_reach(gpu, area->object->gpu),
            CU_INVALID_DEVICE);
    return 0;
}

/* The CPU's page tables cannot tell GPUs apart, so they allow what any GPU may do. */
static void set_access(fk_area *area, const cu_access *access)
{
    uint32_t bit = 1U << access->location.id;
    area->readers = access->flags ? area->readers | bit : area->readers & ~bit;
    area->writers = access->flags == CU_READ_WRITE ? area->writers | bit : area->writers & ~bit;
    if (area->kind == FAKE_VMM)
        mprotect((void *)area->base, area->bytes,
                 (area->readers ? PROT_READ : 0) | (area->writers ? PROT_WRITE : 0));
}

int cuMemSetAccess(uint64_t address, size_t bytes, const cu_access *accesses, size_t count)
{
    FK_CALL(cuMemSetAccess, 0);
    FK_NEED(accesses && count && is_whole(address, bytes), CU_INVALID_VALUE);
    for (uint64_t at = address; at < address + bytes; at += fk_area_at(at)->bytes)
        for (size_t i = 0; i < count; i++)
            FK_TRY(check_access(fk_area_at(at), &accesses[i]));
    for (uint64_t at = address; at < address + bytes; at += fk_area_at(at)->bytes)
        for (size_t i = 0; i < count; i++)
            set_access(fk_area_at(at), &accesses[i]);
    fk->epoch++;
    return 0;
}

int cuMemGetAccess(uint64_t *flags, const cu_location *location, uint64_t address)
{
    FK_CALL(cuMemGetAccess, 0);
    const fk_area *area = fk_area_at(address);
    FK_NEED(flags && location && location->type == CU_ON_DEVICE && area && area->handle,
            CU_INVALID_VALUE);
    FK_NEED(fk_is_device(location->id), CU_INVALID_DEVICE);
    *flags = area->writers >> location->id & 1 ? CU_READ_WRITE : area->readers >> location->id & 1;
    return 0;
}
