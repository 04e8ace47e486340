/* A call from its coming to its answer: whether it waits, and what it leaves for the host. */
#include "check/inside.h"

#include <unistd.h>

#define FIRST_CALLS 64

/* Whether the rank has a pointer to that one, in any window. */
static bool has_pointer(const wf_checker *checker, int peer)
{
    for (const wf_handles *window = checker->handles; window; window = window->next)
        if (!window->is_set && !window->retired &&
            wf_in_circle(checker->team, window->circle, peer))
            return true;
    return false;
}

static void watch_cell(wf_checker *checker, const wf_case *it, wf_waiter *waiter)
{
    const wf_call *call = &it->call;
    uint32_t index = call->slot + (call->op == WEFT_OP_WAIT ? 0 : it->set->terms.signals);
    const wf_cell *cell = wf_cell_of(checker, it->set, checker->rank, it->deed.channel, index);
    waiter->kind = WF_FOR_CELL;
    waiter->cell = wf_byte_of(checker, cell);
    waiter->wanted += waiter->compare == WEFT_MORE ? cell->consumed : 0;
    if (call->op == WEFT_OP_WAIT && call->expected) {
        waiter->any.first = call->slot;
        waiter->any.count = (uint32_t)(call->expected - 1);
        waiter->any.start = (uint32_t)wf_roll_dice(checker, waiter->any.count);
        waiter->any.cell = waiter->cell;
        waiter->any.value = call->value;
    }
}

static void watch_words(wf_checker *checker, const wf_case *it, wf_waiter *waiter)
{
    bool packets = it->call.op == WEFT_OP_PACKET_WAIT;
    uint64_t consumed = 0;
    waiter->kind = packets ? WF_FOR_PACKETS : WF_FOR_WORD;
    waiter->at = it->remote;
    waiter->bytes = packets ? weft_packet_bytes(it->call.bytes) : 8;
    if (packets)
        waiter->compare = WF_EPOCH;
    else if (waiter->compare == WEFT_MORE)
        wf_peek(checker, wf_further(it->remote, 8), &consumed, sizeof consumed);
    waiter->wanted += consumed;
}

/* Only the caller can tell whether its condition holds, so it is let go at every change. */
static void watch_bytes(wf_checker *checker, wf_case *it, wf_waiter *waiter)
{
    /* First, so that no store comes between the two unseen. */
    uint64_t sum = wf_sum_at(checker, it->remote, it->call.bytes);
    it->holds = it->condition->holds(it->condition->context, &waiter->seen);
    waiter->kind = WF_FOR_CHANGE;
    waiter->at = it->remote;
    waiter->bytes = it->call.bytes;
    waiter->sum = it->holds ? 0 : sum;
}

/* A call that is made again finds its first arrival there. */
static void arrive(wf_checker *checker, const wf_case *it, wf_waiter *waiter)
{
    const wf_set_terms *terms = &it->set->terms;
    wf_note_suspects(checker, true);
    wf_arrival *mine = (wf_arrival *)wf_cell_of(checker, it->set, checker->rank, it->deed.channel,
                                                terms->signals + terms->counters) +
                       it->call.slot;
    if (mine->entered == mine->passed)
        *mine = (wf_arrival){mine->passed + 1, mine->passed, waiter->serial,
                             it->call.op == WEFT_OP_BARRIER};
    waiter->kind = WF_FOR_MEETING;
    waiter->compare = WEFT_GE;
    waiter->wanted = mine->entered;
    waiter->cell = wf_byte_of(checker, mine);
    waiter->stride = terms->channels * wf_channel_bytes(terms);
}

/* Returns whether the call has to wait. */
static bool choose_gate(wf_checker *checker, wf_case *it, wf_waiter *waiter)
{
    const wf_call *call = &it->call;
    weft_op op = call->op;
    if (wf_waits_on_cell(op))
        watch_cell(checker, it, waiter);
    else if (it->condition)
        watch_bytes(checker, it, waiter);
    else if (wf_takes_any(op))
        watch_words(checker, it, waiter);
    else if (wf_meets(op))
        arrive(checker, it, waiter);
    else if (op == WEFT_OP_FLUSH || op == WEFT_OP_QUIET ||
             (op == WEFT_OP_FENCE && has_pointer(checker, call->peer)))
        waiter->kind = WF_FOR_ORDER;
    else if (wf_player_of(checker, checker->rank)->flights >= wf_most_flights(checker))
        waiter->kind = WF_FOR_ROOM;
    else
        return op == WEFT_OP_GET_VALUE || (op == WEFT_OP_ATOMIC && call->slot) ||
               (op == WEFT_OP_MULTICAST_LOAD_REDUCE && it->stage == WF_STAGE_PART);
    return true;
}

