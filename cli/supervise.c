#include "supervise.h"

#include "common/status.h"
#include "output.h"
#include "patience.h"
#include "signals.h"
#include "tree.h"

#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define HURRIED_KILL_PATIENCE (2 * WF_SECOND)
#define OUTPUT_PATIENCE WF_SECOND
/* After a failure, how much longer than two grace periods the other hosts may take. */
#define HOSTS_PATIENCE (5 * WF_SECOND)

static void signal_all(const supervisor *job, int number)
{
    tree_signal(number, job->ranks.pids, job->ranks.started);
}

/* Ending a process while its kernel runs can break the GPU for others, so the abort comes first. */
static void begin_end(supervisor *job, int signal, const char *reason, uint64_t least_wait)
{
    if (job->stage != STAGE_RUNNING)
        return;
    service_abort(&job->service, reason);
    job->stage = STAGE_ABORTED;
    job->signal = signal;
    job->deadline = wf_clock() + (job->service.joined ? job->grace : least_wait);
}

static void next_stage(supervisor *job)
{
    if (job->stage == STAGE_ABORTED) {
        signal_all(job, job->signal);
        signal_all(job, SIGCONT); /* a stopped process would not act on it */
        job->stage = STAGE_SIGNALLED;
        job->deadline = wf_clock() + job->grace;
    } else if (job->stage == STAGE_SIGNALLED) {
        if (job->ranks.running)
            output_say("%s did not end every rank; sending SIGKILL", signals_name(job->signal));
        job->stage = STAGE_KILLED;
        job->deadline = wf_clock() + KILL_PATIENCE;
    } else {
        output_say("some of the job's processes have outlived SIGKILL; leaving them");
        job->stage = STAGE_OVER;
    }
}

static void fail_with(supervisor *job, int status, int signal, bool killed, const char *reason)
{
    begin_end(job, signal, reason, 0);
    if (job->status)
        return;
    job->status = status;
    output_say("%s", reason);
    hosts_fail(&job->hosts, status, killed, reason);
    if (job->hosts.verdict.number == job->hosts.muster.number)
        job->told = job->hosts.verdict;
}

