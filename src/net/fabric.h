/* What the files over libfabric share. */
#ifndef WF_NET_FABRIC_H
#define WF_NET_FABRIC_H

#include "net/net.h"

#include <netinet/in.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

/* The functions that libfabric exports. Its others are inline, and go through its objects. */
typedef struct wf_libfabric {
    uint32_t (*version)(void);
    int (*getinfo)(uint32_t, const char *, const char *, uint64_t, const struct fi_info *,
                   struct fi_info **);
    struct fi_info *(*dupinfo)(const struct fi_info *);
    void (*freeinfo)(struct fi_info *);
    int (*fabric)(struct fi_fabric_attr *, struct fid_fabric **, void *);
    const char *(*strerror)(int);
    uint32_t api; /* the version that Weft asks for */
} wf_libfabric;

extern wf_libfabric wf_fi;

/* Brackets looking for providers and opening them, one thread at a time. Entering loads libfabric.
 * Do not leave if it fails. */
weft_status wf_fabric_enter(void);
void wf_fabric_leave(void);

static inline weft_status wf_fabric_status(const char *call, ssize_t result)
{
    if (result >= 0)
        return WEFT_OK;
    return wf_fail(result == -FI_ENOMEM || result == -FI_EMFILE ? WEFT_NO_MEMORY
                                                                : WEFT_SYSTEM_ERROR,
                   "libfabric's %s failed: %s", call, wf_fi.strerror((int)-result));
}

#define WF_FI(name, ...) wf_fabric_status("fi_" #name, fi_##name(__VA_ARGS__))

typedef struct wf_provider {
    const char *name;      /* the user's */
    const char *full_name; /* libfabric's */
    const char *protocol;  /* for cards. It starts with `name`. */
    const char *devices;   /* the class of its NICs in sysfs */
    bool sockets;          /* no RDMA */
    bool own_keys;         /* it lets Weft pick keys only if Weft does not offer to take its own */
    bool in_order;         /* its FI_ORDER_SAW covers the data, too */
    bool copies;           /* unless told not to, it copies some GPU memory through CUDA */
    bool greets;           /* it may drop a connection that has just been made: see WF_GREETED */
} wf_provider;

/* A provider, and a NIC for each rail. */
typedef struct wf_net_plan {
    const wf_provider *provider;
    uint32_t rails;
    struct fi_info *infos[WF_RAILS];
} wf_net_plan;

const char *wf_nic_name(const struct fi_info *info);
/* Calls `attempt` with each plan that fits the wish, the best first, until one succeeds. */
weft_status wf_plan_each(const wf_net_wish *wish,
                         weft_status (*attempt)(const wf_net_plan *, void *), void *argument);

/* Twice what a poll lends out, so that a stream of messages always finds a buffer. */
#define WF_RECEIVES ((size_t)2 * WF_NET_EVENTS)
/* Under way on a rail at once. */
#define WF_TRANSFERS ((size_t)512)

/* A transfer that is under way, or a receive buffer. */
typedef struct wf_slot {
    struct fi_context2 context; /* the provider's. First, since completions point at it. */
    struct wf_slot *next;
    void *token;
    void *buffer; /* null for a transfer */
} wf_slot;

/* When two ranks call each other at once, tcp compares the caller's pid with one that it has left
 * over from a connection that ended. It then drops the good connection, and what was sent on it. So
 * nothing goes to a peer until an empty message has been delivered, which is too late for that. */
enum {
    WF_UNGREETED,
    WF_GREETING,
    WF_GREETED
};

typedef struct wf_rail {
    struct fid_ep *endpoint;
    struct fid_cq *queue;
    fi_addr_t *peers;    /* by rank */
    uint8_t *greetings;  /* by rank */
    size_t inject_below; /* bytes */
    wf_slot *spare;
    wf_slot *unposted;
    wf_slot *slots;
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    char *buffers;
    struct fid_mr *buffers_region;
    void *buffers_descriptor;
    struct sockaddr_in6 listens_at; /* tcp's, of either family */
    bool owns_port;                 /* no older socket of the process is there */
} wf_rail;

struct wf_net_range {
    void *descriptors[WF_RAILS];

    struct fid_mr *regions[WF_RAILS];
    wf_net_range *next, **link;
};

struct wf_net {
    uint32_t rail_count;
    uint32_t first_rail; /* of the next poll */
    int ranks;
    wf_rail rails[WF_RAILS];
    const wf_provider *provider;
    wf_net_range *ranges;
    wf_net_traits traits;
    char error[200];
};

/* One rail's part of wf_net_register. A failure may leave `*region` to be closed. */
weft_status wf_rail_register(const wf_rail *rail, void *base, size_t bytes, const wf_gpu *gpu,
                             bool remote, struct fid_mr **region);
/* Posts the receive buffers that are not. Returns libfabric's code for the first that it cannot. */
ssize_t wf_rail_post(wf_rail *rail);

/* Accepts null, and makes it null. */
#define WF_FI_CLOSE(object)           \
    do {                              \
        if (object)                   \
            fi_close(&(object)->fid); \
        (object) = NULL;              \
    } while (0)

#endif
