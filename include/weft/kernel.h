/* Weft's data path: header-only, and the same source for C11, C++, nvcc, NVRTC and hipcc.
 *
 * Every thread of the group `g` makes the call, with the same arguments, and gets the same status.
 * Each operation takes weft_flags as an optional last argument. The operations are macros so that
 * a report can name the line of the call; each argument is evaluated once.
 * A kernel takes the mlx5 route only if it is compiled with -DWEFT_MLX5=1.
 * Names that begin with wf_ or WF_ are internal.
 */
#ifndef WEFT_KERNEL_H
#define WEFT_KERNEL_H

#include "kernel/atomic.h"
#include "kernel/cache.h"
#include "kernel/multicast.h"
#include "kernel/order.h"
#include "kernel/packet.h"
#include "kernel/transfer.h"
#include "kernel/wait_any.h"

#if WF_SIDE && WEFT_MLX5
#include "mlx5/drive.h"
#endif

#define WF_QUOTE(x) #x
#define WF_LINE(x) WF_QUOTE(x)
#define WEFT_HERE __FILE__ ":" WF_LINE(__LINE__)
/* Where reports say that a call was made: a string that lasts. A library may define it anew, and
 * end it with its own name for the call, as in WEFT_HERE " (send)". */
#ifndef WEFT_SITE
#define WEFT_SITE WEFT_HERE
#endif
/* A compiler's error shows this name when a call has too many arguments. */
#define WF_LAST_ARGUMENT_AND_FLAGS(last, flags) last, flags, WEFT_SITE
#define WF_LAST_ARGUMENT(last) last, 0, WEFT_SITE
#define WF_FIFTH(a, b, c, d, e, ...) e
#define WF_TAIL(...)                                                              \
    WF_FIFTH(__VA_ARGS__, WF_LAST_ARGUMENT_AND_FLAGS, WF_LAST_ARGUMENT_AND_FLAGS, \
             WF_LAST_ARGUMENT_AND_FLAGS, WF_LAST_ARGUMENT, 0)                     \
    (__VA_ARGS__)

/* (g, ch, peer, weft_ref to, weft_ref from, bytes, signal): `to` is on the peer. */
#define weft_put(g, ch, peer, to, from, bytes, ...) \
    wf_put(g, ch, peer, to, from, bytes, WF_TAIL(__VA_ARGS__))
/* (g, ch, peer, weft_ref to, weft_ref from, bytes): `from` is on the peer. */
#define weft_get(g, ch, peer, to, from, ...) wf_get(g, ch, peer, to, from, WF_TAIL(__VA_ARGS__))
/* (g, ch, peer, to, uint64_t value, bytes, signal): its low 1 to 8 bytes. */
#define weft_put_value(g, ch, peer, to, value, bytes, ...) \
    wf_put_value(g, ch, peer, to, value, bytes, WF_TAIL(__VA_ARGS__))
/* (g, ch, peer, from, bytes, uint64_t *value) */
#define weft_get_value(g, ch, peer, from, bytes, ...) \
    wf_get_value(g, ch, peer, from, bytes, WF_TAIL(__VA_ARGS__))
/* (g, ch, peer, signal): a signal alone. */
#define weft_notify(g, ch, peer, ...) wf_notify(g, ch, peer, WF_TAIL(__VA_ARGS__))

/* (g, ch, from, slot, weft_compare, value, uint64_t *seen): `seen` may be null. */
#define weft_wait(g, ch, from, slot, compare, value, ...) \
    wf_wait(g, ch, from, slot, compare, value, WF_TAIL(__VA_ARGS__))
/* (g, ch, from, slot, count) */
#define weft_wait_more(g, ch, from, slot, ...) wf_wait_more(g, ch, from, slot, WF_TAIL(__VA_ARGS__))
/* (g, ch, first_slot, count, weft_compare, value, uint32_t *slot): for any one of `count` slots,
 * which it gives in `slot` unless that is null. It depends on WEFT_ANY. */
#define weft_wait_any(g, ch, first_slot, count, compare, value, ...) \
    wf_wait_any(g, ch, first_slot, count, compare, value, WF_TAIL(__VA_ARGS__))
/* (g, ch, from, weft_ref word, weft_compare, value, seen): WEFT_MORE also uses the next word. */
#define weft_wait_word(g, ch, from, word, compare, value, ...) \
    wf_wait_word(g, ch, from, word, compare, value, WF_TAIL(__VA_ARGS__))
