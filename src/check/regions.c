/* The regions that the checker knows, from when they are made until they go. */
#include "check/inside.h"

#include <stdlib.h>
#include <string.h>

wf_handles *wf_handles_of(const wf_checker *checker, uint64_t id)
{
    wf_handles *handles = checker->handles;
    while (handles && handles->id != id)
        handles = handles->next;
    return handles && !handles->retired ? handles : NULL;
}

/* The first rank to come makes every rank's signals and barriers. Each process is a user. */
static weft_status keep_cells(wf_checker *checker, const wf_layout *layout,
                              const wf_set_terms *terms)
{
    wf_set_cells *set = &checker->ledger->sets[layout->slot];
    uint64_t bytes = (uint64_t)checker->size * terms->channels * wf_channel_bytes(terms);
    if (set->id != layout->id) {
        void *cells = wf_ledger_take(checker, bytes, false);
        if (!cells)
            return wf_fail(WEFT_NO_MEMORY,
                           "the checker has no room for %llu bytes of signals and barriers; ask "
                           "for fewer",
                           (unsigned long long)bytes);
        *set = (wf_set_cells){wf_entity_of(checker, memset(cells, 0, bytes)), 0, layout->id, bytes};
    }
    set->users++;
    return WEFT_OK;
}

static weft_status know(wf_checker *checker, const wf_layout *layout, const wf_set_terms *terms)
{
    wf_layout **known = &checker->home->premises->regions[layout->slot];
    if (*known && (*known)->id == layout->id)
        return WEFT_OK;
    wf_layout *copy = malloc(sizeof *copy);
    weft_status status = !copy   ? wf_no_memory()
                         : terms ? keep_cells(checker, layout, terms)
                                 : WEFT_OK;
    if (status != WEFT_OK) {
        free(copy);
        return status;
    }
    *copy = *layout;
    free(*known);
    *known = copy;
    return WEFT_OK;
}

weft_status wf_checker_publish(weft_team *team, const wf_layout *layout, const wf_tables *tables,
                               const wf_set_terms *terms)
{
    wf_checker *checker = team->checker;
    wf_handles *handles = calloc(1, sizeof *handles);
    weft_status status = handles ? wf_ledger_lock(checker) : wf_no_memory();
    if (status == WEFT_OK) {
        if ((status = know(checker, layout, terms)) == WEFT_OK) {
            *handles = (wf_handles){checker->handles,       layout->id,
                                    layout->slot,           layout->circle,
                                    terms != NULL,          false,
                                    {tables[0], tables[1]}, terms ? *terms : (wf_set_terms){0}};
            checker->handles = handles;
        }
        wf_ledger_unlock(checker);
    }
    if (status != WEFT_OK)
        free(handles);
    return status;
}

static bool names(const wf_flight *flight, uint64_t id)
{
    return flight->deed.set == id || flight->to.id == id || flight->from.id == id;
}

/* Its handles stay for a while, so that a report can name the window. */
static void mark_retired(wf_checker *checker, uint64_t id)
{
    uint32_t retired = 0;
    if (names(&checker->packets, id))
        checker->packets.bytes = 0;
    for (wf_handles **link = &checker->handles, *handles; (handles = *link);) {
        handles->retired |= handles->id == id;
        if (handles->retired && handles->id != id && ++retired >= WF_FREED_KEPT) {
            *link = handles->next;
            free(handles);
        } else {
            link = &handles->next;
        }
    }
    WF_EACH_WAITER(waiter, checker, checker->rank)
        if (waiter->deed.set == id || waiter->at.id == id)
            wf_waiter_release(checker, waiter,
                              wf_has_failed(checker) ? WEFT_ABORTED : WEFT_INVALID);
}

static void check_finished(wf_checker *checker, const wf_flight *flight, uint64_t id)
{
    wf_locus own = flight->deed.op == WEFT_OP_GET ? flight->to : flight->from;
    if (own.id == id && !flight->ghost &&
        wf_is_new_finding(checker, WF_FREED_WINDOW, &flight->deed, NULL))
        wf_report(checker, WF_FREED_WINDOW, "call weft_flush before weft_window_free",
                  "%s had not been flushed when that rank freed\n  %s",
                  wf_name_deed(checker, &flight->deed).bytes,
                  wf_name_bytes(own, flight->bytes).bytes);
}

void wf_checker_retire(weft_team *team, uint64_t id, bool strictly)
{
    wf_checker *checker = team->checker;
    if (!checker || wf_ledger_lock(checker) != WEFT_OK)
        return;
    wf_note_suspects(checker, true);
    WF_EACH_FLIGHT(flight, checker, checker->rank)
        if (strictly)
            check_finished(checker, flight, id);
    WF_EACH_FLIGHT(flight, checker, checker->rank)
        if (names(flight, id))
            wf_finish_flight(checker, flight);
    mark_retired(checker, id);
    wf_ledger_unlock(checker);
}

/* What is still in flight with the region is from a rank that has died, or from before a shrink. */
static void withdraw(wf_checker *anybody, uint32_t slot)
{
    wf_premises *premises = anybody->home->premises;
    const uint64_t id = premises->regions[slot]->id;
    free(premises->regions[slot]);
    premises->regions[slot] = NULL;
    for (int rank = 0; rank < anybody->size; rank++) {
        WF_EACH_FLIGHT(flight, anybody, rank)
            if (names(flight, id))
                wf_drop_flight(anybody, flight);
        WF_EACH_WAITER(waiter, anybody, rank)
            if (waiter->deed.set == id || waiter->at.id == id)
                wf_waiter_release(anybody, waiter, WEFT_ABORTED);
        /* One that could not be made was never retired. */
        if (premises->checkers[rank])
            mark_retired(premises->checkers[rank], id);
    }
    wf_set_cells *set = &anybody->ledger->sets[slot];
    if (set->id == id && --set->users == 0) {
        wf_ledger_give(anybody, wf_at(anybody, set->cells), set->bytes);
        set->id = 0;
    }
}

void wf_checker_withdraw(weft_team *team, uint32_t slot, const wf_memory *memory)
{
    wf_checker *checker = team->checker;
    if (!checker || slot == WF_SLOTS || wf_ledger_lock(checker) != WEFT_OK)
        return;
    const wf_layout *known = checker->home->premises->regions[slot];
    if (known && known->memory == memory)
        withdraw(checker, slot);
    wf_ledger_unlock(checker);
}

void wf_checker_halt(weft_team *team)
{
    wf_checker *checker = team->checker;
    if (!checker || wf_ledger_lock(checker) != WEFT_OK)
        return;
    for (uint32_t slot = 0; slot < WF_SLOTS; slot++)
        if (checker->home->premises->regions[slot])
            withdraw(checker, slot);
    wf_ledger_unlock(checker);
}

void wf_checker_forget(wf_home *home)
{
    for (uint32_t slot = 0; home->premises && slot < WF_SLOTS; slot++)
        free(home->premises->regions[slot]);
    free(home->premises);
    home->premises = NULL;
}
