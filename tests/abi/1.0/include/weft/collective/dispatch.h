/* Takes tokens to their experts. A token crosses to a rank once, however many of its experts are
 * there: by proxy its sender puts it, and otherwise its receiver reads it. */
#ifndef WEFT_COLLECTIVE_DISPATCH_H
#define WEFT_COLLECTIVE_DISPATCH_H

#include "router.h"

WF_FN int64_t wf_choice_at(const weft_router *r, const void *choices, uint32_t index)
{
    return r->choice_type == WEFT_I64 ? ((const int64_t *)choices)[index]
                                      : ((const int32_t *)choices)[index];
}

/* A thread has some of the experts, and numbers their entries in order. */
WF_FN weft_status wf_write_letter(weft_group g, const weft_router *r, wf_router_letter *letter,
                                  wf_router_letter head, const void *choices, const char *site)
{
    wf_choice *entries = (wf_choice *)(letter + 1);
    uint32_t *counts = (uint32_t *)((uint64_t)letter + wf_counts_start(r));
    const uint32_t first = head.first * r->top_k, count = head.tokens * r->top_k;
    const uint32_t wide = r->choice_type == WEFT_I64,
                   *words = (const uint32_t *)choices + ((uint64_t)first << wide);
    if (wf_leads(g))
        *letter = head;
    WF_EACH_OF(i, g, count) {
        const int64_t chosen = wf_choice_at(r, choices, first + i);
        if (WF_UNLIKELY(chosen >= (int64_t)r->experts))
            return wf_give_up(r->ch, r->base, WF_RULE_CHOICE, (uint64_t)chosen, r->experts,
                              (int)wf_router_me(r), site);
        if (chosen < 0)
            entries[i].expert = WF_NOBODY;
    }
    WF_EACH_OF(expert, g, wf_router_ranks(r) * r->local_experts) {
        wf_choice entry = {expert, 0};
        WF_NO_UNROLL
        for (uint32_t done = 0; done < count; done += WF_AT_A_TIME) {
            uint32_t hits = 0;
            /* With no branch, so that the loads overlap. A negative choice has its top bit set. */
            WF_UNROLL
            for (uint32_t i = 0; i < WF_AT_A_TIME; i++) {
                const uint32_t *at =
                    words + (uint32_t)((done + i < count ? done + i : done) << wide);
                hits |= (uint32_t)wf_both(done + i < count,
                                          (at[0] | (at[wide] & 0x80000000U)) == expert)
                        << i;
            }
            WF_NO_UNROLL
            for (uint32_t i = done; hits; hits >>= 1, i++)
                if (hits & 1) {
                    entries[i] = entry;
                    entry.slot++;
                }
        }
        counts[expert] = entry.slot;
    }
    return WEFT_OK;
}

WF_FN weft_status wf_ship_same(const weft_router *r, uint32_t peer, uint64_t offset, uint64_t bytes,
                               const char *site)
{
    const weft_ref at = weft_at(r->scratch, offset);
    return bytes ? wf_blame(r->base, wf_ship(r->ch, peer, at, at, bytes, 0, 0, site), peer)
                 : WEFT_OK;
}

/* For the ranks that cannot read them here. */
WF_FN weft_status wf_ship_tokens(weft_group g, const weft_router *r, uint64_t letter,
                                 uint64_t token, uint32_t tokens, const char *site)
{
    const wf_choice *entries = (const wf_choice *)(r->base + letter + sizeof(wf_router_letter));
    weft_status status = WEFT_OK;
    WF_EACH_OF(i, g, tokens * r->top_k) {
        const uint32_t peer = entries[i].expert / r->local_experts;
        bool due = entries[i].expert != WF_NOBODY && !wf_lends(r, peer);
        WF_NO_UNROLL
        for (uint32_t earlier = i - i % r->top_k; earlier < i; earlier++)
            due = due && entries[earlier].expert / r->local_experts != peer;
        if (due && status == WEFT_OK)
            status =
                wf_ship_same(r, peer, wf_token_offset(r, token + i / r->top_k), r->row_bytes, site);
        if (due && status == WEFT_OK)
            status = wf_ship_same(r, peer, wf_scales_offset(r, token + i / r->top_k),
                                  4 * (uint64_t)r->scales, site);
    }
    WF_EACH_OF(peer, g, wf_router_ranks(r)) {
        const uint64_t counts = 4 * (uint64_t)r->local_experts;
        if (!wf_lends(r, peer) && status == WEFT_OK)
            status = wf_ship_same(
                r, peer, letter,
                sizeof(wf_router_letter) + (uint64_t)tokens * r->top_k * sizeof(wf_choice), site);
        if (!wf_lends(r, peer) && status == WEFT_OK)
            status =
                wf_ship_same(r, peer, letter + wf_counts_start(r) + peer * counts, counts, site);
    }
    return wf_agree(g, status);
}

