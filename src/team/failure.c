/* Abort, and the host's reading of what operations have recorded. */
#include "base/rules.h"
#include "base/sized.h"
#include "base/words.h"
#include "team/account.h"
#include "team/health.h"
#include "team/mirror.h"
#include "team/team.h"
#include "team/tracing.h"

#include <stdio.h>
#include <string.h>
#include <weft/kernel/call.h>

typedef unsigned long long number;

void wf_describe_wait(const weft_report *report, char *text, size_t room)
{
    char from[24] = "any rank", slot[32] = "";
    const char *kind = report->op == WEFT_OP_WAIT           ? "signal"
                       : report->op == WEFT_OP_WAIT_COUNTER ? "counter"
                       : wf_meets(report->op)               ? "index"
                                                            : NULL;
    if (report->op == WEFT_OP_QUEUE)
        snprintf(from, sizeof from, "the queue");
    else if (report->peer != WEFT_ANY)
        snprintf(from, sizeof from, "rank %d", report->peer);
    if (kind)
        snprintf(slot, sizeof slot, ", %s %u", kind, report->slot);
    snprintf(text, room, "%s (channel %u%s): wanted %llu, saw %llu", from, report->channel, slot,
             (number)report->wanted,
             (number)(report->op == WEFT_OP_PACKET_WAIT ? report->seen >> 32 : report->seen));
}

void wf_explain(const weft_team *team, const weft_report *report, uint32_t rule)
{
    char text[WF_MESSAGE_BYTES];
    if (rule != WF_RULE_NONE) {
        wf_say_rule(report, rule);
        return;
    }
    int peer = report->peer;
    bool lost = report->status == WEFT_PEER_LOST && peer >= 0 && peer < team->size;
    weft_health health = lost ? wf_health_on(team->home, peer) : WEFT_ALIVE;
    wf_describe_wait(report, text, sizeof text);
    if (health == WEFT_LEFT)
        wf_tell_launcher(team->home, peer);
    if (report->status == WEFT_ABORTED && wf_check_aborted(team) != WEFT_OK)
        wf_say("%s; aborted while waiting for %s", weft_last_error(), text);
    else if (health != WEFT_ALIVE)
        wf_say("rank %d %s; peer lost while waiting for %s", peer,
               wf_health_text(team->home, peer, health), text);
    else if (lost && team->first_lost == peer + 1)
        wf_say("%s", team->loss);
    else
        wf_say("%s while waiting for %s", weft_status_name(report->status), text);
}

