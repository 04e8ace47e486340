/* A router's scratch window, and the signals of its two exchanges. */
#ifndef WEFT_COLLECTIVE_ROUTER_H
#define WEFT_COLLECTIVE_ROUTER_H

#include "carry.h"

/* The window begins with the failure word, a word for who says farewell, and the peers' failure
 * words. wf_lay_out_router has the rest. Whatever peers read or write is there
 * twice, and is used by turns: a rank that sends has received from all since the time before. */
#define WF_FAREWELLS_START 16U

/* A part's letter says where its tokens go. Its entries follow, and then a count for each expert.
 */
typedef struct wf_router_letter {
    uint32_t first, tokens;
    uint32_t unused[2];
} wf_router_letter;

typedef struct wf_choice {
    uint32_t expert; /* WF_NOBODY if dropped */
    uint32_t slot;   /* among this letter's entries for that expert */
} wf_choice;

/* A row that a part has received, and so sends back. */
typedef struct wf_debt {
    uint32_t row, packed; /* `packed` is the row that it would have with no gaps */
    uint32_t rank, entry;
} wf_debt;

WF_FN uint32_t wf_router_ranks(const weft_router *r)
{
    return (uint32_t)weft_size(r->ch);
}

WF_FN uint32_t wf_router_me(const weft_router *r)
{
    return (uint32_t)weft_rank(r->ch);
}

/* The last ranks may have no expert. */
WF_FN bool wf_is_idle(const weft_router *r)
{
    return wf_router_me(r) * r->local_experts >= r->experts;
}

WF_FN uint32_t wf_entries(const weft_router *r)
{
    return r->part_tokens * r->top_k;
}

WF_FN uint64_t wf_counts_start(const weft_router *r)
{
    return sizeof(wf_router_letter) + wf_entries(r) * sizeof(wf_choice);
}

WF_FN uint64_t wf_output_bytes(const weft_router *r)
{
    return (uint64_t)r->hidden << (r->combine_type == WEFT_F32 ? 2 : 1);
}

/* A rank keeps its own letters and tokens, and those of the ranks that cannot lend it theirs. */
WF_FN uint64_t wf_shelf_at(const weft_router *r, uint32_t turn, uint32_t rank)
{
    return r->traits & WF_FAR ? (uint64_t)turn * wf_router_ranks(r) + rank : turn;
}

/* A token's place on its shelf. A part has room for its most, whatever others have. */
WF_FN uint64_t wf_token_index(const weft_router *r, uint32_t turn, uint32_t rank, uint32_t part)
{
    return (wf_shelf_at(r, turn, rank) * r->parts + part) * r->part_tokens;
}

/* Once all else is filled in. The parcels are last, since ranks differ in their capacity. */
WF_FN void wf_lay_out_router(weft_router *r)
{
    const uint64_t ranks = wf_router_ranks(r), tokens = wf_token_index(r, 2, 0, 0);
    r->letter_bytes = wf_round_up(wf_counts_start(r) + 4 * ranks * r->local_experts, 128);
    r->desk_bytes = wf_round_up(16 + ranks * wf_entries(r) * (sizeof(wf_debt) + 4) +
                                    8 * (ranks + 1) * r->local_experts,
                                128);
    r->letters = wf_round_up(WF_FAREWELLS_START + 8 * ranks, WF_GRAIN);
    r->desks = r->letters + wf_shelf_at(r, 2, 0) * r->parts * r->letter_bytes;
    r->scale_shelves = r->desks + r->parts * r->desk_bytes;
    r->token_shelves = wf_round_up(r->scale_shelves + tokens * r->scales * 4, WF_GRAIN);
    r->answers = wf_round_up(r->token_shelves + tokens * r->row_bytes, WF_GRAIN);
    r->parcels = r->answers + 2 * (uint64_t)r->parts * wf_entries(r) * wf_output_bytes(r);
}

WF_FN uint64_t wf_letter_offset(const weft_router *r, uint32_t turn, uint32_t rank, uint32_t part)
{
    return r->letters + (wf_shelf_at(r, turn, rank) * r->parts + part) * r->letter_bytes;
}

