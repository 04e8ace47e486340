/* Sets of channels: their options, their memory, and the tables that handles point at. */
#include "base/settings.h"
#include "base/sized.h"
#include "route/grid.h"
#include "route/route.h"

#include <stdlib.h>

/* Polls before a wait's slow path: some tens of microseconds on either side. */
#define GPU_SPIN 128
#define CPU_SPIN 512

bool wf_force_ring;

/* What a rank has worked out before its channels are made. */
typedef struct design {
    weft_channels_options options;
    int gpus_a_host; /* the most */
} design;

static weft_status count_gpus(const weft_team *team, int *most)
{
    int *counts = calloc((size_t)team->size, sizeof *counts);
    if (!counts)
        return wf_no_memory();
    for (int rank = 0; rank < team->size; rank++)
        if (team->places[rank].gpu == rank && ++counts[team->places[rank].host] > *most)
            ++*most;
    free(counts);
    return WEFT_OK;
}

/* Agents that are not atomic with each other add to cells of their own: in pinned memory, the CPUs
 * and then each GPU that maps it; in GPU memory, the GPUs and then the owner's engine. On
 * the mlx5 route the owner's NIC has the last, and the engine needs none. */
static uint64_t count_planes(const weft_team *team, const design *made, wf_circle circle)
{
    weft_memory kind = made->options.memory;
    const bool nic = circle != WF_ALL && wf_may_drive(team);
    if (kind == WEFT_MEMORY_HOST)
        return 1U + nic;
    uint64_t gpus = (uint64_t)(circle == WF_SELF                         ? 1
                               : circle == WF_ALL && !team->no_domain[0] ? team->gpus
                                                                         : made->gpus_a_host);
    return kind == WEFT_MEMORY_PINNED ? 1 + gpus + nic
                                      : (team->gpu_atomics ? 1 : gpus) + (circle != WF_ALL);
}

static uint64_t plane_of_gpu(const weft_team *team, weft_memory kind, wf_circle circle)
{
    uint64_t before = 0;
    for (int rank = 0; circle != WF_SELF && rank < team->places[team->rank].gpu; rank++)
        before += team->places[rank].gpu == rank &&
                  (circle == WF_ALL || wf_in_circle(team, WF_HOST, rank));
    return kind == WEFT_MEMORY_PINNED ? 1 + before : team->gpu_atomics ? 0 : before;
}

static wf_shape shape_of(const weft_team *team, const design *made, wf_circle circle)
{
    const weft_channels_options *options = &made->options;
    uint64_t cells = (uint64_t)options->signals + options->counters;
    uint64_t rows = options->barriers * wf_row_bytes((uint64_t)team->size);
    wf_shape shape = {.planes = count_planes(team, made, circle),
                      .plane_bytes = cells * WF_LINE_BYTES};
    shape.arrivals = shape.planes * shape.plane_bytes;
    /* Lines travel in pairs, so what only the owner writes keeps clear of what peers write. */
    shape.consumed = wf_round_up(shape.arrivals + rows, 2 * (size_t)WF_LINE_BYTES);
    shape.epochs = shape.consumed + wf_round_up(8 * cells, WF_LINE_BYTES);
    shape.bytes = wf_round_up(shape.epochs + rows, 2 * (size_t)WF_LINE_BYTES);
    return shape;
}

/* A side's tables: one for each channel, then a wf_local for each, then the wf_lookout, a
 * wf_holder for each tray, and with statistics a wf_tallies for each channel. */
static size_t local_offset(const weft_channels *channels, uint32_t index)
{
    size_t tables =
        channels->options.channels * wf_channel_stride((uint64_t)channels->hold.region->size);
    return wf_round_up(tables, WF_LINE_BYTES) +
           index * wf_round_up(sizeof(wf_local), WF_LINE_BYTES);
}

size_t wf_tallies_offset(const weft_channels *channels, uint32_t index)
{
    return local_offset(channels, channels->options.channels) + WF_LINE_BYTES +
           WF_TRAYS * sizeof(wf_holder) + index * sizeof(wf_tallies);
}

/* Where a rank's block of a channel is mapped, or 0. */
static uint64_t block_of(const weft_channels *channels, uint32_t index, int rank)
{
    uint64_t base = wf_direct_base(&channels->hold, 0, rank);
    return base ? base + index * channels->shape.bytes : 0;
}

