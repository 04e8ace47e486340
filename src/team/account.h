/* What a rank is doing, as far as the library knows. A process reads that off its board, and asks
 * the mirrors of the processes that have boards of their own. */
#ifndef WF_TEAM_ACCOUNT_H
#define WF_TEAM_ACCOUNT_H

#include "team/mesh.h"

#define WF_ACCOUNT_REPORTS 3
/* In place of a wait's index: the rank's failure if that is a timeout, and a wait for each of the
 * first few peers. */
#define WF_SUMMARY (-1)

typedef struct wf_account {
    bool known;
    uint32_t waits;                          /* that it shows in all */
    char step[sizeof(((wf_news *)0)->step)]; /* the collective call that it is in, or "" */
    weft_report reports[WF_ACCOUNT_REPORTS]; /* those in use have a `struct_size` */
} wf_account;

/* Reads a record that may be changing. False if it shows nothing. `*rule` is a wf_rule. */
bool wf_read_failure(const wf_home *home, int rank, wf_witness witness, weft_report *report,
                     uint32_t *rule);

/* Fills in `count` zeroed accounts, from rank `first` on. Waits half a second at most. */
void wf_gather_accounts(const wf_home *home, int first, int count, int index, wf_account *accounts);

/* The rest is for the mirror. */
typedef struct wf_hearsay wf_hearsay;

/* Null if memory is short. */
wf_hearsay *wf_hearsay_new(int size);
/* Accepts null. */
void wf_hearsay_free(wf_hearsay *hearsay);
/* The answer of a rank of this process to a WF_NEWS_QUESTION; or for null, its last words.
 * Returns whether it has anything to report. */
bool wf_account_news(const wf_home *home, int rank, const wf_news *question, wf_news *news);
void wf_account_hear(const wf_home *home, const wf_news *news);

#endif
