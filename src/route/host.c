/* Operations issued by the host: checked here, so that a mistake has a message, then run. */
#include "route/command.h"
#include "route/grid.h"
#include "route/route.h"

#include <stdio.h>

/* The host's copy of a table that a handle points at, if it is one of the rank's live ones.
 * `*status` becomes a failure if its memory is suspended. */
static const void *find_table(const weft_team *team, uint64_t id, const void *table, uint32_t parts,
                              weft_status *status)
{
    for (const wf_region *region = team->home->regions; region; region = region->next) {
        const wf_hold *hold = wf_live_hold(region, team->rank);
        const void *copy = hold && region->parts == parts
                               ? wf_copy_of_table(hold->tables, region->id, id, table)
                               : NULL;
        if (!copy)
            continue;
        if (*status == WEFT_OK)
            *status = wf_check_resident(hold);
        return copy;
    }
    return NULL;
}

/* A view that is not found becomes null, which the rules refuse. */
static void mirror_view(const weft_team *team, weft_view *view, weft_status *status)
{
    view->table = find_table(team, view->id, view->table, WF_PARTS, status);
    if (!view->table)
        view->id = 0;
}

/* 0 if that rank's copy is not mapped. */
static uint64_t address_of(weft_ref ref, int rank)
{
    uint64_t base = ((const wf_extent *)wf_extent_at(ref.view, rank))->base;
    return base ? base + ref.offset : 0;
}

/* Of a checked put or get. */
static bool is_direct(const wf_call *call)
{
    const wf_lane *lanes = (const wf_lane *)(wf_table(call->ch) + 1);
    return lanes[call->peer].cells && address_of(call->remote, call->peer);
}

/* `ends` gets the remote and the local address of a direct copy. */
static weft_status check_locked(const weft_team *team, wf_command *command, uint64_t ends[2])
{
    wf_call call = command->call;
    call.ch = wf_unchecked(call.ch);
    weft_status resident = WEFT_OK;
    call.ch.table = find_table(team, call.ch.id, call.ch.table, 1, &resident);
    if (!call.ch.table)
        return wf_fail(WEFT_INVALID, "the channel has been freed");
    mirror_view(team, &call.remote.view, &resident);
    mirror_view(team, &call.local.view, &resident);
    mirror_view(team, &call.signal.at.view, &resident);
    WF_TRY(resident);
    wf_verdict verdict = wf_check_any(&call);
    weft_report report = {.status = wf_status_of(verdict.rule),
                          .peer = call.peer,
                          .wanted = verdict.wanted,
                          .seen = verdict.limit};
    if (report.status != WEFT_OK) {
        wf_explain(team, &report, verdict.rule);
    } else if (wf_multicasts_data(call.op)) {
        command->mapped = ((const wf_view_table *)call.remote.view.table)->whole;
    } else if (wf_uses_window(call.op) && is_direct(&call) && !team->checker) {
        ends[0] = address_of(call.remote, call.peer);
        ends[1] = address_of(call.local, team->rank);
    }
    return report.status;
}

/* The rank's first failure says the most, also when this call only followed from it. */
weft_status wf_explain_failure(weft_team *team, weft_status status, weft_flags flags)
{
    if (status == WEFT_AGAIN)
        return wf_fail(status, "not there yet");
    /* Asking other hosts takes time, which a call with its own deadline does not have. */
    if (wf_first_failure(team, !(flags >> WF_DEADLINE_SHIFT), NULL) == WEFT_OK)
        return wf_fail(status, "%s", weft_status_name(status));
    return wf_fail(status, "%s; the rank's first failure was %s", weft_status_name(status),
                   weft_last_error());
}

static weft_status run(weft_when when, wf_command *command, uint64_t *result, const void *caller)
{
    const wf_call *call = &command->call;
    bool on_gpu = call->ch.id >> WF_ID_SIDE_SHIFT & 1;
    weft_team *team = wf_team_of(call->ch.id);
    if (!team || (wf_unchecked(call->ch).id & WF_ID_OWNER_MASK) != wf_team_id(team, on_gpu))
        return wf_fail(WEFT_INVALID, "the channel is null, or its rank has left the team");
    WF_TRY(wf_check_current(team));
    if (when.ordered && !on_gpu)
        return wf_fail(WEFT_INVALID, "a call in a stream needs handles for WEFT_SIDE_GPU");
    uint64_t ends[2] = {0, 0};
    pthread_rwlock_rdlock(&team->home->lock);
    weft_status status = check_locked(team, command, ends);
    pthread_rwlock_unlock(&team->home->lock);
    if (team->checker)
        command->call.site = wf_checker_site(team, caller);
    if (team->checker && status != WEFT_OK)
        wf_checker_refuse(team, call);
    WF_TRY(status);

    wf_answer answer = {0};
    bool get = call->op == WEFT_OP_GET;
    command->fetch = result != NULL;
    command->result = when.ordered ? result : NULL;
    if (on_gpu)
        WF_TRY(wf_launch_command(team, when, command, ends[get], ends[!get], &answer));
    else if (wf_is_multicast(call->op))
        answer.status = wf_execute_multicast(weft_thread(), command);
    else
        answer.status = wf_execute(weft_thread(), command, &answer.value);
    if (result && !when.ordered && (answer.status == WEFT_OK || wf_compares(call->op)))
        *result = answer.value;
    return answer.status == WEFT_OK
               ? WEFT_OK
               : wf_explain_failure(team, (weft_status)answer.status, call->flags);
}

