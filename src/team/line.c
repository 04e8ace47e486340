#include "team/line.h"

#include <poll.h>

weft_status wf_line_listen(const wf_meeting *meeting, int *fd)
{
    wf_address address = meeting->address;
    return address.family ? wf_tcp_listen(&address, fd)
                          : wf_socket_bind(&meeting->name, SOCK_SEQPACKET, fd);
}

weft_status wf_line_accept(const wf_meeting *meeting, int listener, wf_wire *line)
{
    *line = wf_no_wire();
    if (!meeting->address.family)
        return wf_socket_accept(listener, &line->fd);
    WF_TRY(wf_tcp_accept(listener, &line->fd));
    WF_TRY(wf_wire_reserve(line));
    return wf_wire_open(line, line->fd, false, &meeting->hello.secret);
}

weft_status wf_line_connect(const wf_meeting *meeting, wf_wire *line)
{
    *line = wf_no_wire();
    if (!meeting->address.family)
        return wf_socket_connect(&meeting->name, SOCK_SEQPACKET, &line->fd);
    WF_TRY(wf_tcp_connect(&meeting->address, &line->fd));
    WF_TRY(wf_wire_reserve(line));
    return wf_wire_open(line, line->fd, true, &meeting->hello.secret);
}

weft_status wf_line_send(const wf_meeting *meeting, wf_wire *line, const void *message,
                         size_t bytes, int passed)
{
    if (!meeting->address.family)
        return wf_socket_send(line->fd, NULL, message, bytes, passed);
    wf_wire_queue(line, message, bytes);
    for (uint64_t deadline = wf_clock() + WF_SECOND;;) {
        struct pollfd entry = {.fd = line->fd, .events = wf_wire_flush(line)};
        if (!line->broken && wf_wire_has_sent(line))
            return WEFT_OK;
        line->broken |= wf_clock() >= deadline;
        if (line->broken)
            return WEFT_PEER_LOST;
        poll(&entry, 1, wf_milliseconds_until(deadline, 1000));
    }
}

weft_status wf_line_receive(const wf_meeting *meeting, wf_wire *line, void *message, size_t bytes,
                            int *passed)
{
    return meeting->address.family ? wf_wire_receive(line, message, bytes)
                                   : wf_socket_receive(line->fd, message, bytes, passed);
}
