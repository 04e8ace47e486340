#include "trace/relay.h"

#include "base/wire.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#define PASS_EVERY (250 * WF_MILLISECOND)
#define LONGEST_PAUSE (2 * WF_SECOND)
/* A host's clerks take turns, so a refusal is not yet its end. */
#define REFUSALS 20
#define CALL_EVERY (20 * WF_MILLISECOND)
#define SILENT_FOR (4 * WF_SECOND)
#define PINGS 12
#define STRANGERS 64U
#define CALLERS (WF_TRACED_HOSTS + STRANGERS)
#define PIECE_EVENTS 10U
#define PIECE (PIECE_EVENTS * sizeof(wf_event))
#define MESSAGES_A_TURN 4096

/* A pass is pings, then a cover, pages, events and BOOK for each book that has changed, and END. */
typedef enum topic {
    PING = 1, /* `words` are the sender, and its time; the answer adds the other's */
    COVER,
    PAGES,
    EVENTS,
    BOOK,
    END, /* when the sender had no ranks or 0, whether it is urgent, and books that it dropped */
    BYE
} topic;

typedef struct message {
    uint32_t about;
    uint32_t at;
    union {
        uint64_t words[PIECE / 8];
        wf_event events[PIECE_EVENTS];
    };
} message;

typedef struct caller {
    wf_wire wire;
    wf_colleague *host; /* null until it has shown the key */
    uint64_t since;
    wf_cover cover;
    int book;   /* that the cover is of, or -1 */
    bool newer; /* than the one that is here; copies may come by two ways */
} caller;

/* How much of a book the other host has. */
typedef struct bookmark {
    uint64_t id, edition, number;
} bookmark;

typedef struct relay {
    int listener;
    uint32_t callers_used;
    caller *callers[CALLERS];
    struct pollfd polled[CALLERS + 3];

    wf_colleague *target;
    wf_wire wire;
    uint64_t failures; /* calls since the last answer */
    uint64_t called_at, pass_at, began, asked, passed;
    wf_survey survey; /* when the pass began */
    int pings;        /* that are yet to be answered */
    uint32_t next;    /* book; then one more while END is on its way */
    bool passing, settled;
    wf_sample best;
    wf_drift drift;
    bookmark marks[WF_BOOKS];
    wf_snapshot snapshot;
} relay;

static relay *state;

/* ---- Receiving ---- */

static void take_cover(caller *from)
{
    const wf_binder *binder = wf_member_of.binder;
    wf_cover *cover = &from->cover, had;
    uint32_t capacity = cover->capacity;
    if (!cover->id || capacity - 1 >= WF_MOST_EVENTS || capacity & (capacity - 1) ||
        cover->drift.count > WF_SAMPLES || cover->fate >= WF_FATES || cover->size < 1 ||
        cover->size > WEFT_MAX_RANKS || (uint32_t)cover->rank >= (uint32_t)cover->size ||
        cover->origin == binder->id)
        return;
    for (uint32_t book = 0; book < binder->books && from->book < 0; book++)
        if (binder->shelf[book].id == cover->id)
            from->book = (int)book;
    if (from->book < 0)
        from->book = wf_book_open(cover->id, 0, &capacity);
    from->newer = from->book >= 0 &&
                  (!wf_cover_read((uint32_t)from->book, &had) || had.edition < cover->edition);
}

static void take_part(caller *from, const message *got)
{
    wf_binder *binder = wf_member_of.binder;
    if (from->book < 0 || binder->shelf[from->book].id != from->cover.id ||
        binder->shelf[from->book].holder)
        return;
    wf_pages *pages = wf_book_pages((uint32_t)from->book);
    if (got->about == PAGES && from->newer && got->at < sizeof *pages && got->at % 8 == 0) {
        size_t left = sizeof *pages - got->at;
        wf_copy_words((char *)pages + got->at, got->words, left < PIECE ? left : PIECE);
    } else if (got->about == BOOK && from->newer) {
        wf_cover_write((uint32_t)from->book, &from->cover);
        binder->owes |= !wf_is_senior(&from->host->card);
    }
    for (uint32_t i = 0; got->about == EVENTS && i < PIECE_EVENTS; i++) {
        uint64_t number = got->events[i].words[WF_EVENT_NUMBER];
        wf_event *place = (wf_event *)(pages + 1) + ((number - 1) & (from->cover.capacity - 1));
        if (number && number > wf_load((uint64_t)place))
            wf_copy_words(place, &got->events[i], sizeof *place);
    }
}

