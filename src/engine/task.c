/* Tasks, from which a ring's counts follow: it is done up to its first task. */
#include "engine/inside.h"

#include <stdlib.h>
#include <string.h>

void wf_tasks_push(wf_tasks *tasks, wf_task *task)
{
    task->listed = true;
    task->next = NULL;
    *(tasks->first ? &tasks->last->next : &tasks->first) = task;
    tasks->last = task;
    tasks->count++;
}

wf_task *wf_tasks_pull(wf_tasks *tasks, wf_task *before)
{
    wf_task **link = before ? &before->next : &tasks->first, *task = *link;
    *link = task->next;
    if (tasks->last == task)
        tasks->last = before;
    tasks->count--;
    task->listed = false;
    return task;
}

static void pin(const wf_task *task, uint32_t change)
{
    wf_area *areas[] = {task->order.remote.area, task->order.local.area, task->order.signal.area};
    for (size_t i = 0; i < sizeof areas / sizeof(wf_area *); i++)
        if (areas[i])
            areas[i]->pins += change;
}

wf_task *wf_task_new(wf_engine *engine, wf_queue *queue, wf_contact *contact,
                     const wf_engine_order *order)
{
    wf_task *task = engine->spare_tasks;
    if (task) {
        engine->spare_tasks = task->next;
    } else if (!(task = malloc(sizeof *task))) {
        wf_engine_starve(engine);
        return NULL;
    }
    memset(task, 0, offsetof(wf_task, order));
    task->queue = queue;
    task->contact = contact;
    task->is_debt = task->flushed = !order;
    if (order) {
        task->order = *order;
        pin(task, 1);
    }
    if (!queue)
        return task;
    task->ticket = queue->taken;
    task->earlier = queue->last;
    *(queue->last ? &queue->last->later : &queue->first) = task;
    queue->last = task;
    if (order) {
        queue->burden++;
        queue->area->pins++;
        queue->unflushed = queue->unflushed ? queue->unflushed : task;
    }
    return task;
}

void wf_queue_touch(wf_engine *engine, wf_queue *queue)
{
    if (queue->dirty)
        return;
    queue->dirty = true;
    queue->next_dirty = engine->dirty;
    engine->dirty = queue;
}

void wf_queue_count(wf_engine *engine, wf_queue *queue, uint32_t counter)
{
    if (!counter)
        return;
    wf_cell_add(engine, queue->area, engine->rank, queue->index,
                (uint64_t)queue->area->layout.signals + counter - 1, 1);
    queue->staged |= queue->area->on_gpu;
}

void wf_queue_reply(const wf_queue *queue, uint32_t reply, uint64_t ticket, uint64_t value,
                    weft_status status)
{
    if (!reply || queue->askers[reply - 1] != ticket)
        return;
    wf_reply *slot = &queue->ring->replies[reply - 1];
    wf_store((uint64_t)&slot->value, value);
    /* Pairs with the acquire in wf_ask. */
    wf_release((uint64_t)&slot->stamp, (ticket + 1) * WF_STAMP_STEP + status);
}

static void lose_peer(wf_engine *engine, const wf_queue *queue, int peer)
{
    wf_latch_loss(engine->team, peer);
    /* Pairs with the acquire in wf_check_loss. */
    wf_release((uint64_t)&queue->ring->lost, (uint64_t)peer + 1);
}

/* Marks it flushed, and tells whoever posted it. */
static void conclude(wf_engine *engine, wf_task *task)
{
    wf_queue *queue = task->queue;
    const wf_engine_order *order = &task->order;
    task->flushed = true;
    while (queue->unflushed && queue->unflushed->flushed)
        queue->unflushed = queue->unflushed->later;
    wf_queue_touch(engine, queue);
    if (task->copies && !task->lost)
        wf_combine_copies(task->copies, (uint32_t)engine->size, (uint32_t)order->operand,
                          order->detail, (char *)order->local.offset, order->bytes);
    if (!task->lost)
        wf_queue_count(engine, queue, order->counter);
    wf_queue_reply(queue, order->reply, task->ticket, order->value,
                   task->lost ? WEFT_PEER_LOST : WEFT_OK);
}

static void leave_queue(wf_engine *engine, wf_task *task)
{
    wf_queue *queue = task->queue;
    *(task->earlier ? &task->earlier->later : &queue->first) = task->later;
    *(task->later ? &task->later->earlier : &queue->last) = task->earlier;
    if (!task->is_debt) {
        queue->burden--;
        queue->area->pins--;
    }
    wf_queue_touch(engine, queue);
    task->queue = NULL;
}

static void recycle(wf_engine *engine, wf_task *task)
{
    if (!task->is_debt)
        pin(task, UINT32_MAX);
    free(task->copies);
    task->next = engine->spare_tasks;
    engine->spare_tasks = task;
}

void wf_task_flush(wf_engine *engine, wf_task *task)
{
    if (task->flushed || !task->queue || (task->flying && !task->lost))
        return;
    conclude(engine, task);
    wf_task *whole = task->whole;
    if (!whole)
        return;
    whole->lost |= task->lost;
    if (--whole->flying)
        return;
    conclude(engine, whole);
    leave_queue(engine, whole);
    recycle(engine, whole);
}

void wf_task_settle(wf_engine *engine, wf_task *task)
{
    if (task->listed || task->flying)
        return;
    wf_task_flush(engine, task);
    if (task->queue)
        leave_queue(engine, task);
    recycle(engine, task);
}

void wf_task_drop(wf_engine *engine, wf_task *task)
{
    task->lost = true;
    lose_peer(engine, task->queue, task->contact->rank);
    wf_task_flush(engine, task);
    leave_queue(engine, task);
    if (task->flying)
        wf_tasks_push(&task->contact->orphans, task);
    wf_task_settle(engine, task);
}

static void show(const wf_queue *queue, const uint64_t counts[2])
{
    /* Each pairs with the acquire in wf_await_ring. */
    wf_release((uint64_t)&queue->ring->flushed, counts[0]);
    wf_release((uint64_t)&queue->ring->done, counts[1]);
}

/* Returns whether the counts are up to date. */
static bool publish(wf_engine *engine, wf_queue *queue)
{
    if (queue->gate) {
        if (!wf_stage_passed(engine->stage, queue->gate - 1))
            return false;
        show(queue, queue->gated);
        queue->gate = 0;
    }
    queue->gated[0] = queue->unflushed ? queue->unflushed->ticket : queue->taken;
    queue->gated[1] = queue->first ? queue->first->ticket : queue->taken;
    if (queue->staged)
        queue->gate = wf_stage_mark(engine->stage) + 1;
    else
        show(queue, queue->gated);
    queue->staged = false;
    return !queue->gate;
}

void wf_queues_publish(wf_engine *engine)
{
    for (wf_queue **link = &engine->dirty; *link && !engine->broken;) {
        wf_queue *queue = *link;
        queue->dirty = !publish(engine, queue);
        if (queue->dirty)
            link = &queue->next_dirty;
        else
            *link = queue->next_dirty;
    }
}
