/* Reductions. */
#include "meeting.h"

/* Up to these sizes, a few messages with all of the data beat many with slices of it. */
#define SMALL_IN_PLACE SH_KIB
#define SMALL (8 * SH_KIB)
/* What is summed, and then copied to all, while it is in the nearest cache. */
#define BLOCK (8 * SH_KIB)

typedef struct reduction {
    sh_meeting meeting;
    sh_arithmetic arithmetic;
    sh_place to, from;
    size_t bytes;
} reduction;

typedef struct slice {
    size_t start, bytes;
} slice;

/* A member's share of a part, in whole cache lines. */
static slice slice_of(const reduction *it, slice part, int member)
{
    const size_t members = (size_t)it->meeting.group->size;
    const size_t each = sh_round_up((part.bytes + members - 1) / members, 64);
    const size_t start = sh_least(each * (size_t)member, part.bytes);
    return (slice){part.start + start, sh_least(each, part.bytes - start)};
}

static char *on(const reduction *it, sh_place place, int member, size_t offset)
{
    return sh_pointer(place, sh_member(it->meeting.group, member)) + offset;
}

/* Each PE reads its slice of every source, and writes it to every destination. */
static void in_place(const reduction *it)
{
    const sh_group *group = it->meeting.group;
    const slice mine = slice_of(it, (slice){0, it->bytes}, group->me);
    sh_sync(&it->meeting);
    for (size_t at = mine.start; at < mine.start + mine.bytes; at += BLOCK) {
        const size_t bytes = sh_least(BLOCK, mine.start + mine.bytes - at);
        char *sum = on(it, it->to, group->me, at);
        for (int step = 1; step < group->size; step++)
            it->arithmetic.loop(sum, step == 1 ? on(it, it->from, group->me, at) : sum,
                                on(it, it->from, sh_in_turn(group, step), at),
                                bytes / it->arithmetic.width);
        for (int step = 1; step < group->size; step++)
            memcpy(on(it, it->to, sh_in_turn(group, step), at), sum, bytes);
    }
    sh_sync(&it->meeting);
}

/* The same by messages, and then puts. */
static void by_slices(const reduction *it, slice part)
{
    const sh_meeting *meeting = &it->meeting;
    const sh_group *group = meeting->group;
    const slice mine = slice_of(it, part, group->me);
    const char *from = on(it, it->from, group->me, 0);
    char *sum = on(it, it->to, group->me, mine.start);
    for (int step = 1; step < group->size; step++) {
        const slice theirs = slice_of(it, part, sh_in_turn(group, step));
        sh_send(meeting, sh_in_turn(group, step), from + theirs.start, theirs.bytes);
    }
    for (int step = group->size - 1; step > 0; step--)
        it->arithmetic.loop(sum, step == group->size - 1 ? from + mine.start : sum,
                            sh_receive(meeting, sh_in_turn(group, step)),
                            mine.bytes / it->arithmetic.width);
    for (int step = 1; step < group->size && mine.bytes; step++)
        sh_put(meeting->call, sh_way_in(group, sh_in_turn(group, step)),
               sh_further(it->to, mine.start), sum, mine.bytes, weft_no_signal(), false);
    sh_exchange(meeting);
}

static int reduce(sh_call call, const sh_group *group, void *dest, const void *source, size_t count,
                  sh_arithmetic arithmetic)
{
    reduction it = {.arithmetic = arithmetic, .bytes = sh_times(count, arithmetic.width)};
    if (count) {
        it.to = sh_target(call, "dest", dest, it.bytes);
        it.from = sh_source(call, "source", source, it.bytes);
    }
    const uintptr_t distance = (uintptr_t)dest - (uintptr_t)source;
    if (distance && (distance < it.bytes || 0 - distance < it.bytes))
        sh_die(call, "`dest` %p and `source` %p overlap, but are not the same; each has %zu bytes",
               dest, source, it.bytes);
    const sh_term terms[] = {
        sh_number("nreduce", count), sh_address("dest", it.to), sh_address("source", it.from), {0}};
    it.meeting = sh_meet(call, group, SH_REDUCTION + arithmetic.number, terms);
    const size_t message = sh_message_bytes(), most = message * (size_t)group->size;
    if (group->size == 1 || it.bytes <= sh_least(message, sh.all_quick ? SMALL_IN_PLACE : SMALL))
        sh_combine_small(&it.meeting, dest, source, count, arithmetic);
    else if (sh.all_quick)
        in_place(&it);
    else if (group->size == 2)
        for (size_t at = 0; at < it.bytes; at += message)
            sh_combine_small(&it.meeting, (char *)dest + at, (const char *)source + at,
                             sh_least(message, it.bytes - at) / arithmetic.width, arithmetic);
    else
        for (size_t at = 0; at < it.bytes; at += most)
            by_slices(&it, (slice){at, sh_least(most, it.bytes - at)});
    return 0;
}

static void reduce_set(sh_call call, sh_group set, void *dest, const void *source, int count,
                       sh_arithmetic arithmetic)
{
    if (count < 0)
        sh_die(call, "`nreduce` is %d", count);
    reduce(call, &set, dest, source, (size_t)count, arithmetic);
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */

#define ELEMENT(T) \
    _Generic((T)0, float: SH_FLOAT, double: SH_DOUBLE, long double: SH_LONG_DOUBLE, \
             float _Complex: SH_COMPLEX_FLOAT, double _Complex: SH_COMPLEX_DOUBLE, \
             char: (char)-1 < 1 ? SH_INT8 : SH_UINT8, signed char: SH_INT8, short: SH_INT16, \
             int: SH_INT32, long: SH_INT64, long long: SH_INT64, \
             default: (sh_element)(SH_UINT8 + __builtin_ctz(sizeof(T))))
#define OPERATOR_and SH_AND
#define OPERATOR_or SH_OR
#define OPERATOR_xor SH_XOR
#define OPERATOR_max SH_MAX
#define OPERATOR_min SH_MIN
#define OPERATOR_sum SH_SUM
#define OPERATOR_prod SH_PROD

#define ON_TEAM(T, N, op) \
    SH_DEFINE(int, shmem##N##op##_reduce, \
              (shmem_team_t team, T *dest, const T *source, size_t nreduce), \
              return reduce(call, sh_group_of(call, team), dest, source, nreduce, \
                            sh_arithmetic_of(ELEMENT(T), OPERATOR##op)))
#define ON_SET(T, N, op) \
    SH_DEFINE(void, shmem##N##op##_to_all, \
              (T *dest, const T *source, int nreduce, SH_SET_PARAMETERS, T *pWrk, long *pSync), \
              (void)pWrk; \
              reduce_set(call, SH_SET, dest, source, nreduce, \
                         sh_arithmetic_of(ELEMENT(T), OPERATOR##op)))
#define BITWISE(types, X) types(X, _and) types(X, _or) types(X, _xor)
#define ORDER(types, X) types(X, _max) types(X, _min)
#define RING(types, X) types(X, _sum) types(X, _prod) WF_SH_COMPLEX(X, _sum) WF_SH_COMPLEX(X, _prod)
/* NOLINTEND(bugprone-macro-parentheses) */

BITWISE(WF_SH_BIT_REDUCE, ON_TEAM) ORDER(WF_SH_RMA, ON_TEAM) RING(WF_SH_RMA, ON_TEAM)
BITWISE(WF_SH_OLD_INTEGER, ON_SET) ORDER(WF_SH_OLD_REAL, ON_SET) RING(WF_SH_OLD_REAL, ON_SET)
    /* clang-format on */
