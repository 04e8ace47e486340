/* Abort, and the host's reading of what operations have recorded. */
#include "base/settings.h"
#include "team/mirror.h"
#include "team/team.h"

#include <stdio.h>
#include <string.h>
#include <weft/kernel/call.h>

typedef unsigned long long number;

static void explain_rule(const weft_report *report, wf_rule rule, char *text, size_t room)
{
    number wanted = report->wanted, limit = report->seen;
    static const char *const fixed[] = {
        [WF_RULE_VIEW] =
            "a view is null or freed, or belongs to another team, rank or side than the channel",
        [WF_RULE_ENUM] = "the comparison, atomic or signal is not one that Weft defines",
        [WF_RULE_EPOCH] = "a packet's epoch cannot be 0, which fresh memory holds",
        [WF_RULE_POINTER] = "the data is null",
        [WF_RULE_DECLINED] = "the channel's requirements declined window signals",
        [WF_RULE_AGENT] = ("the team's GPUs are not known to be atomic with each other; make them "
                           "all visible, or use pinned memory, channel signals or "
                           "WEFT_SINGLE_WRITER")};
    static const char *const counted[] = {
        [WF_RULE_SIGNAL] = "signal", [WF_RULE_COUNTER] = "counter", [WF_RULE_BARRIER] = "barrier"};
    switch (rule) {
    case WF_RULE_FLAGS:
        snprintf(text, room, "the flags 0x%llx have bits that Weft does not define", wanted);
        break;
    case WF_RULE_RANK:
        snprintf(text, room, "rank %d is outside a team of %llu", report->peer, limit);
        break;
    case WF_RULE_WINDOW:
        snprintf(text, room, "the access ends at byte %llu of a window of %llu", wanted, limit);
        break;
    case WF_RULE_ALIGNMENT:
        snprintf(text, room, "offset %llu, and every rank's base, must be multiples of %llu",
                 wanted, limit);
        break;
    case WF_RULE_SIGNAL:
    case WF_RULE_COUNTER:
    case WF_RULE_BARRIER:
        snprintf(text, room, "there is no %s %llu; the channel's requirements asked for %llu",
                 counted[rule], wanted, limit);
        break;
    case WF_RULE_REDUCTION:
        snprintf(text, room,
                 "weft_type %llu has no weft_reduction %llu; integers have all six, and floats "
                 "sum, min and max",
                 wanted, limit);
        break;
    case WF_RULE_ELEMENT:
        snprintf(text, room, "the data must be aligned to its elements, of %llu bytes", limit);
        break;
    case WF_RULE_WIDTH:
        snprintf(text, room, "a value has 1 to 8 bytes, and an atomic 4 or 8, not %llu", wanted);
        break;
    default:
        snprintf(text, room, "%s",
                 rule <= WF_RULE_AGENT && fixed[rule] ? fixed[rule] : "bad argument");
    }
}

static void explain_wait(const weft_report *report, char *text, size_t room)
{
    char from[24] = "any rank", slot[32] = "";
    if (report->op == WEFT_OP_QUEUE)
        snprintf(from, sizeof from, "the queue");
    else if (report->peer != WEFT_ANY)
        snprintf(from, sizeof from, "rank %d", report->peer);
    if (report->op == WEFT_OP_WAIT || report->op == WEFT_OP_WAIT_COUNTER ||
        report->op == WEFT_OP_SYNC || report->op == WEFT_OP_BARRIER)
        snprintf(slot, sizeof slot, ", slot %u", report->slot);
    snprintf(text, room, "%s while waiting for %s (channel %u%s): wanted %llu, saw %llu",
             weft_status_name(report->status), from, report->channel, slot, (number)report->wanted,
             (number)(report->op == WEFT_OP_PACKET_WAIT ? report->seen >> 32 : report->seen));
}

void wf_explain(const weft_team *team, const weft_report *report, uint32_t rule)
{
    char text[WF_MESSAGE_BYTES];
    if (rule != WF_RULE_NONE)
        explain_rule(report, (wf_rule)rule, text, sizeof text);
    else
        explain_wait(report, text, sizeof text);
    if (report->status == WEFT_ABORTED && wf_check_aborted(team) != WEFT_OK)
        wf_say("%s; %s", weft_last_error(), text);
    else if (report->status == WEFT_PEER_LOST && team->first_lost == report->peer + 1 &&
             report->peer >= 0)
        wf_say("%s", team->loss);
    else
        wf_say("%s", text);
}

static uint64_t latch_of(const weft_team *team, int peer)
{
    return (uint64_t)(wf_state_of(team->home, team->rank) + 1) + 4 * ((uint64_t)peer + 1);
}

bool wf_loss_is_latched(const weft_team *team, int peer)
{
    return wf_acquire_small(latch_of(team, peer), 4) == WEFT_PEER_LOST;
}

