/* A rank's NIC and its queues. What changes after set-up is under the NIC's lock. */
#ifndef WF_MLX5_INSIDE_H
#define WF_MLX5_INSIDE_H

#include "base/platform.h"

/* A doorbell is write-combining memory. */
#define WF_HAS_DEVICE_FENCES 1
#define wf_fence_device wf_device_store_fence
#define wf_push_to_device wf_device_store_fence

#include "base/settings.h"
#include "mlx5/mlx5.h"
#include "mlx5/verbs.h"

#include <weft/mlx5/encode.h>

/* The DC queues of one side of a channel. */
#define WF_INITIATORS 4U
#define WF_INDEX_MASK 0xffffU
#define WF_MAT_BYTES 4096U

/* What a rank tells the others of its NIC. */
typedef struct wf_card {
    union ibv_gid gid;
    uint64_t dc_key;
    uint64_t mat, flush_at;
    uint32_t mat_key, flush_key, flush;
    uint32_t target; /* its DC target, or 0 */
    uint32_t first_packet;
    uint32_t most_bytes;
    uint32_t transport; /* that it asks for */
    uint16_t lid;
    uint8_t mtu, ethernet, reads;
} wf_card;

typedef struct wf_qp {
    struct ibv_qp *qp;
    struct ibv_cq *cq;
    wf_nic_queue seen; /* by its side */
    wf_nic_queue real; /* for a CPU that rings */
    uint32_t blocks;   /* of a slot */
    int peer;          /* -1 for DC */
    bool ring_on_gpu;
    uint64_t lost;    /* the address of its channel's word for that */
    uint64_t heard;   /* the last bell that a CPU has passed on */
    uint32_t idle_at; /* 1 + the index at which the warden last found all done */
    uint32_t owed;    /* the index that a retiring region waits for */
} wf_qp;

/* Memory that libmlx5 gets for a GPU's queues. */
typedef struct wf_arena {
    struct wf_arena *next;
    wf_memory memory;
    uint64_t used;
} wf_arena;

typedef struct wf_mlx5 wf_mlx5;

struct wf_wiring {
    wf_wiring *next;
    wf_mlx5 *nic;
    wf_qp *pairs; /* by side, then channel, then queue; a side that the team lacks has none made */
    uint32_t channels, count, depth;
    bool sides[2];         /* that any rank has */
    bool tended;           /* it is complete, and the warden looks after it */
    struct ibv_pd *domain; /* with the arenas behind it */
    wf_arena *arenas[2];   /* in host and in GPU memory */
    uint64_t *words;       /* for each of the CPU's queues, as the arena has for the GPU's */
    struct ibv_mr *scratch;
    wf_tables tables[2];
    uint64_t bytes;
};

struct wf_keys {
    wf_keys *next, *next_retiring;
    wf_mlx5 *nic;
    struct ibv_mr *regions[WF_PARTS];
    wf_nic_place *places;
    uint64_t places_on_gpu;
    void (*then)(void *context);
    void *context;
};

typedef struct wf_bell_page {
    struct wf_bell_page *next;
    uint64_t host, on_gpu;
    bool ours; /* to unmap */
} wf_bell_page;

struct wf_mlx5 {
    pthread_mutex_t lock;
    _Atomic int references; /* the rank's, and those of its keys and wirings */
    _Atomic int wanted;     /* threads that wait for the lock */
    weft_team *team;        /* null once it has halted */
    wf_gpu *gpu;
    int rank, size;
    char name[IBV_SYSFS_NAME_MAX + 8], description[192];

    struct ibv_context *context;
    struct ibv_pd *domain;
    uint8_t port, gid, timeout;
    bool global;   /* packets have a routing header */
    bool pages[2]; /* on demand, for every request of RC and of DC */
    uint32_t most_blocks;
    wf_card own, *cards;
    wf_nic_peer *peers;

    struct ibv_cq *target_cq;
    struct ibv_srq *target_srq;
    struct ibv_qp *target;
    wf_memory mat; /* for the trial, and for flushes */
    /* The trial's memory stays, since freeing it would wait for running kernels. */
    wf_memory scratch;
    wf_wiring *trials[2];
    struct ibv_mr *mat_region, *hdp_region;
    wf_bell_page *bell_pages;

    /* The same on all ranks. */
    bool dc, masked, flushes;
    uint32_t most_bytes;
    uint8_t mtu, reads;
    /* This rank's own. */
    bool gpu_rings, gpu_queues;

    wf_keys *keys, *retiring;
    wf_wiring *wirings;
    bool *gone; /* by rank */
    uint32_t tidings;
    /* Carries on what a failed DC queue had for other peers, a run for one peer at a time. */
    wf_qp spare, *relayed;
    uint32_t relayed_end;
    int relayed_peer;