WF_LARGE weft_status wf_dispatch_send(weft_group g, weft_router router, uint32_t part,
                                      const void *rows, const float *scales, const void *choices,
                                      uint32_t count, weft_flags flags, const char *site)
{
    const weft_router *r = &router;
    const bool present = !count || (rows && choices && (scales || !r->scales));
    weft_status status = wf_begin_half(g, r, part, present, count, flags, site);
    if (WF_UNLIKELY(status != WEFT_OK))
        return status;
    const uint64_t sends = wf_load_own(wf_sends_at(r, part, WF_DISPATCH)) + 1;
    const uint32_t each = (count + r->parts - 1) / r->parts, turn = (uint32_t)sends % 2;
    const wf_router_letter head = {
        part * each, (uint32_t)wf_rest(count, (uint64_t)part * each, each), {0, 0}};
    const uint64_t letter = wf_letter_offset(r, turn, wf_router_me(r), part);
    const uint64_t token = wf_token_index(r, turn, wf_router_me(r), part);
    /* After a failure, peers may still be reading this shelf. */
    if (WF_UNLIKELY((status = wf_agree(g, wf_status_in(wf_load(r->base)))) != WEFT_OK))
        return wf_end_half(g, r, status, site);
    /* The first tokens are fetched while the letter is written. */
    if (((uint64_t)rows | r->row_bytes) % 16 == 0 &&
        weft_group_rank(g) < wf_least(head.tokens, WF_AT_A_TIME))
        wf_prefetch((uint64_t)rows + (uint64_t)(head.first + weft_group_rank(g)) * r->row_bytes,
                    r->row_bytes);
    status = wf_write_letter(g, r, (wf_router_letter *)(r->base + letter), head, choices, site);
    WF_NO_UNROLL
    for (uint32_t which = 0; which < 2; which++) {
        const uint64_t bytes = which ? 4 * (uint64_t)r->scales : r->row_bytes;
        const uint64_t from = which ? (uint64_t)scales : (uint64_t)rows;
        if (from && bytes && head.tokens)
            wf_copy_buffer(
                g, r->base + (which ? wf_scales_offset(r, token) : wf_token_offset(r, token)),
                from + head.first * bytes, head.tokens * bytes);
    }
    status = wf_agree(g, status);
    if (WF_UNLIKELY(r->traits & WF_FAR) && status == WEFT_OK)
        status = wf_ship_tokens(g, r, letter, token, head.tokens, site);
    return wf_end_half(g, r, wf_announce(g, r, part, WF_DISPATCH, sends, status, site), site);
}

