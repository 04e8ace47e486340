/* Launches the library's kernels for the host's calls. */
#include "route/command.h"
#include "route/grid.h"
#include "route/route.h"

#include <stdlib.h>

/* Above this, a copy is worth a grid and a second launch. */
#define BULK_BYTES ((uint64_t)128 << 10)
#define BYTES_A_BLOCK ((uint64_t)WF_BULK_THREADS * 16 * 8)
#define BLOCKS_A_MULTIPROCESSOR 4
#define QUERY_EVERY WF_MILLISECOND
#define STREAM_PLACES 61

/* A call that is not in the user's stream takes one of these, so that one thread's wait does not
 * hold up another's put. */
typedef struct lane {
    _Atomic bool taken;
    void *stream;
    uint64_t sequence;
} lane;

typedef struct wf_launcher {
    lane lanes[WF_HOST_CALLS];
} wf_launcher;

weft_status wf_launcher_start(weft_team *team)
{
    if (!team->launcher)
        team->launcher = calloc(1, sizeof *team->launcher);
    return team->launcher ? WEFT_OK : wf_no_memory();
}

void wf_launcher_stop(weft_team *team)
{
    wf_scope scope;
    if (team->launcher && wf_gpu_enter(team->gpu, &scope) == WEFT_OK) {
        for (int i = 0; i < WF_HOST_CALLS; i++)
            if (team->launcher->lanes[i].stream)
                wf_cu.StreamDestroy(team->launcher->lanes[i].stream);
        wf_gpu_leave(&scope);
    }
    free(team->launcher);
}

static weft_status launch(const weft_team *team, wf_kernel kernel, uint64_t blocks,
                          unsigned threads, void *stream, void **arguments)
{
    return WF_CU(LaunchKernel, team->gpu->kernels[team->mlx5 != NULL][kernel], (unsigned)blocks, 1,
                 1, threads, 1, 1, 0, stream, arguments, NULL);
}

/* Whether a grid can do a multicast's data. No block may fail, since the signal would not know. */
static bool spreads(const wf_call *call)
{
    return wf_multicasts_data(call->op) && !(call->ch.id & WF_ID_POSTS) &&
           (call->op != WEFT_OP_MULTICAST_REDUCE || wf_is_agent(call->remote.view, call->flags));
}

static weft_status launch_grid(const weft_team *team, void *stream, wf_command data_only,
                               uint64_t to, uint64_t from)
{
    wf_call *call = &data_only.call;
    /* A byte of a multicast is work for each rank. */
    uint64_t blocks = call->bytes / (to ? BYTES_A_BLOCK : BYTES_A_BLOCK / 8);
    uint64_t most =
        (uint64_t)team->gpu->multiprocessors * (to ? BLOCKS_A_MULTIPROCESSOR : WF_MULTICAST_BLOCKS);
    blocks = blocks < most ? blocks : most;
    if (to)
        return launch(team, WF_KERNEL_BULK, blocks, WF_BULK_THREADS, stream,
                      (void *[]){&to, &from, &call->bytes});
    data_only.answer = 0;
    call->signal = weft_no_signal();
    call->flags = wf_uncounted(call->flags);
    call->ch.id &= ~WF_ID_OBSERVED;
    return launch(team, WF_KERNEL_MULTICAST, blocks, WF_COMMAND_THREADS, stream,
                  (void *[]){&data_only});
}

static weft_status enqueue(const weft_team *team, void *stream, wf_command *command, uint64_t to,
                           uint64_t from)
{
    const wf_call *call = &command->call;
    uint64_t bytes = call->bytes;
    if (to && from ? bytes > BULK_BYTES
                   : command->mapped && spreads(call) && bytes > BULK_BYTES / 8) {
        WF_TRY(launch_grid(team, stream, *command, to, from));
        command->copied = true;
        if (!command->answer && !call->signal.how && !wf_counter_of(call->flags) &&
            !(call->ch.id & WF_ID_OBSERVED))
            return WEFT_OK;
    }
    unsigned threads = bytes > 256 && !command->copied ? WF_COMMAND_THREADS : 32;
    return launch(team, wf_is_multicast(call->op) ? WF_KERNEL_MULTICAST : WF_KERNEL_COMMAND, 1,
                  threads, stream, (void *[]){command});
}

