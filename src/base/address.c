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

static bool is_loopback(const wf_address *address)
{
    return address->family == AF_INET
               ? address->ip[0] == 127
               : memcmp(address->ip, &in6addr_loopback, sizeof address->ip) == 0;
}

/* Loopback, or what every host of a kind may have on the link to its own management controller. */
static bool is_inward(const wf_address *address)
{
    return is_loopback(address) ||
           (address->family == AF_INET && address->ip[0] == 169 && address->ip[1] == 254);
}

bool wf_address_is_sound(const wf_address *address)
{
    endpoint end;
    to_endpoint(address, &end);
    return address->port && address->family && from_socket(&end.any).family == address->family;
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

static weft_status take(wf_address *address, bool listens, int *fd)
{
    endpoint end;
    socklen_t length = to_endpoint(address, &end);
    WF_TRY(open_socket(address, SOCK_STREAM, fd));
    /* The last team's connections linger. */
    enable(*fd, SOL_SOCKET, SO_REUSEADDR);
    weft_status status;
    if (bind(*fd, &end.any, length) == 0 && (!listens || listen(*fd, WEFT_MAX_RANKS) == 0))
        status = own_end(*fd, address);
    else if (errno == EADDRINUSE || errno == EADDRNOTAVAIL)
        status = WEFT_AGAIN;
    else
        status = wf_fail_errno("listening for other hosts");
    if (status != WEFT_OK)
        wf_close(fd);
    return status;
}

weft_status wf_tcp_listen(wf_address *address, int *fd)
{
    return take(address, true, fd);
}

weft_status wf_tcp_reserve(wf_address *address, int *fd)
{
    address->port = 0;
    weft_status status = take(address, false, fd);
    return status == WEFT_AGAIN ? wf_fail_errno("reserving a port") : status;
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

void wf_tcp_watch(int fd, uint64_t nanoseconds)
{
    uint64_t asked = nanoseconds / WF_SECOND;
    int seconds = asked < 4 ? 4 : asked > 3600 ? 3600 : (int)asked;
    int pause = seconds / 4, milliseconds = 1000 * seconds;
    enable(fd, SOL_SOCKET, SO_KEEPALIVE);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &pause, sizeof pause);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &pause, sizeof pause);
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof milliseconds);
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

weft_status wf_site_parse(const char *text, wf_site *site)
{
    memset(site, 0, sizeof *site);
    if (!text)
        return WEFT_OK;
    const char *start = text + (*text == '['), *colon = strchr(text, ':');
    /* With two colons and no brackets, it is all an IPv6 address. */
    size_t length = *text == '['                       ? strcspn(start, "]")
                    : colon && !strchr(colon + 1, ':') ? (size_t)(colon - text)
                                                       : strlen(text);
    const char *rest = start + length + (*text == '[' && start[length]);
    char *end = NULL;
    unsigned long port = *rest == ':' && rest[1] >= '0' ? strtoul(rest + 1, &end, 10) : 0;
    bool closed = *text != '[' || start[length];
    if (!length || length >= sizeof site->host || !closed ||
        (*rest && (!end || *end || !port || port > UINT16_MAX)))
        return wf_fail(WEFT_INVALID,
                       "`%.80s` is not HOST, HOST:PORT or [IPV6]:PORT, with a port from 1 to 65535",
                       text);
    memcpy(site->host, start, length);
    site->port = (uint16_t)port;
    return WEFT_OK;
}

bool wf_site_is_loopback(const wf_site *site)
{
    wf_address address = {.family = strchr(site->host, ':') ? AF_INET6 : AF_INET};
    if (inet_pton(address.family, site->host, address.ip) == 1)
        return is_loopback(&address);
    char label[sizeof site->host + 2];
    snprintf(label, sizeof label, " %.*s ", (int)strcspn(site->host, "."), site->host);
    return strstr(" localhost localhost4 localhost6 ip6-localhost ip6-loopback ", label);
}

