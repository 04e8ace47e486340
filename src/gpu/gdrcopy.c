#include "gpu/gdrcopy.h"

#include "base/platform.h"
#include "base/settings.h"
#include "base/sized.h"
#include "base/symbols.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY "libgdrapi.so.2"
#define DEVICE "/dev/gdrdrv"
#define USES_DMA_BUF 3 /* an attribute, from 2.6 */

typedef struct gdr_pin {
    unsigned long value;
} gdr_pin;

typedef struct gdr_info {
    uint64_t start, bytes;
    uint32_t page_bytes;
    uint64_t cycles;
    uint32_t cycles_a_millisecond;
    unsigned mapped : 1, write_combined : 1;
    int kind; /* from gdr_get_info_v2 only: a weft_mapping */
} gdr_info;

/* clang-format off */
#define FUNCTIONS(X) \
    X(void *, open, (void)) \
    X(int, close, (void *)) \
    X(int, pin_buffer, (void *, unsigned long, size_t, uint64_t, uint32_t, gdr_pin *)) \
    X(int, unpin_buffer, (void *, gdr_pin)) \
    X(int, map, (void *, gdr_pin, void **, size_t)) \
    X(int, unmap, (void *, gdr_pin, void *, size_t)) \
    X(int, get_info, (void *, gdr_pin, gdr_info *)) \
    X(int, copy_to_mapping, (gdr_pin, void *, const void *, size_t)) \
    X(int, copy_from_mapping, (gdr_pin, void *, const void *, size_t)) \
    X(void, runtime_get_version, (int *, int *)) \
    X(int, driver_get_version, (void *, int *, int *))

/* From 2.4 and 2.5, in that order. Null in older libraries. */
#define LATER_FUNCTIONS(X) \
    X(int, get_info_v2, (void *, gdr_pin, gdr_info *)) \
    X(int, get_attribute, (void *, int, int *))
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are a declarator's parts. */
#define MEMBER(result, name, parameters) result(*name) parameters;
typedef struct gdr_functions {
    FUNCTIONS(MEMBER)
    LATER_FUNCTIONS(MEMBER)
} gdr_functions;

#define ENTRY(result, name, parameters) {"gdr_" #name, offsetof(gdr_functions, name)},
static const wf_symbol needed[] = {FUNCTIONS(ENTRY){0}};
static const wf_symbol later[] = {LATER_FUNCTIONS(ENTRY){0}};

/* Held for every call of the library, which has no lock of its own. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static gdr_functions gdr;
static int major, minor; /* 0 until it is loaded */
static unsigned forks;

static struct {
    void *handle;
    size_t references;
    bool dma_buf;
    bool proven[WF_MAX_GPUS];
} session;

/* The kernel module serves only the process that opened it, so a child starts afresh. */
static void forget(void)
{
    pthread_mutex_init(&lock, NULL);
    memset(&session, 0, sizeof session);
    forks++;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget);
}

unsigned wf_forks(void)
{
    return forks;
}

static weft_status check(const char *call, int error)
{
    if (!error)
        return WEFT_OK;
    wf_say_errno(call, error);
    return error == ENOMEM ? WEFT_NO_MEMORY : WEFT_UNSUPPORTED;
}

#define GDR(name, ...) check("gdr_" #name, gdr.name(__VA_ARGS__))

static weft_status load_locked(void)
{
    if (major)
        return WEFT_OK;
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return wf_fail(WEFT_UNSUPPORTED,
                       "GDRCopy is not installed (%s); install it, or add its folder to "
                       "LD_LIBRARY_PATH",
                       dlerror());
    const char *missing = wf_load_symbols(library, needed, &gdr);
    if (missing) {
        dlclose(library);
        return wf_fail(WEFT_UNSUPPORTED, LIBRARY " lacks %s; install GDRCopy 2.0 or later",
                       missing);
    }
    wf_load_symbols(library, later, &gdr);
    gdr.runtime_get_version(&major, &minor);
    return WEFT_OK;
}

/* gdr_open gives no reason. */
static const char *diagnose(void)
{
    if (access(DEVICE, R_OK | W_OK) == 0)
        return "the gdrdrv module refuses it; install the same version of both";
    if (errno == ENOENT)
        return "it is missing; load the gdrdrv module, and in a container pass the device in";
    return "this user may not; make it readable and writable";
}

