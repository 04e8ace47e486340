/* OpenSHMEM's names for what Weft's reports say. */
#include "inside.h"

#include <stdio.h>

static const weft_term common[] = {
    {"rank", "PE"},
    {"ranks", "PEs"},
    {"channel", "context"},
    {"flushed", "completed"},
    {"the team", "the job"},
    {"weft_flush, or wait for the put's counter,", "shmem_quiet"},
    {"weft_flush", "shmem_quiet"},
    {"weft_quiet", "shmem_quiet"},
    {"weft_fence", "shmem_fence"},
    {"weft_barrier", "shmem_barrier_all"},
    {"weft_team_meet", "shmem_finalize"},
    {"a weak signal shows only its own put; make it strong, or",
     "a signal shows only its own put;"},
    {"values, atomics and packets order nothing; use a signal",
     "puts and atomics order nothing; use shmem_put_signal"},
    {"nothing is ordered across channels; use one for both, or call weft_quiet on the data's first",
     "other contexts, syncs and collectives complete nothing; call shmem_quiet, or shmem_ctx_quiet "
     "on the data's context, first"},
    {"with the same channel and index", "on the same team"},
};

/* A team keeps pointing at its terms. */
typedef struct glossary {
    weft_term terms[SH_COUNT(common) + SH_SEGMENTS + 2];
    char windows[SH_SEGMENTS + 1][32];
} glossary;

void sh_teach(weft_team *team, const uint64_t *windows, int count)
{
    static glossary of_hosts, of_devices;
    glossary *it = team == sh.team ? &of_hosts : &of_devices;
    memcpy(it->terms, common, sizeof common);
    weft_term *next = it->terms + SH_COUNT(common);
    for (int i = 0; i < count; i++) {
        snprintf(it->windows[i], sizeof it->windows[i], "window %llu",
                 (unsigned long long)windows[i]);
        *next++ = (weft_term){it->windows[i], it == &of_devices ? "the device heap"
                                              : i == 0          ? "the symmetric heap"
                                              : i < count - 1   ? "the global variables"
                                                                : "the library's buffers"};
    }
    *next = (weft_term){NULL, NULL};
    weft_team_set_glossary(team, it->terms);
}
