/* A CPU's calls on the mlx5 route: the kernels' code, compiled once for all programs. */
#include "mlx5/inside.h"

#include <weft/mlx5/drive.h>

/* A channel's two sides have no order between them, so the CPU's calls start after all that the GPU
 * has posted. */
static weft_status follow_twin(const wf_call *call, const wf_qp *twin)
{
    wf_vigil vigil;
    wf_vigil_begin(&vigil, call->ch, 0, wf_what(WEFT_OP_QUEUE, WEFT_GE, 0, weft_size(call->ch)), 0,
                   wf_drain_deadline(call), call->site);
    vigil.seen = 0;
    wf_wake_up(&vigil);
    for (uint32_t i = 0; i < wf_nic_of(call->ch)->count && vigil.status == WEFT_OK; i++) {
        vigil.wanted = wf_qp_published(&twin[i]);
        while (wf_goes_on(&vigil, wf_qp_has_passed(&twin[i], (uint32_t)vigil.wanted)))
            wf_idle(vigil.table, vigil.waited);
    }
    wf_end_vigil(&vigil);
    return vigil.status;
}

weft_status wf_drive_on_cpu(const void *call, uint32_t errand, uint64_t *value)
{
    const wf_nic *nic = wf_nic_of(((const wf_call *)call)->ch);
    if (nic->twin)
        WF_TRY(follow_twin(call, (const wf_qp *)nic->twin));
    const wf_result result = wf_drive_here(call, errand);
    *value = result.value;
    return result.status;
}
