/* Controls the fake libcuda.so.1 and libnvidia-ml.so.1: two hosts of GPUs on one switch.
 *
 * A case calls fake_start, then test_ranks; its children share the machine. As with the real
 * driver, a process that has called cuInit cannot hand the driver on through fork.
 *
 * A program that only finds the fakes through LD_LIBRARY_PATH is set up by FAKE_MACHINE, whose
 * words are the fields of fake_machine and fake_place, and faults:
 *
 *     FAKE_MACHINE="gpus=2 no_switch fabric=2 channel=-1 fail=cuMemCreate:2 hang=cuInit"
 *
 * `fail=CALL:ERROR`, `delay=CALL:MILLISECONDS`, `hang=CALL` and `exit=CALL:STATUS` hit every such
 * call of every thread. Processes that run at the same time with the same settings share a machine.
 * fake_start sets the variable too, so that a program started afterwards joins its machine.
 *
 * The folder old/ beside the fakes has the same libraries without their recent functions.
 * calls.h declares the driver's own functions, and user.h has their usual sequences.
 */
#ifndef TESTS_FAKE_FAKE_H
#define TESTS_FAKE_FAKE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define FAKE_HOSTS 2
#define FAKE_HOST_GPUS 8
#define FAKE_MOST_GPUS (FAKE_HOSTS * FAKE_HOST_GPUS)
#define FAKE_GRANULARITY ((size_t)2 << 20)

typedef enum fake_fabric {
    FAKE_FABRIC_WORKS,
    FAKE_FABRIC_ABSENT, /* not advertised */
    FAKE_FABRIC_REFUSED /* advertised, and NOT_PERMITTED, as on a host without IMEX */
} fake_fabric;

typedef enum fake_nvml {
    FAKE_NVML_IN_DOMAIN,
    FAKE_NVML_NO_DOMAIN,  /* the fabric's state is NOT_SUPPORTED */
    FAKE_NVML_TRAINING,   /* it is IN_PROGRESS */
    FAKE_NVML_FAILED,     /* it is COMPLETED, with an error for a status */
    FAKE_NVML_NO_CLUSTER, /* it is COMPLETED, with a cluster of zeros: one host with a switch */
    FAKE_NVML_UNAVAILABLE /* nvmlInit fails */
} fake_nvml;

/* All zero is the healthy machine. */
typedef struct fake_machine {
    size_t gpu_bytes;      /* 0 for 4 GiB */
    size_t multicast_unit; /* the minimum granularity; 0 for FAKE_GRANULARITY */
    int gpus;              /* of each host; 0 for FAKE_HOST_GPUS */
    int switch_slots;      /* objects that can be bound at once; 0 for no limit, -1 for none */
    fake_fabric fabric;
    fake_nvml nvml;
    bool no_switch;   /* multicast is not advertised */
    bool deaf_switch; /* everything succeeds, but an access reaches one member only */
    bool no_peer_access;
    bool no_peer_atomics;
    bool no_vmm_rdma;
    bool no_stream_writes;
    bool no_dmabuf;     /* not advertised, and NOT_SUPPORTED */
    bool no_io_memory;  /* cuMemHostRegister's flag is NOT_PERMITTED, as without root */
    bool orders_writes; /* of NICs, as GPUs do from Hopper on */
    bool mps;
    bool lenient; /* a violation is counted, and does not abort the process */
} fake_machine;

/* Makes a new machine, before the ranks start. Null is the healthy one. */
void fake_start(const fake_machine *machine);

/* Where a process runs. All zero is the default, and a child inherits its parent's. */
typedef struct fake_place {
    int host;
    int cluster, clique; /* of the GPUs, as this process uses them */
    int channel;         /* of IMEX, or FAKE_NO_CHANNEL */
} fake_place;

#define FAKE_NO_CHANNEL (-1)

/* Before the process's first cuInit, like setting CUDA_VISIBLE_DEVICES. */
void fake_settle(fake_place place);

/* ---- Violations: undefined behaviour, and set-up or teardown out of order ---- */

/* Prints the sentence and aborts, unless the machine is lenient. */
__attribute__((format(printf, 1, 2))) void fake_violate(const char *format, ...);
/* How many the machine has seen. `latest` may be null. */
int fake_violations(const char **latest);
/* How many binds and maps on the machine had to wait for a device to be added. */
int fake_blocked(void);

/* ---- Faults ---- */

