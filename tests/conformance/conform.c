/* Gives each case fresh channels and a fresh window, and checks what it leaves for the host. */
#include "base/finding.h"
#include "base/settings.h"
#include "cases.h"
#include "harness.h"
#include "route/route.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
    int gpu; /* -1 for a rank that plays on the CPU */
} player;

static weft_team_peer peer_of(weft_team *team, int rank)
{
    weft_team_peer peer = {0};
    CHECK_OK(weft_team_query_peer(team, rank, &peer));
    return peer;
}

static int count_hosts(weft_team *team)
{
    int hosts = 0;
    for (int rank = 0; rank < weft_team_size(team); rank++)
        hosts += peer_of(team, rank).host == rank;
    return hosts;
}

static weft_memory channel_memory(const setting *how)
{
    return how->channel_memory ? how->channel_memory : how->memory;
}

static bool is_networked(const setting *how)
{
    return how->by_variable || how->network_window || how->network_channels || how->hosts > 1;
}

/* What the setting promises, and not what the library says of itself. */
static void expect_routes(const player *self, stage *s)
{
    const setting *how = self->how;
    int me = weft_team_rank(self->team);
    for (int rank = 0; rank < weft_team_size(self->team); rank++) {
        bool near = peer_of(self->team, rank).host == peer_of(self->team, me).host;
        bool mapped = !how->by_variable && !how->network_window &&
                      (near || (how->one_domain && how->memory == WEFT_MEMORY_GPU));
        bool lane = !how->network_channels &&
                    (near || (how->one_domain && channel_memory(how) == WEFT_MEMORY_GPU));
        s->mapped |= (uint64_t)(rank == me || mapped) << rank;
        s->direct |= (uint64_t)(!how->ring && (rank == me || (mapped && lane))) << rank;
    }
    s->route = how->nic && !how->sparse ? WEFT_ROUTE_MLX5 : WEFT_ROUTE_PROXY;
    s->far = is_networked(how) || (wf_variable("WEFT_CHECK") && how->on_gpu) ||
             count_hosts(self->team) > 1;
    s->posts = s->far || (how->on_gpu && (how->memory == WEFT_MEMORY_PINNED || how->cpu_ranks_too));
}

static void check_aftermath(const player *self, int number, const weft_channels *channels,
                            const stage *s)
{
    weft_report report = {0};
    int next = (weft_team_rank(self->team) + 1) % weft_team_size(self->team);
    if (number == CASE_mistakes_get_a_status_and_write_nothing) {
        CHECK_FAILS(weft_team_status(self->team, &report), WEFT_OUT_OF_BOUNDS,
                    "the access ends at byte 1048577 of a window of 1048576");
        CHECK(report.op == WEFT_OP_PUT && report.peer == next && strstr(report.site, "failing.h:"));
        CHECK_EQ(report.on_gpu, self->gpu >= 0);
    } else if (number == CASE_a_deadline_ends_a_wait_and_is_latched) {
        CHECK_FAILS(weft_team_status(self->team, &report), WEFT_TIMEOUT,
                    "signal 5): wanted 42, saw 41");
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
        for (int i = 0; i < (int)COUNT(moved); i++) {
            weft_statistics all =
                test_statistics(channels, 1, WEFT_OP_MULTICAST_STORE + i, WEFT_ANY);
            CHECK(all.calls == 1 && all.bytes == moved[i]);
        }
        CHECK_EQ(test_statistics(channels, 1, WEFT_OP_NOTIFY, WEFT_ANY).calls, 0);
    }
    if (number == CASE_statistics_count_calls_and_bytes) {
        weft_statistics puts = test_statistics(
            channels, 1, WEFT_OP_PUT, (int)(s->direct >> next & 1 ? WEFT_ROUTE_DIRECT : s->route));
        CHECK(puts.calls == 3 && puts.bytes == 600);
        CHECK_EQ(test_statistics(channels, 1, WEFT_OP_WAIT, WEFT_ROUTE_NONE).calls, 1);
        CHECK_EQ(test_statistics(channels, 1, WEFT_ANY, WEFT_ANY).calls, 4);
    }
    CHECK_EQ(weft_team_waiting(self->team, weft_team_rank(self->team), 0, &report), WEFT_AGAIN);
}

/* The rank that can see what the last one waits for: between hosts, only its own process can. */
static int watcher_of(weft_team *team)
{
    return count_hosts(team) > 1 ? peer_of(team, weft_team_size(team) - 1).process : 0;
}

