/* What the tests of failures add to the proxy route's bed. */
#ifndef TESTS_FAILURES_BED_H
#define TESTS_FAILURES_BED_H

#include "../host/support.h"
#include "../proxy/bed.h"

#include <sys/types.h>

/* As test_main. Loads libfabric once, and not in each rank of each case. */
int failures_main(int argc, char **argv, const test_case *cases, size_t count);
/* Runs directly; and, if there is a network, also by proxy on one host and across two. All three
 * run at once, since they mostly sleep. */
void run_on_all_routes(layout how, void (*body)(seat *s));
/* For a rank that cannot meet the others any more. */
void leave(seat *s);

/* Waits for signal 0 to reach a value. */
weft_status wait_for(const seat *s, int from, uint64_t value, weft_flags flags);
void notify(const seat *s, int peer, uint32_t slot);
/* The survivors `a` and `b` pass data to each other. */
void go_on_as_a_pair(seat *s, box room, int a, int b);
#define PAIR_BYTES ((size_t)300 << 10)

weft_health health_of(const seat *s, int rank);
void await_health(const seat *s, int rank, weft_health health);
/* Until the rank shows so many waits. */
void await_waits(const seat *s, int rank, int count);

#define MOST_PIDS 8
/* Collective. */
void gather_pids(const seat *s, pid_t pids[MOST_PIDS]);

#define CHECK_HAS(text, part) check_has(__FILE__, __LINE__, text, part)
void check_has(const char *file, int line, const char *text, const char *part);

#endif
