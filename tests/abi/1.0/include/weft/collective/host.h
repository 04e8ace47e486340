/* The collectives' host API. Include <weft/collectives.h>. */
#ifndef WEFT_COLLECTIVE_HOST_H
#define WEFT_COLLECTIVE_HOST_H

#include "../weft.h"
#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A set: the channels and scratch memory that collectives run on. */
typedef struct weft_collectives weft_collectives;
/* The channels and memory for the dispatch and combine of a mixture of experts. */
typedef struct weft_experts weft_experts;

/* These give a name to print, such as "bf16" or "sum". It is static, and never null. */
WEFT_API const char *weft_collective_name(weft_collective kind);
WEFT_API const char *weft_algorithm_name(weft_algorithm algorithm);
WEFT_API const char *weft_type_name(weft_type type);
WEFT_API const char *weft_reduction_name(weft_reduction op);
/* The bytes of an element; 0 for a type that Weft does not define. */
WEFT_API size_t weft_type_size(weft_type type);

/* For weft_collectives_create. Ranks must agree on all but `side` and `statistics`. */
typedef struct weft_collectives_options {
    uint32_t struct_size;
    weft_memory memory; /* of the scratch window and the signals */
    weft_side side;     /* who makes the calls */
    /* How many groups of a rank can make calls at once, and so the most blocks of a host's call. By
     * default 1 if no rank has a GPU, and else the least share of multiprocessors, up to 64, or 8
     * by proxy. */
    uint32_t strands;
    size_t chunk_bytes;    /* what a strand sends to a peer at once; a multiple of 512 */
    weft_need multicast;   /* the switch; by default preferred, from three ranks */
    uint32_t network_only; /* as in weft_channels_options */
    uint32_t statistics;   /* as in weft_channels_options */
} weft_collectives_options;

WEFT_API weft_status weft_collectives_create_for(uint32_t version, uint32_t layout, weft_team *team,
                                                 const weft_collectives_options *options,
                                                 weft_collectives **set);

/* Collective. Makes a set. It outlasts a suspension, but after a shrink make another. */
static inline weft_status weft_collectives_create(weft_team *team,
                                                  const weft_collectives_options *options,
                                                  weft_collectives **set)
{
    return weft_collectives_create_for(WEFT_VERSION, WEFT_LAYOUT, team, options, set);
}

/* Retires the set, as weft_window_free does a window. Leaving the team frees it too. */
WEFT_API void weft_collectives_free(weft_collectives *set);
/* Gives the first strand, for kernels and CPU threads. weft_strand_at gives the others. */
WEFT_API weft_status weft_collectives_get(const weft_collectives *set, weft_strand *strand);
/* The set's channels, one for each strand, for their statistics and paths. Null for a null set. */
WEFT_API weft_channels *weft_collectives_channels(const weft_collectives *set);

/* What weft_collectives_plan fills. */
typedef struct weft_plan {
    uint32_t struct_size;
    weft_algorithm algorithm; /* the one that the call would use */
    uint32_t blocks;          /* how many it would launch */
    uint32_t reproducible;    /* 1 if each element has the bits of combining rank 0, 1, and so on */
} weft_plan;

/* Says how the host's call would run, without making it. For WEFT_ALL_REDUCE_NORM, `count` is rows
 * times `hidden`, which is otherwise ignored. */
WEFT_API weft_status weft_collectives_plan(const weft_collectives *set, weft_collective kind,
                                           uint64_t count, uint32_t hidden, weft_type type,
                                           weft_reduction op, weft_flags flags, weft_plan *plan);
WF_FILLED(weft_plan, wf_sized_plan)
#define weft_collectives_plan(set, kind, count, hidden, type, op, flags, ...) \
    weft_collectives_plan(set, kind, count, hidden, type, op, flags, wf_sized_plan(__VA_ARGS__))

/* ---- Calls ---- */

/* Every rank makes the same calls on a set, in the same order. They use its first strands, so they
 * must not run at the same time. On a GPU they take any memory that it reaches. */

/* Combines all ranks' `from` into every rank's `to`, as weft_all_reduce does. */
WEFT_API weft_status weft_host_all_reduce(weft_when when, weft_collectives *set, void *to,
                                          const void *from, uint64_t count, weft_type type,
                                          weft_reduction op, weft_flags flags);
/* Combines all ranks' `from`, and gives each rank its share, as weft_reduce_scatter does. */
WEFT_API weft_status weft_host_reduce_scatter(weft_when when, weft_collectives *set, void *to,
                                              const void *from, uint64_t count, weft_type type,
                                              weft_reduction op, weft_flags flags);
/* Combines all ranks' `from` into the root's `to`, as weft_reduce does. */
WEFT_API weft_status weft_host_reduce(weft_when when, weft_collectives *set, void *to,
                                      const void *from, uint64_t count, weft_type type,
                                      weft_reduction op, int root, weft_flags flags);
/* Gathers all ranks' `from` into every rank's `to`, as weft_all_gather does. */
WEFT_API weft_status weft_host_all_gather(weft_when when, weft_collectives *set, void *to,
                                          const void *from, uint64_t count, weft_type type,
                                          weft_flags flags);
