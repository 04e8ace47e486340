/* Commands that are programs of their own, so that `weft` needs no GPU code. */
#include "commands.h"
#include "common/installed.h"
#include "common/status.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int command_external(char **argv)
{
    const char *name = argv[0];
    char relative[64], path[PATH_MAX];
    snprintf(relative, sizeof relative, "../libexec/weft/weft-%s", name);
    if (!installed_path(relative, path))
        return STATUS_FAILED;
    argv[0] = path;
    execv(path, argv);
    int error = errno;
    fprintf(stderr, "weft %s: cannot run %s: %s; build and install all of Weft\n", name, path,
            strerror(error));
    return error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}
