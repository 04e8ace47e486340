/* The layer on tcp: where it listens, what strangers can do to it, and what it does to a process.
 */
#include "bed.h"
#include "net/fabric.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <malloc.h>
#include <poll.h>
#include <rdma/fi_tagged.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static const wf_address loopback_six = {.family = AF_INET6, .ip = {[15] = 1}};

static int count_entries(const char *folder)
{
    int count = 0;
    DIR *entries = opendir(folder);
    CHECK(entries);
    while (readdir(entries))
        count++;
    closedir(entries);
    return count;
}

/* Every IP socket of the process is at `ip`. Returns how many listen. */
static int count_listeners_at(const char *ip)
{
    int count = 0;
    for (int fd = 3; fd < 1024; fd++) {
        struct sockaddr_in6 six = {0};
        struct sockaddr_in four;
        char text[INET6_ADDRSTRLEN];
        int listens = 0;
        if (getsockname(fd, (struct sockaddr *)&six, &(socklen_t){sizeof six}) != 0 ||
            (six.sin6_family != AF_INET && six.sin6_family != AF_INET6))
            continue;
        memcpy(&four, &six, sizeof four);
        inet_ntop(six.sin6_family,
                  six.sin6_family == AF_INET ? (void *)&four.sin_addr : &six.sin6_addr, text,
                  sizeof text);
        if (strcmp(text, ip) != 0)
            test_fail(__FILE__, __LINE__, "a socket is at %s", text);
        CHECK(getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof(int)}) == 0);
        count += listens;
    }
    return count;
}

static void expect_traffic(void)
{
    size_t messages = bed[1].messages;
    for (int i = 0; i < 40; i++)
        bed_do((bed_move){BED_SEND, 0, 1, .bytes = 1000});
    BED_AWAIT(bed[1].messages == messages + 40);
    bed_do((bed_move){BED_WRITE, 1, 0, .bytes = 100000});
    CHECK(bed_holds(bed[0].memory, 1, 0, 100000));
}

static void expect_to_listen(wf_net_wish wish, const char *ip, const char *where)
{
    wish.ranks = 2;
    bed_open(wish);
    expect_traffic();
    CHECK_EQ(count_listeners_at(ip), 2);
    CHECK(strncmp(wf_net_where(bed[0].net, 1).text, where, strlen(where)) == 0);
    CHECK(strncmp(wf_net_traits_of(bed[0].net)->name, "tcp:", 4) == 0);
    bed_close();
}

static void one_host_listens_on_loopback_alone(void)
{
    const char *const choices[] = {"", "tcp", "tcp:lo", ":lo", "tcp;ofi_rxm"};
    for (size_t i = 0; i < COUNT(choices); i++)
        expect_to_listen((wf_net_wish){.choice = choices[i]}, "127.0.0.1", "127.0.0.1:");
}

static void it_listens_at_the_address_given(void)
{
    wf_address address = {.family = AF_INET, .port = 1, .ip = {127, 0, 0, 9}};
    expect_to_listen((wf_net_wish){.choice = "", .address = address}, "127.0.0.9", "127.0.0.9:");
}

static void it_listens_on_ipv6(void)
{
    wf_address probe = loopback_six;
    int fd;
    if (wf_tcp_listen(&probe, &fd) != WEFT_OK)
        test_skip("loopback has no IPv6 address");
    close(fd);
    expect_to_listen((wf_net_wish){.choice = "", .address = loopback_six}, "::1", "[::1]:");
    expect_to_listen((wf_net_wish){.choice = ":lo", .address = loopback_six}, "::1", "[::1]:");
}

static weft_status try_choice(const char *choice)
{
    wf_net *net;
    wf_net_card card;
    weft_status status = wf_net_open(&(wf_net_wish){.choice = choice, .ranks = 2}, &net, &card);
    CHECK(!net == (status != WEFT_OK));
    wf_net_close(net);
    return status;
}

