/* The memory that an engine knows, from when it is made until it goes. */
#include "engine/inside.h"

#include <stdio.h>
#include <stdlib.h>

static void free_area(wf_area *area)
{
    for (uint32_t i = 0; area->queues && i < area->queue_count; i++)
        free(area->queues[i].askers);
    free(area->queues);
    free(area->shadows);
    free(area->exposures);
    free(area->extents);
    free(area);
}

static weft_status make_queues(wf_area *set)
{
    const wf_layout *layout = &set->layout;
    size_t channels = layout->rings.channels;
    set->queues =
        calloc(channels * (layout->sides[0] && layout->sides[1] ? 2 : 1), sizeof(wf_queue));
    bool shadowed = set->on_gpu && layout->circle != WF_ALL;
    if (shadowed)
        set->shadows = calloc(channels * ((size_t)layout->signals + layout->counters), 8);
    if (!set->queues || (shadowed && !set->shadows))
        return wf_no_memory();
    for (uint32_t index = 0; index < channels; index++)
        for (int side = 0; side < 2; side++)
            if (layout->sides[side])
                set->queues[set->queue_count++] =
                    (wf_queue){.area = set,
                               .ring = (wf_ring *)wf_ring_of(&layout->rings, index, side),
                               .index = index,
                               .on_gpu = side};
    return WEFT_OK;
}

static weft_status fill(const weft_team *team, wf_area *area)
{
    const wf_layout *layout = &area->layout;
    size_t count = layout->parts * (size_t)team->size;
    area->on_gpu = layout->memory[team->rank].offer.kind == WEFT_MEMORY_GPU;
    area->managed = layout->memory[team->rank].managed;
    if (!(area->extents = calloc(count, sizeof *area->extents)))
        return wf_no_memory();
    for (size_t i = 0; i < count; i++) {
        bool near = wf_in_circle(team, layout->circle, (int)(i % (size_t)team->size));
        area->extents[i] =
            (wf_extent){near ? layout->memory[i].base : 0, layout->memory[i].offer.bytes};
    }
    return layout->parts == 1 ? make_queues(area) : WEFT_OK;
}

weft_status wf_area_publish(weft_team *team, const wf_layout *layout, wf_area **made)
{
    WF_TRY(wf_engine_make(team));
    wf_engine *engine = team->engine;
    wf_area *area = calloc(1, sizeof *area);
    if (!area)
        return wf_no_memory();
    area->engine = engine;
    area->layout = *layout;
    weft_status status = fill(team, area);
    if (status != WEFT_OK) {
        free_area(area);
        return status;
    }
    engine->references++;
    wf_engine_lock(engine);
    engine->areas[layout->slot] = area;
    if (area->queues) {
        area->next_set = engine->sets;
        engine->sets = area;
    }
    wf_engine_unlock(engine);
    *made = area;
    return WEFT_OK;
}

static weft_status check_gpu_direct(const wf_area *area)
{
    const wf_net_traits *traits = wf_net_traits_of(area->engine->net);
    if (traits->no_gpu[0])
        return wf_fail(WEFT_UNSUPPORTED, "%s", traits->no_gpu);
    if (area->managed)
        return wf_fail(WEFT_UNSUPPORTED, "NICs cannot reach managed memory");
    return wf_stage_can_admit(area->engine->stage);
}

/* Memory that the NIC will not take goes through letters. RDMA would fill sparse memory. */
static void offer(wf_area *area, struct wf_exposure *mine)
{
    wf_engine *engine = area->engine;
    const wf_memory *own = &area->layout.memory[engine->rank];
    weft_status status = area->on_gpu ? check_gpu_direct(area) : WEFT_OK;
    if (own->traits & WF_SPARSE && wf_net_traits_of(engine->net)->pins)
        status = wf_fail(WEFT_UNSUPPORTED, "the memory is sparse");
    if (status == WEFT_OK)
        status = wf_net_register(engine->net, own->base, own->offer.bytes,
                                 area->on_gpu ? engine->team->gpu : NULL, &area->range, &mine->key);
    mine->exposed = status == WEFT_OK;
    if (mine->exposed)
        return;
    area->range = NULL;
    wf_log(WF_LOG_INFO, "window %llu passes through the proxy's buffers: %s",
           (unsigned long long)area->layout.id, weft_last_error());
    if (area->on_gpu && !area->no_gpu_direct[0])
        snprintf(area->no_gpu_direct, sizeof area->no_gpu_direct, "%s", weft_last_error());
}

