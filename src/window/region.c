/* Making a region. Every step ends in a vote, so no rank goes on while another has failed. */
#include "window/region.h"

#include "base/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct proposal {
    weft_memory kind;
    uint64_t terms[WF_TERMS + 2];
} proposal;

static weft_status choose_across_hosts(const weft_team *team, weft_memory *kind)
{
    if (*kind != WEFT_MEMORY_DEFAULT && *kind != WEFT_MEMORY_GPU)
        return wf_fail(WEFT_UNSUPPORTED,
                       "%s memory cannot be shared between hosts, as this library has no network "
                       "route; use GPU memory in an NVLink domain",
                       wf_memory_name(*kind));
    if (team->no_domain[0])
        return wf_fail(WEFT_UNSUPPORTED,
                       "the team spans hosts, this library has no network route, and %s",
                       team->no_domain);
    *kind = WEFT_MEMORY_GPU;
    return WEFT_OK;
}

weft_status wf_choose_memory(const weft_team *team, weft_memory *kind)
{
    WF_TRY(wf_check_kind(*kind));
    if (team->hosts > 1)
        WF_TRY(choose_across_hosts(team, kind));
    if (*kind == WEFT_MEMORY_DEFAULT)
        *kind = team->all_have_gpus && team->cut_off[0] < 0 ? WEFT_MEMORY_GPU
                : team->gpus                                ? WEFT_MEMORY_PINNED
                                                            : WEFT_MEMORY_HOST;
    if (*kind != WEFT_MEMORY_HOST && !team->gpus)
        return wf_fail(WEFT_UNSUPPORTED,
                       "%s memory needs a GPU, and no rank joined with one; set "
                       "the team's `gpu` option",
                       wf_memory_name(*kind));
    for (int rank = 0; *kind == WEFT_MEMORY_GPU && rank < team->size; rank++)
        if (team->places[rank].gpu < 0)
            return wf_fail(WEFT_UNSUPPORTED,
                           "rank %d has no GPU, so it could reach GPU memory only "
                           "by a proxy route, which this library lacks; use pinned memory",
                           rank);
    if (*kind == WEFT_MEMORY_GPU && team->cut_off[0] >= 0)
        return wf_fail(WEFT_UNSUPPORTED,
                       "the GPUs of ranks %d and %d have no peer access, and this "
                       "library has no proxy route; use pinned memory",
                       team->cut_off[0], team->cut_off[1]);
    return WEFT_OK;
}

static weft_status check_needs(const weft_team *team, const wf_plan *plan)
{
    WF_TRY(wf_check_need("multicast", plan->multicast));
    WF_TRY(wf_check_need("fabric", plan->fabric));
    if (team->hosts > 1 && plan->fabric == WEFT_NEED_DECLINED)
        return wf_fail(WEFT_UNSUPPORTED,
                       "`fabric` is declined, but hosts share memory by fabric handles alone");
    return WEFT_OK;
}

static weft_status agree(weft_team *team, const wf_plan *plan, weft_status status)
{
    wf_term terms[WF_TERMS + 2] = {{"as `multicast`", plan->multicast},
                                   {"as `fabric`", plan->fabric}};
    proposal mine = {.kind = plan->kind};
    memcpy(terms + 2, plan->terms, sizeof plan->terms);
    for (int i = 0; i < WF_TERMS + 2; i++)
        mine.terms[i] = terms[i].value;
    if (status == WEFT_OK)
        status = check_needs(team, plan);
    WF_TRY(wf_vote(team, plan->step, status, &mine, sizeof mine));
    const proposal *first = wf_payload(team, 0);
    for (int rank = 1; rank < team->size; rank++) {
        const proposal *theirs = wf_payload(team, rank);
        if (theirs->kind != first->kind)
            return wf_kinds_differ(rank, theirs->kind, first->kind);
        for (int i = 0; i < WF_TERMS + 2; i++)
            if (theirs->terms[i] != first->terms[i])
                return wf_fail(WEFT_MISMATCH,
                               "rank %d asked for %llu %s, rank 0 for %llu; all "
                               "ranks must pass the same",
                               rank, (unsigned long long)theirs->terms[i], terms[i].name,
                               (unsigned long long)first->terms[i]);
    }
    return status;
}

static wf_region *new_region(const weft_team *team, const wf_plan *plan)
{
    size_t size = (size_t)team->size;
    wf_region *region =
        calloc(1, sizeof *region + size * (plan->parts * sizeof(wf_memory) + sizeof(wf_hold *)));
    if (!region)
        return NULL;
    region->id = team->regions_made;
    region->slot = WF_SLOTS;
    region->parts = plan->parts;
    region->size = team->size;
    region->memory = (wf_memory *)(region + 1);
    region->holds = (wf_hold **)(region->memory + size * plan->parts);
    return region;
}

