/* Turning a call into flights. */
#include "check/inside.h"

#include <stdlib.h>
#include <string.h>

static wf_flight draft_of(const wf_case *it, wf_freight cargo, int peer)
{
    wf_flight draft = {.deed = it->deed,
                       .cargo = cargo,
                       .peer = peer,
                       .to = it->remote,
                       .bytes = it->call.bytes,
                       .value = it->call.value};
    draft.to.rank = peer;
    return draft;
}

static weft_status fly(wf_checker *checker, const wf_flight *draft, const void *data)
{
    return wf_take_off(checker, draft, data) ? WEFT_OK : WEFT_NO_MEMORY;
}

static weft_status send_signal(wf_checker *checker, const wf_case *it, int peer, bool rides)
{
    const weft_signal *signal = &it->call.signal;
    if (!signal->how)
        return WEFT_OK;
    wf_flight draft = {.deed = it->deed,
                       .cargo = signal->how & WF_SIGNAL_WORD ? WF_UPDATE : WF_TICK,
                       .peer = peer,
                       .to = it->word,
                       .bytes = sizeof signal->value,
                       .value = signal->value,
                       .detail = signal->how & WF_SIGNAL_ADD ? WF_ADD : WF_SWAP,
                       .signals = true,
                       .strong = !(it->call.flags & WEFT_WEAK) && !it->set->terms.weak,
                       .rides = rides};
    draft.to.rank = peer;
    draft.to.offset = signal->at.offset;
    if (draft.cargo == WF_TICK)
        draft.cell = wf_byte_of(checker, wf_cell_of(checker, it->set, peer, it->deed.channel,
                                                    (uint32_t)signal->at.offset));
    return fly(checker, &draft, NULL);
}

void wf_set_signal(wf_checker *checker, const wf_deed *deed, uint32_t slot, wf_cell *cell,
                   uint64_t value)
{
    wf_flight set = {.deed = *deed,
                     .cargo = WF_TICK,
                     .peer = deed->rank,
                     .to = {.offset = slot},
                     .cell = wf_byte_of(checker, cell),
                     .detail = WF_SWAP,
                     .signals = true};
    wf_find_hazards(checker, &set);
    cell->value = value;
}

/* A read that is done at once. Now and then what others have sent gets there first, since the
 * caller may be polling for it. */
static void prepare_read(wf_checker *checker, const wf_case *it, int peer)
{
    wf_flight read = draft_of(it, WF_COPY, peer);
    read.from = read.to;
    read.to.id = 0;
    read.serial = wf_player_of(checker, checker->rank)->serial + 1;
    if (it->call.op != WEFT_OP_ATOMIC)
        wf_find_hazards(checker, &read);
    wf_land_before(checker, &read);
    for (int rank = 0; rank < checker->size; rank++)
        WF_EACH_FLIGHT(flight, checker, rank)
            if (wf_will_write(flight, read.from, read.bytes, NULL) && !wf_roll_dice(checker, 4))
                wf_land_flight(checker, flight);
}

static wf_result get_value(wf_checker *checker, const wf_case *it)
{
    uint64_t value = 0;
    prepare_read(checker, it, it->call.peer);
    bool there = wf_peek(checker, it->remote, &value, it->call.bytes);
    return wf_result_of(there ? WEFT_OK : WEFT_PEER_LOST, value);
}

static wf_result update(wf_checker *checker, const wf_case *it)
{
    const wf_call *call = &it->call;
    wf_flight draft = draft_of(it, WF_UPDATE, call->peer);
    draft.detail = call->detail;
    draft.expected = call->expected;
    if (call->slot)
        prepare_read(checker, it, call->peer);
    wf_flight *flight = wf_take_off(checker, &draft, NULL);
    if (!flight || !call->slot)
        return wf_result_of(flight ? WEFT_OK : WEFT_NO_MEMORY, 0);
    return wf_land_flight(checker, flight);
}

static weft_status load_reduce(wf_checker *checker, const wf_case *it)
{
    const wf_call *call = &it->call;
    size_t ranks = (size_t)checker->size, each = wf_round_up(call->bytes, 16);
    wf_extent *copies = malloc(ranks * (sizeof *copies + each));
    weft_status status = copies ? WEFT_OK : WEFT_NO_MEMORY;
    for (wf_locus at = {it->remote.id, it->remote.offset, it->remote.slot, it->remote.part, 0};
         status == WEFT_OK && at.rank < checker->size; at.rank++) {
        copies[at.rank].base = (uint64_t)(copies + ranks) + (size_t)at.rank * each;
        prepare_read(checker, it, at.rank);
        if (!wf_peek(checker, at, (void *)copies[at.rank].base, call->bytes))
            status = WEFT_PEER_LOST;
    }
    if (status == WEFT_OK)
        wf_combine_copies(copies, (uint32_t)ranks, call->slot, call->detail, (char *)it->tray,
                          call->bytes);
    free(copies);
    return status;
}

