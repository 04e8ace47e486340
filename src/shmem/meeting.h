/* What all collectives stand on: messages between the PEs of a group, each with a digest of its
 * call's arguments.
 *
 * A collective is rounds. In a round a PE sends another at most one message, and it ends on no PE
 * before all have begun it. So a sender is never more than two messages ahead, and two inboxes for
 * each pair are enough.
 */
#ifndef SH_MEETING_H
#define SH_MEETING_H

#include "inside.h"

/* Calls of one kind match, whatever their names. */
typedef enum sh_kind {
    SH_SYNC,
    SH_FINALIZATION,
    SH_EXIT,
    SH_ALLOCATION,
    SH_RESIZING,
    SH_FREEING,
    SH_SPLIT,
    SH_SPLIT_2D,
    SH_BROADCAST,
    SH_COLLECT,
    SH_FIXED_COLLECT,
    SH_ALL_TO_ALL,
    SH_DEVICE_HEAP,
    SH_DEVICE_END,
    SH_DEVICE_ALLOCATION,
    SH_DEVICE_FREEING,
    SH_REDUCTION /* and up, for each sh_arithmetic */
} sh_kind;

/* An argument on which PEs must agree. A list ends with a null name. */
#define SH_MOST_TERMS 6
#define SH_TERMS(...) ((const sh_term[]){__VA_ARGS__, {0}})

typedef struct sh_term {
    const char *name;
    uint64_t value;
    enum {
        SH_UNSIGNED,
        SH_SIGNED,
        SH_ADDRESS
    } form;
} sh_term;

#define SH_SEGMENT_SHIFT 56

static inline sh_term sh_number(const char *name, uint64_t value)
{
    return (sh_term){name, value, SH_UNSIGNED};
}

static inline sh_term sh_signed(const char *name, int64_t value)
{
    return (sh_term){name, (uint64_t)value, SH_SIGNED};
}

/* Constants, and what has no bytes, count as one place. */
static inline sh_term sh_address(const char *name, sh_place place)
{
    uint64_t segment = place.segment ? (uint64_t)(place.segment - sh.segments) + 1 : 0;
    return (sh_term){name, segment ? segment << SH_SEGMENT_SHIFT | place.offset : 0, SH_ADDRESS};
}

typedef struct sh_meeting {
    sh_call call;
    const sh_group *group;
    const sh_term *terms;
    uint64_t desk; /* its offset in the work window */
    uint64_t digest;
} sh_meeting;

/* Returns the bytes that the work window needs. */
size_t sh_plan_desks(void);
/* The most that one message carries: a multiple of 64. */
size_t sh_message_bytes(void);
/* Begins a collective. The group and the terms must last until it ends. */
sh_meeting sh_meet(sh_call call, const sh_group *group, uint32_t kind, const sh_term *terms);
/* It arrives after all puts on SH_OWN_LANE. `data` is in use until a flush of that. */
void sh_send(const sh_meeting *meeting, int member, const void *data, size_t bytes);
/* What it returns is good until this PE sends in the next round. */
const void *sh_receive(const sh_meeting *meeting, int member);

/* Each of these is a round. */
void sh_sync(const sh_meeting *meeting);
/* Ends once all puts on SH_OWN_LANE to this PE have landed, and its own have left. */
void sh_exchange(const sh_meeting *meeting);
/* A quiet of the default context, and a sync of the world. */
void sh_barrier(sh_call call, sh_kind kind, const sh_term *terms);

/* For the deprecated calls. */
#define SH_SET_PARAMETERS int PE_start, int logPE_stride, int PE_size
#define SH_SET sh_active_set(call, PE_start, logPE_stride, PE_size, pSync)

/* loops.c */
typedef enum sh_element {
    SH_INT8,
    SH_INT16,
    SH_INT32,
    SH_INT64,
    SH_UINT8,
    SH_UINT16,
    SH_UINT32,
    SH_UINT64,
    SH_FLOAT,
    SH_DOUBLE,
    SH_LONG_DOUBLE,
    SH_COMPLEX_FLOAT,
    SH_COMPLEX_DOUBLE,
    SH_ELEMENTS
} sh_element;

typedef enum sh_operator {
    SH_SUM,
    SH_PROD,
    SH_MAX,
    SH_MIN,
    SH_AND,
    SH_OR,
    SH_XOR,
    SH_OPERATORS
} sh_operator;

typedef struct sh_arithmetic {
    /* `to` may be either of the others. */
    void (*loop)(void *to, const void *first, const void *second, size_t count);
    uint32_t width, number;
} sh_arithmetic;

sh_arithmetic sh_arithmetic_of(sh_element element, sh_operator op);

/* A round that combines what fits in a message. All PEs get the same bits. `to` may be `from`. */
void sh_combine_small(const sh_meeting *meeting, void *to, const void *from, size_t count,
                      sh_arithmetic arithmetic);

/* A member that each PE takes in another order, for `step` from 1. */
static inline int sh_in_turn(const sh_group *group, int step)
{
    return (group->me + step) % group->size;
}

static inline sh_way sh_way_in(const sh_group *group, int member)
{
    return (sh_way){SH_OWN_LANE, sh_member(group, member)};
}

#endif
