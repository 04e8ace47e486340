/* Channels: lanes from a rank to all ranks, with their signals and counters. */
#ifndef WEFT_HOST_CHANNEL_H
#define WEFT_HOST_CHANNEL_H

#include "window.h"

#ifdef __cplusplus
extern "C" {
#endif

/* For weft_channels_create. Ranks must agree on all but `statistics`. */
typedef struct weft_channels_options {
    uint32_t struct_size;
    uint32_t channels; /* in the set; default 1 */
    /* Operations that a channel's queue holds; default 256, and rounded up to a power of two. */
    uint32_t queue_depth;
    uint32_t signals;         /* slots in each channel; default 16 */
    uint32_t counters;        /* in each channel; default 4 */
    uint32_t barriers;        /* indices for sync and barrier; default 16 */
    weft_need strong_signals; /* preferred by default; if declined, every signal may be weak */
    /* Signals on words of windows: preferred by default; if required, they work in every window of
     * the team. */
    weft_need window_signals;
    uint32_t statistics;   /* if set, this rank counts for weft_channels_statistics */
    weft_memory memory;    /* where the signals live, and so which sides can use the channels */
    weft_need multicast;   /* a switch for barriers and multicast signals; preferred by default */
    weft_need fabric;      /* as in weft_window_options */
    uint32_t network_only; /* if set, every other rank is reached by the proxy route */
} weft_channels_options;

WEFT_API weft_status weft_channels_create_for(uint32_t version, uint32_t layout, weft_team *team,
                                              const weft_channels_options *options,
                                              weft_channels **channels);

/* Collective. Makes a set of channels, whose signals and counters are zero. */
static inline weft_status weft_channels_create(weft_team *team,
                                               const weft_channels_options *options,
                                               weft_channels **channels)
{
    return weft_channels_create_for(WEFT_VERSION, WEFT_LAYOUT, team, options, channels);
}

/* Retires the channels, as weft_window_free does a window. */
WEFT_API void weft_channels_free(weft_channels *channels);
/* Gives the handle that operations on that side take for channel `index`. A kernel gets the set's
 * others from it with weft_channel_at. */
WEFT_API weft_status weft_channels_get(const weft_channels *channels, uint32_t index,
                                       weft_side side, weft_channel *channel);
/* Says what the channels got, and why not more. */
WEFT_API weft_status weft_channels_paths(const weft_channels *channels, weft_paths *paths);

/* ---- Statistics ---- */

/* What weft_channels_statistics fills. Waits and stalls have no route. Each thread's time counts,
 * also where several wait at once. */
typedef struct weft_statistics {
    uint32_t struct_size;
    /* Calls that passed their checks, once for the group, and what they moved. */
    uint64_t calls, bytes;
    uint64_t waits, wait_nanoseconds;   /* a thread had to wait for a peer, or for the engine */
    uint64_t stalls, stall_nanoseconds; /* it found the queue full; these are WEFT_OP_QUEUE's */
} weft_statistics;

/* Gives what this rank has done on channel `index`, if its options asked for statistics. `op` is a
 * weft_op and `route` a weft_route. WEFT_ANY, for any of the three, gives the sum of all. */
WEFT_API weft_status weft_channels_statistics(const weft_channels *channels, int index, int op,
                                              int route, weft_statistics *statistics);
/* Starts this rank's counts anew. Kernels may be running, but no other thread may be reading. */
WEFT_API weft_status weft_channels_reset_statistics(weft_channels *channels);
/* Collective. Writes a table of all ranks' counts to `file`, a `FILE *`, on each rank that gives
 * one. */
WEFT_API weft_status weft_channels_print_statistics(const weft_channels *channels, void *file);

/* ---- Signals from the host ---- */

/* These calls launch no kernel, so they work while waiting kernels fill the GPU. A write has landed
 * when it returns, and must not race another update of its word. */

/* Reads a slot of this rank's channel `index`. */
WEFT_API weft_status weft_channels_read_signal(weft_channels *channels, uint32_t index,
                                               uint32_t slot, uint64_t *value);
/* Sets such a slot. It leaves alone what WEFT_MORE has consumed. */
WEFT_API weft_status weft_channels_write_signal(weft_channels *channels, uint32_t index,
                                                uint32_t slot, uint64_t value);
/* Reads an aligned word of this rank's pad. */
WEFT_API weft_status weft_window_read_signal(weft_window *window, uint64_t pad_offset,
                                             uint64_t *value);
/* Sets such a word. */
WEFT_API weft_status weft_window_write_signal(weft_window *window, uint64_t pad_offset,
                                              uint64_t value);

#ifdef __cplusplus
}
#endif

#endif
