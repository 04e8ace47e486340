/* CPU threads' calls. The caller runs the checker itself, and sleeps at its gate. */
#include "check/inside.h"

#include <unistd.h>

#define LOOK_EVERY (100 * WF_MILLISECOND)

/* Gives up the lock meanwhile, and has it again unless this fails. */
static weft_status await_release(wf_checker *checker, wf_waiter *waiter)
{
    checker->thread = waiter->thread;
    wf_player_of(checker, checker->rank)->elsewhere = false;
    if (waiter->released)
        return WEFT_OK;
    waiter->sleeps = true;
    checker->sleepers++;
    wf_ledger_unlock(checker);
    wf_be_elsewhere(checker, true);
    /* The clerks keep the deadline. A lock that is lost shows only to one who asks for it. */
    while (!waiter->released) {
        wf_futex_wait(&waiter->released, false, LOOK_EVERY);
        if (waiter->released || wf_ledger_lock(checker) != WEFT_OK)
            break;
        wf_ledger_unlock(checker);
    }
    wf_be_elsewhere(checker, false);
    checker->sleepers--;
    return wf_ledger_lock(checker);
}

void wf_case_site(wf_checker *checker, wf_case *it, const char *text)
{
    it->deed.by_host = (uint64_t)it->call.site < WF_SITE_NUMBERS;
    it->deed.site =
        it->deed.by_host ? (uint32_t)(uint64_t)it->call.site : wf_site_number(checker, text);
}

static weft_status hear(wf_checker *checker, wf_case it, uint64_t *value)
{
    WF_TRY(wf_ledger_lock(checker));
    wf_case_site(checker, &it, it.call.site);
    wf_case_open(checker, &it);
    if (it.waiter) {
        WF_TRY(await_release(checker, it.waiter));
        wf_case_close(checker, &it);
    }
    wf_ledger_unlock(checker);
    *value = it.result.value;
    WF_TRY(wf_ledger_status(checker));
    return it.result.status;
}

static weft_status consult(void *context, const void *call, uint32_t stage, uint64_t *value)
{
    wf_case it = {.call = *(const wf_call *)call, .stage = stage, .since = wf_clock()};
    return hear(((const weft_team *)context)->checker, it, value);
}

weft_status wf_checker_await(weft_team *team, const void *call, const weft_condition *condition)
{
    wf_case it = {.call = *(const wf_call *)call, .condition = condition, .since = wf_clock()};
    uint64_t seen;
    weft_status status;
    while ((uint32_t)(status = hear(team->checker, it, &seen)) == WF_COME_AGAIN) {
        if (it.call.flags & WEFT_TRY)
            return WEFT_AGAIN;
        it.again = true;
    }
    return status;
}

void wf_checker_fill(const weft_team *team, wf_channel_table *table)
{
    table->consult = consult;
    wf_desks_fill(team->checker, table);
}

void wf_checker_pause(weft_team *team)
{
    wf_checker *checker = team->checker;
    if (!checker || wf_ledger_lock(checker) != WEFT_OK)
        return;
    wf_waiter draft = {.deed = {.op = WEFT_OP_QUEUE, .rank = checker->rank},
                       .thread = gettid(),
                       .peer = checker->rank,
                       .since = wf_clock()};
    wf_lay_ghosts(checker, true);
    wf_note_suspects(checker, true);
    wf_spread_news(checker, &draft.deed, false, UINT64_MAX, UINT64_MAX);
    wf_waiter *waiter = wf_waiter_add(checker, &draft);
    if (waiter && await_release(checker, waiter) != WEFT_OK)
        return;
    if (waiter)
        wf_ledger_give(checker, waiter, sizeof *waiter);
    wf_lay_ghosts(checker, false);
    wf_note_suspects(checker, false);
    wf_ledger_unlock(checker);
}

const char *wf_checker_site(weft_team *team, const void *caller)
{
    static _Thread_local struct {
        const void *caller;
        char place[WF_PLACE_BYTES];
    } recent[8];
    size_t index = wf_mix((uint64_t)caller, 0) % 8;
    if (recent[index].caller != caller)
        wf_name_code(caller, recent[index].place);
    recent[index].caller = caller;
    if (wf_ledger_lock(team->checker) != WEFT_OK)
        return NULL;
    uint64_t number = wf_site_number(team->checker, recent[index].place);
    wf_ledger_unlock(team->checker);
    return (const char *)number;
}

void wf_checker_refuse(weft_team *team, const void *call)
{
    wf_case it = {.call = *(const wf_call *)call};
    if (wf_ledger_lock(team->checker) != WEFT_OK)
        return;
    wf_case_site(team->checker, &it, NULL);
    wf_case_admit(team->checker, &it);
    wf_ledger_unlock(team->checker);
}

weft_status wf_checker_signal(weft_team *team, uint64_t set, uint32_t index, uint32_t slot,
                              bool write, uint64_t *value)
{
    wf_checker *checker = team->checker;
    WF_TRY(wf_ledger_lock(checker));
    const wf_handles *handles = wf_handles_of(checker, set);
    wf_cell *cell = handles ? wf_cell_of(checker, handles, checker->rank, index, slot) : NULL;
    wf_deed deed = {
        .op = WEFT_OP_SIGNAL_RESET, .rank = checker->rank, .channel = index, .set = set};
    if (cell && write) {
        wf_set_signal(checker, &deed, slot, cell, *value);
    } else if (cell) {
        wf_answer_poll(checker,
                       &(wf_waiter){.kind = WF_FOR_CELL, .cell = wf_byte_of(checker, cell)});
        wf_lay_ghosts(checker, false);
        *value = cell->value;
    }
    checker->ledger->events += write;
    wf_ledger_unlock(checker);
    return cell ? wf_ledger_status(checker)
                : wf_fail(WEFT_INVALID, "the set of channels has been freed");
}
