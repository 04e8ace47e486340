/* Stands in for this folder in a build without rdma-core's headers. Only opening is ever reached
 * with anything to do. */
#include "mlx5/mlx5.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter) */

weft_status wf_mlx5_open(weft_team *team, const char *step)
{
    return wf_vote(team, step,
                   wf_fail(WEFT_UNSUPPORTED, "this library was built without the headers of "
                                             "rdma-core 34 or later (libibverbs-dev)"),
                   NULL, 0);
}

const char *wf_mlx5_describe(const weft_team *team)
{
    return "";
}

bool wf_mlx5_is_idle(weft_team *team)
{
    return true;
}

weft_status wf_mlx5_settle(weft_team *team)
{
    return WEFT_OK;
}

void wf_mlx5_forgive(weft_team *team)
{
}

void wf_mlx5_halt(weft_team *team)
{
}

void wf_mlx5_stop(weft_team *team)
{
}

weft_status wf_keys_exchange(weft_team *team, const char *step, const wf_layout *layout,
                             wf_keys **made)
{
    return WEFT_UNSUPPORTED;
}

uint64_t wf_keys_places(const wf_keys *keys, uint32_t part, bool on_gpu)
{
    return 0;
}

void wf_keys_revoke(wf_keys *keys)
{
}

void wf_keys_free(wf_keys *keys)
{
}

void wf_keys_retire(wf_keys *keys, void (*then)(void *context), void *context)
{
}

weft_status wf_wiring_make(weft_team *team, const char *step, weft_status status,
                           const wf_wiring_plan *plan, wf_wiring **made)
{
    return WEFT_UNSUPPORTED;
}

void wf_wiring_fill(const wf_wiring *wiring, bool on_gpu, wf_channel_table *table)
{
}

void wf_wiring_measure(const wf_wiring *wiring, uint32_t *pairs, uint64_t *bytes)
{
}

void wf_wiring_free(wf_wiring *wiring)
{
}
/* NOLINTEND(misc-unused-parameters,readability-non-const-parameter) */
