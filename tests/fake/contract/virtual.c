/* Virtual memory, and sharing it by descriptors and fabric handles. */
#include "contract.h"

#include <fcntl.h>
#include <unistd.h>

static void creating(void)
{
    uint64_t handle;
    size_t unit = 0, left, total;
    const cu_allocation good = properties_of(0, CU_HANDLE_FD);
    cu_allocation given = good;
    for (int option = 0; option <= CU_GRANULARITY_RECOMMENDED; option++) {
        GOOD(cu.MemGetAllocationGranularity(&unit, &good, option));
        WANT(UNIT, unit);
    }
    WANT(CU_INVALID_VALUE, cu.MemGetAllocationGranularity(&unit, &good, 2));
    WANT(CU_INVALID_VALUE, cu.MemCreate(&handle, 0, &good, 0));
    WANT(CU_INVALID_VALUE, cu.MemCreate(&handle, UNIT + 4096, &good, 0));
    WANT(CU_INVALID_VALUE, cu.MemCreate(&handle, UNIT, &good, 1));
    MUST(cu.MemGetInfo(&left, &total));
    WANT(CU_OUT_OF_MEMORY, cu.MemCreate(&handle, total / UNIT * 2 * UNIT, &good, 0));
    given.type = 0;
    WANT(CU_INVALID_VALUE, cu.MemCreate(&handle, UNIT, &given, 0));
    given = properties_of(99, 0);
    WANT(CU_INVALID_DEVICE, cu.MemCreate(&handle, UNIT, &given, 0));
    given = properties_of(0, 2); /* a handle of Windows */
    WANT(CU_INVALID_VALUE, cu.MemCreate(&handle, UNIT, &given, 0));
    given = good;
    given.rdma_capable = (unsigned char)attribute(CU_HAS_RDMA_VMM, 0);
    MUST(cu.MemCreate(&handle, UNIT, &given, 0));
    cu_allocation found = {0};
    GOOD(cu.MemGetAllocationPropertiesFromHandle(&found, handle));
    WANT(CU_ALLOCATION_PINNED, found.type);
    WANT(CU_HANDLE_FD, found.handle_types);
    WANT(CU_ON_DEVICE, found.location.type);
    WANT(0, found.location.id);
    WANT(given.rdma_capable, found.rdma_capable);
    GOOD(cu.MemRelease(handle));
    WANT(CU_INVALID_VALUE, cu.MemRelease(0));
}

static void reserving(void)
{
    uint64_t base, again = 0, word;
    size_t bytes;
    WANT(CU_INVALID_VALUE, cu.MemAddressReserve(&base, 0, 0, 0, 0));
    WANT(CU_INVALID_VALUE, cu.MemAddressReserve(&base, 65536, 0, 0, 0));
    WANT(CU_INVALID_VALUE, cu.MemAddressReserve(&base, UNIT, 3 * UNIT, 0, 0));
    WANT(CU_INVALID_VALUE, cu.MemAddressReserve(&base, UNIT, 0, 0, 1));
    WANT(CU_INVALID_VALUE, cu.MemAddressReserve(&base, UNIT, 0, UNIT + 100, 0));
    WANT(CU_OUT_OF_MEMORY, cu.MemAddressReserve(&base, (size_t)1 << 60, 0, 0, 0));
    MUST(cu.MemAddressReserve(&base, 2 * UNIT, 16 * UNIT, 0, 0));
    WANT(0, base % (16 * UNIT));
    WANT(0, pointer_at(base).type);
    WANT(CU_NOT_FOUND, cu.MemGetAddressRange(&word, &bytes, base));
    WANT(CU_INVALID_VALUE, cu.MemRetainAllocationHandle(&word, (void *)base));
    WANT(CU_INVALID_VALUE, allow(base, UNIT, 0, CU_READ_WRITE));
    /* A hint that cannot be followed is no error. */
    GOOD(cu.MemAddressReserve(&again, UNIT, 0, base, 0));
    TRUE(again != base);
    WANT(CU_INVALID_VALUE, cu.MemAddressFree(base, UNIT));
    WANT(CU_INVALID_VALUE, cu.MemAddressFree(base + UNIT, UNIT));
    GOOD(cu.MemAddressFree(base, 2 * UNIT));
    WANT(CU_INVALID_VALUE, cu.MemAddressFree(base, 2 * UNIT));
}

