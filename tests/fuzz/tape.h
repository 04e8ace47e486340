/* Stands in for the network and the clock, as a peer that has the secret and says anything. No
 * socket is opened: a descriptor is an eventfd that is always ready. */
#ifndef TESTS_FUZZ_TAPE_H
#define TESTS_FUZZ_TAPE_H

#include "base/address.h"
#include "fuzz.h"

/* The clock moves on whenever it is read. This is fifty readings. */
#define TAPE_PATIENCE (2 * WF_SECOND)

extern fuzz_input tape;
/* Whether listening succeeds, and so who hosts a meeting. */
extern bool tape_listens;
extern const wf_address tape_address;

/* The target's: fills in a valid message of this size, over zeros. The tape then spoils it. */
void tape_compose(void *message, size_t bytes);

#endif
