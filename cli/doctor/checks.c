#include "checks.h"

#include "host.h"
#include "probes.h"
#include "trial.h"

#include <stdio.h>
#include <string.h>

typedef struct check {
    const char *key, *name;
    weft_status (*probe)(void);
    check_id needs;
    const char *instead;
    const char *fix; /* where neither the message nor `remedies` has one */
} check;

#define NO_DOMAIN "only teams across hosts need them; for those, use an NVLink domain with IMEX"
#define NO_SWITCH "use GPUs on an NVSwitch, with nvidia-fabricmanager running"

static const check checks[CHECKS] = {
    [CHECK_VARIABLES] = {"variables", "variables", probe_variables, CHECK_NOTHING,
                         "every call that joins a team fails with this message",
                         "correct or unset it"},
    [CHECK_DRIVER] = {"driver", "driver", probe_driver, CHECK_NOTHING,
                      "ranks run on the CPU, with windows in host memory",
                      "see what `nvidia-smi` says; the library must match the kernel module"},
    [CHECK_GPUS] = {"gpus", "GPUs", probe_gpus, CHECK_DRIVER,
                    "ranks run on the GPUs that work, or on the CPU",
                    "see what `nvidia-smi` says; CUDA_VISIBLE_DEVICES can hide a bad GPU"},
    [CHECK_KERNELS] = {"kernels", "Weft's kernels", probe_kernels, CHECK_GPUS,
                       "windows and your own kernels work; weft_host_* calls on GPU handles fail",
                       "update the driver, or build Weft with a CUDA toolkit that it supports"},
    [CHECK_VIRTUAL_MEMORY] = {"virtual_memory", "virtual memory", probe_virtual_memory, CHECK_GPUS,
                              "windows in GPU memory fail; those that ask for pinned memory work",
                              "update the driver; on a virtual GPU, enable unified memory"},
    [CHECK_PEER_ACCESS] = {"peer_access", "peer access", probe_peer_access, CHECK_VIRTUAL_MEMORY,
                           "a team on GPUs that are not peers keeps its windows in pinned host "
                           "memory",
                           "choose GPUs that `nvidia-smi topo -p2p w` shows as OK; on PCIe, check "
                           "ACS and the IOMMU"},
    [CHECK_DESCRIPTORS] = {"descriptors", "descriptors", probe_descriptors, CHECK_NOTHING,
                           "windows between processes fail; those between threads need none",
                           "let the sandbox allow memfd_create and Unix sockets; processes that "
                           "share a GPU need its default compute mode"},
    [CHECK_FABRIC] = {"fabric", "fabric handles", probe_fabric, CHECK_VIRTUAL_MEMORY,
                      "processes share memory by descriptors, within one host", NO_DOMAIN},
    [CHECK_MULTICAST] = {"multicast", "multicast", probe_multicast, CHECK_VIRTUAL_MEMORY,
                         "multicast calls and barriers run in software", NO_SWITCH},
    [CHECK_GDRCOPY] = {"gdrcopy", "GDRCopy", probe_gdrcopy, CHECK_GPUS,
                       "buffers are in pinned host memory",
                       "install GDRCopy 2.0 or later, and load its gdrdrv module"},
    [CHECK_MPS] = {"mps", "MPS", probe_mps, CHECK_GPUS,
                   "processes that share a GPU take turns, at milliseconds a hand-off",
                   "use `weft run --mps`"},
    [CHECK_LIBFABRIC] = {"libfabric", "libfabric", probe_libfabric, CHECK_NOTHING,
                         "windows work where all ranks can map them, as on one host",
                         "run it with FI_LOG_LEVEL=warn, to hear libfabric's side"},
    [CHECK_RDMA] = {"rdma", "RDMA", probe_rdma, CHECK_LIBFABRIC,
                    "hosts talk over tcp, and GPU memory passes through pinned buffers",
                    "if there is a NIC, see what `fi_info` says; WEFT_NETWORK=tcp does without"},
    [CHECK_MLX5] = {"mlx5", "mlx5", probe_mlx5, CHECK_NOTHING,
                    "teams that prefer this route take the proxy, and those that require it fail",
                    "it needs a ConnectX-5 or later; see what `ibv_devinfo` says, and WEFT_NIC"},
    [CHECK_PMIX] = {"pmix", "PMIx", probe_pmix, CHECK_NOTHING,
                    "teams form under `weft run` and torchrun, and by <weft/mpi.h>",
                    "for mpirun and srun, install PMIx or put it in LD_LIBRARY_PATH"},
    [CHECK_LOCKED_MEMORY] = {"locked_memory", "locked memory", probe_locked_memory, CHECK_NOTHING,
                             "Weft pins memory through the GPU driver, which is not held to this "
                             "limit; RDMA is",
                             "`ulimit -l unlimited`, or for a container `--ulimit memlock=-1`"},
    [CHECK_OPEN_FILES] = {"open_files", "open files", probe_open_files, CHECK_NOTHING,
                          "a window takes two for each rank in another process, and fails if they "
                          "run out",
                          "raise `ulimit -n` to 1024 or more"},
};

/* The fixes that differ on AMD GPUs. */
static const char *const amd_fixes[CHECKS] = {
    [CHECK_DRIVER] =
        "see what `rocminfo` says; this user must be able to open /dev/kfd and /dev/dri",
    [CHECK_GPUS] = "see what `rocminfo` says; HIP_VISIBLE_DEVICES can hide a bad GPU",
    [CHECK_KERNELS] = "build Weft with the hipcc of this host's ROCm",
    [CHECK_VIRTUAL_MEMORY] = "set HSA_FORCE_FINE_GRAIN_PCIE=1",
    [CHECK_PEER_ACCESS] = "choose GPUs that `rocm-smi --showtopotype` shows as XGMI",
    [CHECK_DESCRIPTORS] = "let the sandbox allow memfd_create and Unix sockets",
};

