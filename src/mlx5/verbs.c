#include "mlx5/verbs.h"

#include "base/symbols.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

/* libibverbs comes with it. */
#define LIBRARY "libmlx5.so.1"

wf_verbs_table wf_verbs;

/* It is never unloaded: libibverbs keeps pointers into it. */
static weft_status load(void)
{
#define ENTRY(ours, theirs) {#theirs, offsetof(wf_verbs_table, ours)},
    static const wf_symbol symbols[] = {WF_VERBS(ENTRY){0}};
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return wf_fail(WEFT_UNSUPPORTED,
                       "rdma-core is missing (%.160s); install it, on Debian as ibverbs-providers",
                       dlerror());
    const char *missing = wf_load_symbols(library, symbols, &wf_verbs);
    if (missing)
        return wf_fail(WEFT_UNSUPPORTED, "rdma-core lacks %s; install version 34 or later",
                       missing);
    return WEFT_OK;
}

weft_status wf_verbs_load(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool loaded;
    pthread_mutex_lock(&lock);
    weft_status status = loaded ? WEFT_OK : load();
    loaded = status == WEFT_OK;
    pthread_mutex_unlock(&lock);
    return status;
}

void wf_say_verbs(const char *call, int error)
{
    char text[64];
    wf_say("%s failed: %s%s", call, strerror_r(error, text, sizeof text),
           error == ENOMEM ? "; a NIC's memory counts against `ulimit -l`" : "");
}
