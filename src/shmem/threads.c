/* What the program's threads are doing, by /proc. */
#include "inside.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TEXT_BYTES 128

/* From glibc 2.32. */
extern char __libc_single_threaded __attribute__((weak));

static const char *read_file(const char *task, const char *name, char text[TEXT_BYTES])
{
    char path[300];
    snprintf(path, sizeof path, "/proc/self/task/%s/%s", task, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t bytes = fd < 0 ? 0 : read(fd, text, TEXT_BYTES - 1);
    text[bytes > 0 ? bytes : 0] = 0;
    if (fd >= 0)
        close(fd);
    return text;
}

/* In a futex with no timeout, which only another thread ends. */
static bool is_parked(const char *task)
{
    char text[TEXT_BYTES], *next;
    if (strtol(read_file(task, "syscall", text), &next, 10) != SYS_futex)
        return false;
    for (int argument = 0; argument < 3; argument++)
        strtoull(next, &next, 16);
    return strtoull(next, NULL, 16) == 0;
}

/* The program's threads inherit its name, which may begin as Weft's do. */
static bool is_helper(const char *task)
{
    char text[TEXT_BYTES], leader[16], program[TEXT_BYTES];
    snprintf(leader, sizeof leader, "%d", (int)getpid());
    return strncmp(read_file(task, "comm", text), "weft-", 5) == 0 &&
           strcmp(text, read_file(leader, "comm", program)) != 0;
}

sh_census sh_count_threads(void)
{
    sh_census census = {0};
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        return (sh_census){INT32_MAX, INT32_MAX};
    for (const struct dirent *task; (task = readdir(tasks));) {
        char text[TEXT_BYTES];
        /* "ID (NAME) STATE ..." */
        if (task->d_name[0] == '.' || is_helper(task->d_name) ||
            strstr(read_file(task->d_name, "stat", text), ") Z "))
            continue;
        census.alive++;
        census.awake += !is_parked(task->d_name);
    }
    closedir(tasks);
    return census;
}

/* An emulator's threads are in /proc, and libc never forgets one that has ended. */
bool sh_is_only_thread(void)
{
    struct stat tasks;
    /* The folder has two links, and one for each thread. */
    return (&__libc_single_threaded && __libc_single_threaded) ||
           (stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 3);
}
