/* Counting and tracing calls. A wait for a signal is observed by wf_keep_vigil instead. */
#ifndef WEFT_KERNEL_OBSERVE_H
#define WEFT_KERNEL_OBSERVE_H

#include "call.h"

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
        wf_place_of(*(how & WF_SIGNAL_WORD ? &call->signal.at : &call->remote));
    event->words[WF_EVENT_BYTES] = call->bytes;
    event->words[WF_EVENT_VALUE] = how ? call->signal.value : call->value;
    event->words[WF_EVENT_SEEN] = 0;
}

/* `begin` is 0 for a call that has only just begun. */
WF_COLD void wf_observe_slowly(const wf_call *call, weft_route route, uint64_t begin)
{
    const wf_channel_table *table = wf_table(call->ch);
    if (table->tallies)
        wf_add_to_tally(wf_issued_at(table, wf_row_of(call->op, route)), call->bytes);
    if (!table->journal)
        return;
    wf_event event;
    event.words[WF_EVENT_END] = wf_now(table);
    event.words[WF_EVENT_BEGIN] = begin ? begin : event.words[WF_EVENT_END];
    wf_describe_call(&event, call, route);
    if (call->op == WEFT_OP_SYNC || call->op == WEFT_OP_BARRIER)
        event.words[WF_EVENT_VALUE] =
            wf_load_own(table->epochs + call->slot * wf_row_bytes((uint64_t)weft_size(call->ch))) +
            1;
    wf_sign_event(&event, table, call->site);
    wf_store_event(wf_number_event((wf_journal *)table->journal, &event), &event);
}

/* For a call that has passed its checks. The one test that statistics and tracing cost when they
 * are off: only the copy that is made behind it is in memory. */
WF_FN void wf_observe_since(weft_group g, wf_call call, weft_route route, uint64_t begin)
{
    if (WF_UNLIKELY(call.ch.id & WF_ID_OBSERVED) && wf_leads(g)) {
        wf_call copy = call;
        wf_observe_slowly(&copy, route, begin);
    }
}

WF_FN void wf_observe(weft_group g, wf_call call, weft_route route)
{
    wf_observe_since(g, call, route, 0);
}

/* The same, by one thread of a slow path. */
WF_FN void wf_observe_posting(const wf_call *call)
{
    if (call->ch.id & WF_ID_OBSERVED)
        wf_observe_slowly(call, WEFT_ROUTE_PROXY, 0);
}

#endif