/* The first of the process's ranks to get here makes the region that all of them use. */
static weft_status take_hold(weft_team *team, const wf_plan *plan, wf_hold **taken)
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
    if (!region && (region = new_region(team, plan))) {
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

static bool wants(weft_need need)
{
    return need == WEFT_NEED_PREFERRED || need == WEFT_NEED_REQUIRED;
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
    unsigned traits = (plan->sparse ? WF_SPARSE : 0) | (wants(plan->multicast) ? WF_FOR_SWITCH : 0);
    if (hold->sharing == WEFT_SHARING_FABRIC) {
        if (kind != WEFT_MEMORY_GPU)
            return wf_fail(WEFT_UNSUPPORTED,
                           "only GPU memory has fabric handles, and this is %s memory",
                           wf_memory_name(kind));
        WF_TRY(wf_try_fabric(team->gpu));
        traits |= WF_FOR_FABRIC;
    }
    for (uint32_t part = 0; part < plan->parts; part++) {
        if (part > 0 || !plan->base)
            WF_TRY(wf_memory_create(wf_part(hold->region, part, team->rank), kind, team->gpu,
                                    plan->bytes[part], traits));
        WF_TRY(wf_offer_part(hold, part));
    }
    return WEFT_OK;
}

/* Collective. Unless the switch is required, all ranks go on without it if any cannot have it. */
static weft_status seek_switch(wf_hold *hold, const wf_plan *plan)
{
    if (!wants(plan->multicast)) {
        note(hold->no_switch, plan->multicast == WEFT_NEED_DECLINED
                                  ? "`multicast` is declined"
                                  : "`multicast` was not asked for");
        return WEFT_OK;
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

static weft_status fill(weft_team *team, const wf_plan *plan, weft_sharing sharing, wf_hold **made)
{
    uint32_t slot = 0;
    weft_status status = take_hold(team, plan, made);
    wf_hold *hold = *made;
    if (status == WEFT_OK) {
        hold->sharing = sharing;
        status = provide(hold, plan, &slot);
    }
    WF_TRY(wf_region_share(team, plan->step, sharing, status, hold ? hold->region : NULL, slot));
    WF_TRY(status);

    wf_region_mark(team->home, hold->region, team->rank, WF_LIVE);
    WF_TRY(seek_switch(hold, plan));
    status = wf_switch_clear(hold);
    if (status == WEFT_OK)
        status = plan->build(hold, plan);
    if (status == WEFT_OK)
        status = wf_tables_upload(hold);
    return wf_vote(team, plan->step, status, NULL, 0);
}

/* `no_fabric` is why, if `fabric` is false. */
static weft_status attempt(weft_team *team, const wf_plan *plan, bool fabric, const char *no_fabric,
                           wf_hold **made)
{
    team->regions_made++;
    /* Old memory must be gone from all processes before new is taken. */
    wf_regions_sweep(team);
    WF_TRY(wf_vote(team, plan->step, WEFT_OK, NULL, 0));
    wf_regions_sweep(team);

    wf_hold *hold = NULL;
    weft_sharing plain = team->processes > 1 ? WEFT_SHARING_DESCRIPTORS : WEFT_SHARING_THREADS;
    weft_status status = fill(team, plan, fabric ? WEFT_SHARING_FABRIC : plain, &hold);
    wf_mail_discard(team);
    if (status == WEFT_OK && hold) {
        note(hold->no_fabric, fabric ? "" : no_fabric);
        hold->ready = true;
        *made = hold;
    } else if (hold) {
        wf_region_abandon(team, hold->region);
    }
    return status;
}

static weft_status create(weft_team *team, const wf_plan *plan, weft_status status, wf_hold **made)
{
    WF_TRY(agree(team, plan, status));
    bool fabric = team->hosts > 1 || wants(plan->fabric);
    status = attempt(
        team, plan, fabric,
        plan->fabric == WEFT_NEED_DECLINED ? "`fabric` is declined" : "one host needs none", made);
    if (status == WEFT_OK || team->hosts > 1)
        return status;
    char reason[WF_MESSAGE_BYTES];
    note(reason, weft_last_error());
    if (plan->fabric == WEFT_NEED_PREFERRED) {
        wf_log(WF_LOG_INFO, "%s: no fabric handles: %s", plan->step, reason);
        return attempt(team, plan, false, reason, made);
    }
    /* Some allocators make memory that has a fabric handle and no descriptor. */
    if (plan->fabric == WEFT_NEED_DEFAULT && plan->base && team->all_have_gpus &&
        status == WEFT_UNSUPPORTED && attempt(team, plan, true, "", made) == WEFT_OK)
        return WEFT_OK;
    WF_TRY(wf_check_broken(team));
    return wf_fail(status, "%s", reason);
}

weft_status wf_region_create(weft_team *team, const wf_plan *plan, weft_status status,
                             wf_hold **hold)
{
    pthread_mutex_lock(&team->calling);
    status = create(team, plan, status, hold);
    pthread_mutex_unlock(&team->calling);
    return status;
}
