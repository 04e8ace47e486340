/* Where a rank listens, and what someone without the job's secret can do there. Each rank plays
 * the stranger to its own endpoint. */
#include "bed.h"
#include "engine/message.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define BYTES ((size_t)100000)
#define MOST_DESCRIPTORS 1024

typedef union place {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
} place;

static bool is_loopback(const place *at)
{
    return at->any.sa_family == AF_INET ? ntohl(at->four.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
                                        : IN6_IS_ADDR_LOOPBACK(&at->six.sin6_addr);
}

/* Checks that all of this process's internet sockets are on loopback, and gives one that listens.
 */
static place find_endpoint(void)
{
    place found = {0};
    for (int fd = STDERR_FILENO + 1; fd < MOST_DESCRIPTORS; fd++) {
        place at = {0};
        int listens = 0;
        if (getsockname(fd, &at.any, &(socklen_t){sizeof at}) != 0 ||
            (at.any.sa_family != AF_INET && at.any.sa_family != AF_INET6) || !at.four.sin_port)
            continue;
        CHECK(is_loopback(&at));
        CHECK(getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) ==
              0);
        found = listens ? at : found;
    }
    CHECK(found.any.sa_family);
    return found;
}

static box busy_box(const seat *s)
{
    box b = make_box(s, room_for(BYTES), WEFT_MEMORY_HOST, false);
    pass_on(s, b, BYTES);
    return b;
}

/* Other providers have no sockets. */
static void run_on_tcp(void (*body)(seat *s))
{
    setenv("WEFT_NETWORK", "tcp", 1);
    run((layout){.processes = 2}, body);
}

static void look_at_sockets(seat *s)
{
    busy_box(s);
    find_endpoint();
}

void one_host_listens_on_loopback_alone(void)
{
    run_on_tcp(look_at_sockets);
}

/* Zeros, ones, small numbers in each word, or noise. */
static void make_up(uint64_t *words, size_t count, uint64_t kind)
{
    uint64_t noise = kind;
    for (size_t i = 0; i < count; i++) {
        noise = noise * 6364136223846793005U + 1442695040888963407U;
        const uint64_t choices[] = {0, ~(uint64_t)0, noise >> 62, noise};
        words[i] = choices[kind % COUNT(choices)];
    }
}

/* No byte or signal has changed, and puts still pass. */
static void check_undisturbed(const seat *s, box b)
{
    CHECK_OK(weft_team_meet(s->team));
    for (size_t i = BYTES; i < room_for(BYTES); i++)
        CHECK_EQ(b.base[i], 0);
    for (uint32_t slot = 0; slot < 8; slot++)
        CHECK_OK(weft_host_wait(weft_now(), s->ch, WEFT_ANY, slot, WEFT_EQ, 0, NULL, WEFT_TRY));
    char *source = calloc(1, room_for(BYTES));
    CHECK(source);
    memcpy(source + MARGIN, b.base, BYTES);
    check_landed(source + MARGIN, BYTES, BYTES + (uint64_t)s->rank);
    free(source);
    CHECK_OK(weft_team_meet(s->team));
    pass_on(s, b, BYTES);
}

/* Some connections hang up, and the others stay open meanwhile. */
static void knock(seat *s)
{
    const size_t sizes[] = {0, 3, 8, 24, 4096};
    uint64_t words[512];
    int sockets[4 * COUNT(sizes)];
    box b = busy_box(s);
    place at = find_endpoint();
    for (size_t i = 0; i < COUNT(sockets); i++) {
        size_t bytes = sizes[i % COUNT(sizes)];
        sockets[i] = socket(at.any.sa_family, SOCK_STREAM, 0);
        CHECK(sockets[i] >= 0 && connect(sockets[i], &at.any, sizeof at) == 0);
        make_up(words, COUNT(words), i);
        CHECK_EQ(send(sockets[i], words, bytes, MSG_NOSIGNAL), bytes);
        if (i % 3 == 0)
            shutdown(sockets[i], SHUT_RDWR);
    }
    test_sleep(0.05);
    check_undisturbed(s, b);
    for (size_t i = 0; i < COUNT(sockets); i++)
        close(sockets[i]);
    check_undisturbed(s, b);
}

void a_stranger_with_a_socket_disturbs_nothing(void)
{
    run_on_tcp(knock);
}

/* Sends, or with a key writes. Returns whether that ended well within the time. */
static bool try_transfer(wf_net *net, const wf_net_transfer *transfer, const wf_net_key *key,
                         double seconds)
{
    wf_net_event events[WF_NET_EVENTS];
    weft_status status = WEFT_AGAIN;
    bool ended = false;
    for (double start = test_now(); !ended && test_now() - start < seconds; test_sleep(50e-6)) {
        if (status == WEFT_AGAIN)
            status = key ? wf_net_write(net, transfer, key, 0) : wf_net_send(net, transfer, &ended);
        if (status != WEFT_OK && status != WEFT_AGAIN)
            return false;
        for (size_t count = wf_net_poll(net, events); count-- > 0;) {
            /* A rank tells a stranger nothing. */
            CHECK(events[count].token || events[count].error);
            if (events[count].error)
                return false;
            ended = true;
        }
    }
    return ended;
}

static void intrude(seat *s)
{
    const size_t sizes[] = {1, 8, 16, 24, 40, 64, 129, 4096, WF_NET_BYTES};
    static uint64_t words[WF_NET_BYTES / 8];
    box b = busy_box(s);
    place at = find_endpoint();
    wf_net *net;
    wf_net_card card;
    wf_net_range *range;
    CHECK_OK(wf_net_open(&(wf_net_wish){.choice = "tcp", .ranks = 1}, &net, &card));
    memcpy(card.addresses[0], &at, sizeof at);
    CHECK_OK(wf_net_meet(net, 0, &card));
    CHECK_OK(wf_net_register(net, (uint64_t)words, sizeof words, NULL, &range, NULL));
    wf_net_transfer transfer = {.range = range, .local = (uint64_t)words, .token = words};
    for (uint64_t turn = 0; turn < 8 * COUNT(sizes); turn++) {
        make_up(words, COUNT(words), turn);
        transfer.bytes = sizes[turn % COUNT(sizes)];
        CHECK(try_transfer(net, &transfer, NULL, 20));
    }
    check_undisturbed(s, b);

    /* Right in all but the tag, and fatal if one were believed. */
    transfer.bytes = sizeof(wf_message_header) + sizeof(wf_entry);
    for (uint32_t ahead = 0; ahead < 512; ahead++) {
        wf_message_header header = {.from = (uint32_t)s->prev,
                                    .to = (uint32_t)s->rank,
                                    .sequence = WF_FIRST_SEQUENCE + ahead,
                                    .flags = WF_NUMBERED,
                                    .bytes = (uint32_t)transfer.bytes};
        memset(words, 0xff, transfer.bytes);
        memcpy(words, &header, sizeof header);
        CHECK(try_transfer(net, &transfer, NULL, 20));
    }
    check_undisturbed(s, b);

    /* The keys that a counter would give, with offsets and with addresses. */
    transfer.bytes = 64;
    for (uint64_t guess = 0; guess < 16; guess++) {
        wf_net_key key = {{guess % 2 ? (uint64_t)b.base : 0}, {guess / 2}};
        CHECK(!try_transfer(net, &transfer, &key, 0.05));
    }
    wf_net_close(net);
    check_undisturbed(s, b);
}

void a_stranger_with_libfabric_disturbs_nothing(void)
{
    run_on_tcp(intrude);
}
