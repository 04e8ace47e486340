/* Kernels on the fake driver, whose GPUs have a clock of their own. */
#include "../fake/user.h"
#include "base/system.h"
#include "work.h"

#include <signal.h>
#include <unistd.h>

#define BLOCKS 3U

static void run_rounds(void **parameters)
{
    const traced *my = parameters[0];
    CHECK_OK(pass_rounds(weft_block(), my->ch, my->view));
    for (uint32_t i = 0; i < STAMPS; i++)
        CHECK_OK(stamp(weft_block(), my->ch, wf_clock()));
}

/* The last block waits for good. */
static void run_waits(void **parameters)
{
    const traced *my = parameters[0];
    if (weft_block_index() + 1 < BLOCKS)
        CHECK_OK(weft_fence(weft_block(), my->ch, 0));
    else
        wait_in_vain(weft_block(), my->ch, 1, 0);
}

static void launch(const char *name, unsigned blocks, traced *my)
{
    static const fake_kernel kernels[] = {
        {"rounds", run_rounds, {sizeof *my}}, {"waits", run_waits, {sizeof *my}}, {0}};
    static const fake_image image = {FAKE_IMAGE, kernels};
    void *module, *kernel, *stream;
    CHECK_CU(cuModuleLoadData(&module, &image));
    CHECK_CU(cuModuleGetFunction(&kernel, module, name));
    CHECK_CU(cuStreamCreate(&stream, CU_NON_BLOCKING));
    CHECK_CU(cuLaunchKernel(kernel, blocks, 1, 1, 1, 1, 1, 0, stream, (void *[]){my}, NULL));
    if (blocks == 1) {
        CHECK_CU(cuStreamSynchronize(stream));
        CHECK_CU(cuStreamDestroy(stream));
        CHECK_CU(cuModuleUnload(module));
    }
}

static traced pass_in_kernel(const test_rank *me)
{
    user_enter(me->rank);
    traced my = trace_equip(test_join(me, WEFT_GPU_CURRENT, 0));
    launch("rounds", 1, &my);
    return my;
}

static void pass_and_leave(const test_rank *me)
{
    traced my = pass_in_kernel(me);
    CHECK_OK(weft_host_quiet(weft_now(), my.ch, 0));
    /* On the CPU's clock. */
    for (uint32_t i = 0; i < STAMPS; i++)
        CHECK_OK(weft_channels_write_signal(my.channels, 1, 1, wf_clock()));
    weft_team_leave(my.team);
    user_leave(me->rank);
    fake_census left = fake_process_census();
    /* The other process may still hold these. */
    left.gpu_bytes = left.multicasts = 0;
    if (fake_alive(left))
        test_fail(__FILE__, __LINE__, "still alive: %s", fake_alive(left));
}

static void kernels_are_traced_on_the_hosts_clock(void)
{
    trace_begin();
    fake_start(NULL);
    test_ranks(2, 1, pass_and_leave, NULL);
    trace_check("kernels");
}

static void die_in_kernel(const test_rank *me)
{
    if (me->rank == 0)
        test_doom();
    traced my = pass_in_kernel(me);
    if (me->rank == 0) {
        launch("waits", BLOCKS, &my);
        trace_await_wait(my.team, 0);
        raise(SIGKILL);
    }
    CHECK_EQ(weft_host_wait(weft_now(), my.ch, 0, NEVER_SLOT, WEFT_GE, 7, NULL, 0), WEFT_PEER_LOST);
    weft_team_leave(my.team);
    user_leave(me->rank);
}

static void a_killed_ranks_kernel_is_traced(void)
{
    trace_begin();
    fake_start(&(fake_machine){.no_switch = true});
    test_ranks(2, 1, die_in_kernel, NULL);
    trace_check("kernel_killed");
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(kernels_are_traced_on_the_hosts_clock),
                                      CASE(a_killed_ranks_kernel_is_traced)};
    return test_main(argc, argv, cases, COUNT(cases));
}
