/* What comes back from the all-gather of a program, of MPI or of PMIx. This is rank 1 of 2. */
#include "team/exchange.h"
#include "base/curve.h"
#include "tape.h"

/* Where a card has its host, and a notice its addresses. */
#define HOST_AT 48
#define ADDRESSES_AT 20

/* The real one would take nearly all the time, and has no branch to find. */
STAND_IN(wf_point, wf_curve, const wf_point *private_key, const wf_point *theirs)
{
    return theirs ? *theirs : *private_key;
}

void tape_compose(void *message, size_t bytes)
{
    REQUIRE(bytes == sizeof(wf_muster_answer));
    *(wf_muster_answer *)message = (wf_muster_answer){WEFT_OK, 1, 1, 2, .address = tape_address};
}

static weft_status gather(void *rounds, const void *mine, void *all, size_t bytes)
{
    char *first = all;
    memcpy(first, mine, bytes);
    memcpy(first + bytes, mine, bytes);
    if ((*(int *)rounds)++ == 0)
        first[HOST_AT] = 'z';
    else
        memcpy(first + ADDRESSES_AT, &(wf_addresses){1, {tape_address}}, sizeof(wf_addresses));
    fuzz_spoil(&tape, all, 2 * bytes);
    return WEFT_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count)
{
    /* First unspoilt, to see that the offsets above are right. */
    static const uint8_t plain[] = {0, 0, 128};
    static bool began;
    tape = began ? (fuzz_input){bytes, count} : (fuzz_input){plain, sizeof plain};
    int rounds = 0, reservation;
    wf_venue venue;
    wf_exchange exchange = {gather, &rounds, 2, "127.0.0.1", TAPE_PATIENCE};
    weft_status status = wf_exchange_run(&exchange, &venue, &reservation);
    REQUIRE(fuzz_is_final(status) && reservation < 0);
    REQUIRE(status != WEFT_OK || rounds == 1 || wf_address_is_sound(&venue.address));
    REQUIRE(began || (status == WEFT_OK && rounds == 2));
    began = true;
    return 0;
}
