/* Moves a multicast operation's data: through the switch, or through each rank's own address. */
#ifndef WEFT_KERNEL_SWEEP_H
#define WEFT_KERNEL_SWEEP_H

#include "copy.h"
#include "element.h"
#include "packet.h"

/* A thread's loads in flight. */
#define WF_BATCH 4U

/* A place in every rank's copy of a window, and what is done there. */
typedef struct wf_span {
    uint64_t extents;
    uint64_t offset;
    uint64_t through; /* the switch's address for offset 0, if it does the work */
    uint32_t ranks;
    uint32_t type, op;
    uint32_t phase; /* the low bits of the place's address */
    uint32_t unit;  /* the widest access; all ranks' addresses are equal modulo this */
} wf_span;

WF_FN bool wf_switch_has(weft_op kind, uint32_t type, uint32_t op)
{
    if (kind == WEFT_OP_MULTICAST_STORE || !wf_is_float(type))
        return WF_MULTIMEM;
    bool loads = kind == WEFT_OP_MULTICAST_LOAD_REDUCE;
    if (wf_type_bytes(type) == 1)
        return loads && WF_MULTIMEM_F8;
    return WF_MULTIMEM && (op == WEFT_SUM || (loads && wf_type_bytes(type) == 2));
}

WF_FN uint32_t wf_widest(weft_op kind, bool switched, uint32_t type, uint32_t op)
{
    if (kind == WEFT_OP_MULTICAST_STORE)
        return 16;
    if (switched)
        return wf_is_float(type) && type != WEFT_F64 ? 16 : wf_type_bytes(type);
    if (kind == WEFT_OP_MULTICAST_REDUCE)
        return wf_is_native(type, op) ? wf_type_bytes(type) : wf_atomic_bytes(type);
    return wf_type_bytes(type) == 1 ? WF_ELEMENTS : 16;
}

WF_FN uint32_t wf_lowest_bit(uint32_t bits)
{
    return bits & (0 - bits);
}

/* The widest aligned access at `phase`, of at most `left` bytes. */
WF_FN uint32_t wf_unit_at(uint32_t phase, uint32_t most, uint64_t left)
{
    uint32_t unit = wf_lowest_bit(phase | most);
    WF_NO_UNROLL
    while (unit > left)
        unit /= 2;
    return unit;
}

/* 1, 2, 4, 8 or 16 bytes at any address. In words, so that a local variable can stay in registers.
 */
WF_FN wf_wide wf_take_words(const char *data, uint32_t bytes)
{
    wf_wide value = {wf_pair(wf_pack(data, bytes), bytes > 4 ? wf_pack(data + 4, 4) : 0),
                     bytes > 8 ? wf_pair(wf_pack(data + 8, 4), wf_pack(data + 12, 4)) : 0};
    return value;
}

WF_FN void wf_give_words(char *data, uint32_t bytes, wf_wide value)
{
    WF_UNROLL
    for (uint32_t at = 0; at < 16; at += 4)
        if (at < bytes)
            wf_unpack(data + at, at ? 4 : bytes, wf_word_of(value, at / 4));
}

/* The same, in one access. More than 4 bytes must be aligned. */
WF_FN wf_wide wf_take(const char *data, uint32_t bytes)
{
    wf_wide value = {0, 0};
    if (bytes == 16)
        WF_MEMCPY(&value, WF_ALIGNED(data, 16), 16);
    else if (bytes == 8)
        WF_MEMCPY(&value.low, WF_ALIGNED(data, 8), 8);
    else
        value.low = wf_pack(data, bytes);
    return value;
}

WF_FN void wf_give(char *data, uint32_t bytes, wf_wide value)
{
    if (bytes == 16)
        WF_MEMCPY(WF_ALIGNED(data, 16), &value, 16);
    else if (bytes == 8)
        WF_MEMCPY(WF_ALIGNED(data, 8), &value.low, 8);
    else
        wf_unpack(data, bytes, (uint32_t)value.low);
}

