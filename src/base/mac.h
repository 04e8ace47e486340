/* A keyed hash, by which ranks on different hosts show that they know a secret. */
#ifndef WF_BASE_MAC_H
#define WF_BASE_MAC_H

#include "base/socket.h"

/* SipHash-2-4. */
uint64_t wf_mac(const wf_name *key, const void *bytes, size_t count);
/* A new key or name, for one `purpose` and up to 64 bytes of context. */
wf_name wf_derive(const wf_name *key, char purpose, const void *bytes, size_t count);
/* The same for a string of any length. Null counts as empty. */
wf_name wf_derive_text(const wf_name *key, char purpose, const char *text);

#endif
