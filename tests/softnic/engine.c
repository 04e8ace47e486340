/* The NIC's thread. */
#include "inside.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>

/* Microseconds. */
#define YIELDING 40
#define SHORTEST_NAP 30
#define LONGEST_NAP 1000

static pthread_t thread;
static bool ending;

/* Returns whether it did anything. Sets `waiting` if something is only held back. */
static bool work(uint64_t now, bool *waiting)
{
    bool any = sn_links_receive();
    for (sn_qp *qp = sn.qps; qp; qp = qp->next)
        if (qp->kind != SOFTNIC_DCTS)
            any |= sn_issue(qp, now);
    any |= sn_links_transmit();
    *waiting = sn_land(now);
    for (sn_qp *qp = sn.qps; qp; qp = qp->next) {
        any |= sn_retire(qp);
        *waiting |= qp->held_until > now;
    }
    return any;
}

static void *run(void *unused)
{
    prctl(PR_SET_NAME, "softnic");
    prctl(PR_SET_TIMERSLACK, 5000UL);
    for (uint64_t last_work = sn_now();;) {
        sn_lock_last();
        uint64_t now = sn_now();
        bool ended = ending, paused = sn.paused, waiting = false;
        bool worked = !ended && !paused && work(now, &waiting);
        sn_unlock(NULL);
        if (ended)
            return unused;
        if (worked)
            now = last_work = sn_now();
        /* A doorbell wakes nobody, so the naps grow only slowly with the time since the last. */
        uint64_t idle = now - last_work, nap = SHORTEST_NAP + (waiting ? 0 : idle / 16);
        if (idle >= YIELDING)
            sn_links_wait(nap < LONGEST_NAP ? nap : LONGEST_NAP, paused);
        else if (!worked)
            sched_yield();
    }
}

int sn_engine_start(void)
{
    SN_LOCK();
    int error = sn_links_start();
    if (error)
        return error;
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    ending = false;
    error = pthread_create(&thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        sn_links_end();
    return error;
}

void sn_engine_end(void)
{
    sn_lock();
    ending = true;
    sn_unlock(NULL);
    pthread_join(thread, NULL);
    sn_lock();
    sn_links_end();
    sn_unlock(NULL);
    sn_cuda_end();
}
