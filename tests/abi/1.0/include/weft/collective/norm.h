/* The residual and the RMSNorm that follow an all-reduce.
 *
 * A row's squares are summed in one order, whoever does it: in pairs, pairs of pairs and so on
 * within each segment; then segments 32 apart, one after another; then those 32 sums in pairs. */
#ifndef WEFT_COLLECTIVE_NORM_H
#define WEFT_COLLECTIVE_NORM_H

#include "packets.h"

/* A warp's work: eight elements for each lane. */
#define WF_SEGMENT 256U
#define WF_WARP_LANES 32U

/* 1 / sqrt(x) by Newton's method, so that every platform gets the same bits, and needs no libm. */
WF_FN uint32_t wf_inverse_root(uint32_t x)
{
    const bool tiny = x < 0x10000000;
    const uint32_t scaled = tiny ? wf_product_f32(x, 0x5f800000) : x; /* by 2^64 */
    const uint32_t less_half = wf_product_f32(scaled, 0xbf000000);
    uint32_t y = 0x5f3759df - (scaled >> 1);
    WF_UNROLL
    for (uint32_t i = 0; i < 3; i++)
        y = wf_product_f32(y,
                           wf_sum_f32(0x3fc00000, wf_product_f32(wf_product_f32(less_half, y), y)));
    if (x >= 0x7f800000)
        return x == 0x7f800000 ? 0 : 0x7fffffff;
    return !x ? 0x7f800000 : tiny ? wf_product_f32(y, 0x4f800000) : y;
}

WF_FN uint32_t wf_scale_of(uint32_t squares, uint32_t per_element, uint32_t epsilon)
{
    return wf_inverse_root(wf_sum_f32(wf_product_f32(squares, per_element), epsilon));
}

/* Of the lanes' values; or, for a thread that stands in for a warp, of those in `tree`. */
WF_FN uint32_t wf_sum_warp(uint32_t value, uint32_t *tree)
{
    if (tree) {
        WF_NO_UNROLL
        for (uint32_t i = 0; i < 2 * (WF_WARP_LANES - 1); i += 2)
            tree[WF_WARP_LANES + i / 2] = wf_sum_f32(tree[i], tree[i + 1]);
        return tree[2 * WF_WARP_LANES - 2];
    }
    WF_UNROLL
    for (uint32_t bit = 1; bit < WF_WARP_LANES; bit *= 2)
        value = wf_sum_f32(value, wf_across(value, bit));
    return value;
}

/* Of the first `count`, a power of two. */
WF_FN uint32_t wf_sum_squares(wf_elements out, uint32_t count)
{
    WF_EACH_LANE(count, wf_product_f32(out.lane[i], out.lane[i]));
    WF_UNROLL
    for (uint32_t left = count / 2; left; left /= 2)
        WF_EACH_LANE(left, wf_sum_f32(out.lane[i + i], out.lane[i + i + 1]));
    return out.lane[0];
}

/* Eight elements as they are in memory. Halves take only the first unit. */
typedef struct wf_octet {
    wf_wide first, second;
} wf_octet;

WF_FN wf_octet wf_read_octet(uint64_t buffer, uint64_t at, uint32_t left, uint32_t type)
{
    wf_octet octet = {{0, 0}, {0, 0}};
    if (buffer && left)
        octet.first = wf_read_unit(buffer + at, left, 16);
    if (buffer && left > 16 && type == WEFT_F32)
        octet.second = wf_read_unit(buffer + at + 16, left - 16, 16);
    return octet;
}

WF_FN void wf_write_octet(uint64_t at, uint32_t left, uint32_t type, wf_octet octet)
{
    if (left)
        wf_write_unit(at, left, 16, octet.first);
    if (left > 16 && type == WEFT_F32)
        wf_write_unit(at + 16, left - 16, 16, octet.second);
}

