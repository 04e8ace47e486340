/* The device heap. It has a Weft team of its own, since a rank chooses its GPU as it joins. */
#include "meeting.h"

#include <shmemx.h>
#include <time.h>

#define GRAIN 256
/* Ending a process while its kernel runs can fault an MPS server. Waits see an abort far sooner. */
#define NANOSECONDS_FOR_KERNELS 50000000L

#define CALL(name) ((sh_call){"(" #name ")", __builtin_return_address(0)})

/* Keeps the watching thread from a team that is being left. That thread may end the job with it. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static _Atomic(weft_team *) team;
static shmemx_ctx_t first;
static sh_arena arena;

bool sh_device_check(void)
{
    pthread_mutex_lock(&lock);
    weft_team *it = team;
    if (it && weft_team_status(it, NULL) != WEFT_OK)
        sh_fail((sh_call){"(the device heap)", NULL}, it);
    pthread_mutex_unlock(&lock);
    return it != NULL;
}

void sh_device_abort(const char *why)
{
    weft_team *it = team;
    if (it && weft_team_abort(it, why) == WEFT_OK)
        nanosleep(&(struct timespec){0, NANOSECONDS_FOR_KERNELS}, NULL);
}

static weft_status furnish(weft_team *joined, size_t bytes, int contexts, bool on_gpu)
{
    const weft_memory memory = on_gpu ? WEFT_MEMORY_GPU : WEFT_MEMORY_HOST;
    const weft_channels_options options = {.channels = (uint32_t)contexts,
                                           .signals = 1,
                                           .counters = 1,
                                           .barriers = 1,
                                           .memory = memory};
    weft_window *window;
    weft_channels *channels;
    weft_window_info info = {0};
    weft_status status =
        weft_window_alloc(joined, bytes, &(weft_window_options){.memory = memory}, &window);
    if (status == WEFT_OK)
        status = weft_channels_create(joined, &options, &channels);
    if (status != WEFT_OK)
        return status;
    first = (shmemx_ctx_t){.base = (uintptr_t)weft_window_pointer(window, sh.me), .bytes = bytes};
    weft_window_query(window, &info);
    sh_teach(joined, &info.id, 1);
    status = weft_window_view(window, WEFT_SIDE_DEFAULT, &first.heap);
    return status == WEFT_OK ? weft_channels_get(channels, 0, WEFT_SIDE_DEFAULT, &first.channel)
                             : status;
}

int shmemx_heap_create(int device, size_t size, int contexts)
{
    const sh_call call = CALL(shmemx_heap_create);
    const bool on_gpu = device != SHMEMX_CPU;
    sh_check_running(call);
    if (team)
        sh_die(call, "there is a device heap already");
    if (device < SHMEMX_CPU || !size || contexts < 1)
        sh_die(
            call,
            "`device` is %d, `size` is %zu and `contexts` is %d; they start at SHMEMX_CPU, 1 and 1",
            device, size, contexts);
    sh_barrier(call, SH_DEVICE_HEAP,
               SH_TERMS(sh_number("size", size), sh_signed("contexts", contexts),
                        sh_number("device != SHMEMX_CPU", on_gpu)));
    const size_t bytes = sh_round_up(sh_least(size, SIZE_MAX - GRAIN), GRAIN);
    weft_team *joined;
    weft_status status = weft_team_join(
        &(weft_team_options){.gpu = on_gpu ? WEFT_GPU(device) : WEFT_GPU_NONE}, &joined);
    if (status == WEFT_OK && (status = furnish(joined, bytes, contexts, on_gpu)) != WEFT_OK)
        weft_team_leave(joined);
    if (status != WEFT_OK) {
        sh_debug("%s", weft_last_error());
        return (int)status;
    }
    sh_arena_open(call, &arena, bytes, GRAIN);
    team = joined;
    return 0;
}

void sh_device_close(void)
{
    weft_team *it = team;
    if (!it)
        return;
    pthread_mutex_lock(&lock);
    team = NULL;
    pthread_mutex_unlock(&lock);
    weft_team_leave(it);
    sh_arena_close(&arena);
}

static void check_heap(sh_call call)
{
    sh_check_running(call);
    if (!sh_device_check())
        sh_die(call, "there is no device heap; call shmemx_heap_create first");
}

void shmemx_heap_destroy(void)
{
    const sh_call call = CALL(shmemx_heap_destroy);
    if (sh_is_past_the_end())
        return;
    check_heap(call);
    sh_barrier(call, SH_DEVICE_END, SH_TERMS({0}));
    sh_device_close();
}

void *shmemx_malloc(size_t size)
{
    const sh_call call = CALL(shmemx_malloc);
    check_heap(call);
    if (!size)
        return NULL;
    const size_t offset = sh_arena_take(call, &arena, size, GRAIN);
    sh_barrier(call, SH_DEVICE_ALLOCATION, SH_TERMS(sh_number("size", size)));
    return offset == SH_NO_ROOM ? NULL : (void *)(first.base + offset);
}

void shmemx_free(void *ptr)
{
    const sh_call call = CALL(shmemx_free);
    if (!ptr || sh_is_past_the_end())
        return;
    check_heap(call);
    const size_t offset = (uintptr_t)ptr - first.base;
    if (!sh_arena_size(&arena, offset))
        sh_die(call, "`ptr` is %p, which is no block of the device heap, or has been freed already",
               ptr);
    sh_barrier(call, SH_DEVICE_FREEING, SH_TERMS(sh_number("ptr - the heap's base", offset)));
    sh_arena_resize(call, &arena, offset, 0);
}

shmemx_ctx_t shmemx_ctx_get(void)
{
    check_heap(CALL(shmemx_ctx_get));
    return first;
}

weft_team *shmemx_heap_team(void)
{
    check_heap(CALL(shmemx_heap_team));
    return team;
}
