/* The checker. Under WEFT_CHECK it carries out every operation of a team, as late and as far out
 * of order as the memory model allows, and reports the races that it brings about. */
#ifndef WF_CHECK_CHECK_H
#define WF_CHECK_CHECK_H

#include "engine/engine.h"

/* The tables of so many freed regions stay, so that a late call is reported and does not crash. */
#define WF_FREED_KEPT 256U

/* What the checker needs of a set of channels. */
typedef struct wf_set_terms {
    uint32_t channels, signals, counters, barriers;
    bool weak;           /* strong signals were declined */
    wf_tallies *tallies; /* for each channel, or null */
} wf_set_terms;

/* How many threads of a rank's kernels can be with it at once: a power of two. Set it before any
 * team forms. */
extern uint32_t wf_desk_count;

/* Makes the rank's checker, unless it has one. With `for_kernels`, it gets desks for them too. */
weft_status wf_checker_start(weft_team *team, bool for_kernels);
/* Adds to a channel's table the way to the checker. */
void wf_checker_fill(const weft_team *team, wf_channel_table *table);
/* Shows it a region, and the rank's two tables. `terms` is null for a window. */
weft_status wf_checker_publish(weft_team *team, const wf_layout *layout, const wf_tables *tables,
                               const wf_set_terms *terms);

/* These do nothing without the checker. */
/* Lands what the rank has in flight with the region. Its handles count as freed from now on. With
 * `strictly`, an operation that still needs the rank's own copy is a finding. */
void wf_checker_retire(weft_team *team, uint64_t id, bool strictly);
/* Must come before the region's memory goes from this process. */
void wf_checker_withdraw(weft_team *team, uint32_t slot, const wf_memory *memory);
/* Lands all that the rank has in flight. */
void wf_checker_settle(weft_team *team);
/* For a shrink: nothing lands in the windows of this process any more. */
void wf_checker_halt(weft_team *team);
void wf_checker_stop(weft_team *team);
/* For a home that has no regions left. */
void wf_checker_forget(wf_home *home);

/* These need a checker. */
/* For a wf_call's site: stands for a return address in the program. */
const char *wf_checker_site(weft_team *team, const void *caller);
/* Carries out the wf_call of weft_host_wait_until. */
weft_status wf_checker_await(weft_team *team, const void *call, const weft_condition *condition);
/* Reports a wf_call that the host has refused. */
void wf_checker_refuse(weft_team *team, const void *call);
/* The host's read or write of a signal, which the checker keeps. */
weft_status wf_checker_signal(weft_team *team, uint64_t set, uint32_t index, uint32_t slot,
                              bool write, uint64_t *value);

#endif
