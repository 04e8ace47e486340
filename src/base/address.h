/* TCP addresses, and listening and connecting at them. No call but the look-up of a name blocks. */
#ifndef WF_BASE_ADDRESS_H
#define WF_BASE_ADDRESS_H

#include "base/system.h"

/* Plain data. All zero is none. */
typedef struct wf_address {
    uint16_t family;
    uint16_t port;
    unsigned char ip[16];
} wf_address;

typedef struct wf_address_text {
    char text[64];
} wf_address_text;

#define WF_ADDRESSES 32

/* The ways to one host, best first. */
typedef struct wf_addresses {
    uint32_t count;
    wf_address at[WF_ADDRESSES];
} wf_addresses;

/* What the user wrote: a name or a number, and a port or 0. An empty `host` is this host. */
typedef struct wf_site {
    char host[256];
    uint16_t port;
} wf_site;

wf_address_text wf_address_format(const wf_address *address);
/* Whether an address from another host is of a kind that this one could have sent. */
bool wf_address_is_sound(const wf_address *address);

/* From "HOST", "HOST:PORT" or "[IPV6]:PORT", or from null. */
weft_status wf_site_parse(const char *text, wf_site *site);
/* Whether it means loopback on every host, unlike a name that only its own host takes for that. */
bool wf_site_is_loopback(const wf_site *site);
weft_status wf_site_look_up(const wf_site *site, wf_addresses *all);
/* Those at which this host can listen, to be found under that name. Fails if there is none. */
weft_status wf_site_own(const wf_site *site, wf_addresses *own);

/* The best of this host's addresses for a site's text. Without a port it gets one that is free
 * now. */
weft_status wf_address_choose(const char *text, wf_address *address);
/* The address, with no port, from which this host reaches `there`. */
weft_status wf_address_towards(const wf_address *there, wf_address *here);

/* Fills in a port of 0. WEFT_AGAIN, with no message: the address is taken, or another host's. */
weft_status wf_tcp_listen(wf_address *address, int *fd);
/* Fills in a free port, and keeps the system from giving it out while `*fd` is open. Nothing
 * listens there until wf_tcp_listen. */
weft_status wf_tcp_reserve(wf_address *address, int *fd);
/* As wf_socket_accept. */
weft_status wf_tcp_accept(int listener, int *fd);
/* Starts to connect. A refusal shows later, when the socket is used. */
weft_status wf_tcp_connect(const wf_address *address, int *fd);
/* Makes the connection end once the other host has been silent for about this long. */
void wf_tcp_watch(int fd, uint64_t nanoseconds);
/* Whether the host says, within a few milliseconds, that nobody listens there. */
bool wf_tcp_is_refused(const wf_address *address);

#endif
