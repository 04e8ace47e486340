/* Windows in GPU and pinned memory: allocated, registered and refused. */
#include "bed.cuh"
#include "inside.h"

extern "C" {
#include "gpu/driver.h"
}

#include <linux/mempolicy.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static const size_t MIB = 1 << 20, GIB = 1 << 30;

static uint64_t retire(weft_window *window)
{
    weft_window_info info = {};
    CHECK_OK(weft_window_query(window, &info));
    weft_window_free(window);
    return info.id;
}

static void register_and_prove(const bed &b, void *base, size_t bytes, weft_memory kind,
                               const char *no_direct = nullptr)
{
    weft_paths paths = {};
    weft_window *window;
    weft_window_info info = {};
    CHECK_OK(weft_window_register(b.team, base, bytes, nullptr, &window));
    CHECK_OK(weft_window_query(window, &info));
    CHECK(info.memory == kind && weft_window_pointer(window, b.me) == base);
    CHECK_OK(weft_window_paths(window, &paths));
    CHECK(no_direct ? strstr(paths.no_direct, no_direct) != nullptr : !*paths.no_direct);
    prove_shared(b, window, (char *)base, bytes);
    CHECK_OK(weft_team_reclaim(b.team, retire(window), 0));
    /* Freeing may wait for the kernels of other threads. */
    CHECK_OK(weft_team_meet(b.team));
}

/* Direct between threads. Between processes it goes by proxy, or with WEFT_ROUTE=direct is refused,
 * for this reason. */
static void threads_only(const test_rank *me, const bed &b, void *base, weft_memory kind,
                         const char *reason)
{
    weft_window *window;
    if (me->argument || !getenv("WEFT_ROUTE"))
        register_and_prove(b, base, 4096, kind, me->argument ? nullptr : reason);
    else
        CHECK_FAILS(weft_window_register(b.team, base, 4096, nullptr, &window), WEFT_UNSUPPORTED,
                    reason);
}

static void as_threads_and_processes(void (*body)(const test_rank *))
{
    setenv("WEFT_ROUTE", "direct", 1);
    test_ranks(1, 3, body, "threads");
    test_ranks(2, 2, body, nullptr);
}

__global__ static void use_tables(void *const *pointers, void *const *pads, int me)
{
    ((uint64_t *)pointers[threadIdx.x])[me] += 10 + me;
    ((uint64_t *)pads[threadIdx.x])[me] += 20 + me;
}

static void allocated_rank(const test_rank *me)
{
    bed b = make_bed(test_join_gpu(me, 0));
    for (int rank = 0; rank < me->size; rank++) {
        weft_team_peer peer = {};
        cudaDeviceProp properties;
        CHECK_OK(weft_team_query_peer(b.team, rank, &peer));
        CHECK_CUDA(cudaGetDeviceProperties(&properties, rank % test_gpus()));
        CHECK(peer.gpu == rank % test_gpus() && memcmp(peer.gpu_uuid, &properties.uuid, 16) == 0);
        CHECK(peer.multiprocessors >= properties.multiProcessorCount / me->size);
    }
    /* Twice each, so that the second may get memory that the first has dirtied. */
    for (weft_memory kind :
         {WEFT_MEMORY_GPU, WEFT_MEMORY_GPU, WEFT_MEMORY_PINNED, WEFT_MEMORY_PINNED}) {
        weft_window *window = make_window(b, 3 * MIB + 8, kind);
        weft_window_info info = {};
        weft_window_peer own = {};
        weft_location location = {};
        CHECK_OK(weft_window_query(window, &info));
        CHECK_OK(weft_window_query_peer(window, b.me, &own));
        cudaPointerAttributes table;
        CHECK_CUDA(cudaPointerGetAttributes(&table, info.gpu_pointers));
        CHECK(info.memory == kind && table.type == cudaMemoryTypeDevice);
        use_tables<<<1, me->size, 0, cudaStreamPerThread>>>(info.gpu_pointers, info.gpu_pads, b.me);
        CHECK_CUDA(cudaStreamSynchronize(cudaStreamPerThread));
        CHECK_OK(weft_team_meet(b.team));
        CHECK_EQ(peek((uint64_t *)own.pointer + b.prev), 10 + b.prev);
        CHECK_EQ(peek((uint64_t *)own.pad + b.prev), 20 + b.prev);
        CHECK_OK(
            weft_team_locate(b.team, (char *)weft_window_pointer(window, b.next) + MIB, &location));
        CHECK(location.window == window && location.rank == b.next && location.offset == MIB);
        CHECK_OK(weft_team_meet(b.team));
        prove_shared(b, window, (char *)own.pointer, own.bytes);
        weft_view view;
        CHECK_EQ(weft_window_view(window, WEFT_SIDE_CPU, &view),
                 kind == WEFT_MEMORY_GPU ? WEFT_UNSUPPORTED : WEFT_OK);
        weft_window_free(window);
    }
    weft_team_leave(b.team);
}