/* The error of a map, which is undone if it works. */
static int try_map(uint64_t at, size_t bytes, size_t offset, uint64_t handle, uint64_t flags)
{
    int error = cu.MemMap(at, bytes, offset, handle, flags);
    if (!error)
        GOOD(cu.MemUnmap(at, bytes));
    return error;
}

static uint64_t access_at(uint64_t address)
{
    uint64_t flags = 99;
    GOOD(cu.MemGetAccess(&flags, &(cu_location){CU_ON_DEVICE, 0}, address));
    return flags;
}

/* Two units and one are mapped, and the fourth is not. */
static void granting(uint64_t base)
{
    uint64_t word = 0;
    WANT(0, access_at(base));
    WANT(CU_TYPE_DEVICE, pointer_at(base).type);
    WANT(CU_INVALID_VALUE, allow(base, 4 * UNIT, 0, CU_READ_WRITE));
    WANT(CU_INVALID_VALUE, allow(base, UNIT, 0, CU_READ_WRITE));
    WANT(CU_INVALID_VALUE, allow(base + UNIT, 2 * UNIT, 0, CU_READ_WRITE));
    WANT(CU_INVALID_VALUE, allow(base, 2 * UNIT, 99, CU_READ_WRITE));
    WANT(CU_INVALID_VALUE, allow(base, 2 * UNIT, 0, 2));
    GOOD(allow(base, 3 * UNIT, 0, CU_READ_WRITE));
    WANT(CU_READ_WRITE, access_at(base + 2 * UNIT));
    poke(base + 2 * UNIT - 4, 0x123456789);
    WANT(0x123456789, peek(base + 2 * UNIT - 4));
    WANT(CU_INVALID_VALUE, cu.MemcpyDtoH(&word, base + 3 * UNIT - 4, 8));
    GOOD(allow(base, 2 * UNIT, 0, CU_READ_ONLY));
    WANT(CU_READ_ONLY, access_at(base));
    WANT(CU_READ_WRITE, access_at(base + 2 * UNIT));
}

static void mapping(void)
{
    uint64_t base, start = 0, two = create(0, 2 * UNIT, 0), one = create(0, UNIT, 0);
    size_t bytes = 0;
    MUST(cu.MemAddressReserve(&base, 4 * UNIT, 0, 0, 0));
    WANT(CU_INVALID_VALUE, try_map(base, 2 * UNIT, 0, two, 1));
    WANT(CU_INVALID_VALUE, try_map(base + 4096, 2 * UNIT, 0, two, 0));
    WANT(CU_INVALID_VALUE, try_map(base, 0, 0, two, 0));
    WANT(CU_NOT_SUPPORTED, try_map(base, 4096, 0, two, 0));

    WANT(CU_NOT_SUPPORTED, try_map(base, UNIT, UNIT, two, 0));
    WANT(CU_NOT_SUPPORTED, try_map(base, UNIT, 0, two, 0));
    WANT(CU_NOT_SUPPORTED, try_map(base, 3 * UNIT, 0, two, 0));
    GOOD(cu.MemUnmap(base, UNIT));
    MUST(cu.MemMap(base, 2 * UNIT, 0, two, 0));
    WANT(CU_INVALID_VALUE, try_map(base + UNIT, UNIT, 0, one, 0));
    MUST(cu.MemMap(base + 2 * UNIT, UNIT, 0, one, 0));
    granting(base);

    GOOD(cu.MemGetAddressRange(&start, &bytes, base + 2 * UNIT + 8));
    WANT(2 * UNIT, start - base);
    WANT(UNIT, bytes);
    WANT(0, pointer_at(base).ipc | pointer_at(base).managed);
    TRUE(pointer_at(base).id != pointer_at(start).id);
    WANT(CU_NOT_SUPPORTED, cu.PointerSetAttribute(&(unsigned){1}, CU_POINTER_SYNC_MEMOPS, base));
    WANT(CU_INVALID_VALUE, cu.MemAddressFree(base, 4 * UNIT));
    WANT(CU_INVALID_VALUE, cu.MemUnmap(base, UNIT));
    WANT(CU_INVALID_VALUE, cu.MemUnmap(base + UNIT, 2 * UNIT));
    GOOD(cu.MemUnmap(base, 3 * UNIT));
    /* A new mapping starts with no access. */
    MUST(cu.MemMap(base, UNIT, 0, one, 0));
    WANT(0, access_at(base));
    GOOD(cu.MemUnmap(base, 4 * UNIT));
    WANT(0, pointer_at(base).type);
    GOOD(cu.MemAddressFree(base, 4 * UNIT));
}

