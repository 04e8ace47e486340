/* The mlx5 route's own cases on the fake driver's GPUs. */
#include "../fake/user.h"
#include "bed.h"

static void start(void)
{
    fake_start(&(fake_machine){.orders_writes = true});
}

static int enter(int rank)
{
    user_enter(rank);
    return rank;
}

static void *managed(size_t bytes)
{
    uint64_t address;
    CHECK_CU(cuMemAllocManaged(&address, bytes, 1));
    return (void *)address;
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASES_EVERYWHERE, CASES_ON_GPUS,
                               CASE(a_rank_dies_and_the_others_shrink)};
    on = (machine){start, enter, managed, run_on_fake, run_on_fake_without_code, 3, false};
    return test_main(argc, argv, cases, COUNT(cases));
}
