/* Commands that are programs of their own, so that `weft` needs no GPU code. */
#include "commands.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define RELATIVE_BYTES 64

int command_helper(char **argv)
{
    const char *name = argv[0];
    char path[PATH_MAX + RELATIVE_BYTES] = "";
    char *slash = readlink("/proc/self/exe", path, PATH_MAX) > 0 ? strrchr(path, '/') : NULL;
    if (!slash) {
        fprintf(stderr, "weft %s: cannot find where weft is installed; is /proc mounted?\n", name);
        return STATUS_FAILED;
    }
    snprintf(slash, RELATIVE_BYTES, "/../libexec/weft/weft-%s", name);
    argv[0] = path;
    execv(path, argv);
    int error = errno;
    fprintf(stderr, "weft %s: cannot run %s: %s; build and install all of Weft\n", name, path,
            strerror(error));
    return error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}
