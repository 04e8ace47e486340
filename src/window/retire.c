/* The end of a region: each rank retires it, and each process then lets go of it. */
#include "base/settings.h"
#include "team/health.h"
#include "team/mirror.h"
#include "team/verdict.h"
#include "window/region.h"

#include <stdlib.h>

#define BACKLOG_REGIONS 32
#define BACKLOG_BYTES ((uint64_t)256 << 20)
/* Time for peers' kernels to notice, without making a hung peer cost a second timeout. */
#define AFTER_FAILURE (2 * WF_SECOND)

void wf_region_mark(const wf_home *home, const wf_region *region, int rank, wf_stage stage)
{
    if (region->slot == WF_SLOTS)
        return;
    /* Once it is marked here, another thread may free the region. */
    uint32_t slot = region->slot;
    uint64_t mark = region->id * 4 + stage;
    /* Only rank 0 looks for free slots, and its own mark says that this one is taken. */
    if (stage != WF_LIVE)
        wf_tell_stage(home, rank, slot, mark);
    wf_mark_stage(home, rank, slot, mark);
}

uint32_t wf_free_slot(const weft_team *team)
{
    for (uint32_t slot = 0; slot < WF_SLOTS; slot++) {
        bool unused = true;
        for (int rank = 0; unused && rank < team->size; rank++) {
            uint64_t stage = *wf_stage_of(team->home, slot, rank);
            unused = stage == 0 || stage % 4 == WF_UNMAPPED;
        }
        if (unused)
            return slot;
    }
    return WF_SLOTS;
}

/* Once marked, the hold may be freed by another thread. */
static void mark_retired(void *hold)
{
    const wf_hold *retired = hold;
    wf_region_mark(retired->team->home, retired->region, retired->rank, WF_RETIRED);
}

static void retire_area(void *hold)
{
    wf_area_retire(((wf_hold *)hold)->area, mark_retired, hold);
}

void wf_region_retire(wf_hold *hold)
{
    if (atomic_exchange(&hold->retired, true) || hold->team->inherited)
        return;
    wf_checker_retire(hold->team, hold->region->id, false);
    if (hold->keys)
        wf_keys_retire(hold->keys, retire_area, hold);
    else
        retire_area(hold);
}

void wf_regions_retire(weft_team *team)
{
    pthread_rwlock_rdlock(&team->home->lock);
    for (wf_region *region = team->home->regions; region; region = region->next)
        if (region->holds[team->rank] && region->holds[team->rank]->ready)
            wf_region_retire(region->holds[team->rank]);
    pthread_rwlock_unlock(&team->home->lock);
}

void wf_region_unmap_peers(wf_region *region)
{
    for (uint32_t part = 0; part < region->parts; part++)
        for (int rank = 0; rank < region->size; rank++)
            if (!region->holds[rank])
                wf_memory_release(wf_part(region, part, rank));
}

static void mark_unmapped(const wf_home *home, const wf_region *region)
{
    for (int rank = 0; rank < region->size; rank++)
        if (region->holds[rank])
            wf_region_mark(home, region, rank, WF_UNMAPPED);
}

/* Memory first: a payload's destructor may free what was registered. */
static void empty(wf_home *home, wf_region *region)
{
    for (int rank = 0; rank < region->size; rank++)
        if (region->holds[rank]) {
            wf_wiring_free(region->holds[rank]->wiring);
            wf_keys_free(region->holds[rank]->keys);
            wf_area_withdraw(region->holds[rank]->area);
        }
    wf_multicast_release(&region->multicast);
    for (size_t i = 0; i < region->parts * (size_t)region->size; i++)
        wf_memory_release(&region->memory[i]);
    for (int rank = 0; rank < region->size; rank++) {
        wf_hold *hold = region->holds[rank];
        if (!hold)
            continue;
        hold->undo(hold);
        wf_tables_free(home, hold);
        wf_gpu_release(hold->gpu);
    }
}

static void free_region(wf_region *region)
{
    for (int rank = 0; rank < region->size; rank++)
        free(region->holds[rank]);
    free(region);
}

/* For a region that the caller has made busy. It stays listed until its memory has gone, so that
 * weft_team_reclaim in another thread does not return early. */
static void destroy(wf_home *home, wf_region *region)
{
    empty(home, region);
    pthread_rwlock_wrlock(&home->lock);
    mark_unmapped(home, region);
    wf_region **link = &home->regions;
    while (*link != region)
        link = &(*link)->next;
    *link = region->next;
    pthread_rwlock_unlock(&home->lock);
    free_region(region);
}

void wf_region_abandon(weft_team *team, wf_region *region)
{
    pthread_rwlock_wrlock(&team->home->lock);
    bool last = --region->makers == 0 && !region->busy;
    if (last) {
        region->busy = true;
        /* A late rank must not find it by its id. */
        mark_unmapped(team->home, region);
        region->id = 0;
    }
    pthread_rwlock_unlock(&team->home->lock);
    if (!last)
        return;
    wf_checker_withdraw(team, region->slot, region->memory);
    destroy(team->home, region);
}

