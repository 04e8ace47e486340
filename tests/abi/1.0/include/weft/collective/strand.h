/* A strand's handle, and its share of the scratch window. WEFT_LAYOUT versions this too. */
#ifndef WEFT_COLLECTIVE_STRAND_H
#define WEFT_COLLECTIVE_STRAND_H

#include "../kernel.h"
#include "types.h"

/* The scratch begins with what a set's strands share. */
#define WF_SHARED_SUMS 2048U
typedef struct wf_commons {
    uint64_t failure; /* 0, or the status, and above it the rank to blame */
    uint64_t unused[63];
    uint64_t sums[WF_SHARED_SUMS]; /* packets between the blocks that share a row of a norm */
} wf_commons;

/* Each strand then has this, which only its own group uses. */
#define WF_SUMS 256U
typedef struct wf_strand_state {
    uint64_t calls;
    uint64_t turns;  /* which half of the inbox is next: a bit for each class of peers */
    uint64_t closed; /* the peers have been told of the failure */
    uint64_t norms;  /* equal in all strands between kernels */
    uint64_t target; /* a list of one address, always 0 */
    uint64_t unused[11];
    uint32_t sums[WF_SUMS];
} wf_strand_state;

/* Then come lists, with a word for each rank. */
enum {
    WF_LIST_FROM,      /* its buffers' addresses, if they are mapped */
    WF_LIST_TO,        /* the same */
    WF_LIST_TO_OFFSET, /* in their window */
    WF_LIST_PIECES,    /* where the pieces that are being combined are */
    WF_LIST_STARTS,    /* where its share of an uneven all-to-all goes */
    WF_LIST_FAREWELLS, /* its failure word */
    /* Four words for each rank, out and in. */
    WF_LIST_NOTES,
    WF_LIST_HEARD = 10,
    WF_LISTS = 14
};

/* And then, for each rank: headers, two rows of packets, and two of the inbox; and a spare row. */
#define WF_HEADERS 4U
#define WF_HEADER_BYTES 128U
#define WF_GRAIN 512U

/* A thread's loads in flight. */
#define WF_AT_A_TIME 8U

/* Shares the numbers below `count` among a group's threads, from its first or from its last. */
#define WF_EACH_OF(i, g, count) \
    WF_NO_UNROLL                \
    for (uint32_t i = weft_group_rank(g); (i) < (count); (i) += weft_group_size(g))
#define WF_EACH_FROM_LAST(i, g, count)                                            \
    WF_NO_UNROLL                                                                  \
    for (uint32_t i = weft_group_size(g) - 1 - weft_group_rank(g); (i) < (count); \
         (i) += weft_group_size(g))

WF_FN uint32_t wf_ranks(const weft_strand *s)
{
    return (uint32_t)weft_size(s->ch);
}

WF_FN uint32_t wf_me(const weft_strand *s)
{
    return (uint32_t)weft_rank(s->ch);
}

/* Of the first strand, once it has its channel, its rows and its traits. */
WF_FN void wf_lay_out(weft_strand *s)
{
    const uint64_t ranks = wf_ranks(s);
    s->offset = sizeof(wf_commons);
    s->headers = (uint32_t)wf_round_up(sizeof(wf_strand_state) + ranks * 8 * WF_LISTS, WF_GRAIN);
    s->packets = s->headers + (uint32_t)ranks * WF_HEADERS * WF_HEADER_BYTES;
    s->inbox = s->packets + (uint32_t)ranks * 4 * s->packet_row;
    s->stride = s->inbox + (2 * ranks + 1) * s->row;
}

/* These are offsets in the window. */
WF_FN uint64_t wf_header_offset(const weft_strand *s, uint64_t call, uint32_t sender)
{
    return s->offset +
           (uint32_t)(s->headers +
                      ((uint32_t)call % WF_HEADERS * wf_ranks(s) + sender) * WF_HEADER_BYTES);
}

WF_FN uint64_t wf_packets_offset(const weft_strand *s, uint64_t call, uint32_t sender)
{
    return s->offset +
           (uint32_t)(s->packets + ((uint32_t)call % 2 * wf_ranks(s) + sender) * 2 * s->packet_row);
}

