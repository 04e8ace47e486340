/* weft-scale [--gpu] [--join-only]
 *
 * What it costs each rank of a launcher's job to start: time, memory and descriptors.
 */
#include "bench.h"

#include "../cli/common/syntax.h"

#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <weft/kernel.h>

/* The times are of one step. The others count from before the first. */
enum {
    ELAPSED,
    BUSY,
    RESIDENT,
    PINNED,
    DESCRIPTORS,
    FIGURES
};

typedef struct cost {
    double of[FIGURES];
} cost;

typedef struct starting {
    weft_team_options options;
    weft_team *team, *second;
    int hosts;
    bool any_gpu;
    weft_channels *channels;
    weft_window *window;
} starting;

static double milliseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

/* The sum of those lines of a file that begin with either label. */
static double sum_of(const char *path, const char *one, const char *other)
{
    char line[256];
    double sum = 0;
    FILE *file = fopen(path, "re");
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, one, strlen(one)) == 0 || strncmp(line, other, strlen(other)) == 0)
            sum += strtod(strchr(line, ':') + 1, NULL);
    if (file)
        fclose(file);
    return sum;
}

/* The kernel does not count what the GPU's driver has pinned, so this asks it about each page. */
static double kib_pinned_for_gpus(void)
{
    enum {
        MEMORY_TYPE = 2, /* CU_POINTER_ATTRIBUTE_MEMORY_TYPE */
        HOST = 1         /* CU_MEMORYTYPE_HOST */
    };
    int (*ask)(unsigned, int *, void **, uint64_t) = NULL;
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!driver)
        return 0;
    *(void **)&ask = dlsym(driver, "cuPointerGetAttributes");
    FILE *maps = fopen("/proc/self/maps", "re");
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE), bytes = 0;
    for (char line[512], *rest; ask && maps && fgets(line, sizeof line, maps);) {
        uint64_t at = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        /* A sanitizer's shadow would take hours. */
        for (; strncmp(rest, " rw", 3) == 0 && at < end && end - at < 1ULL << 32; at += page) {
            unsigned type = 0;
            if (ask(1, &(int){MEMORY_TYPE}, &(void *){&type}, at) == 0 && type == HOST)
                bytes += page;
        }
    }
    if (maps)
        fclose(maps);
    dlclose(driver);
    return (double)bytes / 1024;
}

static double count_descriptors(void)
{
    double count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count;
}

/* Libraries' code is left out: all processes of a host share it. */
static cost holdings(void)
{
    static const char status[] = "/proc/self/status";
    return (cost){{[RESIDENT] = sum_of(status, "RssAnon:", "RssShmem:"),
                   [PINNED] = sum_of(status, "VmLck:", "VmPin:") + kib_pinned_for_gpus(),
                   [DESCRIPTORS] = count_descriptors()}};
}

static bool join(starting *s)
{
    if (!fine(weft_team_join(&s->options, &s->team)))
        return false;
    for (int peer = 0; peer < weft_team_size(s->team); peer++) {
        weft_team_peer at = {0};
        if (!fine(weft_team_query_peer(s->team, peer, &at)))
            return false;
        s->hosts += at.host == peer;
        s->any_gpu |= at.gpu >= 0;
    }
    return true;
}

/* The first join also waits for the launcher to start the last process. */
static bool join_again(starting *s)
{
    return fine(weft_team_join(&s->options, &s->second));
}

static bool equip(starting *s)
{
    size_t bytes = 8 * (size_t)weft_team_size(s->team);
    /* The CPU does the exchange. */
    weft_memory memory = s->any_gpu ? WEFT_MEMORY_PINNED : WEFT_MEMORY_HOST;
    return fine(weft_channels_create(s->team, &(weft_channels_options){.memory = memory},
                                     &s->channels)) &&
           fine(weft_window_alloc(s->team, bytes, &(weft_window_options){.memory = memory},
                                  &s->window));
}

static uint64_t word_for(int from, int to)
{
    return (uint64_t)(from + 1) << 32 | (uint64_t)to;
}

static bool exchange(starting *s)
{
    int me = weft_team_rank(s->team), size = weft_team_size(s->team);
    weft_group g = weft_thread();
    weft_channel ch;
    weft_view view;
    if (!fine(weft_channels_get(s->channels, 0, WEFT_SIDE_CPU, &ch)) ||
        !fine(weft_window_view(s->window, WEFT_SIDE_CPU, &view)))
        return false;
    for (int step = 1; step <= size; step++) {
        int peer = (me + step) % size;
        weft_put_value(g, ch, peer, weft_at(view, 8 * (uint64_t)me), word_for(me, peer), 8,
                       weft_signal_add(0, 1));
    }
    weft_wait_more(g, ch, WEFT_ANY, 0, (uint64_t)size);
    if (!fine(weft_team_status(s->team, NULL)))
        return false;
    const uint64_t *words = weft_window_pointer(s->window, me);
    for (int peer = 0; peer < size; peer++)
        if (words[peer] != word_for(peer, me)) {
            say("rank %d has a wrong word from rank %d", me, peer);
            return false;
        }
    return true;
}

