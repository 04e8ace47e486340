/* One thread's wait for one word. Every wait comes down to this, so every wait can end. */
#ifndef WEFT_KERNEL_SPIN_H
#define WEFT_KERNEL_SPIN_H

#include "journal.h"
#include "listen.h"

/* In nanoseconds. A wait that is busy with these sees its word late, and makes its peers wait in
 * turn, so they must stay rare. */
#define WF_LOOK_EVERY (WF_SIDE ? 100000U : 1U)
#define WF_SHOW_AFTER 10000000U
/* Listening slows a wait by a read of host memory, so one for a direct rank puts it off. */
#define WF_LISTEN_AFTER 20000U
#define WF_LISTENS_A_TURN 6

#define WF_NOT_IDLE (~(uint64_t)0)
/* A flag, among those that callers cannot pass: the timeline leaves this wait out unless it fails.
 */
#define WF_MINOR ((weft_flags)0x80)

WF_FN bool wf_satisfies(uint64_t seen, uint32_t compare, uint64_t wanted)
{
    int64_t distance = (int64_t)(seen - wanted);
    switch (compare) {
    case WEFT_EQ:
        return distance == 0;
    case WEFT_NE:
        return distance != 0;
    case WEFT_GT:
        return distance > 0;
    case WEFT_LE:
        return distance <= 0;
    case WEFT_LT:
        return distance < 0;
    case WF_EPOCH:
        return (uint32_t)(seen >> 32) == (uint32_t)wanted;
    default:
        return distance >= 0;
    }
}

/* A wait on its slow path, or a failure. It stays in memory: registers that a slow path holds are
 * added to those of every kernel that could call it. */
typedef struct wf_vigil {
    const wf_channel_table *table;
    uint64_t what;
    uint64_t wanted;
    uint64_t seen;
    const char *site;
    uint64_t word;
    weft_flags flags;
    uint64_t waited; /* by the whole call, of which this may be one wait of many */
    uint64_t start, shown;
    uint64_t listening; /* the status of its session, or 0 */
    bool owes_receipt;
    uint64_t earlier; /* `waited` before this wait, or WF_NOT_IDLE */
    weft_status status;
    /* For a meeting, whose `word` is one of a row with a word for each rank. */
    int ranks;
    int absentee; /* a lost rank that has not come, or -1 */
    /* For the timeline. */
    uint32_t open;  /* its place among the open waits */
    uint64_t place; /* of a window's word */
    uint64_t began;
#if !WF_SIDE
    int (*holds)(void *context, uint64_t *seen); /* in place of `word`, or null */
    void *context;
#endif
} wf_vigil;

WF_FN void wf_vigil_begin(wf_vigil *vigil, weft_channel ch, uint64_t word, uint64_t what,
                          uint64_t wanted, weft_flags flags, const char *site)
{
    vigil->table = wf_table(ch);
    vigil->what = what;
    vigil->wanted = wanted;
    vigil->site = site;
    vigil->word = word;
    vigil->flags = flags;
    vigil->waited = 0;
    vigil->ranks = 0;
#if !WF_SIDE
    vigil->holds = WF_NULL;
#endif
}

/* Fills the record `shown` if it is free, and otherwise makes `shown` 0. Records are in host
 * memory, where most GPUs have no atomics of system scope: only one side contends, and the winner
 * stores. */
WF_FN void wf_show(wf_vigil *vigil)
{
    uint64_t version = wf_load(vigil->shown);
    if (version % WF_RECORD_STEP != WF_RECORD_FREE ||
        wf_near_compare_swap(vigil->shown, version, version + WF_RECORD_WRITTEN) != version) {
        vigil->shown = 0;
        return;
    }
    /* Pairs with the reader's second look at the version. */
    wf_fence_release();
    wf_store(vigil->shown + WF_FIELD(wf_record, what), vigil->what);
    wf_store(vigil->shown + WF_FIELD(wf_record, where), (uint64_t)vigil->status |
                                                            vigil->table->index << 8 |
                                                            (uint64_t)weft_block_index() << 32);
    wf_store(vigil->shown + WF_FIELD(wf_record, wanted), vigil->wanted);
    wf_store(vigil->shown + WF_FIELD(wf_record, seen), vigil->seen);
    wf_store_site(vigil->shown + WF_FIELD(wf_record, site), vigil->site);
    /* Pairs with the reader's acquire of the version. */
    wf_release(vigil->shown, wf_load(vigil->shown) + WF_RECORD_SHOWN - WF_RECORD_WRITTEN);
}

