/* Each driver call of set-up fails in turn. All ranks agree, and nothing is left behind. */
#include "bed.cuh"

extern "C" {
#include "gpu/driver.h"
}

#include <dirent.h>
#include <string.h>

static int countdown; /* the call that makes this 0 fails */
static long live[9];

/* Counts what `member` takes (1) or gives back (-1) of a kind of resource. */
template <auto member, int kind, int change, class Function> struct hook;
template <auto member, int kind, int change, class... Arguments>
struct hook<member, kind, change, int (*)(Arguments...)> {
    static inline int (*real)(Arguments...);
    static int call(Arguments... arguments)
    {
        if (change >= 0 && --countdown == 0)
            return CU_OUT_OF_MEMORY;
        int result = real(arguments...);
        if (result == 0)
            live[kind] += change;
        return result;
    }
};

#define HOOK(name, kind, change)                                                   \
    do {                                                                           \
        using hooked = hook<&wf_driver::name, kind, change, decltype(wf_cu.name)>; \
        hooked::real = wf_cu.name;                                                 \
        wf_cu.name = hooked::call;                                                 \
    } while (0)
#define PAIR(take, give, kind) \
    HOOK(take, kind, 1);       \
    HOOK(give, kind, -1)

static void hook_driver()
{
    CHECK_OK(wf_driver_start());
    PAIR(MemCreate, MemRelease, 0);
    HOOK(MemImportFromShareableHandle, 0, 1);
    PAIR(MemAddressReserve, MemAddressFree, 1);
    PAIR(MemMap, MemUnmap, 2);
    PAIR(MemAlloc, MemFree, 3);
    PAIR(MemHostRegister, MemHostUnregister, 4);
    PAIR(StreamCreate, StreamDestroy, 5);
    PAIR(ModuleLoadData, ModuleUnload, 6);
    PAIR(DevicePrimaryCtxRetain, DevicePrimaryCtxRelease, 7);
    PAIR(IpcOpenMemHandle, IpcCloseMemHandle, 8);
    HOOK(DeviceGetUuid, 0, 0);
    HOOK(ModuleGetFunction, 0, 0);
    HOOK(MemGetAllocationGranularity, 0, 0);
    HOOK(MemExportToShareableHandle, 0, 0);
    HOOK(MemSetAccess, 0, 0);
    HOOK(MemHostGetDevicePointer, 0, 0);
    HOOK(MemsetD8Async, 0, 0);
    HOOK(MemcpyHtoDAsync, 0, 0);
    HOOK(IpcGetMemHandle, 0, 0);
}

static int count_descriptors()
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* Returns the step that failed, or 0. */
static int set_up(const test_rank *me, void *memory)
{
    weft_team *team = nullptr;
    weft_window *window;
    weft_channels *channels;
    weft_window_options pinned = {};
    pinned.memory = WEFT_MEMORY_PINNED;
    int step = weft_team_join_id(&me->id, me->rank, me->size, nullptr, &team) ? 1
               : weft_window_alloc(team, 8, nullptr, &window)                 ? 2
               : weft_window_alloc(team, 8, &pinned, &window)                 ? 3
               : weft_window_register(team, memory, 8, nullptr, &window)      ? 4
               : weft_channels_create(team, nullptr, &channels)               ? 5
                                                                              : 0;
    if (step)
        CHECK(strstr(weft_last_error(), "rank 1: "));
    weft_team_leave(team);
    return step;
}

static void rank_main(const test_rank *me)
{
    CHECK_CUDA(cudaSetDevice(me->rank % test_gpus()));
    weft_team *referee = test_join(me, WEFT_GPU_NONE, 0);
    void *memory;
    CHECK_CUDA(cudaMalloc(&memory, 8));
    hook_driver();
    CHECK_EQ(set_up(me, memory), 0);
    int descriptors = count_descriptors(), steps_that_failed = 0;
    for (int nth = 1, more = 1; more; nth++) {
        countdown = me->rank == 1 ? nth : 0;
        int step = set_up(me, memory), mine[2] = {step, countdown <= 0}, all[2][2];
        CHECK_OK(weft_team_all_gather(referee, mine, all, sizeof mine));
        CHECK_EQ(all[0][0], all[1][0]);
        for (long count : live)
            CHECK_EQ(count, 0);
        CHECK_EQ(count_descriptors(), descriptors);
        steps_that_failed |= 1 << step;
        more = all[1][1];
    }
    CHECK_EQ(steps_that_failed, 63);
    weft_team_leave(referee);
}

static void each_driver_call_fails_in_turn()
{
    test_ranks(2, 1, rank_main, nullptr);
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASE(each_driver_call_fails_in_turn)};
    return test_gpu_main(argc, argv, cases, COUNT(cases));
}
