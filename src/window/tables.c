/* The tables behind a rank's handles, for its CPU and its GPU. */
#include "base/sized.h"
#include "window/region.h"

#include <stdlib.h>
#include <string.h>

bool wf_side_reaches(const wf_hold *hold, bool on_gpu)
{
    weft_memory kind = hold->region->kind;
    return on_gpu ? hold->gpu && kind != WEFT_MEMORY_HOST : kind != WEFT_MEMORY_GPU;
}

uint64_t wf_hold_id(const wf_hold *hold, bool on_gpu)
{
    return wf_team_id(hold->team, on_gpu) | (hold->region->id & WF_ID_GENERATION_MASK)
                                                << WF_ID_GENERATION_SHIFT;
}

weft_status wf_check_hold(const wf_hold *hold, const char *name)
{
    WF_TRY(wf_need(hold, name));
    return hold->retired ? wf_fail(WEFT_INVALID, "%s has been freed", name) : WEFT_OK;
}

weft_status wf_describe_paths(const wf_hold *hold, const char *name, weft_paths *paths)
{
    WF_TRY(wf_check_hold(hold, name));
    weft_paths ours = {.sharing = hold->sharing,
                       .has_switch = hold->multicast[0] != 0,
                       .no_switch = hold->no_switch,
                       .no_fabric = hold->no_fabric,
                       .no_direct = hold->no_direct,
                       .network =
                           hold->no_direct[0] && !hold->keys ? wf_engine_network(hold->team) : "",
                       .no_gpu_direct = wf_area_no_gpu_direct(hold->area),
                       .no_mlx5 = hold->no_mlx5,
                       .nic = hold->keys ? wf_mlx5_describe(hold->team) : ""};
    wf_wiring_measure(hold->wiring, &ours.queue_pairs, &ours.queue_bytes);
    return wf_struct_out("weft_paths", paths, &ours, sizeof ours);
}

weft_status wf_check_resident(const wf_hold *hold)
{
    if (hold->region->suspended)
        return wf_fail(WEFT_INVALID, "the team is suspended; call weft_team_resume first");
    return WEFT_OK;
}

weft_status wf_choose_side(const wf_hold *hold, weft_side side, bool *on_gpu)
{
    if ((unsigned)side > WEFT_SIDE_GPU)
        return wf_fail(WEFT_INVALID, "side %d is not a weft_side", (int)side);
    *on_gpu = side == WEFT_SIDE_DEFAULT ? wf_side_reaches(hold, true) : side == WEFT_SIDE_GPU;
    if (*on_gpu && !hold->gpu)
        return wf_fail(WEFT_UNSUPPORTED, "this rank joined with no GPU");
    if (!wf_side_reaches(hold, *on_gpu))
        return wf_fail(WEFT_UNSUPPORTED,
                       "a %s cannot reach %s memory; both sides reach pinned memory",
                       *on_gpu ? "GPU" : "CPU", wf_memory_name(hold->region->kind));
    return WEFT_OK;
}

weft_status wf_tables_make(wf_hold *hold, bool on_gpu, size_t bytes)
{
    wf_tables *tables = &hold->tables[on_gpu];
    tables->bytes = wf_round_up(bytes, WF_LINE_BYTES);
    tables->copy = aligned_alloc(WF_LINE_BYTES, tables->bytes);
    if (!tables->copy)
        return wf_no_memory();
    memset(tables->copy, 0, tables->bytes);
    if (!on_gpu) {
        tables->address = (uint64_t)tables->copy;
        return WEFT_OK;
    }
    wf_scope scope;
    WF_TRY(wf_gpu_enter(hold->gpu, &scope));
    weft_status status = wf_gpu_take(hold->gpu, tables->bytes, &tables->address);
    wf_gpu_leave(&scope);
    return status;
}

weft_status wf_tables_upload(wf_hold *hold)
{
    const wf_tables *tables = &hold->tables[1];
    if (!tables->address)
        return WEFT_OK;
    wf_scope scope;
    WF_TRY(wf_gpu_enter(hold->gpu, &scope));
    weft_status status = wf_gpu_write(hold->gpu, tables->address, tables->copy, tables->bytes);
    wf_gpu_leave(&scope);
    return status;
}

static void free_tables(wf_gpu *gpu, const wf_tables tables[2])
{
    if (tables[1].address)
        wf_gpu_give(gpu, tables[1].address);
    free(tables[0].copy);
    free(tables[1].copy);
}

typedef struct wf_grave {
    struct wf_grave *next;
    wf_gpu *gpu;
    wf_tables tables[2];
} wf_grave;

void wf_graves_clear(wf_home *home, uint32_t kept)
{
    pthread_rwlock_wrlock(&home->lock);
    wf_grave **link = &home->graves;
    for (; *link && kept; kept--)
        link = &(*link)->next;
    wf_grave *grave = *link;
    *link = NULL;
    pthread_rwlock_unlock(&home->lock);
    for (wf_grave *next; grave; grave = next) {
        next = grave->next;
        free_tables(grave->gpu, grave->tables);
        wf_gpu_release(grave->gpu);
        free(grave);
    }
}

void wf_tables_free(wf_home *home, wf_hold *hold)
{
    wf_grave *grave = home->ledger && hold->ready ? malloc(sizeof *grave) : NULL;
    if (!grave) {
        free_tables(hold->gpu, hold->tables);
        return;
    }
    *grave = (wf_grave){NULL, wf_gpu_retain(hold->gpu), {hold->tables[0], hold->tables[1]}};
    pthread_rwlock_wrlock(&home->lock);
    grave->next = home->graves;
    home->graves = grave;
    pthread_rwlock_unlock(&home->lock);
    wf_graves_clear(home, WF_FREED_KEPT * (uint32_t)home->size);
}
