/* Buffers in windows, which peers may read and write where they are. */
#ifndef WEFT_COLLECTIVE_LENDING_H
#define WEFT_COLLECTIVE_LENDING_H

#include "header.h"

#define WF_NO_OFFSET (~(uint64_t)0)

/* What holds of all ranks' buffers, once the headers are in. */
enum {
    WF_FROM_IS_LENT = 1, /* all in the same window */
    WF_TO_IS_LENT = 2,
    WF_IS_LENT = WF_FROM_IS_LENT | WF_TO_IS_LENT,
    WF_ALL_ALIGNED = 4 /* to 16 bytes */
};

typedef struct wf_loan {
    uint64_t from, to; /* offsets in the strand's windows, or WF_NO_OFFSET */
    uint64_t windows;  /* as in the header */
    uint32_t all;
} wf_loan;

WF_FN uint64_t wf_offset_in(const weft_strand *s, weft_view view, uint64_t at, uint64_t bytes)
{
    if (!view.id || !wf_belongs(wf_unchecked(s->ch), view))
        return WF_NO_OFFSET;
    uint64_t offset = at - (uint64_t)weft_pointer(view, (int)wf_me(s));
    uint64_t limit = weft_bytes(view, (int)wf_me(s));
    return offset <= limit && bytes <= limit - offset ? offset : WF_NO_OFFSET;
}

WF_FN uint32_t wf_name_if_lent(const weft_strand *s, const wf_order *o, weft_view view,
                               uint64_t offset)
{
    if (offset == WF_NO_OFFSET || s->traits & WF_BOUNCES ||
        (!(s->traits & WF_APART) && !WF_VIEW(view, whole)))
        return 0;
    if (o->algorithm == WEFT_SWITCH && (!wf_is_aligned(weft_at(view, offset), 16) ||
                                        (s->traits & WF_SWITCHED && !weft_multicast_pointer(view))))
        return 0;
    return (uint32_t)WF_VIEW(view, name);
}

WF_FN wf_loan wf_loan_of(const weft_strand *s, const wf_order *o, uint64_t from_bytes)
{
    wf_loan loan = {wf_offset_in(s, s->from, o->from, from_bytes),
                    wf_offset_in(s, s->to, o->to, wf_to_bytes(s, o)), 0, 0};
    uint32_t from = wf_name_if_lent(s, o, s->from, loan.from);
    uint32_t to = wf_name_if_lent(s, o, s->to, loan.to);
    /* Peers would still be reading what this rank, or another, overwrites. */
    if (o->to == o->from && o->kind == WEFT_ALL_TO_ALL)
        from = to = 0;
    if (o->to == o->from && wf_reduces_for_all(o->kind) && o->algorithm == WEFT_ONE_SHOT)
        from = 0;
    /* By proxy nothing is pulled, and only the receiver knows where an uneven share goes. */
    loan.windows = wf_pair(s->traits & WF_APART ? 0 : from, o->kind == WEFT_ALL_TO_ALL_V ? 0 : to);
    return loan;
}

WF_FN wf_header wf_header_with(const wf_order *o, const wf_loan *loan)
{
    wf_header header = {{o->count, wf_terms_of(o) | (loan->windows ? WF_TERMS_LEND : 0),
                         loan->windows, loan->from, loan->to}};
    return header;
}

/* Notes where a rank's buffers are, and returns what holds of them. */
WF_FN uint32_t wf_borrow(const weft_strand *s, const wf_order *o, const wf_loan *loan,
                         uint32_t rank, const wf_header *theirs)
{
    const uint64_t windows = theirs->words[WF_HEADER_WINDOWS];
    const uint64_t from_offset = theirs->words[WF_HEADER_FROM];
    const uint64_t to_offset = theirs->words[WF_HEADER_TO];
    /* A switch has one offset for all. */
    const bool anywhere = o->algorithm != WEFT_SWITCH;
    bool from = (uint32_t)windows && (uint32_t)windows == (uint32_t)loan->windows &&
                (anywhere || from_offset == loan->from);
    bool to = windows >> 32 && windows >> 32 == loan->windows >> 32 &&
              (anywhere || to_offset == loan->to);
    uint64_t from_at = from ? (uint64_t)weft_pointer(s->from, (int)rank) + from_offset : 0;
    uint64_t to_at = to ? (uint64_t)weft_pointer(s->to, (int)rank) + to_offset : 0;
    wf_store_own(wf_list(s, WF_LIST_FROM, rank), from_at);
    wf_store_own(wf_list(s, WF_LIST_TO, rank), to_at);
    wf_store_own(wf_list(s, WF_LIST_TO_OFFSET, rank), to_offset);
    return (from ? (uint32_t)WF_FROM_IS_LENT : 0U) | (to ? (uint32_t)WF_TO_IS_LENT : 0U) |
           ((from_at | to_at) % 16 ? 0U : (uint32_t)WF_ALL_ALIGNED);
}

#endif
