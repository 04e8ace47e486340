/* Reaches CUDA's memory as a NIC would: while kernels spin, so by copies on a stream of its own.
 * What could wait for a kernel is done at the first registration and after the last context. */
#include "inside.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MOST_GPUS 16
#define BOUNCE ((size_t)4 << 20)
#define LINE 64

/* From cuda.h. */
enum {
    NOT_INITIALIZED = 3,
    DEINITIALIZED = 4,
    STUB_LIBRARY = 34,
    NO_DEVICE = 100,
    POINTER_TYPE = 2,
    POINTER_MANAGED = 8,
    POINTER_ORDINAL = 9,
    TYPE_DEVICE = 2,
    NON_BLOCKING = 1,
    PORTABLE_AND_MAPPED = 3,
    CAPTURE_RELAXED = 2
};

/* clang-format off */
#define FUNCTIONS(X) \
    X(PointerGetAttributes, "", (unsigned, int *, void **, uint64_t)) \
    X(DevicePrimaryCtxRetain, "", (void **, int)) \
    X(DevicePrimaryCtxRelease, "_v2", (int)) \
    X(CtxGetDevice, "", (int *)) \
    X(CtxPushCurrent, "_v2", (void *)) \
    X(CtxPopCurrent, "_v2", (void **)) \
    X(ThreadExchangeStreamCaptureMode, "", (int *)) \
    X(MemHostRegister, "_v2", (void *, size_t, unsigned)) \
    X(MemHostUnregister, "", (void *)) \
    X(StreamCreate, "", (void **, unsigned)) \
    X(StreamDestroy, "_v2", (void *)) \
    X(StreamSynchronize, "", (void *)) \
    X(MemcpyHtoDAsync, "_v2", (uint64_t, const void *, size_t, void *)) \
    X(MemcpyDtoHAsync, "_v2", (void *, uint64_t, size_t, void *))
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are a declarator's parts. */
#define MEMBER(name, suffix, parameters) int(*name) parameters;
static struct {
    FUNCTIONS(MEMBER)
} cu;

/* Host memory that is registered until the end. */
typedef struct pin {
    struct pin *next;
    void *memory;
    size_t bytes;
} pin;

struct sn_gpu {
    void *context, *stream;
    char *bounce;
    pin *pins;
};

static pthread_mutex_t setup = PTHREAD_MUTEX_INITIALIZER;
static void *driver;
static sn_gpu gpus[MOST_GPUS];

/* The copies that are under way, all on one GPU, whose context is current meanwhile. */
static struct {
    sn_gpu *gpu;
    int mode;
    size_t used, count;
    struct {
        void *to;
        const void *from;
        size_t bytes;
    } reads[256];
} batch;

