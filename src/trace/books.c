/* The binder's books: room for them, and reading them while they are being written. */
#include "trace/binder.h"

/* What the books of a binder have room for, in all. */
#define BUDGET ((uint64_t)1 << 21)
#define LEAST_EVENTS 256U
/* After this many that were never written, the rest of a ring is not read, and so takes no memory.
 */
#define BLANKS 256U

void wf_copy_words(void *to, const void *from, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += 8) {
        uint64_t word = wf_load((uint64_t)from + at);
        wf_store((uint64_t)to + at, word);
    }
    /* The words were of other types. */
    atomic_signal_fence(memory_order_seq_cst);
}

bool wf_event_is_whole(const wf_event *event)
{
    uint64_t sum = WF_CHECK_SEED;
    for (int i = 0; i < WF_EVENT_CHECK; i++)
        sum = wf_stir(sum, event->words[i]);
    return sum == event->words[WF_EVENT_CHECK];
}

void wf_cover_write(uint32_t book, const wf_cover *cover)
{
    wf_shelf *shelf = &wf_member_of.binder->shelf[book];
    wf_copy_words(&shelf->covers[(shelf->turn + 1) % 2], cover, sizeof *cover);
    shelf->turn++;
}

bool wf_cover_read(uint32_t book, wf_cover *cover)
{
    const wf_shelf *shelf = &wf_member_of.binder->shelf[book];
    for (uint64_t turn; (turn = shelf->turn) != 0;) {
        wf_copy_words(cover, &shelf->covers[turn % 2], sizeof *cover);
        if (shelf->turn == turn)
            return cover->id == shelf->id;
    }
    return false;
}

/* The cover comes first, so that the rest is no older. */
bool wf_book_read(uint32_t book, wf_snapshot *snapshot)
{
    if (!wf_cover_read(book, &snapshot->cover))
        return false;
    const wf_pages *pages = wf_book_pages(book);
    const wf_event *ring = (const wf_event *)(pages + 1);
    wf_copy_words(&snapshot->pages, pages, sizeof *pages);
    uint32_t copied = 0;
    for (uint32_t blanks = 0; copied < snapshot->cover.capacity && blanks < BLANKS; copied++) {
        wf_copy_words(&snapshot->events[copied], &ring[copied], sizeof *ring);
        blanks = snapshot->events[copied].words[WF_EVENT_NUMBER] ? 0 : blanks + 1;
    }
    snapshot->latest = snapshot->count = 0;
    for (const wf_event *event = snapshot->events; event < snapshot->events + copied; event++) {
        if (!wf_event_is_whole(event))
            continue;
        if (event->words[WF_EVENT_NUMBER] > snapshot->latest)
            snapshot->latest = event->words[WF_EVENT_NUMBER];
        snapshot->events[snapshot->count++] = *event;
    }
    return wf_member_of.binder->shelf[book].id == snapshot->cover.id;
}

/* Frees the book that ended first, and says whether there was one. */
static bool evict(wf_binder *binder)
{
    uint32_t oldest = WF_BOOKS;
    uint64_t ended = UINT64_MAX;
    wf_cover cover;
    for (uint32_t book = 0; book < binder->books; book++)
        if (!binder->shelf[book].holder && wf_cover_read(book, &cover) &&
            cover.fate != WF_RUNNING && cover.alive < ended) {
            oldest = book;
            ended = cover.alive;
        }
    if (oldest == WF_BOOKS)
        return false;
    binder->shelf[oldest].id = binder->shelf[oldest].turn = 0;
    wf_book_erase(oldest);
    binder->books_dropped++;
    return true;
}

static int open_locked(wf_binder *binder, uint32_t holder, uint32_t *capacity)
{
    uint32_t vacant;
    uint64_t used;
    do {
        vacant = binder->books;
        used = 0;
        for (uint32_t book = 0; book < binder->books; book++)
            if (binder->shelf[book].id)
                used += binder->shelf[book].capacity;
            else
                vacant = book;
    } while ((vacant == WF_BOOKS || used + *capacity > BUDGET) && evict(binder));
    if (holder && used + *capacity > BUDGET)
        *capacity = LEAST_EVENTS;
    if (vacant == WF_BOOKS || used + *capacity > 2 * BUDGET)
        return -1;
    binder->books += vacant == binder->books;
    return (int)vacant;
}

int wf_book_open(uint64_t id, uint32_t holder, uint32_t *capacity)
{
    wf_binder *binder = wf_member_of.binder;
    int book = -1;
    if (wf_binder_lock() == WEFT_OK) {
        if ((book = open_locked(binder, holder, capacity)) >= 0) {
            binder->shelf[book].holder = holder;
            binder->shelf[book].capacity = *capacity;
            binder->shelf[book].id = id;
        }
        wf_binder_unlock();
    }
    binder->books_dropped += book < 0;
    return book;
}

wf_survey wf_binder_survey(void)
{
    const wf_binder *binder = wf_member_of.binder;
    wf_survey sum = {0};
    wf_cover cover;
    for (uint32_t book = 0; book < binder->books; book++) {
        if (!wf_cover_read(book, &cover))
            continue;
        sum.all += wf_stir(cover.id, cover.edition);
        if (cover.origin == binder->id) {
            sum.own += wf_stir(cover.id, cover.edition);
            sum.running |= cover.fate == WF_RUNNING;
        } else if (!sum.inherited) {
            const wf_colleague *origin = wf_colleague_of(cover.origin);
            sum.inherited = origin && wf_is_senior(&origin->card);
        }
    }
    return sum;
}