static weft_status take_lane(weft_team *team, int *index)
{
    for (uint64_t start = wf_clock();;) {
        for (*index = 0; *index < WF_HOST_CALLS; ++*index)
            if (!atomic_exchange(&team->launcher->lanes[*index].taken, true))
                return WEFT_OK;
        WF_TRY(wf_check_aborted(team));
        uint64_t waited = wf_clock() - start;
        if (waited >= team->timeout)
            return wf_fail(WEFT_TIMEOUT, "%d other threads of this rank are in calls on the GPU",
                           WF_HOST_CALLS);
        wf_back_off(waited);
    }
}

/* The kernel keeps its own deadline. This one is for a kernel that never starts. Without `shared`,
 * it waits for the stream. */
static weft_status await_answer(weft_team *team, const lane *on, const wf_answer *shared,
                                weft_flags flags)
{
    uint64_t own = (flags >> WF_DEADLINE_SHIFT) * WF_MICROSECOND;
    uint64_t limit = (own ? own : team->timeout) + team->timeout, start = wf_clock();
    uint64_t query_at = QUERY_EVERY, aborted_at = 0;
    while (shared ? wf_acquire((uint64_t)&shared->sequence) != on->sequence
                  : wf_cu.StreamQuery(on->stream) != 0) {
        uint64_t waited = wf_clock() - start;
        if (waited >= query_at) {
            query_at = waited + QUERY_EVERY;
            int result = wf_cu.StreamQuery(on->stream);
            WF_TRY(wf_driver_status("the library's kernel", result == CU_NOT_READY ? 0 : result));
            if (wf_check_aborted(team) == WEFT_OK)
                aborted_at = waited;
            else if (waited - aborted_at > WF_SECOND)
                return WEFT_ABORTED;
        }
        if (waited >= limit)
            return wf_fail(
                WEFT_TIMEOUT,
                "the library's kernel has not %s, and still may; do other kernels fill the GPU?",
                shared ? "run" : "finished");
        wf_engine_idle(team, waited);
    }
    return WEFT_OK;
}

static weft_status open_lane(lane *on)
{
    return on->stream ? WEFT_OK : WF_CU(StreamCreate, &on->stream, CU_NON_BLOCKING);
}

static weft_status run_on_lane(weft_team *team, int index, wf_command *command, uint64_t to,
                               uint64_t from, wf_answer *answer)
{
    lane *on = &team->launcher->lanes[index];
    const wf_answer *shared = wf_answers_of(team->home, team->rank) + index;
    WF_TRY(open_lane(on));
    command->answer = (uint64_t)shared;
    command->sequence = ++on->sequence;
    WF_TRY(enqueue(team, on->stream, command, to, from));
    WF_TRY(await_answer(team, on, shared, command->call.flags));
    *answer = *shared;
    return WEFT_OK;
}

static weft_status check_reachable(const wf_gpu *gpu, const void *pointer, const char *name)
{
    if (!pointer)
        return WEFT_OK;
    wf_pointer found = wf_gpu_pointer((uint64_t)pointer);
    if (!found.type ||
        (found.type == CU_TYPE_DEVICE && !found.managed && found.device != gpu->device))
        return wf_fail(WEFT_INVALID, "the GPU cannot reach %s at %p; use its own or pinned memory",
                       name, pointer);
    return WEFT_OK;
}

