/* The probes of the driver and the GPUs. */
#include "exchange.h"
#include "gpu/hip.h"
#include "gpu/hip_api.h"
#include "gpu/nvml.h"
#include "host.h"
#include "probes.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MPS_CONTROL "nvidia-cuda-mps-control"

/* The library's message for a driver that works, and has no GPU to show. */
static bool no_device(void)
{
    return strstr(weft_last_error(), "CUDA_ERROR_NO_DEVICE") != NULL;
}

/* Without a GPU, HIP may not even give its version. */
static weft_status note_hip(weft_status status)
{
    int version;
    WF_TRY(status);
    WF_TRY(WF_CU(DriverGetVersion, &version));
    trial_note("HIP %d.%d", version / HIP_MAJOR_STEP, version % HIP_MAJOR_STEP / HIP_MINOR_STEP);
    return WEFT_OK;
}

static weft_status start_driver(const trial_rank *me)
{
    (void)me;
    int version;
    trial_doing("starting the driver");
    weft_status status = wf_driver_start();
    host->amd = status == WEFT_OK
                    ? wf_cu.amd
                    : strstr(weft_last_error(), "HIP") && !strstr(weft_last_error(), "NVIDIA");
    if (host->amd)
        return note_hip(status);
    /* The library's remedy for this is for a program's author. */
    if (status != WEFT_OK && !dlopen("libcuda.so.1", RTLD_NOW))
        return wf_fail(status,
                       "%s; if the host has NVIDIA GPUs, install their driver, or pass them into "
                       "the container",
                       dlerror());
    if (status != WEFT_OK && !no_device())
        return status;
    WF_TRY(WF_CU(DriverGetVersion, &version));
    host_system system = host_describe();
    trial_note("%s%sCUDA %d.%d%s", system.driver, *system.driver ? ", " : "", version / 1000,
               version % 1000 / 10, wf_cu.recent ? "" : ", too old for multicast");
    return WEFT_OK;
}

weft_status probe_driver(void)
{
    return trial_run(1, 1, start_driver, NULL);
}

static weft_status copy_both_ways(wf_gpu *gpu, host_gpu *facts)
{
    exchange_data sent = exchange_pattern(1, gpu->device), got;
    uint64_t block;
    size_t unused;
    WF_TRY(WF_CU(MemGetInfo, &unused, &facts->bytes));
    WF_TRY(wf_gpu_take(gpu, sizeof sent, &block));
    WF_TRY(wf_gpu_write(gpu, block, &sent, sizeof sent));
    WF_TRY(wf_gpu_read(gpu, &got, block, sizeof got));
    return exchange_compare(&got, &sent, 0, "a copy");
}

static weft_status examine(int ordinal, host_gpu *facts)
{
    int device;
    WF_TRY(WF_CU(DeviceGet, &device, ordinal));
    WF_TRY(WF_CU(DeviceGetName, facts->name, sizeof facts->name - 1, device));
    WF_TRY(WF_CU(DeviceGetAttribute, &facts->major, CU_MAJOR, device));
    WF_TRY(WF_CU(DeviceGetAttribute, &facts->minor, CU_MINOR, device));
    WF_TRY(WF_CU(DeviceGetUuid, facts->uuid, device));
    snprintf(facts->architecture, sizeof facts->architecture, "sm_%d%d", facts->major,
             facts->minor);
    if (host->amd)
        WF_TRY(wf_hip_architecture(device, facts->architecture));
    wf_gpu *gpu;
    wf_scope scope;
    WF_TRY(wf_gpu_open(WEFT_GPU(ordinal), &gpu));
    if (host->amd)
        facts->hdp = gpu->hdp                           ? ", needs HDP flushes"
                     : wf_gpu_has(gpu, CU_NIC_ORDERING) ? ", needs no HDP flush"
                                                        : ", no HDP register and so no RDMA";
    weft_status status = wf_gpu_enter(gpu, &scope);
    if (status == WEFT_OK)
        status = copy_both_ways(gpu, facts);
    host->mps |= gpu->mps;
    wf_gpu_leave(&scope);
    wf_gpu_release(gpu);
    return status;
}

