/* Finds the signal that ended each wait. Nothing travels with a signal, so the updates of each word
 * are replayed in the order of their times, and compared with what its waits saw. */
#include "trace/timeline.h"

#include <stdlib.h>
#include <weft/kernel/call.h>

/* How many updates may lie between a wait's end and its signal. */
#define FURTHEST 16384
#define EVERY_RANK UINT32_MAX
#define SHIFT_ROUNDS 8

typedef enum kind {
    SIGNAL,
    COUNTER,
    WORD,
    PACKET,
    MEETING
} kind;

typedef enum role {
    ADDS,
    SETS,
    WAITS
} role;

/* A slice's part in the history of one word. */
typedef struct step {
    uint64_t word[3]; /* the team and the kind; the channel or the place; the slot */
    uint64_t target, time;
    uint64_t value;
    uint32_t slice, role;
} step;

typedef struct history {
    wf_timeline *timeline;
    step *steps, *updates; /* the latter are of one word of one rank, with the values after them */
    size_t count, update_count;
    bool wary; /* draws only where no two clocks decide the order of the updates */
} history;

static wf_sheet *sheet_of(const wf_timeline *timeline, uint32_t slice)
{
    return &timeline->sheets[timeline->slices[slice].sheet];
}

static bool has_succeeded(const wf_slice *slice)
{
    return wf_slice_status(slice) == WEFT_OK && !(slice->how & WF_IS_OPEN);
}

static void note(history *past, uint32_t index, kind of, role does, uint32_t target, uint64_t value)
{
    const wf_slice *slice = &past->timeline->slices[index];
    uint64_t team = sheet_of(past->timeline, index)->team;
    bool placed = of == WORD || of == PACKET;
    if (does == WAITS && !has_succeeded(slice))
        return;
    step *next = &past->steps[past->count++];
    *next =
        (step){{team << 8 | of, placed ? slice->place : slice->channel, placed ? 0 : slice->slot},
               target,
               does == WAITS ? slice->end : slice->issued,
               value,
               index,
               does};
    if (of == MEETING)
        next->target = slice->value;
    if (of == COUNTER && does == ADDS)
        next->word[2] = slice->counter - 1U;
}

/* At most two steps. */
static void note_slice(history *past, uint32_t index)
{
    const wf_slice *slice = &past->timeline->slices[index];
    weft_op op = (weft_op)slice->op;
    uint32_t how = wf_slice_signal(slice),
             own = (uint32_t)sheet_of(past->timeline, index)->cover.rank;
    uint32_t peer = wf_is_multicast(op) ? EVERY_RANK : (uint32_t)slice->peer;
    kind cell = op == WEFT_OP_WAIT_COUNTER || op == WEFT_OP_COUNTER_RESET ? COUNTER : SIGNAL;
    if (slice->how & WF_IS_PART)
        return;
    if (slice->counter && (op <= WEFT_OP_PACKET_PUT || wf_is_multicast(op)))
        note(past, index, COUNTER, ADDS, own, 1);
    if (how)
        note(past, index, how & WF_SIGNAL_WORD ? WORD : SIGNAL, how & WF_SIGNAL_ADD ? ADDS : SETS,
             peer, slice->value);
    else if (wf_compares(op))
        note(past, index, op == WEFT_OP_WAIT_WORD ? WORD : cell, WAITS, own, slice->seen);
    else if (op == WEFT_OP_SIGNAL_RESET || op == WEFT_OP_COUNTER_RESET)
        note(past, index, cell, SETS, own, slice->value);
    else if (wf_is_packet(op))
        note(past, index, PACKET, op == WEFT_OP_PACKET_PUT ? SETS : WAITS,
             op == WEFT_OP_PACKET_PUT ? peer : own, slice->value);
    else if (wf_meets(op))
        note(past, index, MEETING, SETS, 0, 0);
    else if (op == WEFT_OP_ATOMIC && slice->detail == WF_ADD)
        note(past, index, WORD, ADDS, peer, slice->value);
    else if (slice->bytes == 8 &&
             (op == WEFT_OP_PUT_VALUE || (op == WEFT_OP_ATOMIC && slice->detail == WF_SWAP)))
        note(past, index, WORD, SETS, peer, slice->value);
}

static int by_word(const void *a, const void *b)
{
    return wf_compare_lists(a, b, offsetof(step, value) / 8);
}

static void draw(wf_timeline *timeline, uint32_t from, uint32_t to)
{
    timeline->slices[from].signals = true;
    timeline->slices[to].source = from + 1;
}

/* The last rank to come ends the others' waits. One that tries again came at its first try. */
static void connect_meeting(history *past, const step *first, const step *end)
{
    wf_timeline *timeline = past->timeline;
    bool came[WF_BOOKS] = {0};
    int missing = sheet_of(timeline, first->slice)->cover.size;
    const step *last = first;
    for (; last < end; last++) {
        uint32_t rank = sheet_of(timeline, last->slice)->rank;
        if (!came[rank] && --missing == 0)
            break;
        came[rank] = true;
    }
    for (const step *other = first; other < last && last < end; other++)
        if (has_succeeded(&timeline->slices[other->slice]))
            draw(timeline, last->slice, other->slice);
}

