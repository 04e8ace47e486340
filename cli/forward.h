/* A thread that merges the ranks' streams into one file, line by line.
 *
 * The file is shared with other processes, so it cannot be made non-blocking. A slow reader holds
 * up this thread and, through their pipes, the ranks; the main thread stays free for signals.
 */
#ifndef WF_CLI_FORWARD_H
#define WF_CLI_FORWARD_H

#include "base/system.h"

typedef struct forwarder forwarder;

/* It adds 1 to the eventfd `news` when a write fails, and when it has finished. */
weft_status forwarder_create(int file, int ranks, int tag, int news, forwarder **result);
/* Gives it a non-blocking descriptor to read and to close. The launcher's own is number `ranks`. */
void forwarder_add(forwarder *self, int rank, int fd);
weft_status forwarder_start(forwarder *self);
/* The errno of a write that failed, or 0. After one, it discards what it reads. */
int forwarder_error(const forwarder *self);
/* Asks it to write out what the streams hold now, and to stop. True once it has. */
bool forwarder_finish(forwarder *self);
/* Accepts null. Leaves one whose thread is stuck in a write to the end of the process. */
void forwarder_destroy(forwarder *self);

#endif