typedef enum fake_action {
    FAKE_FAIL,  /* returns `value` as its error, or CUDA_ERROR_UNKNOWN for 0, and does nothing */
    FAKE_DELAY, /* sleeps for `value` milliseconds first */
    FAKE_HANG,
    FAKE_EXIT /* _exit(value) */
} fake_action;

typedef struct fake_fault {
    const char *call; /* as "cuMemCreate" or "nvmlInit", with no _v2; null for any */
    int nth;          /* from 1; 0 for every one */
    fake_action action;
    int value;
} fake_fault;

/* For the calling thread, in place of its last. A fault that names no call passes over those that
 * only release or restore things, and cuGetErrorName. */
void fake_arm(fake_fault fault);
/* Returns the name of the call in which the thread's fault sprang, or null if it has not. */
const char *fake_disarm(void);
/* Meanwhile no call of the process returns, as while one of its threads waits in cuMemFree. */
void fake_stall(bool stalled);
/* From now on, each piece of a stream's work begins this much later. */
void fake_lag(int milliseconds);

/* ---- The census ---- */

typedef struct fake_census {
    int64_t gpu_bytes;   /* for a process, of the living memory that it made */
    int64_t allocations; /* of cuMemAlloc and its kin, and opened IPC handles */
    int64_t handles;     /* references: each create, import and retain */
    int64_t mappings;
    int64_t reservations;
    int64_t multicasts; /* objects; for a process, the living ones that it made */
    int64_t bindings;
    int64_t registrations;
    int64_t streams;
    int64_t modules;
    int64_t contexts; /* references to primary contexts */
    int64_t pins;     /* fake_hold */
    int64_t nvml;     /* nvmlInit without nvmlShutdown */
} fake_census;

/* Its gpu_bytes and multicasts stay above 0 while another process holds what this one made. */
fake_census fake_process_census(void);
/* What a process held goes when it ends, so a rank checks its own census before that. */
fake_census fake_machine_census(void);
/* Null if the census is all zero; else what lives, in a buffer of the calling thread. */
const char *fake_alive(fake_census census);

/* Calls of one function by this process, named as in fake_fault; null for all of them. */
uint64_t fake_calls(const char *call);
/* Calls of fake_replicas by this process. */
uint64_t fake_multimem_accesses(void);

/* ---- For the emulation of multimem, and for other fakes ---- */

/* This process's addresses of every member's copy of the range; returns how many. Aborts unless
 * the range is mapped, accessible, and within one binding of every member. */
int fake_replicas(uint64_t multicast_address, size_t bytes, uint64_t replicas[FAKE_MOST_GPUS]);

typedef enum fake_kind {
    FAKE_UNKNOWN,
    FAKE_MALLOC,
    FAKE_MANAGED,
    FAKE_VMM,
    FAKE_MULTICAST,
    FAKE_HOST /* registered */
} fake_kind;

typedef struct fake_range {
    fake_kind kind;
    uint64_t base; /* of the allocation, or of one mapping of virtual memory */
    size_t bytes;
    bool imported;
    bool rdma_capable;                 /* virtual memory was created with the flag */
    bool pointer_syncs, context_syncs; /* SYNC_MEMOPS; the context is that of the memory's GPU */
} fake_range;

fake_range fake_describe(uint64_t address);

/* Maps the pages of [address, address + bytes) a second time, and keeps them. The range is aligned
 * to the CPU's pages and lies in the 64 KiB pages of one fake_range of GPU memory; if not, returns
 * null. Freeing or unmapping the range before fake_unhold is a violation. */
void *fake_hold(uint64_t address, size_t bytes);
void fake_unhold(void *held);

/* ---- Kernels ---- */

/* `run` is one block, of one thread. `sizes` are those of the parameters, and end with 0. */
typedef struct fake_kernel {
    const char *name;
    void (*run)(void **parameters);
    size_t sizes[8];
} fake_kernel;

/* What cuModuleLoadData takes. Any other image stands for the library's own kernels. */
typedef struct fake_image {
    char magic[8];              /* FAKE_IMAGE */
    const fake_kernel *kernels; /* a null name ends them */
} fake_image;

#define FAKE_IMAGE "fakeimg"

typedef struct fake_dim {
    unsigned x, y, z;
} fake_dim;

typedef struct fake_block {
    fake_dim at, grid;
} fake_block;

/* The block that the calling thread runs. Outside a launch, the only one of its grid. */
const fake_block *fake_this_block(void);
/* A kernel has made an atomic load, which only the fake HIP cares about. */
void fake_saw(uint64_t at, bool acquired);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
