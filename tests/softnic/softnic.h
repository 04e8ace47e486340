/* Controls the software NIC, a libmlx5.so.1 that also exports the ibv_* functions.
 *
 * A case calls softnic_load before anything asks for libmlx5.so.1. Forked ranks inherit the
 * settings and an armed fault, and each process has a NIC of its own from then on.
 *
 * Any other program finds it through LD_LIBRARY_PATH=BUILD/tests/softnic/lib, and is set up by
 * SOFTNIC, whose words are the fields of softnic_settings, `fail=NTH` and `inject=NTH:SYNDROME`.
 * A word without a value sets every bit:
 *
 *     SOFTNIC=roce,devices=2,down=1,seed=7
 */
#ifndef TESTS_SOFTNIC_SOFTNIC_H
#define TESTS_SOFTNIC_SOFTNIC_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SOFTNIC_MOST_DEVICES 8
#define SOFTNIC_MOST_PORTS 2

/* All zero is one healthy InfiniBand device, mlx5_0, with one port. */
typedef struct softnic_settings {
    uint64_t seed;
    uint32_t max_msg_sz; /* 0 for 1 GiB */
    unsigned devices;    /* 0 for one */
    unsigned ports;      /* of each device; 0 for one */
    unsigned not_mlx5;   /* a bit for each device */
    unsigned down;       /* a bit for each port: device * ports + port - 1 */
    bool no_devices;
    /* GIDs 0 and 1 are then link-local, and 2 and 3 are IPv4. The odd ones are RoCE v2. */
    bool roce;
    bool no_dc;
    bool no_atomics;
    bool no_masked_atomics; /* the target answers them with REMOTE_INVAL_REQ_ERR */
    bool no_dmabuf;
    bool no_peer_memory;
    bool no_gpu_rings; /* though it has peer memory */
    bool no_odp, no_dc_odp;
    bool odd_mtu; /* the first device's is the largest */
    /* Doorbell pages are registered with CUDA, for the GPU of the ring or of the calling thread. */
    bool pinned_doorbells;
    /* What is written to CUDA's GPU memory lands within 2 ms, in any order but that of each byte.
     * Reading data from that GPU lands it all first; an atomic, or fetching requests, does not. */
    bool weak_gpu;
    bool in_order;  /* no reordering and no delays */
    bool corrupt;   /* a bit of each write that this process sends is flipped */
    char sysfs[96]; /* the folder of each ibdev_path; empty for /sys/class/infiniband */
} softnic_settings;

typedef enum softnic_kind {
    SOFTNIC_LISTS,
    SOFTNIC_CONTEXTS,
    SOFTNIC_DOMAINS, /* parent domains too */
    SOFTNIC_REGIONS,
    SOFTNIC_CQS,
    SOFTNIC_RCS,
    SOFTNIC_DCIS,
    SOFTNIC_DCTS,
    SOFTNIC_SRQS,
    SOFTNIC_AHS,
    SOFTNIC_KINDS
} softnic_kind;

/* Of this process. Only `live` and `alive` ever fall. */
typedef struct softnic_counts {
    int64_t live[SOFTNIC_KINDS], alive; /* the second is their sum */
    uint64_t calls;                     /* those that `fail` counts */
    uint64_t dmabuf_regions, odp_regions;
    uint64_t requests[256];       /* by MLX5_OPCODE_* */
    uint64_t doorbells;           /* that were seen: one can overwrite another */
    uint64_t completions, errors; /* CQEs, and those of them that are errors or flushes */
} softnic_counts;

typedef struct softnic {
    /* Replaces the settings, SOFTNIC's too. Change devices and ports only while none is open. */
    void (*configure)(const softnic_settings *settings);
    softnic_settings (*settings)(void);
    /* The nth next verbs call of the process fails with ENOMEM; 0 for none. Calls that release
     * something, move a QP to ERR or cannot fail are passed over. */
    void (*fail)(int nth);
    /* The name of the call that failed since `fail`, or null. */
    const char *(*failed)(void);
    /* The nth next request of the process does nothing, and gets this MLX5_CQE_SYNDROME_*. */
    void (*inject)(int nth, uint8_t syndrome);
    /* In between, this process's NIC touches no memory, and its peers wait for it. */
    void (*pause)(void);
    void (*resume)(void);
    softnic_counts (*counts)(void);
    /* An ibv_* or mlx5dv_* function, for a test that calls them itself. */
    void *(*find)(const char *name);
    /* Replaces the settings and the faults with what these words would give as SOFTNIC. */
    void (*set_up)(const char *words);
} softnic;

/* Null if the build has no software NIC. */
const softnic *softnic_load(void);

#ifdef __cplusplus
}
#endif

#endif
