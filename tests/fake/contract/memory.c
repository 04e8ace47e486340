/* cuMemAlloc and its kin, registered host memory, and IPC. */
#include "contract.h"

#include <sys/mman.h>
#include <unistd.h>

static void check_range(uint64_t inside, uint64_t base, size_t bytes)
{
    uint64_t found_base = 0;
    size_t found_bytes = 0;
    GOOD(cu.MemGetAddressRange(&found_base, &found_bytes, inside));
    WANT(0, found_base - base);
    WANT(bytes, found_bytes);
}

static void managed_memory(void)
{
    uint64_t base;
    cu_ipc_handle ipc;
    WANT(CU_INVALID_VALUE, cu.MemAllocManaged(&base, 4096, 0));
    MUST(cu.MemAllocManaged(&base, 4096, CU_ATTACH_GLOBAL));
    pointer found = pointer_at(base);
    WANT(CU_TYPE_DEVICE, found.type);
    WANT(1, found.managed);
    WANT(0, found.ipc);
    WANT(1, found.syncs);
    check_range(base + 8, base, 4096);
    WANT(CU_INVALID_VALUE, cu.IpcGetMemHandle(&ipc, base));
    poke(base, 5);
    WANT(5, *(uint64_t *)base);
    GOOD(cu.MemFree(base));
}

static void allocations(const test_rank *me)
{
    uint64_t base, other, word;
    size_t left, total, bytes;
    unsigned one = 1;
    (void)me;
    enter(0);
    GOOD(cu.MemGetInfo(&left, &total));
    TRUE(left > 0 && left <= total);
    WANT(CU_INVALID_VALUE, cu.MemAlloc(&base, 0));
    WANT(CU_OUT_OF_MEMORY, cu.MemAlloc(&base, 2 * total));
    MUST(cu.MemAlloc(&base, 1000));
    MUST(cu.MemAlloc(&other, 3 * UNIT + 8));
    WANT(0, base % 512);
    WANT(0, other % UNIT);
    check_range(base + 999, base, 1000);
    check_range(other + UNIT, other, 3 * UNIT + 8);
    WANT(CU_NOT_FOUND, cu.MemGetAddressRange(&word, &bytes, base + 1000));
    WANT(CU_NOT_FOUND, cu.MemGetAddressRange(&word, &bytes, (uint64_t)&word));

    pointer found = pointer_at(base + 8), unknown = pointer_at((uint64_t)&word);
    WANT(CU_TYPE_DEVICE, found.type);
    WANT(0, found.managed);
    WANT(1, found.ipc);
    WANT(0, found.device);
    WANT(0, found.syncs);
    TRUE(found.id == pointer_at(base).id && found.id != pointer_at(other).id);
    WANT(0, unknown.type | unknown.managed | unknown.ipc | unknown.id);
    WANT(-2, unknown.device);
    WANT(CU_INVALID_VALUE, cu.PointerGetAttributes(1, &(int){999}, &(void *){&word}, base));
    GOOD(cu.PointerSetAttribute(&one, CU_POINTER_SYNC_MEMOPS, base + 8));
    WANT(1, pointer_at(base).syncs);
    WANT(0, pointer_at(other).syncs);
    WANT(CU_INVALID_VALUE, cu.PointerSetAttribute(&one, CU_POINTER_TYPE, base));
    WANT(CU_INVALID_VALUE, cu.PointerSetAttribute(&one, CU_POINTER_SYNC_MEMOPS, (uint64_t)&word));
    WANT(CU_INVALID_VALUE, cu.MemRetainAllocationHandle(&word, (void *)other));
    WANT(CU_INVALID_VALUE, cu.MemcpyDtoH(&word, base + 996, 8));

    GOOD(cu.MemFree(0));
    WANT(CU_INVALID_VALUE, cu.MemFree(base + 8));
    GOOD(cu.MemFree(base));
    WANT(CU_INVALID_VALUE, cu.MemFree(base));
    WANT(0, pointer_at(base).type);
    MUST(cu.MemAlloc(&base, 1000));
    TRUE(pointer_at(base).id != found.id);
    managed_memory();
}

void allocations_have_bounds_and_attributes(void)
{
    run_on_each(1, allocations);
}

static void allocated_host_memory(void)
{
    void *base;
    MUST(cu.MemHostAlloc(&base, 4096, 0));
    WANT(CU_TYPE_HOST, pointer_at((uint64_t)base).type);
    WANT(CU_INVALID_VALUE, cu.MemHostRegister(base, 4096, 0));
    WANT(CU_INVALID_VALUE, cu.MemHostUnregister(base));
    GOOD(cu.MemFreeHost(base));
    WANT(CU_INVALID_VALUE, cu.MemFreeHost(base));
}

