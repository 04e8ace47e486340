/* What the parts of the software NIC share. A process has one NIC thread for all its devices, and
 * reaches other processes over abstract Unix sockets. Unless it says otherwise, a function here
 * needs the lock. A driver call that may wait for a kernel is never made under it. */
#ifndef TESTS_SOFTNIC_INSIDE_H
#define TESTS_SOFTNIC_INSIDE_H

#include "ring.h"
#include "softnic.h"

#include <errno.h>
#include <pthread.h>

#define SN_PIECE ((uint32_t)64 << 10) /* the most data in one message */
#define SN_MOST_READS 16
#define SN_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* ---- The lock, the settings and the counts: controls.c ---- */

typedef struct sn_process {
    softnic_settings settings; /* with the defaults filled in */
    softnic_counts counts;
    bool paused;
    int inject_in;
    uint8_t injected;
    uint16_t node;    /* the number of this process's socket */
    uint32_t numbers; /* from which keys and QP numbers come */
    struct sn_qp *qps;
    struct sn_region *regions;
} sn_process;

extern sn_process sn;

bool sn_lock(void);
void sn_unlock(const bool *locked);
/* Until the end of the block. */
#define SN_LOCK() __attribute__((cleanup(sn_unlock), unused)) const bool sn_locked = sn_lock()
/* The same for the NIC's thread, which lets the others go first. */
void sn_lock_last(void);

/* These three take the lock. The first counts a call, and sets errno if it is to fail. */
bool sn_fails(const char *call);
softnic_settings sn_settings(void);
/* Counts an object in or out, also as a user of its context. */
void sn_count(struct ibv_context *context, softnic_kind kind, int change);

/* Below `limit`. */
uint32_t sn_random(uint32_t limit);
/* True once in `times`, unless reordering is off. */
bool sn_chance(uint32_t times);
/* 24 bits, different each time, and unlike another process's. */
uint32_t sn_number(void);
/* Microseconds. Needs no lock. */
uint64_t sn_now(void);

static inline void *sn_refuse(int error)
{
    errno = error;
    return NULL;
}

/* ---- CUDA: cuda.c ---- */

typedef struct sn_gpu sn_gpu;

/* Where memory is. All zero for the host's, and for the fake HIP library's. */
typedef struct sn_place {
    sn_gpu *gpu;
    bool managed;
} sn_place;

/* These are called without the lock. The first two return an errno, and ready the GPU. */
int sn_cuda_locate(uint64_t address, sn_place *place);
/* Takes over the page if it sets `pinned`. A null GPU is the calling thread's, if it has one. */
int sn_cuda_pin(sn_gpu *gpu, void *page, bool *pinned);
void sn_cuda_end(void);
void sn_cuda_forget(void);

/* These queue a copy of at most 2 MiB. They take effect in order, by the next settling. */
bool sn_cuda_write(sn_gpu *gpu, uint64_t at, const void *from, size_t bytes);
bool sn_cuda_read(sn_gpu *gpu, void *to, uint64_t at, size_t bytes);
void sn_settle(void);

/* ---- Any memory: bus.c ---- */

/* Without the lock. Sets `on_gpu` for either maker's GPU memory, but not for managed memory. */
int sn_locate(uint64_t address, sn_place *place, bool *on_gpu);
bool sn_write(sn_place place, uint64_t at, const void *from, size_t bytes);
/* `to` is filled by the next settling. */
bool sn_read(sn_place place, void *to, uint64_t at, size_t bytes);
/* Fills `to` at once, and lands no write that is held back, though it sees them. */
bool sn_peek(sn_place place, void *to, uint64_t at, size_t bytes);
/* Lands the held writes that are due, and settles. Returns whether any are left. */
bool sn_land(uint64_t now);
void sn_bus_forget(void);

/* ---- Devices and addresses: devices.c ---- */

#define SN_DOORBELLS 8

typedef struct sn_page {
    struct sn_page *next;
    char *memory;
    bool taken[SN_DOORBELLS], pinned;
} sn_page;

typedef struct sn_context {
    pthread_mutex_t pages_lock;
    sn_page *pages;
    int users;
    unsigned device;
    struct verbs_context verbs;
} sn_context;

static inline sn_context *sn_context_of(struct ibv_context *context)
{
    return (sn_context *)((char *)context - offsetof(sn_context, verbs.context));
}

/* A port's address is its node, device and port in 16 bits: its LID, and the end of its GIDs. */
#define SN_NODES 3070
#define SN_NODE_OF(address) ((uint16_t)((address) >> 4))

uint16_t sn_address(struct ibv_context *context, uint8_t port);
bool sn_is_port(uint8_t port);
bool sn_is_up(uint16_t address);
/* Returns an errno. */
int sn_make_av(const struct ibv_ah_attr *attributes, struct mlx5_wqe_av *av);
/* 0 if it names no port. */
uint16_t sn_resolve(const struct mlx5_wqe_av *av);
/* Without the lock. The first returns null, with errno. */
uint64_t *sn_take_doorbell(struct ibv_context *context, sn_gpu *gpu);
void sn_return_doorbell(struct ibv_context *context, const uint64_t *doorbell);
void sn_devices_forget(void);

