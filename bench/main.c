/* `weft bench`: chooses benchmarks, and gives them ranks: its own threads, or a launcher's job. */
#include "bench.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_RANKS 8

enum {
    SPINS = 1,    /* its peer never yields */
    ANY_SIZE = 2, /* it takes all the ranks of a job */
    BY_NAME = 4   /* it runs only when named */
};

typedef struct benchmark {
    const char *name;
    int ranks; /* 0 if it starts its own */
    unsigned traits, families;
    bool (*measure)(const rank *self);
} benchmark;

static const benchmark benchmarks[] = {
    {"signal", 2, SPINS, 0, measure_signal},
    {"packet", 2, SPINS, 0, measure_packet},
    {"put", 2, 0, 0, measure_put},
    {"barrier", MOST_RANKS, ANY_SIZE, 0, measure_barrier},
    {"multicast", MOST_RANKS, 0, 0, measure_multicast},
    {"buffer", 1, 0, 0, measure_buffer},
    {"start", 0, 0, 0, NULL},
    {"latency", 2, ANY_SIZE, SWEEPS, measure_latency},
    {"bandwidth", 2, ANY_SIZE, SWEEPS, measure_bandwidth},
    {"rate", 2, ANY_SIZE, SWEEPS, measure_rate},
    {"idle", 2, ANY_SIZE | BY_NAME, IDLE, measure_idle},
    {"all_reduce", 2, ANY_SIZE | BY_NAME, COLLECTIVES | REDUCTIONS, measure_collective},
    {"reduce_scatter", 2, ANY_SIZE | BY_NAME, COLLECTIVES | REDUCTIONS, measure_collective},
    {"all_gather", 2, ANY_SIZE | BY_NAME, COLLECTIVES, measure_collective},
    {"broadcast", 2, ANY_SIZE | BY_NAME, COLLECTIVES | ROOTED, measure_collective},
    {"reduce", 2, ANY_SIZE | BY_NAME, COLLECTIVES | REDUCTIONS | ROOTED, measure_collective},
    {"all_to_all", 2, ANY_SIZE | BY_NAME, COLLECTIVES, measure_collective},
    {"all_to_all_v", 2, ANY_SIZE | BY_NAME, COLLECTIVES, measure_collective},
    {"norm", 2, ANY_SIZE | BY_NAME, NORM, measure_norm},
    {"experts", 2, ANY_SIZE | BY_NAME, EXPERTS, measure_experts}};

static options chosen;
/* The launcher's ranks, without their GPUs. Null if this process is alone. */
static weft_team *everyone;

static bool speaks(void)
{
    return !everyone || weft_team_rank(everyone) == 0;
}

static bool leave_out(const benchmark *what, const char *why)
{
    if (speaks())
        fprintf(stderr, "weft bench: leaving out %s, which %s\n", what->name, why);
    return true;
}

/* Which of the host's GPUs is this process's. `weft run` has put it first. */
static int own_gpu(void)
{
    weft_team_peer me = {0}, other = {0};
    int before = 0;
    if (!everyone || getenv("WEFT_JOB") ||
        weft_team_query_peer(everyone, weft_team_rank(everyone), &me))
        return 0;
    for (int i = 0; i < weft_team_rank(everyone); i++)
        before += !weft_team_query_peer(everyone, i, &other) && other.host == me.host;
    return before;
}

static weft_team_options options_for(const device *on)
{
    return (weft_team_options){.gpu = on == &cpu_device ? WEFT_GPU_NONE : WEFT_GPU_CURRENT};
}

/* A failure ends the other ranks' waits. */
static bool take_part(const benchmark *what, const rank *self)
{
    if (self->out && what->measure(self))
        return true;
    weft_team_abort(self->team, self->out ? "a benchmark failed" : "a rank cannot use its device");
    return false;
}

static int threads_of(const benchmark *what)
{
    return what->families & ANY_COLLECTIVE && chosen.ranks ? (int)chosen.ranks : what->ranks;
}

typedef struct worker {
    pthread_t thread;
    const benchmark *what;
    const device *on;
    int number;
    bool passed;
} worker;

static void *work(void *argument)
{
    worker *me = argument;
    rank self = {me->on,        NULL, me->on->open(me->number), &chosen, threads_of(me->what),
                 me->what->name};
    weft_team_options wanted = options_for(me->on);
    me->passed =
        fine(weft_team_join_key("bench", me->number, self.ranks_here, &wanted, &self.team)) &&
        take_part(me->what, &self);
    weft_team_leave(self.team);
    if (self.out)
        me->on->close(self.out);
    return NULL;
}

static bool run_on_threads(const benchmark *what, const device *on)
{
    if (!what->ranks)
        return on != &cpu_device || measure_start();
    worker workers[MOST_THREADS];
    int started = 0;
    for (; started < threads_of(what); started++) {
        workers[started] = (worker){.what = what, .on = on, .number = started};
        if (pthread_create(&workers[started].thread, NULL, work, &workers[started]) != 0)
            break;
    }
    bool passed = started == threads_of(what);
    while (started-- > 0) {
        pthread_join(workers[started].thread, NULL);
        passed &= workers[started].passed;
    }
    return passed;
}

