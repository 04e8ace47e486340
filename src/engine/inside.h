/* The engine's state. All of it is under the engine's lock, but for what is atomic. */
#ifndef WF_ENGINE_INSIDE_H
#define WF_ENGINE_INSIDE_H

#include "engine/engine.h"
#include "engine/message.h"
#include "engine/stage.h"

#include <weft/kernel.h>

#define WF_LETTERS 64
/* With this many tasks under way, a ring's posters wait. */
#define WF_MOST_BURDEN 1024U
/* Added to a task's address, in the token of its transfers. Other tokens are letters. */
#define WF_TASK_TOKEN 1

typedef struct wf_task wf_task;
typedef struct wf_contact wf_contact;

/* One ring, and what has been taken from it but is not done. */
typedef struct wf_queue {
    wf_area *area;
    wf_ring *ring;
    uint32_t index;
    bool on_gpu;
    uint64_t taken;
    wf_task *first, *last; /* by ticket */
    wf_task *unflushed;    /* the first of them that is */
    uint32_t burden;       /* tasks that are more than a debt */
    bool awaited;          /* someone waits for all up to `awaited_ticket` */
    uint64_t awaited_ticket;
    uint64_t blocked_in; /* the walk in which an earlier task could not finish */
    uint64_t *askers;    /* the ticket that each reply slot is for */
    bool follows;        /* its next descriptor waits until its twin is done up to `twin_count` */
    uint64_t twin_count;

    struct wf_queue *next_dirty;
    bool dirty;              /* the ring's counts may be behind */
    bool staged;             /* they may move only once the GPU has caught up */
    uint64_t gate, gated[2]; /* a gate plus one, and the counts that wait for it */
} wf_queue;

struct wf_area {
    wf_engine *engine;
    wf_layout layout;
    bool on_gpu, managed;
    wf_extent *extents; /* by part, then rank; the base is 0 outside the rank's circle */
    wf_net_range *range;
    struct wf_exposure {
        wf_net_key key;
        bool exposed;
    } * exposures; /* of each rank's first part, or null */
    char no_gpu_direct[WF_MESSAGE_BYTES];
    uint32_t pins; /* tasks that need it */
    bool suspended, retired;
    void (*then)(void *context); /* while it is retiring */
    void *context;
    wf_area *next_retiring;

    wf_area *next_set;
    wf_queue *queues;
    uint32_t queue_count;
    uint32_t turn;     /* the queue that is served first */
    uint64_t *shadows; /* in GPU memory, what the engine has made of its own cells */
};

/* A checked place in a window, or in a tray if `area` is null. */
typedef struct wf_spot {
    wf_area *area;
    uint32_t part;
    uint64_t offset; /* in a tray, the address */
} wf_spot;

/* A descriptor, read and checked. */
typedef struct wf_engine_order {
    weft_op op;
    int peer;
    uint32_t detail, how;
    uint32_t counter, reply; /* plus one */
    bool weak;
    wf_spot remote, local, signal;
    uint64_t bytes, value, operand;
} wf_engine_order;

/* An order that is not done. A debt is one that stands for some that only await an acknowledgement.
 * Without a queue, it is an answer that the rank owes. */
struct wf_task {
    wf_task *earlier, *later; /* in its queue */
    wf_task *next;            /* in one list of its contact */
    wf_queue *queue;
    wf_contact *contact;
    uint64_t ticket;
    uint32_t sequence; /* of the message with its last entry */
    bool is_debt, listed, flushed;

    bool by_nic, lost;
    bool staged;     /* the GPU reads its source */
    bool sent;       /* all but its signal */
    bool announced;  /* a letter must be acknowledged before it is done */
    uint32_t flying; /* writes and reads; or, of a multicast, its parts that are not flushed */
    uint64_t moved;
    wf_task *whole; /* the multicast that this is one rank's part of */
    void *copies;   /* of a load-reduce, a wf_extent for each rank, and then their bytes */
    wf_engine_order order;
};

typedef struct wf_tasks {
    wf_task *first, *last;
    uint32_t count;
} wf_tasks;

/* A message on its way out. */
typedef struct wf_letter {
    struct wf_letter *next;
    wf_contact *contact;
    wf_message_header *header;
    wf_net_range *range;
    wf_entry *last;
    const wf_queue *debtor; /* the queue whose debt covers what is added now */
    uint32_t rail;
    bool staged;   /* the GPU is writing to it, */
    uint64_t gate; /* until this */
} wf_letter;

/* The memory of some letters. A rank gets more than one only if stalled peers hold its letters. */
typedef struct wf_ream {
    struct wf_ream *next;
    wf_memory paper;
    wf_letter letters[WF_LETTERS];
} wf_ream;

/* A peer that the rank has exchanged messages with. It may be the rank itself. */
struct wf_contact {
    int rank;
    wf_contact *next, *next_active;
    bool active, failing, failed;

