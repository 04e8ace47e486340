/* Writing events for the timeline. They go to host memory that other processes map, so they outlive
 * their writer. Each has a check sum in place of a fence: tracing must not order anything. */
#ifndef WEFT_KERNEL_JOURNAL_H
#define WEFT_KERNEL_JOURNAL_H

#include "reach.h"

/* The words of an event. */
enum {
    WF_EVENT_NUMBER, /* from 1; for a wait that is open, the latest that was given out */
    WF_EVENT_BEGIN,
    WF_EVENT_END,
    WF_EVENT_WHAT,    /* see wf_what */
    WF_EVENT_WHO,     /* thread, block << 32 */
    WF_EVENT_HOW,     /* status, route << 8, WF_IS_*, signal's `how` << 13, site << 16, and
                         (counter + 1) << 32 */
    WF_EVENT_CHANNEL, /* index, set << 32 */
    WF_EVENT_PLACE,   /* see wf_place_of */
    WF_EVENT_BYTES,
    WF_EVENT_VALUE, /* that is written, signalled or wanted */
    WF_EVENT_SEEN,
    WF_EVENT_CHECK,
    WF_EVENT_WORDS
};

#define WF_IS_PART 0x400U          /* one thread's wait within a call, which has its own event */
#define WF_IS_OPEN 0x800U          /* a wait that has not ended */
#define WF_IS_WAIT 0x1000U         /* it has a value that was seen */
#define WF_WHOLE_BLOCK 0xffffffffU /* in place of a thread, where the host stood in for a GPU */

typedef struct wf_event {
    uint64_t words[WF_EVENT_WORDS];
} wf_event;

#define WF_SITES 512U
#define WF_OPEN_WAITS 256U
#define WF_KEPT_FAILURES 16U /* the first waits that fail stay among the open ones */
#define WF_PROBES 16U

/* What one side of one rank writes, and never reads. A ring of events follows. */
typedef struct wf_pages {
    uint64_t failures;
    uint64_t crowded;  /* an open wait found no place */
    uint64_t nameless; /* nor did a site */
    uint64_t unused[3];
    uint64_t clock[2]; /* for wf_clock_kernel, which does read */
    char sites[WF_SITES][WF_SITE_BYTES];
    wf_event open[WF_OPEN_WAITS];
} wf_pages;

/* In that side's own memory. */
typedef struct wf_journal {
    uint64_t pages;
    uint64_t capacity; /* of the ring; a power of two */
    uint64_t latest;
    uint64_t failures;
    uint32_t (*thread)(void); /* CPU only */
    uint64_t sites[WF_SITES];
    uint64_t held[WF_OPEN_WAITS];
} wf_journal;

#define WF_CHECK_SEED 0x243f6a8885a308d3U

WF_FN uint64_t wf_stir(uint64_t sum, uint64_t word)
{
    sum = (sum ^ word) * 0x9e3779b97f4a7c15U;
    return sum ^ sum >> 32;
}

/* Names a byte of a window alike on every rank: the offset, the window << 40, its generation << 56.
 */
WF_FN uint64_t wf_place_of(weft_ref ref)
{
    const wf_view_table *table = (const wf_view_table *)ref.view.table;
    return table ? ref.offset << 24 >> 24 | (table->number + 1) << 40 |
                       ref.view.id >> WF_ID_GENERATION_SHIFT << 56
                 : 0;
}

/* The end of a long path says the most. */
WF_FN void wf_store_site(uint64_t at, const char *site)
{
    uint32_t length = 0;
    WF_NO_UNROLL
    while ((uint64_t)site >= WF_SITE_NUMBERS && site[length])
        length++;
    uint32_t skip = length < WF_SITE_BYTES ? 0 : length - (WF_SITE_BYTES - 1);
    uint64_t word = 0;
    WF_NO_UNROLL
    for (uint32_t i = 0; i < WF_SITE_BYTES; i++) {
        word = word >> 8 | (uint64_t)(skip + i < length ? (uint8_t)site[skip + i] : 0) << 56;
        if (i % 8 == 7)
            wf_store(at + i - 7, word);
    }
}

