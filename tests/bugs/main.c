/* bugs NAME [fixed]
 *
 * Runs a program that has a bug, or its corrected twin. Ranks are threads, unless `weft run`
 * started this as processes. With no arguments, it lists the programs and their numbers of ranks.
 */
#include "stage.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_RANKS 4
#define USAGE 2
#define NO_GPU 77

static const program *chosen;
static bool fixed;
static int threads;

static weft_status set_up(host *h, bool has_gpu)
{
    const weft_window_options near = {.memory = has_gpu ? WEFT_MEMORY_PINNED : WEFT_MEMORY_HOST};
    const weft_channels_options needs = {.channels = 2};
    int rank = weft_team_rank(h->team), size = weft_team_size(h->team);
    stage *s = &h->stage;
    *s = (stage){.rank = rank,
                 .size = size,
                 .next = (rank + 1) % size,
                 .prev = (rank + size - 1) % size,
                 .fixed = fixed};
    if (chosen->on_host)
        h->options = near;
    weft_window *notes;
    weft_channels *channels;
    weft_status status;
    if ((status = weft_window_alloc(h->team, CHUNKS * CHUNK, &h->options, &h->window)) ||
        (status = weft_window_alloc(h->team, sizeof(verdict), &near, &notes)) ||
        (status = weft_channels_create(h->team, &needs, &channels)) ||
        (status = weft_window_view(h->window, WEFT_SIDE_DEFAULT, &s->box)) ||
        (status = weft_window_view(notes, WEFT_SIDE_DEFAULT, &s->notes)) ||
        (status = weft_channels_get(channels, 0, WEFT_SIDE_DEFAULT, &s->ch)) ||
        (status = weft_channels_get(channels, 1, WEFT_SIDE_DEFAULT, &s->other)))
        return status;
    s->words = weft_window_pointer(h->window, rank);
    s->verdict = weft_window_pointer(notes, rank);
    return WEFT_OK;
}

static weft_status play(host *h, bool has_gpu)
{
    weft_status status = set_up(h, has_gpu);
    if (status == WEFT_OK && chosen->on_host)
        status = chosen->on_host(h);
    else if (status == WEFT_OK)
        launch(chosen->kernel, h->stage);
    if (status || (status = weft_team_status(h->team, NULL)))
        return status;
    return weft_team_meet(h->team);
}

/* Takes the thread's number, and returns its exit status. */
static void *run_rank(void *thread)
{
    weft_team_options options = {.threads = threads, .thread = (int)(intptr_t)thread};
    host h = {0};
    if (!prepare(options.thread, &options.gpu))
        return (void *)NO_GPU;
    intptr_t result = 1;
    bool joined = weft_team_join(&options, &h.team) == WEFT_OK;
    if (joined && weft_team_size(h.team) != chosen->ranks) {
        fprintf(stderr, "bugs: %s is for %d ranks\n", chosen->name, chosen->ranks);
        result = USAGE;
    } else if (!joined || play(&h, options.gpu != WEFT_GPU_NONE) != WEFT_OK) {
        fprintf(stderr, "bugs: %s\n", weft_last_error());
        weft_team_abort(h.team, "a rank failed");
    } else if (h.stage.verdict->wrong) {
        const verdict *found = h.stage.verdict;
        fprintf(stderr,
                "bugs: wrong data on rank %d at offset %" PRIu64 ": %#" PRIx64 ", not %#" PRIx64
                "\n",
                h.stage.rank, found->offset, found->got, found->wanted);
    } else {
        result = 0;
    }
    weft_team_leave(h.team);
    return (void *)result;
}

/* With no name, lists them. */
static const program *find(const program *each, const char *name)
{
    for (; each->name; each++)
        if (!name)
            printf("%s %d\n", each->name, each->ranks);
        else if (strcmp(each->name, name) == 0)
            return each;
    return NULL;
}

int main(int argc, char **argv)
{
    chosen = find(kernel_programs, argv[1]);
    chosen = chosen ? chosen : find(host_programs, argv[1]);
    if (argc == 1)
        return 0;
    fixed = argc == 3 && strcmp(argv[2], "fixed") == 0;
    if (!chosen || argc > 2 + fixed) {
        fputs("usage: bugs [NAME [fixed]]\n", stderr);
        return USAGE;
    }
    threads = getenv("WEFT_JOB") ? 1 : chosen->ranks;
    pthread_t ranks[MOST_RANKS];
    int started = 0, worst = 0;
    for (; started < threads; started++)
        if (pthread_create(&ranks[started], NULL, run_rank, (void *)(intptr_t)started) != 0)
            abort();
    for (int i = 0; i < started; i++) {
        void *status;
        pthread_join(ranks[i], &status);
        worst = worst ? worst : (int)(intptr_t)status;
    }
    return worst;
}