static weft_status multicast(wf_checker *checker, const wf_case *it)
{
    const wf_call *call = &it->call;
    if (it->stage == WF_STAGE_PART && call->op == WEFT_OP_MULTICAST_LOAD_REDUCE)
        return load_reduce(checker, it);
    for (int peer = 0; peer < checker->size; peer++) {
        wf_flight draft =
            draft_of(it, call->op == WEFT_OP_MULTICAST_STORE ? WF_COPY : WF_COMBINATION, peer);
        draft.detail = call->detail;
        draft.type = call->slot;
        WF_TRY(it->stage == WF_STAGE_PART ? fly(checker, &draft, (const void *)it->tray)
                                          : send_signal(checker, it, peer, false));
    }
    return WEFT_OK;
}

static weft_status send_packets(wf_checker *checker)
{
    weft_status status =
        checker->packets.bytes ? fly(checker, &checker->packets, checker->words) : WEFT_OK;
    checker->packets.bytes = 0;
    return status;
}

/* Each call ends with a stage that sends what has been gathered. */
static weft_status gather_packet(wf_checker *checker, const wf_case *it)
{
    wf_flight *run = &checker->packets, word = draft_of(it, WF_COPY, it->call.peer);
    if (run->bytes == sizeof checker->words || run->to.id != word.to.id ||
        run->to.part != word.to.part || run->peer != word.peer ||
        run->to.offset + run->bytes != word.to.offset || run->deed.site != word.deed.site ||
        !wf_same_channel(&run->deed, &word.deed) || run->value >> 32 != word.value >> 32)
        WF_TRY(send_packets(checker));
    if (run->bytes)
        run->bytes += word.bytes;
    else
        *run = word;
    checker->words[run->bytes / 8 - 1] = word.value;
    return WEFT_OK;
}

/* A put or a get takes `*counter` along. */
static weft_status transfer(wf_checker *checker, const wf_case *it, wf_cell **counter)
{
    const wf_call *call = &it->call;
    wf_flight draft = draft_of(it, WF_COPY, call->peer);
    if (wf_uses_window(call->op) && call->bytes) {
        draft.from = call->op == WEFT_OP_PUT ? it->local : it->remote;
        draft.to = call->op == WEFT_OP_PUT ? it->remote : it->local;
        draft.counter = *counter ? wf_byte_of(checker, *counter) : 0;
        *counter = NULL;
    }
    if (call->bytes)
        WF_TRY(fly(checker, &draft, NULL));
    return send_signal(checker, it, call->peer, call->bytes != 0);
}

static void reset(wf_checker *checker, const wf_case *it)
{
    const wf_call *call = &it->call;
    uint32_t index = call->slot + (call->op == WEFT_OP_COUNTER_RESET ? it->set->terms.signals : 0);
    wf_cell *cell = wf_cell_of(checker, it->set, checker->rank, it->deed.channel, index);
    wf_set_signal(checker, &it->deed, call->slot, cell, call->value);
    cell->consumed = call->value;
}

/* With no pointer to the peer, nothing but the checker's own flights could overtake. */
static void fence(wf_checker *checker, const wf_case *it)
{
    uint64_t next = wf_player_of(checker, checker->rank)->serial + 1;
    WF_EACH_FLIGHT(flight, checker, checker->rank)
        if (flight->peer == it->call.peer && wf_same_channel(&flight->deed, &it->deed) &&
            !flight->fenced_at)
            flight->fenced_at = next;
}

static wf_result carry_out(wf_checker *checker, const wf_case *it, wf_cell **counter)
{
    weft_op op = it->call.op;
    bool in_parts = wf_comes_in_parts(op);
    if (in_parts && it->stage != WF_STAGE_END)
        *counter = NULL;
    if (op == WEFT_OP_GET_VALUE)
        return get_value(checker, it);
    if (op == WEFT_OP_ATOMIC)
        return update(checker, it);
    weft_status status = WEFT_OK;
    if (wf_is_multicast(op) && !(in_parts && it->stage == WF_STAGE_CALL)) {
        status = multicast(checker, it);
    } else if (op == WEFT_OP_PACKET_PUT) {
        status = it->stage == WF_STAGE_PART ? gather_packet(checker, it) : send_packets(checker);
    } else if (op <= WEFT_OP_NOTIFY) {
        status = transfer(checker, it, counter);
    } else if (!in_parts) {
        *counter = NULL;
        if (op == WEFT_OP_FENCE)
            fence(checker, it);
        else
            reset(checker, it);
    }
    return wf_result_of(status, 0);
}

wf_result wf_case_issue(wf_checker *checker, const wf_case *it)
{
    uint32_t number = wf_counter_of(it->call.flags);
    wf_cell *counter = number ? wf_cell_of(checker, it->set, checker->rank, it->deed.channel,
                                           it->set->terms.signals + number - 1)
                              : NULL;
    wf_result result = carry_out(checker, it, &counter);
    if (counter && result.status == WEFT_OK)
        counter->value++;
    return result;
}
