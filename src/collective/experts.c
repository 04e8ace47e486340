/* A mixture of experts: making its router, and the host's calls. */
#include "collective/ground.h"

#include <stdlib.h>

#define MOST_TOP_K 32U
#define MOST_EXPERTS (1U << 20)
#define MOST_IN_A_ROW (1U << 24)
#define MOST_ENTRIES (1U << 28) /* of all ranks together */
/* Each row that goes by proxy is a descriptor. */
#define QUEUE_DEPTH 4096U

struct weft_experts {
    wf_ground ground;
    weft_router router;
    uint32_t last;  /* the host's latest half */
    uint32_t count; /* the tokens of its latest dispatch */
    bool dispatched;
};

static weft_status check_count(const char *name, uint32_t value, uint32_t least, uint32_t most)
{
    if (value < least || value > most)
        return wf_fail(WEFT_INVALID, "`%s` is %u; it must be from %u to %u", name, value, least,
                       most);
    return WEFT_OK;
}

static weft_status read_options(const weft_experts_options *theirs, weft_experts_options *o,
                                uint32_t ranks)
{
    WF_TRY(wf_struct_in("weft_experts_options", theirs, o, sizeof *o));
    WF_TRY(check_count("experts", o->experts, 1, MOST_EXPERTS));
    WF_TRY(check_count("top_k", o->top_k, 1, MOST_TOP_K));
    WF_TRY(check_count("tokens", o->tokens, 1, MOST_ENTRIES / ranks / o->top_k));
    WF_TRY(check_count("hidden", o->hidden, 1, MOST_IN_A_ROW));
    WF_TRY(check_count("scales", o->scales, 0, MOST_IN_A_ROW));
    WF_TRY(check_count("parts", o->parts, 0, WF_BLOCKS_MASK));
    WF_TRY(check_count("expert_rows", o->expert_rows, 0,
                       (WF_NOBODY - 1) / ((o->experts + ranks - 1) / ranks)));
    o->type = o->type ? o->type : WEFT_BF16;
    o->combine_type = o->combine_type ? o->combine_type : WEFT_BF16;
    o->choice_type = o->choice_type ? o->choice_type : WEFT_I32;
    if (!wf_is_float(o->type))
        return wf_fail(WEFT_INVALID, "`type` is %s; it must be a float", weft_type_name(o->type));
    if (!wf_is_half(o->combine_type) && o->combine_type != WEFT_F32)
        return wf_fail(WEFT_INVALID, "`combine_type` is %s; it must be bf16, f16 or f32",
                       weft_type_name(o->combine_type));
    if (o->choice_type != WEFT_I32 && o->choice_type != WEFT_I64)
        return wf_fail(WEFT_INVALID, "`choice_type` is %s; it must be i32 or i64",
                       weft_type_name(o->choice_type));
    if (o->rows && o->expert_rows)
        return wf_fail(WEFT_INVALID, "give `rows` or `expert_rows`, not both");
    return WEFT_OK;
}

