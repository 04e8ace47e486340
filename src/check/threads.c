/* What the program's threads are doing, by /proc. */
#include "check/inside.h"

#include "base/text.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

/* As in pthread_join, or at a mutex or a barrier: in a futex with no timeout. */
static bool is_parked(pid_t thread)
{
    char text[128], *next;
    wf_read_text(text, sizeof text, "/proc/self/task/%d/syscall", (int)thread);
    bool in_futex = strtol(text, &next, 10) == SYS_futex;
    unsigned long long argument = 1;
    for (int i = 0; in_futex && i < 4; i++)
        argument = strtoull(next, &next, 16);
    return argument == 0;
}

/* The program's threads inherit its name, which may begin as Weft's do. */
static bool is_helper(pid_t thread)
{
    char name[32], program[32];
    wf_read_text(name, sizeof name, "/proc/self/task/%d/comm", (int)thread);
    return strncmp(name, "weft-", 5) == 0 &&
           strcmp(name, wf_read_text(program, sizeof program, "/proc/self/comm")) != 0;
}

static bool is_waiter(const wf_checker *checker, pid_t thread)
{
    for (int rank = 0; rank < checker->size; rank++)
        WF_EACH_WAITER(waiter, checker, rank)
            if (waiter->thread == thread)
                return true;
    return false;
}

bool wf_process_is_stuck(const wf_checker *checker)
{
    int unexplained = 0;
    for (int rank = 0; rank < checker->size; rank++)
        unexplained -= wf_is_local(checker->team, rank) && wf_is_voting(checker, rank);
    DIR *tasks = checker->desks ? NULL : opendir("/proc/self/task");
    if (!tasks)
        return false;
    for (const struct dirent *task; (task = readdir(tasks));) {
        pid_t thread = (pid_t)strtol(task->d_name, NULL, 10);
        unexplained +=
            thread && !is_helper(thread) && !is_waiter(checker, thread) && !is_parked(thread);
    }
    closedir(tasks);
    return unexplained <= 0;
}
