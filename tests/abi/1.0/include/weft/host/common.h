/* What all of the host API shares: names, errors, GPUs and streams. */
#ifndef WEFT_HOST_COMMON_H
#define WEFT_HOST_COMMON_H

#include "../types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One rank's membership of a team, which is an ordered set of processes or threads. */
typedef struct weft_team weft_team;
/* Memory that each rank of a team exposes, addressed by rank and offset. */
typedef struct weft_window weft_window;
/* A set of channels. Each is a lane from a rank to all of its team, with its own queue, signals,
 * counters and barriers. Nothing is ordered across channels. */
typedef struct weft_channels weft_channels;

/* The WEFT_VERSION of the library that is loaded. */
WEFT_API uint32_t weft_version(void);
/* These give a name to print, such as "timeout", "direct" or "put". It is static, and never
 * null. */
WEFT_API const char *weft_status_name(weft_status status);
WEFT_API const char *weft_route_name(weft_route route);
WEFT_API const char *weft_op_name(weft_op op);
/* Why this thread's latest failed call failed. The text is valid until the thread's next call, and
 * means nothing after a call that succeeded. The operations of <weft/kernel.h> do not set it: after
 * one of them fails, weft_team_status does. */
WEFT_API const char *weft_last_error(void);

/* How much the caller wants something that not every host has. */
typedef enum weft_need {
    WEFT_NEED_DEFAULT = 0, /* as the option's description says */
    WEFT_NEED_REQUIRED,    /* without it the call fails, and says why */
    WEFT_NEED_DECLINED,    /* not used, even where it can be had */
    WEFT_NEED_PREFERRED    /* used wherever it can be had */
} weft_need;

/* For a `gpu` option, and its default: the GPU of this thread's CUDA context, or none if it has
 * none. */
#define WEFT_GPU_CURRENT 0
/* For a `gpu` option: use no GPU. */
#define WEFT_GPU_NONE (-1)
/* int WEFT_GPU(int ordinal);
 * For a `gpu` option: the GPU that CUDA or HIP numbers `ordinal`, from 0. A bare number is refused,
 * since 0 means WEFT_GPU_CURRENT. */
#define WEFT_GPU(ordinal) ((ordinal) < 0 ? -2 : (ordinal) + WEFT_GPU_FIRST)
/* The value of `WEFT_GPU(0)`, for languages without macros. */
#define WEFT_GPU_FIRST 65536

/* When a host's operation runs, from weft_now or weft_on. Its fields are the library's. */
typedef struct weft_when {
    void *stream;
    uint64_t ordered;
} weft_when;

/* The operation is issued before the call returns, and is not ordered with any stream. */
static inline weft_when weft_now(void)
{
    weft_when when = {WF_NULL, 0};
    return when;
}

/* The operation runs in the order of `stream`, which is a `cudaStream_t`, a `CUstream` or a
 * `hipStream_t`. CPU handles refuse it. */
static inline weft_when weft_on(void *stream)
{
    weft_when when = {stream, 1};
    return when;
}

/* What weft_gpu_query fills. */
typedef struct weft_gpu_info {
    uint32_t struct_size;
    int ordinal;  /* the GPU's number in CUDA or HIP; -1 for none */
    uint32_t amd; /* 1 for an AMD GPU */
} weft_gpu_info;

/* Says which GPU `gpu` stands for: WEFT_GPU_CURRENT, WEFT_GPU_NONE or `WEFT_GPU(n)`. */
WEFT_API weft_status weft_gpu_query(int gpu, weft_gpu_info *info);
/* Waits for the stream's work, or with weft_now for all of this process's work on that GPU. */
WEFT_API weft_status weft_gpu_synchronize(int gpu, weft_when when);

#ifdef __cplusplus
}
#endif

#endif
