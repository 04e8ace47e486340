/* From handles to addresses. Each look-up gives 0 for whatever is not direct or not valid, and has
 * no branch, so that the compiler can lift it out of a loop. */
#ifndef WEFT_KERNEL_REACH_H
#define WEFT_KERNEL_REACH_H

#include "group.h"

#define WF_FIELD(type, field) ((uint64_t)offsetof(type, field))
#define WF_CHANNEL(ch, field) \
    wf_fixed((uint64_t)(ch).table + WF_FIELD(wf_channel_table, field), wf_usable((ch).id))

/* Like &&, but with no branch. */
WF_FN bool wf_both(bool a, bool b)
{
    return (uint32_t)a & (uint32_t)b;
}

/* Not null, of this layout, and for the side that this code runs on. */
WF_FN bool wf_usable(uint64_t id)
{
    const uint32_t shift = WF_ID_LAYOUT_SHIFT - !WF_DRIVES;
    return (id & (WF_ID_OWNER_MASK | WF_ID_NIC)) >> shift ==
           ((uint64_t)WEFT_LAYOUT << WF_ID_LAYOUT_SHIFT | (uint64_t)WF_SIDE << WF_ID_SIDE_SHIFT) >>
               shift;
}

WF_FN bool wf_is_checked(uint64_t id)
{
    return wf_usable(id ^ WF_ID_CHECKED);
}

/* For look-ups that the checker has no part in. */
WF_FN weft_channel wf_unchecked(weft_channel ch)
{
    ch.id &= ~WF_ID_CHECKED;
    return ch;
}

/* For look-ups that the mlx5 route has no part in either. */
WF_FN weft_channel wf_plain(weft_channel ch)
{
    ch.id &= ~(WF_ID_CHECKED | WF_ID_NIC);
    return ch;
}

WF_FN bool wf_is_rank(uint64_t id, int rank)
{
    return (uint32_t)rank < (uint32_t)wf_id_size(id);
}

WF_FN bool wf_reaches(uint64_t id, int rank)
{
    return wf_both(wf_usable(id), wf_is_rank(id, rank));
}

WF_FN bool wf_belongs(weft_channel ch, weft_view view)
{
    return !((ch.id ^ view.id) & WF_ID_OWNER_MASK);
}

WF_FN const wf_channel_table *wf_table(weft_channel ch)
{
    return (const wf_channel_table *)ch.table;
}

WF_FN wf_lane wf_lane_to(weft_channel ch, int peer)
{
    uint64_t at = (uint64_t)ch.table + wf_channel_stride((uint32_t)peer);
    bool ok = wf_reaches(ch.id, peer);
    wf_lane lane = {wf_fixed(at, ok), wf_fixed(at + 8, ok)};
    return lane;
}

WF_FN uint64_t wf_extent_at(weft_view view, int rank)
{
    return (uint64_t)view.table + sizeof(wf_view_table) + (uint32_t)rank * sizeof(wf_extent);
}

/* The address of a rank's copy of the window, for plain loads and stores; or null if it is not
 * mapped here, as by proxy. */
WF_FN void *weft_pointer(weft_view view, int rank)
{
    return (void *)wf_fixed(wf_extent_at(view, rank), wf_reaches(view.id, rank));
}

/* The address of this rank's own copy, which is always mapped. */
WF_FN void *weft_local(weft_view view)
{
    return weft_pointer(view, wf_id_rank(view.id));
}

/* The size of a rank's copy of the window; 0 for a bad rank or handle. */
WF_FN uint64_t weft_bytes(weft_view view, int rank)
{
    return wf_fixed(wf_extent_at(view, rank) + 8, wf_reaches(view.id, rank));
}

/* The window's pad, as a window of its own. */
WF_FN weft_view weft_pad(weft_view view)
{
    uint64_t table = wf_fixed((uint64_t)view.table, wf_usable(view.id));
    /* A pad is aligned, whatever the window is. */
    uint64_t id = view.id & (((uint64_t)1 << WF_ID_SKEW_SHIFT) - 1);
    weft_view pad = {(const void *)table, table ? id : 0};
    return pad;
}

/* Channel `index` of the same set, or the null handle if there is none. */
WF_FN weft_channel weft_channel_at(weft_channel ch, uint32_t index)
{
    uint64_t steps = index - WF_CHANNEL(wf_plain(ch), index);
    uint64_t table = (uint64_t)ch.table + steps * wf_channel_stride((uint64_t)weft_size(ch));
    bool ok = index < WF_CHANNEL(wf_plain(ch), count);
    weft_channel other = {(const void *)(ok ? table : 0), ok ? ch.id : 0};
    return other;
}

/* The number of channels in this one's set. */
WF_FN uint32_t weft_channel_count(weft_channel ch)
{
    return (uint32_t)WF_CHANNEL(wf_plain(ch), count);
}

