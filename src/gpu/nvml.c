#include "gpu/nvml.h"

#include "base/symbols.h"
#include "base/text.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define LIBRARY "libnvidia-ml.so.1"

typedef struct functions {
    WF_NVML_FUNCTIONS(WF_CU_MEMBER)
    WF_NVML_RECENT_FUNCTIONS(WF_CU_MEMBER)
} functions;

#define ENTRY(name, suffix, parameters) {"nvml" #name suffix, offsetof(functions, name)},
static const wf_symbol needed[] = {WF_NVML_FUNCTIONS(ENTRY){0}};
static const wf_symbol recent[] = {WF_NVML_RECENT_FUNCTIONS(ENTRY){0}};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static functions nvml;
static bool loaded;

static weft_status load_locked(void)
{
    if (loaded)
        return WEFT_OK;
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return wf_fail(WEFT_UNSUPPORTED, "%s; install the driver's NVML", dlerror());
    const char *missing = wf_load_symbols(library, needed, &nvml);
    if (missing)
        return wf_fail(WEFT_UNSUPPORTED, LIBRARY " lacks %s; update the NVIDIA driver", missing);
    wf_load_symbols(library, recent, &nvml);
    loaded = true;
    return WEFT_OK;
}

weft_status wf_nvml_open(void)
{
    if (wf_cu.amd)
        return wf_fail(WEFT_UNSUPPORTED, "AMD GPUs have no fabric handles");
    pthread_mutex_lock(&lock);
    weft_status status = load_locked();
    pthread_mutex_unlock(&lock);
    WF_TRY(status);
    int result = nvml.Init();
    return result ? wf_fail(WEFT_UNSUPPORTED, "nvmlInit failed with error %d", result) : WEFT_OK;
}

void wf_nvml_close(void)
{
    nvml.Shutdown();
}

static int find(const unsigned char uuid[16], void **device)
{
    char name[48] = "GPU";
    for (int i = 0; i < 16; i++) {
        bool dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        wf_append(name, sizeof name, "%s%02x", dash ? "-" : "", uuid[i]);
    }
    return nvml.DeviceGetHandleByUUID(name, device);
}

weft_status wf_nvml_domain(const unsigned char uuid[16], wf_domain *domain)
{
    static const unsigned char none[16];
    if (!nvml.DeviceGetGpuFabricInfoV)
        return wf_fail(WEFT_UNSUPPORTED, "the driver knows no NVLink domains; update it to 550");
    void *device;
    nvml_fabric fabric = {.version = NVML_FABRIC_VERSION};
    int result = find(uuid, &device);
    if (!result)
        result = nvml.DeviceGetGpuFabricInfoV(device, &fabric);
    if (result)
        return wf_fail(WEFT_UNSUPPORTED, "NVML gives no NVLink domain for the GPU (error %d)",
                       result);
    bool done = fabric.state == NVML_FABRIC_COMPLETED && !fabric.status;
    if (fabric.state != NVML_FABRIC_NOT_SUPPORTED && !done)
        return wf_fail(WEFT_UNSUPPORTED,
                       "the GPU has not joined its NVLink fabric (state %d, status %d); check the "
                       "fabric manager",
                       fabric.state, fabric.status);
    /* A host with a switch of its own has a fabric, but no cluster. */
    if (!done || memcmp(fabric.cluster, none, sizeof none) == 0)
        return wf_fail(WEFT_UNSUPPORTED, "the GPU is in no NVLink domain that spans hosts");
    memcpy(domain->cluster, fabric.cluster, sizeof domain->cluster);
    domain->clique = fabric.clique;
    return WEFT_OK;
}

wf_link wf_nvml_link(const unsigned char from[16], const unsigned char to[16])
{
    void *first, *second;
    int writes, atomics;
    if (find(from, &first) || find(to, &second) ||
        nvml.DeviceGetP2PStatus(first, second, NVML_P2P_WRITE, &writes) ||
        nvml.DeviceGetP2PStatus(first, second, NVML_P2P_ATOMICS, &atomics))
        return (wf_link){0};
    return (wf_link){.known = true,
                     .access = writes == NVML_P2P_OK,
                     .atomics = writes == NVML_P2P_OK && atomics == NVML_P2P_OK};
}
