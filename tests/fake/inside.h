/* What the parts of the fake share. One file holds the machine's tables and all of its GPU memory.
 * Unless it says otherwise, a function here needs the lock that FK_CALL or FK_LOCK takes. */
#ifndef TESTS_FAKE_INSIDE_H
#define TESTS_FAKE_INSIDE_H

#include "calls.h"
#include "fake.h"

#include <pthread.h>
#include <stdatomic.h>

#define FK_PROCESSES 128
#define FK_OBJECTS 4096
#define FK_BINDINGS 4096
#define FK_GPU_PAGE ((size_t)64 << 10)
#define FK_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* ---- The machine: machine.c ---- */

/* Physical memory, or a multicast object. A GPU's number counts through both hosts. */
typedef struct fk_object {
    uint64_t serial; /* 0 if the entry is free */
    uint64_t maker;  /* a process's serial */
    fake_kind kind;
    int gpu;
    size_t bytes;
    uint64_t offset; /* in the file */
    int handle_types;
    bool rdma_capable;
    bool exported;
    int bindings;                 /* that it is part of, on either side */
    uint16_t holds[FK_PROCESSES]; /* handles, mappings and pins */
    /* Of a multicast object. */
    unsigned devices;
    uint32_t members, added_by[FK_PROCESSES];
    fake_place place;
} fk_object;

typedef struct fk_binding {
    size_t bytes; /* 0 if the entry is free */
    int multicast, memory;
    size_t at, from; /* the offsets in those two */
    uint64_t binder; /* a process's serial */
    uint64_t handle; /* the binder's, of the multicast object */
} fk_binding;

typedef struct fk_seat {
    uint64_t serial; /* 0 if the seat is free */
    fake_census census;
} fk_seat;

typedef struct fk_shared {
    fake_machine machine;
    uint64_t identity, serials, file_end;
    _Atomic uint64_t epoch; /* changes when a multicast access might no longer be good */
    int violations, blocked;
    char violation[256];
    int objects_used, bindings_used;
    fk_seat seats[FK_PROCESSES];
    fk_binding bindings[FK_BINDINGS];
    fk_object objects[FK_OBJECTS];
} fk_shared;

/* ---- One process ---- */

typedef struct fk_context {
    int references;
    int gpu;
    unsigned flags;
    uint32_t peers; /* the ordinals whose memory it may reach */
    struct fk_stream *default_stream;
} fk_context;

/* It outlives its references while something is mapped through it, and can then be retained. */
typedef struct fk_handle {
    struct fk_handle *next;
    uint64_t value;
    fk_object *object;
    int references, mappings;
    bool imported;
} fk_handle;

/* A second mapping of GPU memory. */
typedef struct fk_alias {
    struct fk_alias *next;
    uint64_t serial;
    void *base;
    size_t bytes;
} fk_alias;

/* Addresses that the driver knows. Those of kind FAKE_UNKNOWN are a reservation. */
typedef struct fk_area {
    struct fk_area *next;
    fake_kind kind;
    uint64_t base;
    size_t bytes;
    size_t lead; /* from the start of the object */
    uint64_t id;
    fk_object *object;
    fk_handle *handle;
    fk_context *context;       /* with which it goes */
    uint32_t readers, writers; /* ordinals */
    int references;
    bool imported, syncs, ours;
    fk_alias *aliases;
} fk_area;

typedef struct fk_process {
    int seat;
    uint64_t serial; /* 0 until it has a seat */
    bool started, forked;
    int count;
    fk_context contexts[FAKE_HOST_GPUS]; /* by ordinal */
    fk_handle *handles;
    fk_area *areas;
    struct fk_stream *streams;
    struct fk_module *modules;
} fk_process;

extern fk_shared *fk;
extern fk_process fk_me;
extern fake_place fk_place;
extern int fk_file;

#define FK_CENSUS (fk->seats[fk_me.seat].census)

bool fk_lock(void);
void fk_unlock(const bool *locked);
/* Until the end of the block. */
#define FK_LOCK() __attribute__((cleanup(fk_unlock), unused)) const bool fk_locked = fk_lock()
/* Both let go of the lock meanwhile. The first waits for a thread, the second for any process. */
void fk_wait(pthread_cond_t *condition);
void fk_nap(void);
__attribute__((noreturn, format(printf, 1, 2))) void fk_die(const char *format, ...);
void *fk_new(size_t bytes);
__attribute__((format(printf, 1, 2))) int fk_violate(const char *format, ...);

/* Locks on single bytes of the file say what lives: the kernel drops them with the descriptor. */
#define FK_SEAT_BYTE(seat) (1 + (seat))
#define FK_OBJECT_BYTE(index) (1 + FK_PROCESSES + (index))
int fk_reopen(void);
void fk_claim(int fd, short type, int byte);
bool fk_is_claimed(int byte);

/* ---- FAKE_MACHINE: environment.c ---- */

