/* Starting the driver, and what it says of GPUs. */
#include "inside.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fk_uuid(int gpu, unsigned char uuid[16])
{
    for (int i = 0; i < 16; i++)
        uuid[i] = (unsigned char)(0xFA + 17 * i + (i % 4 == 3 ? gpu : 0));
}

void fk_uuid_text(int gpu, char text[48])
{
    unsigned char uuid[16];
    fk_uuid(gpu, uuid);
    text += sprintf(text, "GPU");
    for (int i = 0; i < 16; i++)
        text +=
            sprintf(text, i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-%02x" : "%02x", uuid[i]);
}

/* An index, or the start of one UUID. */
static int gpu_named(const char *word)
{
    int first = fk_place.host * FAKE_HOST_GPUS, found = -1;
    char *end, text[48];
    long index = strtol(word, &end, 10);
    if (end != word)
        return index >= 0 && index < fk->machine.gpus ? first + (int)index : -1;
    for (int gpu = first; gpu < first + fk->machine.gpus; gpu++) {
        fk_uuid_text(gpu, text);
        if (strncmp(text, word, strlen(word)) != 0)
            continue;
        if (found >= 0)
            return -1;
        found = gpu;
    }
    return found;
}

/* The list ends before the first word that names no GPU. */
static int list_gpus(void)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    char text[512], *rest = text;
    snprintf(text, sizeof text, "%s", visible ? visible : "0,1,2,3,4,5,6,7");
    fk_me.count = 0;
    while (rest) {
        const char *word = strsep(&rest, ",");
        int gpu = *word ? gpu_named(word) : -1;
        if (gpu < 0)
            break;
        FK_NEED(fk_ordinal_of(gpu) < 0, CU_INVALID_DEVICE);
        fk_me.contexts[fk_me.count++].gpu = gpu;
    }
    return fk_me.count ? 0 : CU_NO_DEVICE;
}

int cuInit(unsigned flags)
{
    FK_CALL(cuInit, FK_ANYTIME);
    FK_NEED(!fk_me.forked, CU_NOT_INITIALIZED);
    FK_NEED(flags == 0, CU_INVALID_VALUE);
    if (!fk_me.started)
        FK_TRY(list_gpus());
    fk_me.started = true;
    return 0;
}

int cuGetErrorName(int error, const char **name)
{
    static const struct {
        int error;
        const char *name;
    } names[] = {{0, "CUDA_SUCCESS"},
#define NAME(error, name) {error, "CUDA_ERROR_" #name}
                 NAME(CU_INVALID_VALUE, INVALID_VALUE),
                 NAME(CU_OUT_OF_MEMORY, OUT_OF_MEMORY),
                 NAME(CU_NOT_INITIALIZED, NOT_INITIALIZED),
                 NAME(CU_NO_DEVICE, NO_DEVICE),
                 NAME(CU_INVALID_DEVICE, INVALID_DEVICE),
                 NAME(CU_INVALID_CONTEXT, INVALID_CONTEXT),
                 NAME(CU_MAP_FAILED, MAP_FAILED),
                 NAME(CU_NO_PEER_ACCESS, PEER_ACCESS_UNSUPPORTED),
                 NAME(CU_OPERATING_SYSTEM, OPERATING_SYSTEM),
                 NAME(CU_INVALID_HANDLE, INVALID_HANDLE),
                 NAME(CU_ILLEGAL_STATE, ILLEGAL_STATE),
                 NAME(CU_NOT_FOUND, NOT_FOUND),
                 NAME(CU_NOT_READY, NOT_READY),
                 NAME(CU_PEER_ALREADY_ENABLED, PEER_ACCESS_ALREADY_ENABLED),
                 NAME(CU_CONTEXT_DESTROYED, CONTEXT_IS_DESTROYED),
                 NAME(CU_ALREADY_REGISTERED, HOST_MEMORY_ALREADY_REGISTERED),
                 NAME(CU_NOT_REGISTERED, HOST_MEMORY_NOT_REGISTERED),
                 NAME(CU_NOT_PERMITTED, NOT_PERMITTED),
                 NAME(CU_NOT_SUPPORTED, NOT_SUPPORTED),
                 NAME(CU_SYSTEM_NOT_READY, SYSTEM_NOT_READY),
                 NAME(CU_UNKNOWN, UNKNOWN)};
    FK_CALL(cuGetErrorName, FK_ANYTIME | FK_RELEASES);
    *name = NULL;
    for (size_t i = 0; i < FK_COUNT(names); i++)
        if (names[i].error == error)
            *name = names[i].name;
    return *name ? 0 : CU_INVALID_VALUE;
}

