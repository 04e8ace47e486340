/* OpenSHMEM on Weft's public API: the PE's state, and what its files offer each other. */
#ifndef SH_INSIDE_H
#define SH_INSIDE_H

/* Every operation takes its site from a variable named `call`. */
#define WEFT_SITE sh_site(call)

#include <pshmem.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <weft/kernel.h>
#include <weft/weft.h>

#define SH_KIB ((size_t)1 << 10)
#define SH_MIB ((size_t)1 << 20)
#define SH_COUNT(array) (sizeof(array) / sizeof *(array))
#define SH_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))
#define SH_UNLIKELY(x) __builtin_expect(!!(x), 0)

/* The program's call: its name, in brackets as WEFT_SITE has it, and where it returns to. */
typedef struct sh_call {
    const char *name;
    const void *caller;
} sh_call;

/* Defines a function under both of its names. The body has `call`. */
#define SH_DEFINE(result, name, parameters, ...)                           \
    result p##name parameters                                              \
    {                                                                      \
        const sh_call call = {"(" #name ")", __builtin_return_address(0)}; \
        (void)call;                                                        \
        __VA_ARGS__;                                                       \
    }                                                                      \
    result(name) parameters __attribute__((weak, alias("p" #name)));

/* The same, with a context and without. The body has `ctx`. */
#define SH_AFTER_CONTEXT(...) (shmem_ctx_t ctx, __VA_ARGS__)
#define SH_DEFINE_BOTH(result, name, parameters, ...)                                            \
    SH_DEFINE(result, shmem##name, parameters, shmem_ctx_t ctx = SHMEM_CTX_DEFAULT; __VA_ARGS__) \
    SH_DEFINE(result, shmem_ctx##name, SH_AFTER_CONTEXT parameters, __VA_ARGS__)

/* The heap, and then the program's writable segments. */
#define SH_SEGMENTS 4

typedef struct sh_segment {
    char *base;
    _Atomic size_t bytes; /* that are symmetric; of the heap, up to its highest block so far */
    char **copies;        /* each PE's, or null if it is not mapped here */
    weft_view view;
} sh_segment;

/* A checked range of symmetric memory. Constants have no segment: every PE has the same. */
typedef struct sh_place {
    const sh_segment *segment;
    uint64_t offset;
} sh_place;

/* A channel, and a ring of window memory through which it moves private memory. */
#define SH_LANES 8
#define SH_LANE_BYTES SH_MIB

/* Offsets in the work window. The word is 1 if something but a wait could still act on that PE. */
#define SH_RESTLESS (SH_LANES * SH_LANE_BYTES)
#define SH_DESKS (SH_RESTLESS + 4 * SH_KIB)

typedef struct sh_lane {
    weft_channel channel;
    pthread_mutex_t lock;
    uint64_t start, used;
    struct sh_errand *errands;
    _Atomic size_t errand_count;
    size_t errand_room;
    _Atomic uint64_t fences,
        settled; /* that the program has made, and that have been carried out */
    int contexts;
} sh_lane;

#define SH_DEFAULT_LANE (&sh.lanes[0])
/* Apart, so that a quiet need not wait for what the last collective or lock has sent. */
#define SH_OWN_LANE (&sh.lanes[1])

/* The PEs of a team or an active set: a triplet of `list`, or of the world if that is null. */
typedef struct sh_group {
    const int *list;
    int start, stride, size;
    int me;
    uint32_t desk;    /* where its collectives meet, if threads may make several at once */
    const long *sync; /* of an active set */
} sh_group;

typedef enum sh_stage {
    SH_UNBORN,
    SH_RUNNING,
    SH_FINISHED,
    SH_FORKED
} sh_stage;

typedef struct sh_state {
    unsigned quick_pes; /* `pes`; but 0 unless it runs, with no checker or timeline watching */
    int me, pes;
    sh_stage stage;
    sh_segment segments[SH_SEGMENTS];
    sh_segment work; /* the lanes' rings, the word SH_RESTLESS, and the desks */
    bool all_quick;  /* every put is a store */
    bool checked, threaded, debugs;
    bool same_program;
    int level;
    weft_flags patience; /* for waits on other PEs */
    weft_team *team;
    sh_lane lanes[SH_LANES];
    char no_globals[1024]; /* why the program's variables are not symmetric, or empty */
} sh_state;

extern __attribute__((visibility("hidden"))) sh_state sh;

static inline const char *sh_site(sh_call call)
{
    return SH_UNLIKELY(sh.checked) ? weft_site_at(call.name, call.caller) : call.name;
}

static inline size_t sh_least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t sh_round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

/* Too large for any segment, if it overflows. */
static inline size_t sh_times(size_t a, size_t b)
{
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

static inline int sh_member(const sh_group *group, int index)
{
    int at = group->start + index * group->stride;
    return group->list ? group->list[at] : at;
}

/* ending.c */
/* Names the call, the PE and the cause, and ends the job. */
_Noreturn void sh_die(sh_call call, const char *format, ...) SH_PRINTF(2);
/* The same after an operation has failed; but quietly if another PE has ended the job. */
_Noreturn void sh_fail(sh_call call, weft_team *team);
_Noreturn void sh_exit_all(int status, const char *why);
void sh_complain(sh_call call, const char *format, ...) SH_PRINTF(2);
void sh_debug(const char *format, ...) SH_PRINTF(1);
/* Whether this thread is ending the process. If another is, this one goes no further. */
bool sh_is_ending(void);
/* For a thread in `exit`: gives it the status of another that is ending the process. */
void sh_join_ending(void);
void sh_check_running(sh_call call);
/* Ends this process as the PE did that has ended the job, if one has. */
void sh_follow(void);
bool sh_start_thread(pthread_t *thread, void *(*run)(void *));

static inline void sh_must(sh_call call, weft_status status)
{
    if (SH_UNLIKELY(status != WEFT_OK))
        sh_fail(call, sh.team);
}

/* job.c */
/* Whether the process is ending, or is a forked child. Its destructors and exit handlers may then
 * free and destroy things, which does nothing. */
bool sh_is_past_the_end(void);

/* watch.c */
bool sh_watch_start(void);
void sh_watch_stop(void);
/* For a PE that exits without shmem_finalize: the others are likely to be waiting for it. */
void sh_watch_closely(void);

/* threads.c */
/* Of the program's threads. One that only another could wake is not awake. */
typedef struct sh_census {
    int alive, awake;
} sh_census;

sh_census sh_count_threads(void);
/* In the whole process. False if that is not known. */
bool sh_is_only_thread(void);

/* variables.c */
/* False, with a complaint, if SHMEM_SYMMETRIC_SIZE is bad. `*bytes` is 0 if it is not set. */
bool sh_read_variables(sh_call call, size_t *bytes);
void sh_print_variables(size_t heap_bytes);

/* glossary.c */
/* `windows` are ids: of the heap, the globals and the work window; or of the device heap. */
void sh_teach(weft_team *team, const uint64_t *windows, int count);

/* mapping.c */
/* Fills in the base and the size of the program's segments, which other processes can then map if
 * that could be arranged. Returns what tells one program's from another's. */
uint64_t sh_map_globals(sh_segment *segments);
bool sh_is_constant(const void *address, size_t bytes);
/* Null if there is no room. The base is aligned to sh_heap_alignment(bytes). */
char *sh_map_heap(size_t bytes);
size_t sh_heap_alignment(size_t bytes);
/* Gives whole pages back, which then read as zero; or returns false. */
bool sh_punch_heap(const char *start, size_t bytes);
void sh_unmap_heap(void);

/* places.c */
/* False unless all of the range is in one segment. */
static inline bool sh_find(const void *address, size_t bytes, sh_place *place)
{
    for (const sh_segment *segment = sh.segments; segment < sh.segments + SH_SEGMENTS; segment++) {
        size_t offset = (uintptr_t)address - (uintptr_t)segment->base;
        size_t limit = atomic_load_explicit(&segment->bytes, memory_order_relaxed);
        if (offset < limit) {
            *place = (sh_place){segment, offset};
            return bytes <= limit - offset;
        }
    }
    return false;
}

/* These end the job unless the range is symmetric. `what` names the argument. */
sh_place sh_target(sh_call call, const char *what, const void *address, size_t bytes);
/* It may also be constant. */
sh_place sh_source(sh_call call, const char *what, const void *address, size_t bytes);
/* It must also be aligned to `width`. */
sh_place sh_words(sh_call call, const char *what, const void *address, size_t count, size_t width);
/* Checks all of a strided array, and gives the place of its first element. */
sh_place sh_strided(sh_call call, const char *what, const void *address, ptrdiff_t stride,
                    size_t count, size_t width, bool writes);
void sh_need(sh_call call, const char *what, const void *pointer);

static inline sh_place sh_further(sh_place place, uint64_t bytes)
{
    place.offset += bytes;
    return place;
}

static inline weft_ref sh_ref(sh_place place)
{
    return weft_at(place.segment->view, place.offset);
}

/* Null unless loads and stores reach it. */
static inline char *sh_pointer(sh_place place, int pe)
{
    if (!place.segment)
        return (char *)place.offset;
    char *copy = place.segment->copies[pe];
    return copy ? copy + place.offset : NULL;
}

/* arena.c */
/* Blocks in a range of offsets. Every PE makes the same calls, and gets the same answers. */
typedef struct sh_arena {
    struct sh_gap *gaps; /* in order */
    size_t gap_count, gap_room;
    void *blocks; /* a tree */
    size_t grain;
} sh_arena;

#define SH_NO_ROOM SIZE_MAX
void sh_arena_open(sh_call call, sh_arena *arena, size_t bytes, size_t grain);
void sh_arena_close(sh_arena *arena);
size_t sh_arena_take(sh_call call, sh_arena *arena, size_t bytes, size_t alignment);
/* 0 unless a block starts there. */
size_t sh_arena_size(const sh_arena *arena, size_t offset);
/* In place, if it can. A size of 0 frees the block. */
bool sh_arena_resize(sh_call call, sh_arena *arena, size_t offset, size_t bytes);

/* heap.c */
void sh_heap_open(sh_call call, size_t bytes);
void sh_heap_close(void);

/* contexts.c */
/* Where a call on a context goes. */
typedef struct sh_way {
    sh_lane *lane;
    int pe; /* in the world */
} sh_way;

sh_way sh_way_to(sh_call call, shmem_ctx_t ctx, int pe);
sh_lane *sh_lane_of(sh_call call, shmem_ctx_t ctx);
/* Of one team, or of all for SHMEM_TEAM_INVALID. */
void sh_destroy_contexts(sh_call call, shmem_team_t team);

/* teams.c */
#define SH_MOST_TEAMS 1024U
/* Active sets share these by their pSync. It is prime, since arrays of those have any stride. */
#define SH_SET_DESKS 251U
bool sh_teams_open(void);
void sh_teams_close(void);
const sh_group *sh_group_of(sh_call call, shmem_team_t team);
sh_group sh_active_set(sh_call call, int start, int log_stride, int size, const long *sync);

/* lanes.c: these take checked arguments. Without `blocks`, the buffer is in use until a flush. */
void sh_put(sh_call call, sh_way way, sh_place to, const void *from, size_t bytes,
            weft_signal signal, bool blocks);
void sh_get(sh_call call, sh_way way, void *to, sh_place from, size_t bytes, bool blocks);
void sh_put_strided(sh_call call, sh_way way, sh_place to, const char *from, ptrdiff_t to_stride,
                    ptrdiff_t from_stride, size_t count, size_t width);
void sh_flush(sh_call call, sh_lane *lane);
void sh_quiet(sh_call call, sh_lane *lane);
void sh_fence(sh_call call, sh_lane *lane);
/* By proxy a fence takes a round trip, and most are followed only by a flag. So it is put off, and
 * a flag of 8 bytes goes as a strong signal in its place. Every other operation settles it first.
 */
void sh_settle(sh_call call, sh_lane *lane);

static inline bool sh_owes_fence(const sh_lane *lane)
{
    return SH_UNLIKELY(lane->fences != lane->settled);
}

static inline weft_channel sh_channel_of(sh_call call, sh_lane *lane)
{
    if (sh_owes_fence(lane))
        sh_settle(call, lane);
    return lane->channel;
}

/* One access where it can be, since another PE may be waiting for the value. */
static inline void sh_copy(void *to, const void *from, size_t bytes)
{
    if (bytes == 8)
        memcpy(to, from, 8);
    else if (bytes == 4)
        memcpy(to, from, 4);
    else if (bytes == 2)
        memcpy(to, from, 2);
    else if (bytes == 1)
        memcpy(to, from, 1);
    else
        memmove(to, from, bytes);
}

/* atomics.c */
/* Beside weft_atomic. */
#define SH_COMPARE_SWAP (WEFT_SWAP + 1)
/* `old` may be null. */
void sh_update(sh_call call, sh_way way, sh_place word, size_t width, int op, uint64_t expected,
               uint64_t value, uint64_t *old);

/* waits.c */
/* Waits until one of these bits is set in this PE's word, and returns the word. */
uint32_t sh_await_bits(sh_call call, sh_place word, uint32_t bits);

/* device.c */
/* Ends the job if a kernel's call has failed. Returns whether there is a device heap. */
bool sh_device_check(void);
void sh_device_abort(const char *why);
/* After a barrier. */
void sh_device_close(void);

#endif
