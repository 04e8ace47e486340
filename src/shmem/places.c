/* From addresses to symmetric memory, and what is wrong with those that are not. */
#include "inside.h"

static _Noreturn void refuse(sh_call call, const char *what, const void *address, size_t bytes)
{
    sh_place start;
    sh_check_running(call);
    sh_need(call, what, address);
    if (sh_find(address, 0, &start))
        sh_die(call, "`%s` is %p, and its %s%zu bytes run past the end of %s", what, address,
               bytes == SIZE_MAX ? "over " : "", bytes,
               start.segment == sh.segments ? "the symmetric heap's blocks"
                                            : "the global variables");
    if (sh_is_constant(address, 1) && sh.same_program)
        sh_die(call, "`%s` is %p, which is constant, or its %zu bytes are not symmetric", what,
               address, bytes);
    sh_die(call, "`%s` is %p, which is not symmetric; use shmem_malloc, %s%s", what, address,
           *sh.no_globals ? "since " : "or a global or static variable of the program itself",
           sh.no_globals);
}

void sh_need(sh_call call, const char *what, const void *pointer)
{
    if (!pointer)
        sh_die(call, "`%s` is null", what);
}

sh_place sh_target(sh_call call, const char *what, const void *address, size_t bytes)
{
    sh_place place;
    if (!sh_find(address, bytes, &place))
        refuse(call, what, address, bytes);
    return place;
}

sh_place sh_source(sh_call call, const char *what, const void *address, size_t bytes)
{
    sh_place place;
    if (sh_find(address, bytes, &place))
        return place;
    if (!sh.same_program || !sh_is_constant(address, bytes))
        refuse(call, what, address, bytes);
    return (sh_place){NULL, (uintptr_t)address};
}

sh_place sh_words(sh_call call, const char *what, const void *address, size_t count, size_t width)
{
    sh_place place = sh_target(call, what, address, sh_times(count, width));
    if ((uintptr_t)address & (width - 1))
        sh_die(call, "`%s` is %p, which is not aligned to %zu bytes", what, address, width);
    return place;
}

sh_place sh_strided(sh_call call, const char *what, const void *address, ptrdiff_t stride,
                    size_t count, size_t width, bool writes)
{
    size_t step = stride < 0 ? 0 - (size_t)stride : (size_t)stride;
    size_t reach = sh_least(sh_times(sh_times(step, count - 1), width), SIZE_MAX - width);
    size_t before = stride < 0 ? reach : 0;
    const void *lowest = (const void *)((uintptr_t)address - before);
    return sh_further((writes ? sh_target : sh_source)(call, what, lowest, reach + width), before);
}

static bool find_on(sh_call call, const void *address, int pe, sh_place *place)
{
    sh_check_running(call);
    *place = (sh_place){NULL, (uintptr_t)address};
    return pe >= 0 && pe < sh.pes &&
           (sh_find(address, 0, place) || (sh.same_program && sh_is_constant(address, 0)));
}

SH_DEFINE(int, shmem_pe_accessible, (int pe), {
    sh_check_running(call);
    return pe >= 0 && pe < sh.pes;
})

SH_DEFINE(int, shmem_addr_accessible, (const void *addr, int pe), {
    sh_place place;
    return find_on(call, addr, pe, &place);
})

SH_DEFINE(void *, shmem_ptr, (const void *dest, int pe), {
    sh_place place;
    return find_on(call, dest, pe, &place) ? sh_pointer(place, pe) : NULL;
})

SH_DEFINE(void *, shmem_team_ptr, (shmem_team_t team, const void *dest, int pe), {
    const sh_group *group = team == SHMEM_TEAM_INVALID ? NULL : sh_group_of(call, team);
    sh_place place;
    pe = group && pe >= 0 && pe < group->size ? sh_member(group, pe) : -1;
    return find_on(call, dest, pe, &place) ? sh_pointer(place, pe) : NULL;
})
