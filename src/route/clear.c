/* Forgetting a rank's failures, which the engine has a part in. */
#include "route/route.h"

weft_status weft_team_clear(weft_team *team)
{
    if (!team)
        return wf_finish("team_clear", wf_need(team, "the team"));
    wf_forget_failures(team);
    wf_engine_forgive(team);
    return wf_finish("team_clear", wf_check_aborted(team));
}
