/* Operations in flight: what must land before what, and landing them. */
#include "check/inside.h"

#include <string.h>

wf_flight *wf_take_off(wf_checker *checker, const wf_flight *draft, const void *data)
{
    wf_player *player = wf_player_of(checker, draft->deed.rank);
    wf_flight *flight = wf_ledger_take(checker, sizeof *flight, false);
    void *held = flight && data ? wf_ledger_take(checker, draft->bytes, false) : NULL;
    if (!flight || (data && !held)) {
        if (flight)
            wf_ledger_give(checker, flight, sizeof *flight);
        return NULL;
    }
    *flight = *draft;
    if (held)
        flight->held = wf_entity_of(checker, memcpy(held, data, draft->bytes));
    flight->serial = ++player->serial;
    flight->issued_at = wf_clock();
    flight->left[flight->pieces++] = (wf_byte_run){0, flight->bytes};
    flight->early = wf_mix(wf_mix(checker->seed, (uint64_t)draft->deed.rank), flight->serial) % 8 <
                    checker->temper.eagerness;
    flight->watches_source = flight->from.id != 0;
    flight->watches_target = flight->cargo == WF_COPY;
    wf_find_hazards(checker, flight);
    if (flight->watches_source)
        flight->source_sum = wf_sum_at(checker, flight->from, flight->bytes);
    if (flight->watches_target)
        flight->target_sum = wf_sum_at(checker, flight->to, flight->bytes);

    wf_flight *last = wf_at(checker, player->last);
    flight->earlier = player->last;
    *(last ? &last->later : &player->first) = player->last = wf_entity_of(checker, flight);
    player->flights++;
    if (!checker->ledger->flights++ && !checker->ledger->waiters)
        checker->ledger->moved_at = flight->issued_at;
    return flight;
}

void wf_drop_flight(wf_checker *checker, wf_flight *flight)
{
    wf_player *player = wf_player_of(checker, flight->deed.rank);
    wf_flight *earlier = wf_at(checker, flight->earlier), *later = wf_at(checker, flight->later);
    *(earlier ? &earlier->later : &player->first) = flight->later;
    *(later ? &later->earlier : &player->last) = flight->earlier;
    player->flights--;
    checker->ledger->flights--;
    if (flight->held)
        wf_ledger_give(checker, wf_at(checker, flight->held), flight->bytes);
    wf_ledger_give(checker, flight, sizeof *flight);
}

bool wf_follows(const wf_flight *flight, const wf_flight *other)
{
    if (flight->deed.rank != other->deed.rank || flight->peer != other->peer ||
        flight->serial <= other->serial)
        return false;
    bool beside = wf_same_channel(&flight->deed, &other->deed);
    if (beside && other->fenced_at && flight->serial >= other->fenced_at)
        return true;
    if (flight->rides && flight->serial == other->serial + 1)
        return true;
    /* A multicast's signal shows its data even if it is weak. */
    if (wf_is_multicast(other->deed.op))
        return flight->strong || (flight->signals && wf_multicasts_data(flight->deed.op));
    return flight->strong && beside && other->deed.op != WEFT_OP_GET;
}

bool wf_will_write(const wf_flight *flight, wf_locus at, uint64_t bytes, wf_byte_run *common)
{
    const wf_locus *to = &flight->to;
    if (!at.id || to->id != at.id || to->rank != at.rank || to->part != at.part)
        return false;
    for (uint32_t i = 0; i < flight->pieces; i++) {
        uint64_t start = to->offset + flight->left[i].start, end = to->offset + flight->left[i].end;
        start = start > at.offset ? start : at.offset;
        end = end < at.offset + bytes ? end : at.offset + bytes;
        if (start < end && common)
            *common = (wf_byte_run){start - to->offset, end - to->offset};
        if (start < end)
            return true;
    }
    return false;
}

