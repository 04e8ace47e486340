/* Both sides of a meeting between hosts, and the list of members that follows it. */
#include "tape.h"
#include "team/rendezvous.h"

#define SIZE 3

/* A team that claims to be on one host meets again there, and finds nobody. */
STAND_IN(weft_status, wf_socket_bind, const wf_name *name, int type, int *fd)
{
    (void)name, (void)type;
    *fd = -1;
    return WEFT_AGAIN;
}

STAND_IN(weft_status, wf_socket_connect, const wf_name *name, int type, int *fd)
{
    return __wrap_wf_socket_bind(name, type, fd);
}

static wf_member member_of(uint8_t rank)
{
    return (wf_member){.process = {{rank}}, .host = {{rank}}, .address = tape_address};
}

static wf_hello hello_of(uint8_t rank)
{
    return (wf_hello){WF_TEAM_FORMAT, rank, SIZE, .patience = TAPE_PATIENCE,
                      .member = member_of(rank)};
}

void tape_compose(void *message, size_t bytes)
{
    uint8_t choice = fuzz_byte(&tape);
    if (bytes == sizeof(wf_hello))
        *(wf_hello *)message = hello_of(choice % SIZE);
    else if (bytes == sizeof(wf_member))
        *(wf_member *)message = member_of(choice % SIZE);
    else
        *(wf_welcome *)message =
            (wf_welcome){choice % 2 ? WEFT_AGAIN : WEFT_OK, .spans_hosts = true,
                         .source = {choice / 2 % 2 - 1, tape_address}};
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count)
{
    tape = (fuzz_input){bytes, count};
    tape_listens = fuzz_byte(&tape) % 2;
    wf_meeting meeting = {.address = tape_address, .hello = hello_of(fuzz_byte(&tape) % SIZE)};
    wf_name name;
    int fd;
    weft_status status = wf_rendezvous(&meeting, &name, &fd);
    REQUIRE(fuzz_is_final(status));
    if (status == WEFT_OK) {
        wf_home *home;
        REQUIRE(wf_home_open(&name, fd, meeting.hello.rank, SIZE, &(wf_job *){NULL}, &home) ==
                WEFT_OK);
        REQUIRE(wf_home_release(home));
        for (int rank = 0; rank < SIZE; rank++)
            REQUIRE(wf_address_is_sound(&wf_seat_of(home, rank)->member.address));
        wf_home_destroy(home, NULL);
    }
    wf_close(&fd);
    return 0;
}
