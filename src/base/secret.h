/* The user's own secret, for jobs whose launcher has none to give: WEFT_SECRET, or ~/.weft-secret.
 */
#ifndef WF_BASE_SECRET_H
#define WF_BASE_SECRET_H

#include "base/socket.h"

/* WEFT_AGAIN if there is none. The message then says how to make one. */
weft_status wf_secret_read(wf_name *secret);

#endif
