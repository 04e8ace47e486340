/* The trial of a team's switch. Binding can succeed on a fabric that then delivers nothing. */
#include "window/region.h"

#include <weft/kernel/platform.h>

/* For a kernel that had seen that it may run just before the host said otherwise. */
#define GRACE (10 * WF_MILLISECOND)

typedef struct trial {
    weft_team *team;
    void *stream;
    uint64_t words; /* pinned: which kernel may run, then its result */
    uint64_t multicast, own;
} trial;

/* Half of the timeout, so that the others are still there for the vote. */
static weft_status await_kernel(const trial *on)
{
    for (uint64_t start = wf_clock();;) {
        int result = wf_cu.StreamQuery(on->stream);
        if (result != CU_NOT_READY)
            return wf_driver_status("the switch's trial", result);
        WF_TRY(wf_check_aborted(on->team));
        uint64_t waited = wf_clock() - start;
        if (waited >= on->team->timeout / 2)
            return wf_fail(WEFT_UNSUPPORTED, "the switch's trial kernel did not finish; the fabric "
                                             "is stuck, or other kernels fill the GPU");
        wf_back_off(waited);
    }
}

/* Adds to every rank's word; or with 0, sums them. */
static weft_status launch(trial *on, uint64_t add)
{
    const wf_gpu *gpu = on->team->gpu;
    uint64_t serial = (uint64_t)on->team->round + 1;
    wf_store(on->words + 8, 0);
    wf_store(on->words, serial);
    weft_status status =
        WF_CU(LaunchKernel, gpu->kernels[0][WF_KERNEL_TRIAL], 1, 1, 1, 1, 1, 1, 0, on->stream,
              (void *[]){&on->words, &serial, &on->multicast, &add}, NULL);
    if (status == WEFT_OK)
        status = await_kernel(on);
    /* A kernel that starts late then does nothing, for the address may be gone. */
    wf_store(on->words, 0);
    if (status != WEFT_OK)
        wf_nap(GRACE);
    return status;
}

static weft_status add_own(trial *on)
{
    const wf_gpu *gpu = on->team->gpu;
    if (gpu->no_kernels[0])
        return wf_fail(WEFT_UNSUPPORTED, "the switch cannot be tried: %s", gpu->no_kernels);
    /* Of its own, so that a kernel that never starts holds up no other set-up. */
    WF_TRY(WF_CU(StreamCreate, &on->stream, CU_NON_BLOCKING));
    return launch(on, (uint64_t)on->team->rank + 1);
}

static weft_status check_sums(trial *on)
{
    uint64_t ranks = (uint64_t)on->team->size, wanted = ranks * (ranks + 1) / 2, own;
    WF_TRY(launch(on, 0));
    WF_TRY(wf_gpu_read(on->team->gpu, &own, on->own, sizeof own));
    uint64_t all = wf_load(on->words + 8);
    if (own == wanted && all == wanted * ranks)
        return WEFT_OK;
    return wf_fail(WEFT_UNSUPPORTED,
                   "the switch failed its trial, with %llu for %llu and %llu for %llu; check "
                   "nvidia-fabricmanager and its log",
                   (unsigned long long)own, (unsigned long long)wanted, (unsigned long long)all,
                   (unsigned long long)(wanted * ranks));
}

static uint64_t own_word(const wf_hold *hold)
{
    return wf_part(hold->region, hold->region->parts - 1, hold->rank)->base;
}

weft_status wf_switch_try(wf_hold *hold, const char *step, uint64_t multicast)
{
    weft_team *team = hold->team;
    hold->tried_switch = true;
    trial on = {.team = team,
                .words = (uint64_t)(wf_answers_of(team->home, team->rank) + WF_HOST_CALLS),
                .multicast = multicast,
                .own = own_word(hold)};
    wf_scope scope;
    weft_status status = wf_gpu_enter(team->gpu, &scope);
    status = wf_vote(team, step, status == WEFT_OK ? add_own(&on) : status, NULL, 0);
    if (status == WEFT_OK)
        status = wf_vote(team, step, check_sums(&on), NULL, 0);
    if (on.stream)
        wf_cu.StreamDestroy(on.stream);
    wf_gpu_leave(&scope);
    team->switch_proved = status == WEFT_OK;
    return status;
}

weft_status wf_switch_spare(wf_hold *hold)
{
    if (wf_part(hold->region, hold->region->parts - 1, hold->rank)->reserved)
        return WEFT_OK;
    wf_scope scope;
    WF_TRY(wf_gpu_enter(hold->gpu, &scope));
    weft_status status = wf_gpu_read(hold->gpu, &hold->first_word, own_word(hold), 8);
    if ((hold->tried_switch = status == WEFT_OK))
        status = wf_gpu_zero(hold->gpu, own_word(hold), 8);
    wf_gpu_leave(&scope);
    return status;
}

weft_status wf_switch_clear(const wf_hold *hold)
{
    if (!hold->tried_switch)
        return WEFT_OK;
    wf_scope scope;
    WF_TRY(wf_gpu_enter(hold->gpu, &scope));
    weft_status status = wf_gpu_write(hold->gpu, own_word(hold), &hold->first_word, 8);
    wf_gpu_leave(&scope);
    return status;
}
