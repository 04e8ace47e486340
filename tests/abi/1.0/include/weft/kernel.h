/* Weft's data path: header-only, and the same source for C11, C++, nvcc, NVRTC and hipcc.
 *
 * Every thread of the group `g` makes the call, from the same place and with the same arguments,
 * and gets the same status and results. On a CPU every group is the calling thread. The operations
 * are macros, so that a report can name the line of the call. Each evaluates its arguments once,
 * and acts as the prototype given with it, where `= 0` marks an argument that may be left out.
 *
 * An operation that fails returns a status, and does not set weft_last_error: on the host,
 * weft_team_status does. Names that begin with `wf_` or `WF_` are reserved, and may change.
 *
 * This header also gives these functions. For groups: weft_thread, weft_warp, weft_warps,
 * weft_block, weft_group_rank, weft_group_size, weft_group_sync, weft_block_index and
 * weft_block_count. For views: weft_pointer, weft_local, weft_bytes, weft_pad and
 * weft_multicast_pointer. For channels: weft_channel_at, weft_channel_count, weft_route_to and
 * weft_cache_bytes. For the switch: weft_multicast_fence. Those that make places, signals and flags
 * are in <weft/types.h>. */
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

/* ---- Compiling ---- */

#define WF_QUOTE(x) #x
#define WF_LINE(x) WF_QUOTE(x)
/* The string "file:line" of the place where it stands. */
#define WEFT_HERE __FILE__ ":" WF_LINE(__LINE__)
/* Where reports say that a call was made: a string that lasts. A library may define it anew, and
 * end it with its own name for the call, as in `WEFT_HERE " (send)"`. */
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

/* ---- Transfers ---- */

/* Puts and gets may return before they complete, and are unordered among themselves. `peer` may be
 * this rank. */

/* weft_status weft_put(weft_group g, weft_channel ch, int peer, weft_ref to, weft_ref from,
 *                      uint64_t bytes, weft_signal signal, weft_flags flags = 0);
 * Copies `bytes` from this rank's `from` to the peer's `to`, and then applies `signal` there. Any
 * size and alignment will do, but the ranges must not overlap. The group synchronises first, so the
 * copy has what any of its threads has just written. Reuse `from` only after weft_flush. */
#define weft_put(g, ch, peer, to, from, bytes, ...) \
    wf_put(g, ch, peer, to, from, bytes, WF_TAIL(__VA_ARGS__))
/* weft_status weft_get(weft_group g, weft_channel ch, int peer, weft_ref to, weft_ref from,
 *                      uint64_t bytes, weft_flags flags = 0);
 * Copies `bytes` from the peer's `from` to this rank's `to`. The group synchronises first. Read
 * `to` only after weft_flush. */
#define weft_get(g, ch, peer, to, from, ...) wf_get(g, ch, peer, to, from, WF_TAIL(__VA_ARGS__))
/* weft_status weft_put_value(weft_group g, weft_channel ch, int peer, weft_ref to, uint64_t value,
 *                            uint32_t bytes, weft_signal signal, weft_flags flags = 0);
 * Writes the low 1 to 8 `bytes` of `value` to the peer's `to`, in one piece if they are naturally
 * aligned, and then applies `signal` there. With a signal, the group synchronises first. */
#define weft_put_value(g, ch, peer, to, value, bytes, ...) \
    wf_put_value(g, ch, peer, to, value, bytes, WF_TAIL(__VA_ARGS__))
/* weft_status weft_get_value(weft_group g, weft_channel ch, int peer, weft_ref from,
 *                            uint32_t bytes, uint64_t *value, weft_flags flags = 0);
 * Reads 1 to 8 `bytes` at the peer's `from` into `*value`, which has them when the call returns. It
 * acquires, as a wait does. */
#define weft_get_value(g, ch, peer, from, bytes, ...) \
    wf_get_value(g, ch, peer, from, bytes, WF_TAIL(__VA_ARGS__))
/* weft_status weft_notify(weft_group g, weft_channel ch, int peer, weft_signal signal,
 *                         weft_flags flags = 0);
 * Sends a signal alone. The group synchronises first, so the signal shows what all its threads have
 * written; with WEFT_WEAK it need not, and the signal shows nothing. */
