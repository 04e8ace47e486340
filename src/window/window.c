/* Windows: the public calls, and the tables that views point at. */
#include "window/window.h"

#include "base/sized.h"

#include <stdlib.h>

/* A side's tables: the data's, the pad's, then a plain array of pointers for each. */
static size_t table_offset(int size, uint32_t part)
{
    return part * (sizeof(wf_view_table) + (size_t)size * sizeof(wf_extent));
}

static size_t pointers_offset(int size, uint32_t part)
{
    return table_offset(size, WF_PARTS) + part * (size_t)size * sizeof(uint64_t);
}

/* The window's one agent for atomics is the CPU in host memory, and the GPUs in theirs; but if some
 * rank reaches GPU memory by proxy, each copy's agent is its owner's engine. If any rank
 * reaches any memory by the mlx5 route, it is its owner's NIC. */
static bool is_for_nics(const wf_hold *hold)
{
    return hold->keys && hold->region->circle != WF_ALL;
}

static bool is_for_gpus(const wf_hold *hold)
{
    return hold->region->kind == WEFT_MEMORY_GPU && hold->region->circle == WF_ALL;
}

static bool has_agent(const wf_hold *hold)
{
    return !is_for_gpus(hold) || hold->team->gpu_atomics;
}

static bool is_agent(const wf_hold *hold, bool on_gpu)
{
    return has_agent(hold) && !is_for_nics(hold) && on_gpu == is_for_gpus(hold);
}

static void fill(const wf_hold *hold, const wf_tables *tables, uint32_t part)
{
    const wf_region *region = hold->region;
    wf_view_table *table = (wf_view_table *)(tables->copy + table_offset(region->size, part));
    wf_extent *extents = (wf_extent *)(table + 1);
    uint64_t *pointers = (uint64_t *)(tables->copy + pointers_offset(region->size, part));
    table->pad =
        part == WF_DATA_PART ? tables->address + table_offset(region->size, WF_PAD_PART) : 0;
    table->number = region->slot * WF_PARTS + part;
    table->name = (region->id + 1) * WF_PARTS + part;
    table->places = wf_keys_places(hold->keys, part, tables != hold->tables);
    table->least = UINT64_MAX;
    table->multicast = hold->multicast[part];
    table->whole = region->circle == WF_ALL ? wf_part(region, part, hold->rank)->base : 0;
    for (int rank = 0; rank < region->size; rank++) {
        const wf_memory *memory = wf_part(region, part, rank);
        pointers[rank] = wf_direct_base(hold, part, rank);
        extents[rank] = (wf_extent){pointers[rank], memory->offer.bytes};
        table->skew |= memory->base ^ extents[0].base;
        if (memory->offer.bytes < table->least)
            table->least = memory->offer.bytes;
    }
}

static weft_status build(wf_hold *hold, const wf_plan *plan)
{
    const weft_window_options *options = plan->context;
    ((weft_window *)hold)->options = *options;
    ((weft_window *)hold)->registered = plan->base != NULL;
    if (options->destroy)
        hold->region->has_destructor = true;
    wf_layout layout = wf_layout_of(hold);
    WF_TRY(wf_area_publish(hold->team, &layout, &hold->area));
    for (int side = 0; side < 2; side++) {
        if (!wf_side_reaches(hold, side))
            continue;
        WF_TRY(wf_tables_make(hold, side, pointers_offset(hold->region->size, WF_PARTS)));
        fill(hold, &hold->tables[side], WF_DATA_PART);
        fill(hold, &hold->tables[side], WF_PAD_PART);
        if (has_agent(hold) && !is_agent(hold, side) && !is_for_nics(hold))
            wf_engine_wake(hold->team);
    }
    return hold->team->checker ? wf_checker_publish(hold->team, &layout, hold->tables, NULL)
                               : WEFT_OK;
}

static void undo(wf_hold *hold)
{
    weft_window *window = (weft_window *)hold;
    if (hold->ready && window->options.destroy)
        window->options.destroy(window->options.payload);
}

