/* What the parts of the shim share. */
#ifndef TESTS_NET_SHIM_INSIDE_H
#define TESTS_NET_SHIM_INSIDE_H

#include "shim.h"

#pragma GCC visibility push(default)
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#pragma GCC visibility pop

#include <stdatomic.h>
#include <stdbool.h>

typedef struct persona {
    const char *name;
    const char *nics[2];
    uint64_t mode;
    int mr_mode;
    uint32_t address_format;
    size_t address_bytes, most_bytes, queue;
} persona;

typedef enum verb {
    SEND,
    WRITE,
    READ,
    RECEIVE
} verb;

typedef struct region {
    struct fid_mr face, *real;
    struct rail *rail;
    struct region *next;
    uintptr_t base;
    size_t bytes;
    uint64_t access;
    bool bound, enabled;
    void *held; /* of GPU memory */
    char *copy; /* of an AMD GPU's memory, or null */
} region;

/* A fabric, with the one object of each kind that may be opened in it. */
typedef struct rail {
    struct fid_fabric fabric;
    struct fid_domain domain;
    struct fid_av table;
    struct fid_cq queue;
    struct fid_ep endpoint;
    struct {
        struct fi_info *info;
        struct fid_fabric *fabric;
        struct fid_domain *domain;
        struct fid_av *table;
        struct fid_cq *queue;
        struct fid_ep *endpoint;
    } real;
    const persona *is;
    bool hmem, enabled, may_call_cuda, may_share_memory, refused_key;
    atomic_bool busy;
    uint64_t dice;
    uint64_t fail_from[RECEIVE], counts[RECEIVE];
    size_t under_way, transfers, queue_size;
    region *regions;
    struct operation *operations;
} rail;

#define RAIL_OF(object, member) ((rail *)((char *)(object)-offsetof(rail, member)))

__attribute__((noreturn)) void shim_violate(const char *rule);
#define DEMAND(condition, rule) ((condition) ? (void)0 : shim_violate(rule))

/* What follows the word in SHIM, or null. */
const char *shim_word(const char *word);
/* From 0 to `sides` - 1. */
uint32_t shim_roll(rail *on, uint32_t sides);

/* FI_THREAD_DOMAIN, until the end of the block. */
rail *shim_enter(rail *on);
void shim_leave(rail *const *on);
#define ENTER(name, from) \
    rail *const name __attribute__((cleanup(shim_leave), unused)) = shim_enter(from)

/* objects.c. Takes over `info` and `fabric`, which are tcp's. */
struct fid_fabric *shim_wrap(const persona *is, struct fi_info *info, struct fid_fabric *fabric);

/* regions.c */
extern struct fi_ops_mr shim_region_calls;
/* Before and after tcp makes progress. */
void shim_load_copies(const rail *on);
void shim_store_copies(const rail *on);

/* traffic.c */
extern struct fi_ops_msg shim_message_calls;
extern struct fi_ops_rma shim_remote_calls;
extern struct fi_ops_cq shim_queue_calls;
/* What uses the region and has not left yet will fail. */
void shim_cancel(rail *on, const region *closed);
void shim_drop_all(rail *on);

#endif
