/* The addresses that the driver knows, what it says of them, and second mappings. */
#include "inside.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define UNUSED (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)
#define NO_ORDINAL (-2)

/* A range of fake_hold. It outlives its area only on a lenient machine. */
typedef struct pin {
    struct pin *next;
    void *held;
    size_t bytes;
    uint64_t area;
    fk_object *object;
} pin;

static pin *pins;

/* No better aligned than was asked, so that a caller who needs more finds out every time. */
uint64_t fk_reserve(size_t bytes, size_t alignment, uint64_t hint)
{
    if (hint && hint % alignment == 0) {
        void *wished = mmap((void *)hint, bytes, PROT_NONE, UNUSED, -1, 0);
        if (wished == (void *)hint)
            return hint;
        if (wished != MAP_FAILED)
            munmap(wished, bytes);
    }
    size_t span = bytes + 3 * alignment;
    char *start = span > bytes ? mmap(NULL, span, PROT_NONE, UNUSED, -1, 0) : MAP_FAILED;
    if (start == MAP_FAILED)
        return 0;
    size_t lead = fk_round_up((uint64_t)start, 2 * alignment) + alignment - (uint64_t)start;
    munmap(start, lead);
    munmap(start + lead + bytes, span - lead - bytes);
    return (uint64_t)start + lead;
}

fk_area *fk_area_add(fk_area area)
{
    area.next = fk_me.areas;
    area.id = ++fk->serials;
    fk_me.areas = fk_new(sizeof area);
    *fk_me.areas = area;
    return fk_me.areas;
}

void fk_area_remove(fk_area *area)
{
    for (const pin *each = pins; each; each = each->next)
        if (each->area == area->id)
            fk_violate("the memory at %p went while it was pinned; unpin it first",
                       (void *)area->base);
    fk_area **link = &fk_me.areas;
    while (*link != area)
        link = &(*link)->next;
    *link = area->next;
    while (area->aliases) {
        fk_alias *alias = area->aliases;
        area->aliases = alias->next;
        munmap(alias->base, alias->bytes);
        free(alias);
    }
    if (area->object)
        fk_drop(area->object);
    fk->epoch++;
    free(area);
}

static fk_area *find(uint64_t address, bool reservation)
{
    fk_area *area = fk_me.areas;
    while (area &&
           (address - area->base >= area->bytes || (area->kind == FAKE_UNKNOWN) != reservation))
        area = area->next;
    return area;
}

fk_area *fk_area_at(uint64_t address)
{
    return find(address, false);
}

fk_area *fk_reservation_at(uint64_t address)
{
    return find(address, true);
}

bool fk_can_copy(const fk_context *context, uint64_t address, size_t bytes, bool write)
{
    for (uint64_t end = address + bytes; address < end;) {
        const fk_area *area = fk_area_at(address);
        if (!area)
            return false;
        if (area->kind == FAKE_MULTICAST)
            return !fk_violate("an ordinary access to the multicast address %p", (void *)address);
        if (area->kind != FAKE_VMM)
            return end - area->base <= area->bytes;
        if (!((write ? area->writers : area->readers) >> fk_ordinal(context) & 1))
            return false;
        address = area->base + area->bytes;
    }
    return true;
}

static int ordinal_of(const fk_area *area)
{
    if (area->context)
        return fk_ordinal(area->context);
    int ordinal = area->object ? fk_ordinal_of(area->object->gpu) : -1;
    return ordinal >= 0 ? ordinal : 0;
}

static int answer(const fk_area *area, int attribute, void *value)
{
    fake_kind kind = area ? area->kind : FAKE_UNKNOWN;
    switch (attribute) {
    case CU_POINTER_TYPE:
        *(unsigned *)value = !area ? 0 : kind == FAKE_HOST ? CU_TYPE_HOST : CU_TYPE_DEVICE;
        return 0;
    case CU_POINTER_MANAGED:
        *(unsigned *)value = kind == FAKE_MANAGED;
        return 0;
    case CU_POINTER_IPC:
        *(bool *)value = kind == FAKE_MALLOC && !area->imported;
        return 0;
    case CU_POINTER_SYNC_MEMOPS:
        *(unsigned *)value = area && area->syncs;
        return 0;
    case CU_POINTER_ORDINAL:
        *(int *)value = area ? ordinal_of(area) : NO_ORDINAL;
        return 0;
    case CU_POINTER_BUFFER_ID:
        *(uint64_t *)value = area ? area->id : 0;
        return 0;
    default:
        FK_NEED(attribute > 0 && attribute < 32, CU_INVALID_VALUE);
        fk_die("pointer attribute %d is not modelled; add it to areas.c", attribute);
    }
}

