/* A wire from this process to every other of a team that spans hosts. Of two processes, the one
 * with the lower ranks calls. Handling an event costs the same however many wires there are. */
#ifndef WF_TEAM_MESH_H
#define WF_TEAM_MESH_H

#include "base/wire.h"
#include "team/canary.h"
#include "team/health.h"

typedef enum wf_topic {
    /* A caller's first words, which the mesh answers itself. */
    WF_NEWS_HELLO = 1,
    WF_NEWS_ROSTER,
    /* A sign of life, as any news is. */
    WF_NEWS_BEAT,
    /* The ports of the sender's canaries, and their keeper; that a process's canary has ended. */
    WF_NEWS_CANARIES,
    WF_NEWS_DYING,
    /* The mirror's. */
    WF_NEWS_BALLOT,
    WF_NEWS_PASSED,
    WF_NEWS_RESEND,
    WF_NEWS_VERDICT,
    WF_NEWS_TROUBLE,
    WF_NEWS_BREAK,
    WF_NEWS_STAGE,
    WF_NEWS_LEFT,
    WF_NEWS_FATE,
    WF_NEWS_QUESTION,
    WF_NEWS_ACCOUNT,
    WF_NEWS_ABORT,
    /* A shrink's. */
    WF_NEWS_OUSTED,
    WF_NEWS_STANCE
} wf_topic;

typedef struct wf_news {
    wf_topic about;
    int rank;
    uint32_t number; /* a process, a round or a slot */
    weft_status status;
    uint64_t value;
    char step[sizeof(((wf_ballot *)0)->step)];
    char text[WF_MESSAGE_BYTES];
} wf_news;

/* Another process, or a caller that has not said who it is. */
typedef struct wf_mesh_party {
    int rank; /* its process's lowest; -1 for a caller */
    bool lost;
    bool silent;     /* its wire stays, so that it does not take this process for dead on waking */
    bool dying;      /* it is dead for sure, though its sockets may be open */
    int owed;        /* members that a caller has asked for, and is yet to get */
    uint32_t events; /* that the poller watches for; 0 if it does not know the socket */
    uint64_t since;  /* when a caller came; when a process was last heard, or was lost */
    struct wf_mesh_party *next_free;
    wf_wire wire;
} wf_mesh_party;

/* Processes are numbered in the order of their lowest ranks. */
typedef struct wf_mesh {
    const wf_home *home;
    void (*take)(struct wf_mesh *mesh, int process, wf_news *news);
    /* When the process falls silent; and when its wire ends, after all that it has said. */
    void (*lose)(struct wf_mesh *mesh, int process);
    /* Held for all but opening and closing. */
    pthread_mutex_t lock;
    int own, count;
    int live; /* other processes that are not lost */
    bool closing;
    wf_mesh_party *peers; /* this process's own entry counts as lost */

    int poller, bell, listener;
    bool accepts;
    int first_awaited;
    uint64_t look_at, pause;
    wf_ear ear;
    uint64_t beat_at;
    int suspects;
    wf_mesh_party *callers, *free_callers;
    int callers_used, next_pushed_out;
    wf_canary canaries[WF_CANARIES];
    int keeper;             /* the process that has tripwires to them */
    wf_tripwire *tripwires; /* WF_CANARIES for each process */
} wf_mesh;

/* The first three fields are the caller's to fill. Close the mesh also if this fails. */
weft_status wf_mesh_open(wf_mesh *mesh, int rank);
void wf_mesh_close(wf_mesh *mesh);
/* In a forked child: closes the descriptors, and does nothing else. */
void wf_mesh_disown(wf_mesh *mesh);

/* Takes over `*listener`. */
void wf_mesh_listen(wf_mesh *mesh, int *listener);
/* Neither blocks. What has no room in the socket goes in a later turn. */
void wf_mesh_queue(wf_mesh *mesh, int process, const wf_news *news);
void wf_mesh_flush(wf_mesh *mesh, int process);
/* Both of those. */
void wf_mesh_tell(wf_mesh *mesh, int process, const wf_news *news);
void wf_mesh_tell_all(wf_mesh *mesh, const wf_news *news);
/* A rank of that process which has not said that it leaves, or -1. */
int wf_mesh_remaining_rank(const wf_mesh *mesh, int process);
/* Has the next turns find out whether a process whose wire has ended is dead. */
void wf_mesh_suspect(wf_mesh *mesh, int process);
/* Ends each wire once it has sent everything, and cuts the present turn short. */
void wf_mesh_hang_up(wf_mesh *mesh);
/* Gives up the lock to wait for events, for some 50 ms at most, and then handles them. */
void wf_mesh_turn(wf_mesh *mesh);

#endif
