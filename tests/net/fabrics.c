/* The layer on the shim: choosing among providers, failures, and GPU memory. */
#include "../fake/fake.h"
#include "bed.h"
#include "shim/shim.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* Only the shim's providers open with it, and they stay on loopback. */
static const wf_address outside = {.family = AF_INET, .ip = {198, 51, 100, 1}};
static const char *const both[] = {"efa", "cxi"};

static void expect_choice(wf_net_wish wish, const char *name)
{
    wish.ranks = 1;
    bed_open(wish);
    if (strcmp(wf_net_traits_of(bed[0].net)->name, name) != 0)
        test_fail(__FILE__, __LINE__, "got %s, not %s", wf_net_traits_of(bed[0].net)->name, name);
    bed_close();
}

static void rdma_is_preferred_between_hosts_only(void)
{
    expect_choice((wf_net_wish){.choice = ""}, "tcp:lo");
    expect_choice((wf_net_wish){.choice = "", .address = {AF_INET, 0, {127, 0, 0, 1}}}, "tcp:lo");
    expect_choice((wf_net_wish){.choice = "", .address = outside}, "cxi:cxi0");
    expect_choice((wf_net_wish){.choice = "", .address = outside, .turn = 3}, "cxi:cxi1");
}

static void a_choice_is_followed(void)
{
    expect_choice((wf_net_wish){.choice = "efa"}, "efa:rdmap0s6");
    expect_choice((wf_net_wish){.choice = ":rdmap0s7,rdmap0s6"}, "efa:rdmap0s7,rdmap0s6");
    expect_choice((wf_net_wish){.choice = "cxi:cxi1"}, "cxi:cxi1");
    wf_net_wish wish = {.choice = "efa:cxi0", .ranks = 1};
    CHECK_FAILS(wf_net_open(&wish, &bed[0].net, &bed[0].card), WEFT_UNSUPPORTED,
                "choose from cxi:cxi0,cxi1 efa:rdmap0s6,rdmap0s7 ");
}

static void a_broken_provider_is_passed_over_unless_chosen(void)
{
    setenv("SHIM", "broken=cxi", 1);
    expect_choice((wf_net_wish){.choice = "", .address = outside}, "efa:rdmap0s6");
    wf_net_wish wish = {.choice = "cxi", .ranks = 1};
    CHECK_FAILS(wf_net_open(&wish, &bed[0].net, &bed[0].card), WEFT_SYSTEM_ERROR,
                "cxi:cxi0 does not open: libfabric's fi_fabric failed: Permission denied");
}

static void rails_lead_only_where_both_have_them(void)
{
    bed_open((wf_net_wish){.choice = "efa:rdmap0s6,rdmap0s7", .ranks = 2});
    wf_net_close(bed[0].net);
    wf_net_wish wish = {.choice = "efa:rdmap0s6,rdmap0s7", .ranks = 2};
    CHECK_OK(wf_net_open(&wish, &bed[0].net, &bed[0].card));
    CHECK_OK(wf_net_register(bed[0].net, (uint64_t)bed[0].memory, 8, NULL, &bed[0].range, NULL));
    CHECK(strstr(wf_net_where(bed[0].net, 1).text, "unknown"));
    bed[1].card.rails = 1;
    CHECK_OK(wf_net_meet(bed[0].net, 1, &bed[1].card));
    CHECK(strncmp(wf_net_where(bed[0].net, 1).text, "efa-", 4) == 0);
    bed_do((bed_move){BED_WRITE, 0, 1, .bytes = 8});
    CHECK_FAILS(bed_try((bed_move){BED_WRITE, 0, 1, .bytes = 8, .rail = 1}), WEFT_INVALID, "rail");
    bed_close();
}

static size_t last_message, overtaken_messages, overtaken_writes;

/* Message n has n bytes, and follows a write of bytes 8n to 8n + 7. */
static void count_overtaking(int rank, const void *data, size_t bytes)
{
    (void)data;
    overtaken_messages += bytes < last_message;
    overtaken_writes += !bed_holds(bed[rank].memory + 8 * bytes, 0, 8 * bytes, 8);
    last_message = bytes;
}

