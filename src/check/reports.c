/* Putting findings into words. */
#include "check/inside.h"

#include <stdarg.h>
#include <stdio.h>

wf_text wf_name_deed(const wf_checker *checker, const wf_deed *deed)
{
    char place[WF_PLACE_BYTES], block[24] = "";
    snprintf(place, sizeof place, "%s", checker->ledger->sites[deed->site]);
    wf_look_up_code(place);
    if (deed->block)
        snprintf(block, sizeof block, " in block %u", deed->block - 1);
    wf_text text;
    snprintf(text.bytes, sizeof text.bytes, "rank %d's %s%s%s%s", deed->rank,
             weft_op_name(deed->op), block, *place ? " at " : "", place);
    return text;
}

wf_text wf_name_bytes(wf_locus at, uint64_t bytes)
{
    wf_text text;
    snprintf(text.bytes, sizeof text.bytes,
             "%llu byte%s at offset %llu of %swindow %llu on rank %d", (unsigned long long)bytes,
             bytes == 1 ? "" : "s", (unsigned long long)at.offset, at.part ? "the pad of " : "",
             (unsigned long long)at.id, at.rank);
    return text;
}

bool wf_is_new_finding(wf_checker *checker, wf_finding kind, const wf_deed *deed,
                       const wf_deed *other)
{
    wf_ledger *ledger = checker->ledger;
    uint64_t key = wf_mix(kind, wf_mix(deed->site, 0) + (other ? wf_mix(other->site, 0) : 0));
    for (uint32_t i = 0; i < ledger->findings; i++)
        if (ledger->found[i] == key)
            return false;
    /* After a failure, a program no longer keeps the order that it meant to. */
    if (ledger->findings == WF_MOST_FINDINGS || wf_has_failed(checker))
        return false;
    ledger->found[ledger->findings++] = key;
    return true;
}

void wf_report(wf_checker *checker, wf_finding kind, const char *fix, const char *format, ...)
{
    char what[WF_FINDING_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    wf_report_finding(kind, what, fix);
    /* Looking up lines takes time, which is not the program's. */
    checker->ledger->moved_at = wf_clock();
}
