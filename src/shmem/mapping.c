/* The memory behind symmetric objects. The heap and the program's own variables are mappings of
 * files, so that other PEs can map them too. A forked child gets private copies. */
#include "inside.h"

#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define FRESH (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)
/* Out of the way of programs that count on the low ones. */
#define LEAST_DESCRIPTOR 100
#define MOST_ALIGNMENT ((size_t)1 << 30)
#define MOST_HEAP_TO_COPY (1024 * SH_MIB)
#define MOST_CONSTANTS 8

typedef struct range {
    char *base;
    size_t bytes;
} range;

typedef struct mapping {
    char *base;
    size_t bytes;
    size_t loaded; /* beyond this, a page that was never touched is zero */
    int fd;
    ino_t file; /* 0 while the memory is private */
    char *snapshot;
} mapping;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mapping mappings[SH_SEGMENTS];
static range constants[MOST_CONSTANTS];
static uint64_t layout;
static size_t page;
static sigset_t mask_of_forker;

static sigset_t block_signals(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

static void note_writable(mapping **last, uintptr_t start, uintptr_t loaded, uintptr_t end)
{
    start -= start % page;
    if (*last == mappings || (uintptr_t)(*last)->base + (*last)->bytes < start) {
        if (*last == mappings + SH_SEGMENTS - 1)
            return;
        (++*last)->base = (char *)start;
    }
    start = (uintptr_t)(*last)->base;
    (*last)->bytes = sh_round_up(end, page) - start;
    (*last)->loaded = loaded > start ? loaded - start : 0;
}

/* The first module is the program. */
static int find_segments(struct dl_phdr_info *program, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    const ElfW(Phdr) *first = program->dlpi_phdr, *after = first + program->dlpi_phnum;
    uintptr_t frozen = 0, frozen_end = 0;
    range *constant = constants;
    for (const ElfW(Phdr) *part = first; part < after; part++) {
        uintptr_t start = program->dlpi_addr + part->p_vaddr;
        bool is_frozen = part->p_type == PT_GNU_RELRO;
        if (is_frozen) {
            frozen = start;
            frozen_end = start + part->p_memsz;
        }
        if ((is_frozen || (part->p_type == PT_LOAD && !(part->p_flags & PF_W))) &&
            constant < constants + MOST_CONSTANTS)
            *constant++ = (range){(char *)start, part->p_memsz};
    }
    mapping *last = mappings;
    for (const ElfW(Phdr) *part = first; part < after; part++) {
        if (part->p_type != PT_LOAD || !(part->p_flags & PF_W))
            continue;
        uintptr_t start = program->dlpi_addr + part->p_vaddr, end = start + part->p_memsz;
        uintptr_t loaded = start + part->p_filesz;
        start = start >= frozen && start < frozen_end ? frozen_end : start;
        if (start < end)
            note_writable(&last, start, loaded, end);
        layout = (layout * 31 + part->p_vaddr) * 0x9e3779b97f4a7c15U + part->p_memsz;
    }
    return 1;
}

/* Leaves `to` untouched where it can stay zero. A sanitizer would take the gaps between variables
 * for overruns, so this is no memcpy. */
__attribute__((no_sanitize("address", "thread"))) static void copy_pages(char *to, const char *from,
                                                                         size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof(uint64_t); i++) {
        uint64_t word = ((const volatile uint64_t *)from)[i];
        if (word)
            ((volatile uint64_t *)to)[i] = word;
    }
}

/* Reading gigabytes of untouched variables would take seconds. */
static void copy_touched(char *to, const mapping *it)
{
    enum {
        AT_ONCE = 512,
        PRESENT_OR_SWAPPED = 62
    };
    const size_t pages = it->bytes / page;
    copy_pages(to, it->base, page);
    int map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    uint64_t entries[AT_ONCE];
    bool known = map >= 0;
    for (size_t i = 0; i < pages; i++) {
        if (known && i % AT_ONCE == 0) {
            size_t bytes = sh_least(pages - i, AT_ONCE) * sizeof *entries;
            off_t at = (off_t)(((uintptr_t)it->base / page + i) * sizeof *entries);
            /* A sandbox may say that no page is there, not even the one that was just read. */
            known = pread(map, entries, bytes, at) == (ssize_t)bytes &&
                    (i || *entries >> PRESENT_OR_SWAPPED);
        }
        if (!known || i * page < it->loaded || entries[i % AT_ONCE] >> PRESENT_OR_SWAPPED)
            copy_pages(to + i * page, it->base + i * page, page);
    }
    if (map >= 0)
        close(map);
}