/* Fills a record of the rank's, if it is free. Returns its address, or 0. */
static uint64_t show(const wf_checker *checker, uint64_t record, const wf_deed *deed,
                     wf_vigil vigil)
{
    const char *site = checker->ledger->sites[deed->site];
    /* wf_show puts a kernel's block above the channel. */
    wf_channel_table table = {.index = deed->channel | (uint64_t)(deed->block - !!deed->block)
                                                           << 24};
    vigil.table = &table;
    vigil.site = deed->by_host ? NULL : site;
    vigil.shown = record;
    wf_show(&vigil);
    return vigil.shown;
}

static wf_vigil vigil_of(const wf_waiter *waiter)
{
    return (wf_vigil){.what = wf_what(waiter->deed.op, waiter->compare, waiter->slot, waiter->peer),
                      .wanted = waiter->wanted,
                      .seen = waiter->seen,
                      .status = waiter->status};
}

void wf_show_waiter(wf_checker *checker, wf_waiter *waiter)
{
    wf_record *records = wf_state_of(checker->home, checker->rank)->waits[waiter->deed.block != 0];
    for (int i = 0; i < WF_WAIT_RECORDS && !waiter->shown; i++) {
        if (wf_load((uint64_t)&records[i].version) % WF_RECORD_STEP != WF_RECORD_FREE)
            continue;
        if (wf_gate_is_open(checker, waiter))
            return;
        waiter->shown = show(checker, (uint64_t)&records[i], &waiter->deed, vigil_of(waiter));
    }
}

static void show_failure(const wf_checker *checker, const wf_deed *deed, wf_vigil vigil)
{
    const wf_record *earlier = wf_failure_of(checker->home, checker->rank, WF_GPU);
    if (deed->block && wf_load((uint64_t)&earlier->version) % WF_RECORD_STEP != WF_RECORD_FREE)
        return;
    wf_witness witness = deed->block ? WF_CHECKER_FOR_GPU : WF_CPU;
    show(checker, (uint64_t)wf_failure_of(checker->home, checker->rank, witness), deed, vigil);
}

static weft_route route_of(const wf_checker *checker, const wf_case *it)
{
    const wf_call *call = &it->call;
    bool to_all = wf_is_multicast(call->op) || wf_meets(call->op);
    if (!to_all && call->op > WEFT_OP_PACKET_PUT)
        return WEFT_ROUTE_NONE;
    const wf_layout *window = checker->home->premises->regions[it->remote.slot];
    wf_circle circle =
        it->remote.id && window->circle > it->set->circle ? window->circle : it->set->circle;
    bool direct = to_all ? circle == WF_ALL : wf_in_circle(checker->team, circle, call->peer);
    return direct ? WEFT_ROUTE_DIRECT : WEFT_ROUTE_PROXY;
}

static wf_tallies *tallies_of(const wf_case *it)
{
    return it->set->terms.tallies ? it->set->terms.tallies + it->deed.channel : NULL;
}

/* Without `ended`, the call has begun to wait. */
static void trace(const wf_checker *checker, wf_case *it, bool ended)
{
    if (!checker->team->trace || it->stage != WF_STAGE_CALL)
        return;
    it->traced = (wf_traced){
        .call = &it->call,
        .site = it->deed.by_host ? NULL : checker->ledger->sites[it->deed.site],
        .on_gpu = it->deed.block != 0,
        .block = it->deed.block - (it->deed.block != 0),
        .begin = it->since,
        .end = wf_clock(),
        .status = (uint32_t)it->result.status == WF_COME_AGAIN ? WEFT_AGAIN : it->result.status,
        .seen = it->result.value,
        .open = it->traced.open};
    if (ended)
        wf_trace_call(checker->team, &it->traced);
    else
        wf_trace_open(checker->team, &it->traced);
}

static void issue(wf_checker *checker, wf_case *it)
{
    it->result = wf_case_issue(checker, it);
    trace(checker, it, true);
    if (it->result.status == WEFT_PEER_LOST)
        show_failure(checker, &it->deed,
                     (wf_vigil){.what = wf_what(it->call.op, 0, 0, it->call.peer),
                                .status = WEFT_PEER_LOST});
    if (it->result.status == WEFT_NO_MEMORY)
        weft_team_abort(checker->team, "the checker has run out of memory");
}

/* Often for a line's first calls, and then seldom, since it is slow. */
static bool yields(wf_checker *checker, const wf_case *it)
{
    weft_op op = it->call.op;
    bool in_parts = wf_comes_in_parts(op);
    bool is_news = it->call.signal.how || op == WEFT_OP_PUT_VALUE || op == WEFT_OP_ATOMIC ||
                   op == WEFT_OP_PACKET_PUT;
    if (!is_news || (in_parts && it->stage != WF_STAGE_END) || it->result.status != WEFT_OK ||
        !checker->temper.yields)
        return false;
    uint8_t *calls = &checker->news_from[it->deed.site];
    *calls = (uint8_t)(*calls + (*calls < FIRST_CALLS));
    uint64_t draw = wf_mix(checker->seed, wf_player_of(checker, checker->rank)->serial);
    return *calls < FIRST_CALLS ? draw % 4 != 0 : draw % FIRST_CALLS == 0;
}

