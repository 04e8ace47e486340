/* Collectives, for the host and for kernels.
 *
 * In a kernel, or a CPU thread, one group of each rank makes the call on the strand of the same
 * index. The conventions of <weft/kernel.h> hold: flags are an optional last argument.
 * A call returns once `to` is filled and `from` may be reused. `count` is in elements.
 */
#ifndef WEFT_COLLECTIVES_H
#define WEFT_COLLECTIVES_H

#include "collective/combine.h"
#include "collective/run.h"
#include "kernel.h"

#if !defined(__CUDACC_RTC__)
#include "collective/host.h"
#endif

/* Handles: weft_strand_at(strand, index), weft_strand_count(strand), weft_strand_channel(strand),
 * weft_strand_with(strand, to_view, from_view) for buffers in windows, and
 * weft_router_parts(router). */

/* (g, strand, to, from, count, weft_type, weft_reduction): `to` may be `from`. */
#define weft_all_reduce(g, strand, to, from, count, type, ...) \
    wf_reducing(WEFT_ALL_REDUCE, g, strand, to, from, count, type, 0, WF_TAIL(__VA_ARGS__))
/* The same: `from` has `count` for each rank, and `to` may be this rank's share of it. */
#define weft_reduce_scatter(g, strand, to, from, count, type, ...) \
    wf_reducing(WEFT_REDUCE_SCATTER, g, strand, to, from, count, type, 0, WF_TAIL(__VA_ARGS__))
/* (g, strand, to, from, count, type, op, root): only the root needs `to`. */
#define weft_reduce(g, strand, to, from, count, type, op, ...) \
    wf_rooted(WEFT_REDUCE, g, strand, to, from, count, type, op, WF_TAIL(__VA_ARGS__))
/* (g, strand, to, from, count, type): `to` has `count` for each rank; `from` may be this rank's. */
#define weft_all_gather(g, strand, to, from, count, ...) \
    wf_moving(WEFT_ALL_GATHER, g, strand, to, from, count, WF_TAIL(__VA_ARGS__))
/* (g, strand, to, from, count, type, root): only the root needs `from`, which may be `to`. */
#define weft_broadcast(g, strand, to, from, count, type, ...) \
    wf_rooted(WEFT_BROADCAST, g, strand, to, from, count, type, WEFT_SUM, WF_TAIL(__VA_ARGS__))
/* (g, strand, to, from, count, type): both have `count` for each rank, and may be the same. */
#define weft_all_to_all(g, strand, to, from, count, ...) \
    wf_moving(WEFT_ALL_TO_ALL, g, strand, to, from, count, WF_TAIL(__VA_ARGS__))
/* (g, strand, to, from, weft_shares, type): `to` and `from` must not overlap. */
#define weft_all_to_all_v(g, strand, to, from, shares, ...) \
    wf_all_to_all_v(g, strand, to, from, shares, WF_TAIL(__VA_ARGS__))
/* (g, strand, weft_norm) */
#define weft_all_reduce_norm(g, strand, ...) wf_all_reduce_norm(g, strand, WF_TAIL(__VA_ARGS__))

/* A mixture of experts. Each part of the router is one group's, and all parts must be running or
 * done when a receive waits. Otherwise they are as the host's calls. */
/* (g, router, part, rows, scales, choices, count) */
#define weft_dispatch_send(g, router, part, rows, scales, choices, ...) \
    wf_dispatch_send(g, router, part, rows, scales, choices, WF_TAIL(__VA_ARGS__))
/* (g, router, part, weft_arrivals) */
#define weft_dispatch_receive(g, router, part, ...) \
    wf_dispatch_receive(g, router, part, WF_TAIL(__VA_ARGS__))
/* (g, router, part, rows) */
#define weft_combine_send(g, router, part, ...) \
    wf_combine_send(g, router, part, WF_TAIL(__VA_ARGS__))
/* (g, router, part, to, weights) */
#define weft_combine_receive(g, router, part, to, ...) \
    wf_combine_receive(g, router, part, to, WF_TAIL(__VA_ARGS__))

#endif
