/* One rank's membership of a team. */
#ifndef WF_TEAM_TEAM_H
#define WF_TEAM_TEAM_H

#include "base/platform.h"
#include "base/settings.h"
#include "memory/memory.h"
#include "team/rendezvous.h"

#define WF_NETWORK_BYTES 128

/* A rank's place. Each of the first three is the lowest rank that shares it. */
typedef struct wf_place {
    int host;
    int process;
    int gpu;       /* -1 for none */
    int gpu_index; /* among the team's GPUs */
} wf_place;

/* A piece of a peer's memory that came by the mailbox. */
typedef struct wf_parcel {
    wf_name secret;
    uint64_t region; /* 0 for the board of a split's part */
    int rank;
    uint32_t part;
    uint32_t index;
    wf_piece piece;
} wf_parcel;

struct weft_team {
    int rank, size;
    uint32_t serial;          /* unique in this process; handles carry it */
    _Atomic uint32_t tidings; /* the board's, at the last wf_take_tidings */
    _Atomic uint64_t timeout;
    uint64_t seed; /* the checker's plus one, or 0 */
    wf_gpu *gpu;
    wf_home *home;

    wf_place *places;
    int hosts, processes, gpus;
    bool all_have_gpus;
    int cut_off[2];                   /* two ranks whose GPUs cannot reach each other, or -1 */
    wf_gap gap;                       /* and why */
    bool gpu_atomics;                 /* all GPUs are atomic with each other, in GPU memory */
    bool crowded;                     /* more ranks than cores */
    char no_domain[WF_MESSAGE_BYTES]; /* why GPUs of different hosts cannot reach each other */

    /* For collective calls, which hold `calling`. */
    pthread_mutex_t calling;
    uint32_t round;
    bool switch_proved;
    _Atomic uint64_t regions_made;
    int mailbox;
    int listener; /* for the mirror, until the rank has entered */
    wf_parcel *parcels;
    size_t parcel_count;
    weft_status mail_status;
    char mail_message[WF_MESSAGE_BYTES];

    char network[WF_NETWORK_BYTES]; /* the option */
    wf_nic_wish nic;
    weft_need mlx5_need;            /* never the default */
    _Atomic bool has_no_mlx5;       /* it was preferred, and could not be opened */
    char no_mlx5[WF_MESSAGE_BYTES]; /* why */
    _Atomic bool networked;         /* it has opened the network */
    _Atomic bool heard_of_loss;     /* in a vote, maybe before this process has noticed it */
    _Atomic bool superseded;        /* by one that a shrink made */
    bool inherited;                 /* this is a forked child's copy */
    _Atomic uint32_t aborters;      /* threads in weft_team_abort */
    _Atomic int first_lost;         /* 0, or 1 + the rank that `loss` is about */
    char loss[WF_MESSAGE_BYTES];

    _Atomic(const weft_term *) glossary;
    struct wf_tracer *trace;    /* with WEFT_TRACE */
    struct wf_descent *descent; /* if a shrink made the team */

    /* The upper layers'. */
    _Atomic(struct wf_engine *) engine;
    _Atomic(struct wf_mlx5 *) mlx5;
    struct wf_launcher *launcher;
    struct wf_checker *checker;
    void (*pause)(weft_team *team); /* the checker's, for the end of a collective call */
    _Atomic(struct wf_courier *) courier;
    _Atomic uint32_t order; /* see wf_show_order */
};

/* A vote orders the rank's threads with its engine by way of other processes, which a thread
 * sanitizer does not see. Both call this around their turns. Accepts null. */
static inline void wf_show_order(weft_team *team)
{
    if (WF_THREAD_SANITIZER && team)
        team->order++;
}

/* A rank with no team yet, and all of its `member` but the process; a mailbox's name that is there
 * stays. Destroy it if this fails. */
weft_status wf_team_new(int gpu, uint64_t timeout, wf_member *member, weft_team **made);
/* For a rank of a team that may span hosts: listens at `member->address`, and fills in its port. */
weft_status wf_team_listen(weft_team *team, wf_member *member);
/* Both, for a team that comes of `parent`, whose options it has. */
weft_status wf_team_beget(const weft_team *parent, wf_member *member, weft_team **made);
/* Takes the seat of `team->rank`; as wf_home_open. Then comes wf_topology_settle. */
weft_status wf_team_enter(weft_team *team, const wf_name *board, int fd, wf_job **job);
/* Ends a join in a vote on `status`, if the rank has come far enough to have one. */
weft_status wf_team_settle(weft_team *team, weft_status status);
/* All of these, around a meeting. A failure noted in its hello goes to the other ranks too. */
weft_status wf_team_form(wf_meeting *meeting, int gpu, wf_job **job, weft_team **formed);
/* Tells the others that the rank makes no more collective calls. */
void wf_team_withdraw(weft_team *team);
/* Then tells them WF_FINISHED or WF_ENDED, which ends their waits on it. */
void wf_team_finish(const weft_team *team, uint32_t fate);
/* Both, with WF_ENDED. Destroying the team does it too. */
void wf_team_end(weft_team *team);
/* Accepts null. `last` runs if this was the process's last rank of the team. */
void wf_team_destroy(weft_team *team, void (*last)(wf_home *home));
/* The team that a handle belongs to, or null. */
weft_team *wf_team_of(uint64_t id);
/* A handle's id, without flags. */
uint64_t wf_team_id(const weft_team *team, bool on_gpu);

