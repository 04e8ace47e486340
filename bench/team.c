/* What the benchmarks' ranks do together. */
#include "bench.h"

bool take_highest(weft_team *team, double *value)
{
    double all[WEFT_MAX_RANKS];
    if (!fine(weft_team_all_gather(team, value, all, sizeof *value)))
        return false;
    for (int i = 0; i < weft_team_size(team); i++)
        *value = all[i] > *value ? all[i] : *value;
    return true;
}