static weft_status plan_window(const weft_team *team, const weft_window_options *theirs,
                               bool registered, weft_window_options *options, wf_plan *plan)
{
    WF_TRY(wf_struct_in("weft_window_options", theirs, options, sizeof *options));
    WF_TRY(wf_check_size("a window", plan->bytes[WF_DATA_PART]));
    plan->bytes[WF_PAD_PART] =
        options->pad_bytes > WEFT_PAD_BYTES ? options->pad_bytes : WEFT_PAD_BYTES;
    WF_TRY(wf_check_size("a pad", plan->bytes[WF_PAD_PART]));
    if (registered)
        WF_TRY(wf_need(plan->base, "the memory"));
    if ((uint64_t)plan->base + plan->bytes[WF_DATA_PART] < plan->bytes[WF_DATA_PART])
        return wf_fail(WEFT_INVALID, "%zu bytes at %p overflow", plan->bytes[WF_DATA_PART],
                       plan->base);
    plan->kind = options->memory;
    plan->multicast = options->multicast;
    plan->fabric = options->fabric;
    plan->network_only = options->network_only;
    plan->sparse = options->sparse;
    if (plan->sparse && plan->kind == WEFT_MEMORY_DEFAULT)
        plan->kind = WEFT_MEMORY_HOST;
    /* Registered memory says what it is. */
    if (!registered || plan->kind != WEFT_MEMORY_DEFAULT)
        WF_TRY(wf_choose_memory(team, &plan->kind));
    if (plan->sparse && plan->kind != WEFT_MEMORY_HOST)
        return wf_fail(WEFT_UNSUPPORTED, "only plain host memory can be sparse, not %s memory",
                       wf_memory_name(plan->kind));
    plan->terms[0] = (wf_term){"as `uneven`", options->uneven != 0};
    plan->terms[1] = (wf_term){"bytes", options->uneven ? 0 : plan->bytes[WF_DATA_PART]};
    plan->terms[2] = (wf_term){"bytes of pad", plan->bytes[WF_PAD_PART]};
    return WEFT_OK;
}

/* `plan` has the memory and its size. */
static weft_status create(weft_team *team, wf_plan plan, bool registered,
                          const weft_window_options *theirs, weft_window **window)
{
    if (window)
        *window = NULL;
    WF_TRY(wf_need(team, "the team"));
    weft_window_options options;
    plan.step = registered ? "window_register" : "window_alloc";
    plan.parts = WF_PARTS;
    plan.hold_bytes = sizeof(weft_window);
    plan.build = build;
    plan.undo = undo;
    plan.context = &options;
    weft_status status = wf_need(window, "the place for the window");
    if (status == WEFT_OK)
        status = plan_window(team, theirs, registered, &options, &plan);
    wf_hold *hold = NULL;
    status = wf_region_create(team, &plan, status, &hold);
    if (window)
        *window = (weft_window *)hold;
    return status;
}

weft_status weft_window_alloc(weft_team *team, size_t bytes, const weft_window_options *options,
                              weft_window **window)
{
    wf_plan plan = {.bytes = {bytes}};
    return wf_finish("window_alloc", create(team, plan, false, options, window));
}

weft_status weft_window_register(weft_team *team, void *base, size_t bytes,
                                 const weft_window_options *options, weft_window **window)
{
    wf_plan plan = {.bytes = {bytes}, .base = base};
    return wf_finish("window_register", create(team, plan, true, options, window));
}

weft_status wf_window_remake(weft_window *old, weft_team *to, wf_prepare *prepare,
                             weft_window **made)
{
    const wf_memory *data = wf_part(old->hold.region, WF_DATA_PART, old->hold.rank);
    wf_plan plan = {.bytes = {data->offer.bytes},
                    .base = old->registered ? (void *)data->base : NULL,
                    .lender = &old->hold,
                    .prepare = prepare};
    weft_window_options options = old->options;
    options.struct_size = sizeof options;
    options.destroy = NULL;
    if (!old->registered)
        options.memory = old->hold.region->kind;
    return create(to, plan, old->registered, &options, made);
}

void weft_window_free(weft_window *window)
{
    if (window && !window->hold.retired && !window->hold.team->inherited)
        wf_checker_retire(window->hold.team, window->hold.region->id, true);
    if (window)
        wf_region_retire(&window->hold);
}

static weft_status query(const wf_hold *hold, weft_window_info *out)
{
    WF_TRY(wf_check_hold(hold, "the window"));
    const wf_region *region = hold->region;
    weft_window_info info = {.memory = region->kind,
                             .id = region->id,
                             .pad_bytes = wf_part(region, WF_PAD_PART, hold->rank)->offer.bytes,
                             .multicast = (void *)hold->multicast[WF_DATA_PART],
                             .multicast_pad = (void *)hold->multicast[WF_PAD_PART],
                             .team = hold->team};
    uint64_t tables = hold->tables[1].address;
    if (tables) {
        info.gpu_pointers = (void *const *)(tables + pointers_offset(region->size, WF_DATA_PART));
        info.gpu_pads = (void *const *)(tables + pointers_offset(region->size, WF_PAD_PART));
    }
    return wf_struct_out("weft_window_info", out, &info, sizeof info);
}

weft_status(weft_window_query)(const weft_window *window, weft_window_info *info)
{
    return wf_finish("window_query", query((const wf_hold *)window, info));
}

weft_status(weft_window_paths)(const weft_window *window, weft_paths *paths)
{
    return wf_finish("window_paths",
                     wf_describe_paths((const wf_hold *)window, "the window", paths));
}

