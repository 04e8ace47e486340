#include "memory/pool.h"

#include "base/settings.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A GPU's cache line, and a pair of the CPU's. No two buffers share one. */
#define LINE_BYTES ((size_t)128)
/* With the page that alignment costs, 2 MiB: the driver's unit. */
#define CHUNK_BYTES (31 * WF_GPU_PAGE)
#define CHUNK_LINES (CHUNK_BYTES / LINE_BYTES)
#define SMALL_BYTES ((size_t)256 << 10)

typedef struct wf_chunk {
    struct wf_chunk *next;
    wf_mapping mapping;
    uint64_t allocation; /* on the GPU, or 0 */
    wf_memory host;
    bool taken[]; /* by line; only a shared chunk has them */
} wf_chunk;

typedef struct wf_pool {
    wf_gpu *gpu;
    size_t leases;
    wf_chunk *shared;
    char refusal[WF_MESSAGE_BYTES]; /* why GDRCopy gave no chunk */
} wf_pool;

/* Guards the pools, and is never held in a call of the driver. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Taken first by whoever may add a chunk, so that threads which start together share one. */
static pthread_mutex_t growing = PTHREAD_MUTEX_INITIALIZER;
static wf_pool pools[WF_MAX_GPUS + 1]; /* the last is for no GPU */

/* Host chunks are shared with the parent, which goes on dealing them out. */
static void forget(void)
{
    pthread_mutex_init(&lock, NULL);
    pthread_mutex_init(&growing, NULL);
    for (wf_pool *pool = pools; pool <= &pools[WF_MAX_GPUS]; pool++)
        if (pool->leases)
            memset(pool, 0, sizeof *pool);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget);
}

static void destroy(wf_gpu *gpu, wf_chunk *chunk)
{
    wf_gdrcopy_unmap(&chunk->mapping);
    wf_scope scope;
    if (chunk->allocation && wf_gpu_enter(gpu, &scope) == WEFT_OK) {
        wf_cu.MemFree(chunk->allocation);
        wf_gpu_leave(&scope);
    }
    wf_memory_release(&chunk->host);
    free(chunk);
}

static weft_status back_with_host(wf_gpu *gpu, size_t bytes, wf_chunk *chunk)
{
    wf_memory *host = &chunk->host;
    WF_TRY(wf_memory_create(host, gpu ? WEFT_MEMORY_PINNED : WEFT_MEMORY_HOST, gpu, bytes, 0));
    wf_memory_close_pieces(host);
    chunk->mapping =
        wf_host_mapping(gpu ? WEFT_MAPPING_PINNED : WEFT_MAPPING_HOST, host->base, bytes);
    return wf_memory_grant(host, gpu);
}

/* Not virtual memory, whose copies only a flag of the whole context can make synchronous. */
static weft_status allocate(wf_gpu *gpu, size_t bytes, wf_chunk *chunk)
{
    uint64_t allocation;
    size_t span = wf_round_up(bytes, WF_GPU_PAGE);
    WF_TRY(WF_CU(MemAlloc, &allocation, span + WF_GPU_PAGE));
    chunk->allocation = allocation;
    WF_TRY(wf_sync_copies(allocation, false));
    return wf_gdrcopy_map(gpu, wf_round_up(allocation, WF_GPU_PAGE), span, &chunk->mapping);
}

/* Small buffers are zeroed one by one. */
static weft_status back_with_gpu(wf_gpu *gpu, size_t bytes, bool small, wf_chunk *chunk)
{
    wf_scope scope;
    WF_TRY(wf_gpu_enter(gpu, &scope));
    weft_status status = allocate(gpu, bytes, chunk);
    if (status == WEFT_OK && !small)
        status = wf_gpu_zero(gpu, chunk->mapping.start, bytes);
    wf_gpu_leave(&scope);
    return status;
}

static bool is_small(const wf_lease *lease)
{
    return lease->bytes <= SMALL_BYTES;
}

static void mark(const wf_lease *lease, bool taken)
{
    size_t first = (lease->address - lease->mapping->start) / LINE_BYTES;
    memset(&lease->chunk->taken[first], taken, lease->bytes / LINE_BYTES);
}

static void place(wf_lease *lease, wf_chunk *chunk, size_t line)
{
    lease->chunk = chunk;
    lease->mapping = &chunk->mapping;
    lease->address = chunk->mapping.start + line * LINE_BYTES;
}

/* The first run of free lines that is long enough. */
static bool fit(wf_chunk *chunk, wf_lease *lease)
{
    size_t lines = lease->bytes / LINE_BYTES;
    const bool *end = chunk->taken + CHUNK_LINES;
    for (const bool *at = chunk->taken;;) {
        at = memchr(at, false, (size_t)(end - at));
        if (!at || (size_t)(end - at) < lines)
            return false;
        const bool *obstacle = memchr(at, true, lines);
        if (!obstacle) {
            place(lease, chunk, (size_t)(at - chunk->taken));
            mark(lease, true);
            return true;
        }
        at = obstacle;
    }
}

