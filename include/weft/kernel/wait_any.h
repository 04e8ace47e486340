/* A group's wait for any one of several signals. */
#ifndef WEFT_KERNEL_WAIT_ANY_H
#define WEFT_KERNEL_WAIT_ANY_H

#include "wait.h"

typedef struct wf_slots {
    wf_vigil vigil; /* on the slot that was looked at last */
    uint64_t value;
    uint32_t first, count, slot;
} wf_slots;

WF_FN void wf_look_at(wf_slots *slots, uint32_t slot)
{
    wf_vigil *vigil = &slots->vigil;
    const uint32_t compare = wf_what_compare(vigil->what);
    slots->slot = slot;
    vigil->what = wf_what(WEFT_OP_WAIT, compare, slot, WEFT_ANY);
    vigil->word = vigil->table->cells + (uint64_t)slot * WF_LINE_BYTES;
    vigil->wanted = slots->value;
    if (compare == WEFT_MORE)
        vigil->wanted += wf_load_own(vigil->table->consumed + (uint64_t)slot * 8);
}

/* Backwards, so that a report names the first slot. */
WF_FN bool wf_any_has_come(wf_slots *slots)
{
    WF_NO_UNROLL
    for (uint32_t left = slots->count; left > 0; left--) {
        wf_look_at(slots, slots->first + left - 1);
        if (wf_has_come(&slots->vigil))
            return true;
    }
    return false;
}

WF_COLD void wf_stay_awake_for_any(wf_slots *slots)
{
    wf_vigil *vigil = &slots->vigil;
    wf_wake_up(vigil);
    WF_NO_UNROLL
    while (wf_goes_on(vigil, wf_any_has_come(slots)))
        wf_take_turn(vigil);
    wf_end_turns(vigil);
    if (vigil->status == WEFT_OK && wf_what_compare(vigil->what) == WEFT_MORE)
        wf_store_own(vigil->table->consumed + (uint64_t)slots->slot * 8, vigil->wanted);
}

/* Only the checker knows its signals, so the group tries each in turn. The first try, of the last
 * slot, also refuses bad arguments. */
WF_COLD weft_status wf_try_each(weft_group g, weft_channel ch, wf_slots *slots,
                                weft_compare compare, weft_flags flags, const char *site)
{
    wf_vigil *vigil = &slots->vigil;
    wf_call call = wf_call_of(WEFT_OP_WAIT, ch, WEFT_ANY, flags | WEFT_TRY, site);
    call.expected = slots->count == 0;
    WF_NO_UNROLL
    for (bool is_awake = false;; is_awake = true) {
        weft_status status;
        uint32_t left = slots->count;
        WF_NO_UNROLL
        do {
            const uint64_t slot = (uint64_t)slots->first + left - 1;
            slots->slot = slot >> 32 ? ~0U : (uint32_t)slot;
            status = wf_refuse_wait(g, call, slots->slot, compare, slots->value, &vigil->seen);
        } while (status == WEFT_AGAIN && --left > 0);
        if (wf_leads(g) && status == WEFT_AGAIN && !is_awake) {
            wf_vigil_begin(vigil, ch, 0, wf_what(WEFT_OP_WAIT, compare, slots->first, WEFT_ANY),
                           slots->value, flags, site);
            wf_wake_up(vigil);
        }
        bool goes_on = false;
        if (wf_leads(g) && (is_awake || status == WEFT_AGAIN)) {
            /* A try that has failed has been reported. */
            goes_on = wf_goes_on(vigil, status != WEFT_AGAIN);
            if (goes_on)
                wf_idle(vigil->table, vigil->waited);
            else
                wf_end_vigil(vigil);
        }
        if (status != WEFT_AGAIN)
            return status;
        status = wf_agree(g, wf_leads(g) && !goes_on ? vigil->status : WEFT_OK);
        if (status != WEFT_OK)
            return status;
    }
}

WF_FN weft_status wf_wait_any(weft_group g, weft_channel ch, uint32_t first, uint32_t count,
                              weft_compare compare, uint64_t value, uint32_t *slot,
                              weft_flags flags, const char *site)
{
    const uint32_t last = first + count - 1;
    const bool ok = count > 0 && last >= first && (uint32_t)compare <= WEFT_MORE;
    wf_slots slots;
    slots.value = value;
    slots.first = slots.slot = first;
    slots.count = count;
    weft_status status = WEFT_OK;
    if (WF_UNLIKELY(!wf_own_cell(ch, false, last, wf_may_wait(ch, WEFT_ANY, flags, ok)))) {
        status = wf_try_each(g, ch, &slots, compare, flags, site);
    } else {
        if (wf_leads(g)) {
            wf_vigil_begin(&slots.vigil, ch, 0, wf_what(WEFT_OP_WAIT, compare, first, WEFT_ANY), 0,
                           flags, site);
            wf_look_at(&slots, first);
            wf_observe_if(&slots.vigil, WF_IS_OPEN);
            wf_stay_awake_for_any(&slots);
            wf_observe_if(&slots.vigil, 0);
            status = slots.vigil.status;
        }
        /* The sync in here hands the leader's acquire to the others. */
        status = wf_agree(g, status);
    }
    if (slot && status == WEFT_OK)
        *slot = (uint32_t)wf_share(g, slots.slot);
    return status;
}

#endif