static void release_locked(void)
{
    if (--session.references > 0)
        return;
    gdr.close(session.handle);
    memset(&session, 0, sizeof session);
}

static weft_status retain_locked(void)
{
    WF_TRY(load_locked());
    if (session.references) {
        session.references++;
        return WEFT_OK;
    }
    /* If stdin is closed, this takes its place: the library aborts when its descriptor is 0. */
    int filler = open("/dev/null", O_RDONLY | O_CLOEXEC);
    session.handle = gdr.open();
    wf_close(&filler);
    if (!session.handle)
        return wf_fail(WEFT_UNSUPPORTED, "GDRCopy %d.%d cannot open " DEVICE ": %s", major, minor,
                       diagnose());
    session.references = 1;
    int dma_buf = 0;
    weft_status status = WEFT_OK;
    if (minor >= 6 && gdr.get_attribute)
        status = GDR(get_attribute, session.handle, USES_DMA_BUF, &dma_buf);
    session.dma_buf = dma_buf != 0;
    if (status != WEFT_OK)
        release_locked();
    return status;
}

static void unmap_locked(wf_mapping *mapping)
{
    if (mapping->cpu)
        gdr.unmap(session.handle, (gdr_pin){mapping->pin}, mapping->cpu, mapping->bytes);
    gdr.unpin_buffer(session.handle, (gdr_pin){mapping->pin});
    *mapping = (wf_mapping){0};
}

static weft_status map_pinned(wf_mapping *mapping)
{
    gdr_pin pin = {mapping->pin};
    gdr_info info = {0};
    void *cpu;
    WF_TRY(GDR(map, session.handle, pin, &cpu, mapping->bytes));
    mapping->cpu = cpu;
    /* The first form fails on the DMA-BUF backend. */
    if (gdr.get_info_v2) {
        WF_TRY(GDR(get_info_v2, session.handle, pin, &info));
    } else {
        WF_TRY(GDR(get_info, session.handle, pin, &info));
        info.kind = info.write_combined ? WEFT_MAPPING_WRITE_COMBINED : WEFT_MAPPING_CACHED;
    }
    if (!info.mapped || info.start != mapping->start)
        return wf_fail(WEFT_UNSUPPORTED, "GDRCopy did not map the pages that it was given");
    /* The strictest rules suit a kind that is new. */
    bool known = info.kind == WEFT_MAPPING_WRITE_COMBINED || info.kind == WEFT_MAPPING_CACHED;
    mapping->kind = known ? (weft_mapping)info.kind : WEFT_MAPPING_DEVICE;
    mapping->page_bytes = info.page_bytes;
    return WEFT_OK;
}

/* The module maps only from the start of a GPU page, and older ones confuse two pins that cover
 * parts of one page. DMA-BUF counts in the CPU's pages. */
static weft_status map_locked(uint64_t address, size_t bytes, wf_mapping *mapping)
{
    size_t page = session.dma_buf ? wf_page_size() : WF_GPU_PAGE;
    uint64_t start = address / page * page;
    size_t span = wf_round_up(address + bytes, page) - start;
    gdr_pin pin;
    weft_status status = GDR(pin_buffer, session.handle, start, span, 0, 0, &pin);
    if (status != WEFT_OK)
        return wf_fail(status, "%s; %s", weft_last_error(),
                       status == WEFT_NO_MEMORY
                           ? "map less at once, or enlarge the GPU's BAR1"
                           : "the GPU and this kind of memory must support GPUDirect RDMA");
    *mapping = (wf_mapping){.start = start, .bytes = span, .pin = pin.value, .forks = forks};
    status = map_pinned(mapping);
    if (status != WEFT_OK)
        unmap_locked(mapping);
    return status;
}

/* A word goes each way between the mapping and the driver. The block may hold an earlier trial's.
 */
static weft_status exchange(const wf_gpu *gpu, const wf_mapping *mapping)
{
    volatile uint64_t *word = (volatile uint64_t *)mapping->cpu;
    uint64_t sent = wf_clock(), seen;
    *word = sent;
    /* A load cannot pass the store on the bus, so the driver's copy will find it. */
    wf_device_full_fence();
    (void)*word;
    WF_TRY(wf_gpu_read(gpu, &seen, mapping->start, sizeof seen));
    bool arrived = seen == sent;
    sent = ~sent;
    WF_TRY(wf_gpu_write(gpu, mapping->start, &sent, sizeof sent));
    wf_device_full_fence();
    if (!arrived || *word != sent)
        return wf_fail(
            WEFT_UNSUPPORTED, "GDRCopy maps GPU %d, but %s; check the IOMMU and GPUDirect RDMA",
            gpu->device,
            arrived ? "the CPU does not see the GPU's writes" : "the CPU's writes do not arrive");
    return WEFT_OK;
}

