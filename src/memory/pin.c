/* The driver registers a byte of host memory once, but windows may overlap. So pins are counted,
 * and a new range registers only its gaps. */
#include "memory/memory.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct pin {
    struct pin *next; /* by address */
    uint64_t start, end;
    int references;
    bool lifted;
    wf_gpu *gpu;
} pin;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pin *pins;

static bool overlaps(const pin *entry, uint64_t start, uint64_t end)
{
    return entry->start < end && start < entry->end;
}

static weft_status lift(pin *entry)
{
    if (entry->lifted)
        return WEFT_OK;
    wf_scope scope;
    WF_TRY(wf_gpu_enter(entry->gpu, &scope));
    wf_cu.MemHostUnregister((void *)entry->start);
    wf_gpu_leave(&scope);
    entry->lifted = true;
    return WEFT_OK;
}

static weft_status lock_pages(uint64_t start, uint64_t end)
{
    weft_status status = WF_CU(MemHostRegister, (void *)start, end - start,
                               CU_REGISTER_PORTABLE | CU_REGISTER_MAPPED);
    if (status != WEFT_OK)
        wf_say("cannot pin %llu bytes: %s", (unsigned long long)(end - start), weft_last_error());
    return status;
}

static void unpin_locked(uint64_t start, uint64_t end)
{
    for (pin **link = &pins; *link;) {
        pin *entry = *link;
        if (!overlaps(entry, start, end) || --entry->references > 0) {
            link = &entry->next;
            continue;
        }
        *link = entry->next;
        lift(entry);
        wf_gpu_release(entry->gpu);
        free(entry);
    }
}

static weft_status insert(pin **link, wf_gpu *gpu, uint64_t start, uint64_t end)
{
    pin *entry = malloc(sizeof *entry);
    if (!entry)
        return wf_no_memory();
    weft_status status = lock_pages(start, end);
    if (status != WEFT_OK) {
        free(entry);
        return status;
    }
    *entry = (pin){*link, start, end, 0, false, wf_gpu_retain(gpu)};
    *link = entry;
    return WEFT_OK;
}

static bool pinned_by_caller(uint64_t start, uint64_t end)
{
    for (const pin *entry = pins; entry; entry = entry->next)
        if (overlaps(entry, start, end))
            return false;
    return wf_gpu_pointer(start).type == CU_TYPE_HOST &&
           wf_gpu_pointer(end - 1).type == CU_TYPE_HOST;
}

static weft_status pin_locked(wf_gpu *gpu, uint64_t start, uint64_t end)
{
    uint64_t next = start;
    for (pin **link = &pins; next < end; link = &(*link)->next) {
        if (*link && (*link)->end <= next)
            continue;
        if (!*link || (*link)->start > next) {
            weft_status status =
                insert(link, gpu, next, *link && (*link)->start < end ? (*link)->start : end);
            if (status != WEFT_OK) {
                if (next > start)
                    unpin_locked(start, next);
                return status;
            }
        }
        (*link)->references++;
        next = (*link)->end;
    }
    return WEFT_OK;
}

weft_status wf_pin(wf_gpu *gpu, uint64_t base, size_t bytes, bool *pinned)
{
    wf_scope scope;
    WF_TRY(wf_gpu_enter(gpu, &scope));
    weft_status status = WEFT_OK;
    pthread_mutex_lock(&lock);
    if (!pinned_by_caller(base, base + bytes)) {
        status = pin_locked(gpu, base, base + bytes);
        *pinned = status == WEFT_OK;
    }
    pthread_mutex_unlock(&lock);
    uint64_t on_gpu = base;
    if (status == WEFT_OK)
        status = WF_CU(MemHostGetDevicePointer, &on_gpu, (void *)base, 0);
    wf_gpu_leave(&scope);
    if (status == WEFT_OK && on_gpu != base)
        return wf_fail(
            WEFT_UNSUPPORTED, "this GPU does not see host memory at the host's address%s",
            wf_cu.amd
                ? "; that needs an amdgpu driver with shared virtual memory (CONFIG_HSA_AMD_SVM)"
                : "");
    return status;
}

void wf_unpin(uint64_t base, size_t bytes)
{
    pthread_mutex_lock(&lock);
    unpin_locked(base, base + bytes);
    pthread_mutex_unlock(&lock);
}

weft_status wf_pins_lift(uint64_t base, size_t bytes)
{
    weft_status status = WEFT_OK;
    pthread_mutex_lock(&lock);
    for (pin *entry = pins; entry && status == WEFT_OK; entry = entry->next)
        if (overlaps(entry, base, base + bytes))
            status = lift(entry);
    pthread_mutex_unlock(&lock);
    return status;
}

weft_status wf_pins_restore(uint64_t base, size_t bytes)
{
    weft_status status = WEFT_OK;
    pthread_mutex_lock(&lock);
    for (pin *entry = pins; entry && status == WEFT_OK; entry = entry->next) {
        wf_scope scope;
        if (!entry->lifted || !overlaps(entry, base, base + bytes) ||
            (status = wf_gpu_enter(entry->gpu, &scope)) != WEFT_OK)
            continue;
        status = lock_pages(entry->start, entry->end);
        entry->lifted = status != WEFT_OK;
        wf_gpu_leave(&scope);
    }
    pthread_mutex_unlock(&lock);
    return status;
}
