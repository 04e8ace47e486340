/* Shrinking a team. Like leaving one, it takes every layer. */
#include "base/settings.h"
#include "base/sized.h"
#include "team/regroup.h"
#include "team/verdict.h"
#include "window/window.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct shrinking {
    wf_accord accord;
    weft_team *offered; /* for the present view */
    weft_team *built;   /* and kept until the ranks commit to it or build another */
    wf_cargo cargo;
} shrinking;

/* Keeps this thread's message. */
static void give_up(shrinking *shrink)
{
    char message[WF_MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s", weft_last_error());
    weft_team_leave(shrink->built);
    free(shrink->cargo.crates);
    shrink->built = NULL;
    shrink->cargo = (wf_cargo){0};
    wf_say("%s", message);
}

/* A loss is no failure: the ranks that are left take another turn. */
static weft_status build(shrinking *shrink)
{
    if (shrink->built)
        WF_TRY(wf_accord_desert(&shrink->accord, shrink->built));
    give_up(shrink);
    weft_team *next = shrink->built = shrink->offered;
    shrink->offered = NULL;
    weft_status status = wf_regroup_form(&shrink->accord, next);
    if (status == WEFT_OK)
        status = wf_cargo_load(&shrink->cargo, shrink->accord.team, next);
    if (status == WEFT_OK) {
        wf_accord_show(&shrink->accord, WF_READY, 0);
        return WEFT_OK;
    }
    wf_accord_move_on(&shrink->accord);
    bool lost = status == WEFT_PEER_LOST || status == WEFT_TIMEOUT || status == WEFT_ABORTED ||
                (next->home && wf_check_broken(next) != WEFT_OK);
    wf_log(WF_LOG_INFO, "team_shrink: rank %d: %s", shrink->accord.team->rank, weft_last_error());
    /* Others may be waiting on the network, where they do not see this rank go. */
    if (lost && next->home)
        weft_team_abort(next, "a rank went missing while the team formed");
    if (!lost && next->home)
        wf_say("among the %d ranks that are left, numbered anew: %s", next->size,
               weft_last_error());
    give_up(shrink);
    return lost ? WEFT_OK : status;
}

static weft_status agree(shrinking *shrink)
{
    WF_TRY(wf_accord_open(&shrink->accord));
    for (wf_accord_move move;;) {
        WF_TRY(wf_accord_await(&shrink->accord, &move));
        if (move == WF_COMMIT)
            return WEFT_OK;
        if (move == WF_BUILD) {
            WF_TRY(build(shrink));
            continue;
        }
        wf_team_destroy(shrink->offered, NULL);
        WF_TRY(wf_regroup_offer(&shrink->accord, &shrink->offered));
    }
}

/* The base of a window whose memory has not moved, and which that rank still holds; or 0. The
 * survivors may have freed it. */
static uint64_t find_open_window(const weft_team *old, int rank, const char **why)
{
    uint64_t base = 0;
    pthread_rwlock_rdlock(&old->home->lock);
    for (const wf_region *region = old->home->regions; region && !base; region = region->next) {
        const weft_window *window = (const weft_window *)region->holds[old->rank];
        if (region->busy || region->parts != WF_PARTS || !window || !window->hold.ready ||
            !(window->registered || window->in_place) || !wf_in_circle(old, region->circle, rank) ||
            *wf_stage_of(old->home, region->slot, rank) >= region->id * 4 + WF_RETIRED)
            continue;
        base = wf_part(region, WF_DATA_PART, old->rank)->base;
        *why = window->registered ? "it is the caller's"
               : region->kind == WEFT_MEMORY_GPU && wf_cu.amd
                   ? "HIP cannot put other pages in its place"
                   : "another team has registered it";
    }
    pthread_rwlock_unlock(&old->home->lock);
    return base;
}

/* A process is known to be dead before the system has ended its kernels. */
static bool has_ended(const wf_accord *accord, int rank)
{
    const wf_home *home = accord->team->home;
    wf_stopwatch watch = {0};
    while (!wf_seat_of(home, rank)->left && !wf_has_died(home, rank)) {
        if (wf_lap(&watch) >= accord->patience)
            return false;
        wf_back_off(watch.waited);
    }
    return true;
}

static void find_unfenced(const shrinking *shrink, int rank, bool gone, char text[WF_MESSAGE_BYTES])
{
    const weft_team *old = shrink->accord.team;
    const char *why = "";
    uint64_t base = find_open_window(old, rank, &why);
    if (!gone && wf_is_local(old, rank))
        snprintf(text, WF_MESSAGE_BYTES,
                 "rank %d is a thread of this process, and can still store to all of its memory; "
                 "make sure that it has ended",
                 rank);
    else if (base && !(gone && has_ended(&shrink->accord, rank)))
        snprintf(text, WF_MESSAGE_BYTES,
                 "rank %d may still run, and has mapped the window at %p, whose memory cannot move "
                 "since %s; end its process",
                 rank, (void *)base, why);
}

static weft_shrink_report review(const shrinking *shrink)
{
    const weft_team *old = shrink->accord.team;
    weft_team *next = shrink->built;
    weft_shrink_report report = {.lost = old->size - next->size,
                                 .has_quorum = shrink->accord.has_quorum,
                                 .windows_left = shrink->cargo.left_behind,
                                 .unfenced = next->descent->unfenced};
    for (int rank = 0; rank < old->size; rank++) {
        if (weft_team_new_rank(next, rank) >= 0)
            continue;
        bool gone = wf_is_surely_gone(old->home, rank);
        report.voted_out += !gone;
        if (!report.unfenced[0])
            find_unfenced(shrink, rank, gone, next->descent->unfenced);
    }
    return report;
}

/* Tells `weft run` of the processes that have no rank in the new team. */
static void excuse(const weft_team *old, const weft_team *next)
{
    wf_job *job = old->home->job;
    for (int leader = 0; job && leader < old->size; leader++) {
        uint32_t number = wf_seat_of(old->home, leader)->member.job_rank;
        bool whole = wf_leader_of(old->home, leader) == leader;
        int rank = leader;
        do {
            whole &= weft_team_new_rank(next, rank) < 0;
            rank = wf_seat_of(old->home, rank)->next;
        } while (whole && rank);
        if (whole && number > 0 && number <= WEFT_MAX_RANKS)
            job->left_out[number - 1] = 1;
    }
}

static weft_status read_arguments(wf_accord *accord, const weft_shrink_options *theirs,
                                  weft_team **next, weft_shrink_report *report)
{
    weft_shrink_options options;
    WF_TRY(wf_need(accord->team, "the team"));
    WF_TRY(wf_need(next, "the place for the team"));
    WF_TRY(wf_struct_in("weft_shrink_options", theirs, &options, sizeof options));
    if (report)
        WF_TRY(wf_struct_out("weft_shrink_report", report, &(weft_shrink_report){.unfenced = ""},
                             sizeof *report));
    accord->without_quorum = options.without_quorum != 0;
    accord->patience = accord->team->timeout;
    WF_TRY(wf_read_seconds("the patience", options.patience, &accord->patience));
    if (accord->team->superseded)
        return wf_fail(WEFT_INVALID, "the team has shrunk already; pass the new one");
    return WEFT_OK;
}

int weft_team_should_shrink(const weft_team *team)
{
    if (!team)
        return false;
    /* Not by wf_check_aborted: the caller may yet want its last error. */
    const wf_job *job = team->home->job;
    if (team->superseded || wf_seat_of(team->home, team->rank)->ousted || (job && job->aborted))
        return false;
    const char *reason = weft_team_abort_reason(team);
    if (reason)
        return strcmp(reason, WEFT_SHRINKING) == 0;
    for (int rank = 0; rank < team->size; rank++)
        if (wf_health_of(team, rank) != WEFT_ALIVE)
            return true;
    return wf_has_heard_of_loss(team);
}

weft_status(weft_team_shrink)(weft_team *team, const weft_shrink_options *options, weft_team **next,
                              weft_shrink_report *report)
{
    shrinking shrink = {.accord.team = team};
    if (next)
        *next = NULL;
    weft_status status = read_arguments(&shrink.accord, options, next, report);
    if (status != WEFT_OK)
        return wf_finish("team_shrink", status);
    weft_team_abort(team, WEFT_SHRINKING);
    pthread_mutex_lock(&team->calling);
    status = agree(&shrink);
    wf_accord_close(&shrink.accord);
    wf_team_destroy(shrink.offered, NULL);
    if (status == WEFT_OK) {
        weft_shrink_report outcome = review(&shrink);
        if (report)
            wf_struct_out("weft_shrink_report", report, &outcome, sizeof outcome);
        excuse(team, shrink.built);
        wf_cargo_deliver(&shrink.cargo);
        team->superseded = true;
        *next = shrink.built;
        shrink.built = NULL;
    } else if (shrink.built && wf_accord_desert(&shrink.accord, shrink.built) != WEFT_OK) {
        status = WEFT_VOTED_OUT;
    }
    give_up(&shrink);
    pthread_mutex_unlock(&team->calling);
    return wf_finish("team_shrink", status);
}
