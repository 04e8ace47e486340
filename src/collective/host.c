/* Collective calls by the host: checked here, so that a mistake has a message, then run. */
#include "collective/set.h"

#include <stdio.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* A set in pinned memory would have the engine copy from it, and loading a kernel holds that up. */
static bool needs_the_driver(const weft_collectives *set, const weft_window *window)
{
    weft_paths paths = {0};
    return (set->strand.traits & (WF_APART | WF_BOUNCES)) == WF_APART &&
           weft_window_paths(window, &paths) == WEFT_OK && paths.no_gpu_direct[0];
}

/* The view of the window that a buffer of this rank's begins in, or null. */
static weft_view window_of(const weft_collectives *set, uint64_t address)
{
    const wf_ground *ground = &set->ground;
    weft_location where = {0};
    weft_view view = {0};
    if (address && weft_team_locate(ground->team, (const void *)address, &where) == WEFT_OK &&
        where.rank == weft_team_rank(ground->team) && !where.in_pad &&
        !needs_the_driver(set, where.window))
        weft_window_view(where.window, ground->side, &view);
    return view;
}

static weft_status run_on_cpu(const wf_assignment *call)
{
    weft_status first = WEFT_OK;
    /* Also after a failure, so that the peers hear of it on every strand. */
    for (uint32_t part = 0; part < call->order.parts; part++) {
        weft_status status =
            wf_run_part(weft_thread(), weft_strand_at(call->strand, part), call->order, part);
        first = first == WEFT_OK ? status : first;
    }
    return first;
}

static bool is_quick(const wf_assignment *call, uint32_t threads, uint32_t part)
{
    return wf_packets_can_hurry(threads, &call->strand, &call->order,
                                wf_stretch_of(&call->order, part));
}

static bool is_plain(const wf_assignment *call)
{
    const weft_strand *s = &call->strand;
    return !(s->traits & WF_FAR) && !(s->ch.id & WF_ID_OBSERVED) && !s->from.id && !s->to.id &&
           wf_is_usual_shot(&call->order);
}

static weft_status check_reach(const weft_collectives *set, const wf_order *o)
{
    static const char *const names[] = {
        "`to`",       "`from`",     "the residual", "the new residual",
        "the weight", "the counts", "the starts",   "`received`"};
    const bool sends = wf_from_bytes(&set->strand, o) || o->kind == WEFT_ALL_TO_ALL_V;
    const void *const pointers[] = {wf_to_bytes(&set->strand, o) ? (const void *)o->to : NULL,
                                    sends ? (const void *)o->from : NULL,
                                    (const void *)o->residual,
                                    (const void *)o->new_residual,
                                    (const void *)o->weight,
                                    o->shares.counts,
                                    o->shares.starts,
                                    o->shares.received};
    return wf_check_pointers(set->ground.team, pointers, names, COUNT(pointers));
}

static weft_status run(weft_when when, weft_collectives *set, const wf_order *order)
{
    WF_TRY(wf_need(set, "the set"));
    const wf_ground *ground = &set->ground;
    WF_TRY(wf_ground_check(ground, when));
    WF_TRY(wf_ground_refuse(wf_check_order(&set->strand, order), order->root));
    wf_assignment call = {.strand = set->strand, .order = *order};
    wf_grid grid = wf_plan_call(set, &call);
    if (call.order.algorithm != WEFT_PACKETS)
        call.strand =
            weft_strand_with(call.strand, window_of(set, order->to), window_of(set, order->from));
    weft_status outcome = WEFT_OK;
    if (ground->side == WEFT_SIDE_GPU) {
        WF_TRY(check_reach(set, order));
        call.plain = is_plain(&call);
        call.quick = is_quick(&call, grid.threads, 0) &&
                     is_quick(&call, grid.threads, grid.blocks - 1) &&
                     (call.spread || order->kind != WEFT_ALL_REDUCE_NORM);
        grid.argument = &call;
        grid.answer = &call.answer;
        grid.flags = order->flags;
        WF_TRY(wf_launch_grid(ground->team, when, &grid, &outcome));
    } else {
        outcome = run_on_cpu(&call);
    }
    return outcome == WEFT_OK ? WEFT_OK : wf_explain_failure(ground->team, outcome, order->flags);
}

