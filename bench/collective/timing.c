/* Times calls by the host's clock, since an event that waits behind a kernel slows its fences.
 * bench/peers/torch_all_reduce.py has the same method, and must keep to it. */
#include "stage.h"

#include <stdlib.h>

#define BYTES_A_RUN ((uint64_t)64 << 20)
#define FEWEST_CALLS 4
#define MOST_CALLS 100

static uint32_t calls_for(const stage *s, uint64_t bytes)
{
    uint64_t calls = BYTES_A_RUN / bytes;
    if (s->chosen->calls)
        return s->chosen->calls;
    return calls < FEWEST_CALLS ? FEWEST_CALLS : calls > MOST_CALLS ? MOST_CALLS : (uint32_t)calls;
}

/* Replays the graph, or without one makes the calls. */
static bool repeat(const stage *s, workload work, void *graph, uint32_t times)
{
    for (uint32_t i = 0; i < times; i++)
        if (!(graph ? s->run->replay(s->when, graph) : work.issue(work.context)))
            return false;
    return true;
}

static bool settle(const stage *s)
{
    return s->run->finish(s->when) && fine(weft_team_status(s->self->team, NULL)) &&
           fine(weft_team_meet(s->self->team));
}

static bool record(const stage *s, workload work, uint32_t calls, void **graph)
{
    if (!s->run->begin_graph(s->when))
        return false;
    bool issued = repeat(s, work, NULL, calls);
    *graph = s->run->end_graph(s->when);
    return issued && *graph && settle(s);
}

/* Ranks wake from a meeting far apart. The first turn is not timed, and brings them into step. */
static bool time_run(const stage *s, workload work, void *graph, uint32_t times, double *seconds)
{
    if (!repeat(s, work, graph, 1) || !s->run->finish(s->when))
        return false;
    double start = seconds_now();
    if (!repeat(s, work, graph, times) || !s->run->finish(s->when))
        return false;
    *seconds = seconds_now() - start;
    return fine(weft_team_status(s->self->team, NULL)) && take_highest(s->self->team, seconds);
}

static bool time_calls(const stage *s, workload work, uint32_t replays, uint32_t calls,
                       double *microseconds)
{
    void *graph = NULL;
    series samples = {0};
    bool passed = repeat(s, work, NULL, s->chosen->warmups) && settle(s) &&
                  (!replays || record(s, work, calls, &graph));
    for (uint32_t run = 0; passed && run < s->chosen->runs; run++) {
        double seconds = 0;
        passed = time_run(s, work, graph, replays ? replays : calls, &seconds);
        series_add(&samples, seconds * 1e6 / calls / (replays ? replays : 1));
    }
    double tail;
    *microseconds = passed ? median_of(&samples, &tail) : 0;
    free(samples.values);
    if (!passed)
        weft_team_abort(s->self->team, "a benchmark failed");
    if (graph)
        s->run->free_graph(graph);
    return passed && settle(s);
}

bool stage_time(const stage *s, workload work, double *microseconds)
{
    return time_calls(s, work, s->replays, calls_for(s, work.bytes), microseconds);
}

/* The driver may give a graph's copy to another engine than a stream's. */
bool stage_time_copies(const stage *s, workload work, double *microseconds)
{
    double queued;
    if (!stage_time(s, work, microseconds))
        return false;
    if (!s->replays)
        return true;
    if (!time_calls(s, work, 0, calls_for(s, work.bytes) * s->replays, &queued))
        return false;
    *microseconds = queued < *microseconds ? queued : *microseconds;
    return true;
}
