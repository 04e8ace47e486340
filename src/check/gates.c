/* What each kind of waiter needs, and landing no more than that. */
#include "check/inside.h"

#include <string.h>

static wf_arrival *arrival_of(const wf_checker *checker, const wf_waiter *waiter, int rank)
{
    return wf_at_byte(checker,
                      waiter->cell + (uint64_t)(rank - waiter->deed.rank) * waiter->stride);
}

static bool all_have_come(const wf_checker *checker, wf_waiter *waiter)
{
    bool all = true;
    for (int rank = checker->size; rank-- > 0;) {
        uint64_t entered = arrival_of(checker, waiter, rank)->entered;
        if (entered >= waiter->wanted)
            continue;
        /* The lowest that is missing; but one that is in trouble ends the wait. */
        if (all || wf_trouble_of(checker, waiter->deed.rank, waiter->peer) == WEFT_OK)
            waiter->peer = rank;
        waiter->seen = entered;
        all = false;
    }
    return all;
}

/* Moves `at` on to the first word that is missing. */
static bool pass_packets(wf_checker *checker, wf_waiter *waiter)
{
    while (waiter->bytes) {
        size_t step = waiter->bytes < WF_CHUNK_BYTES ? waiter->bytes : WF_CHUNK_BYTES;
        if (!wf_peek(checker, waiter->at, checker->chunks[0], step))
            return false;
        for (size_t done = 0; done < step; done += 8) {
            memcpy(&waiter->seen, checker->chunks[0] + done, sizeof waiter->seen);
            if (!wf_satisfies(waiter->seen, WF_EPOCH, waiter->wanted))
                return false;
            waiter->at.offset += 8;
            waiter->passed += 8;
            waiter->bytes -= 8;
        }
    }
    return true;
}

/* The caller reads them only afterwards, so a word that has been overwritten is missing again. */
static bool packets_have_come(wf_checker *checker, wf_waiter *waiter)
{
    bool began_earlier = waiter->passed > 0;
    if (!pass_packets(checker, waiter))
        return false;
    if (!began_earlier)
        return true;
    waiter->at.offset -= waiter->passed;
    waiter->bytes = waiter->passed;
    waiter->passed = 0;
    return pass_packets(checker, waiter);
}

static bool choice_has_come(const wf_checker *checker, wf_waiter *waiter, uint32_t index)
{
    waiter->slot = waiter->any.first + index;
    waiter->cell = waiter->any.cell + index * sizeof(wf_cell);
    const wf_cell *cell = wf_at_byte(checker, waiter->cell);
    waiter->seen = cell->value;
    waiter->wanted = waiter->any.value + (waiter->compare == WEFT_MORE ? cell->consumed : 0);
    return wf_satisfies(waiter->seen, waiter->compare, waiter->wanted);
}

/* Leaves the waiter at the slot that has come, or else at the first. */
static bool any_has_come(const wf_checker *checker, wf_waiter *waiter)
{
    for (uint32_t i = 0; i < waiter->any.count; i++)
        if (choice_has_come(checker, waiter, (waiter->any.start + i) % waiter->any.count))
            return true;
    return choice_has_come(checker, waiter, 0);
}

bool wf_gate_is_open(wf_checker *checker, wf_waiter *waiter)
{
    switch (waiter->kind) {
    case WF_FOR_CELL:
        if (waiter->any.count)
            return any_has_come(checker, waiter);
        waiter->seen = ((const wf_cell *)wf_at_byte(checker, waiter->cell))->value;
        return wf_satisfies(waiter->seen, waiter->compare, waiter->wanted);
    case WF_FOR_WORD:
        return wf_peek(checker, waiter->at, &waiter->seen, sizeof waiter->seen) &&
               wf_satisfies(waiter->seen, waiter->compare, waiter->wanted);
    case WF_FOR_CHANGE:
        return !waiter->sum || wf_sum_at(checker, waiter->at, waiter->bytes) != waiter->sum;
    case WF_FOR_PACKETS:
        return packets_have_come(checker, waiter);
    case WF_FOR_MEETING:
        return all_have_come(checker, waiter);
    default:
        return true;
    }
}

static bool helps(const wf_flight *flight, const wf_waiter *waiter)
{
    if (waiter->any.count)
        return flight->cell - waiter->any.cell < waiter->any.count * sizeof(wf_cell);
    if (waiter->kind == WF_FOR_CELL)
        return flight->cell == waiter->cell || flight->counter == waiter->cell;
    return wf_will_write(flight, waiter->at, waiter->bytes, NULL);
}

/* The seed picks one of the flights that could change what the waiter sees. */
static wf_flight *pick_helper(wf_checker *checker, const wf_waiter *waiter)
{
    wf_flight *picked = NULL;
    uint64_t count = 0;
    for (int rank = 0; rank < checker->size; rank++)
        WF_EACH_FLIGHT(flight, checker, rank)
            if (helps(flight, waiter) && wf_roll_dice(checker, ++count) == 0)
                picked = flight;
    /* A strong signal would bring the one before it along, and the waiter would never see that. */
    if (picked)
        WF_EACH_FLIGHT(flight, checker, picked->deed.rank)
            if (helps(flight, waiter) && wf_follows(picked, flight))
                return flight;
    return picked;
}

/* Lands what a word of the waiter's is a part of, and leaves the rest of a put behind. */
static void land_word(wf_checker *checker, const wf_waiter *waiter, wf_flight *flight)
{
    wf_byte_run word;
    wf_will_write(flight, waiter->at, waiter->bytes, &word);
    if (flight->cargo == WF_COPY && flight->bytes > 8 && !flight->heard) {
        flight->heard = wf_bit_of(waiter->deed.rank);
        flight->news = flight->deed;
        flight->torn = true;
    }
    wf_land_stretch(checker, flight, word);
}