static void without_access(void)
{
    uint64_t base = map(create(0, UNIT, 0), UNIT, 0), word = 0;
    GOOD(allow(base, UNIT, 0, 0));
    WANT(CU_INVALID_VALUE, cu.MemcpyDtoH(&word, base, 8));
    WANT(CU_INVALID_VALUE, cu.MemFree(base));
}

static void arguments(const test_rank *me)
{
    (void)me;
    enter(0);
    creating();
    reserving();
    mapping();
    without_access();
}

void virtual_memory_checks_its_arguments(void)
{
    run_on_each(1, arguments);
}

/* Large enough to tell from what else the driver takes meanwhile. */
#define LARGE (128 * UNIT)

static size_t bytes_free(void)
{
    size_t left, total;
    MUST(cu.MemGetInfo(&left, &total));
    return left;
}

static bool is_in_use(size_t free_before)
{
    return bytes_free() + LARGE / 2 < free_before;
}

static void lifetimes(const test_rank *me)
{
    (void)me;
    enter(0);
    size_t before = bytes_free();
    uint64_t handle = create(0, LARGE, CU_HANDLE_FD), retained = 0;
    uint64_t base = map(handle, LARGE, 0), twin = map(handle, LARGE, 0);
    int fd = -1;
    poke(base + UNIT, 31);
    WANT(31, peek(twin + UNIT));
    unmap(twin, LARGE);
    GOOD(cu.MemRelease(handle));
    TRUE(is_in_use(before));
    MUST(cu.MemRetainAllocationHandle(&retained, (void *)(base + UNIT + 8)));
    TRUE(retained == handle);
    unmap(base, LARGE);
    TRUE(is_in_use(before));
    MUST(cu.MemExportToShareableHandle(&fd, retained, CU_HANDLE_FD, 0));
    GOOD(cu.MemRelease(retained));
    TRUE(is_in_use(before));
    MUST(cu.MemImportFromShareableHandle(&handle, (void *)(intptr_t)fd, CU_HANDLE_FD));
    MUST(cu.MemImportFromShareableHandle(&retained, (void *)(intptr_t)fd, CU_HANDLE_FD));
    close(fd);
    GOOD(cu.MemRelease(retained));
    base = map(handle, LARGE, 0);
    WANT(31, peek(base + UNIT));
    unmap(base, LARGE);
    TRUE(is_in_use(before));
    GOOD(cu.MemRelease(handle));
    TRUE(!is_in_use(before));
}

void virtual_memory_lives_while_anything_has_it(void)
{
    run_on_each(1, lifetimes);
}

static void export_descriptor(const test_rank *me)
{
    uint64_t handle = create(0, 2 * UNIT, CU_HANDLE_FD), base = map(handle, 2 * UNIT, 0);
    cu_fabric_handle fabric;
    int fd = -1;
    WANT(CU_INVALID_VALUE, cu.MemExportToShareableHandle(&fd, create(0, UNIT, 0), CU_HANDLE_FD, 0));
    WANT(CU_INVALID_VALUE, cu.MemExportToShareableHandle(&fd, handle, CU_HANDLE_FD, 1));
    WANT(CU_INVALID_VALUE, cu.MemExportToShareableHandle(&fd, handle, 0, 0));
    WANT(CU_INVALID_VALUE, cu.MemExportToShareableHandle(&fabric, handle, CU_HANDLE_FABRIC, 0));
    MUST(cu.MemExportToShareableHandle(&fd, handle, CU_HANDLE_FD, 0));
    WANT(FD_CLOEXEC, fcntl(fd, F_GETFD));
    poke(base + UNIT, 41);
    tell(me, "", 1, fd);
    close(fd);
    meet(me);
    WANT(42, peek(base));
    unmap(base, 2 * UNIT);
    GOOD(cu.MemRelease(handle));
    meet(me);
}

