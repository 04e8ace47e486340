/* Making a region in one way. Every step ends in a vote, so no rank goes on while another has
 * failed. */
#include "window/region.h"

#include "base/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static wf_region *new_region(const weft_team *team, const wf_plan *plan, wf_circle circle)
{
    size_t size = (size_t)team->size;
    wf_region *region =
        calloc(1, sizeof *region + size * (plan->parts * sizeof(wf_memory) + sizeof(wf_hold *)));
    if (!region)
        return NULL;
    region->id = team->regions_made;
    region->slot = WF_SLOTS;
    region->parts = plan->parts;
    region->circle = circle;
    region->size = team->size;
    region->memory = (wf_memory *)(region + 1);
    region->holds = (wf_hold **)(region->memory + size * plan->parts);
    return region;
}

/* The first of the process's ranks to get here makes the region that all of them use. */
static weft_status take_hold(weft_team *team, const wf_plan *plan, wf_circle circle,
                             wf_hold **taken)
{
    wf_hold *hold = calloc(1, plan->hold_bytes);
    if (!hold)
        return wf_no_memory();
    wf_home *home = team->home;
    hold->gpu = wf_gpu_retain(team->gpu);
    pthread_rwlock_wrlock(&home->lock);
    wf_region *region = home->regions;
    while (region && region->id != team->regions_made)
        region = region->next;
    if (!region && (region = new_region(team, plan, circle))) {
        region->next = home->regions;
        home->regions = region;
    }
    if (region) {
        hold->region = region;
        hold->team = team;
        hold->rank = team->rank;
        hold->undo = plan->undo;
        region->holds[team->rank] = hold;
        region->makers++;
    }
    pthread_rwlock_unlock(&home->lock);
    if (!region) {
        wf_gpu_release(hold->gpu);
        free(hold);
        return wf_no_memory();
    }
    *taken = hold;
    return WEFT_OK;
}

static void note(char reason[WF_MESSAGE_BYTES], const char *text)
{
    snprintf(reason, WF_MESSAGE_BYTES, "%s", text);
}

/* `*kind` becomes what the caller's memory is. */
static weft_status adopt(const wf_hold *hold, const wf_plan *plan, weft_memory *kind)
{
    const weft_team *team = hold->team;
    wf_memory *memory = wf_part(hold->region, 0, hold->rank);
    weft_memory on_host =
        *kind == WEFT_MEMORY_HOST || !team->gpus ? WEFT_MEMORY_HOST : WEFT_MEMORY_PINNED;
    WF_TRY(wf_memory_adopt(memory, on_host, team->gpu, plan->base, plan->bytes[0]));
    if (*kind != WEFT_MEMORY_DEFAULT && *kind != memory->offer.kind)
        return wf_fail(WEFT_INVALID, "the options say %s memory, but %p is %s memory",
                       wf_memory_name(*kind), plan->base,
                       memory->offer.kind == WEFT_MEMORY_GPU ? "GPU" : "host");
    *kind = memory->offer.kind;
    return wf_choose_memory(team, kind);
}

