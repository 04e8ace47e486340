/* A strict libgdrapi.so.2. What the real one refuses is an error here too. What it would abort on,
 * or get wrong in silence, is a violation. */
#include "gdrapi.h"

#include "fake.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MINOR
#define MINOR FAKE_GDR_NEWEST
#endif

#define GPU_PAGE ((size_t)64 << 10)
#define EXPORT __attribute__((visibility("default")))

typedef struct pin {
    struct pin *next;
    uint64_t address, start;
    size_t span, mapped;
    char *held, *cpu;
} pin;

typedef struct handle {
    pid_t owner;
    int fd; /* -1 on the DMA-BUF backend */
    pin *pins;
} handle;

typedef struct pin_name {
    unsigned long value;
} pin_name;

typedef struct info_v1 {
    uint64_t va, mapped_size;
    uint32_t page_size;
    uint64_t cycles;
    uint32_t cycles_per_ms;
    unsigned mapped : 1, write_combined : 1;
} info_v1;

typedef struct info_v2 {
    info_v1 old;
    int kind;
} info_v2;

_Static_assert(sizeof(info_v1) == 40 && sizeof(info_v2) == 48, "the real sizes");

EXPORT fake_gdr_state fake_gdr;
static _Atomic pid_t inside;

__attribute__((constructor)) static void read_environment(void)
{
    char words[256], *rest;
    const char *text = getenv("FAKE_GDRCOPY");
    snprintf(words, sizeof words, "%s", text ? text : "");
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        if (strcmp(word, "no_device") == 0)
            fake_gdr.no_device = true;
        else if (strcmp(word, "dma_buf") == 0)
            fake_gdr.dma_buf = true;
        else if (strcmp(word, "deaf") == 0)
            fake_gdr.deaf = true;
        else if (strcmp(word, "cached") == 0)
            fake_gdr.kind = FAKE_GDR_CACHED;
        else if (strcmp(word, "device") == 0)
            fake_gdr.kind = FAKE_GDR_DEVICE;
        else if (sscanf(word, "fail=%31s", fake_gdr.fail_call) != 1)
            fake_violate("FAKE_GDRCOPY has no word `%s`", word);
}

/* Yields while it is inside, so that two threads with no lock meet here soon. */
static const char *enter(const char *call, const handle *g)
{
    if (atomic_exchange_explicit(&inside, getpid(), memory_order_relaxed) == getpid())
        fake_violate("%s: two threads are in GDRCopy at once", call);
    sched_yield();
    if (g && g->owner != getpid())
        fake_violate("%s: the handle is from before a fork", call);
    return call;
}

static void leave(const char **call)
{
    (void)call;
    atomic_store_explicit(&inside, 0, memory_order_relaxed);
}

#define ENTER(g) __attribute__((cleanup(leave), unused)) const char *call = enter(__func__, g)

static bool fails(const char *call)
{
    return strcmp(call, fake_gdr.fail_call) == 0 || (fake_gdr.fail_nth && !--fake_gdr.fail_nth);
}

static size_t round_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit * unit;
}

static size_t page_of(const handle *g)
{
    return g->fd < 0 ? (size_t)sysconf(_SC_PAGESIZE) : GPU_PAGE;
}

static pin **find(handle *g, pin_name name)
{
    pin **link = &g->pins;
    while (*link && *link != (pin *)name.value)
        link = &(*link)->next;
    if (!*link) {
        fake_violate("GDRCopy has no such pin");
        abort();
    }
    return link;
}

EXPORT handle *gdr_open(void)
{
    ENTER(NULL);
    fake_gdr.opens++;
    if (fails(call) || fake_gdr.no_device || (fake_gdr.dma_buf && MINOR < 6))
        return NULL;
    handle *g = malloc(sizeof *g);
    if (!g)
        return NULL;
    *g = (handle){getpid(), fake_gdr.dma_buf ? -1 : open("/dev/null", O_RDWR | O_CLOEXEC), NULL};
    fake_gdr.handles++;
    return g;
}

