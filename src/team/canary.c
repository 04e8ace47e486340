#include "team/canary.h"

#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From Linux 5.9, whose headers may be missing. The number is the same on every processor. */
#define CLOSE_RANGE 436
#define UNSHARE 2U

/* Not through libc, where a sanitizer would take these for the process's descriptors. */
static void *run(void *argument)
{
    wf_canary *canary = argument;
    unsigned listener = (unsigned)canary->listener;
    bool apart = syscall(CLOSE_RANGE, listener + 1, ~0U, UNSHARE) == 0;
    canary->error = apart ? 0 : errno;
    if (apart && listener)
        syscall(CLOSE_RANGE, 0U, listener - 1, 0U);
    wf_futex_ring(&canary->started);
    while (apart && !canary->stop)
        wf_futex_wait(&canary->stop, 0, 3600 * WF_SECOND);
    /* Tripwires that have been accepted end without a reset. */
    for (long wire; apart && (wire = syscall(SYS_accept4, listener, NULL, NULL, 0)) >= 0;)
        syscall(SYS_close, wire);
    if (apart)
        syscall(SYS_close, listener);
    return NULL;
}

static weft_status start(wf_canary *canary)
{
    WF_TRY(wf_start_thread(&canary->thread, "weft-canary", run, canary));
    while (!canary->started)
        wf_futex_wait(&canary->started, 0, WF_SECOND);
    if (!canary->error)
        return WEFT_OK;
    pthread_join(canary->thread, NULL);
    return wf_fail_with("close_range", canary->error);
}

void wf_canary_start(wf_canary *canary, wf_address address)
{
    address.port = 0;
    weft_status status = wf_tcp_listen(&address, &canary->listener);
    if (status == WEFT_OK && (status = start(canary)) == WEFT_OK)
        canary->port = address.port;
    else
        wf_log(WF_LOG_INFO, "other hosts may notice this process's death late: %s",
               status == WEFT_AGAIN ? "no port is free" : weft_last_error());
    wf_close(&canary->listener);
}

void wf_canary_stop(wf_canary *canary)
{
    if (!canary->port)
        return;
    wf_futex_ring(&canary->stop);
    pthread_join(canary->thread, NULL);
    canary->port = 0;
}

static bool await_event(wf_tripwire *wire, int poller, int change)
{
    struct epoll_event event = {.events = wire->taut ? EPOLLIN : EPOLLOUT, .data.ptr = wire};
    return epoll_ctl(poller, change, wire->fd, &event) == 0;
}

void wf_tripwire_lay(wf_tripwire *wire, const wf_address *address, int poller)
{
    wire->taut = false;
    if (wf_tcp_connect(address, &wire->fd) == WEFT_OK && !await_event(wire, poller, EPOLL_CTL_ADD))
        wf_close(&wire->fd);
}

bool wf_tripwire_hear(wf_tripwire *wire, int poller, uint32_t events)
{
    /* One that never connects says nothing: a firewall may refuse it. */
    bool snapped = wire->taut && events & EPOLLERR;
    wire->taut = !wire->taut && !(events & (EPOLLERR | EPOLLHUP));
    if (!wire->taut || !await_event(wire, poller, EPOLL_CTL_MOD)) {
        await_event(wire, poller, EPOLL_CTL_DEL);
        wf_close(&wire->fd);
    }
    return snapped;
}