static void a_bad_choice_lists_what_there_is(void)
{
    bed_need_libfabric();
    const char *const absent[] = {"pigeon", "tcp:nosuch0", ":nosuch0", "tcp:lo,nosuch0", "udp"};
    for (size_t i = 0; i < COUNT(absent); i++) {
        CHECK_FAILS(try_choice(absent[i]), WEFT_UNSUPPORTED, absent[i]);
        const char *list = strstr(weft_last_error(), "choose from");
        CHECK(list && strstr(list, "tcp:") && strstr(list, "lo"));
    }
    char lengthy[300] = "";
    memset(lengthy, 'x', sizeof lengthy - 1);
    const char *const malformed[] = {"tcp:", ":", "tcp:lo,", "tcp:,lo", ":lo,lo,lo,lo,lo", lengthy};
    for (size_t i = 0; i < COUNT(malformed); i++)
        CHECK_FAILS(try_choice(malformed[i]), WEFT_INVALID, "PROVIDER:NIC,NIC");
    lengthy[3] = ':';
    CHECK_FAILS(try_choice(lengthy), WEFT_INVALID, "at most 4 NICs");
    CHECK_OK(try_choice(":lo,lo,lo,lo"));
}

static void a_libfabric_with_no_provider_says_so(void)
{
    setenv("FI_PROVIDER", "none", 1);
    bed_need_libfabric();
    CHECK_FAILS(try_choice(""), WEFT_UNSUPPORTED, "check FI_PROVIDER");
}

static int call_rank_1(void)
{
    struct sockaddr_in there;
    memcpy(&there, bed[1].card.addresses[0], sizeof there);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(there.sin_addr.s_addr == htonl(INADDR_LOOPBACK));
    CHECK(fd >= 0 && connect(fd, (struct sockaddr *)&there, sizeof there) == 0);
    return fd;
}

/* One says nothing; the others send junk of several lengths, and half of them stay. */
static void strangers_do_not_disturb(void)
{
    bed_open((wf_net_wish){.choice = "tcp", .ranks = 2});
    static const char request[] = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
    static const unsigned char zeros[5000];
    const size_t lengths[] = {0, 1, 7, 24, 32, 64, 300, sizeof zeros};
    for (size_t i = 0; i < 4 * COUNT(lengths); i++) {
        int fd = call_rank_1();
        const void *junk = i % 4 < 2 ? zeros : bed[0].memory + BED_BYTES / 2 + i * 999;
        CHECK(send(fd, junk, lengths[i / 4], MSG_NOSIGNAL) >= 0);
        if (i % 2)
            close(fd);
        bed_poll();
    }
    CHECK(send(call_rank_1(), request, sizeof request - 1, MSG_NOSIGNAL) > 0);
    expect_traffic();
    CHECK_EQ(bed[1].messages, 40);
    CHECK_EQ(bed[0].failed + bed[1].failed, 0);
    bed_close();
}

static void strangers_who_hang_up_leave_no_descriptor(void)
{
    bed_open((wf_net_wish){.choice = "tcp", .ranks = 2});
    int descriptors = count_entries("/proc/self/fd"), fd = call_rank_1();
    BED_AWAIT(count_entries("/proc/self/fd") == descriptors + 2);
    close(fd);
    for (int polls = 0; count_entries("/proc/self/fd") > descriptors; polls++) {
        CHECK(polls < 1000);
        test_sleep(0.001);
        errno = EAGAIN;
        wf_net_poll(bed[1].net, (wf_net_event[WF_NET_EVENTS]){0});
    }
    bed_close();
}

/* A peer's connection is in this state too, until its request has been read. */
static void closing_takes_a_silent_callers_socket_along(void)
{
    const char *const choices[] = {"tcp", "tcp;ofi_rxm"};
    for (size_t i = 0; i < COUNT(choices); i++) {
        bed_open((wf_net_wish){.choice = choices[i], .ranks = 2});
        int descriptors = count_entries("/proc/self/fd"), fd = call_rank_1();
        BED_AWAIT(count_entries("/proc/self/fd") == descriptors + 2);
        bed_close();
        CHECK_EQ(count_listeners_at("127.0.0.1"), 0);
        CHECK_EQ(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 10000), 1);
        close(fd);
    }
}

/* More of them than there are buffers, each of which must be posted again. */
static void messages_that_are_too_long_are_dropped(void)
{
    bed_open((wf_net_wish){.choice = "tcp", .ranks = 3});
    wf_rail *rail = &bed[2].net->rails[0];
    for (size_t sent = 0; sent < 2 * WF_RECEIVES; sent++) {
        wf_slot *slot = rail->spare;
        rail->spare = slot->next;
        slot->token = slot;
        BED_AWAIT(fi_send(rail->endpoint, bed[2].memory, WF_NET_BYTES + 1 + sent * 1000, NULL,
                          rail->peers[1], slot) == 0);
        BED_AWAIT(bed[2].ended > sent);
    }
    expect_traffic();
    CHECK_EQ(bed[1].messages, 40);
    CHECK_EQ(bed[1].failed + bed[1].ended, 1);
    bed_close();
}