    wf_letter *open, *sealed, *last_sealed;
    uint32_t letters, flying;
    uint32_t sent, acked, asked; /* sequence numbers */
    uint32_t awaited, lone_asks; /* the last that was wanted; how many in a row were */
    bool asks;
    bool answers_first;
    bool moved; /* since the last patrol, something of ours has arrived or been answered */
    uint64_t moved_at;
    uint64_t unprodded, prodded_at;
    uint64_t full_at; /* when it last had no room, after having had some */
    bool full;
    uint64_t arrival[3]; /* the last: its set, place and epoch */
    wf_tasks parked;     /* have more to send */
    wf_tasks unanswered; /* in the order of their requests */
    wf_tasks unacked;    /* by sequence */
    wf_tasks owed;
    wf_tasks orphans; /* dropped, but the NIC still has them */

    uint32_t received, visible, told, wanted; /* the peer's sequence numbers */
    bool asked_again;
    bool staged;   /* the GPU may not have caught up with `received` */
    uint64_t gate; /* plus one */
    uint32_t gated;
    struct wf_early *early;
    uint32_t mourned; /* `received`, at the last look since the peer has gone */
};

struct wf_engine {
    pthread_mutex_t lock;
    _Atomic int references; /* the rank's, and each area's */
    _Atomic int wanted;     /* threads that wait for the lock */
    weft_team *team;        /* null once the rank has left */
    int rank, size;

    wf_area **areas; /* by slot */
    wf_area *sets, *retiring;
    wf_queue *dirty;
    wf_task *spare_tasks;
    uint64_t walks;

    wf_net *net;
    wf_name key;
    wf_contact **contacts, *all_contacts, *active;
    uint8_t *grief;           /* for each rank that has gone, the looks since it was last heard */
    _Atomic uint32_t tidings; /* the board's, at the last look */
    wf_ream *reams;
    wf_letter *spare_letters;
    wf_stage_state *stage;
    struct {
        uint64_t at, value;
        uint32_t bytes;
    } last_atomic;                  /* on GPU memory, in the message at hand */
    char failure[WF_MESSAGE_BYTES]; /* of the last contact that failed */
    uint32_t rails, flying, spare_count;
    bool ordered; /* a message cannot overtake a write */
    bool broken;
    bool backlog;    /* the last pass left descriptors in a ring */
    bool has_worked; /* since `worked_at` */

    pthread_t thread;
    uint64_t patrolled_at, spent, naps, long_nap; /* these are the thread's own */
    uint64_t mourned_at;  /* and this, which is 0 unless a rank's last messages are awaited */
    _Atomic uint64_t nap; /* that it is taking, or 0 */
    _Atomic uint64_t worked_at, gpu_worked_at, posted_at, drained_at;
    _Atomic uint32_t bell, streak;
    bool running;
    _Atomic bool awake, stop;
    _Atomic bool helped;     /* the rank's own threads have driven since its last look */
    _Atomic bool left_work;  /* and the last of them went away from some */
    _Atomic bool unfinished; /* the last pass could not send all */
    _Atomic bool again;
};

/* engine.c */

weft_status wf_engine_make(weft_team *team);
void wf_engine_release(wf_engine *engine);
void wf_engine_lock(wf_engine *engine);
void wf_engine_unlock(wf_engine *engine);
/* One round of everything. Returns whether there was work. */
bool wf_engine_pass(wf_engine *engine, bool listen);
/* Aborts the team with this thread's message, and does no more work. */
void wf_engine_break(wf_engine *engine);
/* The same, because memory has run out. */
void wf_engine_starve(wf_engine *engine);

/* areas.c */

static inline const wf_extent *wf_extent_of(const wf_area *area, uint32_t part, int rank)
{
    return &area->extents[(size_t)part * (size_t)area->engine->size + (size_t)rank];
}

static inline const wf_memory *wf_memory_of(wf_spot spot, int rank)
{
    return &spot.area->layout.memory[spot.part * (size_t)spot.area->engine->size + (size_t)rank];
}

static inline bool wf_fits(const wf_extent *extent, uint64_t offset, uint64_t bytes)
{
    return bytes <= extent->bytes && offset <= extent->bytes - bytes;
}

static inline bool wf_is_on_gpu(wf_spot spot)
{
    return spot.area && spot.area->on_gpu;
}

/* 0 if that rank's copy is not mapped. */
static inline uint64_t wf_address_of(wf_spot spot, int rank)
{
    uint64_t base = spot.area ? wf_extent_of(spot.area, spot.part, rank)->base : 0;
    return spot.area && !base ? 0 : base + spot.offset;
}

/* Whether the CPU reaches that rank's copy. */
static inline bool wf_is_at_hand(wf_spot spot, int rank)
{
    return !spot.area || (!spot.area->on_gpu && wf_address_of(spot, rank));
}

void wf_areas_finish_retiring(wf_engine *engine, bool by_force);

/* queue.c */

/* Takes descriptors. Returns whether there were any. */
bool wf_queue_serve(wf_engine *engine, wf_queue *queue);

/* task.c */

/* Null if memory has run out. `order` is null for a debt; `queue`, for an answer. */
wf_task *wf_task_new(wf_engine *engine, wf_queue *queue, wf_contact *contact,
                     const wf_engine_order *order);
