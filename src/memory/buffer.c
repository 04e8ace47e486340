/* Buffers: the public calls. */
#include "base/platform.h"
#include "base/settings.h"
#include "base/sized.h"
#include "memory/pool.h"

#include <stdlib.h>
#include <string.h>

struct weft_buffer {
    wf_mapping mapping; /* its own, or a copy of its lease's */
    uint64_t address;
    size_t bytes;
    unsigned forks;
    wf_gpu *gpu;
    wf_lease lease;
    char *no_gdrcopy;
};

static weft_status note_reason(weft_buffer *buffer, const char *reason)
{
    size_t bytes = strlen(reason) + 1;
    if (!(buffer->no_gdrcopy = malloc(bytes)))
        return wf_no_memory();
    memcpy(buffer->no_gdrcopy, reason, bytes);
    return WEFT_OK;
}

/* Plain memory would make a kernel fault, so it is never what a host with GPUs gets unasked. */
static weft_status choose_gpu(const weft_buffer_options *options, wf_gpu **gpu)
{
    WF_TRY(wf_gpu_open(options->gpu, gpu));
    if (*gpu)
        return WEFT_OK;
    if (options->gpu == WEFT_GPU_CURRENT && wf_driver_start() == WEFT_OK)
        return wf_fail(WEFT_INVALID, "this thread has no current GPU; call cudaSetDevice, or set "
                                     "`gpu` to WEFT_GPU(n) or WEFT_GPU_NONE");
    if (options->gdrcopy == WEFT_NEED_REQUIRED)
        return wf_fail(WEFT_UNSUPPORTED, "GDRCopy is required, but there is no GPU");
    return WEFT_OK;
}

static weft_status allocate(weft_buffer *buffer, const weft_buffer_options *options)
{
    WF_TRY(choose_gpu(options, &buffer->gpu));
    WF_TRY(wf_pool_take(buffer->gpu, buffer->bytes, options->gdrcopy, &buffer->lease));
    buffer->mapping = *buffer->lease.mapping;
    buffer->address = buffer->lease.address;
    if (buffer->mapping.pin)
        return WEFT_OK;
    if (!buffer->gpu)
        return note_reason(buffer, "there is no GPU");
    if (options->gdrcopy == WEFT_NEED_DECLINED)
        return note_reason(buffer, "the options decline it");
    wf_log(WF_LOG_INFO, "a buffer is in pinned host memory: %s", weft_last_error());
    return note_reason(buffer, weft_last_error());
}

/* The driver knows each registration apart, so every page is asked about. */
static weft_status map_pinned(weft_buffer *buffer, weft_need gdrcopy)
{
    uint64_t last = buffer->address + buffer->bytes - 1, on_gpu;
    if (gdrcopy == WEFT_NEED_REQUIRED)
        return wf_fail(WEFT_UNSUPPORTED, "GDRCopy is required, but the memory is the host's");
    for (uint64_t at = buffer->address, page = wf_page_size(); at < last;) {
        at = last - at > page ? at + page : last;
        if (wf_gpu_pointer(at).type != CU_TYPE_HOST)
            return wf_fail(WEFT_OUT_OF_BOUNDS, "byte %llu of the range is not pinned",
                           (unsigned long long)(at - buffer->address));
    }
    WF_TRY(WF_CU(MemHostGetDevicePointer, &on_gpu, (void *)buffer->address, 0));
    if (on_gpu != buffer->address)
        return wf_fail(WEFT_UNSUPPORTED, "the GPU knows this host memory by another address; "
                                         "allocate it without the write-combined flag");
    buffer->mapping = wf_host_mapping(WEFT_MAPPING_PINNED, buffer->address, buffer->bytes);
    return note_reason(buffer, "the memory is the host's");
}

