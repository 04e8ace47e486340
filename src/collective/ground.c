#include "collective/ground.h"

#include "base/rules.h"

#include <stdio.h>
#include <stdlib.h>

#define MOST_BLOCKS 64U
/* Each block has a queue of its own for the engine to poll. */
#define MOST_BLOCKS_BY_PROXY 8U

typedef struct ballot {
    uint64_t values[WF_MOST_OPTIONS];
    weft_status status;
    uint32_t share; /* 0 on a CPU */
    bool apart, shares_gpu;
    char message[192];
} ballot;

static weft_status describe_rank(wf_ground *ground, weft_memory memory, ballot *mine)
{
    const int me = weft_team_rank(ground->team);
    weft_team_peer self = {0}, peer = {0};
    WF_TRY(weft_team_query_peer(ground->team, me, &self));
    bool all_have_gpus = true;
    for (int rank = 0; rank < weft_team_size(ground->team); rank++) {
        WF_TRY(weft_team_query_peer(ground->team, rank, &peer));
        all_have_gpus &= peer.gpu >= 0;
        mine->apart |= peer.route != WEFT_ROUTE_DIRECT;
        mine->shares_gpu |= rank != me && peer.gpu == self.gpu;
    }
    if ((unsigned)ground->side > WEFT_SIDE_GPU)
        return wf_fail(WEFT_INVALID, "side %d is not a weft_side", (int)ground->side);
    const bool gpu_reaches = self.gpu >= 0 && memory != WEFT_MEMORY_HOST;
    const bool cpu_reaches =
        memory == WEFT_MEMORY_DEFAULT ? !all_have_gpus : memory != WEFT_MEMORY_GPU;
    if (ground->side == WEFT_SIDE_DEFAULT)
        ground->side = gpu_reaches ? WEFT_SIDE_GPU : WEFT_SIDE_CPU;
    if (!(ground->side == WEFT_SIDE_GPU ? gpu_reaches : cpu_reaches))
        return wf_fail(
            WEFT_UNSUPPORTED,
            "this rank has no %s that reaches the scratch memory; both sides reach pinned",
            ground->side == WEFT_SIDE_GPU ? "GPU" : "CPU");
    mine->share = ground->side == WEFT_SIDE_GPU ? (uint32_t)self.multiprocessors : 0;
    return WEFT_OK;
}

static weft_status count(wf_ground *ground, const ballot *all, const wf_option *options)
{
    const int size = weft_team_size(ground->team);
    for (int rank = 0; rank < size; rank++)
        if (all[rank].status != WEFT_OK)
            return wf_fail(wf_status_heard(all[rank].status), "rank %d: %.*s", rank,
                           (int)sizeof all->message - 1, all[rank].message);
    ground->traits = WF_ON_GPUS;
    for (int rank = 0; rank < size; rank++) {
        const ballot *theirs = &all[rank];
        for (int i = 0; options[i].name; i++)
            if (theirs->values[i] != all->values[i])
                return wf_fail(WEFT_MISMATCH,
                               "ranks disagree on `%s`: rank 0 has %llu, and rank %d has %llu",
                               options[i].name, (unsigned long long)all->values[i], rank,
                               (unsigned long long)theirs->values[i]);
        if (!theirs->share)
            ground->traits &= ~(uint32_t)WF_ON_GPUS;
        else if (!ground->share || theirs->share < ground->share)
            ground->share = theirs->share;
        ground->traits |= theirs->apart ? WF_APART : 0U;
        ground->shares_gpu |= theirs->shares_gpu;
    }
    return WEFT_OK;
}