/* A rank that has not reached the stage, or -1. Looking for the dead takes system calls. */
static int find_laggard(const wf_home *home, const wf_region *region, wf_stage stage, bool probe)
{
    for (int rank = 0; rank < home->size; rank++) {
        if (*wf_stage_of(home, region->slot, rank) >= region->id * 4 + stage)
            continue;
        /* A rank of this process is not dead. One that has left has retired all it held, but its
         * process may not have unmapped it yet. */
        if (!probe || region->holds[rank] || wf_seat_of(home, rank)->left ||
            !wf_has_died(home, rank))
            return rank;
    }
    return -1;
}

static bool has_stayed_enough(const wf_home *home, bool troubled, uint64_t waited)
{
    bool failed =
        troubled || wf_is_aborted(home) || wf_verdict_status(home->board->verdict) != WEFT_OK;
    return waited >= home->timeout || (failed && waited >= AFTER_FAILURE);
}

/* Memory that has left the switch would fault the kernels of those who still use it. */
static void outstay_peers(const wf_home *home, const wf_region *region, uint64_t start)
{
    for (int laggard;
         region->multicast.bindings &&
         (laggard = find_laggard(home, region, WF_RETIRED, true)) >= 0 &&
         !has_stayed_enough(home, wf_is_gone(home, laggard, false), wf_clock() - start);)
        wf_back_off(wf_clock() - start);
}

static bool is_needed(const weft_team *team, bool probe)
{
    const wf_home *home = team->home;
    bool needed = false;
    pthread_rwlock_rdlock(&team->home->lock);
    for (const wf_region *region = home->regions; region && !needed; region = region->next) {
        const wf_hold *hold = region->holds[team->rank];
        bool served =
            region->circle != WF_ALL || (team->checker && region->kind == WEFT_MEMORY_GPU);
        for (int rank = 0; hold && hold->ready && served && !needed && rank < team->size; rank++)
            needed = *wf_stage_of(home, region->slot, rank) < region->id * 4 + WF_RETIRED &&
                     !wf_is_gone(home, rank, probe);
    }
    pthread_rwlock_unlock(&team->home->lock);
    return needed;
}

/* A peer may be waiting for this rank, and so never retire anything until it hears WF_FINISHED. */
void wf_regions_outstay(weft_team *team)
{
    bool finished = false, failed = wf_wait_has_failed(team);
    wf_stopwatch watch = {0};
    for (uint64_t waited = wf_lap(&watch);
         wf_serves_peers(team) && is_needed(team, waited >= WF_MILLISECOND) &&
         !wf_is_aborted(team->home) && !has_stayed_enough(team->home, failed, waited);
         waited = wf_lap(&watch)) {
        if (!finished && waited >= WF_MILLISECOND &&
            (finished = wf_engine_debtor(team) < 0 && wf_mlx5_is_idle(team)))
            wf_team_finish(team, WF_FINISHED);
        wf_engine_idle(team, waited);
    }
}

void wf_regions_destroy(wf_home *home)
{
    for (uint64_t start = wf_clock(); home->regions; destroy(home, home->regions))
        outstay_peers(home, home->regions, start);
    wf_graves_clear(home, 0);
    wf_checker_forget(home);
}

bool wf_all_retired(const weft_team *team, const wf_region *region)
{
    return find_laggard(team->home, region, WF_RETIRED, false) < 0;
}

static int waits_for(const weft_team *team, const wf_region *region, bool probe)
{
    if (region->busy || region->users || region->slot == WF_SLOTS)
        return team->rank;
    return find_laggard(team->home, region, region->unmapped ? WF_UNMAPPED : WF_RETIRED, probe);
}

/* To unpin memory, as a set of channels must for its rings, to close an IPC handle, or in hipFree,
 * the driver waits for every running kernel; and so may a destructor. Unmapping virtual memory does
 * not. */
static bool waits_for_kernels(const wf_region *region)
{
    return region->kind == WEFT_MEMORY_PINNED || region->lent || region->has_destructor ||
           (region->kind == WEFT_MEMORY_GPU && (region->parts != WF_PARTS || wf_cu.amd));
}

