/* The CPU's way to single words of GPU memory. */
#include "memory/memory.h"

#include <stdlib.h>

void wf_memory_close_aperture(wf_memory *memory)
{
    free(atomic_exchange(&memory->aperture, NULL));
}