static weft_status check_virtual(uint64_t address, bool *is_virtual)
{
    uint64_t handle;
    cu_allocation allocation = {0};
    *is_virtual = wf_cu.MemRetainAllocationHandle(&handle, (void *)address) == 0;
    if (!*is_virtual)
        return WEFT_OK;
    weft_status status = WF_CU(MemGetAllocationPropertiesFromHandle, &allocation, handle);
    wf_cu.MemRelease(handle);
    if (status == WEFT_OK && !allocation.rdma_capable)
        return wf_fail(WEFT_UNSUPPORTED, "GDRCopy cannot map this virtual memory; create it with "
                                         "allocFlags.gpuDirectRDMACapable");
    return status;
}

static weft_status map_device(weft_buffer *buffer, weft_need gdrcopy)
{
    uint64_t start;
    size_t bytes;
    bool is_virtual;
    WF_TRY(WF_CU(MemGetAddressRange, &start, &bytes, buffer->address));
    size_t left = start + bytes - buffer->address;
    if (buffer->bytes > left)
        return wf_fail(WEFT_OUT_OF_BOUNDS,
                       "the range has %zu bytes, but its allocation ends after %zu; map each "
                       "allocation apart",
                       buffer->bytes, left);
    if (gdrcopy == WEFT_NEED_DECLINED)
        return wf_fail(WEFT_UNSUPPORTED, "GPU memory needs GDRCopy, which the options decline");
    WF_TRY(wf_gdrcopy_open(buffer->gpu));
    weft_status status = check_virtual(buffer->address, &is_virtual);
    if (status == WEFT_OK)
        status = wf_gdrcopy_map(buffer->gpu, buffer->address, buffer->bytes, &buffer->mapping);
    wf_gdrcopy_close();
    WF_TRY(status);
    return wf_sync_copies(buffer->address, is_virtual);
}

static weft_status map(weft_buffer *buffer, const weft_buffer_options *options)
{
    void *base = (void *)buffer->address;
    WF_TRY(wf_need(base, "the memory"));
    if (buffer->address + buffer->bytes < buffer->bytes)
        return wf_fail(WEFT_INVALID, "%zu bytes at %p overflow", buffer->bytes, base);
    if (options->gpu == WEFT_GPU_NONE)
        return wf_fail(WEFT_INVALID, "with WEFT_GPU_NONE there is nothing to map");
    WF_TRY(wf_driver_start());
    wf_pointer found = wf_gpu_pointer(buffer->address);
    if (found.managed)
        return wf_fail(WEFT_UNSUPPORTED, "managed memory moves, and cannot be mapped; use %s",
                       wf_cu.amd ? "hipHostMalloc" : "cudaMalloc");
    if (!found.type)
        return wf_fail(WEFT_INVALID, "%p is neither GPU memory nor pinned host memory", base);
    bool on_gpu = found.type == CU_TYPE_DEVICE;
    WF_TRY(wf_gpu_open(options->gpu ? options->gpu : WEFT_GPU(found.device), &buffer->gpu));
    if (on_gpu && found.device != buffer->gpu->device)
        return wf_fail(WEFT_INVALID, "the memory is on GPU %d, and the options name GPU %d",
                       found.device, buffer->gpu->device);
    wf_scope scope;
    WF_TRY(wf_gpu_enter(buffer->gpu, &scope));
    weft_status status = (on_gpu ? map_device : map_pinned)(buffer, options->gdrcopy);
    wf_gpu_leave(&scope);
    return status;
}

static weft_status create(weft_status (*make)(weft_buffer *, const weft_buffer_options *),
                          void *address, size_t bytes, const weft_buffer_options *theirs,
                          weft_buffer **made)
{
    weft_buffer_options options;
    uint64_t timeout;
    WF_TRY(wf_need(made, "the place for the buffer"));
    *made = NULL;
    WF_TRY(wf_read_environment(&timeout));
    WF_TRY(wf_struct_in("weft_buffer_options", theirs, &options, sizeof options));
    WF_TRY(wf_check_need("gdrcopy", options.gdrcopy));
    WF_TRY(wf_check_size("a buffer", bytes));
    weft_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return wf_no_memory();
    *buffer = (weft_buffer){.address = (uint64_t)address, .bytes = bytes, .forks = wf_forks()};
    weft_status status = make(buffer, &options);
    if (status == WEFT_OK)
        *made = buffer;
    else
        weft_buffer_free(buffer);
    return status;
}

