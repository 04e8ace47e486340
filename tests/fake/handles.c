/* Handles of virtual memory: creating, sharing and releasing. */
#include "inside.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct fabric_handle {
    uint64_t machine, serial, exporter;
    int index, seat;
    fake_place place;
} fabric_handle;

uint64_t fk_handle_make(fk_object *object, bool imported)
{
    fk_handle *handle = fk_new(sizeof *handle);
    *handle = (fk_handle){fk_me.handles, ++fk->serials << 32, object, 1, 0, imported};
    fk_me.handles = handle;
    FK_CENSUS.handles++;
    return handle->value;
}

fk_handle *fk_handle_of(uint64_t value)
{
    for (fk_handle *handle = fk_me.handles; handle; handle = handle->next)
        if (handle->value == value && handle->references)
            return handle;
    if (value)
        fk_violate("%#llx is not a handle, or has been released", (unsigned long long)value);
    return NULL;
}

void fk_handle_settle(fk_handle *handle)
{
    if (handle->references || handle->mappings)
        return;
    fk_handle **link = &fk_me.handles;
    while (*link != handle)
        link = &(*link)->next;
    *link = handle->next;
    fk_drop(handle->object);
    free(handle);
}

static int check_fabric(void)
{
    FK_NEED(fk->machine.fabric != FAKE_FABRIC_ABSENT && !fk_is_old, CU_NOT_SUPPORTED);
    FK_NEED(fk->machine.fabric == FAKE_FABRIC_WORKS && fk_place.channel != FAKE_NO_CHANNEL,
            CU_NOT_PERMITTED);
    return 0;
}

int fk_check_handle_types(uint64_t types)
{
    FK_NEED(!(types & ~(uint64_t)(CU_HANDLE_FD | CU_HANDLE_FABRIC)), CU_INVALID_VALUE);
    return types & CU_HANDLE_FABRIC ? check_fabric() : 0;
}

static int check_properties(const cu_allocation *properties)
{
    FK_NEED(properties && properties->type == CU_ALLOCATION_PINNED &&
                properties->location.type == CU_ON_DEVICE,
            CU_INVALID_VALUE);
    return 0;
}

int cuMemGetAllocationGranularity(size_t *unit, const cu_allocation *properties, int option)
{
    FK_CALL(cuMemGetAllocationGranularity, 0);
    FK_NEED(unit && (unsigned)option <= CU_GRANULARITY_RECOMMENDED, CU_INVALID_VALUE);
    FK_TRY(check_properties(properties));
    *unit = FAKE_GRANULARITY;
    return 0;
}

int cuMemCreate(uint64_t *handle, size_t bytes, const cu_allocation *properties, uint64_t flags)
{
    FK_CALL(cuMemCreate, 0);
    FK_NEED(handle && bytes && bytes % FAKE_GRANULARITY == 0 && !flags, CU_INVALID_VALUE);
    FK_TRY(check_properties(properties));
    FK_NEED(fk_is_device(properties->location.id), CU_INVALID_DEVICE);
    FK_NEED(!properties->win32, CU_INVALID_VALUE);
    FK_TRY(fk_check_handle_types((unsigned)properties->handle_types));
    FK_NEED(!properties->rdma_capable || !fk->machine.no_vmm_rdma, CU_INVALID_DEVICE);
    fk_object *object =
        fk_object_make(FAKE_VMM, fk_me.contexts[properties->location.id].gpu, bytes);
    FK_NEED(object, CU_OUT_OF_MEMORY);
    object->handle_types = properties->handle_types;
    object->rdma_capable = properties->rdma_capable;
    *handle = fk_handle_make(object, false);
    return 0;
}

int cuMemRelease(uint64_t value)
{
    FK_CALL(cuMemRelease, FK_RELEASES);
    fk_handle *handle = fk_handle_of(value);
    FK_NEED(handle, CU_INVALID_VALUE);
    if (--handle->references == 0 && handle->object->kind == FAKE_MULTICAST &&
        fk_bindings_of(handle->object, value))
        fk_violate("cuMemRelease: the multicast object is still bound; unbind first");
    FK_CENSUS.handles--;
    fk_handle_settle(handle);
    return 0;
}

int cuMemRetainAllocationHandle(uint64_t *value, void *address)
{
    FK_CALL(cuMemRetainAllocationHandle, 0);
    const fk_area *area = fk_area_at((uint64_t)address);
    FK_NEED(value && area && area->handle, CU_INVALID_VALUE);
    area->handle->references++;
    FK_CENSUS.handles++;
    *value = area->handle->value;
    return 0;
}

/* What was imported cannot be passed on. */
static int types_of(const fk_handle *handle)
{
    return handle->imported ? 0 : handle->object->handle_types;
}

