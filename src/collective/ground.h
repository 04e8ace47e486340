/* What a set of collectives and a mixture of experts both stand on: channels and a scratch window.
 */
#ifndef WF_COLLECTIVE_GROUND_H
#define WF_COLLECTIVE_GROUND_H

#include "base/settings.h"
#include "base/sized.h"
#include "collective/parts.h"
#include "route/grid.h"

/* The first member of an object that the window frees when it goes. */
typedef struct wf_ground {
    weft_team *team;
    weft_channels *channels;
    weft_window *window;
    weft_window *depot; /* or null */
    weft_side side;
    weft_channel ch;
    weft_view view;
    uint32_t traits;
    uint32_t share; /* the fewest multiprocessors that a rank has, or 0 if none uses a GPU */
    bool shares_gpu;
} wf_ground;

#define WF_MOST_OPTIONS 12

typedef struct wf_option {
    const char *name;
    uint64_t value;
} wf_option;

/* Collective: a vote on `status` and on the options, which end with a null name. Fills in all but
 * the channels, the window and their handles. WF_APART is a forecast, and WF_FAR not known yet. */
weft_status wf_ground_survey(wf_ground *ground, weft_status status, const wf_option *options,
                             weft_memory memory, bool network_only);
/* The default number of blocks. */
uint32_t wf_ground_blocks(const wf_ground *ground);
/* Both are collective. The second takes over the object, which is gone if either fails. */
weft_status wf_ground_connect(wf_ground *ground, const weft_channels_options *options);
weft_status wf_ground_furnish(wf_ground *ground, size_t bytes, weft_window_options options);
void wf_ground_free(wf_ground *ground);

/* For each call. */
weft_status wf_ground_check(const wf_ground *ground, weft_when when);
/* Refuses a call for a broken rule. */
weft_status wf_ground_refuse(wf_verdict verdict, int peer);

/* The CPU's loops, with the widest vectors that it has. */
extern const wf_loops wf_vector_loops;
/* For tests: the widest that those may use, from 0 for the baseline. */
extern int wf_widest_vectors;

#endif