static void registering(const test_rank *me)
{
    const unsigned flags = CU_REGISTER_PORTABLE | CU_REGISTER_MAPPED;
    const size_t page = (size_t)getpagesize();
    uint64_t address = 0;
    (void)me;
    enter(0);
    char *base = mmap(NULL, 5 * page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(base != MAP_FAILED && munmap(base + 4 * page, page) == 0);
    WANT(CU_INVALID_VALUE, cu.MemHostRegister(base + 3 * page, 2 * page, flags));
    WANT(CU_INVALID_VALUE, cu.MemHostRegister(base, 0, flags));
    WANT(CU_INVALID_VALUE, cu.MemHostRegister(NULL, page, flags));
    WANT(CU_INVALID_VALUE, cu.MemHostRegister(base, page, 1U << 10));
    WANT(CU_INVALID_VALUE, cu.MemHostGetDevicePointer(&address, base, 0));
    WANT(CU_NOT_REGISTERED, cu.MemHostUnregister(base));
    MUST(cu.MemHostRegister(base + 100, page, flags));
    WANT(CU_ALREADY_REGISTERED, cu.MemHostRegister(base + 100, page, flags));
    WANT(CU_ALREADY_REGISTERED, cu.MemHostRegister(base + page, page, flags));
    /* Two ranges may share a page. */
    GOOD(cu.MemHostRegister(base + 100 + page, 50, flags));
    GOOD(cu.MemHostUnregister(base + 100 + page));
    WANT(CU_TYPE_HOST, pointer_at((uint64_t)base + 100).type);
    WANT(0, pointer_at((uint64_t)base + 100).ipc);
    WANT(0, pointer_at((uint64_t)base + 99).type);
    GOOD(cu.MemHostGetDevicePointer(&address, base + 200, 0));
    WANT(200, address - (uint64_t)base);
    WANT(CU_INVALID_VALUE, cu.MemHostGetDevicePointer(&address, base + 200, 1));
    WANT(CU_INVALID_VALUE, cu.MemHostUnregister(base + 200));
    WANT(CU_INVALID_VALUE, cu.MemFreeHost(base + 100));
    GOOD(cu.MemHostUnregister(base + 100));
    WANT(CU_NOT_REGISTERED, cu.MemHostUnregister(base + 100));
    MUST(cu.MemAlloc(&address, UNIT));
    WANT(CU_INVALID_VALUE, cu.MemHostRegister((void *)address, page, flags));
    allocated_host_memory();
}

void host_memory_is_registered_once(void)
{
    run_on_each(1, registering);
}

static void lend(const test_rank *me)
{
    uint64_t first, base, opened;
    cu_ipc_handle ipc;
    MUST(cu.MemAlloc(&first, 1000));
    MUST(cu.MemAlloc(&base, 1000));
    poke(base, 11);
    WANT(CU_INVALID_VALUE, cu.IpcGetMemHandle(&ipc, (uint64_t)&ipc));
    WANT(CU_INVALID_VALUE, cu.IpcGetMemHandle(&ipc, map(create(0, UNIT, CU_HANDLE_FD), UNIT, 0)));
    /* Any address stands for its whole allocation. */
    MUST(cu.IpcGetMemHandle(&ipc, base + 256));
    WANT(CU_INVALID_CONTEXT, cu.IpcOpenMemHandle(&opened, ipc, CU_IPC_ENABLE_PEERS));
    WANT(CU_INVALID_VALUE, cu.IpcCloseMemHandle(base));
    tell(me, &ipc, sizeof ipc, -1);
    meet(me);
    WANT(22, peek(base + 8));
    GOOD(cu.MemFree(base));
    GOOD(cu.MemFree(first));
    meet(me);
    meet(me);
}

static void borrow(const test_rank *me)
{
    uint64_t base, again = 0;
    cu_ipc_handle ipc = {{0}}, onward;
    WANT(CU_INVALID_VALUE, cu.IpcOpenMemHandle(&base, ipc, CU_IPC_ENABLE_PEERS));
    hear(me, &ipc, sizeof ipc, NULL);
    WANT(CU_INVALID_VALUE, cu.IpcOpenMemHandle(&base, ipc, 2));
    MUST(cu.IpcOpenMemHandle(&base, ipc, CU_IPC_ENABLE_PEERS));
    GOOD(cu.IpcOpenMemHandle(&again, ipc, CU_IPC_ENABLE_PEERS));
    TRUE(again == base);
    GOOD(cu.IpcCloseMemHandle(base));
    WANT(11, peek(base));
    poke(base + 8, 22);
    check_range(base + 8, base, 1000);
    WANT(CU_TYPE_DEVICE, pointer_at(base).type);
    WANT(0, pointer_at(base).ipc);
    WANT(CU_INVALID_VALUE, cu.IpcGetMemHandle(&onward, base));
    GOOD(cu.IpcCloseMemHandle(base));
    WANT(CU_INVALID_VALUE, cu.IpcCloseMemHandle(base));
    meet(me);
    meet(me);
    WANT(CU_INVALID_VALUE, cu.IpcOpenMemHandle(&base, ipc, CU_IPC_ENABLE_PEERS));
    meet(me);
}

static void ipc_rank(const test_rank *me)
{
    enter(0);
    (me->process == 0 ? lend : borrow)(me);
}

void ipc_handles_open_elsewhere(void)
{
    run_on_each(2, ipc_rank);
}