bool wf_cargo_of(wf_checker *checker, const wf_flight *flight, uint64_t start, void *to,
                 size_t bytes)
{
    if (flight->from.id)
        return wf_peek(checker, wf_further(flight->from, start), to, bytes);
    const char *held = flight->held ? wf_at(checker, flight->held) : (const void *)&flight->value;
    memcpy(to, held + start, bytes);
    return true;
}

/* NOLINTBEGIN(misc-no-recursion): each call is for an earlier flight, of which there are few. */
void wf_land_before(wf_checker *checker, const wf_flight *flight)
{
    WF_EACH_FLIGHT(other, checker, flight->deed.rank) {
        if (other == flight)
            break;
        if (!other->ghost && wf_follows(flight, other))
            wf_land_flight(checker, other);
    }
}

static void count(wf_checker *checker, wf_flight *flight)
{
    if (flight->counter)
        ((wf_cell *)wf_at_byte(checker, flight->counter))->value++;
    flight->counter = 0;
}

/* A transfer that has lost an end takes its signals with it. */
static void lose(wf_checker *checker, wf_flight *flight)
{
    wf_player *origin = wf_player_of(checker, flight->deed.rank);
    flight->watches_source = false;
    flight->counter = 0;
    if (!origin->closed) {
        origin->lost = flight->peer + 1;
        wf_lookout unused;
        wf_channel_table watch = wf_watch_of(checker, flight->deed.rank, &unused);
        wf_latch(&watch, flight->peer, WEFT_PEER_LOST);
        return;
    }
    for (wf_flight *later = flight; later; later = wf_at(checker, later->later))
        later->pieces = later->peer == flight->peer && later != flight ? 0 : later->pieces;
}

static bool copy(wf_checker *checker, const wf_flight *flight, wf_byte_run part)
{
    /* From the end, where a program is likeliest to take a word for a flag. */
    while (part.start < part.end) {
        size_t step =
            part.end - part.start < WF_CHUNK_BYTES ? part.end - part.start : WF_CHUNK_BYTES;
        part.end -= step;
        if (!wf_cargo_of(checker, flight, part.end, checker->chunks[0], step) ||
            !wf_poke(checker, wf_further(flight->to, part.end), checker->chunks[0], step))
            return false;
    }
    return true;
}

static bool combine(wf_checker *checker, const wf_flight *flight)
{
    if (!wf_peek(checker, flight->to, checker->chunks[0], flight->bytes))
        return false;
    wf_combine_bytes((uint64_t)checker->chunks[0], wf_at(checker, flight->held),
                     (uint32_t)flight->bytes, flight->type, flight->detail);
    return wf_poke(checker, flight->to, checker->chunks[0], flight->bytes);
}

static bool deliver(wf_checker *checker, const wf_flight *flight, wf_byte_run part, uint64_t *old)
{
    if (flight->cargo == WF_COPY)
        return copy(checker, flight, part);
    if (flight->cargo == WF_COMBINATION)
        return combine(checker, flight);
    if (flight->cargo == WF_UPDATE)
        return wf_update_at(checker, flight->to, (uint32_t)flight->bytes, flight->detail,
                            flight->expected, flight->value, old);
    wf_cell *cell = wf_at_byte(checker, flight->cell);
    cell->value = flight->value + (flight->detail == WF_ADD ? cell->value : 0);
    return true;
}

static wf_result land_rest(wf_checker *checker, wf_flight *flight)
{
    uint64_t old = 0;
    wf_land_before(checker, flight);
    wf_verify_target(checker, flight);
    bool arrived = flight->pieces > 0;
    while (flight->pieces && arrived)
        arrived = deliver(checker, flight, flight->left[--flight->pieces], &old);
    flight->pieces = 0;
    /* It may have read a flag, whose data the next get must see. */
    if (flight->fenced_at && flight->deed.op == WEFT_OP_GET)
        checker->ledger->era++;
    if (!arrived)
        lose(checker, flight);
    else if (flight->deed.op == WEFT_OP_PACKET_PUT ||
             (flight->bytes <= sizeof old && flight->deed.op != WEFT_OP_GET))
        wf_spread_news(checker, &flight->deed, flight->signals && !flight->strong, flight->serial,
                       wf_bit_of(flight->peer));
    count(checker, flight);
    return wf_result_of(arrived ? WEFT_OK : WEFT_PEER_LOST, old);
}

