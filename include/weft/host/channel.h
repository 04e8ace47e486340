/* Channels: lanes from a rank to all ranks, with their signals and counters. */
#ifndef WEFT_HOST_CHANNEL_H
#define WEFT_HOST_CHANNEL_H

#include "window.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct weft_channels_options {
    uint32_t struct_size;
    uint32_t channels;        /* default 1 */
    uint32_t queue_depth;     /* default 256; rounded up to a power of two */
    uint32_t signals;         /* in each channel; default 16 */
    uint32_t counters;        /* default 4 */
    uint32_t barriers;        /* indices for sync and barrier; default 16 */
    weft_need strong_signals; /* preferred by default; if declined, every signal may be weak */
    weft_need window_signals; /* preferred by default; if required, in every window of the team */
    uint32_t statistics;
    weft_memory memory;    /* where the signals live, and so which sides can use the channels */
    weft_need multicast;   /* a switch for barriers and multicast signals; preferred by default */
    weft_need fabric;      /* as for a window */
    uint32_t network_only; /* reach every other rank by the proxy route */
} weft_channels_options;

WEFT_API weft_status weft_channels_create_for(uint32_t version, uint32_t layout, weft_team *team,
                                              const weft_channels_options *options,
                                              weft_channels **channels);

/* Collective. */
static inline weft_status weft_channels_create(weft_team *team,
                                               const weft_channels_options *options,
                                               weft_channels **channels)
{
    return weft_channels_create_for(WEFT_VERSION, WEFT_LAYOUT, team, options, channels);
}

/* Retires the channels, as weft_window_free does a window. */
WEFT_API void weft_channels_free(weft_channels *channels);
WEFT_API weft_status weft_channels_get(const weft_channels *channels, uint32_t index,
                                       weft_side side, weft_channel *channel);
WEFT_API weft_status weft_channels_paths(const weft_channels *channels, weft_paths *paths);

typedef struct weft_statistics {
    uint32_t struct_size;
    uint64_t calls, bytes;
    /* These have no route. Each thread's time counts, also where several wait at once. */
    uint64_t waits, wait_nanoseconds;   /* a thread had to wait for a peer, or for the engine */
    uint64_t stalls, stall_nanoseconds; /* it found the queue full; these are WEFT_OP_QUEUE's */
} weft_statistics;

/* What this rank has done on a channel, if its options asked for statistics. `op` is a weft_op
 * and `route` a weft_route. WEFT_ANY, for either or for `index`, gives the sum of all. */
WEFT_API weft_status weft_channels_statistics(const weft_channels *channels, int index, int op,
                                              int route, weft_statistics *statistics);
/* Starts this rank's counts anew. Kernels may be running, but no other thread may be reading. */
WEFT_API weft_status weft_channels_reset_statistics(weft_channels *channels);
/* Collective. Writes a table of all ranks' counts to `file`, a FILE *, on each rank that gives one.
 */
WEFT_API weft_status weft_channels_print_statistics(const weft_channels *channels, void *file);

/* This rank's own signals, read and set by its CPU with no kernel, in the fastest way there is:
 * a channel's slot, or an aligned word of a window's pad. */
WEFT_API weft_status weft_channels_read_signal(weft_channels *channels, uint32_t index,
                                               uint32_t slot, uint64_t *value);
WEFT_API weft_status weft_channels_write_signal(weft_channels *channels, uint32_t index,
                                                uint32_t slot, uint64_t value);
WEFT_API weft_status weft_window_read_signal(weft_window *window, uint64_t pad_offset,
                                             uint64_t *value);
WEFT_API weft_status weft_window_write_signal(weft_window *window, uint64_t pad_offset,
                                              uint64_t value);

#ifdef __cplusplus
}
#endif

#endif