WF_FN uint64_t wf_inbox_offset(const weft_strand *s, uint32_t half, uint32_t sender)
{
    return s->offset + s->inbox + (uint64_t)(half * wf_ranks(s) + sender) * s->row;
}

WF_FN uint64_t wf_spare_offset(const weft_strand *s)
{
    return wf_inbox_offset(s, 2, 0);
}

/* In the depot, a strand has headers and packets as here, the two halves of an inbox, and an
 * outbox. */
#define WF_OUTBOX 2U

WF_FN uint64_t wf_depot_start(const weft_strand *s, uint32_t index)
{
    return index * (s->inbox + 3 * (uint64_t)wf_ranks(s) * s->row);
}

WF_FN uint64_t wf_depot_offset(const weft_strand *s, uint32_t third, uint32_t row)
{
    return wf_depot_start(s, s->index) + s->inbox + (uint64_t)(third * wf_ranks(s) + row) * s->row;
}

/* The place in the depot that stands for a header's or a packet's in the scratch. */
WF_FN weft_ref wf_in_depot(const weft_strand *s, uint64_t offset)
{
    return weft_at(s->depot, offset - s->offset + wf_depot_start(s, s->index));
}

/* And these are addresses on this rank. */
#define WF_STATE(s, field) ((s)->base + (s)->offset + WF_FIELD(wf_strand_state, field))

WF_FN uint64_t wf_list(const weft_strand *s, uint32_t list, uint32_t word)
{
    return s->base + s->offset + sizeof(wf_strand_state) +
           8 * (uint64_t)(list * wf_ranks(s) + word);
}

/* Whether data for that rank's copy of a window goes through a pointer. */
WF_FN bool wf_is_beside(weft_channel ch, uint32_t traits, weft_view view, uint32_t rank)
{
    return !(traits & WF_FAR) ||
           (!(ch.id & WF_ID_CHECKED) && weft_route_to(ch, view, (int)rank) == WEFT_ROUTE_DIRECT);
}

WF_COLD void wf_note_slowly(weft_channel ch, weft_op op, uint32_t peer, uint64_t bytes,
                            const char *site)
{
    const wf_call call = wf_call_at(op, ch, (int)peer, wf_nowhere(0), bytes, 0, site);
    wf_observe_call(&call, WEFT_ROUTE_DIRECT, 0);
}

/* What goes through a pointer counts in the statistics and the timeline as the operation would. */
WF_FN void wf_note_move(weft_group g, weft_channel ch, weft_op op, uint32_t peer, uint64_t bytes,
                        const char *site)
{
    if (WF_UNLIKELY(ch.id & WF_ID_OBSERVED) && bytes && (int)peer != weft_rank(ch) && wf_leads(g))
        wf_note_slowly(ch, op, peer, bytes, site);
}

/* The number of strands in this one's set. */
WF_FN uint32_t weft_strand_count(weft_strand strand)
{
    return strand.count;
}

/* The strand's channel, for weft_rank and weft_size. Its signals are the collectives' own. */
WF_FN weft_channel weft_strand_channel(weft_strand strand)
{
    return strand.ch;
}

/* Strand `index` of the same set, or the null handle if there is none. */
WF_FN weft_strand weft_strand_at(weft_strand strand, uint32_t index)
{
    uint64_t steps = (uint64_t)index - strand.index;
    uint64_t table = (uint64_t)strand.ch.table + steps * wf_channel_stride(wf_ranks(&strand));
    strand.ch.table = (const void *)table;
    strand.ch.id = index < strand.count ? strand.ch.id : 0;
    strand.offset += steps * strand.stride;
    strand.index = index;
    return strand;
}

/* The same strand, for calls whose `to` and `from` lie in these windows, where peers then reach
 * them without a copy. Either view may be the null handle. */
WF_FN weft_strand weft_strand_with(weft_strand strand, weft_view to, weft_view from)
{
    strand.to = to;
    strand.from = from;
    return strand;
}

#endif