static void allocated_windows_have_tables_on_the_gpu()
{
    as_threads_and_processes(allocated_rank);
}

static void uneven_rank(const test_rank *me)
{
    bed b = make_bed(test_join_gpu(me, 0));
    size_t available, total, all[2];
    CHECK_CUDA(cudaMemGetInfo(&available, &total));
    CHECK_OK(weft_team_all_gather(b.team, &available, all, sizeof available));
    if (all[0] < 41 * GIB)
        test_skip("the GPU has less than 41 GiB free");
    weft_window_options options = {};
    options.uneven = 1;
    weft_window *window;
    CHECK_FAILS(weft_window_alloc(b.team, b.me == 1 ? 2 * total : MIB, &options, &window),
                WEFT_NO_MEMORY, "rank 1: cannot allocate");
    /* The second fits only if the first has gone from both processes. */
    for (int round = 0; round < 2; round++) {
        CHECK_OK(weft_window_alloc(b.team, b.me == 0 ? 40 * GIB : MIB, &options, &window));
        weft_view view = view_of(window);
        weft_ref far = weft_at(view, 40 * GIB - MIB), near = weft_at(view, 0);
        char *mine = (char *)weft_window_pointer(window, b.me);
        if (b.me == 1) {
            CHECK_OK(weft_host_put_value(weft_now(), b.ch, 1, weft_at(view, MIB - 8), 77, 8,
                                         weft_no_signal(), 0));
            CHECK_OK(weft_host_put(weft_now(), b.ch, 0, far, near, MIB, weft_signal_add(0, 1), 0));
            CHECK_FAILS(weft_host_put(weft_now(), b.ch, 1, far, near, 8, weft_no_signal(), 0),
                        WEFT_OUT_OF_BOUNDS, "of 1048576");
        } else {
            CHECK_OK(weft_host_wait(weft_now(), b.ch, 1, 0, WEFT_MORE, 1, nullptr, 0));
            CHECK_EQ(peek(mine + 40 * GIB - 8), 77);
            /* One put of more than 2^32 bytes. */
            CHECK_OK(weft_host_put(weft_now(), b.ch, 0, near, weft_at(view, 35 * GIB), 5 * GIB,
                                   weft_no_signal(), 0));
            CHECK_EQ(peek(mine + 5 * GIB - 8), 77);
        }
        weft_window_free(window);
    }
    weft_team_leave(b.team);
}

static void forty_gibibytes_on_one_rank()
{
    test_ranks(2, 1, uneven_rank, nullptr);
}

/* Three allocations, mapped end to end. */
static char *map_virtual(int handle_types, size_t *unit)
{
    cu_allocation allocation = {};
    allocation.type = CU_ALLOCATION_PINNED;
    allocation.handle_types = handle_types;
    allocation.location.type = CU_ON_DEVICE;
    CHECK_CUDA(cudaGetDevice(&allocation.location.id));
    cu_access access = {allocation.location, CU_READ_WRITE};
    uint64_t base, handle;
    CHECK(!wf_cu.MemGetAllocationGranularity(unit, &allocation, CU_GRANULARITY_RECOMMENDED));
    CHECK(!wf_cu.MemAddressReserve(&base, 4 * *unit, 0, 0, 0));
    for (size_t i = 0; i < 3; i++) {
        CHECK(!wf_cu.MemCreate(&handle, *unit, &allocation, 0));
        CHECK(!wf_cu.MemMap(base + i * *unit, *unit, 0, handle, 0));
    }
    CHECK(!wf_cu.MemSetAccess(base, 3 * *unit, &access, 1));
    return (char *)base;
}