static weft_status provide(const wf_hold *hold, const wf_plan *plan, uint32_t *slot)
{
    weft_team *team = hold->team;
    *slot = team->rank == 0 ? wf_free_slot(team) : 0;
    if (*slot == WF_SLOTS)
        return wf_fail(WEFT_NO_MEMORY,
                       "the team has %u windows and channel sets, the most it can; "
                       "free some on every rank",
                       WF_SLOTS);
    weft_memory kind = plan->kind;
    if (plan->base)
        WF_TRY(adopt(hold, plan, &kind));
    if (kind == WEFT_MEMORY_GPU && team->cut_off[0] >= 0 && hold->region->circle != WF_SELF)
        return wf_fail(WEFT_UNSUPPORTED, "the GPUs of ranks %d and %d %s", team->cut_off[0],
                       team->cut_off[1], wf_gap_text(team->gap));
    unsigned traits =
        (plan->sparse ? WF_SPARSE : 0) | (wf_wants(plan->multicast) ? WF_FOR_SWITCH : 0);
    if (hold->sharing == WEFT_SHARING_FABRIC) {
        if (kind != WEFT_MEMORY_GPU)
            return wf_fail(WEFT_UNSUPPORTED,
                           "only GPU memory has fabric handles, and this is %s memory",
                           wf_memory_name(kind));
        WF_TRY(wf_try_fabric(team->gpu));
        traits |= WF_FOR_FABRIC;
    }
    if (plan->prepare)
        WF_TRY(plan->prepare(plan->lender, team));
    for (uint32_t part = 0; part < plan->parts; part++) {
        wf_memory *memory = wf_part(hold->region, part, team->rank);
        const wf_hold *lender = plan->lender;
        if (part > 0 || !plan->base)
            WF_TRY(lender ? wf_memory_borrow(memory, wf_part(lender->region, part, lender->rank),
                                             kind, team->gpu)
                          : wf_memory_create(memory, kind, team->gpu, plan->bytes[part], traits));
        WF_TRY(wf_offer_part(hold, part));
        /* Afterwards, since the caller's files need not stay open. */
        memory->traits |= traits & WF_SPARSE;
    }
    return WEFT_OK;
}

/* Collective. Unless the switch is required, all ranks go on without it if any cannot have it. */
static weft_status seek_switch(wf_hold *hold, const wf_plan *plan)
{
    if (!wf_wants(plan->multicast)) {
        note(hold->no_switch, plan->multicast == WEFT_NEED_DECLINED
                                  ? "`multicast` is declined"
                                  : "`multicast` was not asked for");
        return WEFT_OK;
    }
    if (hold->region->circle != WF_ALL) {
        wf_say("a switch needs every rank to be direct, but %s", hold->no_direct);
        note(hold->no_switch, weft_last_error());
        return plan->multicast == WEFT_NEED_REQUIRED ? WEFT_UNSUPPORTED : WEFT_OK;
    }
    weft_status status = wf_switch_attach(hold, plan->step);
    if (status == WEFT_OK || plan->multicast == WEFT_NEED_REQUIRED)
        return status;
    /* In a broken team, another thread's trial may still use the object. */
    WF_TRY(wf_check_broken(hold->team));
    note(hold->no_switch, weft_last_error());
    wf_log(WF_LOG_INFO, "%s: multicast runs in software: %s", plan->step, hold->no_switch);
    if (wf_leads_process(hold->team))
        wf_multicast_release(&hold->region->multicast);
    return WEFT_OK;
}

wf_layout wf_layout_of(const wf_hold *hold)
{
    const wf_region *region = hold->region;
    return (wf_layout){.id = region->id,
                       .slot = region->slot,
                       .parts = region->parts,
                       .memory = region->memory,
                       .circle = region->circle};
}

void wf_hold_suspend(const wf_hold *hold)
{
    wf_area_suspend(hold->area, true);
    wf_keys_revoke(hold->keys);
}

weft_status wf_region_conclude(weft_team *team, const char *step, weft_status status, wf_hold *hold)
{
    if (hold->region->circle != WF_ALL && hold->region->parts == WF_PARTS && !team->seed &&
        !hold->keys)
        return wf_area_expose(team, step, status, hold->area);
    return wf_vote(team, step, status, NULL, 0);
}

/* Collective. */
static weft_status connect_network(weft_team *team, const char *step, const wf_hold *hold)
{
    weft_status status = WEFT_OK;
    if (wf_forced_route() == WEFT_ROUTE_DIRECT)
        status = wf_fail(WEFT_UNSUPPORTED, "WEFT_ROUTE is direct, but %s", hold->no_direct);
    wf_log(WF_LOG_INFO, "%s: some ranks go by proxy: %s", step, hold->no_direct);
    /* The checker is a network of its own. */
    return team->seed ? wf_vote(team, step, status, NULL, 0)
                      : wf_engine_connect(team, step, status);
}

