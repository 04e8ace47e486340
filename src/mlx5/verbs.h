/* The part of rdma-core that Weft uses, loaded at run time. */
#ifndef WF_MLX5_VERBS_H
#define WF_MLX5_VERBS_H

#include "base/error.h"

#include <infiniband/mlx5dv.h>

/* Our name, and the library's. */
#define WF_VERBS(X)                        \
    X(list_devices, ibv_get_device_list)   \
    X(free_devices, ibv_free_device_list)  \
    X(device_name, ibv_get_device_name)    \
    X(is_mlx5, mlx5dv_is_supported)        \
    X(open_device, ibv_open_device)        \
    X(close_device, ibv_close_device)      \
    X(query_device, ibv_query_device)      \
    X(query_mlx5, mlx5dv_query_device)     \
    X(query_port, ibv_query_port)          \
    X(query_gid, _ibv_query_gid_ex)        \
    X(make_domain, ibv_alloc_pd)           \
    X(free_domain, ibv_dealloc_pd)         \
    X(register_memory, ibv_reg_mr_iova2)   \
    X(register_dma_buf, ibv_reg_dmabuf_mr) \
    X(deregister, ibv_dereg_mr)            \
    X(make_cq, mlx5dv_create_cq)           \
    X(free_cq, ibv_destroy_cq)             \
    X(make_qp, mlx5dv_create_qp)           \
    X(modify_qp, ibv_modify_qp)            \
    X(free_qp, ibv_destroy_qp)             \
    X(make_srq, ibv_create_srq)            \
    X(free_srq, ibv_destroy_srq)           \
    X(make_address, ibv_create_ah)         \
    X(free_address, ibv_destroy_ah)        \
    X(look_inside, mlx5dv_init_obj)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declarator. */
#define WF_VERB_MEMBER(ours, theirs) __typeof__(theirs) *ours;
typedef struct wf_verbs_table {
    WF_VERBS(WF_VERB_MEMBER)
} wf_verbs_table;

extern wf_verbs_table wf_verbs;

weft_status wf_verbs_load(void);

/* For a call that returns null and sets errno. */
#define wf_verbs_made(call, object) ((object) ? WEFT_OK : wf_verbs_failure(call, errno))
void wf_say_verbs(const char *call, int error);

static inline weft_status wf_verbs_failure(const char *call, int error)
{
    wf_say_verbs(call, error);
    return wf_is_shortage(error) ? WEFT_NO_MEMORY : WEFT_SYSTEM_ERROR;
}

static inline weft_status wf_verbs_status(const char *call, int error)
{
    return error ? wf_verbs_failure(call, error) : WEFT_OK;
}

#endif
