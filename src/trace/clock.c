#include "trace/clock.h"

#include <string.h>

/* Two quartz clocks part by no more than a nanosecond in this many. */
#define STEADY_FOR 10000

/* Whether `a` says more of `b`'s moment than `b` does. */
static bool outdoes(wf_sample a, wf_sample b)
{
    return a.error + (a.own > b.own ? a.own - b.own : b.own - a.own) / STEADY_FOR < b.error;
}

/* The sample whose neighbours are closest for its age: most events are recent. */
static uint64_t least_telling(const wf_drift *drift, uint64_t now)
{
    uint64_t found = 1;
    double least = 2;
    for (uint64_t i = 1; i + 1 < drift->count; i++) {
        uint64_t before = drift->samples[i - 1].own;
        double gap = (double)(drift->samples[i + 1].own - before) / (double)(now - before + 1);
        if (gap < least) {
            least = gap;
            found = i;
        }
    }
    return found;
}

void wf_drift_add(wf_drift *drift, wf_sample sample)
{
    while (drift->count && outdoes(sample, drift->samples[drift->count - 1]))
        drift->count--;
    if (drift->count && outdoes(drift->samples[drift->count - 1], sample))
        return;
    if (drift->count == WF_SAMPLES) {
        uint64_t gone = least_telling(drift, sample.own);
        memmove(&drift->samples[gone], &drift->samples[gone + 1],
                (--drift->count - gone) * sizeof sample);
    }
    drift->samples[drift->count++] = sample;
}

wf_sample wf_drift_at(const wf_drift *drift, uint64_t own)
{
    if (!drift->count)
        return (wf_sample){own, 0, 0};
    uint64_t next = 0;
    while (next < drift->count && drift->samples[next].own <= own)
        next++;
    wf_sample a = drift->samples[next ? next - 1 : 0];
    if (next == 0 || next == drift->count)
        return (wf_sample){own, a.lead, a.error + (next ? own - a.own : a.own - own) / STEADY_FOR};
    wf_sample b = drift->samples[next];
    /* Halved, so that no change of lead overflows on its way back from a double. */
    double part = (double)(own - a.own) / (double)(b.own - a.own);
    int64_t half = (int64_t)((double)(int64_t)(b.lead - a.lead) * part / 2);
    return (wf_sample){own, a.lead + 2 * (uint64_t)half, a.error > b.error ? a.error : b.error};
}

void wf_drift_extend(wf_drift *drift, const wf_drift *further)
{
    if (!drift->count) {
        *drift = *further;
        return;
    }
    for (wf_sample *sample = drift->samples; sample < drift->samples + drift->count; sample++) {
        wf_sample onward = wf_drift_at(further, sample->own + sample->lead);
        sample->lead += onward.lead;
        sample->error += onward.error;
    }
}
