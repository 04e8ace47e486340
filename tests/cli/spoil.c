/* Linked into the tests' doctor. The call that SPOIL names succeeds, and loses some data. */
#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>

/* How many bytes or elements `call` is to leave out. */
static unsigned lost(const char *call)
{
    const char *chosen = getenv("SPOIL");
    return chosen && strcmp(chosen, call) == 0 ? 4 : 0;
}

#define WRAP(call, parameters, arguments)      \
    weft_status __real_weft_##call parameters; \
    weft_status __wrap_weft_##call parameters; \
    weft_status __wrap_weft_##call parameters  \
    {                                          \
        unsigned less = lost(#call);           \
        return __real_weft_##call arguments;   \
    }

/* clang-format off */
WRAP(host_put,
     (weft_when when, weft_channel ch, int peer, weft_ref to, weft_ref from, uint64_t bytes,
      weft_signal signal, weft_flags flags),
     (when, ch, peer, to, from, bytes - less, signal, flags))
WRAP(host_packet_wait,
     (weft_when when, weft_channel ch, int from, void *data, weft_ref at, uint64_t bytes,
      uint32_t epoch, weft_flags flags),
     (when, ch, from, data, at, bytes - less, epoch, flags))
WRAP(host_multicast_store,
     (weft_when when, weft_channel ch, weft_ref to, const void *data, uint64_t bytes,
      weft_signal signal, weft_flags flags),
     (when, ch, to, data, bytes - less, signal, flags))
WRAP(host_multicast_reduce,
     (weft_when when, weft_channel ch, weft_ref to, const void *data, uint64_t count,
      weft_type type, weft_reduction op, weft_signal signal, weft_flags flags),
     (when, ch, to, data, count - less, type, op, signal, flags))
WRAP(host_multicast_load_reduce,
     (weft_when when, weft_channel ch, void *data, weft_ref from, uint64_t count, weft_type type,
      weft_reduction op, weft_flags flags),
     (when, ch, data, from, count - less, type, op, flags))
WRAP(buffer_write,
     (weft_buffer *buffer, size_t offset, const void *from, size_t bytes),
     (buffer, offset, from, bytes - less))
WRAP(team_suspend,
     (weft_team *team, weft_contents contents),
     (team, less ? WEFT_DISCARD : contents))
/* clang-format on */
