/* The wire: a stream socket for each process that this one sends to, and for each that sends to it.
 * A process's node is the first free name, so jobs that run at once cannot collide. */
#include "inside.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define MOST_LINKS 512
#define INBOX (4 * (sizeof(sn_header) + SN_PIECE))
#define SOCKET_BYTES (1 << 20)

struct sn_link {
    int fd;
    uint16_t node; /* 0 if the other side connected */
    sn_message *first, *last;
    size_t written; /* of the first */
    size_t received;
    uint8_t inbox[];
};

/* The first socket listens. */
static struct pollfd sockets[1 + MOST_LINKS];
static sn_link *links[MOST_LINKS], *own;
static size_t link_count;

static int open_socket(uint16_t node, bool listening)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    int length = snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "weft-softnic-%u-%u",
                          (unsigned)getuid(), node);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    if (listening ? bind(fd, (struct sockaddr *)&name, size) == 0 && listen(fd, MOST_LINKS) == 0
                  : connect(fd, (struct sockaddr *)&name, size) == 0)
        return fd;
    int error = errno;
    close(fd);
    return -error;
}

int sn_links_start(void)
{
    for (unsigned i = 0; i < SN_NODES; i++) {
        uint16_t node = (uint16_t)(1 + ((unsigned)getpid() + i) % SN_NODES);
        int fd = open_socket(node, true);
        if (fd == -EADDRINUSE)
            continue;
        if (fd < 0)
            return -fd;
        sockets[0] = (struct pollfd){fd, POLLIN, 0};
        own = sn_new(sizeof *own);
        sn.node = node;
        return 0;
    }
    return EADDRINUSE;
}

/* Abstract names have no permissions, so another user's process is turned away here. */
static sn_link *add_link(int fd, uint16_t node)
{
    struct ucred other;
    if (link_count == MOST_LINKS)
        sn_die("more than %d links between processes are not modelled", MOST_LINKS);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof other}) != 0 ||
        other.uid != geteuid()) {
        close(fd);
        return NULL;
    }
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BYTES}, sizeof(int));
    sn_link *link = sn_new(sizeof *link + INBOX);
    link->fd = fd;
    link->node = node;
    sockets[1 + link_count] = (struct pollfd){fd, POLLIN, POLLIN};
    return links[link_count++] = link;
}

static void drop_first(sn_link *link)
{
    sn_message *first = link->first;
    link->first = first->next;
    free(first);
}

static void drop_output(sn_link *link)
{
    sn_settle();
    while (link->first)
        drop_first(link);
    link->written = 0;
}

static void remove_link(size_t i)
{
    drop_output(links[i]);
    close(links[i]->fd);
    free(links[i]);
    links[i] = links[--link_count];
    sockets[1 + i] = sockets[1 + link_count];
}

sn_link *sn_link_to(uint16_t node)
{
    if (!node || node == sn.node)
        return node ? own : NULL;
    for (size_t i = 0; i < link_count; i++)
        if (links[i]->node == node)
            return links[i];
    int fd = open_socket(node, false);
    return fd < 0 ? NULL : add_link(fd, node);
}

sn_message *sn_message_make(const sn_header *header, uint32_t carried)
{
    sn_message *made = malloc(sizeof *made + carried);
    if (!made)
        sn_die("out of memory");
    made->next = NULL;
    made->header = *header;
    made->header.carried = carried;
    return made;
}

void sn_send(sn_link *link, sn_message *message)
{
    *(link->first ? &link->last->next : &link->first) = message;
    link->last = message;
}

static void deliver(sn_link *link, const sn_header *header, const uint8_t *data)
{
    if (header->answer)
        sn_take_answer(header, data);
    else
        sn_respond(link, header, data);
}

static size_t size_of(const sn_header *header)
{
    return sizeof *header + header->carried;
}