weft_status weft_buffer_alloc(size_t bytes, const weft_buffer_options *options,
                              weft_buffer **buffer)
{
    return wf_finish("buffer_alloc", create(allocate, NULL, bytes, options, buffer));
}

weft_status weft_buffer_map(void *gpu_address, size_t bytes, const weft_buffer_options *options,
                            weft_buffer **buffer)
{
    return wf_finish("buffer_map", create(map, gpu_address, bytes, options, buffer));
}

void weft_buffer_free(weft_buffer *buffer)
{
    if (!buffer)
        return;
    /* In a child of fork, the memory and the driver are still the parent's. */
    if (buffer->forks == wf_forks()) {
        if (buffer->lease.pool)
            wf_pool_give(&buffer->lease);
        else
            wf_gdrcopy_unmap(&buffer->mapping);
        wf_gpu_release(buffer->gpu);
    }
    free(buffer->no_gdrcopy);
    free(buffer);
}

static weft_status check_buffer(const weft_buffer *buffer)
{
    WF_TRY(wf_need(buffer, "the buffer"));
    if (buffer->forks != wf_forks())
        return wf_fail(WEFT_INVALID, "the buffer was made before a fork; the child needs its own");
    return WEFT_OK;
}

static weft_status query(const weft_buffer *buffer, weft_buffer_info *out)
{
    WF_TRY(check_buffer(buffer));
    weft_buffer_info info = {.mapping = buffer->mapping.kind,
                             .cpu = wf_mapping_at(&buffer->mapping, buffer->address),
                             .gpu = (void *)buffer->address,
                             .bytes = buffer->bytes,
                             .mapped_bytes = buffer->mapping.bytes,
                             .page_bytes = buffer->mapping.page_bytes,
                             .no_gdrcopy = buffer->no_gdrcopy ? buffer->no_gdrcopy : ""};
    return wf_struct_out("weft_buffer_info", out, &info, sizeof info);
}

weft_status(weft_buffer_query)(const weft_buffer *buffer, weft_buffer_info *info)
{
    return wf_finish("buffer_query", query(buffer, info));
}

static weft_status check_copy(const weft_buffer *buffer, size_t offset, const void *data,
                              size_t bytes)
{
    WF_TRY(check_buffer(buffer));
    if (offset > buffer->bytes || bytes > buffer->bytes - offset)
        return wf_fail(WEFT_OUT_OF_BOUNDS, "%zu bytes at offset %zu leave the buffer of %zu", bytes,
                       offset, buffer->bytes);
    return bytes ? wf_need(data, "the data") : WEFT_OK;
}

weft_status weft_buffer_write(weft_buffer *buffer, size_t offset, const void *from, size_t bytes)
{
    weft_status status = check_copy(buffer, offset, from, bytes);
    if (status == WEFT_OK && bytes)
        status = wf_mapping_write(&buffer->mapping, buffer->address + offset, from, bytes);
    return wf_finish("buffer_write", status);
}

weft_status weft_buffer_read(const weft_buffer *buffer, size_t offset, void *to, size_t bytes)
{
    weft_status status = check_copy(buffer, offset, to, bytes);
    if (status == WEFT_OK && bytes)
        status = wf_mapping_read(&buffer->mapping, buffer->address + offset, to, bytes);
    return wf_finish("buffer_read", status);
}

void weft_store_fence(void)
{
    wf_device_store_fence();
}

const char *weft_mapping_name(weft_mapping mapping)
{
    static const char *const names[] = {"pinned host", "write-combined", "cached", "device",
                                        "plain host"};
    return (unsigned)mapping <= WEFT_MAPPING_HOST ? names[mapping] : "unknown mapping";
}
