#include "forward.h"

#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define CHUNK_BYTES 65536U
#define MOST_LINE_BYTES (16U << 20)
/* More than a pipe holds. A writer that is still running cannot keep a drain going. */
#define MOST_DRAIN_BYTES (2U << 20)
#define STDIO_BLOCK_BYTES 4096U
#define BULK_BYTES 1024U

/* How long the start of a line waits for its end. */
#define PROMPT_PATIENCE (250 * WF_MILLISECOND)
#define BLOCK_PATIENCE (10 * WF_SECOND)

#define NEVER UINT64_MAX
#define NOBODY (-1)

/* The start of a line. */
typedef struct fragment {
    char *bytes;
    size_t length, room;
    uint64_t due;
} fragment;

struct forwarder {
    int file, news, finish;
    int ranks;
    int tag;                /* of stream 0, or negative */
    struct pollfd *streams; /* the ranks', the launcher's, then `finish` */
    fragment *fragments;
    int open_line; /* the stream whose unfinished line ends the file */
    pthread_t thread;
    bool running;
    _Atomic bool finished;
    _Atomic int error;
    size_t staged;
    char stage[CHUNK_BYTES];
    char chunk[CHUNK_BYTES];
};

static void write_stage(forwarder *self)
{
    for (size_t done = 0; done < self->staged && !self->error;) {
        ssize_t wrote = write(self->file, self->stage + done, self->staged - done);
        if (wrote >= 0) {
            done += (size_t)wrote;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = self->file, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            self->error = errno;
            eventfd_write(self->news, 1);
        }
    }
    self->staged = 0;
}

static void stage(forwarder *self, const char *bytes, size_t length)
{
    while (length) {
        size_t room = sizeof self->stage - self->staged, part = length < room ? length : room;
        memcpy(self->stage + self->staged, bytes, part);
        self->staged += part;
        bytes += part;
        length -= part;
        if (part == room)
            write_stage(self);
    }
}

static void emit(forwarder *self, int stream, const char *bytes, size_t length)
{
    if (!length)
        return;
    if (self->open_line != NOBODY && self->open_line != stream)
        stage(self, "\n", 1);
    bool tagged = self->tag >= 0 && stream < self->ranks;
    char tag[16];
    size_t tag_length = tagged ? (size_t)snprintf(tag, sizeof tag, "[%d] ", self->tag + stream) : 0;
    while (length) {
        const char *newline = tagged ? memchr(bytes, '\n', length) : NULL;
        size_t part = newline ? (size_t)(newline - bytes) + 1 : length;
        if (self->open_line != stream)
            stage(self, tag, tag_length);
        stage(self, bytes, part);
        self->open_line = bytes[part - 1] == '\n' ? NOBODY : stream;
        bytes += part;
        length -= part;
    }
}

static void emit_fragment(forwarder *self, int stream)
{
    fragment *held = &self->fragments[stream];
    emit(self, stream, held->bytes, held->length);
    free(held->bytes);
    *held = (fragment){.due = NEVER};
}

static bool hold(fragment *held, const char *bytes, size_t length)
{
    size_t needed = held->length + length;
    if (needed > MOST_LINE_BYTES)
        return false;
    if (!held->bytes || needed > held->room) {
        char *larger = realloc(held->bytes, 2 * needed);
        if (!larger)
            return false;
        held->bytes = larger;
        held->room = 2 * needed;
    }
    memcpy(held->bytes + held->length, bytes, length);
    held->length = needed;
    return true;
}

/* When to show a fragment, judged by how many bytes have just come. */
static uint64_t next_due(uint64_t due, size_t arrived)
{
    /* Whole blocks are stdio's doing: the rest of the line is in the rank's buffer. */
    if (arrived % STDIO_BLOCK_BYTES == 0)
        return wf_clock() + BLOCK_PATIENCE;
    /* A long line earns more time. The trickle of a progress bar does not. */
    uint64_t soon = wf_clock() + PROMPT_PATIENCE;
    return arrived >= BULK_BYTES || soon < due ? soon : due;
}

static void take_chunk(forwarder *self, int stream, size_t length)
{
    const char *newline = memrchr(self->chunk, '\n', length);
    size_t whole = newline ? (size_t)(newline - self->chunk) + 1 : 0;
    if (whole) {
        emit_fragment(self, stream);
        emit(self, stream, self->chunk, whole);
    }
    if (whole == length)
        return;
    fragment *held = &self->fragments[stream];
    bool worth_holding = self->ranks > 1 && self->open_line != stream;
    if (worth_holding && hold(held, self->chunk + whole, length - whole)) {
        held->due = next_due(held->due, length);
    } else {
        emit_fragment(self, stream);
        emit(self, stream, self->chunk + whole, length - whole);
    }
}

