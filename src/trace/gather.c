/* Reads the books, and makes one slice of each call and the waits within it. */
#include "trace/timeline.h"

#include <stdlib.h>
#include <string.h>
#include <weft/kernel/call.h>

/* How many events of its block may lie between a wait and its call. */
#define FURTHEST 4096
/* Some GPUs' clocks give two calls in a row the same time. */
#define COARSEST_TICK (2 * WF_MICROSECOND)

int wf_compare_lists(const uint64_t *a, const uint64_t *b, int count)
{
    for (int i = 0; i < count; i++)
        if (a[i] != b[i])
            return a[i] < b[i] ? -1 : 1;
    return 0;
}

static bool add_slice(wf_timeline *timeline, const wf_event *event)
{
    const wf_sheet *sheet = &timeline->sheets[timeline->sheet_count];
    const uint64_t *words = event->words, what = words[WF_EVENT_WHAT];
    if (wf_what_op(what) >= WF_OPS)
        return false;
    wf_slice *slice = &timeline->slices[timeline->slice_count++];
    *slice = (wf_slice){.begin = wf_drift_convert(&sheet->cover.drift, words[WF_EVENT_BEGIN]),
                        .end = wf_drift_convert(&sheet->cover.drift, words[WF_EVENT_END]),
                        .number = 2 * words[WF_EVENT_NUMBER],
                        .who = words[WF_EVENT_WHO],
                        .channel = words[WF_EVENT_CHANNEL],
                        .place = words[WF_EVENT_PLACE],
                        .bytes = words[WF_EVENT_BYTES],
                        .value = words[WF_EVENT_VALUE],
                        .seen = words[WF_EVENT_SEEN],
                        .sheet = timeline->sheet_count,
                        .slot = wf_what_slot(what),
                        .how = (uint32_t)words[WF_EVENT_HOW],
                        .peer = wf_what_peer(what),
                        .counter = (uint16_t)(words[WF_EVENT_HOW] >> 32),
                        .op = (uint8_t)wf_what_op(what),
                        .detail = (uint8_t)wf_what_compare(what),
                        .waited = words[WF_EVENT_HOW] & WF_IS_WAIT};
    slice->issued = slice->waited || wf_meets((weft_op)slice->op) ? slice->begin : slice->end;
    if (slice->how & WF_IS_OPEN && sheet->cover.alive > slice->end)
        slice->end = sheet->cover.alive;
    return true;
}

/* A wait may end while its book is read. */
static bool has_ended(const wf_snapshot *book, const wf_event *open)
{
    for (const wf_event *event = book->events; event < book->events + book->count; event++)
        if (event->words[WF_EVENT_BEGIN] == open->words[WF_EVENT_BEGIN] &&
            event->words[WF_EVENT_WHO] == open->words[WF_EVENT_WHO] &&
            event->words[WF_EVENT_NUMBER] > open->words[WF_EVENT_NUMBER] &&
            event->words[WF_EVENT_HOW] & WF_IS_WAIT)
            return true;
    return false;
}

/* In the order of their numbers, within a block. */
static int by_block(const void *left, const void *right)
{
    const wf_slice *a = left, *b = right;
    return wf_compare_lists((uint64_t[]){a->channel, a->who >> 32, a->number, a->begin},
                            (uint64_t[]){b->channel, b->who >> 32, b->number, b->begin}, 4);
}

static bool is_call_of(const wf_slice *call, const wf_slice *part, bool on_gpu)
{
    if (call->how & WF_IS_PART || call->how >> 16 != part->how >> 16)
        return false;
    if (part->op == WEFT_OP_QUEUE)
        return call->who == part->who;
    /* The group's leader made the call. */
    return call->op == part->op && call->value == part->value &&
           (on_gpu ? call->who <= part->who : call->who == part->who) &&
           (!wf_meets((weft_op)part->op) || call->slot == part->slot);
}

/* A call shows its worst wait, or else its last. */
static void absorb(wf_slice *call, const wf_slice *part)
{
    const uint32_t outcome = WF_IS_OPEN | 0xff;
    if ((part->how & outcome) > (call->how & outcome) ||
        ((part->how & outcome) == (call->how & outcome) && part->end >= call->end)) {
        call->how = (call->how & ~outcome) | (part->how & outcome);
        if (part->op != WEFT_OP_QUEUE) {
            call->how |= WF_IS_WAIT;
            call->peer = part->peer;
            call->seen = part->seen;
        }
    }
    call->end = part->end > call->end ? part->end : call->end;
    call->waited = true;
}

static uint32_t merge(wf_slice *slices, uint32_t count, bool on_gpu)
{
    qsort(slices, count, sizeof *slices, by_block);
    uint32_t kept = 0, block = 0;
    for (uint32_t i = 0; i < count; i++) {
        wf_slice next = slices[i];
        if (kept && (slices[block].channel != next.channel || (slices[block].who ^ next.who) >> 32))
            block = kept;
        uint32_t call = next.how & WF_IS_PART ? kept : block;
        while (call > block && !is_call_of(&slices[call - 1], &next, on_gpu))
            call = kept - call < FURTHEST ? call - 1 : block;
        if (call > block)
            absorb(&slices[call - 1], &next);
        else
            slices[kept++] = next;
    }
    for (wf_slice *slice = slices; slice < slices + kept; slice++) {
        if (slice > slices && slice[-1].who == slice->who && slice[-1].channel == slice->channel &&
            slice[-1].end - slice->begin < COARSEST_TICK)
            slice->begin = slice[-1].end + 1;
        slice->issued = slice->issued > slice->begin ? slice->issued : slice->begin;
        if (slice->end < slice->issued + WF_LEAST_FLIGHT)
            slice->end = slice->issued + WF_LEAST_FLIGHT;
    }
    return kept;
}