static weft_status issue_for(const void *caller, weft_when when, wf_call call, void *data,
                             uint64_t *result)
{
    wf_command command = {.call = call, .data = data};
    weft_status status = run(when, &command, result, caller);
    if (status == WEFT_OK)
        return status;
    char name[32];
    snprintf(name, sizeof name, "host_%s", weft_op_name(call.op));
    return wf_finish(name, status);
}

/* The checker names the program's line. So what calls this must be inlined into a public call. */
#define issue(...) issue_for(__builtin_return_address(0), __VA_ARGS__)
#define INLINED static inline __attribute__((always_inline))

weft_status weft_host_put(weft_when when, weft_channel ch, int peer, weft_ref to, weft_ref from,
                          uint64_t bytes, weft_signal signal, weft_flags flags)
{
    wf_call call = wf_call_at(WEFT_OP_PUT, ch, peer, to, bytes, flags, NULL);
    call.local = from;
    call.signal = signal;
    return issue(when, call, NULL, NULL);
}

weft_status weft_host_get(weft_when when, weft_channel ch, int peer, weft_ref to, weft_ref from,
                          uint64_t bytes, weft_flags flags)
{
    wf_call call = wf_call_at(WEFT_OP_GET, ch, peer, from, bytes, flags, NULL);
    call.local = to;
    return issue(when, call, NULL, NULL);
}

weft_status weft_host_put_value(weft_when when, weft_channel ch, int peer, weft_ref to,
                                uint64_t value, uint32_t bytes, weft_signal signal,
                                weft_flags flags)
{
    wf_call call = wf_call_at(WEFT_OP_PUT_VALUE, ch, peer, to, bytes, flags, NULL);
    call.value = value;
    call.signal = signal;
    return issue(when, call, NULL, NULL);
}

weft_status weft_host_get_value(weft_when when, weft_channel ch, int peer, weft_ref from,
                                uint32_t bytes, uint64_t *value, weft_flags flags)
{
    return issue(when, wf_call_at(WEFT_OP_GET_VALUE, ch, peer, from, bytes, flags, NULL), NULL,
                 value);
}

weft_status weft_host_notify(weft_when when, weft_channel ch, int peer, weft_signal signal,
                             weft_flags flags)
{
    wf_call call = wf_call_of(WEFT_OP_NOTIFY, ch, peer, flags, NULL);
    call.signal = signal;
    return issue(when, call, NULL, NULL);
}

INLINED weft_status update(weft_when when, wf_call call, uint32_t op, uint64_t expected,
                           uint64_t value, uint64_t *old)
{
    call.detail = op;
    call.expected = expected;
    call.value = value;
    return issue(when, call, NULL, old);
}

weft_status weft_host_atomic(weft_when when, weft_channel ch, int peer, weft_ref word,
                             uint32_t bytes, weft_atomic op, uint64_t value, uint64_t *old,
                             weft_flags flags)
{
    return update(when, wf_call_at(WEFT_OP_ATOMIC, ch, peer, word, bytes, flags, NULL),
                  wf_atomic_code(op), 0, value, old);
}

weft_status weft_host_compare_swap(weft_when when, weft_channel ch, int peer, weft_ref word,
                                   uint32_t bytes, uint64_t expected, uint64_t value, uint64_t *old,
                                   weft_flags flags)
{
    return update(when, wf_call_at(WEFT_OP_ATOMIC, ch, peer, word, bytes, flags, NULL),
                  WF_COMPARE_SWAP, expected, value, old);
}

weft_status weft_host_packet_put(weft_when when, weft_channel ch, int peer, weft_ref to,
                                 const void *data, uint64_t bytes, uint32_t epoch, weft_flags flags)
{
    return issue(when,
                 wf_packet_call(WEFT_OP_PACKET_PUT, ch, peer, to, data, bytes, epoch, flags, NULL),
                 (void *)data, NULL);
}

weft_status weft_host_packet_wait(weft_when when, weft_channel ch, int peer, void *data,
                                  weft_ref at, uint64_t bytes, uint32_t epoch, weft_flags flags)
{
    return issue(when,
                 wf_packet_call(WEFT_OP_PACKET_WAIT, ch, peer, at, data, bytes, epoch, flags, NULL),
                 data, NULL);
}

