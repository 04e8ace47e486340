/* Hosts whose clocks differ. */
#include "cases.h"
#include "trace/clock.h"
#include "trace/timeline.h"

#include <stdlib.h>
#include <time.h>

static time_t skew;

int __real_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = __real_clock_gettime(clock, now);
    now->tv_sec += clock == CLOCK_MONOTONIC ? skew : 0;
    return result;
}

/* Two processes a host. The first host's clock lies between the others'. */
static void pass_when_skewed(const test_rank *me)
{
    static const time_t skews[] = {5000, 0, 900000};
    skew = skews[me->host];
    trace_on_host(me->host);
    traced my = trace_equip(test_join(me, WEFT_GPU_NONE, 0));
    CHECK_OK(pass_rounds(weft_thread(), my.ch, my.view));
    for (uint32_t i = 0; i < STAMPS; i++)
        CHECK_OK(stamp(weft_thread(), my.ch, wf_clock() - (uint64_t)skew * WF_SECOND));
    weft_team_leave(my.team);
}

void skewed_hosts_are_aligned_in_one_file(void)
{
    test_need_network();
    trace_begin();
    test_spread(3);
    test_ranks(5, 1, pass_when_skewed, NULL);
    trace_check("hosts");
}

static uint64_t drifted(uint64_t own)
{
    return own - 7 * WF_SECOND + own / 20000;
}

/* An hour of a clock that gains 50 in a million. Every third comparison is held up, and wrong. */
void drift_is_followed(void)
{
    wf_drift drift = {0}, twice = {0};
    for (uint64_t i = 0, own = 10 * WF_SECOND; i < 3600; i++, own += WF_SECOND) {
        uint64_t error = i % 3 == 1 ? 10 * WF_MILLISECOND : WF_MICROSECOND;
        wf_drift_add(&drift, (wf_sample){own, drifted(own) - own + error / 2, error});
    }
    wf_drift_extend(&twice, &drift);
    wf_drift_extend(&twice, &(wf_drift){1, {{0, WF_SECOND, 0}}});
    for (uint64_t own = 10 * WF_SECOND; own < 3600 * WF_SECOND; own += 700 * WF_MILLISECOND) {
        CHECK(llabs((long long)(wf_drift_convert(&drift, own) - drifted(own))) <= 1000);
        CHECK_EQ(wf_drift_convert(&twice, own), wf_drift_convert(&drift, own) + WF_SECOND);
    }
}

/* The receiver lost its core as its wait began, and then found the packet there. */
void a_packet_leaves_after_its_senders_last_call(void)
{
    wf_sheet sheets[] = {{.cover = {.rank = 0, .alive = 9000}},
                         {.cover = {.rank = 1, .alive = 9000}}};
    wf_slice slices[] = {{1000, 3000, 1000, .op = WEFT_OP_QUIET},
                         {5000, 5006, 5000, .op = WEFT_OP_PACKET_PUT, .peer = 1, .value = 7},
                         {2000, 2006, 2000, .op = WEFT_OP_PACKET_WAIT, .sheet = 1, .value = 7}};
    wf_timeline timeline = {sheets, slices, .sheet_count = 2, .slice_count = 3};
    CHECK(wf_timeline_connect(&timeline));
    CHECK_EQ(slices[2].source, 2);
    CHECK_EQ(slices[1].begin, 3001);
    CHECK_EQ(slices[2].end, 3001 + WF_LEAST_FLIGHT);
}