void wf_note_loss(weft_team *team, int peer, const char *reason)
{
    wf_log(WF_LOG_INFO, "rank %d: %s", team->rank, reason);
    /* The engine and the mlx5 route's warden may both have one. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!team->first_lost) {
        snprintf(team->loss, sizeof team->loss, "%s", reason);
        team->first_lost = peer + 1;
    }
    pthread_mutex_unlock(&lock);
    wf_latch_loss(team, peer);
}

bool wf_has_heard_of_loss(const weft_team *team)
{
    bool heard = team->heard_of_loss;
    for (wf_witness witness = 0; witness < WF_WITNESSES; witness++) {
        weft_report report;
        uint32_t rule;
        heard |= wf_read_failure(team->home, team->rank, witness, &report, &rule) &&
                 report.status == WEFT_PEER_LOST;
    }
    return heard;
}

weft_status wf_first_failure(const weft_team *team, bool with_waits, weft_report *out)
{
    WF_TRY(wf_need(team, "the team"));
    weft_report report = {0};
    uint32_t rule;
    bool found = false;
    for (wf_witness witness = 0; witness < WF_WITNESSES; witness++)
        found |= wf_read_failure(team->home, team->rank, witness, &report, &rule);
    if (found) {
        wf_explain(team, &report, rule);
        char block[24] = "", place[sizeof report.site];
        const char *name = wf_cut_name(memcpy(place, report.site, sizeof place), report.op);
        if (report.on_gpu)
            snprintf(block, sizeof block, ", block %u", report.block);
        wf_say("%s on rank %d%s%s%s: %s", name, team->rank, block, *place ? ", at " : "", place,
               weft_last_error());
        if (with_waits && report.status == WEFT_TIMEOUT)
            wf_say_waits(team);
    } else {
        report.status = wf_check_aborted(team);
    }
    if (report.status != WEFT_OK && team->glossary) {
        char text[WF_SAID_BYTES];
        wf_reword(team->glossary, weft_last_error(), text, sizeof text);
        wf_say("%s", text);
    }
    if (out)
        WF_TRY(wf_struct_out("weft_report", out, &report, sizeof report));
    return report.status;
}

bool wf_wait_has_failed(const weft_team *team)
{
    weft_report report;
    uint32_t rule;
    for (wf_witness witness = 0; witness < WF_WITNESSES; witness++)
        if (wf_read_failure(team->home, team->rank, witness, &report, &rule) &&
            rule == WF_RULE_NONE)
            return true;
    return false;
}

weft_status(weft_team_status)(weft_team *team, weft_report *report)
{
    return wf_finish("team_status", wf_first_failure(team, true, report));
}

void wf_forget_failures(weft_team *team)
{
    /* First, so that a loss that is latched meanwhile keeps its mark. */
    __atomic_store_n(&wf_state_of(team->home, team->rank)->troubled, 0, __ATOMIC_SEQ_CST);
    for (int peer = WEFT_ANY; peer <= team->size; peer++) {
        uint32_t *latch = (uint32_t *)wf_latch_at(team->home, team->rank, peer);
        uint32_t status = __atomic_load_n(latch, __ATOMIC_SEQ_CST);
        if (status == WEFT_PEER_LOST)
            wf_latch_loss(team, peer);
        else
            __atomic_compare_exchange_n(latch, &status, WEFT_OK, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST);
    }
    /* A wait that timed out just as its rank was lost has overwritten that. */
    wf_take_tidings(team);
    for (wf_witness witness = 0; witness < WF_WITNESSES; witness++) {
        uint64_t at = (uint64_t)&wf_failure_of(team->home, team->rank, witness)->version;
        uint64_t version = wf_acquire(at);
        if (version % WF_RECORD_STEP == WF_RECORD_SHOWN)
            wf_release(at, version + WF_RECORD_STEP - WF_RECORD_SHOWN);
    }
}

static weft_status find_wait(const weft_team *team, int rank, int index, weft_report *out)
{
    WF_TRY(wf_need(team, "the team"));
    WF_TRY(wf_check_rank(team, rank));
    wf_account account = {0};
    wf_gather_accounts(team->home, rank, 1, index < 0 ? INT32_MAX : index, &account);
    weft_health health = wf_health_on(team->home, rank);
    /* The records of the dead stay as they were. */
    if (health == WEFT_DEAD || (!account.known && health != WEFT_ALIVE))
        return wf_fail(health == WEFT_LEFT ? WEFT_AGAIN : WEFT_PEER_LOST, "rank %d %s", rank,
                       wf_health_text(team->home, rank, health));
    if (!account.known)
        return wf_fail(WEFT_TIMEOUT, "rank %d does not answer", rank);
    if (!account.reports[0].struct_size)
        return wf_fail(WEFT_AGAIN, "rank %d shows %u waits", rank, account.waits);
    return wf_struct_out("weft_report", out, account.reports, sizeof *account.reports);
}

weft_status(weft_team_waiting)(weft_team *team, int rank, int index, weft_report *report)
{
    return wf_finish("team_waiting", find_wait(team, rank, index, report));
}

weft_status weft_team_abort(weft_team *team, const char *reason)
{
    if (!team)
        return wf_finish("team_abort", wf_need(team, "the team"));
    team->aborters++;
    wf_abort_board(team->home->board, team->rank, reason ? reason : "no reason given");
    wf_tell_abort(team->home);
    team->aborters--;
    return WEFT_OK;
}

const char *weft_team_abort_reason(const weft_team *team)
{
    return team && team->home->board->aborted ? team->home->board->reason : NULL;
}

weft_status weft_team_set_glossary(weft_team *team, const weft_term *terms)
{
    weft_status status = wf_need(team, "the team");
    for (const weft_term *term = terms; status == WEFT_OK && term && term->ours; term++)
        if (!*term->ours || !term->yours)
            status = wf_fail(WEFT_INVALID, "term %td has an empty `ours` or a null `yours`",
                             term - terms);
    if (status == WEFT_OK) {
        team->glossary = terms;
        wf_trace_reword(team);
    }
    return wf_finish("team_set_glossary", status);
}
