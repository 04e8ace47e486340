/* The exchange of a team. */
#include "exchange.h"

#include "base/settings.h"
#include "host.h"

#include <string.h>

#define CHUNK EXCHANGE_BYTES

/* A window's chunks. Rank r puts into INBOX + r. */
enum {
    SOURCE,
    STORED,
    REDUCED,
    LOADED,
    INBOX
};

enum {
    SLOT_PUT,
    SLOT_STORE
};

typedef struct member {
    const exchange_plan *plan;
    int rank, size;
    uint32_t round;
    wf_gpu *gpu; /* current, if the window is in its memory */
    uint64_t allocated;
    weft_team *team;
    weft_window *window;
    weft_channels *channels;
    weft_channel ch;
    weft_view view;
} member;

exchange_data exchange_pattern(uint32_t round, int rank)
{
    exchange_data data;
    for (uint32_t i = 0; i < EXCHANGE_WORDS; i++)
        data.words[i] = (round << 24 | (uint32_t)rank << 16 | i) * 0x9e3779b1U;
    return data;
}

weft_status exchange_compare(const exchange_data *got, const exchange_data *wanted, int rank,
                             const char *after)
{
    for (size_t i = 0; i < EXCHANGE_WORDS; i++)
        if (got->words[i] != wanted->words[i])
            return wf_fail(WEFT_MISMATCH,
                           "wrong data after %s: word %zu of rank %d is 0x%08x, not 0x%08x", after,
                           i, rank, got->words[i], wanted->words[i]);
    return WEFT_OK;
}

static bool on_several_gpus(const exchange_plan *plan)
{
    return plan->memory == WEFT_MEMORY_GPU && host->usable_count > 1 &&
           (host->peers || plan->every_gpu);
}

/* Pinned memory is for a GPU beside a CPU. */
static int gpu_of(const exchange_plan *plan, int rank)
{
    if (plan->memory == WEFT_MEMORY_HOST || (plan->memory == WEFT_MEMORY_PINNED && rank > 0))
        return WEFT_GPU_NONE;
    return WEFT_GPU(host->usable[on_several_gpus(plan) ? rank : 0]);
}

static bool by_copies(const exchange_plan *plan)
{
    return plan->memory == WEFT_MEMORY_GPU && !host->kernels;
}

static bool can_reduce(const exchange_plan *plan)
{
    return !on_several_gpus(plan) || host->atomics || plan->by_switch;
}

static void *address_of(const member *me, int rank, int chunk)
{
    return (char *)weft_window_pointer(me->window, rank) + (size_t)chunk * CHUNK;
}

static weft_ref ref_of(const member *me, int chunk)
{
    return weft_at(me->view, (size_t)chunk * CHUNK);
}

static weft_status write_chunk(const member *me, int rank, int chunk)
{
    exchange_data data = exchange_pattern(me->round, me->rank);
    if (me->gpu)
        return wf_gpu_write(me->gpu, (uint64_t)address_of(me, rank, chunk), &data, CHUNK);
    memcpy(address_of(me, rank, chunk), &data, CHUNK);
    return WEFT_OK;
}

/* The chunk holds the data of rank `from`, or for WEFT_ANY the sum over all ranks. */
static weft_status expect(const member *me, int chunk, int from, const char *after)
{
    exchange_data got, wanted = {0};
    for (int rank = 0; rank < me->size; rank++) {
        exchange_data part = exchange_pattern(me->round, rank);
        for (size_t i = 0; (from == rank || from == WEFT_ANY) && i < EXCHANGE_WORDS; i++)
            wanted.words[i] += part.words[i];
    }
    if (me->gpu)
        WF_TRY(wf_gpu_read(me->gpu, &got, (uint64_t)address_of(me, me->rank, chunk), CHUNK));
    else
        memcpy(&got, address_of(me, me->rank, chunk), CHUNK);
    return exchange_compare(&got, &wanted, me->rank, after);
}

static weft_status expect_inboxes(const member *me, const char *after)
{
    for (int rank = 0; rank < me->size; rank++)
        WF_TRY(expect(me, INBOX + rank, rank, after));
    return WEFT_OK;
}

/* Each round has data of its own, so that no step passes on what an earlier one left. */
static weft_status begin_round(member *me, const char *step)
{
    WF_TRY(weft_team_meet(me->team));
    trial_doing(step);
    me->round++;
    WF_TRY(write_chunk(me, me->rank, SOURCE));
    return weft_team_meet(me->team);
}

