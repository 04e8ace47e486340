/* Starting, devices, contexts, and NVML. */
#include "contract.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void in_forked_child(const test_rank *me)
{
    int count;
    (void)me;
    WANT(CU_NOT_INITIALIZED, cu.Init(0));
    WANT(CU_NOT_INITIALIZED, cu.DeviceGetCount(&count));
}

static void before_init(const test_rank *me)
{
    int number = 0;
    uint64_t address;
    const char *name = "";
    (void)me;
    WANT(CU_NOT_INITIALIZED, cu.DeviceGetCount(&number));
    WANT(CU_NOT_INITIALIZED, cu.CtxGetDevice(&number));
    WANT(CU_NOT_INITIALIZED, cu.MemAlloc(&address, 8));
    WANT(CU_NOT_INITIALIZED, cu.MemAddressReserve(&address, UNIT, 0, 0, 0));
    GOOD(cu.DriverGetVersion(&number));
    TRUE(number >= 12010);
    GOOD(cu.GetErrorName(CU_NOT_PERMITTED, &name));
    WANT(0, strcmp(name, "CUDA_ERROR_NOT_PERMITTED"));
    WANT(CU_INVALID_VALUE, cu.GetErrorName(12345, &name));
    TRUE(!name);
    start();
    WANT(CU_INVALID_VALUE, cu.Init(1));
    GOOD(cu.Init(0));
    test_ranks(1, 1, in_forked_child, NULL);
}

void nothing_works_before_init_or_after_fork(void)
{
    run_on_each(1, before_init);
}

static void uuid_text(int device, char text[48])
{
    unsigned char uuid[16];
    MUST(cu.DeviceGetUuid(uuid, device));
    int length = sprintf(text, "GPU");
    for (int i = 0; i < 16; i++)
        length += sprintf(text + length, 0x551 >> i & 1 ? "-%02x" : "%02x", uuid[i]);
}

/* Few wrong uses: the real driver does not survive every bad argument of these calls. */
static void ask_devices(void)
{
    int count, value = -1;
    char text[64] = "";
    MUST(cu.DeviceGetCount(&count));
    GOOD(cu.DeviceGet(&value, count - 1));
    WANT(count - 1, value);
    WANT(CU_INVALID_DEVICE, cu.DeviceGet(&value, count));
    WANT(CU_INVALID_DEVICE, cu.DeviceGet(&value, -1));
    WANT(CU_INVALID_DEVICE, cu.DeviceGetAttribute(&value, CU_MAJOR, count));
    WANT(CU_INVALID_VALUE, cu.DeviceGetAttribute(&value, 9999, 0));
    TRUE(attribute(CU_MAJOR, 0) >= 7 && attribute(CU_MINOR, 0) >= 0);
    TRUE(attribute(CU_MULTIPROCESSORS, 0) > 0);
    TRUE(attribute(CU_HAS_VMM, 0) && attribute(CU_HAS_DESCRIPTORS, 0));
    GOOD(cu.DeviceGetName(text, sizeof text, 0));
    TRUE(strlen(text) > 3);
    GOOD(cu.DeviceGetPCIBusId(text, sizeof text, 0));
    TRUE(strlen(text) == 12 && text[4] == ':' && text[7] == ':' && text[10] == '.');
    GOOD(cu.DeviceCanAccessPeer(&value, 0, 0));
    WANT(0, value);
}

static void devices(const test_rank *me)
{
    char last[48], list[128], seen[48];
    int count;
    if (me->process == 0) {
        start();
        MUST(cu.DeviceGetCount(&count));
        uuid_text(count - 1, last);
        tell(me, last, sizeof last, -1);
        ask_devices();
    } else {
        hear(me, last, sizeof last, NULL);
        snprintf(list, sizeof list, "%s,-1,0", last);
        setenv("CUDA_VISIBLE_DEVICES", list, 1);
        MUST(cu.Init(0));
        GOOD(cu.DeviceGetCount(&count));
        WANT(1, count);
        uuid_text(0, seen);
        WANT(0, strcmp(seen, last));
    }
}

static void no_devices(const test_rank *me)
{
    (void)me;
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    WANT(CU_NO_DEVICE, cu.Init(0));
}

void devices_answer_and_can_be_hidden(void)
{
    run_on_each(2, devices);
    run_on_each(1, no_devices);
}

