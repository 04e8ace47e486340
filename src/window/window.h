/* A window, and its move from one team to another. */
#ifndef WF_WINDOW_WINDOW_H
#define WF_WINDOW_WINDOW_H

#include "window/region.h"

enum {
    WF_DATA_PART,
    WF_PAD_PART
};

struct weft_window {
    wf_hold hold;
    weft_window_options options; /* as it was made with */
    bool registered;
    bool void_tables; /* a move has begun */
    bool in_place;    /* and has left its data on the pages that its team has mapped */
};

/* Collective on `to`: a window on the memory of `old`, which stays its owner. It has no destructor.
 * `prepare` is as in wf_plan. */
weft_status wf_window_remake(weft_window *old, weft_team *to, wf_prepare *prepare,
                             weft_window **made);

/* The windows that go from a team to the next. All zero is none. */
typedef struct wf_cargo {
    struct wf_crate {
        weft_window *old, *made;
    } * crates;
    size_t count;
    int left_behind;
} wf_cargo;

/* Collective on `next`, which weft_team_shrink made of `old`. Cuts `old` off, and remakes its
 * windows. Those belong to `next`, and the caller frees `crates`, also if this fails. */
weft_status wf_cargo_load(wf_cargo *cargo, weft_team *old, weft_team *next);
/* Makes the caller's windows the new ones. */
void wf_cargo_deliver(const wf_cargo *cargo);

#endif