WF_FN wf_elements wf_widen_octet(wf_octet octet, uint32_t type)
{
    wf_elements out;
    if (type != WEFT_F32)
        return type == WEFT_BF16 ? wf_widen(octet.first, WEFT_BF16)
                                 : wf_widen(octet.first, WEFT_F16);
    WF_EACH_LANE(8, wf_word_of(i < 4 ? octet.first : octet.second, i % 4));
    return out;
}

WF_FN wf_octet wf_narrow_octet(wf_elements out, uint32_t type)
{
    wf_octet octet = {wf_narrow_floats(out, type), {0, 0}};
    WF_EACH_LANE(4, out.lane[i + 4]);
    if (type == WEFT_F32)
        octet.second = wf_narrow(out, WEFT_F32);
    return octet;
}

WF_FN wf_octet wf_add_octets(wf_octet a, wf_octet b, uint32_t type)
{
    wf_elements out = wf_widen_octet(a, type), with = wf_widen_octet(b, type);
    WF_EACH_LANE(8, wf_sum_f32(out.lane[i], with.lane[i]));
    return wf_narrow_octet(out, type);
}

WF_FN wf_octet wf_scale_octet(wf_octet z, uint32_t scale, wf_octet weights, bool weighted,
                              uint32_t type)
{
    wf_elements out = wf_widen_octet(z, type), by = wf_widen_octet(weights, type);
    WF_EACH_LANE(8, wf_product_f32(out.lane[i], scale));
    if (weighted)
        WF_EACH_LANE(8, wf_product_f32(out.lane[i], by.lane[i]));
    return wf_narrow_octet(out, type);
}

/* Whole rows, of at most WF_SUMS segments in all, whose sums are in `to`. */
typedef struct wf_rows {
    uint64_t to, residual, z, weight;
    uint64_t sums; /* a float for each segment */
    uint32_t segments, hidden, per_element, epsilon, type;
} wf_rows;

WF_FN uint32_t wf_segments_in(uint32_t hidden)
{
    return (hidden + WF_SEGMENT - 1) / WF_SEGMENT;
}

/* A lane's eight elements of a segment: where in its row, where in the rows, and what is left. */
typedef struct wf_octet_spot {
    uint32_t column, at, left;
} wf_octet_spot;

WF_FN wf_octet_spot wf_spot_of(const wf_rows *rows, uint32_t row, uint32_t segment, uint32_t lane,
                               uint32_t type)
{
    const uint32_t size = wf_type_bytes(type), first = segment * WF_SEGMENT + 8 * lane;
    wf_octet_spot spot = {first * size, (row * rows->hidden + first) * size,
                          first < rows->hidden ? (rows->hidden - first) * size : 0};
    return spot;
}

/* One pass over segments `first` to `end`, by a warp, or with `lanes` of 1 by a thread. The first
 * pass adds the residual and sums squares, and the second scales. */
WF_FN void wf_pass_rows(const wf_rows *rows, bool second, uint32_t first, uint32_t end,
                        uint32_t lane, uint32_t lanes, uint32_t type)
{
    const uint32_t each = wf_segments_in(rows->hidden);
    uint32_t *sums = (uint32_t *)rows->sums;
    uint32_t terms[2 * WF_WARP_LANES], *tree = lanes == 1 ? terms : WF_NULL, scale = 0;
    WF_NO_UNROLL
    for (uint32_t index = first; index < end; index++) {
        const uint32_t row = index / each, segment = index % each;
        const bool rescales = second && (index == first || !segment);
        uint32_t sum = 0;
        WF_NO_UNROLL
        for (uint32_t as = lane; as < WF_WARP_LANES && rescales; as += lanes) {
            sum = 0;
            WF_NO_UNROLL
            for (uint32_t i = as; i < each; i += WF_WARP_LANES)
                sum = wf_sum_f32(sum, sums[row * each + i]);
            if (tree)
                tree[as] = sum;
        }
        if (rescales)
            scale = wf_scale_of(wf_sum_warp(sum, tree), rows->per_element, rows->epsilon);
        WF_NO_UNROLL
        for (uint32_t as = lane; as < WF_WARP_LANES; as += lanes) {
            const wf_octet_spot spot = wf_spot_of(rows, row, segment, as, type);
            const uint64_t with = second ? rows->weight : rows->residual;
            const wf_octet other =
                wf_read_octet(with, second ? spot.column : spot.at, spot.left, type);
            wf_octet z = wf_read_octet(second ? rows->z : rows->to, spot.at, spot.left, type);
            if (second)
                z = wf_scale_octet(z, scale, other, with, type);
            else if (with)
                z = wf_add_octets(z, other, type);
            wf_write_octet((second ? rows->to : rows->z) + spot.at, spot.left, type, z);
            sum = wf_sum_squares(wf_widen_octet(z, type), 8);
            if (tree)
                tree[as] = sum;
        }
        sum = second ? 0 : wf_sum_warp(sum, tree);
        if (!second && !lane)
            sums[index] = sum;
    }
}

