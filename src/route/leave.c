/* Leaving a team undoes every layer, so it lives in the top one. */
#include "route/route.h"

void weft_team_leave(weft_team *team)
{
    if (!team || team->inherited)
        return;
    /* A shrink may give up on its new team before that has a board. */
    if (team->home)
        wf_regions_retire(team);
    if (wf_serves_peers(team)) {
        wf_team_withdraw(team);
        wf_regions_outstay(team);
    }
    wf_checker_stop(team);
    wf_mlx5_halt(team);
    wf_engine_stop(team);
    wf_launcher_stop(team);
    /* First, since unpinning waits for kernels, which may wait for this rank. */
    if (team->courier || team->mlx5)
        wf_team_end(team);
    wf_mlx5_stop(team);
    wf_courier_stop(team);
    wf_team_destroy(team, wf_regions_destroy);
}
