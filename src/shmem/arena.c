/* First fit. The books are in private memory, where no stray put reaches them. */
#include "inside.h"

#include <search.h>
#include <stdlib.h>

typedef struct sh_gap {
    size_t start, end;
} span;

static void *kept(sh_call call, void *memory)
{
    if (!memory)
        sh_die(call, "there is no private memory for the list of blocks");
    return memory;
}

static int by_start(const void *a, const void *b)
{
    size_t first = ((const span *)a)->start, second = ((const span *)b)->start;
    return (first > second) - (first < second);
}

static span *block_at(const sh_arena *arena, size_t offset)
{
    span *const *node = tfind(&(span){offset, 0}, &arena->blocks, by_start);
    return node ? *node : NULL;
}

/* The first that starts at the offset or later. */
static size_t gap_from(const sh_arena *arena, size_t offset)
{
    size_t low = 0, high = arena->gap_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (arena->gaps[middle].start < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Takes `bytes` from the start of a gap. */
static void narrow(sh_arena *arena, span *gap, size_t bytes)
{
    if ((gap->start += bytes) == gap->end)
        memmove(gap, gap + 1, (size_t)(arena->gaps + --arena->gap_count - gap) * sizeof *gap);
}

static void release(sh_call call, sh_arena *arena, span freed)
{
    if (freed.start == freed.end)
        return;
    size_t index = gap_from(arena, freed.start);
    if (index < arena->gap_count && arena->gaps[index].start == freed.end) {
        freed.end = arena->gaps[index].end;
        narrow(arena, &arena->gaps[index], freed.end - arena->gaps[index].start);
    }
    if (index && arena->gaps[index - 1].end == freed.start) {
        arena->gaps[index - 1].end = freed.end;
        return;
    }
    if (arena->gap_count == arena->gap_room) {
        arena->gap_room = 2 * arena->gap_room + 16;
        arena->gaps = kept(call, realloc(arena->gaps, arena->gap_room * sizeof freed));
    }
    span *gap = arena->gaps + index;
    memmove(gap + 1, gap, (arena->gap_count++ - index) * sizeof freed);
    *gap = freed;
}

void sh_arena_open(sh_call call, sh_arena *arena, size_t bytes, size_t grain)
{
    *arena = (sh_arena){.grain = grain};
    release(call, arena, (span){0, bytes / grain * grain});
}

void sh_arena_close(sh_arena *arena)
{
    tdestroy(arena->blocks, free);
    free(arena->gaps);
    *arena = (sh_arena){0};
}

size_t sh_arena_take(sh_call call, sh_arena *arena, size_t bytes, size_t alignment)
{
    for (span *gap = arena->gaps; gap < arena->gaps + arena->gap_count; gap++) {
        if (bytes > gap->end - gap->start)
            continue;
        const span lead = {gap->start, sh_round_up(gap->start, alignment)};
        if (lead.end > gap->end - bytes)
            continue;
        span *block = kept(call, malloc(sizeof *block));
        *block = (span){lead.end, lead.end + sh_round_up(bytes, arena->grain)};
        narrow(arena, gap, block->end - lead.start);
        release(call, arena, lead);
        kept(call, tsearch(block, &arena->blocks, by_start));
        return lead.end; /* NOLINT(clang-analyzer-unix.Malloc): the tree has the block. */
    }
    return SH_NO_ROOM;
}

size_t sh_arena_size(const sh_arena *arena, size_t offset)
{
    const span *block = block_at(arena, offset);
    return block ? block->end - block->start : 0;
}

bool sh_arena_resize(sh_call call, sh_arena *arena, size_t offset, size_t bytes)
{
    span *block = block_at(arena, offset), *next = arena->gaps + gap_from(arena, block->end);
    const bool touches = next < arena->gaps + arena->gap_count && next->start == block->end;
    if (bytes > (touches ? next->end : block->end) - offset)
        return false;
    const size_t end = offset + sh_round_up(bytes, arena->grain);
    if (end > block->end)
        narrow(arena, next, end - block->end);
    else
        release(call, arena, (span){end, block->end});
    block->end = end;
    if (!bytes) {
        tdelete(block, &arena->blocks, by_start);
        free(block);
    }
    return true;
}
