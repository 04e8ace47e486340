/* Mappings that outlive their window, since the caller still points into them. */
#include "memory/memory.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct claim {
    struct claim *next;
    uint64_t base;
    size_t count;
    wf_memory orphan; /* empty while a window has the mapping */
} claim;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static claim *claims;

static claim **find(uint64_t base)
{
    claim **link = &claims;
    while (*link && (*link)->base != base)
        link = &(*link)->next;
    return link;
}

bool wf_memory_orphan(const wf_memory *memory)
{
    if (!memory->reserved)
        return false;
    pthread_mutex_lock(&lock);
    claim *found = *find(memory->base);
    /* The driver gives one address to all who open the same IPC handle, and one of them will do. */
    bool taken = found && !found->orphan.reserved;
    if (taken)
        found->orphan = *memory;
    pthread_mutex_unlock(&lock);
    return taken;
}

static weft_status retain(const void *pointer)
{
    WF_TRY(wf_need(pointer, "the pointer"));
    pthread_mutex_lock(&lock);
    claim **link = find((uint64_t)pointer);
    claim *found = *link ? *link : (*link = calloc(1, sizeof **link));
    if (found) {
        found->base = (uint64_t)pointer;
        found->count++;
    }
    pthread_mutex_unlock(&lock);
    return found ? WEFT_OK : wf_no_memory();
}

weft_status weft_pointer_retain(const void *pointer)
{
    return wf_finish("pointer_retain", retain(pointer));
}

weft_status weft_pointer_release(const void *pointer)
{
    pthread_mutex_lock(&lock);
    claim **link = find((uint64_t)pointer), *found = *link;
    bool last = found && --found->count == 0;
    if (last)
        *link = found->next;
    pthread_mutex_unlock(&lock);
    if (!found)
        return wf_finish("pointer_release", wf_fail(WEFT_INVALID, "%p is not retained", pointer));
    if (last) {
        wf_memory_release(&found->orphan);
        free(found);
    }
    return WEFT_OK;
}