WF_COLD void wf_pass_by_threads(wf_rows rows, bool second, uint32_t rank, uint32_t size,
                                uint32_t type)
{
    const bool warps = WF_LANES >= WF_WARP_LANES && size >= WF_WARP_LANES;
    const uint32_t lanes = warps ? WF_WARP_LANES : 1, workers = size / lanes, lane = rank % lanes;
    const uint32_t run = (rows.segments + workers - 1) / workers, first = rank / lanes * run;
    const uint32_t end = (uint32_t)wf_least(first + run, rows.segments);
    wf_pass_rows(&rows, second, first, end, lane, lanes, type);
}

#define WF_SEGMENTS_AT_ONCE 4U

/* Whether each warp can hold that many segments of one row of halves. */
WF_FN bool wf_rows_fit_registers(weft_group g, const wf_order *o)
{
    return WF_LANES >= WF_WARP_LANES && wf_is_half(o->type) && g.size % WF_WARP_LANES == 0 &&
           o->hidden % (WF_SEGMENTS_AT_ONCE * WF_SEGMENT) == 0 &&
           o->hidden <= 8 * WF_SEGMENTS_AT_ONCE * g.size &&
           (o->to | o->residual | o->new_residual | o->weight) % 16 == 0;
}

/* A lane's part of a warp's segments: the sums, and the residual. */
typedef struct wf_armful {
    wf_octet sums[WF_SEGMENTS_AT_ONCE], residual[WF_SEGMENTS_AT_ONCE];
} wf_armful;

WF_FN void wf_take_armful(wf_armful *taken, const wf_order *o, uint64_t at)
{
    WF_UNROLL
    for (uint32_t i = 0; i < WF_SEGMENTS_AT_ONCE; i++, at += 2 * (uint64_t)WF_SEGMENT) {
        taken->sums[i].first = wf_read_any(o->to + at, 16);
        if (o->residual)
            taken->residual[i].first = wf_read_passing(o->residual + at);
    }
}

/* Both passes at once, for as many rows as the group holds. The next are read meanwhile. It goes
 * backwards, since the sums that were written last are still in the cache. */
