/* Multicast objects, and the switch that finds an address's replicas. */
#include "inside.h"

#include <sys/mman.h>

#define RECOMMENDED ((size_t)512 << 20)

static int check_properties(const cu_multicast *properties)
{
    FK_NEED(properties, CU_INVALID_VALUE);
    FK_NEED(!fk->machine.no_switch, CU_NOT_SUPPORTED);
    return properties->flags ? CU_INVALID_VALUE : 0;
}

int cuMulticastGetGranularity(size_t *unit, const cu_multicast *properties, int option)
{
    FK_CALL(cuMulticastGetGranularity, 0);
    FK_TRY(check_properties(properties));
    FK_NEED(unit && (unsigned)option <= CU_MULTICAST_RECOMMENDED, CU_INVALID_VALUE);
    *unit =
        fk_round_up(option == CU_MULTICAST_MINIMUM ? 1 : RECOMMENDED, fk->machine.multicast_unit);
    return 0;
}

int cuMulticastCreate(uint64_t *handle, const cu_multicast *properties)
{
    FK_CALL(cuMulticastCreate, 0);
    FK_TRY(check_properties(properties));
    FK_NEED(handle && properties->devices >= 2 && properties->devices <= FAKE_MOST_GPUS &&
                properties->bytes && properties->bytes % fk->machine.multicast_unit == 0,
            CU_INVALID_VALUE);
    FK_TRY(fk_check_handle_types(properties->handle_types));
    fk_object *object = fk_object_make(FAKE_MULTICAST, -1, properties->bytes);
    FK_NEED(object, CU_OUT_OF_MEMORY);
    object->devices = properties->devices;
    object->handle_types = (int)properties->handle_types;
    *handle = fk_handle_make(object, false);
    return 0;
}

static fk_object *object_of(uint64_t value, fake_kind kind)
{
    const fk_handle *handle = fk_handle_of(value);
    return handle && handle->object->kind == kind ? handle->object : NULL;
}

static bool is_complete(const fk_object *object)
{
    return (unsigned)__builtin_popcount(object->members) == object->devices;
}

int cuMulticastAddDevice(uint64_t handle, int device)
{
    FK_CALL(cuMulticastAddDevice, 0);
    fk_object *object = object_of(handle, FAKE_MULTICAST);
    FK_NEED(object, CU_INVALID_VALUE);
    FK_NEED(fk_is_device(device), CU_INVALID_DEVICE);
    uint32_t bit = 1U << fk_me.contexts[device].gpu;
    FK_NEED(!(object->members & bit) && !is_complete(object), CU_INVALID_VALUE);
    if (!object->members)
        object->place = fk_place;
    FK_NEED(object->place.cluster == fk_place.cluster && object->place.clique == fk_place.clique,
            CU_NOT_SUPPORTED);
    object->members |= bit;
    object->added_by[fk_me.seat] |= bit;
    return 0;
}

/* With no deadline, like the real one. The caller looks its handles up again. */
static void await_members(fk_object *object)
{
    if (is_complete(object))
        return;
    fk->blocked++;
    fk_hold(object);
    while (!is_complete(object))
        fk_nap();
    fk_drop(object);
}

int fk_bindings_of(const fk_object *object, uint64_t handle)
{
    int count = 0, index = fk_index(object);
    for (const fk_binding *each = fk->bindings; each < fk->bindings + fk->bindings_used; each++)
        count += each->bytes && each->binder == fk_me.serial &&
                 (each->multicast == index || each->memory == index) &&
                 (!handle || each->handle == handle);
    return count;
}

int fk_multicast_before_map(fk_object *object, uint64_t at, size_t bytes)
{
    FK_NEED(at % fk->machine.multicast_unit == 0 && bytes % fk->machine.multicast_unit == 0,
            CU_INVALID_VALUE);
    await_members(object);
    if (object->added_by[fk_me.seat] && !fk_bindings_of(object, 0))
        fk_violate("cuMemMap: this process has bound nothing to the multicast object; bind first");
    return 0;
}

