/* Drives a libmlx5.so.1 as a program would, with the helpers of mlx5dv.h. */
#ifndef TESTS_SOFTNIC_PROOF_BED_H
#define TESTS_SOFTNIC_PROOF_BED_H

#include "../softnic.h"
#include "harness.h"

#include <errno.h>
#include <infiniband/mlx5dv.h>

/* clang-format off */
#define VERBS(X) \
    X(ibv_get_device_list) X(ibv_free_device_list) X(ibv_get_device_name) X(mlx5dv_is_supported) \
    X(ibv_open_device) X(ibv_close_device) X(ibv_query_device) X(ibv_query_port) \
    X(_ibv_query_gid_ex) X(ibv_alloc_pd) X(ibv_dealloc_pd) X(ibv_reg_mr_iova2) \
    X(ibv_reg_dmabuf_mr) X(ibv_dereg_mr) X(mlx5dv_create_cq) X(ibv_destroy_cq) \
    X(mlx5dv_create_qp) X(ibv_modify_qp) X(ibv_destroy_qp) X(ibv_create_srq) X(ibv_destroy_srq) \
    X(ibv_create_ah) X(ibv_destroy_ah) X(mlx5dv_init_obj)
/* clang-format on */

#undef ibv_query_port
/* NOLINTNEXTLINE(bugprone-macro-parentheses): this is a declarator's part. */
#define VERB(name) __typeof__(name) *name;
extern struct verbs {
    VERBS(VERB)
} verbs;
extern const softnic *nic;

#define HOST_BYTES ((size_t)1 << 20)
#define DC_KEY 0x1122334455667788
#define EVERY_ACCESS                                                             \
    (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
     IBV_ACCESS_REMOTE_ATOMIC)
#define SYNDROME(name) MLX5_CQE_SYNDROME_##name##_ERR
#define REFUSES(call, error) CHECK(!(call) && errno == (error))

/* What one side tells the other. */
typedef struct card {
    uint16_t lid;
    union ibv_gid gid;
    uint32_t qpn, rkey;
    uint64_t memory;
} card;

/* A context with HOST_BYTES of registered zeros, and a DCT if it was asked for. */
typedef struct host {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_mr *mr;
    uint64_t *words;
    uint8_t gid_index;
    struct ibv_cq *cq;
    struct ibv_srq *srq;
    struct ibv_qp *dct;
    card card;
} host;

/* An RC QP or a DCI, its CQ, and where its requests go. */
typedef struct lane {
    host *host;
    struct ibv_qp *qp;
    struct mlx5dv_qp sq;
    struct mlx5dv_cq cq;
    bool dc;
    uint16_t index;
    uint32_t consumed;
    uint64_t doorbell;
    card peer;
    struct mlx5_wqe_av av;
} lane;

/* Offsets are from the two hosts' memory, and a key of 0 is that memory's. */
typedef struct work {
    uint8_t opcode;
    uint64_t local, remote;
    uint32_t bytes, lkey, rkey;
    const void *inlined;
    uint64_t value, compare;
    uint32_t masked[4];
    bool silent, fenced;
} work;

void load_verbs(const char *path);
void start_nic(softnic_settings settings);

void open_host(host *made, int device, uint8_t gid_index);
void add_dct(host *owner);
void close_host(host *gone);
struct ibv_mr *enroll(const host *owner, const void *memory, size_t bytes, unsigned access);
struct ibv_ah_attr path_to(const host *from, card to);

/* A ring of `requests` times the largest request. The parent domain may be null. */
void make_lane(lane *made, host *owner, bool dc, uint32_t requests, struct ibv_pd *parent);
card card_of(const lane *one);
/* From RESET to RTS. */
void connect_lane(lane *one, card peer);
/* For a DCI that is connected. */
void aim(lane *one, card peer);
int move_to(struct ibv_qp *qp, enum ibv_qp_state state);
void reset_lane(lane *one);
void end_lane(lane *gone);

/* Returns the request's first block in the ring. */
struct mlx5_wqe_ctrl_seg *post(lane *one, work given);
void set_record(const lane *one, uint16_t index);
void ring_only(const lane *one, uint64_t doorbell);
void ring(lane *one);
/* Null if there is none yet. */
const struct mlx5_cqe64 *peek_cqe(const lane *one);
/* Waits for the next CQE, which has to be for this request, and returns its syndrome. */
int await_cqe(lane *one, uint16_t index);
/* Posts, rings and waits. */
int perform(lane *one, work given);

/* Two hosts in this process, with a lane from the first to the second, and for RC one back. */
typedef struct pair {
    host near, far;
    lane out, back;
} pair;

void open_pair(pair *made, bool dc, uint32_t requests);
void close_pair(pair *gone);

/* Runs `body` in a child, which has to abort with `text`. */
void check_aborts(void (*body)(int), int argument, const char *text);

#endif