/* The lock is not held while memory goes, since that may take long. */
static void sweep(weft_team *team, uint64_t probed, bool may_wait)
{
    wf_home *home = team->home;
    for (;;) {
        pthread_rwlock_wrlock(&home->lock);
        wf_region *region = home->regions;
        while (region &&
               (waits_for(team, region, region->id == probed) >= 0 ||
                (!may_wait && waits_for_kernels(region) && !region->multicast.memory.gpu)))
            region = region->next;
        if (region)
            region->busy = true;
        pthread_rwlock_unlock(&home->lock);
        if (!region)
            return;
        wf_checker_withdraw(team, region->slot, region->memory);
        /* What has to stay gives up its place on the switch, which other jobs need too. */
        bool stays = !may_wait && waits_for_kernels(region);
        if (!stays && (region->unmapped || !region->lent)) {
            destroy(home, region);
            continue;
        }
        wf_multicast_release(&region->multicast);
        if (!stays)
            wf_region_unmap_peers(region);
        pthread_rwlock_wrlock(&home->lock);
        if (!stays)
            mark_unmapped(home, region);
        region->unmapped = !stays;
        region->busy = false;
        pthread_rwlock_unlock(&home->lock);
    }
}

bool wf_kernel_waits(const wf_home *home, int rank)
{
    const wf_record *waits = wf_state_of(home, rank)->waits[1];
    for (int i = 0; i < WF_WAIT_RECORDS; i++)
        if (__atomic_load_n(&waits[i].version, __ATOMIC_RELAXED) % WF_RECORD_STEP != WF_RECORD_FREE)
            return true;
    return false;
}

static bool has_waiting_kernel(wf_home *home, void *unused)
{
    (void)unused;
    for (int rank = 0; rank < home->size; rank++)
        if (wf_kernel_waits(home, rank))
            return true;
    return false;
}

static bool has_backlog(const weft_team *team)
{
    uint64_t regions = 0, bytes = 0;
    pthread_rwlock_rdlock(&team->home->lock);
    for (const wf_region *region = team->home->regions; region; region = region->next)
        if (waits_for(team, region, false) < 0) {
            regions++;
            for (int rank = 0; rank < region->size; rank++)
                bytes += wf_part(region, 0, rank)->offer.bytes;
        }
    pthread_rwlock_unlock(&team->home->lock);
    return regions >= BACKLOG_REGIONS || bytes >= BACKLOG_BYTES;
}

/* A kernel may be waiting for what the caller does next. So what would wait for it stays until
 * there is much of it, and even then while such a kernel can be seen. */
void wf_regions_sweep(weft_team *team)
{
    sweep(team, 0, !team->gpus);
    if (team->gpus && has_backlog(team) && !wf_homes_any(has_waiting_kernel, NULL))
        sweep(team, 0, true);
}

/* WEFT_AGAIN, and the rank in the way, while the region remains. */
static weft_status look(const weft_team *team, uint64_t id, int *laggard)
{
    weft_status status = WEFT_OK;
    pthread_rwlock_rdlock(&team->home->lock);
    for (const wf_region *region = team->home->regions; region; region = region->next) {
        const wf_hold *hold = region->holds[team->rank];
        if (region->id != id || !hold)
            continue;
        *laggard = waits_for(team, region, true);
        status = hold->retired ? WEFT_AGAIN
                               : wf_fail(WEFT_INVALID, "this rank has not freed window %llu",
                                         (unsigned long long)id);
    }
    pthread_rwlock_unlock(&team->home->lock);
    return status;
}

static weft_status reclaim(weft_team *team, uint64_t id, double seconds)
{
    WF_TRY(wf_need(team, "the team"));
    uint64_t limit = team->timeout;
    WF_TRY(wf_read_seconds("the deadline", seconds, &limit));
    WF_TRY(wf_check_current(team));
    if (id == 0 || id > team->regions_made)
        return wf_fail(WEFT_INVALID, "the team has had no window %llu", (unsigned long long)id);
    for (wf_stopwatch watch = {0};;) {
        int laggard = -1;
        sweep(team, id, true);
        weft_status status = look(team, id, &laggard);
        if (status != WEFT_AGAIN)
            return status;
        uint64_t waited = wf_lap(&watch);
        if (laggard >= 0 && laggard != team->rank)
            WF_TRY(wf_check_aborted(team));
        /* It may wake up, and write. */
        if (laggard >= 0 && !wf_is_local(team, laggard) && !wf_seat_of(team->home, laggard)->cut &&
            wf_health_on(team->home, laggard) == WEFT_SILENT)
            return wf_fail(WEFT_PEER_LOST, "rank %d still holds window %llu, and %s", laggard,
                           (unsigned long long)id,
                           wf_health_text(team->home, laggard, WEFT_SILENT));
        if (laggard >= 0 && waited >= limit)
            return wf_fail(WEFT_TIMEOUT,
                           "rank %d still holds window %llu; each rank must free it, "
                           "and reclaim it too if it is cudaMalloc memory or an AMD GPU's",
                           laggard, (unsigned long long)id);
        wf_back_off(waited);
    }
}

weft_status weft_team_reclaim(weft_team *team, uint64_t window_id, double seconds)
{
    return wf_finish("team_reclaim", reclaim(team, window_id, seconds));
}
