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

wf_address_text wf_address_format(const wf_address *address);
/* An address of this host from "HOST", "HOST:PORT" or "[IPV6]:PORT", or from null. Without a port
 * it gets one that is free now. */
weft_status wf_address_choose(const char *text, wf_address *address);
/* The address, with no port, from which this host reaches `there`. */
weft_status wf_address_towards(const wf_address *there, wf_address *here);

/* Fills in a port of 0. WEFT_AGAIN, with no message: the address is taken, or another host's. */
weft_status wf_tcp_listen(wf_address *address, int *fd);
/* As wf_socket_accept. */
weft_status wf_tcp_accept(int listener, int *fd);
/* Starts to connect. A refusal shows later, when the socket is used. */
weft_status wf_tcp_connect(const wf_address *address, int *fd);
/* Whether the host says, within a few milliseconds, that nobody listens there. */
bool wf_tcp_is_refused(const wf_address *address);

#endif
