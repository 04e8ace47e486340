/* The checker's state. The ledger is on the team's board, so all ranks share it, under one lock. */
#ifndef WF_CHECK_INSIDE_H
#define WF_CHECK_INSIDE_H

#include "base/finding.h"
#include "check/check.h"
#include "team/tracing.h"

#include <sys/types.h>
#include <weft/kernel.h>

#define WF_UNIT 64U
#define WF_CLASSES 24U
#define WF_CHUNK_BYTES ((size_t)32 << 10)
#define WF_MOST_FINDINGS 32U
#define WF_PIECES 4U

/* Something in the ledger, in units from its start; 0 is nothing. */
typedef uint32_t wf_entity;

/* A place in a window of a rank. An id of 0 is no place. */
typedef struct wf_locus {
    uint64_t id, offset;
    uint32_t slot, part;
    int rank;
} wf_locus;

/* Who made a call, and where. */
typedef struct wf_deed {
    weft_op op;
    int rank;
    uint32_t site;
    uint32_t block; /* plus one in a kernel, and else 0 */
    bool by_host;
    uint32_t channel;
    uint64_t set;
} wf_deed;

typedef struct wf_byte_run {
    uint64_t start, end;
} wf_byte_run;

typedef enum wf_freight {
    WF_COPY,
    WF_UPDATE, /* an atomic, or a signal on a word */
    WF_COMBINATION,
    WF_TICK /* a signal on a slot */
} wf_freight;

/* The data of an operation, or its signal, on the way to one rank. What the searches through all
 * flights look at comes first, in two cache lines. */
typedef struct wf_flight {
    wf_entity earlier, later;
    wf_freight cargo;
    int peer;
    uint64_t serial;        /* rises with each of its rank's flights */
    uint64_t heard;         /* a bit for each rank that has had news which was sent after it */
    uint64_t cell, counter; /* in the ledger, in bytes; or 0 */
    uint64_t bytes;
    bool signals, strong;
    bool rides;   /* on the flight before it */
    bool overdue; /* it lands the next time that it is old */
    bool early;   /* it does not wait until it is needed */
    bool ghost;   /* a put that has landed, though its rank cannot know that its source is free */
    bool suspected, watches_source;
    wf_locus from, to; /* without `from`, its bytes are in `held`, or else in `value` */
    wf_deed deed;
    uint64_t fenced_at; /* flights from this serial on come after it; 0 for none */
    uint64_t issued_at;
    wf_byte_run left[WF_PIECES];
    uint32_t pieces;
    wf_entity held;
    uint64_t value, expected;
    uint32_t detail, type;
    uint64_t source_sum, target_sum;
    wf_deed news;
    bool watches_target;
    bool weak_news;
    bool torn; /* the news was a word of its own */
} wf_flight;

/* What a caller waits for. */
typedef enum wf_gate_kind {
    WF_FOR_TURN,
    WF_FOR_ROOM,
    WF_FOR_OTHERS, /* its call is done, but another rank may hear of it first */
    WF_FOR_CELL,
    WF_FOR_WORD,
    WF_FOR_CHANGE, /* of some bytes */
    WF_FOR_PACKETS,
    WF_FOR_ORDER, /* flush, quiet or fence */
    WF_FOR_MEETING
} wf_gate_kind;

typedef struct wf_waiter {
    wf_entity next;
    _Atomic uint32_t released;
    wf_deed deed;
    wf_gate_kind kind;
    pid_t thread; /* 0 in a kernel */
    int peer;
    uint32_t slot, compare;
    uint64_t wanted, seen;
    uint64_t cell;   /* or the rank's wf_arrival */
    uint64_t stride; /* to the next rank's */
    /* A wait for any of several slots moves `slot`, `cell` and `wanted` among them. */
    struct {
        uint32_t first, count, start;
        uint64_t cell, value;
    } any;
    wf_locus at;
    uint64_t bytes;
    uint64_t passed; /* bytes of packets before `at` */
    uint64_t sum;    /* of the bytes that have to change */
    uint64_t serial; /* of the rank's next flight, when it called */
    uint64_t since, limit;
    uint64_t came_in; /* the ledger's `steps` */
    bool tries, own_limit;
    bool sleeps;
    weft_status status;
    uint64_t shown; /* its record, in its own process */
} wf_waiter;

typedef struct wf_cell {
    uint64_t value, consumed;
} wf_cell;