/* Copies the root's `from` to every rank's `to`, as weft_broadcast does. */
WEFT_API weft_status weft_host_broadcast(weft_when when, weft_collectives *set, void *to,
                                         const void *from, uint64_t count, weft_type type, int root,
                                         weft_flags flags);
/* Exchanges equal shares between all ranks, as weft_all_to_all does. */
WEFT_API weft_status weft_host_all_to_all(weft_when when, weft_collectives *set, void *to,
                                          const void *from, uint64_t count, weft_type type,
                                          weft_flags flags);
/* Exchanges shares of different sizes, as weft_all_to_all_v does. */
WEFT_API weft_status weft_host_all_to_all_v(weft_when when, weft_collectives *set, void *to,
                                            const void *from, const weft_shares *shares,
                                            weft_type type, weft_flags flags);
/* Sums over all ranks, adds a residual and applies RMSNorm, as weft_norm describes. */
WEFT_API weft_status weft_host_all_reduce_norm(weft_when when, weft_collectives *set,
                                               const weft_norm *norm, weft_flags flags);

/* ---- A mixture of experts ---- */

/* A send never waits for a peer. Its receive comes next, and a combine answers the latest dispatch.
 * The only flag of these calls is weft_within. */

/* For weft_experts_create. Ranks must agree on all but `rows`, `expert_rows`, `side` and
 * `statistics`. */
typedef struct weft_experts_options {
    uint32_t struct_size;
    /* Of all ranks. Each has the next `ceil(experts / ranks)`, while they last. */
    uint32_t experts;
    uint32_t top_k;         /* choices of a token, up to 32 */
    uint32_t tokens;        /* the most that a rank sends at once */
    uint32_t hidden;        /* elements in a row */
    weft_type type;         /* of the rows that are dispatched: any float; bf16 by default */
    uint32_t scales;        /* floats that go with each such row, as for FP8 */
    weft_type combine_type; /* of the outputs: WEFT_BF16, the default, WEFT_F16 or WEFT_F32 */
    weft_type choice_type;  /* WEFT_I32, the default, or WEFT_I64 */
    /* The capacity in rows, of this rank or of each of its experts: set at most one. With `rows`,
     * each expert starts where the one before ends. With `expert_rows`, expert `e` starts at row
     * `e * expert_rows`. The default is enough `rows` for every choice of every rank. */
    uint32_t rows, expert_rows;
    /* The blocks of each call; by default as many as a set has strands, and no more than
     * `tokens`. */
    uint32_t parts;
    weft_memory memory;    /* as in weft_collectives_options */
    weft_side side;        /* who makes the calls */
    uint32_t network_only; /* as in weft_channels_options */
    uint32_t statistics;   /* as in weft_channels_options */
} weft_experts_options;

WEFT_API weft_status weft_experts_create_for(uint32_t version, uint32_t layout, weft_team *team,
                                             const weft_experts_options *options,
                                             weft_experts **experts);

/* Collective. Makes what one batch at a time needs: to overlap two, make two. */
static inline weft_status weft_experts_create(weft_team *team, const weft_experts_options *options,
                                              weft_experts **experts)
{
    return weft_experts_create_for(WEFT_VERSION, WEFT_LAYOUT, team, options, experts);
}

/* Retires it, as weft_window_free does a window. */
WEFT_API void weft_experts_free(weft_experts *experts);
/* Gives its handle, for kernels and CPU threads. */
WEFT_API weft_status weft_experts_get(const weft_experts *experts, weft_router *router);
/* Its channels, for their statistics and paths. Null if `experts` is. */
WEFT_API weft_channels *weft_experts_channels(const weft_experts *experts);

/* Sends `count` tokens to the ranks of their experts. `rows` has a row for each token, and `scales`
 * as many floats as the options say. `choices` has `top_k` experts for each; a negative one is
 * dropped. */
WEFT_API weft_status weft_host_dispatch_send(weft_when when, weft_experts *experts,
                                             const void *rows, const float *scales,
                                             const void *choices, uint32_t count, weft_flags flags);
/* Waits for the rows of this rank's experts, and leaves them where `arrivals` says. */
WEFT_API weft_status weft_host_dispatch_receive(weft_when when, weft_experts *experts,
                                                const weft_arrivals *arrivals, weft_flags flags);
/* Sends the experts' outputs back to their tokens' ranks. In `rows`, each is in the place of its
 * input. */
WEFT_API weft_status weft_host_combine_send(weft_when when, weft_experts *experts, const void *rows,
                                            weft_flags flags);
/* Waits for the outputs. Each token's row of `to` gets the sum of weight times output, over its
 * choices in their order, in f32 with each product and sum rounded. `weights` is laid out as the
 * choices, or null for ones. */
WEFT_API weft_status weft_host_combine_receive(weft_when when, weft_experts *experts, void *to,
                                               const float *weights, weft_flags flags);

#ifdef __cplusplus
}
#endif

#endif