static void take(caller *from, message *got)
{
    wf_binder *binder = wf_member_of.binder;
    if (got->about == PING) {
        /* Its first call may come before this host has counted the vote. */
        from->host = wf_colleague_of(got->words[0]);
        from->wire.broken |= !from->host;
        got->words[2] = wf_clock();
    } else if (!from->host) {
        return;
    } else if (got->about == COVER && got->at < sizeof from->cover) {
        size_t left = sizeof from->cover - got->at;
        memcpy((char *)&from->cover + got->at, got->words, left < PIECE ? left : PIECE);
        from->book = -1;
        if (left <= PIECE)
            take_cover(from);
    } else if (got->about == END) {
        from->host->idle = got->words[0];
        binder->asked += got->words[1] && !wf_is_senior(&from->host->card);
        if (got->words[2] > binder->dropped_elsewhere)
            binder->dropped_elsewhere = got->words[2];
    } else {
        take_part(from, got);
    }
    if (got->about == PING || got->about == END)
        wf_wire_queue(&from->wire, got, sizeof *got);
}

/* Says whether the caller stays. */
static bool hear(caller *from, bool readable)
{
    message got;
    weft_status status = WEFT_AGAIN;
    for (int left = MESSAGES_A_TURN;
         readable && left && (status = wf_wire_receive(&from->wire, &got, sizeof got)) == WEFT_OK;
         left--)
        take(from, &got);
    if (from->host && readable && !from->wire.broken) {
        from->host->heard = wf_clock();
        from->host->gone = false;
    }
    return status <= WEFT_AGAIN && !from->wire.broken &&
           (from->host || wf_clock() - from->since < SILENT_FOR);
}

static void dismiss(uint32_t index)
{
    caller *gone = state->callers[index];
    state->callers[index] = state->callers[--state->callers_used];
    wf_wire_close(&gone->wire);
    free(gone);
}

static bool has_room(void)
{
    return state->callers_used < wf_member_of.binder->colleagues + STRANGERS;
}

static void admit(void)
{
    int fd;
    while (has_room() && wf_tcp_accept(state->listener, &fd) == WEFT_OK) {
        caller *from = malloc(sizeof *from);
        if (!from) {
            wf_close(&fd);
            return;
        }
        *from = (caller){.wire = wf_no_wire(), .since = wf_clock(), .book = -1};
        wf_tcp_watch(fd, SILENT_FOR);
        wf_wire_open(&from->wire, fd, false, &wf_member_of.binder->key);
        state->callers[state->callers_used++] = from;
    }
}

/* ---- Sending ---- */

static void say(topic about, size_t at, const void *bytes, size_t count)
{
    message out = {.about = about, .at = (uint32_t)at};
    memcpy(out.words, bytes, count < PIECE ? count : PIECE);
    wf_wire_queue(&state->wire, &out, sizeof out);
}

static void say_all(topic about, const void *bytes, size_t count)
{
    for (size_t at = 0; at < count; at += PIECE)
        say(about, at, (const char *)bytes + at, count - at);
}

static void ping(void)
{
    const uint64_t words[] = {wf_member_of.binder->id, wf_clock()};
    say(PING, 0, words, sizeof words);
}

/* Keeps the events after `sent`, and returns the number up to which none is missing. */
static uint64_t select_news(wf_snapshot *book, uint64_t sent)
{
    if (book->latest - sent > book->cover.capacity)
        sent = book->latest > book->cover.capacity ? book->latest - book->cover.capacity : 0;
    uint32_t count = 0;
    for (uint32_t i = 0; i < book->count; i++)
        if (book->events[i].words[WF_EVENT_NUMBER] > sent)
            book->events[count++] = book->events[i];
    book->count = count;
    /* One that was still being written comes with the next pass. */
    return count == book->latest - sent ? book->latest : sent;
}

