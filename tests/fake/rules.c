/* What only the fake can be asked: violations, faults, the census, and two hosts. */
#include "base/socket.h"
#include "user.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNIT FAKE_GRANULARITY
#define BOTH (CU_HANDLE_FD | CU_HANDLE_FABRIC)

#define VIOLATES(call, text)                                                   \
    do {                                                                       \
        const char *latest;                                                    \
        int before = fake_violations(NULL);                                    \
        (void)(call);                                                          \
        CHECK(fake_violations(&latest) == before + 1 && strstr(latest, text)); \
    } while (0)

/* Of a child that runs `body`: its exit status, or minus its signal. */
static int fate_of(void (*body)(uint64_t), uint64_t argument)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        /* Neither the fake nor a sanitizer is to report what the case expects. */
        close(STDERR_FILENO);
        signal(SIGSEGV, SIG_DFL);
        body(argument);
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child);
    return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

static void touch(uint64_t address)
{
    *(volatile char *)address = 1;
}

static void memory_is_junk_and_reachable_only_while_granted(void)
{
    fake_start(&(fake_machine){.gpu_bytes = 4 * UNIT});
    user_enter(0);
    user_memory memory = user_map(0, 3 * UNIT, 0);
    const uint64_t *words = (const uint64_t *)memory.base;
    uint64_t other;
    CHECK(words[0] && words[3 * UNIT / 8 - 1]);
    CHECK_EQ(cuMemAlloc(&other, 2 * UNIT), CU_OUT_OF_MEMORY);
    CHECK_EQ(fate_of(touch, memory.base), 0);
    CHECK_CU(cuMemUnmap(memory.base, memory.bytes));
    CHECK_EQ(fate_of(touch, memory.base), -SIGSEGV);
    CHECK_CU(cuMemMap(memory.base, memory.bytes, 0, memory.handle, 0));
    CHECK_EQ(fate_of(touch, memory.base), -SIGSEGV);
    CHECK(strcmp(fake_alive(fake_process_census()), "6291456 gpu_bytes, 1 handles, 1 mappings, "
                                                    "1 reservations, 1 contexts") == 0);
    user_unmap(memory);
    user_leave(0);
    CHECK(!fake_alive(fake_machine_census()));
}

/* Over GPUs 0 and 1. */
static uint64_t make_object(size_t bytes)
{
    uint64_t object;
    CHECK_CU(cuMulticastCreate(&object, &(cu_multicast){.devices = 2, .bytes = bytes}));
    CHECK_CU(cuMulticastAddDevice(object, 0));
    CHECK_CU(cuMulticastAddDevice(object, 1));
    return object;
}

static user_memory bind_new(uint64_t object, int gpu, size_t bytes)
{
    user_memory memory = user_map(gpu, bytes, 0);
    CHECK_CU(cuMulticastBindMem(object, 0, memory.handle, 0, bytes, 0));
    return memory;
}

static void steps_out_of_order_are_violations(void)
{
    fake_start(&(fake_machine){.lenient = true});
    user_enter(0);
    uint64_t object = make_object(2 * UNIT), word;
    user_memory all;
    VIOLATES(all = user_map_handle(0, 2 * UNIT, object), "bind first");
    user_memory first = bind_new(object, 0, 2 * UNIT), second = bind_new(object, 1, 2 * UNIT);
    CHECK_EQ(fate_of(touch, all.base), -SIGSEGV);
    VIOLATES(cuMemcpyDtoH(&word, all.base, 8), "ordinary access");
    VIOLATES(cuMulticastUnbind(object, 0, 0, UNIT), "not bound exactly");
    VIOLATES(user_unmap(second), "unbind it first");
    CHECK_EQ(fake_machine_census().gpu_bytes, 4 * UNIT);
    VIOLATES(cuMemUnmap(all.base, all.bytes), "unbind first");
    VIOLATES(cuMemRelease(object), "unbind first");
    CHECK_EQ(fake_machine_census().gpu_bytes, 2 * UNIT);
    VIOLATES(cuMemRelease(object), "has been released");
    VIOLATES(cuMemMap(all.base + UNIT, 2 * UNIT, 0, first.handle, 0), "past the end");

    uint64_t *held = fake_hold(first.base + UNIT, UNIT);
    CHECK(held && !fake_hold(first.base + UNIT, 2 * UNIT) && !fake_hold(first.base + 8, UNIT));
    *(volatile uint64_t *)held = 7;
    CHECK_EQ(*(volatile uint64_t *)(first.base + UNIT), 7);
    VIOLATES(user_unmap(first), "unpin it first");
    CHECK_EQ(fake_machine_census().gpu_bytes, 2 * UNIT);
    fake_unhold(held);
    CHECK_EQ(fake_machine_census().gpu_bytes, 0);
}

