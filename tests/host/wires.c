/* Wires and addresses, which ranks on different hosts talk through. */
#include "base/address.h"
#include "base/curve.h"
#include "base/wire.h"
#include "harness.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

static const wf_name secret = {"fifteen letters"};

/* The first, and the last of the paper's example. The key and the message count up from 0. */
static void the_hash_is_siphash(void)
{
    wf_name key;
    for (unsigned char i = 0; i < 16; i++)
        key.bytes[i] = i;
    CHECK(wf_mac(&key, &key, 0) == 0x726fdb47dd0e0e31U);
    CHECK(wf_mac(&key, &key, 15) == 0xa129ca6149be45e5U);
}

static bool is_point(wf_point point, const char *first, const char *second)
{
    wf_name halves[2];
    CHECK(wf_name_parse(first, &halves[0]) && wf_name_parse(second, &halves[1]));
    return memcmp(&point, halves, sizeof point) == 0;
}

/* The iterated test of RFC 7748, section 5.2. */
static void the_curve_is_x25519(void)
{
    wf_point key = {{9}}, other = key;
    for (int round = 1; round <= 1000; round++) {
        wf_point next = wf_curve(&key, round > 1 ? &other : NULL);
        other = key;
        key = next;
        CHECK(round > 1 || is_point(key, "422c8e7a6227d7bca1350b3e2bb7279f",
                                    "7897b87bb6854b783c60e80311ae3079"));
    }
    CHECK(is_point(key, "684cf59ba83309552800ef566f2f4d3c", "1c3887c49360e3875f2eb94d99532c51"));
}

/* Two wires, and the test between them. */
typedef struct tap {
    wf_wire ends[2];
    int sockets[2];
} tap;

static void open_tap(tap *t, const wf_name *other_secret)
{
    for (int end = 0; end < 2; end++) {
        int pair[2];
        CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
        t->ends[end] = wf_no_wire();
        t->sockets[end] = pair[1];
        CHECK_OK(wf_wire_open(&t->ends[end], pair[0], end == 0, end ? other_secret : &secret));
    }
}

static void close_tap(tap *t)
{
    for (int end = 0; end < 2; end++) {
        wf_wire_close(&t->ends[end]);
        wf_close(&t->sockets[end]);
    }
}

typedef struct traffic {
    char bytes[4096];
    size_t count;
} traffic;

static traffic overhear(tap *t, int from)
{
    traffic heard;
    wf_wire_flush(&t->ends[from]);
    ssize_t count = read(t->sockets[from], heard.bytes, sizeof heard.bytes);
    heard.count = count > 0 ? (size_t)count : 0;
    CHECK(!memmem(heard.bytes, heard.count, &secret, sizeof secret));
    return heard;
}

static void deliver(const tap *t, int to, const traffic *heard)
{
    CHECK_EQ(write(t->sockets[to], heard->bytes, heard->count), heard->count);
}

/* Returns the first end's frame for "hello", not yet delivered. */
static traffic shake_hands(tap *t, const wf_name *other_secret)
{
    open_tap(t, other_secret);
    wf_wire_queue(&t->ends[0], "hello", 6);
    traffic first = overhear(t, 0), second = overhear(t, 1);
    deliver(t, 1, &first);
    deliver(t, 0, &second);
    return overhear(t, 0);
}

static weft_status hear(tap *t, int end)
{
    char text[8] = "garbage";
    weft_status status = wf_wire_receive(&t->ends[end], text, sizeof text);
    CHECK(status != WEFT_OK || memcmp(text, "hello\0\0", sizeof text) == 0);
    return status;
}

static void a_message_arrives_byte_by_byte(void)
{
    tap t;
    traffic frame = shake_hands(&t, &secret);
    for (size_t i = 0; i < frame.count; i++) {
        CHECK_EQ(hear(&t, 1), WEFT_AGAIN);
        CHECK_EQ(write(t.sockets[1], frame.bytes + i, 1), 1);
    }
    CHECK_EQ(hear(&t, 1), WEFT_OK);
    wf_wire_queue(&t.ends[0], "far too long", 12);
    frame = overhear(&t, 0);
    deliver(&t, 1, &frame);
    wf_close(&t.sockets[1]);
    CHECK_EQ(hear(&t, 1), WEFT_INVALID);
    CHECK_EQ(hear(&t, 1), WEFT_PEER_LOST);
    close_tap(&t);
}

