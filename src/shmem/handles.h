/* A handle is a place in a table and that place's life, so that a stale one is noticed. */
#ifndef SH_HANDLES_H
#define SH_HANDLES_H

#include "inside.h"

/* Odd while the place is in use. Predefined handles have 0. */
typedef _Atomic uint32_t sh_life;

static inline void *sh_handle(size_t index, uint32_t life)
{
    return (void *)((uintptr_t)life << 32 | (index + 1));
}

static inline size_t sh_index_of(const void *handle)
{
    return (uint32_t)((uintptr_t)handle - 1);
}

static inline bool sh_is_live(const void *handle, size_t index, const sh_life *life)
{
    uint32_t now = *life;
    return now % 2 && handle == sh_handle(index, now);
}

#endif
