#include "team/account.h"

#include "team/mirror.h"
#include "team/verdict.h"

#include <stdlib.h>
#include <string.h>
#include <weft/kernel/call.h>

#define PATIENCE (500 * WF_MILLISECOND)
#define LOOK_EVERY (10 * WF_MILLISECOND)

_Static_assert(sizeof(((wf_account *)0)->reports) <= WF_MESSAGE_BYTES, "news holds an account");

struct wf_hearsay {
    pthread_mutex_t asking; /* one question at a time */
    pthread_mutex_t lock;   /* for the rest */
    uint32_t question;
    _Atomic uint32_t bell;
    struct {
        uint32_t question; /* 0 for last words */
        wf_account account;
    } ranks[];
};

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
    *report = (weft_report){.struct_size = sizeof *report,
                            .status = (weft_status)(record.where & 0xff),
                            .op = wf_what_op(record.what),
                            .peer = wf_what_peer(record.what),
                            .channel = (uint32_t)record.where >> 8,
                            .block = (uint32_t)(record.where >> 32),
                            .on_gpu = on_gpu,
                            .wanted = record.wanted,
                            .seen = record.seen};
    memcpy(report->site, record.site, sizeof report->site - 1);
    bool refused = report->status >= WEFT_INVALID || report->op == WEFT_OP_COLLECTIVE;
    *rule = refused ? wf_what_slot(record.what) : WF_RULE_NONE;
    report->slot = refused ? 0 : wf_what_slot(record.what);
    return true;
}

bool wf_read_failure(const wf_home *home, int rank, wf_witness witness, weft_report *report,
                     uint32_t *rule)
{
    return read_record(wf_failure_of(home, rank, witness), witness != WF_CPU, report, rule);
}

static void summarise(wf_account *account, const weft_report *report)
{
    for (weft_report *at = account->reports; at < account->reports + WF_ACCOUNT_REPORTS; at++) {
        if (!at->struct_size)
            *at = *report;
        if (at->peer == report->peer && at->status == report->status)
            return;
    }
}

static void read_account(const wf_home *home, int rank, int index, wf_account *account)
{
    const wf_state *state = wf_state_of(home, rank);
    weft_report report;
    uint32_t rule;
    account->known = true;
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < WF_WAIT_RECORDS; i++) {
            if (!read_record(&state->waits[side][i], side, &report, &rule))
                continue;
            if (index == WF_SUMMARY || (uint32_t)index == account->waits)
                summarise(account, &report);
            account->waits++;
        }
    /* After the waits, one of which may be turning into this. */
    for (wf_witness witness = 0; index == WF_SUMMARY && witness < WF_WITNESSES; witness++)
        if (wf_read_failure(home, rank, witness, &report, &rule) && report.status == WEFT_TIMEOUT)
            summarise(account, &report);
    uint64_t verdict = home->board->verdict;
    uint32_t open = wf_verdict_round(verdict) + (wf_verdict_status(verdict) == WEFT_OK);
    const wf_ballot *ballot = wf_ballot_of(home, rank, open);
    if (ballot->round == open &&
        (wf_verdict_status(verdict) == WEFT_OK || wf_verdict_status(verdict) == WEFT_TIMEOUT))
        memcpy(account->step, ballot->step, sizeof account->step - 1);
}

wf_hearsay *wf_hearsay_new(int size)
{
    /* Its pages are touched only once there is trouble. */
    wf_hearsay *hearsay = calloc(1, sizeof *hearsay + (size_t)size * sizeof *hearsay->ranks);
    if (hearsay) {
        pthread_mutex_init(&hearsay->asking, NULL);
        pthread_mutex_init(&hearsay->lock, NULL);
    }
    return hearsay;
}

void wf_hearsay_free(wf_hearsay *hearsay)
{
    if (!hearsay)
        return;
    pthread_mutex_destroy(&hearsay->asking);
    pthread_mutex_destroy(&hearsay->lock);
    free(hearsay);
}

bool wf_account_news(const wf_home *home, int rank, const wf_news *question, wf_news *news)
{
    wf_account account = {0};
    read_account(home, rank, question ? (int)question->value : WF_SUMMARY, &account);
    *news = (wf_news){.about = WF_NEWS_ACCOUNT,
                      .rank = rank,
                      .number = question ? question->number : 0,
                      .value = account.waits};
    memcpy(news->step, account.step, sizeof news->step);
    memcpy(news->text, account.reports, sizeof account.reports);
    return account.step[0] || account.reports[0].struct_size;
}

void wf_account_hear(const wf_home *home, const wf_news *news)
{
    wf_hearsay *hearsay = home->hearsay;
    wf_account account = {.known = true, .waits = (uint32_t)news->value};
    memcpy(account.step, news->step, sizeof account.step - 1);
    memcpy(account.reports, news->text, sizeof account.reports);
    for (int i = 0; i < WF_ACCOUNT_REPORTS; i++)
        account.reports[i].site[sizeof account.reports[i].site - 1] = 0;
    pthread_mutex_lock(&hearsay->lock);
    hearsay->ranks[news->rank].question = news->number;
    hearsay->ranks[news->rank].account = account;
    pthread_mutex_unlock(&hearsay->lock);
    if (news->number)
        wf_futex_ring(&hearsay->bell);
}

static void await_account(const wf_home *home, int rank, int index, uint64_t deadline,
                          wf_account *account)
{
    wf_hearsay *hearsay = home->hearsay;
    for (;;) {
        uint32_t bell = hearsay->bell;
        bool last = wf_is_gone(home, rank, false) || wf_clock() >= deadline;
        pthread_mutex_lock(&hearsay->lock);
        uint32_t question = hearsay->ranks[rank].question;
        if (question == hearsay->question || (!question && index == WF_SUMMARY))
            *account = hearsay->ranks[rank].account;
        pthread_mutex_unlock(&hearsay->lock);
        if (account->known || last)
            return;
        wf_futex_wait(&hearsay->bell, bell, LOOK_EVERY);
    }
}

void wf_gather_accounts(const wf_home *home, int first, int count, int index, wf_account *accounts)
{
    wf_hearsay *hearsay = home->hearsay;
    bool asks = false;
    for (int i = 0; i < count; i++)
        if (home->spans_hosts && !wf_same_process(home, first + i, home->rank))
            asks = hearsay != NULL;
        else
            read_account(home, first + i, index, &accounts[i]);
    if (!asks)
        return;
    pthread_mutex_lock(&hearsay->asking);
    pthread_mutex_lock(&hearsay->lock);
    uint32_t question = hearsay->question = hearsay->question % UINT32_MAX + 1;
    pthread_mutex_unlock(&hearsay->lock);
    wf_tell_question(home, count == 1 ? first : WEFT_ANY, question, index);
    uint64_t deadline = wf_clock() + PATIENCE;
    for (int i = 0; i < count; i++)
        if (!accounts[i].known)
            await_account(home, first + i, index, deadline, &accounts[i]);
    pthread_mutex_unlock(&hearsay->asking);
}
