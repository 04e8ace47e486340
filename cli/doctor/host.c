#include "host.h"

#include "trial.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

host_facts *host;

const char *const host_variables[] = {"WEFT_TIMEOUT",
                                      "WEFT_SILENCE",
                                      "WEFT_LOG",
                                      "WEFT_ROUTE",
                                      "WEFT_NETWORK",
                                      "WEFT_NIC",
                                      "FI_PROVIDER",
                                      "WEFT_DISABLE",
                                      "WEFT_CHECK",
                                      "WEFT_TRACE",
                                      "CUDA_VISIBLE_DEVICES",
                                      "CUDA_DEVICE_ORDER",
                                      "CUDA_DEVICE_MAX_CONNECTIONS",
                                      "CUDA_LAUNCH_BLOCKING",
                                      "CUDA_MODULE_LOADING",
                                      "CUDA_MPS_PIPE_DIRECTORY",
                                      "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE",
                                      "NVIDIA_VISIBLE_DEVICES",
                                      "NVIDIA_IMEX_CHANNELS",
                                      "HIP_PLATFORM",
                                      "HIP_VISIBLE_DEVICES",
                                      "ROCR_VISIBLE_DEVICES",
                                      "GPU_MAX_HW_QUEUES",
                                      "HSA_FORCE_FINE_GRAIN_PCIE",
                                      "HSA_ENABLE_IPC_MODE_LEGACY",
                                      NULL};

weft_status host_open(void)
{
    void *shared;
    WF_TRY(trial_share(sizeof *host, &shared));
    host = shared;
    return WEFT_OK;
}

/* From the first line of the file that begins with `key`: what follows its blanks and colons. */
static bool read_field(const char *path, const char *key, char *value, size_t bytes)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char line[256];
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, key, strlen(key)) == 0;
    fclose(file);
    if (!found)
        return false;
    const char *start = line + strlen(key);
    start += strspn(start, " \t:");
    snprintf(value, bytes, "%.*s", (int)strcspn(start, "\n"), start);
    return true;
}

/* The driver's version is the first word with only digits and dots, after a name that varies. */
static void read_driver(char *version, size_t bytes)
{
    char line[256], *rest;
    if (!read_field("/proc/driver/nvidia/version", "NVRM version", line, sizeof line))
        return;
    const char *word = strtok_r(line, " ", &rest);
    while (word && word[strspn(word, "0123456789.")])
        word = strtok_r(NULL, " ", &rest);
    snprintf(version, bytes, "%s", word ? word : "");
}

host_system host_describe(void)
{
    host_system system = {.cpu = "unknown"};
    struct utsname names;
    if (uname(&names) == 0)
        snprintf(system.kernel, sizeof system.kernel, "%s %s %s", names.sysname, names.release,
                 names.machine);
    confstr(_CS_GNU_LIBC_VERSION, system.libc, sizeof system.libc);
    /* As x86-64, Arm and POWER have it. */
    static const char *const keys[] = {"model name", "CPU part", "cpu\t"};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        if (read_field("/proc/cpuinfo", keys[i], system.cpu, sizeof system.cpu))
            break;
    read_driver(system.driver, sizeof system.driver);
    cpu_set_t cores;
    system.cores = sched_getaffinity(0, sizeof cores, &cores) == 0
                       ? CPU_COUNT(&cores)
                       : (int)sysconf(_SC_NPROCESSORS_ONLN);
    return system;
}

int host_count_model(int ordinal)
{
    int count = 0;
    for (int i = 0; i < host->usable_count; i++) {
        if (strcmp(host->gpu[host->usable[i]].name, host->gpu[ordinal].name) != 0)
            continue;
        if (host->usable[i] < ordinal)
            return 0;
        count++;
    }
    return count;
}

bool host_has_program(const char *name)
{
    for (const char *next = getenv("PATH"); next; next = *next ? next + 1 : NULL) {
        char path[PATH_MAX];
        int length = (int)strcspn(next, ":");
        snprintf(path, sizeof path, "%.*s%s%s", length, next, length ? "/" : "", name);
        if (access(path, X_OK) == 0)
            return true;
        next += length;
    }
    return false;
}
