/* A program of release 1.0, for `weft run` with 2 to 4 ranks. It is built against the headers
 * beside it, by cc or nvcc, and run with today's library. It must never change. */
#include "kernels.h"

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, __FILE__, __LINE__)
#define MUST(call) CHECK((call) == WEFT_OK)

/* The library must neither read nor write what follows a struct, whether that says its size or 0.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared. */
#define GUARDED(type, name)              \
    struct {                             \
        type it;                         \
        unsigned char guard[256];        \
    } name;                              \
    memset(&name, 0xa5, sizeof name);    \
    memset(&name.it, 0, sizeof name.it); \
    name.it.struct_size = says_size ? sizeof name.it : 0
#define INTACT(name) CHECK(name.guard[0] == 0xa5 && !memcmp(name.guard, name.guard + 1, 255))
/* NOLINTEND(bugprone-macro-parentheses) */

static bool says_size;

static void check(bool holds, const char *file, int line)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d is wrong; the last error is: %s\n", file, line, weft_last_error());
    exit(1);
}

#ifdef __CUDACC__
#define KERNEL __global__
#define LAUNCH(...) (step<<<1, 64>>>(__VA_ARGS__), await_kernel())
#define GPU WEFT_GPU(0)
#define HERE gpu

static void await_kernel(void)
{
    const cudaError_t error = cudaDeviceSynchronize();
    check(error == cudaSuccess, cudaGetErrorName(error), __LINE__);
}
#else
#define KERNEL
#define LAUNCH(...) step(__VA_ARGS__)
#define GPU WEFT_GPU_NONE
#define HERE cpu
#endif

enum {
    OPERATIONS,
    COLLECTIVES,
    SUMS,
    TIME_OUT,
    BE_ABORTED
};

KERNEL static void step(int which, handles h, int *wrong)
{
    int line = 0;
    if (which == OPERATIONS && !(line = fill(h)) && !(line = transfer(h)))
        line = update(h);
    if (which == COLLECTIVES && !(line = reduce(h)))
        line = route(h);
    if (which == SUMS)
        line = check_sums(h);
    if (which == TIME_OUT)
        line = time_out(h);
    if (which == BE_ABORTED)
        line = be_aborted(h);
    if (line)
        *wrong = line;
}

typedef struct job {
    weft_team *team;
    weft_window *window;
    weft_channels *channels;
    weft_collectives *set;
    weft_buffer *verdict;
    int *wrong;
    handles h;
} job;

static void run(const job *j, int which)
{
    int line = 0;
    LAUNCH(which, j->h, j->wrong);
    MUST(weft_buffer_read(j->verdict, 0, &line, sizeof line));
    if (line)
        weft_team_status(j->team, NULL);
    check(line == 0, "kernels.h", line);
}

static void join(job *j)
{
    GUARDED(weft_team_options, team);
    GUARDED(weft_buffer_options, buffer);
    GUARDED(weft_buffer_info, info);
    team.it.gpu = buffer.it.gpu = GPU;
    MUST(weft_team_join(&team.it, &j->team));
    CHECK(weft_team_size(j->team) >= 2 && weft_team_size(j->team) <= MOST_RANKS);
    MUST(weft_buffer_alloc(sizeof(int), &buffer.it, &j->verdict));
    MUST(weft_buffer_query(j->verdict, &info.it));
    INTACT(info);
    j->wrong = (int *)info.it.HERE;
}

static void make_handles(job *j)
{
    GUARDED(weft_window_options, window);
    GUARDED(weft_channels_options, channels);
    GUARDED(weft_collectives_options, set);
    GUARDED(weft_experts_options, experts);
    MUST(weft_window_alloc(j->team, sizeof(box), &window.it, &j->window));
    MUST(weft_window_view(j->window, WEFT_SIDE_DEFAULT, &j->h.view));

    channels.it.channels = 2;
    channels.it.queue_depth = 32;
    channels.it.statistics = says_size;
    MUST(weft_channels_create(j->team, &channels.it, &j->channels));
    MUST(weft_channels_get(j->channels, 0, WEFT_SIDE_DEFAULT, &j->h.ch));

    set.it.strands = 2;
    MUST(weft_collectives_create(j->team, &set.it, &j->set));
    MUST(weft_collectives_get(j->set, &j->h.strand));

    weft_experts *mixture;
    experts.it.experts = (uint32_t)weft_team_size(j->team);
    experts.it.top_k = experts.it.parts = 1;
    experts.it.tokens = TOKENS;
    experts.it.hidden = HIDDEN;
    experts.it.type = experts.it.combine_type = WEFT_F32;
    MUST(weft_experts_create(j->team, &experts.it, &mixture));
    MUST(weft_experts_get(mixture, &j->h.router));
}

