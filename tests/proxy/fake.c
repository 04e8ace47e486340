/* The proxy route between the fake driver's GPUs, which must leave nothing behind in it. */
#include "../fake/user.h"
#include "../host/support.h"
#include "bed.h"

#include <string.h>

void machine_run(int processes, int threads, void (*body)(const test_rank *))
{
    fake_start(NULL);
    run_ranks(processes, threads, body);
}

int machine_enter(const test_rank *me)
{
    if (me->thread == 0)
        fake_settle((fake_place){.host = me->host});
    line_up(me);
    user_enter(me->rank);
    return WEFT_GPU_CURRENT;
}

void machine_leave(const test_rank *me)
{
    user_leave(me->rank);
    settled_census(me);
    fake_census left = fake_process_census();
    /* A slower process may still hold these. */
    left.gpu_bytes = left.multicasts = 0;
    if (fake_alive(left))
        test_fail(__FILE__, __LINE__, "still alive: %s", fake_alive(left));
}

static bool is_on_gpu(const void *address)
{
    fake_kind kind = fake_describe((uint64_t)address).kind;
    return kind != FAKE_UNKNOWN && kind != FAKE_HOST;
}

void machine_copy(void *to, const void *from, size_t bytes)
{
    if (is_on_gpu(to))
        CHECK_CU(cuMemcpyHtoD((uint64_t)to, from, bytes));
    else if (is_on_gpu(from))
        CHECK_CU(cuMemcpyDtoH(to, (uint64_t)from, bytes));
    else
        memcpy(to, from, bytes);
}

void *machine_private(size_t bytes)
{
    uint64_t base;
    CHECK_CU(cuMemAllocManaged(&base, bytes, CU_ATTACH_GLOBAL));
    return (void *)base;
}

void machine_free_private(void *memory)
{
    CHECK_CU(cuMemFree((uint64_t)memory));
}

/* Each driver call of opening the network fails in turn. All ranks agree, and can try again. */
static void fail_in_turn(const test_rank *me)
{
    const weft_window_options options = {.network_only = 1};
    int gpu = machine_enter(me), failures = 0;
    for (int nth = 1, more = 1; more; nth++) {
        weft_team *team = test_join(me, gpu, 0);
        weft_window *window;
        if (me->rank == 1)
            fake_arm((fake_fault){.nth = nth});
        weft_status status = weft_window_alloc(team, 8, &options, &window);
        int mine[2] = {(int)status, fake_disarm() != NULL}, all[2][2];
        CHECK(status == WEFT_OK || names_rank(weft_last_error(), 1));
        CHECK_OK(weft_team_all_gather(team, mine, all, sizeof mine));
        CHECK_EQ(all[0][0], all[1][0]);
        more = all[1][1];
        CHECK(more || status == WEFT_OK);
        if (status != WEFT_OK)
            CHECK_OK(weft_window_alloc(team, 8, &options, &window));
        failures += status != WEFT_OK;
        weft_team_leave(team);
        line_up(me);
    }
    CHECK(failures >= 20);
    machine_leave(me);
}

static void each_driver_call_fails_in_turn(void)
{
    test_need_network();
    machine_run(2, 1, fail_in_turn);
}

/* Rank 0's host has used a pinned word, and unpinning that waits for rank 1's kernel. */
static void leave_a_waiting_kernel(seat *s)
{
    void *stream;
    if (s->rank == 0) {
        CHECK_OK(weft_channels_write_signal(s->channels, 0, 1, 1));
        await_step(1);
    } else {
        CHECK_CU(cuStreamCreate(&stream, CU_NON_BLOCKING));
        CHECK_OK(weft_host_wait(weft_on(stream), s->ch, 0, 0, WEFT_GE, 1, NULL, weft_within(10)));
        announce(1);
        CHECK_CU(cuStreamSynchronize(stream));
        CHECK_CU(cuStreamDestroy(stream));
        CHECK_EQ(weft_team_status(s->team, NULL), WEFT_PEER_LOST);
    }
    weft_team_leave(s->team);
    s->team = NULL;
}

static void a_rank_that_leaves_ends_the_kernels_that_would_hold_it_up(void)
{
    run((layout){.threads = 2, .offline = true}, leave_a_waiting_kernel);
}

int main(int argc, char **argv)
{
    const test_case cases[] = {PROXY_CASES(LIST_CASE) LOSS_CASES(LIST_CASE) KILL_CASES(LIST_CASE)
                                   CASE(each_driver_call_fails_in_turn),
                               CASE(a_rank_that_leaves_ends_the_kernels_that_would_hold_it_up)};
    return test_main(argc, argv, cases, COUNT(cases));
}
