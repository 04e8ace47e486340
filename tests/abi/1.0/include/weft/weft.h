/* Weft's host API: teams, windows, channels, and operations issued by the host.
 *
 * A call that fails returns a status, and weft_last_error says why. A call marked "collective" is
 * made by every rank of the team, in the same order; it succeeds on all of them or on none. In
 * options, a zero field or a null pointer means the default. A struct that a call fills need not be
 * initialised. `struct_size` lets a struct grow: leave it alone in C and C++.
 *
 * Names that begin with `wf_` or `WF_` are reserved for the library, and may change in any release.
 *
 * For authors of bindings: set `struct_size` to the struct's size. An inline function
 * `weft_X_create` is exported as `weft_X_create_for`, which takes WEFT_VERSION and WEFT_LAYOUT
 * before the same arguments. */
#ifndef WEFT_WEFT_H
#define WEFT_WEFT_H

#include "host/buffer.h"
#include "host/channel.h"
#include "host/failure.h"
#include "host/filled.h"
#include "host/operations.h"
#include "host/shrink.h"
#include "host/team.h"
#include "host/window.h"

#endif