/* Never loads a driver that the program has not. */
static bool find_driver(void)
{
    if (driver)
        return true;
    driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (!driver)
        return false;
#define LOAD(name, suffix, parameters)                     \
    *(void **)&cu.name = dlsym(driver, "cu" #name suffix); \
    if (!cu.name)                                          \
        sn_die("libcuda.so.1 lacks cu" #name suffix);
    FUNCTIONS(LOAD)
    return true;
}

/* In the relaxed mode, a capture by another thread does not forbid these calls. */
static bool enter(const sn_gpu *gpu, int *mode)
{
    *mode = CAPTURE_RELAXED;
    if (cu.CtxPushCurrent(gpu->context) != 0)
        return false;
    cu.ThreadExchangeStreamCaptureMode(mode);
    return true;
}

static void leave(int *mode)
{
    void *context;
    cu.ThreadExchangeStreamCaptureMode(mode);
    cu.CtxPopCurrent(&context);
}

static bool add_pin(sn_gpu *gpu, void *memory, size_t bytes)
{
    if (cu.MemHostRegister(memory, bytes, PORTABLE_AND_MAPPED) != 0)
        return false;
    pin *made = sn_new(sizeof *made);
    *made = (pin){gpu->pins, memory, bytes};
    gpu->pins = made;
    return true;
}

/* After a failure, the next call goes on from where this one got. */
static sn_gpu *ready_gpu(int ordinal)
{
    if (ordinal < 0 || ordinal >= MOST_GPUS)
        return NULL;
    sn_gpu *gpu = &gpus[ordinal];
    int mode;
    if (gpu->bounce)
        return gpu;
    if ((!gpu->context && cu.DevicePrimaryCtxRetain(&gpu->context, ordinal) != 0) ||
        !enter(gpu, &mode))
        return NULL;
    if (gpu->stream || cu.StreamCreate(&gpu->stream, NON_BLOCKING) == 0) {
        void *bounce =
            mmap(NULL, BOUNCE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (bounce != MAP_FAILED && add_pin(gpu, bounce, BOUNCE))
            gpu->bounce = bounce;
        else if (bounce != MAP_FAILED)
            munmap(bounce, BOUNCE);
    }
    leave(&mode);
    return gpu->bounce ? gpu : NULL;
}

static int locate(uint64_t address, sn_place *place)
{
    unsigned type = 0, managed = 0;
    int ordinal = 0, asked[] = {POINTER_TYPE, POINTER_MANAGED, POINTER_ORDINAL};
    void *answers[] = {&type, &managed, &ordinal};
    int error = cu.PointerGetAttributes(SN_COUNT(asked), asked, answers, address);
    if (error == NOT_INITIALIZED || error == DEINITIALIZED || error == STUB_LIBRARY ||
        error == NO_DEVICE)
        return 0;
    if (error)
        return EFAULT;
    if (type != TYPE_DEVICE && !managed)
        return 0;
    *place = (sn_place){ready_gpu(ordinal), managed};
    return place->gpu ? 0 : ENOMEM;
}

int sn_cuda_locate(uint64_t address, sn_place *place)
{
    *place = (sn_place){0};
    pthread_mutex_lock(&setup);
    int error = find_driver() ? locate(address, place) : 0;
    pthread_mutex_unlock(&setup);
    return error;
}

int sn_cuda_pin(sn_gpu *gpu, void *page, bool *pinned)
{
    int ordinal = 0, mode;
    pthread_mutex_lock(&setup);
    bool wanted = gpu || (find_driver() && cu.CtxGetDevice(&ordinal) == 0);
    if (wanted && !gpu)
        gpu = ready_gpu(ordinal);
    if (gpu && enter(gpu, &mode)) {
        *pinned = add_pin(gpu, page, (size_t)getpagesize());
        leave(&mode);
    }
    pthread_mutex_unlock(&setup);
    return wanted && !*pinned ? ENOMEM : 0;
}

static void release(sn_gpu *gpu)
{
    int mode;
    bool entered = enter(gpu, &mode);
    if (gpu->stream)
        cu.StreamDestroy(gpu->stream);
    while (gpu->pins) {
        pin *first = gpu->pins;
        gpu->pins = first->next;
        cu.MemHostUnregister(first->memory);
        munmap(first->memory, first->bytes);
        free(first);
    }
    if (entered)
        leave(&mode);
    cu.DevicePrimaryCtxRelease((int)(gpu - gpus));
    *gpu = (sn_gpu){0};
}

void sn_cuda_end(void)
{
    pthread_mutex_lock(&setup);
    for (int ordinal = 0; ordinal < MOST_GPUS; ordinal++)
        if (gpus[ordinal].context)
            release(&gpus[ordinal]);
    pthread_mutex_unlock(&setup);
}

void sn_cuda_forget(void)
{
    setup = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    memset(gpus, 0, sizeof gpus);
    memset(&batch, 0, sizeof batch);
}

void sn_settle(void)
{
    if (!batch.gpu)
        return;
    int error = cu.StreamSynchronize(batch.gpu->stream);
    /* The driver goes first when a process exits with its devices open. */
    if (error && error != DEINITIALIZED)
        sn_die("a copy to or from the GPU failed with CUDA error %d", error);
    for (size_t i = 0; i < batch.count; i++)
        memcpy(batch.reads[i].to, batch.reads[i].from, batch.reads[i].bytes);
    leave(&batch.mode);
    batch.gpu = NULL;
    batch.used = batch.count = 0;
}

/* Aligned like the GPU's address, so that the copy has no reason to split a word. */
static char *bounce_for(sn_gpu *gpu, uint64_t at, size_t bytes)
{
    size_t room = sn_round_up(at % LINE + bytes, LINE);
    char *start = gpu->bounce + at % LINE;
    if (batch.gpu != gpu || batch.used + room > BOUNCE || batch.count == SN_COUNT(batch.reads))
        sn_settle();
    if (!batch.gpu && !enter(gpu, &batch.mode))
        return NULL;
    batch.gpu = gpu;
    batch.used += room;
    return start + batch.used - room;
}

bool sn_cuda_write(sn_gpu *gpu, uint64_t at, const void *from, size_t bytes)
{
    char *bounce = bounce_for(gpu, at, bytes);
    return bounce && cu.MemcpyHtoDAsync(at, memcpy(bounce, from, bytes), bytes, gpu->stream) == 0;
}

bool sn_cuda_read(sn_gpu *gpu, void *to, uint64_t at, size_t bytes)
{
    char *bounce = bounce_for(gpu, at, bytes);
    if (!bounce || cu.MemcpyDtoHAsync(bounce, at, bytes, gpu->stream) != 0)
        return false;
    batch.reads[batch.count].to = to;
    batch.reads[batch.count].from = bounce;
    batch.reads[batch.count++].bytes = bytes;
    return true;
}
