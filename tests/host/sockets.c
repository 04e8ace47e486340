#include "base/socket.h"
#include "harness.h"

#include <pthread.h>

#define ROUNDS 100000

static _Atomic int handed = -1;

static void *send_and_close(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        int fd;
        while ((fd = atomic_exchange(&handed, -1)) < 0)
            wf_back_off(0);
        CHECK_OK(wf_socket_send(fd, NULL, &round, sizeof round, -1));
        wf_close(&fd);
    }
    return unused;
}

/* The launcher and a meeting's host both answer and hang up at once. */
static void a_message_comes_before_the_hang_up_that_follows_it(void)
{
    pthread_t sender;
    CHECK(pthread_create(&sender, NULL, send_and_close, NULL) == 0);
    for (int round = 0; round < ROUNDS; round++) {
        int ends[2], got = -1;
        CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
        handed = ends[1];
        weft_status status;
        for (int tries = 1;
             (status = wf_socket_receive(ends[0], &got, sizeof got, NULL)) == WEFT_AGAIN; tries++)
            if (tries % 16 == 0)
                wf_back_off(0);
        CHECK_EQ(status, WEFT_OK);
        CHECK_EQ(got, round);
        wf_close(&ends[0]);
    }
    pthread_join(sender, NULL);
}

static char lent[64];

static void *lend(void *fd)
{
    struct iovec half = {lent, sizeof lent / 2};
    CHECK(sendmsg(*(int *)fd, &(struct msghdr){.msg_iov = &half, .msg_iovlen = 1}, 0) > 0);
    CHECK(send(*(int *)fd, lent + half.iov_len, half.iov_len, 0) > 0);
    return NULL;
}

/* What a get needs of the thread sanitizer: see harness/sending.c. */
static void a_buffer_is_free_once_its_bytes_have_arrived(void)
{
    int ends[2];
    pthread_t sender;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    CHECK(pthread_create(&sender, NULL, lend, ends) == 0);
    char got[sizeof lent];
    CHECK_EQ(recv(ends[1], got, sizeof got, MSG_WAITALL), sizeof got);
    for (size_t i = 0; i < sizeof lent; i++)
        ((volatile char *)lent)[i] = 1;
    pthread_join(sender, NULL);
}

int main(int argc, char **argv)
{
    const test_case cases[] = {CASE(a_message_comes_before_the_hang_up_that_follows_it),
                               CASE(a_buffer_is_free_once_its_bytes_have_arrived)};
    return test_main(argc, argv, cases, COUNT(cases));
}
