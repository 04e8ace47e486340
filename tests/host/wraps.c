#include "wraps.h"

#include "harness.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define AS_ENTRY(name, error) {#name, error},
static const struct {
    const char *name;
    int error;
} calls[] = {WRAPPED_CALLS(AS_ENTRY)};

static _Thread_local struct {
    wrapped_call call;
    int countdown;
    bool exits, sprung;
} trap;

static _Atomic long mapped_bytes, heap_blocks;
static _Thread_local bool for_good;
_Thread_local _Atomic bool *listening;

const char *call_name(wrapped_call call)
{
    return calls[call].name;
}

void trap_set(wrapped_call call, int nth, bool exits)
{
    trap.call = call;
    trap.countdown = nth;
    trap.exits = exits;
    trap.sprung = false;
}

bool trap_clear(void)
{
    bool sprung = trap.sprung;
    trap_set(CALLS, 0, false);
    return sprung;
}

void vanish(void)
{
    for (;;)
        syscall(SYS_exit_group, 0);
}

static bool fails(wrapped_call call)
{
    if (call != trap.call || trap.countdown == 0 || --trap.countdown > 0)
        return false;
    if (trap.exits)
        vanish();
    trap.sprung = true;
    errno = calls[call].error;
    return true;
}

/* Relaxed, so that counting hides no race from the thread sanitizer. */
static void tally(_Atomic long *count, long change)
{
    atomic_fetch_add_explicit(count, change, memory_order_relaxed);
}

static void *counted(void *block)
{
    tally(&heap_blocks, block && !for_good);
    return block;
}

static long whole_pages(size_t bytes)
{
    long page = sysconf(_SC_PAGESIZE);
    return ((long)bytes + page - 1) / page * page;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists. */
#define WRAP(type, name, parameters) \
    type __real_##name parameters;   \
    type __wrap_##name parameters

#define FAILING(type, name, failure, parameters, arguments)            \
    WRAP(type, name, parameters)                                       \
    {                                                                  \
        return fails(CALL_##name) ? failure : __real_##name arguments; \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
FAILING(int, accept4, -1, (int fd, void *from, void *size, int flags), (fd, from, size, flags))
FAILING(int, bind, -1, (int fd, const void *at, socklen_t size), (fd, at, size))
FAILING(int, connect, -1, (int fd, const void *to, socklen_t size), (fd, to, size))
FAILING(int, fallocate, -1, (int fd, int mode, off_t at, off_t bytes), (fd, mode, at, bytes))
FAILING(FILE *, fopen, NULL, (const char *path, const char *mode), (path, mode))
FAILING(int, ftruncate, -1, (int fd, off_t bytes), (fd, bytes))
FAILING(ssize_t, getrandom, -1, (void *to, size_t bytes, unsigned flags), (to, bytes, flags))
FAILING(int, memfd_create, -1, (const char *name, unsigned flags), (name, flags))
FAILING(DIR *, opendir, NULL, (const char *path), (path))
FAILING(int, pthread_create, errno, (void *id, void *how, void *(*run)(void *), void *argument),
        (id, how, run, argument))
FAILING(ssize_t, recvmsg, -1, (int fd, void *header, int flags), (fd, header, flags))
FAILING(ssize_t, sendmsg, -1, (int fd, const void *header, int flags), (fd, header, flags))
FAILING(int, socket, -1, (int domain, int type, int protocol), (domain, type, protocol))

WRAP(int, listen, (int fd, int backlog))
/* clang-format on */
{
    int result = fails(CALL_listen) ? -1 : __real_listen(fd, backlog);
    if (listening && result == 0)
        *listening = true;
    return result;
}

WRAP(void *, malloc, (size_t bytes))
{
    return fails(CALL_malloc) ? NULL : counted(__real_malloc(bytes));
}

WRAP(void *, calloc, (size_t count, size_t bytes))
{
    return fails(CALL_calloc) ? NULL : counted(__real_calloc(count, bytes));
}

WRAP(void *, aligned_alloc, (size_t alignment, size_t bytes))
{
    return fails(CALL_aligned_alloc) ? NULL : counted(__real_aligned_alloc(alignment, bytes));
}

WRAP(void *, realloc, (void *old, size_t bytes))
{
    if (fails(CALL_realloc))
        return NULL;
    return old ? __real_realloc(old, bytes) : counted(__real_realloc(old, bytes));
}

WRAP(void, free, (void *block))
{
    tally(&heap_blocks, -(block != NULL));
    __real_free(block);
}

/* The copy of the environment that this makes stays for good. A build may have no network. */
__attribute__((weak)) WRAP(weft_status, wf_fabric_enter, (void))
{
    for_good = true;
    weft_status status = __real_wf_fabric_enter();
    for_good = false;
    return status;
}

/* It allocates inside libc. An optimising build calls it by this name. */
WRAP(ssize_t, __getdelim, (char **line, size_t *room, int end, FILE *file))
{
    if (fails(CALL_getline))
        return -1;
    bool had = *line != NULL;
    ssize_t length = __real___getdelim(line, room, end, file);
    tally(&heap_blocks, !had && *line);
    return length;
}

WRAP(ssize_t, getline, (char **line, size_t *room, FILE *file))
{
    return __wrap___getdelim(line, room, '\n', file);
}

WRAP(void *, mmap, (void *at, size_t bytes, int protection, int flags, int fd, off_t offset))
{
    void *base =
        fails(CALL_mmap) ? MAP_FAILED : __real_mmap(at, bytes, protection, flags, fd, offset);
    if (base != MAP_FAILED && !(flags & MAP_FIXED))
        tally(&mapped_bytes, whole_pages(bytes));
    return base;
}

WRAP(int, munmap, (void *base, size_t bytes))
{
    tally(&mapped_bytes, -whole_pages(bytes));
    return __real_munmap(base, bytes);
}

census take_census(void)
{
    census now = {0, mapped_bytes, heap_blocks};
    DIR *open_files = __real_opendir("/proc/self/fd");
    CHECK(open_files);
    while (readdir(open_files))
        now.descriptors++;
    closedir(open_files);
    return now;
}
