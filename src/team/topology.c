/* Which ranks share a host, a process and a GPU, and what their GPUs can do together. */
#include "base/settings.h"
#include "base/sized.h"
#include "gpu/nvml.h"
#include "team/team.h"
#include "team/tracing.h"

#include <stdio.h>
#include <string.h>

/* What only the rank itself can find out. */
typedef struct survey {
    int unreachable; /* a rank of its host, or -1 */
    wf_gap gap;
    bool amd;
    bool atomics;
    bool traced;
    wf_domain domain; /* asked for only in a team that spans hosts */
    char no_domain[200];
} survey;

_Static_assert(sizeof(survey) <= WF_BALLOT_BYTES, "a ballot has room for a survey");

static const wf_member *member_of(const weft_team *team, int rank)
{
    return &wf_seat_of(team->home, rank)->member;
}

static void place(weft_team *team, int rank)
{
    const wf_seat *seat = wf_seat_of(team->home, rank);
    wf_place *at = &team->places[rank];
    *at = (wf_place){.host = seat->host, .process = seat->process, .gpu = seat->gpu};
    team->hosts += at->host == rank;
    team->processes += at->process == rank;
    if (at->gpu >= 0)
        at->gpu_index = at->gpu == rank ? team->gpus++ : team->places[at->gpu].gpu_index;
    team->all_have_gpus &= at->gpu >= 0;
}

static bool is_near(const weft_team *team, int rank)
{
    return team->places[rank].host == team->places[team->rank].host;
}

static void look_at_host(weft_team *team)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    int ranks = 0;
    for (int rank = 0; rank < team->size; rank++) {
        const wf_member *member = member_of(team, rank);
        const wf_place *at = &team->places[rank];
        if (!is_near(team, rank))
            continue;
        ranks++;
        CPU_OR(&cores, &cores, &member->cores);
        if (team->home->job && at->gpu >= 0 && team->places[at->gpu].process != at->process &&
            !member->mps)
            team->home->job->time_sliced = 1;
    }
    team->crowded |= CPU_COUNT(&cores) < ranks;
}

/* `nvml` is WEFT_AGAIN until it has been opened. */
static bool have_nvml(weft_status *nvml)
{
    if (*nvml == WEFT_AGAIN)
        *nvml = wf_nvml_open();
    return *nvml == WEFT_OK;
}

static survey look_at_gpus(const weft_team *team)
{
    survey mine = {.unreachable = -1, .atomics = true, .no_domain = "it has no GPU"};
    if (!team->gpu)
        return mine;
    mine.amd = wf_cu.amd;
    weft_status nvml = WEFT_AGAIN;
    if (team->hosts > 1) {
        bool found = have_nvml(&nvml) && wf_nvml_domain(team->gpu->uuid, &mine.domain) == WEFT_OK;
        snprintf(mine.no_domain, sizeof mine.no_domain, "%s", found ? "" : weft_last_error());
    }
    for (int rank = 0; rank < team->size; rank++) {
        if (team->places[rank].gpu != rank || !is_near(team, rank))
            continue;
        const unsigned char *uuid = member_of(team, rank)->gpu_uuid;
        wf_link link = wf_gpu_link(team->gpu, uuid);
        /* NVML also sees what CUDA_VISIBLE_DEVICES hides. */
        if (!link.known && have_nvml(&nvml))
            link = wf_nvml_link(team->gpu->uuid, uuid);
        mine.atomics &= link.atomics;
        if (link.known && !link.access) {
            mine.unreachable = rank;
            mine.gap = link.gap;
        }
    }
    if (nvml == WEFT_OK)
        wf_nvml_close();
    return mine;
}

/* Each GPU is compared with the one before it on its host. */
static void compare_vendors(weft_team *team)
{
    for (int rank = 1; rank < team->size; rank++) {
        if (team->places[rank].gpu != rank)
            continue;
        int other = rank - 1;
        while (other >= 0 &&
               (team->places[other].gpu < 0 || team->places[other].host != team->places[rank].host))
            other--;
        const survey *theirs = wf_payload(team, rank);
        if (other >= 0 && ((const survey *)wf_payload(team, other))->amd != theirs->amd) {
            team->cut_off[0] = other;
            team->cut_off[1] = rank;
            team->gap = WF_GAP_VENDORS;
        }
    }
}