static bool share(bool on_gpu, wf_lease *lease)
{
    if (!is_small(lease))
        return false;
    pthread_mutex_lock(&lock);
    wf_chunk *chunk = lease->pool->shared;
    while (chunk && ((chunk->allocation != 0) != on_gpu || !fit(chunk, lease)))
        chunk = chunk->next;
    pthread_mutex_unlock(&lock);
    return chunk != NULL;
}

static weft_status grow(bool on_gpu, wf_lease *lease)
{
    wf_pool *pool = lease->pool;
    bool small = is_small(lease);
    wf_chunk *chunk = calloc(1, sizeof *chunk + (small ? CHUNK_LINES : 0));
    if (!chunk)
        return wf_no_memory();
    size_t bytes = small ? CHUNK_BYTES : lease->bytes;
    weft_status status = on_gpu ? back_with_gpu(pool->gpu, bytes, small, chunk)
                                : back_with_host(pool->gpu, bytes, chunk);
    if (status != WEFT_OK) {
        destroy(pool->gpu, chunk);
        return status;
    }
    place(lease, chunk, 0);
    if (small) {
        pthread_mutex_lock(&lock);
        mark(lease, true);
        chunk->next = pool->shared;
        pool->shared = chunk;
        pthread_mutex_unlock(&lock);
    }
    return WEFT_OK;
}

static weft_status take_host(wf_lease *lease)
{
    return share(false, lease) ? WEFT_OK : grow(false, lease);
}

/* A refusal is kept, unless the size may be its cause. Only a caller who insists tries again. */
static weft_status take_mapped(weft_need need, wf_lease *lease)
{
    wf_pool *pool = lease->pool;
    WF_TRY(wf_check_enabled(WF_GDRCOPY));
    if (share(true, lease))
        return WEFT_OK;
    if (pool->refusal[0] && need != WEFT_NEED_REQUIRED)
        return wf_fail(WEFT_UNSUPPORTED, "%s", pool->refusal);
    weft_status status = wf_gdrcopy_open(pool->gpu);
    bool opened = status == WEFT_OK;
    if (opened) {
        status = grow(true, lease);
        wf_gdrcopy_close();
    }
    bool keep = status != WEFT_OK && (!opened || is_small(lease));
    snprintf(pool->refusal, sizeof pool->refusal, "%s", keep ? weft_last_error() : "");
    return status;
}

static weft_status take_best(weft_need need, wf_lease *lease)
{
    if (need == WEFT_NEED_DECLINED || !lease->pool->gpu)
        return take_host(lease);
    weft_status status = take_mapped(need, lease);
    if (status == WEFT_OK || need == WEFT_NEED_REQUIRED)
        return status;
    char reason[WF_MESSAGE_BYTES];
    snprintf(reason, sizeof reason, "%s", weft_last_error());
    WF_TRY(take_host(lease));
    return wf_fail(WEFT_OK, "%s", reason);
}

weft_status wf_pool_take(wf_gpu *gpu, size_t bytes, weft_need gdrcopy, wf_lease *lease)
{
    wf_pool *pool = &pools[gpu ? gpu->device : WF_MAX_GPUS];
    *lease = (wf_lease){.pool = pool, .bytes = wf_round_up(bytes, LINE_BYTES)};
    pthread_mutex_lock(&growing);
    pthread_mutex_lock(&lock);
    if (pool->leases++ == 0)
        *pool = (wf_pool){.gpu = gpu, .leases = 1};
    pthread_mutex_unlock(&lock);
    weft_status status = take_best(gdrcopy, lease);
    pthread_mutex_unlock(&growing);
    if (status == WEFT_OK && is_small(lease))
        return wf_mapping_write(lease->mapping, lease->address, NULL, lease->bytes);
    return status;
}

void wf_pool_give(wf_lease *lease)
{
    wf_pool *pool = lease->pool;
    if (!pool)
        return;
    wf_chunk *going = NULL;
    pthread_mutex_lock(&lock);
    wf_gpu *gpu = pool->gpu;
    if (lease->chunk && is_small(lease))
        mark(lease, false);
    if (--pool->leases == 0) {
        going = pool->shared;
        pool->shared = NULL;
    }
    pthread_mutex_unlock(&lock);
    if (lease->chunk && !is_small(lease))
        destroy(gpu, lease->chunk);
    for (wf_chunk *next; going; going = next) {
        next = going->next;
        destroy(gpu, going);
    }
    *lease = (wf_lease){0};
}
