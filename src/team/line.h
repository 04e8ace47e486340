/* A connection to a meeting: a Unix socket on one host, and a wire between hosts. The calls return
 * what those of base/socket.h do. */
#ifndef WF_TEAM_LINE_H
#define WF_TEAM_LINE_H

#include "base/wire.h"
#include "team/rendezvous.h"

weft_status wf_line_listen(const wf_meeting *meeting, int *fd);
/* Close the line whatever these two return. */
weft_status wf_line_accept(const wf_meeting *meeting, int listener, wf_wire *line);
weft_status wf_line_connect(const wf_meeting *meeting, wf_wire *line);
/* Descriptors pass on one host only. Between hosts, sending may take up to a second. */
weft_status wf_line_send(const wf_meeting *meeting, wf_wire *line, const void *message,
                         size_t bytes, int passed);
weft_status wf_line_receive(const wf_meeting *meeting, wf_wire *line, void *message, size_t bytes,
                            int *passed);

#endif
