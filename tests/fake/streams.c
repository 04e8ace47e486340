/* Streams, each a thread with a queue, and the work that goes into them. */
#include "inside.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#define PARAMETER_ALIGNMENT 16

typedef struct work {
    struct work *next;
    uint64_t ticket;
    void (*run)(struct work *);
    void *to;
    const void *from;
    size_t bytes;
    uint64_t value;
    const fake_kernel *kernel;
    fake_dim grid;
    _Alignas(PARAMETER_ALIGNMENT) char staged[]; /* a pageable source, or a kernel's parameters */
} work;

typedef struct fk_stream {
    struct fk_stream *next;
    fk_context *context;
    uint64_t serial;
    pthread_t thread;
    pthread_cond_t wake;
    work *first, *last; /* the first stays while it runs */
    bool blocking, is_default, destroyed, detached, ended;
} fk_stream;

typedef struct fk_module {
    struct fk_module *next;
    fk_context *context;
    size_t count;
    const fake_kernel *kernels[]; /* a function's handle is the address of one of these */
} fk_module;

static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static uint64_t tickets;
static _Atomic int lag;
static _Thread_local int running_on = -1;
static _Thread_local fake_block block = {.grid = {1, 1, 1}};

void fake_lag(int milliseconds)
{
    lag = milliseconds;
}

int fk_running_on(void)
{
    return running_on;
}

const fake_block *fake_this_block(void)
{
    return &block;
}

void fake_saw(uint64_t at, bool acquired)
{
    if (fk_hip_saw)
        fk_hip_saw(at, acquired);
}

/* The default stream and the blocking streams of its context wait for each other's earlier work. */
static bool is_held_up(const fk_stream *stream)
{
    for (const fk_stream *other = fk_me.streams; other && stream->blocking; other = other->next)
        if (other->context == stream->context && other->blocking &&
            (other->is_default || stream->is_default) && other->first &&
            other->first->ticket < stream->first->ticket)
            return true;
    return false;
}

static void forget(fk_stream *stream)
{
    fk_stream **link = &fk_me.streams;
    while (*link != stream)
        link = &(*link)->next;
    *link = stream->next;
    pthread_cond_destroy(&stream->wake);
    free(stream);
}

static void *serve(void *argument)
{
    fk_stream *stream = argument;
    FK_LOCK();
    running_on = stream->context->gpu;
    while (stream->first || !stream->destroyed) {
        work *next = stream->first;
        if (!next || is_held_up(stream)) {
            fk_wait(next ? &progress : &stream->wake);
            continue;
        }
        fk_unlock(NULL);
        if (lag)
            nanosleep(&(struct timespec){lag / 1000, lag % 1000 * 1000000L}, NULL);
        next->run(next);
        fk_lock();
        stream->first = next->next;
        free(next);
        pthread_cond_broadcast(&progress);
    }
    stream->ended = true;
    if (stream->detached)
        forget(stream);
    pthread_cond_broadcast(&progress);
    return NULL;
}

static fk_stream *make_stream(bool blocking)
{
    fk_stream *stream = fk_new(sizeof *stream);
    *stream = (fk_stream){.next = fk_me.streams,
                          .context = fk_current(),
                          .serial = ++fk->serials,
                          .blocking = blocking};
    pthread_cond_init(&stream->wake, NULL);
    if (pthread_create(&stream->thread, NULL, serve, stream) != 0)
        fk_die("cannot start a stream's thread");
    return fk_me.streams = stream;
}

/* A stream that still has work cleans up after itself. */
static void destroy(fk_stream *stream)
{
    stream->destroyed = true;
    stream->detached = stream->first;
    if (stream->detached) {
        pthread_detach(stream->thread);
        return;
    }
    pthread_cond_signal(&stream->wake);
    while (!stream->ended)
        fk_wait(&progress);
    pthread_join(stream->thread, NULL);
    forget(stream);
}

void fk_end_streams_of(fk_context *context)
{
    for (fk_module **link = &fk_me.modules; *link;) {
        fk_module *module = *link;
        if (module->context == context) {
            *link = module->next;
            free(module);
        } else {
            link = &module->next;
        }
    }
    context->default_stream = NULL;
    /* Destroying lets go of the lock, and another thread may start the context again. */
    uint64_t last = fk->serials;
    for (fk_stream *stream = fk_me.streams; stream;) {
        if (stream->context == context && !stream->destroyed && stream->serial <= last) {
            destroy(stream);
            stream = fk_me.streams;
        } else {
            stream = stream->next;
        }
    }
}

