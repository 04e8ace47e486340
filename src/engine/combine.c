/* Reductions by a CPU thread of the library's. Their code is large, so it stands once. */
#include "engine/engine.h"

#include <weft/kernel.h>

void wf_combine_bytes(uint64_t at, const char *data, uint32_t bytes, uint32_t type, uint32_t op)
{
    for (uint32_t done = 0, unit; done < bytes; done += unit) {
        unit = wf_unit_at((uint32_t)at + done, wf_widest(WEFT_OP_MULTICAST_REDUCE, false, type, op),
                          bytes - done);
        wf_combine_at(at + done, unit, type, op, wf_take_words(data + done, unit).low);
    }
}

void wf_combine_copies(const wf_extent *copies, uint32_t ranks, uint32_t type, uint32_t op,
                       char *data, uint64_t bytes)
{
    wf_span span = {.extents = (uint64_t)copies,
                    .ranks = ranks,
                    .type = type,
                    .op = op,
                    .unit = wf_widest(WEFT_OP_MULTICAST_LOAD_REDUCE, false, type, op)};
    wf_sweep_group(WEFT_OP_MULTICAST_LOAD_REDUCE, weft_thread(), span, data, bytes);
}
