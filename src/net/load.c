/* Loading libfabric, and keeping it from changing or crashing the process. */
#include "net/fabric.h"

#include "base/symbols.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY "libfabric.so.1"
#define OLDEST FI_VERSION(1, 15)
/* From this one on, efa uses its NIC's own reads and writes. Later ones enlarge structs. */
#define WANTED FI_VERSION(1, 18)

wf_libfabric wf_fi;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

enum {
    ALWAYS = 1,
    WITH_CXI = 2,
    WITHOUT_CXI = 4,
    WITH_VERBS = 8
};

/* These have no other way in. Each is in the environment only between entering and leaving, and
 * only if the user has not set it. */
static struct setting {
    const char *name;
    char *entry;
    unsigned when;
    bool lent;
} settings[] = {
#define SETTING(name, value, when)        \
    {                                     \
        name, name "=" value, when, false \
    }
    /* A library that some builds link takes over SIGSEGV, SIGINT, SIGTERM and more as it loads. */
    SETTING("IPATH_NO_BACKTRACE", "1", ALWAYS),
    /* The cache of registrations patches libc's mmap, and keeps a closed range open to peers. But
     * cxi looks up every local buffer in it. */
    SETTING("FI_MR_CACHE_MONITOR", "disabled", WITHOUT_CXI),
    SETTING("FI_MR_CACHE_MAX_COUNT", "0", WITHOUT_CXI),
    SETTING("FI_MR_CACHE_MONITOR", "userfaultfd", WITH_CXI),
    /* It would pin its own buffers through CUDA, which may wait for running kernels. */
    SETTING("FI_CXI_DISABLE_HOST_REGISTER", "1", WITH_CXI),
    /* On older kernels, efa would abort a process that forks. */
    SETTING("FI_EFA_FORK_SAFE", "1", ALWAYS),
    /* tcp would set 16 MiB aside for tagged messages, which Weft does not send. */
    SETTING("FI_TCP_MAX_RX_SIZE", "256", ALWAYS),
    /* When a connection ends, ofi_rxm uses it once more for each message that is still unread, and
     * crashes: unless the peers share their buffers, and each message fits in one. */
    SETTING("FI_OFI_RXM_USE_SRX", "1", ALWAYS),
    SETTING("FI_OFI_RXM_BUFFER_SIZE", "65536", WITH_VERBS),
    SETTING("FI_OFI_RXM_MSG_RX_SIZE", "256", WITH_VERBS),
};
_Static_assert(WF_NET_BYTES == 65536, "ofi_rxm's buffers hold a message");
#define SETTINGS (sizeof settings / sizeof *settings)

/* setenv may free the array that another thread's getenv is reading. These are never freed. */
static struct environment {
    struct environment *older;
    size_t room;
    char *entries[];
} * environment;

static weft_status lend_settings(void)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    size_t room = count + SETTINGS + 1;
    if (!environment || environ != environment->entries || environment->room < room) {
        struct environment *fresh = calloc(1, sizeof *fresh + room * sizeof(char *));
        if (!fresh)
            return wf_no_memory();
        fresh->older = environment;
        fresh->room = room;
        for (size_t i = 0; i < count; i++)
            fresh->entries[i] = environ[i];
        environment = fresh;
        /* Release: a getenv that follows the pointer must find the entries. */
        __atomic_store_n(&environ, fresh->entries, __ATOMIC_RELEASE);
    }
    unsigned now = ALWAYS | (access("/sys/class/cxi", F_OK) == 0 ? WITH_CXI : WITHOUT_CXI) |
                   (access("/sys/class/infiniband", F_OK) == 0 ? WITH_VERBS : 0);
    for (struct setting *s = settings; s < settings + SETTINGS; s++) {
        s->lent = (s->when & now) && !getenv(s->name);
        if (s->lent) {
            environ[count + 1] = NULL;
            /* Release: a getenv that passes this entry must find the end after it. */
            __atomic_store_n(&environ[count++], s->entry, __ATOMIC_RELEASE);
        }
    }
    return WEFT_OK;
}