/* Either of the two may be null, for any. */
static void await(const fk_context *context, const fk_stream *only)
{
    uint64_t last = tickets;
    for (const fk_stream *stream = fk_me.streams; stream;) {
        if ((!context || stream->context == context) && (!only || stream == only) &&
            stream->first && stream->first->ticket <= last) {
            fk_wait(&progress);
            stream = fk_me.streams;
        } else {
            stream = stream->next;
        }
    }
}

void fk_drain(const fk_context *context)
{
    await(context, NULL);
}

/* 0, 1 and 2 are the driver's names for default streams. */
static int find_stream(void *handle, fk_stream **found)
{
    if ((uintptr_t)handle <= 2) {
        fk_context *context = fk_current();
        FK_NEED(context && context->references, CU_INVALID_CONTEXT);
        if (!context->default_stream)
            (context->default_stream = make_stream(true))->is_default = true;
        *found = context->default_stream;
        return 0;
    }
    for (*found = fk_me.streams; *found; *found = (*found)->next)
        if (*found == handle && !(*found)->destroyed)
            return 0;
    fk_violate("%p is not a stream, or has been destroyed", handle);
    return CU_INVALID_HANDLE;
}

int cuStreamCreate(void **stream, unsigned flags)
{
    FK_CALL(cuStreamCreate, FK_CONTEXT);
    FK_NEED(stream && flags <= CU_NON_BLOCKING, CU_INVALID_VALUE);
    *stream = make_stream(!flags);
    FK_CENSUS.streams++;
    return 0;
}

int cuStreamDestroy(void *handle)
{
    FK_CALL(cuStreamDestroy, FK_RELEASES);
    fk_stream *stream;
    FK_NEED((uintptr_t)handle > 2, CU_INVALID_HANDLE);
    FK_TRY(find_stream(handle, &stream));
    FK_CENSUS.streams--;
    destroy(stream);
    return 0;
}

int cuStreamQuery(void *handle)
{
    FK_CALL(cuStreamQuery, 0);
    fk_stream *stream;
    FK_TRY(find_stream(handle, &stream));
    return stream->first ? CU_NOT_READY : 0;
}

/* Its errors are those of work that has ended, so it waits even when it is made to fail. */
int cuStreamSynchronize(void *handle)
{
    static fk_function function = {.name = "cuStreamSynchronize"};
    __attribute__((cleanup(fk_leave))) const int error = fk_enter(&function);
    fk_stream *stream;
    int missing = find_stream(handle, &stream);
    if (!missing)
        await(NULL, stream);
    return error ? error : missing;
}

static work *enqueue(fk_stream *stream, work given, size_t staged)
{
    work *made = fk_new(sizeof *made + staged);
    *made = given;
    made->ticket = ++tickets;
    *(stream->first ? &stream->last->next : &stream->first) = made;
    stream->last = made;
    pthread_cond_signal(&stream->wake);
    return made;
}

/* Aligned words go whole: the host reads signals and statistics while kernels update them. */
static void run_copy(work *copy)
{
    if (copy->bytes > FK_GPU_PAGE ||
        ((uintptr_t)copy->to | (uintptr_t)copy->from | copy->bytes) % 8) {
        memmove(copy->to, copy->from, copy->bytes);
        return;
    }
    for (size_t i = 0; i < copy->bytes / 8; i++)
        __atomic_store_n((uint64_t *)copy->to + i,
                         __atomic_load_n((const uint64_t *)copy->from + i, __ATOMIC_ACQUIRE),
                         __ATOMIC_RELEASE);
}

/* Null without the thread sanitizer. */
__attribute__((weak)) void __tsan_write_range(void *start, size_t bytes);
__attribute__((weak)) void AnnotateIgnoreReadsBegin(const char *file, int line);
__attribute__((weak)) void AnnotateIgnoreReadsEnd(const char *file, int line);

/* The checker reads more than it uses, also bytes that a kernel is writing. So the sanitizer is
 * shown only this copy's writes. */