/* ---- Domains and regions: domains.c ---- */

typedef struct sn_domain {
    struct ibv_pd pd;
    struct sn_domain *protection; /* itself, unless it is a parent domain */
    struct ibv_parent_domain_init_attr parent;
    int users;
} sn_domain;

typedef struct sn_region {
    struct ibv_mr mr;
    struct sn_region *next;
    uint64_t start;
    unsigned access;
    sn_place place;
} sn_region;

typedef struct sn_buffer {
    void *memory;
    sn_domain *maker; /* null unless its allocator gave the memory */
    uint64_t type;
    sn_place place;
    bool on_gpu;
} sn_buffer;

struct ibv_pd *sn_alloc_parent_domain(struct ibv_context *context,
                                      struct ibv_parent_domain_init_attr *attributes);
/* Without the lock. The domain may be null. Returns an errno. */
int sn_buffer_make(sn_buffer *buffer, struct ibv_pd *pd, size_t bytes, uint64_t type);
void sn_buffer_free(sn_buffer *buffer);
/* Null unless the key gives the domain all of `access` to the whole range. */
const sn_region *sn_region_for(struct ibv_pd *pd, uint32_t key, uint64_t at, uint64_t bytes,
                               unsigned access);

/* ---- Queues: queues.c, states.c ---- */

typedef struct sn_cq {
    struct ibv_cq_ex cq;
    struct ibv_pd *parent;
    sn_buffer entries, record;
    sn_completions queue;
    int users;
} sn_cq;

typedef struct sn_ah {
    struct ibv_ah ah;
    struct mlx5_wqe_av av;
} sn_ah;

typedef struct sn_qp {
    struct ibv_qp qp;
    struct sn_qp *next;
    softnic_kind kind;
    sn_buffer memory, record;
    sn_ring ring;
    uint64_t dc_key;
    /* What ibv_modify_qp sets. The state in `qp` is only the last that the caller asked for. */
    enum ibv_qp_state state;
    enum ibv_mtu mtu;
    unsigned access;
    uint8_t port, reads_in;
    uint32_t send_psn, receive_psn;
    bool has_sent; /* it has reached RTS since its last reset */
    uint32_t life; /* changes when answers to earlier messages no longer count */
    uint16_t peer; /* an address. A DCI's is that of its latest request. */
    uint32_t peer_qpn;
    uint32_t cursor;            /* the request that is being sent */
    uint32_t messages, fetches; /* without an answer, and those of them that bring data back */
    uint64_t flying, held_until;
} sn_qp;

sn_qp *sn_find_qp(uint32_t qpn);
/* Moves it to ERR or RESET. */
void sn_stop_qp(sn_qp *qp, enum ibv_qp_state state);

/* ---- Messages between processes: links.c ---- */

/* One piece of a request, or the answer to it. `carried` bytes of data follow. */
typedef struct sn_header {
    uint64_t remote, dc_key;
    sn_operands operands;
    uint32_t whole, offset, bytes, carried; /* the request's length, and this piece of it */
    uint32_t from_qpn, to_qpn, life, number, psn, rkey;
    uint16_t from, to;
    uint8_t opcode, syndrome, mtu;
    bool answer, dc, roce;
} sn_header;

typedef struct sn_message {
    struct sn_message *next;
    sn_header header;
    uint8_t data[];
} sn_message;

typedef struct sn_link sn_link;

/* The first returns an errno. The last two are for when the NIC's thread is gone. */
int sn_links_start(void);
void sn_links_end(void);
void sn_links_forget(void);
/* Null if no process is there. */
sn_link *sn_link_to(uint16_t node);
sn_message *sn_message_make(const sn_header *header, uint32_t carried);
/* The message's data need only be there by the next settling. */
void sn_send(sn_link *link, sn_message *message);
/* Without the lock: waits for a socket, at most this long. */
void sn_links_wait(uint64_t microseconds, bool deaf);
/* Both return whether they did anything. */
bool sn_links_receive(void);
bool sn_links_transmit(void);

/* ---- The NIC's thread: engine.c, requester.c, responder.c ---- */

/* Without the lock, and one caller at a time. The first returns an errno. */
int sn_engine_start(void);
void sn_engine_end(void);

/* Both return whether they did anything. */
bool sn_issue(sn_qp *qp, uint64_t now);
bool sn_retire(sn_qp *qp);
void sn_take_answer(const sn_header *answer, const uint8_t *data);
void sn_lose_node(uint16_t node);

void sn_respond(sn_link *link, const sn_header *request, const uint8_t *data);
/* Ends a run of sn_respond. */
void sn_finish_reads(void);

#endif