static void import_descriptor(const test_rank *me)
{
    uint64_t handle;
    cu_allocation found = {0};
    char byte;
    int fd, onward, other = open("/dev/null", O_RDWR | O_CLOEXEC);
    hear(me, &byte, 1, &fd);
    WANT(CU_UNKNOWN,
         cu.MemImportFromShareableHandle(&handle, (void *)(intptr_t)other, CU_HANDLE_FD));
    WANT(CU_UNKNOWN, cu.MemImportFromShareableHandle(&handle, (void *)999, CU_HANDLE_FD));
    WANT(CU_INVALID_VALUE, cu.MemImportFromShareableHandle(&handle, (void *)(intptr_t)fd, 0));
    MUST(cu.MemImportFromShareableHandle(&handle, (void *)(intptr_t)fd, CU_HANDLE_FD));
    GOOD(close(fd));
    GOOD(cu.MemGetAllocationPropertiesFromHandle(&found, handle));
    WANT(0, found.handle_types);
    WANT(0, found.location.id);
    WANT(CU_INVALID_VALUE, cu.MemExportToShareableHandle(&onward, handle, CU_HANDLE_FD, 0));
    uint64_t base = map(handle, 2 * UNIT, 0);
    GOOD(cu.MemRelease(handle));
    poke(base, 42);
    meet(me);
    meet(me);
    WANT(41, peek(base + UNIT));
    unmap(base, 2 * UNIT);
}

static void descriptors(const test_rank *me)
{
    enter(0);
    (me->process == 0 ? export_descriptor : import_descriptor)(me);
}

void descriptors_carry_memory(void)
{
    run_on_each(2, descriptors);
}

static void fabric(const test_rank *me)
{
    const cu_allocation alone = properties_of(0, CU_HANDLE_FABRIC),
                        both = properties_of(0, CU_HANDLE_FABRIC | CU_HANDLE_FD);
    cu_fabric_handle shared = {{0}};
    uint64_t handle, other;
    enter(0);
    int refusal = attribute(CU_HAS_FABRIC, 0) ? CU_NOT_PERMITTED : CU_NOT_SUPPORTED;
    int error = cu.MemCreate(&handle, UNIT, &both, 0);
    if (error) {
        size_t unit;
        WANT(refusal, error);
        WANT(refusal, cu.MemCreate(&handle, UNIT, &alone, 0));
        WANT(CU_NOT_SUPPORTED, cu.MemImportFromShareableHandle(&handle, &shared, CU_HANDLE_FABRIC));
        GOOD(cu.MemGetAllocationGranularity(&unit, &alone, 0));
        return;
    }
    REFUSED(cu.MemImportFromShareableHandle(&other, &shared, CU_HANDLE_FABRIC));
    uint64_t mine = map(handle, UNIT, 0);
    MUST(cu.MemExportToShareableHandle(&shared, handle, CU_HANDLE_FABRIC, 0));
    tell(me, &shared, sizeof shared, -1);
    hear(me, &shared, sizeof shared, NULL);
    MUST(cu.MemImportFromShareableHandle(&other, &shared, CU_HANDLE_FABRIC));
    uint64_t theirs = map(other, UNIT, 0);
    poke(theirs, 50 + (uint64_t)me->process);
    meet(me);
    WANT(51 - me->process, peek(mine));
    unmap(theirs, UNIT);
    unmap(mine, UNIT);
    GOOD(cu.MemRelease(other));
    GOOD(cu.MemRelease(handle));
    meet(me);
    REFUSED(cu.MemImportFromShareableHandle(&other, &shared, CU_HANDLE_FABRIC));
}

void fabric_handles_carry_memory_or_are_refused(void)
{
    run_on_each(2, fabric);
}