WF_FN uint64_t wf_base_of(const wf_span *span, uint32_t rank)
{
    return wf_fixed(span->extents + rank * sizeof(wf_extent), true);
}

/* The first words of some wf_extent or wf_lane entries in a row, or 0 beyond the last rank. After a
 * wait the cache is empty, so they are read together. */
typedef struct wf_bases {
    uint64_t of[WF_BATCH];
} wf_bases;

WF_FN wf_bases wf_bases_from(uint64_t entries, uint32_t first, uint32_t ranks)
{
    wf_bases bases;
    WF_UNROLL
    for (uint32_t i = 0; i < WF_BATCH; i++)
        bases.of[i] =
            wf_fixed(entries + (first + (uint64_t)i) * sizeof(wf_extent), first + i < ranks);
    return bases;
}

WF_FN void wf_scatter(const wf_span *span, uint64_t offset, uint32_t bytes, wf_wide value)
{
    WF_NO_UNROLL
    for (uint32_t first = 0; first < span->ranks; first += WF_BATCH) {
        wf_bases bases = wf_bases_from(span->extents, first, span->ranks);
        WF_UNROLL
        for (uint32_t i = 0; i < WF_BATCH; i++)
            if (first + i < span->ranks)
                wf_write(bases.of[i] + offset, bytes, value);
    }
}

/* In the order of the ranks, so that all of them get the same bits. */
WF_FN wf_wide wf_gather(const wf_span *span, uint64_t offset, uint32_t bytes)
{
    wf_elements result = {{0}};
    WF_NO_UNROLL
    for (uint32_t rank = 0; rank < span->ranks;) {
        wf_bases bases = wf_bases_from(span->extents, rank, span->ranks);
        wf_wide values[WF_BATCH], none = {0, 0};
        WF_UNROLL
        for (uint32_t i = 0; i < WF_BATCH; i++)
            values[i] = rank + i < span->ranks ? wf_read(bases.of[i] + offset, bytes) : none;
        /* The values move up, so that there is one copy of the arithmetic, and no array in memory.
         */
        WF_NO_UNROLL
        do {
            wf_elements next = wf_widen(values[0], span->type);
            result = rank ? wf_combine(result, next, span->type, span->op) : next;
            WF_UNROLL
            for (uint32_t i = 1; i < WF_BATCH; i++)
                values[i - 1] = values[i];
        } while (++rank % WF_BATCH && rank < span->ranks);
    }
    return wf_narrow(result, span->type);
}

/* One access to each rank. Returns what it loaded. */
WF_FN wf_wide wf_software_access(weft_op kind, const wf_span *span, uint64_t offset, uint32_t bytes,
                                 wf_wide value)
{
    if (kind == WEFT_OP_MULTICAST_LOAD_REDUCE)
        return wf_gather(span, offset, bytes);
    if (kind == WEFT_OP_MULTICAST_STORE)
        wf_scatter(span, offset, bytes, value);
    WF_NO_UNROLL
    for (uint32_t rank = 0; kind == WEFT_OP_MULTICAST_REDUCE && rank < span->ranks; rank++)
        wf_combine_at(wf_base_of(span, rank) + offset, bytes, span->type, span->op, value.low);
    return value;
}

/* One access through the switch. Returns what it loaded. */
WF_FN wf_wide wf_switch_access(weft_op kind, uint64_t at, uint32_t bytes, uint32_t type,
                               uint32_t op, wf_wide value)
{
    if (kind == WEFT_OP_MULTICAST_LOAD_REDUCE)
        return wf_multimem_load(at, bytes, type, op);
    if (kind == WEFT_OP_MULTICAST_STORE)
        wf_multimem_store(at, bytes, value);
    else
        wf_multimem_reduce(at, bytes, type, op, value);
    return value;
}

/* Evaluates it for those units of a batch that are there. Unit `i` lies `ahead` of the first.
 */
