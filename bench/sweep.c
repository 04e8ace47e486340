/* Latency, bandwidth and message rate between the first rank and the last; and an idle job. */
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define RUNS 5
#define SPAN ((uint64_t)1 << 20)
#define SCATTERED_SPAN ((uint64_t)64 << 20)

typedef struct sweep {
    const char *name;
    measure shows;
    const char *sizes;
    unsigned operations;
    grouping by;
} sweep;

#define ALL ((1U << OP_COUNT) - 1)
#define SIZED ((1U << OP_value) - 1)

typedef struct track {
    const rank *self;
    bool singly; /* each operation completes before the next */
    setup setup;
    weft_channels *channels;
    weft_window *windows[2]; /* the source, and the destination */
    traffic t;
    size_t begun, points;
} track;

static bool takes_part(const track *k)
{
    int me = weft_team_rank(k->self->team);
    return me == 0 || me == weft_team_size(k->self->team) - 1;
}

static void choose_setup(track *k, const sweep *s)
{
    const options *o = k->self->chosen;
    bool gpu = k->self->on != &cpu_device;
    int usual = gpu && o->route != ROUTE_RING ? IN_GPU : IN_HOST;
    grouping by = !gpu ? BY_thread : o->by == UNSET ? s->by : (grouping)o->by;
    uint32_t threads = !gpu ? 1 : o->threads ? o->threads : 256;
    uint32_t group = by == BY_thread ? 1 : by == BY_warp ? WARP_THREADS : threads;
    k->setup = (setup){.on = k->self->on->name,
                       .name = s->name,
                       .shows = s->shows,
                       .by = by,
                       .threads = k->singly ? group : threads,
                       .from = o->from == UNSET ? usual : o->from,
                       .to = o->to == UNSET ? usual : o->to,
                       .chosen = o};
    k->t =
        (traffic){.by = by,
                  .blocks = o->blocks,
                  .channels = o->channels,
                  .groups = k->setup.threads / group,
                  .flags = o->signals == WEAK ? WEFT_WEAK : 0,
                  .partner = weft_team_rank(k->self->team) ? 0 : weft_team_size(k->self->team) - 1,
                  .out = k->self->out};
}

static bool open_track(track *k, const rank *self, const sweep *s)
{
    const options *o = self->chosen;
    weft_channels_options needs = {
        .channels = o->channels,
        .queue_depth = o->depth,
        .signals = SLOT_FIRST + (o->blocks + o->channels - 1) / o->channels,
        .strong_signals = o->signals == WEAK ? WEFT_NEED_DECLINED : WEFT_NEED_REQUIRED,
        .network_only = o->route == ROUTE_RING};
    *k = (track){.self = self, .singly = s->shows == MICROSECONDS};
    choose_setup(k, s);
    return fine(weft_channels_create(self->team, &needs, &k->channels)) &&
           fine(weft_channels_get(k->channels, 0, WEFT_SIDE_DEFAULT, &k->t.ch));
}

/* Waits for the memory to go, since the next size may need it. */
static bool free_windows(track *k)
{
    bool freed = true;
    for (int i = 0; i < 2 && k->windows[i]; i++) {
        weft_window_info info = {0};
        freed = freed && fine(weft_window_query(k->windows[i], &info));
        weft_window_free(k->windows[i]);
        k->windows[i] = NULL;
        freed = freed && fine(weft_team_reclaim(k->self->team, info.id, 0));
    }
    return freed && fine(weft_team_meet(k->self->team));
}

static void lay_out(track *k, operation op, uint64_t bytes)
{
    traffic *t = &k->t;
    bool first = weft_team_rank(k->self->team) == 0, scatter = k->self->chosen->scatter;
    uint64_t groups = (uint64_t)t->blocks * t->groups;
    t->op = op;
    t->bytes = bytes;
    t->rallies = k->singly && (op == OP_signal || op == OP_notify);
    t->sends = takes_part(k) && (t->rallies || first != (op == OP_get));
    t->receives = takes_part(k) && (t->rallies || !t->sends);
    t->places = (scatter ? SCATTERED_SPAN : SPAN) / bytes;
    t->places = t->places > groups ? t->places : groups;
    if (scatter) {
        uint32_t bits = 0;
        while ((uint64_t)1 << bits < t->places)
            bits++;
        t->places = (uint64_t)1 << bits;
        t->scatter = bits / 2 + 1;
    }
    t->turns = t->places / groups;
}

