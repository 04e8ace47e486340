#include "base/finding.h"

#include "base/settings.h"
#include "base/witness.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SUSPECTS 4
#define FIX_BYTES 600
#define TEXT_BYTES (WF_FINDING_BYTES + FIX_BYTES + 200)

typedef struct suspect {
    _Atomic size_t length; /* 0 while the text changes: the signal's handler takes no lock */
    char text[TEXT_BYTES];
} suspect;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static suspect suspects[SUSPECTS];
static _Atomic unsigned noted, reported;
static _Atomic bool will_settle;
static void (*_Atomic last_call)(void);
static _Atomic uint32_t *_Atomic launchers_word;

const char *wf_finding_name(wf_finding kind)
{
    static const char names[][20] = {
        [WF_SOURCE_CHANGED] = "source changed",
        [WF_DATA_OVERTAKEN] = "data overtaken",
        [WF_UNORDERED_WRITES] = "unordered writes",
        [WF_SIGNAL_RACE] = "signal race",
        [WF_OUT_OF_BOUNDS] = "out of bounds",
        [WF_FREED_WINDOW] = "freed window",
        [WF_BAD_CALL] = "bad call",
        [WF_RANKS_DISAGREE] = "ranks disagree",
        [WF_DEADLOCK] = "deadlock",
    };
    return names[kind];
}

static size_t compose(char text[TEXT_BYTES], const char *doubt, wf_finding kind, const char *what,
                      const char *fix)
{
    const char *seed = wf_variable("WEFT_CHECK");
    return (size_t)snprintf(
        text, TEXT_BYTES, WF_FINDING_PREFIX "%s%s: %.*s\n  fix: %.*s\n  seed: WEFT_CHECK=%.20s\n",
        doubt, wf_finding_name(kind), WF_FINDING_BYTES, what, FIX_BYTES, fix, seed ? seed : "");
}

static void print(const char *text, size_t length)
{
    while (length) {
        ssize_t written = write(STDERR_FILENO, text, length);
        if (written < 0 && errno == EINTR)
            continue;
        if (written <= 0)
            return;
        text += written;
        length -= (size_t)written;
    }
}

static void print_suspects(void)
{
    for (unsigned i = 0, oldest = noted; i < SUSPECTS; i++) {
        suspect *each = &suspects[(oldest + i) % SUSPECTS];
        print(each->text, atomic_exchange(&each->length, 0));
    }
}

static void on_abort(int number)
{
    print_suspects();
    raise(number); /* SA_RESETHAND has put the default back */
}

static void settle(int status, void *unused)
{
    (void)unused;
    void (*last)(void) = atomic_exchange(&last_call, NULL);
    if (last)
        last();
    /* A report from a later handler registers this one again, and glibc runs it next. */
    will_settle = false;
    if (status & 0xff) {
        pthread_mutex_lock(&lock);
        print_suspects();
        pthread_mutex_unlock(&lock);
    } else if (reported) {
        /* glibc goes on with the handlers that are left, and flushes the streams. */
        exit(WF_FINDING_EXIT);
    }
}

static void forget_in_child(void)
{
    pthread_mutex_init(&lock, NULL);
    for (int i = 0; i < SUSPECTS; i++)
        suspects[i].length = 0;
    reported = 0;
    atomic_store(&last_call, NULL);
}

static void set_up(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
    struct sigaction old, action = {.sa_handler = on_abort, .sa_flags = (int)SA_RESETHAND};
    if (sigaction(SIGABRT, NULL, &old) == 0 && old.sa_handler == SIG_DFL)
        sigaction(SIGABRT, &action, NULL);
}

static void arm(void)
{
    pthread_once(&once, set_up);
    if (!atomic_exchange(&will_settle, true) && on_exit(settle, NULL) != 0)
        will_settle = false;
}

void wf_report_finding(wf_finding kind, const char *what, const char *fix)
{
    char text[TEXT_BYTES];
    /* The verdict comes first: stderr may be a broken pipe, or a full one. */
    if (reported++ == 0)
        wf_witness_tell(WF_WITNESS_REPORTED);
    _Atomic uint32_t *word = launchers_word;
    if (word)
        *word = 1;
    arm();
    print(text, compose(text, "", kind, what, fix));
}

void wf_note_suspect(wf_finding kind, const char *what, const char *fix)
{
    char text[TEXT_BYTES];
    size_t length = compose(text, WF_SUSPECT_PREFIX, kind, what, fix);
    arm();
    pthread_mutex_lock(&lock);
    bool known = false;
    for (int i = 0; i < SUSPECTS; i++)
        known |= suspects[i].length == length && memcmp(suspects[i].text, text, length) == 0;
    if (!known) {
        suspect *oldest = &suspects[noted++ % SUSPECTS];
        oldest->length = 0;
        memcpy(oldest->text, text, length);
        oldest->length = length;
    }
    pthread_mutex_unlock(&lock);
}

void wf_findings_watch(void (*last)(void))
{
    if (!atomic_exchange(&last_call, last))
        wf_witness_tell(WF_WITNESS_RAN);
    arm();
}

bool wf_findings_share(_Atomic uint32_t *word)
{
    _Atomic uint32_t *none = NULL;
    return atomic_compare_exchange_strong(&launchers_word, &none, word);
}

unsigned wf_finding_count(void)
{
    return reported;
}

void wf_report_mismatch(const char *message)
{
    if (!wf_variable("WEFT_CHECK"))
        return;
    char place[WF_PLACE_BYTES], what[WF_MESSAGE_BYTES + WF_PLACE_BYTES + 16];
    wf_name_caller(place);
    snprintf(what, sizeof what, "%s%s%s", message, *place ? "\n  called at " : "", place);
    wf_report_finding(WF_RANKS_DISAGREE, what,
                      "make the same collective calls on every rank, in the same order, with "
                      "arguments that agree");
}
