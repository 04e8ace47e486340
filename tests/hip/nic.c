/* The proxy route on libfabric's shim, whose NIC writes to an AMD GPU through its host data path.
 */
#include "../net/shim/shim.h"
#include "bed.h"

#include <stdlib.h>

/* The argument is why the NIC is not to reach GPU memory, or "". */
static void exchange(const test_rank *me)
{
    const char *why = me->argument;
    bed b = bed_open(me);
    CHECK_TEXT(bed_paths(&b).no_gpu_direct, why);
    for (int round = 0; round < 6; round++) {
        uint64_t before = shim_gpu_transfers();
        (round % 2 ? bed_fetch : bed_pass_on)(&b, round);
        CHECK_EQ(shim_gpu_transfers() > before, !*why);
        CHECK_EQ(fake_hip_hidden(), 0);
    }
    weft_team_leave(b.team);
    bed_expect_nothing_alive();
}

static void run(const char *network, const char *words, const char *why)
{
    setenv("WEFT_ROUTE", "proxy", 1);
    setenv("WEFT_NETWORK", network, 1);
    setenv("SHIM", "hmem", 1);
    fake_hip_start(NULL, words);
    test_ranks(2, 1, exchange, why);
}

static void what_the_nic_writes_is_flushed(void)
{
    run("cxi", "", "");
}

static void later_gpus_need_no_register(void)
{
    run("cxi", "gfx=90a no_register", "");
}

static void without_its_register_a_gpu_is_kept_from_the_nic(void)
{
    run("cxi", "no_register", "cannot flush them");
}

static void a_provider_without_rocr_gets_copies(void)
{
    run("efa", "", "built with ROCr");
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(what_the_nic_writes_is_flushed),
                                      CASE(later_gpus_need_no_register),
                                      CASE(without_its_register_a_gpu_is_kept_from_the_nic),
                                      CASE(a_provider_without_rocr_gets_copies)};
    return test_main(argc, argv, cases, COUNT(cases));
}