static void run_snapshot(work *copy)
{
    __tsan_write_range(copy->to, copy->bytes);
    AnnotateIgnoreReadsBegin(__FILE__, __LINE__);
    run_copy(copy);
    AnnotateIgnoreReadsEnd(__FILE__, __LINE__);
}

/* Pageable memory is read before the call returns, and written before it returns. */
static int copy(void *to, const void *from, size_t bytes, void *handle, bool to_gpu, bool wait)
{
    fk_stream *stream;
    FK_TRY(find_stream(handle, &stream));
    if (!bytes)
        return 0;
    FK_NEED(to && from &&
                fk_can_copy(stream->context, (uint64_t)(to_gpu ? to : from), bytes, to_gpu),
            CU_INVALID_VALUE);
    bool pageable = !fk_area_at((uint64_t)(to_gpu ? from : to)), staged = pageable && to_gpu;
    work *made = enqueue(stream, (work){.run = run_copy, .to = to, .from = from, .bytes = bytes},
                         staged ? bytes : 0);
    if (staged)
        made->from = memcpy(made->staged, from, bytes);
    if (__tsan_write_range && !to_gpu && !pageable && getenv("WEFT_CHECK"))
        made->run = run_snapshot;
    if (wait || (pageable && !to_gpu))
        await(NULL, stream);
    return 0;
}

int cuMemcpyHtoDAsync(uint64_t to, const void *from, size_t bytes, void *stream)
{
    FK_CALL(cuMemcpyHtoDAsync, 0);
    return copy((void *)to, from, bytes, stream, true, false);
}

int cuMemcpyDtoHAsync(void *to, uint64_t from, size_t bytes, void *stream)
{
    FK_CALL(cuMemcpyDtoHAsync, 0);
    return copy(to, (const void *)from, bytes, stream, false, false);
}

int cuMemcpyDtoDAsync(uint64_t to, uint64_t from, size_t bytes, void *handle)
{
    FK_CALL(cuMemcpyDtoDAsync, 0);
    fk_stream *stream;
    FK_TRY(find_stream(handle, &stream));
    FK_NEED(fk_can_copy(stream->context, from, bytes, false), CU_INVALID_VALUE);
    return copy((void *)to, (const void *)from, bytes, handle, true, false);
}

int cuMemcpyHtoD(uint64_t to, const void *from, size_t bytes)
{
    FK_CALL(cuMemcpyHtoD, FK_CONTEXT);
    return copy((void *)to, from, bytes, NULL, true, true);
}

int cuMemcpyDtoH(void *to, uint64_t from, size_t bytes)
{
    FK_CALL(cuMemcpyDtoH, FK_CONTEXT);
    return copy(to, (const void *)from, bytes, NULL, false, true);
}

static void run_fill(work *fill)
{
    memset(fill->to, (int)fill->value, fill->bytes);
}

int cuMemsetD8Async(uint64_t to, unsigned char value, size_t bytes, void *handle)
{
    FK_CALL(cuMemsetD8Async, 0);
    fk_stream *stream;
    FK_TRY(find_stream(handle, &stream));
    FK_NEED(fk_can_copy(stream->context, to, bytes, true), CU_INVALID_VALUE);
    if (bytes)
        enqueue(stream, (work){.run = run_fill, .to = (void *)to, .bytes = bytes, .value = value},
                0);
    return 0;
}

static void run_write(work *write)
{
    __atomic_store_n((uint64_t *)write->to, write->value, __ATOMIC_RELEASE);
}

int cuStreamWriteValue64(void *handle, uint64_t to, uint64_t value, unsigned flags)
{
    FK_CALL(cuStreamWriteValue64, 0);
    fk_stream *stream;
    FK_TRY(find_stream(handle, &stream));
    FK_NEED(!fk->machine.no_stream_writes, CU_NOT_SUPPORTED);
    FK_NEED(to % 8 == 0 && !flags && fk_can_copy(stream->context, to, 8, true), CU_INVALID_VALUE);
    const fk_area *area = fk_area_at(to);
    FK_NEED(!area || area->kind != FAKE_MANAGED, CU_INVALID_VALUE);
    enqueue(stream, (work){.run = run_write, .to = (void *)to, .value = value}, 0);
    return 0;
}