static void send_book(uint32_t index)
{
    wf_snapshot *book = &state->snapshot;
    wf_cover *cover = &book->cover;
    bookmark *mark = &state->marks[index];
    if (!wf_cover_read(index, cover) || cover->origin == state->target->card.id ||
        (mark->id == cover->id && mark->edition == cover->edition) || !wf_book_read(index, book))
        return;
    *mark = (bookmark){cover->id, cover->edition,
                       select_news(book, mark->id == cover->id ? mark->number : 0)};
    cover->joined = wf_drift_convert(&state->drift, cover->joined);
    cover->alive = wf_drift_convert(&state->drift, cover->alive);
    wf_drift_extend(&cover->drift, &state->drift);
    say_all(COVER, cover, sizeof *cover);
    say_all(PAGES, &book->pages, sizeof book->pages);
    say_all(EVENTS, book->events, book->count * sizeof(wf_event));
    say(BOOK, 0, cover, 0);
}

/* A book at a time, so that a slow host makes this one hold little. */
static void go_on(void)
{
    const wf_binder *binder = wf_member_of.binder;
    if (!state->passing && (wf_clock() >= state->pass_at || binder->asked > state->passed)) {
        state->passing = true;
        state->asked = binder->asked;
        state->began = wf_clock();
        state->survey = wf_binder_survey();
        state->pings = PINGS;
        state->next = 0;
        state->best.error = UINT64_MAX;
        ping();
    }
    while (state->passing && !state->pings && state->next <= WF_BOOKS &&
           wf_wire_has_sent(&state->wire)) {
        if (state->next < binder->books) {
            send_book(state->next++);
        } else {
            const uint64_t words[] = {
                state->survey.running ? 0 : wf_drift_convert(&state->drift, state->began),
                state->asked > state->passed, binder->books_dropped};
            say(END, 0, words, sizeof words);
            state->next = WF_BOOKS + 1;
        }
        wf_wire_flush(&state->wire);
    }
}

static void take_answer(const message *got)
{
    wf_binder *binder = wf_member_of.binder;
    uint64_t now = wf_clock();
    state->failures = 0;
    state->settled = got->about == BYE;
    if (got->about == PING && state->pings) {
        uint64_t half = (now - got->words[1]) / 2;
        if (half < state->best.error)
            state->best = (wf_sample){now - half, got->words[2] - (now - half), half};
        if (--state->pings)
            ping();
        else
            wf_drift_add(&state->drift, state->best);
    } else if (got->about == END) {
        uint64_t pause = PASS_EVERY + 10 * (now - state->began);
        state->passing = false;
        state->passed = state->asked;
        state->pass_at = now + (pause < LONGEST_PAUSE ? pause : LONGEST_PAUSE);
        if (wf_is_senior(&state->target->card)) {
            binder->delivered = state->survey.own;
            binder->owes = false;
        }
    }
}

static void hang_up(void)
{
    wf_wire_close(&state->wire);
    memset(state->marks, 0, sizeof state->marks);
    state->passing = state->settled = false;
    state->pass_at = 0;
}

static void listen_to_target(void)
{
    message got;
    weft_status status;
    while ((status = wf_wire_receive(&state->wire, &got, sizeof got)) == WEFT_OK)
        take_answer(&got);
    if (status == WEFT_AGAIN)
        return;
    /* The head has died, perhaps before it wrote what it had. */
    if (!state->failures && !state->settled && wf_is_senior(&state->target->card))
        wf_member_of.binder->owes |= wf_binder_survey().inherited;
    hang_up();
}

static wf_colleague *most_senior(void)
{
    wf_binder *binder = wf_member_of.binder;
    wf_colleague *best = NULL;
    for (wf_colleague *at = binder->colleague; at < binder->colleague + binder->colleagues; at++)
        if (!at->gone &&
            (!best || at->card.seniority < best->card.seniority ||
             (at->card.seniority == best->card.seniority && at->card.id < best->card.id)))
            best = at;
    return best;
}