static void release_twice(uint64_t unused)
{
    (void)unused;
    user_enter(0);
    user_memory memory = user_map(0, UNIT, 0);
    user_unmap(memory);
    cuMemRelease(memory.handle);
}

enum {
    NOTHING_WRONG,
    UNBOUND,
    NO_ACCESS,
    UNICAST
};

static void use_switch(uint64_t mistake)
{
    uint64_t replicas[FAKE_MOST_GPUS];
    user_enter(0);
    uint64_t object = make_object(UNIT);
    user_memory first = bind_new(object, 0, UNIT), second = bind_new(object, 1, UNIT);
    user_memory all = user_map_handle(0, UNIT, object);
    CHECK_EQ(fake_replicas(all.base + 8, 8, replicas), 2);
    CHECK(replicas[0] == first.base + 8 && replicas[1] == second.base + 8);
    CHECK_EQ(fake_multimem_accesses(), 1);
    if (mistake == UNBOUND)
        CHECK_CU(cuMulticastUnbind(object, 1, 0, UNIT));
    if (mistake == NO_ACCESS)
        CHECK_CU(cuMemSetAccess(all.base, UNIT, &(cu_access){{CU_ON_DEVICE, 0}, 0}, 1));
    fake_replicas(mistake == UNICAST ? first.base : all.base, 8, replicas);
}

static void violations_and_bad_multimem_abort(void)
{
    fake_start(NULL);
    CHECK_EQ(fate_of(release_twice, 0), -SIGABRT);
    CHECK_EQ(fake_violations(NULL), 1);
    for (uint64_t mistake = NOTHING_WRONG; mistake <= UNICAST; mistake++)
        CHECK_EQ(fate_of(use_switch, mistake), mistake ? -SIGABRT : 0);
    /* The dead hold nothing. */
    CHECK(!fake_alive(fake_machine_census()));
}

static void a_switch_can_be_coarse_full_and_deaf(void)
{
    fake_start(&(fake_machine){.multicast_unit = 2 * UNIT, .switch_slots = 1, .deaf_switch = true});
    user_enter(0);
    uint64_t object = make_object(2 * UNIT), other = make_object(2 * UNIT), base;
    uint64_t replicas[FAKE_MOST_GPUS];
    CHECK_EQ(cuMulticastCreate(&base, &(cu_multicast){.devices = 2, .bytes = UNIT}),
             CU_INVALID_VALUE);
    user_memory first = bind_new(object, 0, 2 * UNIT);
    bind_new(object, 1, 2 * UNIT);
    CHECK_EQ(cuMulticastBindMem(other, 0, first.handle, 0, 2 * UNIT, 0), CU_OUT_OF_MEMORY);
    CHECK_CU(cuMemAddressReserve(&base, 2 * UNIT, 0, 0, 0));
    CHECK_EQ(cuMemMap(base, 2 * UNIT, 0, object, 0), CU_INVALID_VALUE);
    CHECK_EQ(fake_replicas(user_map_handle(0, 2 * UNIT, object).base, 8, replicas), 1);
    CHECK(replicas[0] == first.base);
}

static void exit_in_init(uint64_t status)
{
    fake_arm((fake_fault){.call = "cuInit", .action = FAKE_EXIT, .value = (int)status});
    cuInit(0);
}

static void hang_in_init(uint64_t microseconds)
{
    signal(SIGALRM, SIG_DFL);
    ualarm((useconds_t)microseconds, 0);
    fake_arm((fake_fault){.call = "cuInit", .action = FAKE_HANG});
    cuInit(0);
}

static void faults_hit_the_chosen_call(void)
{
    uint64_t base;
    int count;
    fake_start(NULL);
    CHECK_EQ(fate_of(exit_in_init, 7), 7);
    CHECK_EQ(fate_of(hang_in_init, 200000), -SIGALRM);
    user_enter(0);
    fake_arm((fake_fault){.nth = 2, .value = CU_OUT_OF_MEMORY});
    CHECK_CU(cuMemAlloc(&base, 8));
    CHECK_CU(cuMemFree(base));
    CHECK_EQ(cuMemAlloc(&base, 8), CU_OUT_OF_MEMORY);
    CHECK_CU(cuDeviceGetCount(&count));
    CHECK(strcmp(fake_disarm(), "cuMemAlloc") == 0);
    CHECK_EQ(fake_process_census().allocations, 0);
    CHECK_EQ(fake_calls("cuMemAlloc"), 2);
    fake_arm((fake_fault){.call = "nvmlInit"});
    CHECK_CU(cuDeviceGetCount(&count));
    CHECK(!fake_disarm());
    CHECK_CU(nvmlInit());
    double start = test_now();
    fake_arm((fake_fault){.call = "cuDeviceGetCount", .action = FAKE_DELAY, .value = 20});
    CHECK_CU(cuDeviceGetCount(&count));
    CHECK(test_now() - start >= 0.02 && fake_disarm());
}

