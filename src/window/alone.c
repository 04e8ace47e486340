/* Shareable memory that a rank allocates by itself, to register later. */
#include "window/region.h"

#include <stdlib.h>

typedef struct allocation {
    struct allocation *next;
    wf_memory memory;
} allocation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static allocation *allocations;

static weft_status fill(wf_memory *memory, weft_memory kind, wf_gpu *gpu, size_t bytes)
{
    if (kind == WEFT_MEMORY_GPU && !gpu)
        return wf_fail(WEFT_UNSUPPORTED,
                       "GPU memory needs a GPU; pass WEFT_GPU(n), or make one current");
    if (kind == WEFT_MEMORY_DEFAULT || !gpu)
        kind = gpu ? WEFT_MEMORY_GPU : WEFT_MEMORY_HOST;
    unsigned traits = 0;
    if (kind == WEFT_MEMORY_GPU)
        traits = WF_FOR_SWITCH | (wf_try_fabric(gpu) == WEFT_OK ? WF_FOR_FABRIC : 0);
    /* Host memory's descriptor stays open: registering finds the memory by it. */
    WF_TRY(wf_memory_create(memory, kind, gpu, bytes, traits));
    return wf_memory_grant(memory, gpu);
}

static weft_status allocate(weft_memory kind, int choice, size_t bytes, void **base)
{
    WF_TRY(wf_need(base, "the place for the address"));
    *base = NULL;
    WF_TRY(wf_check_kind(kind));
    WF_TRY(wf_check_size("an allocation", bytes));
    wf_gpu *gpu;
    WF_TRY(wf_gpu_open(kind == WEFT_MEMORY_HOST ? WEFT_GPU_NONE : choice, &gpu));
    /* A kernel would fault on the plain memory that a host without GPUs gets. */
    if (kind == WEFT_MEMORY_PINNED && !gpu && choice == WEFT_GPU_CURRENT &&
        wf_driver_start() == WEFT_OK)
        return wf_fail(WEFT_INVALID, "this thread has no current GPU; call cudaSetDevice, or pass "
                                     "WEFT_GPU(n) or WEFT_GPU_NONE");
    allocation *entry = calloc(1, sizeof *entry);
    weft_status status = entry ? fill(&entry->memory, kind, gpu, bytes) : wf_no_memory();
    wf_gpu_release(gpu);
    if (status != WEFT_OK) {
        if (entry)
            wf_memory_release(&entry->memory);
        free(entry);
        return status;
    }
    *base = (void *)entry->memory.base;
    pthread_mutex_lock(&lock);
    entry->next = allocations;
    allocations = entry;
    pthread_mutex_unlock(&lock);
    return WEFT_OK;
}

weft_status weft_memory_alloc(weft_memory memory, int gpu, size_t bytes, void **base)
{
    return wf_finish("memory_alloc", allocate(memory, gpu, bytes, base));
}

static bool overlap(const wf_memory *a, const wf_memory *b)
{
    return a->base < b->base + b->offer.bytes && b->base < a->base + a->offer.bytes;
}

typedef struct search {
    const wf_memory *wanted;
    const wf_home *beside;
} search;

static bool holds_memory(wf_home *home, void *context)
{
    const search *asked = context;
    bool held = false;
    if (home == asked->beside)
        return false;
    pthread_rwlock_rdlock(&home->lock);
    for (const wf_region *region = home->regions; region; region = region->next) {
        /* A busy region is on its way out, and its payload's destructor may be the caller. */
        bool counts = !region->busy && !(asked->beside && region->suspended);
        for (int rank = 0; counts && rank < region->size; rank++)
            held |= region->holds[rank] && region->holds[rank]->ready &&
                    overlap(wf_part(region, 0, rank), asked->wanted);
    }
    pthread_rwlock_unlock(&home->lock);
    return held;
}

bool wf_is_held(const wf_memory *memory, const wf_home *beside)
{
    return wf_homes_any(holds_memory, &(search){memory, beside});
}

static weft_status take(void *base, allocation **taken)
{
    allocation **link = &allocations;
    while (*link && (*link)->memory.base != (uint64_t)base)
        link = &(*link)->next;
    if (!*link)
        return wf_fail(WEFT_INVALID, "%p did not come from weft_memory_alloc", base);
    if (wf_is_held(&(*link)->memory, NULL))
        return wf_fail(WEFT_INVALID, "a window still holds %p; free and reclaim it first", base);
    *taken = *link;
    *link = (*link)->next;
    return WEFT_OK;
}

weft_status weft_memory_free(void *base)
{
    if (!base)
        return WEFT_OK;
    allocation *entry = NULL;
    pthread_mutex_lock(&lock);
    weft_status status = take(base, &entry);
    pthread_mutex_unlock(&lock);
    if (entry)
        wf_memory_release(&entry->memory);
    free(entry);
    return wf_finish("memory_free", status);
}
