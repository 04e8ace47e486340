/* Weft's programs find each other relative to themselves, so that an installation can be moved. */
#ifndef WF_CLI_INSTALLED_H
#define WF_CLI_INSTALLED_H

#include <limits.h>
#include <stdbool.h>

/* The path of a file, from the folder of this program. False after printing why there is none. */
bool installed_path(const char *relative, char path[PATH_MAX]);

#endif