/* Every part works out the same rows for the experts, from the counts of all letters. */
WF_FN weft_status wf_count_rows(weft_group g, const weft_router *r, uint32_t part, uint32_t turn,
                                const char *site)
{
    const wf_bureau desk = wf_bureau_of(r, part);
    const uint32_t local = r->local_experts;
    const uint64_t step = r->letter_bytes;
    WF_EACH_OF(i, g, wf_router_ranks(r) * local) {
        const uint64_t at = wf_base_for(r, i / local) + wf_letter_offset(r, turn, i / local, 0) +
                            wf_counts_start(r) +
                            4 * (uint64_t)(wf_router_me(r) * local + i % local);
        uint32_t total = 0, before = 0;
        WF_NO_UNROLL
        for (uint32_t done = 0; done < r->parts; done += WF_AT_A_TIME) {
            uint32_t counts[WF_AT_A_TIME];
            WF_UNROLL
            for (uint32_t k = 0; k < WF_AT_A_TIME; k++)
                counts[k] = done + k < r->parts ? *(const uint32_t *)(at + (done + k) * step) : 0;
            WF_UNROLL
            for (uint32_t k = 0; k < WF_AT_A_TIME; k++) {
                total += counts[k];
                before += done + k < part ? counts[k] : 0;
            }
        }
        desk.totals[i] = total;
        desk.before[i] = before;
    }
    if (wf_leads(g))
        *desk.debt_count = 0;
    weft_group_sync(g);
    WF_EACH_OF(i, g, wf_router_ranks(r) * local) {
        uint32_t earlier = 0;
        for (uint32_t k = i % local; k < i; k += local)
            earlier += desk.totals[k];
        if (i / local == wf_router_ranks(r) - 1)
            desk.counts[i % local] = earlier + desk.totals[i];
        desk.before[i] += earlier;
    }
    weft_group_sync(g);
    weft_status status = WEFT_OK;
    WF_EACH_OF(expert, g, local) {
        uint32_t packed = 0;
        for (uint32_t k = 0; k < expert; k++)
            packed += desk.counts[k];
        desk.packed[expert] = packed;
        const uint32_t rows = desk.counts[expert] + (r->expert_rows ? 0 : packed);
        const uint32_t room = r->expert_rows ? r->expert_rows : r->rows;
        if (WF_UNLIKELY(rows > room) && (r->expert_rows || expert == local - 1))
            status =
                wf_give_up(r->ch, r->base, WF_RULE_ROWS, rows, room, (int)wf_router_me(r), site);
    }
    return wf_agree(g, status);
}

/* Gives each entry of this part's letters its row, or WF_NOBODY. */
WF_FN void wf_place_entries(weft_group g, const weft_router *r, uint32_t part, uint32_t turn,
                            const weft_arrivals *arrivals)
{
    const wf_bureau desk = wf_bureau_of(r, part);
    const uint32_t local = r->local_experts, first = wf_router_me(r) * local;
    WF_EACH_OF(i, g, wf_router_ranks(r) * wf_entries(r)) {
        const uint32_t rank = i / wf_entries(r), entry = i % wf_entries(r);
        const wf_router_letter *letter =
            (const wf_router_letter *)(wf_base_for(r, rank) +
                                       wf_letter_offset(r, turn, rank, part));
        const wf_router_letter head = *letter;
        const wf_choice choice = ((const wf_choice *)(letter + 1))[entry];
        const uint32_t expert = choice.expert - first;
        desk.rows[i] = WF_NOBODY;
        if (entry >= head.tokens * r->top_k || expert >= local)
            continue;
        const uint32_t within = desk.before[rank * local + expert] + choice.slot;
        const uint32_t packed = desk.packed[expert] + within;
        const wf_debt debt = {r->expert_rows ? expert * r->expert_rows + within : packed, packed,
                              rank, entry};
        desk.rows[i] = debt.row;
        desk.debts[wf_fetch_add((uint64_t)desk.debt_count, 1)] = debt;
        if (arrivals->origins)
            arrivals->origins[debt.row] = rank * r->tokens + head.first + entry / r->top_k;
    }
    /* The last ranks may have fewer experts. */
    WF_EACH_OF(expert, g, part ? 0 : (uint32_t)wf_rest(r->experts, first, local)) {
        if (arrivals->counts)
            arrivals->counts[expert] = desk.counts[expert];
        if (arrivals->starts)
            arrivals->starts[expert] =
                r->expert_rows ? expert * r->expert_rows : desk.packed[expert];
    }
    weft_group_sync(g);
}