WF_FN void wf_normalize_held(weft_group g, const weft_strand *s, const wf_order *o,
                             wf_stretch stretch, uint32_t type)
{
    const uint32_t lane = g.rank % WF_WARP_LANES,
                   first = g.rank / WF_WARP_LANES * WF_SEGMENTS_AT_ONCE;
    const uint32_t each = o->hidden / WF_SEGMENT, step = 2 * WF_SEGMENT,
                   row_first = first - first % each;
    const uint32_t batch = g.size / WF_WARP_LANES * WF_SEGMENTS_AT_ONCE / each * each * step;
    const uint32_t mine = first * step + 16 * lane, column = mine - row_first * step;
    /* A batch ends `left` bytes into the stretch, and this lane's part begins `back` before that.
     */
    const uint64_t back = mine < batch ? batch - mine : ~(uint64_t)0;
    wf_octet weights[WF_SEGMENTS_AT_ONCE] = {{{0, 0}, {0, 0}}};
    wf_armful next = {{{{0, 0}, {0, 0}}}, {{{0, 0}, {0, 0}}}};
    WF_UNROLL
    for (uint32_t i = 0; i < WF_SEGMENTS_AT_ONCE; i++)
        if (o->weight)
            weights[i].first = wf_read_any(o->weight + (uint32_t)(column + i * step), 16);
    if (back <= stretch.bytes)
        wf_take_armful(&next, o, stretch.start + stretch.bytes - back);
    /* Two lists of sums by turns, so that one sync is enough. */
    WF_NO_UNROLL
    for (uint64_t left = stretch.bytes, turn = 0; left; turn ^= WF_SUMS / 2) {
        uint32_t *sums = (uint32_t *)WF_STATE(s, sums) + turn;
        const uint64_t at = stretch.start + left - back;
        const bool works = back <= left;
        left -= wf_least(left, batch);
        wf_octet z[WF_SEGMENTS_AT_ONCE] = {{{0, 0}, {0, 0}}};
        if (works) {
            WF_UNROLL
            for (uint32_t i = 0; i < WF_SEGMENTS_AT_ONCE; i++)
                z[i] = o->residual ? wf_add_octets(next.sums[i], next.residual[i], type)
                                   : next.sums[i];
            if (back <= left)
                wf_take_armful(&next, o, at - batch);
            WF_UNROLL
            for (uint32_t i = 0; i < WF_SEGMENTS_AT_ONCE; i++) {
                const uint32_t sum =
                    wf_sum_warp(wf_sum_squares(wf_widen_octet(z[i], type), 8), WF_NULL);
                if (!lane)
                    sums[first + i] = sum;
            }
            WF_UNROLL
            for (uint32_t i = 0; i < WF_SEGMENTS_AT_ONCE; i++)
                if (o->new_residual)
                    wf_write_passing(o->new_residual + at + (uint32_t)(i * step), z[i].first);
        }
        weft_group_sync(g);
        if (!works)
            continue;
        uint32_t total = 0;
        WF_NO_UNROLL
        for (uint32_t i = lane; i < each; i += WF_WARP_LANES)
            total = wf_sum_f32(total, sums[row_first + i]);
        const uint32_t scale = wf_scale_of(wf_sum_warp(total, WF_NULL), o->per_element, o->epsilon);
        WF_UNROLL
        for (uint32_t i = 0; i < WF_SEGMENTS_AT_ONCE; i++)
            wf_write_passing(o->to + at + (uint32_t)(i * step),
                             wf_scale_octet(z[i], scale, weights[i], o->weight, type).first);
    }
    weft_group_sync(g);
}

/* Of whole rows. If they take two passes, then in batches that stay in the cache. */
WF_FN void wf_normalize(weft_group g, const weft_strand *s, const wf_order *o, wf_stretch at)
{
    if (wf_rows_fit_registers(g, o)) {
        if (o->type == WEFT_BF16)
            wf_normalize_held(g, s, o, at, WEFT_BF16);
        else
            wf_normalize_held(g, s, o, at, WEFT_F16);
        return;
    }
    const uint64_t row_bytes = (uint64_t)o->hidden * wf_type_bytes(o->type);
    const uint32_t each = wf_segments_in(o->hidden), batch = WF_SUMS / each;
    WF_NO_UNROLL
    for (uint64_t start = at.start, left = at.bytes / row_bytes, here; left;
         left -= here, start += here * row_bytes) {
        here = wf_least(left, batch);
        const wf_rows rows = {o->to + start,
                              o->residual ? o->residual + start : 0,
                              (o->new_residual ? o->new_residual : o->to) + start,
                              o->weight,
                              WF_STATE(s, sums),
                              (uint32_t)here * each,
                              o->hidden,
                              o->per_element,
                              o->epsilon,
                              o->type};
        if (!WF_SIDE)
            s->loops->normalize(&rows);
        WF_NO_UNROLL
        for (uint32_t pass = 0; WF_SIDE && pass < 2; pass++) {
            wf_pass_by_threads(rows, pass, weft_group_rank(g), weft_group_size(g), o->type);
            weft_group_sync(g);
        }
    }
}

#endif
