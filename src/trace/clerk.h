/* A process's part in writing WEFT_TRACE. Each has a thread, and one of a host's at a time is the
 * clerk, which notices deaths, talks to other hosts, and writes the file. */
#ifndef WF_TRACE_CLERK_H
#define WF_TRACE_CLERK_H

#include "trace/binder.h"

/* Makes the process a member until it exits, unless it is one. `tend`, which may be null, brings
 * its own books' covers up to date; at exit it ends them, and says whether any rank had not left.
 */
weft_status wf_clerk_start(const char *file, uint64_t patience, bool (*tend)(bool exiting));
/* For a team that spans hosts: has the clerk listen on the interface of `address`, unless it does
 * somewhere. */
weft_status wf_clerk_listen(wf_address address, uint64_t patience);
/* A rank has left. If it was the host's last, waits for the file, since the process may not exit
 * in an orderly way. */
void wf_clerk_note_leaving(void);
/* A rank of this host has died. */
void wf_clerk_note_death(void);
/* What exit does. Fails if the file could not be written. */
weft_status wf_clerk_finish(void);

#endif
