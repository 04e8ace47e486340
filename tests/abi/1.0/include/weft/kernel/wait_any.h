/* A group's wait for any one of several signals. */
#ifndef WEFT_KERNEL_WAIT_ANY_H
#define WEFT_KERNEL_WAIT_ANY_H

#include "wait.h"

typedef struct wf_slots {
    wf_vigil vigil; /* on the slot that was looked at last */
    uint64_t value;
    uint32_t first, count, start, slot;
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

/* Looks at all of them, from the one before `start` backwards. */
WF_FN bool wf_any_has_come(wf_slots *slots)
{
    WF_NO_UNROLL
    for (uint32_t left = slots->count; left > 0; left--) {
        const uint32_t index = slots->start + left - 1;
        wf_look_at(slots, slots->first + (index < slots->count ? index : index - slots->count));
        if (wf_has_come(&slots->vigil))
            return true;
    }
    /* The next look ends at the first slot, which a report then names. */
    slots->start = 0;
    return false;
}

WF_COLD void wf_stay_awake_for_any(wf_slots *slots)
{
    wf_vigil *vigil = &slots->vigil;
    wf_wake_up(vigil);
    /* The clock picks among those that are ready, so that a busy slot starves no other. */
    slots->start = (uint32_t)((vigil->start * 0x9e3779b97f4a7c15U >> 32) * slots->count >> 32);
    WF_NO_UNROLL
    while (wf_goes_on(vigil, wf_any_has_come(slots)))
        wf_take_turn(vigil);
    wf_end_turns(vigil);
    if (vigil->status == WEFT_OK && wf_what_compare(vigil->what) == WEFT_MORE)
        wf_store_own(vigil->table->consumed + (uint64_t)slots->slot * 8, vigil->wanted);
}

WF_FN weft_status wf_wait_any(weft_group g, weft_channel ch, uint32_t first, uint32_t count,
                              weft_compare compare, uint64_t value, uint32_t *slot,
                              weft_flags flags, const char *site)
{
    const uint32_t last = first + count - 1;
    const bool ok = count > 0 && last >= first && (uint32_t)compare <= WEFT_MORE;
    weft_status status = WEFT_OK;
    uint64_t came = first;
    if (WF_UNLIKELY(!wf_own_cell(ch, false, last, wf_may_wait(ch, WEFT_ANY, flags, ok)))) {
        wf_call call = wf_call_of(WEFT_OP_WAIT, ch, WEFT_ANY, flags, site);
        call.expected = (uint64_t)count + 1;
        /* The checker answers with the slot, in place of its value. */
        status = wf_refuse_wait(g, call, first, compare, value, &came);
    } else {
        if (wf_leads(g)) {
            wf_slots slots;
            slots.value = value;
            slots.first = first;
            slots.count = count;
            wf_vigil_begin(&slots.vigil, ch, 0, wf_what(WEFT_OP_WAIT, compare, first, WEFT_ANY), 0,
                           flags, site);
            wf_look_at(&slots, first);
            wf_observe_if(&slots.vigil, WF_IS_OPEN);
            wf_stay_awake_for_any(&slots);
            wf_observe_if(&slots.vigil, 0);
            status = slots.vigil.status;
            came = slots.slot;
        }
        /* The sync in here hands the leader's acquire to the others. */
        status = wf_agree(g, status);
        if (slot)
            came = wf_share(g, came);
    }
    if (slot && status == WEFT_OK)
        *slot = (uint32_t)came;
    return status;
}

#endif
