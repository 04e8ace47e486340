/* A group's copy of any size and alignment. */
#ifndef WEFT_KERNEL_COPY_H
#define WEFT_KERNEL_COPY_H

#include "group.h"

#if WF_SIDE

/* A thread's loads in flight. With few blocks, these and not the bandwidth set the rate. */
#define WF_IN_FLIGHT 8

/* Copies the whole units in `bytes`. Each run of `lanes` threads takes a tile at a time, so that a
 * thread's accesses differ by constants, and need no registers for their addresses. */
WF_FN void wf_copy_tiles(uint32_t rank, uint32_t size, uint64_t to, uint64_t from, uint64_t bytes,
                         uint32_t unit, uint32_t lanes)
{
    const uint32_t row = lanes * unit, tile = WF_IN_FLIGHT * row, stride = size / lanes * tile;
    if (rank >= size / lanes * lanes)
        return;
    uint32_t first = rank / lanes * tile + rank % lanes * unit;
    int64_t left = (int64_t)(bytes / unit * unit - first);
    to += first;
    from += first;
    WF_NO_UNROLL
    for (; left > 0; left -= stride, to += stride, from += stride) {
        uint32_t here = left < tile ? (uint32_t)left : tile;
        wf_wide values[WF_IN_FLIGHT];
        WF_UNROLL
        for (uint32_t i = 0; i < WF_IN_FLIGHT; i++) {
            wf_wide none = {0, 0};
            if (WF_BRANCHES_AROUND_READS)
                values[i] = wf_read(from + (i * row < here ? i * row : 0), unit);
            else
                values[i] = i * row < here ? wf_read(from + (uint32_t)(i * row), unit) : none;
        }
        WF_UNROLL
        for (uint32_t i = 0; i < WF_IN_FLIGHT; i++)
            if (i * row < here)
                wf_write(to + (uint32_t)(i * row), unit, values[i]);
    }
}

WF_FN void wf_copy_edge(uint32_t rank, uint32_t size, uint64_t to, uint64_t from, uint32_t bytes)
{
    WF_NO_UNROLL
    for (uint32_t i = rank; i < bytes; i += size)
        wf_write(to + i, 1, wf_read(from + i, 1));
}

/* Moves 16, 4 or 1 bytes at a time: the most to which both addresses can be aligned at once. */
WF_COLD void wf_copy_any(uint32_t rank, uint32_t size, uint64_t to, uint64_t from, uint64_t bytes)
{
    uint32_t skew = (uint32_t)(to ^ from), unit = skew % 16 == 0 ? 16 : skew % 4 == 0 ? 4 : 1;
    uint32_t head = (0 - (uint32_t)to) & (unit - 1);
    head = head < bytes ? head : (uint32_t)bytes;
    wf_copy_edge(rank, size, to, from, head);
    to += head;
    from += head;
    bytes -= head;
    uint32_t tail = (uint32_t)bytes & (unit - 1);
    wf_copy_edge(rank, size, to + bytes - tail, from + bytes - tail, tail);
    /* Only the usual case gets a copy of the loop for each width of tile. */
    uint32_t lanes = size < WF_LANES ? 1 : WF_LANES;
    if (unit == 16 && lanes == 1)
        wf_copy_tiles(rank, size, to, from, bytes, 16, 1);
    else if (unit == 16)
        wf_copy_tiles(rank, size, to, from, bytes, 16, WF_LANES);
    else if (unit == 4)
        wf_copy_tiles(rank, size, to, from, bytes, 4, lanes);
    else
        wf_copy_tiles(rank, size, to, from, bytes, 1, lanes);
}

/* Copies a unit a thread, if that covers it. */
WF_FN bool wf_copy_short(weft_group g, uint64_t to, uint64_t from, uint64_t bytes, uint32_t unit)
{
    if ((to | from | bytes) % unit || bytes > (uint32_t)(g.size * unit))
        return false;
    uint32_t mine = g.rank * unit;
    if (mine < bytes)
        wf_write(to + mine, unit, wf_read(from + mine, unit));
    return true;
}

WF_FN void wf_copy(weft_group g, uint64_t to, uint64_t from, uint64_t bytes)
{
    if (WF_UNLIKELY(!wf_copy_short(g, to, from, bytes, 8) &&
                    !wf_copy_short(g, to, from, bytes, 16)))
        wf_copy_any(g.rank, g.size, to, from, bytes);
}

#else

WF_FN void wf_copy(weft_group g, uint64_t to, uint64_t from, uint64_t bytes)
{
    (void)g;
    WF_MEMMOVE((void *)to, (const void *)from, bytes);
}

#endif

WF_FN bool wf_is_natural(uint64_t at, uint32_t bytes)
{
    return !(bytes & (bytes - 1)) && !(at & (bytes - 1));
}

/* A value's low bytes, little-endian: one access if they are naturally aligned. */
WF_FN void wf_store_value(uint64_t at, uint32_t bytes, uint64_t value)
{
    if (WF_LIKELY(wf_is_natural(at, bytes))) {
        wf_store_small(at, bytes, value);
        return;
    }
    WF_NO_UNROLL
    for (uint32_t i = 0; i < bytes; i++)
        wf_store_small(at + i, 1, value >> 8 * i);
}

WF_FN uint64_t wf_load_value(uint64_t at, uint32_t bytes)
{
    if (WF_LIKELY(wf_is_natural(at, bytes)))
        return wf_acquire_small(at, bytes);
    uint64_t value = 0;
    WF_NO_UNROLL
    for (uint32_t i = 0; i < bytes; i++)
        value |= wf_acquire_small(at + i, 1) << 8 * i;
    return value;
}

#endif