INLINED weft_status multicast(weft_op kind, weft_when when, weft_channel ch, weft_ref ref,
                              const void *data, uint64_t count, uint32_t type, uint32_t op,
                              weft_signal signal, weft_flags flags)
{
    return issue(when,
                 wf_multicast_call(kind, ch, ref, data, wf_bytes_of(count, type), type, op, signal,
                                   flags, NULL),
                 (void *)data, NULL);
}

weft_status weft_host_multicast_store(weft_when when, weft_channel ch, weft_ref to,
                                      const void *data, uint64_t bytes, weft_signal signal,
                                      weft_flags flags)
{
    return multicast(WEFT_OP_MULTICAST_STORE, when, ch, to, data, bytes, WF_RAW, WEFT_SUM, signal,
                     flags);
}

weft_status weft_host_multicast_reduce(weft_when when, weft_channel ch, weft_ref to,
                                       const void *data, uint64_t count, weft_type type,
                                       weft_reduction op, weft_signal signal, weft_flags flags)
{
    return multicast(WEFT_OP_MULTICAST_REDUCE, when, ch, to, data, count, type, op, signal, flags);
}

weft_status weft_host_multicast_load_reduce(weft_when when, weft_channel ch, void *data,
                                            weft_ref from, uint64_t count, weft_type type,
                                            weft_reduction op, weft_flags flags)
{
    return multicast(WEFT_OP_MULTICAST_LOAD_REDUCE, when, ch, from, data, count, type, op,
                     weft_no_signal(), flags);
}

weft_status weft_host_multicast_notify(weft_when when, weft_channel ch, weft_signal signal,
                                       weft_flags flags)
{
    return multicast(WEFT_OP_MULTICAST_NOTIFY, when, ch, wf_nowhere(0), NULL, 0, WF_RAW, WEFT_SUM,
                     signal, flags);
}

/* For the calls that name a slot: a signal, a counter or a barrier. */
INLINED weft_status on_slot(weft_when when, wf_call call, uint32_t slot, weft_compare compare,
                            uint64_t value, uint64_t *seen)
{
    call.slot = slot;
    call.detail = (uint32_t)compare;
    call.value = value;
    return issue(when, call, NULL, seen);
}

static wf_call own_call(weft_op op, weft_channel ch, weft_flags flags)
{
    return wf_call_of(op, ch, weft_rank(ch), flags, NULL);
}

weft_status weft_host_wait(weft_when when, weft_channel ch, int peer, uint32_t slot,
                           weft_compare compare, uint64_t value, uint64_t *seen, weft_flags flags)
{
    return on_slot(when, wf_call_of(WEFT_OP_WAIT, ch, peer, flags, NULL), slot, compare, value,
                   seen);
}

weft_status weft_host_wait_word(weft_when when, weft_channel ch, int peer, weft_ref word,
                                weft_compare compare, uint64_t value, uint64_t *seen,
                                weft_flags flags)
{
    return on_slot(when, wf_call_at(WEFT_OP_WAIT_WORD, ch, peer, word, 0, flags, NULL), 0, compare,
                   value, seen);
}

weft_status weft_host_wait_counter(weft_when when, weft_channel ch, uint32_t counter,
                                   weft_compare compare, uint64_t value, uint64_t *seen,
                                   weft_flags flags)
{
    return on_slot(when, own_call(WEFT_OP_WAIT_COUNTER, ch, flags), counter, compare, value, seen);
}

weft_status weft_host_signal_reset(weft_when when, weft_channel ch, uint32_t slot, uint64_t value,
                                   weft_flags flags)
{
    return on_slot(when, own_call(WEFT_OP_SIGNAL_RESET, ch, flags), slot, WEFT_EQ, value, NULL);
}

weft_status weft_host_counter_reset(weft_when when, weft_channel ch, uint32_t counter,
                                    uint64_t value, weft_flags flags)
{
    return on_slot(when, own_call(WEFT_OP_COUNTER_RESET, ch, flags), counter, WEFT_EQ, value, NULL);
}

weft_status weft_host_flush(weft_when when, weft_channel ch, weft_flags flags)
{
    return issue(when, own_call(WEFT_OP_FLUSH, ch, flags), NULL, NULL);
}

weft_status weft_host_quiet(weft_when when, weft_channel ch, weft_flags flags)
{
    return issue(when, own_call(WEFT_OP_QUIET, ch, flags), NULL, NULL);
}

weft_status weft_host_fence(weft_when when, weft_channel ch, int peer, weft_flags flags)
{
    return issue(when, wf_call_of(WEFT_OP_FENCE, ch, peer, flags, NULL), NULL, NULL);
}

weft_status weft_host_sync(weft_when when, weft_channel ch, uint32_t index, weft_flags flags)
{
    return on_slot(when, own_call(WEFT_OP_SYNC, ch, flags), index, WEFT_EQ, 0, NULL);
}

weft_status weft_host_barrier(weft_when when, weft_channel ch, uint32_t index, weft_flags flags)
{
    return on_slot(when, own_call(WEFT_OP_BARRIER, ch, flags), index, WEFT_EQ, 0, NULL);
}
