/* The part of the CUDA driver's API that Weft uses, declared here and loaded at run time. On AMD
 * GPUs, hip.c fills the same table. */
#ifndef WF_GPU_DRIVER_H
#define WF_GPU_DRIVER_H

#include "base/error.h"

typedef struct cu_location {
    int type;
    int id;
} cu_location;

typedef struct cu_allocation {
    int type;
    int handle_types;
    cu_location location;
    void *win32;
    unsigned char compression, rdma_capable;
    unsigned short usage;
    unsigned char reserved[4];
} cu_allocation;

typedef struct cu_access {
    cu_location location;
    int flags;
} cu_access;

typedef struct cu_ipc_handle {
    char bytes[64];
} cu_ipc_handle;

typedef struct cu_fabric_handle {
    unsigned char bytes[64];
} cu_fabric_handle;

typedef struct cu_multicast {
    unsigned devices;
    size_t bytes;
    uint64_t handle_types;
    uint64_t flags;
} cu_multicast;

/* Our name, the driver's name, and its value. A test compares these with cuda.h. */
#define WF_CU_CONSTANTS(X)                                                               \
    X(CU_INVALID_VALUE, CUDA_ERROR_INVALID_VALUE, 1)                                     \
    X(CU_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                                     \
    X(CU_NO_BINARY, CUDA_ERROR_NO_BINARY_FOR_GPU, 209)                                   \
    X(CU_NOT_READY, CUDA_ERROR_NOT_READY, 600)                                           \
    X(CU_ILLEGAL_STATE, CUDA_ERROR_ILLEGAL_STATE, 401)                                   \
    X(CU_NOT_PERMITTED, CUDA_ERROR_NOT_PERMITTED, 800)                                   \
    X(CU_NOT_SUPPORTED, CUDA_ERROR_NOT_SUPPORTED, 801)                                   \
    X(CU_SYSTEM_NOT_READY, CUDA_ERROR_SYSTEM_NOT_READY, 802)                             \
    X(CU_PEER_ALREADY_ENABLED, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, 704)              \
    X(CU_MULTIPROCESSORS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                  \
    X(CU_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                        \
    X(CU_MPS_ENABLED, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, 133)                              \
    X(CU_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                        \
    X(CU_HAS_VMM, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 102)          \
    X(CU_HAS_RDMA_VMM, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, 110) \
    X(CU_NIC_FLUSHES, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS, 117)     \
    X(CU_NIC_ORDERING, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING, 118)         \
    X(CU_FLUSH_BY_HOST, CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST, 1)                  \
    X(CU_FLUSH_THIS_CONTEXT, CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX, 0)      \
    X(CU_FLUSH_TO_OWNER, CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER, 100)                  \
    X(CU_HAS_STREAM_WRITES, CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS, 122)      \
    X(CU_HAS_DMA_BUF, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, 124)                        \
    X(CU_RANGE_DMA_BUF, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 1)                          \
    X(CU_HAS_FABRIC, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED, 128)              \
    X(CU_HAS_MULTICAST, CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED, 132)                    \
    X(CU_POINTER_SYNC_MEMOPS, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, 6)                       \
    X(CU_POINTER_BUFFER_ID, CU_POINTER_ATTRIBUTE_BUFFER_ID, 7)                           \
    X(CU_CONTEXT_SYNC_MEMOPS, CU_CTX_SYNC_MEMOPS, 0x80)                                  \
    X(CU_P2P_ATOMICS, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED, 3)                \
    X(CU_POINTER_TYPE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                              \
    X(CU_POINTER_MANAGED, CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                            \
    X(CU_POINTER_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                        \
    X(CU_POINTER_IPC, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, 10)               \
    X(CU_TYPE_HOST, CU_MEMORYTYPE_HOST, 1)                                               \
    X(CU_TYPE_DEVICE, CU_MEMORYTYPE_DEVICE, 2)                                           \
    X(CU_ALLOCATION_PINNED, CU_MEM_ALLOCATION_TYPE_PINNED, 1)                            \
    X(CU_HANDLE_FD, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 1)                         \
    X(CU_HANDLE_FABRIC, CU_MEM_HANDLE_TYPE_FABRIC, 8)                                    \
    X(CU_MULTICAST_MINIMUM, CU_MULTICAST_GRANULARITY_MINIMUM, 0)                         \
    X(CU_ON_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE, 1)                                      \
    X(CU_READ_WRITE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3)                              \
    X(CU_GRANULARITY_RECOMMENDED, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED, 1)               \
    X(CU_REGISTER_PORTABLE, CU_MEMHOSTREGISTER_PORTABLE, 1)                              \
    X(CU_REGISTER_MAPPED, CU_MEMHOSTREGISTER_DEVICEMAP, 2)                               \
    X(CU_REGISTER_IO, CU_MEMHOSTREGISTER_IOMEMORY, 4)                                    \
    X(CU_IPC_ENABLE_PEERS, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)                        \
    X(CU_STACK_OF_FUNCTION, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, 3)                       \
    X(CU_STACK_LIMIT, CU_LIMIT_STACK_SIZE, 0)                                            \
    X(CU_NON_BLOCKING, CU_STREAM_NON_BLOCKING, 1)                                        \
    X(CU_LAUNCH_EARLY, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)         \
    X(CU_CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED, 2)

#define WF_CU_ENUMERATOR(ours, theirs, value) ours = (value),
enum {
    WF_CU_CONSTANTS(WF_CU_ENUMERATOR)
};

typedef struct cu_launch_attribute {
    int id;
    union {
        int value;
        uint64_t unused[8];
    };
} cu_launch_attribute;

typedef struct cu_launch {
    unsigned blocks[3], threads[3], shared_bytes;
    void *stream;
    cu_launch_attribute *attributes;
    unsigned attribute_count;
} cu_launch;

/* The function, the suffix of its symbol, and its parameters. */
/* clang-format off */
#define WF_CU_FUNCTIONS(X) \
    X(Init, "", (unsigned)) \
    X(GetErrorName, "", (int, const char **)) \
    X(DeviceGetCount, "", (int *)) \
    X(DriverGetVersion, "", (int *)) \
    X(DeviceGetName, "", (char *, int, int)) \
    X(DeviceGet, "", (int *, int)) \
    X(DeviceGetAttribute, "", (int *, int, int)) \
    X(DeviceGetUuid, "_v2", (void *, int)) \
    X(DeviceGetPCIBusId, "", (char *, int, int)) \
    X(DeviceCanAccessPeer, "", (int *, int, int)) \
    X(DeviceGetP2PAttribute, "", (int *, int, int, int)) \
    X(DevicePrimaryCtxRetain, "", (void **, int)) \
    X(DevicePrimaryCtxRelease, "_v2", (int)) \
    X(CtxGetDevice, "", (int *)) \
    X(CtxPushCurrent, "_v2", (void *)) \
    X(CtxPopCurrent, "_v2", (void **)) \
    X(CtxSynchronize, "", (void)) \
    X(CtxEnablePeerAccess, "", (void *, unsigned)) \
    X(ThreadExchangeStreamCaptureMode, "", (int *)) \
    X(PointerGetAttributes, "", (unsigned, int *, void **, uint64_t)) \
    X(PointerSetAttribute, "", (const void *, int, uint64_t)) \
    X(MemAlloc, "_v2", (uint64_t *, size_t)) \
    X(MemGetInfo, "_v2", (size_t *, size_t *)) \
    X(MemFree, "_v2", (uint64_t)) \
    X(MemGetAddressRange, "_v2", (uint64_t *, size_t *, uint64_t)) \
    X(MemHostRegister, "_v2", (void *, size_t, unsigned)) \
    X(MemHostUnregister, "", (void *)) \
    X(MemHostGetDevicePointer, "_v2", (uint64_t *, void *, unsigned)) \
    X(MemGetAllocationGranularity, "", (size_t *, const cu_allocation *, int)) \
    X(MemAddressReserve, "", (uint64_t *, size_t, size_t, uint64_t, uint64_t)) \
    X(MemAddressFree, "", (uint64_t, size_t)) \
    X(MemCreate, "", (uint64_t *, size_t, const cu_allocation *, uint64_t)) \
    X(MemRelease, "", (uint64_t)) \
    X(MemMap, "", (uint64_t, size_t, size_t, uint64_t, uint64_t)) \
    X(MemUnmap, "", (uint64_t, size_t)) \
    X(MemSetAccess, "", (uint64_t, size_t, const cu_access *, size_t)) \
    X(MemExportToShareableHandle, "", (void *, uint64_t, int, uint64_t)) \
    X(MemImportFromShareableHandle, "", (uint64_t *, void *, int)) \
    X(MemRetainAllocationHandle, "", (uint64_t *, void *)) \
    X(MemGetAllocationPropertiesFromHandle, "", (cu_allocation *, uint64_t)) \
    X(IpcGetMemHandle, "", (cu_ipc_handle *, uint64_t)) \
    X(IpcOpenMemHandle, "_v2", (uint64_t *, cu_ipc_handle, unsigned)) \
    X(IpcCloseMemHandle, "", (uint64_t)) \
    X(StreamCreate, "", (void **, unsigned)) \
    X(StreamDestroy, "_v2", (void *)) \
    X(StreamQuery, "", (void *)) \
    X(StreamSynchronize, "", (void *)) \
    X(StreamWriteValue64, "_v2", (void *, uint64_t, uint64_t, unsigned)) \
    X(MemcpyHtoDAsync, "_v2", (uint64_t, const void *, size_t, void *)) \
    X(MemcpyDtoHAsync, "_v2", (void *, uint64_t, size_t, void *)) \
    X(MemcpyDtoDAsync, "_v2", (uint64_t, uint64_t, size_t, void *)) \
    X(MemsetD8Async, "", (uint64_t, unsigned char, size_t, void *)) \
    X(ModuleLoadData, "", (void **, const void *)) \
    X(ModuleGetFunction, "", (void **, void *, const char *)) \
    X(ModuleUnload, "", (void *)) \
    X(LaunchKernel, "", (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
                         unsigned, void *, void **, void **))

/* Drivers before CUDA 12.1 lack these. Test `wf_cu.recent` first. */
#define WF_CU_RECENT_FUNCTIONS(X) \
    X(CtxGetFlags, "", (unsigned *)) \
    X(CtxSetFlags, "", (unsigned)) \
    X(FlushGPUDirectRDMAWrites, "", (int, int)) \
    X(MulticastGetGranularity, "", (size_t *, const cu_multicast *, int)) \
    X(MulticastCreate, "", (uint64_t *, const cu_multicast *)) \
    X(MulticastAddDevice, "", (uint64_t, int)) \
    X(MulticastBindMem, "", (uint64_t, size_t, uint64_t, size_t, size_t, uint64_t)) \
    X(MulticastUnbind, "", (uint64_t, int, size_t, size_t))

/* Each is null if the driver lacks it. */
#define WF_CU_OPTIONAL_FUNCTIONS(X) \
    X(MemGetHandleForAddressRange, "", (void *, uint64_t, size_t, int, uint64_t)) \
    X(FuncGetAttribute, "", (int *, int, void *)) \
    X(CtxGetLimit, "", (size_t *, int)) \
    X(CtxSetLimit, "", (int, size_t)) \
    X(LaunchKernelEx, "", (const cu_launch *, void *, void **, void **))
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are a declarator's parts. */
#define WF_CU_MEMBER(name, suffix, parameters) int(*name) parameters;
typedef struct wf_driver {
    WF_CU_FUNCTIONS(WF_CU_MEMBER)
    WF_CU_RECENT_FUNCTIONS(WF_CU_MEMBER)
    WF_CU_OPTIONAL_FUNCTIONS(WF_CU_MEMBER)
    bool recent;
    bool amd; /* HIP stands behind it */
} wf_driver;

extern wf_driver wf_cu;

/* Loads and starts a driver. The first that has a GPU is the process's only one. */
weft_status wf_driver_start(void);
/* The GPU of this thread's context, or -1. Never loads a driver that the program has not.
 * With HIP, every thread has one. */
int wf_driver_current(void);

void wf_say_driver(const char *call, int result);

/* The setting that gives each stream a queue of its own. */
static inline const char *wf_more_queues(void)
{
    return wf_cu.amd ? "GPU_MAX_HW_QUEUES=16" : "CUDA_DEVICE_MAX_CONNECTIONS=32";
}

static inline weft_status wf_driver_status(const char *call, int result)
{
    if (result == 0)
        return WEFT_OK;
    wf_say_driver(call, result);
    return result == CU_OUT_OF_MEMORY ? WEFT_NO_MEMORY : WEFT_DRIVER_ERROR;
}

#define WF_CU(name, ...) wf_driver_status("cu" #name, wf_cu.name(__VA_ARGS__))

#endif
