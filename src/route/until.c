/* A CPU thread's wait for a condition of the caller's. */
#include "base/sized.h"
#include "route/grid.h"
#include "route/route.h"

static weft_status wait_here(const wf_call *call, const weft_condition *condition)
{
    const wf_channel_table *table = wf_table(call->ch);
    wf_vigil vigil;
    for (uint64_t polls = call->flags & WEFT_TRY ? 0 : table->spin; polls > 0; polls--) {
        if (condition->holds(condition->context, &vigil.seen))
            return WEFT_OK;
        wf_relax();
    }
    wf_vigil_begin(&vigil, call->ch, 0, wf_what(call->op, call->detail, 0, call->peer), call->value,
                   call->flags, call->site);
    vigil.place = wf_place_of(call->remote);
    vigil.holds = condition->holds;
    vigil.context = condition->context;
    wf_keep_vigil(&vigil);
    return vigil.status;
}

static weft_status wait_until(wf_call call, const weft_condition *theirs, const void *caller)
{
    weft_team *team = wf_team_of(call.ch.id);
    weft_condition condition;
    if (!team || !wf_usable(wf_unchecked(call.ch).id))
        return wf_fail(WEFT_INVALID, "the channel is null or a GPU's, or its rank has left");
    WF_TRY(wf_struct_in("weft_condition", theirs, &condition, sizeof condition));
    if (!condition.holds || !call.bytes || (unsigned)condition.compare >= WEFT_MORE)
        return wf_fail(WEFT_INVALID, "a condition needs `holds`, some bytes, and a `compare` from "
                                     "WEFT_EQ to WEFT_LT");
    call.detail = condition.compare;
    call.value = condition.wanted;
    call.site = condition.site;
    weft_status status;
    if (team->checker) {
        call.site = call.site ? call.site : wf_checker_site(team, caller);
        status = wf_checker_await(team, &call, &condition);
    } else if (wf_reach(call.ch, team->rank, call.remote, call.bytes, 1,
                        wf_may_wait(call.ch, call.peer, call.flags, true))) {
        status = wait_here(&call, &condition);
    } else {
        status = wf_refuse(weft_thread(), call);
    }
    /* Loops of tries must be quick, and putting things into words is not. */
    return status <= WEFT_AGAIN ? status : wf_explain_failure(team, status, call.flags);
}

weft_status weft_host_wait_until(weft_channel ch, int peer, weft_ref at, uint64_t bytes,
                                 const weft_condition *condition, weft_flags flags)
{
    weft_status status = wait_until(wf_call_at(WEFT_OP_WAIT_WORD, ch, peer, at, bytes, flags, NULL),
                                    condition, __builtin_return_address(0));
    return status <= WEFT_AGAIN ? status : wf_finish("host_wait_until", status);
}