weft_status wf_check_rank(const weft_team *team, int rank);

static inline bool wf_is_local(const weft_team *team, int rank)
{
    return team->places[rank].process == team->places[team->rank].process;
}

/* Whether peers may need the rank after it has finished. */
static inline bool wf_serves_peers(const weft_team *team)
{
    return team->networked || team->mlx5 || team->checker;
}

/* Whether the team has the mlx5 route, or will try to open it. */
static inline bool wf_may_drive(const weft_team *team)
{
    return team->mlx5_need != WEFT_NEED_DECLINED && !team->seed && !team->has_no_mlx5;
}

static inline bool wf_leads_process(const weft_team *team)
{
    return team->places[team->rank].process == team->rank;
}

/* The ranks that map each other's memory of a region. All others take the proxy route. */
typedef enum wf_circle {
    WF_ALL,
    WF_HOST,
    WF_PROCESS,
    WF_SELF
} wf_circle;

static inline bool wf_in_circle(const weft_team *team, wf_circle circle, int rank)
{
    return circle == WF_HOST      ? team->places[rank].host == team->places[team->rank].host
           : circle == WF_PROCESS ? wf_is_local(team, rank)
                                  : circle == WF_ALL || rank == team->rank;
}

/* Works out the places, and ends the join with a vote. */
weft_status wf_topology_settle(weft_team *team, weft_status status);

/* A rank's share of its GPU's multiprocessors. */
uint32_t wf_gpu_share(const weft_team *team, int rank);

/* Every rank gives its status and a payload. All return WEFT_OK, or all the same error. */
weft_status wf_vote(weft_team *team, const char *step, weft_status status, const void *payload,
                    size_t bytes);
/* Gives up `calling`, once the checker, if there is one, lets the rank go on. */
void wf_end_collective(weft_team *team, weft_status status);
/* A rank's payload in the last vote, if that passed. */
const void *wf_payload(const weft_team *team, int rank);
/* The timeout, lost rank or abort that has ended a vote, and so ends all later ones; or WEFT_OK. */
weft_status wf_check_broken(const weft_team *team);
/* WEFT_ABORTED, with the reason, or WEFT_OK. */
weft_status wf_check_aborted(const weft_team *team);
/* The same, only if the rank was voted out, or has gone on to the team that a shrink made. */
weft_status wf_check_current(const weft_team *team);

/* Sends a descriptor to a rank. It has arrived once the next vote passes. */
weft_status wf_mail_send(weft_team *team, int rank, wf_parcel parcel);
/* The same for the pieces of a part of a region, to each other process. Fabric handles wait for
 * wf_mail_publish. */
weft_status wf_mail_post(weft_team *team, uint64_t region, uint32_t part, const wf_memory *memory);
/* Collective, and a vote on `status`: gives every rank the fabric handles that any has posted. */
weft_status wf_mail_publish(weft_team *team, const char *step, weft_status status);
/* Moves what has arrived to `parcels`. A failure is kept in `mail_status`. */
void wf_mail_collect(weft_team *team);
/* The `count` pieces collected from `rank` for a part of a region. They stay the team's. */
weft_status wf_mail_find(const weft_team *team, int rank, uint64_t region, uint32_t part,
                         wf_piece *pieces, uint32_t count);
void wf_mail_discard(weft_team *team);

/* Alive, left, dead for sure, or silent: stopped or cut off, also if only this rank's network has
 * given up on it. As wf_health_on, it may wait for 0.2 s. */
weft_health wf_health_of(const weft_team *team, int rank);
/* Latches the losses that the board shows, but for those that are the engine's to latch. */
void wf_take_tidings(weft_team *team);
/* Makes the rank's waits on `peer` return WEFT_PEER_LOST. */
void wf_latch_loss(const weft_team *team, int peer);
bool wf_loss_is_latched(const weft_team *team, int peer);
/* The same, and keeps the first reason. */
void wf_note_loss(weft_team *team, int peer, const char *reason);
/* Whether a vote or an operation has failed for a lost rank, if only on a peer's word. */
bool wf_has_heard_of_loss(const weft_team *team);
/* As weft_team_status. `with_waits` adds wf_say_waits to a timeout. */
weft_status wf_first_failure(const weft_team *team, bool with_waits, weft_report *out);
/* Whether that is a wait's. Keeps this thread's message. */
bool wf_wait_has_failed(const weft_team *team);
/* The team's part of weft_team_clear. */
void wf_forget_failures(weft_team *team);
/* Adds what weft_team_describe gives to this thread's message. */
void wf_say_waits(const weft_team *team);
/* What a wait is for: "rank 1 (channel 0, signal 2): wanted 3, saw 2". */
void wf_describe_wait(const weft_report *report, char *text, size_t room);
/* Sets this thread's message from a report. `rule` is a wf_rule. */
void wf_explain(const weft_team *team, const weft_report *report, uint32_t rule);

#endif