typedef struct visit {
    fake_place place;
    int by_descriptor, by_fabric, by_ipc, by_joining; /* errors */
} visit;

typedef struct offer {
    cu_fabric_handle fabric;
    cu_ipc_handle ipc;
} offer;

static int ends[2];

static void say(int end, const offer *message, int fd)
{
    CHECK_OK(wf_socket_send(ends[end], NULL, message, sizeof *message, fd));
}

static int await(int end, offer *message)
{
    int fd;
    wf_socket_poll(ends[end], 20000);
    CHECK_OK(wf_socket_receive(ends[end], message, sizeof *message, &fd));
    return fd;
}

static void host(void)
{
    offer made = {0};
    uint64_t plain, object;
    int fd;
    user_enter(0);
    user_memory memory = user_map(0, UNIT, BOTH);
    *(uint64_t *)memory.base = 99;
    CHECK_CU(cuMemAlloc(&plain, 8));
    CHECK_CU(cuIpcGetMemHandle(&made.ipc, plain));
    CHECK_CU(cuMemExportToShareableHandle(&made.fabric, memory.handle, CU_HANDLE_FABRIC, 0));
    CHECK_CU(cuMulticastCreate(&object, &(cu_multicast){2, UNIT, CU_HANDLE_FD, 0}));
    CHECK_CU(cuMulticastAddDevice(object, 0));
    CHECK_CU(cuMemExportToShareableHandle(&fd, object, CU_HANDLE_FD, 0));
    say(0, &made, fd);
    await(0, &made);
}

static void guest(const visit *given)
{
    offer got;
    uint64_t handle;
    fake_settle(given->place);
    setenv("CUDA_VISIBLE_DEVICES", "1", 1);
    user_enter(0);
    intptr_t fd = await(1, &got);
    CHECK_EQ(cuIpcOpenMemHandle(&handle, got.ipc, CU_IPC_ENABLE_PEERS), given->by_ipc);
    CHECK_EQ(cuMemImportFromShareableHandle(&handle, (void *)fd, CU_HANDLE_FD),
             given->by_descriptor);
    if (!given->by_descriptor)
        CHECK_EQ(cuMulticastAddDevice(handle, 0), given->by_joining);
    CHECK_EQ(cuMemImportFromShareableHandle(&handle, &got.fabric, CU_HANDLE_FABRIC),
             given->by_fabric);
    if (!given->by_fabric)
        CHECK_EQ(*(uint64_t *)user_map_handle(0, UNIT, handle).base, 99);
    say(1, &got, -1);
}

static void visit_rank(const test_rank *me)
{
    if (me->process == 0)
        host();
    else
        guest(me->argument);
}

static void handles_reach_as_far_as_host_clique_and_channel_allow(void)
{
    static const visit visits[] = {
        {{0}, 0, 0, 0, 0},
        {{.host = 1}, CU_UNKNOWN, 0, CU_INVALID_HANDLE, 0},
        {{.host = 1, .cluster = 1}, CU_UNKNOWN, CU_NOT_SUPPORTED, CU_INVALID_HANDLE, 0},
        {{.clique = 1}, 0, CU_NOT_SUPPORTED, 0, CU_NOT_SUPPORTED},
        {{.channel = 1}, 0, CU_NOT_PERMITTED, 0, 0},
        {{.channel = FAKE_NO_CHANNEL}, 0, CU_NOT_PERMITTED, 0, 0}};
    fake_start(NULL);
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
    for (size_t i = 0; i < COUNT(visits); i++)
        test_ranks(2, 1, visit_rank, &visits[i]);
    CHECK(!fake_alive(fake_machine_census()));
}

static void *add_once_blocked(void *object)
{
    while (!fake_blocked())
        test_sleep(0.001);
    CHECK_CU(cuMulticastAddDevice(*(uint64_t *)object, 1));
    return NULL;
}