typedef struct fk_environment {
    fake_machine machine;
    fake_place place;
    char file[64]; /* of a machine that fake_start made */
    int fault_count;
    fake_fault faults[8];
    char calls[8][64];
} fk_environment;

/* Needs no lock. */
const fk_environment *fk_read_environment(void);

/* ---- Physical objects: objects.c ---- */

/* Null if the GPU is full. The caller holds it once. */
fk_object *fk_object_make(fake_kind kind, int gpu, size_t bytes);
void fk_hold(fk_object *object);
void fk_drop(fk_object *object);
void fk_unbind(fk_binding *binding);
/* Frees what only dead processes and closed descriptors held. */
void fk_sweep(void);
size_t fk_bytes_free(int gpu);
void *fk_object_map(const fk_object *object, uint64_t at, size_t offset, size_t bytes, int access);

static inline int fk_index(const fk_object *object)
{
    return (int)(object - fk->objects);
}

static inline size_t fk_round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

/* ---- Entering a call: faults.c ---- */

enum {
    FK_ANYTIME = 1,  /* needs no cuInit */
    FK_CONTEXT = 2,  /* needs a current context */
    FK_RELEASES = 4, /* only a fault that names it hits it */
};

typedef struct fk_function {
    const char *name;
    unsigned needs;
    struct fk_function *next;
    bool listed;
    uint64_t calls;
} fk_function;

/* These are exported for the fake NVML. Entering takes the lock, and returns an error or 0. */
#pragma GCC visibility push(default)
int fk_enter(fk_function *function);
void fk_leave(const int *error);
const fake_machine *fk_machine(fake_place *place, fake_census **census);
void fk_uuid(int gpu, unsigned char uuid[16]);
void fk_uuid_text(int gpu, char text[48]);
#pragma GCC visibility pop

#define FK_CALL(function, flags)                                                \
    static fk_function fk_this = {.name = #function, .needs = (flags)};         \
    __attribute__((cleanup(fk_leave))) const int fk_error = fk_enter(&fk_this); \
    if (fk_error)                                                               \
    return fk_error

#define FK_NEED(condition, error) \
    if (!(condition))             \
    return (error)

#define FK_TRY(call)                  \
    do {                              \
        const int fk_result = (call); \
        if (fk_result)                \
            return fk_result;         \
    } while (0)

void fk_reset_counts(void);

/* The fake HIP is making the thread's calls, and has sprung the faults itself. */
extern _Thread_local bool fk_nested;
/* Its part of fake_saw. Null in the other fakes. */
__attribute__((weak, visibility("hidden"))) void fk_hip_saw(uint64_t at, bool acquired);

/* ---- Devices and contexts: devices.c, contexts.c ---- */

/* This build stands for a driver before CUDA 12.1. */
extern const bool fk_is_old;

bool fk_is_device(int ordinal);
/* -1 if this process does not see the GPU. */
int fk_ordinal_of(int gpu);
bool fk_can_reach(int gpu, int other);
/* Needs no lock. */
fk_context *fk_current(void);
void fk_forget_contexts(void);

static inline int fk_ordinal(const fk_context *context)
{
    return (int)(context - fk_me.contexts);
}

/* ---- Addresses: areas.c, allocations.c ---- */

/* Inaccessible, and aligned to `alignment` but not to twice that. 0 if there is no room. */
uint64_t fk_reserve(size_t bytes, size_t alignment, uint64_t hint);
fk_area *fk_area_add(fk_area area);
void fk_area_remove(fk_area *area);
/* The first leaves reservations out. */
fk_area *fk_area_at(uint64_t address);
fk_area *fk_reservation_at(uint64_t address);
/* Whether the context may copy from or to the range. */
bool fk_can_copy(const fk_context *context, uint64_t address, size_t bytes, bool write);
void fk_free_areas_of(const fk_context *context);

/* ---- Handles: handles.c, multicast.c ---- */

/* Takes over one hold of the object. */
uint64_t fk_handle_make(fk_object *object, bool imported);
/* A violation, and null, if it is not a live handle. */
fk_handle *fk_handle_of(uint64_t value);
/* After a reference or a mapping has gone. */
void fk_handle_settle(fk_handle *handle);
int fk_check_handle_types(uint64_t types);
/* How many of this process's bindings the object is part of; with a handle other than 0, only those
 * made through it. */
int fk_bindings_of(const fk_object *object, uint64_t handle);
int fk_multicast_before_map(fk_object *object, uint64_t at, size_t bytes);

/* ---- Streams and kernels: streams.c, kernels.c ---- */

/* Waits for the work that the context's streams have now; with null, for all streams. */
void fk_drain(const fk_context *context);
void fk_end_streams_of(fk_context *context);
/* The GPU whose stream this thread is, or -1. Needs no lock. */
int fk_running_on(void);

extern const fake_kernel fk_library_kernels[];

#endif
