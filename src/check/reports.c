/* Putting findings into words. */
#include "check/inside.h"

#include "base/words.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

wf_text wf_name_deed(const wf_checker *checker, const wf_deed *deed)
{
    char place[WF_PLACE_BYTES], block[24] = "";
    snprintf(place, sizeof place, "%s", checker->ledger->sites[deed->site]);
    const char *name = wf_cut_name(place, deed->op);
    char line[WF_PLACE_BYTES];
    memcpy(line, place, sizeof line);
    wf_look_up_code(line);
    if (deed->block)
        snprintf(block, sizeof block, " in block %u", deed->block - 1);
    wf_text text;
    snprintf(text.bytes, sizeof text.bytes, "rank %d's %s%s%s%s", deed->rank, name, block,
             *line ? " at " : "", line);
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

static void reword(const wf_checker *checker, void (*tell)(wf_finding, const char *, const char *),
                   wf_finding kind, const char *what, const char *fix)
{
    char their_what[WF_FINDING_BYTES], their_fix[WF_MESSAGE_BYTES];
    wf_reword(checker->team->glossary, what, their_what, sizeof their_what);
    wf_reword(checker->team->glossary, fix, their_fix, sizeof their_fix);
    tell(kind, their_what, their_fix);
}

void wf_suspect(const wf_checker *checker, wf_finding kind, const char *fix, const char *what)
{
    reword(checker, wf_note_suspect, kind, what, fix);
}

void wf_report(wf_checker *checker, wf_finding kind, const char *fix, const char *format, ...)
{
    char what[WF_FINDING_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    reword(checker, wf_report_finding, kind, what, fix);
    /* Looking up lines takes time, which is not the program's. */
    checker->ledger->moved_at = wf_clock();
}