WF_FN uint64_t wf_scales_offset(const weft_router *r, uint64_t token)
{
    return r->scale_shelves + token * r->scales * 4;
}

WF_FN uint64_t wf_token_offset(const weft_router *r, uint64_t token)
{
    return r->token_shelves + token * r->row_bytes;
}

/* Where the experts' outputs for a part's entries come back. */
WF_FN uint64_t wf_answer_offset(const weft_router *r, uint32_t turn, uint32_t part, uint32_t entry)
{
    return r->answers +
           (uint64_t)((turn * r->parts + part) * wf_entries(r) + entry) * wf_output_bytes(r);
}

/* With WF_FAR, where they leave from. */
WF_FN uint64_t wf_parcel_offset(const weft_router *r, uint64_t packed)
{
    return r->parcels + packed * wf_output_bytes(r);
}

/* A part's own desk. */
typedef struct wf_bureau {
    uint64_t *debt_count;
    wf_debt *debts;
    uint32_t *rows;            /* of each entry of each rank */
    uint32_t *totals, *before; /* of a rank for an expert; and of all that precedes this part's */
    uint32_t *counts, *packed; /* of each expert */
} wf_bureau;

WF_FN wf_bureau wf_bureau_of(const weft_router *r, uint32_t part)
{
    const uint32_t entries = wf_router_ranks(r) * wf_entries(r);
    const uint32_t pairs = wf_router_ranks(r) * r->local_experts;
    wf_bureau desk;
    desk.debt_count = (uint64_t *)(r->base + r->desks + part * r->desk_bytes);
    desk.debts = (wf_debt *)(desk.debt_count + 2);
    desk.rows = (uint32_t *)(desk.debts + entries);
    desk.totals = desk.rows + entries;
    desk.before = desk.totals + pairs;
    desk.counts = desk.before + pairs;
    desk.packed = desk.counts + r->local_experts;
    return desk;
}

WF_FN bool wf_lends(const weft_router *r, uint32_t rank)
{
    return rank == wf_router_me(r) || wf_is_beside(r->ch, r->traits, r->scratch, rank);
}

/* The copy of the window that has a rank's letters and tokens. */
WF_FN uint64_t wf_base_for(const weft_router *r, uint32_t rank)
{
    return wf_lends(r, rank) ? (uint64_t)weft_pointer(r->scratch, (int)rank) : r->base;
}

enum {
    WF_DISPATCH,
    WF_COMBINE,
    WF_ROUTER_SLOTS = 4 /* for each rank: both exchanges, by turns */
};

/* How many sends a part has made. It is in the pad, which is kept whenever the signals are. */
WF_FN uint64_t wf_sends_at(const weft_router *r, uint32_t part, uint32_t exchange)
{
    return r->pad + 8 * (uint64_t)(2 * part + exchange);
}

WF_FN uint32_t wf_router_slot(const weft_router *r, uint32_t exchange, uint64_t sends,
                              uint32_t rank)
{
    return (2 * exchange + (uint32_t)sends % 2) * wf_router_ranks(r) + rank;
}

/* Every part adds one at every rank, its own too. The group has synced. */
WF_FN weft_status wf_announce(weft_group g, const weft_router *r, uint32_t part, uint32_t exchange,
                              uint64_t sends, weft_status status, const char *site)
{
    const uint32_t slot = wf_router_slot(r, exchange, sends, wf_router_me(r));
    if (wf_leads(g))
        wf_store_own(wf_sends_at(r, part, exchange), sends);
    WF_NO_UNROLL
    for (uint32_t rank = weft_group_rank(g); rank < wf_router_ranks(r) && status == WEFT_OK;
         rank += weft_group_size(g))
        status = wf_add_one(r->ch, r->base, rank, slot, site);
    return status;
}

