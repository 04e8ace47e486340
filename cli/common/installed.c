#include "installed.h"

#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

bool installed_path(const char *relative, char path[PATH_MAX])
{
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) > 0 &&
        snprintf(path, PATH_MAX, "%s/%s", dirname(self), relative) < PATH_MAX)
        return true;
    fputs("weft: cannot find where it is installed; is /proc mounted?\n", stderr);
    return false;
}
