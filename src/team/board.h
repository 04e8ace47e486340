/* The board: host memory that all ranks of a team map. They vote on it, and their waits read it. */
#ifndef WF_TEAM_BOARD_H
#define WF_TEAM_BOARD_H

#include "base/address.h"
#include "base/job.h"
#include "gpu/gpu.h"
#include "team/canary.h"

#include <pthread.h>
#include <sched.h>
#include <weft/kernel/layout.h>

/* Changes with anything that ranks send each other, or put on the board. */
#define WF_TEAM_FORMAT 4U

/* Windows and channel sets that a team can have at once. */
#define WF_SLOTS 4096U
/* Under the checker, a board ends in its ledger. Only what is touched takes memory. */
#define WF_LEDGER_BYTES ((size_t)512 << 20)
#define WF_BALLOT_BYTES 256
#define WF_HOST_CALLS 16
/* The one after the host calls' is for the trial of the switch. */
#define WF_ANSWERS (WF_HOST_CALLS + 1)

/* What a rank says of itself when it joins. */
typedef struct wf_member {
    wf_name process;
    wf_name host; /* zero in a team that formed on one host */
    wf_name mailbox;
    wf_address address;       /* where it listens, in a team that spans hosts */
    uint32_t multiprocessors; /* 0 without a GPU */
    uint32_t mps;
    uint32_t most_blocks; /* its share in the team that this one was split from, or 0 */
    uint64_t seed;        /* as wf_read_seed gives it */
    unsigned char gpu_uuid[16];
    uint64_t silence; /* the nanoseconds that it allows, or 0 */
    cpu_set_t cores;
    uint32_t job_rank; /* 1 + its process's number under `weft run`, or 0 */
    int32_t pid;
} wf_member;

typedef struct wf_ballot {
    _Atomic uint32_t round; /* written last */
    weft_status status;
    char step[32];
    union {
        char message[WF_MESSAGE_BYTES];
        uint64_t payload[WF_BALLOT_BYTES / 8];
    };
} wf_ballot;

typedef struct wf_seat {
    wf_member member;
    /* The lowest rank that shares each; -1 for no GPU. */
    int host, process, gpu;
    int sharers; /* ranks on its GPU, if it is their lowest */
    int next;    /* the next rank of its process, or 0 */
    int state;   /* which of the board's states is its own */
    _Atomic uint32_t left;
    _Atomic uint32_t networked;
    _Atomic uint32_t fate, announced; /* see health.h; and how much of it the latches show */
    _Atomic uint32_t cut;             /* its process's wire has ended */
    /* These are in the seat of a process's lowest rank. */
    _Atomic uint32_t suspected; /* its wire has just ended, and the mirror does not know why */
    _Atomic uint32_t lifeline;
    _Atomic uint16_t canaries[WF_CANARIES]; /* their ports, or 0 */
    _Atomic uint32_t refusals;              /* see wf_has_closed_ports */
    _Atomic uint64_t beat_at;
    /* For a shrink: see accord.h. */
    _Atomic uint32_t ousted; /* 1 + the rank that put it out */
    _Atomic uint32_t rival;  /* it is out, and has put a rank of this process out */
    _Atomic uint64_t stance;
    /* By the round's parity: no rank is two rounds ahead of one that still reads. */
    wf_ballot ballots[2];
} wf_seat;

/* Where the library's kernel answers a host call. */
typedef struct wf_answer {
    uint64_t value;
    uint64_t status;
    uint64_t sequence; /* written last */
    uint64_t unused[5];
} wf_answer;

/* Then come the states, which GPUs map: answers, a wf_state and latches for each rank that maps
 * this board. Then the seats; then the stages, a slot at a time, so that only the slots in use take
 * memory. */
typedef struct wf_board {
    _Atomic uint64_t aborted;
    _Atomic uint32_t aborter; /* rank + 1 */
    char reason[244];
    wf_name name;
    wf_name secret;
    _Atomic uint64_t verdict;
    _Atomic uint32_t bell;
    int states;
    _Atomic uint32_t turn;    /* of a shrink */
    _Atomic uint32_t tidings; /* counts the changes of seats' fates */
    uint32_t has_ledger;
    char unused[4];
} wf_board;

