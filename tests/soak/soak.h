/* A round of the soak is one job with one or two faults, all drawn from a seed. Its processes keep
 * a ledger in shared memory, which owes nothing to the library. */
#ifndef TESTS_SOAK_H
#define TESTS_SOAK_H

#include "../host/support.h"

#include <stdatomic.h>

#define MOST_PROCESSES 6
#define MOST_RANKS 12
#define MOST_FAULTS 2
#define MOST_TEAMS 64
#define DIARY_LINES 6

/* Seconds: how long a rank may be silent where a round stops or cuts off ranks; the timeout of a
 * team whose join is to fail; and the length of a round that counts as a hang. */
#define SILENCE 1.5
#define JOIN_TIMEOUT 4.0
#define HANG 90.0

/* A bit for each rank of the round's first team. */
typedef uint32_t rank_set;

typedef enum job_phase {
    JOINING,
    WINDOWS,
    CHANNELS,
    TRAFFIC,
    SHRINKING,
    LEAVING,
    DONE,
    PHASES = DONE
} job_phase;

typedef enum fate {
    KILL,
    EXIT,
    CRASH,
    PAUSE, /* a stop that is too short to count */
    STOP,  /* until the others have gone on */
    DOZE,  /* a stop of about the deadline, which may end either way */
    /* In these the process only gives the moment. */
    SPLIT,
    ONE_WAY, /* one side hears nothing of the other */
    ONE_LINK,
    FLICKER, /* a split that heals at about the deadline */
    FATES
} fate;

typedef enum routing {
    DIRECT,
    PROXY,
    HOSTS,      /* made up, on loopback */
    NAMESPACES, /* of partitions.sh */
    ROUTES
} routing;

typedef struct fault {
    fate fate;
    int process;
    job_phase phase;
    uint64_t step; /* of the traffic */
    double delay;  /* from there */
    double length; /* at most; 0 is until the others have gone on */
    /* For a cut, a bit for each host: what the second hosts no longer get from the first. */
    uint32_t from, to;
} fault;

typedef struct plan {
    uint64_t seed;
    routing route;
    int hosts, processes, threads, size;
    bool registers;    /* a window of the caller's memory too */
    bool shrinks_once; /* with no cause, so that a fault can hit a shrink */
    uint64_t steps;    /* at least, in the last team */
    double timeout, silence;
    int fault_count;
    fault faults[MOST_FAULTS];
} plan;

typedef enum ending {
    RUNNING,
    FINISHED,
    NEVER_JOINED,
    VOTED_OUT,
    NO_QUORUM
} ending;

typedef struct account {
    _Atomic job_phase phase;
    _Atomic ending ending;
    _Atomic uint64_t steps;    /* in all its teams */
    _Atomic uint32_t refusals; /* shrinks without a quorum */
    _Atomic rank_set team;
    uint32_t lines;
    char diary[DIARY_LINES][320];
} account;

typedef struct ledger {
    _Atomic bool armed[MOST_FAULTS];
    _Atomic bool calm; /* every fault that was armed is over, so the job may end */
    _Atomic rank_set teams[MOST_TEAMS];
    account ranks[MOST_RANKS];
    _Atomic bool failed;
    char why[512];
} ledger;

extern const char *const phase_names[], *const fate_names[], *const route_names[];
/* The round at hand. */
extern plan the_plan;
extern ledger *the_ledger;

static inline bool is_death(fate what)
{
    return what < PAUSE;
}

static inline bool is_cut(fate what)
{
    return what >= SPLIT;
}

static inline bool has(uint32_t set, int member)
{
    return set >> member & 1;
}

/* plan.c */
uint64_t mix(uint64_t bits);
plan draw_plan(uint64_t seed, bool partition);
void print_plan(void);
int host_of(int process);
rank_set ranks_of(int process);

/* judge.c. The round's first complaint is the one that counts. */
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);
bool is_struck(int rank);
/* Ranks that the others may have lost by now. */
rank_set suspects(void);
/* `overslept`: a pause was not short after all. */
void judge_endings(bool overslept);
void print_ledger(void);

/* Ends the process of a rank. */
#define INSIST(condition, ...) ((condition) ? (void)0 : (complain(__VA_ARGS__), vanish()))

/* rank.c */
__attribute__((noreturn)) void run_process(int process, const weft_id *id);

/* traffic.c */
enum {
    KEPT,
    REGISTERED,
    PASSING, /* made and freed as the traffic goes on */
    WINDOW_KINDS
};

typedef struct player {
    int me; /* in the first team */
    weft_team *team;
    int generation, rank, size;
    int first_rank[MOST_RANKS]; /* of each rank of `team` */
    rank_set members;
    weft_window *windows[WINDOW_KINDS];
    weft_channel ch;
    uint64_t step; /* in this team */
    bool last_step;
} player;

extern const size_t window_bytes[WINDOW_KINDS];
/* Marks a new window; and checks that the marks stay, and that lost ranks write nothing. */
void mark_window(const player *p, int kind);
void fence_off_the_lost(const player *p);
void check_windows(const player *p);
/* Before the team's first step, and a meeting. */
void reset_count(const player *p);
weft_status take_step(player *p);
/* Plain stores to every copy that is mapped, whatever has become of its rank. */
void store_late(const player *p);

/* round.c. For each fault, the phase that it hit; DONE if it came too late. */
bool play_round(job_phase hit[MOST_FAULTS]);

/* cut.c. Rounds that run at once have hosts of their own, and number them from 0. */
extern int first_host;
const char *address_of(int host);
bool enter_host(int host);
void cut_links(const fault *cut);
void heal_links(const fault *cut);

#endif
