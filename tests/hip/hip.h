/* Controls the fake libamdhip64.so. It is HIP's face on the machine of tests/fake, so fake.h sets
 * that up, arms faults (named as "hipFree"), and takes the census. Kernels are built for
 * fake/platform.h.
 *
 * By default its GPUs are gfx908 on XGMI, under HIP 6.2. The words of FAKE_HIP change that, for a
 * process that has not called HIP yet:
 *
 *   gfx=NAME        such as gfx=90a or gfx=942, which need no flush
 *   version=N       HIP's major version
 *   pcie            the GPUs have no XGMI links
 *   no_register     HIP gives no address for the flush register
 *   no_uuid         the GPUs have no serial numbers
 *   no_fine_grain   allocating such memory succeeds, with a null pointer
 *   other_address   the GPU knows registered host memory by another address
 *
 * These are violations: any call for virtual memory; asking hipDeviceGetAttribute for the flush
 * register; a kernel's acquire in coarse-grained memory; and mapping a peer's memory over PCIe,
 * where its stores would need a flush. */
#ifndef TESTS_HIP_HIP_H
#define TESTS_HIP_HIP_H

#include "../fake/fake.h"
#include "gpu/hip_api.h"

#pragma GCC visibility push(default)

/* fake_start, with these words in FAKE_HIP. */
void fake_hip_start(const fake_machine *machine, const char *words);

/* ---- The bus, for fakes of NICs. Addresses are this process's. ---- */

/* 1 for GPU memory, 2 for the page of a flush register, else 0. */
int fake_hip_owns(uint64_t at);
/* Where the GPU needs a flush, it does not see the bytes until 32 bits of 1 are written to its
 * register: by this call, or by any store of this process. */
void fake_hip_bus_write(uint64_t at, const void *from, size_t bytes);
/* Sees what the bus has written, and flushes nothing. */
void fake_hip_bus_read(void *to, uint64_t at, size_t bytes);
/* The writes that wait for a flush. */
size_t fake_hip_hidden(void);

/* How often this process has freed memory that another still had open. Linux keeps such memory, but
 * HIP's manual does not promise it. */
int fake_hip_early_frees(void);

/* ---- HIP's functions: those that Weft calls, and some for a test that plays a user ---- */

/* NOLINTBEGIN(bugprone-macro-parentheses): these are a declarator's parts. */
#define FAKE_HIP_SAME(ours, theirs) __typeof__(*wf_cu.ours) hip##theirs;
#define FAKE_HIP_OTHER(name, suffix, parameters) int hip##name parameters;
/* NOLINTEND(bugprone-macro-parentheses) */
WF_HIP_SAME_FUNCTIONS(FAKE_HIP_SAME)
WF_HIP_FUNCTIONS(FAKE_HIP_OTHER)
const char *hipGetErrorName(int error);
int hipGetDevicePropertiesR0000(hip_properties *facts, int device);
int hipDeviceGetAttribute(int *value, int attribute, int device);
int hipMalloc(uint64_t *address, size_t bytes);
int hipMallocManaged(uint64_t *address, size_t bytes, unsigned flags);
int hipHostMalloc(void **base, size_t bytes, unsigned flags);
int hipHostFree(void *base);
int hipMemcpyHtoD(uint64_t to, const void *from, size_t bytes);
int hipMemcpyDtoH(void *to, uint64_t from, size_t bytes);

/* They take any arguments. */
/* clang-format off */
#define FAKE_HIP_VIRTUAL(X)                                                                    \
    X(MemAddressReserve, "", (void)) X(MemAddressFree, "", (void)) X(MemCreate, "", (void))    \
    X(MemRelease, "", (void)) X(MemMap, "", (void)) X(MemUnmap, "", (void))                    \
    X(MemSetAccess, "", (void)) X(MemRetainAllocationHandle, "", (void))                       \
    X(MemGetAllocationGranularity, "", (void)) X(MemExportToShareableHandle, "", (void))       \
    X(MemImportFromShareableHandle, "", (void))
/* clang-format on */
FAKE_HIP_VIRTUAL(FAKE_HIP_OTHER)

#define HIP_ATTRIBUTE_HDP 10005

#pragma GCC visibility pop

#endif