/* The last first, so that no entry moves under a reader. */
static void take_settings_back(void)
{
    for (size_t i = SETTINGS; i--;) {
        if (settings[i].lent)
            unsetenv(settings[i].name);
        settings[i].lent = false;
    }
}

static struct sigaction handlers[SIGSYS + 1];

/* Some providers take signals over as libfabric starts, whether they are used or not. A handler
 * that the program has set meanwhile stays. */
static void put_handlers_back(void)
{
    static const char *const thieves[] = {"/libfabric.so", "-fi.so", "/libpsm", "/libinfinipath"};
    for (int number = 1; number <= SIGSYS; number++) {
        struct sigaction now;
        Dl_info owner;
        if (sigaction(number, NULL, &now) != 0 || now.sa_handler == handlers[number].sa_handler ||
            !dladdr((void *)(uintptr_t)now.sa_handler, &owner))
            continue;
        for (size_t i = 0; i < sizeof thieves / sizeof *thieves; i++)
            if (strstr(owner.dli_fname, thieves[i]))
                sigaction(number, &handlers[number], NULL);
    }
}

/* dlsym finds each function's newest version, whose fi_info may be larger than the headers'. That
 * is safe because the structs grow only at their ends, and libfabric allocates every one. */
static weft_status load(void)
{
#define ENTRY(name)                               \
    {                                             \
        "fi_" #name, offsetof(wf_libfabric, name) \
    }
    static const wf_symbol symbols[] = {
        ENTRY(version),
        ENTRY(getinfo),
        ENTRY(dupinfo),
        ENTRY(freeinfo),
        ENTRY(fabric),
        ENTRY(strerror),
        {0},
    };
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return wf_fail(WEFT_UNSUPPORTED, "the network needs libfabric (%s); install it", dlerror());
    const char *missing = wf_load_symbols(library, symbols, &wf_fi);
    if (missing)
        return wf_fail(WEFT_UNSUPPORTED, LIBRARY " lacks %s; install libfabric again", missing);
    uint32_t version = wf_fi.version();
    if (version < OLDEST)
        return wf_fail(WEFT_UNSUPPORTED, "libfabric %u.%u is too old; install %u.%u or later",
                       FI_MAJOR(version), FI_MINOR(version), FI_MAJOR(OLDEST), FI_MINOR(OLDEST));
    wf_fi.api = version < WANTED ? version : WANTED;
    return WEFT_OK;
}

/* libfabric's destructor frees its list of providers. So an exit waits for the thread that is
 * inside, and keeps others out: only for a while, since a later handler may be waiting for them. */
#define EXIT_PATIENCE (3 * WF_SECOND)
static _Atomic uint64_t barred_until;
static _Atomic pid_t inside; /* a pid, since a forked child has no such thread */
static _Thread_local bool exiting;

static void at_exit(void)
{
    exiting = true;
    barred_until = wf_clock() + EXIT_PATIENCE;
    while (inside == getpid() && wf_clock() < barred_until)
        wf_nap(WF_MILLISECOND);
}

static void keep_clear_of_exit(void)
{
    static bool hooked;
    hooked = hooked || atexit(at_exit) == 0;
    /* In this order, and the other way round in at_exit, so that one of the two sees the other. */
    inside = getpid();
    while (!exiting && wf_clock() < barred_until) {
        inside = 0;
        pthread_mutex_unlock(&lock);
        wf_nap(10 * WF_MILLISECOND);
        pthread_mutex_lock(&lock);
    }
}

weft_status wf_fabric_enter(void)
{
    pthread_mutex_lock(&lock);
    keep_clear_of_exit();
    for (int number = 1; number <= SIGSYS; number++)
        sigaction(number, NULL, &handlers[number]);
    weft_status status = lend_settings();
    if (status == WEFT_OK && !wf_fi.api)
        status = load();
    if (status != WEFT_OK)
        wf_fabric_leave();
    return status;
}

void wf_fabric_leave(void)
{
    take_settings_back();
    put_handlers_back();
    inside = 0;
    pthread_mutex_unlock(&lock);
}