/* One of the GPU's bindings that overlaps the range. */
static fk_binding *binding_in(const fk_object *object, int gpu, size_t at, size_t bytes)
{
    for (fk_binding *each = fk->bindings; each < fk->bindings + fk->bindings_used; each++)
        if (each->bytes && each->multicast == fk_index(object) &&
            fk->objects[each->memory].gpu == gpu && each->at < at + bytes &&
            at < each->at + each->bytes)
            return each;
    return NULL;
}

static bool fits(const fk_object *object, size_t at, size_t bytes)
{
    size_t unit = fk->machine.multicast_unit;
    return bytes && at % unit == 0 && bytes % unit == 0 && at <= object->bytes &&
           bytes <= object->bytes - at;
}

static bool has_slot(const fk_object *object)
{
    int taken = 0;
    fk_sweep();
    for (const fk_object *each = fk->objects; fk_index(each) < fk->objects_used; each++)
        taken += each->serial && each->kind == FAKE_MULTICAST && each->bindings;
    return object->bindings || !fk->machine.switch_slots || taken < fk->machine.switch_slots;
}

static int bind(uint64_t handle, size_t at, fk_object *memory, size_t from, size_t bytes,
                uint64_t flags)
{
    fk_object *object = object_of(handle, FAKE_MULTICAST);
    FK_NEED(object && memory && !flags && fits(object, at, bytes) && fits(memory, from, bytes) &&
                (!object->handle_types || memory->handle_types),
            CU_INVALID_VALUE);
    uint64_t serial = memory->serial;
    await_members(object);
    FK_NEED(object_of(handle, FAKE_MULTICAST) && memory->serial == serial, CU_INVALID_VALUE);
    FK_NEED(object->members >> memory->gpu & 1 && fk_ordinal_of(memory->gpu) >= 0,
            CU_INVALID_DEVICE);
    FK_NEED(!binding_in(object, memory->gpu, at, bytes), CU_INVALID_VALUE);
    FK_NEED(has_slot(object), CU_OUT_OF_MEMORY);
    int index = 0;
    while (fk->bindings[index].bytes)
        FK_NEED(++index < FK_BINDINGS, CU_OUT_OF_MEMORY);
    fk->bindings_used += index == fk->bindings_used;
    fk->bindings[index] =
        (fk_binding){bytes, fk_index(object), fk_index(memory), at, from, fk_me.serial, handle};
    object->bindings++;
    memory->bindings++;
    return 0;
}

int cuMulticastBindMem(uint64_t handle, size_t at, uint64_t memory, size_t from, size_t bytes,
                       uint64_t flags)
{
    FK_CALL(cuMulticastBindMem, 0);
    return bind(handle, at, object_of(memory, FAKE_VMM), from, bytes, flags);
}

int cuMulticastBindAddr(uint64_t handle, size_t at, uint64_t address, size_t bytes, uint64_t flags)
{
    FK_CALL(cuMulticastBindAddr, 0);
    const fk_area *area = fk_area_at(address);
    FK_NEED(area && area->kind == FAKE_VMM && address % fk->machine.multicast_unit == 0,
            CU_INVALID_VALUE);
    return bind(handle, at, area->object, address - area->base, bytes, flags);
}

int cuMulticastUnbind(uint64_t handle, int device, size_t at, size_t bytes)
{
    FK_CALL(cuMulticastUnbind, FK_RELEASES);
    const fk_object *object = object_of(handle, FAKE_MULTICAST);
    FK_NEED(object && fits(object, at, bytes), CU_INVALID_VALUE);
    FK_NEED(fk_is_device(device), CU_INVALID_DEVICE);
    fk_binding *binding = binding_in(object, fk_me.contexts[device].gpu, at, bytes);
    if (!binding || binding->at != at || binding->bytes != bytes || binding->binder != fk_me.serial)
        return fk_violate("cuMulticastUnbind: this process has not bound exactly %zu bytes at %zu "
                          "on device %d",
                          bytes, at, device);
    fk_unbind(binding);
    return 0;
}