#define SICK_DRIVER                                                                               \
    "look for Xid errors, or amdgpu's, in `dmesg`, and reset the GPU; if there are none, report " \
    "the output of "                                                                              \
    "`weft doctor --test`"

/* For messages that end in no remedy. The first that matches counts. */
static const struct {
    const char *sign, *fix;
} remedies[] = {
    {"the trial hung", "if the host is just slow, raise --timeout; else " SICK_DRIVER},
    {"the trial crashed", SICK_DRIVER},
    {"wrong data", SICK_DRIVER},
    {"first failure", SICK_DRIVER},
    {"WEFT_DISABLE names", "take it out of WEFT_DISABLE"},
    {"Weft needs 7", "use a later GPU; CUDA_VISIBLE_DEVICES can hide this one"},
    {"without nvcc", "build Weft again, with nvcc in PATH"},
    {"without hipcc", "build Weft again, with hipcc in PATH"},
    {"has no fabric handles", NO_DOMAIN},
    {"has no multicast; that", NO_SWITCH},
    {"slots may be used up", "end other jobs that use the switch, or run them with "
                             "NCCL_NVLS_ENABLE=0 or WEFT_DISABLE=multicast"},
};

static finding findings[CHECKS];

/* Drops the call and the rank that the library names, which mean nothing to the user. */
static const char *without_origin(const char *message)
{
    for (;;) {
        size_t length = strncmp(message, "rank ", 5) == 0
                            ? 5 + strspn(message + 5, "0123456789")
                            : strspn(message, "abcdefghijklmnopqrstuvwxyz_");
        if (strncmp(message + length, ": ", 2) != 0)
            return message;
        message += length + 2;
    }
}

/* A remedy at the end of the message is cut off it. */
static const char *find_fix(const check *failed, char *message)
{
    /* These blame the GPU. */
    bool of_network = failed >= &checks[CHECK_LIBFABRIC] && failed <= &checks[CHECK_PMIX];
    for (size_t i = 0; i < sizeof remedies / sizeof *remedies && !of_network; i++)
        if (strstr(message, remedies[i].sign))
            return remedies[i].fix;
    char *last = NULL;
    for (char *next = message; (next = strstr(next, "; ")); next++)
        last = next;
    if (!last)
        return host->amd && amd_fixes[failed - checks] ? amd_fixes[failed - checks] : failed->fix;
    *last = 0;
    return last + 2;
}

/* The library falls back from a refusal, but cannot from a hang, a crash or wrong data. */
static const char *find_instead(check_id id, weft_status status)
{
    /* A NIC that opens is used. */
    bool used = id == CHECK_RDMA && status != WEFT_UNSUPPORTED &&
                !strstr(weft_last_error(), "does not open");
    if (status != WEFT_TIMEOUT && status != WEFT_ABORTED && status != WEFT_MISMATCH && !used)
        return checks[id].instead;
    return id == CHECK_FABRIC || id == CHECK_MULTICAST || id == CHECK_GDRCOPY
               ? "nothing: a program may fail alike, unless WEFT_DISABLE turns this off"
               : "nothing: a program that uses this may fail alike";
}

bool check_allows(check_id id, finding *found)
{
    if (id == CHECK_NOTHING || findings[id].usable)
        return true;
    const finding *needed = &findings[id];
    found->verdict = VERDICT_UNTRIED;
    if (needed->verdict == VERDICT_UNTRIED)
        memcpy(found->text, needed->text, sizeof found->text);
    else
        snprintf(found->text, sizeof found->text, "see %s", needed->name);
    return false;
}

finding check_none_broken(void)
{
    finding found = {.key = "checks", .name = "the lines above"};
    for (int id = 0; id < CHECKS; id++) {
        if (!findings[id].broken)
            continue;
        size_t length = strlen(found.text);
        snprintf(found.text + length, sizeof found.text - length, "%s %s", length ? "," : "see",
                 findings[id].name);
        found.verdict = VERDICT_NO;
    }
    if (found.verdict == VERDICT_YES)
        snprintf(found.text, sizeof found.text, "whatever does not work is absent, not broken");
    return found;
}

const char *check_name(check_id id)
{
    return host->amd && id == CHECK_VIRTUAL_MEMORY ? "GPU memory" : checks[id].name;
}

const finding *check_run(check_id id)
{
    const check *own = &checks[id];
    finding *found = &findings[id];
    *found = (finding){.key = own->key, .name = check_name(id)};
    if (!check_allows(own->needs, found))
        return found;
    weft_status status = own->probe();
    snprintf(found->text, sizeof found->text, "%s",
             status == WEFT_OK ? trial_noted() : without_origin(weft_last_error()));
    /* One bad GPU does not spoil the others. */
    found->usable = id == CHECK_GPUS ? host->usable_count > 0 : status == WEFT_OK;
    if (status == WEFT_AGAIN) {
        found->verdict = VERDICT_UNTRIED;
    } else if (status != WEFT_OK) {
        found->verdict = VERDICT_NO;
        found->broken = status != WEFT_UNSUPPORTED && status != WEFT_NO_DRIVER;
        found->instead = find_instead(id, status);
        found->fix = find_fix(own, found->text);
    }
    return found;
}
