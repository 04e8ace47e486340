/* The collectives on the fake HIP's GPUs. */
#include "../collective/properties.h"
#include "hip.h"

#include <string.h>

#define RANDOM random_calls, usual_calls, random_mixtures

static int enter(const test_rank *me, bool with_kernels)
{
    (void)with_kernels;
    CHECK_EQ(hipSetDevice(me->rank), 0);
    return me->rank;
}

static void *alloc(size_t bytes, bool pinned)
{
    void *memory = NULL;
    uint64_t address = 0;
    CHECK_EQ(pinned ? hipHostMalloc(&memory, bytes, 0) : hipMalloc(&address, bytes), 0);
    return pinned ? memory : (void *)address;
}

static void release(void *memory, bool pinned)
{
    CHECK_EQ(pinned ? hipHostFree(memory) : hipFree((uint64_t)memory), 0);
}

static void *open_stream(void)
{
    void *stream;
    CHECK_EQ(hipStreamCreateWithFlags(&stream, CU_NON_BLOCKING), 0);
    return stream;
}

static void finish(void *stream)
{
    CHECK_EQ(hipStreamSynchronize(stream), 0);
}

static void copy(void *stream, void *to, const void *from, size_t bytes)
{
    finish(stream);
    memcpy(to, from, bytes);
}

static void launch(void *stream, const crew *calls, uint32_t *statuses)
{
    finish(stream);
    launch_on_fake(stream, calls, statuses);
}

static const device fake_gpu = {enter, alloc, release, open_stream, finish, copy, .launch = launch};

#define ON(words, ...) (fake_hip_start(NULL, words), (setting){.gpu = &fake_gpu, __VA_ARGS__})

static void direct(void)
{
    PLAY(ON("", .processes = 2, .threads = 2, .trials = 30), RANDOM);
    PLAY(ON("", .threads = 2), first_launches_pass_a_spinning_kernel);
}

static void over_pcie(void)
{
    PLAY(ON("gfx=90a pcie", .threads = 3, .trials = 30), RANDOM);
}

static void proxy(void)
{
    PLAY(ON("", .threads = 2, .by_proxy = true, .trials = 18), RANDOM);
}

static void a_death(void)
{
    PLAY(ON("", .processes = 3), a_rank_dies_between_calls);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(direct), CASE(over_pcie), CASE(proxy), CASE(a_death)};
    return test_main(argc, argv, cases, COUNT(cases));
}
