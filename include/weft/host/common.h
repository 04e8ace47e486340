/* What all of the host API shares: names, errors, GPUs and streams. */
#ifndef WEFT_HOST_COMMON_H
#define WEFT_HOST_COMMON_H

#include "../types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct weft_team weft_team;
typedef struct weft_window weft_window;
typedef struct weft_channels weft_channels;

/* The library's WEFT_VERSION. */
WEFT_API uint32_t weft_version(void);
WEFT_API const char *weft_status_name(weft_status status);
WEFT_API const char *weft_route_name(weft_route route);
WEFT_API const char *weft_op_name(weft_op op);
/* Why this thread's latest failed call failed. Valid until its next call. */
WEFT_API const char *weft_last_error(void);

/* How much the caller wants something that not every host has. */
typedef enum weft_need {
    WEFT_NEED_DEFAULT = 0, /* as the field says */
    WEFT_NEED_REQUIRED,    /* or the call fails, and says why */
    WEFT_NEED_DECLINED,
    WEFT_NEED_PREFERRED /* wherever it can be had */
} weft_need;

#define WEFT_GPU_CURRENT 0 /* the GPU of this thread's CUDA context, or none if it has none */
#define WEFT_GPU_NONE (-1)
/* The GPU of that number, from 0. A bare number is refused, since 0 has another meaning. */
#define WEFT_GPU(ordinal) ((ordinal) < 0 ? -2 : (ordinal) + WEFT_GPU_FIRST)
#define WEFT_GPU_FIRST 65536

typedef struct weft_when {
    void *stream;
    uint64_t ordered;
} weft_when;

/* Issues the operation before it returns. Not ordered with any stream. */
static inline weft_when weft_now(void)
{
    weft_when when = {WF_NULL, 0};
    return when;
}

/* `stream` is a cudaStream_t, a CUstream or a hipStream_t. */
static inline weft_when weft_on(void *stream)
{
    weft_when when = {stream, 1};
    return when;
}

typedef struct weft_gpu_info {
    uint32_t struct_size;
    int ordinal; /* -1 for none */
    uint32_t amd;
} weft_gpu_info;

/* `gpu` is as in weft_team_options. */
WEFT_API weft_status weft_gpu_query(int gpu, weft_gpu_info *info);
/* Waits for the stream's work, or with weft_now() for all of this process's on that GPU. */
WEFT_API weft_status weft_gpu_synchronize(int gpu, weft_when when);

#ifdef __cplusplus
}
#endif

#endif