void wf_latch_loss(const weft_team *team, int peer)
{
    wf_state *state = wf_state_of(team->home, team->rank);
    wf_store_small(latch_of(team, peer), 4, WEFT_PEER_LOST);
    /* Pairs with the acquire in wf_look_out. */
    wf_release((uint64_t)&state->troubled, 1);
}

void wf_note_loss(weft_team *team, int peer, const char *reason)
{
    wf_log(WF_LOG_INFO, "rank %d: %s", team->rank, reason);
    if (!team->first_lost) {
        snprintf(team->loss, sizeof team->loss, "%s", reason);
        team->first_lost = peer + 1;
    }
    wf_latch_loss(team, peer);
}

/* Reads a record that may be changing. False if it shows nothing. */
static bool read_record(const wf_record *shared, bool on_gpu, weft_report *report, uint32_t *rule)
{
    uint64_t words[sizeof(wf_record) / 8];
    for (size_t i = 0; i < sizeof words / 8; i++)
        words[i] = wf_acquire((uint64_t)shared + 8 * i);
    wf_record record;
    memcpy(&record, words, sizeof record);
    if (record.version % WF_RECORD_STEP != WF_RECORD_SHOWN ||
        wf_acquire((uint64_t)&shared->version) != record.version)
        return false;
    *report = (weft_report){.status = (weft_status)(record.where & 0xff),
                            .op = wf_what_op(record.what),
                            .peer = wf_what_peer(record.what),
                            .channel = (uint32_t)record.where >> 8,
                            .block = (uint32_t)(record.where >> 32),
                            .on_gpu = on_gpu,
                            .wanted = record.wanted,
                            .seen = record.seen};
    memcpy(report->site, record.site, sizeof report->site - 1);
    bool refused = report->status >= WEFT_INVALID;
    *rule = refused ? wf_what_slot(record.what) : WF_RULE_NONE;
    report->slot = refused ? 0 : wf_what_slot(record.what);
    return true;
}

weft_status wf_first_failure(const weft_team *team, weft_report *out)
{
    WF_TRY(wf_need(team, "the team"));
    const wf_state *state = wf_state_of(team->home, team->rank);
    weft_report report = {0};
    uint32_t rule;
    if (read_record(&state->failure[1], true, &report, &rule) ||
        read_record(&state->failure[0], false, &report, &rule)) {
        wf_explain(team, &report, rule);
        char block[24] = "";
        if (report.on_gpu)
            snprintf(block, sizeof block, ", block %u", report.block);
        wf_say("%s on rank %d%s%s%s: %s", weft_op_name(report.op), team->rank, block,
               report.site[0] ? ", at " : "", report.site, weft_last_error());
    } else {
        report.status = wf_check_aborted(team);
    }
    if (out)
        WF_TRY(wf_struct_out("weft_report", out, &report, sizeof report));
    return report.status;
}

weft_status weft_team_status(weft_team *team, weft_report *report)
{
    return wf_finish("team_status", wf_first_failure(team, report));
}

weft_status weft_team_clear(weft_team *team)
{
    if (!team)
        return wf_finish("team_clear", wf_need(team, "the team"));
    wf_state *state = wf_state_of(team->home, team->rank);
    wf_store((uint64_t)&state->troubled, 0);
    for (int latch = 0; latch < team->size + 2; latch++)
        wf_store_small((uint64_t)(state + 1) + 4 * (uint64_t)latch, 4, WEFT_OK);
    for (int side = 0; side < 2; side++) {
        uint64_t at = (uint64_t)&state->failure[side].version, version = wf_acquire(at);
        if (version % WF_RECORD_STEP == WF_RECORD_SHOWN)
            wf_release(at, version + WF_RECORD_STEP - WF_RECORD_SHOWN);
    }
    return wf_finish("team_clear", wf_check_aborted(team));
}

static weft_status find_wait(const weft_team *team, int rank, int index, weft_report *out)
{
    WF_TRY(wf_need(team, "the team"));
    WF_TRY(wf_check_rank(team, rank));
    if (team->hosts > 1 && !wf_is_local(team, rank))
        return wf_fail(
            WEFT_UNSUPPORTED,
            "in a team that spans hosts, a process sees the waits of its own ranks only");
    const wf_state *state = wf_state_of(team->home, rank);
    int found = 0;
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < WF_WAIT_RECORDS; i++) {
            weft_report report;
            uint32_t rule;
            if (read_record(&state->waits[side][i], side, &report, &rule) && found++ == index)
                return wf_struct_out("weft_report", out, &report, sizeof report);
        }
    return wf_fail(WEFT_AGAIN, "rank %d shows %d waits", rank, found);
}

weft_status weft_team_waiting(weft_team *team, int rank, int index, weft_report *report)
{
    return wf_finish("team_waiting", find_wait(team, rank, index, report));
}

weft_status weft_team_abort(weft_team *team, const char *reason)
{
    if (!team)
        return wf_finish("team_abort", wf_need(team, "the team"));
    wf_abort_board(team->home->board, team->rank, reason ? reason : "no reason given");
    wf_tell_abort(team->home);
    return WEFT_OK;
}
