/* OpenSHMEM 1.5, on Weft. The specification is the reference for each call; weft/shmem/calls.h
 * lists them. Names that begin with WF_ are internal. */
#ifndef WEFT_SHMEM_H
#define WEFT_SHMEM_H

/* Programs in C89 and C++98 get no warnings for long long and _Complex. */
#pragma GCC system_header

#include <stddef.h>
#include <stdint.h>

#include "weft/shmem/constants.h"
#include "weft/shmem/types.h"

typedef struct wf_shmem_context *shmem_ctx_t;
typedef struct wf_shmem_team *shmem_team_t;

typedef struct {
    int num_contexts;
} shmem_team_config_t;

#define SHMEM_CTX_INVALID ((shmem_ctx_t)0)
#define SHMEM_CTX_DEFAULT ((shmem_ctx_t)1)
#define SHMEM_TEAM_INVALID ((shmem_team_t)0)
#define SHMEM_TEAM_WORLD ((shmem_team_t)1)
#define SHMEM_TEAM_SHARED ((shmem_team_t)2)

#define WF_SH_NO_RETURN __attribute__((__noreturn__))
#if defined(__cplusplus)
#define WF_SH_API extern "C" __attribute__((__visibility__("default")))
#else
#define WF_SH_API __attribute__((__visibility__("default")))
#endif

#define WF_SH_CALL(result, name, ...) WF_SH_API result(name)(__VA_ARGS__);
#include "weft/shmem/calls.h"
#undef WF_SH_CALL

#if defined(__cplusplus)
#include "weft/shmem/volatile.h"
#elif defined(__STDC_VERSION__) && __STDC_VERSION__ >= 201112L
#include "weft/shmem/generic.h"
#endif

#endif