weft_status wf_area_expose(weft_team *team, const char *step, weft_status status, wf_area *area)
{
    struct wf_exposure mine = {0}, *all = NULL;
    if (status == WEFT_OK && !(all = calloc((size_t)team->size, sizeof *all)))
        status = wf_no_memory();
    if (status == WEFT_OK) {
        wf_engine_lock(area->engine);
        offer(area, &mine);
        wf_engine_unlock(area->engine);
    }
    status = wf_vote(team, step, status, &mine, sizeof mine);
    if (status != WEFT_OK || !all) {
        free(all);
        return status;
    }
    for (int rank = 0; rank < team->size; rank++)
        all[rank] = *(const struct wf_exposure *)wf_payload(team, rank);
    wf_engine_lock(area->engine);
    free(area->exposures);
    area->exposures = all;
    wf_engine_unlock(area->engine);
    return WEFT_OK;
}

const char *wf_area_no_gpu_direct(const wf_area *area)
{
    return area->no_gpu_direct;
}

/* Only a peer that has died, or has broken a rule, can still be owed an answer from the area. */
static void let_go(wf_engine *engine, wf_area *area)
{
    for (wf_contact *contact = engine->all_contacts; contact && area->pins; contact = contact->next)
        for (const wf_task *task = contact->owed.first; task; task = task->next)
            if (task->order.local.area == area) {
                wf_say("it still reads a window that has gone");
                wf_contact_fail(engine, contact);
                wf_contact_drop_all(engine, contact);
                break;
            }
    if (area->on_gpu)
        wf_stage_wait(engine->stage);
    if (area->range && engine->net)
        wf_net_forget(engine->net, area->range);
    area->range = NULL;
}

void wf_area_suspend(wf_area *area, bool suspended)
{
    wf_engine_lock(area->engine);
    if (suspended)
        let_go(area->engine, area);
    area->suspended = suspended;
    wf_engine_unlock(area->engine);
}

void wf_areas_finish_retiring(wf_engine *engine, bool by_force)
{
    for (wf_area **link = &engine->retiring; *link;) {
        wf_area *area = *link;
        if (!by_force && (area->pins || engine->backlog)) {
            link = &area->next_retiring;
            continue;
        }
        *link = area->next_retiring;
        area->retired = true;
        area->then(area->context);
    }
}

void wf_area_retire(wf_area *area, void (*then)(void *context), void *context)
{
    wf_engine *engine = area->engine;
    wf_engine_lock(engine);
    area->then = then;
    area->context = context;
    area->next_retiring = engine->retiring;
    engine->retiring = area;
    if (engine->awake && engine->team && !engine->broken)
        wf_engine_pass(engine, false);
    else
        wf_areas_finish_retiring(engine, !engine->team);
    wf_engine_unlock(engine);
}

/* A set that has retired has only debts left. */
static void forget_set(wf_engine *engine, wf_area *set)
{
    for (wf_contact *contact = engine->all_contacts; contact; contact = contact->next)
        for (wf_task *task = contact->unacked.first, *before = NULL, *next; task; task = next) {
            next = task->next;
            if (task->queue->area == set)
                wf_task_settle(engine, wf_tasks_pull(&contact->unacked, before));
            else
                before = task;
        }
    for (wf_queue **link = &engine->dirty; *link;)
        if ((*link)->area == set)
            *link = (*link)->next_dirty;
        else
            link = &(*link)->next_dirty;
    wf_area **link = &engine->sets;
    while (*link != set)
        link = &(*link)->next_set;
    *link = set->next_set;
}

void wf_area_withdraw(wf_area *area)
{
    if (!area)
        return;
    wf_engine *engine = area->engine;
    wf_engine_lock(engine);
    let_go(engine, area);
    if (area->queues)
        forget_set(engine, area);
    if (engine->areas[area->layout.slot] == area)
        engine->areas[area->layout.slot] = NULL;
    wf_engine_unlock(engine);
    free_area(area);
    wf_engine_release(engine);
}
