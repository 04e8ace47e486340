/* The host's end of wf_consult: kernels' calls. Only the rank's clerk serves them. */
#include "check/inside.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(wf_call) == sizeof(((wf_desk *)0)->call), "a desk holds a call");
_Static_assert(sizeof(wf_desk) % WF_LINE_BYTES == 0, "desks share no cache line");

#define GATHER_FOR (20 * WF_MICROSECOND)

typedef struct wf_desks {
    wf_memory pinned;
    uint64_t turns;
    uint64_t pulse;
    uint32_t waiting;
    uint32_t expected, come; /* new calls */
    uint64_t came_at;
    uint32_t *open; /* the desks that have a call, while they are served */
    wf_case cases[];
} wf_desks;

uint32_t wf_desk_count = 1024;

static wf_office *office_of(const wf_desks *desks)
{
    return (wf_office *)desks->pinned.base;
}

static wf_desk *desk_at(const wf_desks *desks, uint32_t index)
{
    return (wf_desk *)(office_of(desks) + 1) + index;
}

static void dismantle(wf_gpu *gpu, wf_desks *desks)
{
    /* First, since it waits for the kernels that may be at a desk. */
    wf_memory_release(&desks->pinned);
    if (desks->turns)
        wf_gpu_give(gpu, desks->turns);
    free(desks->open);
    free(desks);
}

static weft_status equip(wf_gpu *gpu, wf_desks *desks)
{
    if (!(desks->open = calloc(wf_desk_count, sizeof *desks->open)))
        return wf_no_memory();
    WF_TRY(wf_memory_scratch(&desks->pinned, gpu,
                             sizeof(wf_office) + wf_desk_count * sizeof(wf_desk)));
    office_of(desks)->pulse = desks->pulse = 1;
    wf_scope scope;
    WF_TRY(wf_gpu_enter(gpu, &scope));
    weft_status status = wf_gpu_take(gpu, wf_desk_count * sizeof(uint64_t), &desks->turns);
    if (status == WEFT_OK)
        status = wf_gpu_zero(gpu, desks->turns, wf_desk_count * sizeof(uint64_t));
    wf_gpu_leave(&scope);
    return status;
}

weft_status wf_desks_open(wf_checker *checker)
{
    wf_desks *desks = calloc(1, sizeof *desks + wf_desk_count * sizeof *desks->cases);
    if (!desks)
        return wf_no_memory();
    weft_status status = equip(checker->team->gpu, desks);
    if (status == WEFT_OK)
        checker->desks = desks;
    else
        dismantle(checker->team->gpu, desks);
    return status;
}

void wf_desks_fill(const wf_checker *checker, wf_channel_table *table)
{
    table->office = checker->desks ? checker->desks->pinned.base : 0;
    table->desks = wf_desk_count;
    table->turns = checker->desks ? checker->desks->turns : 0;
}

static bool has_call(const wf_desks *desks, uint32_t index)
{
    const wf_desk *desk = desk_at(desks, index);
    /* Pairs with the release in wf_fill_desk. */
    return wf_acquire((uint64_t)&desk->asked) != desk->answered;
}

bool wf_desks_have_work(wf_checker *checker)
{
    wf_desks *desks = checker->desks;
    wf_store((uint64_t)&office_of(desks)->pulse, ++desks->pulse);
    uint32_t come = 0;
    for (uint32_t index = 0; index < wf_desk_count; index++) {
        if (!has_call(desks, index))
            continue;
        const wf_waiter *waiter = desks->cases[index].waiter;
        if (waiter && waiter->released)
            return true;
        come += !waiter;
    }
    desks->came_at = come > desks->come ? wf_clock() : desks->came_at;
    desks->come = come;
    /* Those that were answered together tend to come back together, and can share snapshots. */
    return come && (come >= desks->expected || wf_clock() - desks->came_at >= GATHER_FOR);
}

static void take_call(wf_checker *checker, wf_desks *desks, uint32_t index)
{
    const wf_desk *desk = desk_at(desks, index);
    wf_case *it = &desks->cases[index];
    *it = (wf_case){.stage = desk->stage & 0xff,
                    .again = desk->stage & WF_STAGE_AGAIN,
                    .deed.block = (uint32_t)(desk->stage >> 32) + 1,
                    .since = wf_clock() - desk->waited};
    memcpy(&it->call, desk->call, sizeof it->call);
    wf_case_site(checker, it, desk->site);
    wf_case_open(checker, it);
    desks->waiting += it->waiter != NULL;
}

/* Without the driver, which another thread may hold until this kernel has ended. */
static void answer(const wf_desks *desks, uint32_t index)
{
    wf_desk *desk = desk_at(desks, index);
    wf_store((uint64_t)&desk->status, desks->cases[index].result.status);
    wf_store((uint64_t)&desk->value, desks->cases[index].result.value);
    /* Pairs with the acquire in wf_consult. */
    wf_release((uint64_t)&desk->answered, desk->asked);
}

/* Threads that wait must not keep the desks from those that they wait for. */
static void send_one_away(wf_checker *checker)
{
    wf_waiter *oldest = NULL;
    WF_EACH_WAITER(waiter, checker, checker->rank)
        oldest = waiter->thread || waiter->kind <= WF_FOR_OTHERS ? oldest : waiter;
    if (oldest)
        wf_waiter_release(checker, oldest, (weft_status)WF_COME_AGAIN);
}

/* Then lets a waiter go on, if the rank has come to rest. False if all had been here before. */
static bool take_calls(wf_checker *checker, wf_desks *desks, uint32_t count)
{
    wf_player *player = wf_player_of(checker, checker->rank);
    uint32_t go_on = 0, stay = 0, fresh = 0;
    for (uint32_t i = 0; i < count; i++) {
        const wf_case *it = &desks->cases[desks->open[i]];
        if (it->waiter)
            continue;
        take_call(checker, desks, desks->open[i]);
        go_on += !it->waiter;
        stay += it->waiter != NULL;
        fresh += !it->again;
    }
    /* Nobody had counted threads that have only just begun. */
    player->running = go_on > player->running ? go_on : player->running;
    if (stay)
        wf_schedule(checker);
    /* Only now, or a newcomer might never have its turn. */
    for (uint32_t i = 0; i < stay && desks->waiting > wf_desk_count / 2 + i; i++)
        send_one_away(checker);
    return fresh > 0;
}

void wf_desks_serve(wf_checker *checker)
{
    wf_desks *desks = checker->desks;
    uint32_t count = 0;
    /* First, so that no call is newer than the snapshots of memory that it is judged by. */
    for (uint32_t index = 0; index < wf_desk_count; index++)
        if (has_call(desks, index))
            desks->open[count++] = index;
    bool fresh = take_calls(checker, desks, count);
    for (uint32_t i = 0; i < count; i++) {
        wf_case *it = &desks->cases[desks->open[i]];
        if (it->waiter && it->waiter->released) {
            desks->waiting--;
            wf_case_close(checker, it);
        }
    }
    if (!wf_finish_writes(checker))
        return;
    desks->expected = count - desks->waiting;
    desks->come = 0;
    if (fresh)
        checker->ledger->served_at = wf_clock();
    for (uint32_t i = 0; i < count; i++)
        if (!desks->cases[desks->open[i]].waiter)
            answer(desks, desks->open[i]);
}

void wf_desks_shut(wf_checker *checker)
{
    if (checker->desks)
        wf_store((uint64_t)&office_of(checker->desks)->pulse, 0);
}

void wf_desks_close(wf_checker *checker)
{
    if (checker->desks)
        dismantle(checker->team->gpu, checker->desks);
}
