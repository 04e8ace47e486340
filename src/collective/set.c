/* Making a set of collectives: its strands, their scratch, and the team's two levels. */
#include "collective/set.h"

#include <stdlib.h>

/* The inboxes of all strands together, unless a row would be too short or too long. */
#define INBOX_BYTES (32 * KIB * KIB)
#define SHORTEST_ROW (4 * KIB)
#define LONGEST_ROW (KIB * KIB)
/* A CPU's rows stay in its cache. */
#define LONGEST_ROW_BETWEEN_CPUS (128 * KIB)
#define MOST_CHUNK_BYTES (KIB * KIB * KIB)
/* A strand's rows of packets, for all ranks together. */
#define PACKET_BYTES (64 * KIB)
/* Each packet is a descriptor. */
#define QUEUE_DEPTH_BY_PROXY 1024U

static weft_status read_options(const weft_collectives_options *theirs,
                                weft_collectives_options *ours)
{
    WF_TRY(wf_struct_in("weft_collectives_options", theirs, ours, sizeof *ours));
    if (ours->strands > WF_BLOCKS_MASK)
        return wf_fail(WEFT_INVALID, "`strands` is %u; the most is %u", ours->strands,
                       WF_BLOCKS_MASK);
    if (ours->chunk_bytes % WF_GRAIN || ours->chunk_bytes > MOST_CHUNK_BYTES)
        return wf_fail(WEFT_INVALID,
                       "`chunk_bytes` is %zu; it must be a multiple of %u, up to 1 GiB",
                       ours->chunk_bytes, WF_GRAIN);
    return wf_check_need("multicast", ours->multicast);
}

static uint32_t choose_row(const wf_ground *ground, uint32_t strands)
{
    uint64_t row = INBOX_BYTES / 2 / strands / (uint64_t)weft_team_size(ground->team);
    row = wf_least(row, ground->share || ground->traits & WF_APART ? LONGEST_ROW
                                                                   : LONGEST_ROW_BETWEEN_CPUS);
    return (uint32_t)(row > SHORTEST_ROW ? row / SHORTEST_ROW * SHORTEST_ROW : SHORTEST_ROW);
}

static int host_of(const weft_team *team, uint32_t rank)
{
    weft_team_peer peer = {0};
    weft_team_query_peer(team, (int)rank, &peer);
    return peer.host;
}

/* Two levels need hosts of equal size, whose ranks are dealt in runs or in turn. */
static void find_levels(const weft_team *team, weft_strand *s)
{
    const uint32_t size = wf_ranks(s);
    uint32_t mates = 0;
    for (uint32_t rank = 0; rank < size; rank++)
        mates += host_of(team, rank) == 0;
    if (!(s->traits & WF_APART) || mates < 2 || mates == size || size % mates)
        return;
    weft_strand tried = *s;
    tried.mates = (uint16_t)mates;
    tried.mate_step = (uint16_t)(host_of(team, 1) == 0 ? 1 : size / mates);
    for (uint32_t rank = 0; rank < size; rank++)
        if (host_of(team, rank) != (int)wf_party_of(&tried, WF_MATES, rank).first)
            return;
    *s = tried;
}

/* Where a NIC cannot reach GPU memory, kernels copy to and from pinned memory faster than the
 * engine would. */
static weft_status open_depot(weft_collectives *set, const weft_collectives_options *options)
{
    wf_ground *ground = &set->ground;
    weft_strand *s = &set->strand;
    weft_paths paths = {0};
    weft_window_paths(ground->window, &paths);
    const bool staged = s->traits & WF_APART && paths.no_gpu_direct && paths.no_gpu_direct[0];
    bool *all = calloc(wf_ranks(s), sizeof *all);
    weft_status status = weft_team_all_gather(ground->team, &staged, all, sizeof staged);
    for (uint32_t rank = 0; status == WEFT_OK && all && rank < wf_ranks(s); rank++)
        s->traits |= all[rank] ? WF_BOUNCES : 0U;
    free(all);
    WF_TRY(status);
    const weft_window_options depot = {.memory = s->traits & WF_BOUNCES ? WEFT_MEMORY_PINNED
                                                                        : options->memory,
                                       .network_only = options->network_only};
    WF_TRY(weft_window_alloc(ground->team, wf_depot_start(s, s->count), &depot, &ground->depot));
    s->depot_base = (uint64_t)weft_window_pointer(ground->depot, (int)wf_me(s));
    return weft_window_view(ground->depot, ground->side, &s->depot);
}

