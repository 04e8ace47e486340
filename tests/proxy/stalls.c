/* Ranks that are stopped, as by a debugger. */
#include "../host/support.h"
#include "bed.h"
#include "engine/inside.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define MOST_RANKS 12

/* Collective. Rank 0 stops the ranks from `first` on. */
static void stop_from(const seat *s, int first, pid_t pids[MOST_RANKS])
{
    CHECK_OK(weft_team_all_gather(s->team, &(pid_t){getpid()}, pids, sizeof(pid_t)));
    for (int rank = first; s->rank == 0 && rank < s->size; rank++)
        stop_process(pids[rank]);
}

/* As if there were fifty more of them. */
static void take_letters_away(wf_engine *engine)
{
    wf_engine_lock(engine);
    for (; engine->spare_count > MOST_RANKS - 4; engine->spare_count--)
        engine->spare_letters = engine->spare_letters->next;
    wf_engine_unlock(engine);
}

static void go_past_the_stopped(seat *s)
{
    const weft_when now = weft_now();
    const uint64_t each = 20;
    pid_t pids[MOST_RANKS];
    stop_from(s, 2, pids);
    if (s->rank > 0) {
        CHECK_OK(weft_host_wait(now, s->ch, 0, 0, WEFT_EQ, each, NULL, 0));
        if (s->rank == 1)
            announce(1);
        return;
    }
    take_letters_away(s->team->engine);
    /* Each alone, and so each wants a letter. */
    for (uint64_t sent = 0; sent < each; sent++)
        for (int rank = 2; rank < s->size; rank++) {
            CHECK_OK(weft_host_notify(now, s->ch, rank, weft_signal_add(0, 1), 0));
            test_sleep(50e-6);
        }
    /* Neither waits for them, however often it is tried. */
    for (int tries = 0; tries < 2000; tries++)
        CHECK_EQ(weft_host_sync(now, s->ch, 0, WEFT_TRY), WEFT_AGAIN);
    CHECK_EQ(weft_host_barrier(now, s->ch, 0, WEFT_TRY), WEFT_AGAIN);
    CHECK_OK(weft_host_notify(now, s->ch, 1, weft_signal_add(0, each), 0));
    await_step(1);
    for (int rank = 2; rank < s->size; rank++)
        CHECK(kill(pids[rank], SIGCONT) == 0);
}

void stopped_ranks_hold_up_no_others(void)
{
    run((layout){.processes = MOST_RANKS}, go_past_the_stopped);
}

static void outwait_the_silent(seat *s)
{
    const weft_when now = weft_now();
    pid_t pids[MOST_RANKS];
    box b = make_box(s, 64, kind(s, 0), false);
    const weft_ref start = weft_at(b.view, 0);
    stop_from(s, 1, pids);
    if (s->rank == 1) {
        await_step(1);
        weft_team_leave(s->team);
        s->team = NULL;
        return;
    }
    uint64_t data = 7;
    /* A call's own deadline leaves the queue usable. */
    for (int round = 0; round < 2; round++) {
        CHECK_OK(weft_host_put_value(now, s->ch, 1, start, 1, 8, weft_no_signal(), 0));
        CHECK_EQ(weft_host_quiet(now, s->ch, weft_within(0.01)), WEFT_TIMEOUT);
    }
    CHECK_FAILS(weft_host_fence(now, s->ch, 1, 0), WEFT_PEER_LOST, "");
    CHECK_OK(weft_team_clear(s->team));
    CHECK_OK(weft_host_put_value(now, s->ch, 1, start, 1, 8, weft_no_signal(), 0));
    CHECK_FAILS(weft_host_fence(now, s->ch, 1, 0), WEFT_PEER_LOST, "rank 1 has fallen silent");
    CHECK_OK(weft_host_fence(now, s->ch, 0, 0));
    /* More often than there are trays. */
    for (uint32_t round = 0; round < 2 * WF_TRAYS; round++)
        CHECK_EQ(
            weft_host_multicast_load_reduce(now, s->ch, &data, start, 1, WEFT_U64, WEFT_SUM, 0),
            WEFT_PEER_LOST);
    CHECK_EQ(data, 7);
    CHECK_OK(weft_team_clear(s->team));
    CHECK(kill(pids[1], SIGCONT) == 0);
    announce(1);
    weft_team_leave(s->team);
    s->team = NULL;
}

void a_silent_rank_is_named(void)
{
    setenv("WEFT_SILENCE", "2", 1);
    run((layout){.processes = 2}, outwait_the_silent);
}