static void *without_context(void *unused)
{
    int number;
    unsigned flags;
    uint64_t address;
    size_t left, total;
    void *handle;
    static char page[4096];
    WANT(CU_INVALID_CONTEXT, cu.CtxGetDevice(&number));
    WANT(CU_INVALID_CONTEXT, cu.CtxPopCurrent(&handle));
    WANT(CU_INVALID_CONTEXT, cu.CtxGetFlags(&flags));
    WANT(CU_INVALID_CONTEXT, cu.CtxSetFlags(0));
    WANT(CU_INVALID_CONTEXT, cu.CtxSynchronize());
    WANT(CU_INVALID_CONTEXT, cu.MemAlloc(&address, 8));
    WANT(CU_INVALID_CONTEXT, cu.MemGetInfo(&left, &total));
    WANT(CU_INVALID_CONTEXT, cu.MemHostRegister(page, sizeof page, 0));
    WANT(CU_INVALID_CONTEXT, cu.StreamCreate(&handle, 0));
    WANT(CU_INVALID_CONTEXT, cu.StreamSynchronize(NULL));
    WANT(CU_INVALID_CONTEXT, cu.ModuleLoadData(&handle, plain_image));
    GOOD(cu.CtxGetCurrent(&handle));
    TRUE(!handle);
    /* Virtual memory needs none. */
    uint64_t memory = create(0, UNIT, CU_HANDLE_FD);
    unmap(map(memory, UNIT, 0), UNIT);
    GOOD(cu.MemRelease(memory));
    return unused;
}

/* Things that were made with a context, used by a thread that has none. */
static void use_without_context(void *context)
{
    static char page[4096];
    uint64_t address, word;
    size_t bytes;
    void *stream, *module, *kernel = load_kernel(plain_image, "store", &module);
    cu_ipc_handle ipc;
    MUST(cu.MemAlloc(&address, 8));
    MUST(cu.StreamCreate(&stream, CU_NON_BLOCKING));
    MUST(cu.MemHostRegister(page, sizeof page, CU_REGISTER_MAPPED));
    GOOD(cu.CtxSetCurrent(NULL));
    WANT(CU_TYPE_DEVICE, pointer_at(address).type);
    GOOD(cu.PointerSetAttribute(&(unsigned){1}, CU_POINTER_SYNC_MEMOPS, address));
    WANT(CU_INVALID_CONTEXT, cu.MemGetAddressRange(&word, &bytes, address));
    WANT(CU_INVALID_CONTEXT, cu.IpcGetMemHandle(&ipc, address));
    WANT(CU_INVALID_CONTEXT, cu.MemHostGetDevicePointer(&word, page, 0));
    WANT(CU_INVALID_CONTEXT, cu.MemcpyDtoH(&word, address, 8));
    GOOD(cu.MemcpyHtoDAsync(address, page, 8, stream));
    GOOD(cu.MemcpyDtoHAsync(page, address, 8, stream));
    GOOD(cu.MemsetD8Async(address, 0, 8, stream));
    GOOD(cu.StreamWriteValue64(stream, address, 1, 0));
    GOOD(launch(kernel, stream, address, 1));
    GOOD(cu.ModuleGetFunction(&kernel, module, "store"));
    GOOD(cu.StreamSynchronize(stream));
    GOOD(cu.StreamQuery(stream));
    GOOD(cu.StreamDestroy(stream));
    GOOD(cu.MemHostUnregister(page));
    GOOD(cu.ModuleUnload(module));
    GOOD(cu.MemFree(address));
    GOOD(cu.CtxSetCurrent(context));
}

static void set_flags_and_modes(void)
{
    unsigned flags = 0;
    int mode = CU_CAPTURE_RELAXED;
    GOOD(cu.CtxGetFlags(&flags));
    WANT(CU_CONTEXT_MAP_HOST, flags);
    GOOD(cu.CtxSetFlags(flags | CU_CONTEXT_SYNC_MEMOPS));
    GOOD(cu.CtxGetFlags(&flags));
    WANT(CU_CONTEXT_MAP_HOST | CU_CONTEXT_SYNC_MEMOPS, flags);
    WANT(CU_INVALID_VALUE, cu.CtxSetFlags(1U << 20));
    GOOD(cu.ThreadExchangeStreamCaptureMode(&mode));
    WANT(0, mode);
    GOOD(cu.ThreadExchangeStreamCaptureMode(&mode));
    WANT(CU_CAPTURE_RELAXED, mode);
}

static void enable_peers(void *context)
{
    int count, can = 0;
    void *peer;
    WANT(CU_NO_PEER_ACCESS, cu.CtxEnablePeerAccess(context, 0));
    MUST(cu.DeviceGetCount(&count));
    if (count < 2 || cu.DeviceCanAccessPeer(&can, 0, 1) != 0 || !can)
        return;
    MUST(cu.DevicePrimaryCtxRetain(&peer, 1));
    WANT(CU_INVALID_VALUE, cu.CtxEnablePeerAccess(peer, 1));
    GOOD(cu.CtxEnablePeerAccess(peer, 0));
    WANT(CU_PEER_ALREADY_ENABLED, cu.CtxEnablePeerAccess(peer, 0));
    GOOD(cu.DevicePrimaryCtxRelease(1));
}