/* Weft sends neither. The first completes at its target, with no context. */
static void other_kinds_of_traffic_are_ignored(void)
{
    bed_open((wf_net_wish){.choice = "tcp", .ranks = 3});
    wf_rail *rail = &bed[2].net->rails[0];
    BED_AWAIT(fi_inject_writedata(rail->endpoint, bed[2].memory, 8, 77, rail->peers[1],
                                  bed[1].key.start[0] + 200000, bed[1].key.key[0]) == 0);
    BED_AWAIT(fi_tinject(rail->endpoint, bed[2].memory, 8, rail->peers[1], 77) == 0);
    BED_AWAIT(bed_holds(bed[1].memory + 200000, 2, 0, 8));
    expect_traffic();
    CHECK_EQ(bed[1].messages + bed[1].ended, 41);
    bed_close();
}

static void a_peer_that_closes_fails_what_is_under_way(void)
{
    bed_open((wf_net_wish){.choice = "tcp", .ranks = 3});
    bed_do((bed_move){BED_READ, 0, 2, .there = 1, .bytes = 1});
    for (int i = 0; i < 8; i++)
        CHECK_OK(bed_try((bed_move){i % 2 ? BED_WRITE : BED_READ, 0, 2, .bytes = BED_BYTES}));
    wf_net_close(bed[2].net);
    bed[2].net = NULL;
    BED_AWAIT(bed[0].ended == 9);
    CHECK(bed[0].failed == 8 && strstr(bed[0].error, "tcp:lo"));
    /* Trying it again and again must not use anything up. */
    for (int i = 0; i < 200; i++, bed_poll())
        bed_try((bed_move){BED_SEND, 0, 2, .bytes = 8});
    bed_do((bed_move){BED_WRITE, 0, 1, .bytes = 8});
    bed_close();
}

/* Another process sends a message to ranks 0 and 1, and ends. */
static void be_called_by_one_who_ends(void)
{
    bed_open((wf_net_wish){.choice = "tcp", .ranks = 3});
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        bed[0].net = bed[1].net = NULL;
        wf_net_wish wish = {.choice = "tcp", .ranks = 2};
        wf_net_card card;
        CHECK_OK(wf_net_open(&wish, &bed[2].net, &card));
        for (int peer = 0; peer < 2; peer++) {
            CHECK_OK(wf_net_meet(bed[2].net, peer, &bed[peer].card));
            bed_start((bed_move){BED_SEND, 2, peer, .bytes = 8});
        }
        /* With no leak check. */
        syscall(SYS_exit_group, 0);
    }
    BED_AWAIT(bed[0].messages && bed[1].messages);
    CHECK(waitpid(child, NULL, 0) == child);
    for (int i = 0; i < 10; i++)
        bed_poll();
}

/* The seed gives the order in which the two make progress. */
static void first_messages_cross_after_a_peer_has_ended(void)
{
    for (unsigned seed = 0; seed < 16; seed++) {
        be_called_by_one_who_ends();
        bool sent[2] = {false, false};
        double start = test_now();
        for (unsigned turn = 0; bed[0].messages < 2 || bed[1].messages < 2; turn++) {
            CHECK(test_now() - start < 10);
            for (int rank = 0; rank < 2; rank++)
                sent[rank] =
                    sent[rank] || bed_try((bed_move){BED_SEND, rank, !rank, .bytes = 8}) == WEFT_OK;
            bed_poll_rank((int)((turn < 4 ? seed >> turn : turn) & 1));
        }
        bed_close();
    }
}

static void keys_are_random(void)
{
    bed_open((wf_net_wish){.choice = "tcp", .ranks = 4});
    uint64_t differing = 0;
    for (int rank = 1; rank < 4; rank++)
        differing |= bed[rank].key.key[0] ^ bed[0].key.key[0];
    CHECK(__builtin_popcountll(differing) > 32);
    bed_close();
}

static void gpu_memory_is_refused(void)
{
    bed_open((wf_net_wish){.choice = "tcp", .ranks = 1});
    wf_net_range *range;
    CHECK_FAILS(wf_net_register(bed[0].net, 4096, 4096, &(wf_gpu){0}, &range, NULL),
                WEFT_UNSUPPORTED, "tcp has no RDMA");
    bed_close();
}

static void join_environment(char *text, size_t room)
{
    size_t used = 0;
    for (char **entry = environ; *entry && used < room; entry++)
        used += (size_t)snprintf(text + used, room - used, "%s\n", *entry);
}

