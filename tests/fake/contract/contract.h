/* What the driver does, right uses and wrong: the same source for the real one and for the fake. */
#ifndef TESTS_FAKE_CONTRACT_H
#define TESTS_FAKE_CONTRACT_H

#include "../calls.h"
#include "base/symbols.h"
#include "harness.h"

#define UNIT ((size_t)2 << 20)

typedef struct driver {
    WF_CU_FUNCTIONS(WF_CU_MEMBER)
    FAKE_CU_FUNCTIONS(WF_CU_MEMBER)
    WF_CU_RECENT_FUNCTIONS(WF_CU_MEMBER)
    FAKE_CU_RECENT_FUNCTIONS(WF_CU_MEMBER)
} driver;

extern driver cu;

/* A mismatch is printed, and fails the case at its end, so that one run shows all of them. */
#define WANT(wanted, value) \
    want(__FILE__, __LINE__, #value, (long long)(value), (long long)(wanted))
#define GOOD(call) WANT(0, call)
#define TRUE(condition) WANT(true, (condition))
/* For an error whose code has not been seen on hardware. */
#define REFUSED(call) TRUE((call) != 0)
/* Ends the case: nothing after it would make sense. */
#define MUST(call) CHECK_EQ(call, 0)

void want(const char *file, int line, const char *text, long long got, long long wanted);

/* Runs `body` in new processes, on each machine that the bed has. */
void run_on_each(int processes, void (*body)(const test_rank *));
/* Skips the case if there is no GPU. */
void start(void);
/* Starts, and makes the device's primary context current. */
void *enter(int device);
int attribute(int name, int device);

/* Between processes 0 and 1 of a case. `fd` is -1, or null, for none. */
void tell(const test_rank *me, const void *message, size_t bytes, int fd);
void hear(const test_rank *me, void *message, size_t bytes, int *fd);
void meet(const test_rank *me);

cu_allocation properties_of(int device, int handle_types);
uint64_t create(int device, size_t bytes, int handle_types);
int allow(uint64_t base, size_t bytes, int device, int flags);
/* Reserves, maps, and allows the device. */
uint64_t map(uint64_t handle, size_t bytes, int device);
void unmap(uint64_t base, size_t bytes);
uint64_t peek(uint64_t address);
void poke(uint64_t address, uint64_t value);
void *load_kernel(const void *image, const char *name, void **module);
/* With two parameters, on one thread. */
int launch(void *kernel, void *stream, uint64_t first, uint64_t second);

typedef struct pointer {
    unsigned type, managed, ipc, syncs;
    int device;
    uint64_t id;
} pointer;

pointer pointer_at(uint64_t address);

/* ---- The bed: on_gpu.c or on_fake.c ---- */

/* Sets up the machine with this index, if there is one. */
bool bed_start(int index);
extern const bool bed_is_real;
/* spin(words, unused): sets word 0, waits some seconds at most for word 1, and sets word 2.
 * store(address, value) */
extern const void *const plain_image;
/* multimem_store(address, value); multimem_sum(address, result) */
extern const void *const switch_image;

#define CONTRACTS(X)                              \
    X(nothing_works_before_init_or_after_fork)    \
    X(devices_answer_and_can_be_hidden)           \
    X(contexts_stack_and_count)                   \
    X(nvml_knows_the_gpus)                        \
    X(allocations_have_bounds_and_attributes)     \
    X(host_memory_is_registered_once)             \
    X(ipc_handles_open_elsewhere)                 \
    X(virtual_memory_checks_its_arguments)        \
    X(virtual_memory_lives_while_anything_has_it) \
    X(descriptors_carry_memory)                   \
    X(fabric_handles_carry_memory_or_are_refused) \
    X(streams_keep_order_and_check_arguments)     \
    X(some_calls_wait_for_kernels)                \
    X(multicast_works_in_a_process_or_is_refused) \
    X(multicast_works_between_processes)

#define DECLARE_CONTRACT(name) void name(void);
CONTRACTS(DECLARE_CONTRACT)

#endif