static bool add_sheet(wf_timeline *timeline, const wf_snapshot *book, uint64_t share)
{
    wf_sheet *sheet = &timeline->sheets[timeline->sheet_count];
    uint32_t first = timeline->slice_count;
    wf_slice *slices =
        realloc(timeline->slices, ((size_t)first + book->count + WF_OPEN_WAITS) * sizeof *slices);
    if (!slices)
        return false;
    timeline->slices = slices;
    *sheet = (wf_sheet){.cover = book->cover,
                        .sites = malloc(sizeof book->pages.sites),
                        .recorded = book->latest,
                        .crowded = book->pages.crowded,
                        .nameless = book->pages.nameless};
    if (!sheet->sites)
        return false;
    memcpy(sheet->sites, book->pages.sites, sizeof book->pages.sites);
    share = share < book->cover.capacity ? share : book->cover.capacity;
    for (const wf_event *event = book->events; event < book->events + book->count; event++) {
        uint64_t age = book->latest - event->words[WF_EVENT_NUMBER];
        if (age >= share || !add_slice(timeline, event))
            continue;
        uint64_t end = slices[timeline->slice_count - 1].end;
        uint64_t error = wf_drift_at(&book->cover.drift, event->words[WF_EVENT_END]).error;
        sheet->error = error > sheet->error ? error : sheet->error;
        if (book->latest > share && (!sheet->since || end < sheet->since))
            sheet->since = end;
        sheet->kept++;
    }
    for (const wf_event *open = book->pages.open; open < book->pages.open + WF_OPEN_WAITS; open++)
        if (wf_event_is_whole(open) && !has_ended(book, open) && add_slice(timeline, open))
            slices[timeline->slice_count - 1].number++;
    timeline->slice_count =
        first + merge(slices + first, timeline->slice_count - first, book->cover.on_gpu);
    timeline->sheet_count++;
    return true;
}

/* The most events of each book that fit in the file. Quiet ranks keep all of theirs. */
static uint64_t fair_share(uint32_t books, wf_snapshot *book)
{
    const wf_binder *binder = wf_member_of.binder;
    uint64_t sum = 0, share = WF_MOST_EVENTS;
    uint16_t counts[WF_BOOKS];
    for (uint32_t i = 0; i < books; i++)
        sum += binder->shelf[i].capacity;
    if (sum <= WF_MOST_SLICES)
        return share;
    for (uint32_t i = 0; i < books; i++)
        counts[i] = wf_book_read(i, book) ? (uint16_t)book->count : 0;
    for (;; share -= share / 16) {
        sum = 0;
        for (uint32_t i = 0; i < books; i++)
            sum += counts[i] < share ? counts[i] : share;
        if (sum <= WF_MOST_SLICES)
            return share;
    }
}

typedef struct entry {
    uint64_t joined, team, rank, book;
} entry;

static int by_joining(const void *a, const void *b)
{
    return wf_compare_lists(a, b, sizeof(entry) / 8);
}

/* Lists the books by team, then rank. A team counts as joined when its first rank was. */
static uint32_t list_books(uint32_t books, entry *entries, wf_cover *cover)
{
    uint32_t count = 0;
    for (uint32_t book = 0; book < books; book++)
        if (wf_cover_read(book, cover))
            entries[count++] = (entry){cover->joined, cover->team,
                                       2 * (uint64_t)cover->rank + cover->on_gpu, book};
    for (entry *a = entries; a < entries + count; a++)
        for (const entry *b = entries; b < entries + count; b++)
            if (a->team == b->team && b->joined < a->joined)
                a->joined = b->joined;
    qsort(entries, count, sizeof *entries, by_joining);
    return count;
}

static void relate(wf_sheet *sheets, uint32_t index)
{
    wf_sheet *sheet = &sheets[index];
    sheet->rank = index;
    if (index > 0) {
        const wf_sheet *before = &sheets[index - 1];
        bool same_team = before->cover.team == sheet->cover.team;
        sheet->team = before->team + !same_team;
        if (same_team && before->cover.rank == sheet->cover.rank)
            sheet->rank = before->rank;
    }
    /* A GPU is compared with its host for each book anew. */
    while (sheet->clock < index && (sheet->cover.on_gpu || sheets[sheet->clock].cover.on_gpu ||
                                    sheets[sheet->clock].cover.origin != sheet->cover.origin))
        sheet->clock++;
}

bool wf_timeline_gather(wf_timeline *timeline)
{
    uint32_t books = wf_member_of.binder->books;
    wf_snapshot *book = malloc(sizeof *book);
    entry *entries = calloc(books + 1, sizeof *entries);
    *timeline = (wf_timeline){.sheets = calloc(books + 1, sizeof(wf_sheet))};
    bool ok = book && entries && timeline->sheets;
    uint32_t count = ok ? list_books(books, entries, &book->cover) : 0;
    uint64_t share = ok ? fair_share(books, book) : 0;
    for (uint32_t i = 0; ok && i < count; i++)
        if (wf_book_read((uint32_t)entries[i].book, book) &&
            (ok = add_sheet(timeline, book, share)))
            relate(timeline->sheets, timeline->sheet_count - 1);
    free(entries);
    free(book);
    return ok;
}

void wf_timeline_free(wf_timeline *timeline)
{
    for (uint32_t i = 0; i < timeline->sheet_count; i++)
        free(timeline->sheets[i].sites);
    free(timeline->sheets);
    free(timeline->slices);
}
