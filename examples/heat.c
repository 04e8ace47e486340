/* heat [GRID [STEPS [RANKS [PICTURE]]]]
 *
 * Solves the heat equation on several ranks, and again on one, and compares the two bit for bit.
 * nvcc or hipcc builds this for GPUs, and a C compiler for CPUs. Ranks are threads, unless `weft
 * run` started this as processes.
 */
#include "heat_host.h"
#include "picture.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <time.h>

static uint32_t grid = 512, steps = 1000, threads = 4;
static const char *path = "heat.png";

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* Rank 0's picture lives as long as the team. */
static const char *simulate(weft_team *team, const float **cells)
{
    uint32_t ranks = (uint32_t)weft_team_size(team), blocks;
    plate p = {.grid = grid, .steps = steps};
    weft_window *strips, *picture;
    const char *error = cut_plate(team, &p, &blocks, &strips);
    if (error)
        return error;
    weft_team_peer self;
    TRY(weft_team_query_peer(team, weft_team_rank(team), &self));
    weft_window_options on_host = {.memory = WEFT_MEMORY_PINNED, .uneven = 1};
    size_t bytes = weft_team_rank(team) == 0 ? sizeof(float) * grid * grid : 1;
    TRY(weft_window_alloc(team, bytes, &on_host, &picture));
    TRY(weft_window_view(picture, WEFT_SIDE_DEFAULT, &p.picture));

    double start = now();
    if ((error = launch(p, blocks, NULL)))
        return error;
    double elapsed = now() - start;
    TRY(weft_team_status(team, NULL));
    TRY(weft_team_meet(team));
    TRY(weft_team_query_peer(team, (int)ranks - 1, &self));
    if (weft_team_rank(team) == 0)
        printf("%u rank%s of %u block%s on the %s, route %s: %.2f us a step\n", ranks,
               ranks > 1 ? "s" : "", blocks, blocks > 1 ? "s" : "", self.gpu < 0 ? "CPU" : "GPU",
               weft_route_name(self.route), elapsed / steps * 1e6);
    *cells = (const float *)weft_window_pointer(picture, 0);
    return NULL;
}

static const char *demonstrate(weft_team *team, weft_team **alone)
{
    const float *cells = NULL, *reference = NULL;
    if (weft_team_rank(team) == 0)
        printf("heat: %u x %u cells, %u steps\n", grid, grid, steps);
    TRY(weft_team_split(team, weft_team_rank(team) == 0 ? 0 : -1, 0, alone));
    const char *error = simulate(team, &cells);
    if (error || !*alone || (error = simulate(*alone, &reference)))
        return error;
    if (!cells || !reference ||
        memcmp((const char *)cells, (const char *)reference, sizeof(float) * grid * grid) != 0)
        return "the result differs from one rank's";
    if (!write_picture(path, cells, grid)) {
        perror(path);
        return "cannot write the picture";
    }
    printf("the results are the same, bit for bit; wrote %s\n", path);
    return NULL;
}

/* Takes the thread's number, and returns its exit status. */
static void *run_rank(void *thread)
{
    weft_team_options options = {.threads = (int)threads, .thread = (int)(intptr_t)thread};
    weft_team *team = NULL, *alone = NULL;
    if (!choose_gpu(options.thread, &options.gpu))
        return (void *)NO_GPU;
    const char *error =
        weft_team_join(&options, &team) ? weft_last_error() : demonstrate(team, &alone);
    if (error) {
        fprintf(stderr, "heat: %s\n", error);
        weft_team_abort(team, "a rank failed");
    }
    weft_team_leave(alone);
    weft_team_leave(team);
    return (void *)(intptr_t)(error != NULL);
}

int main(int argc, char **argv)
{
    enum {
        MOST_THREADS = 32
    };
    if (getenv("WEFT_JOB") || getenv("PMIX_RANK") || getenv("WORLD_SIZE"))
        threads = 1;
    if (argc > 5 || (argc > 1 && !read_number("GRID", argv[1], 3, 32768, &grid)) ||
        (argc > 2 && !read_number("STEPS", argv[2], 1, 1000000000, &steps)) ||
        (argc > 3 && !read_number("RANKS", argv[3], 1, MOST_THREADS, &threads))) {
        fprintf(stderr, "usage: heat [GRID [STEPS [RANKS [PICTURE]]]]\n"
                        "Under a launcher, RANKS is for each process.\n");
        return 2;
    }
    path = argc > 4 ? argv[4] : path;
    /* Threads that share a GPU each need a hardware queue of their own. */
    if (threads > 4)
        setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    setenv("GPU_MAX_HW_QUEUES", "16", 0);

    pthread_t ranks[MOST_THREADS];
    for (uint32_t i = 0; i < threads; i++)
        if ((errno = pthread_create(&ranks[i], NULL, run_rank, (void *)(intptr_t)i))) {
            perror("heat: pthread_create");
            return 1;
        }
    int worst = 0;
    for (uint32_t i = 0; i < threads; i++) {
        void *status;
        pthread_join(ranks[i], &status);
        worst = worst ? worst : (int)(intptr_t)status;
    }
    if (worst == NO_GPU)
        fprintf(stderr, "heat: found no GPU\n");
    return worst;
}
