/* The host data path, which keeps the bus's writes from the GPU until it is flushed.
 *
 * A register is plain memory, so a store to it takes effect when it can first matter: at the
 * process's next call of HIP or of the bus, and after each atomic load of a kernel. */
#include "inside.h"

#include <stdlib.h>
#include <string.h>

#define PAGE 4096

typedef struct hidden {
    struct hidden *next;
    int device;
    uint64_t at;
    size_t bytes;
    _Alignas(8) char data[];
} hidden;

static _Alignas(PAGE) uint32_t registers[FAKE_HOST_GPUS][PAGE / sizeof(uint32_t)];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static hidden *first, **end = &first;
static _Atomic size_t count;

uint32_t *fh_register_of(int device)
{
    return registers[device];
}

/* Aligned words go whole, and in order. */
static void move(char *to, const char *from, size_t bytes)
{
    size_t step = ((uintptr_t)to | (uintptr_t)from | bytes) % 8 ? 1 : 8;
    for (size_t i = 0; i < bytes; i += step)
        if (step == 8)
            __atomic_store_n((uint64_t *)(to + i),
                             __atomic_load_n((const uint64_t *)(from + i), __ATOMIC_ACQUIRE),
                             __ATOMIC_RELEASE);
        else
            __atomic_store_n(to + i, __atomic_load_n(from + i, __ATOMIC_ACQUIRE), __ATOMIC_RELEASE);
}

/* Lands the writes to these devices, and drops those in the range. */
static void drain_locked(uint32_t devices, uint64_t base, size_t bytes)
{
    for (end = &first; *end;) {
        hidden *write = *end;
        bool lands = devices >> write->device & 1;
        if (!lands && write->at - base >= bytes) {
            end = &write->next;
            continue;
        }
        if (lands)
            move((char *)write->at, write->data, write->bytes);
        *end = write->next;
        free(write);
        count--;
    }
}

static void settle_locked(void)
{
    uint32_t flushed = 0;
    for (int device = 0; device < FAKE_HOST_GPUS; device++)
        if (__atomic_exchange_n(registers[device], 0, __ATOMIC_ACQ_REL) == 1)
            flushed |= 1U << device;
    if (flushed)
        drain_locked(flushed, 0, 0);
}

void fh_settle(void)
{
    if (!count)
        return;
    pthread_mutex_lock(&lock);
    settle_locked();
    pthread_mutex_unlock(&lock);
}

void fh_forget(uint64_t base, size_t bytes)
{
    pthread_mutex_lock(&lock);
    drain_locked(0, base, bytes);
    pthread_mutex_unlock(&lock);
}

size_t fake_hip_hidden(void)
{
    fh_settle();
    return count;
}

static bool is_register(uint64_t at)
{
    return at - (uint64_t)registers < sizeof registers;
}

int fake_hip_owns(uint64_t at)
{
    return is_register(at) ? 2 : fake_describe(at).kind == FAKE_MALLOC;
}

static int device_of(uint64_t at, size_t bytes)
{
    FK_LOCK();
    const fk_area *area = fk_area_at(at);
    if (!area || area->kind != FAKE_MALLOC || bytes > area->base + area->bytes - at)
        fk_die("the bus has no GPU memory in the %zu bytes at %p", bytes, (void *)at);
    return fk_ordinal(area->context);
}

static void write_register(uint64_t at, const void *from, size_t bytes)
{
    const uint32_t one = 1;
    if (at % PAGE || bytes != sizeof one || memcmp(from, &one, sizeof one) != 0) {
        fake_violate("the flush register takes 32 bits of 1, and nothing else");
        return;
    }
    __atomic_store_n((uint32_t *)at, one, __ATOMIC_RELEASE);
    fh_settle();
}

void fake_hip_bus_write(uint64_t at, const void *from, size_t bytes)
{
    if (is_register(at)) {
        write_register(at, from, bytes);
        return;
    }
    hidden *write = fk_new(sizeof *write + bytes);
    *write = (hidden){NULL, device_of(at, bytes), at, bytes};
    memcpy(write->data, from, bytes);
    pthread_mutex_lock(&lock);
    /* An earlier flush must not cover this write. */
    settle_locked();
    *end = write;
    end = &write->next;
    count++;
    if (!fh.needs_flush)
        drain_locked(~0U, 0, 0);
    pthread_mutex_unlock(&lock);
}

void fake_hip_bus_read(void *to, uint64_t at, size_t bytes)
{
    if (is_register(at)) {
        memset(to, 0, bytes);
        return;
    }
    device_of(at, bytes);
    pthread_mutex_lock(&lock);
    settle_locked();
    move(to, (const char *)at, bytes);
    for (const hidden *write = first; write; write = write->next) {
        uint64_t start = write->at > at ? write->at : at;
        uint64_t stop =
            write->at + write->bytes < at + bytes ? write->at + write->bytes : at + bytes;
        if (start < stop)
            memcpy((char *)to + (start - at), write->data + (start - write->at), stop - start);
    }
    pthread_mutex_unlock(&lock);
}