/* How many updates were issued by that time. */
static size_t issued_by(const history *past, uint64_t time)
{
    size_t low = 0, high = past->update_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (past->updates[middle].time <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* What the replay can vouch for. */
typedef struct span {
    uint64_t since, until; /* the updates between these are all known */
    uint64_t error;        /* of the senders' clocks */
    uint64_t start;        /* the word's value before the first */
    bool mixed;            /* they have several clocks */
} span;

static span list_updates(history *past, const step *runs[2][2])
{
    span known = {.until = UINT64_MAX};
    past->update_count = 0;
    for (int run = 0; run < 2; run++)
        for (const step *at = runs[run][0]; at < runs[run][1]; at++) {
            const wf_sheet *sheet = sheet_of(past->timeline, at->slice);
            if (at->role == WAITS)
                continue;
            past->updates[past->update_count] = *at;
            past->updates[past->update_count++].target = 0;
            known.mixed |= sheet->clock != sheet_of(past->timeline, past->updates[0].slice)->clock;
            known.since = sheet->since > known.since ? sheet->since : known.since;
            known.error = sheet->error > known.error ? sheet->error : known.error;
            if (sheet->cover.fate == WF_RUNNING && sheet->cover.alive < known.until)
                known.until = sheet->cover.alive;
        }
    if (runs[1][0] < runs[1][1])
        qsort(past->updates, past->update_count, sizeof(step), by_word);
    size_t early = known.since ? issued_by(past, known.since - 1) : 0;
    past->updates += early;
    past->update_count -= early;
    return known;
}

static bool is_usable(const step *wait, const span *known)
{
    return wait->role == WAITS && wait->time >= known->since && wait->time <= known->until;
}

static uint64_t slack_of(const history *past, const step *wait, const span *known)
{
    return known->error + sheet_of(past->timeline, wait->slice)->error;
}

/* No wait has seen more than was sent, and one that saw all of it gives the start exactly. */
static void replay(history *past, const step *first, const step *end, span *known)
{
    size_t added = 0;
    for (uint64_t sum = 0; added < past->update_count && past->updates[added].role == ADDS; added++)
        past->updates[added].value = sum += past->updates[added].value;
    bool has_start = !known->since;
    for (const step *wait = first; wait < end; wait++) {
        size_t sent = issued_by(past, wait->time + slack_of(past, wait, known));
        if (!is_usable(wait, known) || sent > added || (wait->word[0] & 0xff) == PACKET)
            continue;
        uint64_t least = wait->value - (sent ? past->updates[sent - 1].value : 0);
        if (!has_start || (int64_t)(least - known->start) > 0)
            known->start = least;
        has_start = true;
    }
    for (size_t i = 0; i < past->update_count; i++)
        if (past->updates[i].role == ADDS)
            past->updates[i].value += i < added ? known->start : past->updates[i - 1].value;
}

/* The update whose value the wait saw, plus one, or 0. */
static size_t find_seen(const history *past, const step *wait, uint64_t slack, uint32_t compare)
{
    const wf_slice *slice = &past->timeline->slices[wait->slice];
    size_t before = issued_by(past, wait->time), after = issued_by(past, wait->time + slack);
    size_t least = before > FURTHEST ? before - FURTHEST : 0;
    for (size_t at = before; at > least; at--)
        if (past->updates[at - 1].value == wait->value)
            return at;
    for (size_t at = before; at < after && at < before + FURTHEST; at++)
        if (past->updates[at].value == wait->value)
            return at + 1;
    /* Unequal amounts may have landed in another order than they left. */
    return before && wf_satisfies(past->updates[before - 1].value, compare, slice->value) ? before
                                                                                          : 0;
}

static void connect_wait(history *past, const step *wait, const span *known)
{
    const wf_slice *slice = &past->timeline->slices[wait->slice];
    bool packet = slice->op == WEFT_OP_PACKET_WAIT;
    uint32_t compare = packet ? WEFT_EQ : slice->detail;
    /* Packets are recorded once they have left. */
    size_t at = find_seen(past, wait, packet ? WF_SECOND : slack_of(past, wait, known), compare);
    for (size_t left = FURTHEST; at && left; at--, left--)
        if (!wf_satisfies(at > 1 ? past->updates[at - 2].value : known->start, compare,
                          slice->value)) {
            draw(past->timeline, past->updates[at - 1].slice, wait->slice);
            return;
        }
}

/* Multicasts come last among a word's steps, and count for each rank. */
static void connect_word(history *past, const step *first, const step *end)
{
    const step *to_all = end;
    step *room = past->updates;
    while (to_all > first && to_all[-1].target == EVERY_RANK)
        to_all--;
    for (const step *next = first; first < to_all; first = next, past->updates = room) {
        bool waits = false;
        for (; next < to_all && next->target == first->target; next++)
            waits |= next->role == WAITS;
        if (!waits)
            continue;
        span known = list_updates(past, (const step *[2][2]){{first, next}, {to_all, end}});
        if (known.mixed && past->wary)
            continue;
        replay(past, first, next, &known);
        for (const step *wait = first; wait < next; wait++)
            if (is_usable(wait, &known))
                connect_wait(past, wait, &known);
    }
}

/* Puts clocks forward, within their errors, where waits would end before their signals leave. */
static void shift_clocks(wf_timeline *timeline)
{
    bool moved = true;
    for (uint32_t i = 0; i < timeline->sheet_count; i++)
        timeline->sheets[i].step = 0;
    for (int round = 0; moved && round < SHIFT_ROUNDS; round++) {
        moved = false;
        for (uint32_t i = 0; i < timeline->slice_count; i++) {
            const wf_slice *wait = &timeline->slices[i];
            if (!wait->source || !wait->waited || wait->op == WEFT_OP_PACKET_WAIT)
                continue;
            const wf_sheet *from = sheet_of(timeline, wait->source - 1),
                           *to = sheet_of(timeline, i);
            uint64_t early =
                timeline->slices[wait->source - 1].issued + WF_LEAST_FLIGHT - wait->end;
            uint64_t shift = timeline->sheets[from->clock].step + early;
            if (from->clock != to->clock && (int64_t)early <= (int64_t)(from->error + to->error) &&
                (int64_t)shift > (int64_t)timeline->sheets[to->clock].step) {
                timeline->sheets[to->clock].step = shift;
                moved = true;
            }
        }
    }
    for (uint32_t i = 0; i < timeline->slice_count; i++) {
        uint64_t shift = timeline->sheets[sheet_of(timeline, i)->clock].step;
        timeline->slices[i].begin += shift;
        timeline->slices[i].issued += shift;
        timeline->slices[i].end += shift;
    }
    for (uint32_t i = 0; i < timeline->sheet_count; i++)
        timeline->sheets[i].shift += timeline->sheets[i].step;
}

/* When its thread's call before it had ended, or 0. */
static uint64_t idle_since(const wf_timeline *timeline, const wf_slice *slice)
{
    bool follows = slice > timeline->slices && slice[-1].sheet == slice->sheet &&
                   slice[-1].who == slice->who && slice[-1].end < slice->issued;
    return follows ? slice[-1].end + 1 : 0;
}

static void straighten(wf_timeline *timeline)
{
    for (uint32_t i = 0; i < timeline->slice_count; i++) {
        wf_slice *wait = &timeline->slices[i];
        wf_slice *source = wait->source ? &timeline->slices[wait->source - 1] : NULL;
        if (!source || source->issued + WF_LEAST_FLIGHT <= wait->end)
            continue;
        if (source->op == WEFT_OP_PACKET_PUT) {
            /* The put is noted late, and a wait that finds its packets there is noted early. */
            uint64_t soonest = idle_since(timeline, source), left = wait->end - WF_LEAST_FLIGHT;
            source->begin = source->issued = left > soonest ? left : soonest;
            wait->end = source->issued + WF_LEAST_FLIGHT;
        } else {
            wait->end = source->issued + WF_LEAST_FLIGHT;
            /* A meeting notes the end of only some of its waits, so it may well have ended later.
             */
            timeline->lengthened +=
                wait->waited && wait->op != WEFT_OP_SYNC && wait->op != WEFT_OP_BARRIER;
        }
    }
}

static void connect_all(history *past)
{
    const step *steps = past->steps;
    past->count = 0;
    for (uint32_t i = 0; i < past->timeline->slice_count; i++) {
        past->timeline->slices[i].source = 0;
        past->timeline->slices[i].signals = false;
        note_slice(past, i);
    }
    qsort(past->steps, past->count, sizeof(step), by_word);
    for (size_t first = 0, end = 0; first < past->count; first = end) {
        bool meeting = (steps[first].word[0] & 0xff) == MEETING;
        while (end < past->count && !wf_compare_lists(steps[first].word, steps[end].word, 3) &&
               (!meeting || steps[end].target == steps[first].target))
            end++;
        if (!meeting)
            connect_word(past, steps + first, steps + end);
        else if (!past->wary)
            connect_meeting(past, steps + first, steps + end);
    }
    shift_clocks(past->timeline);
}

/* The arrows that are certain correct the clocks, by which the others are then found. */
bool wf_timeline_connect(wf_timeline *timeline)
{
    size_t most = timeline->slice_count + (size_t)1;
    history past = {.timeline = timeline,
                    .steps = malloc(2 * most * sizeof(step)),
                    .updates = malloc(most * sizeof(step))};
    bool ok = past.steps && past.updates;
    for (uint32_t i = 0; i < timeline->sheet_count; i++)
        past.wary |= timeline->sheets[i].clock != 0;
    if (ok && past.wary)
        connect_all(&past);
    past.wary = false;
    if (ok)
        connect_all(&past);
    free(past.steps);
    free(past.updates);
    straighten(timeline);
    return ok;
}
