/* Weft's host API: teams, windows, channels, and operations issued by the host.
 *
 * A call that fails returns a status, and weft_last_error() says why. A call marked "collective"
 * is made by every rank of the team, in the same order; it succeeds on all of them or on none.
 * Structs that begin with `struct_size` may grow: set it to the struct's sizeof, or leave it 0 for
 * the first layout. A zero field, or a null pointer to options, means the default.
 */
#ifndef WEFT_WEFT_H
#define WEFT_WEFT_H

#include "host/buffer.h"
#include "host/channel.h"
#include "host/failure.h"
#include "host/operations.h"
#include "host/shrink.h"
#include "host/team.h"
#include "host/window.h"

#endif
