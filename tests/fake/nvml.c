/* The fake libnvidia-ml.so.1. It sees all GPUs of the process's host, and needs no cuInit. */
#include "inside.h"

#include <string.h>

#define FABRIC_IN_PROGRESS 2

/* A GPU's handle is the address of its byte. */
static char handles[FAKE_MOST_GPUS];

typedef struct view {
    const fake_machine *machine;
    fake_place place;
    fake_census *census;
} view;

static view look(void)
{
    view seen;
    seen.machine = fk_machine(&seen.place, &seen.census);
    return seen;
}

static int check_query(const void *device, const void *answer)
{
    FK_NEED(look().census->nvml, NVML_UNINITIALIZED);
    FK_NEED(answer && (uintptr_t)device - (uintptr_t)handles < sizeof handles,
            NVML_INVALID_ARGUMENT);
    return 0;
}

int nvmlInit(void)
{
    FK_CALL(nvmlInit, FK_ANYTIME);
    FK_NEED(look().machine->nvml != FAKE_NVML_UNAVAILABLE, NVML_DRIVER_NOT_LOADED);
    look().census->nvml++;
    return 0;
}

int nvmlShutdown(void)
{
    FK_CALL(nvmlShutdown, FK_ANYTIME | FK_RELEASES);
    FK_NEED(look().census->nvml, NVML_UNINITIALIZED);
    look().census->nvml--;
    return 0;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, void **device)
{
    FK_CALL(nvmlDeviceGetHandleByUUID, FK_ANYTIME);
    FK_TRY(check_query(handles, uuid ? device : NULL));
    view seen = look();
    for (int i = 0; i < seen.machine->gpus; i++) {
        int gpu = seen.place.host * FAKE_HOST_GPUS + i;
        char text[48];
        fk_uuid_text(gpu, text);
        if (strcmp(text, uuid) == 0) {
            *device = &handles[gpu];
            return 0;
        }
    }
    return NVML_NOT_FOUND;
}

int nvmlDeviceGetP2PStatus(void *device, void *peer, int index, int *status)
{
    FK_CALL(nvmlDeviceGetP2PStatus, FK_ANYTIME);
    FK_TRY(check_query(device, status));
    FK_TRY(check_query(peer, status));

    const fake_machine *machine = look().machine;
    bool lacks = machine->no_peer_access || (index == NVML_P2P_ATOMICS && machine->no_peer_atomics);
    *status = device == peer || lacks ? NVML_P2P_NOT_SUPPORTED : NVML_P2P_OK;
    return 0;
}

int nvmlDeviceGetGpuFabricInfoV(void *device, nvml_fabric *fabric)
{
    FK_CALL(nvmlDeviceGetGpuFabricInfoV, FK_ANYTIME);
    FK_TRY(check_query(device, fabric));
    FK_NEED(fabric->version == NVML_FABRIC_VERSION, NVML_VERSION_MISMATCH);
    view seen = look();
    fake_nvml state = seen.machine->nvml;
    *fabric = (nvml_fabric){.version = NVML_FABRIC_VERSION, .state = NVML_FABRIC_COMPLETED};
    if (state == FAKE_NVML_NO_DOMAIN)
        fabric->state = NVML_FABRIC_NOT_SUPPORTED;
    else if (state == FAKE_NVML_TRAINING)
        fabric->state = FABRIC_IN_PROGRESS;
    else if (state == FAKE_NVML_FAILED)
        fabric->status = CU_UNKNOWN;
    else
        fabric->clique = (unsigned)seen.place.clique;
    if (state == FAKE_NVML_IN_DOMAIN)
        memset(fabric->cluster, 0xC0 + seen.place.cluster, sizeof fabric->cluster);
    return 0;
}
