/* A request, through the kernel API. */
#ifndef TESTS_COLLECTIVE_PERFORM_H
#define TESTS_COLLECTIVE_PERFORM_H

#include "../harness/inlining.h"
#include "device.h"

#include <weft/collectives.h>

WEFT_FN weft_status perform_collective(weft_group g, const request *r)
{
    const weft_strand s = r->strand;
    switch (r->kind) {
    case WEFT_ALL_REDUCE:
        return weft_all_reduce(g, s, r->to, r->from, r->count, r->type, r->op, r->flags);
    case WEFT_REDUCE_SCATTER:
        return weft_reduce_scatter(g, s, r->to, r->from, r->count, r->type, r->op, r->flags);
    case WEFT_REDUCE:
        return weft_reduce(g, s, r->to, r->from, r->count, r->type, r->op, r->root, r->flags);
    case WEFT_ALL_REDUCE_NORM:
        return weft_all_reduce_norm(g, s, r->norm, r->flags);
    case WEFT_ALL_GATHER:
        return weft_all_gather(g, s, r->to, r->from, r->count, r->type, r->flags);
    case WEFT_BROADCAST:
        return weft_broadcast(g, s, r->to, r->from, r->count, r->type, r->root, r->flags);
    case WEFT_ALL_TO_ALL:
        return weft_all_to_all(g, s, r->to, r->from, r->count, r->type, r->flags);
    default:
        return weft_all_to_all_v(g, s, r->to, r->from, r->shares, r->type, r->flags);
    }
}

WEFT_FN weft_status perform_routing(weft_group g, const request *r)
{
    switch (r->kind) {
    case DISPATCH_SEND:
        return weft_dispatch_send(g, r->router, r->part, r->from, r->floats, r->choices,
                                  (uint32_t)r->count, r->flags);
    case DISPATCH_RECEIVE:
        return weft_dispatch_receive(g, r->router, r->part, r->arrivals, r->flags);
    case COMBINE_SEND:
        return weft_combine_send(g, r->router, r->part, r->from, r->flags);
    default:
        return weft_combine_receive(g, r->router, r->part, r->to, r->floats, r->flags);
    }
}

#endif
