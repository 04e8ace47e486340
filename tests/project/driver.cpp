/* Compares the library's declarations of the CUDA driver with the toolkit's, and prints the symbols
 * that it loads. C++, since C cannot take a function's type apart. */
#include <cuda.h>
#include <stdio.h>
#include <string.h>

#include "gpu/driver.h"
#include "same.hpp"

WF_CU_CONSTANTS(OWN_VALUE)

SAME_SIZE(cu_location, CUmemLocation);
SAME_FIELD(cu_location, type, CUmemLocation, type);
SAME_FIELD(cu_location, id, CUmemLocation, id);
SAME_SIZE(cu_allocation, CUmemAllocationProp);
SAME_FIELD(cu_allocation, type, CUmemAllocationProp, type);
SAME_FIELD(cu_allocation, handle_types, CUmemAllocationProp, requestedHandleTypes);
SAME_FIELD(cu_allocation, location, CUmemAllocationProp, location);
SAME_FIELD(cu_allocation, win32, CUmemAllocationProp, win32HandleMetaData);
SAME_FIELD(cu_allocation, compression, CUmemAllocationProp, allocFlags.compressionType);
SAME_FIELD(cu_allocation, rdma_capable, CUmemAllocationProp, allocFlags.gpuDirectRDMACapable);
SAME_FIELD(cu_allocation, usage, CUmemAllocationProp, allocFlags.usage);
SAME_SIZE(cu_access, CUmemAccessDesc);
SAME_FIELD(cu_access, location, CUmemAccessDesc, location);
SAME_FIELD(cu_access, flags, CUmemAccessDesc, flags);
SAME_SIZE(cu_ipc_handle, CUipcMemHandle);
SAME_SIZE(cu_fabric_handle, CUmemFabricHandle);
SAME_SIZE(cu_multicast, CUmulticastObjectProp);
SAME_FIELD(cu_multicast, devices, CUmulticastObjectProp, numDevices);
SAME_FIELD(cu_multicast, bytes, CUmulticastObjectProp, size);
SAME_FIELD(cu_multicast, handle_types, CUmulticastObjectProp, handleTypes);
SAME_FIELD(cu_multicast, flags, CUmulticastObjectProp, flags);
SAME_SIZE(cu_launch_attribute, CUlaunchAttribute);
SAME_FIELD(cu_launch_attribute, value, CUlaunchAttribute,
           value.programmaticStreamSerializationAllowed);
SAME_SIZE(cu_launch, CUlaunchConfig);
SAME_FIELD(cu_launch, shared_bytes, CUlaunchConfig, sharedMemBytes);
/* NOLINTBEGIN(bugprone-sizeof-expression): the size of a pointer is what is meant. */
SAME_FIELD(cu_launch, stream, CUlaunchConfig, hStream);
SAME_FIELD(cu_launch, attributes, CUlaunchConfig, attrs);
/* NOLINTEND(bugprone-sizeof-expression) */
SAME_FIELD(cu_launch, attribute_count, CUlaunchConfig, numAttrs);

#define SAME_PARAMETERS(name, suffix, parameters) \
    static_assert(same_widths(decltype(wf_driver::name)(), decltype (&cu##name)()), "cu" #name);
WF_CU_FUNCTIONS(SAME_PARAMETERS)
WF_CU_RECENT_FUNCTIONS(SAME_PARAMETERS)
WF_CU_OPTIONAL_FUNCTIONS(SAME_PARAMETERS)

#define QUOTE(x) #x
#define EXPANDED(x) QUOTE(x)
#define SYMBOL(name, suffix, parameters) {"cu" #name, "cu" #name suffix, EXPANDED(cu##name)},

int main()
{
    static const struct {
        const char *plain, *ours, *theirs;
    } symbols[] = {WF_CU_FUNCTIONS(SYMBOL) WF_CU_RECENT_FUNCTIONS(SYMBOL)
                       WF_CU_OPTIONAL_FUNCTIONS(SYMBOL)};
    for (const auto &symbol : symbols) {
        /* cuda.h picks a version with a macro. An older one may not pick the newest yet. */
        if (strcmp(symbol.theirs, symbol.plain) != 0 && strcmp(symbol.theirs, symbol.ours) != 0) {
            printf("error: cuda.h calls %s, not %s\n", symbol.theirs, symbol.ours);
            return 1;
        }
        puts(symbol.ours);
    }
    return 0;
}