void wf_case_open(wf_checker *checker, wf_case *it)
{
    const wf_call *call = &it->call;
    wf_verdict verdict = wf_case_admit(checker, it);
    it->waiter = NULL;
    it->result = wf_result_of(wf_status_of(verdict.rule), 0);
    if (it->result.status != WEFT_OK) {
        show_failure(checker, &it->deed,
                     (wf_vigil){.what = wf_what(call->op, 0, verdict.rule, call->peer),
                                .wanted = verdict.wanted,
                                .seen = verdict.limit,
                                .status = it->result.status});
        return;
    }
    wf_player *player = wf_player_of(checker, checker->rank);
    player->absent = false;
    checker->ledger->calls[it->deed.site]++;
    it->tray = wf_table(call->ch)->trays + call->value % WF_TRAYS * WF_TRAY_BYTES;
    if (tallies_of(it) && it->stage == WF_STAGE_CALL && !it->again)
        wf_add_to_tally((uint64_t)&tallies_of(it)->issued[call->op][route_of(checker, it)],
                        call->bytes);
    uint64_t micros = call->flags >> WF_DEADLINE_SHIFT;
    wf_waiter draft = {.deed = it->deed,
                       .thread = it->deed.block ? 0 : gettid(),
                       .peer = call->peer,
                       .slot = call->slot,
                       .compare = wf_compares(call->op) ? call->detail : WEFT_EQ,
                       .wanted = call->value,
                       .serial = player->serial + 1,
                       .since = it->since,
                       .limit = micros ? micros * WF_MICROSECOND : checker->team->timeout,
                       .tries = call->flags & WEFT_TRY,
                       .own_limit = micros != 0};
    if (!choose_gate(checker, it, &draft)) {
        issue(checker, it);
        if (!yields(checker, it))
            return;
        draft.kind = WF_FOR_OTHERS;
    } else if (draft.kind != WF_FOR_ROOM) {
        wf_lay_ghosts(checker, true);
    }
    if (draft.kind > WF_FOR_OTHERS) {
        it->call.value = draft.wanted;
        trace(checker, it, false);
    }
    if (!(it->waiter = wf_waiter_add(checker, &draft)))
        it->result.status = WEFT_NO_MEMORY;
}

static bool is_live(const wf_checker *checker, const wf_case *it)
{
    const uint64_t ids[] = {it->deed.set, it->remote.id, it->local.id, it->word.id};
    for (size_t i = 0; i < sizeof ids / sizeof *ids; i++)
        if (ids[i] && !wf_handles_of(checker, ids[i]))
            return false;
    return true;
}

void wf_case_close(wf_checker *checker, wf_case *it)
{
    wf_waiter waiter = *it->waiter;
    wf_ledger_give(checker, it->waiter, sizeof waiter);
    it->waiter = NULL;
    if (waiter.kind == WF_FOR_OTHERS)
        return;
    if (it->condition && waiter.status == WEFT_OK && !it->holds &&
        !it->condition->holds(it->condition->context, &waiter.seen))
        waiter.status = (weft_status)WF_COME_AGAIN;
    it->result = wf_result_of(waiter.status, waiter.seen);
    if (waiter.any.count) {
        it->call.slot = waiter.slot;
        it->call.value = waiter.wanted;
    }
    if (waiter.kind > WF_FOR_OTHERS)
        trace(checker, it, true);
    if (waiter.any.count)
        it->result.value = waiter.slot;
    if (waiter.kind != WF_FOR_ROOM && waiter.kind != WF_FOR_ORDER)
        wf_lay_ghosts(checker, false);
    if (waiter.shown)
        wf_add(waiter.shown, WF_RECORD_STEP - WF_RECORD_SHOWN);
    if (waiter.status == WEFT_AGAIN || (uint32_t)waiter.status == WF_COME_AGAIN)
        return;
    if (waiter.status != WEFT_OK) {
        wf_lookout unused;
        wf_channel_table watch = wf_watch_of(checker, checker->rank, &unused);
        if (waiter.status < WEFT_INVALID) {
            show_failure(checker, &it->deed, vigil_of(&waiter));
            wf_latch(&watch, waiter.peer, waiter.status);
        }
        if (waiter.status == WEFT_PEER_LOST)
            wf_suspect_leaver(checker, &waiter);
        checker->ledger->failed |= !waiter.own_limit;
        return;
    }
    wf_note_suspects(checker, false);
    /* Another thread may have freed them meanwhile. */
    if (!is_live(checker, it)) {
        it->result.status = WEFT_INVALID;
    } else if (waiter.kind == WF_FOR_TURN || waiter.kind == WF_FOR_ROOM) {
        issue(checker, it);
    } else if (tallies_of(it) && !waiter.tries) {
        wf_add_to_tally((uint64_t)&tallies_of(it)->waits[it->call.op], wf_clock() - it->since);
    }
}
