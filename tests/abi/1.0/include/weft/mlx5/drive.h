/* The way into the mlx5 route's code. A kernel has this with WEFT_MLX5; a CPU calls the library's.
 */
#ifndef WEFT_MLX5_DRIVE_H
#define WEFT_MLX5_DRIVE_H

#include "multicast.h"

WF_FN wf_result wf_drive_here(const wf_call *call, uint32_t errand)
{
    switch (errand) {
    case WF_DRIVE_SEND:
        return wf_result_of(wf_nic_send(call), 0);
    case WF_DRIVE_ASK:
        return wf_nic_ask(call);
    case WF_DRIVE_WORD:
        return wf_result_of(wf_nic_send_word(call), 0);
    case WF_DRIVE_TRAY:
        return wf_result_of(wf_nic_multicast(call), 0);
    default:
        return wf_result_of(wf_nic_drain(call), 0);
    }
}

#endif
