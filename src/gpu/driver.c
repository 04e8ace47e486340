#include "gpu/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#define LIBRARY "libcuda.so.1"

wf_driver wf_cu;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool loaded;

#define ENTRY(name, suffix, parameters) {"cu" #name suffix, offsetof(wf_driver, name)},
static const wf_symbol needed[] = {WF_CU_FUNCTIONS(ENTRY){0}};
static const wf_symbol recent[] = {WF_CU_RECENT_FUNCTIONS(ENTRY){0}};
static const wf_symbol optional[] = {WF_CU_OPTIONAL_FUNCTIONS(ENTRY){0}};

const char *wf_load_symbols(void *library, const wf_symbol *symbols, void *table)
{
    for (; symbols->name; symbols++) {
        void *function = dlsym(library, symbols->name);
        if (!function)
            return symbols->name;
        memcpy((char *)table + symbols->offset, &function, sizeof function);
    }
    return NULL;
}

/* The driver is never unloaded: it has threads of its own. */
static weft_status load_locked(int mode)
{
    if (loaded)
        return WEFT_OK;
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL | mode);
    if (!library && mode)
        return WEFT_NO_DRIVER;
    if (!library)
        return wf_fail(WEFT_NO_DRIVER,
                       "a GPU needs the NVIDIA driver (%s); install it, or use WEFT_GPU_NONE",
                       dlerror());
    const char *missing = wf_load_symbols(library, needed, &wf_cu);
    if (missing)
        return wf_fail(WEFT_NO_DRIVER, LIBRARY " lacks %s; update the NVIDIA driver", missing);
    wf_cu.recent = !wf_load_symbols(library, recent, &wf_cu);
    for (const wf_symbol *one = optional; one->name; one++)
        wf_load_symbols(library, one, &wf_cu);
    loaded = true;
    return WEFT_OK;
}

static weft_status load(int mode)
{
    pthread_mutex_lock(&lock);
    weft_status status = load_locked(mode);
    pthread_mutex_unlock(&lock);
    return status;
}

weft_status wf_driver_start(void)
{
    WF_TRY(load(0));
    if (WF_CU(Init, 0) != WEFT_OK)
        return wf_fail(WEFT_NO_DRIVER, "the NVIDIA driver has no GPU to offer: %s",
                       weft_last_error());
    return WEFT_OK;
}

int wf_driver_current(void)
{
    int device;
    return load(RTLD_NOLOAD) == WEFT_OK && wf_cu.CtxGetDevice(&device) == 0 ? device : -1;
}

void wf_say_driver(const char *call, int result)
{
    const char *name = NULL;
    wf_cu.GetErrorName(result, &name);
    wf_say("%s failed: %s (%d)", call, name ? name : "unknown error", result);
}
