/* Combines buffers, element by element and in their order, into others. */
#ifndef WEFT_COLLECTIVE_BLEND_H
#define WEFT_COLLECTIVE_BLEND_H

#include "arithmetic.h"
#include "strand.h"

/* `sources` and `targets` are lists of addresses, which may be read a little beyond their ends.
 * A target may be one of the sources. */
typedef struct wf_blend {
    uint64_t sources, source_offset;
    uint64_t targets, target_offset;
    uint64_t bytes;
    uint32_t source_count, target_count;
} wf_blend;

/* The function in a CPU's strand takes this. */
typedef struct wf_typed_blend {
    wf_blend blend;
    uint32_t type, op;
} wf_typed_blend;

WF_FN uint64_t wf_list_entry(uint64_t list, uint32_t index)
{
    return wf_load_own(list + 8 * (uint64_t)index);
}

#define WF_MOST_ABREAST 4U

/* Of the whole units of 16 aligned bytes, a thread takes `abreast` at a time from WF_AT_A_TIME /
 * `abreast` sources. With few blocks, the loads in flight set the rate. */
WF_FN void wf_sum_units(const wf_blend *job, uint32_t rank, uint32_t size, uint32_t abreast,
                        uint32_t type)
{
    const uint64_t end = job->bytes / 16 * 16;
    const uint32_t step = 16 * size, batch = WF_AT_A_TIME / abreast;
    /* Brings the list of targets into the cache while the sources are read. */
    const uint64_t early =
        wf_list_entry(job->targets, 0) & wf_list_entry(job->targets, WF_AT_A_TIME / 2);
    WF_NO_UNROLL
    for (uint64_t at = 16 * (uint64_t)rank; at < end; at += (uint64_t)abreast * step) {
        bool has[WF_MOST_ABREAST];
        WF_UNROLL
        for (uint32_t k = 0; k < abreast; k++)
            has[k] = k == 0 || at + (uint32_t)(k * step) < end;
        wf_elements out;
        WF_EACH_LANE(8, 0x80000000U); /* -0 changes nothing that it is added to */
        wf_elements sums[WF_MOST_ABREAST] = {out, out, out, out};
        WF_NO_UNROLL
        for (uint32_t first = 0; first < job->source_count; first += batch) {
            const uint32_t here = job->source_count - first;
            uint64_t from[WF_AT_A_TIME];
            wf_wide values[WF_AT_A_TIME], none = {0, 0};
            WF_UNROLL
            for (uint32_t i = 0; i < batch; i++)
                from[i] = wf_list_entry(job->sources, first + i) + job->source_offset + at;
            WF_UNROLL
            for (uint32_t i = 0; i < WF_AT_A_TIME; i++)
                values[i] =
                    i / abreast < here && has[i % abreast]
                        ? wf_read_any(from[i / abreast] + (uint32_t)(i % abreast * step), 16)
                        : none;
            values[0].low |= wf_once_loaded(values, WF_AT_A_TIME, from[0] & early);
            WF_UNROLL
            for (uint32_t i = 0; i < WF_AT_A_TIME; i++)
                if (i / abreast < here)
                    sums[i % abreast] =
                        wf_combine(sums[i % abreast], wf_widen(values[i], type), type, WEFT_SUM);
        }
        wf_wide results[WF_MOST_ABREAST];
        WF_UNROLL
        for (uint32_t k = 0; k < abreast; k++)
            results[k] = wf_narrow_floats(sums[k], type);
        WF_NO_UNROLL
        for (uint32_t first = 0; first < job->target_count; first += batch) {
            const uint32_t here = job->target_count - first;
            uint64_t to[WF_AT_A_TIME];
            WF_UNROLL
            for (uint32_t i = 0; i < batch; i++)
                to[i] = wf_list_entry(job->targets, first + i) + job->target_offset + at;
            WF_UNROLL
            for (uint32_t i = 0; i < WF_AT_A_TIME; i++)
                if (i / abreast < here && has[i % abreast])
                    wf_write_any(to[i / abreast] + (uint32_t)(i % abreast * step), 16,
                                 results[i % abreast]);
        }
    }
}

WF_FN void wf_sum_any_units(const wf_blend *job, uint32_t rank, uint32_t size, uint32_t type)
{
    if (job->source_count > WF_AT_A_TIME / 2)
        wf_sum_units(job, rank, size, 1, type);
    else if (job->source_count > WF_AT_A_TIME / WF_MOST_ABREAST)
        wf_sum_units(job, rank, size, 2, type);
    else
        wf_sum_units(job, rank, size, WF_MOST_ABREAST, type);
}

/* Any type, reduction and alignment, from byte `start` on. */
WF_FN void wf_blend_words(const wf_blend *job, uint64_t start, uint32_t rank, uint32_t size,
                          uint32_t type, uint32_t op)
{
    WF_NO_UNROLL
    for (uint64_t at = start + 8 * (uint64_t)rank; at < job->bytes; at += 8 * (uint64_t)size) {
        wf_elements total = {{0}};
        WF_NO_UNROLL
        for (uint32_t source = 0; source < job->source_count;) {
            uint64_t words[WF_BATCH];
            WF_UNROLL
            for (uint32_t i = 0; i < WF_BATCH; i++)
                words[i] = source + i >= job->source_count
                               ? 0
                               : wf_read_unit(wf_list_entry(job->sources, source + i) +
                                                  job->source_offset + at,
                                              job->bytes - at, 8)
                                     .low;
            /* The words move up, so that there is one copy of the arithmetic. */
            WF_NO_UNROLL
            do {
                wf_elements next = wf_total_of(words[0], type);
                total = source ? wf_total_with(total, next, type, op) : next;
                WF_UNROLL
                for (uint32_t i = 1; i < WF_BATCH; i++)
                    words[i - 1] = words[i];
            } while (++source % WF_BATCH && source < job->source_count);
        }
        wf_wide result = {wf_total_word(total, type, op, job->source_count), 0};
        WF_NO_UNROLL
        for (uint32_t i = 0; i < job->target_count; i++)
            wf_write_unit(wf_list_entry(job->targets, i) + job->target_offset + at, job->bytes - at,
                          8, result);
    }
}

/* The type and the reduction are apart, so that a program with one of each gets only its code. */
WF_COLD void wf_blend_by_threads(wf_blend job, bool aligned, uint32_t rank, uint32_t size,
                                 uint32_t type, uint32_t op)
{
    bool usual = aligned && op == WEFT_SUM && (wf_is_half(type) || type == WEFT_F32);
    if (usual && type == WEFT_BF16)
        wf_sum_any_units(&job, rank, size, WEFT_BF16);
    else if (usual && type == WEFT_F16)
        wf_sum_any_units(&job, rank, size, WEFT_F16);
    else if (usual)
        wf_sum_any_units(&job, rank, size, WEFT_F32);
    wf_blend_words(&job, usual ? job.bytes / 16 * 16 : 0, rank, size, type, op);
}

/* `aligned` says that every address is, to 16 bytes. */
WF_FN void wf_blend_group(weft_group g, const weft_strand *s, wf_blend job, bool aligned,
                          uint32_t type, uint32_t op)
{
    if (WF_SIDE) {
        wf_blend_by_threads(job, aligned, g.rank, g.size, type, op);
    } else {
        wf_typed_blend typed = {job, type, op};
        s->loops->blend(&typed);
    }
}

#endif