WF_FN uint64_t wf_places_of(weft_view view)
{
    return wf_fixed((uint64_t)view.table + WF_FIELD(wf_view_table, places), wf_usable(view.id));
}

/* How this channel reaches a rank's copy of the window. */
WF_FN weft_route weft_route_to(weft_channel ch, weft_view view, int peer)
{
    ch = wf_plain(ch);
    if (!wf_reaches(ch.id, peer) || !wf_belongs(ch, view))
        return WEFT_ROUTE_NONE;
    return wf_lane_to(ch, peer).cells && weft_pointer(view, peer) ? WEFT_ROUTE_DIRECT
           : wf_places_of(view)                                   ? WEFT_ROUTE_MLX5
                                                                  : WEFT_ROUTE_PROXY;
}

WF_FN bool wf_is_aligned(weft_ref ref, uint32_t align)
{
    return !((ref.offset | ref.view.id >> WF_ID_SKEW_SHIFT) & (align - 1));
}

/* The address of `bytes` at `ref`, in a copy of `limit` bytes at `base`, if all else is `ok` too.
 */
WF_FN uint64_t wf_reach_from(weft_channel ch, uint64_t base, uint64_t limit, weft_ref ref,
                             uint64_t bytes, uint32_t align, bool ok)
{
    uint64_t end = ref.offset + bytes;
    ok = wf_both(wf_both(ok, wf_belongs(ch, ref.view)),
                 wf_both(end >= bytes, wf_is_aligned(ref, align)));
    return wf_inside(base, ref.offset, end, limit, ok);
}

WF_FN uint64_t wf_reach(weft_channel ch, int rank, weft_ref ref, uint64_t bytes, uint32_t align,
                        bool ok)
{
    return wf_reach_from(ch, (uint64_t)weft_pointer(ref.view, rank), weft_bytes(ref.view, rank),
                         ref, bytes, align, ok);
}

/* The counter that `flags` name, plus one. */
WF_FN uint32_t wf_counter_of(weft_flags flags)
{
    return (uint32_t)(flags >> WF_COUNTER_SHIFT) & WF_COUNTER_MASK;
}

WF_FN weft_flags wf_uncounted(weft_flags flags)
{
    return flags & ~((weft_flags)WF_COUNTER_MASK << WF_COUNTER_SHIFT);
}

/* For the rest of a call that has begun to take effect, and so could not be made again. */
WF_FN weft_flags wf_undated(weft_flags flags)
{
    return flags & (((weft_flags)1 << WF_DEADLINE_SHIFT) - 1);
}

WF_FN bool wf_flags_fit(weft_channel ch, weft_flags flags)
{
    return wf_both(!(flags & WF_FLAGS_UNKNOWN), wf_counter_of(flags) <= WF_CHANNEL(ch, counters));
}

/* As wf_reach, if the flags fit and the peer's lane is direct. */
WF_FN uint64_t wf_reach_direct(weft_channel ch, int peer, weft_ref ref, uint64_t bytes,
                               uint32_t align, weft_flags flags, bool ok)
{
    return wf_gate(wf_reach(ch, peer, ref, bytes, align, wf_both(wf_flags_fit(ch, flags), ok)),
                   wf_lane_to(ch, peer).cells);
}

/* A wait may also depend on WEFT_ANY. */
WF_FN bool wf_may_wait(weft_channel ch, int from, weft_flags flags, bool ok)
{
    bool source = (uint32_t)from + 1 <= (uint32_t)weft_size(ch);
    return wf_both(wf_both(wf_flags_fit(ch, flags), ok), wf_both(wf_usable(ch.id), source));
}

/* Whether this side may do an atomic on the window by itself. */
WF_FN bool wf_is_agent(weft_view view, weft_flags flags)
{
    return !wf_both(view.id & WF_ID_FOREIGN, !(flags & WEFT_SINGLE_WRITER));
}

/* Whether anyone may. */
WF_FN bool wf_has_agent(weft_view view, weft_flags flags)
{
    return !wf_both(view.id & WF_ID_NO_AGENT, !(flags & WEFT_SINGLE_WRITER));
}

WF_FN uint64_t wf_plane_bytes(const wf_channel_table *table)
{
    return (table->signals + table->counters) * WF_LINE_BYTES;
}

WF_FN void wf_add_to_tally(uint64_t tally, uint64_t amount)
{
    wf_add(tally + WF_FIELD(wf_sum, count), 1);
    wf_add(tally + WF_FIELD(wf_sum, amount), amount);
}

WF_FN uint32_t wf_row_of(weft_op op, weft_route route)
{
    return (uint32_t)op * WF_ROUTES + (uint32_t)route;
}

WF_FN uint64_t wf_issued_at(const wf_channel_table *table, uint32_t row)
{
    return table->tallies + WF_FIELD(wf_tallies, issued) + row * sizeof(wf_sum);
}

#endif