static void the_process_stays_as_it_was(void)
{
    static char before[1 << 17], after[sizeof before];
    struct sigaction actions[SIGSYS + 1], action;
    setenv("FI_EFA_FORK_SAFE", "0", 1);
    unsetenv("IPATH_NO_BACKTRACE");
    join_environment(before, sizeof before);
    for (int number = 1; number <= SIGSYS; number++)
        sigaction(number, NULL, &actions[number]);
    int output = memfd_create("output", 0), out = dup(1), err = dup(2);
    int threads = count_entries("/proc/self/task");
    CHECK(dup2(output, 1) == 1 && dup2(output, 2) == 2);

    bed_open((wf_net_wish){.choice = "tcp", .ranks = 2});
    expect_traffic();
    CHECK_EQ(count_entries("/proc/self/task"), threads);
    CHECK(try_choice("pigeon") != WEFT_OK);
    bed_close();

    fflush(NULL);
    CHECK(dup2(out, 1) == 1 && dup2(err, 2) == 2);
    CHECK_EQ(lseek(output, 0, SEEK_END), 0);
    join_environment(after, sizeof after);
    CHECK(strcmp(before, after) == 0);
    for (int number = 1; number <= SIGSYS; number++)
        CHECK(!sigaction(number, NULL, &action) && action.sa_handler == actions[number].sa_handler);
}

static void closing_gives_every_descriptor_back(void)
{
    bed_need_libfabric();
    int descriptors = count_entries("/proc/self/fd");
    bed_open((wf_net_wish){.choice = "tcp:lo,lo", .ranks = 2});
    expect_traffic();
    bed_close();
    CHECK_EQ(count_entries("/proc/self/fd"), descriptors);
}

static void open_and_read_variables(const test_rank *me)
{
    (void)me;
    for (int i = 0; i < 5; i++) {
        weft_status status = try_choice("tcp");
        if (status == WEFT_UNSUPPORTED)
            test_skip(weft_last_error());
        CHECK_OK(status);
        for (int read = 0; read < 1000; read++)
            CHECK(getenv("LAST_OF_ALL"));
    }
}

static void threads_open_at_once(void)
{
    setenv("LAST_OF_ALL", "1", 1);
    test_ranks(1, 4, open_and_read_variables, NULL);
}

static bool lingers;

static void use_what_is_open(int status, void *unused)
{
    (void)status, (void)unused;
    test_sleep(0.1);
    expect_traffic();
    bed_close();
}

/* A handler that is added this late runs after every library's destructors. */
__attribute__((destructor)) static void linger(void)
{
    if (lingers)
        CHECK(on_exit(use_what_is_open, NULL) == 0);
}

static void *keep_opening(void *unused)
{
    for (;;)
        CHECK_OK(try_choice("tcp"));
    return unused;
}

static void exit_beside_an_opening(const test_rank *me)
{
    pthread_t thread;
    mallopt(M_PERTURB, 0x5a);
    bed_open((wf_net_wish){.choice = "tcp", .ranks = 2});
    CHECK(pthread_create(&thread, NULL, keep_opening, NULL) == 0 && pthread_detach(thread) == 0);
    test_sleep(0.01 * (me->rank + 1));
    lingers = true;
    exit(0);
}

static void an_exit_does_not_crash_other_threads(void)
{
    bed_need_libfabric();
    test_ranks(4, 1, exit_beside_an_opening, NULL);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(one_host_listens_on_loopback_alone),
        CASE(it_listens_at_the_address_given),
        CASE(it_listens_on_ipv6),
        CASE(a_bad_choice_lists_what_there_is),
        CASE(a_libfabric_with_no_provider_says_so),
        CASE(strangers_do_not_disturb),
        CASE(strangers_who_hang_up_leave_no_descriptor),
        CASE(closing_takes_a_silent_callers_socket_along),
        CASE(messages_that_are_too_long_are_dropped),
        CASE(other_kinds_of_traffic_are_ignored),
        CASE(a_peer_that_closes_fails_what_is_under_way),
        CASE(first_messages_cross_after_a_peer_has_ended),
        CASE(keys_are_random),
        CASE(gpu_memory_is_refused),
        CASE(the_process_stays_as_it_was),
        CASE(closing_gives_every_descriptor_back),
        CASE(threads_open_at_once),
        CASE(an_exit_does_not_crash_other_threads),
    };
    return test_main(argc, argv, cases, COUNT(cases));
}
