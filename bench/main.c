/* `weft bench`: chooses benchmarks, and starts their ranks as threads. */
#include "bench.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_RANKS 8
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

static const char usage[] =
    "usage: weft bench [NAME...] [--json] [--cpu | --gpu]\n"
    "The names are signal, packet, put, barrier, multicast, buffer and start.\n";

typedef struct benchmark {
    const char *name;
    int ranks;  /* 0 if it starts its own */
    bool spins; /* its peer never yields */
    bool (*measure)(const rank *self);
} benchmark;

static const benchmark benchmarks[] = {{"signal", 2, true, measure_signal},
                                       {"packet", 2, true, measure_packet},
                                       {"put", 2, false, measure_put},
                                       {"barrier", MOST_RANKS, false, measure_barrier},
                                       {"multicast", MOST_RANKS, false, measure_multicast},
                                       {"buffer", 1, false, measure_buffer},
                                       {"start", 0, false, NULL}};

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
    rank self = {.on = me->on, .out = me->on->open(me->number)};
    weft_team_options options = {.gpu = me->on == &cpu_device ? WEFT_GPU_NONE : WEFT_GPU_CURRENT};
    if (weft_team_join_key("bench", me->number, me->what->ranks, &options, &self.team) != WEFT_OK)
        fprintf(stderr, "weft bench: %s\n", weft_last_error());
    else if (!self.out || !(me->passed = me->what->measure(&self)))
        weft_team_abort(self.team,
                        self.out ? "a benchmark failed" : "a rank cannot use its device");
    weft_team_leave(self.team);
    if (self.out)
        me->on->close(self.out);
    return NULL;
}

static bool run(const benchmark *what, const device *on)
{
    if (!what->ranks)
        return on != &cpu_device || measure_start();
    cpu_set_t cores;
    if (on == &cpu_device && what->spins && sched_getaffinity(0, sizeof cores, &cores) == 0 &&
        CPU_COUNT(&cores) < what->ranks) {
        fprintf(stderr, "weft bench: leaving out %s, which needs a core for each rank\n",
                what->name);
        return true;
    }
    worker workers[MOST_RANKS];
    int started = 0;
    for (; started < what->ranks; started++) {
        workers[started] = (worker){.what = what, .on = on, .number = started};
        if (pthread_create(&workers[started].thread, NULL, work, &workers[started]) != 0)
            break;
    }
    bool passed = started == what->ranks;
    while (started-- > 0) {
        pthread_join(workers[started].thread, NULL);
        passed &= workers[started].passed;
    }
    return passed;
}

static const device *find_gpu(void)
{
#ifdef BENCH_GPU
    /* Threads that share a GPU each need a hardware queue of their own. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    outcome *out = gpu_device.open(0);
    if (out) {
        gpu_device.close(out);
        return &gpu_device;
    }
#endif
    return NULL;
}

static int join_and_leave(void)
{
    weft_team *team;
    weft_status status = weft_team_join(NULL, &team);
    if (status != WEFT_OK)
        fprintf(stderr, "weft bench: %s\n", weft_last_error());
    weft_team_leave(team);
    return status != WEFT_OK;
}

static unsigned benchmark_named(const char *name)
{
    for (size_t i = 0; i < COUNT(benchmarks); i++)
        if (strcmp(name, benchmarks[i].name) == 0)
            return 1U << i;
    return 0;
}

int main(int argc, char **argv)
{
    bool json = false, cpu = false, gpu = false;
    unsigned chosen = 0;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], JOIN_AND_LEAVE) == 0)
            return join_and_leave();
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0)
            return fputs(usage, stdout) < 0;
        if (strcmp(argv[i], "--json") == 0) {
            json = true;
        } else if (strcmp(argv[i], "--cpu") == 0) {
            cpu = true;
        } else if (strcmp(argv[i], "--gpu") == 0) {
            gpu = true;
        } else if (benchmark_named(argv[i])) {
            chosen |= benchmark_named(argv[i]);
        } else {
            fprintf(stderr, "weft bench: there is no benchmark or option `%s`\n%s", argv[i], usage);
            return 2;
        }
    }
    const device *devices[] = {cpu || !gpu ? &cpu_device : NULL, gpu || !cpu ? find_gpu() : NULL};
    if (gpu && !devices[1]) {
        fprintf(stderr, "weft bench: --gpu needs an NVIDIA GPU, and a build with nvcc\n");
        return 1;
    }
    bool passed = true;
    report_begin(json);
    for (size_t d = 0; d < COUNT(devices); d++)
        for (size_t i = 0; devices[d] && i < COUNT(benchmarks); i++)
            if (!chosen || chosen >> i & 1)
                passed &= run(&benchmarks[i], devices[d]);
    report_end();
    return !passed;
}
