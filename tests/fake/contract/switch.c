/* Multicast objects. With no switch, or one GPU, only the refusal is checked. */
#include "contract.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static bool has_switch(void)
{
    int count;
    MUST(cu.DeviceGetCount(&count));
    return count >= 2 && attribute(CU_HAS_MULTICAST, 0) && attribute(CU_HAS_MULTICAST, 1);
}

/* Of two devices, and `units` of the minimum granularity. */
static cu_multicast object_of(size_t units, uint64_t handle_types)
{
    cu_multicast properties = {.devices = 2, .bytes = UNIT, .handle_types = handle_types};
    size_t least, best;
    MUST(cu.MulticastGetGranularity(&least, &properties, CU_MULTICAST_MINIMUM));
    MUST(cu.MulticastGetGranularity(&best, &properties, CU_MULTICAST_RECOMMENDED));
    TRUE(least % UNIT == 0 && best % least == 0);
    properties.bytes = units * least;
    return properties;
}

static void run_kernel(const char *name, uint64_t first, uint64_t second)
{
    void *module;
    GOOD(launch(load_kernel(switch_image, name, &module), NULL, first, second));
    GOOD(cu.CtxSynchronize());
    GOOD(cu.ModuleUnload(module));
}

static void refusals(void)
{
    cu_multicast properties = {.devices = 2, .bytes = UNIT, .handle_types = CU_HANDLE_FD};
    uint64_t handle;
    size_t unit = 0;
    WANT(CU_NOT_SUPPORTED, cu.MulticastGetGranularity(&unit, &properties, CU_MULTICAST_MINIMUM));
    WANT(CU_NOT_SUPPORTED, cu.MulticastCreate(&handle, &properties));
}

static void wrong_objects(cu_multicast good)
{
    uint64_t handle;
    cu_multicast given = good;
    given.bytes += 4096;
    REFUSED(cu.MulticastCreate(&handle, &given));
    given = good;
    given.flags = 1;
    REFUSED(cu.MulticastCreate(&handle, &given));
    given = good;
    given.devices = 1;
    REFUSED(cu.MulticastCreate(&handle, &given));
}

static void wrong_binds(uint64_t object, uint64_t memory, size_t unit)
{
    uint64_t plain;
    REFUSED(cu.MulticastBindMem(object, 0, memory, 0, unit, 1));
    REFUSED(cu.MulticastBindMem(object, 4096, memory, 0, unit, 0));
    REFUSED(cu.MulticastBindMem(object, 0, memory, 4096, unit, 0));
    REFUSED(cu.MulticastBindMem(object, 0, memory, 0, unit - 4096, 0));
    REFUSED(cu.MulticastBindMem(object, unit, memory, 0, 2 * unit, 0));
    REFUSED(cu.MulticastBindMem(object, 0, memory, unit, 2 * unit, 0));
    MUST(cu.MemAlloc(&plain, 2 * unit));
    REFUSED(cu.MulticastBindAddr(object, 0, plain, unit, 0));
    GOOD(cu.MemFree(plain));
}

typedef struct latecomer {
    uint64_t object;
    _Atomic bool adding;
} latecomer;

static void *add_late(void *argument)
{
    latecomer *late = argument;
    enter(1);
    test_sleep(0.03);
    late->adding = true;
    GOOD(cu.MulticastAddDevice(late->object, 1));
    return NULL;
}

