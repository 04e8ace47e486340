#include "paths.h"

#include "exchange.h"
#include "host.h"

#include <stdio.h>

/* Suspending is for GPU memory that Weft allocates. */
#define OPERATIONS (EXCHANGE_PUT | EXCHANGE_BARRIER | EXCHANGE_MULTICAST)
#define EVERYTHING (OPERATIONS | EXCHANGE_SUSPEND)
#define ON_GPUS .memory = WEFT_MEMORY_GPU, .steps = EVERYTHING

typedef struct path {
    const char *key, *name;
    check_id needs[3];
    exchange_plan team; /* if it has steps */
    weft_need gdrcopy;  /* if not, for a buffer */
} path;

/* A team without a switch runs its multicast in software. */
/* clang-format off */
static const path paths[] = {
    {"host_threads", "host, threads", {CHECK_NOTHING},
     .team = {.memory = WEFT_MEMORY_HOST, .steps = OPERATIONS}},
    {"host_processes", "host, processes", {CHECK_NOTHING},
     .team = {.memory = WEFT_MEMORY_HOST, .processes = true, .steps = OPERATIONS}},
    {"pinned", "pinned memory", {CHECK_GPUS},
     .team = {.memory = WEFT_MEMORY_PINNED, .processes = true, .steps = OPERATIONS}},
    {"gpu_threads", "GPU, threads", {CHECK_VIRTUAL_MEMORY}, .team = {ON_GPUS}},
    {"gpu_descriptors", "GPU, descriptors", {CHECK_VIRTUAL_MEMORY},
     .team = {ON_GPUS, .processes = true}},
    {"gpu_ipc", "GPU, CUDA IPC", {CHECK_VIRTUAL_MEMORY},
     .team = {.memory = WEFT_MEMORY_GPU, .processes = true, .registered = true,
              .steps = OPERATIONS}},
    {"gpu_fabric", "GPU, fabric", {CHECK_FABRIC},
     .team = {ON_GPUS, .processes = true, .by_fabric = true}},
    {"gpu_peers", "all GPUs", {CHECK_PEER_ACCESS}, .team = {ON_GPUS, .every_gpu = true}},
    {"switch_threads", "switch, threads", {CHECK_MULTICAST},
     .team = {ON_GPUS, .every_gpu = true, .by_switch = true}},
    {"switch_descriptors", "switch, descriptors", {CHECK_MULTICAST},
     .team = {ON_GPUS, .processes = true, .by_switch = true}},
    {"switch_fabric", "switch, fabric", {CHECK_MULTICAST, CHECK_FABRIC},
     .team = {ON_GPUS, .processes = true, .by_switch = true, .by_fabric = true}},
    {"network_host", "network, host", {CHECK_LIBFABRIC},
     .team = {.memory = WEFT_MEMORY_HOST, .processes = true, .by_network = true,
              .steps = OPERATIONS}},
    {"network_gpu", "network, GPU", {CHECK_VIRTUAL_MEMORY, CHECK_KERNELS, CHECK_LIBFABRIC},
     .team = {ON_GPUS, .processes = true, .by_network = true}},
    {"mlx5_host", "mlx5, host", {CHECK_MLX5},
     .team = {.memory = WEFT_MEMORY_HOST, .processes = true, .by_network = true, .by_mlx5 = true,
              .steps = OPERATIONS}},
    {"mlx5_gpu", "mlx5, GPU", {CHECK_VIRTUAL_MEMORY, CHECK_KERNELS, CHECK_MLX5},
     .team = {ON_GPUS, .processes = true, .by_network = true, .by_mlx5 = true}},
    {"buffer_gdrcopy", "buffer, GDRCopy", {CHECK_GDRCOPY}, .gdrcopy = WEFT_NEED_REQUIRED},
    {"buffer_pinned", "buffer, pinned", {CHECK_GPUS}, .gdrcopy = WEFT_NEED_DECLINED},
};
/* clang-format on */

const int path_count = sizeof paths / sizeof *paths;

const char *path_name(int index)
{
    return host->amd && paths[index].team.registered ? "GPU, registered" : paths[index].name;
}

finding path_test(int index)
{
    const path *own = &paths[index];
    finding found = {.key = own->key, .name = path_name(index)};
    for (size_t i = 0; i < sizeof own->needs / sizeof *own->needs; i++)
        if (!check_allows(own->needs[i], &found))
            return found;
    weft_status status =
        own->team.steps ? exchange_in_team(&own->team) : exchange_by_buffer(own->gdrcopy);
    found.verdict = status == WEFT_OK ? VERDICT_YES : VERDICT_NO;
    snprintf(found.text, sizeof found.text, "%s",
             status == WEFT_OK ? trial_noted() : weft_last_error());
    return found;
}