int cuPointerGetAttributes(unsigned count, int *attributes, void **values, uint64_t address)
{
    FK_CALL(cuPointerGetAttributes, 0);
    FK_NEED(count && attributes && values, CU_INVALID_VALUE);
    for (unsigned i = 0; i < count; i++)
        FK_TRY(answer(fk_area_at(address), attributes[i], values[i]));
    return 0;
}

int cuPointerSetAttribute(const void *value, int attribute, uint64_t address)
{
    FK_CALL(cuPointerSetAttribute, 0);
    fk_area *area = fk_area_at(address);
    FK_NEED(value && attribute == CU_POINTER_SYNC_MEMOPS && area, CU_INVALID_VALUE);
    FK_NEED(!area->handle, CU_NOT_SUPPORTED);
    area->syncs = *(const unsigned *)value != 0;
    return 0;
}

int cuMemGetAddressRange(uint64_t *base, size_t *bytes, uint64_t address)
{
    FK_CALL(cuMemGetAddressRange, FK_CONTEXT);
    const fk_area *area = fk_area_at(address);
    FK_NEED(area, CU_NOT_FOUND);
    if (base)
        *base = area->base;
    if (bytes)
        *bytes = area->bytes;
    return 0;
}

/* The end of the pages of this process's own GPU memory that hold the address, or 0. */
static uint64_t end_of_exportable(uint64_t address)
{
    for (const fk_area *area = fk_me.areas; area; area = area->next) {
        uint64_t end = fk_round_up(area->base + area->bytes, (size_t)getpagesize());
        uint64_t start = area->base - area->base % (size_t)getpagesize();
        if ((area->kind == FAKE_VMM || (area->kind == FAKE_MALLOC && !area->imported)) &&
            address >= start && address < end)
            return end;
    }
    return 0;
}

/* The buffer is a file of the range's size. It holds only the address, for the software NIC. */
int cuMemGetHandleForAddressRange(void *handle, uint64_t address, size_t bytes, int type,
                                  uint64_t flags)
{
    FK_CALL(cuMemGetHandleForAddressRange, FK_CONTEXT);
    FK_NEED(!fk->machine.no_dmabuf, CU_NOT_SUPPORTED);
    FK_NEED(handle && bytes && (address | bytes) % (size_t)getpagesize() == 0 &&
                type == CU_RANGE_DMA_BUF && !flags,
            CU_INVALID_VALUE);
    for (uint64_t at = address; at - address < bytes;)
        FK_NEED(at = end_of_exportable(at), CU_INVALID_VALUE);
    int fd = memfd_create("fake-dmabuf", MFD_CLOEXEC);
    FK_NEED(fd >= 0, CU_OPERATING_SYSTEM);
    if (ftruncate(fd, (off_t)bytes) != 0 || pwrite(fd, &address, sizeof address, 0) < 0)
        fk_die("cannot make a DMA-BUF");
    *(int *)handle = fd;
    return 0;
}

fake_range fake_describe(uint64_t address)
{
    FK_LOCK();
    const fk_area *area = fk_area_at(address);
    if (!area)
        return (fake_range){0};
    return (fake_range){.kind = area->kind,
                        .base = area->base,
                        .bytes = area->bytes,
                        .imported = area->imported,
                        .rdma_capable = area->object && area->object->rdma_capable,
                        .pointer_syncs = area->syncs,
                        .context_syncs =
                            fk_me.contexts[ordinal_of(area)].flags & CU_CONTEXT_SYNC_MEMOPS};
}

void *fake_hold(uint64_t address, size_t bytes)
{
    FK_LOCK();
    if (!bytes || (address | bytes) % (size_t)getpagesize())
        return NULL;
    for (const fk_area *area = fk_me.areas; area; area = area->next) {
        size_t offset = address - (area->base - area->lead);
        if (!area->object || area->kind == FAKE_MULTICAST || offset >= area->object->bytes ||
            bytes > area->object->bytes - offset)
            continue;
        pin *made = fk_new(sizeof *made);
        *made = (pin){pins, fk_object_map(area->object, 0, offset, bytes, PROT_READ | PROT_WRITE),
                      bytes, area->id, area->object};
        pins = made;
        fk_hold(area->object);
        FK_CENSUS.pins++;
        return made->held;
    }
    return NULL;
}

void fake_unhold(void *held)
{
    FK_LOCK();
    pin **link = &pins;
    while (*link && (*link)->held != held)
        link = &(*link)->next;
    pin *found = *link;
    if (!found)
        fk_die("fake_unhold: %p is not held", held);
    *link = found->next;
    munmap(held, found->bytes);
    fk_drop(found->object);
    FK_CENSUS.pins--;
    free(found);
}