weft_status wf_ground_survey(wf_ground *ground, weft_status status, const wf_option *options,
                             weft_memory memory, bool network_only)
{
    ballot mine = {.apart = network_only && weft_team_size(ground->team) > 1};
    mine.status = status == WEFT_OK ? describe_rank(ground, memory, &mine) : status;
    if (mine.status != WEFT_OK)
        snprintf(mine.message, sizeof mine.message, "%s", weft_last_error());
    for (int i = 0; options[i].name; i++)
        mine.values[i] = options[i].value;
    ballot *all = calloc((size_t)weft_team_size(ground->team), sizeof *all);
    /* With no room for the others' ballots, the call fails on every rank. */
    status = weft_team_all_gather(ground->team, &mine, all, sizeof mine);
    if (status == WEFT_OK && all)
        status = count(ground, all, options);
    free(all);
    return status;
}

uint32_t wf_ground_blocks(const wf_ground *ground)
{
    uint32_t most = ground->traits & WF_APART ? MOST_BLOCKS_BY_PROXY : MOST_BLOCKS;
    return ground->share ? (uint32_t)wf_least(ground->share, most) : 1;
}

weft_status wf_ground_connect(wf_ground *ground, const weft_channels_options *options)
{
    weft_paths paths = {0};
    weft_status status = weft_channels_create(ground->team, options, &ground->channels);
    if (status == WEFT_OK)
        status = weft_channels_get(ground->channels, 0, ground->side, &ground->ch);
    if (status == WEFT_OK)
        status = weft_channels_paths(ground->channels, &paths);
    if (status != WEFT_OK) {
        weft_channels_free(ground->channels);
        free(ground);
        return status;
    }
    ground->traits &= WF_ON_GPUS;
    ground->traits |= paths.no_direct[0] ? WF_APART : 0U;
    ground->traits |= paths.no_direct[0] || ground->ch.id & WF_ID_POSTS ? WF_FAR : 0U;
    return WEFT_OK;
}

weft_status wf_ground_furnish(wf_ground *ground, size_t bytes, weft_window_options options)
{
    options.payload = ground;
    options.destroy = free;
    weft_status status = weft_window_alloc(ground->team, bytes, &options, &ground->window);
    if (status != WEFT_OK) {
        weft_channels_free(ground->channels);
        free(ground);
        return status;
    }
    weft_paths paths = {0};
    status = weft_window_view(ground->window, ground->side, &ground->view);
    if (status == WEFT_OK)
        status = weft_window_paths(ground->window, &paths);
    /* Sharing can fail for the window alone. Then nothing was set aside for the proxy. */
    if (status == WEFT_OK && paths.no_direct[0] && !(ground->traits & WF_FAR))
        status = wf_fail(
            WEFT_UNSUPPORTED,
            "the scratch window is not direct, as its channels are: %s; ask for `network_only`",
            paths.no_direct);
    ground->traits |= paths.has_switch ? WF_SWITCHED : 0U;
    if (status != WEFT_OK)
        wf_ground_free(ground);
    return status;
}

/* A shrink takes the window along. The channels stay with the old team, which may be gone. */
static bool has_moved(const wf_ground *ground)
{
    weft_view view;
    return weft_window_view(ground->window, ground->side, &view) != WEFT_OK ||
           view.id != ground->view.id || view.table != ground->view.table;
}

void wf_ground_free(wf_ground *ground)
{
    if (!ground)
        return;
    if (!has_moved(ground))
        weft_channels_free(ground->channels);
    weft_window_free(ground->depot);
    weft_window_free(ground->window);
}

weft_status wf_ground_check(const wf_ground *ground, weft_when when)
{
    if (has_moved(ground))
        return wf_fail(WEFT_INVALID,
                       "its team has been shrunk; free it, and make another for the new team");
    WF_TRY(wf_check_channels(ground->channels));
    if (when.ordered && ground->side != WEFT_SIDE_GPU)
        return wf_fail(WEFT_INVALID, "a call in a stream needs WEFT_SIDE_GPU");
    return WEFT_OK;
}

weft_status wf_ground_refuse(wf_verdict verdict, int peer)
{
    weft_report report = {.peer = peer, .wanted = verdict.wanted, .seen = verdict.limit};
    if (verdict.rule != WF_RULE_NONE)
        wf_say_rule(&report, verdict.rule);
    return wf_status_of_broken(verdict.rule);
}
