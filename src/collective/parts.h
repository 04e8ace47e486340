/* A host's call, as each of its parts gets it. A block runs this code, or the calling thread. */
#ifndef WF_COLLECTIVE_PARTS_H
#define WF_COLLECTIVE_PARTS_H

#include <weft/collectives.h>

#define WF_COLLECTIVE_THREADS 512U

typedef struct wf_assignment {
    weft_strand strand;
    wf_order order;
    uint64_t answer; /* where a failure's status goes, or 0 */
    bool quick;      /* every block's packets can go the quick way */
    bool spread;     /* blocks share the rows of a norm */
    bool plain;      /* see wf_run_plain */
    bool early;      /* the next kernel may start while this one runs */
} wf_assignment;

enum {
    WF_DISPATCH_SEND,
    WF_DISPATCH_RECEIVE,
    WF_COMBINE_SEND,
    WF_COMBINE_RECEIVE
};

typedef struct wf_routing {
    weft_router router;
    /* The other halves have only rows here, and their scales or weights. */
    weft_arrivals arrivals;
    const void *choices;
    uint32_t half, count;
    weft_flags flags;
    uint64_t answer;
} wf_routing;

/* So that each part of a norm has whole rows. */
WF_FN uint64_t wf_share_of_rows(const wf_order *o)
{
    return (o->count / o->hidden + o->parts - 1) / o->parts * o->hidden * wf_type_bytes(o->type);
}

WF_FN weft_status wf_route_part(weft_group g, const wf_routing *call, uint32_t part)
{
    const weft_arrivals *data = &call->arrivals;
    switch (call->half) {
    case WF_DISPATCH_SEND:
        return wf_dispatch_send(g, call->router, part, data->rows, data->scales, call->choices,
                                call->count, call->flags, WF_NULL);
    case WF_DISPATCH_RECEIVE:
        return wf_dispatch_receive(g, call->router, part, *data, call->flags, WF_NULL);
    case WF_COMBINE_SEND:
        return wf_combine_send(g, call->router, part, data->rows, call->flags, WF_NULL);
    default:
        return wf_combine_receive(g, call->router, part, data->rows, data->scales, call->flags,
                                  WF_NULL);
    }
}

#endif
