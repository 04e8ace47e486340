/* The collectives' host API. Include <weft/collectives.h>. */
#ifndef WEFT_COLLECTIVE_HOST_H
#define WEFT_COLLECTIVE_HOST_H

#include "../weft.h"
#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct weft_collectives weft_collectives;
typedef struct weft_experts weft_experts;

WEFT_API const char *weft_collective_name(weft_collective kind);
WEFT_API const char *weft_algorithm_name(weft_algorithm algorithm);
WEFT_API const char *weft_type_name(weft_type type);
WEFT_API const char *weft_reduction_name(weft_reduction op);
/* 0 for a type that Weft does not define. */
WEFT_API size_t weft_type_size(weft_type type);

/* Ranks must agree on all but `side` and `statistics`. */
typedef struct weft_collectives_options {
    uint32_t struct_size;
    weft_memory memory; /* of the scratch window and the signals */
    weft_side side;     /* who makes the calls */
    /* Also the most blocks of a host's call. By default 1 if no rank has a GPU, and else the least
     * share of multiprocessors, up to 64, or 8 by proxy. */
    uint32_t strands;
    size_t chunk_bytes;  /* that a strand sends to a peer at once; a multiple of 512 */
    weft_need multicast; /* preferred by default */
    uint32_t network_only;
    uint32_t statistics;
} weft_collectives_options;

WEFT_API weft_status weft_collectives_create_for(uint32_t version, uint32_t layout, weft_team *team,
                                                 const weft_collectives_options *options,
                                                 weft_collectives **set);

/* Collective. */
static inline weft_status weft_collectives_create(weft_team *team,
                                                  const weft_collectives_options *options,
                                                  weft_collectives **set)
{
    return weft_collectives_create_for(WEFT_VERSION, WEFT_LAYOUT, team, options, set);
}

/* As weft_window_free. Leaving the team frees it too. */
WEFT_API void weft_collectives_free(weft_collectives *set);
/* The first strand, for kernels and CPU threads. weft_strand_at gives the others. */
WEFT_API weft_status weft_collectives_get(const weft_collectives *set, weft_strand *strand);
/* Its channels, one for each strand, for their statistics and paths. Null for a null set. */
WEFT_API weft_channels *weft_collectives_channels(const weft_collectives *set);

typedef struct weft_plan {
    uint32_t struct_size;
    weft_algorithm algorithm;
    uint32_t blocks;
    uint32_t reproducible; /* each element has the bits of combining rank 0, 1, and so on */
} weft_plan;

/* How the host's call would run. For WEFT_ALL_REDUCE_NORM, `count` is rows times `hidden`, which
 * is otherwise ignored. */
WEFT_API weft_status weft_collectives_plan(const weft_collectives *set, weft_collective kind,
                                           uint64_t count, uint32_t hidden, weft_type type,
                                           weft_reduction op, weft_flags flags, weft_plan *plan);
WF_FILLED(weft_plan, wf_sized_plan)
#define weft_collectives_plan(set, kind, count, hidden, type, op, flags, ...) \
    weft_collectives_plan(set, kind, count, hidden, type, op, flags, wf_sized_plan(__VA_ARGS__))

/* These use the first strands, so a set's calls must not run at the same time. On a GPU they take
 * any memory that it reaches. Each means what its namesake for kernels means. */
WEFT_API weft_status weft_host_all_reduce(weft_when when, weft_collectives *set, void *to,
                                          const void *from, uint64_t count, weft_type type,
                                          weft_reduction op, weft_flags flags);
WEFT_API weft_status weft_host_reduce_scatter(weft_when when, weft_collectives *set, void *to,
                                              const void *from, uint64_t count, weft_type type,
                                              weft_reduction op, weft_flags flags);
WEFT_API weft_status weft_host_reduce(weft_when when, weft_collectives *set, void *to,
                                      const void *from, uint64_t count, weft_type type,
                                      weft_reduction op, int root, weft_flags flags);
