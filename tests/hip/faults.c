/* Set-up on the fake HIP when its calls fail, and on machines that lack something. */
#include "bed.h"

#include <stdlib.h>

/* Every rank must get the same status, and one that names HIP's call. */
static bool agree(weft_team *judges, weft_status status)
{
    weft_status all[2];
    if (status != WEFT_OK)
        CHECK(strstr(weft_last_error(), "hip") && !strstr(weft_last_error(), ": cu"));
    CHECK_OK(weft_team_all_gather(judges, &status, all, sizeof status));
    CHECK_EQ(all[0], all[1]);
    return status == WEFT_OK;
}

/* Whether the fault sprang on either rank. */
static bool set_up(const test_rank *me, weft_team *judges, int nth)
{
    const int victim = *(const int *)me->argument;
    weft_id id, ids[2];
    bed b = {0};
    CHECK_OK(weft_id_make(&id));
    CHECK_OK(weft_team_all_gather(judges, &id, ids, sizeof id));
    if (me->rank == victim)
        fake_arm((fake_fault){.nth = nth});
    weft_team_options options = {.gpu = WEFT_GPU(me->rank), .timeout = 20};
    bool made = agree(judges, weft_team_join_id(&ids[0], me->rank, 2, &options, &b.team)) &&
                agree(judges, weft_channels_create(b.team, NULL, &b.channels)) &&
                agree(judges, weft_window_alloc(b.team, 2 * BED_BYTES, NULL, &b.window));
    const char *call = fake_disarm();
    /* Without its kernels the library goes on, and refuses host calls. */
    bool mine[2] = {call != NULL, call && strstr(call, "hipModule")}, all[2][2];
    CHECK_OK(weft_team_all_gather(judges, mine, all, sizeof mine));
    CHECK(made || all[victim][0]);
    if (made && !all[victim][1])
        bed_pass_on(&b, nth % 16);
    weft_team_leave(b.team);
    CHECK_OK(weft_team_meet(judges));
    if (fake_alive(fake_process_census()))
        test_fail(__FILE__, __LINE__, "after call %d, %s, failed, these live: %s", nth,
                  call ? call : "the peer's", fake_alive(fake_process_census()));
    return all[victim][0];
}

static void fail_each_call(const test_rank *me)
{
    weft_team *judges = test_join(me, WEFT_GPU_NONE, 0);
    int nth = 1;
    while (set_up(me, judges, nth))
        nth++;
    CHECK(nth > 40);
    weft_team_leave(judges);
}

static void each_call_of_a_direct_set_up_fails(void)
{
    fake_hip_start(NULL, "");
    test_ranks(2, 1, fail_each_call, &(int){1});
}

static void each_call_of_a_set_up_by_proxy_fails(void)
{
    test_need_network();
    setenv("WEFT_ROUTE", "proxy", 1);
    fake_hip_start(NULL, "version=5");
    test_ranks(2, 1, fail_each_call, &(int){0});
}

typedef struct lack {
    const char *words;
    weft_status status;
    const char *text;
} lack;

static void meet_lack(const test_rank *me)
{
    const lack *it = me->argument;
    weft_team *team = NULL;
    weft_window *window;
    weft_status status =
        weft_team_join_id(&me->id, 0, 1, &(weft_team_options){.gpu = WEFT_GPU(0)}, &team);
    CHECK_FAILS(status ? status : weft_window_alloc(team, 8, NULL, &window), it->status, it->text);
    weft_team_leave(team);
    bed_expect_nothing_alive();
}

static void what_a_machine_lacks_is_named(void)
{
    static const lack lacks[] = {
        {"no_fine_grain", WEFT_NO_MEMORY,
         "hipExtMallocWithFlags failed: hipErrorOutOfMemory (2); if the GPU is not full, it may "
         "lack fine-grained memory"},
        {"other_address", WEFT_UNSUPPORTED, "needs an amdgpu driver with shared virtual memory"},
        {"version=4", WEFT_NO_DRIVER, "this is HIP 4.2; install a version from 5.2 to 7"},
        {"version=8", WEFT_NO_DRIVER, "HIP_PLATFORM is amd, but this is HIP 8.2"}};
    /* Or a real GPU of this host would take its place. */
    setenv("HIP_PLATFORM", "amd", 1);
    for (size_t i = 0; i < COUNT(lacks); i++) {
        fake_hip_start(NULL, lacks[i].words);
        test_ranks(1, 1, meet_lack, &lacks[i]);
    }
}

static void lack_kernels(const test_rank *me)
{
    weft_channel ch;
    fake_arm((fake_fault){.call = "hipModuleLoadData", .value = CU_NO_BINARY});
    bed b = bed_open(me);
    CHECK_OK(weft_channels_get(b.channels, 0, WEFT_SIDE_GPU, &ch));
    CHECK_FAILS(weft_host_barrier(weft_now(), ch, 0, 0), WEFT_UNSUPPORTED,
                "no kernels for gfx942; build it with -DWEFT_HIP_ARCHITECTURES=gfx942");
    weft_team_leave(b.team);
}

static void kernels_for_another_gpu_are_named(void)
{
    fake_hip_start(NULL, "gfx=942");
    test_ranks(1, 1, lack_kernels, NULL);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(each_call_of_a_direct_set_up_fails), CASE(each_call_of_a_set_up_by_proxy_fails),
        CASE(what_a_machine_lacks_is_named), CASE(kernels_for_another_gpu_are_named)};
    return test_main(argc, argv, cases, COUNT(cases));
}
