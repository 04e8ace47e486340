#include "gpus.h"

#include "child.h"
#include "gpu/hip_library.h"
#include "output.h"
#include "signals.h"

#include <dlfcn.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define VARIABLE "CUDA_VISIBLE_DEVICES"
/* HIP obeys the other one too, unless this one is set. For both, it takes "" to mean all. */
#define HIP_VARIABLE "HIP_VISIBLE_DEVICES"
/* Waking a large host's GPUs takes many seconds. */
#define COUNT_PATIENCE (30 * WF_SECOND)

static gpu_list hip_gpus;

static bool is_index(const char *name)
{
    return *name && !name[strspn(name, "0123456789")];
}

static bool is_uuid(const char *name)
{
    return (strncmp(name, "GPU-", 4) == 0 || strncmp(name, "MIG-", 4) == 0) && name[4];
}

/* Like CUDA, keeps the entries before the first bad one. True if there is none. */
static bool split(const char *text, gpu_list *gpus)
{
    for (gpus->count = 0; gpus->count < MOST_GPUS; text++) {
        text += strspn(text, " ");
        size_t length = strcspn(text, ", ");
        char *name = gpus->names[gpus->count];
        snprintf(name, GPU_NAME_BYTES, "%.*s", (int)length, text);
        if (length >= GPU_NAME_BYTES || !(is_index(name) || is_uuid(name)))
            return false;
        gpus->count++;
        text += length;
        text += strspn(text, " ");
        if (*text != ',')
            return !*text;
    }
    return false;
}

weft_status gpus_check_list(const char *text)
{
    gpu_list gpus;
    if (!split(text, &gpus))
        return wf_fail(WEFT_INVALID, "--gpus `%.80s` is not `none` or a list of indices or UUIDs",
                       text);
    for (int i = 0; i < gpus.count; i++)
        for (int j = 0; j < i; j++)
            if (strcmp(gpus.names[i], gpus.names[j]) == 0)
                return wf_fail(WEFT_INVALID, "--gpus names %s twice", gpus.names[i]);
    return WEFT_OK;
}

static int ask(void *driver, const char *to_start, const char *to_count)
{
    if (!driver)
        return 0;
    int (*init)(unsigned), (*get_count)(int *), count = 0;
    *(void **)&init = dlsym(driver, to_start);
    *(void **)&get_count = dlsym(driver, to_count);
    if (!init || !get_count || init(0) != 0 || get_count(&count) != 0 || count < 0)
        return 0;
    return count < MOST_GPUS ? count : MOST_GPUS;
}

static int ask_driver(void)
{
    int count = wf_hip_is_asked_for()
                    ? 0
                    : ask(dlopen("libcuda.so.1", RTLD_LAZY), "cuInit", "cuDeviceGetCount");
    return count || !wf_hip_is_worth_loading()
               ? count
               : ask(wf_hip_open(0), "hipInit", "hipGetDeviceCount");
}

/* In a child: the driver may hang, and a process that has started it cannot fork a rank. */
static int count_gpus(void)
{
    int status;
    pid_t child = child_fork(SIGKILL);
    if (child == 0)
        _exit(ask_driver());
    if (child > 0 &&
        child_finish(child, wf_clock() + COUNT_PATIENCE, signals_end_pending, &status) &&
        WIFEXITED(status) && WEXITSTATUS(status) <= MOST_GPUS)
        return WEXITSTATUS(status);
    if (!signals_end_pending())
        output_say("the driver did not say how many GPUs there are, so all ranks get the "
                   "same ones; name them with --gpus");
    return 0;
}

static bool has_one_device_file(void)
{
    glob_t found = {0};
    bool one = glob("/dev/nvidia[0-9]*", GLOB_NOSORT, NULL, &found) == 0 && found.gl_pathc == 1;
    globfree(&found);
    return one;
}

static void number(gpu_list *gpus, int index)
{
    snprintf(gpus->names[index], GPU_NAME_BYTES, "%d", index);
}

weft_status gpus_find(const char *chosen, int ranks, gpu_list *gpus)
{
    if (chosen && (setenv(VARIABLE, chosen, 1) != 0 ||
                   (*chosen ? unsetenv(HIP_VARIABLE) : setenv(HIP_VARIABLE, "-1", 1)) != 0))
        return wf_no_memory();
    const char *for_hip = getenv(HIP_VARIABLE);
    split(for_hip ? for_hip : "", &hip_gpus);
    const char *visible = getenv(VARIABLE);
    if (visible) {
        split(visible, gpus);
        return WEFT_OK;
    }
    /* Starting the driver is slow, and with one rank or one GPU there is nothing to deal out. */
    gpus->count =
        ranks == 1 || (hip_gpus.count && wf_hip_is_worth_loading()) || has_one_device_file()
            ? 0
            : count_gpus();
    for (int i = 0; i < gpus->count; i++)
        number(gpus, i);
    return WEFT_OK;
}

void gpus_renumber(gpu_list *gpus)
{
    for (int i = 0; i < gpus->count; i++)
        if (is_index(gpus->names[i]))
            number(gpus, i);
}

static weft_status export_as(const char *variable, const gpu_list *gpus, int rank)
{
    if (!gpus->count)
        return WEFT_OK;
    char text[sizeof gpus->names], *end = text;
    for (int i = 0; i < gpus->count; i++) {
        if (i)
            *end++ = ',';
        end = stpcpy(end, gpus->names[(rank + i) % gpus->count]);
    }
    return setenv(variable, text, 1) == 0 ? WEFT_OK : wf_no_memory();
}

weft_status gpus_export(const gpu_list *gpus, int rank)
{
    WF_TRY(export_as(HIP_VARIABLE, &hip_gpus, rank));
    return export_as(VARIABLE, gpus, rank);
}
