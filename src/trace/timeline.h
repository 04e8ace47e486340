/* From the binder's books to the file: slices, the arrows between them, and JSON. */
#ifndef WF_TRACE_TIMELINE_H
#define WF_TRACE_TIMELINE_H

#include "trace/binder.h"

#include <stdio.h>

/* Of a file, beside the waits that are open or were the first to fail. */
#define WF_MOST_SLICES ((uint64_t)1 << 19)
/* An arrow starts this long after a slice's `issued`, and ends this long before another's end. A
 * reader may round each time down by a nanosecond. */
#define WF_SENT_AFTER 1
#define WF_WOKEN_BEFORE 3
#define WF_LEAST_FLIGHT (WF_SENT_AFTER + 2 + WF_WOKEN_BEFORE)

/* One book. */
typedef struct wf_sheet {
    wf_cover cover;
    char (*sites)[WF_SITE_BYTES];
    uint64_t recorded, kept;
    uint64_t since; /* it has dropped events before this, or it is 0 */
    uint64_t error; /* of its clock */
    uint64_t shift; /* by which its clock is put forward, so that no arrow runs backwards */
    uint64_t step;  /* the part of that which is being worked out */
    uint32_t clock; /* the first sheet with the same clock */
    uint32_t team;  /* from 0, in the order of joining */
    uint32_t rank;  /* the first sheet of the same rank of that team */
    bool crowded, nameless;
} wf_sheet;

/* One call. Its times are this host's. */
typedef struct wf_slice {
    uint64_t begin, end;
    uint64_t issued; /* its signal left after this */
    uint64_t number, who, channel, place, bytes, value, seen;
    uint32_t sheet, slot, how;
    uint32_t source; /* 1 + the slice whose signal ended it, or 0 */
    uint32_t track;
    int peer;
    uint16_t counter; /* plus one */
    uint8_t op, detail;
    bool waited;  /* its end was measured by a wait */
    bool signals; /* an arrow starts here */
} wf_slice;

typedef struct wf_timeline {
    wf_sheet *sheets;
    wf_slice *slices;
    uint32_t sheet_count, slice_count;
    uint64_t lengthened; /* waits that had to be, for their arrows to run forwards */
} wf_timeline;

static inline weft_status wf_slice_status(const wf_slice *slice)
{
    return (weft_status)(slice->how & 0xff);
}

static inline uint32_t wf_slice_signal(const wf_slice *slice)
{
    return slice->how >> 13 & 7;
}

/* For qsort: compares two lists of words, the first word first. */
int wf_compare_lists(const uint64_t *a, const uint64_t *b, int count);

/* These two are false if memory is short. Free the timeline in any case. */
bool wf_timeline_gather(wf_timeline *timeline);
bool wf_timeline_connect(wf_timeline *timeline);
void wf_timeline_free(wf_timeline *timeline);

/* All of it. Returns an errno. */
int wf_timeline_write(FILE *file);

#endif
