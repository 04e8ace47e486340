/* Forgetting a rank's failures, which the engine has a part in. */
#include "route/route.h"

weft_status weft_team_clear(weft_team *team)
{
    if (!team)
        return wf_finish("team_clear", wf_need(team, "the team"));
    /* A call that gave up on the NIC has left it memory, which the latch keeps others from. */
    weft_status status = wf_mlx5_settle(team);
    if (status == WEFT_TIMEOUT &&
        wf_acquire_small(wf_latch_at(team->home, team->rank, team->size), 4))
        return wf_finish("team_clear", status);
    wf_forget_failures(team);
    wf_mlx5_forgive(team);
    wf_engine_forgive(team);
    return wf_finish("team_clear", wf_check_aborted(team));
}
