#include "ranks.h"

#include "child.h"
#include "common/status.h"
#include "output.h"
#include "tree.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static weft_status prepare(int first, int rank, const gpu_list *gpus, int stdio[3])
{
    char text[16];
    snprintf(text, sizeof text, "%d", first + rank);
    if (setenv("WEFT_RANK", text, 1) != 0)
        return wf_no_memory();
    WF_TRY(gpus_export(gpus, rank));
    return output_connect(rank, &stdio[1], &stdio[2]);
}

static int start(int rank, char *const *program, const int stdio[3], pid_t *pid)
{
    int error = child_start(program, stdio, SIGKILL, pid);
    if (!error)
        return 0;
    if (error == EAGAIN || wf_is_shortage(error)) {
        wf_say("cannot start rank %d: %s; use fewer ranks, or raise `ulimit -%c`", rank,
               strerror(error), error == EMFILE ? 'n' : 'u');
        return STATUS_FAILED;
    }
    wf_say("cannot run '%.200s': %s", program[0], strerror(error));
    return error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}

int ranks_start_next(rank_set *ranks, char *const *program, const gpu_list *gpus)
{
    int rank = ranks->started, status = STATUS_FAILED;
    int stdio[3] = {ranks->first + rank == 0 ? STDIN_FILENO : -1, -1, -1};
    if (prepare(ranks->first, rank, gpus, stdio) == WEFT_OK)
        status = start(ranks->first + rank, program, stdio, &ranks->pids[rank]);
    wf_close(&stdio[1]);
    wf_close(&stdio[2]);
    if (status == 0) {
        ranks->started++;
        ranks->running++;
    }
    return status;
}

static int rank_of(const rank_set *ranks, pid_t pid)
{
    for (int rank = 0; rank < ranks->started; rank++)
        if (ranks->pids[rank] == pid)
            return rank;
    return -1;
}

bool ranks_is_kill(int signal)
{
    return signal && signal != SIGABRT;
}

void ranks_blame_dying(const rank_set *ranks, rank_failure *failure)
{
    for (int rank = 0; rank < ranks->started && !ranks_is_kill(failure->signal); rank++) {
        int signal = ranks->pids[rank] ? tree_fatal_signal(ranks->pids[rank]) : 0;
        if (ranks_is_kill(signal))
            *failure = (rank_failure){.rank = ranks->first + rank, .signal = signal};
    }
}

bool ranks_reap(rank_set *ranks, wf_job *page, pid_t first, rank_failure *failure)
{
    bool failed = false;
    int status;
    pid_t pid = first > 0 ? tree_reap(first, &status) : 0;
    for (; pid || (pid = tree_reap(-1, &status)); pid = 0) {
        int rank = rank_of(ranks, pid);
        if (rank < 0)
            continue;
        ranks->pids[rank] = 0;
        ranks->running--;
        rank += ranks->first;
        if (status != 0)
            ranks->failures[ranks->failed++] = WIFSIGNALED(status)
                                                   ? (rank_failure){rank, WTERMSIG(status), 0}
                                                   : (rank_failure){rank, 0, WEXITSTATUS(status)};
        if (status != 0 && failure && !failed) {
            *failure = ranks->failures[ranks->failed - 1];
            ranks_blame_dying(ranks, failure);
        }
        failed |= status != 0;
        atomic_store(&page->exited[rank], 1);
    }
    return failed;
}

void ranks_blame_mourned(rank_set *ranks, wf_job *page, rank_failure *failure)
{
    int64_t cause = (int64_t)page->mourned - 1, here = cause - ranks->first;
    if (ranks_is_kill(failure->signal) || here < 0 || here >= ranks->started)
        return;
    for (uint64_t start = wf_clock(); ranks->pids[here] && wf_clock() - start < WF_SECOND;) {
        wf_nap(WF_MILLISECOND);
        ranks_reap(ranks, page, 0, NULL);
    }
    for (int i = 0; i < ranks->failed; i++)
        if (ranks->failures[i].rank == cause)
            *failure = ranks->failures[i];
}

void ranks_signal(const rank_set *ranks, int number)
{
    for (int rank = 0; rank < ranks->started; rank++)
        if (ranks->pids[rank])
            kill(ranks->pids[rank], number);
}