/* One rank at one barrier index. */
typedef struct wf_arrival {
    uint64_t entered, passed;
    uint64_t serial, quiets;
} wf_arrival;

typedef struct wf_player {
    wf_entity first, last, waiters;
    uint32_t flights;
    uint64_t serial;
    uint32_t running; /* callers that were let go, and have not waited again */
    uint32_t passed_over;
    int lost;       /* 0, or 1 + a rank that a flight could not reach */
    bool absent;    /* it has kept the others waiting, and so they go on without it */
    bool elsewhere; /* its thread waits in another team */
    _Atomic bool closed;
    uint64_t stuck_in; /* the ledger's `events`, when its process was last seen to be stuck */
    _Atomic uint32_t bell;
} wf_player;

/* The signals and barriers of a set of channels: by rank, then channel. */
typedef struct wf_set_cells {
    wf_entity cells;
    uint32_t users;
    uint64_t id, bytes;
} wf_set_cells;

typedef struct wf_ledger {
    _Atomic uint32_t lock; /* the holder's rank + 1 */
    _Atomic uint32_t sleepers, broken;
    _Atomic uint32_t abandoned; /* the holder will not let go */
    _Atomic uint32_t waiters, flights;
    uint64_t dice, steps, events;
    uint64_t era; /* of the snapshots that are good */
    uint64_t moved_at, served_at, debt, debt_at;
    uint64_t carved, carved_for_data;
    wf_entity spare[WF_CLASSES];
    bool failed; /* a rank has died, or a wait has failed */
    bool deserted;
    uint32_t findings;
    uint64_t found[WF_MOST_FINDINGS];
    wf_set_cells sets[WF_SLOTS];
    /* The lock's holder has a rank copy between the tray and memory that only that rank reaches. */
    struct {
        _Atomic uint32_t server; /* its rank + 1, until it is done */
        bool writes, done;
        wf_locus at;
        size_t bytes;
        _Alignas(16) char tray[WF_CHUNK_BYTES];
    } errand;
    char sites[WF_SITE_NUMBERS][WF_PLACE_BYTES];
    uint32_t calls[WF_SITE_NUMBERS]; /* by site */
    wf_player players[];
} wf_ledger;

/* A rank's handles on a region. */
typedef struct wf_handles {
    struct wf_handles *next;
    uint64_t id;
    uint32_t slot;
    wf_circle circle;
    bool is_set, retired;
    wf_tables tables[2];
    wf_set_terms terms;
} wf_handles;

/* What the ranks of one process share. */
typedef struct wf_premises {
    wf_layout *regions[WF_SLOTS];
    struct wf_checker *written;    /* the one whose GPU has writes queued, or null */
    struct wf_checker *checkers[]; /* by rank */
} wf_premises;

/* What a seed's last digit chooses. No one way of being hostile finds every bug. */
typedef struct wf_temper {
    uint8_t eagerness; /* of eight flights, how many land before they are needed */
    uint8_t order; /* of the ranks, plus one, so that some run far ahead; or 0 to draw each time */
    bool yields;   /* another rank may act on a call before the caller's next instruction */
    bool hoards;   /* flushes and quiets go last, so that the most is in flight at once */
    bool patient;  /* with ranks that compute */
    bool keeps_oldest; /* when too much is in flight */
} wf_temper;

typedef struct wf_checker {
    struct wf_checker *next; /* of this process */
    weft_team *team;
    wf_home *home;
    wf_ledger *ledger;
    int rank, size;
    uint64_t seed;
    wf_temper temper;
    wf_handles *handles;            /* the newest first */
    struct wf_snapshots *snapshots; /* null without a GPU */
    struct wf_desks *_Atomic desks;
    pthread_t clerk;
    _Atomic bool stop, exits;
    _Atomic int sleepers; /* CPU threads at a gate */
    /* Words of packets that follow each other, until they take off as one flight. */
    wf_flight packets;
    uint64_t words[WF_TRAY_BYTES / 8];
    uint8_t news_from[WF_SITE_NUMBERS]; /* calls, up to a limit */
    pid_t process;
    _Atomic pid_t thread; /* the last to wait */
    char desertion[1024];
    bool was_stuck;
    uint64_t stuck_since, stuck_in;
    _Alignas(16) char chunks[2][WF_CHUNK_BYTES];
} wf_checker;