int cuModuleLoadData(void **handle, const void *image)
{
    FK_CALL(cuModuleLoadData, FK_CONTEXT);
    FK_NEED(handle && image, CU_INVALID_VALUE);
    fk_drain(fk_current());
    const fake_kernel *kernels =
        strcmp(image, FAKE_IMAGE) == 0 ? ((const fake_image *)image)->kernels : fk_library_kernels;
    size_t count = 0;
    while (kernels[count].name)
        count++;
    fk_module *module = fk_new(sizeof *module + count * sizeof(void *));
    *module = (fk_module){fk_me.modules, fk_current(), count};
    for (size_t i = 0; i < count; i++)
        module->kernels[i] = &kernels[i];
    *handle = fk_me.modules = module;
    FK_CENSUS.modules++;
    return 0;
}

static int find_module(const void *handle, fk_module ***link)
{
    for (*link = &fk_me.modules; **link; *link = &(**link)->next)
        if (**link == handle)
            return 0;
    if (handle)
        fk_violate("%p is not a module, or has been unloaded", handle);
    return CU_INVALID_HANDLE;
}

int cuModuleGetFunction(void **function, void *handle, const char *name)
{
    FK_CALL(cuModuleGetFunction, 0);
    fk_module **link;
    FK_NEED(function && name, CU_INVALID_VALUE);
    FK_TRY(find_module(handle, &link));
    for (size_t i = 0; i < (*link)->count; i++)
        if (strcmp((*link)->kernels[i]->name, name) == 0) {
            *function = &(*link)->kernels[i];
            return 0;
        }
    return CU_NOT_FOUND;
}

int cuModuleUnload(void *handle)
{
    FK_CALL(cuModuleUnload, FK_RELEASES);
    fk_module **link;
    FK_TRY(find_module(handle, &link));
    fk_drain((*link)->context);
    FK_TRY(find_module(handle, &link));
    *link = (*link)->next;
    free(handle);
    FK_CENSUS.modules--;
    return 0;
}

/* Returns the bytes that they take. */
static size_t lay_out(const fake_kernel *kernel, char *staged, void **parameters)
{
    size_t at = 0;
    for (size_t i = 0; i < FK_COUNT(kernel->sizes) && kernel->sizes[i]; i++) {
        if (staged)
            parameters[i] = staged + at;
        at += fk_round_up(kernel->sizes[i], PARAMETER_ALIGNMENT);
    }
    return at;
}

static void run_kernel(work *launch)
{
    void *parameters[FK_COUNT(launch->kernel->sizes)];
    lay_out(launch->kernel, launch->staged, parameters);
    block.grid = launch->grid;
    for (block.at.z = 0; block.at.z < block.grid.z; block.at.z++)
        for (block.at.y = 0; block.at.y < block.grid.y; block.at.y++)
            for (block.at.x = 0; block.at.x < block.grid.x; block.at.x++)
                launch->kernel->run(parameters);
}

static const fake_kernel *kernel_of(const void *function, const fk_context *context)
{
    for (const fk_module *module = fk_me.modules; module; module = module->next)
        for (size_t i = 0; module->context == context && i < module->count; i++)
            if (function == &module->kernels[i])
                return module->kernels[i];
    return NULL;
}

int cuLaunchKernel(void *function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                   unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared,
                   void *handle, void **parameters, void **extra)
{
    FK_CALL(cuLaunchKernel, 0);
    fk_stream *stream;
    FK_TRY(find_stream(handle, &stream));
    const fake_kernel *kernel = kernel_of(function, stream->context);
    FK_NEED(kernel, CU_INVALID_HANDLE);
    uint64_t threads = (uint64_t)threads_x * threads_y * threads_z;
    FK_NEED(blocks_x && blocks_y && blocks_z && blocks_x <= INT32_MAX && blocks_y <= UINT16_MAX &&
                blocks_z <= UINT16_MAX && threads && threads <= 1024 && shared <= 48 << 10 &&
                !extra && (parameters || !kernel->sizes[0]),
            CU_INVALID_VALUE);
    work *made = enqueue(
        stream, (work){.run = run_kernel, .kernel = kernel, .grid = {blocks_x, blocks_y, blocks_z}},
        lay_out(kernel, NULL, NULL));
    void *copies[FK_COUNT(kernel->sizes)] = {0};
    lay_out(kernel, made->staged, copies);
    for (size_t i = 0; i < FK_COUNT(copies) && copies[i]; i++)
        memcpy(copies[i], parameters[i], kernel->sizes[i]);
    return 0;
}
