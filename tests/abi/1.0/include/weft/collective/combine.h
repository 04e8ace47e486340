/* Brings the experts' outputs back to their tokens. Each comes whole, and the token's own rank sums
 * them, so the result does not depend on where the experts are. */
#ifndef WEFT_COLLECTIVE_COMBINE_H
#define WEFT_COLLECTIVE_COMBINE_H

#include "dispatch.h"

/* What a warp copies with all its loads in flight. Rows are cut so, to keep the warps even. */
#define WF_TILE_BYTES 4096U

/* An output is read only once, and should leave the cache to its copy, which is read again. */
WF_FN void wf_copy_output(weft_group g, uint64_t to, uint64_t from, uint64_t bytes)
{
    if (!WF_SIDE || (to | from | bytes) % 16 || bytes > 16 * (uint64_t)WF_AT_A_TIME * g.size ||
        !wf_is_global(from)) {
        wf_copy_buffer(g, to, from, bytes);
        return;
    }
    wf_wide values[WF_AT_A_TIME], none = {0, 0};
    WF_UNROLL
    for (uint32_t i = 0, at = 16 * g.rank; i < WF_AT_A_TIME; i++, at += 16 * g.size)
        values[i] = at < bytes ? wf_read_passing(from + at) : none;
    values[0].low |= wf_once_loaded(values, WF_AT_A_TIME, from);
    WF_UNROLL
    for (uint32_t i = 0, at = 16 * g.rank; i < WF_AT_A_TIME; i++, at += 16 * g.size)
        if (at < bytes)
            wf_write(to + at, 16, values[i]);
}

WF_LARGE weft_status wf_combine_send(weft_group g, weft_router router, uint32_t part,
                                     const void *rows, weft_flags flags, const char *site)
{
    const weft_router *r = &router;
    weft_status status = wf_begin_half(g, r, part, rows || wf_is_idle(r), 0, flags, site);
    if (WF_UNLIKELY(status != WEFT_OK))
        return status;
    const uint64_t sends = wf_load_own(wf_sends_at(r, part, WF_COMBINE)) + 1;
    const wf_bureau desk = wf_bureau_of(r, part);
    const uint32_t debts = (uint32_t)wf_load((uint64_t)desk.debt_count), turn = (uint32_t)sends % 2;
    status = wf_agree(g, wf_status_in(wf_load(r->base)));
    /* The parcels of the last combine must have left. */
    if (WF_UNLIKELY(r->traits & WF_FAR) && status == WEFT_OK)
        status = wf_settle_group(WEFT_OP_FLUSH, g, r->ch, r->base, flags, site);
    if (WF_UNLIKELY(status != WEFT_OK))
        return wf_end_half(g, r, status, site);

    const uint64_t bytes = wf_output_bytes(r), tile = WF_SIDE ? WF_TILE_BYTES : bytes;
    const uint32_t tiles = (uint32_t)((bytes + tile - 1) / tile);
    const wf_gang gang = wf_gang_for(g, debts * tiles);
    WF_NO_UNROLL
    for (uint32_t i = gang.first; i < debts * tiles; i += gang.step) {
        const wf_debt debt = desk.debts[i / tiles];
        const uint64_t start = i % tiles * tile, here = wf_rest(bytes, start, tile);
        uint64_t to = r->base + wf_parcel_offset(r, debt.packed);
        if (wf_lends(r, debt.rank)) {
            to = wf_base_for(r, debt.rank) + wf_answer_offset(r, turn, part, debt.entry);
            wf_note_move(gang.g, r->ch, WEFT_OP_PUT, debt.rank, here, site);
        }
        wf_copy_output(gang.g, to + start, (uint64_t)rows + debt.row * bytes + start, here);
    }
    weft_group_sync(g);
    if (WF_UNLIKELY(r->traits & WF_FAR)) {
        WF_EACH_OF(i, g, debts) {
            const wf_debt debt = desk.debts[i];
            const weft_ref to = weft_at(r->scratch, wf_answer_offset(r, turn, part, debt.entry));
            const weft_ref from = weft_at(r->scratch, wf_parcel_offset(r, debt.packed));
            if (!wf_lends(r, debt.rank) && status == WEFT_OK)
                status = wf_blame(r->base, wf_ship(r->ch, debt.rank, to, from, bytes, 0, 0, site),
                                  debt.rank);
        }
        status = wf_agree(g, status);
    }
    return wf_end_half(g, r, wf_announce(g, r, part, WF_COMBINE, sends, status, site), site);
}

/* Some tokens, each with `top_k` entries, weights and rows. */
typedef struct wf_weighing {
    uint64_t to, rows;
    const wf_choice *entries;
    const float *weights;
    uint32_t tokens, top_k, bytes, type;
} wf_weighing;

