/* Starting a process. Each leads its own process group, and dies with the launcher. */
#ifndef WF_CLI_CHILD_H
#define WF_CLI_CHILD_H

#include "base/system.h"

#include <sys/types.h>

/* Otherwise the next descriptor to be opened would pass for a closed one. */
weft_status child_fill_standard_descriptors(void);
/* Lets the launcher hold at least this many descriptors. Children get the old limit back. */
weft_status child_reserve_files(size_t count);

/* Like fork(). The child gets `death_signal` if the launcher dies first. */
pid_t child_fork(int death_signal);
/* Runs a program from PATH with these as descriptors 0, 1 and 2, where -1 is /dev/null. Returns
 * an errno, or 0 once the program runs. */
int child_start(char *const *argv, const int stdio[3], int death_signal, pid_t *pid);
/* Gives a child's wait status. Returns false, and kills the child, if the deadline passes or
 * `give_up` holds first. */
bool child_finish(pid_t pid, uint64_t deadline, bool (*give_up)(void), int *status);

#endif
