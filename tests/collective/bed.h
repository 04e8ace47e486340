/* Runs properties on the ranks of a setting, and makes their calls in every way. */
#ifndef TESTS_COLLECTIVE_BED_H
#define TESTS_COLLECTIVE_BED_H

#include "arena.h"
#include "reference.h"

#include <weft/collective/host.h>

/* Seconds in which a failure must be noticed: a quarter of the team's timeout. */
#define PROMPTLY 5.0

/* A zero is the default. */
typedef struct setting {
    int processes, threads, hosts; /* 1 */
    bool round_robin;              /* of ranks over hosts */
    bool by_proxy;
    const char *nic, *stand_in; /* as for test_use_nic: the mlx5 route takes the proxy's place */
    int check;                  /* the checker's seed */
    const device *gpu;
    bool cpu_ranks_too; /* the odd ones */
    bool host_calls_only;
    int seed;
    int trials;     /* of a random property: 120 */
    size_t largest; /* bytes in a random buffer: 24 KiB */
    size_t room;    /* of each arena: 2 MiB */
} setting;

typedef struct seat {
    const setting *how;
    const device *on;
    weft_team *team;
    int rank, size;
    uint64_t dice;   /* the same on all ranks */
    uint64_t digest; /* of results that only need to be the same on all ranks */
    void *stream;
    uint32_t *statuses;
    bool has_queued;
    stock memory;
    weft_collectives *set;
    weft_experts *experts;
    uint32_t strands;
} seat;

typedef void property(seat *s);

/* The list ends with null. */
void play(setting how, property *const *properties);
#define PLAY(how, ...) play(how, (property *const[]){__VA_ARGS__, NULL})

/* A barrier of `count` ranks that owes nothing to the library. */
void line_up(int count);
/* Collective. Takes a seat in another team, and gives back the one that it had. */
weft_team *move_to(seat *s, weft_team *team);

/* Collective. They replace what the seat had, and forget the team's failures. */
void open_set(seat *s, weft_collectives_options options);
void open_experts(seat *s, weft_experts_options options);
void close_all(seat *s);

caller random_caller(seat *s);
/* Returns what is known at once. A kernel's requests need only have their strand or their part. */
weft_status issue(seat *s, const crew *calls);
/* Waits for what was issued. After a failure, weft_last_error() has its sentence. */
weft_status settle(seat *s);
/* Both, for a call that must not wait until its deadline. */
weft_status call(seat *s, const crew *calls);
void check_status(const seat *s, const char *context, weft_status got, weft_status wanted);

/* Collective. */
void check_digests(seat *s);
uint64_t team_total(seat *s, uint64_t mine);
/* Fails unless weft_last_error() has this, and not as a part of a longer word or number. */
void check_words(const char *context, const char *words);

#endif