EXPORT int gdr_close(handle *g)
{
    ENTER(g);
    if (g->pins)
        fake_violate("gdr_close: memory is still pinned");
    if (g->fd >= 0)
        close(g->fd);
    free(g);
    fake_gdr.handles--;
    return 0;
}

/* The range may begin in a page's slack, before the small allocation that it is meant for. */
static bool can_pin(uint64_t address, size_t bytes)
{
    fake_range range = fake_describe(address);
    for (size_t skip = 256; range.kind == FAKE_UNKNOWN && skip < bytes && skip < GPU_PAGE;
         skip += 256)
        range = fake_describe(address + skip);
    return range.kind == FAKE_MALLOC || (range.kind == FAKE_VMM && range.rdma_capable);
}

static int add_pin(handle *g, uint64_t address, size_t bytes, pin_name *name)
{
    size_t page = page_of(g);
    pin made = {.next = g->pins, .address = address, .start = address / page * page};
    made.span = round_up(address + bytes, page) - made.start;
    if (!name || !bytes || !can_pin(address, bytes))
        return EINVAL;
    /* Older modules give one name to two pins that each cover a part of the same page. */
    for (const pin *other = g->pins; other; other = other->next)
        if (MINOR < 4 && other->start == made.start && (bytes % page || address % page))
            fake_violate("gdr_pin_buffer: a part of a page that is already pinned");
    if (fake_gdr.bar_bytes && fake_gdr.pinned_bytes + made.span > fake_gdr.bar_bytes)
        return ENOMEM;
    pin *entry = malloc(sizeof *entry);
    if (!entry || !(made.held = fake_hold(made.start, made.span))) {
        free(entry);
        return EINVAL;
    }
    mprotect(made.held, made.span, PROT_NONE);
    *entry = made;
    g->pins = entry;
    name->value = (unsigned long)entry;
    fake_gdr.pins++;
    fake_gdr.pinned_bytes += made.span;
    return 0;
}

EXPORT int gdr_pin_buffer(handle *g, unsigned long address, size_t bytes, uint64_t token,
                          uint32_t space, pin_name *name)
{
    ENTER(g);
    return fails(call) || token || space ? EINVAL : add_pin(g, address, bytes, name);
}

EXPORT int gdr_unpin_buffer(handle *g, pin_name name)
{
    ENTER(g);
    pin **link = find(g, name), *entry = *link;
    if (entry->cpu)
        fake_violate("gdr_unpin_buffer: the memory is still mapped");
    *link = entry->next;
    fake_unhold(entry->held);
    fake_gdr.pins--;
    fake_gdr.pinned_bytes -= entry->span;
    free(entry);
    return 0;
}

