#include "base/address.h"

#include "base/socket.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PROBE_MILLISECONDS 5

typedef union endpoint {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
} endpoint;

static socklen_t to_endpoint(const wf_address *address, endpoint *end)
{
    memset(end, 0, sizeof *end);
    if (address->family == AF_INET) {
        end->four.sin_family = AF_INET;
        end->four.sin_port = htons(address->port);
        memcpy(&end->four.sin_addr, address->ip, sizeof end->four.sin_addr);
        return sizeof end->four;
    }
    end->six.sin6_family = AF_INET6;
    end->six.sin6_port = htons(address->port);
    memcpy(&end->six.sin6_addr, address->ip, sizeof end->six.sin6_addr);
    return sizeof end->six;
}

/* None, for a kind that other hosts cannot use as it stands. */
static wf_address from_socket(const struct sockaddr *any)
{
    endpoint end;
    wf_address address = {0};
    if (any && any->sa_family == AF_INET) {
        memcpy(&end, any, sizeof end.four);
        address = (wf_address){.family = AF_INET, .port = ntohs(end.four.sin_port)};
        memcpy(address.ip, &end.four.sin_addr, sizeof end.four.sin_addr);
    } else if (any && any->sa_family == AF_INET6) {
        memcpy(&end, any, sizeof end.six);
        address = (wf_address){.family = AF_INET6, .port = ntohs(end.six.sin6_port)};
        memcpy(address.ip, &end.six.sin6_addr, sizeof end.six.sin6_addr);
    }
    static const unsigned char wildcard[16];
    bool link_local =
        address.family == AF_INET6 && address.ip[0] == 0xfe && (address.ip[1] & 0xc0) == 0x80;
    return link_local || memcmp(address.ip, wildcard, sizeof wildcard) == 0 ? (wf_address){0}
                                                                            : address;
}

/* Loopback, or what every host of a kind may have on the link to its own management controller. */
static bool is_inward(const wf_address *address)
{
    if (address->family != AF_INET)
        return memcmp(address->ip, &in6addr_loopback, sizeof address->ip) == 0;
    return address->ip[0] == 127 || (address->ip[0] == 169 && address->ip[1] == 254);
}

wf_address_text wf_address_format(const wf_address *address)
{
    char ip[INET6_ADDRSTRLEN] = "";
    wf_address_text out;
    inet_ntop(address->family, address->ip, ip, sizeof ip);
    snprintf(out.text, sizeof out.text, address->family == AF_INET6 ? "[%s]:%u" : "%s:%u", ip,
             address->port);
    return out;
}

