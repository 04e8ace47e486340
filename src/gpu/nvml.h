/* The part of NVML that Weft uses, loaded at run time. It knows GPUs that CUDA hides from this
 * process, and which NVLink domain a GPU is in. */
#ifndef WF_GPU_NVML_H
#define WF_GPU_NVML_H

#include "gpu/gpu.h"

typedef struct nvml_fabric {
    unsigned version;
    unsigned char cluster[16];
    int status;
    unsigned clique;
    unsigned char state;
    unsigned health;
} nvml_fabric;

enum {
    NVML_FABRIC_VERSION = (int)sizeof(nvml_fabric) | 2 << 24,
    NVML_FABRIC_NOT_SUPPORTED = 0,
    NVML_FABRIC_COMPLETED = 3,
    NVML_P2P_WRITE = 1,
    NVML_P2P_ATOMICS = 3,
    NVML_P2P_OK = 0
};

/* clang-format off */
#define WF_NVML_FUNCTIONS(X) \
    X(Init, "_v2", (void)) \
    X(Shutdown, "", (void)) \
    X(DeviceGetHandleByUUID, "", (const char *, void **)) \
    X(DeviceGetP2PStatus, "", (void *, void *, int, int *))

/* Drivers before 550 lack this. */
#define WF_NVML_RECENT_FUNCTIONS(X) \
    X(DeviceGetGpuFabricInfoV, "", (void *, nvml_fabric *))
/* clang-format on */

/* GPUs reach each other across hosts if these are equal. */
typedef struct wf_domain {
    unsigned char cluster[16];
    uint32_t clique;
} wf_domain;

/* The calls after these two need NVML open. Opening is slow, so only those who must ask do it. */
weft_status wf_nvml_open(void);
void wf_nvml_close(void);
/* WEFT_UNSUPPORTED, with the reason, if the GPU is in none. */
weft_status wf_nvml_domain(const unsigned char uuid[16], wf_domain *domain);
/* For two GPUs of this host. */
wf_link wf_nvml_link(const unsigned char from[16], const unsigned char to[16]);

#endif
