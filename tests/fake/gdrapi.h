/* Controls the fake libgdrapi.so.2, which works on the fake driver's memory. It is built once for
 * each version, with that version's functions, in the folders gdrcopy-2.0 to gdrcopy-2.6.
 *
 * A program that finds it through LD_LIBRARY_PATH is set up by FAKE_GDRCOPY:
 *
 *     FAKE_GDRCOPY="no_device dma_buf deaf cached device fail=gdr_map"
 */
#ifndef TESTS_FAKE_GDRAPI_H
#define TESTS_FAKE_GDRAPI_H

#include <stdbool.h>
#include <stddef.h>

#define FAKE_GDR_NEWEST 6

/* The real library's numbers, less one. */
typedef enum fake_gdr_kind {
    FAKE_GDR_WRITE_COMBINED,
    FAKE_GDR_CACHED,
    FAKE_GDR_DEVICE
} fake_gdr_kind;

/* The library exports one, named `fake_gdr`. All zero is a healthy host with the kernel module. */
typedef struct fake_gdr_state {
    bool no_device; /* gdr_open fails */
    bool dma_buf;   /* from 2.6, it works without the module; before, gdr_open fails */
    bool deaf;      /* everything succeeds, but a mapping shows other memory */
    fake_gdr_kind kind;
    size_t bar_bytes; /* how much can be pinned at once; 0 for no limit */

    /* These pass over the calls that only release things. */
    char fail_call[32]; /* every call of this name fails */
    int fail_nth;       /* counts calls down; the one that makes it 0 fails */

    int handles, pins, mappings; /* alive in this process */
    size_t pinned_bytes;
    int opens, copies; /* so far */
} fake_gdr_state;

#endif
