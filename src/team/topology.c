/* Which ranks share a process and a GPU, and what their GPUs can do together. */
#include "base/settings.h"
#include "team/team.h"

#include <string.h>

/* What only the rank itself can find out. */
typedef struct survey {
    int unreachable; /* a rank, or -1 */
    bool atomics;
} survey;

static const wf_member *member_of(const weft_team *team, int rank)
{
    return &wf_seat_of(team->home, rank)->member;
}

static void place(weft_team *team, int rank)
{
    const wf_member *member = member_of(team, rank);
    wf_place *at = &team->places[rank];
    *at = (wf_place){.process = rank, .gpu = member->multiprocessors ? rank : -1};
    for (int other = rank - 1; other >= 0; other--) {
        const wf_member *theirs = member_of(team, other);
        if (memcmp(&theirs->process, &member->process, sizeof member->process) == 0)
            at->process = other;
        /* By UUID: every process may call its own GPU device 0. */
        if (member->multiprocessors && theirs->multiprocessors &&
            memcmp(theirs->gpu_uuid, member->gpu_uuid, sizeof member->gpu_uuid) == 0)
            at->gpu = other;
    }
    team->processes += at->process == rank;
    if (at->gpu >= 0)
        at->gpu_index = at->gpu == rank ? team->gpus++ : team->places[at->gpu].gpu_index;
    team->all_have_gpus &= at->gpu >= 0;
}

static survey look_around(weft_team *team)
{
    survey mine = {-1, true};
    cpu_set_t cores;
    CPU_ZERO(&cores);
    team->all_have_gpus = true;
    for (int rank = 0; rank < team->size; rank++) {
        const wf_member *member = member_of(team, rank);
        place(team, rank);
        CPU_OR(&cores, &cores, &member->cores);
        const wf_place *at = &team->places[rank];
        if (team->home->job && at->gpu >= 0 && team->places[at->gpu].process != at->process &&
            !member->mps)
            team->home->job->time_sliced = 1;
        if (team->gpu && at->gpu == rank) {
            wf_link link = wf_gpu_link(team->gpu, member->gpu_uuid);
            mine.atomics &= link.atomics;
            if (link.known && !link.access)
                mine.unreachable = rank;
        }
    }
    team->crowded |= CPU_COUNT(&cores) < team->size;
    return mine;
}

weft_status wf_topology_settle(weft_team *team, weft_status status)
{
    survey mine = status == WEFT_OK ? look_around(team) : (survey){0};
    WF_TRY(wf_vote(team, "team_join", status, &mine, sizeof mine));
    team->gpu_atomics = true;
    team->cut_off[0] = team->cut_off[1] = -1;
    for (int rank = 0; rank < team->size; rank++) {
        const survey *theirs = wf_payload(team, rank);
        team->gpu_atomics &= theirs->atomics;
        if (theirs->unreachable >= 0) {
            team->cut_off[0] = rank;
            team->cut_off[1] = theirs->unreachable;
        }
    }
    return WEFT_OK;
}

uint32_t wf_gpu_share(const weft_team *team, int rank)
{
    const wf_member *member = member_of(team, rank);
    if (!member->multiprocessors || member->most_blocks)
        return member->most_blocks;
    uint32_t sharers = 1;
    for (int other = 0; other < team->size; other++)
        sharers += other != rank && team->places[other].gpu == team->places[rank].gpu;
    return member->multiprocessors > sharers ? member->multiprocessors / sharers : 1;
}

static weft_status describe(const weft_team *team, int rank, weft_peer *out)
{
    WF_TRY(wf_need(team, "the team"));
    WF_TRY(wf_check_rank(team, rank));
    const wf_member *member = member_of(team, rank);
    const wf_place *at = &team->places[rank];
    weft_peer peer = {.route = WEFT_ROUTE_DIRECT,
                      .process = at->process,
                      .gpu = at->gpu,
                      .multiprocessors = (int)wf_gpu_share(team, rank)};
    memcpy(peer.gpu_uuid, member->gpu_uuid, sizeof peer.gpu_uuid);
    return wf_struct_out("weft_peer", out, &peer, sizeof peer);
}

weft_status weft_team_peer(const weft_team *team, int rank, weft_peer *peer)
{
    return wf_finish("team_peer", describe(team, rank, peer));
}