    pthread_t thread;
    bool running;
    _Atomic bool stop;
    _Atomic uint32_t bell;
};

static inline wf_qp *wf_qps_of(const wf_wiring *wiring, bool on_gpu, uint32_t channel)
{
    return wiring->pairs + ((size_t)on_gpu * wiring->channels + channel) * wiring->count;
}

static inline size_t wf_qp_count(const wf_wiring *wiring)
{
    return 2 * (size_t)wiring->channels * wiring->count;
}

/* device.c */

/* Opens the best port that `wish` allows, and fills in what the card says of it. */
weft_status wf_device_open(wf_mlx5 *nic, const wf_nic_wish *wish);
struct ibv_ah_attr wf_path_to(const wf_mlx5 *nic, const wf_card *card);

/* keys.c */

/* Lets NICs reach the memory. It takes whole words, for compare-swaps. */
weft_status wf_register(const wf_mlx5 *nic, const wf_memory *memory, struct ibv_mr **region);
/* The same for any range, by ordinary pinning. */
weft_status wf_register_range(const wf_mlx5 *nic, uint64_t base, uint64_t bytes,
                              struct ibv_mr **region);
/* Accepts null. */
void wf_deregister(struct ibv_mr **region);
/* Copies `bytes` to a new block of the rank's GPU, or over the one that `*address` names. */
weft_status wf_upload(const wf_mlx5 *nic, const void *from, size_t bytes, uint64_t *address);

/* open.c */

wf_mlx5 *wf_mlx5_retain(wf_mlx5 *nic);
void wf_mlx5_release(wf_mlx5 *nic);

/* pairs.c */

/* An RC pair for `peer`, or a DC initiator for -1, in `domain`. `real` is then complete. */
weft_status wf_qp_make(const wf_mlx5 *nic, struct ibv_pd *domain, int peer, uint32_t depth,
                       wf_qp *qp);
/* `number` is that of the peer's pair, for RC. */
weft_status wf_qp_connect(const wf_mlx5 *nic, const wf_qp *qp, uint32_t number);
void wf_qp_destroy(wf_qp *qp);
weft_status wf_target_make(wf_mlx5 *nic);
void wf_target_destroy(wf_mlx5 *nic);

/* arena.c */

/* Makes the wiring's domain. */
weft_status wf_arenas_open(wf_wiring *wiring);
/* Zeroed. */
weft_status wf_arena_take(wf_wiring *wiring, bool on_gpu, size_t bytes, size_t alignment,
                          uint64_t *address);
void wf_arenas_free(wf_wiring *wiring);
/* Where the GPU reaches a doorbell, or 0. */
uint64_t wf_map_bell(wf_mlx5 *nic, uint64_t bell);
void wf_unmap_bells(wf_mlx5 *nic);

/* wiring.c */

/* Collective: connected queues, which no thread looks after. The caller frees `*made`. */
weft_status wf_wiring_connect(wf_mlx5 *nic, const char *step, weft_status status, uint32_t channels,
                              uint32_t depth, weft_memory kind, wf_wiring **made);
/* Undoes all that belongs to the NIC. */
void wf_wiring_cut(wf_wiring *wiring);

/* progress.c: these need no lock, but for the last. */

/* The block index up to which the queue's bell has been rung. */
uint32_t wf_qp_published(const wf_qp *qp);
/* The last word of its latest completion. */
uint64_t wf_qp_latest(const wf_qp *qp);
/* Whether all before that index is done. */
bool wf_qp_has_passed(const wf_qp *qp, uint32_t index);
bool wf_qp_is_idle(const wf_qp *qp);
/* Why it has failed, as this thread's message. Returns the index of the request. */
uint32_t wf_qp_explain(const wf_qp *qp);
/* Rings in the GPU's place, if it has asked. */
bool wf_qp_pass_on(wf_qp *qp);

/* relief.c */

/* Deals with a queue that is not idle, if it has failed. Returns whether there was work. */
bool wf_qp_relieve(wf_mlx5 *nic, wf_qp *qp);
weft_status wf_spare_make(wf_mlx5 *nic);
/* Cuts off the ranks that have gone. */
void wf_mlx5_mourn(wf_mlx5 *nic);

/* warden.c */

void wf_mlx5_lock(wf_mlx5 *nic);
weft_status wf_warden_start(wf_mlx5 *nic);
void wf_warden_stop(wf_mlx5 *nic);

/* trial.c: collective. Sets `masked`, and may give up `gpu_rings` and `gpu_queues`. */
weft_status wf_mlx5_try(wf_mlx5 *nic, const char *step);

/* drive.c */
weft_status wf_drive_on_cpu(const void *call, uint32_t errand, uint64_t *value);

#endif