#define WF_EACH_UNIT(expression)                                          \
    do {                                                                  \
        WF_UNROLL                                                         \
        for (uint32_t i = 0, ahead = 0; i < WF_BATCH; i++, ahead += step) \
            if (ahead < here)                                             \
                (expression);                                             \
    } while (0)

/* A store, or anything by the switch, of the units that lie `step` apart within `left` bytes. */
WF_FN void wf_run_batches(weft_op kind, const wf_span *span, bool switched, uint64_t offset,
                          char *data, int64_t left, uint32_t unit, uint32_t step)
{
    const uint32_t stride = WF_BATCH * step;
    WF_NO_UNROLL
    for (; left > 0; left -= stride, offset += stride, data += stride) {
        uint32_t here = left < stride ? (uint32_t)left : stride;
        wf_wide values[WF_BATCH] = {{0, 0}};
        if (kind != WEFT_OP_MULTICAST_LOAD_REDUCE)
            WF_EACH_UNIT(values[i] = wf_take(data + ahead, unit));
        if (switched)
            WF_EACH_UNIT(values[i] = wf_switch_access(kind, span->through + offset + ahead, unit,
                                                      span->type, span->op, values[i]));
        if (kind == WEFT_OP_MULTICAST_LOAD_REDUCE)
            WF_EACH_UNIT(wf_give(data + ahead, unit, values[i]));
        WF_NO_UNROLL
        for (uint32_t rank = 0; !switched && rank < span->ranks; rank++) {
            uint64_t to = wf_base_of(span, rank) + offset;
            WF_EACH_UNIT(wf_write(to + ahead, unit, values[i]));
        }
    }
}

/* The same for a reduction in software. */
WF_FN void wf_run_singly(weft_op kind, const wf_span *span, uint64_t offset, char *data,
                         int64_t left, uint32_t unit, uint32_t step)
{
    WF_NO_UNROLL
    for (; left > 0; left -= step, offset += step, data += step) {
        wf_wide none = {0, 0};
        if (kind == WEFT_OP_MULTICAST_LOAD_REDUCE)
            wf_give(data, unit, wf_software_access(kind, span, offset, unit, none));
        else
            wf_software_access(kind, span, offset, unit, wf_take(data, unit));
    }
}

/* What thread `rank` of `size` has yet to do. */
typedef struct wf_chore {
    wf_span span;
    char *data;
    uint64_t bytes;
    uint32_t rank, size;
} wf_chore;

/* Ever wider pieces up to a boundary, a run of whole units, and ever narrower pieces. The switch
 * takes nothing under 4 bytes. */
WF_FN void wf_sweep(weft_op kind, wf_chore *chore, uint32_t type, uint32_t op)
{
    WF_NO_UNROLL
    while (chore->data && chore->bytes) {
        wf_span span = chore->span;
        span.type = type;
        span.op = op;
        uint32_t skew = (uint32_t)(uintptr_t)chore->data ^ span.phase;
        uint32_t most = wf_lowest_bit(span.unit | (skew % 4 ? 4 : skew));
        uint32_t unit = wf_unit_at(span.phase, most, chore->bytes), mine = chore->rank * unit;
        uint64_t run = unit == most ? chore->bytes & (0 - (uint64_t)unit) : unit;
        uint64_t offset = span.offset + mine;
        char *data = chore->data + mine;
        int64_t left = (int64_t)(run - mine);
        chore->span.offset += run;
        chore->span.phase += (uint32_t)run;
        chore->data += run;
        chore->bytes -= run;
        bool switched = WF_MULTIMEM && span.through && unit >= 4;
        /* Only the usual store gets a copy of the loop for its width. */
        if (kind == WEFT_OP_MULTICAST_STORE && unit == 16)
            wf_run_batches(kind, &span, switched, offset, data, left, 16, chore->size * 16);
        else if (kind == WEFT_OP_MULTICAST_STORE || switched)
            wf_run_batches(kind, &span, switched, offset, data, left, unit, chore->size * unit);
        else
            wf_run_singly(kind, &span, offset, data, left, unit, chore->size * unit);
    }
}