static void compare_domains(weft_team *team)
{
    const survey *first = wf_payload(team, 0);
    for (int rank = 0; rank < team->size && !team->no_domain[0]; rank++) {
        const survey *theirs = wf_payload(team, rank);
        if (theirs->no_domain[0])
            snprintf(team->no_domain, sizeof team->no_domain, "on rank %d, %.*s", rank,
                     (int)sizeof theirs->no_domain, theirs->no_domain);
        else if (memcmp(theirs->domain.cluster, first->domain.cluster,
                        sizeof first->domain.cluster) != 0)
            snprintf(team->no_domain, sizeof team->no_domain,
                     "the GPUs of ranks 0 and %d are in different NVLink domains", rank);
        else if (theirs->domain.clique != first->domain.clique)
            snprintf(team->no_domain, sizeof team->no_domain,
                     "rank %d's GPU is in clique %u of the NVLink domain, rank 0's in clique %u; "
                     "ask for hosts of one partition",
                     rank, theirs->domain.clique, first->domain.clique);
    }
}

static weft_status check_seeds(const weft_team *team)
{
    for (int rank = 0; rank < team->size; rank++)
        if (member_of(team, rank)->seed != member_of(team, 0)->seed)
            return wf_fail(WEFT_MISMATCH,
                           "ranks 0 and %d differ in WEFT_CHECK; all ranks must have the same",
                           rank);
    if (team->seed && team->hosts > 1)
        return wf_fail(
            WEFT_UNSUPPORTED,
            "WEFT_CHECK is set, but the checker runs on one host; start all ranks there, with "
            "WEFT_ROUTE=proxy if they should have no pointers to each other");
    return WEFT_OK;
}

weft_status wf_topology_settle(weft_team *team, weft_status status)
{
    survey mine = {0};
    if (status == WEFT_OK) {
        team->all_have_gpus = true;
        for (int rank = 0; rank < team->size; rank++)
            place(team, rank);
        look_at_host(team);
        mine = look_at_gpus(team);
    }
    mine.traced = wf_variable("WEFT_TRACE") != NULL;
    WF_TRY(wf_vote(team, "team_join", status, &mine, sizeof mine));
    team->gpu_atomics = true;
    team->cut_off[0] = team->cut_off[1] = -1;
    for (int rank = 0; rank < team->size; rank++) {
        const survey *theirs = wf_payload(team, rank);
        team->gpu_atomics &= theirs->atomics;
        mine.traced |= theirs->traced;
        if (theirs->unreachable >= 0) {
            team->cut_off[0] = rank;
            team->cut_off[1] = theirs->unreachable;
            team->gap = theirs->gap;
        }
    }
    compare_vendors(team);
    if (team->hosts > 1)
        compare_domains(team);
    WF_TRY(check_seeds(team));
    return mine.traced ? wf_trace_join(team) : WEFT_OK;
}

uint32_t wf_gpu_share(const weft_team *team, int rank)
{
    const wf_member *member = member_of(team, rank);
    if (!member->multiprocessors || member->most_blocks)
        return member->most_blocks;
    uint32_t sharers = (uint32_t)wf_seat_of(team->home, team->places[rank].gpu)->sharers;
    return member->multiprocessors > sharers ? member->multiprocessors / sharers : 1;
}

static weft_status describe(const weft_team *team, int rank, weft_team_peer *out)
{
    WF_TRY(wf_need(team, "the team"));
    WF_TRY(wf_check_rank(team, rank));
    const wf_member *member = member_of(team, rank);
    const wf_place *at = &team->places[rank];
    bool direct = wf_forced_route() >= WEFT_ROUTE_PROXY
                      ? rank == team->rank
                      : is_near(team, rank) || !team->no_domain[0];
    weft_team_peer peer = {.route = direct               ? WEFT_ROUTE_DIRECT
                                    : wf_may_drive(team) ? WEFT_ROUTE_MLX5
                                                         : WEFT_ROUTE_PROXY,
                           .host = at->host,
                           .process = at->process,
                           .gpu = at->gpu,
                           .multiprocessors = (int)wf_gpu_share(team, rank),
                           .health = wf_health_of(team, rank)};
    memcpy(peer.gpu_uuid, member->gpu_uuid, sizeof peer.gpu_uuid);
    return wf_struct_out("weft_team_peer", out, &peer, sizeof peer);
}

weft_status(weft_team_query_peer)(const weft_team *team, int rank, weft_team_peer *peer)
{
    return wf_finish("team_query_peer", describe(team, rank, peer));
}
