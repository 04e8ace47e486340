/* The collectives that only move data. None writes to a PE's `dest` before that PE has come. */
#include "meeting.h"

/* A broadcast of up to this size rides on the messages of one round. */
#define SMALL 512
/* A root's link carries a broadcast once for each PE, up to so many. Beyond, each passes a slice
 * on. */
#define FEW_PES 4
#define LEAST_SLICE (4 * SH_KIB)

static sh_place target_of(sh_call call, void *dest, size_t bytes)
{
    return bytes ? sh_target(call, "dest", dest, bytes) : (sh_place){0};
}

static sh_place source_of(sh_call call, const void *source, size_t bytes)
{
    return bytes ? sh_source(call, "source", source, bytes) : (sh_place){0};
}

static void keep_apart(sh_call call, const void *dest, const void *source, bool matters)
{
    if (matters && dest == source)
        sh_die(call, "`dest` and `source` are both %p; they must not overlap", dest);
}

/* Each PE but the root fetches one slice from it, and the rest from the others. */
static void pass_on(const sh_meeting *meeting, sh_place to, sh_place from, size_t bytes, int root)
{
    const sh_group *group = meeting->group;
    const size_t each = (bytes + (size_t)group->size - 1) / (size_t)group->size;
    for (int step = 0; step < group->size; step++) {
        const int member = sh_in_turn(group, step);
        const size_t start = sh_least(each * (size_t)member, bytes),
                     length = sh_least(each, bytes - start);
        const bool from_root = !step || member == root;
        if (group->me != root && length)
            sh_get(meeting->call, sh_way_in(group, from_root ? root : member),
                   sh_pointer(to, sh.me) + start, sh_further(from_root ? from : to, start), length,
                   !step);
        if (!step)
            sh_sync(meeting);
    }
    sh_flush(meeting->call, SH_OWN_LANE);
}

static int broadcast(sh_call call, const sh_group *group, void *dest, const void *source,
                     size_t count, size_t width, int root)
{
    const size_t bytes = sh_times(count, width);
    if (root < 0 || root >= group->size)
        sh_die(call, "`PE_root` is %d, which is out of range; it counts from 0 to %d", root,
               group->size - 1);
    const sh_place to = target_of(call, dest, bytes), from = source_of(call, source, bytes);
    const sh_meeting meeting = sh_meet(
        call, group, SH_BROADCAST,
        SH_TERMS(sh_number("nelems", count), sh_number("sizeof(TYPE)", width),
                 sh_signed("PE_root", root), sh_address("dest", to), sh_address("source", from)));
    const bool is_root = group->me == root;
    if (bytes <= sh_least(SMALL, sh_message_bytes())) {
        static const char zeros[SMALL];
        char unused[SMALL];
        sh_combine_small(&meeting, is_root ? unused : dest, is_root ? source : zeros, bytes,
                         sh_arithmetic_of(SH_UINT8, SH_OR));
    } else {
        sh_sync(&meeting);
        if (!sh.all_quick && group->size > FEW_PES && bytes / (size_t)group->size >= LEAST_SLICE)
            pass_on(&meeting, to, from, bytes, root);
        else if (!is_root)
            sh_get(call, sh_way_in(group, root), dest, from, bytes, true);
        sh_sync(&meeting);
    }
    /* An active set leaves the root's alone. */
    if (is_root && !group->sync && bytes)
        memmove(dest, source, bytes);
    return 0;
}

/* Puts `bytes` to each member, from `step` bytes further on for each. */
static void deal(const sh_meeting *meeting, sh_place to, const char *from, size_t step,
                 size_t bytes)
{
    const sh_group *group = meeting->group;
    for (int turn = 1; turn < group->size && bytes; turn++) {
        const int member = sh_in_turn(group, turn);
        sh_put(meeting->call, sh_way_in(group, member), to, from + step * (size_t)member, bytes,
               weft_no_signal(), false);
    }
    if (bytes && sh_pointer(to, sh.me) != from + step * (size_t)group->me)
        memmove(sh_pointer(to, sh.me), from + step * (size_t)group->me, bytes);
    sh_exchange(meeting);
}

static int fcollect(sh_call call, const sh_group *group, void *dest, const void *source,
                    size_t count, size_t width)
{
    const size_t bytes = sh_times(count, width);
    const sh_place to = target_of(call, dest, sh_times(bytes, (size_t)group->size));
    /* Programs that gather in place pass each PE's own share of `dest`. */
    keep_apart(call, dest, source, bytes && group->me);
    source_of(call, source, bytes);
    const sh_meeting meeting =
        sh_meet(call, group, SH_FIXED_COLLECT,
                SH_TERMS(sh_number("nelems", count), sh_number("sizeof(TYPE)", width),
                         sh_address("dest", to)));
    sh_sync(&meeting);
    deal(&meeting, sh_further(to, bytes * (size_t)group->me), source, 0, bytes);
    return 0;
}

