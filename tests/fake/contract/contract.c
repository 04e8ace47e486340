#include "contract.h"

#include "base/socket.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

driver cu;

static _Atomic int *mismatches;
static int ends[2];

void want(const char *file, int line, const char *text, long long got, long long wanted)
{
    if (got == wanted)
        return;
    printf("%s:%d: %s is %lld, not %lld\n", strrchr(file, '/') + 1, line, text, got, wanted);
    fflush(stdout);
    ++*mismatches;
}

#define ENTRY(name, suffix, parameters) {"cu" #name suffix, offsetof(driver, name)},

static void load(void)
{
    static const wf_symbol symbols[] = {WF_CU_FUNCTIONS(ENTRY) FAKE_CU_FUNCTIONS(
        ENTRY) WF_CU_RECENT_FUNCTIONS(ENTRY) FAKE_CU_RECENT_FUNCTIONS(ENTRY){0}};
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        test_skip("there is no NVIDIA driver");
    if (wf_load_symbols(library, symbols, &cu))
        test_skip("the driver is older than CUDA 12.1");
}

void run_on_each(int processes, void (*body)(const test_rank *))
{
    load();
    *mismatches = 0;
    for (int index = 0; bed_start(index); index++) {
        CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
        test_ranks(processes, 1, body, NULL);
        close(ends[0]);
        close(ends[1]);
    }
    CHECK_EQ(*mismatches, 0);
}

void start(void)
{
    if (cu.Init(0) != 0)
        test_skip("there is no GPU");
}

void *enter(int device)
{
    void *context;
    start();
    MUST(cu.DevicePrimaryCtxRetain(&context, device));
    MUST(cu.CtxSetCurrent(context));
    return context;
}

int attribute(int name, int device)
{
    int value = -1;
    GOOD(cu.DeviceGetAttribute(&value, name, device));
    return value;
}

void tell(const test_rank *me, const void *message, size_t bytes, int fd)
{
    CHECK_OK(wf_socket_send(ends[me->process], NULL, message, bytes, fd));
}

void hear(const test_rank *me, void *message, size_t bytes, int *fd)
{
    wf_socket_poll(ends[me->process], 20000);
    CHECK_OK(wf_socket_receive(ends[me->process], message, bytes, fd));
}

void meet(const test_rank *me)
{
    char byte = 0;
    tell(me, &byte, 1, -1);
    hear(me, &byte, 1, NULL);
}

cu_allocation properties_of(int device, int handle_types)
{
    return (cu_allocation){.type = CU_ALLOCATION_PINNED,
                           .handle_types = handle_types,
                           .location = {CU_ON_DEVICE, device}};
}

uint64_t create(int device, size_t bytes, int handle_types)
{
    uint64_t handle;
    cu_allocation properties = properties_of(device, handle_types);
    MUST(cu.MemCreate(&handle, bytes, &properties, 0));
    return handle;
}

int allow(uint64_t base, size_t bytes, int device, int flags)
{
    return cu.MemSetAccess(base, bytes, &(cu_access){{CU_ON_DEVICE, device}, flags}, 1);
}

uint64_t map(uint64_t handle, size_t bytes, int device)
{
    uint64_t base;
    MUST(cu.MemAddressReserve(&base, bytes, bytes & -bytes, 0, 0));
    MUST(cu.MemMap(base, bytes, 0, handle, 0));
    MUST(allow(base, bytes, device, CU_READ_WRITE));
    return base;
}

void unmap(uint64_t base, size_t bytes)
{
    GOOD(cu.MemUnmap(base, bytes));
    GOOD(cu.MemAddressFree(base, bytes));
}

uint64_t peek(uint64_t address)
{
    uint64_t value = 0;
    GOOD(cu.MemcpyDtoH(&value, address, sizeof value));
    return value;
}

void poke(uint64_t address, uint64_t value)
{
    GOOD(cu.MemcpyHtoD(address, &value, sizeof value));
    GOOD(cu.StreamSynchronize(NULL));
}

void *load_kernel(const void *image, const char *name, void **module)
{
    void *kernel;
    MUST(cu.ModuleLoadData(module, image));
    MUST(cu.ModuleGetFunction(&kernel, *module, name));
    return kernel;
}

int launch(void *kernel, void *stream, uint64_t first, uint64_t second)
{
    return cu.LaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&first, &second}, NULL);
}

pointer pointer_at(uint64_t address)
{
    pointer found = {0};
    int names[] = {CU_POINTER_TYPE,        CU_POINTER_MANAGED, CU_POINTER_IPC,
                   CU_POINTER_SYNC_MEMOPS, CU_POINTER_ORDINAL, CU_POINTER_BUFFER_ID};
    void *values[] = {&found.type,  &found.managed, &found.ipc,
                      &found.syncs, &found.device,  &found.id};
    GOOD(cu.PointerGetAttributes(COUNT(names), names, values, address));
    return found;
}

#define LIST(name) CASE(name),

int main(int argc, char **argv)
{
    static const test_case cases[] = {CONTRACTS(LIST)};
    mismatches =
        mmap(NULL, sizeof *mismatches, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return mismatches == MAP_FAILED || test_main(argc, argv, cases, COUNT(cases));
}
