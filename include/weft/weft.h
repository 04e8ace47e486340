/* Weft's host API: teams, windows, channels, and operations issued by the host.
 *
 * A call that fails returns a status, and weft_last_error() says why. A call marked "collective"
 * is made by every rank of the team, in the same order; it succeeds on all of them or on none.
 * In options, a zero field or a null pointer means the default. A struct that a call fills need not
 * be initialised. `struct_size` lets a struct grow: leave it alone in C and C++, and set it to the
 * struct's size from other languages.
 */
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
