/* Short exchanges whose data is checked, each in a trial of its own. Wrong data is WEFT_MISMATCH.
 * One that passes leaves a note of what it did. */
#ifndef WF_DOCTOR_EXCHANGE_H
#define WF_DOCTOR_EXCHANGE_H

#include "trial.h"

enum {
    EXCHANGE_PUT = 1, /* with a signal, from every rank to every rank */
    EXCHANGE_BARRIER = 2,
    EXCHANGE_MULTICAST = 4,
    EXCHANGE_SUSPEND = 8
};

typedef struct exchange_plan {
    weft_memory memory;
    bool processes;  /* or the ranks are threads */
    bool every_gpu;  /* or there are two ranks: on two GPUs if they are peers, else on one */
    bool registered; /* the memory is from cuMemAlloc */
    bool by_fabric, by_switch; /* WEFT_UNSUPPORTED, with the reason, if the window lacks it */
    bool by_network;           /* the window and the channels are network-only */
    bool by_mlx5;              /* and take that route */
    unsigned steps;
} exchange_plan;

/* Without the library's kernels, GPU ranks move their data with the driver's copies. */
weft_status exchange_in_team(const exchange_plan *plan);
/* These run on one GPU of each model. The first sends packets through the library's kernels. */
weft_status exchange_by_kernel(void);
weft_status exchange_by_virtual_memory(void);
/* From the CPU to the GPU and back, through a buffer. */
weft_status exchange_by_buffer(weft_need gdrcopy);

#define EXCHANGE_WORDS 1024
#define EXCHANGE_BYTES ((size_t)EXCHANGE_WORDS * sizeof(uint32_t))

typedef struct exchange_data {
    uint32_t words[EXCHANGE_WORDS];
} exchange_data;

/* Every word differs from all others, of any round and rank. */
exchange_data exchange_pattern(uint32_t round, int rank);
weft_status exchange_compare(const exchange_data *got, const exchange_data *wanted, int rank,
                             const char *after);

#endif