static bool is_forced(const weft_channels *channels)
{
    return wf_force_ring && channels->options.memory != WEFT_MEMORY_GPU;
}

static bool has_twins(const weft_channels *channels)
{
    return channels->posts && wf_side_reaches(&channels->hold, false) &&
           wf_side_reaches(&channels->hold, true);
}

static bool is_observed(const weft_channels *channels)
{
    return channels->options.statistics || channels->trace;
}

static wf_channel_table *table_of(const weft_channels *channels, bool on_gpu, uint32_t index)
{
    return (wf_channel_table *)(channels->hold.tables[on_gpu].copy +
                                index * wf_channel_stride((uint64_t)channels->hold.region->size));
}

static void fill(const weft_channels *channels, bool on_gpu, uint32_t index)
{
    weft_team *team = channels->hold.team;
    const wf_tables *tables = &channels->hold.tables[on_gpu];
    const wf_shape *shape = &channels->shape;
    const wf_home *home = team->home;
    uint64_t mine = block_of(channels, index, team->rank);
    wf_channel_table *table = table_of(channels, on_gpu, index);
    *table = (wf_channel_table){
        .cells = mine,
        .consumed = mine + shape->consumed,
        .arrivals = mine + shape->arrivals,
        .epochs = mine + shape->epochs,
        .signals = channels->options.signals,
        .counters = channels->options.counters,
        .barriers = channels->options.barriers,
        /* Only the slow path serves the network, and times a wait. */
        .spin = (channels->posts && !channels->hold.keys) || is_observed(channels) ||
                        (team->crowded && !on_gpu)
                    ? 0
                : on_gpu ? GPU_SPIN
                         : CPU_SPIN,
        .planes = shape->planes,
        .plane = on_gpu ? channels->plane : 0,
        .index = index,
        .count = channels->options.channels,
        .timeout = team->timeout,
        .state = (uint64_t)wf_state_of(home, team->rank),
        .team_aborted = (uint64_t)&home->board->aborted,
        .job_aborted = (uint64_t)(home->job ? &home->job->aborted : &home->board->aborted),
        .lookout = tables->address + local_offset(channels, channels->options.channels),
        .ring = wf_ring_of(&channels->rings, index, on_gpu),
        .depth = channels->options.queue_depth,
        .local = tables->address + local_offset(channels, index),
        .trays = wf_trays_of(&channels->rings, on_gpu),
        .trays_held =
            tables->address + local_offset(channels, channels->options.channels) + WF_LINE_BYTES,

        .tallies =
            channels->options.statistics ? tables->address + wf_tallies_offset(channels, index) : 0,
        .journal = team->checker ? 0 : wf_trace_journal(channels->trace, on_gpu),
        .set = channels->hold.region->id,
        .twin = has_twins(channels),
        .clock = wf_clock,
        .idle = wf_engine_idle,
        .posted = wf_engine_posted,
        .context = team,
    };
    if (on_gpu)
        wf_engine_fill(team, table);
    if (team->checker)
        wf_checker_fill(team, table);
    if (channels->hold.multicast[0]) {
        uint64_t all = channels->hold.multicast[0] + index * shape->bytes;
        table->multicast_cells = all + table->plane * shape->plane_bytes;
        table->multicast_arrivals = all + shape->arrivals;
    }
    wf_lane *lanes = (wf_lane *)(table + 1);
    for (int rank = 0; !is_forced(channels) && rank < team->size; rank++) {
        uint64_t theirs = block_of(channels, index, rank);
        if (theirs)
            lanes[rank] =
                (wf_lane){theirs + table->plane * shape->plane_bytes, theirs + shape->arrivals};
    }
}

static weft_status publish(weft_channels *channels)
{
    wf_hold *hold = &channels->hold;
    wf_layout layout = wf_layout_of(hold);
    layout.rings = channels->rings;
    layout.shape = channels->shape;
    layout.signals = channels->options.signals;
    layout.counters = channels->options.counters;
    layout.barriers = channels->options.barriers;
    layout.twins = has_twins(channels);
    for (int side = 0; side < 2; side++)
        layout.sides[side] = wf_side_reaches(hold, side);
    WF_TRY(wf_area_publish(hold->team, &layout, &hold->area));
    if (!hold->team->checker)
        return WEFT_OK;
    const weft_channels_options *options = &channels->options;
    if (options->statistics && !(channels->checked = calloc(options->channels, sizeof(wf_tallies))))
        return wf_no_memory();
    wf_set_terms terms = {options->channels,
                          options->signals,
                          options->counters,
                          options->barriers,
                          options->strong_signals == WEFT_NEED_DECLINED,
                          channels->checked};
    return wf_checker_publish(hold->team, &layout, hold->tables, &terms);
}

