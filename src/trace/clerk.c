#include "trace/clerk.h"

#include "trace/relay.h"
#include "trace/timeline.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TICK_MILLISECONDS 20
#define TICK (TICK_MILLISECONDS * WF_MILLISECOND)
/* Unasked, the file is written this often, and at first more often, in case all processes are
 * killed at once; but in no more than this part of the time. */
#define WRITE_EVERY WF_SECOND
#define WRITING_SHARE 20
/* How long the head waits for other hosts' ranks to leave too. */
#define LINGER_AT_LEAVE WF_SECOND
#define LINGER_AT_EXIT (5 * WF_SECOND)
#define FILE_PATIENCE (10 * WF_SECOND)
#define DEPUTY_PATIENCE (2 * WF_SECOND)
#define MOURNING (500 * WF_MILLISECOND)
#define SUFFIX_BYTES 32
/* glibc gives each handler to one of the threads that exit at once, and any that gets none ends the
 * process. These few mostly fit in its first block of 32, which it never frees. */
#define EXIT_HANDLERS 16

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    char *file; /* as the user gave it; null unless this process is a member */
    bool (*tend)(bool exiting);
    pthread_t thread;
    int reservation;
    _Atomic bool stopping, settled, finished, bereaved, exiting;
    _Atomic uint64_t passed;
    _Atomic uint64_t waited; /* by ranks that left */
    uint64_t started, write_at, free_at;
} clerk = {.reservation = -1};

/* ---- The file ---- */

/* The file is replaced whole, so that a writer's death leaves the last one. `draft` tells writers
 * apart. Returns an errno; with no `content`, it only tries. */
static int replace(const char *path, uint64_t draft, int (*content)(FILE *))
{
    char beside[PATH_MAX + 2 * SUFFIX_BYTES];
    snprintf(beside, sizeof beside, "%s.%08x.part", path, (unsigned)draft);
    unlink(beside);
    FILE *file = fopen(beside, "wxe");
    if (!file)
        return errno;
    int error = content ? content(file) : 0;
    if (fclose(file) != 0 && !error)
        error = errno;
    if (content && !error && rename(beside, path) != 0)
        error = errno;
    if (!content || error)
        unlink(beside);
    return error;
}

/* Follows links, so that the processes agree on the name, and the link stays. */
static int resolve(const char *file, char path[PATH_MAX])
{
    if (realpath(file, path))
        return 0;
    const char *slash = strrchr(file, '/'), *name = slash ? slash + 1 : file;
    char folder[PATH_MAX];
    if (errno != ENOENT || !*name)
        return errno;
    snprintf(folder, sizeof folder, "%.*s.", (int)(name - file), file);
    if (!realpath(folder, path))
        return errno;
    size_t used = strcmp(path, "/") ? strlen(path) : 0;
    return (size_t)snprintf(path + used, PATH_MAX - used, "/%s", name) < PATH_MAX - used
               ? 0
               : ENAMETOOLONG;
}

static weft_status check_file(const char *file, char path[PATH_MAX])
{
    struct stat found;
    uint64_t draft;
    WF_TRY(wf_random(&draft, sizeof draft));
    int error = resolve(file, path);
    if (!error && stat(path, &found) == 0) {
        if (!S_ISREG(found.st_mode))
            return wf_fail(WEFT_INVALID, "it is not a regular file; name one");
        error = access(path, W_OK) == 0 ? 0 : errno;
    }
    if (error || (error = replace(path, draft, NULL)))
        return wf_fail(WEFT_INVALID, "%s; name a file in a folder that every host can write",
                       strerror(error));
    return WEFT_OK;
}

static bool has_had_senior(const wf_binder *binder)
{
    for (uint32_t i = 0; i < binder->colleagues; i++)
        if (wf_is_senior(&binder->colleague[i].card))
            return true;
    return false;
}

static bool is_delivered(const wf_binder *binder, const wf_survey *survey)
{
    return survey->own == binder->delivered && !binder->owes;
}

static void write_if_changed(uint64_t draft)
{
    wf_binder *binder = wf_member_of.binder;
    wf_survey survey = wf_binder_survey();
    bool heir = has_had_senior(binder);
    if (!binder->ready || survey.all == binder->written || (heir && is_delivered(binder, &survey)))
        return;
    /* The hosts may share a file system, where a part must not replace the whole. */
    char path[PATH_MAX + SUFFIX_BYTES];
    snprintf(path, sizeof path, heir && !survey.inherited ? "%s.%llu" : "%s", wf_member_of.path,
             (unsigned long long)binder->seniority - 1);
    int error = replace(path, binder->id + draft, wf_timeline_write);
    binder->error = error;
    if (error)
        wf_log(WF_LOG_ERROR, "cannot write the trace %s: %s", path, strerror(error));
    else
        binder->written = survey.all;
}