static void add(wf_addresses *list, wf_address address, uint16_t port)
{
    address.port = port;
    for (uint32_t i = 0; i < list->count; i++)
        if (memcmp(&list->at[i], &address, sizeof address) == 0)
            return;
    if (address.family && list->count < WF_ADDRESSES)
        list->at[list->count++] = address;
}

static weft_status refuse(const wf_site *site, const char *verb, const char *whose)
{
    return wf_fail(WEFT_INVALID,
                   "this host cannot %s `%.80s`; give one of %s addresses, and not a wildcard or a "
                   "link-local one",
                   verb, site->host, whose);
}

static weft_status look_up(const wf_site *site, wf_addresses *all)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    memset(all, 0, sizeof *all);
    int error = getaddrinfo(site->host, NULL, &hints, &found);
    if (error)
        return wf_fail(WEFT_INVALID, "cannot look up `%.80s`: %s", site->host, gai_strerror(error));
    for (const struct addrinfo *entry = found; entry; entry = entry->ai_next)
        add(all, from_socket(entry->ai_addr), site->port);
    freeaddrinfo(found);
    return WEFT_OK;
}

weft_status wf_site_look_up(const wf_site *site, wf_addresses *all)
{
    WF_TRY(look_up(site, all));
    return all->count ? WEFT_OK : refuse(site, "call", "the other host's");
}

static void add_if_ours(wf_addresses *own, wf_address address, uint16_t port)
{
    int fd;
    if (!address.family || wf_tcp_reserve(&address, &fd) != WEFT_OK)
        return;
    wf_close(&fd);
    add(own, address, port);
}

static weft_status add_interfaces(wf_addresses *own, uint16_t port)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return wf_fail_errno("getifaddrs");
    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
        wf_address address = from_socket(entry->ifa_addr);
        if ((entry->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING &&
            !is_inward(&address))
            add_if_ours(own, address, port);
    }
    freeifaddrs(all);
    return WEFT_OK;
}

/* The addresses of this host's name come first. */
static weft_status all_own(uint16_t port, wf_addresses *own)
{
    wf_site self = {0};
    wf_addresses named = {0};
    if (gethostname(self.host, sizeof self.host - 1) == 0)
        look_up(&self, &named);
    for (uint32_t i = 0; i < named.count; i++)
        if (!is_inward(&named.at[i]))
            add_if_ours(own, named.at[i], port);
    WF_TRY(add_interfaces(own, port));
    return own->count
               ? WEFT_OK
               : wf_fail(WEFT_UNSUPPORTED, "this host has no address that others could reach");
}

weft_status wf_site_own(const wf_site *site, wf_addresses *own)
{
    memset(own, 0, sizeof *own);
    if (!site->host[0])
        return all_own(site->port, own);
    wf_addresses named;
    WF_TRY(look_up(site, &named));
    bool looped = false;
    for (uint32_t i = 0; i < named.count; i++)
        if (is_loopback(&named.at[i]))
            looped = true;
        else
            add_if_ours(own, named.at[i], site->port);
    /* Many hosts call themselves by a loopback address, and others know them by any of the rest. */
    if (looped && !wf_site_is_loopback(site))
        WF_TRY(add_interfaces(own, site->port));
    for (uint32_t i = 0; i < named.count; i++)
        if (is_loopback(&named.at[i]))
            add_if_ours(own, named.at[i], site->port);
    return own->count ? WEFT_OK : refuse(site, "listen at", "its own");
}

weft_status wf_address_choose(const char *text, wf_address *address)
{
    wf_site site;
    wf_addresses own;
    WF_TRY(wf_site_parse(text, &site));
    WF_TRY(wf_site_own(&site, &own));
    *address = own.at[0];
    int fd = -1;
    weft_status status = site.port ? WEFT_OK : wf_tcp_reserve(address, &fd);
    wf_close(&fd);
    return status;
}