/* The block is one for tables, since freeing memory would wait for running kernels. */
static weft_status try_locked(wf_gpu *gpu)
{
    uint64_t block;
    wf_mapping mapping;
    WF_TRY(wf_gpu_take(gpu, 2 * WF_GPU_PAGE, &block));
    weft_status status = map_locked(wf_round_up(block, WF_GPU_PAGE), WF_GPU_PAGE, &mapping);
    if (status == WEFT_OK) {
        status = exchange(gpu, &mapping);
        unmap_locked(&mapping);
    }
    wf_gpu_give(gpu, block);
    return status;
}

/* Maps nothing if `mapping` is null. The DMA-BUF backend needs the GPU to be current. */
static weft_status open_and_map(wf_gpu *gpu, uint64_t address, size_t bytes, wf_mapping *mapping)
{
    WF_TRY(wf_check_enabled(WF_GDRCOPY));
    if (wf_cu.amd)
        return wf_fail(WEFT_UNSUPPORTED, "GDRCopy maps only NVIDIA GPUs' memory");
    wf_scope scope;
    WF_TRY(wf_gpu_enter(gpu, &scope));
    pthread_mutex_lock(&lock);
    weft_status status = retain_locked();
    if (status == WEFT_OK) {
        bool *proven = &session.proven[gpu->device];
        status = *proven ? WEFT_OK : try_locked(gpu);
        *proven = status == WEFT_OK;
        if (status == WEFT_OK && mapping)
            status = map_locked(address, bytes, mapping);
        if (status != WEFT_OK)
            release_locked();
    }
    pthread_mutex_unlock(&lock);
    wf_gpu_leave(&scope);
    return status;
}

weft_status wf_gdrcopy_open(wf_gpu *gpu)
{
    return open_and_map(gpu, 0, 0, NULL);
}

void wf_gdrcopy_close(void)
{
    pthread_mutex_lock(&lock);
    release_locked();
    pthread_mutex_unlock(&lock);
}

weft_status wf_gdrcopy_map(wf_gpu *gpu, uint64_t address, size_t bytes, wf_mapping *mapping)
{
    return open_and_map(gpu, address, bytes, mapping);
}

void wf_gdrcopy_unmap(wf_mapping *mapping)
{
    if (!mapping->pin || mapping->forks != forks)
        return;
    pthread_mutex_lock(&lock);
    unmap_locked(mapping);
    release_locked();
    pthread_mutex_unlock(&lock);
}

weft_status wf_gdrcopy_write(const wf_mapping *mapping, void *to, const void *from, size_t bytes)
{
    pthread_mutex_lock(&lock);
    weft_status status = GDR(copy_to_mapping, (gdr_pin){mapping->pin}, to, from, bytes);
    pthread_mutex_unlock(&lock);
    return status;
}

weft_status wf_gdrcopy_read(const wf_mapping *mapping, void *to, const void *from, size_t bytes)
{
    pthread_mutex_lock(&lock);
    weft_status status = GDR(copy_from_mapping, (gdr_pin){mapping->pin}, to, from, bytes);
    pthread_mutex_unlock(&lock);
    return status;
}

static weft_status find_versions(weft_gdrcopy_info *info)
{
    WF_TRY(wf_check_enabled(WF_GDRCOPY));
    pthread_mutex_lock(&lock);
    weft_status status = retain_locked();
    info->library_major = major;
    info->library_minor = minor;
    if (status == WEFT_OK) {
        /* Without the module, asking for its version aborts. */
        if (!session.dma_buf)
            status =
                GDR(driver_get_version, session.handle, &info->driver_major, &info->driver_minor);
        release_locked();
    }
    pthread_mutex_unlock(&lock);
    return status;
}

weft_status(weft_gdrcopy_query)(weft_gdrcopy_info *info)
{
    weft_gdrcopy_info found = {0};
    weft_status status = find_versions(&found);
    weft_status copied = wf_struct_out("weft_gdrcopy_info", info, &found, sizeof found);
    return wf_finish("gdrcopy_query", copied != WEFT_OK ? copied : status);
}