static weft_status examine_all(const trial_rank *me)
{
    (void)me;
    int count = 0;
    trial_doing("opening a GPU");
    weft_status status = wf_driver_start();
    if (status == WEFT_OK)
        WF_TRY(WF_CU(DeviceGetCount, &count));
    else if (!no_device())
        return status;
    if (count < 1 && getenv("CUDA_VISIBLE_DEVICES"))
        return wf_fail(WEFT_UNSUPPORTED, "the driver shows none, and CUDA_VISIBLE_DEVICES is set; "
                                         "unset it, or have it name a GPU");
    if (count < 1)
        return wf_fail(WEFT_UNSUPPORTED, "the driver shows none; see what `nvidia-smi` says, and "
                                         "in a container pass the GPUs in");
    for (int ordinal = 0; ordinal < count && ordinal < WF_MAX_GPUS; ordinal++) {
        host->gpus++;
        status = examine(ordinal, &host->gpu[ordinal]);
        host->gpu[ordinal].usable = status == WEFT_OK;
        if (status == WEFT_OK)
            host->usable[host->usable_count++] = ordinal;
        else if (status == WEFT_UNSUPPORTED)
            trial_fail(status);
        else
            trial_fail(wf_fail(status, "GPU %d: %s", ordinal, weft_last_error()));
    }
    return WEFT_OK;
}

weft_status probe_gpus(void)
{
    WF_TRY(trial_run(1, 1, examine_all, NULL));
    trial_note("%s", "");
    for (int ordinal = 0; ordinal < host->gpus; ordinal++) {
        const host_gpu *gpu = &host->gpu[ordinal];
        int count = host_count_model(ordinal);
        if (count)
            trial_note("%s%s%d x %s (%s, %.0f GiB%s)", trial_noted(), ordinal ? ", " : "", count,
                       gpu->name, gpu->architecture, (double)gpu->bytes / (1 << 30),
                       gpu->hdp ? gpu->hdp : "");
    }
    return WEFT_OK;
}

weft_status probe_kernels(void)
{
    WF_TRY(exchange_by_kernel());
    host->kernels = true;
    return WEFT_OK;
}

weft_status probe_virtual_memory(void)
{
    WF_TRY(exchange_by_virtual_memory());
    host->virtual_memory = true;
    return WEFT_OK;
}

/* Finds the pair that would make the exchange fail, by the rule that the library goes by. */
static weft_status ask_links(const trial_rank *me)
{
    (void)me;
    trial_doing("asking for peer access");
    WF_TRY(wf_driver_start());
    bool atomics = true;
    for (int i = 0; i < host->usable_count; i++) {
        wf_gpu from = {0};
        WF_TRY(WF_CU(DeviceGet, &from.device, host->usable[i]));
        memcpy(from.uuid, host->gpu[host->usable[i]].uuid, sizeof from.uuid);
        for (int j = 0; j < host->usable_count; j++) {
            wf_link link = wf_gpu_link(&from, host->gpu[host->usable[j]].uuid);
            if (link.gap != WF_GAP_ACCESS)
                return wf_fail(WEFT_UNSUPPORTED, "GPUs %d and %d %s", host->usable[i],
                               host->usable[j], wf_gap_text(link.gap));
            if (!link.access)
                return wf_fail(WEFT_UNSUPPORTED, "GPU %d cannot reach the memory of GPU %d",
                               host->usable[i], host->usable[j]);
            atomics &= link.atomics;
        }
    }
    host->atomics = atomics;
    return WEFT_OK;
}

