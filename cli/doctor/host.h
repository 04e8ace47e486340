/* What is known of this host. Trials fill it in, from their own processes. */
#ifndef WF_DOCTOR_HOST_H
#define WF_DOCTOR_HOST_H

#include "gpu/gpu.h"

typedef struct host_gpu {
    char name[96];
    unsigned char uuid[16];
    int major, minor;
    char architecture[16]; /* as sm_90 or gfx90a */
    const char *hdp;       /* what an AMD GPU's host data path needs, or null */
    size_t bytes;
    bool usable;
} host_gpu;

typedef struct host_facts {
    bool amd; /* the driver is HIP, or was to be */
    int gpus;
    host_gpu gpu[WF_MAX_GPUS];
    /* The ordinals of the usable GPUs. */
    int usable_count;
    int usable[WF_MAX_GPUS];
    bool kernels; /* the library's own */
    bool virtual_memory;
    bool peers;   /* there are several GPUs, and each reaches the others */
    bool atomics; /* and they are atomic with each other */
    bool mps;
    char provider[24]; /* libfabric's best */
} host_facts;

extern host_facts *host;

/* The machine, as a bug report names it. */
typedef struct host_system {
    char kernel[200];
    char libc[32];
    char cpu[128];
    char driver[32]; /* the version of NVIDIA's kernel module, or "" */
    int cores;
} host_system;

/* The variables that bear on Weft and give nothing away. Null ends them. */
extern const char *const host_variables[];

/* Call it before the first trial. */
weft_status host_open(void);
host_system host_describe(void);
/* How many usable GPUs have this one's name, or 0 if it is not the first of them. */
int host_count_model(int ordinal);
bool host_has_program(const char *name);

#endif