static weft_status query_peer(const wf_hold *hold, int rank, weft_window_peer *out)
{
    WF_TRY(wf_check_hold(hold, "the window"));
    WF_TRY(wf_check_rank(hold->team, rank));
    const wf_region *region = hold->region;
    /* Its thread may be ending a shrink. */
    pthread_rwlock_rdlock(&hold->team->home->lock);
    const weft_window *theirs = (const weft_window *)region->holds[rank];
    void *payload = theirs ? theirs->options.payload : NULL;
    pthread_rwlock_unlock(&hold->team->home->lock);
    void *pointer = (void *)wf_direct_base(hold, WF_DATA_PART, rank);
    weft_window_peer peer = {.route = wf_route_in(hold, rank),
                             .pointer = pointer,
                             .pad = (void *)wf_direct_base(hold, WF_PAD_PART, rank),
                             .bytes = wf_part(region, WF_DATA_PART, rank)->offer.bytes,
                             .payload = payload};
    return wf_struct_out("weft_window_peer", out, &peer, sizeof peer);
}

weft_status(weft_window_query_peer)(const weft_window *window, int rank, weft_window_peer *peer)
{
    return wf_finish("window_query_peer", query_peer((const wf_hold *)window, rank, peer));
}

void *weft_window_pointer(const weft_window *window, int rank)
{
    weft_window_peer peer = {0};
    wf_finish("window_pointer", query_peer((const wf_hold *)window, rank, &peer));
    return peer.pointer;
}

static weft_status view_of(const wf_hold *hold, uint32_t part, weft_side side, weft_view *view)
{
    WF_TRY(wf_need(view, "the place for the view"));
    *view = (weft_view){0};
    bool on_gpu;
    WF_TRY(wf_check_hold(hold, "the window"));
    WF_TRY(wf_choose_side(hold, side, &on_gpu));
    if (((const weft_window *)hold)->void_tables)
        return wf_fail(WEFT_INVALID, "the window was cut off from its team by a shrink or a move, "
                                     "and has not reached another; try again, or free it");
    view->table = (void *)(hold->tables[on_gpu].address + table_offset(hold->region->size, part));
    view->id = wf_hold_id(hold, on_gpu) | (is_agent(hold, on_gpu) ? 0 : WF_ID_FOREIGN) |
               (has_agent(hold) ? 0 : WF_ID_NO_AGENT);
    for (int rank = 0; rank < hold->region->size; rank++)
        view->id |= wf_part(hold->region, part, rank)->offer.address << WF_ID_SKEW_SHIFT;
    return WEFT_OK;
}

weft_status weft_window_view(const weft_window *window, weft_side side, weft_view *view)
{
    return wf_finish("window_view", view_of((const wf_hold *)window, WF_DATA_PART, side, view));
}

weft_status weft_window_pad_view(const weft_window *window, weft_side side, weft_view *view)
{
    return wf_finish("window_pad_view", view_of((const wf_hold *)window, WF_PAD_PART, side, view));
}

static bool find_in(wf_hold *hold, uint64_t address, weft_location *location)
{
    const wf_region *region = hold->region;
    /* The caller's own copy first: threads may have registered the same memory. The switch last. */
    for (int step = 0; step <= region->size; step++)
        for (uint32_t part = 0; part < WF_PARTS; part++) {
            int rank = (hold->rank + step) % region->size;
            const wf_memory *memory = wf_part(region, part, rank);
            uint64_t base =
                step < region->size ? wf_direct_base(hold, part, rank) : hold->multicast[part];
            if (!base || address - base >= memory->offer.bytes)
                continue;
            *location = (weft_location){.rank = step < region->size ? rank : WEFT_ANY,
                                        .window = (weft_window *)hold,
                                        .offset = address - base,
                                        .in_pad = part == WF_PAD_PART};
            return true;
        }
    return false;
}

static weft_status locate(const weft_team *team, const void *address, weft_location *out)
{
    WF_TRY(wf_need(team, "the team"));
    weft_location location;
    bool found = false;
    pthread_rwlock_rdlock(&team->home->lock);
    for (wf_region *region = team->home->regions; region && !found; region = region->next) {
        wf_hold *hold = wf_live_hold(region, team->rank);
        found = hold && region->parts == WF_PARTS && find_in(hold, (uint64_t)address, &location);
    }
    pthread_rwlock_unlock(&team->home->lock);
    if (!found)
        return wf_fail(WEFT_OUT_OF_BOUNDS, "%p is in none of the team's windows", address);
    return wf_struct_out("weft_location", out, &location, sizeof location);
}

weft_status(weft_team_locate)(weft_team *team, const void *address, weft_location *location)
{
    return wf_finish("team_locate", locate(team, address, location));
}
