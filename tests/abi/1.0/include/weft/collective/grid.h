/* A norm of a few rows by a whole grid, which the library's kernel does. A thread holds four halves
 * from the packets to the result, so blocks share a row, and pass each other their squares. */
#ifndef WEFT_COLLECTIVE_GRID_H
#define WEFT_COLLECTIVE_GRID_H

#include "norm.h"

/* A warp's bytes: half of a segment. */
#define WF_WARP_BYTES 256U
#define WF_GRID_POLLS 128U

/* The strands' counts of calls differ, so these packets have one of their own. Each block moves it
 * on in its own strand, and in those that no block has. */
WF_FN void wf_count_norm(weft_group g, const weft_strand *s, const wf_order *o, uint64_t norms)
{
    WF_NO_UNROLL
    for (uint32_t i = weft_group_rank(g) * o->parts; s->index + i < s->count;
         i += weft_group_size(g) * o->parts)
        wf_store_own(WF_STATE(s, norms) + i * s->stride, norms + 1);
    const uint64_t used = wf_order_bytes(o) / WF_WARP_BYTES * 8;
    if (WF_UNLIKELY((uint32_t)norms % WF_CLEAN_EVERY == 0) && !s->index)
        wf_clean(s->base + WF_FIELD(wf_commons, sums) + used, 8 * (uint64_t)WF_SHARED_SUMS - used,
                 weft_group_rank(g), weft_group_size(g));
}

/* A word at any address, with no call, which would cost the quick way its registers. */
WF_FN uint64_t wf_read_word(uint64_t at)
{
    uint64_t word = at % 8 ? 0 : wf_read_any(at, 8).low;
    WF_NO_UNROLL
    for (uint32_t i = 0; i < 8 && at % 8; i++)
        word |= wf_read_any(at + i, 1).low << 8 * i;
    return word;
}

WF_FN void wf_write_word(uint64_t at, wf_wide word)
{
    if (at % 8 == 0)
        wf_write_any(at, 8, word);
    WF_NO_UNROLL
    for (uint32_t i = 0; i < 8 && at % 8; i++, word.low >>= 8)
        wf_write_any(at + i, 1, word);
}

/* What a thread needs besides its sum, and can load before that has come. */
typedef struct wf_trimmings {
    uint64_t norms, residual, weights;
} wf_trimmings;

/* The block's stretch is whole warps, and each row whole segments. */
WF_FN wf_trimmings wf_trimmings_of(weft_group g, const weft_strand *s, const wf_order *o,
                                   wf_stretch mine)
{
    const uint32_t at = (uint32_t)mine.start + 8 * weft_group_rank(g);
    const bool works = 8 * weft_group_rank(g) < (uint32_t)mine.bytes;
    wf_trimmings more = {wf_load_own(WF_STATE(s, norms)), 0, 0};
    if (works && o->residual)
        more.residual = wf_read_word(o->residual + at);
    if (works && o->weight)
        more.weights = wf_read_word(o->weight + at % (2 * o->hidden));
    return more;
}

/* Also for a block that has failed, since others may be waiting for its squares. */
WF_FN weft_status wf_norm_by_grid(weft_group g, const weft_strand *s, const wf_order *o,
                                  wf_stretch mine, wf_trimmings more, wf_result sum)
{
    const uint32_t at = (uint32_t)mine.start + 8 * weft_group_rank(g);
    const uint32_t row = at - at % (2 * o->hidden), lane = weft_group_rank(g) % WF_WARP_LANES;
    const bool works = 8 * weft_group_rank(g) < (uint32_t)mine.bytes;
    const uint64_t sums = s->base + WF_FIELD(wf_commons, sums);
    const wf_octet residual = {{more.residual, 0}, {0, 0}}, weights = {{more.weights, 0}, {0, 0}};
    wf_octet z = {{sum.value, 0}, {0, 0}};
    if (works) {
        z = o->residual ? wf_add_octets(z, residual, o->type) : z;
        uint32_t squares = wf_sum_warp(wf_sum_squares(wf_widen_octet(z, o->type), 4), WF_NULL);
        if (!lane)
            wf_store(sums + (uint32_t)(at / WF_WARP_BYTES * 8), wf_stamp(squares, more.norms).low);
    }
    if (!works || sum.status != WEFT_OK) {
        wf_count_norm(g, s, o, more.norms);
        return sum.status;
    }
    if (o->new_residual)
        wf_write_word(o->new_residual + at, z.first);
    uint32_t total = 0;
    WF_NO_UNROLL
    for (uint32_t segment = lane; segment < o->hidden / WF_SEGMENT; segment += WF_WARP_LANES) {
        const uint64_t word = sums + (uint32_t)(row / WF_WARP_BYTES * 8 + 16 * segment);
        wf_wide pair = wf_load_pair(word);
        WF_NO_UNROLL
        for (uint32_t polls = WF_GRID_POLLS; !wf_is_stamped(pair, more.norms, 8) && polls; polls--)
            pair = wf_load_pair(word);
        wf_result both = wf_result_of(sum.status, wf_unstamp(pair));
        if (WF_UNLIKELY(!wf_is_stamped(pair, more.norms, 8)) && sum.status == WEFT_OK)
            both = wf_await_mail(s->ch, wf_me(s), weft_at(s->scratch, word - s->base), 8,
                                 more.norms, o->flags, o->site);
        sum.status = wf_blame(s->base, both.status, wf_me(s));
        total = wf_sum_f32(total, wf_sum_f32((uint32_t)both.value, (uint32_t)(both.value >> 32)));
    }
    const uint32_t scale = wf_scale_of(wf_sum_warp(total, WF_NULL), o->per_element, o->epsilon);
    wf_write_word(o->to + at, wf_scale_octet(z, scale, weights, o->weight, o->type).first);
    wf_count_norm(g, s, o, more.norms);
    return sum.status;
}

/* The same, when the sums have gone to `to`. */
WF_FN weft_status wf_norm_from_memory(weft_group g, const weft_strand *s, const wf_order *o,
                                      wf_stretch mine, weft_status status)
{
    const uint32_t at = 8 * weft_group_rank(g);
    const wf_trimmings more = wf_trimmings_of(g, s, o, mine);
    const uint64_t sum = at < mine.bytes ? wf_read_word(o->to + mine.start + at) : 0;
    /* All have read the count before it moves on. */
    weft_group_sync(g);
    return wf_norm_by_grid(g, s, o, mine, more, wf_result_of(status, sum));
}

#endif
