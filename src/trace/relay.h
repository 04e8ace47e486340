/* The clerk's traffic with other hosts. Each sends its books, again and again, to the most senior
 * other host that it reaches. So the head has all of them, and so has its deputy. */
#ifndef WF_TRACE_RELAY_H
#define WF_TRACE_RELAY_H

#include "trace/binder.h"

/* Waits for traffic or for `other` to be readable, for a tick at most, and handles the traffic. */
void wf_relay_turn(int other, int milliseconds);
/* The last of the binder's `asked` for which another host has everything. */
uint64_t wf_relay_passed(void);
/* `settled` tells the callers that the file is not left to them. */
void wf_relay_stop(bool settled);
/* In a forked child. */
void wf_relay_disown(void);

/* Whether no senior host is left. */
bool wf_relay_is_head(void);
/* Whether a junior host that is in touch still has ranks. */
bool wf_relay_awaits(void);

#endif