/* A benchmark of fewer ranks gets the first ones and the last, which is likely on another host. */
static bool run_in_job(const benchmark *what, rank self)
{
    weft_team *all = self.team;
    int me = weft_team_rank(all), size = weft_team_size(all);
    self.benchmark = what->name;
    if (what->traits & ANY_SIZE)
        return take_part(what, &self);
    if (!what->ranks)
        return leave_out(what, "starts ranks of its own");
    if (what->ranks > size)
        return leave_out(what, "needs 8 ranks");
    bool inside = me == 0 || me < what->ranks - 1 || (me == size - 1 && what->ranks > 1);
    if (!fine(weft_team_split(all, inside ? 0 : -1, 0, &self.team)))
        return false;
    bool passed = !inside || take_part(what, &self);
    weft_team_leave(self.team);
    return passed && fine(weft_team_meet(all));
}

static bool has_two_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) > 1;
}

static bool run_all(const device *on)
{
    rank self = {on, NULL, everyone ? on->open(own_gpu()) : NULL, &chosen, 1, NULL};
    weft_team_options wanted = options_for(on);
    bool passed = !everyone || fine(weft_team_join(&wanted, &self.team));
    /* A job cannot go on after a failure, and threads can. */
    for (size_t i = 0; i < COUNT(benchmarks) && (passed || !everyone); i++) {
        const benchmark *what = &benchmarks[i];
        if (!(chosen.benchmarks >> i & 1))
            continue;
        if (everyone)
            passed = run_in_job(what, self);
        else if (on == &cpu_device && what->traits & SPINS && !has_two_cores())
            leave_out(what, "needs a core for each rank");
        else
            passed &= run_on_threads(what, on);
    }
    if (!passed && self.team)
        weft_team_abort(self.team, "a benchmark failed");
    weft_team_leave(self.team);
    if (self.out)
        on->close(self.out);
    return passed;
}

static const device *find_gpu(void)
{
#ifdef BENCH_GPU
    /* Threads that share a GPU each need a hardware queue of their own. */
    if (!everyone)
        setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    outcome *out = gpu_device.open(own_gpu());
    if (out) {
        gpu_device.close(out);
        return &gpu_device;
    }
#endif
    return NULL;
}

static bool run_on_devices(void)
{
    const device *gpu = chosen.gpu || !chosen.cpu ? find_gpu() : NULL;
    double lacking = !gpu;
    if (everyone && !take_highest(everyone, &lacking))
        return false;
    if (chosen.gpu && lacking > 0) {
        if (speaks())
            fprintf(stderr, "weft bench: --gpu and GPU memory need an NVIDIA GPU for each rank, "
                            "and a build with nvcc\n");
        return false;
    }
    if (speaks() && chosen.svg && !svg_begin(chosen.svg))
        return false;
    if (speaks())
        report_begin(chosen.json);
    bool passed = (chosen.gpu && !chosen.cpu) || run_all(&cpu_device);
    if (gpu && !(lacking > 0) && (passed || !everyone))
        passed &= run_all(gpu);
    if (speaks())
        report_end();
    return svg_end() && passed;
}

static int join_and_leave(void)
{
    weft_team *team;
    bool joined = fine(weft_team_join(NULL, &team));
    weft_team_leave(team);
    return !joined;
}

static unsigned benchmark_named(const char *name, unsigned *families)
{
    for (size_t i = 0; i < COUNT(benchmarks); i++)
        if (strcmp(name, benchmarks[i].name) == 0) {
            *families |= benchmarks[i].families;
            return 1U << i;
        }
    return 0;
}

static unsigned default_benchmarks(void)
{
    bool only_sweeps = everyone || chosen.sweeping || chosen.route != UNSET;
    unsigned bits = 0;
    for (size_t i = 0; i < COUNT(benchmarks); i++)
        if (only_sweeps ? benchmarks[i].families & SWEEPS : !(benchmarks[i].traits & BY_NAME))
            bits |= 1U << i;
    return bits;
}

static bool ranks_suit_options(void)
{
    uint32_t ranks = everyone       ? (uint32_t)weft_team_size(everyone)
                     : chosen.ranks ? chosen.ranks
                                    : 2;
    if (everyone && chosen.ranks) {
        if (speaks())
            fprintf(stderr, "weft bench: the launcher has given the ranks; leave out -t\n");
        return false;
    }
    if (chosen.root >= ranks && speaks())
        fprintf(stderr, "weft bench: -r %u is not one of the %u ranks\n", chosen.root, ranks);
    return chosen.root < ranks;
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], JOIN_AND_LEAVE) == 0)
        return join_and_leave();
    if (!options_read(argv + 1, benchmark_named, &chosen))
        return 2;
    if (chosen.help)
        return fputs(usage, stdout) < 0;
    if (chosen.route == ROUTE_RING)
        unsetenv("WEFT_ROUTE");
    else if (chosen.route != UNSET)
        setenv("WEFT_ROUTE", route_names[chosen.route], 1);

    if (!fine(weft_team_join(&(weft_team_options){.gpu = WEFT_GPU_NONE}, &everyone)))
        return 1;
    if (weft_team_size(everyone) == 1) {
        weft_team_leave(everyone);
        everyone = NULL;
    }
    if (!chosen.benchmarks)
        chosen.benchmarks = default_benchmarks();
    int status = ranks_suit_options() ? !run_on_devices() : 2;
    weft_team_leave(everyone);
    return status;
}
