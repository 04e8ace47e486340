#include "gpu/hip.h"

#include "base/host.h"
#include "base/platform.h"
#include "base/symbols.h"
#include "gpu/hip_api.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define MOST_SCOPES 16

typedef struct functions {
    WF_HIP_FUNCTIONS(WF_CU_MEMBER)
    const char *(*GetErrorName)(int);
} functions;

static functions hip;
static int version;

/* Since HIP 7, the program's next hipGetLastError would give an error that Weft has expected. */
static int expected(int result)
{
    if (result)
        hip.GetLastError();
    return result;
}

static int get_error_name(int result, const char **name)
{
    *name = hip.GetErrorName(result);
    return 0;
}

/* ---- Contexts. HIP has only a current device, so a context is its number plus one. ---- */

static _Thread_local struct {
    int depth;
    int devices[MOST_SCOPES]; /* to go back to, or -1 where it has not changed */
} scopes;

static int device_of(const void *context)
{
    return (int)(uintptr_t)context - 1;
}

static int retain_context(void **context, int device)
{
    *context = (void *)((uintptr_t)device + 1);
    return 0;
}

static int release_context(int device)
{
    (void)device;
    return 0;
}

static int push_context(void *context)
{
    int before, device = device_of(context);
    int result = scopes.depth < MOST_SCOPES ? wf_cu.CtxGetDevice(&before) : CU_ILLEGAL_STATE;
    if (result == 0 && before != device)
        result = hip.SetDevice(device);
    if (result == 0)
        scopes.devices[scopes.depth++] = before != device ? before : -1;
    return result;
}

static int pop_context(void **context)
{
    int before = scopes.devices[--scopes.depth];
    *context = NULL;
    return before < 0 ? 0 : hip.SetDevice(before);
}

static int enable_peer(void *context, unsigned flags)
{
    return expected(hip.DeviceEnablePeerAccess(device_of(context), flags));
}

/* ---- Devices ---- */

/* In the others, what comes over PCIe may linger in the host data path, unseen by kernels. */
static bool needs_flush(const hip_properties *facts)
{
    return strncmp(facts->architecture, "gfx90a", 6) != 0 &&
           strncmp(facts->architecture, "gfx94", 5) != 0;
}

static int get_attribute(int *value, int attribute, int device)
{
    hip_properties facts;
    int result = hip.GetDeviceProperties(&facts, device);
    if (result)
        return result;
    *value = attribute == CU_MAJOR             ? facts.major
             : attribute == CU_MINOR           ? facts.minor
             : attribute == CU_MULTIPROCESSORS ? facts.multiprocessors
             : attribute == CU_NIC_ORDERING    ? (needs_flush(&facts) ? 0 : CU_FLUSH_TO_OWNER)
             : attribute == CU_HAS_DMA_BUF     ? wf_cu.MemGetHandleForAddressRange != NULL
                                               : attribute == CU_HAS_STREAM_WRITES;
    return 0;
}

static int get_name(char *name, int bytes, int device)
{
    hip_properties facts;
    int result = hip.GetDeviceProperties(&facts, device);
    if (result == 0)
        snprintf(name, (size_t)bytes, "%s", facts.name[0] ? facts.name : "AMD GPU");
    return result;
}

/* Sixteen hexadecimal digits. All GPUs without a serial number say "XX", so those get their place
 * on the bus, and the start of the host's boot id. */
static int get_uuid(void *uuid, int device)
{
    char text[17] = "", bus[32];
    int result = hip.DeviceGetUuid(text, device);
    if (result == 0 && strspn(text, "0123456789abcdefABCDEF") < 16 &&
        (result = wf_cu.DeviceGetPCIBusId(bus, sizeof bus, device)) == 0) {
        memcpy(text, wf_this_host().boot, 16);
        for (size_t i = 0; bus[i]; i++)
            text[i % 16] = (char)(text[i % 16] ^ bus[i] << 1);
    }
    memcpy(uuid, text, 16);
    return result;
}