void supervise_fail(supervisor *job, int status, const char *format, ...)
{
    char reason[WF_MESSAGE_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(reason, sizeof reason, format, args);
    va_end(args);
    fail_with(job, status, SIGTERM, false, reason);
}

typedef struct epitaph {
    char text[64];
} epitaph;

static epitaph describe(const rank_failure *failure)
{
    epitaph reason;
    if (failure->signal)
        snprintf(reason.text, sizeof reason.text, "rank %d was killed by %s", failure->rank,
                 signals_name(failure->signal));
    else
        snprintf(reason.text, sizeof reason.text, "rank %d exited with status %d", failure->rank,
                 failure->status);
    return reason;
}

static void blame(supervisor *job, const rank_failure *failure)
{
    int status = failure->signal ? STATUS_SIGNAL + failure->signal : failure->status;
    fail_with(job, status, SIGTERM, ranks_is_kill(failure->signal), describe(failure).text);
}

static void reap(supervisor *job, pid_t first)
{
    /* Once the job is ending, a failure is only a consequence. */
    rank_failure failure;
    bool fatal = job->stage == STAGE_RUNNING && !job->hosts.keep_going;
    if (ranks_reap(&job->ranks, job->service.page, first, fatal ? &failure : NULL) && fatal) {
        ranks_blame_mourned(&job->ranks, job->service.page, &failure);
        blame(job, &failure);
    }
}

/* ---- With --keep-going, failures are judged once no rank that counts is left ---- */

static bool keeps_going(const supervisor *job)
{
    return job->hosts.keep_going && !job->judged && !job->status;
}

static bool is_idle(const supervisor *job)
{
    for (int rank = 0; rank < job->ranks.started; rank++)
        if (job->ranks.pids[rank] && !job->service.page->left_out[job->ranks.first + rank])
            return false;
    return true;
}

static void judge_failures(supervisor *job)
{
    const wf_job *page = job->service.page;
    bool anyone_stayed = false, all_known = true;
    for (uint32_t rank = 0; rank < page->size; rank++) {
        anyone_stayed |= !page->left_out[rank];
        all_known &= page->left_out[rank] || page->exited[rank];
    }
    const rank_failure *first = NULL;
    for (int i = 0; i < job->ranks.failed; i++) {
        const rank_failure *failure = &job->ranks.failures[i];
        if (!(page->left_out[failure->rank] && anyone_stayed) &&
            (!first || (ranks_is_kill(failure->signal) && !ranks_is_kill(first->signal))))
            first = failure;
    }
    job->judged = true;
    if (first)
        blame(job, first);
    else if (!all_known && job->hosts.muster.number == 0)
        supervise_fail(job, STATUS_FAILED, "no shrink left out the ranks of a host that was lost");
    else if (job->ranks.running)
        output_say("ending the ranks that were voted out");
    if (job->ranks.running)
        begin_end(job, SIGTERM, "only ranks that were voted out are left", 0);
}

static void keep_going(supervisor *job)
{
    if (!keeps_going(job))
        return;
    for (; job->failures_told < job->ranks.failed; job->failures_told++)
        output_say("%s; the job goes on", describe(&job->ranks.failures[job->failures_told]).text);
    if (job->hosts.loss.status && !job->told_of_loss)
        output_say("host %d: %s; the job goes on", job->hosts.loss.number, job->hosts.loss.reason);
    job->told_of_loss = job->hosts.loss.status != 0;
    if (!is_idle(job))
        return;
    /* All that this host's ranks have noted goes out first. */
    hosts_serve(&job->hosts, job->service.page);
    if (!job->hosts.verdict.status && hosts_rest(&job->hosts))
        judge_failures(job);
}

static bool is_told(const supervisor *job)
{
    const host_news *verdict = &job->hosts.verdict;
    return verdict->status == job->told.status && verdict->number == job->told.number &&
           verdict->killed == job->told.killed;
}

/* Host 0's verdict replaces this host's own, so that all exit with one status. */
static void check_hosts(supervisor *job)
{
    const host_news *verdict = &job->hosts.verdict;
    hosts_serve(&job->hosts, job->service.page);
    keep_going(job);
    if (!is_told(job) && job->stage == STAGE_RUNNING && !verdict->killed &&
        !job->hosts.keep_going) {
        rank_failure dying = {0};
        ranks_blame_dying(&job->ranks, &dying);
        if (dying.signal)
            blame(job, &dying);
    }
    if (is_told(job))
        return;
    char reason[WF_MESSAGE_BYTES];
    snprintf(reason, sizeof reason, "host %d: %s", verdict->number, verdict->reason);
    begin_end(job, SIGTERM, reason, 0);
    output_say("%s", reason);
    job->status = verdict->status;
    job->told = *verdict;
}

static void hurry(supervisor *job, uint64_t now)
{
    uint64_t deadline = job->stage == STAGE_KILLED ? now + HURRIED_KILL_PATIENCE : now;
    if (deadline < job->deadline)
        job->deadline = deadline;
    job->drop_output = job->stage == STAGE_OVER;
}

static void on_ending_signal(supervisor *job, int number)
{
    uint64_t now = wf_clock();
    if (job->received && now - job->last_signal < SIGNAL_ECHO)
        return;
    if (number == SIGINT)
        hurry(job, now);
    job->last_signal = now;
    if (!job->received)
        job->received = number;
    char reason[64];
    snprintf(reason, sizeof reason, "the job was ended by %s", signals_name(number));
    fail_with(job, STATUS_SIGNAL + number, number, false, reason);
}

static void read_signals(supervisor *job)
{
    struct signalfd_siginfo info;
    while (read(job->signals, &info, sizeof info) == sizeof info) {
        int number = (int)info.ssi_signo;
        /* Of several SIGCHLDs the kernel keeps the first, whereas wait() goes by age. */
        if (number == SIGCHLD)
            reap(job, (pid_t)info.ssi_pid);
        else if (number == SIGTSTP)
            job->deadline += tree_suspend(job->ranks.pids, job->ranks.started);
        else if (signals_ends_job(number))
            on_ending_signal(job, number);
        else
            ranks_signal(&job->ranks, number);
    }
}

static void check_output(supervisor *job)
{
    const char *name;
    int error = output_error(&name);
    if (!error || job->told_of_output)
        return;
    job->told_of_output = true;
    supervise_fail(job, error == EPIPE ? STATUS_SIGNAL + SIGPIPE : STATUS_FAILED,
                   "cannot write to %s: %s", name, strerror(error));
}

static void check_slicing(supervisor *job)
{
    if (job->told_of_slicing || !job->service.page || !atomic_load(&job->service.page->time_sliced))
        return;
    job->told_of_slicing = true;
    output_say("note: processes share a GPU without MPS, so they take turns, and each hand-off "
               "costs milliseconds; use `weft run --mps`, or make the ranks threads");
}

static void handle_events(supervisor *job, uint64_t deadline)
{
    struct pollfd events[] = {
        {.fd = job->signals, .events = POLLIN},
        {.fd = job->service.listener, .events = POLLIN},
        {.fd = output_news(), .events = POLLIN},
        {.fd = job->hosts.events, .events = POLLIN},
    };
    poll(events, sizeof events / sizeof *events,
         wf_milliseconds_until(deadline, TICK_MILLISECONDS));
    if (events[0].revents)
        read_signals(job);
    if (events[1].revents && service_answer(&job->service) != WEFT_OK) {
        supervise_fail(job, STATUS_FAILED, "cannot answer a rank: %s", weft_last_error());
        wf_close(&job->service.listener);
    }
    if (events[2].revents)
        check_output(job);
    check_hosts(job);
    check_slicing(job);
}

void supervise_give_up(supervisor *job)
{
    char reason[WF_MESSAGE_BYTES];
    snprintf(reason, sizeof reason, "%s", weft_last_error());
    if (job->signals >= 0)
        read_signals(job);
    fail_with(job, STATUS_FAILED, SIGTERM, false, reason);
}

void supervise_processes(supervisor *job)
{
    /* A signal may have come during set-up, and a wait there may have used up a SIGCHLD. */
    read_signals(job);
    reap(job, 0);
    while (job->stage != STAGE_OVER && (job->ranks.running || !tree_is_empty())) {
        if (!job->ranks.running)
            begin_end(job, SIGTERM, "all ranks have ended", LINGER);
        if (job->stage != STAGE_RUNNING && wf_clock() >= job->deadline)
            next_stage(job);
        if (job->stage == STAGE_KILLED)
            signal_all(job, SIGKILL);
        handle_events(job, job->stage == STAGE_RUNNING ? UINT64_MAX : job->deadline);
    }
    job->stage = STAGE_OVER;
    check_slicing(job);
}

void supervise_leftovers(supervisor *job)
{
    job->stage = STAGE_ABORTED;
    job->signal = SIGTERM;
    job->deadline = wf_clock() + LINGER;
    supervise_processes(job);
}

void supervise_hosts(supervisor *job)
{
    uint64_t deadline = UINT64_MAX;
    check_hosts(job);
    while ((keeps_going(job) || !hosts_finish(&job->hosts)) && !job->drop_output &&
           wf_clock() < deadline) {
        if (job->status && deadline == UINT64_MAX)
            deadline = wf_clock() + 2 * job->grace + HOSTS_PATIENCE;
        handle_events(job, deadline);
    }
    hosts_close(&job->hosts);
}

void supervise_output(supervisor *job)
{
    /* A pager may take as long as it likes, unless the launcher has been told to end. */
    uint64_t deadline = UINT64_MAX;
    while (!output_finish() && !job->drop_output && wf_clock() < deadline) {
        if (job->received && deadline == UINT64_MAX)
            deadline = wf_clock() + (job->grace > OUTPUT_PATIENCE ? job->grace : OUTPUT_PATIENCE);
        handle_events(job, deadline);
    }
    check_output(job);
}
