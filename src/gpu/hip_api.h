/* The part of HIP's API that Weft uses, declared here and loaded at run time. A test compares it
 * with hip_runtime_api.h. The virtual memory calls are left out: in HIP 5 they succeed and do
 * nothing. */
#ifndef WF_GPU_HIP_API_H
#define WF_GPU_HIP_API_H

#include "gpu/driver.h"

/* HIP 5's hipDeviceProp_t, which later versions fill in hipGetDevicePropertiesR0000. */
typedef struct hip_properties {
    char name[256];
    uint64_t unused[9];
    int major, minor, multiprocessors;
    int unused_too[14];
    char architecture[256];
    int unused_three[10];
    uint32_t *hdp;
    uint64_t rest[11];
} hip_properties;

typedef struct hip_pointer {
    int type, device;
    void *on_gpu, *on_host;
    int managed;
    unsigned flags;
} hip_pointer;

/* Our name, HIP's name, and its value in every version. */
#define WF_HIP_CONSTANTS(X)                                   \
    X(HIP_FINE_GRAINED, hipDeviceMallocFinegrained, 1)        \
    X(HIP_P2P_ATOMICS, hipDevP2PAttrNativeAtomicSupported, 2) \
    X(HIP_XGMI, HSA_AMD_LINK_INFO_TYPE_XGMI, 4)

/* Those of driver.h that pass through as they are, and HIP's names for them. */
#define WF_HIP_SAME_CONSTANTS(X)                                 \
    X(CU_INVALID_VALUE, hipErrorInvalidValue)                    \
    X(CU_OUT_OF_MEMORY, hipErrorOutOfMemory)                     \
    X(CU_NO_BINARY, hipErrorNoBinaryForGpu)                      \
    X(CU_ILLEGAL_STATE, hipErrorIllegalState)                    \
    X(CU_NOT_READY, hipErrorNotReady)                            \
    X(CU_NOT_SUPPORTED, hipErrorNotSupported)                    \
    X(CU_PEER_ALREADY_ENABLED, hipErrorPeerAccessAlreadyEnabled) \
    X(CU_REGISTER_PORTABLE, hipHostRegisterPortable)             \
    X(CU_REGISTER_MAPPED, hipHostRegisterMapped)                 \
    X(CU_REGISTER_IO, hipHostRegisterIoMemory)                   \
    X(CU_NON_BLOCKING, hipStreamNonBlocking)                     \
    X(CU_CAPTURE_RELAXED, hipStreamCaptureModeRelaxed)

enum {
    WF_HIP_CONSTANTS(WF_CU_ENUMERATOR)
};

/* HIP's version is a number such as 60241134, for 6.2. */
#define HIP_MAJOR_STEP 10000000
#define HIP_MINOR_STEP 100000
#define HIP_OLDEST (5 * HIP_MAJOR_STEP + 2 * HIP_MINOR_STEP)
#define HIP_TOO_NEW (8 * HIP_MAJOR_STEP)

/* hipMemoryTypeHost, which hipMemoryTypeDevice follows. */
#define HIP_TYPE_HOST(version) ((version) >= 6 * HIP_MAJOR_STEP)
/* hipIpcMemLazyEnablePeerAccess, the only flags that hipIpcOpenMemHandle takes. */
#define HIP_IPC_FLAGS(version) ((version) >= 6 * HIP_MAJOR_STEP)

/* clang-format off */
/* Functions that take what the CUDA driver's do: its name for each, and HIP's. */
#define WF_HIP_SAME_FUNCTIONS(X) \
    X(Init, Init) \
    X(DeviceGetCount, GetDeviceCount) \
    X(DriverGetVersion, RuntimeGetVersion) \
    X(DeviceGet, DeviceGet) \
    X(DeviceGetPCIBusId, DeviceGetPCIBusId) \
    X(DeviceCanAccessPeer, DeviceCanAccessPeer) \
    X(CtxGetDevice, GetDevice) \
    X(CtxSynchronize, DeviceSynchronize) \
    X(ThreadExchangeStreamCaptureMode, ThreadExchangeStreamCaptureMode) \
    X(MemGetInfo, MemGetInfo) \
    X(MemFree, Free) \
    X(MemGetAddressRange, MemGetAddressRange) \
    X(MemHostRegister, HostRegister) \
    X(MemHostUnregister, HostUnregister) \
    X(MemHostGetDevicePointer, HostGetDevicePointer) \
    X(IpcGetMemHandle, IpcGetMemHandle) \
    X(IpcCloseMemHandle, IpcCloseMemHandle) \
    X(StreamCreate, StreamCreateWithFlags) \
    X(StreamDestroy, StreamDestroy) \
    X(StreamQuery, StreamQuery) \
    X(StreamSynchronize, StreamSynchronize) \
    X(StreamWriteValue64, StreamWriteValue64) \
    X(MemcpyHtoDAsync, MemcpyHtoDAsync) \
    X(MemcpyDtoHAsync, MemcpyDtoHAsync) \
    X(MemcpyDtoDAsync, MemcpyDtoDAsync) \
    X(MemsetD8Async, MemsetD8Async) \
    X(ModuleLoadData, ModuleLoadData) \
    X(ModuleGetFunction, ModuleGetFunction) \
    X(ModuleUnload, ModuleUnload) \
    X(LaunchKernel, ModuleLaunchKernel)

/* The others, as in WF_CU_FUNCTIONS. hipGetErrorName, which returns a string, is apart. */
#define WF_HIP_FUNCTIONS(X) \
    X(GetLastError, "", (void)) \
    X(SetDevice, "", (int)) \
    X(GetDeviceProperties, "", (hip_properties *, int)) \
    X(DeviceGetUuid, "", (void *, int)) \
    X(DeviceGetP2PAttribute, "", (int *, int, int, int)) \
    X(DeviceEnablePeerAccess, "", (int, unsigned)) \
    X(ExtGetLinkTypeAndHopCount, "", (int, int, uint32_t *, uint32_t *)) \
    X(ExtMallocWithFlags, "", (uint64_t *, size_t, unsigned)) \
    X(PointerGetAttributes, "", (hip_pointer *, uint64_t)) \
    X(IpcOpenMemHandle, "", (uint64_t *, cu_ipc_handle, unsigned))
/* clang-format on */

#endif
