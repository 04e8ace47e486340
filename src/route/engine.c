/* The engine carries out a rank's descriptors on host memory, in order, as the CPU. It is how a
 * GPU's atomics on host memory are atomic with a CPU's. */
#include "route/route.h"

#include <stdlib.h>
#include <weft/kernel.h>

typedef struct wf_engine {
    pthread_t thread;
    pthread_mutex_t serving;
    bool running;
    _Atomic bool stop;
} wf_engine;

/* A descriptor, and where it came from. */
typedef struct work {
    const weft_channels *channels;
    uint32_t index;
    wf_ring *ring;
    wf_descriptor posted;
    int peer;
} work;

/* The poster has checked the range, but the window may have gone since. Then this aborts the team,
 * and returns 0. */
static uint64_t resolve(const work *job, uint32_t field, int rank, uint64_t offset, uint64_t bytes)
{
    uint64_t number = job->posted.target >> (WF_ID_RANK_BITS + field * WF_WINDOW_BITS) &
                      ((1U << WF_WINDOW_BITS) - 1);
    weft_team *team = job->channels->hold.team;
    for (const wf_region *region = team->home->regions; region; region = region->next) {
        const wf_hold *hold = region->holds[team->rank];
        if (region->slot != number / WF_PARTS || region->parts != WF_PARTS || region->busy ||
            region->unmapped || !hold || !hold->ready || region->kind == WEFT_MEMORY_GPU)
            continue;
        const wf_memory *memory = wf_part(region, number % WF_PARTS, rank);
        if (bytes <= memory->offer.bytes && offset <= memory->offer.bytes - bytes)
            return memory->base + offset;
    }
    weft_team_abort(team,
                    "an operation in a queue names a window that is gone, or is not host memory");
    return 0;
}

static void copy(const work *job, weft_op op, uint32_t counter)
{
    const wf_descriptor *posted = &job->posted;
    int self = job->channels->hold.rank;
    uint64_t far = resolve(job, 0, job->peer, posted->remote, posted->bytes);
    uint64_t near = resolve(job, 1, self, posted->local, posted->bytes);
    if (far && near)
        wf_copy(weft_thread(), op == WEFT_OP_PUT ? far : near, op == WEFT_OP_PUT ? near : far,
                posted->bytes);
    if (counter && far && near)
        wf_add_release(wf_block_of(job->channels, job->index, self) +
                           ((uint64_t)job->channels->needs.signals + counter - 1) * WF_LINE_BYTES,
                       1);
}

static void access_word(const work *job, weft_op op, uint32_t reply)
{
    const wf_descriptor *posted = &job->posted;
    uint32_t bytes = (uint32_t)posted->bytes;
    uint64_t at = resolve(job, 0, job->peer, posted->remote, bytes), value = 0;
    if (at && op == WEFT_OP_GET_VALUE)
        value = wf_load_value(at, bytes);
    else if (at && op == WEFT_OP_ATOMIC)
        value = wf_update(at, bytes, posted->control >> 8 & 15, posted->signal_value, posted->local,
                          true);
    else if (at)
        wf_store_value(at, bytes, posted->local);
    if (reply)
        wf_store((uint64_t)&job->ring->replies[(reply - 1) % WF_REPLIES], value);
}

static void reduce(const work *job)
{
    const wf_descriptor *posted = &job->posted;
    for (int rank = 0; rank < job->channels->hold.region->size; rank++) {
        uint64_t at = resolve(job, 0, rank, posted->remote, posted->bytes);
        if (at)
            wf_combine_at(at, (uint32_t)posted->bytes, (uint32_t)posted->signal_value,
                          posted->control >> 8 & 15, posted->local);
    }
}

static void raise_signal(const work *job, uint64_t how)
{
    const wf_descriptor *posted = &job->posted;
    const wf_shape *shape = &job->channels->shape;
    uint64_t value = posted->signal_value, word;
    if (how & WF_SIGNAL_WORD) {
        word = resolve(job, 2, job->peer, posted->signal_at, 8);
    } else {
        word =
            wf_block_of(job->channels, job->index, job->peer) + posted->signal_at * WF_LINE_BYTES;
        for (uint64_t plane = 1; how == WF_SIGNAL_SET && plane < shape->planes; plane++)
            value -= wf_load(word + plane * shape->plane_bytes);
    }
    /* Pairs with the acquire in wf_spin. */
    if (word && (how & WF_SIGNAL_ADD))
        wf_add_release(word, value);
    else if (word)
        wf_release(word, value);
}