/* The program may have closed it. */
static bool has_file(const mapping *it, struct stat *file)
{
    return it->file && fstat(it->fd, file) == 0 && S_ISREG(file->st_mode) &&
           file->st_ino == it->file;
}

static void forget_file(mapping *it)
{
    struct stat file;
    if (has_file(it, &file))
        close(it->fd);
    it->file = 0;
}

/* Returns a descriptor, or -1. */
static int make_file(const char *name, size_t bytes, ino_t *number)
{
    /* Growing a file past this limit would raise SIGXFSZ. */
    struct rlimit limit;
    bool allowed = getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur;
    int low = allowed ? memfd_create(name, MFD_CLOEXEC) : -1;
    int fd = low < 0 ? -1 : fcntl(low, F_DUPFD_CLOEXEC, LEAST_DESCRIPTOR);
    if (fd >= 0)
        close(low);
    fd = fd < 0 ? low : fd;
    struct stat file;
    if (fd >= 0 && ftruncate(fd, (off_t)bytes) == 0 && fstat(fd, &file) == 0) {
        *number = file.st_ino;
        return fd;
    }
    if (fd >= 0)
        close(fd);
    return -1;
}

static bool move(char *from, const mapping *to)
{
    return mremap(from, to->bytes, to->bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to->base) !=
           MAP_FAILED;
}

/* If this fails, the variables stay as they are, and other PEs reach them by proxy. */
static void share(mapping *it)
{
    ino_t file;
    int fd = make_file("shmem-globals", it->bytes, &file);
    if (fd < 0)
        return;
    char *copy = mmap(NULL, it->bytes, READ_WRITE, MAP_SHARED, fd, 0);
    if (copy != MAP_FAILED) {
        copy_touched(copy, it);
        if (move(copy, it)) {
            it->fd = fd;
            it->file = file;
            it->loaded = it->bytes;
            return;
        }
        munmap(copy, it->bytes);
    }
    close(fd);
}

/* A store between the copy and the move would be lost, so no handler and no other thread may run.
 * Even a library's would do harm: its variables are the program's if the program names them. */
