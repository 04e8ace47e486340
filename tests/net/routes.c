/* The proxy route on the shim: transfers that fail, and GPU memory that the NIC reaches. */
#include "../fake/user.h"
#include "shim/shim.h"

#include <stdlib.h>
#include <string.h>

#define BYTES ((size_t)1 << 20)

typedef struct player {
    weft_team *team;
    weft_window *window;
    weft_channel ch;
    weft_ref low, high;
} player;

static player join(const test_rank *me, int gpu)
{
    weft_channels *channels;
    weft_view view;
    player p = {.team = test_join(me, gpu, 0)};
    CHECK_OK(weft_channels_create(p.team, NULL, &channels));
    CHECK_OK(weft_window_alloc(p.team, 2 * BYTES, NULL, &p.window));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_DEFAULT, &p.ch));
    CHECK_OK(weft_window_view(p.window, WEFT_SIDE_DEFAULT, &view));
    p.low = weft_at(view, 0);
    p.high = weft_at(view, BYTES);
    return p;
}

static void on_both(void (*body)(const test_rank *), int ranks, const char *words)
{
    setenv("WEFT_ROUTE", "proxy", 1);
    setenv("WEFT_NETWORK", "efa", 1);
    test_ranks(ranks, 1, body, words);
    setenv("WEFT_NETWORK", "cxi:cxi0,cxi1", 1);
    test_ranks(ranks, 1, body, words);
}

/* The first call may see the failure already. */
static weft_status provoke(const player *p, const char *fault)
{
    const weft_when now = weft_now();
    weft_status status = WEFT_OK;
    if (strstr(fault, "send")) {
        while (!status)
            if (!(status = weft_host_put_value(now, p->ch, 2, p->high, 1, 8, weft_no_signal(), 0)))
                status = weft_host_quiet(now, p->ch, 0);
        return status;
    }
    if (strstr(fault, "write"))
        status = weft_host_put(now, p->ch, 2, p->high, p->low, BYTES, weft_signal_add(1, 1), 0);
    else
        status = weft_host_get(now, p->ch, 2, p->high, p->low, BYTES, 0);
    if (status)
        return status;
    return strstr(fault, "wait") ? weft_host_wait(now, p->ch, 2, 0, WEFT_EQ, 1, NULL, 0)
                                 : weft_host_flush(now, p->ch, 0);
}

static void expect_loss(const player *p, weft_status status)
{
    weft_report report = {0};
    CHECK_FAILS(status, WEFT_PEER_LOST, "rank 2");
    CHECK_FAILS(weft_team_status(p->team, &report), WEFT_PEER_LOST, "No route to host");
    CHECK_EQ(report.peer, 2);
}

/* Only rank 0's NIC fails, and rank 2 lives on. */
static void lose_rank_2(const test_rank *me)
{
    const char *fault = me->argument;
    if (me->rank == 0)
        setenv("SHIM", fault, 1);
    player p = join(me, WEFT_GPU_NONE);
    if (me->rank == 0) {
        expect_loss(&p, provoke(&p, fault));
        expect_loss(&p, weft_host_wait(weft_now(), p.ch, 2, 0, WEFT_EQ, 1, NULL, 0));
        CHECK_OK(weft_team_clear(p.team));
    }
    if (me->rank == 0 && !strstr(fault, "send")) {
        CHECK_OK(weft_host_put_value(weft_now(), p.ch, 1, p.high, 7, 8, weft_no_signal(), 0));
        CHECK_OK(weft_host_quiet(weft_now(), p.ch, 0));
    }
    CHECK_OK(weft_team_meet(p.team));
    /* The signal of a write that failed is never given. */
    CHECK_OK(weft_host_wait(weft_now(), p.ch, WEFT_ANY, 1, WEFT_EQ, 0, NULL, WEFT_TRY));
    weft_team_leave(p.team);
}

static void a_failed_write_names_the_peer(void)
{
    on_both(lose_rank_2, 3, "fail=write:1");
    on_both(lose_rank_2, 3, "fail=write:1, and then wait");
}

static void a_failed_read_names_the_peer(void)
{
    on_both(lose_rank_2, 3, "fail=read:1");
}

static void a_failed_message_names_the_peer(void)
{
    on_both(lose_rank_2, 3, "fail=send:100");
}

static void fill_low(const player *p, int rank, int byte)
{
    static char bytes[BYTES];
    memset(bytes, byte, BYTES);
    CHECK_CU(cuMemcpyHtoD((uint64_t)weft_window_pointer(p->window, rank), bytes, BYTES));
}

static void expect_high(const player *p, int rank, int byte)
{
    static char bytes[BYTES];
    CHECK_CU(cuMemcpyDtoH(bytes, (uint64_t)weft_window_pointer(p->window, rank) + BYTES, BYTES));
    CHECK(bytes[0] == byte && memcmp(bytes, bytes + 1, BYTES - 1) == 0);
}

static void exchange_on_gpus(const test_rank *me)
{
    const weft_when now = weft_now();
    const bool direct = strcmp(me->argument, "hmem") == 0;
    const int peer = !me->rank;
    setenv("SHIM", me->argument, 1);
    user_enter(me->rank);
    player p = join(me, WEFT_GPU(me->rank));
    weft_paths paths = {0};
    CHECK_OK(weft_window_paths(p.window, &paths));
    CHECK(direct ? !*paths.no_gpu_direct : !!strstr(paths.no_gpu_direct, "through CUDA"));

    for (int round = 0; round < 2; round++) {
        uint64_t before = shim_gpu_transfers();
        fill_low(&p, me->rank, 10 * round + me->rank + 1);
        CHECK_OK(weft_host_barrier(now, p.ch, 0, 0));
        CHECK_OK(weft_host_put(now, p.ch, peer, p.high, p.low, BYTES, weft_signal_add(0, 1), 0));
        CHECK_OK(weft_host_wait(now, p.ch, peer, 0, WEFT_MORE, 1, NULL, 0));
        expect_high(&p, me->rank, 10 * round + peer + 1);
        CHECK_OK(weft_host_barrier(now, p.ch, 0, 0));
        CHECK_EQ(shim_gpu_transfers() > before, direct);

        before = shim_gpu_transfers();
        fill_low(&p, me->rank, 10 * round + me->rank + 5);
        CHECK_OK(weft_host_barrier(now, p.ch, 0, 0));
        CHECK_OK(weft_host_get(now, p.ch, peer, p.high, p.low, BYTES, 0));
        CHECK_OK(weft_host_flush(now, p.ch, 0));
        expect_high(&p, me->rank, 10 * round + peer + 5);
        CHECK_EQ(shim_gpu_transfers() > before, direct);
        /* The memory that comes back is other memory, with other keys. */
        CHECK_OK(weft_host_barrier(now, p.ch, 0, 0));
        CHECK_OK(weft_team_suspend(p.team, WEFT_KEEP));
        CHECK_OK(weft_team_resume(p.team));
    }
    weft_team_leave(p.team);
}

static void gpu_windows_go_straight_to_the_nic(void)
{
    fake_start(NULL);
    on_both(exchange_on_gpus, 2, "hmem");
}

static void gpu_windows_avoid_a_nic_that_would_copy(void)
{
    fake_start(NULL);
    on_both(exchange_on_gpus, 2, "hmem copies");
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(a_failed_write_names_the_peer),           CASE(a_failed_read_names_the_peer),
        CASE(a_failed_message_names_the_peer),         CASE(gpu_windows_go_straight_to_the_nic),
        CASE(gpu_windows_avoid_a_nic_that_would_copy),
    };
    return test_main(argc, argv, cases, COUNT(cases));
}
