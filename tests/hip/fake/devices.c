/* Entering a call, the current device, and what HIP says of GPUs. */
#include "inside.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PCIE 2

const bool fk_is_old = false;
fh_settings fh;

static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int current, last_error;

void fake_hip_start(const fake_machine *machine, const char *words)
{
    setenv("FAKE_HIP", words, 1);
    fake_start(machine);
}

static void read_word(const char *word)
{
    static const struct {
        const char *name;
        bool *value;
    } flags[] = {{"pcie", &fh.pcie},
                 {"no_register", &fh.no_register},
                 {"no_uuid", &fh.no_uuid},
                 {"no_fine_grain", &fh.no_fine_grain},
                 {"other_address", &fh.other_address}};
    for (size_t i = 0; i < FK_COUNT(flags); i++)
        if (strcmp(word, flags[i].name) == 0) {
            *flags[i].value = true;
            return;
        }
    if (strncmp(word, "gfx=", 4) == 0)
        snprintf(fh.architecture, sizeof fh.architecture, "gfx%s", word + 4);
    else if (strncmp(word, "version=", 8) == 0)
        fh.major = (int)strtol(word + 8, NULL, 10);
    else
        fk_die("FAKE_HIP: \"%s\" is not a setting; see hip.h", word);
}

static void read_settings(void)
{
    const char *given = getenv("FAKE_HIP");
    char text[256], *rest;
    fh = (fh_settings){.architecture = "gfx908", .major = 6};
    snprintf(text, sizeof text, "%s", given ? given : "");
    for (char *word = strtok_r(text, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        read_word(word);
    fh.needs_flush =
        strcmp(fh.architecture, "gfx90a") != 0 && strcmp(fh.architecture, "gfx942") != 0;
}

/* HIP's devices stay open for good, and so are in no census. */
static int start(void)
{
    if (fk_me.started)
        return 0;
    read_settings();
    FK_TRY(cuInit(0));
    FK_LOCK();
    for (int device = 0; device < fk_me.count; device++)
        fk_me.contexts[device].references = 1;
    return 0;
}

int fh_enter(fk_function *function)
{
    fh_settle();
    int error = fk_enter(function);
    fk_leave(&error);
    fk_nested = true;
    pthread_mutex_lock(&starting);
    int started = start();
    pthread_mutex_unlock(&starting);
    if (!started && fk_current() != &fk_me.contexts[current])
        cuCtxSetCurrent(&fk_me.contexts[current]);
    return error ? error : started;
}

void fh_leave(const int *error)
{
    (void)error;
    fk_nested = false;
}

int fh_note(int result)
{
    if (result && result != CU_NOT_READY)
        last_error = result;
    return result;
}

int hipGetLastError(void)
{
    int error = last_error;
    last_error = 0;
    return error;
}

const char *hipGetErrorName(int error)
{
    switch (error) {
    case CU_INVALID_VALUE:
        return "hipErrorInvalidValue";
    case CU_OUT_OF_MEMORY:
        return "hipErrorOutOfMemory";
    case CU_NO_DEVICE:
        return "hipErrorNoDevice";
    case CU_NO_BINARY:
        return "hipErrorNoBinaryForGpu";
    default:
        return "hipErrorUnknown";
    }
}

/* It answers also where there is no GPU. */
int hipRuntimeGetVersion(int *version)
{
    FH_ENTER(hipRuntimeGetVersion, FK_RELEASES);
    *version = fh.major * HIP_MAJOR_STEP + 2 * HIP_MINOR_STEP + 21153;
    return 0;
}

FH_PASS(hipInit, 0, (unsigned flags), flags ? CU_INVALID_VALUE : 0)
FH_PASS(hipGetDeviceCount, 0, (int *count), cuDeviceGetCount(count))
FH_PASS(hipDeviceGet, 0, (int *device, int ordinal), cuDeviceGet(device, ordinal))
FH_PASS(hipGetDevice, 0, (int *device), cuCtxGetDevice(device))
FH_PASS(hipDeviceGetPCIBusId, 0, (char *text, int bytes, int device),
        cuDeviceGetPCIBusId(text, bytes, device))
FH_PASS(hipDeviceCanAccessPeer, 0, (int *can, int device, int peer),
        cuDeviceCanAccessPeer(can, device, peer))
FH_PASS(hipThreadExchangeStreamCaptureMode, FK_RELEASES, (int *mode),
        cuThreadExchangeStreamCaptureMode(mode))

/* It also restores a device, so only a fault that names it hits it. */
int hipSetDevice(int device)
{
    FH_CALL(hipSetDevice, FK_RELEASES);
    FK_NEED(fk_is_device(device), fh_note(CU_INVALID_DEVICE));
    current = device;
    return 0;
}

static int describe(hip_properties *facts, int device)
{
    FK_NEED(fk_is_device(device), CU_INVALID_DEVICE);
    memset(facts, 0xA5, sizeof *facts);
    snprintf(facts->name, sizeof facts->name, "Fake Instinct");
    snprintf(facts->architecture, sizeof facts->architecture, "%s:sramecc+:xnack-",
             fh.architecture);
    facts->major = 9;
    facts->minor = 0;
    facts->multiprocessors = 120;
    facts->hdp = fh.no_register ? NULL : fh_register_of(device);
    return 0;
}

FH_PASS(hipGetDeviceProperties, 0, (hip_properties * facts, int device), describe(facts, device))
FH_PASS(hipGetDevicePropertiesR0000, 0, (hip_properties * facts, int device),
        describe(facts, device))

/* NOLINTNEXTLINE(readability-non-const-parameter): HIP's type has it so. */
int hipDeviceGetAttribute(int *value, int attribute, int device)
{
    (void)value;
    (void)device;
    if (attribute != HIP_ATTRIBUTE_HDP)
        fk_die("HIP's device attribute %d is not modelled", attribute);
    fake_violate("hipDeviceGetAttribute would write the flush register's address into an int");
    return CU_INVALID_VALUE;
}

int hipDeviceGetUuid(void *uuid, int device)
{
    FH_CALL(hipDeviceGetUuid, 0);
    FK_NEED(fk_is_device(device), fh_note(CU_INVALID_DEVICE));
    char text[17] = "XX";
    if (!fh.no_uuid)
        snprintf(text, sizeof text, "fa4e0000000000%02x",
                 (unsigned char)fk_me.contexts[device].gpu);
    memcpy(uuid, text, 16);
    return 0;
}

FH_PASS(hipDeviceGetP2PAttribute, 0, (int *value, int attribute, int device, int peer),
        attribute == HIP_P2P_ATOMICS ? cuDeviceGetP2PAttribute(value, CU_P2P_ATOMICS, device, peer)
                                     : CU_INVALID_VALUE)

int hipExtGetLinkTypeAndHopCount(int device, int peer, uint32_t *type, uint32_t *hops)
{
    FH_CALL(hipExtGetLinkTypeAndHopCount, 0);
    FK_NEED(fk_is_device(device) && fk_is_device(peer) && device != peer,
            fh_note(CU_INVALID_VALUE));
    *type = fh.pcie ? PCIE : HIP_XGMI;
    *hops = 1 + fh.pcie;
    return 0;
}

void fh_check_peer(int gpu)
{
    if (fh.pcie && fh.needs_flush && gpu != fk_current()->gpu)
        fake_violate("a peer's stores over PCIe would stay in the host data path");
}

int hipDeviceEnablePeerAccess(int peer, unsigned flags)
{
    FH_CALL(hipDeviceEnablePeerAccess, 0);
    FK_NEED(fk_is_device(peer), fh_note(CU_INVALID_DEVICE));
    fh_check_peer(fk_me.contexts[peer].gpu);
    return fh_note(cuCtxEnablePeerAccess(&fk_me.contexts[peer], flags));
}