static int get_link_attribute(int *value, int attribute, int device, int peer)
{
    return attribute == CU_P2P_ATOMICS
               ? expected(hip.DeviceGetP2PAttribute(value, HIP_P2P_ATOMICS, device, peer))
               : CU_NOT_SUPPORTED;
}

/* ---- Memory ---- */

/* Only this kind is coherent with peers, NICs and copies while a kernel runs. Where a GPU has none,
 * some versions succeed, with a null pointer. */
static int allocate(uint64_t *address, size_t bytes)
{
    *address = 0;
    int result = hip.ExtMallocWithFlags(address, bytes, HIP_FINE_GRAINED);
    return result || *address ? result : CU_OUT_OF_MEMORY;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the table's type has it so. */
static int describe_pointer(unsigned count, int *attributes, void **values, uint64_t address)
{
    hip_pointer found = {0};
    int result = expected(hip.PointerGetAttributes(&found, address));
    if (result)
        return result;
    bool on_gpu = found.managed || found.type == HIP_TYPE_HOST(version) + 1;
    int type = on_gpu ? CU_TYPE_DEVICE : found.type == HIP_TYPE_HOST(version) ? CU_TYPE_HOST : 0;
    for (unsigned i = 0; i < count; i++)
        *(int *)values[i] = attributes[i] == CU_POINTER_TYPE      ? type
                            : attributes[i] == CU_POINTER_MANAGED ? found.managed
                            : attributes[i] == CU_POINTER_ORDINAL ? found.device
                            : attributes[i] == CU_POINTER_IPC     ? on_gpu && !found.managed
                                                                  : 0;
    return 0;
}

static int set_pointer_attribute(const void *value, int attribute, uint64_t address)
{
    (void)value;
    (void)attribute;
    (void)address;
    return CU_NOT_SUPPORTED;
}

/* No memory counts as virtual. */
static int retain_allocation(uint64_t *handle, void *address)
{
    (void)address;
    *handle = 0;
    return CU_NOT_SUPPORTED;
}

static int open_handle(uint64_t *address, cu_ipc_handle handle, unsigned flags)
{
    (void)flags;
    return hip.IpcOpenMemHandle(address, handle, HIP_IPC_FLAGS(version));
}

/* ---- The table ---- */

/* The driver's name, what stands in for it, and the call of HIP's that can fail in there. */
#define ADAPTED(X)                                                             \
    X(GetErrorName, get_error_name, GetErrorName)                              \
    X(DevicePrimaryCtxRetain, retain_context, SetDevice)                       \
    X(DevicePrimaryCtxRelease, release_context, SetDevice)                     \
    X(CtxPushCurrent, push_context, SetDevice)                                 \
    X(CtxPopCurrent, pop_context, SetDevice)                                   \
    X(CtxEnablePeerAccess, enable_peer, DeviceEnablePeerAccess)                \
    X(DeviceGetAttribute, get_attribute, GetDeviceProperties)                  \
    X(DeviceGetName, get_name, GetDeviceProperties)                            \
    X(DeviceGetUuid, get_uuid, DeviceGetUuid)                                  \
    X(DeviceGetP2PAttribute, get_link_attribute, DeviceGetP2PAttribute)        \
    X(MemAlloc, allocate, ExtMallocWithFlags)                                  \
    X(PointerGetAttributes, describe_pointer, PointerGetAttributes)            \
    X(PointerSetAttribute, set_pointer_attribute, PointerSetAttribute)         \
    X(MemRetainAllocationHandle, retain_allocation, MemRetainAllocationHandle) \
    X(IpcOpenMemHandle, open_handle, IpcOpenMemHandle)

#define SAME(ours, theirs) {"hip" #theirs, offsetof(wf_driver, ours)},
#define OTHER(name, suffix, parameters) {"hip" #name, offsetof(functions, name)},
#define ADAPT(ours, function, theirs) table->ours = function;

weft_status wf_hip_fill(void *library, wf_driver *table)
{
    static const wf_symbol same[] = {WF_HIP_SAME_FUNCTIONS(SAME){0}};
    static const wf_symbol others[] = {WF_HIP_FUNCTIONS(OTHER) OTHER(GetErrorName, , ){0}};
    static const wf_symbol since_6[] = {
        {"hipGetDevicePropertiesR0000", offsetof(functions, GetDeviceProperties)}, {0}};
    static const wf_symbol since_7[] = {
        SAME(MemGetHandleForAddressRange, MemGetHandleForAddressRange){0}};
    const char *missing = wf_load_symbols(library, same, table);
    if (missing || (missing = wf_load_symbols(library, others, &hip)))
        return wf_fail(WEFT_NO_DRIVER, "libamdhip64.so lacks %s; update ROCm", missing);
    wf_load_symbols(library, since_6, &hip);
    wf_load_symbols(library, since_7, table);
    /* Without a GPU this may fail, and then so does hipInit, which says why. */
    if (table->DriverGetVersion(&version) != 0 && table->Init(0) == 0)
        return wf_fail(WEFT_NO_DRIVER, "hipRuntimeGetVersion failed; install ROCm again");
    if (version && (version < HIP_OLDEST || version >= HIP_TOO_NEW))
        return wf_fail(WEFT_NO_DRIVER, "this is HIP %d.%d; install a version from 5.2 to 7",
                       version / HIP_MAJOR_STEP, version % HIP_MAJOR_STEP / HIP_MINOR_STEP);
    ADAPTED(ADAPT)
    table->amd = true;
    return WEFT_OK;
}

#define NAMES(ours, theirs) {"cu" #ours, "hip" #theirs},
#define ADAPTED_NAMES(ours, function, theirs) NAMES(ours, theirs)

const char *wf_hip_call_name(const char *call)
{
    static const char *const names[][2] = {WF_HIP_SAME_FUNCTIONS(NAMES) ADAPTED(
        ADAPTED_NAMES) NAMES(MemGetHandleForAddressRange, MemGetHandleForAddressRange)};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(call, names[i][0]) == 0)
            return names[i][1];
    return call;
}

