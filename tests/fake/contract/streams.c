/* Streams, launches, and which calls wait for a running kernel. */
#include "contract.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

/* A kernel that runs until it is told to end. */
typedef struct spinner {
    _Atomic uint64_t *words; /* started, told, ended */
    void *module, *kernel, *store, *stream;
} spinner;

static spinner make_spinner(unsigned stream_flags)
{
    spinner made;
    MUST(cu.MemHostAlloc((void **)&made.words, 4096, 0));
    MUST(cu.StreamCreate(&made.stream, stream_flags));
    made.kernel = load_kernel(plain_image, "spin", &made.module);
    MUST(cu.ModuleGetFunction(&made.store, made.module, "store"));
    return made;
}

static void begin(const spinner *spin)
{
    spin->words[0] = spin->words[1] = spin->words[2] = 0;
    MUST(launch(spin->kernel, spin->stream, (uint64_t)spin->words, 0));
    while (!spin->words[0])
        test_sleep(0.0005);
}

/* Returns whether it was still running. */
static bool end(const spinner *spin)
{
    bool running = !spin->words[2];
    spin->words[1] = 1;
    GOOD(cu.StreamSynchronize(spin->stream));
    return running;
}

static void wrong_arguments(const spinner *spin, uint64_t base)
{
    void *other, *parameters[] = {&base, &base}, *stream = spin->stream;
    uint64_t word = 0;
    WANT(CU_INVALID_VALUE, cu.StreamCreate(&other, 8));
    WANT(CU_INVALID_HANDLE, cu.StreamDestroy(NULL));
    WANT(CU_NOT_FOUND, cu.ModuleGetFunction(&other, spin->module, "absent"));
    WANT(CU_INVALID_VALUE, cu.ModuleLoadData(&other, NULL));
    WANT(CU_INVALID_HANDLE, launch(NULL, stream, base, 0));
    WANT(CU_INVALID_VALUE,
         cu.LaunchKernel(spin->store, 0, 1, 1, 1, 1, 1, 0, stream, parameters, NULL));
    WANT(CU_INVALID_VALUE,
         cu.LaunchKernel(spin->store, 1, 1, 1, 1025, 1, 1, 0, stream, parameters, NULL));
    WANT(CU_INVALID_VALUE,
         cu.LaunchKernel(spin->store, 1, 1, 1, 1, 1, 1, 1 << 20, stream, parameters, NULL));
    WANT(CU_INVALID_VALUE, cu.LaunchKernel(spin->store, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
    GOOD(cu.MemcpyHtoDAsync(base, &word, 0, stream));
    GOOD(cu.MemsetD8Async(base, 0, 0, stream));
    WANT(CU_INVALID_VALUE, cu.MemcpyHtoDAsync(base + 4092, &word, 8, stream));
    WANT(CU_INVALID_VALUE, cu.MemcpyHtoDAsync(0, &word, 8, stream));
    WANT(CU_INVALID_VALUE, cu.MemcpyDtoHAsync(&word, base + 4092, 8, stream));
    WANT(CU_INVALID_VALUE, cu.MemsetD8Async(base, 0, 4097, stream));
    WANT(CU_INVALID_VALUE, cu.StreamWriteValue64(stream, base + 4, 0, 0));
    WANT(CU_INVALID_VALUE, cu.StreamWriteValue64(stream, base, 0, 64));
    WANT(CU_INVALID_VALUE, cu.StreamWriteValue64(stream, (uint64_t)&word, 0, 0));
}

static void ordering(const test_rank *me)
{
    uint64_t base, source = 3, *seen;
    void *other;
    (void)me;
    enter(0);
    spinner spin = make_spinner(CU_NON_BLOCKING);
    MUST(cu.MemAlloc(&base, 4096));
    MUST(cu.MemHostAlloc((void **)&seen, 4096, 0));
    MUST(cu.StreamCreate(&other, CU_NON_BLOCKING));
    memset(seen, 0, 32);
    /* A kernel's first launch may wait for all others. */
    GOOD(launch(spin.store, other, base, 0));
    GOOD(cu.StreamSynchronize(other));

    begin(&spin);
    WANT(CU_NOT_READY, cu.StreamQuery(spin.stream));
    GOOD(launch(spin.store, other, base + 64, 9));
    GOOD(cu.StreamSynchronize(other));
    WANT(9, peek(base + 64));
    GOOD(cu.MemsetD8Async(base, 1, 32, spin.stream));
    GOOD(launch(spin.store, spin.stream, base + 8, 2));
    GOOD(cu.MemcpyHtoDAsync(base + 16, &source, 8, spin.stream));
    source = 0; /* pageable memory has been read by now */
    GOOD(cu.StreamWriteValue64(spin.stream, base + 24, 4, 0));
    GOOD(cu.MemcpyDtoHAsync(seen, base, 32, spin.stream));
    /* Only the order is promised: any of those calls may have outwaited the kernel. */
    TRUE(!__atomic_load_n(&seen[3], __ATOMIC_ACQUIRE) || spin.words[2]);
    end(&spin);
    GOOD(cu.StreamQuery(spin.stream));
    WANT(0x0101010101010101, seen[0]);
    WANT(234, seen[1] * 100 + seen[2] * 10 + seen[3]);

    /* Destroying a stream neither waits for its work nor drops it. */
    begin(&spin);
    GOOD(cu.StreamWriteValue64(spin.stream, (uint64_t)seen, 5, 0));
    GOOD(cu.StreamDestroy(spin.stream));
    spin.stream = other;
    TRUE(end(&spin));
    GOOD(cu.CtxSynchronize());
    WANT(5, seen[0]);
    wrong_arguments(&spin, base);
}

void streams_keep_order_and_check_arguments(void)
{
    run_on_each(1, ordering);
}

static void *tell_soon(void *spin)
{
    test_sleep(0.03);
    ((const spinner *)spin)->words[1] = 1;
    return NULL;
}

/* Neither kind of check depends on how fast anything is, as long as the call does as stated. */
#define WAITS(spin, call)                                                \
    do {                                                                 \
        pthread_t thread;                                                \
        begin(spin);                                                     \
        CHECK(pthread_create(&thread, NULL, tell_soon, spin) == 0);      \
        GOOD(call);                                                      \
        want(__FILE__, __LINE__, "waiting in " #call, !end(spin), true); \
        pthread_join(thread, NULL);                                      \
    } while (0)

#define PASSES(spin, call)                                                \
    do {                                                                  \
        begin(spin);                                                      \
        GOOD(call);                                                       \
        want(__FILE__, __LINE__, "waiting in " #call, !end(spin), false); \
    } while (0)

static void virtual_memory_passes(spinner *spin)
{
    uint64_t base, handle;
    cu_allocation properties = properties_of(0, CU_HANDLE_FD);
    PASSES(spin, cu.MemCreate(&handle, UNIT, &properties, 0));
    PASSES(spin, cu.MemAddressReserve(&base, UNIT, 0, 0, 0));
    PASSES(spin, cu.MemMap(base, UNIT, 0, handle, 0));
    PASSES(spin, allow(base, UNIT, 0, CU_READ_WRITE));
    PASSES(spin, cu.MemUnmap(base, UNIT));
    PASSES(spin, cu.MemAddressFree(base, UNIT));
    PASSES(spin, cu.MemRelease(handle));
}

static void waiting(const test_rank *me)
{
    static char page[4096];
    uint64_t base, word;
    void *host, *module;
    cu_ipc_handle ipc;
    enter(0);
    MUST(cu.MemAlloc(&base, UNIT));
    if (me->process == 1) {
        MUST(cu.IpcGetMemHandle(&ipc, base));
        tell(me, &ipc, sizeof ipc, -1);
        meet(me);
        return;
    }
    spinner plain = make_spinner(CU_NON_BLOCKING), blocking = make_spinner(0), *spin = &plain;
    hear(me, &ipc, sizeof ipc, NULL);
    WAITS(spin, cu.MemFree(base));
    PASSES(spin, cu.IpcOpenMemHandle(&base, ipc, CU_IPC_ENABLE_PEERS));
    WAITS(spin, cu.IpcCloseMemHandle(base));
    meet(me);
    PASSES(spin, cu.MemAlloc(&base, UNIT));
    PASSES(spin, cu.PointerSetAttribute(&(unsigned){1}, CU_POINTER_SYNC_MEMOPS, base));
    PASSES(spin, cu.MemHostRegister(page, sizeof page, CU_REGISTER_MAPPED));
    WAITS(spin, cu.MemHostUnregister(page));
    PASSES(spin, cu.MemHostAlloc(&host, UNIT, 0));
    WAITS(spin, cu.MemFreeHost(host));
    WAITS(spin, cu.ModuleLoadData(&module, plain_image));
    WAITS(spin, cu.ModuleUnload(module));
    WAITS(spin, cu.CtxSynchronize());
    WAITS(spin, cu.MemcpyDtoHAsync(&word, base, 8, spin->stream));
    PASSES(spin, cu.MemcpyDtoH(&word, base, 8));
    WAITS(&blocking, cu.MemcpyDtoH(&word, base, 8));
    virtual_memory_passes(spin);
    WAITS(spin, cu.CtxSetFlags(CU_CONTEXT_SYNC_MEMOPS));
}

void some_calls_wait_for_kernels(void)
{
    run_on_each(2, waiting);
}
