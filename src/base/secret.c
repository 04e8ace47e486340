#include "base/secret.h"

#include "base/mac.h"
#include "base/settings.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LEAST_BYTES 16
#define MOST_BYTES 1024
#define RECIPE "`(umask 077; head -c 24 /dev/urandom | base64 >~/.weft-secret)`"

/* No message shows any of the text. */
static weft_status digest(const char *source, const char *text, wf_name *secret)
{
    static const wf_name none;
    size_t length = strlen(text);
    if (length < LEAST_BYTES || length > MOST_BYTES)
        return wf_fail(WEFT_INVALID, "%.200s must hold a random text of %d to %d characters",
                       source, LEAST_BYTES, MOST_BYTES);
    *secret = wf_derive_text(&none, 'u', text);
    return WEFT_OK;
}

static weft_status read_file(const char *path, int fd, wf_name *secret)
{
    struct stat file;
    char text[MOST_BYTES + 3] = "";
    if (fstat(fd, &file) != 0 || read(fd, text, sizeof text - 1) < 0)
        return wf_fail_errno(path);
    if (file.st_mode & (S_IRWXG | S_IRWXO))
        return wf_fail(WEFT_INVALID, "%.200s is open to other users; make a new one, with mode 600",
                       path);
    /* As the shell's $(cat FILE) does, so that the file and the variable agree. */
    for (size_t length = strlen(text); length > 0 && text[length - 1] == '\n';)
        text[--length] = 0;
    return digest(path, text, secret);
}

weft_status wf_secret_read(wf_name *secret)
{
    const char *text = wf_variable("WEFT_SECRET"), *home = wf_variable("HOME");
    if (text)
        return digest("WEFT_SECRET", text, secret);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/.weft-secret", home ? home : "");
    if (!home || access(path, F_OK) != 0)
        return wf_fail(WEFT_AGAIN, "a job on several hosts needs a secret: give each the same "
                                   "WEFT_SECRET, or the same file from " RECIPE);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    weft_status status = fd < 0 ? wf_fail_errno(path) : read_file(path, fd, secret);
    wf_close(&fd);
    return status;
}