/* Collective. A window may go by proxy instead. Channels cannot, since some windows' atomics need
 * the NIC. */
static weft_status seek_keys(wf_hold *hold, const wf_plan *plan)
{
    weft_team *team = hold->team;
    if (!team->mlx5) {
        note(hold->no_mlx5, team->has_no_mlx5                       ? team->no_mlx5
                            : team->mlx5_need == WEFT_NEED_DECLINED ? "`mlx5` was not asked for"
                                                                    : "the checker has no NIC");
        return WEFT_OK;
    }
    const wf_layout layout = wf_layout_of(hold);
    weft_status status = wf_keys_exchange(team, plan->step, &layout, &hold->keys);
    if (status == WEFT_OK || plan->wire || team->mlx5_need == WEFT_NEED_REQUIRED)
        return status;
    note(hold->no_mlx5, weft_last_error());
    WF_TRY(wf_check_broken(team));
    wf_log(WF_LOG_INFO, "%s: the mlx5 route does not reach it: %s", plan->step, hold->no_mlx5);
    wf_keys_free(hold->keys);
    hold->keys = NULL;
    return WEFT_OK;
}

static weft_sharing sharing_of(const weft_team *team, const wf_way *way)
{
    if (way->fabric)
        return WEFT_SHARING_FABRIC;
    return way->circle <= WF_HOST && team->processes > team->hosts ? WEFT_SHARING_DESCRIPTORS
                                                                   : WEFT_SHARING_THREADS;
}

static weft_status fill(weft_team *team, const wf_plan *plan, const wf_way *way, wf_hold **made)
{
    uint32_t slot = 0;
    weft_sharing sharing = sharing_of(team, way);
    weft_status status = take_hold(team, plan, way->circle, made);
    wf_hold *hold = *made;
    if (status == WEFT_OK) {
        hold->sharing = sharing;
        note(hold->no_fabric, way->fabric ? "" : way->no_fabric);
        note(hold->no_direct, way->circle == WF_ALL ? "" : way->no_direct);
        status = provide(hold, plan, &slot);
    }
    WF_TRY(wf_region_share(team, plan->step, sharing, status, hold ? hold->region : NULL, slot));
    WF_TRY(status);

    wf_region_mark(team->home, hold->region, team->rank, WF_LIVE);
    WF_TRY(seek_switch(hold, plan));
    WF_TRY(seek_keys(hold, plan));
    /* The mlx5 route's channels have not opened the proxy's network. */
    if (!hold->keys && (way->circle != WF_ALL || team->mlx5))
        WF_TRY(connect_network(team, plan->step, hold));
    status = wf_switch_clear(hold);
    if (status == WEFT_OK && team->seed)
        status = wf_checker_start(team, plan->parts == 1 && wf_side_reaches(hold, true));
    if (status == WEFT_OK)
        status = plan->build(hold, plan);
    if (hold->keys && plan->wire)
        status = plan->wire(hold, plan->step, status);
    if (status == WEFT_OK)
        status = wf_tables_upload(hold);
    return wf_region_conclude(team, plan->step, status, hold);
}

weft_status wf_region_attempt(weft_team *team, const wf_plan *plan, const wf_way *way,
                              wf_hold **made)
{
    team->regions_made++;
    /* Old memory must be gone from all processes before new is taken. */
    wf_regions_sweep(team);
    WF_TRY(wf_vote(team, plan->step, WEFT_OK, NULL, 0));
    wf_regions_sweep(team);

    wf_hold *hold = NULL;
    weft_status status = fill(team, plan, way, &hold);
    wf_mail_discard(team);
    if (status == WEFT_OK && hold) {
        hold->ready = true;
        *made = hold;
    } else if (hold) {
        if (plan->lender)
            wf_switch_clear(hold);
        wf_region_abandon(team, hold->region);
    }
    return status;
}
