/* Operations issued by the host.
 *
 * Each means what its namesake in <weft/kernel.h> means, with `when` in place of the group, and
 * `flags` always given. CPU handles run in the calling thread, and GPU handles in a kernel of the
 * library's. A call on a stream can be captured in a graph; its results go to memory that the GPU
 * can write, and its failures to weft_team_status. */
#ifndef WEFT_HOST_OPERATIONS_H
#define WEFT_HOST_OPERATIONS_H

#include "common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Copies to the peer and then signals, as weft_put does. */
WEFT_API weft_status weft_host_put(weft_when when, weft_channel ch, int peer, weft_ref to,
                                   weft_ref from, uint64_t bytes, weft_signal signal,
                                   weft_flags flags);
/* Copies from the peer, as weft_get does. */
WEFT_API weft_status weft_host_get(weft_when when, weft_channel ch, int peer, weft_ref to,
                                   weft_ref from, uint64_t bytes, weft_flags flags);
/* Writes 1 to 8 bytes at the peer and then signals, as weft_put_value does. */
WEFT_API weft_status weft_host_put_value(weft_when when, weft_channel ch, int peer, weft_ref to,
                                         uint64_t value, uint32_t bytes, weft_signal signal,
                                         weft_flags flags);
/* Reads 1 to 8 bytes at the peer, as weft_get_value does. */
WEFT_API weft_status weft_host_get_value(weft_when when, weft_channel ch, int peer, weft_ref from,
                                         uint32_t bytes, uint64_t *value, weft_flags flags);
/* Sends a signal alone, as weft_notify does. */
WEFT_API weft_status weft_host_notify(weft_when when, weft_channel ch, int peer, weft_signal signal,
                                      weft_flags flags);
/* As weft_atomic32 or weft_atomic64, for `bytes` of 4 or 8. `old` may be null. */
WEFT_API weft_status weft_host_atomic(weft_when when, weft_channel ch, int peer, weft_ref word,
                                      uint32_t bytes, weft_atomic op, uint64_t value, uint64_t *old,
                                      weft_flags flags);
/* As weft_compare_swap32 or weft_compare_swap64, for `bytes` of 4 or 8. `old` may be null. */
WEFT_API weft_status weft_host_compare_swap(weft_when when, weft_channel ch, int peer,
                                            weft_ref word, uint32_t bytes, uint64_t expected,
                                            uint64_t value, uint64_t *old, weft_flags flags);
/* Sends packets, as weft_packet_put does. `data` is memory that the handle's side reaches. */
WEFT_API weft_status weft_host_packet_put(weft_when when, weft_channel ch, int peer, weft_ref to,
                                          const void *data, uint64_t bytes, uint32_t epoch,
                                          weft_flags flags);
/* Waits for packets, as weft_packet_wait does. `data` is memory that the handle's side reaches. */
WEFT_API weft_status weft_host_packet_wait(weft_when when, weft_channel ch, int peer, void *data,
                                           weft_ref at, uint64_t bytes, uint32_t epoch,
                                           weft_flags flags);
/* As weft_multicast_store. `data` is memory that the handle's side reaches. */
WEFT_API weft_status weft_host_multicast_store(weft_when when, weft_channel ch, weft_ref to,
                                               const void *data, uint64_t bytes, weft_signal signal,
                                               weft_flags flags);
/* As weft_multicast_reduce. `data` is memory that the handle's side reaches. */
WEFT_API weft_status weft_host_multicast_reduce(weft_when when, weft_channel ch, weft_ref to,
                                                const void *data, uint64_t count, weft_type type,
                                                weft_reduction op, weft_signal signal,
                                                weft_flags flags);
/* As weft_multicast_load_reduce. `data` is memory that the handle's side reaches. */
WEFT_API weft_status weft_host_multicast_load_reduce(weft_when when, weft_channel ch, void *data,
                                                     weft_ref from, uint64_t count, weft_type type,
                                                     weft_reduction op, weft_flags flags);
/* Sends a signal to every rank, as weft_multicast_notify does. */
WEFT_API weft_status weft_host_multicast_notify(weft_when when, weft_channel ch, weft_signal signal,
                                                weft_flags flags);
/* Waits for a slot, as weft_wait does; with WEFT_MORE, as weft_wait_more does. `peer` only names
 * the rank whose loss ends the wait. `seen` may be null. */
WEFT_API weft_status weft_host_wait(weft_when when, weft_channel ch, int peer, uint32_t slot,
                                    weft_compare compare, uint64_t value, uint64_t *seen,
                                    weft_flags flags);
/* Waits for a word of this rank's window, as weft_wait_word does. `seen` may be null. */
WEFT_API weft_status weft_host_wait_word(weft_when when, weft_channel ch, int peer, weft_ref word,
                                         weft_compare compare, uint64_t value, uint64_t *seen,
                                         weft_flags flags);

/* What weft_host_wait_until waits for. */
typedef struct weft_condition {
    uint32_t struct_size;
    /* Looks at the bytes, and returns nonzero if the wait is over. It may set `*seen`, for reports.
     * It must not call Weft. */
    int (*holds)(void *context, uint64_t *seen);
    void *context;        /* passed to `holds` */
    weft_compare compare; /* only for reports */
    uint64_t wanted;      /* only for reports */
    const char *site;     /* as WEFT_SITE, or null */
} weft_condition;

/* For CPU handles: waits until a condition holds that depends only on the `bytes` at `at` in this
 * rank's window. Its failures and reports are those of weft_wait_word. */
WEFT_API weft_status weft_host_wait_until(weft_channel ch, int peer, weft_ref at, uint64_t bytes,
                                          const weft_condition *condition, weft_flags flags);
/* Waits for a counter, as weft_wait_counter does. `seen` may be null. */
WEFT_API weft_status weft_host_wait_counter(weft_when when, weft_channel ch, uint32_t counter,
                                            weft_compare compare, uint64_t value, uint64_t *seen,
                                            weft_flags flags);
/* Sets a slot of this rank's, as weft_signal_reset does. */
WEFT_API weft_status weft_host_signal_reset(weft_when when, weft_channel ch, uint32_t slot,
                                            uint64_t value, weft_flags flags);
/* Sets a counter, as weft_counter_reset does. */
WEFT_API weft_status weft_host_counter_reset(weft_when when, weft_channel ch, uint32_t counter,
                                             uint64_t value, weft_flags flags);
/* Waits until sources may be reused and gets have landed, as weft_flush does. */
WEFT_API weft_status weft_host_flush(weft_when when, weft_channel ch, weft_flags flags);
/* Waits until all is visible at its target, as weft_quiet does. */
WEFT_API weft_status weft_host_quiet(weft_when when, weft_channel ch, weft_flags flags);
/* Orders earlier operations to the peer before later ones, as weft_fence does. */
WEFT_API weft_status weft_host_fence(weft_when when, weft_channel ch, int peer, weft_flags flags);
/* Meets all ranks, as weft_sync does. */
WEFT_API weft_status weft_host_sync(weft_when when, weft_channel ch, uint32_t index,
                                    weft_flags flags);
/* Makes a quiet and then meets all ranks, as weft_barrier does. */
WEFT_API weft_status weft_host_barrier(weft_when when, weft_channel ch, uint32_t index,
                                       weft_flags flags);

#ifdef __cplusplus
}
#endif

#endif
