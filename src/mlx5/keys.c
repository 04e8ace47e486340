/* Registering memory with the NIC, and giving the keys to all ranks. */
#include "mlx5/inside.h"

#include <stdio.h>
#include <stdlib.h>

/* Without relaxed ordering, since a signal may be any word. */
#define RIGHTS                                                                   \
    (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
     IBV_ACCESS_REMOTE_ATOMIC)

static weft_status pin(const wf_mlx5 *nic, uint64_t base, uint64_t bytes, unsigned rights,
                       struct ibv_mr **region)
{
    *region = wf_verbs.register_memory(nic->domain, (void *)base, bytes, base, rights);
    return wf_verbs_made("ibv_reg_mr", *region);
}

weft_status wf_register_range(const wf_mlx5 *nic, uint64_t base, uint64_t bytes,
                              struct ibv_mr **region)
{
    return pin(nic, base, bytes, RIGHTS, region);
}

static weft_status register_dma_buf(const wf_mlx5 *nic, uint64_t base, uint64_t bytes,
                                    struct ibv_mr **region)
{
    if (!wf_cu.MemGetHandleForAddressRange || !wf_gpu_has(nic->gpu, CU_HAS_DMA_BUF))
        return wf_fail(WEFT_UNSUPPORTED, "the GPU's driver has none");
    const uint64_t lead = base % wf_page_size();
    int fd = -1;
    wf_scope scope;
    WF_TRY(wf_gpu_enter(nic->gpu, &scope));
    weft_status status = WF_CU(MemGetHandleForAddressRange, &fd, base - lead,
                               wf_round_up(lead + bytes, wf_page_size()), CU_RANGE_DMA_BUF, 0);
    wf_gpu_leave(&scope);
    WF_TRY(status);
    *region = wf_verbs.register_dma_buf(nic->domain, lead, bytes, base, fd, RIGHTS);
    status = wf_verbs_made("ibv_reg_dmabuf_mr", *region);
    wf_close(&fd);
    return status;
}

static weft_status page_on_demand(const wf_mlx5 *nic, uint64_t base, uint64_t bytes, bool managed,
                                  struct ibv_mr **region)
{
    const char *kind = managed ? "managed" : "sparse";
    if (!nic->pages[nic->dc])
        return wf_fail(WEFT_UNSUPPORTED, "%s memory needs a NIC with on-demand paging for %s", kind,
                       nic->dc ? "DC" : "RC");
    /* After a fault, Linux reads the request from its ring. */
    if (managed && nic->gpu_queues)
        return wf_fail(WEFT_UNSUPPORTED,
                       "managed memory needs the NIC's queues in host memory; add "
                       "host-queues to WEFT_NIC");
    return pin(nic, base, bytes, RIGHTS | IBV_ACCESS_ON_DEMAND, region);
}

weft_status wf_register(const wf_mlx5 *nic, const wf_memory *memory, struct ibv_mr **region)
{
    const uint64_t base = memory->base / 8 * 8;
    const uint64_t bytes = wf_round_up(memory->base + memory->offer.bytes, 8) - base;
    /* Managed pages move, and pinning would fill sparse ones. */
    if (memory->managed || memory->traits & WF_SPARSE)
        return page_on_demand(nic, base, bytes, memory->managed, region);
    if (memory->offer.kind != WEFT_MEMORY_GPU)
        return pin(nic, base, bytes, RIGHTS, region);
    if (register_dma_buf(nic, base, bytes, region) == WEFT_OK)
        return WEFT_OK;
    char first[128];
    snprintf(first, sizeof first, "%s", weft_last_error());
    if (pin(nic, base, bytes, RIGHTS, region) == WEFT_OK)
        return WEFT_OK;
    return wf_fail(WEFT_UNSUPPORTED,
                   "the NIC reaches GPU memory neither by DMA-BUF (%s) nor as peer memory (%s); "
                   "use the open GPU driver, or load nvidia-peermem",
                   first, weft_last_error());
}

void wf_deregister(struct ibv_mr **region)
{
    if (*region)
        wf_verbs.deregister(*region);
    *region = NULL;
}

