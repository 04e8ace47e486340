#include "base/wire.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#define HEADER offsetof(wf_frame, body)
#define FIRST_ROOM ((size_t)2 << 10)
/* A peer that has stopped reading counts as lost before it can use up the host's memory. */
#define MOST_QUEUED ((size_t)64 << 20)

static bool grow(wf_wire *wire, size_t room)
{
    char *out = realloc(wire->out, room);
    if (out) {
        wire->out = out;
        wire->room = room;
    }
    return out != NULL;
}

weft_status wf_wire_reserve(wf_wire *wire)
{
    return grow(wire, FIRST_ROOM) ? WEFT_OK : wf_no_memory();
}

weft_status wf_wire_open(wf_wire *wire, int fd, bool calls, const wf_name *secret)
{
    wire->fd = fd;
    wire->calls = calls;
    wire->key = *secret;
    weft_status status = wf_random(&wire->challenge, sizeof wire->challenge);
    wire->broken |= status != WEFT_OK;
    wf_wire_flush(wire);
    return status;
}

void wf_wire_adopt(wf_wire *wire, wf_wire *caller)
{
    caller->out = wire->out;
    caller->queued = wire->queued;
    caller->room = wire->room;
    caller->broken |= wire->broken;
    *wire = *caller;
    *caller = wf_no_wire();
}

void wf_wire_close(wf_wire *wire)
{
    wf_close(&wire->fd);
    free(wire->out);
    *wire = wf_no_wire();
}

/* The count and the direction are in the tag, so a frame cannot be replayed or sent back. */
static uint64_t tag_of(const wf_wire *wire, wf_frame *frame, uint64_t count, bool from_caller)
{
    frame->tag = 2 * count + from_caller;
    return wf_mac(&wire->key, frame, HEADER + frame->bytes);
}

/* After a call of send or recv. */
static size_t moved(wf_wire *wire, ssize_t result)
{
    bool failed = result < 0 && errno != EAGAIN && errno != EINTR;
    if (failed && !wire->broken)
        wire->error = errno;
    wire->broken |= failed || result == 0;
    return result > 0 ? (size_t)result : 0;
}

static bool push(wf_wire *wire, const void *bytes, size_t *done, size_t count)
{
    if (*done < count)
        *done +=
            moved(wire, send(wire->fd, (const char *)bytes + *done, count - *done, MSG_NOSIGNAL));
    return *done == count;
}

/* No more than `count`, so that what poll says stays true. */
static bool pull(wf_wire *wire, size_t count)
{
    if (wire->in_bytes >= count)
        return true;
    ssize_t got = recv(wire->fd, (char *)&wire->in + wire->in_bytes, count - wire->in_bytes, 0);
    wire->in_bytes += moved(wire, got);
    return wire->in_bytes == count;
}

static bool take_challenge(wf_wire *wire)
{
    if (wire->keyed || !pull(wire, sizeof(wf_name)))
        return wire->keyed;
    wf_name both[2];
    both[wire->calls] = wire->challenge;
    memcpy(&both[!wire->calls], &wire->in, sizeof(wf_name));
    wire->key = wf_derive(&wire->key, 'w', both, sizeof both);
    wire->in_bytes = 0;
    return wire->keyed = true;
}

short wf_wire_flush(wf_wire *wire)
{
    if (wire->fd < 0 || wire->broken)
        return POLLIN;
    if (!push(wire, &wire->challenge, &wire->challenge_sent, sizeof wire->challenge))
        return POLLIN | POLLOUT;
    if (!take_challenge(wire))
        return POLLIN;
    while (wire->tagged < wire->queued) {
        wf_frame frame;
        memcpy(&frame, wire->out + wire->tagged, HEADER);
        memcpy(frame.body, wire->out + wire->tagged + HEADER, frame.bytes);
        uint64_t tag = tag_of(wire, &frame, wire->tagged_count++, wire->calls);
        memcpy(wire->out + wire->tagged, &tag, sizeof tag);
        wire->tagged += HEADER + frame.bytes;
    }
    if (!push(wire, wire->out, &wire->sent, wire->queued))
        return POLLIN | POLLOUT;
    wire->sent = wire->tagged = wire->queued = 0;
    return POLLIN;
}

void wf_wire_queue(wf_wire *wire, const void *message, size_t bytes)
{
    /* The receiver puts them back. Most ballots are nearly all zeros. */
    while (bytes > 0 && !((const char *)message)[bytes - 1])
        bytes--;
    size_t end = wire->queued + HEADER + bytes;
    if (end > wire->room && (end > MOST_QUEUED || !grow(wire, 2 * end)))
        wire->broken = true;
    if (wire->broken)
        return;
    uint64_t header[2] = {0, bytes};
    memcpy(wire->out + wire->queued, header, HEADER);
    memcpy(wire->out + wire->queued + HEADER, message, bytes);
    wire->queued = end;
}

/* What came before a failure to send is still delivered. */
weft_status wf_wire_receive(wf_wire *wire, void *message, size_t bytes)
{
    wf_frame *frame = &wire->in;
    bool begun = wire->fd >= 0 && !wire->forged && take_challenge(wire) && pull(wire, HEADER);
    bool fits = begun && frame->bytes <= WF_WIRE_BYTES;
    wire->broken |= begun && !fits;
    if (!fits || !pull(wire, HEADER + frame->bytes))
        return wire->broken ? WEFT_PEER_LOST : WEFT_AGAIN;
    uint64_t tag = frame->tag;
    wire->in_bytes = 0;
    if (tag != tag_of(wire, frame, wire->heard_count++, !wire->calls)) {
        wire->broken = wire->forged = true;
        return WEFT_PEER_LOST;
    }
    if (frame->bytes > bytes)
        return WEFT_INVALID;
    memset(message, 0, bytes);
    memcpy(message, frame->body, frame->bytes);
    return WEFT_OK;
}
