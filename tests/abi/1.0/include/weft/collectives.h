/* Collectives, for the host and for kernels.
 *
 * In a kernel, or a CPU thread, one group of each rank makes the call on the strand of the same
 * index. The conventions of <weft/kernel.h> hold. A call returns once `to` is filled and `from` may
 * be reused, and the next needs no barrier. `count` is in elements. Buffers are any memory that the
 * side reaches, and may overlap only as the call says. After any failure but a bad argument, every
 * later call on the set fails too.
 *
 * This header also gives weft_strand_at, weft_strand_count, weft_strand_channel, weft_strand_with
 * and weft_router_parts. */
#ifndef WEFT_COLLECTIVES_H
#define WEFT_COLLECTIVES_H

#include "collective/combine.h"
#include "collective/run.h"
#include "kernel.h"

#if !defined(__CUDACC_RTC__)
#include "collective/host.h"
#endif

/* ---- Calls ---- */

/* weft_status weft_all_reduce(weft_group g, weft_strand strand, void *to, const void *from,
 *                             uint64_t count, weft_type type, weft_reduction op,
 *                             weft_flags flags = 0);
 * Combines all ranks' `from`, element by element, into every rank's `to`, which may be `from`. */
#define weft_all_reduce(g, strand, to, from, count, type, ...) \
    wf_reducing(WEFT_ALL_REDUCE, g, strand, to, from, count, type, 0, WF_TAIL(__VA_ARGS__))
/* weft_status weft_reduce_scatter(weft_group g, weft_strand strand, void *to, const void *from,
 *                                 uint64_t count, weft_type type, weft_reduction op,
 *                                 weft_flags flags = 0);
 * Combines all ranks' `from`, which has a share of `count` elements for each rank, and gives each
 * rank its share in `to`. `to` may be this rank's share of `from`. */
#define weft_reduce_scatter(g, strand, to, from, count, type, ...) \
    wf_reducing(WEFT_REDUCE_SCATTER, g, strand, to, from, count, type, 0, WF_TAIL(__VA_ARGS__))
/* weft_status weft_reduce(weft_group g, weft_strand strand, void *to, const void *from,
 *                         uint64_t count, weft_type type, weft_reduction op, int root,
 *                         weft_flags flags = 0);
 * Combines all ranks' `from` into the root's `to`, which may be `from`. Only the root needs
 * `to`. */
#define weft_reduce(g, strand, to, from, count, type, op, ...) \
    wf_rooted(WEFT_REDUCE, g, strand, to, from, count, type, op, WF_TAIL(__VA_ARGS__))
/* weft_status weft_all_gather(weft_group g, weft_strand strand, void *to, const void *from,
 *                             uint64_t count, weft_type type, weft_flags flags = 0);
 * Gathers `count` elements from each rank into every rank's `to`, in rank order. `from` may be this
 * rank's share of `to`. */
#define weft_all_gather(g, strand, to, from, count, ...) \
    wf_moving(WEFT_ALL_GATHER, g, strand, to, from, count, WF_TAIL(__VA_ARGS__))
/* weft_status weft_broadcast(weft_group g, weft_strand strand, void *to, const void *from,
 *                            uint64_t count, weft_type type, int root, weft_flags flags = 0);
 * Copies the root's `from` to every rank's `to`. Only the root needs `from`, which may be `to`. */
#define weft_broadcast(g, strand, to, from, count, type, ...) \
    wf_rooted(WEFT_BROADCAST, g, strand, to, from, count, type, WEFT_SUM, WF_TAIL(__VA_ARGS__))
/* weft_status weft_all_to_all(weft_group g, weft_strand strand, void *to, const void *from,
 *                             uint64_t count, weft_type type, weft_flags flags = 0);
 * Sends each rank its share of `from`, and fills `to` with each rank's share for this one. Both
 * have `count` elements for each rank, in rank order, and they may be the same. */
#define weft_all_to_all(g, strand, to, from, count, ...) \
    wf_moving(WEFT_ALL_TO_ALL, g, strand, to, from, count, WF_TAIL(__VA_ARGS__))
/* weft_status weft_all_to_all_v(weft_group g, weft_strand strand, void *to, const void *from,
 *                               weft_shares shares, weft_type type, weft_flags flags = 0);
 * An all-to-all with shares of different sizes, which arrive in `to` one after another, by rank.
 * `to` and `from` must not overlap. */
#define weft_all_to_all_v(g, strand, to, from, shares, ...) \
    wf_all_to_all_v(g, strand, to, from, shares, WF_TAIL(__VA_ARGS__))
/* weft_status weft_all_reduce_norm(weft_group g, weft_strand strand, weft_norm norm,
 *                                  weft_flags flags = 0);
 * Sums over all ranks, adds a residual and applies RMSNorm, as weft_norm describes. */
#define weft_all_reduce_norm(g, strand, ...) wf_all_reduce_norm(g, strand, WF_TAIL(__VA_ARGS__))

/* ---- A mixture of experts ---- */

/* One group makes each call for each `part` below weft_router_parts, and all pass the same other
 * arguments. The sends of all parts must be running or done when a receive waits. Its result is
 * whole once every part has received. */

/* weft_status weft_dispatch_send(weft_group g, weft_router router, uint32_t part, const void *rows,
 *                                const float *scales, const void *choices, uint32_t count,
 *                                weft_flags flags = 0);
 * One part of weft_host_dispatch_send, which sends tokens to the ranks of their experts. */
#define weft_dispatch_send(g, router, part, rows, scales, choices, ...) \
    wf_dispatch_send(g, router, part, rows, scales, choices, WF_TAIL(__VA_ARGS__))
/* weft_status weft_dispatch_receive(weft_group g, weft_router router, uint32_t part,
 *                                   weft_arrivals arrivals, weft_flags flags = 0);
 * One part of weft_host_dispatch_receive, which waits for the rows of this rank's experts. */
#define weft_dispatch_receive(g, router, part, ...) \
    wf_dispatch_receive(g, router, part, WF_TAIL(__VA_ARGS__))
/* weft_status weft_combine_send(weft_group g, weft_router router, uint32_t part, const void *rows,
 *                               weft_flags flags = 0);
 * One part of weft_host_combine_send, which sends the experts' outputs back. */
#define weft_combine_send(g, router, part, ...) \
    wf_combine_send(g, router, part, WF_TAIL(__VA_ARGS__))
/* weft_status weft_combine_receive(weft_group g, weft_router router, uint32_t part, void *to,
 *                                  const float *weights, weft_flags flags = 0);
 * One part of weft_host_combine_receive, which waits for them and sums them for each token. */
#define weft_combine_receive(g, router, part, to, ...) \
    wf_combine_receive(g, router, part, to, WF_TAIL(__VA_ARGS__))

#endif