static void choose_target(void)
{
    wf_colleague *target = most_senior();
    if (target != state->target) {
        hang_up();
        state->target = target;
        state->drift.count = state->failures = 0;
    }
    uint64_t now = wf_clock();
    if (!target || state->wire.fd >= 0 || now - state->called_at < CALL_EVERY)
        return;
    int fd;
    /* One call may have waited long, for a host that is cut off. */
    state->failures += state->failures && now - state->called_at >= SILENT_FOR / 2 ? REFUSALS : 1;
    state->called_at = now;
    target->gone = state->failures > REFUSALS;
    /* The others have been talking to that host, and need time to turn to this one. */
    wf_binder *binder = wf_member_of.binder;
    for (uint32_t i = 0; target->gone && wf_is_senior(&target->card) && i < binder->colleagues; i++)
        binder->colleague[i].heard = now;
    if (!target->gone && wf_tcp_connect(&target->card.address, &fd) == WEFT_OK) {
        wf_tcp_watch(fd, SILENT_FOR);
        wf_wire_open(&state->wire, fd, true, &target->card.key);
    }
}

/* ---- The clerk's calls ---- */

static void start(void)
{
    wf_binder *binder = wf_member_of.binder;
    if (!state && binder->addressed && (state = calloc(1, sizeof *state)))
        state->listener = state->wire.fd = -1;
    if (!state || state->listener >= 0)
        return;
    wf_address address = binder->address;
    binder->listening = wf_tcp_listen(&address, &state->listener) == WEFT_OK;
}

static struct pollfd polled_for(wf_wire *wire)
{
    return (struct pollfd){.events = wf_wire_flush(wire), .fd = wire->fd};
}

void wf_relay_turn(int other, int milliseconds)
{
    start();
    if (!state) {
        wf_socket_poll(other, milliseconds);
        return;
    }
    choose_target();
    if (state->wire.fd >= 0)
        go_on();
    struct pollfd *polled = state->polled;
    uint32_t count = state->callers_used;
    for (uint32_t i = 0; i < count; i++)
        polled[i] = polled_for(&state->callers[i]->wire);
    polled[count] = polled_for(&state->wire);
    polled[count + 1] = (struct pollfd){.fd = has_room() ? state->listener : -1, .events = POLLIN};
    polled[count + 2] = (struct pollfd){.fd = other, .events = POLLIN};
    poll(polled, count + 3, milliseconds);
    if (state->wire.fd >= 0)
        listen_to_target();
    wf_wire_flush(&state->wire);
    for (uint32_t i = count; i-- > 0;)
        if (hear(state->callers[i], polled[i].revents))
            wf_wire_flush(&state->callers[i]->wire);
        else
            dismiss(i);
    if (polled[count + 1].revents)
        admit();
}

uint64_t wf_relay_passed(void)
{
    return state && state->target ? state->passed : UINT64_MAX;
}

void wf_relay_stop(bool settled)
{
    if (!state)
        return;
    while (state->callers_used) {
        wf_wire *wire = &state->callers[0]->wire;
        if (settled)
            wf_wire_queue(wire, &(uint32_t){BYE}, sizeof(uint32_t));
        wf_wire_flush(wire);
        dismiss(0);
    }
    wf_wire_close(&state->wire);
    wf_close(&state->listener);
    free(state);
    state = NULL;
}

void wf_relay_disown(void)
{
    if (!state)
        return;
    for (uint32_t i = 0; i < state->callers_used; i++)
        wf_close(&state->callers[i]->wire.fd);
    wf_close(&state->wire.fd);
    wf_close(&state->listener);
    state = NULL;
}

bool wf_relay_is_head(void)
{
    const wf_colleague *other = most_senior();
    return !other || !wf_is_senior(&other->card);
}

bool wf_relay_awaits(void)
{
    const wf_binder *binder = wf_member_of.binder;
    for (uint32_t i = 0; i < binder->colleagues; i++) {
        const wf_colleague *host = &binder->colleague[i];
        uint64_t joined = host->joined, heard = host->heard;
        if (!host->gone && !wf_is_senior(&host->card) && host->idle < joined &&
            wf_clock() - (heard > joined ? heard : joined) < SILENT_FOR)
            return true;
    }
    return false;
}