static int map_pin(pin *entry, void **cpu, size_t bytes)
{
    size_t rounded = round_up(bytes, (size_t)sysconf(_SC_PAGESIZE));
    if (entry->cpu)
        return EAGAIN;
    if (entry->address != entry->start || !bytes || rounded > entry->span)
        return EINVAL;
    if (fake_gdr.deaf)
        entry->cpu =
            mmap(NULL, rounded, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    else
        mprotect(entry->cpu = entry->held, rounded, PROT_READ | PROT_WRITE);
    madvise(entry->cpu, rounded, MADV_DONTFORK);
    entry->mapped = rounded;
    *cpu = entry->cpu;
    fake_gdr.mappings++;
    return 0;
}

EXPORT int gdr_map(handle *g, pin_name name, void **cpu, size_t bytes)
{
    ENTER(g);
    return fails(call) ? EINVAL : map_pin(*find(g, name), cpu, bytes);
}

EXPORT int gdr_unmap(handle *g, pin_name name, void *cpu, size_t bytes)
{
    ENTER(g);
    pin *entry = *find(g, name);
    if (!entry->cpu)
        return EINVAL;
    if (cpu != entry->cpu || round_up(bytes, (size_t)sysconf(_SC_PAGESIZE)) != entry->mapped)
        fake_violate("gdr_unmap: not the range that gdr_map gave");
    if (entry->cpu == entry->held)
        mprotect(entry->cpu, entry->mapped, PROT_NONE);
    else
        munmap(entry->cpu, entry->mapped);
    entry->cpu = NULL;
    fake_gdr.mappings--;
    return 0;
}

static info_v1 describe(handle *g, pin_name name)
{
    const pin *entry = *find(g, name);
    return (info_v1){.va = entry->start,
                     .mapped_size = entry->span,
                     .page_size = (uint32_t)page_of(g),
                     .mapped = entry->cpu != NULL,
                     .write_combined = entry->cpu && fake_gdr.kind == FAKE_GDR_WRITE_COMBINED};
}

EXPORT int gdr_get_info(handle *g, pin_name name, info_v1 *info)
{
    ENTER(g);
    if (fails(call) || g->fd < 0)
        return EBADF;
    *info = describe(g, name);
    return 0;
}

EXPORT int gdr_get_callback_flag(handle *g, pin_name name, int *flag)
{
    ENTER(g);
    find(g, name);
    *flag = 0;
    return fails(call) ? EINVAL : 0;
}

static int copy(const char *call, pin_name name, const char *mapped, void *to, const void *from,
                size_t bytes)
{
    const pin *entry = (const pin *)name.value;
    if (fails(call) || !entry->cpu)
        return EINVAL;
    if (mapped < entry->cpu || mapped + bytes > entry->cpu + entry->mapped)
        fake_violate("%s: the range leaves the mapping", call);
    if (MINOR < 4 && fake_gdr.kind == FAKE_GDR_DEVICE)
        fake_violate("%s: this version makes unaligned accesses to a device mapping", call);
    memcpy(to, from, bytes);
    fake_gdr.copies++;
    return 0;
}

EXPORT int gdr_copy_to_mapping(pin_name name, void *to, const void *from, size_t bytes)
{
    ENTER(NULL);
    return copy(call, name, to, to, from, bytes);
}

EXPORT int gdr_copy_from_mapping(pin_name name, void *to, const void *from, size_t bytes)
{
    ENTER(NULL);
    return copy(call, name, from, to, from, bytes);
}

EXPORT void gdr_runtime_get_version(int *major, int *minor)
{
    *major = 2;
    *minor = MINOR;
}

/* The module is never newer than 2.5, so that a test can tell the two versions apart. */
EXPORT int gdr_driver_get_version(handle *g, int *major, int *minor)
{
    ENTER(g);
    if (g->fd <= 0) {
        fputs("gdr_driver_get_version: an assertion on the descriptor failed\n", stderr);
        abort();
    }
    if (fails(call))
        return EINVAL;
    *major = 2;
    *minor = MINOR < 5 ? MINOR : 5;
    return 0;
}

#if MINOR >= 4
EXPORT int gdr_get_info_v2(handle *g, pin_name name, info_v2 *info)
{
    ENTER(g);
    if (fails(call))
        return EINVAL;
    info_v1 old = describe(g, name);
    *info = (info_v2){old, old.mapped ? (int)fake_gdr.kind + 1 : 0};
    return 0;
}
#endif

#if MINOR >= 5
EXPORT int gdr_pin_buffer_v2(handle *g, unsigned long address, size_t bytes, uint32_t flags,
                             pin_name *name)
{
    ENTER(g);
    return fails(call) || flags ? EINVAL : add_pin(g, address, bytes, name);
}

EXPORT int gdr_map_v2(handle *g, pin_name name, void **cpu, size_t bytes, int flags)
{
    ENTER(g);
    if (fails(call) || (flags && flags != (int)fake_gdr.kind + 1))
        return EINVAL;
    return map_pin(*find(g, name), cpu, bytes);
}

/* Attributes: 1 is persistent mappings, 2 is forcing PCIe, and 3, from 2.6, is DMA-BUF. */
EXPORT int gdr_get_attribute(handle *g, int attribute, int *value)
{
    ENTER(g);
    if (fails(call) || attribute < 1 || attribute > (MINOR < 6 ? 2 : 3))
        return EINVAL;
    *value = g->fd < 0;
    return 0;
}

EXPORT int gdr_get_mapping_type_string(int kind, const char **name)
{
    static const char *const names[] = {"None", "Write Combining", "Caching", "Device"};
    if (kind < 0 || kind > 3)
        return EINVAL;
    *name = names[kind];
    return 0;
}
#endif
