#include "attempt.h"

#include "base/finding.h"
#include "base/witness.h"
#include "child.h"
#include "common/progress.h"
#include "patience.h"
#include "signals.h"
#include "tree.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* A transcript's first third stays, and the rest holds the latest bytes. */
#define THIRD ((size_t)1 << 20)
/* More than the two grace periods of `weft run`, which ends kernels before their processes. */
#define GRACE (8 * WF_SECOND)

typedef struct course {
    pid_t leader; /* 0 once reaped */
    int sent;     /* the latest signal */
    uint64_t deadline, last_signal;
} course;

weft_status attempt_open(attempt *run)
{
    *run = (attempt){.signals = -1, .witnesses = -1, .streams = {{.fd = -1}, {.fd = -1}}};
    WF_TRY(child_fill_standard_descriptors());
    WF_TRY(child_reserve_files(16));
    WF_TRY(signals_take(&run->signals));
    WF_TRY(tree_open());
    for (int i = 0; i < 2; i++)
        if (!(run->streams[i].text = malloc(3 * THIRD)))
            return wf_no_memory();
    const wf_name name = wf_witness_name(getpid());
    weft_status status = wf_socket_bind(&name, SOCK_SEQPACKET, &run->witnesses);
    return status == WEFT_AGAIN
               ? wf_fail(WEFT_SYSTEM_ERROR, "the name of its socket is taken; try again")
               : status;
}

void attempt_close(attempt *run)
{
    free(run->streams[0].text);
    free(run->streams[1].text);
    wf_close(&run->witnesses);
    wf_close(&run->signals);
    tree_close();
}

/* True if there may be more. */
static bool transcribe(transcript *stream)
{
    if (stream->fd < 0)
        return false;
    if (stream->length == 3 * THIRD) {
        memcpy(stream->text + THIRD, stream->text + 2 * THIRD, THIRD);
        stream->length -= THIRD;
        stream->left_out += THIRD;
    }
    ssize_t got = read(stream->fd, stream->text + stream->length, 3 * THIRD - stream->length);
    if (got == 0)
        wf_close(&stream->fd);
    stream->length += got > 0 ? (size_t)got : 0;
    return got > 0;
}

static void hear_witnesses(attempt *run)
{
    for (int fd; wf_socket_accept(run->witnesses, &fd) == WEFT_OK; wf_close(&fd)) {
        uint8_t said = 0;
        wf_socket_poll(fd, 1000);
        wf_socket_receive(fd, &said, sizeof said, NULL);
        run->ran |= said != 0;
        run->reported |= said == WF_WITNESS_REPORTED;
    }
}

/* A launcher is told alone at first, so that it can end its job in good order. */
static void send_signal(course *now, int number)
{
    if (now->leader && number != SIGKILL) {
        kill(-now->leader, number);
        kill(-now->leader, SIGCONT);
    } else {
        tree_signal(number, &now->leader, 1);
        tree_signal(SIGCONT, &now->leader, 1);
    }
    if (now->sent != SIGKILL)
        now->deadline = wf_clock() + (number == SIGKILL ? KILL_PATIENCE : GRACE);
    now->sent = number;
}

static void reap(attempt *run, course *now)
{
    int ending;
    for (pid_t pid; (pid = tree_reap(-1, &ending));) {
        if (pid != now->leader)
            continue;
        run->ending = ending;
        now->leader = 0;
        if (now->sent != SIGKILL)
            *now = (course){.deadline = wf_clock() + LINGER, .last_signal = now->last_signal};
    }
}

static void read_signals(attempt *run, course *now)
{
    struct signalfd_siginfo info;
    while (read(run->signals, &info, sizeof info) == sizeof info) {
        int number = (int)info.ssi_signo;
        uint64_t time = wf_clock();
        if (number == SIGTSTP) {
            now->deadline += tree_suspend(&now->leader, 1);
        } else if (signals_ends_job(number) && time - now->last_signal >= SIGNAL_ECHO) {
            send_signal(now, run->received || now->sent == SIGKILL ? SIGKILL : number);
            run->received = run->received ? run->received : number;
            now->last_signal = time;
        }
    }
}

static void watch(attempt *run, course now)
{
    while (now.leader || !tree_is_empty()) {
        bool late = wf_clock() >= now.deadline;
        if (late && now.sent == SIGKILL) {
            progress_clear();
            fputs("weft check: some processes have outlived SIGKILL; leaving them\n", stderr);
            return;
        }
        run->too_long |= late && now.leader && !now.sent;
        if (late || now.sent == SIGKILL)
            send_signal(&now, now.sent ? SIGKILL : SIGTERM);
        struct pollfd events[] = {
            {.fd = run->signals, .events = POLLIN},
            {.fd = run->witnesses, .events = POLLIN},
            {.fd = run->streams[0].fd, .events = POLLIN},
            {.fd = run->streams[1].fd, .events = POLLIN},
        };
        poll(events, sizeof events / sizeof *events,
             wf_milliseconds_until(now.deadline, TICK_MILLISECONDS));
        transcribe(&run->streams[0]);
        transcribe(&run->streams[1]);
        hear_witnesses(run);
        read_signals(run, &now);
        reap(run, &now);
        progress_tick();
    }
}

/* For ranks that a launcher started elsewhere, where they cannot reach the socket. */
static bool holds_a_report(const transcript *stream)
{
    for (wf_finding kind = 0; kind <= WF_DEADLOCK; kind++) {
        char start[64];
        int length = snprintf(start, sizeof start, WF_FINDING_PREFIX "%s: ", wf_finding_name(kind));
        if (memmem(stream->text, stream->length, start, (size_t)length))
            return true;
    }
    return false;
}

static int connect_stream(transcript *stream, int *writer)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    *stream = (transcript){.fd = ends[0], .text = stream->text};
    *writer = ends[1];
    return 0;
}

int attempt_run(attempt *run, char *const *command, uint64_t limit)
{
    int stdio[3] = {-1, -1, -1};
    course now = {.deadline = wf_clock() + limit};
    run->ran = run->reported = run->too_long = false;
    int error = connect_stream(&run->streams[0], &stdio[1]);
    error = error ? error : connect_stream(&run->streams[1], &stdio[2]);
    error = error ? error : child_start(command, stdio, SIGTERM, &now.leader);
    wf_close(&stdio[1]);
    wf_close(&stdio[2]);
    watch(run, now);
    hear_witnesses(run);
    for (transcript *stream = run->streams; stream < run->streams + 2; stream++) {
        /* Bounded, since a writer may have escaped the tree. */
        for (int reads = 0; reads < 64 && transcribe(stream); reads++)
            continue;
        wf_close(&stream->fd);
        run->reported |= holds_a_report(stream);
    }
    return error;
}

static void show(const transcript *stream, FILE *file)
{
    size_t first = stream->left_out ? THIRD : stream->length;
    fwrite(stream->text, 1, first, file);
    if (stream->left_out)
        fprintf(file, "\n[%llu bytes are left out]\n", (unsigned long long)stream->left_out);
    fwrite(stream->text + first, 1, stream->length - first, file);
    if (stream->length && stream->text[stream->length - 1] != '\n')
        fputc('\n', file);
    fflush(file);
}

void attempt_show(const attempt *run)
{
    show(&run->streams[0], stdout);
    show(&run->streams[1], stderr);
}
