/* Unix sockets with abstract names, which leave nothing in the file system. None blocks. */
#ifndef WF_BASE_SOCKET_H
#define WF_BASE_SOCKET_H

#include "base/system.h"

#include <sys/socket.h>

typedef struct wf_name {
    unsigned char bytes[16];
} wf_name;

#define WF_NAME_TEXT_BYTES (2 * sizeof(wf_name) + 1)

void wf_name_format(const wf_name *name, char text[WF_NAME_TEXT_BYTES]);
bool wf_name_parse(const char *text, wf_name *name);
bool wf_same_name(const wf_name *a, const wf_name *b);

/* These return WEFT_AGAIN, with no message, when trying later may work, and WEFT_PEER_LOST when
 * nobody is at the other end. */

/* A SOCK_SEQPACKET socket also listens. WEFT_AGAIN: the name is taken. */
weft_status wf_socket_bind(const wf_name *name, int type, int *fd);
/* Refuses a listener of another user. */
weft_status wf_socket_connect(const wf_name *name, int type, int *fd);
/* Whether nobody has bound the name. `fd` is a SOCK_DGRAM socket, which is connected to it. */
bool wf_socket_is_refused(int fd, const wf_name *name);
/* Drops callers of other users. */
weft_status wf_socket_accept(int listener, int *fd);
/* `to` is null on a connected socket. `passed` is a descriptor to send along, or -1. */
weft_status wf_socket_send(int fd, const wf_name *to, const void *message, size_t bytes,
                           int passed);
/* WEFT_INVALID: a message of another size came, and was dropped. `passed` may be null. */
weft_status wf_socket_receive(int fd, void *message, size_t bytes, int *passed);
/* Waits until `fd` is readable, for at most this many milliseconds. */
void wf_socket_poll(int fd, int milliseconds);

#endif
