#include "base/socket.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

static const char digits[] = "0123456789abcdef";

typedef union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
} control;

void wf_name_format(const wf_name *name, char text[WF_NAME_TEXT_BYTES])
{
    for (size_t i = 0; i < sizeof name->bytes; i++) {
        *text++ = digits[name->bytes[i] >> 4];
        *text++ = digits[name->bytes[i] & 15];
    }
    *text = 0;
}

bool wf_name_parse(const char *text, wf_name *name)
{
    if (strlen(text) != WF_NAME_TEXT_BYTES - 1 || text[strspn(text, digits)])
        return false;
    for (size_t i = 0; i < sizeof name->bytes; i++, text += 2)
        name->bytes[i] = (unsigned char)((strchr(digits, text[0]) - digits) << 4 |
                                         (strchr(digits, text[1]) - digits));
    return true;
}

bool wf_same_name(const wf_name *a, const wf_name *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

static socklen_t address_of(const wf_name *name, struct sockaddr_un *address)
{
    char text[WF_NAME_TEXT_BYTES];
    wf_name_format(name, text);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "weft-%s", text);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static weft_status classify(const char *call)
{
    switch (errno) {
    case EAGAIN:
    case EINTR:
    case EADDRINUSE:
    case ECONNABORTED:
    case ETOOMANYREFS: /* descriptors in flight, until their receivers take them */
        return WEFT_AGAIN;
    case ECONNREFUSED:
    case ECONNRESET:
    case EPIPE:
        return WEFT_PEER_LOST;
    default:
        return wf_fail_errno(call);
    }
}

static weft_status close_after(const char *call, int *fd)
{
    weft_status status = classify(call);
    wf_close(fd);
    return status;
}

static weft_status open_socket(int type, int *fd)
{
    *fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return *fd < 0 ? wf_fail_errno("socket") : WEFT_OK;
}

static bool same_user(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

weft_status wf_socket_bind(const wf_name *name, int type, int *fd)
{
    struct sockaddr_un address;
    socklen_t length = address_of(name, &address);
    WF_TRY(open_socket(type, fd));
    if (bind(*fd, (struct sockaddr *)&address, length) != 0)
        return close_after("bind", fd);
    if (type == SOCK_SEQPACKET && listen(*fd, WEFT_MAX_RANKS) != 0)
        return close_after("listen", fd);
    return WEFT_OK;
}

weft_status wf_socket_connect(const wf_name *name, int type, int *fd)
{
    struct sockaddr_un address;
    socklen_t length = address_of(name, &address);
    WF_TRY(open_socket(type, fd));
    if (connect(*fd, (struct sockaddr *)&address, length) != 0)
        return close_after("connect", fd);
    if (type == SOCK_SEQPACKET && !same_user(*fd)) {
        wf_close(fd);
        return wf_fail(WEFT_INVALID, "another user holds the team's socket; all ranks must run as "
                                     "one user");
    }
    return WEFT_OK;
}

bool wf_socket_is_refused(int fd, const wf_name *name)
{
    struct sockaddr_un address;
    socklen_t length = address_of(name, &address);
    return connect(fd, (struct sockaddr *)&address, length) != 0 && errno == ECONNREFUSED;
}

weft_status wf_socket_accept(int listener, int *fd)
{
    *fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (*fd < 0)
        return classify("accept");
    if (same_user(*fd))
        return WEFT_OK;
    wf_close(fd);
    return WEFT_AGAIN;
}

weft_status wf_socket_send(int fd, const wf_name *to, const void *message, size_t bytes, int passed)
{
    struct sockaddr_un address;
    control extra;
    struct iovec data = {(void *)message, bytes};
    struct msghdr header = {.msg_iov = &data, .msg_iovlen = 1};
    if (to) {
        header.msg_namelen = address_of(to, &address);
        header.msg_name = &address;
    }
    if (passed >= 0) {
        memset(&extra, 0, sizeof extra);
        header.msg_control = &extra;
        header.msg_controllen = sizeof extra;
        extra.header.cmsg_level = SOL_SOCKET;
        extra.header.cmsg_type = SCM_RIGHTS;
        extra.header.cmsg_len = CMSG_LEN(sizeof passed);
        memcpy(CMSG_DATA(&extra.header), &passed, sizeof passed);
    }
    return sendmsg(fd, &header, MSG_NOSIGNAL) < 0 ? classify("sendmsg") : WEFT_OK;
}

weft_status wf_socket_receive(int fd, void *message, size_t bytes, int *passed)
{
    control extra;
    struct iovec data = {message, bytes};
    /* Room for exactly one descriptor: the kernel closes any more. */
    struct msghdr header = {.msg_iov = &data,
                            .msg_iovlen = 1,
                            .msg_control = &extra,
                            .msg_controllen = CMSG_LEN(sizeof(int))};
    if (passed)
        *passed = -1;
    const struct msghdr blank = header;
    ssize_t got = recvmsg(fd, &header, MSG_CMSG_CLOEXEC | MSG_TRUNC);
    /* Linux looks for a message and then for a hang-up, so it misses one that came in between. */
    if (got == 0) {
        header = blank;
        got = recvmsg(fd, &header, MSG_CMSG_CLOEXEC | MSG_TRUNC);
    }
    if (got < 0)
        return classify("recvmsg");
    int received = -1;
    if (header.msg_controllen >= CMSG_LEN(sizeof received) && extra.header.cmsg_type == SCM_RIGHTS)
        memcpy(&received, CMSG_DATA(&extra.header), sizeof received);
    if ((size_t)got != bytes || !passed)
        wf_close(&received);
    if ((size_t)got != bytes)
        return got == 0 ? WEFT_PEER_LOST : WEFT_INVALID;
    if (!passed)
        return WEFT_OK;
    *passed = received;
    if (received < 0 && (header.msg_flags & MSG_CTRUNC))
        return wf_fail_with("receiving a descriptor", EMFILE);
    return WEFT_OK;
}

void wf_socket_poll(int fd, int milliseconds)
{
    struct pollfd entry = {.fd = fd, .events = POLLIN};
    poll(&entry, 1, milliseconds);
}