WEFT_API weft_status weft_host_all_gather(weft_when when, weft_collectives *set, void *to,
                                          const void *from, uint64_t count, weft_type type,
                                          weft_flags flags);
WEFT_API weft_status weft_host_broadcast(weft_when when, weft_collectives *set, void *to,
                                         const void *from, uint64_t count, weft_type type, int root,
                                         weft_flags flags);
WEFT_API weft_status weft_host_all_to_all(weft_when when, weft_collectives *set, void *to,
                                          const void *from, uint64_t count, weft_type type,
                                          weft_flags flags);
WEFT_API weft_status weft_host_all_to_all_v(weft_when when, weft_collectives *set, void *to,
                                            const void *from, const weft_shares *shares,
                                            weft_type type, weft_flags flags);
WEFT_API weft_status weft_host_all_reduce_norm(weft_when when, weft_collectives *set,
                                               const weft_norm *norm, weft_flags flags);

/* ---- A mixture of experts ---- */

/* Ranks must agree on all but `rows`, `expert_rows`, `side` and `statistics`. */
typedef struct weft_experts_options {
    uint32_t struct_size;
    uint32_t experts; /* in all. Each rank has the next ceil(experts / ranks), while they last */
    uint32_t top_k;   /* choices of a token, up to 32 */
    uint32_t tokens;  /* the most that a rank sends at once */
    uint32_t hidden;  /* elements in a row */
    weft_type type;   /* of the rows that are dispatched: any float; bf16 by default */
    uint32_t scales;  /* floats that go with each such row, as for FP8 */
    weft_type combine_type; /* WEFT_BF16, the default, WEFT_F16 or WEFT_F32 */
    weft_type choice_type;  /* WEFT_I32, the default, or WEFT_I64 */
    /* Capacity: at most one of these. With `expert_rows`, expert e starts at row e * expert_rows.
     * With `rows`, each starts where the one before ends. The default is `rows`, for the case that
     * every choice of every rank is this rank's. */
    uint32_t rows, expert_rows;
    uint32_t parts; /* blocks of each call; by default as `strands`, and no more than `tokens` */
    weft_memory memory;
    weft_side side;
    uint32_t network_only;
    uint32_t statistics;
} weft_experts_options;

WEFT_API weft_status weft_experts_create_for(uint32_t version, uint32_t layout, weft_team *team,
                                             const weft_experts_options *options,
                                             weft_experts **experts);

/* Collective. */
static inline weft_status weft_experts_create(weft_team *team, const weft_experts_options *options,
                                              weft_experts **experts)
{
    return weft_experts_create_for(WEFT_VERSION, WEFT_LAYOUT, team, options, experts);
}

WEFT_API void weft_experts_free(weft_experts *experts);
WEFT_API weft_status weft_experts_get(const weft_experts *experts, weft_router *router);
WEFT_API weft_channels *weft_experts_channels(const weft_experts *experts);

/* A send never waits for a peer. Its receive comes next, and a combine answers the latest dispatch.
 * Their only flag is weft_within. `choices` has `top_k` experts for each of `count` tokens; a
 * negative one is dropped. */
WEFT_API weft_status weft_host_dispatch_send(weft_when when, weft_experts *experts,
                                             const void *rows, const float *scales,
                                             const void *choices, uint32_t count, weft_flags flags);
WEFT_API weft_status weft_host_dispatch_receive(weft_when when, weft_experts *experts,
                                                const weft_arrivals *arrivals, weft_flags flags);
/* `rows` are the experts' outputs, each in the place of its input. */
WEFT_API weft_status weft_host_combine_send(weft_when when, weft_experts *experts, const void *rows,
                                            weft_flags flags);
/* Each token's row of `to` gets the sum of weight times output, over its choices in their order, in
 * f32 with each product and sum rounded. `weights` is laid out as the choices, or null for ones. */
WEFT_API weft_status weft_host_combine_receive(weft_when when, weft_experts *experts, void *to,
                                               const float *weights, weft_flags flags);

#ifdef __cplusplus
}
#endif

#endif