static void the_shim_keeps_no_order(void)
{
    for (size_t i = 0; i < COUNT(both); i++) {
        bed_open((wf_net_wish){.choice = both[i], .ranks = 2});
        CHECK(!wf_net_traits_of(bed[0].net)->sends_after_writes);
        bed_on_message = count_overtaking;
        last_message = overtaken_messages = overtaken_writes = 0;
        while (!overtaken_messages || !overtaken_writes) {
            size_t n = (bed[0].ended + 1) % 1000;
            bed_start((bed_move){BED_WRITE, 0, 1, 8 * n, 8 * n, 8, 0});
            bed_start((bed_move){BED_SEND, 0, 1, .bytes = n});
            CHECK(bed[0].ended < 990);
        }
        bed_close();
    }
}

/* More of them than can be under way, so each must give its place back. */
static void every_failure_comes_back_with_its_token(void)
{
    setenv("SHIM", "fail=send:2 fail=write:2 fail=read:2", 1);
    for (size_t i = 0; i < COUNT(both); i++) {
        bed_open((wf_net_wish){.choice = both[i], .ranks = 2});
        for (size_t n = 0; n < 600; n++) {
            bed_start((bed_move){(bed_verb)(n % 3), 0, 1, .here = n, .bytes = 1});
            BED_AWAIT(bed[0].ended == n + 1);
            CHECK(bed[0].token == bed[0].memory + n);
            CHECK_EQ(bed[0].failed, n < 3 ? 0 : n - 2);
        }
        CHECK(strstr(bed[0].error, "No route to host") && strstr(bed[0].error, both[i]));
        bed_close();
    }
}

static void expect_no_gpu(const wf_gpu *gpu, const char *choice, const char *words, const char *why)
{
    setenv("SHIM", words, 1);
    bed_open((wf_net_wish){.choice = choice, .gpu = gpu, .ranks = 2});
    CHECK(strstr(wf_net_traits_of(bed[0].net)->no_gpu, why));
    bed_do((bed_move){BED_WRITE, 0, 1, .bytes = 8});
    bed_close();
}

static void gpu_memory_is_declined_with_the_reason(void)
{
    wf_gpu *gpu;
    fake_start(NULL);
    CHECK_OK(wf_gpu_open(WEFT_GPU(0), &gpu));
    for (size_t i = 0; i < COUNT(both); i++) {
        expect_no_gpu(gpu, both[i], "", "does not take GPU memory");
        expect_no_gpu(gpu, both[i], "hmem copies", "would copy GPU memory through CUDA");
    }
    expect_no_gpu(gpu, "tcp", "hmem", "no RDMA");
    wf_gpu_release(gpu);
}

static void gpu_memory_goes_straight_to_the_nic(void)
{
    wf_gpu *gpu;
    wf_scope scope;
    uint64_t memory;
    fake_start(NULL);
    setenv("SHIM", "hmem", 1);
    CHECK_OK(wf_gpu_open(WEFT_GPU(1), &gpu));
    CHECK_OK(wf_gpu_enter(gpu, &scope));
    CHECK_OK(WF_CU(MemAlloc, &memory, 1 << 16));
    for (size_t i = 0; i < COUNT(both); i++) {
        bed_open((wf_net_wish){.choice = both[i], .gpu = gpu, .ranks = 2});
        CHECK(!*wf_net_traits_of(bed[1].net)->no_gpu);
        wf_net_range *range;
        CHECK_OK(wf_net_register(bed[1].net, memory, 1 << 16, gpu, &range, &bed[1].key));
        bed_do((bed_move){BED_WRITE, 0, 1, .here = i, .there = 24, .bytes = 5000});

        wf_net_transfer back = {0, 0, range, memory + 24, 5000, &back};
        BED_AWAIT(wf_net_write(bed[1].net, &back, &bed[0].key, 100000) == WEFT_OK);
        BED_AWAIT(bed[1].ended);
        CHECK(bed_holds(bed[0].memory + 100000, 0, i, 5000));
        CHECK_EQ(shim_gpu_transfers(), i + 1);
        bed_close();
    }
    CHECK_OK(WF_CU(MemFree, memory));
    wf_gpu_leave(&scope);
    wf_gpu_release(gpu);
    CHECK(!fake_alive(fake_process_census()));
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(rdma_is_preferred_between_hosts_only),
        CASE(a_choice_is_followed),
        CASE(a_broken_provider_is_passed_over_unless_chosen),
        CASE(rails_lead_only_where_both_have_them),
        CASE(the_shim_keeps_no_order),
        CASE(every_failure_comes_back_with_its_token),
        CASE(gpu_memory_is_declined_with_the_reason),
        CASE(gpu_memory_goes_straight_to_the_nic),
    };
    return test_main(argc, argv, cases, COUNT(cases));
}
