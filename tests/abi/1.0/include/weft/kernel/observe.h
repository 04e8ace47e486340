/* Counting and tracing calls. A wait for a signal is observed by wf_keep_vigil instead. */
#ifndef WEFT_KERNEL_OBSERVE_H
#define WEFT_KERNEL_OBSERVE_H

#include "call.h"

/* Whether a call leaves its fast path: it is not `ok`, is observed, or its channel has one of the
 * `other` bits. It is one test, since each branch costs one thread about as much as five
 * instructions. */
WF_FN bool wf_strays(weft_channel ch, bool ok, uint64_t other)
{
    return !wf_both(ok, !(ch.id & (WF_ID_OBSERVED | other)));
}

/* All of a call's event but who made it, where and when. */
WF_FN void wf_describe_call(wf_event *event, const wf_call *call, weft_route route)
{
    uint64_t how = call->signal.how;
    /* wf_conclude sends this one as a call of its own. */
    if (how & WF_SIGNAL_WORD && route == WEFT_ROUTE_DIRECT && !wf_is_multicast(call->op) &&
        !wf_is_agent(call->signal.at.view, call->flags))
        how = 0;
    event->words[WF_EVENT_WHAT] = wf_what(
        call->op, call->detail, how ? (uint32_t)call->signal.at.offset : call->slot, call->peer);
    event->words[WF_EVENT_HOW] =
        (uint64_t)route << 8 | how << 13 | (uint64_t)wf_counter_of(call->flags) << 32;
    event->words[WF_EVENT_PLACE] =
        how & WF_SIGNAL_WORD ? wf_place_of(call->signal.at) : wf_place_of(call->remote);
    event->words[WF_EVENT_BYTES] = call->bytes;
    event->words[WF_EVENT_VALUE] = how ? call->signal.value : call->value;
    event->words[WF_EVENT_SEEN] = 0;
}

WF_COLD void wf_observe_slowly(const wf_channel_table *table, wf_event *event, const char *site)
{
    uint32_t row = wf_row_of(wf_what_op(event->words[WF_EVENT_WHAT]),
                             (weft_route)(event->words[WF_EVENT_HOW] >> 8 & 3));
    if (table->tallies)
        wf_add_to_tally(wf_issued_at(table, row), event->words[WF_EVENT_BYTES]);
    if (!table->journal)
        return;
    event->words[WF_EVENT_END] = wf_now(table);
    if (!event->words[WF_EVENT_BEGIN])
        event->words[WF_EVENT_BEGIN] = event->words[WF_EVENT_END];
    wf_sign_event(event, table, site);
    wf_store_event(wf_number_event((wf_journal *)table->journal, event), event);
}

/* `begin` is 0 for a call that has only just begun. */
WF_FN void wf_observe_call(const wf_call *call, weft_route route, uint64_t begin)
{
    const wf_channel_table *table = wf_table(call->ch);
    wf_event event;
    wf_describe_call(&event, call, route);
    event.words[WF_EVENT_BEGIN] = begin;
    if (wf_meets(call->op))
        event.words[WF_EVENT_VALUE] =
            wf_load_own(table->epochs + call->slot * wf_row_bytes((uint64_t)weft_size(call->ch))) +
            1;
    wf_observe_slowly(table, &event, call->site);
}

WF_COLD void wf_observe_apart(const wf_call *call, weft_route route, uint64_t begin)
{
    wf_observe_call(call, route, begin);
}

/* For a call that has passed its checks. A GPU's fast path is shortest if a copy of the call goes
 * to memory here, and a CPU's if none does. */
WF_FN void wf_observe_since(weft_group g, wf_call call, weft_route route, uint64_t begin)
{
    if (WF_UNLIKELY(call.ch.id & WF_ID_OBSERVED) && wf_leads(g)) {
        wf_call copy = call;
        if (WF_SIDE)
            wf_observe_apart(&copy, route, begin);
        else
            wf_observe_call(&copy, route, begin);
    }
}

WF_FN void wf_observe(weft_group g, wf_call call, weft_route route)
{
    wf_observe_since(g, call, route, 0);
}

/* The route of a call that is not direct. */
WF_FN weft_route wf_far_route(const wf_call *call)
{
    return wf_goes_by_nic(call) ? WEFT_ROUTE_MLX5 : WEFT_ROUTE_PROXY;
}

/* As wf_observe, by one thread of a slow path. */
WF_FN void wf_observe_posting(const wf_call *call)
{
    if (call->ch.id & WF_ID_OBSERVED)
        wf_observe_apart(call, wf_far_route(call), 0);
}

#endif
