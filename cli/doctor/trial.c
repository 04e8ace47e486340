#include "trial.h"

#include "../common/progress.h"

#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A process that is stuck in a driver may never end, even when killed. */
#define REAP_PATIENCE WF_SECOND

static struct outcome {
    _Atomic bool failed; /* whoever sets it writes the next two */
    weft_status status;
    char why[WF_MESSAGE_BYTES];
    const char *_Atomic step;
    _Atomic int finished; /* processes */
    char note[WF_MESSAGE_BYTES];
} * outcome;

static double limit;

typedef struct runner {
    pthread_t thread;
    trial_rank me;
    trial_body *body;
} runner;

weft_status trial_share(size_t bytes, void **base)
{
    *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return *base == MAP_FAILED ? wf_fail_errno("mmap") : WEFT_OK;
}

weft_status trial_open(double seconds)
{
    void *shared;
    WF_TRY(trial_share(sizeof *outcome, &shared));
    outcome = shared;
    limit = seconds;
    /* An inherited SIG_IGN would have the kernel discard the children's statuses. */
    signal(SIGCHLD, SIG_DFL);
    return WEFT_OK;
}

void trial_doing(const char *step)
{
    outcome->step = step;
}

void trial_fail(weft_status status)
{
    if (status == WEFT_OK || atomic_exchange(&outcome->failed, true))
        return;
    outcome->status = status;
    snprintf(outcome->why, sizeof outcome->why, "%s", weft_last_error());
}

void trial_note(const char *format, ...)
{
    char text[sizeof outcome->note];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    memcpy(outcome->note, text, strlen(text) + 1);
}

const char *trial_noted(void)
{
    return outcome->note;
}

static void *run_rank(void *argument)
{
    const runner *rank = argument;
    trial_fail(rank->body(&rank->me));
    return NULL;
}

static _Noreturn void run_process(runner first, int threads, pid_t doctor)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != doctor)
        _exit(1);
    /* Whatever a driver prints stays out of the report. */
    dup2(STDERR_FILENO, STDOUT_FILENO);
    runner runners[TRIAL_THREADS];
    int started = 1;
    for (; started < threads; started++) {
        runners[started] = first;
        runners[started].me.rank += started;
        int error = pthread_create(&runners[started].thread, NULL, run_rank, &runners[started]);
        if (error) {
            trial_fail(wf_fail_with("pthread_create", error));
            break;
        }
    }
    run_rank(&first);
    while (--started > 0)
        pthread_join(runners[started].thread, NULL);
    outcome->finished++;
    _exit(0);
}

/* Each child that has ended becomes 0. Sets `*odd` to a wait status other than 0. */
static bool reap(pid_t *children, int count, uint64_t patience, int *odd)
{
    for (uint64_t start = wf_clock();; wf_nap(WF_MILLISECOND)) {
        bool left = false;
        progress_tick();
        for (int i = 0; i < count; i++) {
            int status = 0;
            if (children[i] && waitpid(children[i], &status, WNOHANG) != 0)
                children[i] = 0;
            *odd = *odd ? *odd : status;
            left |= children[i] != 0;
        }
        if (!left || wf_clock() - start >= patience)
            return !left;
    }
}

/* A crash or a hang outranks a failure, which is often just another rank noticing it. */
static weft_status conclude(pid_t *children, int count)
{
    int odd = 0, killed = 0;
    bool ended = reap(children, count, (uint64_t)(limit * 1e9), &odd);
    for (int i = 0; i < count; i++)
        if (children[i])
            kill(children[i], SIGKILL);
    reap(children, count, REAP_PATIENCE, &killed);
    const char *step = outcome->step;
    if (WIFSIGNALED(odd))
        return wf_fail(WEFT_ABORTED, "the trial crashed (%s) while %s", strsignal(WTERMSIG(odd)),
                       step);
    if (!ended)
        return wf_fail(WEFT_TIMEOUT, "the trial hung for %g s while %s", limit, step);
    if (outcome->finished < count)
        return wf_fail(WEFT_ABORTED, "the trial crashed (exit status %d) while %s",
                       WEXITSTATUS(odd), step);
    return outcome->failed ? wf_fail(outcome->status, "%s", outcome->why) : WEFT_OK;
}

weft_status trial_run(int processes, int threads, trial_body *body, const void *argument)
{
    runner first = {
        .me = {.size = processes * threads, .patience = limit * 2 / 3, .argument = argument},
        .body = body};
    WF_TRY(weft_id_make(&first.me.id));
    pid_t doctor = getpid(), *children = calloc((size_t)processes, sizeof *children);
    if (!children)
        return wf_no_memory();
    outcome->failed = false;
    outcome->finished = 0;
    outcome->step = "starting";
    fflush(stdout);
    int started = 0;
    for (; started < processes; started++, first.me.rank += threads) {
        children[started] = fork();
        if (children[started] == 0)
            run_process(first, threads, doctor);
        if (children[started] < 0) {
            trial_fail(wf_fail_errno("fork"));
            break;
        }
    }
    weft_status status = conclude(children, started);
    free(children);
    return status;
}
