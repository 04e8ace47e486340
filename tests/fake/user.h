/* What a program does with the driver itself, for tests on the fake. */
#ifndef TESTS_FAKE_USER_H
#define TESTS_FAKE_USER_H

#include "calls.h"
#include "fake.h"
#include "harness.h"

#define CHECK_CU(call) CHECK_EQ(call, 0)

/* Makes the GPU's primary context current, and holds it until user_leave. */
static inline void user_enter(int gpu)
{
    void *context;
    CHECK_CU(cuInit(0));
    CHECK_CU(cuDevicePrimaryCtxRetain(&context, gpu));
    CHECK_CU(cuCtxSetCurrent(context));
}

static inline void user_leave(int gpu)
{
    CHECK_CU(cuCtxSetCurrent(NULL));
    CHECK_CU(cuDevicePrimaryCtxRelease(gpu));
}

typedef struct user_memory {
    uint64_t handle, base;
    size_t bytes;
} user_memory;

/* Takes over a handle, of memory or of a multicast object, and lets the GPU reach it. */
static inline user_memory user_map_handle(int gpu, size_t bytes, uint64_t handle)
{
    user_memory memory = {.handle = handle, .bytes = bytes};
    CHECK_CU(cuMemAddressReserve(&memory.base, bytes, bytes & -bytes, 0, 0));
    CHECK_CU(cuMemMap(memory.base, bytes, 0, handle, 0));
    CHECK_CU(
        cuMemSetAccess(memory.base, bytes, &(cu_access){{CU_ON_DEVICE, gpu}, CU_READ_WRITE}, 1));
    return memory;
}

static inline user_memory user_map(int gpu, size_t bytes, int handle_types)
{
    uint64_t handle;
    cu_allocation properties = {.type = CU_ALLOCATION_PINNED,
                                .handle_types = handle_types,
                                .location = {CU_ON_DEVICE, gpu}};
    CHECK_CU(cuMemCreate(&handle, bytes, &properties, 0));
    return user_map_handle(gpu, bytes, handle);
}

static inline void user_unmap(user_memory memory)
{
    CHECK_CU(cuMemUnmap(memory.base, memory.bytes));
    CHECK_CU(cuMemAddressFree(memory.base, memory.bytes));
    CHECK_CU(cuMemRelease(memory.handle));
}

#endif