wf_result wf_land_flight(wf_checker *checker, wf_flight *flight)
{
    if (flight->ghost)
        return wf_result_of(WEFT_OK, 0);
    wf_result old = land_rest(checker, flight);
    wf_verify_source(checker, flight);
    flight->ghost = flight->watches_source && flight->deed.op == WEFT_OP_PUT;
    if (!flight->ghost)
        wf_drop_flight(checker, flight);
    return old;
}

/* NOLINTEND(misc-no-recursion) */

void wf_finish_flight(wf_checker *checker, wf_flight *flight)
{
    if (!flight->ghost)
        land_rest(checker, flight);
    wf_verify_source(checker, flight);
    wf_drop_flight(checker, flight);
}

void wf_land_stretch(wf_checker *checker, wf_flight *flight, wf_byte_run part)
{
    uint32_t i = 0;
    while (i < flight->pieces &&
           (flight->left[i].start > part.start || flight->left[i].end < part.end))
        i++;
    if (i == flight->pieces || flight->cargo != WF_COPY || flight->bytes <= 8 ||
        flight->pieces == WF_PIECES ||
        (flight->pieces == 1 &&
         part.end - part.start == flight->left[0].end - flight->left[0].start)) {
        wf_land_flight(checker, flight);
        return;
    }
    wf_land_before(checker, flight);
    wf_verify_target(checker, flight);
    if (!flight->pieces || !copy(checker, flight, part)) {
        wf_land_flight(checker, flight);
        return;
    }
    wf_byte_run whole = flight->left[i];
    flight->left[i] = flight->left[--flight->pieces];
    if (whole.start < part.start)
        flight->left[flight->pieces++] = (wf_byte_run){whole.start, part.start};
    if (part.end < whole.end)
        flight->left[flight->pieces++] = (wf_byte_run){part.end, whole.end};
}

void wf_land_some(wf_checker *checker, wf_flight *flight)
{
    wf_byte_run part = flight->left[0];
    uint64_t words = (part.end - part.start) / 8;
    if (flight->pieces == 1 && part.end - part.start == flight->bytes && words > 1) {
        uint64_t way = wf_roll_dice(checker, 4), cut = 8 * (1 + wf_roll_dice(checker, words - 1));
        if (way == 0)
            part.end = cut;
        else
            part.start = way == 1 ? cut : 8 * (words - 1);
    }
    wf_land_stretch(checker, flight, part);
}

void wf_flush_flight(wf_checker *checker, wf_flight *flight)
{
    if (!flight->from.id)
        return;
    char *held = flight->deed.op == WEFT_OP_PUT && !flight->ghost
                     ? wf_ledger_take(checker, flight->bytes, true)
                     : NULL;
    /* A get before a fence may have yet to fill the source. */
    if (held && !flight->watches_source)
        wf_land_before(checker, flight);
    bool read = held != NULL;
    for (uint64_t done = 0; read && done < flight->bytes; done += WF_CHUNK_BYTES)
        read = wf_cargo_of(checker, flight, done, held + done,
                           flight->bytes - done < WF_CHUNK_BYTES ? flight->bytes - done
                                                                 : WF_CHUNK_BYTES);
    flight->held = held ? wf_entity_of(checker, held) : 0;
    if (!read) {
        wf_finish_flight(checker, flight);
        return;
    }
    wf_verify_source(checker, flight);
    flight->watches_source = false;
    flight->from.id = 0;
    count(checker, flight);
}

void wf_lay_ghosts(wf_checker *checker, bool verified)
{
    WF_EACH_FLIGHT(flight, checker, checker->rank)
        if (flight->ghost)
            (verified ? wf_finish_flight : wf_drop_flight)(checker, flight);
}
