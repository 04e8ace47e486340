#include "base/process.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    FIELD_STATE = 3,
    FIELD_PARENT = 4,
    FIELD_GROUP = 5,
    FIELD_FLAGS = 9,
    FIELD_THREADS = 20,
    FIELD_START = 22,
    FIELD_STATUS = 52
};

#define FLAG_EXITING 4U

bool wf_process_read(pid_t pid, wf_process *process)
{
    char text[2048];
    *process = (wf_process){0};
    wf_read_text(text, sizeof text, "/proc/%d/stat", (int)pid);
    /* The name may hold spaces and parentheses. */
    char *at = strrchr(text, ')');
    if (!at || strlen(at) < sizeof ") S")
        return false;
    bool zombie = at[2] == 'Z' || at[2] == 'X';
    at += strlen(") S");
    uint64_t fields[FIELD_STATUS + 1] = {0};
    for (int i = FIELD_STATE + 1; i <= FIELD_STATUS; i++)
        fields[i] = strtoull(at, &at, 10);
    bool exiting = fields[FIELD_FLAGS] & FLAG_EXITING;
    *process = (wf_process){.parent = (pid_t)fields[FIELD_PARENT],
                            .group = (pid_t)fields[FIELD_GROUP],
                            .start = fields[FIELD_START],
                            .status = exiting ? (int)fields[FIELD_STATUS] : 0,
                            .ending = exiting && (!zombie || fields[FIELD_THREADS] > 1)};
    return true;
}
