/* Gives each case fresh channels and a fresh window, and checks what it leaves for the host. */
#include "cases.h"
#include "harness.h"
#include "route/route.h"

#include <stdio.h>
#include <string.h>

#define MOST_RANKS 16

#define ENTRY(name, file) {#name, file},
static const struct {
    const char *name, *file;
} entries[] = {CASES(ENTRY)};

typedef struct plan {
    const char *name;
    setting how;
} plan;

typedef struct player {
    const setting *how;
    weft_team *team;
    int gpu; /* -1 for a rank on the CPU */
} player;

static void check_aftermath(const player *self, int number, const weft_channels *channels)
{
    weft_report report = {0};
    uint64_t calls, bytes;
    int next = (weft_team_rank(self->team) + 1) % weft_team_size(self->team);
    if (number == CASE_mistakes_get_a_status_and_write_nothing) {
        CHECK_FAILS(weft_team_status(self->team, &report), WEFT_OUT_OF_BOUNDS,
                    "the access ends at byte 1048577 of a window of 1048576");
        CHECK(report.op == WEFT_OP_PUT && report.peer == next && strstr(report.site, "failing.h:"));
        CHECK_EQ(report.on_gpu, self->gpu >= 0);
    } else if (number == CASE_a_deadline_ends_a_wait_and_is_latched) {
        CHECK_FAILS(weft_team_status(self->team, &report), WEFT_TIMEOUT,
                    "slot 5): wanted 42, saw 41");
        CHECK(report.op == WEFT_OP_WAIT && report.peer == next &&
              strstr(report.site, "failing.h:"));
    } else if (number == CASE_multicast_stays_within_the_smallest_copy) {
        CHECK_FAILS(weft_team_status(self->team, NULL), WEFT_OUT_OF_BOUNDS,
                    "ends at byte 1048577 of a window of 1048576");
    } else if (number == CASE_multicast_mistakes_get_a_status_and_write_nothing) {
        CHECK_FAILS(weft_team_status(self->team, &report), WEFT_INVALID,
                    "weft_type 6 has no weft_reduction 3");
        CHECK(report.op == WEFT_OP_MULTICAST_REDUCE && strstr(report.site, "multicast.h:"));
    } else {
        CHECK_OK(weft_team_status(self->team, NULL));
    }
    if (number == CASE_multicast_statistics_count_calls_and_bytes) {
        const uint64_t moved[] = {100, 24, 10, 0};
        for (uint32_t i = 0; i < COUNT(moved); i++) {
            CHECK_OK(weft_channels_statistics(channels, 1, (weft_op)(WEFT_OP_MULTICAST_STORE + i),
                                              &calls, &bytes));
            CHECK(calls == 1 && bytes == moved[i]);
        }
        CHECK_OK(weft_channels_statistics(channels, 1, WEFT_OP_NOTIFY, &calls, &bytes));
        CHECK_EQ(calls, 0);
    }
    if (number == CASE_statistics_count_calls_and_bytes) {
        CHECK_OK(weft_channels_statistics(channels, 1, WEFT_OP_PUT, &calls, &bytes));
        CHECK(calls == 3 && bytes == 600);
        CHECK_OK(weft_channels_statistics(channels, 1, WEFT_OP_WAIT, &calls, &bytes));
        CHECK(calls == 1 && bytes == 0);
    }
    CHECK_EQ(weft_team_waiting(self->team, weft_team_rank(self->team), 0, &report), WEFT_AGAIN);
}

/* Reads, from another rank's thread, what the last rank is waiting for. */
static void *abort_when_waiting(void *team)
{
    int last = weft_team_size(team) - 1;
    weft_report report = {0};
    for (int tries = 0; tries < 20000 && weft_team_waiting(team, last, 0, &report) != WEFT_OK;
         tries++)
        test_sleep(0.001);
    CHECK_OK(weft_team_abort(team, "enough"));
    CHECK(report.op == WEFT_OP_WAIT && report.peer == last - 1 && report.slot == 6);
    CHECK(report.wanted == 99 && report.seen == 0 && strstr(report.site, "failing.h:"));
    return NULL;
}

