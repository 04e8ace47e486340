#include "tape.h"

#include "base/wire.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

fuzz_input tape;
bool tape_listens;
const wf_address tape_address = {AF_INET, 7000, {127, 0, 0, 1}};

STAND_IN(uint64_t, wf_clock, void)
{
    static uint64_t now;
    return now += 40 * WF_MILLISECOND;
}

/* The real one is beside the real clock, out of the linker's reach. */
STAND_IN(uint64_t, wf_lap, wf_stopwatch *watch)
{
    return watch->waited += 40 * WF_MILLISECOND;
}

STAND_IN(void, wf_back_off, uint64_t waited)
{
    (void)waited;
}

int __real_poll(struct pollfd *sockets, nfds_t count, int milliseconds);
int __real_epoll_wait(int poller, struct epoll_event *events, int most, int milliseconds);

STAND_IN(int, poll, struct pollfd *sockets, nfds_t count, int milliseconds)
{
    (void)milliseconds;
    return __real_poll(sockets, count, 0);
}

STAND_IN(int, epoll_wait, int poller, struct epoll_event *events, int most, int milliseconds)
{
    (void)milliseconds;
    return __real_epoll_wait(poller, events, most, 0);
}

static weft_status open_ready(int *fd)
{
    *fd = eventfd(1, EFD_CLOEXEC);
    /* Which also finds descriptors that leak. */
    REQUIRE(*fd >= 0 && *fd < 512);
    return WEFT_OK;
}

STAND_IN(weft_status, wf_tcp_reserve, wf_address *address, int *fd)
{
    address->port = tape_address.port;
    return open_ready(fd);
}

STAND_IN(weft_status, wf_tcp_listen, wf_address *address, int *fd)
{
    *fd = -1;
    return tape_listens ? __wrap_wf_tcp_reserve(address, fd) : WEFT_AGAIN;
}

STAND_IN(weft_status, wf_tcp_accept, int listener, int *fd)
{
    (void)listener;
    *fd = -1;
    return fuzz_byte(&tape) % 2 ? open_ready(fd) : WEFT_AGAIN;
}

STAND_IN(weft_status, wf_tcp_connect, const wf_address *address, int *fd)
{
    REQUIRE(wf_address_is_sound(address));
    return open_ready(fd);
}

STAND_IN(bool, wf_tcp_is_refused, const wf_address *address)
{
    (void)address;
    return !tape.left;
}

STAND_IN(weft_status, wf_wire_open, wf_wire *wire, int fd, bool calls, const wf_name *secret)
{
    (void)secret;
    wire->fd = fd;
    wire->calls = calls;
    wire->keyed = true;
    return WEFT_OK;
}

STAND_IN(short, wf_wire_flush, wf_wire *wire)
{
    wire->queued = 0;
    return POLLIN;
}

STAND_IN(weft_status, wf_wire_receive, wf_wire *wire, void *message, size_t bytes)
{
    uint8_t choice = fuzz_byte(&tape);
    if (wire->fd < 0 || choice == 0)
        return WEFT_PEER_LOST;
    if (choice < 128)
        return choice == 1 ? WEFT_INVALID : WEFT_AGAIN;
    memset(message, 0, bytes);
    tape_compose(message, bytes);
    fuzz_spoil(&tape, message, bytes);
    return WEFT_OK;
}
