/* Putting queues and doorbells where a GPU reaches them. */
#include "mlx5/inside.h"

#include <stdlib.h>

static uint64_t next_in(const wf_arena *arena, size_t alignment)
{
    return wf_round_up(arena->memory.base + arena->used, alignment) - arena->memory.base;
}

weft_status wf_arena_take(wf_wiring *wiring, bool on_gpu, size_t bytes, size_t alignment,
                          uint64_t *address)
{
    wf_arena *arena = wiring->arenas[on_gpu];
    alignment = alignment > WF_LINE_BYTES ? alignment : WF_LINE_BYTES;
    if (!arena || next_in(arena, alignment) + bytes > arena->memory.offer.bytes) {
        if (!(arena = calloc(1, sizeof *arena)))
            return wf_no_memory();
        arena->next = wiring->arenas[on_gpu];
        wiring->arenas[on_gpu] = arena;
        /* Only libmlx5 knows the sizes. This is right unless it rounds them up. */
        const size_t page = wf_page_size(),
                     pages = wf_round_up(wiring->depth * (size_t)WF_BLOCK_BYTES, page);
        const size_t ring = pages << wiring->nic->dc;
        const size_t each =
            on_gpu ? ring : pages + page + (wiring->nic->gpu_queues ? 0 : ring + page);
        const size_t room =
            wf_round_up(bytes + alignment, page) + each * wiring->channels * wiring->count;
        weft_status status =
            on_gpu ? wf_memory_create(&arena->memory, WEFT_MEMORY_GPU, wiring->nic->gpu, room, 0)
                   : wf_memory_scratch(&arena->memory, wiring->nic->gpu, room);
        arena->used = status == WEFT_OK ? 0 : room;
        WF_TRY(status);
        wiring->bytes += room;
    }
    arena->used = next_in(arena, alignment) + bytes;
    *address = arena->memory.base + arena->used - bytes;
    return WEFT_OK;
}

/* libmlx5 writes completions and doorbell records from the CPU, so only a ring can be on the GPU.
 */
static void *take(struct ibv_pd *domain, void *context, size_t bytes, size_t alignment,
                  uint64_t resource)
{
    wf_wiring *wiring = context;
    uint64_t address;
    (void)domain;
    if (wf_arena_take(wiring, resource == MLX5DV_RES_TYPE_QP && wiring->nic->gpu_queues, bytes,
                      alignment, &address) == WEFT_OK)
        return (void *)address;
    wf_log(WF_LOG_ERROR, "no memory for a NIC's queue: %s", weft_last_error());
    errno = ENOMEM;
    return NULL;
}

static void give(struct ibv_pd *domain, void *context, void *memory, uint64_t resource)
{
    (void)domain;
    (void)context;
    (void)memory;
    (void)resource;
}

weft_status wf_arenas_open(wf_wiring *wiring)
{
    struct ibv_parent_domain_init_attr attributes = {.pd = wiring->nic->domain,
                                                     .comp_mask =
                                                         IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
                                                         IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
                                                     .alloc = take,
                                                     .free = give,
                                                     .pd_context = wiring};
    wiring->domain = ibv_alloc_parent_domain(wiring->nic->context, &attributes);
    return wf_verbs_made("ibv_alloc_parent_domain", wiring->domain);
}

void wf_arenas_free(wf_wiring *wiring)
{
    for (int on_gpu = 0; on_gpu < 2; on_gpu++)
        for (wf_arena *arena; (arena = wiring->arenas[on_gpu]); free(arena)) {
            wiring->arenas[on_gpu] = arena->next;
            wf_memory_release(&arena->memory);
        }
}

static weft_status map_page(wf_bell_page *page)
{
    void *host = (void *)page->host;
    if (wf_cu.MemHostGetDevicePointer(&page->on_gpu, host, 0) == 0)
        return WEFT_OK;
    WF_TRY(WF_CU(MemHostRegister, host, wf_page_size(),
                 CU_REGISTER_PORTABLE | CU_REGISTER_MAPPED | CU_REGISTER_IO));
    page->ours = true;
    return WF_CU(MemHostGetDevicePointer, &page->on_gpu, host, 0);
}

uint64_t wf_map_bell(wf_mlx5 *nic, uint64_t bell)
{
    const uint64_t offset = bell % wf_page_size();
    wf_bell_page *page = nic->bell_pages;
    while (page && page->host != bell - offset)
        page = page->next;
    if (!page && nic->gpu_rings && (page = calloc(1, sizeof *page))) {
        *page = (wf_bell_page){.next = nic->bell_pages, .host = bell - offset};
        nic->bell_pages = page;
        wf_scope scope;
        if (wf_gpu_enter(nic->gpu, &scope) != WEFT_OK || map_page(page) != WEFT_OK) {
            wf_log(WF_LOG_INFO,
                   "a CPU thread rings the NIC's doorbell: %s; the GPU can only with "
                   "the driver's option PeerMappingOverride=1",
                   weft_last_error());
            nic->gpu_rings = false;
        }
        wf_gpu_leave(&scope);
    }
    return page && nic->gpu_rings ? page->on_gpu + offset : 0;
}

void wf_unmap_bells(wf_mlx5 *nic)
{
    wf_scope scope;
    const bool current = wf_gpu_enter(nic->bell_pages ? nic->gpu : NULL, &scope) == WEFT_OK;
    for (wf_bell_page *page; (page = nic->bell_pages); free(page)) {
        nic->bell_pages = page->next;
        if (current && page->ours)
            wf_cu.MemHostUnregister((void *)page->host);
    }
    wf_gpu_leave(&scope);
}
