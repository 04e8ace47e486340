/* Giving a team's GPU memory back, and taking it again at the same addresses. */
#include "window/region.h"

#include <stdlib.h>

/* The regions that a call works on, by rising id. None of them can go meanwhile. */
typedef struct batch {
    weft_team *team;
    const char *step;
    wf_hold **holds;
    size_t count;
} batch;

static wf_memory *own_part(const wf_hold *hold, uint32_t part)
{
    return wf_part(hold->region, part, hold->rank);
}

static bool belongs(const weft_team *team, const wf_region *region, bool suspended)
{
    const wf_hold *hold = region->holds[team->rank];
    return hold && hold->ready && region->kind == WEFT_MEMORY_GPU && !region->busy &&
           !region->unmapped && region->suspended == suspended &&
           !(suspended && wf_all_retired(team, region));
}

static weft_status gather(batch *work, bool suspended)
{
    const weft_team *team = work->team;
    work->holds = calloc(WF_SLOTS, sizeof(wf_hold *));
    if (!work->holds)
        return wf_no_memory();
    pthread_rwlock_wrlock(&team->home->lock);
    for (wf_region *region = team->home->regions; region; region = region->next)
        if (belongs(team, region, suspended)) {
            region->users++;
            work->holds[work->count++] = region->holds[team->rank];
        }
    pthread_rwlock_unlock(&team->home->lock);
    /* The home lists the newest first. */
    for (size_t i = 0; i < work->count / 2; i++) {
        wf_hold *newer = work->holds[i];
        work->holds[i] = work->holds[work->count - 1 - i];
        work->holds[work->count - 1 - i] = newer;
    }
    return WEFT_OK;
}

/* Moves the regions that every rank has to the front, and counts them. Any other has been retired
 * by all, at a moment that the ranks saw differently. */
static weft_status agree(batch *work, weft_status status, size_t *common)
{
    *common = 0;
    for (size_t next = 0;;) {
        uint64_t mine = next < work->count ? work->holds[next]->region->id : UINT64_MAX;
        uint64_t least = mine, most = mine;
        WF_TRY(wf_vote(work->team, work->step, status, &mine, sizeof mine));
        for (int rank = 0; rank < work->team->size; rank++) {
            const uint64_t *theirs = wf_payload(work->team, rank);
            least = *theirs < least ? *theirs : least;
            most = *theirs > most ? *theirs : most;
        }
        if (most == UINT64_MAX || mine == UINT64_MAX)
            return WEFT_OK;
        if (least == most) {
            wf_hold *hold = work->holds[next];
            work->holds[next++] = work->holds[*common];
            work->holds[(*common)++] = hold;
        } else if (mine < most) {
            next++;
        }
    }
}

/* A broken team cannot share memory again, but each rank can still read what it had. */
static weft_status salvage(const batch *work)
{
    for (size_t i = 0; i < work->count; i++)
        for (uint32_t part = 0; part < work->holds[i]->region->parts; part++)
            if (!own_part(work->holds[i], part)->mapped)
                wf_memory_refill(own_part(work->holds[i], part));
    return wf_check_broken(work->team);
}

static weft_status finish(batch *work, weft_status status)
{
    if (status != WEFT_OK && wf_check_broken(work->team) != WEFT_OK)
        status = salvage(work);
    wf_home *home = work->team->home;
    pthread_rwlock_wrlock(&home->lock);
    for (size_t i = 0; i < work->count; i++)
        work->holds[i]->region->users--;
    pthread_rwlock_unlock(&home->lock);
    free(work->holds);
    pthread_mutex_unlock(&work->team->calling);
    return wf_finish(work->step, status);
}

static void forget(const batch *work, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (uint32_t part = 0; part < work->holds[i]->region->parts; part++)
            wf_memory_forget(own_part(work->holds[i], part));
}

static void mark(const batch *work, size_t count, bool suspended)
{
    for (size_t i = 0; i < count; i++)
        work->holds[i]->region->suspended = suspended;
}

/* After a vote, so no rank is using the memory. Once the last vote in here passes, it is free. */
static weft_status vacate(const batch *work, size_t count)
{
    for (size_t i = 0; i < count; i++)
        wf_hold_suspend(work->holds[i]);
    for (size_t i = 0; wf_leads_process(work->team) && i < count; i++) {
        wf_region *region = work->holds[i]->region;
        wf_multicast_vacate(&region->multicast);
        for (int rank = 0; rank < region->size; rank++)
            for (uint32_t part = 0; !region->holds[rank] && part < region->parts; part++)
                wf_memory_vacate(wf_part(region, part, rank));
    }
    WF_TRY(wf_vote(work->team, work->step, WEFT_OK, NULL, 0));
    /* Newest first: a window may have registered the memory of an older one. */
    for (size_t i = count; i-- > 0;)
        for (uint32_t part = 0; part < work->holds[i]->region->parts; part++)
            wf_memory_vacate(own_part(work->holds[i], part));
    return wf_vote(work->team, work->step, WEFT_OK, NULL, 0);
}