weft_status probe_peer_access(void)
{
    if (host->usable_count < 2)
        return wf_fail(WEFT_AGAIN, "there is one GPU");
    WF_TRY(trial_run(1, 1, ask_links, NULL));
    WF_TRY(exchange_in_team(
        &(exchange_plan){.memory = WEFT_MEMORY_GPU, .every_gpu = true, .steps = EXCHANGE_PUT}));
    host->peers = true;
    trial_note("each of %d GPUs wrote to every other; they are %satomic with each other",
               host->usable_count, host->atomics ? "" : "not ");
    return WEFT_OK;
}

weft_status probe_descriptors(void)
{
    exchange_plan plan = {.memory = host->virtual_memory ? WEFT_MEMORY_GPU : WEFT_MEMORY_HOST,
                          .processes = true,
                          .steps = EXCHANGE_PUT};
    WF_TRY(exchange_in_team(&plan));
    trial_note("two processes shared %s memory", host->virtual_memory ? "GPU" : "host");
    return WEFT_OK;
}

static weft_status ask_domain(const trial_rank *me)
{
    (void)me;
    wf_domain domain;
    trial_doing("asking NVML for the NVLink domain");
    if (wf_nvml_open() == WEFT_OK &&
        wf_nvml_domain(host->gpu[host->usable[0]].uuid, &domain) == WEFT_OK)
        trial_note("two processes shared memory; clique %u of NVLink domain %02x%02x%02x%02x",
                   domain.clique, domain.cluster[0], domain.cluster[1], domain.cluster[2],
                   domain.cluster[3]);
    else
        trial_note("two processes shared memory, but hosts cannot: %s", weft_last_error());
    return WEFT_OK;
}

weft_status probe_fabric(void)
{
    if (host->amd)
        return wf_fail(WEFT_AGAIN, "AMD GPUs have none");
    WF_TRY(exchange_in_team(&(exchange_plan){
        .memory = WEFT_MEMORY_GPU, .processes = true, .by_fabric = true, .steps = EXCHANGE_PUT}));
    return trial_run(1, 1, ask_domain, NULL);
}

weft_status probe_multicast(void)
{
    if (host->amd)
        return wf_fail(WEFT_AGAIN, "AMD GPUs have none, so it runs in software");
    if (host->usable_count > 1 && !host->peers)
        return wf_fail(WEFT_UNSUPPORTED, "the GPUs are not all peers; see peer access, above");
    exchange_plan plan = {.memory = WEFT_MEMORY_GPU,
                          .every_gpu = true,
                          .by_switch = true,
                          .steps = EXCHANGE_MULTICAST};
    weft_status status = exchange_in_team(&plan);
    if (status == WEFT_UNSUPPORTED && strstr(weft_last_error(), "needs no switch"))
        return wf_fail(WEFT_AGAIN, "one GPU needs no switch");
    WF_TRY(status);
    trial_note("%d GPUs stored and reduced through the switch", host->usable_count);
    return WEFT_OK;
}

weft_status probe_gdrcopy(void)
{
    if (host->amd)
        return wf_fail(WEFT_AGAIN, "it is for NVIDIA GPUs, so buffers are in pinned host memory");
    return exchange_by_buffer(WEFT_NEED_REQUIRED);
}

/* A daemon may serve others, so this neither starts one nor talks to it. */
weft_status probe_mps(void)
{
    if (host->amd)
        return wf_fail(WEFT_AGAIN, "processes share an AMD GPU without it");
    bool control = host_has_program(MPS_CONTROL);
    if (host->mps) {
        trial_note("this process runs under a daemon; " MPS_CONTROL " is %sin PATH",
                   control ? "" : "not ");
        return WEFT_OK;
    }
    if (control)
        return wf_fail(WEFT_UNSUPPORTED, "this process runs under no daemon, though " MPS_CONTROL
                                         " is in PATH; start such ranks with `weft run --mps`");
    return wf_fail(WEFT_UNSUPPORTED,
                   "this process runs under no daemon, and " MPS_CONTROL " is not in PATH; install "
                   "it with the driver's tools, then use `weft run --mps`");
}