static inline void *wf_at(const wf_checker *checker, wf_entity entity)
{
    return entity ? (char *)checker->ledger + (size_t)entity * WF_UNIT : NULL;
}

static inline void *wf_at_byte(const wf_checker *checker, uint64_t byte)
{
    return (char *)checker->ledger + byte;
}

static inline uint64_t wf_byte_of(const wf_checker *checker, const void *thing)
{
    return (uint64_t)((const char *)thing - (const char *)checker->ledger);
}

static inline wf_entity wf_entity_of(const wf_checker *checker, const void *thing)
{
    return (wf_entity)(wf_byte_of(checker, thing) / WF_UNIT);
}

static inline wf_player *wf_player_of(const wf_checker *checker, int rank)
{
    return &checker->ledger->players[rank];
}

/* With this many in flight, a rank's next operation waits. Each is compared with all others. */
static inline uint32_t wf_most_flights(const wf_checker *checker)
{
    return checker->size < 16 ? 512U / (uint32_t)checker->size : 32;
}

/* Whether its data follows its call: see WF_STAGE_PART. */
static inline bool wf_comes_in_parts(weft_op op)
{
    return op == WEFT_OP_PACKET_PUT || wf_multicasts_data(op);
}

static inline wf_locus wf_further(wf_locus at, uint64_t bytes)
{
    at.offset += bytes;
    return at;
}

static inline uint64_t wf_bit_of(int rank)
{
    return (uint64_t)1 << rank % 64;
}

static inline bool wf_same_channel(const wf_deed *a, const wf_deed *b)
{
    return a->set == b->set && a->channel == b->channel;
}

static inline uint64_t wf_mix(uint64_t a, uint64_t b)
{
    uint64_t mixed = (a ^ a >> 29) * 0x9e3779b97f4a7c15U + b;
    mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93U;
    return mixed ^ mixed >> 32;
}

