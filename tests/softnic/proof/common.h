/* Properties of both the software NIC and the bridge. */
#ifndef TESTS_SOFTNIC_PROOF_COMMON_H
#define TESTS_SOFTNIC_PROOF_COMMON_H

#include "bed.h"

/* Writes, reads and 8-byte atomics on a connected lane. They use the first half of both memories.
 */
void check_operations(lane *out);
/* `count` additions in batches, a few of them signalled, so that the ring and the CQ wrap. */
void check_many(lane *out, uint32_t count);
/* Posts the request between two others. It must fail thus, and all that follow are flushed. */
void check_refused(pair *two, work bad, int syndrome);

#endif