/* Keeps the first failure, where the host can read it while the kernel runs. */
WF_FN void wf_show_failure(wf_vigil *vigil)
{
    vigil->shown = vigil->table->state + WF_SIDE * sizeof(wf_record);
    wf_show(vigil);
}

WF_FN uint64_t wf_latch_of(const wf_channel_table *table, int peer)
{
    return table->state + sizeof(wf_state) + 4 * (uint64_t)(peer + 1);
}

WF_FN uint64_t wf_aborted(const wf_channel_table *table)
{
    return wf_load(table->team_aborted) | wf_load(table->job_aborted);
}

/* Why a wait that depends on `peer` cannot go on, or WEFT_OK. */
WF_FN weft_status wf_trouble(const wf_channel_table *table, int peer)
{
    return wf_aborted(table) ? WEFT_ABORTED
                             : (weft_status)wf_acquire_small(wf_latch_of(table, peer), 4);
}

/* Looks at the failure words for all waits, if that is due, and says whether it did. A GPU reads
 * them across PCIe one thread after another, at about a microsecond each. */
WF_FN bool wf_look_out(const wf_channel_table *table, uint64_t now)
{
    uint64_t last = wf_load(table->lookout);
    /* Another thread's clock may be a little ahead. */
    if (now - last + WF_LOOK_EVERY < 2 * (uint64_t)WF_LOOK_EVERY ||
        wf_update(table->lookout, 8, WF_COMPARE_SWAP, last, now, true) != last)
        return false;
    /* The acquire pairs with the release in wf_latch. */
    uint64_t troubled = wf_aborted(table) | wf_acquire(table->state + WF_FIELD(wf_state, troubled));
    wf_store(table->lookout + WF_FIELD(wf_lookout, troubled), troubled);
    return true;
}

/* Makes later waits on that rank return this status. */
WF_FN void wf_latch(const wf_channel_table *table, int peer, weft_status status)
{
    wf_store_small(wf_latch_of(table, peer), 4, status);
    wf_release(table->state + WF_FIELD(wf_state, troubled), 1);
    wf_store(table->lookout + WF_FIELD(wf_lookout, troubled), 1);
}

/* The sum of a cell over the planes, from the first. Each acquire empties a GPU's cache, so the
 * table is read first. */
WF_FN uint64_t wf_sum_planes(const wf_channel_table *table, uint64_t cell)
{
    uint64_t sum = 0, step = wf_plane_bytes(table);
    WF_NO_UNROLL
    for (uint32_t left = (uint32_t)table->planes; left > 0; left--, cell += step)
        sum += wf_acquire(cell);
    return sum;
}

/* What this side's cell must hold for the planes to sum to `value`. */
WF_COLD uint64_t wf_set_among_planes(const wf_channel_table *table, uint64_t cell, uint64_t value)
{
    return value - wf_sum_planes(table, cell - table->plane * wf_plane_bytes(table)) +
           wf_load(cell);
}

WF_FN bool wf_waits_on_cell(weft_op op)
{
    return op == WEFT_OP_WAIT || op == WEFT_OP_WAIT_COUNTER;
}

/* Whether the wait is all of its call. */
WF_FN bool wf_compares(weft_op op)
{
    return op == WEFT_OP_WAIT_WORD || wf_waits_on_cell(op);
}

/* Publishes a long wait, if the record that it tries is free. */
WF_FN void wf_show_wait(wf_vigil *vigil)
{
    uint32_t index = WF_SIDE * WF_WAIT_RECORDS +
                     (weft_block_index() + (uint32_t)vigil->waited / 64) % WF_WAIT_RECORDS;
    vigil->shown = vigil->table->state + WF_FIELD(wf_state, waits) + index * sizeof(wf_record);
    wf_show(vigil);
}

WF_FN uint64_t wf_limit_of(const wf_vigil *vigil)
{
    uint64_t micros = vigil->flags >> WF_DEADLINE_SHIFT;
    return vigil->flags & WEFT_TRY && wf_what_op(vigil->what) != WEFT_OP_QUEUE ? 0
           : micros                                                            ? micros * 1000
                    : vigil->table->timeout;
}

