#include "gpu/driver.h"

#include "base/symbols.h"
#include "gpu/hip.h"
#include "gpu/hip_library.h"

#include <pthread.h>
#include <stdio.h>

#define LIBRARY "libcuda.so.1"

typedef enum vendor {
    NVIDIA,
    AMD,
    VENDORS
} vendor;

wf_driver wf_cu;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static wf_driver tables[VENDORS];
static bool loaded[VENDORS];
/* One of them has had a GPU. From then on `wf_cu` is that one's table. */
static _Atomic bool settled;

#define ENTRY(name, suffix, parameters) {"cu" #name suffix, offsetof(wf_driver, name)},
static const wf_symbol needed[] = {WF_CU_FUNCTIONS(ENTRY){0}};
static const wf_symbol recent[] = {WF_CU_RECENT_FUNCTIONS(ENTRY){0}};
static const wf_symbol optional[] = {WF_CU_OPTIONAL_FUNCTIONS(ENTRY){0}};

static weft_status fill_from_cuda(void *library, wf_driver *table)
{
    const char *missing = wf_load_symbols(library, needed, table);
    if (missing)
        return wf_fail(WEFT_NO_DRIVER, LIBRARY " lacks %s; update the NVIDIA driver", missing);
    table->recent = !wf_load_symbols(library, recent, table);
    for (const wf_symbol *one = optional; one->name; one++)
        wf_load_symbols(library, one, table);
    return WEFT_OK;
}

/* A driver is never unloaded: it has threads of its own. */
static weft_status load_locked(vendor whose, int mode)
{
    if (loaded[whose])
        return WEFT_OK;
    void *library =
        whose == AMD ? wf_hip_open(mode) : dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL | mode);
    if (!library && mode)
        return WEFT_AGAIN;
    if (!library)
        return wf_fail(WEFT_NO_DRIVER, "%s (%s); install it, or use WEFT_GPU_NONE",
                       whose == AMD ? "an AMD GPU needs ROCm's HIP"
                                    : "a GPU needs the NVIDIA driver",
                       dlerror());
    WF_TRY((whose == AMD ? wf_hip_fill : fill_from_cuda)(library, &tables[whose]));
    loaded[whose] = true;
    return WEFT_OK;
}

/* With RTLD_NOLOAD, WEFT_AGAIN says that the program has not loaded it. */
static weft_status load(vendor whose, int mode)
{
    pthread_mutex_lock(&lock);
    weft_status status = load_locked(whose, mode);
    pthread_mutex_unlock(&lock);
    return status;
}

/* A driver without a GPU stands in until another has one, since the doctor asks for its version. */
static void adopt(vendor whose, bool has_gpu)
{
    pthread_mutex_lock(&lock);
    if (!settled) {
        wf_cu = tables[whose];
        settled = has_gpu;
    }
    pthread_mutex_unlock(&lock);
}

static void say(const wf_driver *table, const char *call, int result)
{
    const char *name = NULL;
    table->GetErrorName(result, &name);
    wf_say("%s failed: %s (%d)", table->amd ? wf_hip_call_name(call) : call,
           name ? name : "unknown error", result);
}

static weft_status start(vendor whose, int mode)
{
    WF_TRY(load(whose, mode));
    int result = tables[whose].Init(0);
    adopt(whose, result == 0);
    if (result == 0)
        return WEFT_OK;
    say(&tables[whose], "cuInit", result);
    return wf_fail(WEFT_NO_DRIVER, "%s has no GPU to offer: %s",
                   whose == AMD ? "HIP" : "the NVIDIA driver", weft_last_error());
}

static vendor settled_vendor(void)
{
    return wf_cu.amd ? AMD : NVIDIA;
}

/* A program that is linked to HIP has it loaded from the start, while CUDA's runtime loads its
 * driver only when it is first called. If both are loaded, NVIDIA's comes first. */
weft_status wf_driver_start(void)
{
    if (settled)
        return start(settled_vendor(), 0);
    if (wf_hip_is_asked_for())
        return start(AMD, 0) == WEFT_OK
                   ? WEFT_OK
                   : wf_fail(WEFT_NO_DRIVER, "HIP_PLATFORM is amd, but %s", weft_last_error());
    if (load(NVIDIA, RTLD_NOLOAD) == WEFT_AGAIN && start(AMD, RTLD_NOLOAD) == WEFT_OK)
        return WEFT_OK;
    weft_status status = start(NVIDIA, 0);
    if (status == WEFT_OK || (!wf_hip_is_worth_loading() && load(AMD, RTLD_NOLOAD) == WEFT_AGAIN))
        return status;
    /* Where both are installed and neither works, the user may have meant either. */
    char first[WF_MESSAGE_BYTES];
    snprintf(first, sizeof first, "%s", weft_last_error());
    status = start(AMD, 0);
    return status == WEFT_OK || load(NVIDIA, RTLD_NOLOAD) == WEFT_AGAIN
               ? status
               : wf_fail(status, "%s, and %s", first, weft_last_error());
}

static int current_of(vendor whose)
{
    int device;
    if (load(whose, RTLD_NOLOAD) != WEFT_OK || tables[whose].CtxGetDevice(&device) != 0)
        return -1;
    adopt(whose, true);
    return settled_vendor() == whose ? device : -1;
}

int wf_driver_current(void)
{
    if (settled)
        return current_of(settled_vendor());
    int device = current_of(NVIDIA);
    return device >= 0 ? device : current_of(AMD);
}

void wf_say_driver(const char *call, int result)
{
    say(&wf_cu, call, result);
}