static weft_status build(wf_hold *hold, const wf_plan *plan)
{
    weft_channels *channels = (weft_channels *)hold;
    weft_team *team = hold->team;
    const design *made = plan->context;
    wf_circle circle = hold->region->circle;
    uint32_t count = made->options.channels;
    channels->options = made->options;
    channels->shape = shape_of(team, made, circle);
    channels->plane = plane_of_gpu(team, plan->kind, circle);
    channels->posts = circle != WF_ALL || is_forced(channels);
    channels->rings = (wf_rings){0, count, made->options.queue_depth};
    bool gpu_posts = wf_side_reaches(hold, true);
    WF_TRY(wf_memory_scratch(&channels->ring_memory, gpu_posts ? team->gpu : NULL,
                             wf_ring_of(&channels->rings, count, false) +
                                 (hold->keys ? 2 * wf_sheet_bytes(team) * WF_TRAYS : 0)));
    channels->rings.base = channels->ring_memory.base;
    WF_TRY(wf_trace_hold(team, gpu_posts && !team->checker, &channels->trace));
    for (int side = 0; side < 2; side++) {
        if (!wf_side_reaches(hold, side))
            continue;
        WF_TRY(wf_tables_make(hold, side,
                              wf_tallies_offset(channels, made->options.statistics ? count : 0)));
        for (uint32_t index = 0; index < count; index++)
            fill(channels, side, index);
    }
    WF_TRY(publish(channels));
    if (gpu_posts)
        WF_TRY(wf_launcher_start(team));
    if (team->checker)
        return WEFT_OK;
    if (channels->posts)
        wf_engine_wake(team);
    return gpu_posts || channels->posts ? wf_engine_start(team) : WEFT_OK;
}

static weft_status wire(wf_hold *hold, const char *step, weft_status status)
{
    const weft_channels *channels = (weft_channels *)hold;
    const wf_wiring_plan plan = {channels->rings, channels->ring_memory.offer.bytes,
                                 channels->shape, hold->region->kind, hold->keys};
    WF_TRY(wf_wiring_make(hold->team, step, status, &plan, &hold->wiring));
    for (int side = 0; side < 2; side++)
        for (uint32_t index = 0; hold->tables[side].copy && index < plan.rings.channels; index++)
            wf_wiring_fill(hold->wiring, side, table_of(channels, side, index));
    return WEFT_OK;
}

static void undo(wf_hold *hold)
{
    weft_channels *channels = (weft_channels *)hold;
    wf_memory_release(&channels->ring_memory);
    wf_trace_release(channels->trace);
    free(channels->at_reset);
    free(channels->checked);
}

static weft_status plan_channels(const weft_team *team, const weft_channels_options *theirs,
                                 design *made, wf_plan *plan)
{
    weft_channels_options *options = &made->options;
    WF_TRY(wf_struct_in("weft_channels_options", theirs, options, sizeof *options));
    const struct {
        const char *name;
        uint32_t *value;
        uint32_t usual, most;
    } counts[] = {{"channels", &options->channels, 1, 1U << 12},
                  {"queue_depth", &options->queue_depth, 256, 1U << 20},
                  {"signals", &options->signals, 16, 1U << 20},
                  {"counters", &options->counters, 4, 1U << 15},
                  {"barriers", &options->barriers, 16, 1U << 16}};
    wf_term *term = plan->terms;
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        if (*counts[i].value > counts[i].most)
            return wf_fail(WEFT_UNSUPPORTED, "the option `%s` is %u; the most is %u",
                           counts[i].name, *counts[i].value, counts[i].most);
        if (!*counts[i].value)
            *counts[i].value = counts[i].usual;
        *term++ = (wf_term){counts[i].name, *counts[i].value};
    }
    WF_TRY(wf_check_need("strong_signals", options->strong_signals));
    WF_TRY(wf_check_need("window_signals", options->window_signals));
    if (options->window_signals == WEFT_NEED_REQUIRED && team->all_have_gpus && !team->gpu_atomics)
        return wf_fail(WEFT_UNSUPPORTED,
                       "the option `window_signals` cannot be met in GPU memory: the team's "
                       "GPUs are not known to be atomic with each other");
    *term++ = (wf_term){"as `strong_signals`", options->strong_signals};
    *term = (wf_term){"as `window_signals`", options->window_signals};
    while (options->queue_depth & (options->queue_depth - 1))
        options->queue_depth += options->queue_depth & (0 - options->queue_depth);
    weft_status status = wf_choose_memory(team, &options->memory);
    if (status != WEFT_OK)
        return wf_fail(status, "the option `memory`: %s", weft_last_error());
    plan->kind = options->memory;
    plan->multicast =
        options->multicast == WEFT_NEED_DEFAULT ? WEFT_NEED_PREFERRED : options->multicast;
    plan->fabric = options->fabric;
    plan->network_only = options->network_only;
    WF_TRY(count_gpus(team, &made->gpus_a_host));
    /* Enough for whichever circle the region gets. */
    size_t direct = shape_of(team, made, WF_ALL).bytes, mixed = shape_of(team, made, WF_HOST).bytes;
    plan->bytes[0] = options->channels * (mixed > direct ? mixed : direct);
    return WEFT_OK;
}

