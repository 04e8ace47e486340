#include "bed.h"

#include "engine/inside.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE 40.0

/* Set before the ranks start. */
static layout plan;
static void (*plan_body)(seat *s);
static _Atomic int *reached;

void announce(int step)
{
    *reached = step;
}

void await_step(int step)
{
    for (double start = test_now(); *reached < step; test_sleep(200e-6))
        CHECK(test_now() - start < PATIENCE);
}

static weft_side side_of(const seat *s)
{
    return s->has_gpu ? WEFT_SIDE_GPU : WEFT_SIDE_CPU;
}

seat seat_in(const seat *s, weft_team *team)
{
    int rank = weft_team_rank(team), size = weft_team_size(team);
    seat there = {.me = s->me,
                  .team = team,
                  .rank = rank,
                  .size = size,
                  .next = (rank + 1) % size,
                  .prev = (rank + size - 1) % size,
                  .has_gpu = s->has_gpu};
    CHECK_OK(weft_channels_create(team, &(weft_channels_options){.queue_depth = plan.queue_depth},
                                  &there.channels));
    CHECK_OK(weft_channels_get(there.channels, 0, side_of(s), &there.ch));
    return there;
}

static void run_rank(const test_rank *me)
{
    if (me->process < 32 && plan.doomed >> me->process & 1)
        test_doom();
    int gpu = machine_enter(me);
    seat s = seat_in(&(seat){.me = me, .has_gpu = gpu != WEFT_GPU_NONE}, test_join(me, gpu, 0));
    plan_body(&s);
    if (s.team) {
        CHECK_OK(weft_team_status(s.team, NULL));
        CHECK_OK(weft_team_meet(s.team));
        weft_team_leave(s.team);
    }
    machine_leave(me);
}

void run(layout how, void (*body)(seat *s))
{
    if (!how.offline)
        test_need_network();
    plan = how;
    plan_body = body;
    reached =
        mmap(NULL, sizeof *reached, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(reached != MAP_FAILED);
    setenv("WEFT_ROUTE", how.hosts || how.direct || how.offline ? "" : "proxy", 1);
    /* Or GPU memory would be direct between hosts of one NVLink domain. */
    setenv("WEFT_DISABLE", "fabric", 1);
    test_spread(how.hosts ? how.hosts : 1);
    machine_run(how.processes ? how.processes : 1, how.threads ? how.threads : 1, run_rank);
    munmap(reached, sizeof *reached);
}

int kinds(const seat *s)
{
    return s->has_gpu ? 2 : 1;
}

weft_memory kind(const seat *s, int turn)
{
    return !s->has_gpu ? WEFT_MEMORY_HOST : turn % 2 ? WEFT_MEMORY_PINNED : WEFT_MEMORY_GPU;
}

box box_of(const seat *s, weft_window *window)
{
    box b = {.window = window, .base = weft_window_pointer(window, s->rank)};
    CHECK(b.base);
    CHECK_OK(weft_window_view(window, side_of(s), &b.view));
    return b;
}

box make_box(const seat *s, size_t bytes, weft_memory memory, bool network_only)
{
    weft_window_options options = {.memory = memory, .network_only = network_only};
    weft_window *window;
    CHECK_OK(weft_window_alloc(s->team, bytes, &options, &window));
    return box_of(s, window);
}

void drop_box(const seat *s, box b)
{
    weft_window_info info = {0};
    CHECK_OK(weft_window_query(b.window, &info));
    CHECK_OK(weft_host_quiet(weft_now(), s->ch, 0));
    /* Reclaiming may wait for the process's kernels, so none may be waiting for this rank. */
    CHECK_OK(weft_team_meet(s->team));
    weft_window_free(b.window);
    CHECK_OK(weft_team_reclaim(s->team, info.id, 0));
    CHECK_OK(weft_team_meet(s->team));
}

weft_paths paths_of(box b)
{
    weft_paths paths = {0};
    CHECK_OK(weft_window_paths(b.window, &paths));
    return paths;
}

/* The period is prime, so a piece that lands in another's place shows. */
static unsigned char *patterned(size_t bytes, uint64_t seed)
{
    const size_t period = 4093;
    unsigned char *data = calloc(1, bytes + 2 * MARGIN), *start = data + MARGIN;
    CHECK(data);
    for (size_t i = 0; i < bytes && i < period; i++)
        start[i] = (unsigned char)((i * 7 + (i >> 8) + seed * 31) % 255 + 1);
    for (size_t done = period; done < bytes; done *= 2)
        memcpy(start + done, start, done < bytes - done ? done : bytes - done);
    return data;
}

void fill(char *at, size_t bytes, uint64_t seed)
{
    unsigned char *data = patterned(bytes, seed);
    machine_copy(at, data + MARGIN, bytes);
    free(data);
}

void check_landed(char *at, size_t bytes, uint64_t seed)
{
    const size_t all = bytes + 2 * MARGIN;
    unsigned char *wanted = patterned(bytes, seed), *got = malloc(all);
    CHECK(got);
    machine_copy(got, at - MARGIN, all);
    for (size_t i = memcmp(got, wanted, all) ? 0 : all; i < all; i++)
        if (got[i] != wanted[i])
            test_fail(__FILE__, __LINE__, "byte %td of %zu, with seed %llu, is %u, not %u",
                      (ptrdiff_t)(i - MARGIN), bytes, (unsigned long long)seed, got[i], wanted[i]);
    memset(got, 0, bytes);
    machine_copy(at, got, bytes);
    free(got);
    free(wanted);
}

uint64_t peek(const void *word)
{
    uint64_t value;
    machine_copy(&value, word, sizeof value);
    return value;
}

size_t room_for(size_t bytes)
{
    return 2 * (bytes + MARGIN);
}

/* For the thread sanitizer, which does not see an order that passes through another process: on a
 * direct lane, it is the sender that raises the signal for what this rank's engine has written. */
static void visit_engine(const seat *s)
{
    wf_engine_lock(s->team->engine);
    wf_engine_unlock(s->team->engine);
}

void pass_on(const seat *s, box b, size_t bytes)
{
    const weft_when now = weft_now();
    const uint32_t sent = 14, read = 15;
    fill(b.base, bytes, bytes + (uint64_t)s->rank);
    CHECK_OK(weft_host_put(now, s->ch, s->next, weft_at(b.view, bytes + MARGIN), weft_at(b.view, 0),
                           bytes, weft_signal_add(sent, 1), 0));
    CHECK_OK(weft_host_wait(now, s->ch, s->prev, sent, WEFT_MORE, 1, NULL, 0));
    visit_engine(s);
    check_landed(b.base + bytes + MARGIN, bytes, bytes + (uint64_t)s->prev);
    visit_engine(s);
    CHECK_OK(weft_host_notify(now, s->ch, s->prev, weft_signal_add(read, 1), 0));
    CHECK_OK(weft_host_wait(now, s->ch, s->next, read, WEFT_MORE, 1, NULL, 0));
    CHECK_OK(weft_host_quiet(now, s->ch, 0));
}
