/* Taking windows to another team. A rank first moves its memory to fresh pages, and then lends it
 * to a new region, so a failure at any step leaves its contents where they were. */
#include "team/regroup.h"
#include "window/window.h"

#include <stdlib.h>
#include <string.h>

#define STEP "team_shrink"

static wf_memory *own_part(const wf_hold *hold, uint32_t part)
{
    return wf_part(hold->region, part, hold->rank);
}

/* Leaves a window no bytes, and a channel no signals and no lanes, so operations refuse them. */
static weft_status void_tables(wf_hold *hold)
{
    size_t stride = wf_channel_stride((uint64_t)hold->region->size);
    bool is_window = hold->region->parts == WF_PARTS;
    for (int side = 0; side < 2; side++) {
        wf_tables *tables = &hold->tables[side];
        if (tables->copy && is_window)
            memset(tables->copy, 0, tables->bytes);
        uint64_t count = tables->copy && !is_window ? ((wf_channel_table *)tables->copy)->count : 0;
        for (uint64_t index = 0; index < count; index++) {
            wf_channel_table *table = (wf_channel_table *)(tables->copy + index * stride);
            /* A wait that has yet to end would add its first plane to itself. */
            table->planes = 1;
            table->signals = table->counters = table->barriers = 0;
            table->inbox = table->nic = 0; /* they go with the network */
            memset(table + 1, 0, stride - sizeof *table);
        }
    }
    if (is_window)
        ((weft_window *)hold)->void_tables = true;
    return wf_tables_upload(hold);
}

/* Memory that another team has registered must stay on the pages that its ranks have mapped. */
static weft_status renew(weft_window *window, const weft_team *to)
{
    const wf_hold *hold = &window->hold;
    bool fabric = hold->region->kind == WEFT_MEMORY_GPU && to->hosts > 1 && !to->no_domain[0] &&
                  wf_try_fabric(hold->gpu) == WEFT_OK;
    /* The first of the process's ranks does this for all. */
    pthread_rwlock_wrlock(&hold->team->home->lock);
    wf_multicast_release(&hold->region->multicast);
    pthread_rwlock_unlock(&hold->team->home->lock);
    window->in_place = false;
    for (uint32_t part = 0; part < WF_PARTS; part++) {
        wf_memory *memory = own_part(hold, part);
        if (!wf_memory_can_move(memory) || wf_is_held(memory, hold->team->home))
            window->in_place = true;
        else
            WF_TRY(wf_memory_renew(memory, fabric ? WF_FOR_FABRIC : 0));
    }
    return WEFT_OK;
}

static void lock_both(wf_home *a, wf_home *b)
{
    pthread_rwlock_wrlock(a < b ? &a->lock : &b->lock);
    pthread_rwlock_wrlock(a < b ? &b->lock : &a->lock);
}

/* The two trade holds, so that the caller's pointer is the new window. Returns the old hold. */
static wf_hold *deliver(const struct wf_crate *crate)
{
    wf_hold *kept = &crate->old->hold, *shed = &crate->made->hold, swapped;
    wf_home *from = kept->team->home, *to = shed->team->home;
    wf_memory husks[WF_PARTS];
    bool freed = kept->retired;
    lock_both(from, to);
    for (uint32_t part = 0; part < WF_PARTS; part++) {
        wf_memory_bequeath(own_part(kept, part), own_part(shed, part));
        memcpy(&husks[part], own_part(kept, part), sizeof *husks);
        memset(own_part(kept, part), 0, sizeof *husks);
    }
    memcpy(&swapped, kept, sizeof swapped);
    memcpy(kept, shed, sizeof swapped);
    memcpy(shed, &swapped, sizeof swapped);
    kept->region->holds[kept->rank] = kept;
    shed->region->holds[shed->rank] = shed;
    if (crate->old->options.destroy)
        kept->region->has_destructor = true;
    crate->old->void_tables = crate->old->in_place = false;
    pthread_rwlock_unlock(&from->lock);
    pthread_rwlock_unlock(&to->lock);
    for (uint32_t part = 0; part < WF_PARTS; part++)
        wf_memory_release(&husks[part]);
    if (freed)
        wf_region_retire(kept);
    return shed;
}

/* ---- One window ---- */

/* Not before all are in the call: until then, others may be writing to the old pages. */
static weft_status set_off(wf_hold *hold, const weft_team *to)
{
    wf_checker_retire(hold->team, hold->region->id, false);
    wf_hold_suspend(hold);
    WF_TRY(void_tables(hold));
    return renew((weft_window *)hold, to);
}

static weft_status check_move(const wf_hold *hold, const weft_team *to)
{
    WF_TRY(wf_check_hold(hold, "the window"));
    if (hold->team->home == to->home)
        return wf_fail(WEFT_INVALID, "the window is in that team already");
    if (hold->gpu != to->gpu)
        return wf_fail(WEFT_INVALID, "this rank has another GPU in the window's team; join both "
                                     "with the same `gpu`");
    return WEFT_OK;
}