void wf_task_flush(wf_engine *engine, wf_task *task);
/* Ends the task, unless a list or the NIC still has it. */
void wf_task_settle(wf_engine *engine, wf_task *task);
/* Ends it for whoever waits, with a failure. */
void wf_task_drop(wf_engine *engine, wf_task *task);
void wf_tasks_push(wf_tasks *tasks, wf_task *task);
/* Takes out the task after `before`, or the first. */
wf_task *wf_tasks_pull(wf_tasks *tasks, wf_task *before);
void wf_queue_touch(wf_engine *engine, wf_queue *queue);
void wf_queue_count(wf_engine *engine, wf_queue *queue, uint32_t counter);
void wf_queue_reply(const wf_queue *queue, uint32_t reply, uint64_t ticket, uint64_t value,
                    weft_status status);
/* Brings the rings' counts up to date. */
void wf_queues_publish(wf_engine *engine);

/* send.c */

/* Carries out an order, or begins to. `whole` may be null. */
void wf_order_start(wf_engine *engine, wf_queue *queue, const wf_engine_order *order,
                    wf_task *whole);
/* Adds 8 bytes to the letter that the queue is filling, if there is one with room. */
bool wf_append_word(wf_engine *engine, const wf_queue *queue, int peer, const wf_spot *window,
                    uint64_t offset, uint64_t value);
/* Sends what the contact's parked tasks and owed answers can send now. */
void wf_contact_advance(wf_engine *engine, wf_contact *contact);
void wf_transfer_ended(wf_engine *engine, wf_task *task);

/* contact.c */

/* Null if memory has run out. */
wf_contact *wf_contact_of(wf_engine *engine, int rank);
void wf_contact_activate(wf_engine *engine, wf_contact *contact);
/* Has the peer acknowledge all that has been written to it. */
void wf_contact_ask(wf_engine *engine, wf_contact *contact);
/* How many of `bytes` the next entry can have, or -1 if there is no letter to be had. With `whole`,
 * all or nothing. */
int64_t wf_contact_room(wf_engine *engine, wf_contact *contact, uint32_t rail, uint64_t bytes,
                        bool whole);
/* Needs room. Returns the place for the entry's bytes. */
void *wf_contact_write(wf_contact *contact, wf_entry entry);
/* Sends a header alone, ahead of what is not sealed. */
void wf_contact_prod(wf_engine *engine, wf_contact *contact, uint32_t flags);
/* Gives up on the peer, at the next safe moment, for the reason in this thread's message. */
void wf_contact_fail(wf_engine *engine, wf_contact *contact);
void wf_contact_drop_all(wf_engine *engine, wf_contact *contact);
void wf_letter_free(wf_engine *engine, wf_letter *letter);
/* Returns whether anything was sent. */
bool wf_contacts_tend(wf_engine *engine);
/* Whether the peer's messages so far have all taken effect. */
bool wf_contact_has_landed(wf_engine *engine, wf_contact *contact);

/* Whether the peer is due to hear that its messages up to this one have arrived. */
static inline bool wf_contact_wants_ack(const wf_contact *contact, uint32_t upto)
{
    return upto - contact->told >= WF_UNACKED / 4 ||
           (wf_is_after(contact->wanted, contact->told) && !wf_is_after(contact->wanted, upto));
}

static inline bool wf_contact_is_awaited(const wf_contact *contact)
{
    return contact->sent != contact->acked || contact->parked.first || contact->unanswered.first ||
           contact->flying;
}
uint64_t wf_header_tag(const wf_engine *engine, const wf_message_header *header);

/* loss.c */

/* Gives up on the peers that have taken nothing for too long. */
void wf_contacts_patrol(wf_engine *engine, uint64_t now, bool overslept);
/* One look at the ranks that have gone. Returns whether any needs another. */
bool wf_contacts_mourn(wf_engine *engine);
/* Fails a contact whose rank has been given up. */
void wf_contact_check(wf_engine *engine, wf_contact *contact);

/* receive.c */

/* Takes in whatever has come from the network. Returns whether more is likely to follow. */
bool wf_receive(wf_engine *engine, const void *data, size_t bytes);
void wf_forget_early(wf_contact *contact);

/* apply.c */

typedef enum wf_outcome {
    WF_APPLIED,
    WF_STALE, /* every rank has freed what it names */
    WF_MALFORMED
} wf_outcome;

/* Checks the range that an entry names on a rank. */
wf_outcome wf_locate(const wf_engine *engine, const wf_entry *entry, int rank, uint64_t bytes,
                     wf_spot *spot);
/* Carries out an entry that writes, from `from` on `rank`'s memory. `*old` is a fetch's result. */
wf_outcome wf_apply(wf_engine *engine, int from, int rank, const wf_entry *entry, const void *data,
                    uint64_t *old);
void wf_land(wf_engine *engine, wf_spot spot, int rank, const void *data, size_t bytes);
/* Adds to a signal, or to a counter after the signals. */
void wf_cell_add(wf_engine *engine, wf_area *set, int rank, uint32_t index, uint64_t cell,
                 uint64_t value);

/* network.c */

void wf_network_close(wf_engine *engine);
/* Does nothing if memory is short. */
void wf_letters_add(wf_engine *engine);

#endif
