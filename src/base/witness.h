/* How a process under the checker tells `weft check` about itself. A launcher in between may close
 * descriptors and swallow output, so `weft check` listens at a name that follows from its process
 * id, and the process tries each of its ancestors. */
#ifndef WF_BASE_WITNESS_H
#define WF_BASE_WITNESS_H

#include "base/socket.h"

#include <sys/types.h>

/* The whole of a message, which is one byte on a SOCK_SEQPACKET connection of its own. */
typedef enum wf_testimony {
    WF_WITNESS_RAN = 1,
    WF_WITNESS_REPORTED
} wf_testimony;

wf_name wf_witness_name(pid_t listener);
/* Does not wait, and does nothing without a listener. */
void wf_witness_tell(wf_testimony testimony);

#endif