/* The loop's body may land or drop `flight`, and earlier ones. */
/* NOLINTBEGIN(bugprone-macro-parentheses): these declare names. */
#define WF_EACH(type, name, checker, first, link)          \
    for (type *name = wf_at(checker, first), *name##_next; \
         name && (name##_next = wf_at(checker, name->link), true); name = name##_next)
/* NOLINTEND(bugprone-macro-parentheses) */
#define WF_EACH_FLIGHT(name, checker, rank) \
    WF_EACH(wf_flight, name, checker, wf_player_of(checker, rank)->first, later)
#define WF_EACH_WAITER(name, checker, rank) \
    WF_EACH(wf_waiter, name, checker, wf_player_of(checker, rank)->waiters, next)

/* ledger.c */
/* WEFT_ABORTED once a rank has died or stopped with the lock. All that follows needs the lock. */
weft_status wf_ledger_lock(wf_checker *checker);
bool wf_ledger_try(wf_checker *checker);
void wf_ledger_unlock(wf_checker *checker);
/* Aborts the team with this thread's message. Nobody gets the lock again. */
void wf_ledger_break(wf_checker *checker);
/* WEFT_ABORTED after that, with the team's reason. */
weft_status wf_ledger_status(const wf_checker *checker);
/* Breaks it if the lock's holder has gone, or is `overdue`. For one who could not get it. */
void wf_ledger_doubt(wf_checker *checker, bool overdue);
/* Not zeroed. Null if the ledger is full; or, for `data`, if it has its share of that. */
void *wf_ledger_take(wf_checker *checker, uint64_t bytes, bool data);
void wf_ledger_give(wf_checker *checker, void *thing, uint64_t bytes);
/* 0 for none, or if there are too many. */
uint32_t wf_site_number(wf_checker *checker, const char *text);
/* The seed's next choice, below `count`. */
uint64_t wf_roll_dice(wf_checker *checker, uint64_t count);

/* reach.c */
/* These take at most a chunk, and are false if the memory has gone with its rank. */
bool wf_peek(wf_checker *checker, wf_locus at, void *to, size_t bytes);
bool wf_poke(wf_checker *checker, wf_locus at, const void *from, size_t bytes);
bool wf_update_at(wf_checker *checker, wf_locus at, uint32_t bytes, uint32_t op, uint64_t expected,
                  uint64_t value, uint64_t *old);
/* Tells whether the bytes have changed. 0 if they have gone. */
uint64_t wf_sum_at(wf_checker *checker, wf_locus at, uint64_t bytes);
/* Needs no lock. Returns whether the rank had one. */
bool wf_run_errand_here(wf_checker *checker);

/* snapshots.c */
/* These two need no lock. Close also after a failure. */
weft_status wf_snapshots_open(wf_checker *checker);
void wf_snapshots_close(wf_checker *checker);
/* Each takes at most a chunk of the owner's own memory. A failure breaks the ledger. */
bool wf_gpu_peek(wf_checker *owner, const wf_memory *memory, uint64_t offset, void *to,
                 size_t bytes);
bool wf_gpu_poke(wf_checker *owner, uint64_t address, const void *from, size_t bytes);
/* Waits until all that this process has poked is there. False if the ledger is broken. */
bool wf_finish_writes(const wf_checker *checker);

/* flights.c */
/* Looks for hazards, and adds a copy of `draft` to its rank's flights. Null if the ledger is full.
 */
wf_flight *wf_take_off(wf_checker *checker, const wf_flight *draft, const void *data);
/* Whether the memory model puts `flight` after `other`. */
bool wf_follows(const wf_flight *flight, const wf_flight *other);
/* Whether what is left of the flight writes to these bytes. `*common` may be null. */
bool wf_will_write(const wf_flight *flight, wf_locus at, uint64_t bytes, wf_byte_run *common);
/* Copies out its bytes, of which it takes at most a chunk. */
bool wf_cargo_of(wf_checker *checker, const wf_flight *flight, uint64_t start, void *to,
                 size_t bytes);
/* Each lands the flights that this one follows first. The flight is gone once all of it has landed,
 * or else a ghost. Returns what an atomic found. */
wf_result wf_land_flight(wf_checker *checker, wf_flight *flight);
void wf_land_stretch(wf_checker *checker, wf_flight *flight, wf_byte_run part);
void wf_land_some(wf_checker *checker, wf_flight *flight);
void wf_land_before(wf_checker *checker, const wf_flight *flight);
/* The same for its own rank, which then knows: it leaves no ghost. */
void wf_finish_flight(wf_checker *checker, wf_flight *flight);
/* Frees a put's source, or lands a get. */
void wf_flush_flight(wf_checker *checker, wf_flight *flight);
/* For a rank that waits, and so may learn that its puts have arrived. Before it could have, they
 * are `verified`. */
void wf_lay_ghosts(wf_checker *checker, bool verified);
void wf_drop_flight(wf_checker *checker, wf_flight *flight);

/* hazards.c */
/* What a new operation, or a read with no `to`, races with. */
void wf_find_hazards(wf_checker *checker, wf_flight *flight);
void wf_verify_source(wf_checker *checker, wf_flight *flight);
void wf_verify_target(wf_checker *checker, wf_flight *flight);
/* `hearers` now know of something that `news` did after its rank's flights below `serial`. */
void wf_spread_news(wf_checker *checker, const wf_deed *news, bool weak, uint64_t serial,
                    uint64_t hearers);
/* Notes what this rank may be about to rely on, though it is still in flight; `with_gets`, also
 * what it may have taken for landed. */
void wf_note_suspects(wf_checker *checker, bool with_gets);

/* reports.c */
typedef struct wf_text {
    char bytes[2 * WF_PLACE_BYTES];
} wf_text;

/* "rank 0's put at ring.c:12" */
wf_text wf_name_deed(const wf_checker *checker, const wf_deed *deed);
/* "64 bytes at offset 8 of window 2 on rank 1" */
wf_text wf_name_bytes(wf_locus at, uint64_t bytes);
/* Once for each kind and pair of sites. `other` may be null. */
bool wf_is_new_finding(wf_checker *checker, wf_finding kind, const wf_deed *deed,
                       const wf_deed *other);
void wf_suspect(const wf_checker *checker, wf_finding kind, const char *fix, const char *what);
void wf_report(wf_checker *checker, wf_finding kind, const char *fix, const char *format, ...)
    WF_PRINTF(4);

/* gates.c */
/* Does the least that lets the waiter go on, if that can be done. Sets `seen`. */
bool wf_open_gate(wf_checker *checker, wf_waiter *waiter);
/* The same, but nothing lands. */
bool wf_gate_is_open(wf_checker *checker, wf_waiter *waiter);
/* A caller may be polling, so now and then something that it looks for lands. */
void wf_answer_poll(wf_checker *checker, const wf_waiter *waiter);
/* What passing an open gate uses up. */
weft_status wf_pass_gate(wf_checker *checker, wf_waiter *waiter);

/* schedule.c */
/* Null if the ledger is full. A CPU thread's may be released on return; for a kernel's, call
 * wf_schedule. */
wf_waiter *wf_waiter_add(wf_checker *checker, const wf_waiter *draft);
void wf_waiter_release(wf_checker *checker, wf_waiter *waiter, weft_status status);
/* Lets one waiter go, if all ranks are at rest. */
void wf_schedule(wf_checker *checker);
/* What is due by the clock. */
void wf_schedule_tick(wf_checker *checker);
bool wf_is_voting(const wf_checker *checker, int rank);
bool wf_is_out(const wf_checker *checker, int rank);
/* A table in which wf_trouble, wf_latch and wf_show find a rank's words. */
wf_channel_table wf_watch_of(const wf_checker *checker, int rank, wf_lookout *unused);
weft_status wf_trouble_of(const wf_checker *checker, int rank, int peer);
bool wf_has_failed(const wf_checker *checker);

/* threads.c */
/* Whether no thread of this process could still end a wait. A kernel always could. */
bool wf_process_is_stuck(const wf_checker *checker);

/* deadlock.c */
/* For when no waiter can go on. Reports a deadlock, and aborts the team, if that is sure; or, with
 * `overdue`, if every rank waits or some wait in a cycle. */
void wf_look_for_deadlock(wf_checker *checker, bool overdue);
/* For a wait that ended because its rank has gone. A program may mean that. */
void wf_suspect_leaver(wf_checker *checker, const wf_waiter *waiter);
/* For a rank that ends. Another has left it alone in a collective call, and it has neither aborted
 * nor shrunk the team, so it may not have noticed. */
void wf_report_desertion(wf_checker *checker);

/* calls.c */
/* A call, from when it comes until it is answered. */
typedef struct wf_case {
    wf_call call;
    wf_deed deed;
    uint32_t stage;
    bool again; /* it has been sent away before */
    uint64_t since;
    const wf_handles *set;
    wf_locus remote, local, word;
    uint64_t tray;
    const weft_condition *condition; /* of weft_host_wait_until */
    bool holds;
    wf_waiter *waiter;
    wf_result result;
    wf_traced traced;
} wf_case;

/* Takes `call`, `stage`, `since`, and the deed's site and block. Sets `result`, or `waiter`. */
void wf_case_open(wf_checker *checker, wf_case *it);
/* Once the waiter is released. Sets `result`. */
void wf_case_close(wf_checker *checker, wf_case *it);
/* Publishes a long wait, for weft_team_waiting. */
void wf_show_waiter(wf_checker *checker, wf_waiter *waiter);

/* checker.c */
/* Tells the other teams of this thread that it waits in this one, or no longer. Without the lock.
 */
void wf_be_elsewhere(const wf_checker *here, bool elsewhere);

/* callers.c */
/* After a collective call: waits for the rank's turn to go on. */
void wf_checker_pause(weft_team *team);
/* Sets the deed's site. `text` is the call's, where that is no number. */
void wf_case_site(wf_checker *checker, wf_case *it, const char *text);

/* regions.c */
/* Null unless the rank has the region, and has not freed it. */
wf_handles *wf_handles_of(const wf_checker *checker, uint64_t id);

/* admit.c */
/* Finds the call's channel and windows, and checks it. Reports what is wrong. */
wf_verdict wf_case_admit(wf_checker *checker, wf_case *it);
wf_cell *wf_cell_of(const wf_checker *checker, const wf_handles *set, int rank, uint32_t channel,
                    uint32_t cell);
uint64_t wf_channel_bytes(const wf_set_terms *terms);

/* issue.c */
/* Turns an admitted call that does not wait, or has waited, into flights. */
wf_result wf_case_issue(wf_checker *checker, const wf_case *it);
void wf_set_signal(wf_checker *checker, const wf_deed *deed, uint32_t slot, wf_cell *cell,
                   uint64_t value);

/* desks.c */
weft_status wf_desks_open(wf_checker *checker);
void wf_desks_fill(const wf_checker *checker, wf_channel_table *table);
/* Needs no lock. */
bool wf_desks_have_work(wf_checker *checker);
void wf_desks_serve(wf_checker *checker);
/* Needs no lock. Kernels' calls fail from now on. */
void wf_desks_shut(wf_checker *checker);
void wf_desks_close(wf_checker *checker);

#endif