static weft_status finish(uint32_t kind, weft_status status)
{
    if (status == WEFT_OK)
        return status;
    char name[32];
    snprintf(name, sizeof name, "host_%s", weft_collective_name((weft_collective)kind));
    return wf_finish(name, status);
}

static weft_status issue(weft_collective kind, weft_when when, weft_collectives *set, void *to,
                         const void *from, uint64_t count, weft_type type, weft_reduction op,
                         int root, weft_flags flags)
{
    wf_order order = wf_order_of(kind, to, from, count, type, flags, NULL);
    order.op = op;
    order.root = root;
    return finish(kind, run(when, set, &order));
}

weft_status weft_host_all_reduce(weft_when when, weft_collectives *set, void *to, const void *from,
                                 uint64_t count, weft_type type, weft_reduction op,
                                 weft_flags flags)
{
    return issue(WEFT_ALL_REDUCE, when, set, to, from, count, type, op, 0, flags);
}

weft_status weft_host_reduce_scatter(weft_when when, weft_collectives *set, void *to,
                                     const void *from, uint64_t count, weft_type type,
                                     weft_reduction op, weft_flags flags)
{
    return issue(WEFT_REDUCE_SCATTER, when, set, to, from, count, type, op, 0, flags);
}

weft_status weft_host_reduce(weft_when when, weft_collectives *set, void *to, const void *from,
                             uint64_t count, weft_type type, weft_reduction op, int root,
                             weft_flags flags)
{
    return issue(WEFT_REDUCE, when, set, to, from, count, type, op, root, flags);
}

weft_status weft_host_all_gather(weft_when when, weft_collectives *set, void *to, const void *from,
                                 uint64_t count, weft_type type, weft_flags flags)
{
    return issue(WEFT_ALL_GATHER, when, set, to, from, count, type, WEFT_SUM, 0, flags);
}

weft_status weft_host_broadcast(weft_when when, weft_collectives *set, void *to, const void *from,
                                uint64_t count, weft_type type, int root, weft_flags flags)
{
    return issue(WEFT_BROADCAST, when, set, to, from, count, type, WEFT_SUM, root, flags);
}

weft_status weft_host_all_to_all(weft_when when, weft_collectives *set, void *to, const void *from,
                                 uint64_t count, weft_type type, weft_flags flags)
{
    return issue(WEFT_ALL_TO_ALL, when, set, to, from, count, type, WEFT_SUM, 0, flags);
}

weft_status weft_host_all_to_all_v(weft_when when, weft_collectives *set, void *to,
                                   const void *from, const weft_shares *shares, weft_type type,
                                   weft_flags flags)
{
    wf_order order = wf_order_of(WEFT_ALL_TO_ALL_V, to, from, 0, type, flags, NULL);
    weft_status status = wf_need(shares, "the struct of shares");
    if (status == WEFT_OK)
        status = wf_struct_in("weft_shares", shares, &order.shares, sizeof order.shares);
    return finish(order.kind, status == WEFT_OK ? run(when, set, &order) : status);
}

weft_status weft_host_all_reduce_norm(weft_when when, weft_collectives *set, const weft_norm *norm,
                                      weft_flags flags)
{
    weft_norm ours = {0};
    weft_status status = wf_need(norm, "the norm");
    if (status == WEFT_OK)
        status = wf_struct_in("weft_norm", norm, &ours, sizeof ours);
    wf_order order = wf_order_of_norm(ours, flags, NULL);
    return finish(order.kind, status == WEFT_OK ? run(when, set, &order) : status);
}