WF_FN bool wf_is_absent(const wf_vigil *vigil, int rank)
{
    uint64_t row = vigil->word - 8 * (uint64_t)wf_what_peer(vigil->what);
    return !wf_satisfies(wf_load(row + 8 * (uint64_t)rank), WEFT_GE, vigil->wanted);
}

/* A meeting depends on every rank, whichever this thread is waiting for. */
WF_FN weft_status wf_find_absentee(wf_vigil *vigil)
{
    WF_NO_UNROLL
    for (int rank = 0; rank < vigil->ranks; rank++)
        /* The first look spares a GPU the latch. The second sees what came before the loss. */
        if (wf_is_absent(vigil, rank) &&
            wf_acquire_small(wf_latch_of(vigil->table, rank), 4) == WEFT_PEER_LOST &&
            wf_is_absent(vigil, rank)) {
            vigil->absentee = rank;
            return WEFT_PEER_LOST;
        }
    return WEFT_OK;
}

WF_FN weft_status wf_closure(const wf_vigil *vigil)
{
    return wf_what_op(vigil->what) == WEFT_OP_QUEUE
               ? WEFT_OK
               : (weft_status)wf_load(vigil->table->lookout + WF_FIELD(wf_lookout, closed));
}

WF_FN void wf_look_for_trouble(wf_vigil *vigil)
{
    uint64_t now = wf_now(vigil->table);
    if (!WF_SIDE && (int64_t)(now - vigil->start - vigil->waited) > (int64_t)WF_LONGEST_TURN)
        vigil->start = now - vigil->waited - WF_LONGEST_TURN;
    if ((int64_t)(now - vigil->start) > (int64_t)vigil->waited)
        vigil->waited = now - vigil->start;
    bool looked = wf_look_out(vigil->table, now);
    vigil->status = wf_closure(vigil);
    if (wf_load(vigil->table->lookout + WF_FIELD(wf_lookout, troubled)) &&
        vigil->status == WEFT_OK) {
        vigil->status = wf_trouble(vigil->table, wf_what_peer(vigil->what));
        if (vigil->status == WEFT_OK && wf_meets(wf_what_op(vigil->what)))
            vigil->status = wf_find_absentee(vigil);
    }
    if (vigil->status != WEFT_OK)
        return;
    if (vigil->waited >= wf_limit_of(vigil))
        vigil->status = vigil->flags & WEFT_TRY ? WEFT_AGAIN : WEFT_TIMEOUT;
    else if (looked && !vigil->shown && vigil->waited >= WF_SHOW_AFTER)
        wf_show_wait(vigil);
}

/* Planes are read one by one, so a sum may be a value that never was. Two in a row are not. */
WF_FN bool wf_has_come(wf_vigil *vigil)
{
#if !WF_SIDE
    if (vigil->holds)
        return vigil->holds(vigil->context, &vigil->seen);
#endif
    bool summed = wf_waits_on_cell(wf_what_op(vigil->what)) && vigil->table->planes > 1;
    if (summed && vigil->table->planes == 2) {
        /* The usual case. These two loads overlap. */
        vigil->seen = wf_load(vigil->word) + wf_load(vigil->word + wf_plane_bytes(vigil->table));
        if (!wf_satisfies(vigil->seen, wf_what_compare(vigil->what), vigil->wanted))
            return false;
    }
    WF_NO_UNROLL
    for (uint32_t looks = summed && vigil->table->planes > 2 ? 2 : 1; looks > 0; looks--) {
        vigil->seen = summed ? wf_sum_planes(vigil->table, vigil->word) : wf_acquire(vigil->word);
        if (!wf_satisfies(vigil->seen, wf_what_compare(vigil->what), vigil->wanted))
            return false;
    }
    return true;
}

/* A GPU's turn between two looks. The receipt waits for a look, since the wait may be over. */
WF_FN void wf_idle_on_gpu(wf_vigil *vigil)
{
    const wf_channel_table *table = vigil->table;
    int peer = wf_what_peer(vigil->what);
    bool far = wf_what_op(vigil->what) != WEFT_OP_QUEUE && peer != WEFT_ANY &&
               !wf_load_own((uint64_t)table + wf_channel_stride((uint32_t)peer));
    if (!vigil->listening && !(vigil->flags & WEFT_TRY) && !wf_can_be_held_up() &&
        (far || vigil->waited >= WF_LISTEN_AFTER))
        vigil->listening = wf_begin_listening(table);
    if (!vigil->listening) {
        wf_idle(table, vigil->waited);
        return;
    }
    if (vigil->owes_receipt)
        wf_give_receipt(table, vigil->listening);
    vigil->owes_receipt = false;
    WF_NO_UNROLL
    for (uint32_t left = far ? WF_LISTENS_A_TURN : 1; left && !vigil->owes_receipt; left--) {
        uint64_t status = wf_listen(vigil->table, vigil->listening);
        vigil->owes_receipt = status != vigil->listening;
        vigil->listening = status;
    }
    if (!vigil->owes_receipt)
        wf_idle(vigil->table, 0);
}