/* ---- The host data path ---- */

/* From the properties, since hipDeviceGetAttribute would write a pointer into an int. */
weft_status wf_hip_find_hdp(wf_gpu *gpu)
{
    hip_properties facts;
    WF_TRY(
        wf_driver_status("hipGetDeviceProperties", hip.GetDeviceProperties(&facts, gpu->device)));
    gpu->hdp = needs_flush(&facts) ? facts.hdp : NULL;
    return WEFT_OK;
}

/* The write is posted, and only the read's answer shows that it has been carried out. */
void wf_hip_flush(const wf_gpu *gpu)
{
    wf_device_full_fence();
    __atomic_store_n((volatile uint32_t *)gpu->hdp, 1, __ATOMIC_RELAXED);
    wf_device_full_fence();
    (void)__atomic_load_n((volatile uint32_t *)gpu->hdp, __ATOMIC_RELAXED);
    wf_device_load_fence();
}

/* A peer's stores over PCIe pass the host data path too, and no kernel flushes that before a
 * signal. Each GPU answers for its own. PCIe also has no atomic and, or and xor. */
wf_link wf_hip_link(const wf_gpu *gpu, int peer, wf_link link)
{
    uint32_t type = 0, hops;
    bool xgmi = peer >= 0 &&
                expected(hip.ExtGetLinkTypeAndHopCount(gpu->device, peer, &type, &hops)) == 0 &&
                type == HIP_XGMI;
    if (xgmi || (link.known && !link.access))
        return link;
    link.atomics = false;
    return wf_gpu_has(gpu, CU_NIC_ORDERING) ? link : (wf_link){.known = true, .gap = WF_GAP_HDP};
}

weft_status wf_hip_architecture(int device, char name[16])
{
    hip_properties facts;
    WF_TRY(wf_driver_status("hipGetDeviceProperties", hip.GetDeviceProperties(&facts, device)));
    /* Features follow a colon. */
    snprintf(name, 16, "%.*s", (int)strcspn(facts.architecture, ":"), facts.architecture);
    return WEFT_OK;
}