weft_status wf_upload(const wf_mlx5 *nic, const void *from, size_t bytes, uint64_t *address)
{
    wf_scope scope;
    WF_TRY(wf_gpu_enter(nic->gpu, &scope));
    weft_status status = *address ? WEFT_OK : wf_gpu_take(nic->gpu, bytes, address);
    if (status == WEFT_OK && from)
        status = wf_gpu_write(nic->gpu, *address, from, bytes);
    wf_gpu_leave(&scope);
    return status;
}

static size_t places_in_part(const wf_keys *keys)
{
    return (size_t)keys->nic->size + 1;
}

static weft_status make_keys(wf_mlx5 *nic, wf_keys **made)
{
    wf_keys *keys =
        calloc(1, sizeof *keys + WF_PARTS * ((size_t)nic->size + 1) * sizeof(wf_nic_place));
    if (!keys)
        return wf_no_memory();
    keys->nic = wf_mlx5_retain(nic);
    keys->places = (wf_nic_place *)(keys + 1);
    wf_mlx5_lock(nic);
    keys->next = nic->keys;
    nic->keys = keys;
    pthread_mutex_unlock(&nic->lock);
    *made = keys;
    return WEFT_OK;
}

static weft_status offer(wf_keys *keys, const wf_layout *layout, wf_nic_place mine[WF_PARTS])
{
    const wf_mlx5 *nic = keys->nic;
    wf_keys_revoke(keys);
    for (uint32_t part = 0; part < layout->parts; part++) {
        const wf_memory *memory = &layout->memory[part * (size_t)nic->size + (size_t)nic->rank];
        WF_TRY(wf_register(nic, memory, &keys->regions[part]));
        mine[part] = (wf_nic_place){memory->base, keys->regions[part]->lkey,
                                    memory->offer.kind == WEFT_MEMORY_GPU};
        keys->places[(part + 1) * places_in_part(keys) - 1] = mine[part];
        mine[part].key = keys->regions[part]->rkey;
    }
    return WEFT_OK;
}

weft_status wf_keys_exchange(weft_team *team, const char *step, const wf_layout *layout,
                             wf_keys **made)
{
    wf_nic_place mine[WF_PARTS] = {{0}};
    weft_status status = *made ? WEFT_OK : make_keys(team->mlx5, made);
    wf_keys *keys = *made;
    if (status == WEFT_OK)
        status = offer(keys, layout, mine);
    WF_TRY(wf_vote(team, step, status, mine, sizeof mine));
    WF_TRY(status);
    for (int rank = 0; rank < team->size; rank++)
        for (uint32_t part = 0; part < layout->parts; part++)
            keys->places[part * places_in_part(keys) + (size_t)rank] =
                ((const wf_nic_place *)wf_payload(team, rank))[part];
    if (team->gpu)
        status = wf_upload(keys->nic, keys->places, WF_PARTS * places_in_part(keys) * sizeof *mine,
                           &keys->places_on_gpu);
    return wf_vote(team, step, status, NULL, 0);
}

uint64_t wf_keys_places(const wf_keys *keys, uint32_t part, bool on_gpu)
{
    if (!keys)
        return 0;
    return (on_gpu ? keys->places_on_gpu : (uint64_t)keys->places) +
           part * places_in_part(keys) * sizeof(wf_nic_place);
}

void wf_keys_revoke(wf_keys *keys)
{
    if (!keys)
        return;
    wf_mlx5_lock(keys->nic);
    for (uint32_t part = 0; part < WF_PARTS; part++)
        wf_deregister(&keys->regions[part]);
    pthread_mutex_unlock(&keys->nic->lock);
}

void wf_keys_free(wf_keys *keys)
{
    if (!keys)
        return;
    wf_mlx5 *nic = keys->nic;
    wf_keys_revoke(keys);
    wf_mlx5_lock(nic);
    wf_keys **link = &nic->keys;
    while (*link != keys)
        link = &(*link)->next;
    *link = keys->next;
    pthread_mutex_unlock(&nic->lock);
    if (keys->places_on_gpu)
        wf_gpu_give(nic->gpu, keys->places_on_gpu);
    free(keys);
    wf_mlx5_release(nic);
}