WF_FN void wf_observe_wait(const wf_vigil *vigil)
{
    bool stalled = vigil->word == vigil->table->ring + WF_FIELD(wf_ring, taken);
    uint64_t tally = stalled
                         ? WF_FIELD(wf_tallies, stalls)
                         : WF_FIELD(wf_tallies, waits) + wf_what_op(vigil->what) * sizeof(wf_sum);
    wf_add_to_tally(vigil->table->tallies + tally,
                    wf_now(vigil->table) - vigil->start - vigil->earlier);
}

WF_FN void wf_wake_up(wf_vigil *vigil)
{
    vigil->start = wf_now(vigil->table) - vigil->waited;
    vigil->shown = vigil->listening = 0;
    vigil->owes_receipt = false;
    vigil->earlier = WF_NOT_IDLE;
    vigil->status = WEFT_OK;
    vigil->absentee = -1;
}

/* After each look. That follows the look for trouble: what arrived before a failure still counts.
 */
WF_FN bool wf_goes_on(wf_vigil *vigil, bool has_come)
{
    if (has_come)
        vigil->status = WEFT_OK;
    if (has_come || vigil->status != WEFT_OK)
        return false;
    if (vigil->earlier == WF_NOT_IDLE)
        vigil->earlier = vigil->waited;
    wf_look_for_trouble(vigil);
    return true;
}

WF_FN void wf_end_vigil(wf_vigil *vigil)
{
    if (vigil->earlier != WF_NOT_IDLE && vigil->table->tallies && !(vigil->flags & WEFT_TRY))
        wf_observe_wait(vigil);
    const uint64_t shown = vigil->shown;
    /* A closure is no news, and no peer's fault. */
    const bool fails =
        vigil->status != WEFT_OK && vigil->status != WEFT_AGAIN && wf_closure(vigil) == WEFT_OK;
    if (fails) {
        if (vigil->absentee >= 0)
            vigil->what = (uint32_t)vigil->what | (uint64_t)vigil->absentee << 32;
        wf_show_failure(vigil);
        /* Whoever no longer finds the wait must find its failure. */
        wf_fence_release();
    }
    if (shown)
        wf_release(shown, wf_load(shown) + WF_RECORD_STEP - WF_RECORD_SHOWN);
    /* One call's own deadline must not end others' waits for what they have posted. */
    if (fails && (wf_what_op(vigil->what) != WEFT_OP_QUEUE || !(vigil->flags >> WF_DEADLINE_SHIFT)))
        wf_latch(vigil->table, wf_what_peer(vigil->what), vigil->status);
}

/* Whoever waits makes progress here, and looks again at once. */
WF_FN void wf_take_turn(wf_vigil *vigil)
{
    if (WF_SIDE && vigil->table->inbox)
        wf_idle_on_gpu(vigil);
    else
        wf_idle(vigil->table, vigil->waited);
}

WF_FN void wf_end_turns(wf_vigil *vigil)
{
    if (WF_SIDE && vigil->listening)
        wf_end_listening(vigil->table, vigil->listening);
    wf_end_vigil(vigil);
}

WF_COLD void wf_stay_awake(wf_vigil *vigil)
{
    wf_wake_up(vigil);
    WF_NO_UNROLL
    while (wf_goes_on(vigil, wf_has_come(vigil)))
        wf_take_turn(vigil);
    wf_end_turns(vigil);
}

