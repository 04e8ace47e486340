/* Operations issued by the host.
 *
 * Each means what its namesake in <weft/kernel.h> means. CPU handles run in the calling thread, GPU
 * handles in a kernel of the library's. A call on a stream can be captured in a graph; its results
 * go to memory that the GPU can write, and its failures to weft_team_status.
 */
#ifndef WEFT_HOST_OPERATIONS_H
#define WEFT_HOST_OPERATIONS_H

#include "common.h"

#ifdef __cplusplus
extern "C" {
#endif

WEFT_API weft_status weft_host_put(weft_when when, weft_channel ch, int peer, weft_ref to,
                                   weft_ref from, uint64_t bytes, weft_signal signal,
                                   weft_flags flags);
WEFT_API weft_status weft_host_get(weft_when when, weft_channel ch, int peer, weft_ref to,
                                   weft_ref from, uint64_t bytes, weft_flags flags);
WEFT_API weft_status weft_host_put_value(weft_when when, weft_channel ch, int peer, weft_ref to,
                                         uint64_t value, uint32_t bytes, weft_signal signal,
                                         weft_flags flags);
WEFT_API weft_status weft_host_get_value(weft_when when, weft_channel ch, int peer, weft_ref from,
                                         uint32_t bytes, uint64_t *value, weft_flags flags);
WEFT_API weft_status weft_host_notify(weft_when when, weft_channel ch, int peer, weft_signal signal,
                                      weft_flags flags);
/* `bytes` is 4 or 8. `old` may be null. */
WEFT_API weft_status weft_host_atomic(weft_when when, weft_channel ch, int peer, weft_ref word,
                                      uint32_t bytes, weft_atomic op, uint64_t value, uint64_t *old,
                                      weft_flags flags);
WEFT_API weft_status weft_host_compare_swap(weft_when when, weft_channel ch, int peer,
                                            weft_ref word, uint32_t bytes, uint64_t expected,
                                            uint64_t value, uint64_t *old, weft_flags flags);
/* With a GPU handle, `data` is memory that the GPU reaches. */
WEFT_API weft_status weft_host_packet_put(weft_when when, weft_channel ch, int peer, weft_ref to,
                                          const void *data, uint64_t bytes, uint32_t epoch,
                                          weft_flags flags);
WEFT_API weft_status weft_host_packet_wait(weft_when when, weft_channel ch, int from, void *data,
                                           weft_ref at, uint64_t bytes, uint32_t epoch,
                                           weft_flags flags);
/* As for packets, `data` is memory that the handle's side reaches. */
WEFT_API weft_status weft_host_multicast_store(weft_when when, weft_channel ch, weft_ref to,
                                               const void *data, uint64_t bytes, weft_signal signal,
                                               weft_flags flags);
WEFT_API weft_status weft_host_multicast_reduce(weft_when when, weft_channel ch, weft_ref to,
                                                const void *data, uint64_t count, weft_type type,
                                                weft_reduction op, weft_signal signal,
                                                weft_flags flags);
WEFT_API weft_status weft_host_multicast_load_reduce(weft_when when, weft_channel ch, void *data,
                                                     weft_ref from, uint64_t count, weft_type type,
                                                     weft_reduction op, weft_flags flags);
WEFT_API weft_status weft_host_multicast_notify(weft_when when, weft_channel ch, weft_signal signal,
                                                weft_flags flags);
/* `seen` may be null. */
WEFT_API weft_status weft_host_wait(weft_when when, weft_channel ch, int from, uint32_t slot,
                                    weft_compare compare, uint64_t value, uint64_t *seen,
                                    weft_flags flags);
WEFT_API weft_status weft_host_wait_word(weft_when when, weft_channel ch, int from, weft_ref word,
                                         weft_compare compare, uint64_t value, uint64_t *seen,
                                         weft_flags flags);
typedef struct weft_condition {
    uint32_t struct_size;
    /* Looks at the bytes, and says whether the wait is over. It must not call Weft. */
    int (*holds)(void *context, uint64_t *seen);
    void *context;
    /* These, and `*seen`, are only for reports. */
    weft_compare compare;
    uint64_t wanted;
    const char *site; /* as WEFT_SITE, or null */
} weft_condition;

/* For CPU handles: waits until a condition holds that depends only on these bytes of this rank's
 * window. It is reported as a wait_word. */
WEFT_API weft_status weft_host_wait_until(weft_channel ch, int from, weft_ref at, uint64_t bytes,
                                          const weft_condition *condition, weft_flags flags);
WEFT_API weft_status weft_host_wait_counter(weft_when when, weft_channel ch, uint32_t counter,
                                            weft_compare compare, uint64_t value, uint64_t *seen,
                                            weft_flags flags);
WEFT_API weft_status weft_host_signal_reset(weft_when when, weft_channel ch, uint32_t slot,
                                            uint64_t value, weft_flags flags);
WEFT_API weft_status weft_host_counter_reset(weft_when when, weft_channel ch, uint32_t counter,
                                             uint64_t value, weft_flags flags);
WEFT_API weft_status weft_host_flush(weft_when when, weft_channel ch, weft_flags flags);
WEFT_API weft_status weft_host_quiet(weft_when when, weft_channel ch, weft_flags flags);
WEFT_API weft_status weft_host_fence(weft_when when, weft_channel ch, int peer, weft_flags flags);
WEFT_API weft_status weft_host_sync(weft_when when, weft_channel ch, uint32_t index,
                                    weft_flags flags);
WEFT_API weft_status weft_host_barrier(weft_when when, weft_channel ch, uint32_t index,
                                       weft_flags flags);

#ifdef __cplusplus
}
#endif

#endif