/* A rank has only the window that it uses, so that a sweep goes as far as memory allows. */
static weft_status make_windows(track *k)
{
    const int memories[] = {k->setup.from, k->setup.to};
    const bool used[] = {k->t.sends, k->t.receives};
    weft_view *views[] = {&k->t.from, &k->t.to};
    weft_memory host = k->self->on == &cpu_device ? WEFT_MEMORY_HOST : WEFT_MEMORY_PINNED;
    uint64_t most = (uint64_t)1 << 46;
    uint64_t bytes = k->t.bytes < most / k->t.places ? k->t.bytes * k->t.places : most;
    weft_status status = WEFT_OK;
    for (int i = 0; i < 2 && !status; i++) {
        weft_window_options wanted = {.memory = memories[i] == IN_GPU ? WEFT_MEMORY_GPU : host,
                                      .uneven = 1};
        status = weft_window_alloc(k->self->team, used[i] ? bytes : 8, &wanted, &k->windows[i]);
        status = status ? status : weft_window_view(k->windows[i], WEFT_SIDE_DEFAULT, views[i]);
    }
    return status;
}

/* Notes the route that the library really took. */
static bool find_route(track *k)
{
    weft_window_peer peer = {0};
    weft_paths paths = {0};
    if (!fine(weft_window_query_peer(k->windows[1], k->t.partner, &peer)) ||
        !fine(weft_window_paths(k->windows[1], &paths)))
        return false;
    bool ring = peer.route == WEFT_ROUTE_DIRECT && k->self->chosen->route == ROUTE_RING;
    k->setup.route = ring ? route_names[ROUTE_RING] : weft_route_name(peer.route);
    snprintf(k->setup.network, sizeof k->setup.network, "%s",
             paths.network && !ring ? paths.network : "");
    return true;
}

static bool perform(const track *k, task which)
{
    const rank *self = k->self;
    if (!takes_part(k))
        return true;
    self->out->wrong = 0;
    if (!self->on->drive(which, k->t, k->setup.threads) ||
        !fine(weft_team_status(self->team, NULL)))
        return false;
    if (self->out->wrong)
        say("%s of %s, %s: the data is wrong", k->setup.name, operation_names[k->t.op],
            size_to_text(k->t.bytes).text);
    return !self->out->wrong;
}

/* Over block 0's stamps, or the longest that a block took. */
static double seconds_taken(const track *k)
{
    const outcome *out = k->self->out;
    uint64_t most = k->singly ? out->stamps[k->t.rounds / k->t.batch - 1] - out->stamps[0] : 0;
    for (uint32_t i = 0; !k->singly && i < k->t.blocks; i++)
        most = out->ends[i] - out->starts[i] > most ? out->ends[i] - out->starts[i] : most;
    return (double)most * 1e-9;
}

/* One checked run of about this many rounds. Every rank gets the time that it took rank 0. */
static bool run(track *k, uint64_t rounds, double *seconds)
{
    weft_team *team = k->self->team;
    bool first = weft_team_rank(team) == 0;
    k->t.seed += 2;
    k->t.batch = (rounds + SAMPLES - 1) / SAMPLES;
    /* One batch more, before the first stamp, brings the ranks into step. */
    k->t.rounds = k->singly ? (rounds / k->t.batch + 1) * k->t.batch : rounds;
    task mine = !first && !k->t.rallies ? TASK_AWAIT : k->singly ? TASK_ONE_BY_ONE : TASK_STREAM;
    if (!perform(k, TASK_PREPARE) || !fine(weft_team_meet(team)) || !perform(k, mine))
        return false;
    *seconds = first ? seconds_taken(k) : 0;
    return take_highest(team, seconds) && perform(k, TASK_VERIFY);
}

/* A stream lasts from the first block's start to the last one's end. */
static void add_samples(const track *k, series *samples)
{
    const traffic *t = &k->t;
    uint64_t start = UINT64_MAX, end = 0;
    for (uint32_t i = 0; i < t->blocks; i++) {
        start = t->out->starts[i] < start ? t->out->starts[i] : start;
        end = t->out->ends[i] > end ? t->out->ends[i] : end;
    }
    if (!k->singly)
        series_add(samples,
                   (double)(end - start) / (1e3 * (double)t->rounds * t->blocks * t->groups));
    for (uint64_t i = 1; k->singly && i < t->rounds / t->batch; i++)
        series_add(samples, (double)(t->out->stamps[i] - t->out->stamps[i - 1]) /
                                ((double)t->batch * (t->rallies ? 2e3 : 1e3)));
}

/* Lengthens the runs until they fill `seconds`. The first touches pages and makes connections. */
static bool sample(track *k, double seconds, series *samples)
{
    double wanted = seconds / RUNS, taken = 0;
    uint64_t rounds = 1;
    if (!run(k, rounds, &taken))
        return false;
    for (int counted = 0; counted < RUNS; counted++) {
        if (!run(k, rounds, &taken))
            return false;
        if (taken < wanted / 2) {
            rounds = (uint64_t)((double)rounds * (wanted < 32 * taken ? wanted / taken : 32));
            samples->count = 0;
            counted = -1;
            continue;
        }
        if (weft_team_rank(k->self->team) == 0)
            add_samples(k, samples);
        if (rounds == 1 && taken > 1 + seconds)
            break;
    }
    return true;
}