weft_status weft_channels_create_for(uint32_t version, uint32_t layout, weft_team *team,
                                     const weft_channels_options *options, weft_channels **channels)
{
    design made = {0};
    wf_plan plan = {.step = "channels_create",
                    .parts = 1,
                    .hold_bytes = sizeof(weft_channels),
                    .build = build,
                    .wire = wire,
                    .undo = undo,
                    .context = &made};
    wf_hold *hold = NULL;
    weft_status status = wf_need(team, "the team");
    if (status == WEFT_OK) {
        status = wf_check_version(version, layout);
        if (status == WEFT_OK)
            status = wf_need(channels, "the place for the channels");
        if (status == WEFT_OK)
            status = plan_channels(team, options, &made, &plan);
        status = wf_region_create(team, &plan, status, &hold);
    }
    if (channels)
        *channels = (weft_channels *)hold;
    return wf_finish(plan.step, status);
}

void weft_channels_free(weft_channels *channels)
{
    if (channels)
        wf_region_retire(&channels->hold);
}

weft_status wf_check_channels(const weft_channels *channels)
{
    WF_TRY(wf_check_current(channels->hold.team));
    return wf_check_resident(&channels->hold);
}

static weft_status check_index(const weft_channels *channels, uint32_t index)
{
    WF_TRY(wf_check_hold((const wf_hold *)channels, "the set of channels"));
    if (index >= channels->options.channels)
        return wf_fail(WEFT_OUT_OF_BOUNDS, "there is no channel %u; the options asked for %u",
                       index, channels->options.channels);
    return WEFT_OK;
}

static weft_status handle_of(const weft_channels *channels, uint32_t index, weft_side side,
                             weft_channel *channel)
{
    WF_TRY(wf_need(channel, "the place for the channel"));
    *channel = (weft_channel){0};
    bool on_gpu;
    WF_TRY(check_index(channels, index));
    WF_TRY(wf_choose_side(&channels->hold, side, &on_gpu));
    const weft_team *team = channels->hold.team;
    channel->table = (void *)(channels->hold.tables[on_gpu].address +
                              index * wf_channel_stride((uint64_t)team->size));
    channel->id = wf_hold_id(&channels->hold, on_gpu) |
                  (channels->hold.multicast[0] ? WF_ID_SWITCH : 0) |
                  (is_observed(channels) ? WF_ID_OBSERVED : 0) |
                  (channels->shape.planes > 1 ? WF_ID_PLANES : 0) |
                  (channels->options.window_signals == WEFT_NEED_DECLINED ? WF_ID_NO_WORDS : 0) |
                  (channels->posts ? WF_ID_POSTS : 0) | (channels->hold.wiring ? WF_ID_NIC : 0);
    if (team->checker)
        channel->id = (channel->id & ~WF_ID_OBSERVED) | WF_ID_CHECKED | WF_ID_POSTS;
    return WEFT_OK;
}

weft_status weft_channels_get(const weft_channels *channels, uint32_t index, weft_side side,
                              weft_channel *channel)
{
    return wf_finish("channels_get", handle_of(channels, index, side, channel));
}

weft_status(weft_channels_paths)(const weft_channels *channels, weft_paths *paths)
{
    return wf_finish("channels_paths",
                     wf_describe_paths((const wf_hold *)channels, "the set of channels", paths));
}
