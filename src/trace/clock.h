/* How one clock stands to another, from comparisons at several times, since both drift. */
#ifndef WF_TRACE_CLOCK_H
#define WF_TRACE_CLOCK_H

#include "base/system.h"

#define WF_SAMPLES 16

/* At `own`, the other clock was `lead` ahead, to within `error`. */
typedef struct wf_sample {
    uint64_t own, lead, error;
} wf_sample;

/* With no samples, the two clocks are one. */
typedef struct wf_drift {
    uint64_t count;
    wf_sample samples[WF_SAMPLES];
} wf_drift;

/* For a sample that is later than the others. Keeps the most telling ones. */
void wf_drift_add(wf_drift *drift, wf_sample sample);
wf_sample wf_drift_at(const wf_drift *drift, uint64_t own);
/* Makes `drift` lead on to the clock that `further` leads to. */
void wf_drift_extend(wf_drift *drift, const wf_drift *further);

static inline uint64_t wf_drift_convert(const wf_drift *drift, uint64_t own)
{
    return own + wf_drift_at(drift, own).lead;
}

#endif