static weft_status build(weft_experts *experts, const weft_experts_options *o)
{
    wf_ground *ground = &experts->ground;
    const uint32_t ranks = (uint32_t)weft_team_size(ground->team);
    const uint32_t usual = (uint32_t)wf_least(wf_ground_blocks(ground), o->tokens);
    const uint32_t parts = o->parts ? o->parts : usual > 1 ? usual : 1;
    const uint32_t entries = ranks * o->tokens * o->top_k;
    /* A receive that fills the GPU would keep out the send that it waits for. */
    if (ground->shares_gpu && ground->share && parts > ground->share) {
        wf_say("`parts` is %u, but a rank that shares its GPU has %u multiprocessors", parts,
               ground->share);
        free(experts);
        return WEFT_UNSUPPORTED;
    }
    WF_TRY(wf_ground_connect(ground, &(weft_channels_options){.queue_depth = QUEUE_DEPTH,
                                                              .signals = WF_ROUTER_SLOTS * ranks,
                                                              .counters = 1,
                                                              .barriers = 1,
                                                              .statistics = o->statistics,
                                                              .memory = o->memory,
                                                              .multicast = WEFT_NEED_DECLINED,
                                                              .network_only = o->network_only}));
    weft_router *r = &experts->router;
    *r = (weft_router){.ch = ground->ch,
                       .loops = &wf_vector_loops,
                       .parts = parts,
                       .part_tokens = (o->tokens + parts - 1) / parts,
                       .tokens = o->tokens,
                       .experts = o->experts,
                       .local_experts = (o->experts + ranks - 1) / ranks,
                       .top_k = o->top_k,
                       .hidden = o->hidden,
                       .row_bytes = o->hidden * wf_type_bytes(o->type),
                       .scales = o->scales,
                       .rows = o->rows ? o->rows : entries,
                       .expert_rows = o->expert_rows,
                       .combine_type = (uint16_t)o->combine_type,
                       .choice_type = (uint16_t)o->choice_type,
                       .traits = ground->traits};
    wf_lay_out_router(r);
    const uint64_t room = o->expert_rows ? (uint64_t)o->expert_rows * r->local_experts : r->rows;
    const bool far = r->traits & WF_FAR;
    WF_TRY(wf_ground_furnish(ground, wf_parcel_offset(r, far ? wf_least(room, entries) : 0),
                             (weft_window_options){.memory = o->memory,
                                                   .uneven = far,
                                                   .pad_bytes = wf_sends_at(r, parts, 0),
                                                   .network_only = o->network_only}));
    weft_window_peer own = {0};
    weft_window_query_peer(ground->window, weft_team_rank(ground->team), &own);
    r->scratch = ground->view;
    r->base = (uint64_t)own.pointer;
    r->pad = (uint64_t)own.pad;
    experts->last = WF_COMBINE_RECEIVE;
    return WEFT_OK;
}

static weft_status create(weft_status status, weft_team *team, const weft_experts_options *theirs,
                          weft_experts **made)
{
    WF_TRY(wf_need(team, "the team"));
    weft_experts_options o = {0};
    weft_experts *experts = calloc(1, sizeof *experts);
    if (status == WEFT_OK)
        status = experts ? wf_need(made, "the place for the experts") : wf_no_memory();
    if (status == WEFT_OK)
        status = read_options(theirs, &o, (uint32_t)weft_team_size(team));
    const wf_option agreed[] = {{"experts", o.experts},
                                {"top_k", o.top_k},
                                {"tokens", o.tokens},
                                {"hidden", o.hidden},
                                {"type", o.type},
                                {"scales", o.scales},
                                {"combine_type", o.combine_type},
                                {"choice_type", o.choice_type},
                                {"parts", o.parts},
                                {"memory", o.memory},
                                {"network_only", o.network_only != 0},
                                {NULL, 0}};
    wf_ground ground = {.team = team, .side = o.side};
    status = wf_ground_survey(&ground, status, agreed, o.memory, o.network_only);
    if (status != WEFT_OK || !experts || !made) {
        free(experts);
        return status;
    }
    experts->ground = ground;
    WF_TRY(build(experts, &o));
    *made = experts;
    return WEFT_OK;
}

weft_status weft_experts_create_for(uint32_t version, uint32_t layout, weft_team *team,
                                    const weft_experts_options *options, weft_experts **experts)
{
    if (experts)
        *experts = NULL;
    return wf_finish("experts_create",
                     create(wf_check_version(version, layout), team, options, experts));
}

void weft_experts_free(weft_experts *experts)
{
    wf_ground_free((wf_ground *)experts);
}

static weft_status get(const weft_experts *experts, weft_router *router)
{
    WF_TRY(wf_need(router, "the place for the router"));
    *router = (weft_router){0};
    WF_TRY(wf_need(experts, "the mixture of experts"));
    WF_TRY(wf_ground_check(&experts->ground, weft_now()));
    *router = experts->router;
    return WEFT_OK;
}

weft_status weft_experts_get(const weft_experts *experts, weft_router *router)
{
    return wf_finish("experts_get", get(experts, router));
}

weft_channels *weft_experts_channels(const weft_experts *experts)
{
    return experts ? experts->ground.channels : NULL;
}

static const char *const half_names[] = {"host_dispatch_send", "host_dispatch_receive",
                                         "host_combine_send", "host_combine_receive"};

static weft_status check_turn(const weft_experts *experts, uint32_t half)
{
    const bool sent = experts->last % 2 == 0;
    if (sent && half != experts->last + 1)
        return wf_fail(WEFT_INVALID, "weft_%s must come next", half_names[experts->last + 1]);
    if (!sent && half % 2)
        return wf_fail(WEFT_INVALID, "weft_%s must come first", half_names[half - 1]);
    if (half == WF_COMBINE_SEND && !experts->dispatched)
        return wf_fail(WEFT_INVALID, "there has been no dispatch to answer");
    return WEFT_OK;
}

