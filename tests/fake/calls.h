/* The driver's functions, for a test that plays a user: those that Weft calls, and some more. */
#ifndef TESTS_FAKE_CALLS_H
#define TESTS_FAKE_CALLS_H

#include "gpu/driver.h"
#include "gpu/nvml.h"

/* clang-format off */
#define FAKE_CU_FUNCTIONS(X) \
    X(CtxGetCurrent, "", (void **)) \
    X(CtxSetCurrent, "", (void *)) \
    X(MemAllocManaged, "", (uint64_t *, size_t, unsigned)) \
    X(MemHostAlloc, "", (void **, size_t, unsigned)) \
    X(MemFreeHost, "", (void *)) \
    X(MemGetAccess, "", (uint64_t *, const cu_location *, uint64_t)) \
    X(MemcpyHtoD, "_v2", (uint64_t, const void *, size_t)) \
    X(MemcpyDtoH, "_v2", (void *, uint64_t, size_t))

#define FAKE_CU_RECENT_FUNCTIONS(X) \
    X(MulticastBindAddr, "", (uint64_t, size_t, uint64_t, size_t, uint64_t))
/* clang-format on */

/* Beside those of driver.h. */
enum {
    CU_NOT_INITIALIZED = 3,
    CU_NO_DEVICE = 100,
    CU_INVALID_DEVICE = 101,
    CU_INVALID_CONTEXT = 201,
    CU_MAP_FAILED = 205,
    CU_NO_PEER_ACCESS = 217,
    CU_OPERATING_SYSTEM = 304,
    CU_INVALID_HANDLE = 400,
    CU_NOT_FOUND = 500,
    CU_CONTEXT_DESTROYED = 709,
    CU_ALREADY_REGISTERED = 712,
    CU_NOT_REGISTERED = 713,
    CU_UNKNOWN = 999,
    CU_HAS_DESCRIPTORS = 103,
    CU_P2P_ACCESS = 2,
    CU_READ_ONLY = 1,
    CU_CONTEXT_MAP_HOST = 8,
    CU_ATTACH_GLOBAL = 1,
    CU_MULTICAST_RECOMMENDED = 1
};

enum {
    NVML_UNINITIALIZED = 1,
    NVML_INVALID_ARGUMENT = 2,
    NVML_NOT_FOUND = 6,
    NVML_DRIVER_NOT_LOADED = 9,
    NVML_VERSION_MISMATCH = 25,
    NVML_P2P_NOT_SUPPORTED = 5
};

/* NOLINTBEGIN(bugprone-macro-parentheses): these are a declarator's parts. */
#define FAKE_DECLARE_CU(name, suffix, parameters) \
    __attribute__((visibility("default"))) int cu##name parameters __asm__("cu" #name suffix);
#define FAKE_DECLARE_NVML(name, suffix, parameters) \
    __attribute__((visibility("default"))) int nvml##name parameters __asm__("nvml" #name suffix);
/* NOLINTEND(bugprone-macro-parentheses) */

WF_CU_FUNCTIONS(FAKE_DECLARE_CU)
WF_CU_RECENT_FUNCTIONS(FAKE_DECLARE_CU)
FAKE_CU_FUNCTIONS(FAKE_DECLARE_CU)
FAKE_CU_RECENT_FUNCTIONS(FAKE_DECLARE_CU)
FAKE_DECLARE_CU(MemGetHandleForAddressRange, "", (void *, uint64_t, size_t, int, uint64_t))
WF_NVML_FUNCTIONS(FAKE_DECLARE_NVML)
WF_NVML_RECENT_FUNCTIONS(FAKE_DECLARE_NVML)

#endif