static weft_status open_socket(const wf_address *address, int type, int *fd)
{
    *fd = socket(address->family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return *fd < 0 ? wf_fail_errno("socket") : WEFT_OK;
}

static weft_status own_end(int fd, wf_address *address)
{
    endpoint end = {0};
    socklen_t length = sizeof end;
    if (getsockname(fd, &end.any, &length) != 0)
        return wf_fail_errno("getsockname");
    *address = from_socket(&end.any);
    return WEFT_OK;
}

static void enable(int fd, int level, int option)
{
    int on = 1;
    setsockopt(fd, level, option, &on, sizeof on);
}

weft_status wf_tcp_listen(wf_address *address, int *fd)
{
    endpoint end;
    socklen_t length = to_endpoint(address, &end);
    WF_TRY(open_socket(address, SOCK_STREAM, fd));
    /* The last team's connections linger. */
    enable(*fd, SOL_SOCKET, SO_REUSEADDR);
    weft_status status;
    if (bind(*fd, &end.any, length) == 0 && listen(*fd, WEFT_MAX_RANKS) == 0)
        status = own_end(*fd, address);
    else if (errno == EADDRINUSE || errno == EADDRNOTAVAIL)
        status = WEFT_AGAIN;
    else
        status = wf_fail_errno("listening for other hosts");
    if (status != WEFT_OK)
        wf_close(fd);
    return status;
}

weft_status wf_tcp_accept(int listener, int *fd)
{
    *fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    /* Linux passes on the network errors of a caller that has gone already. */
    if (*fd < 0)
        return wf_is_shortage(errno) ? wf_fail_errno("accept") : WEFT_AGAIN;
    enable(*fd, IPPROTO_TCP, TCP_NODELAY);
    return WEFT_OK;
}

static weft_status start_connecting(const wf_address *address, int type, int *fd)
{
    endpoint end;
    socklen_t length = to_endpoint(address, &end);
    WF_TRY(open_socket(address, type, fd));
    if (connect(*fd, &end.any, length) == 0 || errno == EINPROGRESS || errno == EINTR)
        return WEFT_OK;
    int error = errno;
    wf_close(fd);
    if (error == ECONNREFUSED)
        return WEFT_PEER_LOST;
    char call[96];
    snprintf(call, sizeof call, "reaching %s", wf_address_format(address).text);
    return wf_fail_with(call, error);
}

weft_status wf_tcp_connect(const wf_address *address, int *fd)
{
    WF_TRY(start_connecting(address, SOCK_STREAM, fd));
    enable(*fd, IPPROTO_TCP, TCP_NODELAY);
    return WEFT_OK;
}

bool wf_tcp_is_refused(const wf_address *address)
{
    struct pollfd probe = {.events = POLLOUT};
    weft_status status = start_connecting(address, SOCK_STREAM, &probe.fd);
    int error = 0;
    socklen_t length = sizeof error;
    if (status == WEFT_OK && poll(&probe, 1, PROBE_MILLISECONDS) > 0)
        getsockopt(probe.fd, SOL_SOCKET, SO_ERROR, &error, &length);
    wf_close(&probe.fd);
    return status == WEFT_PEER_LOST || error == ECONNREFUSED;
}

/* Connecting a datagram socket picks the route, and sends nothing. */
weft_status wf_address_towards(const wf_address *there, wf_address *here)
{
    int fd;
    WF_TRY(start_connecting(there, SOCK_DGRAM, &fd));
    weft_status status = own_end(fd, here);
    wf_close(&fd);
    here->port = 0;
    return status;
}

/* Whether this host has the address. If so, it gets `port`, or else a free one. */
static bool is_ours(wf_address *address, uint16_t port)
{
    int fd;
    address->port = 0;
    if (!address->family || wf_tcp_listen(address, &fd) != WEFT_OK)
        return false;
    wf_close(&fd);
    address->port = port ? port : address->port;
    return true;
}

static weft_status look_up(const char *name, uint16_t port, bool inward_too, wf_address *address)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    int error = getaddrinfo(name, NULL, &hints, &found);
    if (error)
        return wf_fail(WEFT_INVALID, "cannot look up `%.80s`: %s", name, gai_strerror(error));
    bool ours = false;
    for (const struct addrinfo *entry = found; entry && !ours; entry = entry->ai_next) {
        *address = from_socket(entry->ai_addr);
        ours = (inward_too || !is_inward(address)) && is_ours(address, port);
    }
    freeaddrinfo(found);
    return ours ? WEFT_OK
                : wf_fail(WEFT_INVALID,
                          "this host cannot listen at `%.80s`; give one of its own addresses, "
                          "and not a wildcard or a link-local one",
                          name);
}

static weft_status first_interface(wf_address *address)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return wf_fail_errno("getifaddrs");
    bool ours = false;
    for (const struct ifaddrs *entry = all; entry && !ours; entry = entry->ifa_next) {
        *address = from_socket(entry->ifa_addr);
        ours = (entry->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING &&
               !is_inward(address) && is_ours(address, 0);
    }
    freeifaddrs(all);
    return ours ? WEFT_OK
                : wf_fail(WEFT_UNSUPPORTED, "this host has no address that others could reach");
}

weft_status wf_address_choose(const char *text, wf_address *address)
{
    char name[256] = "";
    if (!text) {
        /* Many hosts call themselves by a loopback address. */
        bool named =
            gethostname(name, sizeof name - 1) == 0 && look_up(name, 0, false, address) == WEFT_OK;
        return named ? WEFT_OK : first_interface(address);
    }
    const char *start = text + (*text == '['), *colon = strchr(text, ':');
    /* With two colons and no brackets, it is all an IPv6 address. */
    size_t length = *text == '['                       ? strcspn(start, "]")
                    : colon && !strchr(colon + 1, ':') ? (size_t)(colon - text)
                                                       : strlen(text);
    const char *rest = start + length + (*text == '[' && start[length]);
    char *end = NULL;
    unsigned long port = *rest == ':' && rest[1] >= '0' ? strtoul(rest + 1, &end, 10) : 0;
    bool closed = *text != '[' || start[length];
    if (!length || length >= sizeof name || !closed ||
        (*rest && (!end || *end || !port || port > UINT16_MAX)))
        return wf_fail(WEFT_INVALID,
                       "`%.80s` is not HOST, HOST:PORT or [IPV6]:PORT, with a port from 1 to 65535",
                       text);
    memcpy(name, start, length);
    return look_up(name, (uint16_t)port, true, address);
}