/* Waits for all parts of all ranks. */
WF_FN weft_status wf_await_sends(weft_group g, const weft_router *r, uint32_t exchange,
                                 uint64_t sends, weft_flags flags, const char *site)
{
    weft_status status = wf_status_in(wf_load(r->base));
    WF_NO_UNROLL
    for (uint32_t rank = weft_group_rank(g); rank < wf_router_ranks(r) && status == WEFT_OK;
         rank += weft_group_size(g)) {
        const uint32_t slot = wf_router_slot(r, exchange, sends, rank);
        const uint64_t wanted = (sends + 1) / 2 * r->parts;
        wf_result seen = wf_result_of(WEFT_AGAIN, 0);
        if (WF_LIKELY(!(r->traits & WF_FAR)))
            seen = wf_poll(r->ch, wf_own_cell(r->ch, false, slot, true),
                           wf_what(WEFT_OP_WAIT, WEFT_GE, slot, (int)rank), wanted, 0);
        if (seen.status != WEFT_OK || seen.value >= WF_FAREWELL)
            status = wf_hear(r->ch, r->base, r->base + WF_FAREWELLS_START + 8 * (uint64_t)rank,
                             rank, slot, WEFT_GE, wanted, flags, site);
    }
    status = wf_agree(g, status);
    /* This kernel needs nothing more of its peers, so the next may take any room. */
    if (r->traits & WF_LAUNCHED)
        wf_admit_next_kernel();
    return status;
}

/* Of all the parts that fail, one tells every rank. */
WF_COLD void wf_close_router(weft_channel ch, weft_view scratch, uint64_t base, const char *site)
{
    const uint32_t ranks = (uint32_t)weft_size(ch), me = (uint32_t)weft_rank(ch);
    const uint64_t failure = wf_load(base);
    wf_inherit(ch, base, failure, site);
    wf_close_channels(ch, failure);
    if (wf_update(base + 8, 8, WF_SWAP, 0, 1, true))
        return;
    WF_NO_UNROLL
    for (uint32_t i = 0; i < WF_ROUTER_SLOTS * ranks; i++) {
        if (i < ranks)
            wf_say_farewell(ch, i, weft_at(scratch, WF_FAREWELLS_START + 8 * (uint64_t)me), failure,
                            me, site);
        else
            wf_tell(ch, i % ranks, i / ranks * ranks + me, WF_FAREWELL, site);
    }
}

WF_FN weft_status wf_end_half(weft_group g, const weft_router *r, weft_status status,
                              const char *site)
{
    status = wf_agree(g, status);
    if (WF_UNLIKELY(status != WEFT_OK) && wf_leads(g))
        wf_close_router(r->ch, r->scratch, r->base, site);
    return status;
}

/* The rules of all four halves. `present` says that the buffers which it needs are not null. */
WF_FN wf_verdict wf_check_half(const weft_router *r, uint32_t part, bool present, uint32_t tokens,
                               weft_flags flags)
{
    wf_verdict verdict = {WF_RULE_NONE, 0, 0};
    wf_require(&verdict, flags == wf_deadline_in(flags), WF_RULE_FLAGS, flags, 0);
    wf_require_below(&verdict, WF_RULE_PART, part, r->parts);
    wf_require(&verdict, present, WF_RULE_POINTER, 0, 0);
    wf_require(&verdict, tokens <= r->tokens, WF_RULE_TOKENS, tokens, r->tokens);
    return verdict;
}

/* Also syncs: a thread may send what another has just written. */
WF_FN weft_status wf_begin_half(weft_group g, const weft_router *r, uint32_t part, bool present,
                                uint32_t tokens, weft_flags flags, const char *site)
{
    if (WF_UNLIKELY(!wf_usable(wf_unchecked(r->ch).id)))
        return wf_unusable(r->ch);
    const wf_verdict verdict = wf_check_half(r, part, present, tokens, flags);
    weft_group_sync(g);
    return verdict.rule == WF_RULE_NONE ? WEFT_OK : wf_turn_down(g, r->ch, verdict, 0, site);
}

/* The number of parts. One group makes each call for each of them. */
WF_FN uint32_t weft_router_parts(weft_router router)
{
    return router.parts;
}

#endif
