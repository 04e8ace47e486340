/* What one host's `weft run` hears from the others while the job runs. */
#include "../../cli/hosts.h"
#include "tape.h"

#define HOSTS 3
#define RANKS 6

void tape_compose(void *message, size_t bytes)
{
    uint8_t choice = fuzz_byte(&tape);
    REQUIRE(bytes == sizeof(host_news));
    *(host_news *)message = (host_news){HOST_FAILED + choice % HOST_IDLE,
                                        choice / HOST_IDLE % HOSTS, 1, choice / 128, "a reason"};
}

static void check_verdict(const host_news *verdict)
{
    REQUIRE(verdict->status >= 0 && verdict->status <= 255);
    REQUIRE(verdict->number >= 0 && verdict->number < HOSTS);
    REQUIRE(memchr(verdict->reason, 0, sizeof verdict->reason));
    for (const char *letter = verdict->reason; *letter; letter++)
        REQUIRE(*letter >= ' ' && *letter <= '~');
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count)
{
    tape = (fuzz_input){bytes, count};
    host_set hosts = HOSTS_CLOSED;
    wf_job page = {0};
    wf_muster *muster = &hosts.muster;
    muster->number = fuzz_byte(&tape) % 2;
    muster->parties = HOSTS;
    hosts.keep_going = fuzz_byte(&tape) % 2;
    muster->total = RANKS;
    muster->wire_count = muster->number ? 1 : HOSTS;
    REQUIRE(muster->wires = calloc((size_t)muster->wire_count, sizeof *muster->wires));
    muster->wires[0] = wf_no_wire();
    for (int host = !muster->number; host < muster->wire_count; host++)
        wf_tcp_connect(&tape_address, &muster->wires[host].fd);
    while (!hosts_finish(&hosts)) {
        hosts_serve(&hosts, &page);
        check_verdict(&hosts.verdict);
    }
    REQUIRE(!memchr((const char *)page.exited + RANKS, 1, WEFT_MAX_RANKS - RANKS));
    REQUIRE(!memchr((const char *)page.left_out + RANKS, 1, WEFT_MAX_RANKS - RANKS));
    hosts_close(&hosts);
    return 0;
}