static void gpu_memory_rank(const test_rank *me)
{
    bed b = make_bed(test_join_gpu(me, 0));
    weft_window *window;
    char *memory;
    CHECK_CUDA(cudaMalloc(&memory, 8 * MIB));
    register_and_prove(b, memory + 4096 * (size_t)b.me + 24, 3 * MIB, WEFT_MEMORY_GPU);
    CHECK_FAILS(weft_window_register(b.team, memory + MIB, 8 * MIB, nullptr, &window), WEFT_INVALID,
                "allocation ends");
    CHECK_CUDA(cudaFree(memory));
    /* Small allocations share the driver's blocks. */
    for (int i = 0; i < 2; i++) {
        CHECK_CUDA(cudaMalloc(&memory, 256));
        register_and_prove(b, memory, 256, WEFT_MEMORY_GPU);
    }

    CHECK_OK(weft_memory_alloc(WEFT_MEMORY_DEFAULT, WEFT_GPU_CURRENT, 3 * MIB, (void **)&memory));
    register_and_prove(b, memory + 2 * MIB + 8, 4096, WEFT_MEMORY_GPU);
    CHECK_OK(weft_memory_free(memory));

    size_t unit;
    memory = map_virtual(CU_HANDLE_FD, &unit);
    register_and_prove(b, memory + unit - 64, unit + 128, WEFT_MEMORY_GPU);
    CHECK_FAILS(weft_window_register(b.team, memory, 3 * unit + 1, nullptr, &window), WEFT_INVALID,
                "not mapped");
    threads_only(me, b, map_virtual(0, &unit), WEFT_MEMORY_GPU, "not exportable");

    CHECK_CUDA(cudaMallocManaged(&memory, 4096));
    threads_only(me, b, memory, WEFT_MEMORY_GPU, "managed memory");
    CHECK_CUDA(cudaMallocAsync(&memory, 4096, cudaStreamPerThread));
    CHECK_CUDA(cudaStreamSynchronize(cudaStreamPerThread));
    if (test_gpus() == 1)
        threads_only(me, b, memory, WEFT_MEMORY_GPU, "other processes cannot map");
    else if (getenv("WEFT_ROUTE"))
        CHECK_FAILS(weft_window_register(b.team, memory, 4096, nullptr, &window), WEFT_UNSUPPORTED,
                    "pool");
    weft_team_leave(b.team);
}

static void gpu_memory_registers_or_says_why_not()
{
    as_threads_and_processes(gpu_memory_rank);
}

static void host_memory_rank(const test_rank *me)
{
    bed b = make_bed(test_join_gpu(me, 0));
    char *memory, *on_gpu;
    for (weft_memory kind : {WEFT_MEMORY_PINNED, WEFT_MEMORY_HOST}) {
        CHECK_OK(weft_memory_alloc(kind, WEFT_GPU_CURRENT, MIB, (void **)&memory));
        register_and_prove(b, memory + 5000, 64000, WEFT_MEMORY_PINNED);
        weft_window *window;
        CHECK_OK(weft_memory_alloc(WEFT_MEMORY_GPU, WEFT_GPU_CURRENT, MIB, (void **)&on_gpu));
        CHECK_FAILS(
            weft_window_register(b.team, b.me == 1 ? on_gpu : memory, MIB, nullptr, &window),
            WEFT_MISMATCH, "rank 1 has GPU memory, rank 0 has pinned memory");
        CHECK_OK(weft_team_meet(b.team));
        CHECK_OK(weft_memory_free(memory));
        CHECK_OK(weft_memory_free(on_gpu));
    }
    CHECK_CUDA(cudaMallocHost(&memory, 4096));
    threads_only(me, b, memory, WEFT_MEMORY_PINNED, "other processes cannot map");
    /* The ranks' ranges share pages. */
    static char ordinary[5 * 4096];
    threads_only(me, b, ordinary + 40 + 4096 * (size_t)me->thread, WEFT_MEMORY_PINNED,
                 "private host memory");
    weft_team_leave(b.team);
}

static void host_memory_is_pinned_when_registered()
{
    as_threads_and_processes(host_memory_rank);
}

static void unshareable_memory_crosses_the_network()
{
    test_need_network();
    test_ranks(2, 1, gpu_memory_rank, nullptr);
    test_ranks(2, 1, host_memory_rank, nullptr);
}

/* The ranges overlap, and the second outlives the first. */
static void two_teams_rank(const test_rank *me)
{
    bed b = make_bed(test_join_gpu(me, 0));
    weft_team *other;
    CHECK_OK(weft_team_split(b.team, 0, -b.me, &other));
    bed c = make_bed(other);
    weft_team *alone;
    weft_team_peer shares[2] = {};
    CHECK_OK(weft_team_split(b.team, b.me, 0, &alone));
    CHECK_OK(weft_team_query_peer(b.team, b.me, &shares[0]));
    CHECK_OK(weft_team_query_peer(alone, 0, &shares[1]));
    CHECK_EQ(shares[1].multiprocessors, shares[0].multiprocessors);
    weft_team_leave(alone);
    char *kinds[2];
    CHECK_CUDA(cudaMalloc(&kinds[0], 4 * MIB));
    CHECK_OK(weft_memory_alloc(WEFT_MEMORY_HOST, 0, 4 * MIB, (void **)&kinds[1]));
    for (char *memory : kinds) {
        weft_window *first, *second;
        CHECK_OK(weft_window_register(b.team, memory, 2 * MIB, nullptr, &first));
        CHECK_OK(weft_window_register(c.team, memory + MIB, 2 * MIB, nullptr, &second));
        prove_shared(b, first, memory, 2 * MIB);
        CHECK_OK(weft_team_reclaim(b.team, retire(first), 0));
        CHECK_OK(weft_team_meet(b.team));
        prove_shared(c, second, memory + MIB, 2 * MIB);
        CHECK_OK(weft_team_reclaim(c.team, retire(second), 0));
    }
    weft_team_leave(c.team);
    weft_team_leave(b.team);
}

