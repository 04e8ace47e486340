/* The fake HIP is as strict as its header says. */
#define WF_PLATFORM "../../../tests/fake/platform.h"

#include "bed.h"

#include <dlfcn.h>
#include <weft/kernel.h>

static void expect_violation(int count, const char *text)
{
    const char *latest;
    CHECK_EQ(fake_violations(&latest), count);
    CHECK_TEXT(latest, text);
}

static void misuse_is_a_violation(void)
{
    uint64_t coarse, fine;
    int narrow;
    fake_hip_start(&(fake_machine){.lenient = true}, "pcie");
    hipMemMap();
    expect_violation(1, "hipMemMap may succeed");
    hipDeviceGetAttribute(&narrow, HIP_ATTRIBUTE_HDP, 0);
    expect_violation(2, "into an int");
    CHECK_HIP(hipMalloc(&coarse, 64));
    CHECK_HIP(hipExtMallocWithFlags(&fine, 64, HIP_FINE_GRAINED));
    wf_acquire(fine);
    wf_acquire(coarse + 8);
    expect_violation(3, "coarse-grained");
    hipDeviceEnablePeerAccess(1, 0);
    expect_violation(4, "over PCIe");
}

static uint64_t make_word(int device, uint32_t **hdp)
{
    uint64_t word;
    hip_properties facts;
    CHECK_HIP(hipSetDevice(device));
    CHECK_HIP(hipGetDeviceProperties(&facts, device));
    CHECK_HIP(hipExtMallocWithFlags(&word, 8, HIP_FINE_GRAINED));
    wf_store(word, 0);
    *hdp = facts.hdp;
    return word;
}

static void the_bus_is_hidden_until_a_flush(void)
{
    const uint32_t one = 1;
    uint32_t *hdp, *other_hdp;
    uint64_t read;
    fake_hip_start(&(fake_machine){.lenient = true}, "");
    uint64_t word = make_word(0, &hdp), other = make_word(1, &other_hdp);
    CHECK(fake_hip_owns(word) == 1 && fake_hip_owns((uint64_t)hdp) == 2 &&
          !fake_hip_owns((uint64_t)&read));
    /* A flush that comes too early does nothing. */
    *hdp = 1;
    fake_hip_bus_write(word, &(uint64_t){5}, 8);
    fake_hip_bus_write(other, &(uint64_t){6}, 8);
    fake_hip_bus_read(&read, word, 8);
    CHECK(read == 5 && fake_hip_hidden() == 2 && wf_acquire(word) == 0);
    fake_hip_bus_write((uint64_t)hdp, &one, sizeof one);
    CHECK(wf_acquire(word) == 5 && wf_acquire(other) == 0);
    *other_hdp = 1;
    wf_acquire(word);
    CHECK_EQ(*(uint64_t *)other, 6);
    fake_hip_bus_write((uint64_t)hdp, &(uint64_t){1}, 8);
    expect_violation(1, "32 bits of 1");
}

static void later_gpus_hide_nothing(void)
{
    uint32_t *hdp;
    fake_hip_start(NULL, "gfx=90a");
    uint64_t word = make_word(0, &hdp);
    fake_hip_bus_write(word, &(uint64_t){5}, 8);
    CHECK_EQ(*(uint64_t *)word, 5);
}

static void other_fakes_can_find_it(void)
{
    void *library = dlopen("libamdhip64.so", RTLD_NOW | RTLD_NOLOAD);
    CHECK(library && dlsym(library, "fake_hip_bus_write") && !dlsym(library, "cuInit"));
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(misuse_is_a_violation),
                                      CASE(the_bus_is_hidden_until_a_flush),
                                      CASE(later_gpus_hide_nothing), CASE(other_fakes_can_find_it)};
    return test_main(argc, argv, cases, COUNT(cases));
}
