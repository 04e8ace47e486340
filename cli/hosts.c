#include "hosts.h"

#include "base/secret.h"
#include "base/settings.h"
#include "common/status.h"
#include "signals.h"

#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>

/* ---- Finding each other ---- */

/* WEFT_AGAIN: the address is another host's, or another launcher here has the port. */
static weft_status try_leading(wf_muster *muster, const wf_site *site)
{
    wf_addresses own;
    wf_doors doors;
    weft_status status = wf_site_own(site, &own);
    if (status != WEFT_OK)
        return muster->number == 0 ? status : WEFT_AGAIN;
    WF_TRY(wf_doors_open(&own, &doors));
    status = wf_muster_lead(muster, &doors);
    wf_doors_close(&doors);
    return status;
}

static weft_status find_others(wf_muster *muster, const wf_site *site)
{
    weft_status status = muster->number > 0 ? WEFT_AGAIN : try_leading(muster, site);
    if (status != WEFT_AGAIN || muster->number == 0)
        return status;
    wf_addresses head;
    WF_TRY(wf_site_look_up(site, &head));
    return wf_muster_attend(muster, &head);
}

static weft_status watch(host_set *hosts, uint64_t patience)
{
    if ((hosts->events = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return wf_fail_errno("epoll_create1");
    for (int i = hosts->muster.number == 0; i < hosts->muster.wire_count; i++) {
        int fd = hosts->muster.wires[i].fd;
        wf_tcp_watch(fd, patience);
        if (epoll_ctl(hosts->events, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}))
            return wf_fail_errno("epoll_ctl");
    }
    return WEFT_OK;
}

weft_status hosts_open(host_set *hosts, const run_options *options)
{
    wf_muster *muster = &hosts->muster;
    muster->ranks = muster->total = options->size;
    hosts->keep_going = options->keep_going;
    if (options->hosts <= 1) {
        WF_TRY(wf_random(&muster->venue.name, sizeof(wf_name)));
        return wf_random(&muster->venue.secret, sizeof(wf_name));
    }
    uint64_t patience;
    WF_TRY(wf_read_environment(&patience));
    WF_TRY(wf_secret_read(&muster->secret));
    /* So that the ranks of a torchrun job cannot pass for launchers. */
    muster->secret = wf_derive_text(&muster->secret, 'l', NULL);
    muster->noun = "host";
    muster->number = options->host;
    muster->parties = options->hosts;
    muster->deadline = wf_clock() + patience;
    muster->interrupted = signals_end_pending;
    WF_TRY(find_others(muster, &options->address));
    return watch(hosts, patience);
}

/* ---- While the job runs. A wire's index is its host's number. ---- */

static bool is_head(const host_set *hosts)
{
    return hosts->muster.number == 0;
}

static void tell(host_set *hosts, const host_news *news)
{
    for (int i = 0; i < hosts->muster.wire_count; i++) {
        wf_wire *wire = &hosts->muster.wires[i];
        if (wire->fd < 0)
            continue;
        wf_wire_queue(wire, news, sizeof *news);
        wf_wire_flush(wire);
    }
}

/* A killed rank's peers notice, and may exit before its own launcher knows. */
static void judge(host_set *hosts, const host_news *failure)
{
    if (hosts->verdict.status && (hosts->verdict.killed || !failure->killed))
        return;
    hosts->verdict = *failure;
    tell(hosts, failure);
}

void hosts_fail(host_set *hosts, int status, bool killed, const char *reason)
{
    host_news failure = {HOST_FAILED, hosts->muster.number, status, killed, ""};
    snprintf(failure.reason, sizeof failure.reason, "%s", reason);
    if (hosts->muster.wire_count)
        judge(hosts, &failure);
}

static void lose(host_set *hosts, int host)
{
    wf_wire *wire = &hosts->muster.wires[host];
    host_news failure = {HOST_FAILED, host, STATUS_FAILED, true, ""};
    snprintf(failure.reason, sizeof failure.reason, "its `weft run` has died, or is cut off%s%s",
             wire->error ? ": " : "", wire->error ? strerror(wire->error) : "");
    /* A child that has yet to exec may hold the socket too. */
    epoll_ctl(hosts->events, EPOLL_CTL_DEL, wire->fd, NULL);
    wf_wire_close(wire);
    /* It may have given up waiting, after a failure. */
    bool matters = !hosts->done[host] && !hosts->verdict.status;
    if (matters && !hosts->keep_going)
        judge(hosts, &failure);
    else if (matters && !hosts->loss.status)
        hosts->loss = failure;
    hosts->done[host] = true;
}

static bool take_failure(host_set *hosts, int from, host_news *news)
{
    if (news->status < 1 || news->status > 255 || news->number < 0 ||
        news->number >= hosts->muster.parties || (from && news->number != from))
        return false;
    /* It goes to a terminal. */
    news->reason[sizeof news->reason - 1] = 0;
    for (char *letter = news->reason; *letter; letter++)
        if (*letter < ' ' || *letter > '~')
            *letter = '?';
    if (is_head(hosts))
        judge(hosts, news);
    else
        hosts->verdict = *news;
    return true;
}

/* False if the news makes no sense. */
static bool take(host_set *hosts, wf_job *page, int from, host_news *news)
{
    if (news->about == HOST_FAILED)
        return take_failure(hosts, from, news);
    if (news->about == HOST_DONE)
        return hosts->done[from] = true;
    if (news->about == HOST_IDLE)
        return hosts->idle[from] = true;
    bool exited = news->about == HOST_EXITED;
    if ((!exited && news->about != HOST_LEFT_OUT) || news->number < 0 ||
        news->number >= hosts->muster.total)
        return false;
    (exited ? page->exited : page->left_out)[news->number] = 1;
    hosts->announced[exited][news->number] |= !is_head(hosts);
    return true;
}

static void hear(host_set *hosts, wf_job *page, int host)
{
    wf_wire *wire = &hosts->muster.wires[host];
    host_news news;
    weft_status status;
    wf_wire_flush(wire);
    while ((status = wf_wire_receive(wire, &news, sizeof news)) == WEFT_OK &&
           take(hosts, page, host, &news))
        ;
    if (status != WEFT_AGAIN)
        lose(hosts, host);
}

void hosts_serve(host_set *hosts, wf_job *page)
{
    for (int host = 0; host < hosts->muster.wire_count; host++)
        if (hosts->muster.wires[host].fd >= 0)
            hear(hosts, page, host);
    for (int exited = 0; exited < 2; exited++)
        for (int rank = 0; hosts->muster.wire_count && rank < hosts->muster.total; rank++)
            if ((exited ? page->exited : page->left_out)[rank] && !hosts->announced[exited][rank]) {
                hosts->announced[exited][rank] = true;
                tell(hosts,
                     &(host_news){.about = exited ? HOST_EXITED : HOST_LEFT_OUT, .number = rank});
            }
}

bool hosts_rest(host_set *hosts)
{
    bool all = true;
    for (int host = is_head(hosts); host < hosts->muster.wire_count; host++)
        all &= hosts->idle[host] || hosts->done[host];
    if (!hosts->told_idle && (all || !is_head(hosts))) {
        hosts->told_idle = true;
        tell(hosts, &(host_news){.about = HOST_IDLE});
    }
    return all;
}

bool hosts_finish(host_set *hosts)
{
    /* The others may keep going, and wait for this. */
    if (is_head(hosts))
        hosts_rest(hosts);
    bool all = true;
    for (int host = is_head(hosts); host < hosts->muster.wire_count; host++)
        all &= hosts->done[host];
    if (!hosts->finishing && (all || !is_head(hosts))) {
        hosts->finishing = true;
        tell(hosts, &(host_news){.about = HOST_DONE});
    }
    /* The others hang up first. Closing with news unread would reset a wire, and lose its end. */
    for (int host = 1; is_head(hosts) && host < hosts->muster.wire_count; host++)
        all &= hosts->muster.wires[host].fd < 0;
    return all;
}

void hosts_close(host_set *hosts)
{
    wf_muster_hang_up(&hosts->muster);
    wf_close(&hosts->muster.reservation);
    wf_close(&hosts->events);
}
