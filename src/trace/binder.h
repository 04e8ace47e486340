/* The binder: what the processes of one host that name the same trace file share. It holds a book
 * for each side of each of their ranks, and copies of other hosts' books. It is a memfd, so it
 * lasts until its last member has gone, whoever dies. Its locks are record locks, which die with
 * their process. */
#ifndef WF_TRACE_BINDER_H
#define WF_TRACE_BINDER_H

#include "base/address.h"
#include "base/socket.h"
#include "trace/clock.h"

#include <limits.h>
#include <weft/kernel/journal.h>

#define WF_BOOKS 2048U
#define WF_MOST_EVENTS 16384U /* of a book */
#define WF_TRACED_HOSTS 1024U

typedef enum wf_fate {
    WF_RUNNING,
    WF_HAS_LEFT,
    WF_HAS_EXITED,
    WF_HAS_DIED,
    WF_FATES
} wf_fate;

/* What a book is of. Its times are those of the binder that holds it. */
typedef struct wf_cover {
    uint64_t id;
    uint64_t edition; /* counts its host's changes */
    uint64_t origin;  /* that host's binder */
    uint64_t team;
    uint64_t joined;
    uint64_t alive; /* the book has all that happened before this */
    int rank, size, pid;
    uint32_t on_gpu, fate, capacity;
    char host[72], program[64];
    char rank_word[16], channel_word[16];
    char failure[WF_MESSAGE_BYTES], abort[WF_MESSAGE_BYTES];
    wf_drift drift; /* from the clock of its events */
} wf_cover;

typedef struct wf_shelf {
    _Atomic uint64_t id;     /* 0 if free */
    _Atomic uint32_t holder; /* the member that may still write the book, or 0 */
    _Atomic uint32_t capacity;
    /* Which cover is whole, or 0 before the first. Its writer may die in the other. */
    _Atomic uint64_t turn;
    wf_cover covers[2];
} wf_shelf;

/* How to reach a binder's clerk. */
typedef struct wf_clerk_card {
    uint64_t id;
    uint64_t seniority; /* the lowest is the head */
    wf_address address;
    wf_name key;
} wf_clerk_card;

/* Another host. Its card is written once. */
typedef struct wf_colleague {
    wf_clerk_card card;
    _Atomic uint64_t joined, heard; /* when it last joined a team of ours, and last called */
    _Atomic uint64_t idle;          /* when it last had no rank, and had sent everything */
    _Atomic bool gone;
} wf_colleague;

typedef struct wf_binder {
    uint64_t id;
    wf_name key;
    _Atomic uint32_t members, books, colleagues; /* the most so far */
    _Atomic bool ready;                          /* a team has joined */
    _Atomic bool kept;                           /* by `weft run`, which outlives the ranks */
    _Atomic bool addressed, listening;
    _Atomic bool owes; /* it has news that no senior host is known to have written */
    _Atomic int error; /* of the last write */
    _Atomic uint64_t seniority;
    _Atomic uint64_t asked, done; /* requests to bring the file up to date */
    /* Sums of editions: of this host's books when a senior got them, and of all when written. */
    _Atomic uint64_t delivered, written;
    _Atomic uint64_t books_dropped, dropped_elsewhere;
    wf_address address;
    wf_colleague colleague[WF_TRACED_HOSTS];
    wf_shelf shelf[WF_BOOKS];
} wf_binder;

/* This process's hold on the binder. */
typedef struct wf_membership {
    wf_binder *binder;
    int memory, listener;
    uint32_t number; /* from 1 */
    char path[PATH_MAX];
} wf_membership;

extern wf_membership wf_member_of;

/* Finds or makes the binder of this absolute path. */
weft_status wf_binder_open(const char *path, uint64_t patience);
/* Hands it to a process that has called. */
void wf_binder_answer(void);
/* In a forked child. */
void wf_binder_disown(void);
/* Stops counting as a member, and says whether it was the last. */
bool wf_binder_resign(void);
bool wf_binder_is_member(uint32_t number);
/* At most one process is the clerk. */
bool wf_binder_try_clerk(void);
void wf_binder_stop_clerk(void);
/* For changing the shelves, the address and the colleagues. Fails if a stopped process has it. */
weft_status wf_binder_lock(void);
void wf_binder_unlock(void);

/* Finds room for an empty book, at the cost of the oldest that have ended. `*capacity` may be
 * lowered if `holder` is not 0. Returns -1, and counts the book as dropped, if there is none. */
int wf_book_open(uint64_t id, uint32_t holder, uint32_t *capacity);
wf_pages *wf_book_pages(uint32_t book);
void wf_book_erase(uint32_t book);
/* One writer at a time: the holder, or else the clerk. */
void wf_cover_write(uint32_t book, const wf_cover *cover);
bool wf_cover_read(uint32_t book, wf_cover *cover);

/* For memory that others may be writing. Both are multiples of 8, like `bytes`. */
void wf_copy_words(void *to, const void *from, size_t bytes);
bool wf_event_is_whole(const wf_event *event);

/* A book as it was at about one moment. */
typedef struct wf_snapshot {
    wf_cover cover;
    uint64_t latest;
    uint32_t count;
    wf_pages pages;
    wf_event events[WF_MOST_EVENTS]; /* the whole ones, in the ring's order */
} wf_snapshot;

bool wf_book_read(uint32_t book, wf_snapshot *snapshot);

/* What the covers add up to. */
typedef struct wf_survey {
    uint64_t own, all; /* editions */
    bool running;      /* a rank of this host */
    bool inherited;    /* some book is a senior host's */
} wf_survey;

wf_survey wf_binder_survey(void);
wf_colleague *wf_colleague_of(uint64_t id);
bool wf_is_senior(const wf_clerk_card *card);

#endif
