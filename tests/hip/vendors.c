/* Which driver a process takes, and teams of both. It links neither fake, and loads what it needs.
 */
#include "gpu/driver.h"
#include "harness.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* The build gives their paths. */
#ifndef FAKE_CUDA
#define FAKE_CUDA "libcuda.so.1"
#define FAKE_HIP "libamdhip64.so"
#endif

static void *load(const char *path)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    CHECK(library);
    return library;
}

static bool takes_amd(int choice)
{
    weft_team *team;
    weft_team_peer peer = {0};
    CHECK_OK(weft_team_join_key("vendors", 0, 1, &(weft_team_options){.gpu = choice}, &team));
    CHECK_OK(weft_team_query_peer(team, 0, &peer));
    CHECK_EQ(peer.multiprocessors, wf_cu.amd ? 120 : 132);
    weft_team_leave(team);
    return wf_cu.amd;
}

static void the_one_that_is_loaded_is_taken(void)
{
    load(FAKE_HIP);
    CHECK(takes_amd(WEFT_GPU(0)));
    load(FAKE_CUDA);
    CHECK(takes_amd(WEFT_GPU(0)));
}

static void of_two_that_are_loaded_nvidia_s_is_taken(void)
{
    load(FAKE_HIP);
    load(FAKE_CUDA);
    CHECK(!takes_amd(WEFT_GPU(0)));
}

static void unless_the_user_asks_for_amd_s(void)
{
    setenv("HIP_PLATFORM", "amd", 1);
    load(FAKE_HIP);
    load(FAKE_CUDA);
    CHECK(takes_amd(WEFT_GPU(0)));
}

static void or_only_hip_has_a_current_gpu(void)
{
    load(FAKE_HIP);
    load(FAKE_CUDA);
    CHECK(takes_amd(WEFT_GPU_CURRENT));
}

static void or_nvidia_s_has_no_gpu(void)
{
    setenv("FAKE_MACHINE", "fail=cuInit:100", 1);
    load(FAKE_HIP);
    load(FAKE_CUDA);
    CHECK(takes_amd(WEFT_GPU(0)));
}

static void if_neither_has_a_gpu_both_are_named(void)
{
    setenv("CUDA_VISIBLE_DEVICES", "-1", 1);
    load(FAKE_HIP);
    load(FAKE_CUDA);
    CHECK_FAILS(wf_driver_start(), WEFT_NO_DRIVER,
                "cuInit failed: CUDA_ERROR_NO_DEVICE (100), and HIP has no GPU to offer: hipInit "
                "failed: hipErrorNoDevice");
}

static void pass_a_word(weft_team *team, weft_channels *channels, weft_window *window)
{
    const int peer = !weft_team_rank(team);
    weft_channel ch;
    weft_view view;
    uint64_t seen = 0;
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_GPU, &ch));
    CHECK_OK(weft_window_pad_view(window, WEFT_SIDE_GPU, &view));
    CHECK_OK(weft_host_put_value(weft_now(), ch, peer, weft_at(view, 0), 40 + (uint64_t)peer, 8,
                                 weft_signal_add(0, 1), 0));
    CHECK_OK(weft_host_wait(weft_now(), ch, peer, 0, WEFT_MORE, 1, NULL, 0));
    CHECK_OK(weft_window_read_signal(window, 0, &seen));
    CHECK_EQ(seen, 40 + !peer);
}

static void mix(const test_rank *me)
{
    weft_channels *channels;
    weft_window *window;
    weft_window_info info = {0};
    weft_paths paths = {0};
    load(me->rank ? FAKE_HIP : FAKE_CUDA);
    weft_team *team = test_join(me, WEFT_GPU(0), 0);
    CHECK_OK(weft_channels_create(team, NULL, &channels));
    CHECK_OK(weft_window_alloc(team, 8, NULL, &window));
    CHECK_OK(weft_window_query(window, &info));
    CHECK_EQ(info.memory, WEFT_MEMORY_PINNED);
    pass_a_word(team, channels, window);

    CHECK_OK(
        weft_window_alloc(team, 8, &(weft_window_options){.memory = WEFT_MEMORY_GPU}, &window));
    CHECK_OK(weft_window_paths(window, &paths));
    CHECK(strstr(paths.no_direct, "the GPUs of ranks 0 and 1 are of different vendors"));
    pass_a_word(team, channels, window);
    weft_team_leave(team);
}

static void vendors_share_no_gpu_memory(void)
{
    test_need_network();
    /* Here nothing else keeps the two apart. */
    setenv("FAKE_HIP", "gfx=90a", 1);
    test_ranks(2, 1, mix, NULL);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(the_one_that_is_loaded_is_taken), CASE(of_two_that_are_loaded_nvidia_s_is_taken),
        CASE(unless_the_user_asks_for_amd_s),  CASE(or_only_hip_has_a_current_gpu),
        CASE(or_nvidia_s_has_no_gpu),          CASE(if_neither_has_a_gpu_both_are_named),
        CASE(vendors_share_no_gpu_memory)};
    unsetenv("HIP_PLATFORM");
    return test_main(argc, argv, cases, COUNT(cases));
}