#define weft_notify(g, ch, peer, ...) wf_notify(g, ch, peer, WF_TAIL(__VA_ARGS__))

/* ---- Waits ---- */

/* A wait acquires for the whole group, so each of its threads may then read the data. Its `peer`
 * filters nothing: it only names the rank whose loss ends the wait, or is WEFT_ANY.
 *
 * A wait fails with WEFT_TIMEOUT, WEFT_PEER_LOST or WEFT_ABORTED. That is latched: until
 * weft_team_clear, later waits that name the same rank succeed if their value has come, and
 * otherwise fail at once in the same way. So poll with WEFT_TRY, and not with a short deadline. */

/* weft_status weft_wait(weft_group g, weft_channel ch, int peer, uint32_t slot,
 *                       weft_compare compare, uint64_t value, uint64_t *seen,
 *                       weft_flags flags = 0);
 * Waits until this rank's `slot` of the channel stands to `value` as `compare` says. `*seen` gets
 * what it last held, unless `seen` is null. A slot is one word that all senders share, so any
 * rank's signal can end the wait, whatever `peer` is. */
#define weft_wait(g, ch, peer, slot, compare, value, ...) \
    wf_wait(g, ch, peer, slot, compare, value, WF_TAIL(__VA_ARGS__))
/* weft_status weft_wait_more(weft_group g, weft_channel ch, int peer, uint32_t slot,
 *                            uint64_t count, weft_flags flags = 0);
 * Waits until the slot has `count` more than earlier such waits have consumed, and consumes that.
 * It needs no new argument for each round, so a graph can replay it. One group at a time may wait
 * on a slot in this way. A wait that does not succeed consumes nothing. */
#define weft_wait_more(g, ch, peer, slot, ...) wf_wait_more(g, ch, peer, slot, WF_TAIL(__VA_ARGS__))
/* weft_status weft_wait_any(weft_group g, weft_channel ch, uint32_t first_slot, uint32_t count,
 *                           weft_compare compare, uint64_t value, uint32_t *slot,
 *                           weft_flags flags = 0);
 * Waits as weft_wait does for any one of `count` slots from `first_slot`, and gives its number in
 * `*slot` unless that is null. Which of several ready slots it takes is not specified, and may
 * vary from call to call. WEFT_MORE consumes from that slot alone. Its peer is WEFT_ANY. */
#define weft_wait_any(g, ch, first_slot, count, compare, value, ...) \
    wf_wait_any(g, ch, first_slot, count, compare, value, WF_TAIL(__VA_ARGS__))
/* weft_status weft_wait_word(weft_group g, weft_channel ch, int peer, weft_ref word,
 *                            weft_compare compare, uint64_t value, uint64_t *seen,
 *                            weft_flags flags = 0);
 * Waits as weft_wait does for an aligned 64-bit word of this rank's window or pad. WEFT_MORE keeps
 * what it has consumed in the next word. */
#define weft_wait_word(g, ch, peer, word, compare, value, ...) \
    wf_wait_word(g, ch, peer, word, compare, value, WF_TAIL(__VA_ARGS__))
/* weft_status weft_wait_counter(weft_group g, weft_channel ch, uint32_t counter,
 *                               weft_compare compare, uint64_t value, uint64_t *seen,
 *                               weft_flags flags = 0);
 * Waits as weft_wait does for a counter, which this rank's operations with weft_counting raise. */
#define weft_wait_counter(g, ch, counter, compare, value, ...) \
    wf_wait_counter(g, ch, counter, compare, value, WF_TAIL(__VA_ARGS__))
/* weft_status weft_signal_reset(weft_group g, weft_channel ch, uint32_t slot, uint64_t value,
 *                               weft_flags flags = 0);
 * Sets this rank's slot to `value`, and also what WEFT_MORE has consumed of it. Nothing may update
 * the slot meanwhile. */
#define weft_signal_reset(g, ch, slot, ...) \
    wf_reset(WEFT_OP_SIGNAL_RESET, g, ch, slot, WF_TAIL(__VA_ARGS__))
/* weft_status weft_counter_reset(weft_group g, weft_channel ch, uint32_t counter, uint64_t value,
 *                                weft_flags flags = 0);
 * Sets a counter, as weft_signal_reset does a slot. */
