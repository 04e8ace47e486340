/* The library, unchanged, over eight fake GPUs. */
#include "../conformance/host_calls.h"
#include "harness.h"
#include "user.h"

#include <stdio.h>
#include <stdlib.h>

static void check_clean(fake_census census)
{
    const char *alive = fake_alive(census);
    if (alive)
        test_fail(__FILE__, __LINE__, "still alive: %s", alive);
}

static void check_process(void)
{
    fake_census census = fake_process_census();
    /* Another process may still hold what this one made. The machine's census sees to that. */
    census.gpu_bytes = census.multicasts = 0;
    check_clean(census);
}

typedef struct plan {
    void (*body)(weft_team *team, int gpu);
    bool hidden; /* each process sees only its own GPU */
} plan;

static void run_rank(const test_rank *me)
{
    const plan *given = me->argument;
    int gpu = given->hidden ? 0 : me->rank;
    if (given->hidden) {
        char index[16];
        snprintf(index, sizeof index, "%d", me->rank);
        setenv("CUDA_VISIBLE_DEVICES", index, 1);
    }
    if (me->thread == 0)
        atexit(check_process);
    user_enter(gpu);
    weft_team *team = test_join(me, WEFT_GPU_CURRENT, 0);
    given->body(team, gpu);
    weft_team_leave(team);
    user_leave(gpu);
}

static void run(int processes, int threads, plan given)
{
    fake_start(NULL);
    test_ranks(processes, threads, run_rank, &given);
    check_clean(fake_machine_census());
}

/* Each rank puts a word of its own into every rank's window. */
static void exchange(weft_team *team, weft_window *window)
{
    int me = weft_team_rank(team), size = weft_team_size(team);
    weft_channels *channels;
    weft_channel ch;
    weft_view view;
    uint64_t words[FAKE_HOST_GPUS], launches = fake_calls("cuLaunchKernel");
    CHECK_OK(weft_channels_create(team, NULL, &channels));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_DEFAULT, &ch));
    CHECK_OK(weft_window_view(window, WEFT_SIDE_DEFAULT, &view));
    for (int peer = 0; peer < size; peer++)
        CHECK_OK(weft_host_put_value(weft_now(), ch, peer, weft_at(view, 8 * (uint64_t)me),
                                     (uint64_t)(100 * peer + me), 8, weft_no_signal(), 0));
    CHECK_OK(weft_host_barrier(weft_now(), ch, 0, 0));
    CHECK(fake_calls("cuLaunchKernel") > launches);
    CHECK_CU(cuMemcpyDtoH(words, (uint64_t)weft_window_pointer(window, me), sizeof words));
    for (int peer = 0; peer < size; peer++)
        CHECK_EQ(words[peer], 100 * me + peer);
    weft_channels_free(channels);
    weft_window_info info = {0};
    CHECK_OK(weft_window_query(window, &info));
    weft_window_free(window);
    CHECK_OK(weft_team_reclaim(team, info.id, 0));
}

static void allocated(weft_team *team, int gpu)
{
    weft_window *window;
    uint64_t first = 1;
    (void)gpu;
    CHECK_OK(weft_window_alloc(team, 4096, NULL, &window));
    uint64_t base = (uint64_t)weft_window_pointer(window, weft_team_rank(team));
    CHECK_EQ(fake_describe(base).kind, FAKE_VMM);
    CHECK_CU(cuMemcpyDtoH(&first, base, 8));
    CHECK_EQ(first, 0);
    exchange(team, window);
}

static void windows_and_channels_span_eight_gpus(void)
{
    run(1, 8, (plan){allocated, false});
    run(8, 1, (plan){allocated, false});
    run(4, 2, (plan){allocated, false});
    run(8, 1, (plan){allocated, true});
}

static void registered_virtual(weft_team *team, int gpu)
{
    weft_window *window;
    user_memory memory = user_map(gpu, 2 * FAKE_GRANULARITY, CU_HANDLE_FD);
    CHECK_OK(weft_window_register(team, (void *)(memory.base + 4096), 4096, NULL, &window));
    exchange(team, window);
    user_unmap(memory);
}

static void registered_plain(weft_team *team, int gpu)
{
    weft_window *window;
    uint64_t base;
    (void)gpu;
    CHECK_CU(cuMemAlloc(&base, 10000));
    CHECK_OK(weft_window_register(team, (void *)(base + 256), 4096, NULL, &window));
    exchange(team, window);
    CHECK_CU(cuMemFree(base));
}

static void registered_memory_is_shared(void)
{
    run(1, 8, (plan){registered_virtual, false});
    run(8, 1, (plan){registered_virtual, true});
    run(1, 8, (plan){registered_plain, false});
    run(8, 1, (plan){registered_plain, false});
}

static void finish(void *stream)
{
    CHECK_CU(cuStreamSynchronize(stream));
}

static void host_calls(weft_team *team, int gpu)
{
    void *scratch, *stream;
    (void)gpu;
    CHECK_CU(cuMemHostAlloc(&scratch, 8 * (size_t)HOST_SCRATCH_WORDS, 0));
    CHECK_CU(cuStreamCreate(&stream, CU_NON_BLOCKING));
    try_host_calls((issuer){team, weft_now(), scratch, NULL});
    try_host_calls((issuer){team, weft_on(stream), scratch, finish});
    CHECK_OK(weft_team_meet(team));
    CHECK_CU(cuStreamDestroy(stream));
    CHECK_CU(cuMemFreeHost(scratch));
}

static void host_calls_run_in_kernels(void)
{
    run(1, 3, (plan){host_calls, false});
    run(2, 1, (plan){host_calls, false});
}

static void lagging_work(weft_team *team, int gpu)
{
    weft_gpu_info info = {0};
    CHECK_OK(weft_gpu_query(WEFT_GPU(gpu), &info));
    CHECK(info.ordinal == gpu && !info.amd);
    CHECK_OK(weft_gpu_query(WEFT_GPU_NONE, &info));
    CHECK_EQ(info.ordinal, -1);
    CHECK_FAILS(weft_gpu_query(WEFT_GPU(9), &info), WEFT_INVALID, "there is no GPU 9");

    void *stream;
    weft_window *window;
    CHECK_OK(weft_window_alloc(team, 64, NULL, &window));
    void *own = weft_window_pointer(window, weft_team_rank(team));
    CHECK_OK(weft_pointer_retain(own));
    weft_window_info about = {0};
    CHECK_OK(weft_window_query(window, &about));
    weft_window_free(window);
    CHECK_OK(weft_team_reclaim(team, about.id, 0));
    CHECK_CU(cuStreamCreate(&stream, CU_NON_BLOCKING));
    fake_lag(50);
    for (int whole = 0; whole < 2; whole++) {
        CHECK_CU(cuMemsetD8Async((uint64_t)own, 1, 64, stream));
        CHECK_OK(weft_gpu_synchronize(WEFT_GPU(gpu), whole ? weft_now() : weft_on(stream)));
        CHECK_CU(cuStreamQuery(stream));
    }
    CHECK_CU(cuStreamDestroy(stream));
    CHECK_OK(weft_pointer_release(own));
}

static void a_gpu_can_be_awaited_and_its_memory_retained(void)
{
    run(2, 1, (plan){lagging_work, false});
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(windows_and_channels_span_eight_gpus), CASE(registered_memory_is_shared),
        CASE(host_calls_run_in_kernels), CASE(a_gpu_can_be_awaited_and_its_memory_retained)};
    return test_main(argc, argv, cases, COUNT(cases));
}
