/* Frames, spoilt and cut up on the way. What arrives is what was sent, in order, until the first
 * change; and then nothing more. */
#include "base/wire.h"
#include "fuzz.h"

#include <unistd.h>

#define MESSAGES 4

/* The test is between the two ends. */
typedef struct end {
    wf_wire wire;
    int tap;
} end;

static end open_end(bool calls)
{
    static const wf_name secret = {"fifteen letters"};
    int pair[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    end made = {wf_no_wire(), pair[1]};
    REQUIRE(wf_wire_open(&made.wire, pair[0], calls, &secret) == WEFT_OK);
    return made;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count)
{
    fuzz_input input = {bytes, count};
    end from = open_end(true), to = open_end(false);
    char sent[MESSAGES][WF_WIRE_BYTES] = {0}, stream[sizeof(wf_name) + MESSAGES * sizeof(wf_frame)];
    size_t ends[MESSAGES], length = sizeof(wf_name);
    REQUIRE(read(to.tap, stream, length) == (ssize_t)length);
    REQUIRE(write(from.tap, stream, length) == (ssize_t)length);
    for (int i = 0; i < MESSAGES; i++) {
        size_t size = fuzz_byte(&input) * (size_t)WF_WIRE_BYTES / 255;
        memset(sent[i], i + 1, size);
        wf_wire_queue(&from.wire, sent[i], WF_WIRE_BYTES);
        ends[i] = length += offsetof(wf_frame, body) + size;
    }
    wf_wire_flush(&from.wire);
    REQUIRE(read(from.tap, stream, sizeof stream) == (ssize_t)length);

    char spoilt[sizeof stream], message[WF_WIRE_BYTES];
    memcpy(spoilt, stream, length);
    fuzz_spoil(&input, spoilt, length);
    int intact = 0, heard = 0;
    while (intact < MESSAGES && memcmp(spoilt, stream, ends[intact]) == 0)
        intact++;
    for (size_t done = 0, piece; done < length; done += piece) {
        /* A broken wire reads no more, and a few hundred small writes fill the socket. */
        piece = to.wire.broken ? 0 : fuzz_byte(&input);
        piece = piece && piece < length - done ? piece : length - done;
        REQUIRE(write(to.tap, spoilt + done, piece) == (ssize_t)piece);
        for (; wf_wire_receive(&to.wire, message, sizeof message) == WEFT_OK; heard++)
            REQUIRE(heard < intact && memcmp(message, sent[heard], sizeof message) == 0);
    }
    REQUIRE(heard == intact);
    wf_wire_close(&from.wire);
    wf_wire_close(&to.wire);
    close(from.tap);
    close(to.tap);
    return 0;
}