/* ---- The thread ---- */

static void bury_the_dead(wf_binder *binder)
{
    wf_cover cover;
    for (uint32_t book = 0, alive = 0; book < binder->books; book++) {
        uint32_t holder = binder->shelf[book].holder;
        if (!holder || holder == alive || wf_binder_is_member(holder)) {
            alive = holder;
            continue;
        }
        if (wf_cover_read(book, &cover) && cover.fate == WF_RUNNING) {
            cover.fate = WF_HAS_DIED;
            cover.alive = wf_clock();
            cover.edition++;
            wf_cover_write(book, &cover);
            binder->asked++;
        }
        /* One that is exiting has resigned, but its threads may write until the end. */
        if (!wf_cover_read(book, &cover) || cover.fate != WF_HAS_EXITED ||
            wf_clock() - cover.alive > FILE_PATIENCE)
            binder->shelf[book].holder = 0;
    }
}

static void serve(wf_binder *binder)
{
    uint64_t asked = binder->asked, now = wf_clock();
    clerk.passed = wf_relay_passed();
    if (!wf_relay_is_head()) {
        if (asked <= binder->done)
            return;
        wf_survey survey = wf_binder_survey();
        if (is_delivered(binder, &survey))
            binder->done = asked;
        else if (clerk.passed > binder->done && clerk.passed <= asked)
            binder->done = clerk.passed;
    } else if (now >= (asked > binder->done ? clerk.free_at : clerk.write_at)) {
        write_if_changed(0);
        binder->done = asked;
        uint64_t end = wf_clock();
        /* Other hosts are heard between two writes. */
        clerk.free_at = end + (end - now) / 2;
        uint64_t pause = (end - clerk.started) / 4;
        clerk.write_at =
            end + (pause < WRITE_EVERY ? pause : WRITE_EVERY) + WRITING_SHARE * (end - now);
    }
}

static void *finish(void *unused)
{
    wf_clerk_finish();
    return unused;
}

/* After pthread_exit in main, this thread would keep the process for ever. The main thread then has
 * no program, but still counts; and a folder has two links of its own. */
static void finish_if_alone(void)
{
    struct stat threads;
    pthread_t thread;
    char first;
    if (!clerk.finished && readlink("/proc/self/exe", &first, 1) < 0 && errno == ENOENT &&
        stat("/proc/self/task", &threads) == 0 && threads.st_nlink == 4)
        wf_start_thread(&thread, "weft-trace", finish, NULL);
}

static void *run(void *unused)
{
    wf_binder *binder = wf_member_of.binder;
    bool on_duty = false;
    for (uint64_t tick_at = 0; !clerk.stopping;) {
        if (wf_clock() >= tick_at) {
            tick_at = wf_clock() + TICK;
            if (clerk.tend)
                clerk.tend(false);
            finish_if_alone();
            if ((on_duty = on_duty || wf_binder_try_clerk()))
                bury_the_dead(binder);
        }
        if (on_duty) {
            serve(binder);
            wf_relay_turn(wf_member_of.listener, TICK_MILLISECONDS);
        } else {
            wf_socket_poll(wf_member_of.listener, TICK_MILLISECONDS);
        }
        wf_binder_answer();
    }
    wf_relay_stop(clerk.settled);
    wf_binder_stop_clerk();
    return unused;
}

/* ---- Coming and going ---- */

