/* Dealing GPUs out to ranks, through CUDA_VISIBLE_DEVICES, and HIP_VISIBLE_DEVICES if that is set.
 */
#ifndef WF_CLI_GPUS_H
#define WF_CLI_GPUS_H

#include "base/system.h"

#define MOST_GPUS 128
#define GPU_NAME_BYTES 64

typedef struct gpu_list {
    int count;                             /* 0 leaves the variable as it is */
    char names[MOST_GPUS][GPU_NAME_BYTES]; /* indices or UUIDs */
} gpu_list;

/* For the value of --gpus. */
weft_status gpus_check_list(const char *text);
/* Takes `chosen` if it is not null, else CUDA_VISIBLE_DEVICES, else all that the driver has. */
weft_status gpus_find(const char *chosen, int ranks, gpu_list *gpus);
/* An MPS daemon shows its clients only its own GPUs, and numbers those from 0. */
void gpus_renumber(gpu_list *gpus);
/* Sets the variable for the next child: the rank's own GPU first, then the others. */
weft_status gpus_export(const gpu_list *gpus, int rank);

#endif
