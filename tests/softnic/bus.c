/* The NIC's reads and writes of memory: the host's, CUDA's, and the fake HIP library's. */
#include "inside.h"

#include <dlfcn.h>
#include <string.h>

/* The thread sanitizer keeps a clock for each word that is released, so only short copies do. */
#define ORDERED_BYTES 4096
#define MOST_HELD 256
#define LONGEST_HOLD 2000

static struct hip {
    int (*owns)(uint64_t at);
    void (*write)(uint64_t at, const void *from, size_t bytes);
    void (*read)(void *to, uint64_t at, size_t bytes);
} hip;

/* Writes that a weak GPU has yet to show, oldest first. */
static struct held {
    sn_gpu *gpu;
    uint64_t at, due;
    size_t bytes;
    uint8_t *data;
} held[MOST_HELD];
static size_t held_count;

static struct hip find_hip(void)
{
    struct hip found;
    {
        SN_LOCK();
        found = hip;
    }
    void *library = found.owns ? NULL : dlopen("libamdhip64.so", RTLD_NOW | RTLD_NOLOAD);
    if (!library)
        return found;
    *(void **)&found.owns = dlsym(library, "fake_hip_owns");
    *(void **)&found.write = dlsym(library, "fake_hip_bus_write");
    *(void **)&found.read = dlsym(library, "fake_hip_bus_read");
    if (!found.owns || !found.write || !found.read) {
        dlclose(library);
        return (struct hip){0};
    }
    SN_LOCK();
    return hip = found;
}

int sn_locate(uint64_t address, sn_place *place, bool *on_gpu)
{
    struct hip found = find_hip();
    *place = (sn_place){0};
    *on_gpu = found.owns && found.owns(address);
    if (*on_gpu)
        return 0;
    int error = sn_cuda_locate(address, place);
    *on_gpu = place->gpu && !place->managed;
    return error;
}

/* Aligned words of 8, 4 and 2 bytes go whole. */
static size_t unit_at(uint64_t at, size_t left)
{
    size_t unit = 8;
    while (at % unit || left < unit)
        unit /= 2;
    return unit;
}

#define STORE(type, order)                         \
    do {                                           \
        type word;                                 \
        memcpy(&word, from, sizeof word);          \
        __atomic_store_n((type *)at, word, order); \
    } while (0)

#define LOAD(type, order)                                     \
    do {                                                      \
        type word = __atomic_load_n((const type *)at, order); \
        memcpy(to, &word, sizeof word);                       \
    } while (0)

static void store(uint64_t at, const uint8_t *from, size_t bytes)
{
    bool ordered = bytes <= ORDERED_BYTES;
    for (size_t unit; bytes; at += unit, from += unit, bytes -= unit) {
        unit = unit_at(at, bytes);
        if (unit == 8 && !ordered)
            STORE(uint64_t, __ATOMIC_RELAXED);
        else if (unit == 8)
            STORE(uint64_t, __ATOMIC_RELEASE);
        else if (unit == 4)
            STORE(uint32_t, __ATOMIC_RELEASE);
        else if (unit == 2)
            STORE(uint16_t, __ATOMIC_RELEASE);
        else
            STORE(uint8_t, __ATOMIC_RELEASE);
    }
}

static void load(uint8_t *to, uint64_t at, size_t bytes)
{
    bool ordered = bytes <= ORDERED_BYTES;
    for (size_t unit; bytes; at += unit, to += unit, bytes -= unit) {
        unit = unit_at(at, bytes);
        if (unit == 8 && !ordered)
            LOAD(uint64_t, __ATOMIC_RELAXED);
        else if (unit == 8)
            LOAD(uint64_t, __ATOMIC_ACQUIRE);
        else if (unit == 4)
            LOAD(uint32_t, __ATOMIC_ACQUIRE);
        else if (unit == 2)
            LOAD(uint16_t, __ATOMIC_ACQUIRE);
        else
            LOAD(uint8_t, __ATOMIC_ACQUIRE);
    }
}

static bool overlaps(const struct held *write, uint64_t at, size_t bytes)
{
    return write->at < at + bytes && at < write->at + write->bytes;
}

/* Those that are due, and all of one GPU's. */
static void land(uint64_t now, const sn_gpu *gpu)
{
    size_t kept = 0;
    for (size_t i = 0; i < held_count; i++) {
        struct held write = held[i];
        if (write.due > now && write.gpu != gpu) {
            held[kept++] = write;
            continue;
        }
        if (!sn_cuda_write(write.gpu, write.at, write.data, write.bytes))
            sn_die("the GPU memory at %p went while it was registered", (void *)write.at);
        free(write.data);
    }
    held_count = kept;
}

bool sn_land(uint64_t now)
{
    land(now, NULL);
    sn_settle();
    return held_count;
}

void sn_bus_forget(void)
{
    held_count = 0;
}

static void hold(sn_gpu *gpu, uint64_t at, const void *from, size_t bytes)
{
    if (held_count == MOST_HELD)
        land(held[0].due, NULL);
    uint64_t due = sn_now() + sn_random(LONGEST_HOLD);
    for (size_t i = 0; i < held_count; i++)
        if (overlaps(&held[i], at, bytes) && held[i].due > due)
            due = held[i].due;
    held[held_count++] = (struct held){gpu, at, due, bytes, memcpy(sn_new(bytes), from, bytes)};
}

bool sn_write(sn_place place, uint64_t at, const void *from, size_t bytes)
{
    if (place.gpu && !place.managed && sn.settings.weak_gpu) {
        hold(place.gpu, at, from, bytes);
        return true;
    }
    if (place.gpu)
        return sn_cuda_write(place.gpu, at, from, bytes);
    /* It may be the signal of data that is still on its way to a GPU. */
    sn_settle();
    if (hip.owns && hip.owns(at))
        hip.write(at, from, bytes);
    else
        store(at, from, bytes);
    return true;
}

bool sn_read(sn_place place, void *to, uint64_t at, size_t bytes)
{
    if (place.gpu) {
        land(0, place.gpu);
        return sn_cuda_read(place.gpu, to, at, bytes);
    }
    if (hip.owns && hip.owns(at))
        hip.read(to, at, bytes);
    else
        load(to, at, bytes);
    return true;
}

bool sn_peek(sn_place place, void *to, uint64_t at, size_t bytes)
{
    if (!place.gpu)
        return sn_read(place, to, at, bytes);
    if (!sn_cuda_read(place.gpu, to, at, bytes))
        return false;
    sn_settle();
    for (const struct held *write = held; write < held + held_count; write++)
        for (size_t i = 0; overlaps(write, at, bytes) && i < bytes; i++)
            if (overlaps(write, at + i, 1))
                ((uint8_t *)to)[i] = write->data[at + i - write->at];
    return true;
}
