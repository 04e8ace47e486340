/* The proxy route between the fake driver's GPUs, which must leave nothing behind in it. */
#include "../fake/user.h"
#include "../host/support.h"
#include "bed.h"

#include <string.h>

void machine_run(int processes, int threads, void (*body)(const test_rank *))
{
    fake_start(NULL);
    run_ranks(processes, threads, body);
}

int machine_enter(const test_rank *me)
{
    if (me->thread == 0)
        fake_settle((fake_place){.host = me->host});
    line_up(me);
    user_enter(me->rank);
    return WEFT_GPU_CURRENT;
}

void machine_leave(const test_rank *me)
{
    user_leave(me->rank);
    settled_census(me);
    fake_census left = fake_process_census();
    /* A slower process may still hold these. */
    left.gpu_bytes = left.multicasts = 0;
    if (fake_alive(left))
        test_fail(__FILE__, __LINE__, "still alive: %s", fake_alive(left));
}

static bool is_on_gpu(const void *address)
{
    fake_kind kind = fake_describe((uint64_t)address).kind;
    return kind != FAKE_UNKNOWN && kind != FAKE_HOST;
}

void machine_copy(void *to, const void *from, size_t bytes)
{
    if (is_on_gpu(to))
        CHECK_CU(cuMemcpyHtoD((uint64_t)to, from, bytes));
    else if (is_on_gpu(from))
        CHECK_CU(cuMemcpyDtoH(to, (uint64_t)from, bytes));
    else
        memcpy(to, from, bytes);
}

void *machine_private(size_t bytes)
{
    uint64_t base;
    CHECK_CU(cuMemAllocManaged(&base, bytes, CU_ATTACH_GLOBAL));
    return (void *)base;
}

void machine_free_private(void *memory)
{
    CHECK_CU(cuMemFree((uint64_t)memory));
}

int main(int argc, char **argv)
{
    const test_case cases[] = {PROXY_CASES(LIST_CASE) LOSS_CASES(LIST_CASE)};
    return test_main(argc, argv, cases, COUNT(cases));
}