static uint64_t play(const player *self, int number, shape form)
{
    const setting *how = self->how;
    bool uneven = number == CASE_multicast_stays_within_the_smallest_copy;
    weft_need multicast = how->needs_switch && !uneven ? WEFT_NEED_REQUIRED : WEFT_NEED_PREFERRED;
    size_t more = uneven && weft_team_rank(self->team) + 1 < weft_team_size(self->team) ? 64 : 0;
    weft_requirements needs = {.channels = 2 * GROUPS,
                               .queue_depth = QUEUE_DEPTH,
                               .signals = SIGNALS,
                               .counters = COUNTERS,
                               .barriers = BARRIERS,
                               .statistics =
                                   number == CASE_statistics_count_calls_and_bytes ||
                                   number == CASE_multicast_statistics_count_calls_and_bytes,
                               .memory = how->memory,
                               .multicast = multicast};
    weft_window_options options = {.memory = how->memory, .uneven = uneven, .multicast = multicast};
    weft_channels *channels;
    weft_window *window;
    stage s = {.largest = form == TWO_THREADS ? 4099 : 1 << 20,
               .route = how->ring ? WEFT_ROUTE_PROXY : WEFT_ROUTE_DIRECT,
               .posts = how->on_gpu && (how->memory == WEFT_MEMORY_PINNED || how->cpu_ranks_too)};
    CHECK_OK(weft_channels_create(self->team, &needs, &channels));
    CHECK_OK(weft_window_alloc(self->team, GROUPS * SLICE + more, &options, &window));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_DEFAULT, &s.common));
    CHECK_OK(weft_window_view(window, WEFT_SIDE_DEFAULT, &s.window));

    pthread_t watcher;
    bool aborts = number == CASE_abort_ends_every_wait,
         watches = aborts && weft_team_rank(self->team) == 0;
    if (watches)
        CHECK(pthread_create(&watcher, NULL, abort_when_waiting, self->team) == 0);
    uint64_t failed = (self->gpu >= 0 ? how->on_gpu : run_on_cpu)(number, form, s);
    if (watches)
        pthread_join(watcher, NULL);
    if (aborts) {
        CHECK_FAILS(weft_team_status(self->team, NULL), WEFT_ABORTED,
                    "rank 0 aborted the team: enough");
        return failed;
    }
    if (!failed)
        check_aftermath(self, number, channels);
    /* What the rank has posted must be done before it frees the window. */
    for (uint32_t index = 0; how->ring && index < needs.channels; index++) {
        CHECK_OK(weft_channels_get(channels, index, WEFT_SIDE_DEFAULT, &s.ch));
        CHECK_OK(weft_host_quiet(weft_now(), s.ch, 0));
    }
    CHECK_OK(weft_team_clear(self->team));
    weft_window_free(window);
    weft_channels_free(channels);
    return failed;
}

/* Returns whether the case passed on every rank, and in every shape. */
static bool play_all(const plan *test, const player *self, int number)
{
    char why[200] = "";
    for (int form = 0; form < (test->how.all_shapes ? SHAPE_COUNT : 1) && !why[0]; form++) {
        uint64_t failed = play(self, number, (shape)form), all[MOST_RANKS];
        CHECK_OK(weft_team_allgather(self->team, &failed, all, sizeof failed));
        for (int rank = weft_team_size(self->team) - 1; rank >= 0; rank--)
            if (all[rank])
                snprintf(why, sizeof why, ": rank %d, shape %d, %s:%u: got %u", rank, form,
                         entries[number].file, (unsigned)all[rank], (unsigned)(all[rank] >> 32));
    }
    if (weft_team_rank(self->team) == 0) {
        printf("%sok conformance/%s/%s%s\n", why[0] ? "not " : "", test->name, entries[number].name,
               why);
        fflush(stdout);
    }
    return !why[0];
}

static void rank_main(const test_rank *me)
{
    const plan *test = me->argument;
    const setting *how = &test->how;
    bool on_gpu = how->on_gpu && !(how->cpu_ranks_too && me->rank % 2);
    player self = {how, NULL, on_gpu ? how->prepare_gpu(me->rank) : -1};
    self.team = test_join(me, self.gpu < 0 ? WEFT_GPU_NONE : WEFT_GPU(self.gpu), 0);
    bool passed = true;
    for (int number = 0; number < CASE_abort_ends_every_wait; number++)
        passed &= play_all(test, &self, number);
    CHECK_EQ(play(&self, CASE_abort_ends_every_wait, TWO_BLOCKS), 0);
    weft_team_leave(self.team);
    CHECK(passed);
}

void conform(const char *name, setting how)
{
    plan test = {name, how};
    CHECK(how.processes * how.threads <= MOST_RANKS);
    wf_force_ring = how.ring;
    test_ranks(how.processes, how.threads, rank_main, &test);
}