/* Adds the units at `at` of up to WF_AT_A_TIME rows in a row: those that have a bit in `kept`. */
WF_FN wf_elements wf_weigh_rows(wf_elements out, uint64_t at, uint32_t stride, uint32_t left,
                                uint32_t kept, const uint32_t *weights, bool whole, uint32_t type)
{
    wf_wide values[WF_AT_A_TIME], none = {0, 0};
    WF_UNROLL
    for (uint32_t k = 0; k < WF_AT_A_TIME; k++)
        values[k] = !(kept >> k & 1) ? none
                    : whole          ? wf_read_passing(at + (uint64_t)k * stride)
                                     : wf_read_unit(at + (uint64_t)k * stride, left, 16);
    out.lane[0] |= wf_once_loaded(values, WF_AT_A_TIME, at);
    WF_UNROLL
    for (uint32_t k = 0; k < WF_AT_A_TIME; k++) {
        const wf_elements row = WF_BY_FLOAT(type, wf_widen, values[k]);
        if (kept >> k & 1)
            WF_EACH_LANE(8, wf_sum_f32(out.lane[i], wf_product_f32(row.lane[i], weights[k])));
    }
    return out;
}

/* Of a token's entries from `first` on: fills in their weights, and returns a bit for each that is
 * kept. */
WF_FN uint32_t wf_weights_of(const wf_weighing *job, uint32_t token, uint32_t first,
                             uint32_t *weights)
{
    uint32_t kept = 0;
    WF_UNROLL
    for (uint32_t k = 0; k < WF_AT_A_TIME; k++) {
        const uint32_t entry = token * job->top_k + first + k;
        const bool there = first + k < job->top_k;
        kept |= (uint32_t)(there && job->entries[entry].expert != WF_NOBODY) << k;
        weights[k] = wf_bits_of(there && job->weights ? job->weights[entry] : 1);
    }
    return kept;
}

/* With `whole`, rows are aligned units, and a token's entries are one batch. The last tokens go
 * first, since their rows came last and may still be in the cache. */
WF_FN void wf_weigh_tokens(const wf_weighing *job, wf_gang gang, bool whole, uint32_t type)
{
    const uint32_t step = 16 * gang.g.size;
    WF_NO_UNROLL
    for (uint32_t nth = gang.first; nth < job->tokens; nth += gang.step) {
        const uint32_t token = job->tokens - 1 - nth;
        const uint64_t rows = job->rows + (uint64_t)token * job->top_k * job->bytes;
        const uint64_t to = job->to + (uint64_t)token * job->bytes;
        uint32_t weights[WF_AT_A_TIME], kept = whole ? wf_weights_of(job, token, 0, weights) : 0;
        WF_NO_UNROLL
        for (uint32_t at = 16 * gang.g.rank; at < job->bytes; at += step) {
            wf_elements out = {{0}};
            WF_NO_UNROLL
            for (uint32_t first = 0; first < (whole ? 1 : job->top_k); first += WF_AT_A_TIME) {
                kept = whole ? kept : wf_weights_of(job, token, first, weights);
                out = wf_weigh_rows(out, rows + (uint64_t)first * job->bytes + at, job->bytes,
                                    job->bytes - at, kept, weights, whole, type);
            }
            if (whole)
                wf_write_any(to + at, 16, wf_narrow_floats(out, type));
            else
                wf_write_unit(to + at, job->bytes - at, 16, wf_narrow_floats(out, type));
        }
    }
}

WF_COLD void wf_weigh_by_threads(wf_weighing job, uint32_t rank, uint32_t size)
{
    const weft_group g = {WF_WARP, rank, size, 0};
    const wf_gang gang = wf_gang_for(g, job.tokens);
    const bool whole = job.top_k <= WF_AT_A_TIME && (job.to | job.bytes) % 16 == 0;
    if (whole && job.type == WEFT_BF16)
        wf_weigh_tokens(&job, gang, true, WEFT_BF16);
    else if (whole && job.type == WEFT_F16)
        wf_weigh_tokens(&job, gang, true, WEFT_F16);
    else
        wf_weigh_tokens(&job, gang, false, job.type);
}

WF_LARGE weft_status wf_combine_receive(weft_group g, weft_router router, uint32_t part, void *to,
                                        const float *weights, weft_flags flags, const char *site)
{
    const weft_router *r = &router;
    weft_status status = wf_begin_half(g, r, part, true, 0, flags, site);
    if (WF_UNLIKELY(status != WEFT_OK))
        return status;
    const uint64_t sends = wf_load_own(wf_sends_at(r, part, WF_COMBINE));
    const uint32_t dispatch = (uint32_t)wf_load_own(wf_sends_at(r, part, WF_DISPATCH)) % 2;
    const wf_router_letter *letter =
        (const wf_router_letter *)(r->base + wf_letter_offset(r, dispatch, wf_router_me(r), part));
    const wf_weighing job = {(uint64_t)to + letter->first * wf_output_bytes(r),
                             r->base + wf_answer_offset(r, (uint32_t)sends % 2, part, 0),
                             (const wf_choice *)(letter + 1),
                             weights ? weights + (uint64_t)letter->first * r->top_k : WF_NULL,
                             letter->tokens,
                             r->top_k,
                             (uint32_t)wf_output_bytes(r),
                             r->combine_type};
    const wf_verdict verdict = wf_check_half(r, part, to || !job.tokens, 0, flags);
    if (WF_UNLIKELY(verdict.rule != WF_RULE_NONE))
        return wf_turn_down(g, r->ch, verdict, 0, site);
    status = wf_await_sends(g, r, WF_COMBINE, sends, flags, site);
    if (status == WEFT_OK && WF_SIDE)
        wf_weigh_by_threads(job, g.rank, g.size);
    else if (status == WEFT_OK)
        r->loops->weigh(&job);
    return wf_end_half(g, r, status, site);
}

#endif