/* (g, ch, counter, weft_compare, value, seen) */
#define weft_wait_counter(g, ch, counter, compare, value, ...) \
    wf_wait_counter(g, ch, counter, compare, value, WF_TAIL(__VA_ARGS__))
/* (g, ch, slot, value): this rank's own, and what WEFT_MORE has consumed of it. */
#define weft_signal_reset(g, ch, slot, ...) \
    wf_reset(WEFT_OP_SIGNAL_RESET, g, ch, slot, WF_TAIL(__VA_ARGS__))
#define weft_counter_reset(g, ch, counter, ...) \
    wf_reset(WEFT_OP_COUNTER_RESET, g, ch, counter, WF_TAIL(__VA_ARGS__))

/* (g, ch, peer, word, weft_atomic, value, *old): once for the group. `old` may be null. */
#define weft_atomic32(g, ch, peer, word, op, value, ...) \
    wf_atomic32(g, ch, peer, word, wf_atomic_code(op), 0, value, WF_TAIL(__VA_ARGS__))
#define weft_atomic64(g, ch, peer, word, op, value, ...) \
    wf_atomic(8, g, ch, peer, word, wf_atomic_code(op), 0, value, WF_TAIL(__VA_ARGS__))
/* (g, ch, peer, word, expected, value, *old) */
#define weft_compare_swap32(g, ch, peer, word, expected, value, ...) \
    wf_atomic32(g, ch, peer, word, WF_COMPARE_SWAP, expected, value, WF_TAIL(__VA_ARGS__))
#define weft_compare_swap64(g, ch, peer, word, expected, value, ...) \
    wf_atomic(8, g, ch, peer, word, WF_COMPARE_SWAP, expected, value, WF_TAIL(__VA_ARGS__))

/* (g, ch, peer, to, const void *data, bytes, epoch): takes weft_packet_bytes(bytes) at `to`. */
#define weft_packet_put(g, ch, peer, to, data, bytes, ...) \
    wf_packet_put(g, ch, peer, to, data, bytes, WF_TAIL(__VA_ARGS__))
/* (g, ch, from, void *data, weft_ref at, bytes, epoch) */
#define weft_packet_wait(g, ch, from, data, at, bytes, ...) \
    wf_packet_wait(g, ch, from, data, at, bytes, WF_TAIL(__VA_ARGS__))

/* (g, ch, to, const void *data, bytes, signal): to every rank, this one too, as is the signal. */
#define weft_multicast_store(g, ch, to, data, bytes, ...) \
    wf_multicast_store(g, ch, to, data, bytes, WF_TAIL(__VA_ARGS__))
/* (g, ch, to, const void *data, count, weft_type, weft_reduction, signal): into every rank's copy.
 */
#define weft_multicast_reduce(g, ch, to, data, count, type, op, ...) \
    wf_multicast_reduce(g, ch, to, data, count, type, op, WF_TAIL(__VA_ARGS__))
/* (g, ch, void *data, weft_ref from, count, weft_type, weft_reduction): of all ranks' copies. */
#define weft_multicast_load_reduce(g, ch, data, from, count, type, ...) \
    wf_multicast_load_reduce(g, ch, data, from, count, type, WF_TAIL(__VA_ARGS__))
/* (g, ch, signal) */
#define weft_multicast_notify(g, ch, ...) wf_multicast_notify(g, ch, WF_TAIL(__VA_ARGS__))

/* (g, ch) */
#define weft_flush(g, ...) wf_complete(WEFT_OP_FLUSH, g, WF_TAIL(__VA_ARGS__))
#define weft_quiet(g, ...) wf_complete(WEFT_OP_QUIET, g, WF_TAIL(__VA_ARGS__))
/* (g, ch, peer) */
#define weft_fence(g, ch, ...) wf_fence(g, ch, WF_TAIL(__VA_ARGS__))
/* (g, ch, index) */
#define weft_sync(g, ch, ...) wf_meet(WEFT_OP_SYNC, g, ch, WF_TAIL(__VA_ARGS__))
#define weft_barrier(g, ch, ...) wf_meet(WEFT_OP_BARRIER, g, ch, WF_TAIL(__VA_ARGS__))

/* Lends the channel `bytes` of shared memory, of which it wants weft_cache_bytes. Until the end,
 * which must come before the kernel's, only this block may use the channel. */
#define weft_cache_begin(g, ch, memory, bytes) wf_cache(g, ch, true, memory, bytes, WEFT_SITE)
#define weft_cache_end(g, ch) wf_cache(g, ch, false, WF_NULL, 0, WEFT_SITE)

#endif
