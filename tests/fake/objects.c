/* Physical memory and multicast objects: their lifetimes, and the census. */
#include "inside.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* clang-format off */
#define CENSUS(X) \
    X(gpu_bytes) X(allocations) X(handles) X(mappings) X(reservations) X(multicasts) X(bindings) \
    X(registrations) X(streams) X(modules) X(contexts) X(pins) X(nvml)
/* clang-format on */

static void soil(uint64_t offset, size_t bytes)
{
    static unsigned char junk[FK_GPU_PAGE];
    if (!junk[0])
        memset(junk, 0xA5, sizeof junk);
    for (size_t done = 0; done < bytes; done += sizeof junk)
        if (pwrite(fk_file, junk, bytes < sizeof junk ? bytes : sizeof junk,
                   (off_t)(offset + done)) < 0)
            fk_die("cannot write GPU memory: %s", strerror(errno));
}

/* Junk at the start, at the end, and in stripes between: every page of it costs a real one. */
static void fill_with_junk(const fk_object *object)
{
    const size_t head = 4 * FK_GPU_PAGE, stripe = 4096, step = object->bytes / 16;
    soil(object->offset, object->bytes < head ? object->bytes : head);
    for (size_t end = object->bytes; end > head; end -= step)
        soil(object->offset + end - stripe, stripe);
}

size_t fk_bytes_free(int gpu)
{
    size_t left = fk->machine.gpu_bytes;
    fk_sweep();
    for (const fk_object *object = fk->objects; fk_index(object) < fk->objects_used; object++)
        if (object->serial && object->gpu == gpu)
            left -= object->bytes;
    return left;
}

/* Multicast objects and managed memory are on GPU -1, and take none of its memory. */
fk_object *fk_object_make(fake_kind kind, int gpu, size_t bytes)
{
    if (gpu >= 0 && bytes > fk_bytes_free(gpu))
        return NULL;
    fk_object *object = fk->objects;
    while (object->serial)
        if (fk_index(++object) == FK_OBJECTS)
            return NULL;
    if (fk_index(object) == fk->objects_used)
        fk->objects_used++;
    *object = (fk_object){
        .serial = ++fk->serials, .maker = fk_me.serial, .kind = kind, .gpu = gpu, .bytes = bytes};
    fk_hold(object);
    if (kind != FAKE_MULTICAST) {
        object->offset = fk->file_end;
        fk->file_end += bytes;
        fill_with_junk(object);
    }
    return object;
}

void *fk_object_map(const fk_object *object, uint64_t at, size_t offset, size_t bytes, int access)
{
    void *base = mmap((void *)at, bytes, access, MAP_SHARED | (at ? MAP_FIXED : 0), fk_file,
                      (off_t)(object->offset + offset));
    if (base == MAP_FAILED)
        fk_die("cannot map GPU memory: %s", strerror(errno));
    return base;
}

static bool is_held(const fk_object *object)
{
    for (int seat = 0; seat < FK_PROCESSES; seat++)
        if (object->holds[seat])
            return true;
    return object->exported && fk_is_claimed(FK_OBJECT_BYTE(fk_index(object)));
}

static void collect_memory(fk_object *memory)
{
    if (memory->bindings || is_held(memory))
        return;
    fallocate(fk_file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)memory->offset,
              (off_t)memory->bytes);
    memory->serial = 0;
}

void fk_unbind(fk_binding *binding)
{
    binding->bytes = 0;
    fk->epoch++;
    fk->objects[binding->multicast].bindings--;
    fk->objects[binding->memory].bindings--;
    collect_memory(&fk->objects[binding->memory]);
}

/* The bindings of a process that died stay until here. A real driver may drop them at once. */
static void collect(fk_object *object)
{
    if (object->kind != FAKE_MULTICAST) {
        collect_memory(object);
    } else if (!is_held(object)) {
        for (int i = 0; i < fk->bindings_used; i++)
            if (fk->bindings[i].bytes && fk->bindings[i].multicast == fk_index(object))
                fk_unbind(&fk->bindings[i]);
        object->serial = 0;
    }
}

void fk_hold(fk_object *object)
{
    object->holds[fk_me.seat]++;
}

void fk_drop(fk_object *object)
{
    if (--object->holds[fk_me.seat])
        return;
    if (object->kind == FAKE_VMM && fk_bindings_of(object, 0))
        fk_violate("memory was unmapped and released while bound; unbind it first");
    collect(object);
}

void fk_sweep(void)
{
    for (int seat = 0; seat < FK_PROCESSES; seat++) {
        if (!fk->seats[seat].serial || fk_is_claimed(FK_SEAT_BYTE(seat)))
            continue;
        fk->seats[seat] = (fk_seat){0};
        for (int i = 0; i < fk->objects_used; i++) {
            fk->objects[i].holds[seat] = 0;
            fk->objects[i].added_by[seat] = 0;
        }
    }
    for (int i = 0; i < fk->objects_used; i++)
        if (fk->objects[i].serial)
            collect(&fk->objects[i]);
}

/* Of one process, or of all with 0. */
static fake_census take_census(uint64_t process)
{
    fake_census sum = {0};
    fk_sweep();
    for (const fk_seat *seat = fk->seats; seat < fk->seats + FK_PROCESSES; seat++) {
        if (process && seat->serial != process)
            continue;
#define ADD(field) sum.field += seat->census.field;
        CENSUS(ADD)
    }
    for (const fk_object *object = fk->objects; fk_index(object) < fk->objects_used; object++) {
        if (!object->serial || (process && object->maker != process))
            continue;
        sum.multicasts += object->kind == FAKE_MULTICAST;
        sum.gpu_bytes += object->gpu >= 0 ? (int64_t)object->bytes : 0;
    }
    for (int i = 0; i < fk->bindings_used; i++)
        sum.bindings += fk->bindings[i].bytes && (!process || fk->bindings[i].binder == process);
    return sum;
}

fake_census fake_process_census(void)
{
    FK_LOCK();
    return take_census(fk_me.serial);
}

fake_census fake_machine_census(void)
{
    FK_LOCK();
    return take_census(0);
}

const char *fake_alive(fake_census census)
{
    static _Thread_local char text[512];
    size_t length = 0;
#define NAME(field)                                                                       \
    if (census.field)                                                                     \
        length += (size_t)snprintf(text + length, sizeof text - length, "%s%lld " #field, \
                                   length ? ", " : "", (long long)census.field);
    CENSUS(NAME)
    return length ? text : NULL;
}