/* Blocks that wait for each other must all be on the GPU at once. */
static bool blocks_fit(const track *k)
{
    weft_team_peer me = {0};
    if (!k->t.rallies || !takes_part(k) || k->self->on == &cpu_device)
        return true;
    if (!fine(weft_team_query_peer(k->self->team, weft_team_rank(k->self->team), &me)))
        return false;
    if (k->t.blocks > (uint32_t)me.multiprocessors)
        say("the latency of signals takes at most --blocks %d here", me.multiprocessors);
    return k->t.blocks <= (uint32_t)me.multiprocessors;
}

static size_t points_of(operation op, const sizes *list)
{
    return op < OP_value ? list->count : 1;
}

/* The end of memory ends a curve, and is a failure only if the curve has no point. */
static bool trace(track *k, operation op, const sizes *list)
{
    double seconds = k->self->chosen->seconds > 0 ? k->self->chosen->seconds : 0.025;
    for (size_t i = 0; i < points_of(op, list); i++) {
        lay_out(k, op, op < OP_value ? list->bytes[i] : 8);
        announce_size(k->self, operation_names[op], k->t.bytes, k->begun++, k->points);
        weft_status status = make_windows(k);
        if (status == WEFT_NO_MEMORY) {
            if (weft_team_rank(k->self->team) == 0)
                say("%s of %s stops before %s, where memory ends: %s", k->setup.name,
                    operation_names[op], size_to_text(k->t.bytes).text, weft_last_error());
            return free_windows(k) && i > 0;
        }
        series samples = {0};
        bool passed =
            fine(status) && blocks_fit(k) && find_route(k) && sample(k, seconds, &samples);
        if (passed)
            report_point(&k->setup, op, op == OP_notify ? 0 : k->t.bytes, &samples);
        free(samples.values);
        if (!passed || !free_windows(k))
            return false;
    }
    return true;
}

static bool run_sweep(const rank *self, sweep s)
{
    track k;
    sizes list = self->chosen->sizes.count ? self->chosen->sizes : sizes_from_text(s.sizes);
    unsigned operations = self->chosen->operations ? self->chosen->operations : s.operations;
    bool passed = open_track(&k, self, &s);
    for (int op = 0; op < OP_COUNT; op++)
        k.points += operations >> op & 1 ? points_of((operation)op, &list) : 0;
    for (int op = 0; op < OP_COUNT && passed; op++)
        passed = !(operations >> op & 1) || trace(&k, (operation)op, &list);
    weft_channels_free(k.channels);
    return passed;
}

bool measure_latency(const rank *self)
{
    return run_sweep(self, (sweep){"latency", MICROSECONDS, "8:1M:8", ALL, BY_warp});
}

bool measure_bandwidth(const rank *self)
{
    return run_sweep(self, (sweep){"bandwidth", GIGABYTES, "256:16M:4", SIZED, BY_block});
}

bool measure_rate(const rank *self)
{
    return run_sweep(self, (sweep){"rate", MILLIONS, "8:512:4", ALL, BY_thread});
}

static double cpu_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* The share of a core that this rank's process takes while all sleep, over its ranks. */
static double doze(const rank *self, double seconds)
{
    struct timespec left = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
    double start = seconds_now(), used = cpu_seconds();
    while (nanosleep(&left, &left) != 0)
        continue;
    return (cpu_seconds() - used) / (seconds_now() - start) / self->ranks_here;
}

bool measure_idle(const rank *self)
{
    track k;
    double taken, share = 0, seconds = self->chosen->seconds > 0 ? self->chosen->seconds : 2;
    bool passed = open_track(&k, self, &(sweep){.name = "idle", .shows = CORES, .by = BY_thread});
    lay_out(&k, OP_signal, 8);
    passed = passed && fine(make_windows(&k)) && find_route(&k) && run(&k, 64, &taken) &&
             fine(weft_team_meet(self->team));
    /* Engines go on polling for a while, which is not yet idle. */
    if (passed) {
        doze(self, seconds / 4);
        share = doze(self, seconds);
    }
    /* The second run shows that the job was asleep, and not gone. */
    passed = passed && take_highest(self->team, &share) && run(&k, 64, &taken);
    if (passed && weft_team_rank(self->team) == 0)
        report_idle(&k.setup, seconds, share);
    passed = passed && free_windows(&k);
    weft_channels_free(k.channels);
    return passed;
}
