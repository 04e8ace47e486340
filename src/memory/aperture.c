/* The CPU's mapping of a rank's own GPU memory, for its signals. */
#include "memory/mapping.h"

#include <stdlib.h>

/* A refusal is kept too, as an empty mapping, so that it is paid for once. */
typedef struct wf_aperture {
    wf_mapping mapping;
} wf_aperture;

static void discard(wf_aperture *aperture)
{
    if (aperture)
        wf_gdrcopy_unmap(&aperture->mapping);
    free(aperture);
}

const wf_mapping *wf_memory_aperture(wf_memory *memory)
{
    wf_aperture *aperture = memory->aperture;
    if (!aperture) {
        wf_aperture *made = calloc(1, sizeof *made);
        if (!made)
            return NULL;
        if (wf_gdrcopy_map(memory->gpu, memory->base, memory->offer.bytes, &made->mapping) !=
            WEFT_OK)
            wf_log(WF_LOG_INFO, "the host reaches signals through a stream: %s", weft_last_error());
        if (atomic_compare_exchange_strong(&memory->aperture, &aperture, made))
            aperture = made;
        else
            discard(made);
    }
    return aperture->mapping.cpu ? &aperture->mapping : NULL;
}

void wf_memory_close_aperture(wf_memory *memory)
{
    discard(atomic_exchange(&memory->aperture, NULL));
}