static void contexts(const test_rank *me)
{
    void *context = enter(0), *again;
    int device = -1;
    uint64_t address;
    pthread_t thread;
    (void)me;
    CHECK(pthread_create(&thread, NULL, without_context, NULL) == 0);
    pthread_join(thread, NULL);
    use_without_context(context);
    WANT(CU_INVALID_DEVICE, cu.DevicePrimaryCtxRetain(&again, 99));
    GOOD(cu.DevicePrimaryCtxRetain(&again, 0));
    TRUE(again == context);
    WANT(CU_INVALID_VALUE, cu.CtxPushCurrent(NULL));
    GOOD(cu.CtxPushCurrent(context));
    GOOD(cu.CtxPopCurrent(&again));
    TRUE(again == context);
    GOOD(cu.CtxGetDevice(&device));
    WANT(0, device);
    set_flags_and_modes();
    enable_peers(context);

    /* The last release takes allocations with it, but not virtual memory. */
    uint64_t base = map(create(0, UNIT, 0), UNIT, 0);
    poke(base, 77);
    GOOD(cu.DevicePrimaryCtxRelease(0));
    GOOD(cu.MemAlloc(&address, 8));
    GOOD(cu.DevicePrimaryCtxRelease(0));
    WANT(0, pointer_at(address).type);
    WANT(CU_CONTEXT_DESTROYED, cu.MemAlloc(&address, 8));
    WANT(CU_INVALID_CONTEXT, cu.DevicePrimaryCtxRelease(0));
    TRUE(enter(0) == context);
    WANT(77, peek(base));
}

void contexts_stack_and_count(void)
{
    run_on_each(1, contexts);
}

typedef struct nvml_table {
    WF_NVML_FUNCTIONS(WF_CU_MEMBER)
    WF_NVML_RECENT_FUNCTIONS(WF_CU_MEMBER)
} nvml_table;

#define ENTRY(name, suffix, parameters) {"nvml" #name suffix, offsetof(nvml_table, name)},

static void nvml_rank(const test_rank *me)
{
    static const wf_symbol symbols[] = {WF_NVML_FUNCTIONS(ENTRY)
                                            WF_NVML_RECENT_FUNCTIONS(ENTRY){0}};
    nvml_table nvml;
    char uuid[48];
    int status = -1, count, atomics = -1;
    void *device, *peer, *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    (void)me;
    start();
    if (!library || wf_load_symbols(library, symbols, &nvml))
        test_skip("there is no recent NVML");
    uuid_text(0, uuid);
    WANT(NVML_UNINITIALIZED, nvml.DeviceGetHandleByUUID(uuid, &device));
    MUST(nvml.Init());
    GOOD(nvml.Init());
    GOOD(nvml.Shutdown());
    WANT(NVML_NOT_FOUND,
         nvml.DeviceGetHandleByUUID("GPU-00000000-0000-0000-0000-000000000001", &device));
    MUST(nvml.DeviceGetHandleByUUID(uuid, &device));
    GOOD(nvml.DeviceGetP2PStatus(device, device, NVML_P2P_WRITE, &status));
    MUST(cu.DeviceGetCount(&count));
    if (count == 1) {
        WANT(NVML_P2P_NOT_SUPPORTED, status);
    } else {
        uuid_text(1, uuid);
        MUST(nvml.DeviceGetHandleByUUID(uuid, &peer));
        GOOD(cu.DeviceGetP2PAttribute(&atomics, CU_P2P_ATOMICS, 0, 1));
        GOOD(nvml.DeviceGetP2PStatus(device, peer, NVML_P2P_ATOMICS, &status));
        WANT(atomics, status == NVML_P2P_OK);
    }
    nvml_fabric fabric = {0};
    WANT(NVML_VERSION_MISMATCH, nvml.DeviceGetGpuFabricInfoV(device, &fabric));
    fabric.version = NVML_FABRIC_VERSION;
    GOOD(nvml.DeviceGetGpuFabricInfoV(device, &fabric));
    TRUE(fabric.state <= NVML_FABRIC_COMPLETED);
    GOOD(nvml.Shutdown());
    WANT(NVML_UNINITIALIZED, nvml.DeviceGetP2PStatus(device, device, NVML_P2P_WRITE, &status));
    WANT(NVML_UNINITIALIZED, nvml.Shutdown());
}

void nvml_knows_the_gpus(void)
{
    run_on_each(1, nvml_rank);
}