static weft_status build(weft_collectives *set, const weft_collectives_options *options)
{
    wf_ground *ground = &set->ground;
    const uint32_t size = (uint32_t)weft_team_size(ground->team);
    const uint32_t strands = options->strands ? options->strands : wf_ground_blocks(ground);
    WF_TRY(wf_ground_connect(
        ground, &(weft_channels_options){.channels = strands,
                                         .queue_depth =
                                             ground->traits & WF_APART ? QUEUE_DEPTH_BY_PROXY : 0,
                                         .signals = size,
                                         .counters = 1,
                                         .barriers = 1,
                                         .statistics = options->statistics,
                                         .memory = options->memory,
                                         .multicast = WEFT_NEED_DECLINED,
                                         .network_only = options->network_only}));
    weft_strand *s = &set->strand;
    *s = (weft_strand){.ch = ground->ch,
                       .loops = &wf_vector_loops,
                       .count = strands,
                       .row = options->chunk_bytes ? (uint32_t)options->chunk_bytes
                                                   : choose_row(ground, strands),
                       .packet_row = (uint32_t)wf_round_up(PACKET_BYTES / size, WF_GRAIN / 2),
                       .traits = ground->traits};
    wf_lay_out(s);
    find_levels(ground->team, s);
    weft_window_options scratch = {.memory = options->memory,
                                   .multicast = options->multicast ? options->multicast
                                                : size > 2         ? WEFT_NEED_PREFERRED
                                                                   : WEFT_NEED_DECLINED,
                                   .network_only = options->network_only};
    WF_TRY(wf_ground_furnish(ground, sizeof(wf_commons) + strands * s->stride, scratch));
    s->scratch = ground->view;
    s->base = (uint64_t)weft_window_pointer(ground->window, weft_team_rank(ground->team));
    s->traits = ground->traits;
    weft_status status = s->traits & WF_FAR ? open_depot(set, options) : WEFT_OK;
    if (status != WEFT_OK)
        wf_ground_free(ground);
    return status;
}

static weft_status create(weft_status status, weft_team *team,
                          const weft_collectives_options *theirs, weft_collectives **made)
{
    WF_TRY(wf_need(team, "the team"));
    weft_collectives_options options = {0};
    weft_collectives *set = calloc(1, sizeof *set);
    if (status == WEFT_OK)
        status = set ? wf_need(made, "the place for the set") : wf_no_memory();
    if (status == WEFT_OK)
        status = read_options(theirs, &options);

    const wf_option agreed[] = {{"memory", options.memory},
                                {"strands", options.strands},
                                {"chunk_bytes", options.chunk_bytes},
                                {"multicast", options.multicast},
                                {"network_only", options.network_only != 0},
                                {NULL, 0}};
    wf_ground ground = {.team = team, .side = options.side};
    status = wf_ground_survey(&ground, status, agreed, options.memory, options.network_only);
    if (status != WEFT_OK || !set || !made) {
        free(set);
        return status;
    }
    set->ground = ground;
    WF_TRY(build(set, &options));
    *made = set;
    return WEFT_OK;
}

weft_status weft_collectives_create_for(uint32_t version, uint32_t layout, weft_team *team,
                                        const weft_collectives_options *options,
                                        weft_collectives **set)
{
    if (set)
        *set = NULL;
    return wf_finish("collectives_create",
                     create(wf_check_version(version, layout), team, options, set));
}

void weft_collectives_free(weft_collectives *set)
{
    wf_ground_free((wf_ground *)set);
}

static weft_status get(const weft_collectives *set, weft_strand *strand)
{
    WF_TRY(wf_need(strand, "the place for the strand"));
    *strand = (weft_strand){0};
    WF_TRY(wf_need(set, "the set"));
    WF_TRY(wf_ground_check(&set->ground, weft_now()));
    *strand = set->strand;
    return WEFT_OK;
}

weft_status weft_collectives_get(const weft_collectives *set, weft_strand *strand)
{
    return wf_finish("collectives_get", get(set, strand));
}

weft_channels *weft_collectives_channels(const weft_collectives *set)
{
    return set ? set->ground.channels : NULL;
}