/* Before a wait, with WF_IS_OPEN, and after it, with 0. */
WF_COLD void wf_observe_vigil(wf_vigil *vigil, uint32_t open)
{
    weft_op op = wf_what_op(vigil->what);
    if (open && wf_compares(op) && vigil->table->tallies)
        wf_add_to_tally(wf_issued_at(vigil->table, wf_row_of(op, WEFT_ROUTE_NONE)), 0);
    if (!vigil->table->journal)
        return;
    if (open) {
        vigil->began = wf_now(vigil->table);
        vigil->status = WEFT_OK;
        vigil->open = 0;
        if (!(vigil->flags & (WEFT_TRY | WF_MINOR)) && !wf_has_come(vigil))
            wf_hold_open_place(vigil->table, wf_who(vigil->table), &vigil->open);
    }
    /* A loop of tries would push out everything else. */
    if (open              ? !vigil->open
        : wf_compares(op) ? vigil->status == WEFT_AGAIN
                          : vigil->status == WEFT_OK && vigil->flags & WF_MINOR)
        return;
    wf_event event;
    event.words[WF_EVENT_BEGIN] = vigil->began;
    event.words[WF_EVENT_END] = wf_now(vigil->table);
    event.words[WF_EVENT_WHAT] = vigil->what;
    event.words[WF_EVENT_HOW] =
        (uint32_t)vigil->status | open | WF_IS_WAIT | (wf_compares(op) ? 0 : WF_IS_PART);
    event.words[WF_EVENT_PLACE] = op == WEFT_OP_WAIT_WORD ? vigil->place : 0;
    event.words[WF_EVENT_BYTES] = 0;
    event.words[WF_EVENT_VALUE] = vigil->wanted;
    event.words[WF_EVENT_SEEN] = vigil->seen;
    wf_sign_event(&event, vigil->table, vigil->site);
    wf_store_wait((wf_journal *)vigil->table->journal, &event, vigil->open);
}

WF_FN void wf_observe_if(wf_vigil *vigil, uint32_t open)
{
    if (WF_UNLIKELY(vigil->table->tallies | vigil->table->journal))
        wf_observe_vigil(vigil, open);
}

/* Sets `status` and `seen`. The calls follow one another, since nested ones add up their registers.
 */
WF_FN void wf_keep_vigil(wf_vigil *vigil)
{
    wf_observe_if(vigil, WF_IS_OPEN);
    wf_stay_awake(vigil);
    wf_observe_if(vigil, 0);
}

/* A wait's fast path: acquires `word` if it soon satisfies the comparison in `what`, and else gives
 * WEFT_AGAIN. A packet needs no acquire. */
WF_FN wf_result wf_poll(weft_channel ch, uint64_t word, uint64_t what, uint64_t wanted,
                        weft_flags flags)
{
    uint32_t compare = wf_what_compare(what);
    int32_t polls = flags & WEFT_TRY ? 0 : (int32_t)WF_CHANNEL(ch, spin);
    uint64_t slow = (wf_waits_on_cell(wf_what_op(what)) ? WF_ID_PLANES : 0) |
                    (wf_compares(wf_what_op(what)) ? WF_ID_OBSERVED : 0);
    if (WF_LIKELY(!(ch.id & slow))) {
        uint64_t seen;
        bool met;
        WF_NO_UNROLL
        do {
            seen = compare == WF_EPOCH ? wf_load(word) : wf_acquire(word);
            met = wf_satisfies(seen, compare, wanted);
            if (!met)
                wf_relax();
        } while (!met && --polls > 0);
        if (WF_LIKELY(met))
            return wf_result_of(WEFT_OK, seen);
    }
    return wf_result_of(WEFT_AGAIN, 0);
}

/* Its slow path. `*waited` adds up the waits of one call, which share its deadline. */
WF_FN wf_result wf_linger(weft_channel ch, uint64_t word, uint64_t place, uint64_t what,
                          uint64_t wanted, weft_flags flags, uint64_t *waited, const char *site)
{
    wf_vigil vigil;
    wf_vigil_begin(&vigil, ch, word, what, wanted, flags, site);
    vigil.waited = *waited;
    if (wf_what_op(what) == WEFT_OP_WAIT_WORD)
        vigil.place = place;
    if (wf_meets(wf_what_op(what)))
        vigil.ranks = weft_size(ch);
    wf_keep_vigil(&vigil);
    *waited = vigil.waited;
    return wf_result_of(vigil.status, vigil.seen);
}

WF_FN wf_result wf_spin(weft_channel ch, uint64_t word, uint64_t what, uint64_t wanted,
                        weft_flags flags, uint64_t *waited, const char *site)
{
    wf_result result = wf_poll(ch, word, what, wanted, flags);
    return WF_LIKELY(result.status == WEFT_OK)
               ? result
               : wf_linger(ch, word, 0, what, wanted, flags, waited, site);
}

#endif