#define weft_counter_reset(g, ch, counter, ...) \
    wf_reset(WEFT_OP_COUNTER_RESET, g, ch, counter, WF_TAIL(__VA_ARGS__))

/* ---- Atomics ---- */

/* An atomic is done once for the group, on an aligned word. It is atomic with all other atomics and
 * signals of Weft's. Unless `old` is null, the call fetches what the word held before, and
 * acquires. To release, call weft_fence first. */

/* weft_status weft_atomic32(weft_group g, weft_channel ch, int peer, weft_ref word, weft_atomic op,
 *                           uint32_t value, uint32_t *old, weft_flags flags = 0);
 * Applies `op` with `value` to the peer's 32-bit word. */
#define weft_atomic32(g, ch, peer, word, op, value, ...) \
    wf_atomic32(g, ch, peer, word, wf_atomic_code(op), 0, value, WF_TAIL(__VA_ARGS__))
/* weft_status weft_atomic64(weft_group g, weft_channel ch, int peer, weft_ref word, weft_atomic op,
 *                           uint64_t value, uint64_t *old, weft_flags flags = 0);
 * Applies `op` with `value` to the peer's 64-bit word. */
#define weft_atomic64(g, ch, peer, word, op, value, ...) \
    wf_atomic(8, g, ch, peer, word, wf_atomic_code(op), 0, value, WF_TAIL(__VA_ARGS__))
/* weft_status weft_compare_swap32(weft_group g, weft_channel ch, int peer, weft_ref word,
 *                                 uint32_t expected, uint32_t value, uint32_t *old,
 *                                 weft_flags flags = 0);
 * Sets the peer's 32-bit word to `value` if it holds `expected`. The status is WEFT_OK either way,
 * and `*old` tells which it was. */
#define weft_compare_swap32(g, ch, peer, word, expected, value, ...) \
    wf_atomic32(g, ch, peer, word, WF_COMPARE_SWAP, expected, value, WF_TAIL(__VA_ARGS__))
/* weft_status weft_compare_swap64(weft_group g, weft_channel ch, int peer, weft_ref word,
 *                                 uint64_t expected, uint64_t value, uint64_t *old,
 *                                 weft_flags flags = 0);
 * As weft_compare_swap32, for a 64-bit word. */
#define weft_compare_swap64(g, ch, peer, word, expected, value, ...) \
    wf_atomic(8, g, ch, peer, word, WF_COMPARE_SWAP, expected, value, WF_TAIL(__VA_ARGS__))

/* ---- Packets ---- */

/* A packet carries its own arrival flag, the epoch, so it needs no fence and no signal. It orders
 * nothing else. Each use of a buffer needs a new epoch, which is not 0: see weft_epoch_next. */

/* weft_status weft_packet_put(weft_group g, weft_channel ch, int peer, weft_ref to,
 *                             const void *data, uint64_t bytes, uint32_t epoch,
 *                             weft_flags flags = 0);
 * Sends `bytes` from any pointer to the peer's `to`, which is aligned to 8 bytes and has room for
 * `weft_packet_bytes(bytes)`. The group synchronises first, and `data` may be reused on return. */
#define weft_packet_put(g, ch, peer, to, data, bytes, ...) \
    wf_packet_put(g, ch, peer, to, data, bytes, WF_TAIL(__VA_ARGS__))
/* weft_status weft_packet_wait(weft_group g, weft_channel ch, int peer, void *data, weft_ref at,
 *                              uint64_t bytes, uint32_t epoch, weft_flags flags = 0);
 * Waits for packets of this epoch at this rank's `at`, and unpacks their `bytes` into `data`.
 * `peer` and failures are as for weft_wait. */
#define weft_packet_wait(g, ch, peer, data, at, bytes, ...) \
    wf_packet_wait(g, ch, peer, data, at, bytes, WF_TAIL(__VA_ARGS__))

/* ---- Multicast ---- */

/* These reach every rank, this one too: through a switch if there is one, and else in software.
 * `data` is any memory that the side reaches, and is free, or filled, on return. Stores and reduces
 * are ordered as puts are. `count` is in elements, which are aligned to their size. */

/* weft_status weft_multicast_store(weft_group g, weft_channel ch, weft_ref to, const void *data,
 *                                  uint64_t bytes, weft_signal signal, weft_flags flags = 0);
 * Copies `bytes` from `data` to every rank's `to`, and then applies `signal` on every rank. */