int cuMemGetAllocationPropertiesFromHandle(cu_allocation *properties, uint64_t value)
{
    FK_CALL(cuMemGetAllocationPropertiesFromHandle, 0);
    const fk_handle *handle = fk_handle_of(value);
    FK_NEED(properties && handle, CU_INVALID_VALUE);
    int ordinal = fk_ordinal_of(handle->object->gpu);
    *properties = (cu_allocation){.type = CU_ALLOCATION_PINNED,
                                  .handle_types = types_of(handle),
                                  .location = {CU_ON_DEVICE, ordinal >= 0 ? ordinal : 0},
                                  .rdma_capable = handle->object->rdma_capable};
    return 0;
}

/* A descriptor is the machine's file, opened anew. Its position names the object and the host, and
 * its lock keeps the object until the last copy is closed, also one that is still in a socket. */
static int export_descriptor(int *fd, fk_object *object)
{
    int made = fk_reopen();
    FK_NEED(made >= 0, CU_OPERATING_SYSTEM);
    fk_claim(made, F_RDLCK, FK_OBJECT_BYTE(fk_index(object)));
    lseek(made, (fk_index(object) + 1) * FAKE_HOSTS + fk_place.host, SEEK_SET);
    object->exported = true;
    *fd = made;
    return 0;
}

int cuMemExportToShareableHandle(void *shared, uint64_t value, int type, uint64_t flags)
{
    FK_CALL(cuMemExportToShareableHandle, 0);
    const fk_handle *handle = fk_handle_of(value);
    FK_NEED(shared && handle && !flags && (type == CU_HANDLE_FD || type == CU_HANDLE_FABRIC),
            CU_INVALID_VALUE);
    fk_object *object = handle->object;
    FK_NEED(types_of(handle) & type, CU_INVALID_VALUE);
    if (type == CU_HANDLE_FD)
        return export_descriptor(shared, object);
    FK_TRY(check_fabric());
    fabric_handle ours = {fk->identity,     object->serial, fk_me.serial,
                          fk_index(object), fk_me.seat,     fk_place};
    memset(shared, 0, sizeof(cu_fabric_handle));
    memcpy(shared, &ours, sizeof ours);
    return 0;
}

static int find_by_descriptor(intptr_t fd, fk_object **object)
{
    struct stat facts, machine;
    FK_NEED(fd == (int)fd && fstat((int)fd, &facts) == 0 && fstat(fk_file, &machine) == 0,
            CU_UNKNOWN);
    FK_NEED(facts.st_dev == machine.st_dev && facts.st_ino == machine.st_ino, CU_UNKNOWN);
    off_t position = lseek((int)fd, 0, SEEK_CUR), index = position / FAKE_HOSTS - 1;
    FK_NEED(index >= 0 && index < FK_OBJECTS && position % FAKE_HOSTS == fk_place.host, CU_UNKNOWN);
    *object = &fk->objects[index];
    return 0;
}

static int find_in_fabric(const void *shared, fk_object **object)
{
    fabric_handle theirs;
    FK_NEED(shared, CU_INVALID_VALUE);
    memcpy(&theirs, shared, sizeof theirs);
    FK_NEED(theirs.machine == fk->identity && (unsigned)theirs.index < FK_OBJECTS &&
                (unsigned)theirs.seat < FK_PROCESSES,
            CU_NOT_SUPPORTED);
    FK_TRY(check_fabric());
    FK_NEED(theirs.place.channel == fk_place.channel, CU_NOT_PERMITTED);
    fake_nvml state = fk->machine.nvml;
    FK_NEED(theirs.place.cluster == fk_place.cluster && theirs.place.clique == fk_place.clique &&
                (theirs.place.host == fk_place.host || state == FAKE_NVML_IN_DOMAIN ||
                 state == FAKE_NVML_UNAVAILABLE),
            CU_NOT_SUPPORTED);
    fk_sweep();
    *object = &fk->objects[theirs.index];
    FK_NEED((*object)->serial == theirs.serial &&
                fk->seats[theirs.seat].serial == theirs.exporter && (*object)->holds[theirs.seat],
            CU_INVALID_HANDLE);
    return 0;
}

int cuMemImportFromShareableHandle(uint64_t *handle, void *shared, int type)
{
    FK_CALL(cuMemImportFromShareableHandle, 0);
    FK_NEED(handle && (type == CU_HANDLE_FD || type == CU_HANDLE_FABRIC), CU_INVALID_VALUE);
    fk_object *object;
    FK_TRY(type == CU_HANDLE_FD ? find_by_descriptor((intptr_t)shared, &object)
                                : find_in_fabric(shared, &object));
    fk_hold(object);
    *handle = fk_handle_make(object, true);
    return 0;
}