/* Reads, from a thread of its own, what the last rank is waiting for. */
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
    weft_channels_options needs = {.channels = 2 * GROUPS,
                                   .queue_depth = QUEUE_DEPTH,
                                   .signals = SIGNALS,
                                   .counters = COUNTERS,
                                   .barriers = BARRIERS,
                                   .statistics =
                                       number == CASE_statistics_count_calls_and_bytes ||
                                       number == CASE_multicast_statistics_count_calls_and_bytes,
                                   .memory = channel_memory(how),
                                   .multicast = multicast,
                                   .network_only = how->network_channels};
    weft_window_options options = {.memory = how->memory,
                                   .uneven = uneven,
                                   .sparse = how->sparse,
                                   .multicast = multicast,
                                   .network_only = how->network_window};
    weft_side side = self->gpu >= 0 ? WEFT_SIDE_GPU : WEFT_SIDE_CPU;
    weft_channels *channels;
    weft_window *window;
    stage s = {.largest = form == TWO_THREADS ? 4099 : 1 << 20};
    expect_routes(self, &s);
    CHECK_OK(weft_channels_create(self->team, &needs, &channels));
    CHECK_OK(weft_window_alloc(self->team, GROUPS * SLICE + more, &options, &window));
    CHECK_OK(weft_channels_get(channels, 0, side, &s.common));
    CHECK_OK(weft_window_view(window, side, &s.window));

    pthread_t watcher;
    bool aborts = number == CASE_abort_ends_every_wait,
         watches = aborts && weft_team_rank(self->team) == watcher_of(self->team);
    if (watches)
        CHECK(pthread_create(&watcher, NULL, abort_when_waiting, self->team) == 0);
    uint64_t failed = (self->gpu >= 0 ? how->on_gpu : run_on_cpu)(number, form, s);
    if (watches)
        pthread_join(watcher, NULL);
    if (aborts) {
        char words[64];
        snprintf(words, sizeof words, "rank %d aborted the team: enough", watcher_of(self->team));
        CHECK_FAILS(weft_team_status(self->team, NULL), WEFT_ABORTED, words);
        return failed;
    }
    if (!failed)
        check_aftermath(self, number, channels, &s);
    CHECK_OK(weft_team_clear(self->team));
    /* What the rank has posted must be done before it frees the window. */
    for (uint32_t index = 0; index < needs.channels; index++) {
        CHECK_OK(weft_channels_get(channels, index, side, &s.ch));
        CHECK_OK(weft_host_quiet(weft_now(), s.ch, 0));
    }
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
        CHECK_OK(weft_team_all_gather(self->team, &failed, all, sizeof failed));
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

static bool is_chosen(const setting *how, int number)
{
    const char *word = getenv("CONFORMANCE_ONLY");
    bool is_wrong = number == CASE_mistakes_get_a_status_and_write_nothing ||
                    number == CASE_multicast_mistakes_get_a_status_and_write_nothing ||
                    number == CASE_multicast_stays_within_the_smallest_copy;
    return (!wf_variable("WEFT_CHECK") || is_wrong == how->mistakes) &&
           (!word || strstr(entries[number].name, word));
}

static void play_suite(const plan *test, const player *self)
{
    bool passed = true;
    CHECK(weft_team_size(self->team) >= 2 && weft_team_size(self->team) <= MOST_RANKS);
    for (int number = 0; number < CASE_abort_ends_every_wait; number++)
        if (is_chosen(&test->how, number))
            passed &= play_all(test, self, number);
    if (is_chosen(&test->how, CASE_abort_ends_every_wait))
        CHECK_EQ(play(self, CASE_abort_ends_every_wait, TWO_BLOCKS), 0);
    weft_team_leave(self->team);
    CHECK(passed);
    CHECK_EQ(wf_finding_count() != 0, test->how.mistakes);
    /* A process that has reported cannot exit with 0 in the ordinary way. */
    if (test->how.mistakes)
        _exit(0);
}

static void rank_main(const test_rank *me)
{
    const plan *test = me->argument;
    const setting *how = &test->how;
    int gpu =
        how->on_gpu && !(how->cpu_ranks_too && me->rank % 2) ? how->prepare_gpu(me->rank) : -1;
    /* No GPU reaches plain host memory. */
    bool on_cpu = how->memory == WEFT_MEMORY_HOST || channel_memory(how) == WEFT_MEMORY_HOST;
    player self = {how, test_join(me, gpu < 0 ? WEFT_GPU_NONE : WEFT_GPU(gpu), 0),
                   on_cpu ? -1 : gpu};
    CHECK_EQ(count_hosts(self.team), how->hosts ? how->hosts : 1);
    play_suite(test, &self);
}

/* On a direct lane, it is the sender that raises the signal for what the target's engine wrote. */
static bool signals_pass_the_engine_by(const setting *how)
{
    return is_networked(how) && !how->by_variable && !how->network_channels &&
           how->processes > (how->hosts ? how->hosts : 1);
}

void conform(const char *name, setting how)
{
    plan test = {name, how};
    if (how.seed)
        setenv("WEFT_CHECK", how.seed, 0);
    bool checked = wf_variable("WEFT_CHECK");
    if (checked && how.hosts > 1)
        test_skip("the checker runs on one host");
    wf_force_ring = test.how.ring = how.ring && !checked;
    if (how.nic && checked)
        test_skip("the checker has no NIC");
    if (how.nic)
        test_use_nic(how.nic, how.stand_in);
    if (is_networked(&how) && !checked && (!how.nic || how.sparse))
        test_need_network();
    if (!checked && signals_pass_the_engine_by(&how) && dlsym(RTLD_DEFAULT, "__tsan_init"))
        test_skip("the thread sanitizer sees no order that passes through another process");
    if (how.by_variable)
        setenv("WEFT_ROUTE", how.nic ? "mlx5" : "proxy", 1);
    test_spread(how.hosts ? how.hosts : 1);
    test_ranks(how.processes, how.threads, rank_main, &test);
}

void conform_in_job(void)
{
    const char *route = getenv("WEFT_ROUTE");
    plan test = {"job",
                 {.by_variable = route && strcmp(route, "direct") != 0,
                  .nic = route && strcmp(route, "mlx5") == 0 ? "auto" : getenv("WEFT_NIC")}};
    player self = {&test.how, NULL, -1};
    CHECK_OK(weft_team_join(&(weft_team_options){.gpu = WEFT_GPU_NONE}, &self.team));
    play_suite(&test, &self);
}
