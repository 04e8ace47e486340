/* Finding the binder, and its locks. All members listen on one socket, so any can hand it on. */
#include "trace/binder.h"

#include "base/host.h"
#include "base/mac.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define FORMAT 1U
#define LOCK_PATIENCE (5 * WF_SECOND)
/* Books are pinned one by one, so each has whole pages of any size. */
#define ALIGNMENT ((size_t)64 << 10)
#define BOOK_BYTES wf_round_up(sizeof(wf_pages) + WF_MOST_EVENTS * sizeof(wf_event), ALIGNMENT)
#define BINDER_BYTES (wf_round_up(sizeof(wf_binder), ALIGNMENT) + WF_BOOKS * BOOK_BYTES)

/* The bytes that are locked. Each member has one of its own. */
enum {
    CLERK,
    SHELVES,
    MEMBERS
};

wf_membership wf_member_of;
static pthread_mutex_t threads = PTHREAD_MUTEX_INITIALIZER;

static bool set_lock(off_t byte, short type)
{
    struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};
    return fcntl(wf_member_of.memory, F_SETLK, &lock) == 0;
}

/* By another process. A `count` of 0 has no end. */
static bool is_locked(off_t byte, off_t count)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = byte, .l_len = count};
    return fcntl(wf_member_of.memory, F_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

static weft_status receive(int socket, uint64_t deadline, int *fd)
{
    uint32_t format;
    weft_status status;
    while ((status = wf_socket_receive(socket, &format, sizeof format, fd)) == WEFT_AGAIN &&
           wf_clock() < deadline)
        wf_socket_poll(socket, wf_milliseconds_until(deadline, 1000));
    return status;
}

/* WEFT_AGAIN or WEFT_PEER_LOST if it should be tried again. */
static weft_status find(const wf_name *name, uint64_t deadline, bool *founds)
{
    wf_membership *me = &wf_member_of;
    weft_status status = wf_socket_bind(name, SOCK_SEQPACKET, &me->listener);
    if ((*founds = status == WEFT_OK))
        return wf_memfd("weft-trace", BINDER_BYTES, &me->memory);
    int socket = -1;
    if (status == WEFT_AGAIN)
        status = wf_socket_connect(name, SOCK_SEQPACKET, &socket);
    if (status == WEFT_OK)
        status = receive(socket, deadline, &me->memory);
    if (status == WEFT_OK)
        status = receive(socket, deadline, &me->listener);
    wf_close(&socket);
    return status;
}

static weft_status enter(bool founds)
{
    wf_membership *me = &wf_member_of;
    struct {
        uint64_t id;
        wf_name key;
    } lot;
    void *mapped;
    WF_TRY(wf_random(&lot, sizeof lot));
    WF_TRY(wf_map_shared(me->memory, BINDER_BYTES, &mapped));
    /* A core dump would fill in its holes. */
    madvise(mapped, BINDER_BYTES, MADV_DONTDUMP);
    me->binder = mapped;
    if (founds) {
        me->binder->id = lot.id;
        me->binder->key = lot.key;
    }
    me->number = ++me->binder->members;
    return set_lock(MEMBERS + (off_t)me->number, F_WRLCK) ? WEFT_OK : wf_fail_errno("fcntl");
}

weft_status wf_binder_open(const char *path, uint64_t patience)
{
    wf_member_of.memory = wf_member_of.listener = -1;
    snprintf(wf_member_of.path, sizeof wf_member_of.path, "%s", path);
    const wf_host host = wf_this_host();
    const uint32_t who[] = {FORMAT, geteuid()};
    wf_name name = wf_derive(&(wf_name){0}, 'h', &host, sizeof host);
    name = wf_derive(&name, 'u', who, sizeof who);
    name = wf_derive_text(&name, 'p', wf_member_of.path);
    for (uint64_t start = wf_clock();; wf_back_off(wf_clock() - start)) {
        bool founds;
        weft_status status = find(&name, start + patience, &founds);
        if (status == WEFT_OK && (status = enter(founds)) == WEFT_OK)
            return WEFT_OK;
        wf_binder_disown();
        if (status != WEFT_AGAIN && status != WEFT_PEER_LOST)
            return status;
        if (wf_clock() - start >= patience)
            return wf_fail(WEFT_TIMEOUT, "a process that has stopped is tracing to the same file");
    }
}

void wf_binder_answer(void)
{
    const uint32_t format = FORMAT;
    int caller;
    if (wf_socket_accept(wf_member_of.listener, &caller) != WEFT_OK)
        return;
    if (wf_socket_send(caller, NULL, &format, sizeof format, wf_member_of.memory) == WEFT_OK)
        wf_socket_send(caller, NULL, &format, sizeof format, wf_member_of.listener);
    wf_close(&caller);
}

void wf_binder_disown(void)
{
    if (!wf_member_of.path[0])
        return;
    wf_close(&wf_member_of.memory);
    wf_close(&wf_member_of.listener);
    if (wf_member_of.binder)
        munmap(wf_member_of.binder, BINDER_BYTES);
    wf_member_of.binder = NULL;
    threads = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

/* In this order, of two that go at once at least one finds itself alone. */
bool wf_binder_resign(void)
{
    set_lock(MEMBERS + (off_t)wf_member_of.number, F_UNLCK);
    return !is_locked(MEMBERS, 0);
}

bool wf_binder_is_member(uint32_t number)
{
    return number == wf_member_of.number || is_locked(MEMBERS + (off_t)number, 1);
}

bool wf_binder_try_clerk(void)
{
    return set_lock(CLERK, F_WRLCK);
}

void wf_binder_stop_clerk(void)
{
    set_lock(CLERK, F_UNLCK);
}

weft_status wf_binder_lock(void)
{
    pthread_mutex_lock(&threads);
    for (uint64_t start = wf_clock(); !set_lock(SHELVES, F_WRLCK); wf_back_off(wf_clock() - start))
        if (wf_clock() - start >= LOCK_PATIENCE) {
            pthread_mutex_unlock(&threads);
            return wf_fail(WEFT_TIMEOUT, "a process that has stopped holds the trace's lock");
        }
    return WEFT_OK;
}

void wf_binder_unlock(void)
{
    set_lock(SHELVES, F_UNLCK);
    pthread_mutex_unlock(&threads);
}

wf_pages *wf_book_pages(uint32_t book)
{
    return (wf_pages *)((char *)wf_member_of.binder + BINDER_BYTES -
                        (WF_BOOKS - book) * BOOK_BYTES);
}

void wf_book_erase(uint32_t book)
{
    char *pages = (char *)wf_book_pages(book);
    if (fallocate(wf_member_of.memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  pages - (char *)wf_member_of.binder, (off_t)BOOK_BYTES) != 0)
        for (size_t at = 0; at < BOOK_BYTES; at += 8)
            wf_store((uint64_t)pages + at, 0);
}

wf_colleague *wf_colleague_of(uint64_t id)
{
    wf_binder *binder = wf_member_of.binder;
    for (uint32_t i = 0; i < binder->colleagues; i++)
        if (binder->colleague[i].card.id == id)
            return &binder->colleague[i];
    return NULL;
}

bool wf_is_senior(const wf_clerk_card *card)
{
    const wf_binder *binder = wf_member_of.binder;
    uint64_t own = binder->seniority;
    return card->seniority != own ? card->seniority < own : card->id < binder->id;
}
