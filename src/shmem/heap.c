/* shmem_malloc and its kin. */
#include "meeting.h"

#include <sys/mman.h>
#include <unistd.h>

/* A cache line, so that a flag shares none with another block. */
#define GRAIN 64
/* From these sizes on, pages are given back: in place of zeroing them, and when they are freed. */
#define WORTH_A_HOLE (256 * SH_KIB)
#define WORTH_RETURNING (16 * SH_MIB)

static sh_arena arena;
static size_t room;

void sh_heap_open(sh_call call, size_t bytes)
{
    sh_arena_open(call, &arena, room = bytes, GRAIN);
}

void sh_heap_close(void)
{
    sh_arena_close(&arena);
}

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static void zero(char *block, size_t bytes)
{
    const size_t page = page_size(), head = sh_round_up((uintptr_t)block, page) - (uintptr_t)block;
    const size_t hole = bytes >= WORTH_A_HOLE ? (bytes - head) / page * page : 0;
    if (!hole || !sh_punch_heap(block + head, hole)) {
        memset(block, 0, bytes);
        return;
    }
    memset(block, 0, head);
    memset(block + head + hole, 0, bytes - head - hole);
}

/* Makes the heap symmetric up to the end of this block. */
static char *admit(size_t offset, size_t bytes)
{
    if (offset == SH_NO_ROOM) {
        sh_debug("the symmetric heap of %zu bytes has no room for %zu", room, bytes);
        return NULL;
    }
    sh_segment *heap = sh.segments;
    const size_t end = sh_round_up(offset + bytes, page_size());
    if (end > heap->bytes) {
        madvise(heap->base + heap->bytes, end - heap->bytes, MADV_DODUMP);
        heap->bytes = end;
    }
    return heap->base + offset;
}

static size_t offset_of(sh_call call, const void *block)
{
    size_t offset = (uintptr_t)block - (uintptr_t)sh.segments->base;
    if (!sh_arena_size(&arena, offset))
        sh_die(call, "`ptr` is %p, which %s", block,
               offset < room ? "is not the start of a block, or has been freed already"
                             : "is not in the symmetric heap");
    return offset;
}

static void release(sh_call call, size_t offset)
{
    size_t bytes = sh_arena_size(&arena, offset);
    if (bytes >= WORTH_RETURNING)
        zero(sh.segments->base + offset, bytes);
    sh_arena_resize(call, &arena, offset, 0);
}

static void *allocate(sh_call call, size_t count, size_t size, size_t alignment, long hints,
                      bool zeroes)
{
    sh_check_running(call);
    const size_t bytes = sh_times(count, size);
    if (!bytes)
        return NULL;
    if (!alignment || alignment & (alignment - 1))
        sh_die(call, "`alignment` is %zu, which is not a power of two", alignment);
    char *block =
        admit(alignment > sh_heap_alignment(room) ? SH_NO_ROOM
                                                  : sh_arena_take(call, &arena, bytes, alignment),
              bytes);
    if (block && zeroes)
        zero(block, bytes);
    sh_barrier(call, SH_ALLOCATION,
               SH_TERMS(sh_number("size", size), sh_number("count", count),
                        sh_number("alignment", alignment), sh_signed("hints", hints)));
    return block;
}

static void free_block(sh_call call, void *block)
{
    if (!block || sh_is_past_the_end())
        return;
    sh_check_running(call);
    size_t offset = offset_of(call, block);
    sh_barrier(call, SH_FREEING, SH_TERMS(sh_address("ptr", (sh_place){sh.segments, offset})));
    release(call, offset);
}

static void *reallocate(sh_call call, void *block, size_t size)
{
    if (!block)
        return allocate(call, 1, size, GRAIN, 0, false);
    sh_check_running(call);
    const size_t offset = offset_of(call, block);
    const sh_term terms[] = {
        sh_address("ptr", (sh_place){sh.segments, offset}), sh_number("size", size), {0}};
    sh_barrier(call, SH_RESIZING, terms);
    char *moved = NULL;
    if (!size) {
        release(call, offset);
    } else if (sh_arena_resize(call, &arena, offset, size)) {
        moved = admit(offset, size);
    } else if ((moved = admit(sh_arena_take(call, &arena, size, GRAIN), size))) {
        memcpy(moved, block, sh_arena_size(&arena, offset));
        release(call, offset);
    }
    sh_barrier(call, SH_RESIZING, terms);
    return moved;
}

/* clang-format off */
SH_DEFINE(void *, shmem_malloc, (size_t size), return allocate(call, 1, size, GRAIN, 0, false))
SH_DEFINE(void *, shmalloc, (size_t size), return allocate(call, 1, size, GRAIN, 0, false))
SH_DEFINE(void *, shmem_malloc_with_hints, (size_t size, long hints),
          return allocate(call, 1, size, GRAIN, hints, false))
SH_DEFINE(void *, shmem_calloc, (size_t count, size_t size),
          return allocate(call, count, size, GRAIN, 0, true))
SH_DEFINE(void *, shmem_align, (size_t alignment, size_t size),
          return allocate(call, 1, size, alignment, 0, false))
SH_DEFINE(void *, shmemalign, (size_t alignment, size_t size),
          return allocate(call, 1, size, alignment, 0, false))
SH_DEFINE(void *, shmem_realloc, (void *ptr, size_t size), return reallocate(call, ptr, size))
SH_DEFINE(void *, shrealloc, (void *ptr, size_t size), return reallocate(call, ptr, size))
SH_DEFINE(void, shmem_free, (void *ptr), free_block(call, ptr))
SH_DEFINE(void, shfree, (void *ptr), free_block(call, ptr))
/* clang-format on */