static weft_status keep(const wf_hold *hold, weft_contents contents)
{
    const wf_region *region = hold->region;
    /* Each of them has a deadline. */
    for (uint64_t start = wf_clock(); region->visitors;)
        wf_back_off(wf_clock() - start);
    for (uint32_t part = 0; part < region->parts; part++) {
        wf_memory *memory = own_part(hold, part);
        /* Its other ranks would go on with the old pages. */
        if (memory->reserved && wf_is_held(memory, hold->team->home))
            return wf_fail(WEFT_INVALID,
                           "another team has registered the memory of window %llu; suspend that "
                           "team first, and resume it last",
                           (unsigned long long)region->id);
        /* The last part is a pad or a set of channels, whose counts must go on. */
        if (contents == WEFT_KEEP || part == region->parts - 1)
            WF_TRY(wf_memory_keep(memory));
    }
    return WEFT_OK;
}

static weft_status check_suspend(weft_team *team, weft_contents contents)
{
    if ((unsigned)contents > WEFT_DISCARD)
        return wf_fail(WEFT_INVALID, "%d is neither WEFT_KEEP nor WEFT_DISCARD", (int)contents);
    if (wf_kernel_waits(team->home, team->rank))
        return wf_fail(WEFT_INVALID, "a kernel is still waiting on the team; let it finish first");
    wf_checker_settle(team);
    WF_TRY(wf_mlx5_settle(team));
    return wf_engine_settle(team);
}

static weft_status suspend(batch *work, weft_contents contents)
{
    weft_team *team = work->team;
    WF_TRY(wf_vote(team, work->step, check_suspend(team, contents), &contents, sizeof contents));
    for (int rank = 1; rank < team->size; rank++)
        if (*(const weft_contents *)wf_payload(team, rank) !=
            *(const weft_contents *)wf_payload(team, 0))
            return wf_fail(WEFT_MISMATCH,
                           "of ranks 0 and %d, one keeps the contents and one discards them; all "
                           "ranks must pass the same",
                           rank);
    wf_regions_sweep(team);
    size_t count;
    WF_TRY(agree(work, gather(work, false), &count));
    mark(work, count, true);
    weft_status status = WEFT_OK;
    for (size_t i = 0; status == WEFT_OK && i < count; i++)
        status = keep(work->holds[i], contents);
    status = wf_vote(team, work->step, status, NULL, 0);
    if (status == WEFT_OK)
        return vacate(work, count);
    forget(work, count);
    mark(work, count, false);
    return status;
}

weft_status weft_team_suspend(weft_team *team, weft_contents contents)
{
    batch work = {.team = team, .step = "team_suspend"};
    if (!team)
        return wf_finish(work.step, wf_need(team, "the team"));
    pthread_mutex_lock(&team->calling);
    return finish(&work, suspend(&work, contents));
}

static weft_status restore(wf_hold *hold, const char *step)
{
    weft_status status = WEFT_OK;
    for (uint32_t part = 0; status == WEFT_OK && part < hold->region->parts; part++) {
        status = wf_memory_refill(own_part(hold, part));
        if (status == WEFT_OK)
            status = wf_offer_part(hold, part);
    }
    /* Before a vote, after which peers may send. */
    wf_area_suspend(hold->area, status != WEFT_OK);
    WF_TRY(wf_region_share(hold->team, step, hold->sharing, status, hold->region, 0));
    const wf_layout layout = wf_layout_of(hold);
    if (hold->keys)
        WF_TRY(wf_keys_exchange(hold->team, step, &layout, &hold->keys));
    if (hold->region->circle != WF_ALL)
        return wf_region_conclude(hold->team, step, WEFT_OK, hold);
    /* Kernels may hold the multicast address, so software cannot take over now. */
    return hold->multicast[0] ? wf_switch_attach(hold, step) : WEFT_OK;
}

static weft_status resume(batch *work)
{
    size_t count;
    WF_TRY(agree(work, gather(work, true), &count));
    weft_status status = WEFT_OK;
    for (size_t i = 0; status == WEFT_OK && i < count; i++)
        status = restore(work->holds[i], work->step);
    if (status != WEFT_OK) {
        wf_mail_discard(work->team);
        /* In a broken team, other threads may still be at work on the memory. */
        WF_TRY(wf_check_broken(work->team));
        WF_TRY(vacate(work, count));
        return status;
    }
    forget(work, count);
    mark(work, count, false);
    return WEFT_OK;
}

weft_status weft_team_resume(weft_team *team)
{
    batch work = {.team = team, .step = "team_resume"};
    if (!team)
        return wf_finish(work.step, wf_need(team, "the team"));
    pthread_mutex_lock(&team->calling);
    return finish(&work, resume(&work));
}
