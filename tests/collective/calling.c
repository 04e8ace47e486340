/* Makes a seat's calls: from the host, at once or on its stream, or in kernels. */
#include "bed.h"

static weft_status from_host(const seat *s, weft_when when, const request *r)
{
    weft_collectives *set = s->set;
    switch (r->kind) {
    case WEFT_ALL_REDUCE:
        return weft_host_all_reduce(when, set, r->to, r->from, r->count, r->type, r->op, r->flags);
    case WEFT_REDUCE_SCATTER:
        return weft_host_reduce_scatter(when, set, r->to, r->from, r->count, r->type, r->op,
                                        r->flags);
    case WEFT_REDUCE:
        return weft_host_reduce(when, set, r->to, r->from, r->count, r->type, r->op, r->root,
                                r->flags);
    case WEFT_ALL_REDUCE_NORM:
        return weft_host_all_reduce_norm(when, set, &r->norm, r->flags);
    case WEFT_ALL_GATHER:
        return weft_host_all_gather(when, set, r->to, r->from, r->count, r->type, r->flags);
    case WEFT_BROADCAST:
        return weft_host_broadcast(when, set, r->to, r->from, r->count, r->type, r->root, r->flags);
    case WEFT_ALL_TO_ALL:
        return weft_host_all_to_all(when, set, r->to, r->from, r->count, r->type, r->flags);
    case WEFT_ALL_TO_ALL_V:
        return weft_host_all_to_all_v(when, set, r->to, r->from, &r->shares, r->type, r->flags);
    case DISPATCH_SEND:
        return weft_host_dispatch_send(when, s->experts, r->from, r->floats, r->choices,
                                       (uint32_t)r->count, r->flags);
    case DISPATCH_RECEIVE:
        return weft_host_dispatch_receive(when, s->experts, &r->arrivals, r->flags);
    case COMBINE_SEND:
        return weft_host_combine_send(when, s->experts, r->from, r->flags);
    default:
        return weft_host_combine_receive(when, s->experts, r->to, r->floats, r->flags);
    }
}

caller random_caller(seat *s)
{
    if (s->how->host_calls_only || roll(&s->dice, 2))
        return roll(&s->dice, 3) ? HOST_ON_STREAM : HOST_NOW;
    return BY_BLOCK + roll(&s->dice, CALLERS - BY_BLOCK);
}

weft_status issue(seat *s, const crew *calls)
{
    if (calls->by >= BY_BLOCK) {
        s->on->launch(s->stream, calls, s->statuses);
        return WEFT_OK;
    }
    bool queued = s->stream && calls->by == HOST_ON_STREAM;
    if (s->stream && !queued)
        s->on->finish(s->stream);
    weft_status status = from_host(s, queued ? weft_on(s->stream) : weft_now(), calls->requests);
    s->has_queued |= queued && status == WEFT_OK;
    return status;
}

weft_status settle(seat *s)
{
    if (s->stream)
        s->on->finish(s->stream);
    uint32_t failures = *s->statuses & ~(1U << WEFT_OK);
    weft_status status = s->has_queued || failures ? weft_team_status(s->team, NULL) : WEFT_OK;
    if (failures && failures != 1U << status)
        test_fail(__FILE__, __LINE__, "rank %d: kernels got the statuses %#x, and the team has %s",
                  s->rank, *s->statuses, weft_status_name(status));
    *s->statuses = 0;
    s->has_queued = false;
    return status;
}

weft_status call(seat *s, const crew *calls)
{
    double start = test_now();
    weft_status status = issue(s, calls);
    if (s->stream)
        s->on->finish(s->stream);
    /* All threads of a group get the same status. */
    CHECK(calls->count > 1 || __builtin_popcount(*s->statuses) <= 1);
    status = status == WEFT_OK ? settle(s) : status;
    if (test_now() - start > 2 * PROMPTLY)
        test_fail(__FILE__, __LINE__, "rank %d took %.0f s to get %s: %s", s->rank,
                  test_now() - start, weft_status_name(status), status ? weft_last_error() : "");
    return status;
}

void check_status(const seat *s, const char *context, weft_status got, weft_status wanted)
{
    if (got != wanted)
        test_fail(__FILE__, __LINE__, "rank %d wanted %s, got %s \"%.300s\": %s", s->rank,
                  weft_status_name(wanted), weft_status_name(got), got ? weft_last_error() : "",
                  context);
}
