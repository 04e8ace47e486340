/* What the benchmarks' ranks do together. */
#include "bench.h"

#include <stdio.h>

bool fine(weft_status status)
{
    if (status != WEFT_OK)
        fprintf(stderr, "weft bench: %s\n", weft_last_error());
    return status == WEFT_OK;
}

bool take_highest(weft_team *team, double *value)
{
    double all[WEFT_MAX_RANKS];
    if (!fine(weft_team_all_gather(team, value, all, sizeof *value)))
        return false;
    for (int i = 0; i < weft_team_size(team); i++)
        *value = all[i] > *value ? all[i] : *value;
    return true;
}
