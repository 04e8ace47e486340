/* How collectives fail. A rank that gives up tells its peers, which might otherwise wait for it
 * until their deadline. */
#ifndef WEFT_COLLECTIVE_FAILURE_H
#define WEFT_COLLECTIVE_FAILURE_H

#include "order.h"

/* No signal counts this far. A rank that gives up adds it, once, and sends its failure word. */
#define WF_FAREWELL ((uint64_t)1 << 62)
#define WF_BLAME_SHIFT 5

/* Keeps a failure for weft_team_status, if it is the rank's first. */
WF_COLD void wf_keep_failure(weft_channel ch, weft_status status, wf_rule rule, uint64_t wanted,
                             uint64_t limit, int peer, const char *site)
{
    wf_vigil failure;
    wf_vigil_begin(&failure, ch, 0, wf_what(WEFT_OP_COLLECTIVE, 0, rule, peer), wanted, 0, site);
    failure.seen = limit;
    failure.status = status;
    wf_show_failure(&failure);
}

/* For a call that is refused before it has any effect. */
WF_FN weft_status wf_turn_down(weft_group g, weft_channel ch, wf_verdict verdict, int peer,
                               const char *site)
{
    weft_status status = wf_status_of_broken(verdict.rule);
    if (wf_leads(g))
        wf_keep_failure(ch, status, verdict.rule, verdict.wanted, verdict.limit, peer, site);
    return status;
}

/* Makes this call, and all later ones, fail. `word` is where they look. */
WF_FN weft_status wf_blame(uint64_t word, weft_status status, uint32_t rank)
{
    if (WF_UNLIKELY(status != WEFT_OK) && !wf_load(word))
        wf_store(word, (uint64_t)status | (uint64_t)rank << WF_BLAME_SHIFT);
    return status;
}

WF_FN weft_status wf_status_in(uint64_t failure)
{
    return (weft_status)(failure & ((1U << WF_BLAME_SHIFT) - 1));
}

/* The same, for a rule that is found broken once the peers count on this rank. */
WF_FN weft_status wf_give_up(weft_channel ch, uint64_t word, wf_rule rule, uint64_t wanted,
                             uint64_t limit, int peer, const char *site)
{
    wf_keep_failure(ch, wf_status_of_broken(rule), rule, wanted, limit, peer, site);
    return wf_blame(word, wf_status_of_broken(rule), (uint32_t)peer);
}

/* Takes over a failure word, of a peer's or of an earlier call's. */
WF_FN weft_status wf_inherit(weft_channel ch, uint64_t word, uint64_t failure, const char *site)
{
    uint32_t rank = (uint32_t)failure >> WF_BLAME_SHIFT;
    wf_keep_failure(ch, wf_status_in(failure), WF_RULE_GAVE_UP, 0, 0, (int)rank, site);
    return wf_blame(word, wf_status_in(failure), rank);
}

/* Ends the waits of this rank's other groups, some of them for what will never come. */
WF_FN void wf_close_channels(weft_channel ch, uint64_t failure)
{
    wf_store(wf_table(ch)->lookout + WF_FIELD(wf_lookout, closed), wf_status_in(failure));
}

/* One thread's wait for a peer's signal, which may bring its failure to `farewell` instead. That
 * does not concern this call if the peer had finished it. With WEFT_MORE, `value` is the call's
 * epoch, and the farewell has that of the call that failed. */
WF_COLD weft_status wf_hear(weft_channel ch, uint64_t word, uint64_t farewell, uint32_t peer,
                            uint32_t slot, weft_compare compare, uint64_t value, weft_flags flags,
                            const char *site)
{
    uint64_t seen = 0;
    weft_status status =
        wf_wait(weft_thread(), ch, (int)peer, slot, compare, compare == WEFT_MORE ? 1 : value,
                &seen, wf_deadline_in(flags), site);
    if (WF_LIKELY(status != WEFT_OK || seen < WF_FAREWELL))
        return wf_blame(word, status, peer);
    const uint64_t failure = wf_load(farewell);
    /* A suspension has discarded it. */
    if (!failure) {
        const uint64_t closed = wf_load(wf_table(ch)->lookout + WF_FIELD(wf_lookout, closed));
        return wf_inherit(
            ch, word, (closed ? closed : (uint64_t)WEFT_ABORTED) | (uint64_t)peer << WF_BLAME_SHIFT,
            site);
    }
    const bool finished = compare == WEFT_MORE
                              ? (int32_t)((uint32_t)((failure >> 32) - value) << 1) > 0
                              : seen - WF_FAREWELL >= value;
    return finished ? WEFT_OK : wf_inherit(ch, word, failure, site);
}

/* The operations are called from here, since each use inline would add to a kernel's stack. */
WF_COLD weft_status wf_tell(weft_channel ch, uint32_t peer, uint32_t slot, uint64_t value,
                            const char *site)
{
    return wf_notify(weft_thread(), ch, (int)peer, weft_signal_add(slot, value), 0, site);
}

/* weft_notify, with only its fast path inline. */
WF_FN weft_status wf_add_one(weft_channel ch, uint64_t word, uint32_t peer, uint32_t slot,
                             const char *site)
{
    const weft_signal one = weft_signal_add(slot, 1);
    const uint64_t cell = wf_signal_word(ch, (int)peer, one, 0);
    if (WF_UNLIKELY(wf_is_unusual(ch, cell, one)))
        return wf_blame(word, wf_tell(ch, peer, slot, 1, site), peer);
    wf_raise(cell, one, true);
    return WEFT_OK;
}

WF_COLD weft_status wf_settle_alone(weft_op op, weft_channel ch, weft_flags flags, const char *site)
{
    return wf_complete(op, weft_thread(), ch, wf_deadline_in(flags), site);
}

/* For an operation that involves every rank. */
WF_FN weft_status wf_blame_any(weft_channel ch, uint64_t word, weft_status status)
{
    uint64_t lost = WF_UNLIKELY(status == WEFT_PEER_LOST)
                        ? wf_acquire(wf_table(ch)->ring + WF_FIELD(wf_ring, lost))
                        : 0;
    return wf_blame(word, status, lost ? (uint32_t)lost - 1 : (uint32_t)weft_rank(ch));
}

/* A flush or a quiet. The group has synced. */
WF_FN weft_status wf_settle_group(weft_op op, weft_group g, weft_channel ch, uint64_t word,
                                  weft_flags flags, const char *site)
{
    weft_status status = wf_leads(g) ? wf_settle_alone(op, ch, flags, site) : WEFT_OK;
    return wf_agree(g, wf_blame_any(ch, word, status));
}

WF_COLD void wf_say_farewell(weft_channel ch, uint32_t peer, weft_ref to, uint64_t failure,
                             uint32_t slot, const char *site)
{
    wf_put_value(weft_thread(), ch, (int)peer, to, failure, 8, weft_signal_add(slot, WF_FAREWELL),
                 0, site);
}

/* One thread's put, after which `slot` gets `value` unless that is 0. */
WF_COLD weft_status wf_ship(weft_channel ch, uint32_t peer, weft_ref to, weft_ref from,
                            uint64_t bytes, uint32_t slot, uint32_t value, const char *site)
{
    return wf_put(weft_thread(), ch, (int)peer, to, from, bytes,
                  value ? weft_signal_add(slot, value) : weft_no_signal(), 0, site);
}

#endif
