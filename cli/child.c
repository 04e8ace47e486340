#include "child.h"

#include "common/status.h"
#include "signals.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static struct rlimit inherited_files;

weft_status child_fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return wf_fail_errno("opening /dev/null");
    return WEFT_OK;
}

weft_status child_reserve_files(size_t count)
{
    if (getrlimit(RLIMIT_NOFILE, &inherited_files) != 0)
        return wf_fail_errno("getrlimit");
    struct rlimit most = {inherited_files.rlim_max, inherited_files.rlim_max};
    rlim_t limit = setrlimit(RLIMIT_NOFILE, &most) == 0 ? most.rlim_cur : inherited_files.rlim_cur;
    if (limit < count)
        return wf_fail(
            WEFT_NO_MEMORY,
            "this many ranks need %zu open files, and the limit is %zu; raise `ulimit -Hn`", count,
            (size_t)limit);
    return WEFT_OK;
}

/* Outside the foreground group, a read of the controlling terminal would stop the child. A read of
 * any other terminal just works. */
static void leave_terminal(void)
{
    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (terminal >= 0)
        ioctl(terminal, TIOCNOTTY);
    wf_close(&terminal);
}

pid_t child_fork(int death_signal)
{
    pid_t launcher = getpid();
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    /* Not setsid(): each session is scheduled as a group, so ranks could not yield to each other.
     */
    setpgid(0, 0);
    leave_terminal();
    signals_give_back();
    prctl(PR_SET_PDEATHSIG, death_signal);
    if (getppid() != launcher)
        _exit(STATUS_FAILED);
    return 0;
}

static bool redirect(const int stdio[3])
{
    for (int target = 0; target < 3; target++) {
        int source = stdio[target] < 0 ? open("/dev/null", O_RDWR | O_CLOEXEC) : stdio[target];
        if (source < 0 || dup2(source, target) < 0)
            return false;
    }
    return true;
}

static _Noreturn void become(char *const *argv, const int stdio[3], int report)
{
    if (redirect(stdio)) {
        setrlimit(RLIMIT_NOFILE, &inherited_files);
        execvp(argv[0], argv);
    }
    int error = errno;
    _exit(write(report, &error, sizeof error) < 0 ? STATUS_FAILED : STATUS_CANNOT_RUN);
}

int child_start(char *const *argv, const int stdio[3], int death_signal, pid_t *pid)
{
    /* A successful exec closes this pipe with nothing in it. */
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0)
        return errno;
    pid_t child = child_fork(death_signal);
    if (child == 0)
        become(argv, stdio, report[1]);
    int error = child < 0 ? errno : 0;
    close(report[1]);
    if (child > 0 && read(report[0], &error, sizeof error) > 0)
        waitpid(child, NULL, 0);
    close(report[0]);
    if (!error)
        *pid = child;
    return error;
}

bool child_finish(pid_t pid, uint64_t deadline, bool (*give_up)(void), int *status)
{
    while (waitpid(pid, status, WNOHANG) != pid) {
        if (wf_clock() >= deadline || give_up()) {
            /* Not waited for: a process that is stuck in a driver may never end. */
            kill(pid, SIGKILL);
            return false;
        }
        signals_await_child(deadline);
    }
    return true;
}