/* Multicast addresses over which every member has one binding. */
typedef struct stretch {
    uint64_t machine, epoch;
    uint64_t start, end;
    int count;
    uint64_t shifts[FAKE_MOST_GPUS]; /* from a multicast address to each replica */
} stretch;

static _Atomic uint64_t accesses;

/* Where the process has the memory already, if it does: the thread sanitizer goes by addresses. */
static uint64_t address_of(fk_area *multicast, fk_object *memory)
{
    const fk_area *best = NULL;
    for (const fk_area *area = fk_me.areas; area; area = area->next)
        if (area->object == memory && area->writers && (!best || best->imported))
            best = area;
    if (best)
        return best->base;
    fk_alias *alias = multicast->aliases;
    while (alias && alias->serial != memory->serial)
        alias = alias->next;
    if (!alias) {
        alias = fk_new(sizeof *alias);
        *alias = (fk_alias){multicast->aliases, memory->serial,
                            fk_object_map(memory, 0, 0, memory->bytes, PROT_READ | PROT_WRITE),
                            memory->bytes};
        multicast->aliases = alias;
    }
    return (uint64_t)alias->base;
}

static void look_up(uint64_t address, size_t bytes, stretch *found)
{
    FK_LOCK();
    fk_area *area = fk_area_at(address);
    if (!area || area->kind != FAKE_MULTICAST)
        fk_die("multimem at %p, which is not a mapped multicast address", (void *)address);
    int running = fk_running_on();
    if (!(running < 0 ? area->writers : area->writers >> fk_ordinal_of(running) & 1))
        fk_die("multimem at %p, to which the GPU has no access", (void *)address);
    *found = (stretch){fk->identity, fk->epoch, area->base, area->base + area->bytes, 0, {0}};
    /* A deaf switch reaches the caller's own GPU, as far as that is known. */
    int own = running >= 0 ? running : fk_me.contexts[__builtin_ctz(area->writers)].gpu;
    for (int gpu = 0; gpu < FAKE_MOST_GPUS; gpu++) {
        if (!(area->object->members >> gpu & 1))
            continue;
        const fk_binding *binding = binding_in(area->object, gpu, address - area->base, 1);
        if (!binding || address - area->base + bytes > binding->at + binding->bytes)
            fk_die("multimem at %p, where GPU %d has not bound %zu bytes", (void *)address, gpu,
                   bytes);
        uint64_t start = area->base + binding->at, end = start + binding->bytes;
        found->start = start > found->start ? start : found->start;
        found->end = end < found->end ? end : found->end;
        if (!fk->machine.deaf_switch || gpu == own)
            found->shifts[found->count++] =
                address_of(area, &fk->objects[binding->memory]) + binding->from - start;
    }
}

/* The fast path is all relaxed, so that the thread sanitizer takes it for no synchronisation. */
int fake_replicas(uint64_t multicast_address, size_t bytes, uint64_t replicas[FAKE_MOST_GPUS])
{
    static _Thread_local stretch known[4];
    static _Thread_local size_t oldest;
    atomic_fetch_add_explicit(&accesses, 1, memory_order_relaxed);
    stretch *found = NULL;
    for (stretch *each = known; each < known + FK_COUNT(known); each++)
        if (multicast_address >= each->start && multicast_address + bytes <= each->end &&
            each->machine == fk->identity &&
            each->epoch == atomic_load_explicit(&fk->epoch, memory_order_relaxed))
            found = each;
    if (!found)
        look_up(multicast_address, bytes, found = &known[oldest++ % FK_COUNT(known)]);
    for (int i = 0; i < found->count; i++)
        replicas[i] = multicast_address + found->shifts[i];
    return found->count;
}

uint64_t fake_multimem_accesses(void)
{
    return atomic_load_explicit(&accesses, memory_order_relaxed);
}
