#include "gpu/gpu.h"

#include "base/text.h"
#include "gpu/hip.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct wf_block {
    struct wf_block *next;
    uint64_t address;
    size_t bytes;
    bool taken;
} wf_block;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static wf_gpu gpus[WF_MAX_GPUS];

weft_status wf_gpu_enter(const wf_gpu *gpu, wf_scope *scope)
{
    *scope = (wf_scope){.capture_mode = CU_CAPTURE_RELAXED};
    if (!gpu)
        return WEFT_OK;
    WF_TRY(WF_CU(CtxPushCurrent, gpu->context));
    wf_cu.ThreadExchangeStreamCaptureMode(&scope->capture_mode);
    scope->entered = true;
    return WEFT_OK;
}

void wf_gpu_leave(wf_scope *scope)
{
    if (!scope->entered)
        return;
    void *context;
    wf_cu.ThreadExchangeStreamCaptureMode(&scope->capture_mode);
    wf_cu.CtxPopCurrent(&context);
    scope->entered = false;
}

bool wf_gpu_has(const wf_gpu *gpu, int attribute)
{
    int value = 0;
    return wf_cu.DeviceGetAttribute(&value, attribute, gpu->device) == 0 && value;
}

static int numa_node_of(int device)
{
    char bus[32] = "", text[16];
    if (wf_cu.DeviceGetPCIBusId(bus, sizeof bus, device) != 0)
        return -1;
    for (char *c = bus; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    wf_read_text(text, sizeof text, "/sys/bus/pci/devices/%s/numa_node", bus);
    return *text ? (int)strtol(text, NULL, 10) : -1;
}

/* HIP has nothing like PTX, so its images run only on the GPUs that they were built for. */
static weft_status load_module(const wf_gpu *gpu, void **module, const void *image)
{
    char name[16];
    int result = wf_cu.ModuleLoadData(module, image);
    if (result == CU_NO_BINARY && wf_cu.amd && wf_hip_architecture(gpu->device, name) == WEFT_OK)
        return wf_fail(WEFT_UNSUPPORTED,
                       "this library has no kernels for %s; build it with "
                       "-DWEFT_HIP_ARCHITECTURES=%s",
                       name, name);
    return wf_driver_status("cuModuleLoadData", result);
}

/* Loading a kernel can wait for every running one, so it is done before any of ours can spin. */
static weft_status load_kernels(wf_gpu *gpu, bool mlx5)
{
    static const char *const names[WF_KERNELS] = {
        "wf_command_kernel", "wf_bulk_kernel", "wf_trial_kernel",      "wf_multicast_kernel",
        "wf_clock_kernel",   "wf_bell_kernel", "wf_collective_kernel", "wf_experts_kernel"};
    if (!wf_kernel_image(0, mlx5))
        return wf_fail(WEFT_UNSUPPORTED, "this library was built without %s",
                       wf_cu.amd ? "hipcc" : "nvcc");
    void **modules = gpu->modules[mlx5];
    for (int i = 0; i < WF_IMAGES; i++)
        if (!modules[i])
            WF_TRY(load_module(gpu, &modules[i], wf_kernel_image(i, mlx5)));
    for (int i = 0; i < WF_KERNELS; i++)
        if (!gpu->kernels[mlx5][i])
            WF_TRY(WF_CU(ModuleGetFunction, &gpu->kernels[mlx5][i],
                         modules[i >= WF_KERNEL_COLLECTIVE], names[i]));
    if (mlx5)
        return WEFT_OK;
    /* Only code that waits for the kernel ahead has this one. */
    void *mark;
    gpu->overlaps =
        wf_cu.LaunchKernelEx && wf_cu.ModuleGetFunction(&mark, modules[1], "wf_overlap_mark") == 0;
    return WEFT_OK;
}

/* These kernels need more than the usual stack, and growing it waits for every running kernel. */
static weft_status grow_stack(const wf_gpu *gpu)
{
    size_t limit;
    int most = 0;
    if (!wf_cu.FuncGetAttribute || !wf_cu.CtxGetLimit || !wf_cu.CtxSetLimit)
        return WEFT_OK;
    for (int i = 0, bytes; i < WF_KERNELS; i++) {
        WF_TRY(WF_CU(FuncGetAttribute, &bytes, CU_STACK_OF_FUNCTION, gpu->kernels[1][i]));
        most = bytes > most ? bytes : most;
    }
    WF_TRY(WF_CU(CtxGetLimit, &limit, CU_STACK_LIMIT));
    return limit < (size_t)most ? WF_CU(CtxSetLimit, CU_STACK_LIMIT, (size_t)most) : WEFT_OK;
}

weft_status wf_gpu_load_mlx5_kernels(wf_gpu *gpu)
{
    wf_scope scope;
    WF_TRY(wf_gpu_enter(gpu, &scope));
    pthread_mutex_lock(&lock);
    weft_status status = load_kernels(gpu, true);
    if (status == WEFT_OK)
        status = grow_stack(gpu);
    pthread_mutex_unlock(&lock);
    wf_gpu_leave(&scope);
    return status;
}

static void close_locked(wf_gpu *gpu)
{
    wf_scope scope = {0};
    bool current = gpu->context && wf_gpu_enter(gpu, &scope) == WEFT_OK;
    while (gpu->blocks) {
        wf_block *block = gpu->blocks;
        gpu->blocks = block->next;
        if (current)
            wf_cu.MemFree(block->address);
        free(block);
    }
    for (int i = 0; current && i < 2 * WF_IMAGES; i++)
        if (gpu->modules[i / WF_IMAGES][i % WF_IMAGES])
            wf_cu.ModuleUnload(gpu->modules[i / WF_IMAGES][i % WF_IMAGES]);
    if (current && gpu->stream)
        wf_cu.StreamDestroy(gpu->stream);
    wf_gpu_leave(&scope);
    if (gpu->context)
        wf_cu.DevicePrimaryCtxRelease(gpu->device);
    memset(gpu, 0, sizeof *gpu);
}

static weft_status open_locked(wf_gpu *gpu, int ordinal)
{
    int major;
    WF_TRY(WF_CU(DeviceGet, &gpu->device, ordinal));
    WF_TRY(WF_CU(DeviceGetAttribute, &major, CU_MAJOR, gpu->device));
    if (major < 7)
        return wf_fail(WEFT_UNSUPPORTED, "GPU %d has compute capability %d; Weft needs 7 or more",
                       ordinal, major);
    WF_TRY(WF_CU(DeviceGetAttribute, &gpu->multiprocessors, CU_MULTIPROCESSORS, gpu->device));
    WF_TRY(WF_CU(DeviceGetUuid, gpu->uuid, gpu->device));
    WF_TRY(WF_CU(DevicePrimaryCtxRetain, &gpu->context, gpu->device));
    gpu->mps = wf_gpu_has(gpu, CU_MPS_ENABLED);
    gpu->rdma = wf_gpu_has(gpu, CU_HAS_RDMA_VMM);
    gpu->numa_node = numa_node_of(gpu->device);
    if (wf_cu.amd)
        WF_TRY(wf_hip_find_hdp(gpu));

    wf_scope scope;
    WF_TRY(wf_gpu_enter(gpu, &scope));
    weft_status status = WF_CU(StreamCreate, &gpu->stream, CU_NON_BLOCKING);
    /* Windows and the user's own kernels work without ours. */
    if (status == WEFT_OK && load_kernels(gpu, false) != WEFT_OK) {
        snprintf(gpu->no_kernels, sizeof gpu->no_kernels, "%s", weft_last_error());
        wf_log(WF_LOG_INFO, "GPU %d has no library kernels: %s", ordinal, gpu->no_kernels);
    }
    wf_gpu_leave(&scope);
    return status;
}

weft_status wf_gpu_choose(int choice, int *chosen)
{
    *chosen = -1;
    if (choice < WEFT_GPU_NONE)
        return wf_fail(WEFT_INVALID, "the GPU is not WEFT_GPU_CURRENT, WEFT_GPU_NONE, or "
                                     "WEFT_GPU(n) with n of 0 or more");
    if (choice > 0 && choice < WEFT_GPU_FIRST)
        return wf_fail(WEFT_INVALID, "the GPU is the bare number %d; pass WEFT_GPU(%d)", choice,
                       choice);
    int ordinal = choice == WEFT_GPU_CURRENT ? wf_driver_current()
                  : choice < 0               ? -1
                                             : choice - WEFT_GPU_FIRST,
        count;
    if (ordinal < 0)
        return WEFT_OK;
    WF_TRY(wf_driver_start());
    WF_TRY(WF_CU(DeviceGetCount, &count));
    if (ordinal >= count || ordinal >= WF_MAX_GPUS)
        return wf_fail(WEFT_INVALID, "there is no GPU %d; this process sees %d", ordinal, count);
    *chosen = ordinal;
    return WEFT_OK;
}

weft_status wf_gpu_open(int choice, wf_gpu **gpu)
{
    *gpu = NULL;
    int ordinal;
    WF_TRY(wf_gpu_choose(choice, &ordinal));
    if (ordinal < 0)
        return WEFT_OK;

    pthread_mutex_lock(&lock);
    wf_gpu *chosen = &gpus[ordinal];
    weft_status status = chosen->references ? WEFT_OK : open_locked(chosen, ordinal);
    if (status == WEFT_OK) {
        chosen->references++;
        *gpu = chosen;
    } else {
        close_locked(chosen);
    }
    pthread_mutex_unlock(&lock);
    return status;
}

wf_gpu *wf_gpu_retain(wf_gpu *gpu)
{
    if (!gpu)
        return NULL;
    pthread_mutex_lock(&lock);
    gpu->references++;
    pthread_mutex_unlock(&lock);
    return gpu;
}

void wf_gpu_release(wf_gpu *gpu)
{
    if (!gpu)
        return;
    pthread_mutex_lock(&lock);
    if (--gpu->references == 0)
        close_locked(gpu);
    pthread_mutex_unlock(&lock);
}

weft_status wf_gpu_allocate(size_t bytes, uint64_t *address)
{
    weft_status status = WF_CU(MemAlloc, address, bytes);
    if (status == WEFT_NO_MEMORY && wf_cu.amd)
        wf_say("%s; if the GPU is not full, it may lack fine-grained memory: set "
               "HSA_FORCE_FINE_GRAIN_PCIE=1",
               weft_last_error());
    return status;
}

static weft_status take_locked(wf_gpu *gpu, size_t bytes, uint64_t *address)
{
    wf_block *block = gpu->blocks;
    while (block && (block->taken || block->bytes != bytes))
        block = block->next;
    if (!block) {
        if (!(block = malloc(sizeof *block)))
            return wf_no_memory();
        *block = (wf_block){.next = gpu->blocks, .bytes = bytes};
        weft_status status = wf_gpu_allocate(bytes, &block->address);
        if (status != WEFT_OK) {
            free(block);
            return status;
        }
        gpu->blocks = block;
    }
    block->taken = true;
    *address = block->address;
    return WEFT_OK;
}

weft_status wf_gpu_take(wf_gpu *gpu, size_t bytes, uint64_t *address)
{
    size_t rounded = 512;
    while (rounded < bytes)
        rounded *= 2;
    pthread_mutex_lock(&lock);
    weft_status status = take_locked(gpu, rounded, address);
    pthread_mutex_unlock(&lock);
    return status;
}

void wf_gpu_give(wf_gpu *gpu, uint64_t address)
{
    pthread_mutex_lock(&lock);
    for (wf_block *block = gpu->blocks; block; block = block->next)
        block->taken &= block->address != address;
    pthread_mutex_unlock(&lock);
}

weft_status wf_gpu_write(const wf_gpu *gpu, uint64_t to, const void *from, size_t bytes)
{
    WF_TRY(WF_CU(MemcpyHtoDAsync, to, from, bytes, gpu->stream));
    return WF_CU(StreamSynchronize, gpu->stream);
}

weft_status wf_gpu_read(const wf_gpu *gpu, void *to, uint64_t from, size_t bytes)
{
    WF_TRY(WF_CU(MemcpyDtoHAsync, to, from, bytes, gpu->stream));
    return WF_CU(StreamSynchronize, gpu->stream);
}

weft_status wf_gpu_copy(const wf_gpu *gpu, uint64_t to, uint64_t from, size_t bytes)
{
    WF_TRY(WF_CU(MemcpyDtoDAsync, to, from, bytes, gpu->stream));
    return WF_CU(StreamSynchronize, gpu->stream);
}

weft_status wf_gpu_zero(const wf_gpu *gpu, uint64_t at, size_t bytes)
{
    WF_TRY(WF_CU(MemsetD8Async, at, 0, bytes, gpu->stream));
    return WF_CU(StreamSynchronize, gpu->stream);
}

wf_link wf_gpu_link(const wf_gpu *gpu, const unsigned char uuid[16])
{
    if (memcmp(gpu->uuid, uuid, sizeof gpu->uuid) == 0)
        return (wf_link){.known = true, .access = true, .atomics = true};
    int count = 0;
    wf_cu.DeviceGetCount(&count);
    for (int ordinal = 0; ordinal < count; ordinal++) {
        unsigned char found[16];
        int device, access = 0, atomics = 0;
        if (wf_cu.DeviceGet(&device, ordinal) != 0 || wf_cu.DeviceGetUuid(found, device) != 0 ||
            memcmp(found, uuid, sizeof found) != 0)
            continue;
        wf_cu.DeviceCanAccessPeer(&access, gpu->device, device);
        wf_cu.DeviceGetP2PAttribute(&atomics, CU_P2P_ATOMICS, gpu->device, device);
        wf_link link = {.known = true, .access = access != 0, .atomics = access && atomics};
        return wf_cu.amd ? wf_hip_link(gpu, device, link) : link;
    }
    return wf_cu.amd ? wf_hip_link(gpu, -1, (wf_link){0}) : (wf_link){0};
}

const char *wf_gap_text(wf_gap gap)
{
    return gap == WF_GAP_VENDORS ? "are of different vendors, and cannot map each other's memory"
           : gap == WF_GAP_HDP   ? "are not known to share an XGMI link, and over PCIe a signal "
                                   "could pass data that is still in the host data path (HDP)"
                                 : "have no peer access";
}

wf_pointer wf_gpu_pointer(uint64_t address)
{
    wf_pointer pointer = {0};
    int names[] = {CU_POINTER_TYPE, CU_POINTER_MANAGED, CU_POINTER_IPC, CU_POINTER_ORDINAL};
    void *values[] = {&pointer.type, &pointer.managed, &pointer.ipc, &pointer.device};
    if (wf_cu.PointerGetAttributes(sizeof names / sizeof *names, names, values, address) != 0)
        pointer.type = 0;
    return pointer;
}