static weft_status put_to_all(const member *me, weft_signal signal)
{
    for (int peer = 0; peer < me->size; peer++)
        WF_TRY(weft_host_put(weft_now(), me->ch, peer, ref_of(me, INBOX + me->rank),
                             ref_of(me, SOURCE), CHUNK, signal, 0));
    return weft_host_flush(weft_now(), me->ch, 0);
}

static weft_status await(const member *me, uint32_t slot, int count)
{
    return weft_host_wait(weft_now(), me->ch, WEFT_ANY, slot, WEFT_MORE, (uint64_t)count, NULL, 0);
}

static weft_status step_copy(member *me)
{
    WF_TRY(begin_round(me, "copying to the other ranks"));
    for (int peer = 0; peer < me->size; peer++)
        WF_TRY(write_chunk(me, peer, INBOX + me->rank));
    WF_TRY(weft_team_meet(me->team));
    return expect_inboxes(me, "a copy");
}

static weft_status step_put(member *me)
{
    if (by_copies(me->plan))
        return step_copy(me);
    WF_TRY(begin_round(me, "putting and signalling"));
    WF_TRY(put_to_all(me, weft_signal_add(SLOT_PUT, 1)));
    WF_TRY(await(me, SLOT_PUT, me->size));
    return expect_inboxes(me, "a put and its signal");
}

static weft_status step_barrier(member *me)
{
    WF_TRY(begin_round(me, "in a barrier"));
    WF_TRY(put_to_all(me, weft_no_signal()));
    WF_TRY(weft_host_barrier(weft_now(), me->ch, 0, 0));
    return expect_inboxes(me, "a barrier");
}

static weft_status step_multicast(member *me)
{
    WF_TRY(begin_round(me, "multicasting"));
    const void *source = address_of(me, me->rank, SOURCE);
    int last = me->size - 1;
    if (me->rank == last)
        WF_TRY(weft_host_multicast_store(weft_now(), me->ch, ref_of(me, STORED), source, CHUNK,
                                         weft_signal_add(SLOT_STORE, 1), 0));
    WF_TRY(await(me, SLOT_STORE, 1));
    WF_TRY(expect(me, STORED, last, "a multicast store"));

    WF_TRY(weft_host_multicast_load_reduce(weft_now(), me->ch, address_of(me, me->rank, LOADED),
                                           ref_of(me, SOURCE), EXCHANGE_WORDS, WEFT_U32, WEFT_SUM,
                                           0));
    WF_TRY(expect(me, LOADED, WEFT_ANY, "a multicast load-reduce"));
    if (!can_reduce(me->plan))
        return WEFT_OK;

    WF_TRY(weft_host_multicast_reduce(weft_now(), me->ch, ref_of(me, REDUCED), source,
                                      EXCHANGE_WORDS, WEFT_U32, WEFT_SUM, weft_no_signal(), 0));
    WF_TRY(weft_host_barrier(weft_now(), me->ch, 0, 0));
    return expect(me, REDUCED, WEFT_ANY, "a multicast reduce");
}

static weft_status step_suspend(member *me)
{
    WF_TRY(begin_round(me, "suspending and resuming"));
    WF_TRY(weft_team_suspend(me->team, WEFT_KEEP));
    WF_TRY(weft_team_resume(me->team));
    WF_TRY(expect(me, SOURCE, me->rank, "resuming"));
    return step_put(me);
}

static weft_status check_paths(const member *me)
{
    weft_paths paths = {0};
    WF_TRY(weft_window_paths(me->window, &paths));
    if (me->plan->by_switch && !paths.has_switch)
        return wf_fail(WEFT_UNSUPPORTED, "%s", paths.no_switch);
    if (me->plan->by_fabric && paths.sharing != WEFT_SHARING_FABRIC)
        return wf_fail(WEFT_UNSUPPORTED, "%s", paths.no_fabric);
    return WEFT_OK;
}

static weft_status set_up(member *me)
{
    const exchange_plan *plan = me->plan;
    weft_window_options options = {
        .memory = plan->memory,
        .multicast = plan->by_switch ? WEFT_NEED_PREFERRED : WEFT_NEED_DECLINED,
        .fabric = plan->by_fabric ? WEFT_NEED_REQUIRED : WEFT_NEED_DEFAULT,
        .network_only = plan->by_network};
    size_t bytes = (size_t)(INBOX + me->size) * CHUNK;
    trial_doing("making a window");
    if (plan->registered && me->gpu) {
        WF_TRY(WF_CU(MemAlloc, &me->allocated, bytes));
        WF_TRY(wf_gpu_zero(me->gpu, me->allocated, bytes));
        WF_TRY(weft_window_register(me->team, (void *)me->allocated, bytes, &options, &me->window));
    } else {
        WF_TRY(weft_window_alloc(me->team, bytes, &options, &me->window));
    }
    WF_TRY(check_paths(me));
    if (by_copies(plan))
        return WEFT_OK;

    trial_doing("making channels");
    weft_channels_options needs = {.memory = plan->memory,
                                   .multicast = options.multicast,
                                   .fabric = options.fabric,
                                   .network_only = plan->by_network};
    weft_side side = host->kernels ? WEFT_SIDE_DEFAULT : WEFT_SIDE_CPU;
    WF_TRY(weft_channels_create(me->team, &needs, &me->channels));
    WF_TRY(weft_channels_get(me->channels, 0, side, &me->ch));
    return weft_window_view(me->window, side, &me->view);
}

