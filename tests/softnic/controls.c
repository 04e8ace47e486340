/* The lock, the settings, faults and counts. */
#include "inside.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define NUMBERS(X)             \
    X(seed, uint64_t)          \
    X(max_msg_sz, uint32_t)    \
    X(devices, unsigned)       \
    X(ports, unsigned)         \
    X(not_mlx5, unsigned)      \
    X(down, unsigned)          \
    X(no_devices, bool)        \
    X(roce, bool)              \
    X(no_dc, bool)             \
    X(no_atomics, bool)        \
    X(no_masked_atomics, bool) \
    X(no_dmabuf, bool)         \
    X(no_peer_memory, bool)    \
    X(no_dc_odp, bool)         \
    X(odd_mtu, bool)           \
    X(no_gpu_rings, bool)      \
    X(no_odp, bool)            \
    X(pinned_doorbells, bool)  \
    X(weak_gpu, bool)          \
    X(in_order, bool)          \
    X(corrupt, bool)

sn_process sn;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int waiting;
static uint64_t random_state;
static int fail_in;
static const char *failed_call;

bool sn_lock(void)
{
    atomic_fetch_add_explicit(&waiting, 1, memory_order_relaxed);
    pthread_mutex_lock(&lock);
    atomic_fetch_sub_explicit(&waiting, 1, memory_order_relaxed);
    return true;
}

void sn_lock_last(void)
{
    for (int i = 0; i < 16 && atomic_load_explicit(&waiting, memory_order_relaxed); i++)
        sched_yield();
    pthread_mutex_lock(&lock);
}

void sn_unlock(const bool *locked)
{
    (void)locked;
    pthread_mutex_unlock(&lock);
}

uint64_t sn_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

uint32_t sn_random(uint32_t limit)
{
    random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (uint32_t)((random_state >> 32) * limit >> 32);
}

bool sn_chance(uint32_t times)
{
    return !sn.settings.in_order && sn_random(times) == 0;
}

uint32_t sn_number(void)
{
    if (!sn.numbers)
        sn.numbers = (uint32_t)getpid() * 2654435761U >> 8;
    return 0x100 + sn.numbers++ % 0xffff00;
}

bool sn_fails(const char *call)
{
    SN_LOCK();
    sn.counts.calls++;
    if (!fail_in || --fail_in)
        return false;
    failed_call = call;
    errno = ENOMEM;
    return true;
}

softnic_settings sn_settings(void)
{
    SN_LOCK();
    return sn.settings;
}

void sn_count(struct ibv_context *context, softnic_kind kind, int change)
{
    SN_LOCK();
    sn.counts.live[kind] += change;
    sn.counts.alive += change;
    if (context)
        sn_context_of(context)->users += change;
}

static void configure(const softnic_settings *settings)
{
    SN_LOCK();
    sn.settings = settings ? *settings : (softnic_settings){0};
    softnic_settings *now = &sn.settings;
    if (now->devices > SOFTNIC_MOST_DEVICES || now->ports > SOFTNIC_MOST_PORTS)
        sn_die("there cannot be %u devices of %u ports", now->devices, now->ports);
    now->devices += !now->devices;
    now->ports += !now->ports;
    if (!now->max_msg_sz)
        now->max_msg_sz = 1U << 30;
    if (!now->sysfs[0])
        snprintf(now->sysfs, sizeof now->sysfs, "/sys/class/infiniband");
    random_state = now->seed;
}

static void fail(int nth)
{
    SN_LOCK();
    fail_in = nth;
    failed_call = NULL;
}

static const char *failed(void)
{
    SN_LOCK();
    return failed_call;
}

static void inject(int nth, uint8_t syndrome)
{
    SN_LOCK();
    sn.inject_in = nth;
    sn.injected = syndrome;
}

static void pause_nic(void)
{
    SN_LOCK();
    sn.paused = true;
}

static void resume(void)
{
    SN_LOCK();
    sn.paused = false;
}

static softnic_counts counts(void)
{
    SN_LOCK();
    return sn.counts;
}

static void *find(const char *name)
{
    void *self = dlopen("libmlx5.so.1", RTLD_NOW | RTLD_NOLOAD), *found = dlsym(self, name);
    dlclose(self);
    return found;
}

static uint64_t number(const char *text)
{
    if (!text)
        return UINT64_MAX;
    char *end;
    uint64_t value = strtoull(text, &end, 0);
    if (end == text || *end)
        sn_die("SOFTNIC: \"%s\" is not a number", text);
    return value;
}

static void read_word(softnic_settings *settings, char *value)
{
    const char *name = strsep(&value, "=");
#define READ(field, type)                      \
    if (strcmp(name, #field) == 0) {           \
        settings->field = (type)number(value); \
        return;                                \
    }
    NUMBERS(READ)
    if (value && strcmp(name, "sysfs") == 0) {
        snprintf(settings->sysfs, sizeof settings->sysfs, "%s", value);
    } else if (value && strcmp(name, "fail") == 0) {
        fail((int)number(value));
    } else if (value && strchr(value, ':') && strcmp(name, "inject") == 0) {
        int nth = (int)number(strsep(&value, ":"));
        inject(nth, (uint8_t)number(value));
    } else {
        sn_die("SOFTNIC: \"%s\" is not a setting; see softnic.h", name);
    }
}

/* A child has no NIC thread, and must not keep its parent's sockets open. */
static void forget_parent(void)
{
    /* Keeps what the parent had open in a leak checker's sight. */
    __attribute__((used)) static sn_process inherited;
    if (sn.node) {
        inherited = sn;
        lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        waiting = 0;
        sn_links_forget();
        sn_bus_forget();
        sn_cuda_forget();
        sn_devices_forget();
        sn = (sn_process){.settings = inherited.settings};
    }
    sn.numbers = 0;
}

static void set_up(const char *given)
{
    char text[512], *rest;
    softnic_settings settings = {0};
    fail(0);
    inject(0, 0);
    snprintf(text, sizeof text, "%s", given ? given : "");
    for (char *word = strtok_r(text, ",", &rest); word; word = strtok_r(NULL, ",", &rest))
        read_word(&settings, word);
    configure(&settings);
}

__attribute__((visibility("default"))) const softnic softnic_controls = {
    configure, sn_settings, fail, failed, inject, pause_nic, resume, counts, find, set_up};

__attribute__((constructor)) static void load(void)
{
    set_up(getenv("SOFTNIC"));
    pthread_atfork(NULL, NULL, forget_parent);
}
