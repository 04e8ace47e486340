/* The engine's way into its rank's GPU memory. It launches nothing, since kernels that wait for it
 * may fill the GPU: it has one stream of copies and writes, which take effect in order.
 * After a failure, every call does nothing, and wf_stage_check says why. */
#ifndef WF_ENGINE_STAGE_H
#define WF_ENGINE_STAGE_H

#include "team/team.h"

typedef struct wf_stage_state wf_stage_state;

/* Close it also after a failure. */
weft_status wf_stage_open(weft_team *team, wf_stage_state **made);
/* Accepts null. */
void wf_stage_close(wf_stage_state *stage);
/* Lets the waits on a channel listen. */
void wf_stage_fill(const wf_stage_state *stage, wf_channel_table *table);
/* Issues what has been gathered, and gives the thread its own GPU context back. */
void wf_stage_rest(wf_stage_state *stage);
weft_status wf_stage_check(const wf_stage_state *stage);

/* `from` is free on return. At most a message's worth. */
void wf_stage_write(wf_stage_state *stage, uint64_t to, const void *from, size_t bytes);

/* Eight aligned bytes, in one piece. With `release`, whoever sees them sees all before. */
void wf_stage_word(wf_stage_state *stage, uint64_t to, uint64_t value, bool release);
/* `to` is pinned. */
void wf_stage_read(wf_stage_state *stage, void *to, uint64_t from, size_t bytes);
/* Waits for a copy, which is aligned as `from` is, and lasts until the next call. */
void *wf_stage_fetch(wf_stage_state *stage, uint64_t from, size_t bytes);
/* Makes what NICs have written visible to kernels. */
void wf_stage_admit(wf_stage_state *stage);
/* WEFT_UNSUPPORTED, with the reason, if that cannot be done. */
weft_status wf_stage_can_admit(const wf_stage_state *stage);

/* A gate that is passed once all so far has taken effect. */
uint64_t wf_stage_mark(wf_stage_state *stage);
bool wf_stage_passed(wf_stage_state *stage, uint64_t gate);
/* Waits for all so far, and says whether it took effect. Accepts null. */
bool wf_stage_wait(wf_stage_state *stage);

#endif