static void in_one_process(const test_rank *me)
{
    (void)me;
    enter(0);
    if (!attribute(CU_HAS_MULTICAST, 0))
        refusals();
    if (!has_switch())
        return;
    cu_multicast properties = object_of(2, 0);
    size_t bytes = properties.bytes, unit = bytes / 2;
    uint64_t memory[] = {create(0, bytes, 0), create(1, bytes, 0)};
    uint64_t bases[] = {map(memory[0], bytes, 0), map(memory[1], bytes, 1)};
    latecomer late = {0};
    pthread_t thread;
    wrong_objects(properties);
    MUST(cu.MulticastCreate(&late.object, &properties));
    uint64_t object = late.object;
    MUST(cu.MulticastAddDevice(object, 0));
    REFUSED(cu.MulticastAddDevice(object, 0));
    CHECK(pthread_create(&thread, NULL, add_late, &late) == 0);
    MUST(cu.MulticastBindMem(object, 0, memory[0], 0, bytes, 0));
    TRUE(late.adding);
    pthread_join(thread, NULL);
    REFUSED(cu.MulticastAddDevice(object, 2));
    wrong_binds(object, memory[1], unit);
    /* The second GPU's halves change places. */
    MUST(cu.MulticastBindMem(object, 0, memory[1], unit, unit, 0));
    MUST(cu.MulticastBindAddr(object, unit, bases[1], unit, 0));
    uint64_t all = map(object, bytes, 0);
    run_kernel("multimem_store", all + 8, 61);
    run_kernel("multimem_store", all + unit + 8, 62);
    WANT(61, peek(bases[0] + 8));
    WANT(62, peek(bases[0] + unit + 8));
    enter(1);
    WANT(62, peek(bases[1] + 8));
    WANT(61, peek(bases[1] + unit + 8));
    GOOD(cu.MulticastUnbind(object, 0, 0, bytes));
    GOOD(cu.MulticastUnbind(object, 1, 0, unit));
    GOOD(cu.MulticastUnbind(object, 1, unit, unit));
    unmap(all, bytes);
    GOOD(cu.MemRelease(object));
}

void multicast_works_in_a_process_or_is_refused(void)
{
    run_on_each(1, in_one_process);
}

static uint64_t share_object(const test_rank *me, const cu_multicast *properties)
{
    int type = (int)properties->handle_types, fd = -1;
    cu_fabric_handle fabric = {{0}};
    uint64_t object;
    if (me->process == 0) {
        MUST(cu.MulticastCreate(&object, properties));
        MUST(cu.MemExportToShareableHandle(type == CU_HANDLE_FD ? (void *)&fd : &fabric, object,
                                           type, 0));
        tell(me, &fabric, sizeof fabric, fd);
    } else {
        hear(me, &fabric, sizeof fabric, &fd);
        MUST(cu.MemImportFromShareableHandle(
            &object, type == CU_HANDLE_FD ? (void *)(intptr_t)fd : &fabric, type));
    }
    if (fd >= 0)
        close(fd);
    return object;
}

static void share_by(const test_rank *me, int type)
{
    int device = me->process;
    cu_multicast properties = object_of(1, (uint64_t)type);
    size_t bytes = properties.bytes;
    uint64_t object = share_object(me, &properties), memory = create(device, bytes, type);
    uint64_t base = map(memory, bytes, device);
    poke(base, 100 + (uint64_t)device);
    MUST(cu.MulticastAddDevice(object, device));
    meet(me);
    REFUSED(cu.MulticastBindMem(object, 0, create(device, bytes, 0), 0, bytes, 0));
    MUST(cu.MulticastBindMem(object, 0, memory, 0, bytes, 0));
    uint64_t all = map(object, bytes, device);
    meet(me);
    run_kernel("multimem_sum", all, base + 8);
    WANT(201, peek(base + 8));
    run_kernel("multimem_store", all + 16 + 8 * (uint64_t)device, 70 + (uint64_t)device);
    meet(me);
    WANT(70, peek(base + 16));
    WANT(71, peek(base + 24));
    GOOD(cu.MulticastUnbind(object, device, 0, bytes));
    unmap(all, bytes);
    GOOD(cu.MemRelease(object));
}

static void between_processes(const test_rank *me)
{
    start();
    if (!has_switch()) {
        if (bed_is_real)
            test_skip("there is no switch");
        return;
    }
    enter(me->process);
    share_by(me, CU_HANDLE_FD);
    uint64_t trial;
    cu_allocation properties = properties_of(me->process, CU_HANDLE_FABRIC);
    if (cu.MemCreate(&trial, UNIT, &properties, 0) == 0)
        share_by(me, CU_HANDLE_FABRIC);
}

void multicast_works_between_processes(void)
{
    run_on_each(2, between_processes);
}