static int collect(sh_call call, const sh_group *group, void *dest, const void *source,
                   size_t count, size_t width)
{
    const size_t bytes = sh_times(count, width);
    source_of(call, source, bytes);
    sh_place to = {0};
    sh_find(dest, 0, &to);
    const sh_meeting meeting =
        sh_meet(call, group, SH_COLLECT,
                SH_TERMS(sh_number("sizeof(TYPE)", width), sh_address("dest", to)));
    size_t before = 0, total = bytes;
    for (int step = 1; step < group->size; step++)
        sh_send(&meeting, sh_in_turn(group, step), &bytes, sizeof bytes);
    for (int step = group->size - 1; step > 0; step--) {
        const size_t theirs = *(const size_t *)sh_receive(&meeting, sh_in_turn(group, step));
        before += sh_in_turn(group, step) < group->me ? theirs : 0;
        total += theirs;
    }
    keep_apart(call, dest, source, bytes && before);
    deal(&meeting, sh_further(target_of(call, dest, total), before), source, 0, bytes);
    return 0;
}

static int all_to_all(sh_call call, const sh_group *group, void *dest, const void *source,
                      ptrdiff_t dst, ptrdiff_t sst, size_t count, size_t width)
{
    const size_t all = sh_times(count, (size_t)group->size);
    if (dst < 1 || sst < 1)
        sh_die(call, "`dst` is %td and `sst` is %td; both must be 1 or more", dst, sst);
    sh_place to = {0}, from = {0};
    if (count) {
        to = sh_strided(call, "dest", dest, dst, all, width, true);
        from = sh_strided(call, "source", source, sst, all, width, false);
    }
    keep_apart(call, dest, source, count && group->size > 1);
    const sh_meeting meeting =
        sh_meet(call, group, SH_ALL_TO_ALL,
                SH_TERMS(sh_number("nelems", count), sh_number("sizeof(TYPE)", width),
                         sh_signed("dst", dst), sh_signed("sst", sst), sh_address("dest", to),
                         sh_address("source", from)));
    sh_sync(&meeting);
    const size_t bytes = count * width;
    to = sh_further(to, bytes * (size_t)dst * (size_t)group->me);
    if (!count || (dst == 1 && sst == 1)) {
        deal(&meeting, to, source, bytes, bytes);
        return 0;
    }
    for (int step = 1; step < group->size; step++) {
        const int member = sh_in_turn(group, step);
        sh_put_strided(call, sh_way_in(group, member), to,
                       (const char *)source + bytes * (size_t)sst * (size_t)member, dst, sst, count,
                       width);
    }
    for (size_t i = 0; i < count; i++)
        memmove(sh_pointer(to, sh.me) + i * (size_t)dst * width,
                (const char *)source + (count * (size_t)group->me + i) * (size_t)sst * width,
                width);
    sh_exchange(&meeting);
    return 0;
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
#define TEAM sh_group_of(call, team)
#define ON_TEAM(T, width, N, mem) \
    SH_DEFINE(int, shmem##N##_broadcast##mem, \
              (shmem_team_t team, T *dest, const T *source, size_t nelems, int PE_root), \
              return broadcast(call, TEAM, dest, source, nelems, width, PE_root)) \
    SH_DEFINE(int, shmem##N##_collect##mem, \
              (shmem_team_t team, T *dest, const T *source, size_t nelems), \
              return collect(call, TEAM, dest, source, nelems, width)) \
    SH_DEFINE(int, shmem##N##_fcollect##mem, \
              (shmem_team_t team, T *dest, const T *source, size_t nelems), \
              return fcollect(call, TEAM, dest, source, nelems, width)) \
    SH_DEFINE(int, shmem##N##_alltoall##mem, \
              (shmem_team_t team, T *dest, const T *source, size_t nelems), \
              return all_to_all(call, TEAM, dest, source, 1, 1, nelems, width)) \
    SH_DEFINE(int, shmem##N##_alltoalls##mem, \
              (shmem_team_t team, T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, \
               size_t nelems), \
              return all_to_all(call, TEAM, dest, source, dst, sst, nelems, width))
#define TYPED(T, N, unused) ON_TEAM(T, sizeof(T), N, )
/* NOLINTEND(bugprone-macro-parentheses) */

#define ON_SET(bits) \
    SH_DEFINE(void, shmem_broadcast##bits, \
              (void *dest, const void *source, size_t nelems, int PE_root, SH_SET_PARAMETERS, \
               long *pSync), \
              const sh_group set = SH_SET; \
              broadcast(call, &set, dest, source, nelems, (bits) / 8, PE_root)) \
    SH_DEFINE(void, shmem_collect##bits, \
              (void *dest, const void *source, size_t nelems, SH_SET_PARAMETERS, long *pSync), \
              const sh_group set = SH_SET; collect(call, &set, dest, source, nelems, (bits) / 8)) \
    SH_DEFINE(void, shmem_fcollect##bits, \
              (void *dest, const void *source, size_t nelems, SH_SET_PARAMETERS, long *pSync), \
              const sh_group set = SH_SET; fcollect(call, &set, dest, source, nelems, (bits) / 8)) \
    SH_DEFINE(void, shmem_alltoall##bits, \
              (void *dest, const void *source, size_t nelems, SH_SET_PARAMETERS, long *pSync), \
              const sh_group set = SH_SET; \
              all_to_all(call, &set, dest, source, 1, 1, nelems, (bits) / 8)) \
    SH_DEFINE(void, shmem_alltoalls##bits, \
              (void *dest, const void *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, \
               SH_SET_PARAMETERS, long *pSync), \
              const sh_group set = SH_SET; \
              all_to_all(call, &set, dest, source, dst, sst, nelems, (bits) / 8))

WF_SH_RMA(TYPED, )
ON_TEAM(void, 1, , mem)
WF_SH_OLD_WIDTHS(ON_SET)
/* clang-format on */