int cuDriverGetVersion(int *version)
{
    FK_CALL(cuDriverGetVersion, FK_ANYTIME);
    FK_NEED(version, CU_INVALID_VALUE);
    *version = fk_is_old ? 12000 : 13000;
    return 0;
}

bool fk_is_device(int ordinal)
{
    return ordinal >= 0 && ordinal < fk_me.count;
}

int fk_ordinal_of(int gpu)
{
    for (int ordinal = 0; ordinal < fk_me.count; ordinal++)
        if (fk_me.contexts[ordinal].gpu == gpu)
            return ordinal;
    return -1;
}

bool fk_can_reach(int gpu, int other)
{
    return gpu == other || !fk->machine.no_peer_access;
}

static int check_query(const void *answer, int device)
{
    FK_NEED(answer, CU_INVALID_VALUE);
    return fk_is_device(device) ? 0 : CU_INVALID_DEVICE;
}

int cuDeviceGetCount(int *count)
{
    FK_CALL(cuDeviceGetCount, 0);
    FK_NEED(count, CU_INVALID_VALUE);
    *count = fk_me.count;
    return 0;
}

int cuDeviceGet(int *device, int ordinal)
{
    FK_CALL(cuDeviceGet, 0);
    FK_TRY(check_query(device, ordinal));
    *device = ordinal;
    return 0;
}

int cuDeviceGetName(char *name, int bytes, int device)
{
    FK_CALL(cuDeviceGetName, 0);
    FK_TRY(check_query(name, device));
    FK_NEED(bytes > 0, CU_INVALID_VALUE);
    snprintf(name, (size_t)bytes, "Fake H100");
    return 0;
}

int cuDeviceGetUuid(void *uuid, int device)
{
    FK_CALL(cuDeviceGetUuid, 0);
    FK_TRY(check_query(uuid, device));
    fk_uuid(fk_me.contexts[device].gpu, uuid);
    return 0;
}

/* In a PCI domain that no real host has. */
int cuDeviceGetPCIBusId(char *text, int bytes, int device)
{
    FK_CALL(cuDeviceGetPCIBusId, 0);
    FK_TRY(check_query(text, device));
    FK_NEED(bytes > 0, CU_INVALID_VALUE);
    snprintf(text, (size_t)bytes, "FA4E:%02X:00.0", fk_me.contexts[device].gpu % FAKE_HOST_GPUS);
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    FK_CALL(cuDeviceGetAttribute, 0);
    FK_TRY(check_query(value, device));
    const fake_machine *machine = &fk->machine;
    const struct {
        int attribute, value;
    } answers[] = {{CU_MULTIPROCESSORS, 132},
                   {CU_MAJOR, 9},
                   {CU_MINOR, 0},
                   {CU_HAS_VMM, 1},
                   {CU_HAS_DESCRIPTORS, 1},
                   {CU_HAS_RDMA_VMM, !machine->no_vmm_rdma},
                   {CU_NIC_ORDERING, machine->orders_writes ? CU_FLUSH_TO_OWNER : 0},
                   {CU_NIC_FLUSHES, CU_FLUSH_BY_HOST},
                   {CU_HAS_STREAM_WRITES, !machine->no_stream_writes},
                   {CU_HAS_FABRIC, machine->fabric != FAKE_FABRIC_ABSENT},
                   {CU_HAS_MULTICAST, !machine->no_switch},
                   {CU_HAS_DMA_BUF, !machine->no_dmabuf},
                   {CU_MPS_ENABLED, machine->mps}};
    FK_NEED(attribute > 0 && attribute < (fk_is_old ? CU_HAS_FABRIC : 200), CU_INVALID_VALUE);
    for (size_t i = 0; i < FK_COUNT(answers); i++)
        if (answers[i].attribute == attribute) {
            *value = answers[i].value;
            return 0;
        }
    fk_die("device attribute %d is not modelled; add it to devices.c", attribute);
}

int cuDeviceCanAccessPeer(int *can, int device, int peer)
{
    FK_CALL(cuDeviceCanAccessPeer, 0);
    FK_TRY(check_query(can, device));
    FK_TRY(check_query(can, peer));
    *can = device != peer && !fk->machine.no_peer_access;
    return 0;
}

int cuDeviceGetP2PAttribute(int *value, int attribute, int device, int peer)
{
    FK_CALL(cuDeviceGetP2PAttribute, 0);
    FK_TRY(check_query(value, device));
    FK_TRY(check_query(value, peer));
    FK_NEED(device != peer, CU_INVALID_DEVICE);
    FK_NEED(attribute == CU_P2P_ACCESS || attribute == CU_P2P_ATOMICS, CU_INVALID_VALUE);
    *value =
        !fk->machine.no_peer_access && (attribute == CU_P2P_ACCESS || !fk->machine.no_peer_atomics);
    return 0;
}