WF_COLD_BY_VALUE void wf_sweep_store(wf_chore chore)
{
    if (WF_SIDE)
        wf_sweep(WEFT_OP_MULTICAST_STORE, &chore, WF_RAW, WEFT_SUM);
    for (uint32_t to = 0; !WF_SIDE && chore.bytes && to < chore.span.ranks; to++)
        wf_copy(weft_thread(), wf_base_of(&chore.span, to) + chore.span.offset,
                (uint64_t)chore.data, chore.bytes);
}

/* These two need their registers for the elements, so the chore stays in memory. The type and the
 * reduction do not, so that a program that uses only one of each gets only its code. */
WF_COLD void wf_sweep_reduce(wf_chore *chore, uint32_t type, uint32_t op)
{
    wf_sweep(WEFT_OP_MULTICAST_REDUCE, chore, type, op);
}

WF_COLD void wf_sweep_load(wf_chore *chore, uint32_t type, uint32_t op)
{
    /* A GPU hides the tests of the type behind its loads. A CPU needs a loop without them. */
    if (!WF_SIDE && op == WEFT_SUM && type == WEFT_F32)
        wf_sweep(WEFT_OP_MULTICAST_LOAD_REDUCE, chore, WEFT_F32, WEFT_SUM);
    else if (!WF_SIDE && op == WEFT_SUM && type == WEFT_BF16)
        wf_sweep(WEFT_OP_MULTICAST_LOAD_REDUCE, chore, WEFT_BF16, WEFT_SUM);
    else
        wf_sweep(WEFT_OP_MULTICAST_LOAD_REDUCE, chore, type, op);
}

WF_FN void wf_sweep_group(weft_op kind, weft_group g, wf_span span, char *data, uint64_t bytes)
{
    wf_chore chore = {span, data, bytes, weft_group_rank(g), weft_group_size(g)};
    if (kind == WEFT_OP_MULTICAST_STORE)
        wf_sweep_store(chore);
    else if (kind == WEFT_OP_MULTICAST_REDUCE)
        wf_sweep_reduce(&chore, span.type, span.op);
    else
        wf_sweep_load(&chore, span.type, span.op);
}

/* Moves `value` down by 1, 2, 4 or 8 bytes, and puts the low bytes of `piece` on top. */
WF_FN wf_wide wf_shift_in(wf_wide value, uint32_t bytes, uint64_t piece)
{
    uint32_t bits = 8 * bytes;
    wf_wide moved = {value.low >> 1 >> (bits - 1) | value.high << (64 - bits),
                     value.high >> 1 >> (bits - 1) | piece << (64 - bits)};
    return moved;
}

/* A lone thread's 1, 2, 4, 8 or 16 bytes, in pieces that pass through registers. It is
 * inline, so it takes only the registers and the code that the caller's type and reduction need. */
WF_FN wf_wide wf_sweep_held(weft_op kind, wf_span span, uint32_t bytes, wf_wide value)
{
    if (WF_LIKELY(wf_lowest_bit(span.phase | span.unit | bytes) == bytes) &&
        kind != WEFT_OP_MULTICAST_REDUCE)
        return wf_software_access(kind, &span, span.offset, bytes, value);
    /* The pieces that are loaded go in at the top, and are all the way down after 16 bytes. */
    WF_NO_UNROLL
    for (uint32_t done = 0, unit; done < 16; done += unit) {
        unit = wf_unit_at(span.phase + done, span.unit | 8, (done < bytes ? bytes : 16) - done);
        wf_wide piece = {value.low & ~(uint64_t)0 >> (64 - 8 * unit), 0};
        if (done < bytes && WF_MULTIMEM && span.through && unit >= 4)
            piece = wf_switch_access(kind, span.through + span.offset + done, unit == 4 ? 4 : 8,
                                     span.type, span.op, piece);
        else if (done < bytes)
            piece = wf_software_access(kind, &span, span.offset + done, unit, piece);
        value = wf_shift_in(value, unit, piece.low);
    }
    return value;
}

#endif
