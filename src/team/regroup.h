/* The team of those who are in a view. It owes nothing to the old team's votes, which may be
 * broken.
 */
#ifndef WF_TEAM_REGROUP_H
#define WF_TEAM_REGROUP_H

#include "team/accord.h"

/* Where a team that weft_team_shrink made came from. */
typedef struct wf_descent {
    char unfenced[WF_MESSAGE_BYTES];
    int old_size;
    int ranks[]; /* the new number of each old rank, or -1; then the old number of each new one */
} wf_descent;

/* Makes the rank's membership to be, and shows WF_HERE. Destroy it also if this fails. */
weft_status wf_regroup_offer(wf_accord *accord, weft_team **next);
/* Collective, after WF_BUILD. A rank that fails before it can vote fails alone. */
weft_status wf_regroup_form(const wf_accord *accord, weft_team *next);

#endif