static const struct step {
    const char *name;
    bool (*take)(starting *s);
    bool needs_network;
} steps[] = {{"join", join, false},
             {"window", equip, true},
             {"all-to-all", exchange, true},
             {"join-again", join_again, false}};

#define STEPS (sizeof steps / sizeof *steps)

static bool take_steps(starting *s, bool join_only, cost costs[STEPS])
{
    cost before = holdings();
    for (size_t i = 0; i < STEPS; i++) {
        if (join_only && steps[i].needs_network)
            continue;
        if (s->team && !fine(weft_team_meet(s->team)))
            return false;
        double start = milliseconds(CLOCK_MONOTONIC), busy = milliseconds(CLOCK_PROCESS_CPUTIME_ID);
        if (!steps[i].take(s))
            return false;
        double elapsed = milliseconds(CLOCK_MONOTONIC) - start;
        busy = milliseconds(CLOCK_PROCESS_CPUTIME_ID) - busy;
        /* Looking takes time, which a rank that is still at the step should not share. */
        if (!fine(weft_team_meet(s->team)))
            return false;
        costs[i] = holdings();
        for (int figure = RESIDENT; figure < FIGURES; figure++)
            costs[i].of[figure] -= before.of[figure];
        costs[i].of[ELAPSED] = elapsed;
        costs[i].of[BUSY] = busy;
    }
    return true;
}

/* `all` has each rank's costs in turn. */
static void print_highest(const starting *s, bool join_only, const cost *all)
{
    size_t size = (size_t)weft_team_size(s->team);
    printf("%zu ranks on %d hosts; each figure is the highest of any rank\n"
           "step        elapsed ms   CPU ms  resident KiB  pinned KiB  descriptors\n",
           size, s->hosts);
    for (size_t i = 0; i < STEPS; i++) {
        double of[FIGURES] = {0};
        for (size_t at = i; at < size * STEPS; at += STEPS)
            for (int figure = 0; figure < FIGURES; figure++)
                of[figure] = all[at].of[figure] > of[figure] ? all[at].of[figure] : of[figure];
        if (!join_only || !steps[i].needs_network)
            printf("%-10s %11.2f %8.2f %13.0f %11.0f %12.0f\n", steps[i].name, of[ELAPSED],
                   of[BUSY], of[RESIDENT], of[PINNED], of[DESCRIPTORS]);
    }
}

static bool report(const starting *s, bool join_only, const cost costs[STEPS])
{
    cost *all = calloc((size_t)weft_team_size(s->team) * STEPS, sizeof *all);
    bool gathered = fine(weft_team_all_gather(s->team, costs, all, STEPS * sizeof *all)) && all;
    if (gathered && weft_team_rank(s->team) == 0)
        print_highest(s, join_only, all);
    free(all);
    return gathered;
}

int main(int argc, char **argv)
{
    static const char *const examples[] = {"weft run -n 64 weft-scale", "64 ranks on this host",
                                           NULL};
    bool gpu = false, join_only = false;
    rule rules[] = {
        {"--gpu", .help = "join with a GPU", .to = &gpu},
        {"--join-only", .help = "leave out the steps that need the network", .to = &join_only},
        {0}};
    syntax_read(&(syntax){"weft-scale", "[OPTIONS]",
                          "Under a launcher, measures the time and the memory that each step of "
                          "starting a job takes.",
                          examples, .options = rules},
                argv + (argc > 0));
    starting s = {.options.gpu = gpu ? WEFT_GPU(0) : WEFT_GPU_NONE};
    /* So that the GPU's context is there before anything is counted. */
    weft_team *alone = NULL;
    cost costs[STEPS] = {0};
    bool passed = fine(weft_team_join_key("scale", 0, 1, &s.options, &alone)) &&
                  take_steps(&s, join_only, costs) && report(&s, join_only, costs);
    if (!passed && s.team)
        weft_team_abort(s.team, "a benchmark failed");
    weft_team_leave(s.second);
    weft_team_leave(s.team);
    weft_team_leave(alone);
    return !passed;
}
