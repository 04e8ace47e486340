/* `weft bench`: chooses benchmarks, and gives them ranks: its own threads, or a launcher's job. */
#include "benchmarks.h"

#include "../cli/common/progress.h"
#include "../cli/common/status.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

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
        say("leaving out %s, which %s", what->name, why);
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
        return measure_start();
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

/* A bit for each. One that starts its own ranks knows no GPU. */
static unsigned benchmarks_on(const device *on)
{
    unsigned bits = on ? chosen.benchmarks : 0;
    for (size_t i = 0; i < BENCHMARKS; i++)
        if (on != &cpu_device && !benchmarks[i].ranks)
            bits &= ~(1U << i);
    return bits;
}

/* `*begun` counts the benchmarks on all devices, of which there are `total`. */
static bool run_all(const device *on, int *begun, int total)
{
    rank self = {on, NULL, everyone ? on->open(own_gpu()) : NULL, &chosen, 1, NULL};
    weft_team_options wanted = options_for(on);
    bool passed = !everyone || fine(weft_team_join(&wanted, &self.team));
    /* A job cannot go on after a failure, and threads can. */
    for (size_t i = 0; i < BENCHMARKS && (passed || !everyone); i++) {
        const benchmark *what = &benchmarks[i];
        if (!(benchmarks_on(on) >> i & 1))
            continue;
        announce_benchmark(on, what->name, ++*begun, total);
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
            say("--gpu and GPU memory need an NVIDIA GPU for each rank, "
                "and a build with nvcc");
        return false;
    }
    if (speaks() && chosen.svg && !svg_begin(chosen.svg))
        return false;
    if (speaks()) {
        report_begin(chosen.json);
        progress_open(chosen.json);
    }
    const device *cpu = chosen.gpu && !chosen.cpu ? NULL : &cpu_device;
    gpu = lacking > 0 ? NULL : gpu;
    int begun = 0;
    int total = __builtin_popcount(benchmarks_on(cpu)) + __builtin_popcount(benchmarks_on(gpu));
    bool passed = !cpu || run_all(cpu, &begun, total);
    if (gpu && (passed || !everyone))
        passed &= run_all(gpu, &begun, total);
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

static unsigned default_benchmarks(void)
{
    bool only_sweeps = everyone || chosen.sweeping || chosen.route != UNSET;
    unsigned bits = 0;
    for (size_t i = 0; i < BENCHMARKS; i++)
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
            say("the launcher has given the ranks; leave out -t");
        return false;
    }
    if (chosen.root >= ranks && speaks())
        say("-r %u is not one of the %u ranks", chosen.root, ranks);
    return chosen.root < ranks;
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], JOIN_AND_LEAVE) == 0)
        return join_and_leave();
    options_read(argv + (argc > 0), &chosen);
    if (chosen.route == ROUTE_RING)
        unsetenv("WEFT_ROUTE");
    else if (chosen.route != UNSET)
        setenv("WEFT_ROUTE", route_names[chosen.route], 1);

    if (!fine(weft_team_join(&(weft_team_options){.gpu = WEFT_GPU_NONE}, &everyone)))
        return STATUS_FAILED;
    if (weft_team_size(everyone) == 1) {
        weft_team_leave(everyone);
        everyone = NULL;
    }
    if (!chosen.benchmarks)
        chosen.benchmarks = default_benchmarks();
    int status = ranks_suit_options() ? !run_on_devices() : STATUS_USAGE;
    weft_team_leave(everyone);
    return status;
}