static void query(const job *j)
{
    const int rank = weft_team_rank(j->team);
    char *mine = (char *)weft_window_pointer(j->window, rank);
    GUARDED(weft_team_peer, peer);
    GUARDED(weft_window_info, info);
    GUARDED(weft_window_peer, copy);
    GUARDED(weft_paths, paths);
    GUARDED(weft_location, location);
    GUARDED(weft_gpu_info, gpu);
    GUARDED(weft_gdrcopy_info, gdrcopy);
    GUARDED(weft_plan, plan);
    MUST(weft_team_query_peer(j->team, rank, &peer.it));
    MUST(weft_window_query(j->window, &info.it));
    MUST(weft_window_query_peer(j->window, rank, &copy.it));
    MUST(weft_window_paths(j->window, &paths.it));
    MUST(weft_team_locate(j->team, mine + 24, &location.it));
    MUST(weft_gpu_query(GPU, &gpu.it));
    weft_gdrcopy_query(&gdrcopy.it);
    MUST(weft_collectives_plan(j->set, WEFT_ALL_REDUCE, 1, 0, WEFT_U64, WEFT_SUM, 0, &plan.it));
    CHECK(peer.it.process == rank && peer.it.health == WEFT_ALIVE && info.it.team == j->team);
    CHECK(copy.it.pointer == mine && copy.it.bytes == sizeof(box) && paths.it.nic != NULL);
    CHECK(location.it.offset == 24 && gpu.it.ordinal == (GPU == WEFT_GPU_NONE ? -1 : 0));
    CHECK(plan.it.reproducible);
    INTACT(peer), INTACT(info), INTACT(copy), INTACT(paths);
    INTACT(location), INTACT(gpu), INTACT(gdrcopy), INTACT(plan);
}

static void count(const job *j)
{
    GUARDED(weft_statistics, puts);
    MUST(weft_channels_statistics(j->channels, 1, WEFT_OP_PUT, WEFT_ANY, &puts.it));
    CHECK(puts.it.calls == 1 && puts.it.bytes == sizeof(uint64_t) * WORDS);
    INTACT(puts);
}

/* The library's own collective, which is today's code, takes turns with 1.0's on one strand. */
static void reduce_by_turns(const job *j)
{
    box *b = (box *)weft_window_pointer(j->window, weft_team_rank(j->team));
    for (int turn = 0; turn < 2; turn++) {
        run(j, COLLECTIVES);
        MUST(weft_host_all_reduce(weft_now(), j->set, b->sums, b->mine, WORDS, WEFT_U64, WEFT_SUM,
                                  0));
        run(j, SUMS);
    }
}

static void report_a_timeout(const job *j)
{
    const int size = weft_team_size(j->team), prev = (weft_team_rank(j->team) + size - 1) % size;
    GUARDED(weft_report, report);
    run(j, TIME_OUT);
    CHECK(weft_team_status(j->team, &report.it) == WEFT_TIMEOUT);
    CHECK(report.it.op == WEFT_OP_WAIT && report.it.peer == prev && report.it.slot == 5);
    CHECK(report.it.wanted == 77 && strstr(report.it.site, "kernels.h:"));
    INTACT(report);
    MUST(weft_team_clear(j->team));
}

static void abort_and_shrink(job *j)
{
    GUARDED(weft_shrink_options, options);
    GUARDED(weft_shrink_report, report);
    weft_team *next;
    MUST(weft_team_abort(j->team, WEFT_SHRINKING));
    CHECK(weft_team_should_shrink(j->team));
    run(j, BE_ABORTED);
    MUST(weft_team_shrink(j->team, &options.it, &next, &report.it));
    CHECK(report.it.lost == 0 && report.it.has_quorum);
    INTACT(report);
    weft_team_leave(j->team);
    j->team = next;
}

int main(void)
{
    job j;
    join(&j);
    for (int pass = 0; pass < 2; pass++) {
        says_size = pass;
        make_handles(&j);
        query(&j);
        run(&j, OPERATIONS);
        if (says_size)
            count(&j);
        reduce_by_turns(&j);
    }
    const int rank = weft_team_rank(j.team), next = (rank + 1) % weft_team_size(j.team);
    GUARDED(weft_window_peer, peer);
    MUST(weft_window_query_peer(j.window, next, &peer.it));
    /* The checker would report these failures. */
    if (!getenv("WEFT_CHECK")) {
        report_a_timeout(&j);
        MUST(weft_team_meet(j.team));
        abort_and_shrink(&j);
    }
    printf("rank %d is right, by %s\n", rank, weft_route_name(peer.it.route));
    weft_buffer_free(j.verdict);
    weft_team_leave(j.team);
    return 0;
}
