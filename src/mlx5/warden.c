/* The warden: a rank's thread that looks for failed queues, rings where the GPU cannot, and lets
 * regions retire. */
#include "mlx5/inside.h"

#define PATROL_EVERY (10 * WF_MILLISECOND)
/* An index can come round between two patrols, so now and then idle queues are looked at too. */
#define THOROUGH_EVERY (100 * WF_MILLISECOND)
/* As for the engine: a GPU cannot wake it. */
#define SPIN (4 * WF_MILLISECOND)
#define SPIN_ALONE (200 * WF_MICROSECOND)
#define LONGEST_NAP (2 * WF_MILLISECOND)

#define EACH_QP(nic, qp)                                                          \
    for (const wf_wiring *wiring = (nic)->wirings; wiring; wiring = wiring->next) \
        for (wf_qp * (qp) = wiring->tended ? wiring->pairs : NULL;                \
             (qp) && (qp) < wiring->pairs + wf_qp_count(wiring); (qp)++)          \
            if ((qp)->qp)

/* A later note only asks for more. */
static void note_debts(const wf_mlx5 *nic)
{
    EACH_QP(nic, qp)
    {
        qp->owed = wf_qp_published(qp);
    }
}

static bool has_paid(const wf_mlx5 *nic)
{
    bool passed = true;
    EACH_QP(nic, qp)
    {
        passed = passed && wf_qp_has_passed(qp, qp->owed);
    }
    return passed;
}

static void finish_retiring(wf_mlx5 *nic)
{
    const bool passed = nic->retiring && has_paid(nic);
    /* Once it is told, another thread may free the keys. */
    for (wf_keys *keys; passed && (keys = nic->retiring); keys->then(keys->context))
        nic->retiring = keys->next_retiring;
}

/* Returns whether there was work. `*needed` becomes whether some queue depends on the warden. */
static bool tend(wf_mlx5 *nic, bool patrols, bool thorough, bool *needed)
{
    bool worked = false;
    *needed = nic->retiring;
    wf_mlx5_mourn(nic);
    EACH_QP(nic, qp)
    {
        const bool failed = wf_load(qp->seen.relief);
        *needed |= !qp->seen.record || (failed && nic->dc);
        worked |= wf_qp_pass_on(qp);
        const uint32_t published = failed || patrols ? wf_qp_published(qp) : 0;
        if ((!failed && !patrols) || (published + 1 == qp->idle_at && !thorough))
            continue;
        qp->idle_at = wf_qp_has_passed(qp, published) ? published + 1 : 0;
        worked |= !qp->idle_at && wf_qp_relieve(nic, qp);
    }
    finish_retiring(nic);
    return worked;
}

static void *run(void *argument)
{
    wf_mlx5 *nic = argument;
    const bool crowded = nic->team->crowded;
    for (uint64_t patrolled_at = 0, thorough_at = 0, worked_at = 0;;) {
        const uint32_t bell = nic->bell;
        if (nic->stop)
            return NULL;
        const uint64_t now = wf_clock();
        bool needed = true;
        patrolled_at = now - patrolled_at >= PATROL_EVERY ? now : patrolled_at;
        thorough_at =
            patrolled_at == now && now - thorough_at >= THOROUGH_EVERY ? now : thorough_at;
        /* It would starve other threads of a lock that it takes over and over. */
        if (!nic->wanted && pthread_mutex_trylock(&nic->lock) == 0) {
            worked_at =
                tend(nic, patrolled_at == now, thorough_at == now, &needed) ? now : worked_at;
            pthread_mutex_unlock(&nic->lock);
        }
        const uint64_t quiet = now - worked_at, nap = quiet / 32;
        if (quiet >= SPIN)
            wf_futex_wait(&nic->bell, bell,
                          !needed             ? PATROL_EVERY
                          : nap < LONGEST_NAP ? nap
                                              : LONGEST_NAP);
        else if (crowded || quiet >= SPIN_ALONE)
            sched_yield();
    }
}

void wf_mlx5_lock(wf_mlx5 *nic)
{
    nic->wanted++;
    pthread_mutex_lock(&nic->lock);
    nic->wanted--;
}

weft_status wf_warden_start(wf_mlx5 *nic)
{
    WF_TRY(wf_start_thread(&nic->thread, "weft-warden", run, nic));
    nic->running = true;
    return WEFT_OK;
}

void wf_warden_stop(wf_mlx5 *nic)
{
    nic->stop = true;
    wf_futex_ring(&nic->bell);
    if (nic->running)
        pthread_join(nic->thread, NULL);
    nic->running = false;
    wf_mlx5_lock(nic);
    /* No queue has a warden any more, so none holds a region up. */
    for (wf_wiring *wiring = nic->wirings; wiring; wiring = wiring->next)
        wiring->tended = false;
    finish_retiring(nic);
    pthread_mutex_unlock(&nic->lock);
}

void wf_keys_retire(wf_keys *keys, void (*then)(void *context), void *context)
{
    wf_mlx5 *nic = keys->nic;
    wf_mlx5_lock(nic);
    keys->then = then;
    keys->context = context;
    keys->next_retiring = nic->retiring;
    nic->retiring = keys;
    note_debts(nic);
    finish_retiring(nic);
    if (nic->retiring)
        wf_futex_ring(&nic->bell);
    pthread_mutex_unlock(&nic->lock);
}

/* Whether all that was posted at the last note, which is now if `anew`, is done. */
static bool is_settled(wf_mlx5 *nic, bool anew)
{
    bool needed;
    if (!nic || !nic->team)
        return true;
    wf_mlx5_lock(nic);
    if (anew)
        note_debts(nic);
    tend(nic, true, false, &needed);
    const bool settled = has_paid(nic);
    pthread_mutex_unlock(&nic->lock);
    return settled;
}

bool wf_mlx5_is_idle(weft_team *team)
{
    return is_settled(team->mlx5, true);
}

weft_status wf_mlx5_settle(weft_team *team)
{
    wf_mlx5 *nic = team->mlx5;
    wf_stopwatch watch = {0};
    for (bool first = true; !is_settled(nic, first); first = false) {
        WF_TRY(wf_check_aborted(team));
        if (wf_lap(&watch) >= team->timeout / 2)
            return wf_fail(WEFT_TIMEOUT, "%s has not finished the rank's operations", nic->name);
        wf_back_off(watch.waited);
    }
    return WEFT_OK;
}

void wf_mlx5_forgive(weft_team *team)
{
    wf_mlx5 *nic = team->mlx5;
    if (!nic)
        return;
    wf_mlx5_lock(nic);
    EACH_QP(nic, qp)
    {
        if (qp->lost)
            wf_store(qp->lost, 0);
    }
    for (int rank = 0; rank < nic->size; rank++)
        if (nic->gone[rank])
            wf_latch_loss(team, rank);
    pthread_mutex_unlock(&nic->lock);
}