static weft_status run(weft_team *team, weft_when when, wf_command *command, uint64_t to,
                       uint64_t from, wf_answer *answer)
{
    WF_TRY(check_reachable(team->gpu, command->data, "the data"));
    WF_TRY(check_reachable(team->gpu, command->result, "the result"));
    if (when.ordered)
        return enqueue(team, when.stream, command, to, from);
    int index;
    WF_TRY(take_lane(team, &index));
    weft_status status = run_on_lane(team, index, command, to, from, answer);
    team->launcher->lanes[index].taken = false;
    return status;
}

static weft_status enter(const wf_gpu *gpu, wf_scope *scope)
{
    if (gpu->no_kernels[0])
        return wf_fail(WEFT_UNSUPPORTED, "the library's kernels are missing: %s", gpu->no_kernels);
    return wf_gpu_enter(gpu, scope);
}

weft_status wf_launch_command(weft_team *team, weft_when when, wf_command *command, uint64_t to,
                              uint64_t from, wf_answer *answer)
{
    wf_scope scope;
    WF_TRY(enter(team->gpu, &scope));
    weft_status status = run(team, when, command, to, from, answer);
    wf_gpu_leave(&scope);
    return status;
}

weft_status wf_check_pointers(const weft_team *team, const void *const *pointers,
                              const char *const *names, size_t count)
{
    wf_scope scope;
    WF_TRY(wf_gpu_enter(team->gpu, &scope));
    weft_status status = WEFT_OK;
    for (size_t i = 0; i < count && status == WEFT_OK; i++)
        status = check_reachable(team->gpu, pointers[i], names[i]);
    wf_gpu_leave(&scope);
    return status;
}

/* Of any team's grids. Streams that share a place in the table count as having had an early one. */
static bool may_follow_early(const void *stream, bool is_early)
{
    static _Atomic uintptr_t calm[STREAM_PLACES];
    const uintptr_t mark = ~(uintptr_t)stream;
    return atomic_exchange(&calm[(uintptr_t)stream % STREAM_PLACES], is_early ? 0 : mark) != mark;
}

static weft_status enqueue_grid(const weft_team *team, void *stream, const wf_grid *grid)
{
    const wf_gpu *gpu = team->gpu;
    void *arguments[] = {grid->argument};
    const bool after_early = may_follow_early(stream, grid->early);
    if (!gpu->overlaps || team->mlx5 || (grid->large && after_early))
        return launch(team, grid->kernel, grid->blocks, grid->threads, stream, arguments);
    cu_launch_attribute early = {.id = CU_LAUNCH_EARLY, .value = 1};
    cu_launch shape = {{grid->blocks, 1, 1}, {grid->threads, 1, 1}, 0, stream, &early, 1};
    return WF_CU(LaunchKernelEx, &shape, gpu->kernels[0][grid->kernel], arguments, NULL);
}

static weft_status run_grid_on_lane(weft_team *team, int index, const wf_grid *grid,
                                    weft_status *outcome)
{
    lane *on = &team->launcher->lanes[index];
    WF_TRY(open_lane(on));
    *grid->answer = (uint64_t)&wf_answers_of(team->home, team->rank)[index].status;
    wf_store(*grid->answer, WEFT_OK);
    WF_TRY(enqueue_grid(team, on->stream, grid));
    WF_TRY(await_answer(team, on, NULL, grid->flags));
    *outcome = (weft_status)wf_acquire(*grid->answer);
    return WEFT_OK;
}

weft_status wf_launch_grid(weft_team *team, weft_when when, const wf_grid *grid,
                           weft_status *outcome)
{
    wf_scope scope;
    int index;
    WF_TRY(enter(team->gpu, &scope));
    weft_status status =
        when.ordered ? enqueue_grid(team, when.stream, grid) : take_lane(team, &index);
    if (!when.ordered && status == WEFT_OK) {
        status = run_grid_on_lane(team, index, grid, outcome);
        team->launcher->lanes[index].taken = false;
    }
    wf_gpu_leave(&scope);
    return status;
}
