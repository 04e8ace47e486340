/* Ranks of the network layer alone, all on one thread. */
#ifndef TESTS_NET_BED_H
#define TESTS_NET_BED_H

#include "harness.h"
#include "net/net.h"

#define BED_RANKS 4
#define BED_BYTES ((size_t)1 << 20)

typedef struct bed_rank {
    wf_net *net;
    wf_net_card card;
    unsigned char *memory; /* BED_BYTES, of bed_byte(rank, offset) */
    wf_net_range *range;
    wf_net_key key;
    size_t ended, failed, messages;
    void *token; /* of the last transfer to end */
    char error[200];
} bed_rank;

extern bed_rank bed[BED_RANKS];
/* Sees each message, if it is set. */
extern void (*bed_on_message)(int rank, const void *data, size_t bytes);

/* Skips the case if there is no libfabric. */
void bed_need_libfabric(void);
/* Opens the wish's ranks, at most BED_RANKS, which then know each other. A null choice is
 * WEFT_NETWORK. */
void bed_open(wf_net_wish wish);
void bed_close(void);
unsigned char bed_byte(int rank, size_t offset);
/* Whether `data` is what `rank` had at `offset` to begin with. */
bool bed_holds(const void *data, int rank, size_t offset, size_t bytes);
/* Returns the number of events. */
size_t bed_poll_rank(int rank);
/* Polls every open rank once. Fails the case if the bed has been open for too long. */
void bed_poll(void);
#define BED_AWAIT(condition) \
    while (!(condition))     \
    bed_poll()

typedef enum bed_verb {
    BED_SEND,
    BED_WRITE,
    BED_READ
} bed_verb;

typedef struct bed_move {
    bed_verb verb;
    int from, to; /* the rank that calls, and its peer */
    size_t here, there, bytes;
    uint32_t rail;
} bed_move;

/* The token is the local address. A send that ends at once counts as ended. */
weft_status bed_try(bed_move move);
/* Polls until the layer takes it. */
void bed_start(bed_move move);
/* The same, and waits for it to end without an error. */
void bed_do(bed_move move);

#endif
