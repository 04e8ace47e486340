/* The job's processes: all that descend from the launcher, but for those that it spares. */
#ifndef WF_CLI_TREE_H
#define WF_CLI_TREE_H

#include "base/system.h"

#include <sys/types.h>

/* Makes the launcher adopt orphans, so that no descendant can leave the tree. Spares the children
 * that it has already, such as the reader in `weft run ... > >(tee log)`. */
weft_status tree_open(void);
void tree_close(void);

/* Keeps a child and its descendants out of the job, until it is reaped or reclaimed. */
weft_status tree_spare(pid_t child);
void tree_reclaim(pid_t child);
bool tree_is_spared(pid_t child);

/* Reaps `child`, or any for -1, if it has ended. Returns its id, or 0. */
pid_t tree_reap(pid_t child, int *status);
bool tree_is_empty(void);
/* Signals each process once. `leaders` are unreaped children, or 0: their groups are signalled as
 * a whole, which a fork cannot outrun. */
void tree_signal(int number, const pid_t *leaders, int count);
/* Ctrl-Z: stops the job and this process. Once resumed, returns the nanoseconds that have passed.
 */
uint64_t tree_suspend(const pid_t *leaders, int count);
/* The signal that a child is dying of, or 0. That is known well before it can be reaped. */
int tree_fatal_signal(pid_t child);

#endif
