/* Rank 2 is killed while every rank's kernel waits: its own for rank 0, and the others' for it. */
#include "bed.h"
#include "team/team.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define VICTIM 2
#define BYTES ((size_t)1 << 20)

static _Atomic double *killed_at;

static void launch(const seat *s, task what, box b, int peer)
{
    *machine_word() = 0;
    machine_launch((work){what, s->ch, b.view, peer, false, machine_word()});
}

static void die_once_all_wait(const seat *s)
{
    weft_report report = {0};
    for (int rank = 0; rank < s->size; rank++)
        for (double start = test_now(); weft_team_waiting(s->team, rank, 0, &report) != WEFT_OK;
             test_sleep(1e-3))
            CHECK(test_now() - start < 15);
    *killed_at = test_now();
    kill(getpid(), SIGKILL);
}

static void go_on(seat *s, box b, box spare)
{
    /* Its memory is still there. */
    if (weft_window_pointer(b.window, VICTIM))
        CHECK_OK(weft_host_put_value(weft_now(), s->ch, VICTIM, weft_at(b.view, 0), 1, 8,
                                     weft_no_signal(), 0));
    /* By proxy, processes that take turns on a GPU would need minutes for it. */
    if (weft_window_pointer(b.window, !s->rank)) {
        launch(s, s->rank ? GATHER : SCATTER, b, !s->rank);
        machine_finish();
        CHECK_EQ(*machine_word(), 0);
    }
    s->next = s->prev = !s->rank;
    pass_on(s, spare, BYTES);
    CHECK_OK(weft_team_status(s->team, NULL));
}

static void outlive(seat *s)
{
    if (s->team->gpu->mps)
        test_skip("a client of MPS must not be killed in mid-kernel");
    box b = make_box(s, 16 * (size_t)SCATTERED, kind(s, 0), false);
    box spare = make_box(s, room_for(BYTES), kind(s, 0), false);
    launch(s, GATHER, b, s->rank == VICTIM ? 0 : VICTIM);
    if (s->rank == VICTIM)
        die_once_all_wait(s);
    machine_finish();
    double took = test_now() - *killed_at;
    weft_report report = {0};
    CHECK_FAILS(weft_team_status(s->team, &report), WEFT_PEER_LOST, "rank 2 has died");
    CHECK(report.peer == VICTIM && report.on_gpu && took < 10);
    printf("# rank %d's kernel returned %.1f ms after the kill\n", s->rank, took * 1e3);
    CHECK_OK(weft_team_clear(s->team));
    /* A kernel that failed must not see what the next one sends. */
    CHECK_OK(weft_host_notify(weft_now(), s->ch, !s->rank, weft_signal_add(1, 1), 0));
    CHECK_OK(weft_host_wait(weft_now(), s->ch, !s->rank, 1, WEFT_EQ, 1, NULL, 0));
    go_on(s, b, spare);
    weft_team_leave(s->team);
    s->team = NULL;
}

static void pass_round(seat *s)
{
    pass_on(s, make_box(s, room_for(BYTES), kind(s, 0), false), BYTES);
}

/* Afterwards, new processes use the GPU. */
static void kill_and_begin_again(bool direct)
{
    killed_at =
        mmap(NULL, sizeof *killed_at, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(killed_at != MAP_FAILED);
    run((layout){.processes = 3, .offline = direct, .doomed = 1 << VICTIM}, outlive);
    run((layout){.processes = 2, .offline = true}, pass_round);
}

void kernels_outlive_a_killed_process(void)
{
    kill_and_begin_again(true);
}

void kernels_outlive_a_killed_process_by_proxy(void)
{
    kill_and_begin_again(false);
}