static void a_bind_that_has_to_wait_is_counted(void)
{
    uint64_t object;
    pthread_t thread;
    fake_start(NULL);
    user_enter(0);
    bind_new(make_object(UNIT), 0, UNIT);
    CHECK_EQ(fake_blocked(), 0);
    CHECK_CU(cuMulticastCreate(&object, &(cu_multicast){.devices = 2, .bytes = UNIT}));
    CHECK_CU(cuMulticastAddDevice(object, 0));
    CHECK(pthread_create(&thread, NULL, add_once_blocked, &object) == 0);
    bind_new(object, 0, UNIT);
    pthread_join(thread, NULL);
    CHECK_EQ(fake_blocked(), 1);
}

static void a_machine_lacks_what_it_is_told_to(void)
{
    uint64_t handle;
    void *device, *peer;
    int value;
    fake_start(&(fake_machine){.no_peer_access = true,
                               .no_vmm_rdma = true,
                               .no_stream_writes = true,
                               .fabric = FAKE_FABRIC_ABSENT,
                               .nvml = FAKE_NVML_UNAVAILABLE});
    user_enter(0);
    user_memory memory = user_map(0, UNIT, 0);
    cu_allocation properties = {CU_ALLOCATION_PINNED, BOTH, {CU_ON_DEVICE, 0}, NULL, 0, 0, 0, {0}};
    CHECK(cuDeviceCanAccessPeer(&value, 0, 1) == 0 && !value);
    CHECK_EQ(cuMemSetAccess(memory.base, UNIT, &(cu_access){{CU_ON_DEVICE, 1}, CU_READ_WRITE}, 1),
             CU_INVALID_DEVICE);
    CHECK_CU(cuDevicePrimaryCtxRetain(&peer, 1));
    CHECK_EQ(cuCtxEnablePeerAccess(peer, 0), CU_NO_PEER_ACCESS);
    CHECK_EQ(cuStreamWriteValue64(NULL, memory.base, 0, 0), CU_NOT_SUPPORTED);
    CHECK_EQ(cuMemCreate(&handle, UNIT, &properties, 0), CU_NOT_SUPPORTED);
    properties.handle_types = 0;
    properties.rdma_capable = 1;
    CHECK_EQ(cuMemCreate(&handle, UNIT, &properties, 0), CU_INVALID_DEVICE);
    CHECK_EQ(nvmlInit(), NVML_DRIVER_NOT_LOADED);
    CHECK_EQ(nvmlDeviceGetHandleByUUID("", &device), NVML_UNINITIALIZED);
}

/* This program again, which exits with the contexts that it finds on the machine. */
static void start_again(uint64_t depth)
{
    /* Not /proc/self/exe, which the kernel cannot run if it is for another processor. */
    execl(program_invocation_name, program_invocation_name, "--again", depth ? "deeper" : NULL,
          NULL);
    _exit(99);
}

static int again(bool deeper)
{
    int count;
    uint64_t base;
    void *context;
    if (cuInit(0) || cuDeviceGetCount(&count) || count != 3 ||
        cuDevicePrimaryCtxRetain(&context, 0))
        return 98;
    if (!deeper)
        return (int)fake_machine_census().contexts;
    return cuMemAlloc(&base, 8) == CU_OUT_OF_MEMORY ? fate_of(start_again, 0) : 97;
}

static void started_programs_share_a_machine(void)
{
    setenv("FAKE_MACHINE", "gpus=3 host=1 fail=cuMemAlloc:2", 1);
    CHECK_EQ(fate_of(start_again, 1), 2);
    setenv("FAKE_MACHINE", "gpus=three", 1);
    CHECK_EQ(fate_of(start_again, 0), -SIGABRT);
    fake_start(&(fake_machine){.gpus = 3});
    user_enter(0);
    CHECK_EQ(fate_of(start_again, 0), 2);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(memory_is_junk_and_reachable_only_while_granted),
                                      CASE(steps_out_of_order_are_violations),
                                      CASE(violations_and_bad_multimem_abort),
                                      CASE(a_switch_can_be_coarse_full_and_deaf),
                                      CASE(a_bind_that_has_to_wait_is_counted),
                                      CASE(a_machine_lacks_what_it_is_told_to),
                                      CASE(faults_hit_the_chosen_call),
                                      CASE(handles_reach_as_far_as_host_clique_and_channel_allow),
                                      CASE(started_programs_share_a_machine)};
    if (argc > 1 && strcmp(argv[1], "--again") == 0)
        return again(argc > 2);
    return test_main(argc, argv, cases, COUNT(cases));
}