/* What the team's ranks in one process share. */
typedef struct wf_home {
    struct wf_home *next;
    wf_name name;
    int references;
    int size, states;
    wf_board *board;
    wf_seat *seats;
    wf_job *job; /* null outside `weft run` */
    bool board_pinned, job_pinned;
    bool spans_hosts;
    _Atomic uint64_t timeout;         /* of one of its ranks */
    int rank;                         /* any of the process's */
    struct wf_mirror *_Atomic mirror; /* if it spans hosts */
    struct wf_hearsay *hearsay;       /* the same */
    struct wf_watcher *watcher;       /* or else, if it has other processes */
    uint64_t silence;                 /* the longest of the members' */
    _Atomic bool at_hand;  /* all ranks were, as in a shrink: one that does not enter is silent */
    pthread_rwlock_t lock; /* for `regions` */
    struct wf_region *regions;
    /* Under the checker. */
    bool has_ledger;
    void *ledger;
    struct wf_premises *premises;
    struct wf_grave *graves;
} wf_home;

/* Maps the launcher's page. Leaves `*job` null outside `weft run`. */
weft_status wf_job_open(uint64_t timeout, wf_job **job);
/* Accepts null. */
void wf_job_close(wf_job *job);
/* WEFT_ABORTED, with the reason, or WEFT_OK. Accepts null. */
weft_status wf_job_check(const wf_job *job);

bool wf_spans_hosts(const wf_member *members, int size);
/* Makes a board with these members, as a descriptor. Its secret is random if that is null. Each
 * process of a team that spans hosts makes its own, with one name and secret. */
weft_status wf_board_create(const wf_member *members, int size, const wf_name *name,
                            const wf_name *secret, int *fd);
/* The first abort's rank and reason stay. */
void wf_abort_board(wf_board *board, int rank, const char *reason);

/* Whether the team or its job has been aborted. */
bool wf_is_aborted(const wf_home *home);
/* Finds or makes the home of `rank`'s process. A new home takes over `*job`, and nulls it. */
weft_status wf_home_open(const wf_name *name, int fd, int rank, int size, wf_job **job,
                         wf_home **home);
weft_status wf_home_pin(wf_home *home, wf_gpu *gpu);
/* Gives up a reference. The caller that gets true had the last one, and must destroy the home. */
bool wf_home_release(wf_home *home);
/* `last`, unless null, empties the home once no kernel can be using it. */
void wf_home_destroy(wf_home *home, void (*last)(wf_home *home));
/* Calls `visit` on each home of this process until it returns true. */
bool wf_homes_any(bool (*visit)(wf_home *home, void *context), void *context);

/* How far a rank has let go of the region in a slot: see wf_stage. */
_Atomic uint64_t *wf_stage_of(const wf_home *home, uint32_t slot, int rank);
/* Raises that. */
void wf_mark_stage(const wf_home *home, int rank, uint32_t slot, uint64_t mark);

wf_seat *wf_seat_of(const wf_home *home, int rank);
bool wf_same_process(const wf_home *home, int a, int b);
/* The lowest rank of that one's process. */
int wf_leader_of(const wf_home *home, int rank);

/* Who keeps a rank's failure, in the order in which the host looks; the last that has one counts.
 * The first two are WF_SIDE. The checker has its own record for what it tells a kernel, since a CPU
 * cannot contend with a GPU for one. It is read last, or the kernel's next failure could pass it.
 */
typedef enum wf_witness {
    WF_CPU,
    WF_GPU,
    WF_CHECKER_FOR_GPU,
    WF_WITNESSES
} wf_witness;

/* In a team that spans hosts, the rest are for the ranks of this process only. */
wf_answer *wf_answers_of(const wf_home *home, int rank);
wf_state *wf_state_of(const wf_home *home, int rank);
wf_record *wf_failure_of(const wf_home *home, int rank, wf_witness witness);
/* The address of a rank's latch for `peer`, which runs from WEFT_ANY to the team's size. */
uint64_t wf_latch_at(const wf_home *home, int rank, int peer);

#endif