static void the_same_memory_serves_two_teams()
{
    as_threads_and_processes(two_teams_rank);
}

static void lender_rank(const test_rank *me)
{
    bed b = make_bed(test_join_gpu(me, 0));
    void *memory;
    weft_window *window;
    CHECK_CUDA(cudaMalloc(&memory, 4 * MIB));
    CHECK_OK(weft_window_register(b.team, memory, MIB, nullptr, &window));
    uint64_t id = retire(window);
    CHECK_OK(weft_team_meet(b.team));
    if (b.me == 0)
        CHECK_FAILS(weft_team_reclaim(b.team, id, 0.02), WEFT_TIMEOUT, "rank 1 still holds");
    CHECK_OK(weft_team_meet(b.team));
    CHECK_OK(weft_team_reclaim(b.team, id, 0));

    /* In any order. */
    uint64_t ids[2];
    weft_window *windows[2];
    for (weft_window *&each : windows)
        CHECK_OK(weft_window_register(b.team, memory, MIB, nullptr, &each));
    for (int i = 0; i < 2; i++)
        ids[i] = retire(windows[i]);
    for (int i = 0; i < 2; i++)
        CHECK_OK(weft_team_reclaim(b.team, ids[i ^ b.me], 0));
    CHECK_CUDA(cudaFree(memory));
    weft_team_leave(b.team);
}

static void cuda_malloc_memory_is_free_once_peers_have_unmapped_it()
{
    test_ranks(2, 1, lender_rank, nullptr);
}

/* Node 0 is on every host, and some hosts do not say which node a GPU is on. */
static void numa_rank(const test_rank *me)
{
    bed b = make_bed(test_join_gpu(me, 0));
    inside_set_numa_node(b.team, 0);
    void *memory = weft_window_pointer(make_window(b, MIB, WEFT_MEMORY_PINNED), 0);
    int mode = -1;
    unsigned long nodes[16] = {};
    if (syscall(SYS_get_mempolicy, &mode, nodes, 8 * sizeof nodes, memory, MPOL_F_ADDR) != 0)
        test_skip("this host refuses get_mempolicy");
    CHECK(mode == MPOL_PREFERRED && nodes[0] == 1);
    weft_team_leave(b.team);
}

static void pinned_memory_prefers_the_node_of_its_gpu()
{
    test_ranks(1, 1, numa_rank, nullptr);
}

static void count_run(void *runs)
{
    ++*(int *)runs;
}

static void churn_rank(const test_rank *me)
{
    bed b = make_bed(test_join_gpu(me, 0));
    int runs = 0;
    weft_window_options options = {};
    options.memory = WEFT_MEMORY_PINNED;
    options.payload = &runs;
    options.destroy = count_run;
    for (int made = 1; made <= 100; made++) {
        weft_window *window;
        CHECK_OK(weft_window_alloc(b.team, 8, &options, &window));
        weft_window_free(window);
        CHECK(made - runs <= 33);
    }
    weft_team_leave(b.team);
    CHECK_EQ(runs, 100);
}

static void freed_pinned_windows_do_not_pile_up()
{
    test_ranks(2, 1, churn_rank, nullptr);
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASE(allocated_windows_have_tables_on_the_gpu),
                               CASE(forty_gibibytes_on_one_rank),
                               CASE(gpu_memory_registers_or_says_why_not),
                               CASE(host_memory_is_pinned_when_registered),
                               CASE(unshareable_memory_crosses_the_network),
                               CASE(the_same_memory_serves_two_teams),
                               CASE(cuda_malloc_memory_is_free_once_peers_have_unmapped_it),
                               CASE(pinned_memory_prefers_the_node_of_its_gpu),
                               CASE(freed_pinned_windows_do_not_pile_up)};
    return test_gpu_main(argc, argv, cases, COUNT(cases));
}
