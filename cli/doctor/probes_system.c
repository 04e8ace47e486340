/* The probes of the environment and of limits. */
#include "base/settings.h"
#include "probes.h"
#include "team/board.h"
#include "trial.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOCKED_MIB 64
#define OPEN_FILES 1024

/* The message of a bad variable begins with its name. */
static bool unset_culprit(void)
{
    char name[64];
    const char *message = weft_last_error();
    snprintf(name, sizeof name, "%.*s", (int)strcspn(message, "= "), message);
    return getenv(name) && unsetenv(name) == 0;
}

/* The library's message would show the value. */
static weft_status check_job(void)
{
    wf_job *job = NULL;
    weft_status status = wf_job_open(5 * WF_SECOND, &job);
    wf_job_close(job);
    /* The trials' teams are no part of a job. */
    unsetenv("WEFT_JOB");
    return status == WEFT_OK ? status
                             : wf_fail(status, "WEFT_JOB names no `weft run` that this can join");
}

weft_status probe_variables(void)
{
    char problems[WF_MESSAGE_BYTES] = "";
    uint64_t timeout;
    for (bool more = true; more;) {
        bool bad = wf_read_environment(&timeout) != WEFT_OK;
        if (!bad && check_job() == WEFT_OK)
            break;
        size_t length = strlen(problems);
        snprintf(problems + length, sizeof problems - length, "%s; ", weft_last_error());
        more = bad && unset_culprit();
    }
    if (*problems)
        return wf_fail(WEFT_INVALID, "%scorrect or unset it (the lines below do without)",
                       problems);
    const char *disabled = getenv("WEFT_DISABLE");
    if (disabled && *disabled)
        trial_note("WEFT_DISABLE turns off %s", disabled);
    else
        trial_note("all WEFT_* values are valid");
    return WEFT_OK;
}

static const char *limit_text(rlim_t limit, rlim_t unit, const char *suffix, char text[static 32])
{
    if (limit == RLIM_INFINITY)
        return "unlimited";
    snprintf(text, 32, "%llu%s", (unsigned long long)(limit / unit), suffix);
    return text;
}

static weft_status lock_memory(const trial_rank *me)
{
    (void)me;
    struct rlimit limit;
    char text[32];
    size_t bytes = (size_t)LOCKED_MIB << 20;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0)
        return wf_fail_errno("getrlimit");
    const char *allowed = limit_text(limit.rlim_cur, 1024, " KiB", text);
    trial_doing("locking memory");
    /* Read-only, so that no page has to be found; and not mlock(), which sanitizers fake. */
    void *base = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return wf_fail_errno("mmap");
    if (syscall(SYS_mlock, base, bytes) != 0)
        return wf_fail(WEFT_UNSUPPORTED, "cannot lock %d MiB: `ulimit -l` is %s", LOCKED_MIB,
                       allowed);
    trial_note("locked %d MiB; `ulimit -l` is %s%s", LOCKED_MIB, allowed,
               limit.rlim_cur < bytes ? ", which this user may exceed" : "");
    return WEFT_OK;
}

weft_status probe_locked_memory(void)
{
    return trial_run(1, 1, lock_memory, NULL);
}

static weft_status open_files(const trial_rank *me)
{
    (void)me;
    struct rlimit limit;
    char soft[32], hard[32];
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return wf_fail_errno("getrlimit");
    trial_doing("opening files");
    int held = 0;
    for (int fd; held < OPEN_FILES && (fd = open("/dev/null", O_RDONLY)) >= 0;)
        held = fd + 1;
    const char *now = limit_text(limit.rlim_cur, 1, "", soft);
    const char *most = limit_text(limit.rlim_max, 1, "", hard);
    if (held < OPEN_FILES)
        return wf_fail(WEFT_UNSUPPORTED, "cannot hold %d: `ulimit -n` is %s, `ulimit -Hn` %s",
                       OPEN_FILES, now, most);
    trial_note("held %d; `ulimit -n` is %s", OPEN_FILES, now);
    return WEFT_OK;
}

weft_status probe_open_files(void)
{
    return trial_run(1, 1, open_files, NULL);
}
