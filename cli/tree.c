#include "tree.h"

#include "base/process.h"
#include "signals.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct process {
    pid_t pid, parent, group;
    uint64_t start;
    int status;
    bool in_job;
} process;

typedef struct census {
    process *all;
    size_t count;
} census;

static pid_t *spared;
static size_t spared_count;
/* False if /proc is missing, or shows another namespace, whose ids mean other processes here. */
static bool have_proc;

static bool read_process(pid_t pid, process *result)
{
    wf_process seen;
    if (!have_proc || !wf_process_read(pid, &seen))
        return false;
    *result = (process){.pid = pid,
                        .parent = seen.parent,
                        .group = seen.group,
                        .start = seen.start,
                        .status = seen.status};
    return true;
}

static int by_pid(const void *a, const void *b)
{
    return ((const process *)a)->pid - ((const process *)b)->pid;
}

static void mark_job(census *found)
{
    pid_t launcher = getpid();
    qsort(found->all, found->count, sizeof(process), by_pid);
    /* Ids wrap around, so a child may come before its parent. */
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = 0; i < found->count; i++) {
            process *each = &found->all[i], key = {.pid = each->parent};
            const process *parent = bsearch(&key, found->all, found->count, sizeof key, by_pid);
            bool belongs = each->parent == launcher
                               ? !tree_is_spared(each->pid)
                               : parent && parent->in_job && parent->start <= each->start;
            grew |= belongs && !each->in_job;
            each->in_job = belongs;
        }
    }
}

/* Lists the host's processes. The caller frees `all`. */
static census take_census(void)
{
    census found = {0};
    size_t room = 0;
    DIR *directory = opendir("/proc");
    if (!directory)
        return found;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        process each;
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0 || !read_process(pid, &each))
            continue;
        if (found.count == room) {
            room = 2 * room + 256;
            process *larger = realloc(found.all, room * sizeof each);
            if (!larger)
                break;
            found.all = larger;
        }
        found.all[found.count++] = each;
    }
    closedir(directory);
    if (found.count)
        mark_job(&found);
    return found;
}

static bool has_children(void)
{
    siginfo_t info;
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

weft_status tree_open(void)
{
    char self[32] = "";
    have_proc =
        readlink("/proc/self", self, sizeof self - 1) > 0 && strtol(self, NULL, 10) == getpid();
    /* qemu-user does not know this call. A job still runs there, but loses sight of its orphans. */
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 && errno != EINVAL)
        return wf_fail_errno("prctl");
    if (!has_children())
        return WEFT_OK;
    weft_status status = WEFT_OK;
    census found = take_census();
    for (size_t i = 0; i < found.count && status == WEFT_OK; i++)
        if (found.all[i].parent == getpid())
            status = tree_spare(found.all[i].pid);
    free(found.all);
    return status;
}

void tree_close(void)
{
    free(spared);
    spared = NULL;
    spared_count = 0;
}

weft_status tree_spare(pid_t child)
{
    pid_t *larger = realloc(spared, (spared_count + 1) * sizeof child);
    if (!larger)
        return wf_no_memory();
    spared = larger;
    spared[spared_count++] = child;
    return WEFT_OK;
}

void tree_reclaim(pid_t child)
{
    for (size_t i = 0; i < spared_count; i++)
        if (spared[i] == child)
            spared[i] = spared[--spared_count];
}

bool tree_is_spared(pid_t child)
{
    for (size_t i = 0; i < spared_count; i++)
        if (spared[i] == child)
            return true;
    return false;
}

pid_t tree_reap(pid_t child, int *status)
{
    pid_t ended = waitpid(child, status, WNOHANG);
    if (ended <= 0)
        return 0;
    tree_reclaim(ended);
    return ended;
}

bool tree_is_empty(void)
{
    if (!spared_count)
        return !has_children();
    bool empty = true;
    census found = take_census();
    for (size_t i = 0; i < found.count; i++)
        empty &= !found.all[i].in_job;
    free(found.all);
    return empty;
}

static bool is_among(pid_t pid, const pid_t *pids, int count)
{
    for (int i = 0; i < count; i++)
        if (pids[i] == pid)
            return true;
    return false;
}

void tree_signal(int number, const pid_t *leaders, int count)
{
    /* First, so that it does not include what the signal's handlers start. */
    census found = take_census();
    for (int i = 0; i < count; i++)
        if (leaders[i] > 0)
            kill(-leaders[i], number);
    for (size_t i = 0; i < found.count; i++) {
        const process *then = &found.all[i];
        process now;
        /* A census takes a while: check that the id has not passed to another process. */
        if (then->in_job && !is_among(then->group, leaders, count) &&
            read_process(then->pid, &now) && now.start == then->start)
            kill(then->pid, number);
    }
    free(found.all);
}

uint64_t tree_suspend(const pid_t *leaders, int count)
{
    uint64_t start = wf_clock();
    tree_signal(SIGTSTP, leaders, count);
    signals_suffer(SIGTSTP);
    tree_signal(SIGCONT, leaders, count);
    return wf_clock() - start;
}

int tree_fatal_signal(pid_t child)
{
    process found;
    return read_process(child, &found) && WIFSIGNALED(found.status) ? WTERMSIG(found.status) : 0;
}
