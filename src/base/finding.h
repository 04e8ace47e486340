/* What the checker tells the user, and how that ends the process. */
#ifndef WF_BASE_FINDING_H
#define WF_BASE_FINDING_H

#include "base/error.h"

/* What a process that has reported exits with, if it would have exited with 0. */
#define WF_FINDING_EXIT 86
#define WF_FINDING_BYTES 4096
#define WF_PLACE_BYTES 200
#define WF_FINDING_PREFIX "weft check: "
#define WF_SUSPECT_PREFIX "possible cause: "

typedef enum wf_finding {
    WF_SOURCE_CHANGED,
    WF_DATA_OVERTAKEN,
    WF_UNORDERED_WRITES,
    WF_SIGNAL_RACE,
    WF_OUT_OF_BOUNDS,
    WF_FREED_WINDOW,
    WF_BAD_CALL,
    WF_RANKS_DISAGREE,
    WF_DEADLOCK
} wf_finding;

const char *wf_finding_name(wf_finding kind);
/* Prints "weft check: KIND: `what`", "  fix: `fix`" and the seed, in one write to stderr. `what`
 * may have several lines. From now on the process cannot exit with 0. */
void wf_report_finding(wf_finding kind, const char *what, const char *fix);
/* The same, but only if the process goes on to fail by itself, with a status that is not 0 or with
 * SIGABRT, and as "weft check: possible cause: KIND: ...". The latest few are kept. */
void wf_note_suspect(wf_finding kind, const char *what, const char *fix);
/* Arms both, and has `last` called when the process exits, before its status is settled. */
void wf_findings_watch(void (*last)(void));
/* The reports of this process so far. */
unsigned wf_finding_count(void);
/* A report will also make this word 1, which must then stay mapped. False if there is one already.
 */
bool wf_findings_share(_Atomic uint32_t *word);
/* Under the checker, reports a public call that has ended with WEFT_MISMATCH. */
void wf_report_mismatch(const char *message);

/* Names a return address so that any process of the host can look it up. It starts no process. */
void wf_name_code(const void *address, char place[WF_PLACE_BYTES]);
/* Makes such a name "file:line", where debug information allows. Leaves any other text alone. */
void wf_look_up_code(char place[WF_PLACE_BYTES]);
/* Both, for the program's call of the weft_ function that this thread is in; or "". */
void wf_name_caller(char place[WF_PLACE_BYTES]);

#endif