/* Returns whether the other side is still there. */
static bool read_link(sn_link *link)
{
    ssize_t got = recv(link->fd, link->inbox + link->received, INBOX - link->received, 0);
    if (got <= 0)
        return got < 0 && (errno == EAGAIN || errno == EINTR);
    link->received += (size_t)got;
    size_t at = 0;
    for (sn_header header; link->received - at >= sizeof header; at += size_of(&header)) {
        memcpy(&header, link->inbox + at, sizeof header);
        if (header.carried > SN_PIECE || header.bytes > SN_PIECE)
            return false;
        if (link->received - at < size_of(&header))
            break;
        deliver(link, &header, link->inbox + at + sizeof header);
    }
    sn_finish_reads();
    link->received -= at;
    memmove(link->inbox, link->inbox + at, link->received);
    return true;
}

bool sn_links_receive(void)
{
    bool any = false;
    /* Looks again under the lock: the link to a process that has since closed its devices and
     * opened them again must be gone before a new request takes it. */
    if (poll(sockets, 1 + link_count, 0) <= 0)
        return false;
    for (int fd; sockets[0].revents &&
                 (fd = accept4(sockets[0].fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;)
        add_link(fd, 0);
    for (size_t i = link_count; i--;) {
        if (!(sockets[1 + i].revents & ~POLLOUT))
            continue;
        any = true;
        bool lives;
        do
            lives = read_link(links[i]);
        while (lives && sockets[1 + i].revents & POLLHUP);
        if (lives)
            continue;
        if (links[i]->node)
            sn_lose_node(links[i]->node);
        remove_link(i);
    }
    return any;
}

static bool write_link(sn_link *link)
{
    struct iovec parts[256];
    struct msghdr whole = {.msg_iov = parts};
    size_t skip = link->written;
    for (sn_message *each = link->first; each && whole.msg_iovlen < SN_COUNT(parts);
         each = each->next, skip = 0)
        parts[whole.msg_iovlen++] =
            (struct iovec){(char *)&each->header + skip, size_of(&each->header) - skip};
    ssize_t sent = sendmsg(link->fd, &whole, MSG_NOSIGNAL);
    /* Reading finds the end, after the last answers. */
    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        drop_output(link);
    if (sent <= 0)
        return false;
    link->written += (size_t)sent;
    while (link->first && link->written >= size_of(&link->first->header)) {
        link->written -= size_of(&link->first->header);
        drop_first(link);
    }
    return true;
}

bool sn_links_transmit(void)
{
    bool any = own->first;
    sn_settle();
    /* Once for the requests, and once for their answers. */
    while (own->first) {
        sn_link arrived = {.first = own->first};
        own->first = NULL;
        for (; arrived.first; drop_first(&arrived))
            deliver(own, &arrived.first->header, arrived.first->data);
        sn_finish_reads();
        sn_settle();
    }
    for (size_t i = 0; i < link_count; i++) {
        while (links[i]->first && write_link(links[i]))
            any = true;
        sockets[1 + i].events = links[i]->first ? POLLIN | POLLOUT : POLLIN;
    }
    return any;
}

void sn_links_wait(uint64_t microseconds, bool deaf)
{
    ppoll(sockets, deaf ? 0 : 1 + link_count, &(struct timespec){0, (long)microseconds * 1000},
          NULL);
}

void sn_links_end(void)
{
    /* A peer may still wait for the answers to requests that took effect. */
    uint64_t limit = sn_now() + 1000000;
    while (link_count) {
        sn_link *link = links[0];
        while (!link->node && link->first && sn_now() < limit)
            if (!write_link(link))
                poll(&(struct pollfd){link->fd, POLLOUT, 0}, 1, 10);
        remove_link(0);
    }
    close(sockets[0].fd);
    free(own);
    sn.node = 0;
}

void sn_links_forget(void)
{
    for (size_t i = 0; i <= link_count; i++)
        close(sockets[i].fd);
    link_count = 0;
}