static void share_globals(void)
{
    struct stat file;
    const sigset_t before = block_signals();
    for (mapping *it = mappings + 1; it < mappings + SH_SEGMENTS; it++) {
        if (!it->bytes || has_file(it, &file))
            continue;
        if (sh_is_only_thread())
            share(it);
        else
            sh_debug("the variables cannot move to shared pages, since another thread runs; link "
                     "libweft-shmem after every library that starts one, and leave its "
                     "descriptors open");
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* A large heap is not worth it for a child that is likely to exec. */
static void take_snapshot(mapping *it)
{
    struct stat file;
    const bool is_heap = it == mappings, is_open = has_file(it, &file);
    it->snapshot = MAP_FAILED;
    if (!it->file || (is_heap && is_open && (size_t)file.st_blocks * 512 > MOST_HEAP_TO_COPY) ||
        (it->snapshot = mmap(NULL, it->bytes, READ_WRITE, FRESH, -1, 0)) == MAP_FAILED)
        return;
    if (!is_open)
        copy_pages(it->snapshot, it->base, is_heap ? sh.segments->bytes : it->bytes);
    /* Reading a hole would fill it. */
    for (off_t start, end = 0; is_open && (start = lseek(it->fd, end, SEEK_DATA)) >= 0 &&
                               (end = lseek(it->fd, start, SEEK_HOLE)) > start;)
        copy_pages(it->snapshot + start, it->base + start, (size_t)(end - start));
}

/* Until the child has its own pages, a signal's handler there would write to the parent's. */
static void before_fork(void)
{
    const sigset_t before = block_signals();
    pthread_mutex_lock(&lock);
    mask_of_forker = before;
    for (mapping *it = mappings; it < mappings + SH_SEGMENTS; it++)
        take_snapshot(it);
}

static void end_fork(void)
{
    const sigset_t before = mask_of_forker;
    pthread_mutex_unlock(&lock);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void in_parent(void)
{
    for (mapping *it = mappings; it < mappings + SH_SEGMENTS; it++)
        if (it->snapshot != MAP_FAILED)
            munmap(it->snapshot, it->bytes);
    end_fork();
}

static void in_child(void)
{
    for (mapping *it = mappings; it < mappings + SH_SEGMENTS; it++) {
        /* The child must never write to its parent's memory. */
        if (it->file && (it->snapshot == MAP_FAILED || !move(it->snapshot, it)) &&
            mmap(it->base, it->bytes, READ_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, it->fd,
                 0) == MAP_FAILED)
            mprotect(it->base, it->bytes, PROT_READ);
        forget_file(it);
    }
    if (sh.stage == SH_RUNNING) {
        sh.stage = SH_FORKED;
        sh.quick_pes = 0;
    }
    end_fork();
}

/* Before the program has threads; but -z initfirst would come ahead of a sanitizer's start. The
 * child's handler then runs ahead of all that are registered later, which may write to variables.
 */
__attribute__((constructor)) static void set_up(void)
{
    page = (size_t)sysconf(_SC_PAGESIZE);
    dl_iterate_phdr(find_segments, NULL);
    pthread_atfork(before_fork, in_parent, in_child);
    share_globals();
}

uint64_t sh_map_globals(sh_segment *segments)
{
    pthread_mutex_lock(&lock);
    share_globals();
    for (mapping *it = mappings + 1; it < mappings + SH_SEGMENTS; it++, segments++) {
        segments->base = it->base;
        segments->bytes = it->bytes;
    }
    pthread_mutex_unlock(&lock);
    return layout;
}

bool sh_is_constant(const void *address, size_t bytes)
{
    for (const range *it = constants; it < constants + MOST_CONSTANTS; it++) {
        size_t offset = (uintptr_t)address - (uintptr_t)it->base;
        if (offset < it->bytes && bytes <= it->bytes - offset)
            return true;
    }
    return false;
}

size_t sh_heap_alignment(size_t bytes)
{
    size_t alignment = page;
    while (alignment < bytes && alignment < MOST_ALIGNMENT)
        alignment *= 2;
    return alignment;
}

char *sh_map_heap(size_t bytes)
{
    const size_t alignment = sh_heap_alignment(bytes);
    mapping heap = {.bytes = bytes};
    char *room = mmap(NULL, bytes + alignment, PROT_NONE, FRESH, -1, 0);
    if (room == MAP_FAILED)
        return NULL;
    heap.base = (char *)sh_round_up((uintptr_t)room, alignment);
    if ((heap.fd = make_file("shmem-heap", bytes, &heap.file)) < 0 ||
        mmap(heap.base, bytes, READ_WRITE, MAP_SHARED | MAP_FIXED, heap.fd, 0) == MAP_FAILED) {
        forget_file(&heap);
        munmap(room, bytes + alignment);
        return NULL;
    }
    munmap(room, (size_t)(heap.base - room));
    munmap(heap.base + bytes, alignment - (size_t)(heap.base - room));
    pthread_mutex_lock(&lock);
    *mappings = heap;
    pthread_mutex_unlock(&lock);
    return heap.base;
}

/* Not by madvise, which an emulator may accept and ignore. */
bool sh_punch_heap(const char *start, size_t bytes)
{
    struct stat file;
    return has_file(mappings, &file) &&
           fallocate(mappings->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                     start - mappings->base, (off_t)bytes) == 0;
}

void sh_unmap_heap(void)
{
    pthread_mutex_lock(&lock);
    if (mappings->base)
        munmap(mappings->base, mappings->bytes);
    forget_file(mappings);
    *mappings = (mapping){0};
    pthread_mutex_unlock(&lock);
}
