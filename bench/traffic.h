/* One run of a sweep, as the host describes it to the loops of traffic_loops.h. */
#ifndef BENCH_TRAFFIC_H
#define BENCH_TRAFFIC_H

#include "loops.h"

/* Those before `value` take any size, and the others a word. */
#define OPERATIONS(X) X(put) X(get) X(signal) X(value) X(notify) X(atomic) X(fetch) X(cas)
#define OPERATION_NUMBER(name) OP_##name,
typedef enum operation {
    OPERATIONS(OPERATION_NUMBER) OP_COUNT
} operation;

#define GROUPS(X) X(thread) X(warp) X(block)
#define GROUP_NUMBER(name) BY_##name,
typedef enum grouping {
    GROUPS(GROUP_NUMBER) BY_COUNT
} grouping;

typedef enum task {
    TASK_PREPARE,
    TASK_VERIFY,
    TASK_AWAIT,
    TASK_STREAM,
    TASK_ONE_BY_ONE
} task;

/* A channel's signals: blocks that have finished, then one for each block that shares it. */
#define SLOT_DONE 0U
#define SLOT_FIRST 1U

/* Each group has `turns` places of `bytes` to itself, and goes round them for `rounds`. */
typedef struct traffic {
    weft_channel ch;
    weft_view from, to;
    uint64_t bytes, places, turns, rounds, seed;
    uint64_t batch; /* rounds between two stamps */
    weft_flags flags;
    operation op;
    grouping by;
    uint32_t blocks, channels;
    uint32_t groups;  /* in a block */
    uint32_t scatter; /* 0, or about half the bits of `places`, which is then a power of two */
    uint32_t block;   /* on a CPU, which one this thread stands for */
    int partner;
    bool rallies; /* the partner answers each signal with one of its own */
    bool sends, receives;
    outcome *out;
} traffic;

#endif