static bool has_buffers(const weft_experts *experts, const wf_routing *call)
{
    const weft_arrivals *data = &call->arrivals;
    if (call->half == WF_DISPATCH_SEND)
        return !call->count ||
               (data->rows && call->choices && (data->scales || !call->router.scales));
    return data->rows ||
           (call->half == WF_COMBINE_RECEIVE ? !experts->count : wf_is_idle(&call->router));
}

static weft_status run(weft_when when, weft_experts *experts, wf_routing *call)
{
    WF_TRY(wf_need(experts, "the mixture of experts"));
    const wf_ground *ground = &experts->ground;
    const weft_arrivals *data = &call->arrivals;
    call->router = experts->router;
    WF_TRY(wf_ground_check(ground, when));
    WF_TRY(check_turn(experts, call->half));
    WF_TRY(wf_ground_refuse(
        wf_check_half(&call->router, 0, has_buffers(experts, call), call->count, call->flags), 0));
    weft_status outcome = WEFT_OK;
    if (ground->side == WEFT_SIDE_GPU) {
        const char *const names[] = {
            "the rows",    call->half == WF_COMBINE_RECEIVE ? "the weights" : "the scales",
            "the choices", "the counts",
            "the starts",  "the origins"};
        const void *const pointers[] = {data->rows,   data->scales, call->choices,
                                        data->counts, data->starts, data->origins};
        WF_TRY(wf_check_pointers(ground->team, pointers, names, sizeof names / sizeof *names));
        const wf_grid grid = {.kernel = WF_KERNEL_EXPERTS,
                              .blocks = call->router.parts,
                              .threads = WF_COLLECTIVE_THREADS,
                              .large = ground->shares_gpu,
                              .argument = call,
                              .answer = &call->answer,
                              .flags = call->flags};
        WF_TRY(wf_launch_grid(ground->team, when, &grid, &outcome));
    }
    for (uint32_t part = 0;
         ground->side == WEFT_SIDE_CPU && part < call->router.parts && outcome == WEFT_OK; part++)
        outcome = wf_route_part(weft_thread(), call, part);
    experts->last = call->half;
    experts->dispatched |= call->half == WF_DISPATCH_RECEIVE;
    if (call->half == WF_DISPATCH_SEND)
        experts->count = call->count;
    return outcome == WEFT_OK ? WEFT_OK : wf_explain_failure(ground->team, outcome, call->flags);
}

static weft_status issue(uint32_t half, weft_when when, weft_experts *experts, const void *rows,
                         const float *floats, wf_routing call)
{
    call.half = half;
    call.arrivals.rows = (void *)rows;
    call.arrivals.scales = (float *)floats;
    return wf_finish(half_names[half], run(when, experts, &call));
}

weft_status weft_host_dispatch_send(weft_when when, weft_experts *experts, const void *rows,
                                    const float *scales, const void *choices, uint32_t count,
                                    weft_flags flags)
{
    return issue(WF_DISPATCH_SEND, when, experts, rows, scales,
                 (wf_routing){.choices = choices, .count = count, .flags = flags});
}

weft_status weft_host_dispatch_receive(weft_when when, weft_experts *experts,
                                       const weft_arrivals *arrivals, weft_flags flags)
{
    wf_routing call = {.flags = flags};
    weft_status status =
        wf_struct_in("weft_arrivals", arrivals, &call.arrivals, sizeof call.arrivals);
    if (status != WEFT_OK)
        return wf_finish(half_names[WF_DISPATCH_RECEIVE], status);
    return issue(WF_DISPATCH_RECEIVE, when, experts, call.arrivals.rows, call.arrivals.scales,
                 call);
}

weft_status weft_host_combine_send(weft_when when, weft_experts *experts, const void *rows,
                                   weft_flags flags)
{
    return issue(WF_COMBINE_SEND, when, experts, rows, NULL, (wf_routing){.flags = flags});
}

weft_status weft_host_combine_receive(weft_when when, weft_experts *experts, void *to,
                                      const float *weights, weft_flags flags)
{
    return issue(WF_COMBINE_RECEIVE, when, experts, to, weights, (wf_routing){.flags = flags});
}
