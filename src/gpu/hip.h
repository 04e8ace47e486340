/* AMD GPUs: HIP behind the CUDA driver's table, and what only they have. */
#ifndef WF_GPU_HIP_H
#define WF_GPU_HIP_H

#include "gpu/gpu.h"

/* Fills the table, and leaves null what HIP lacks: all of virtual memory and multicast. MemAlloc
 * gives fine-grained memory. */
weft_status wf_hip_fill(void *library, wf_driver *table);
/* HIP's name for the call that stands behind "cuNAME". Any other text is returned as it is. */
const char *wf_hip_call_name(const char *call);

/* Sets `gpu->hdp`. */
weft_status wf_hip_find_hdp(wf_gpu *gpu);
/* Makes the writes that have reached the GPU over PCIe visible to its kernels. Needs `gpu->hdp`. */
void wf_hip_flush(const wf_gpu *gpu);
/* Corrects what the table says of the link to a device, or with -1 to one that is hidden. */
wf_link wf_hip_link(const wf_gpu *gpu, int peer, wf_link link);
/* As "gfx90a". */
weft_status wf_hip_architecture(int device, char name[16]);

#endif
