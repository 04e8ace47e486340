/* Makes processes of this host pass for several hosts, by showing each a boot id of its own. */
#include "harness.h"

#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int host;

void test_move_to_host(int number)
{
    host = number;
}

int __real_open(const char *path, int flags, ...);
int __wrap_open(const char *path, int flags, ...);

int __wrap_open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    int ends[2];
    if (!host || strcmp(path, "/proc/sys/kernel/random/boot_id") != 0 || pipe(ends) != 0)
        return __real_open(path, flags, mode);
    CHECK(write(ends[1], &(char){(char)('A' + host)}, 1) == 1);
    close(ends[1]);
    return ends[0];
}
