/* What kind of memory a region has, and the best way that its ranks can share it. */
#include "base/settings.h"
#include "window/region.h"

#include <stdio.h>
#include <string.h>

#define COMMON_TERMS 4

typedef struct proposal {
    weft_memory kind;
    uint64_t terms[WF_TERMS + COMMON_TERMS];
} proposal;

static bool is_network_only(const wf_plan *plan)
{
    return plan->network_only || wf_forced_route() >= WEFT_ROUTE_PROXY;
}

weft_status wf_choose_memory(const weft_team *team, weft_memory *kind)
{
    WF_TRY(wf_check_kind(*kind));
    if (*kind == WEFT_MEMORY_DEFAULT)
        *kind = team->all_have_gpus && team->cut_off[0] < 0 ? WEFT_MEMORY_GPU
                : team->gpus                                ? WEFT_MEMORY_PINNED
                                                            : WEFT_MEMORY_HOST;
    if (*kind == WEFT_MEMORY_PINNED && !team->gpus)
        *kind = WEFT_MEMORY_HOST;
    if (*kind == WEFT_MEMORY_GPU && !team->gpus)
        return wf_fail(WEFT_UNSUPPORTED, "GPU memory needs a GPU, and no rank joined with one; set "
                                         "the team's `gpu` option");
    for (int rank = 0; *kind == WEFT_MEMORY_GPU && rank < team->size; rank++)
        if (team->places[rank].gpu < 0)
            return wf_fail(WEFT_UNSUPPORTED,
                           "rank %d has no GPU to hold its copy; use pinned memory", rank);
    return WEFT_OK;
}

static weft_status check_needs(const weft_team *team, const wf_plan *plan)
{
    WF_TRY(wf_check_need("multicast", plan->multicast));
    WF_TRY(wf_check_need("fabric", plan->fabric));
    if (team->size > 1 && is_network_only(plan) && plan->fabric == WEFT_NEED_REQUIRED)
        return wf_fail(
            WEFT_UNSUPPORTED,
            "`fabric` is required, but `network_only` or WEFT_ROUTE forbids mapping peers' memory");
    return WEFT_OK;
}

static weft_status agree(weft_team *team, const wf_plan *plan, weft_status status)
{
    wf_term terms[WF_TERMS + COMMON_TERMS] = {
        {"as `multicast`", plan->multicast},
        {"as `fabric`", plan->fabric},
        {"as `network_only` or WEFT_ROUTE=proxy", is_network_only(plan)},
        {"as the team's `mlx5`, or by WEFT_NIC or WEFT_ROUTE", team->mlx5_need}};
    proposal mine = {.kind = plan->kind};
    memcpy(terms + COMMON_TERMS, plan->terms, sizeof plan->terms);
    for (int i = 0; i < WF_TERMS + COMMON_TERMS; i++)
        mine.terms[i] = terms[i].value;
    if (status == WEFT_OK)
        status = check_needs(team, plan);
    WF_TRY(wf_vote(team, plan->step, status, &mine, sizeof mine));
    const proposal *first = wf_payload(team, 0);
    for (int rank = 1; rank < team->size; rank++) {
        const proposal *theirs = wf_payload(team, rank);
        if (theirs->kind != first->kind)
            return wf_kinds_differ(rank, theirs->kind, first->kind);
        for (int i = 0; i < WF_TERMS + COMMON_TERMS; i++)
            if (theirs->terms[i] != first->terms[i])
                return wf_fail(WEFT_MISMATCH,
                               "rank %d asked for %llu %s, rank 0 for %llu; all "
                               "ranks must pass the same",
                               rank, (unsigned long long)theirs->terms[i], terms[i].name,
                               (unsigned long long)first->terms[i]);
    }
    return status;
}

/* Whether a failure leaves the next way open. Keeps its reason. */
static bool may_go_on(const weft_team *team, bool wanted, char reason[WF_MESSAGE_BYTES])
{
    snprintf(reason, WF_MESSAGE_BYTES, "%s", weft_last_error());
    return wanted && wf_check_broken(team) == WEFT_OK;
}

/* `no_fabric` is for the reason that `way` may point at. */
static weft_status within_a_host(weft_team *team, const wf_plan *plan, wf_way *way, char *no_fabric,
                                 wf_hold **made)
{
    way->fabric = wf_wants(plan->fabric);
    weft_status status = wf_region_attempt(team, plan, way, made);
    if (status == WEFT_OK || !may_go_on(team, plan->fabric != WEFT_NEED_REQUIRED, no_fabric))
        return status;
    if (plan->fabric == WEFT_NEED_PREFERRED) {
        wf_log(WF_LOG_INFO, "%s: no fabric handles: %s", plan->step, no_fabric);
        *way = (wf_way){.no_fabric = no_fabric};
        return wf_region_attempt(team, plan, way, made);
    }
    /* Some allocators make memory that has a fabric handle and no descriptor. */
    if (plan->fabric == WEFT_NEED_DEFAULT && plan->base && team->all_have_gpus &&
        status == WEFT_UNSUPPORTED &&
        wf_region_attempt(team, plan, &(wf_way){.fabric = true}, made) == WEFT_OK)
        return WEFT_OK;
    WF_TRY(wf_check_broken(team));
    return wf_fail(status, "%s", no_fabric);
}