static void disown(void)
{
    wf_relay_disown();
    wf_binder_disown();
    wf_close(&clerk.reservation);
    memset(&clerk, 0, sizeof clerk);
    clerk.reservation = -1;
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static void at_exit(void)
{
    static _Thread_local bool has_been_here;
    if (has_been_here)
        return;
    has_been_here = true;
    /* For the next thread, which could else free the block of handlers that this one is in. */
    atexit(at_exit);
    if (atomic_exchange(&clerk.exiting, true))
        wf_nap(3 * FILE_PATIENCE);
    else
        wf_clerk_finish();
}

static weft_status start_locked(const char *file, uint64_t patience, bool (*tend)(bool exiting))
{
    static bool hooked;
    if (clerk.file)
        return strcmp(clerk.file, file) == 0
                   ? WEFT_OK
                   : wf_fail(WEFT_INVALID, "this process traces to %.100s already", clerk.file);
    if (!hooked && (pthread_atfork(NULL, NULL, disown) != 0 || atexit(at_exit) != 0))
        return wf_no_memory();
    for (int i = 1; !hooked && i < EXIT_HANDLERS; i++)
        atexit(at_exit);
    hooked = true;
    char path[PATH_MAX];
    WF_TRY(check_file(file, path));
    WF_TRY(wf_binder_open(path, patience));
    clerk.tend = tend;
    clerk.started = wf_clock();
    clerk.file = strdup(file);
    weft_status status =
        clerk.file ? wf_start_thread(&clerk.thread, "weft-trace", run, NULL) : wf_no_memory();
    if (status != WEFT_OK) {
        free(clerk.file);
        clerk.file = NULL;
        wf_binder_disown();
    }
    return status;
}

weft_status wf_clerk_start(const char *file, uint64_t patience, bool (*tend)(bool exiting))
{
    pthread_mutex_lock(&lock);
    weft_status status = start_locked(file, patience, tend);
    pthread_mutex_unlock(&lock);
    return status == WEFT_OK
               ? WEFT_OK
               : wf_fail(status, "cannot write WEFT_TRACE=%.120s: %s", file, weft_last_error());
}

weft_status wf_clerk_listen(wf_address address, uint64_t patience)
{
    wf_binder *binder = wf_member_of.binder;
    WF_TRY(wf_binder_lock());
    weft_status status = WEFT_OK;
    if (!binder->addressed && (status = wf_tcp_reserve(&address, &clerk.reservation)) == WEFT_OK) {
        binder->address = address;
        binder->addressed = true;
    }
    wf_binder_unlock();
    for (uint64_t start = wf_clock(); status == WEFT_OK && !binder->listening;
         wf_nap(WF_MILLISECOND))
        if (wf_clock() - start >= patience)
            return wf_fail(WEFT_TIMEOUT, "cannot listen for other hosts' traces at %s",
                           wf_address_format(&binder->address).text);
    return status;
}

/* Has the file written, or this host's part sent to the head, and returns the request's number. */
static uint64_t flush(uint64_t linger)
{
    wf_binder *binder = wf_member_of.binder;
    for (uint64_t start = wf_clock();
         wf_relay_is_head() && wf_relay_awaits() && wf_clock() - start < linger;)
        wf_nap(WF_MILLISECOND);
    uint64_t asked = ++binder->asked;
    for (uint64_t start = wf_clock(); binder->done < asked; wf_nap(WF_MILLISECOND))
        if (wf_clock() - start >= FILE_PATIENCE) {
            /* The clerk has stopped, or the head's has. */
            write_if_changed(wf_member_of.number);
            break;
        }
    return asked;
}

void wf_clerk_note_death(void)
{
    clerk.bereaved = true;
}

void wf_clerk_note_leaving(void)
{
    wf_binder *binder = wf_member_of.binder;
    uint64_t start = wf_clock();
    if (!clerk.file || clerk.finished || wf_binder_survey().running)
        return;
    /* A program that makes one team after another must not spend its time here. */
    if (binder->kept || clerk.waited > 2 * WF_SECOND + (start - clerk.started) / 10) {
        binder->asked += !wf_relay_is_head();
        return;
    }
    flush(LINGER_AT_LEAVE);
    clerk.waited += wf_clock() - start;
}

weft_status wf_clerk_finish(void)
{
    wf_binder *binder = wf_member_of.binder;
    pthread_mutex_lock(&lock);
    bool due = clerk.file && !atomic_exchange(&clerk.finished, true);
    pthread_mutex_unlock(&lock);
    if (!due)
        return WEFT_OK;
    /* Other ranks may be waiting to see such a process end, so it does not wait for them. */
    bool abrupt = clerk.tend && clerk.tend(true), last = wf_binder_resign();
    /* A dead process is a member until its memory is freed, and will not be the last to write. */
    for (uint64_t start = wf_clock();
         clerk.bereaved && !abrupt && !last && wf_clock() - start < MOURNING;
         last = wf_binder_resign())
        wf_nap(WF_MILLISECOND);
    /* So that the request is not met before the clerk has looked for deaths. */
    for (uint64_t start = wf_clock();
         last && wf_binder_survey().running && wf_clock() - start < DEPUTY_PATIENCE;)
        wf_nap(WF_MILLISECOND);
    uint64_t asked = abrupt || last || clerk.bereaved || !clerk.tend
                         ? flush(abrupt || (clerk.bereaved && !last) ? 0 : LINGER_AT_EXIT)
                         : 0;
    clerk.settled = !last || (wf_relay_is_head() && !wf_relay_awaits());
    for (uint64_t start = wf_clock(); !clerk.settled && wf_relay_is_head() &&
                                      clerk.passed < asked && wf_clock() - start < DEPUTY_PATIENCE;)
        wf_nap(WF_MILLISECOND);
    clerk.stopping = true;
    pthread_join(clerk.thread, NULL);
    return binder->error ? wf_fail(WEFT_SYSTEM_ERROR, "cannot write the trace %.200s: %s",
                                   wf_member_of.path, strerror(binder->error))
                         : WEFT_OK;
}