/* The number of a site, from 1, or 0. Its text is copied when `key` is first seen. */
WF_FN uint32_t wf_number_site(wf_journal *journal, uint64_t key, const char *site)
{
    uint32_t first = (uint32_t)wf_stir(0, key);
    WF_NO_UNROLL
    for (uint32_t probe = first; site && probe != first + WF_PROBES; probe++) {
        uint32_t index = probe % WF_SITES;
        uint64_t found = wf_load((uint64_t)&journal->sites[index]);
        if (!found)
            found = wf_update((uint64_t)&journal->sites[index], 8, WF_COMPARE_SWAP, 0, key, true);
        if (!found)
            wf_store_site(
                journal->pages + WF_FIELD(wf_pages, sites) + (uint64_t)index * WF_SITE_BYTES, site);
        if (!found || found == key)
            return index + 1;
    }
    if (site)
        wf_store(journal->pages + WF_FIELD(wf_pages, nameless), 1);
    return 0;
}

WF_FN uint64_t wf_who(const wf_channel_table *table)
{
#if WF_SIDE
    (void)table;
    return wf_thread_index() | (uint64_t)weft_block_index() << 32;
#else
    return ((const wf_journal *)table->journal)->thread();
#endif
}

/* Completes an event with what its channel and its thread say. */
WF_FN void wf_sign_event(wf_event *event, const wf_channel_table *table, const char *site)
{
    wf_journal *journal = (wf_journal *)table->journal;
    event->words[WF_EVENT_WHO] = wf_who(table);
    event->words[WF_EVENT_CHANNEL] = table->index | table->set << 32;
    event->words[WF_EVENT_HOW] |= (uint64_t)wf_number_site(journal, (uint64_t)site, site) << 16;
}

WF_FN void wf_store_event(uint64_t at, const wf_event *event)
{
    uint64_t sum = WF_CHECK_SEED;
    WF_NO_UNROLL
    for (uint32_t i = 0; i < WF_EVENT_CHECK; i++, at += 8) {
        wf_store(at, event->words[i]);
        sum = wf_stir(sum, event->words[i]);
    }
    wf_store(at, sum);
}

/* Numbers the event, and returns its place: that of the oldest. */
WF_FN uint64_t wf_number_event(wf_journal *journal, wf_event *event)
{
    uint64_t before = wf_fetch_add((uint64_t)&journal->latest, 1);
    event->words[WF_EVENT_NUMBER] = before + 1;
    return journal->pages + sizeof(wf_pages) +
           (before & (journal->capacity - 1)) * sizeof(wf_event);
}

/* Holds a place for an open wait, and gives its number, from 1, or 0. */
WF_FN void wf_hold_open_place(const wf_channel_table *table, uint64_t key, uint32_t *place)
{
    *place = (uint32_t)wf_stir(0, key) % WF_OPEN_WAITS;
    WF_NO_UNROLL
    for (uint32_t left = WF_PROBES; left > 0; left--) {
        *place = *place % WF_OPEN_WAITS + 1;
        if (!wf_update(table->journal + WF_FIELD(wf_journal, held) + 8 * (uint64_t)(*place - 1), 8,
                       WF_COMPARE_SWAP, 0, 1, true))
            return;
    }
    *place = 0;
    wf_store(((const wf_journal *)table->journal)->pages + WF_FIELD(wf_pages, crowded), 1);
}

WF_FN uint64_t wf_open_place_at(const wf_journal *journal, uint32_t number)
{
    return journal->pages + WF_FIELD(wf_pages, open) + (number - 1) * sizeof(wf_event);
}

/* Writes a wait that is open or has ended. `place` is 0 if it never held one. */
WF_FN void wf_store_wait(wf_journal *journal, wf_event *event, uint32_t place)
{
    bool stays = event->words[WF_EVENT_HOW] & WF_IS_OPEN;
    if ((uint8_t)event->words[WF_EVENT_HOW] > WEFT_AGAIN) {
        uint64_t failures = wf_fetch_add((uint64_t)&journal->failures, 1) + 1;
        wf_store(journal->pages + WF_FIELD(wf_pages, failures), failures);
        stays = place && failures <= WF_KEPT_FAILURES;
    }
    event->words[WF_EVENT_NUMBER] = wf_load((uint64_t)&journal->latest);
    wf_store_event(stays ? wf_open_place_at(journal, place) : wf_number_event(journal, event),
                   event);
    if (!place || stays)
        return;
    wf_store(wf_open_place_at(journal, place) + 8 * (uint64_t)WF_EVENT_CHECK, 0);
    wf_store((uint64_t)&journal->held[place - 1], 0);
}

#endif
