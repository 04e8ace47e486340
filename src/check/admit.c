/* From a call's handles to the regions that they name, and what is wrong with it. */
#include "check/inside.h"

#include <stdio.h>

uint64_t wf_channel_bytes(const wf_set_terms *terms)
{
    return ((uint64_t)terms->signals + terms->counters) * sizeof(wf_cell) +
           terms->barriers * sizeof(wf_arrival);
}

wf_cell *wf_cell_of(const wf_checker *checker, const wf_handles *set, int rank, uint32_t channel,
                    uint32_t cell)
{
    char *cells = wf_at(checker, checker->ledger->sets[set->slot].cells);
    uint64_t block = (uint64_t)rank * set->terms.channels + channel;
    return (wf_cell *)(cells + block * wf_channel_bytes(&set->terms)) + cell;
}

/* Points `*table` at the host's copy, if the handle is live. */
static const wf_handles *find_handles(const wf_checker *checker, uint64_t id, const void **table,
                                      bool is_set)
{
    for (const wf_handles *handles = checker->handles; handles; handles = handles->next) {
        const void *copy = wf_copy_of_table(handles->tables, handles->id, id, *table);
        if (!copy || handles->is_set != is_set)
            continue;
        *table = handles->retired ? NULL : copy;
        return handles;
    }
    *table = NULL;
    return NULL;
}

static void report_freed(wf_checker *checker, const wf_case *it, const wf_handles *freed,
                         uint64_t offset)
{
    char what[80] = "a set of channels";
    if (freed && !freed->is_set)
        snprintf(what, sizeof what, "offset %llu of window %llu", (unsigned long long)offset,
                 (unsigned long long)freed->id);
    if (wf_is_new_finding(checker, WF_FREED_WINDOW, &it->deed, NULL))
        wf_report(checker, WF_FREED_WINDOW,
                  "free it only after the rank's last operation on it, and get new handles for a "
                  "new one",
                  "%s uses %s, which that rank has freed", wf_name_deed(checker, &it->deed).bytes,
                  what);
}

/* A view that is not live becomes null, which the rules refuse. Returns whether it was freed. */
static bool resolve(wf_checker *checker, wf_case *it, weft_ref *ref, int rank, wf_locus *at)
{
    const wf_handles *window = find_handles(checker, ref->view.id, &ref->view.table, false);
    const wf_view_table *table = ref->view.table;
    *at = (wf_locus){0};
    if (table)
        *at = (wf_locus){window->id, ref->offset, window->slot, table->number % WF_PARTS, rank};
    else
        ref->view.id = 0;
    if (window && !table)
        report_freed(checker, it, window, ref->offset);
    return window && !table;
}

/* The part of the call that does not fit its window. */
static wf_text name_overrun(const wf_case *it, wf_verdict verdict)
{
    const wf_locus *places[] = {&it->remote, &it->local, &it->word};
    uint32_t which = 0;
    uint64_t bytes = it->call.bytes;
    for (; which < 3; which++) {
        wf_range range = wf_range_of(&it->call, which);
        bytes = range.bytes;
        if (places[which]->id &&
            (bytes > verdict.limit || places[which]->offset > verdict.limit - bytes))
            break;
    }
    return wf_name_bytes(*places[which % 3], bytes);
}

static void report_rule(wf_checker *checker, const wf_case *it, wf_verdict verdict)
{
    weft_report report = {.status = wf_status_of(verdict.rule),
                          .peer = it->call.peer,
                          .wanted = verdict.wanted,
                          .seen = verdict.limit};
    bool outside = report.status == WEFT_OUT_OF_BOUNDS || report.status == WEFT_BAD_RANK;
    wf_finding kind = outside ? WF_OUT_OF_BOUNDS : WF_BAD_CALL;
    /* A program may try what a route does not have, and then do without. */
    if (report.status == WEFT_UNSUPPORTED || !wf_is_new_finding(checker, kind, &it->deed, NULL))
        return;
    wf_explain(checker->team, &report, verdict.rule);
    if (verdict.rule == WF_RULE_WINDOW)
        wf_report(checker, kind, "check the offset and the size, or make the window larger",
                  "%s names %s:\n  %s", wf_name_deed(checker, &it->deed).bytes,
                  name_overrun(it, verdict).bytes, weft_last_error());
    else
        wf_report(checker, kind, "correct the argument, and check the status that the call returns",
                  "%s: %s", wf_name_deed(checker, &it->deed).bytes, weft_last_error());
}

wf_verdict wf_case_admit(wf_checker *checker, wf_case *it)
{
    wf_call *call = &it->call;
    it->deed.op = call->op;
    it->deed.rank = checker->rank;
    call->ch = wf_unchecked(call->ch);
    it->set = find_handles(checker, call->ch.id, &call->ch.table, true);
    if (!call->ch.table) {
        report_freed(checker, it, NULL, 0);
        it->set = NULL;
        return (wf_verdict){WF_RULE_VIEW, 0, 0};
    }
    it->deed.set = it->set->id;
    it->deed.channel = (uint32_t)wf_table(call->ch)->index;
    bool freed = resolve(checker, it, &call->remote,
                         wf_takes_any(call->op) ? checker->rank : call->peer, &it->remote);
    freed |= resolve(checker, it, &call->local, checker->rank, &it->local);
    freed |= resolve(checker, it, &call->signal.at, call->peer, &it->word);
    /* The call that these follow has been checked. */
    if (it->stage != WF_STAGE_CALL)
        return (wf_verdict){freed || !it->remote.id ? WF_RULE_VIEW : WF_RULE_NONE, 0, 0};
    wf_verdict verdict = wf_check_any(call);
    if (verdict.rule != WF_RULE_NONE && !freed)
        report_rule(checker, it, verdict);
    return verdict;
}