#define weft_multicast_store(g, ch, to, data, bytes, ...) \
    wf_multicast_store(g, ch, to, data, bytes, WF_TAIL(__VA_ARGS__))
/* weft_status weft_multicast_reduce(weft_group g, weft_channel ch, weft_ref to, const void *data,
 *                                   uint64_t count, weft_type type, weft_reduction op,
 *                                   weft_signal signal, weft_flags flags = 0);
 * Combines each element of `data` atomically into every rank's `to`, and then applies `signal` on
 * every rank. */
#define weft_multicast_reduce(g, ch, to, data, count, type, op, ...) \
    wf_multicast_reduce(g, ch, to, data, count, type, op, WF_TAIL(__VA_ARGS__))
/* weft_status weft_multicast_load_reduce(weft_group g, weft_channel ch, void *data, weft_ref from,
 *                                        uint64_t count, weft_type type, weft_reduction op,
 *                                        weft_flags flags = 0);
 * Combines all ranks' `from`, element by element, into `data`. */
#define weft_multicast_load_reduce(g, ch, data, from, count, type, ...) \
    wf_multicast_load_reduce(g, ch, data, from, count, type, WF_TAIL(__VA_ARGS__))
/* weft_status weft_multicast_notify(weft_group g, weft_channel ch, weft_signal signal,
 *                                   weft_flags flags = 0);
 * Sends a signal alone to every rank. */
#define weft_multicast_notify(g, ch, ...) wf_multicast_notify(g, ch, WF_TAIL(__VA_ARGS__))

/* ---- Order ---- */

/* Each of these synchronises the group, and covers one channel. "Earlier" operations are those of
 * this group, and of any group or kernel of the rank that has synchronised with it since. */

/* weft_status weft_flush(weft_group g, weft_channel ch, weft_flags flags = 0);
 * Waits until the sources of earlier puts may be reused, and earlier gets have landed. */
#define weft_flush(g, ...) wf_complete(WEFT_OP_FLUSH, g, WF_TAIL(__VA_ARGS__))
/* weft_status weft_quiet(weft_group g, weft_channel ch, weft_flags flags = 0);
 * Waits as weft_flush does, and until everything earlier is visible at its target. */
#define weft_quiet(g, ...) wf_complete(WEFT_OP_QUIET, g, WF_TAIL(__VA_ARGS__))
/* weft_status weft_fence(weft_group g, weft_channel ch, int peer, weft_flags flags = 0);
 * Orders earlier operations to the peer before later ones. */
#define weft_fence(g, ch, ...) wf_fence(g, ch, WF_TAIL(__VA_ARGS__))
/* weft_status weft_sync(weft_group g, weft_channel ch, uint32_t index, weft_flags flags = 0);
 * Meets the one group of each rank that calls with this channel and `index`, which is below the
 * channels' option `barriers`. It only meets: earlier puts may not have landed. A call that fails,
 * or returns WEFT_AGAIN, can be made again. */
#define weft_sync(g, ch, ...) wf_meet(WEFT_OP_SYNC, g, ch, WF_TAIL(__VA_ARGS__))
/* weft_status weft_barrier(weft_group g, weft_channel ch, uint32_t index, weft_flags flags = 0);
 * Is weft_quiet and then weft_sync, so what every rank sent earlier has landed when it returns. */
#define weft_barrier(g, ch, ...) wf_meet(WEFT_OP_BARRIER, g, ch, WF_TAIL(__VA_ARGS__))

/* ---- The mlx5 route ---- */

/* weft_status weft_cache_begin(weft_group g, weft_channel ch, void *memory, uint64_t bytes);
 * Lends the channel shared memory for the state of its queues: at least weft_cache_bytes, aligned
 * to 8 bytes. Until weft_cache_end, only this block may use the channel. On other routes it does
 * nothing. */
#define weft_cache_begin(g, ch, memory, bytes) wf_cache(g, ch, true, memory, bytes, WEFT_SITE)
/* weft_status weft_cache_end(weft_group g, weft_channel ch);
 * Takes that memory back. It must come on every path out of the kernel, or the channel is
 * spoilt. */
#define weft_cache_end(g, ch) wf_cache(g, ch, false, WF_NULL, 0, WEFT_SITE)

#endif
