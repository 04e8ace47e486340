/* Both sides of a muster. */
#include "base/muster.h"
#include "tape.h"

#define PARTIES 3
#define RANKS 2

void tape_compose(void *message, size_t bytes)
{
    uint8_t choice = fuzz_byte(&tape);
    if (bytes == sizeof(wf_muster_call))
        *(wf_muster_call *)message = (wf_muster_call){WF_MUSTER_FORMAT,
                                                      choice % 4 - 1,
                                                      PARTIES,
                                                      RANKS,
                                                      {{choice / 4 % 4}},
                                                      .host.network = choice / 128};
    else
        *(wf_muster_answer *)message = (wf_muster_answer){
            choice % 2 ? WEFT_AGAIN : WEFT_OK, 1, RANKS, PARTIES * RANKS, .address = tape_address};
}

static weft_status lead(wf_muster *muster, const wf_addresses *own)
{
    wf_doors doors;
    tape_listens = true;
    REQUIRE(wf_doors_open(own, &doors) == WEFT_OK);
    weft_status status = wf_muster_lead(muster, &doors);
    wf_doors_close(&doors);
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count)
{
    tape = (fuzz_input){bytes, count};
    wf_addresses addresses = {2, {tape_address, tape_address}};
    wf_muster muster = {.noun = "host",
                        .number = fuzz_byte(&tape) % 3 - 1,
                        .parties = PARTIES,
                        .ranks = RANKS,
                        .deadline = wf_clock() + TAPE_PATIENCE};
    weft_status status =
        muster.number == 0 ? lead(&muster, &addresses) : wf_muster_attend(&muster, &addresses);
    REQUIRE(fuzz_is_final(status));
    if (status == WEFT_OK) {
        REQUIRE(muster.number >= 0 && muster.number < PARTIES);
        REQUIRE(muster.first >= 0 && muster.first + RANKS <= muster.total);
        REQUIRE(muster.total <= WEFT_MAX_RANKS && wf_address_is_sound(&muster.venue.address));
        REQUIRE(muster.wire_count == (muster.number ? 1 : PARTIES));
    }
    wf_muster_hang_up(&muster);
    wf_close(&muster.reservation);
    return 0;
}