static void arrive(const work *job)
{
    const wf_hold *hold = &job->channels->hold;
    uint64_t row = job->posted.remote * wf_row_bytes((uint64_t)hold->region->size);
    wf_release(wf_block_of(job->channels, job->index, job->peer) + job->channels->shape.arrivals +
                   row + 8 * (uint64_t)hold->rank,
               job->posted.local);
}

static void carry_out(const work *job)
{
    uint64_t control = job->posted.control, how = control >> 12 & 7;
    uint32_t tag = (uint32_t)control >> 16;
    weft_op op = (weft_op)(control & 0xff);
    if (wf_uses_window(op))
        copy(job, op, tag);
    else if (op == WEFT_OP_SYNC || op == WEFT_OP_BARRIER)
        arrive(job);
    else if (op == WEFT_OP_MULTICAST_REDUCE)
        reduce(job);
    else if (op != WEFT_OP_NOTIFY)
        access_word(job, op, tag);
    /* A signal must not vouch for data that was dropped. */
    if (how && !job->channels->hold.team->home->board->aborted)
        raise_signal(job, how);
}

/* At most one lap, so that other rings get their turn. */
static bool serve_ring(const weft_channels *channels, uint32_t index, bool on_gpu)
{
    work job = {.channels = channels, .index = index, .ring = wf_ring_of(channels, index, on_gpu)};
    const wf_descriptor *slots = (const wf_descriptor *)(job.ring + 1);
    uint32_t depth = channels->needs.queue_depth, served = 0;
    for (uint64_t next = wf_load((uint64_t)&job.ring->taken); served < depth; served++) {
        const wf_descriptor *slot = &slots[next++ & (depth - 1)];
        /* Pairs with the release in wf_post. */
        if (wf_acquire((uint64_t)&slot->control) >> 32 != (uint32_t)next)
            break;
        job.posted = *slot;
        job.peer = wf_id_rank(job.posted.target);
        wf_release((uint64_t)&job.ring->taken, next);
        carry_out(&job);
        /* Each pairs with the acquire in wf_await_ring. */
        wf_release((uint64_t)&job.ring->flushed, next);
        wf_release((uint64_t)&job.ring->done, next);
    }
    return served > 0;
}

/* Returns whether there was work. */
static bool serve(const weft_team *team)
{
    wf_engine *engine = team->engine;
    if (pthread_mutex_trylock(&engine->serving) != 0)
        return false;
    bool worked = false;
    pthread_rwlock_rdlock(&team->home->lock);
    for (const wf_region *region = team->home->regions; region; region = region->next) {
        const weft_channels *channels = (const weft_channels *)region->holds[team->rank];
        if (region->parts != 1 || region->busy || !channels || !channels->hold.ready)
            continue;
        for (uint32_t index = 0; index < channels->needs.channels; index++) {
            if (channels->posts)
                worked |= serve_ring(channels, index, false);
            if (channels->hold.tables[1].address)
                worked |= serve_ring(channels, index, true);
        }
    }
    pthread_rwlock_unlock(&team->home->lock);
    pthread_mutex_unlock(&engine->serving);
    return worked;
}

void wf_engine_idle(void *team, uint64_t waited)
{
    const weft_team *waiter = team;
    if (!waiter->posting || !waiter->engine || !serve(waiter))
        wf_back_off(waited);
}

static void *run(void *argument)
{
    weft_team *team = argument;
    wf_engine *engine = team->engine;
    while (!team->posting)
        wf_futex_wait(&team->posting, 0, 3600 * WF_SECOND);
    for (uint64_t busy_at = wf_clock(); !engine->stop;) {
        if (serve(team))
            busy_at = wf_clock();
        else
            wf_back_off(wf_clock() - busy_at);
    }
    while (serve(team))
        ;
    return NULL;
}

weft_status wf_engine_start(weft_team *team)
{
    wf_engine *engine = team->engine;
    if (!engine) {
        engine = calloc(1, sizeof *engine);
        if (!engine)
            return wf_no_memory();
        pthread_mutex_init(&engine->serving, NULL);
        team->engine = engine;
    }
    if (engine->running)
        return WEFT_OK;
    WF_TRY(wf_start_thread(&engine->thread, "weft-engine", run, team));
    engine->running = true;
    return WEFT_OK;
}

void wf_engine_stop(weft_team *team)
{
    wf_engine *engine = team->engine;
    if (!engine)
        return;
    engine->stop = true;
    wf_futex_ring(&team->posting);
    if (engine->running)
        pthread_join(engine->thread, NULL);
    pthread_mutex_destroy(&engine->serving);
    free(engine);
}