static weft_status across_hosts(weft_team *team, const wf_plan *plan, wf_way *way, char *no_fabric,
                                wf_hold **made)
{
    weft_status status = WEFT_UNSUPPORTED;
    if (plan->fabric == WEFT_NEED_DECLINED)
        wf_say("`fabric` is declined");
    else if (team->no_domain[0])
        wf_say("%s", team->no_domain);
    else
        status = wf_region_attempt(team, plan, &(wf_way){.fabric = true}, made);
    bool wanted = status == WEFT_UNSUPPORTED || status == WEFT_DRIVER_ERROR;
    if (status == WEFT_OK ||
        !may_go_on(team, wanted && plan->fabric != WEFT_NEED_REQUIRED, no_fabric))
        return status;
    char no_direct[WF_MESSAGE_BYTES];
    snprintf(no_direct, sizeof no_direct, "the team spans hosts, and %.340s", no_fabric);
    way->no_fabric = no_fabric;
    wf_way by_host = {WF_HOST, false, no_fabric, no_direct};
    return wf_region_attempt(team, plan, &by_host, made);
}

/* Memory that processes cannot share may still be direct between threads. */
static weft_status by_proxy(weft_team *team, const wf_plan *plan, wf_way *way, wf_hold **made)
{
    char first[WF_MESSAGE_BYTES], last[WF_MESSAGE_BYTES];
    bool wanted = plan->fabric != WEFT_NEED_REQUIRED && plan->multicast != WEFT_NEED_REQUIRED &&
                  team->size > 1;
    if (!may_go_on(team, wanted, first))
        return wanted ? wf_check_broken(team) : WEFT_UNSUPPORTED;
    *way = (wf_way){WF_PROCESS, false, way->no_fabric, first};
    weft_status status = WEFT_UNSUPPORTED;
    if (team->processes > 1 && team->processes < team->size)
        status = wf_region_attempt(team, plan, way, made);
    way->circle = WF_SELF;
    if (status == WEFT_UNSUPPORTED)
        status = wf_region_attempt(team, plan, way, made);
    if (status == WEFT_OK || !may_go_on(team, true, last) || strcmp(first, last) == 0)
        return status;
    return wf_fail(status, "%s; and by proxy, %s", first, last);
}

/* Collective. What is required is tried again by the next call. */
static weft_status seek_mlx5(weft_team *team, const char *step)
{
    if (team->mlx5 || !wf_may_drive(team))
        return WEFT_OK;
    weft_status status = wf_mlx5_open(team, step);
    if (status == WEFT_OK)
        return status;
    char reason[WF_MESSAGE_BYTES];
    if (!may_go_on(team, true, reason))
        return wf_check_broken(team);
    if (team->mlx5_need == WEFT_NEED_REQUIRED)
        return wf_fail(status, "the mlx5 route is required, but %s", reason);
    snprintf(team->no_mlx5, sizeof team->no_mlx5, "%s", reason);
    team->has_no_mlx5 = true;
    wf_log(WF_LOG_INFO, "%s: no mlx5 route: %s", step, team->no_mlx5);
    return WEFT_OK;
}

static weft_status create(weft_team *team, const wf_plan *plan, weft_status status, wf_hold **made)
{
    WF_TRY(agree(team, plan, status));
    WF_TRY(seek_mlx5(team, plan->step));
    if (is_network_only(plan) && team->size > 1) {
        const char *why = plan->network_only                      ? "`network_only` is set"
                          : team->mlx5_need == WEFT_NEED_REQUIRED ? "WEFT_ROUTE is mlx5"
                                                                  : "WEFT_ROUTE is proxy";
        return wf_region_attempt(team, plan, &(wf_way){WF_SELF, false, why, why}, made);
    }
    char no_fabric[WF_MESSAGE_BYTES];
    wf_way way = {.no_fabric = plan->fabric == WEFT_NEED_DECLINED ? "`fabric` is declined"
                                                                  : "one host needs none"};
    status = (team->hosts > 1 ? across_hosts : within_a_host)(team, plan, &way, no_fabric, made);
    return status == WEFT_UNSUPPORTED ? by_proxy(team, plan, &way, made) : status;
}

weft_status wf_region_create(weft_team *team, const wf_plan *plan, weft_status status,
                             wf_hold **hold)
{
    pthread_mutex_lock(&team->calling);
    status = create(team, plan, status, hold);
    wf_end_collective(team, status);
    return status;
}
