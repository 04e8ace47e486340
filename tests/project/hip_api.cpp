/* Compares the library's declarations of HIP with the installed headers', and prints the symbols
 * that it loads. */
#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>

#if HIP_VERSION_MAJOR >= 6
#include <hip/hip_deprecated.h>
#undef hipDeviceProp_t
#undef hipGetDeviceProperties
#define hipDeviceProp_t hipDeviceProp_tR0000
#define memoryType type
hipError_t hipGetDeviceProperties(hipDeviceProp_t *, int);
#endif

#include "gpu/hip_api.h"
#include "same.hpp"

WF_HIP_CONSTANTS(OWN_VALUE)
WF_HIP_SAME_CONSTANTS(SAME_VALUE)
SAME_VALUE(HIP_VERSION / HIP_MAJOR_STEP, HIP_VERSION_MAJOR)
SAME_VALUE(HIP_VERSION % HIP_MAJOR_STEP / HIP_MINOR_STEP, HIP_VERSION_MINOR)
SAME_VALUE(HIP_TYPE_HOST(HIP_VERSION), hipMemoryTypeHost)
SAME_VALUE(HIP_TYPE_HOST(HIP_VERSION) + 1, hipMemoryTypeDevice)
SAME_VALUE(HIP_IPC_FLAGS(HIP_VERSION), hipIpcMemLazyEnablePeerAccess)

SAME_SIZE(hip_properties, hipDeviceProp_t);
SAME_FIELD(hip_properties, name, hipDeviceProp_t, name);
SAME_FIELD(hip_properties, major, hipDeviceProp_t, major);
SAME_FIELD(hip_properties, minor, hipDeviceProp_t, minor);
SAME_FIELD(hip_properties, multiprocessors, hipDeviceProp_t, multiProcessorCount);
SAME_FIELD(hip_properties, architecture, hipDeviceProp_t, gcnArchName);
SAME_FIELD(hip_properties, hdp, hipDeviceProp_t, hdpMemFlushCntl);
SAME_SIZE(hip_pointer, hipPointerAttribute_t);
SAME_FIELD(hip_pointer, type, hipPointerAttribute_t, memoryType);
SAME_FIELD(hip_pointer, device, hipPointerAttribute_t, device);
SAME_FIELD(hip_pointer, managed, hipPointerAttribute_t, isManaged);
SAME_SIZE(cu_ipc_handle, hipIpcMemHandle_t);
static_assert(sizeof(hipUUID) == 16, "hipUUID");

struct others {
    WF_HIP_FUNCTIONS(WF_CU_MEMBER)
};

#define SAME_AS_CUDA(ours, theirs) \
    static_assert(same_widths(decltype(wf_driver::ours)(), decltype (&hip##theirs)()), #theirs);
#define SAME_PARAMETERS(name, suffix, parameters) \
    static_assert(same_widths(decltype(others::name)(), decltype (&hip##name)()), #name);
WF_HIP_SAME_FUNCTIONS(SAME_AS_CUDA)
WF_HIP_FUNCTIONS(SAME_PARAMETERS)

#define PRINT_SAME(ours, theirs) puts("hip" #theirs);
#define PRINT_OTHER(name, suffix, parameters) puts("hip" #name);

int main()
{
    WF_HIP_SAME_FUNCTIONS(PRINT_SAME)
    WF_HIP_FUNCTIONS(PRINT_OTHER)
    return 0;
}
