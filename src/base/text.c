#include "base/text.h"

#include "base/system.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void wf_append(char *text, size_t room, const char *format, ...)
{
    size_t used = strlen(text);
    va_list args;
    va_start(args, format);
    vsnprintf(text + used, room - used, format, args);
    va_end(args);
}

char *wf_read_text(char *text, size_t room, const char *format, ...)
{
    char path[PATH_MAX];
    va_list args;
    va_start(args, format);
    bool fits = vsnprintf(path, sizeof path, format, args) < PATH_MAX;
    va_end(args);
    int fd = fits ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t bytes = fd < 0 ? 0 : read(fd, text, room - 1);
    text[bytes > 0 ? bytes : 0] = 0;
    wf_close(&fd);
    return text;
}