/* Returns how many bytes came. */
static size_t read_stream(forwarder *self, int stream)
{
    int *fd = &self->streams[stream].fd;
    if (*fd < 0)
        return 0;
    ssize_t got = read(*fd, self->chunk, sizeof self->chunk);
    if (got > 0) {
        take_chunk(self, stream, (size_t)got);
        return (size_t)got;
    }
    /* A pipe ends with 0, a pseudo-terminal with EIO. */
    if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
        emit_fragment(self, stream);
        wf_close(fd);
    }
    return 0;
}

/* The launcher's stream is last, so its report of a failure follows the rank's last words. */
static void drain(forwarder *self, bool for_good)
{
    for (int stream = 0; stream <= self->ranks; stream++) {
        size_t total = 0, got;
        while (total < MOST_DRAIN_BYTES && (got = read_stream(self, stream)) > 0)
            total += got;
        if (for_good)
            emit_fragment(self, stream);
    }
}

static int patience(const forwarder *self)
{
    uint64_t due = NEVER;
    for (int stream = 0; stream < self->ranks; stream++)
        if (self->fragments[stream].due < due)
            due = self->fragments[stream].due;
    return due == NEVER ? -1 : wf_milliseconds_until(due, INT_MAX);
}

static void *forward(void *argument)
{
    forwarder *self = argument;
    const struct pollfd *launcher = &self->streams[self->ranks], *finish = launcher + 1;
    while (!finish->revents) {
        /* Read before the poll: a fragment is late only if nothing had come by then, however long
         * this thread is held up afterwards. */
        uint64_t now = wf_clock();
        if (poll(self->streams, (nfds_t)self->ranks + 2, patience(self)) < 0)
            continue;
        for (int stream = 0; stream < self->ranks; stream++)
            if (self->streams[stream].revents)
                read_stream(self, stream);
            else if (self->fragments[stream].due <= now)
                emit_fragment(self, stream);
        if (launcher->revents || finish->revents)
            drain(self, finish->revents != 0);
        write_stage(self);
    }
    self->finished = true;
    eventfd_write(self->news, 1);
    return NULL;
}

weft_status forwarder_create(int file, int ranks, int tag, int news, forwarder **result)
{
    forwarder *self = calloc(1, sizeof *self);
    struct pollfd *streams = calloc((size_t)ranks + 2, sizeof *streams);
    fragment *fragments = calloc((size_t)ranks + 1, sizeof *fragments);
    int finish = self && streams && fragments ? eventfd(0, EFD_CLOEXEC) : -1;
    if (finish < 0) {
        weft_status status = wf_fail_errno("setting up the output");
        free(fragments);
        free(streams);
        free(self);
        return status;
    }
    for (int stream = 0; stream <= ranks; stream++) {
        streams[stream] = (struct pollfd){.fd = -1, .events = POLLIN};
        fragments[stream].due = NEVER;
    }
    streams[ranks + 1] = (struct pollfd){.fd = finish, .events = POLLIN};
    self->file = file;
    self->news = news;
    self->finish = finish;
    self->ranks = ranks;
    self->tag = tag;
    self->streams = streams;
    self->fragments = fragments;
    self->open_line = NOBODY;
    *result = self;
    return WEFT_OK;
}

void forwarder_add(forwarder *self, int rank, int fd)
{
    self->streams[rank].fd = fd;
}

weft_status forwarder_start(forwarder *self)
{
    int error = pthread_create(&self->thread, NULL, forward, self);
    self->running = error == 0;
    return error ? wf_fail_with("pthread_create", error) : WEFT_OK;
}

int forwarder_error(const forwarder *self)
{
    return self->error;
}

bool forwarder_finish(forwarder *self)
{
    if (!self->running)
        return true;
    if (!self->finished) {
        eventfd_write(self->finish, 1);
        return false;
    }
    pthread_join(self->thread, NULL);
    self->running = false;
    return true;
}

void forwarder_destroy(forwarder *self)
{
    if (!self || self->running)
        return;
    for (int stream = 0; stream <= self->ranks; stream++) {
        wf_close(&self->streams[stream].fd);
        free(self->fragments[stream].bytes);
    }
    wf_close(&self->finish);
    free(self->fragments);
    free(self->streams);
    free(self);
}