/* Copies `bytes` to those of the `count` rows of `to` that are not WF_NOBODY, reading them once. */
WF_COLD void wf_fan_out(uint32_t rank, uint32_t size, uint64_t to, uint64_t from, uint32_t bytes,
                        const uint32_t *rows, uint32_t count)
{
    const weft_group g = {WF_WARP, rank, size, 0};
    const bool wide = WF_SIDE && (to | from | bytes) % 16 == 0;
    WF_NO_UNROLL
    for (uint32_t k = 0; k < count && !wide; k++)
        if (rows[k] != WF_NOBODY)
            wf_copy_buffer(g, to + (uint64_t)rows[k] * bytes, from, bytes);
    WF_NO_UNROLL
    for (uint32_t at = 16 * rank; at < bytes && wide; at += WF_AT_A_TIME * 16 * size) {
        wf_wide values[WF_AT_A_TIME], none = {0, 0};
        WF_UNROLL
        for (uint32_t i = 0, mine = at; i < WF_AT_A_TIME; i++, mine += 16 * size)
            values[i] = mine < bytes ? wf_read_any(from + mine, 16) : none;
        WF_NO_UNROLL
        for (uint32_t k = 0; k < count; k++) {
            const uint32_t row = rows[k];
            if (row == WF_NOBODY)
                continue;
            WF_UNROLL
            for (uint32_t i = 0, mine = at; i < WF_AT_A_TIME; i++, mine += 16 * size)
                if (mine < bytes)
                    wf_write_passing(to + (uint64_t)row * bytes + mine, values[i]);
        }
    }
}

WF_FN void wf_fetch_tokens(weft_group g, const weft_router *r, uint32_t part, uint32_t turn,
                           const weft_arrivals *arrivals, const char *site)
{
    const uint32_t ranks = wf_router_ranks(r), all = ranks * r->part_tokens;
    const wf_gang gang = wf_gang_for(g, all);
    WF_NO_UNROLL
    for (uint32_t i = gang.first; i < all; i += gang.step) {
        /* Ranks start at different peers, and a gang goes round them all. */
        const uint32_t index = i / ranks, rank = (i + index + wf_router_me(r)) % ranks;
        const uint32_t *rows =
            wf_bureau_of(r, part).rows + (uint32_t)(rank * wf_entries(r) + index * r->top_k);
        uint32_t none = WF_NOBODY;
        for (uint32_t k = 0; k < r->top_k; k++)
            none &= rows[k];
        const uint64_t token = wf_token_index(r, turn, rank, part) + index;
        WF_NO_UNROLL
        for (uint32_t which = 0; which < 2 && none != WF_NOBODY; which++) {
            const uint64_t to = which ? (uint64_t)arrivals->scales : (uint64_t)arrivals->rows;
            const uint32_t bytes = which ? 4 * r->scales : r->row_bytes;
            if (!to || !bytes)
                continue;
            wf_fan_out(weft_group_rank(gang.g), weft_group_size(gang.g), to,
                       wf_base_for(r, rank) +
                           (which ? wf_scales_offset(r, token) : wf_token_offset(r, token)),
                       bytes, rows, r->top_k);
            if (wf_lends(r, rank))
                wf_note_move(gang.g, r->ch, WEFT_OP_GET, rank, bytes, site);
        }
    }
}

WF_LARGE weft_status wf_dispatch_receive(weft_group g, weft_router router, uint32_t part,
                                         weft_arrivals arrivals, weft_flags flags, const char *site)
{
    const weft_router *r = &router;
    weft_status status = wf_begin_half(g, r, part, arrivals.rows || wf_is_idle(r), 0, flags, site);
    if (WF_UNLIKELY(status != WEFT_OK))
        return status;
    const uint64_t sends = wf_load_own(wf_sends_at(r, part, WF_DISPATCH));
    status = wf_await_sends(g, r, WF_DISPATCH, sends, flags, site);
    if (status == WEFT_OK)
        status = wf_count_rows(g, r, part, (uint32_t)sends % 2, site);
    if (status == WEFT_OK) {
        wf_place_entries(g, r, part, (uint32_t)sends % 2, &arrivals);
        wf_fetch_tokens(g, r, part, (uint32_t)sends % 2, &arrivals, site);
    }
    return wf_end_half(g, r, status, site);
}

#endif