static weft_status move(weft_window *window, weft_team *to)
{
    struct wf_crate crate = {.old = window};
    WF_TRY(wf_need(to, "the team"));
    weft_status status = check_move((const wf_hold *)window, to);
    const char *step = window && window->registered ? "window_register" : "window_alloc";
    if (status != WEFT_OK)
        return wf_region_create(to, &(wf_plan){.step = step}, status, NULL);
    /* A request that met a revoked key would cost the old team a peer. */
    wf_mlx5_settle(window->hold.team);
    WF_TRY(wf_window_remake(window, to, set_off, &crate.made));
    wf_region_retire(deliver(&crate));
    return WEFT_OK;
}

weft_status weft_window_move(weft_window *window, weft_team *to)
{
    return wf_finish("window_move", move(window, to));
}

/* ---- All of a team's ---- */

/* The rank's window with the lowest id from `least` on, or null. */
static weft_window *find_window(const weft_team *team, uint64_t least, bool live)
{
    wf_hold *found = NULL;
    pthread_rwlock_rdlock(&team->home->lock);
    for (const wf_region *region = team->home->regions; region; region = region->next) {
        wf_hold *hold = region->holds[team->rank];
        /* One that has moved has no memory here. */
        if (hold && hold->ready && !(live && hold->retired) && region->parts == WF_PARTS &&
            !region->busy && region->id >= least && own_part(hold, WF_PAD_PART)->base &&
            (!found || region->id < found->region->id))
            found = hold;
    }
    pthread_rwlock_unlock(&team->home->lock);
    return (weft_window *)found;
}

/* A window goes if any rank still uses it, and all have it. */
static weft_status list_windows(wf_cargo *cargo, const weft_team *old, weft_team *next,
                                weft_status status)
{
    for (uint64_t id = 1;; id++) {
        const weft_window *live = find_window(old, id, true);
        uint64_t mine = live ? live->hold.region->id : UINT64_MAX;
        WF_TRY(wf_vote(next, STEP, status, &mine, sizeof mine));
        WF_TRY(status);
        id = UINT64_MAX;
        for (int rank = 0; rank < next->size; rank++) {
            const uint64_t *theirs = wf_payload(next, rank);
            id = *theirs < id ? *theirs : id;
        }
        if (id == UINT64_MAX)
            return WEFT_OK;
        weft_window *window = find_window(old, id, false);
        bool has = window && window->hold.region->id == id;
        WF_TRY(wf_vote(next, STEP, WEFT_OK, &has, sizeof has));
        for (int rank = 0; rank < next->size; rank++)
            has = has && *(const char *)wf_payload(next, rank) != 0;
        if (has)
            cargo->crates[cargo->count++].old = window;
        else
            cargo->left_behind += mine == id;
    }
}

static weft_status void_all(weft_team *old)
{
    weft_status status = WEFT_OK;
    pthread_rwlock_wrlock(&old->home->lock);
    for (wf_region *region = old->home->regions; region && status == WEFT_OK; region = region->next)
        if (!region->busy && region->holds[old->rank] && region->holds[old->rank]->ready)
            status = void_tables(region->holds[old->rank]);
    pthread_rwlock_unlock(&old->home->lock);
    return status;
}

/* Old pages go only once nobody maps them. But a thread that was voted out may still use them. */
static bool may_unmap(const weft_team *old, const weft_team *next)
{
    for (int rank = 0; rank < old->size; rank++)
        if (weft_team_new_rank(next, rank) < 0 && wf_is_local(old, rank) &&
            !wf_seat_of(old->home, rank)->left)
            return false;
    return wf_leads_process(next);
}

weft_status wf_cargo_load(wf_cargo *cargo, weft_team *old, weft_team *next)
{
    *cargo = (wf_cargo){.crates = calloc(WF_SLOTS, sizeof *cargo->crates)};
    wf_mlx5_halt(old);
    wf_engine_halt(old);
    wf_checker_halt(old);
    /* After its first vote, no survivor's engine writes to the old pages. */
    WF_TRY(list_windows(cargo, old, next, cargo->crates ? void_all(old) : wf_no_memory()));
    bool unmaps = may_unmap(old, next);
    for (size_t i = 0; unmaps && i < cargo->count; i++)
        wf_region_unmap_peers(cargo->crates[i].old->hold.region);
    WF_TRY(wf_vote(next, STEP, WEFT_OK, NULL, 0));
    /* All before any is remade: a window may have registered the memory of another. */
    weft_status status = WEFT_OK;
    for (size_t i = 0; status == WEFT_OK && i < cargo->count; i++)
        status = renew(cargo->crates[i].old, next);
    WF_TRY(wf_vote(next, STEP, status, NULL, 0));
    for (size_t i = 0; i < cargo->count; i++)
        WF_TRY(wf_window_remake(cargo->crates[i].old, next, NULL, &cargo->crates[i].made));
    return WEFT_OK;
}

void wf_cargo_deliver(const wf_cargo *cargo)
{
    for (size_t i = 0; i < cargo->count; i++)
        deliver(&cargo->crates[i]);
}