/* Packets do not wait for each other, so one pass lands them all. */
static void land_packets(wf_checker *checker, const wf_waiter *waiter)
{
    for (int rank = 0; rank < checker->size; rank++)
        WF_EACH_FLIGHT(flight, checker, rank)
            if (flight->deed.op == WEFT_OP_PACKET_PUT && helps(flight, waiter) &&
                wf_satisfies(flight->value, WF_EPOCH, waiter->wanted))
                wf_land_flight(checker, flight);
}

static bool land_helper(wf_checker *checker, const wf_waiter *waiter)
{
    wf_flight *flight = pick_helper(checker, waiter);
    if (!flight)
        return false;
    if (waiter->kind != WF_FOR_CELL)
        land_word(checker, waiter, flight);
    else if (flight->counter == waiter->cell)
        wf_flush_flight(checker, flight);
    else
        wf_land_flight(checker, flight);
    return true;
}

void wf_answer_poll(wf_checker *checker, const wf_waiter *waiter)
{
    if (wf_roll_dice(checker, 8) == 0)
        land_helper(checker, waiter);
}

bool wf_open_gate(wf_checker *checker, wf_waiter *waiter)
{
    if (waiter->kind == WF_FOR_PACKETS)
        land_packets(checker, waiter);
    else if (wf_compares(waiter->deed.op) && waiter->compare != WEFT_MORE &&
             waiter->kind != WF_FOR_CHANGE)
        wf_answer_poll(checker, waiter);
    while (!wf_gate_is_open(checker, waiter))
        if (waiter->kind == WF_FOR_MEETING || !land_helper(checker, waiter))
            return false;
    return true;
}

/* Whether a flush, a quiet, a fence or a barrier of its rank is about the flight. */
static bool is_covered(const wf_flight *flight, const wf_deed *by, uint64_t serial)
{
    return flight->serial < serial &&
           (wf_same_channel(&flight->deed, by) || wf_is_multicast(flight->deed.op));
}

static void quiet(wf_checker *checker, int rank, const wf_deed *by, uint64_t serial)
{
    WF_EACH_FLIGHT(flight, checker, rank)
        if (is_covered(flight, by, serial))
            wf_finish_flight(checker, flight);
}

static void order(wf_checker *checker, const wf_waiter *waiter)
{
    const wf_deed *deed = &waiter->deed;
    WF_EACH_FLIGHT(flight, checker, deed->rank) {
        if (!is_covered(flight, deed, waiter->serial))
            continue;
        if (deed->op == WEFT_OP_QUIET)
            wf_finish_flight(checker, flight);
        else if (deed->op == WEFT_OP_FLUSH)
            wf_flush_flight(checker, flight);
        else if (flight->peer == waiter->peer)
            wf_land_flight(checker, flight);
    }
}

/* The first rank to pass does every rank's quiet. */
static void meet(wf_checker *checker, const wf_waiter *waiter)
{
    for (int rank = 0; rank < checker->size; rank++) {
        const wf_arrival *theirs = arrival_of(checker, waiter, rank);
        wf_deed news = waiter->deed;
        news.rank = rank;
        if (theirs->entered != waiter->wanted)
            continue;
        if (theirs->quiets)
            quiet(checker, rank, &news, theirs->serial);
        if (wf_player_of(checker, rank)->first)
            wf_spread_news(checker, &news, false, theirs->serial, wf_bit_of(waiter->deed.rank));
    }
    arrival_of(checker, waiter, waiter->deed.rank)->passed = waiter->wanted;
}

static void make_room(wf_checker *checker, int rank)
{
    const wf_player *player = wf_player_of(checker, rank);
    while (player->flights > wf_most_flights(checker) / 4 * 3)
        wf_finish_flight(
            checker, wf_at(checker, checker->temper.keeps_oldest ? player->last : player->first));
}

/* As wf_check_loss. */
static weft_status check_loss(const wf_checker *checker, wf_waiter *waiter)
{
    weft_op op = waiter->deed.op;
    int lost = wf_player_of(checker, waiter->deed.rank)->lost - 1;
    bool minds = op == WEFT_OP_FLUSH || op == WEFT_OP_QUIET || op == WEFT_OP_BARRIER ||
                 (op == WEFT_OP_FENCE && waiter->peer == lost);
    if (lost < 0 || !minds || wf_trouble_of(checker, waiter->deed.rank, lost) == WEFT_OK)
        return WEFT_OK;
    waiter->peer = lost;
    return WEFT_PEER_LOST;
}

weft_status wf_pass_gate(wf_checker *checker, wf_waiter *waiter)
{
    bool more = waiter->compare == WEFT_MORE;
    if (waiter->kind == WF_FOR_CELL && more)
        ((wf_cell *)wf_at_byte(checker, waiter->cell))->consumed = waiter->wanted;
    else if (waiter->kind == WF_FOR_WORD && more)
        wf_poke(checker, wf_further(waiter->at, 8), &waiter->wanted, sizeof waiter->wanted);
    else if (waiter->kind == WF_FOR_ORDER)
        order(checker, waiter);
    else if (waiter->kind == WF_FOR_MEETING)
        meet(checker, waiter);
    else if (waiter->kind == WF_FOR_ROOM)
        make_room(checker, waiter->deed.rank);
    return check_loss(checker, waiter);
}