static void a_changed_bit_is_noticed(void)
{
    for (size_t bit = 0, bits = 1; bit < bits; bit++) {
        tap t;
        traffic frame = shake_hands(&t, &secret);
        bits = 8 * frame.count;
        frame.bytes[bit / 8] = (char)(frame.bytes[bit / 8] ^ 1 << bit % 8);
        deliver(&t, 1, &frame);
        shutdown(t.sockets[1], SHUT_WR);
        /* If the length has grown, it waits for the rest at first. */
        CHECK(hear(&t, 1) != WEFT_OK);
        CHECK_EQ(hear(&t, 1), WEFT_PEER_LOST);
        close_tap(&t);
    }
}

static void a_frame_counts_once_and_on_its_own_wire(void)
{
    tap t, other;
    traffic frame = shake_hands(&t, &secret);
    deliver(&t, 1, &frame);
    deliver(&t, 1, &frame);
    deliver(&t, 0, &frame);
    CHECK_EQ(hear(&t, 1), WEFT_OK);
    CHECK_EQ(hear(&t, 1), WEFT_PEER_LOST);
    CHECK_EQ(hear(&t, 0), WEFT_PEER_LOST);
    shake_hands(&other, &secret);
    deliver(&other, 1, &frame);
    CHECK_EQ(hear(&other, 1), WEFT_PEER_LOST);
    close_tap(&other);
    frame = shake_hands(&other, &(wf_name){"another secret"});
    deliver(&other, 1, &frame);
    CHECK_EQ(hear(&other, 1), WEFT_PEER_LOST);
    close_tap(&other);
    close_tap(&t);
}

static void a_backlog_keeps_its_order(void)
{
    int pair[2];
    wf_wire ends[2] = {wf_no_wire(), wf_no_wire()};
    uint64_t message[100] = {0};
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    for (int end = 0; end < 2; end++)
        CHECK_OK(wf_wire_open(&ends[end], pair[end], end == 0, &secret));
    for (message[99] = 1; message[99] <= 3000; message[99]++)
        wf_wire_queue(&ends[0], message, sizeof message);
    CHECK(wf_wire_flush(&ends[0]) & POLLOUT);
    for (uint64_t next = 1; next <= 3000; next++) {
        wf_wire_flush(&ends[0]);
        CHECK_EQ(wf_wire_receive(&ends[1], message, sizeof message), WEFT_OK);
        CHECK_EQ(message[99], next);
    }
    CHECK(wf_wire_has_sent(&ends[0]));
    wf_wire_close(&ends[0]);
    wf_wire_close(&ends[1]);
}

static void addresses_are_read_or_refused(void)
{
    wf_address address;
    CHECK_OK(wf_address_choose("127.0.0.1:65535", &address));
    CHECK(strcmp(wf_address_format(&address).text, "127.0.0.1:65535") == 0);
    CHECK_OK(wf_address_choose("127.0.0.2", &address));
    CHECK(address.port != 0 && wf_tcp_is_refused(&address));
    static const char *const malformed[] = {"",
                                            ":1",
                                            "127.0.0.1:",
                                            "127.0.0.1:0",
                                            "127.0.0.1:x",
                                            "127.0.0.1:-1",
                                            "127.0.0.1:1x",
                                            "127.0.0.1:65536",
                                            "[::1",
                                            "[::1]1",
                                            "[]:1"};
    for (size_t i = 0; i < COUNT(malformed); i++)
        CHECK_FAILS(wf_address_choose(malformed[i], &address), WEFT_INVALID, "is not HOST");
    CHECK_FAILS(wf_address_choose("0.0.0.0:5", &address), WEFT_INVALID, "not a wildcard");
    CHECK_FAILS(wf_address_choose("[::]:5", &address), WEFT_INVALID, "not a wildcard");
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(the_hash_is_siphash),
                                      CASE(the_curve_is_x25519),
                                      CASE(a_message_arrives_byte_by_byte),
                                      CASE(a_changed_bit_is_noticed),
                                      CASE(a_frame_counts_once_and_on_its_own_wire),
                                      CASE(a_backlog_keeps_its_order),
                                      CASE(addresses_are_read_or_refused)};
    return test_main(argc, argv, cases, COUNT(cases));
}