static weft_status tear_down(member *me)
{
    weft_window_info info = {0};
    WF_TRY(weft_team_meet(me->team));
    trial_doing("freeing a window");
    WF_TRY(weft_window_query(me->window, &info));
    weft_window_free(me->window);
    WF_TRY(weft_team_reclaim(me->team, info.id, 0));
    WF_TRY(weft_team_meet(me->team));
    return me->allocated ? WF_CU(MemFree, me->allocated) : WEFT_OK;
}

static unsigned steps_of(const exchange_plan *plan)
{
    unsigned steps = host->amd ? plan->steps & ~(unsigned)EXCHANGE_SUSPEND : plan->steps;
    return by_copies(plan) ? steps & (EXCHANGE_PUT | EXCHANGE_SUSPEND) : steps;
}

static weft_status take_steps(member *me)
{
    unsigned steps = steps_of(me->plan);
    WF_TRY(set_up(me));
    if (steps & EXCHANGE_PUT)
        WF_TRY(step_put(me));
    if (steps & EXCHANGE_BARRIER)
        WF_TRY(step_barrier(me));
    /* Before multicast, which then shows that the switch has come back too. */
    if (steps & EXCHANGE_SUSPEND)
        WF_TRY(step_suspend(me));
    if (steps & EXCHANGE_MULTICAST)
        WF_TRY(step_multicast(me));
    return tear_down(me);
}

static weft_status take_part(const trial_rank *rank)
{
    member me = {.plan = rank->argument, .rank = rank->rank, .size = rank->size};
    weft_team_options options = {.gpu = gpu_of(me.plan, me.rank), .timeout = rank->patience};
    if (!wf_forced_route())
        options.mlx5 = me.plan->by_mlx5 ? WEFT_NEED_REQUIRED : WEFT_NEED_DECLINED;
    trial_doing("joining a team");
    WF_TRY(weft_team_join_id(&rank->id, me.rank, me.size, &options, &me.team));
    wf_scope scope = {0};
    weft_status status =
        wf_gpu_open(me.plan->memory == WEFT_MEMORY_GPU ? options.gpu : WEFT_GPU_NONE, &me.gpu);
    if (status == WEFT_OK)
        status = wf_gpu_enter(me.gpu, &scope);
    if (status == WEFT_OK)
        status = take_steps(&me);
    trial_fail(status);
    if (status != WEFT_OK)
        weft_team_abort(me.team, "a rank has failed");
    wf_gpu_leave(&scope);
    weft_team_leave(me.team);
    wf_gpu_release(me.gpu);
    return status;
}

static void note(const exchange_plan *plan, int size)
{
    unsigned steps = steps_of(plan);
    const char *where = plan->memory == WEFT_MEMORY_HOST     ? ""
                        : plan->memory == WEFT_MEMORY_PINNED ? ", one on a GPU"
                        : on_several_gpus(plan)              ? ", a GPU each"
                                                             : " on one GPU";
    const char *multicast = plan->by_switch    ? ", multicast"
                            : can_reduce(plan) ? ", software multicast"
                                               : ", software multicast but for reduce";
    trial_note("%d %s%s: %s%s%s%s", size, plan->processes ? "processes" : "threads", where,
               by_copies(plan) ? "the driver's copies" : "put+signal",
               steps & EXCHANGE_BARRIER ? ", barrier" : "",
               steps & EXCHANGE_MULTICAST ? multicast : "",
               steps & EXCHANGE_SUSPEND ? ", suspend" : "");
}

weft_status exchange_in_team(const exchange_plan *plan)
{
    _Static_assert(WF_MAX_GPUS <= TRIAL_THREADS, "a trial can have a thread for each GPU");
    int size = plan->every_gpu ? host->usable_count : 2;
    WF_TRY(trial_run(plan->processes ? size : 1, plan->processes ? 1 : size, take_part, plan));
    note(plan, size);
    return WEFT_OK;
}
